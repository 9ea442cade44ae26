package nodeconfig

import (
	"slices"

	"github.com/slipway/slipway/internal/machine"
	"github.com/slipway/slipway/internal/nodeapi"
	"github.com/slipway/slipway/internal/spec"
)

// Port is a port that a machine must have free.
type Port struct {
	Number   uint16
	Protocol string
	Unit     string
	// Open says that other machines connect to it.
	Open bool
}

// Ports returns the ports on which a machine's services listen.
func Ports(cluster spec.ClusterSpec, m machine.Machine) []Port {
	var ports []Port
	if m.Has(spec.RoleControlPlane) {
		ports = append(ports,
			Port{nodeapi.PortAPI, "tcp", UnitAPIServer, true},
			Port{nodeapi.PortIssuer, "tcp", UnitAgent, true},
			Port{nodeapi.PortControllerManager, "tcp", UnitControllerManager, false},
			Port{nodeapi.PortScheduler, "tcp", UnitScheduler, false})
	}
	if m.Has(spec.RoleEtcd) {
		ports = append(ports, Port{nodeapi.PortEtcdClient, "tcp", UnitEtcd, true}, Port{nodeapi.PortEtcdPeer, "tcp", UnitEtcd, true})
	}
	if m.IsNode() {
		ports = append(ports,
			Port{nodeapi.PortKubelet, "tcp", UnitKubelet, true},
			Port{nodeapi.PortKubeletHealth, "tcp", UnitKubelet, false},
			Port{nodeapi.PortBalancer, "tcp", UnitBalancer, false})
		if cluster.KubeProxy.On() {
			ports = append(ports, Port{nodeapi.PortProxyMetrics, "tcp", UnitProxy, false}, Port{nodeapi.PortProxyHealth, "tcp", UnitProxy, false})
		}
		if cluster.Networking.Name() == spec.NetworkBuiltin {
			ports = append(ports, Port{nodeapi.PortVXLAN, "udp", UnitAgent, true})
		}
	}
	ports = append(ports, Port{nodeapi.PortAgentHealth, "tcp", UnitAgent, false})
	for _, open := range metricsPorts(cluster, m) {
		ports = append(slices.DeleteFunc(ports, func(p Port) bool { return p.Number == open.Number }), open)
	}
	return ports
}

// networkPorts returns the ports on which the nodes of a network add-on talk to each other.
func networkPorts(network spec.Networking) (ports []Port) {
	unit := network.Name()
	if unit == spec.NetworkCalico {
		unit = "calico-node"
	}
	for _, p := range network.Ports() {
		ports = append(ports, Port{uint16(p.Number), p.Protocol, unit, true})
	}
	return ports
}
