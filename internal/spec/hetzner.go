package spec

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// HetznerVolumeLabel holds the cluster's ID on its workloads' volumes, which Slipway lists and never deletes.
const HetznerVolumeLabel = "slipway/workloads-of"

// Hetzner holds the settings that only Hetzner has.
type Hetzner struct {
	LoadBalancerType string  `json:"loadBalancerType,omitempty"`
	VSwitch          VSwitch `json:"vSwitch,omitzero"`
	// CSIDriver is true unless it is set.
	CSIDriver *bool `json:"csiDriver,omitempty"`
	// OpenPorts are read through PublicPorts.
	OpenPorts []string `json:"openPorts,omitempty"`
}

// VSwitch names the vSwitch in Robot that joins dedicated servers to the private network.
type VSwitch struct {
	ID int `json:"id,omitempty"`
	// CIDR is read through HetznerSubnets.
	CIDR string `json:"cidr,omitempty"`
}

// HetznerNetworkServers is how many servers a private network holds.
const HetznerNetworkServers = 100

// OnHetzner reports whether the cluster is on Hetzner, where a group may also list existing machines.
func (c Config) OnHetzner() bool { return c.Cluster.Spec.CloudProvider == CloudHetzner }

// HasNetwork reports whether a cluster on Hetzner has a private network. Without one, nodes use their public addresses.
func (s ClusterSpec) HasNetwork() bool { return s.NetworkCIDR != "" || s.NetworkID != "" }

// ListsHosts reports whether the group is one of existing machines. One whose list is empty gets no servers instead.
func (g InstanceGroup) ListsHosts() bool { return g.Spec.Hosts != nil }

// HetznerSubnets divides a new network: Cloud servers get its lower half, which leaves room for a vSwitch.
func (s ClusterSpec) HetznerSubnets() (servers, vSwitch netip.Prefix) {
	network, err := parseRange(s.NetworkCIDR)
	if err != nil || network.Bits() > 24 {
		return servers, vSwitch
	}
	halves := cutRange(network, 1)
	named, _ := netip.ParsePrefix(s.CloudConfig.Hetzner.VSwitch.CIDR) // Validate has its fault.
	return halves[0], cmp.Or(named, halves[1])
}

// Opening lets some addresses reach a range of ports from outside the cluster.
type Opening struct {
	Protocol    string
	First, Last int
	From        []netip.Prefix
}

// Ports returns the range as 80 or 8000-8099.
func (o Opening) Ports() string {
	if o.First == o.Last {
		return strconv.Itoa(o.First)
	}
	return fmt.Sprintf("%d-%d", o.First, o.Last)
}

// Everyone is every address of both families.
func Everyone() []netip.Prefix { return AccessRanges([]string{"0.0.0.0/0", "::/0"}) }

// PublicPorts returns what nodePortAccess and openPorts open on the nodes of a cluster on Hetzner.
func (s ClusterSpec) PublicPorts() (openings []Opening) {
	if from := AccessRanges(s.NodePortAccess); len(from) > 0 {
		first, last := s.NodePorts()
		openings = []Opening{{"tcp", first, last, from}, {"udp", first, last, from}}
	}
	for _, text := range s.CloudConfig.Hetzner.OpenPorts {
		if opening, err := parseOpenPort(text); err == nil {
			openings = append(openings, opening)
		}
	}
	return openings
}

func parseOpenPort(text string) (Opening, error) {
	ports, protocol, _ := strings.Cut(text, "/")
	first, last, isRange := strings.Cut(ports, "-")
	if !isRange {
		last = first
	}
	o := Opening{Protocol: cmp.Or(strings.ToLower(protocol), "tcp"), From: Everyone()}
	o.First, _ = strconv.Atoi(first)
	o.Last, _ = strconv.Atoi(last)
	if !isPort(first) || !isPort(last) || o.First > o.Last || !slices.Contains([]string{"tcp", "udp"}, o.Protocol) {
		return Opening{}, fmt.Errorf("%q is not a port or a range of them, such as 443, 53/udp or 8000-8099/tcp", text)
	}
	return o, nil
}

// admitsEveryone reports whether a list such as KubernetesAPIAccess leaves out no IPv4 address.
func admitsEveryone(list []string) bool {
	return slices.ContainsFunc(AccessRanges(list), func(p netip.Prefix) bool { return p.Addr().Is4() && p.Bits() == 0 })
}
