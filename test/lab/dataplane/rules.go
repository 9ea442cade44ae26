package dataplane

import (
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// The two links of a port's bridge.
const (
	machineSide = "machine"
	networkSide = "network"
)

var protocolNumbers = map[string]uint8{
	"ah": 51, "dccp": 33, "egp": 8, "esp": 50, "gre": 47, "hopopt": 0, "icmp": 1, "icmpv6": 58, "igmp": 2, "ipip": 4,
	"ipv6-encap": 41, "ipv6-frag": 44, "ipv6-icmp": 58, "ipv6-nonxt": 59, "ipv6-opts": 60, "ipv6-route": 43,
	"ospf": 89, "pgm": 113, "rsvp": 46, "sctp": 132, "tcp": 6, "udp": 17, "udplite": 136, "vrrp": 112,
}

// ProtocolNumber returns the number of an IP protocol, given its name or number.
func ProtocolNumber(protocol string) (uint8, error) {
	if number, found := protocolNumbers[strings.ToLower(protocol)]; found {
		return number, nil
	}
	number, err := strconv.ParseUint(protocol, 10, 8)
	if err != nil {
		return 0, fmt.Errorf("%q is not the name or number of an IP protocol", protocol)
	}
	return uint8(number), nil
}

// portTables first checks and marks what the machine sends. br_netfilter then shows
// each packet to the IP table, which has connection tracking but cannot see the
// bridge's links. Only replies pass unchecked, so removing a rule cuts its connections.
const portTables = `table bridge port {
	chain prerouting {
		type filter hook prerouting priority -300; policy drop;
		iifname "` + networkSide + `" ether type { ip, arp } accept
		iifname "` + machineSide + `" meta mark set 1 jump sources
	}
	chain sources {
%s	}
}
table ip port {
	chain forward {
		type filter hook forward priority 0; policy drop;
		ct state invalid drop
		ct state related accept
		ct direction reply accept
		meta mark 1 goto outbound
		goto inbound
	}
	chain outbound {
%s	}
	chain inbound {
%s	}
}
`

// portRules renders a port's firewall.
func portRules(port Port, groups map[string]Group) (string, error) {
	if port.Open {
		return "", nil
	}
	pairs := slices.Clone(port.AllowedPairs)
	for _, address := range port.Addresses {
		pairs = append(pairs, AddressPair{MAC: port.MAC, Prefix: netip.PrefixFrom(address.Addr(), 32)})
	}
	var sources, egress, ingress []string
	for _, pair := range pairs {
		sources = append(sources,
			fmt.Sprintf("ether saddr %s ip saddr %s accept", pair.MAC, pair.Prefix.Masked()),
			fmt.Sprintf("ether saddr %[1]s arp saddr ether %[1]s arp saddr ip %s accept", pair.MAC, pair.Prefix.Masked()))
	}
	for _, id := range port.Groups {
		for _, rule := range groups[id].Rules {
			switch line, err := rule.render(groups); {
			case err != nil:
				return "", fmt.Errorf("security group %s: %w", id, err)
			case line == "":
			case rule.Egress:
				egress = append(egress, line)
			default:
				ingress = append(ingress, line)
			}
		}
	}
	return fmt.Sprintf(portTables, chain(sources), chain(egress), chain(ingress)), nil
}

// render returns nothing for a rule that nothing can match.
func (r Rule) render(groups map[string]Group) (string, error) {
	remote := "ip saddr "
	if r.Egress {
		remote = "ip daddr "
	}
	var words []string
	if r.RemotePrefix.IsValid() {
		words = append(words, remote+r.RemotePrefix.Masked().String())
	}
	if r.RemoteGroup != "" {
		members := groups[r.RemoteGroup].Members
		if len(members) == 0 {
			return "", nil
		}
		words = append(words, remote+set(members))
	}
	if r.Protocol != "" {
		number, err := ProtocolNumber(r.Protocol)
		if err != nil {
			return "", err
		}
		words = append(words, fmt.Sprint("meta l4proto ", number))
	}
	switch {
	case r.FirstPort < r.LastPort:
		words = append(words, fmt.Sprintf("th dport %d-%d", r.FirstPort, r.LastPort))
	case r.FirstPort != 0:
		words = append(words, fmt.Sprint("th dport ", r.FirstPort))
	}
	if r.ICMPType != nil {
		words = append(words, fmt.Sprint("icmp type ", *r.ICMPType))
	}
	if r.ICMPCode != nil {
		words = append(words, fmt.Sprint("icmp code ", *r.ICMPCode))
	}
	return strings.Join(append(words, "accept"), " "), nil
}

// routerTable also translates the source of what goes from inside to a floating
// IP of the same router, so that the reply comes back through it.
const routerTable = `table ip router {
	chain prerouting {
		type nat hook prerouting priority -100;
%s	}
	chain postrouting {
		type nat hook postrouting priority 100;
		ip saddr %[2]s ip daddr != %[2]s goto outbound
		ip saddr %[2]s ct status dnat goto outbound
	}
	chain outbound {
%[3]s	}
}
`

func routerRules(router Router) string {
	var inside []netip.Prefix
	for _, link := range router.Inside {
		inside = append(inside, link.Addresses...)
	}
	if len(inside) == 0 {
		return ""
	}
	var inbound, outbound []string
	for _, floating := range router.FloatingIPs {
		inbound = append(inbound, fmt.Sprintf("ip daddr %s dnat to %s", floating.Public, floating.Private))
		outbound = append(outbound, fmt.Sprintf("ip saddr %s snat to %s", floating.Private, floating.Public))
	}
	var shared []string
	for _, gateway := range router.NATGateways {
		shared = append(shared, fmt.Sprintf("ip saddr %s snat to %s", gateway.Subnet, gateway.Public))
	}
	rules := chain(outbound) + chain(shared)
	if router.SourceNAT && len(router.Outside.Addresses) > 0 {
		rules += fmt.Sprintf("\t\tsnat to %s\n", router.Outside.Addresses[0].Addr())
	}
	return fmt.Sprintf(routerTable, chain(inbound), set(inside), rules)
}

const balancerTable = `table ip balancer {
	chain input {
		type filter hook input priority 0; policy drop;
		ct state related accept
		ct direction reply accept
%s	}
}
`

func balancerRules(balancer Balancer) string {
	var lines []string
	for _, listener := range balancer.Listeners {
		line := fmt.Sprintf("%s dport %d accept", listener.transport(), listener.Port)
		if len(listener.Allowed) > 0 {
			line = "ip saddr " + set(listener.Allowed) + " " + line
		}
		lines = append(lines, line)
	}
	return fmt.Sprintf(balancerTable, chain(lines))
}

func (l Listener) transport() string {
	if l.UDP {
		return "udp"
	}
	return "tcp"
}

// chain sorts its lines, so that the order of an API's list never reloads a firewall.
func chain(lines []string) string {
	var text strings.Builder
	for _, line := range slices.Compact(slices.Sorted(slices.Values(lines))) {
		text.WriteString("\t\t" + line + "\n")
	}
	return text.String()
}

// set leaves out a prefix that lies within another, which some versions of nft refuse.
func set(prefixes []netip.Prefix) string {
	var elements []string
	for _, prefix := range prefixes {
		within := func(wider netip.Prefix) bool { return wider.Bits() < prefix.Bits() && wider.Contains(prefix.Addr()) }
		if !slices.ContainsFunc(prefixes, within) {
			elements = append(elements, prefix.Masked().String())
		}
	}
	slices.Sort(elements)
	return "{ " + strings.Join(slices.Compact(elements), ", ") + " }"
}
