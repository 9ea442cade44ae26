package spec

import "cmp"

// NetworkPort is one on which a network add-on listens on every node.
type NetworkPort struct {
	Protocol string
	Number   int
}

// Ports returns those on which the nodes of a network add-on talk to each other.
func (n Networking) Ports() (ports []NetworkPort) {
	bgp := NetworkPort{"tcp", 179}
	switch {
	case n.Calico != nil:
		ports = []NetworkPort{bgp}
		if vxlan, _ := n.Calico.Encapsulation(); vxlan != Never {
			ports = []NetworkPort{{"udp", 4789}}
		}
		if n.Calico.WireguardEnabled {
			ports = append(ports, NetworkPort{"udp", 51820})
		}
	case n.Cilium != nil:
		ports = []NetworkPort{{"udp", 8472}, {"tcp", 4240}}
		if n.Cilium.Tunnel == "geneve" {
			ports[0].Number = 6081
		}
		if n.Cilium.EnableEncryption {
			ports = append(ports, NetworkPort{"udp", 51871})
		}
	case n.KubeRouter != nil:
		ports = []NetworkPort{bgp}
	}
	return ports
}

// MetricsPort returns where a network add-on serves metrics, or 0.
func (n Networking) MetricsPort() int {
	switch {
	case n.Calico != nil && n.Calico.PrometheusMetricsEnabled:
		return cmp.Or(n.Calico.PrometheusMetricsPort, 9091)
	case n.Cilium != nil && n.Cilium.EnablePrometheusMetrics:
		return cmp.Or(n.Cilium.AgentPrometheusPort, 9962)
	}
	return 0
}

// UsesIPInIP reports whether nodes may send each other packets of IP protocol 4.
func (n Networking) UsesIPInIP() bool {
	if n.Calico != nil {
		_, ipip := n.Calico.Encapsulation()
		return ipip != Never
	}
	return n.KubeRouter != nil
}
