package nodeconfig

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/slipway/slipway/internal/nodeapi"
	"github.com/slipway/slipway/internal/spec"
)

// vlan joins a dedicated server to the private network. It returns the units that the node's address comes from.
func (b *builder) vlan() []string {
	v := b.machine.Server.VLAN
	if v == nil {
		return nil
	}
	b.service(service{
		Unit: nodeapi.Unit{Name: UnitVLAN, Reads: []string{b.jsonFile(nodeapi.VLANPath, nodeapi.VLAN{
			Format: nodeapi.Format, ID: v.ID, Parent: b.machine.Traits.Uplink, Address: v.Address, Network: b.machine.Server.Network, Gateway: v.Gateway,
		})}},
		description:  "Slipway's link to the private network, over a vSwitch",
		oneshot:      true,
		unitLines:    []string{"Wants=network-online.target", "After=network-online.target"},
		command:      []string{nodeapi.AgentPath, "vlan-up"},
		serviceLines: []string{"ExecStop=" + nodeapi.AgentPath + " vlan-down"},
	})
	return []string{UnitVLAN}
}

// uplinkRules do for an existing machine what the cloud's firewall does for a server: of all that arrives
// on its uplink, they admit only the cluster and what the spec opens. They see a packet before a Service takes it.
func (b *builder) uplinkRules() []string {
	m := b.machine
	if !m.Server.Existing {
		return nil
	}
	rules := []string{
		fmt.Sprintf("iifname != %q accept", m.Traits.Uplink),
		"ct state established,related accept",
		"meta l4proto { icmp, ipv6-icmp } accept",
		// Answers of DHCP, which belong to no tracked connection.
		"udp sport { 67, 547 } udp dport { 68, 546 } accept",
	}
	// A UDP packet that claims to come from a node proves nothing, unless it is for an address that the Internet cannot reach.
	for _, set := range []string{"core", nodeapi.FirewallNodeSet} {
		if rules = append(rules, "ip saddr @"+set+" meta l4proto tcp accept"); !m.Server.Outside && m.Server.VLAN == nil {
			rules = append(rules, fmt.Sprintf("ip saddr @%s ip daddr %s accept", set, m.Address))
		}
	}
	if b.tunnels {
		rules = append(rules, fmt.Sprintf("udp dport %d accept", nodeapi.PortWireGuard))
	}
	ssh := spec.Opening{Protocol: "tcp", First: m.Traits.SSHPort, Last: m.Traits.SSHPort, From: spec.AccessRanges(b.Spec.SSHAccess)}
	for _, o := range append([]spec.Opening{ssh}, b.Spec.PublicPorts()...) {
		for _, family := range []string{"ip", "ip6"} {
			if from := widest(o.From, family == "ip"); len(from) > 0 {
				rules = append(rules, fmt.Sprintf("%s saddr { %s } %s dport %s accept", family, strings.Join(from, ", "), o.Protocol, o.Ports()))
			}
		}
	}
	return append(rules, "drop")
}

// widest returns the ranges of one family, without those that lie within another, which older versions of nft refuse.
func widest(ranges []netip.Prefix, ipv4 bool) (texts []string) {
	for _, r := range ranges {
		within := slices.ContainsFunc(ranges, func(other netip.Prefix) bool { return other.Bits() < r.Bits() && other.Contains(r.Addr()) })
		if r.Addr().Is4() == ipv4 && !within {
			texts = append(texts, r.String())
		}
	}
	return texts
}
