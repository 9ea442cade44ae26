package hetzner

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"github.com/slipway/slipway/internal/nodeapi"
	"github.com/slipway/slipway/internal/plan"
	"github.com/slipway/slipway/internal/spec"
)

const (
	// effectiveRules is how many pairs of a rule and a source one firewall holds.
	effectiveRules = 500
	// peerFirewalls is what is left of a server's five, beside the two that Slipway always has.
	peerFirewalls = 3
)

// rules holds the sources of each rule, by a name such as "tcp 22". A source is a range, or a Ref to one.
type rules map[string][]any

func (r rules) open(name string, from []netip.Prefix) {
	for _, prefix := range from {
		r[name] = append(r[name], prefix.String())
	}
}

func controlPlaneSelector(clusterID string) string {
	return selectorOf(clusterID) + "," + labelRole + "=" + string(spec.GroupControlPlane)
}

// addFirewalls returns those that must cover a server from its first boot. Hetzner's filter only public addresses.
func (d *design) addFirewalls() []plan.Key {
	everywhere, controlPlane := rules{}, rules{}
	everywhere.open("icmp", spec.Everyone())
	everywhere.open("tcp 22", spec.AccessRanges(d.spec.SSHAccess))
	for _, opening := range d.spec.PublicPorts() {
		everywhere.open(opening.Protocol+" "+opening.Ports(), opening.From)
	}
	peers := d.publicPeers()
	if len(peers) > 0 {
		// WireGuard answers nobody who lacks a peer's key, and a list of sources would halve the room for nodes.
		everywhere.open(fmt.Sprint("udp ", nodeapi.PortWireGuard), spec.AccessRanges([]string{"0.0.0.0/0"}))
	}
	toAPI := fmt.Sprint("tcp ", nodeapi.PortAPI)
	if controlPlane.open(toAPI, spec.AccessRanges(d.spec.KubernetesAPIAccess)); d.spec.API.LoadBalancer != nil && !d.network.exists() {
		controlPlane[toAPI] = append(controlPlane[toAPI], rangeRef(kindBalancer, apiBalancer))
	}

	if len(peers) > peerFirewalls*effectiveRules {
		d.failf("Hetzner's firewalls can admit %d nodes at their public addresses, and the cluster has %d; make it smaller", peerFirewalls*effectiveRules, len(peers))
	}
	for i, some := range slices.Collect(slices.Chunk(peers, effectiveRules)) {
		d.addFirewall(fmt.Sprint("peers-", i+1), selectorOf(d.ClusterID), rules{"tcp " + everyPort: some})
	}
	return []plan.Key{d.addFirewall("servers", selectorOf(d.ClusterID), everywhere), d.addFirewall("control-plane", controlPlaneSelector(d.ClusterID), controlPlane)}
}

// publicPeers returns the nodes that call the servers at their public addresses.
func (d *design) publicPeers() (peers []any) {
	for _, address := range d.outsiders() {
		peers = append(peers, netip.PrefixFrom(address, 32).String())
	}
	if d.network.exists() {
		return peers
	}
	for _, place := range d.places {
		peers = append(peers, rangeRef(kindServer, place.Name))
	}
	for _, o := range d.all(kindServer) {
		if _, placed := d.place(o.Name); !placed && o.Attrs[attrRange] != "" {
			peers = append(peers, o.Attrs[attrRange])
		}
	}
	return peers
}

func (d *design) addFirewall(name, selector string, admitted rules) plan.Key {
	fields, total := plan.Fields{firewallSelector: selector, firewallRules: slices.Sorted(maps.Keys(admitted))}, 0
	for rule, sources := range admitted {
		fields[rule], total = sources, total+len(sources)
	}
	if total > effectiveRules {
		d.failf("the firewall %s would have %d pairs of a port and a source, and Hetzner takes %d; join some of the ranges in sshAccess, kubernetesApiAccess or nodePortAccess", name, total, effectiveRules)
	}
	return d.add(plan.Resource{Key: plan.Key{Kind: kindFirewall, Name: name}, Fields: fields}).Key
}
