package nodeconfig

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/slipway/slipway/internal/nodeapi"
	"github.com/slipway/slipway/internal/spec"
)

// firewall closes the etcd, kubelet and overlay ports to all but the cluster, and
// masquerades what leaves the pod range. The rules have an nftables table of their
// own: a drop there is final, and ufw and firewalld leave it alone.
//
// The spec gives the control plane's addresses. The agent adds the other nodes'
// from the Node list, so a new worker changes no other machine's config.
func (b *builder) firewall() {
	var core []netip.Addr
	for _, m := range b.Machines {
		if m.Has(spec.RoleControlPlane) || m.Has(spec.RoleEtcd) {
			core = append(core, m.Addresses()...)
			if public := m.Server.PublicAddress; public.IsValid() && b.machine.Server.Existing {
				core = append(core, public)
			}
		}
	}
	slices.SortFunc(core, netip.Addr.Compare)
	var elements []string
	for _, address := range slices.Compact(core) {
		elements = append(elements, address.String())
	}

	input := []string{`iifname "lo" accept`}
	var forward, postrouting []string
	if b.machine.Has(spec.RoleEtcd) {
		ports := fmt.Sprintf("tcp dport { %d, %d }", nodeapi.PortEtcdClient, nodeapi.PortEtcdPeer)
		input = append(input, ports+" ip saddr @core accept", ports+" drop")
	}
	pods, kubelet := b.Spec.PodCIDR, fmt.Sprintf("tcp dport %d", nodeapi.PortKubelet)
	clusterOnly := func(port string) {
		input = append(input, port+" ip saddr @core accept", port+" ip saddr @"+nodeapi.FirewallNodeSet+" accept", port+" drop")
	}
	// A worker that joins by itself is no Node yet. The cloud's firewall guards that port.
	if b.machine.Has(spec.RoleControlPlane) && b.pull == nil {
		clusterOnly(fmt.Sprintf("tcp dport %d", nodeapi.PortIssuer))
	}
	// Masqueraded, a pod would pass for its node.
	podsToEtcd := fmt.Sprintf("ip saddr %s ip daddr @core tcp dport { %d, %d } drop", pods, nodeapi.PortEtcdClient, nodeapi.PortEtcdPeer)
	if b.machine.IsNode() && b.Spec.Networking.Builtin == nil {
		// The add-on masquerades.
		input, forward = append(input, kubelet+" ip saddr "+pods+" accept"), []string{podsToEtcd}
		clusterOnly(kubelet)
		for _, overlay := range b.unguardedOverlay() {
			clusterOnly(overlay)
			forward = append(forward, "ip saddr "+pods+" ip daddr @"+nodeapi.FirewallNodeSet+" "+overlay+" drop")
		}
	} else if b.machine.IsNode() {
		podDevices := `{ "` + strings.Join(b.podDevices(), `", "`) + `" }`
		overlay := fmt.Sprintf("udp dport %d", nodeapi.PortVXLAN)
		input = append(input,
			"ip saddr "+pods+" iifname != "+podDevices+" drop",
			kubelet+" ip saddr "+pods+" accept")
		clusterOnly(kubelet)
		if b.usesVXLAN() {
			clusterOnly(overlay)
		} else {
			input = append(input, overlay+" drop")
		}
		forward = []string{
			// A pod could forge overlay packets in the same way.
			"ip saddr " + pods + " ip daddr @" + nodeapi.FirewallNodeSet + " " + overlay + " drop",
			podsToEtcd,
			// A neighbour must not reach pods by routing through a node, but through a Service.
			"ip daddr " + pods + " iifname != " + podDevices + " ct state new ct status & dnat == 0 drop",
		}
		postrouting = []string{"ip saddr " + pods + " ip daddr != { " + pods + ", 224.0.0.0/4 } masquerade fully-random"}
	}

	// One transaction that is safe to repeat, and keeps what the agent put in its set.
	const table = "inet " + nodeapi.FirewallTable
	lines := []string{
		"add table " + table,
		"add set " + table + " " + nodeapi.FirewallNodeSet + " { type ipv4_addr; }",
		"add set " + table + " core { type ipv4_addr; }",
		"flush set " + table + " core",
		"add element " + table + " core { " + strings.Join(elements, ", ") + " }",
	}
	chain := func(name, kind, hook string, priority int, rules []string) {
		if len(rules) == 0 {
			return
		}
		lines = append(lines, "",
			fmt.Sprintf("add chain %s %s { type %s hook %s priority %d; }", table, name, kind, hook, priority),
			"flush chain "+table+" "+name)
		for _, rule := range rules {
			lines = append(lines, "add rule "+table+" "+name+" "+rule)
		}
	}
	chain("uplink", "filter", "prerouting", -150, b.uplinkRules())
	chain("input", "filter", "input", -10, append(input, b.metricsRules()...))
	chain("forward", "filter", "forward", -10, forward)
	chain("postrouting", "nat", "postrouting", 110, postrouting)
	if b.tunnels {
		chain("tunnel", "filter", "prerouting", -140, []string{
			fmt.Sprintf("iifname %q ct direction original meta mark set meta mark | %#x", nodeapi.BridgeDevice, nodeapi.PodMark),
		})
		// While a tunnel's route is missing, the default route would take its packets out in clear.
		chain("leak", "filter", "postrouting", 90, []string{fmt.Sprintf(`ip daddr %s oifname != { "lo", "%s" } drop`, pods, strings.Join(b.podDevices(), `", "`))})
	}

	b.service(service{
		Unit: nodeapi.Unit{
			Name: UnitFirewall, Harmless: true,
			Reads: []string{b.file(nodeapi.FirewallPath, 0o600, generatedNotice+strings.Join(lines, "\n")+"\n")},
		},
		description: "Slipway's firewall for the cluster's own ports",
		oneshot:     true,
		// That service starts by flushing every table.
		unitLines: []string{"After=nftables.service"},
		command:   []string{"/usr/bin/env", "nft", "-f", nodeapi.FirewallPath},
	})
}
