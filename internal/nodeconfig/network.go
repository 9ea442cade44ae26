package nodeconfig

import (
	"net/netip"
	"path"

	"github.com/slipway/slipway/internal/assets"
	"github.com/slipway/slipway/internal/nodeapi"
	"github.com/slipway/slipway/internal/spec"
)

// sharedPluginDir is where networks other than the built-in one put their CNI plugins.
const sharedPluginDir = "/opt/cni/bin"

func (b *builder) usesIPVS() bool { return b.Spec.KubeProxy.ProxyMode == spec.ProxyIPVS }

// network prepares a node for the spec's choice of pod network, service proxy and DNS.
func (b *builder) network() {
	if b.Spec.Networking.Calico != nil {
		for _, folder := range []string{sharedPluginDir, "/var/lib/calico", "/var/log/calico"} {
			b.directory(folder, 0o755)
		}
	}
	if b.Spec.Networking.CNI != nil {
		b.directory(sharedPluginDir, 0o755)
	}
	if b.usesIPVS() {
		proxy := b.link(path.Join(nodeapi.SoftwareDir, "bin", assets.KubeProxy), b.program(assets.KubeProxy))
		b.config.Adjustments = append(b.config.Adjustments, nodeapi.Adjustment{
			Name: "leave the kernel's IPVS table to kube-proxy", Do: []string{"true"}, Undo: []string{proxy, "--cleanup"},
		})
	}
	if cache := b.Spec.KubeDNS.NodeLocalDNS; cache.Enabled {
		// By its label, the address is found again after the spec has named another.
		const flush = "/usr/bin/env ip -4 address flush dev lo label lo:dns"
		b.service(service{
			Unit:         nodeapi.Unit{Name: "slipway-local-dns", Harmless: true},
			description:  "The address of the node's DNS cache",
			oneshot:      true,
			command:      []string{"/usr/bin/env", "ip", "address", "replace", cache.Address() + "/32", "dev", "lo", "scope", "host", "label", "lo:dns"},
			serviceLines: []string{"ExecStop=" + flush},
		})
	}
}

// podNameservers puts the Service behind the node's cache, so that pods outlive a cache that is down or switched off.
func (b *builder) podNameservers() []netip.Addr {
	if cache := b.Spec.KubeDNS.NodeLocalDNS; cache.Enabled {
		return []netip.Addr{netip.MustParseAddr(cache.Address()), DNSAddress(b.Spec)}
	}
	return []netip.Addr{DNSAddress(b.Spec)}
}

// podDevices returns patterns for the devices that the pod network makes.
func (b *builder) podDevices() []string {
	if b.Spec.Networking.Calico != nil {
		return []string{"cali*", "tunl0", "vxlan.calico", "wireguard.cali"}
	}
	if b.tunnels {
		return []string{nodeapi.BridgeDevice, nodeapi.VXLANDevice, nodeapi.WireGuardDevice}
	}
	return []string{nodeapi.BridgeDevice, nodeapi.VXLANDevice}
}

// calicoPorts returns the ports on which Calico's nodes talk to each other.
func calicoPorts(calico spec.Calico) []Port {
	const unit = "calico-node"
	ports := []Port{{179, "tcp", unit, true}}
	if vxlan, _ := calico.Encapsulation(); vxlan != spec.Never {
		ports = []Port{{4789, "udp", unit, true}}
	}
	if calico.WireguardEnabled {
		ports = append(ports, Port{51820, "udp", unit, true})
	}
	return ports
}
