package nodeconfig

import (
	"fmt"
	"net/netip"
	"path"

	"github.com/slipway/slipway/internal/assets"
	"github.com/slipway/slipway/internal/nodeapi"
)

// SharedPluginDir is where networks other than the built-in one put their CNI plugins.
const SharedPluginDir = "/opt/cni/bin"

// network prepares a node for the spec's choice of pod network, service proxy and DNS.
func (b *builder) network() {
	if b.Spec.Networking.Calico != nil {
		for _, folder := range []string{SharedPluginDir, "/var/lib/calico", "/var/log/calico"} {
			b.directory(folder, 0o755)
		}
	}
	if b.Spec.Networking.CNI != nil || b.Spec.Networking.Cilium != nil {
		b.directory(SharedPluginDir, 0o755)
	}
	if b.Spec.Networking.Cilium != nil {
		b.directory("/run/cilium", 0o755)
		// systemd gives each new device the distribution's setting, unless a pattern here says otherwise.
		b.file("/etc/sysctl.d/99-zz-slipway-cilium.conf", 0o644, generatedNotice+"-net.ipv4.conf.lxc*.rp_filter = 0\n-net.ipv4.conf.cilium_*.rp_filter = 0\n")
	}
	if b.Spec.UsesIPVS() {
		proxy := b.link(path.Join(nodeapi.SoftwareDir, "bin", assets.KubeProxy), b.program(assets.KubeProxy))
		b.config.Adjustments = append(b.config.Adjustments, nodeapi.Adjustment{
			// kube-proxy's clean-up, which is undone first, removes only the sets for IPv4.
			Name: "leave the IP sets KUBE-6-* to kube-proxy", Do: []string{"true"},
			Undo: []string{"sh", "-c", "ipset list -n | grep ^KUBE-6- | xargs -rn1 ipset destroy"},
		}, nodeapi.Adjustment{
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
	if b.Spec.Networking.Cilium != nil {
		return []string{"cilium_*", "lxc*"}
	}
	if b.Spec.Networking.KubeRouter != nil {
		return []string{"kube-bridge", "kube-dummy-if", "tun-*", "tunl0"}
	}
	if b.tunnels {
		return []string{nodeapi.BridgeDevice, nodeapi.VXLANDevice, nodeapi.WireGuardDevice}
	}
	return []string{nodeapi.BridgeDevice, nodeapi.VXLANDevice}
}

// unguardedOverlay returns matches for what a network add-on takes from anyone. Calico guards its own.
func (b *builder) unguardedOverlay() (matches []string) {
	switch network := b.Spec.Networking; {
	case network.Cilium != nil:
		return []string{fmt.Sprintf("udp dport %d", network.Ports()[0].Number)}
	case network.KubeRouter != nil:
		return []string{fmt.Sprintf("tcp dport %d", network.Ports()[0].Number), "meta l4proto 4"}
	}
	return nil
}

// networkSysctls keep a distribution's filter on reverse paths from dropping pods' packets.
func (b *builder) networkSysctls() []string {
	if b.Spec.Networking.Cilium != nil {
		return []string{"net.ipv4.conf.all.rp_filter=0"}
	}
	return nil
}
