package addons

import (
	"net/netip"
	"strings"

	"github.com/slipway/slipway/internal/machine"
	"github.com/slipway/slipway/internal/nodeapi"
	"github.com/slipway/slipway/internal/nodeconfig"
	"github.com/slipway/slipway/internal/spec"
)

// monitoring publishes the services' metrics, which have no pods to be found by. The agent adds the endpoints.
func monitoring(cluster nodeconfig.Cluster) []object {
	s := cluster.Spec
	if !s.Monitoring.On() {
		return nil
	}
	etcd, agents := nodeapi.ControlPlaneNodes, nodeapi.AllNodes
	// Where machines do not come and go by themselves, etcd may be on any of them.
	if s.CloudProvider != spec.CloudAWS {
		var addresses []string
		for _, m := range machine.WithRole(cluster.Machines, spec.RoleEtcd) {
			if addresses = append(addresses, m.PeerAddress.String()); !m.IsNode() {
				agents += "," + m.PeerAddress.String()
			}
		}
		etcd = strings.Join(addresses, ",")
	}
	services := []object{
		metricsService(nodeconfig.UnitEtcd, "http", nodeapi.PortEtcdMetrics, etcd),
		metricsService(nodeconfig.UnitControllerManager, "https", nodeapi.PortControllerManager, nodeapi.ControlPlaneNodes),
		metricsService(nodeconfig.UnitScheduler, "https", nodeapi.PortScheduler, nodeapi.ControlPlaneNodes),
		metricsService(nodeconfig.UnitAgent, "http", nodeapi.PortAgentMetrics, agents),
	}
	if port, open := proxyMetricsPort(s.KubeProxy); open {
		services = append(services, metricsService(nodeconfig.UnitProxy, "http", port, nodeapi.AllNodes))
	}
	return services
}

func proxyMetricsPort(proxy spec.KubeProxy) (port uint16, open bool) {
	listen, err := netip.ParseAddrPort(proxy.MetricsBindAddress)
	if err != nil {
		address, _ := netip.ParseAddr(proxy.MetricsBindAddress) // The spec is valid, so otherwise it is empty.
		listen = netip.AddrPortFrom(address, nodeapi.PortProxyMetrics)
	}
	return listen.Port(), proxy.On() && !listen.Addr().IsLoopback()
}

func metricsService(unit, scheme string, port uint16, endpoints string) object {
	service := resource("v1", "Service", systemNamespace, unit+"-metrics", object{"spec": object{
		"clusterIP": "None", "ports": []object{{"name": scheme + "-metrics", "port": port, "protocol": "TCP"}},
	}})
	label(service, "app.kubernetes.io/name", unit)
	annotate(service, nodeapi.EndpointsAnnotation, endpoints)
	return service
}
