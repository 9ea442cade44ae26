package nodeconfig

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/slipway/slipway/internal/machine"
	"github.com/slipway/slipway/internal/nodeapi"
	"github.com/slipway/slipway/internal/spec"
)

// metricsPorts returns the ports that monitoring opens on a machine. One that the spec places itself is not among them.
func metricsPorts(cluster spec.ClusterSpec, m machine.Machine) (ports []Port) {
	if !cluster.Monitoring.On() {
		return nil
	}
	if m.Has(spec.RoleEtcd) {
		ports = append(ports, Port{nodeapi.PortEtcdMetrics, "tcp", UnitEtcd, true})
	}
	ports = append(ports, Port{nodeapi.PortAgentMetrics, "tcp", UnitAgent, true})
	if m.IsNode() && cluster.KubeProxy.On() && cluster.KubeProxy.MetricsBindAddress == "" {
		ports = append(ports, Port{nodeapi.PortProxyMetrics, "tcp", UnitProxy, true})
	}
	if m.Has(spec.RoleControlPlane) {
		ports = append(ports, Port{nodeapi.PortControllerManager, "tcp", UnitControllerManager, true}, Port{nodeapi.PortScheduler, "tcp", UnitScheduler, true})
	}
	return ports
}

// metricsRules admit the cluster's pods and machines to those ports, and nobody else.
func (b *builder) metricsRules() (rules []string) {
	var numbers []string
	for _, port := range metricsPorts(b.Spec, b.machine) {
		numbers = append(numbers, fmt.Sprint(port.Number))
	}
	if len(numbers) == 0 {
		return nil
	}
	sources := []string{"@core", "@" + nodeapi.FirewallNodeSet, b.Spec.PodCIDR}
	if !b.machine.IsNode() {
		// Its agent may not read the list of Nodes.
		var addresses []string
		for _, m := range b.Machines {
			for _, address := range m.Addresses() {
				addresses = append(addresses, address.String())
			}
		}
		sources = []string{"{ " + strings.Join(slices.Compact(slices.Sorted(slices.Values(addresses))), ", ") + " }"}
	}
	ports := "tcp dport { " + strings.Join(numbers, ", ") + " }"
	for _, source := range sources {
		rules = append(rules, ports+" ip saddr "+source+" accept")
	}
	return append(rules, ports+" drop")
}

// metricsAddresses returns where a service listens that has its health and its metrics on one port, and by which addresses it is called.
func (b *builder) metricsAddresses() (listen netip.Addr, called []netip.Addr) {
	if !b.Spec.Monitoring.On() {
		return loopback, []netip.Addr{loopback}
	}
	return netip.IPv4Unspecified(), []netip.Addr{loopback, b.machine.Address, b.machine.PeerAddress}
}
