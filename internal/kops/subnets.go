package kops

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/slipway/slipway/internal/spec"
)

const (
	topologyPublic  = "Public"
	topologyPrivate = "Private"
)

func (c *creation) network() (err error) {
	zones := slices.Sorted(slices.Values(distinct(slices.Concat(c.Nodes.Zones, c.ControlPlane.Zones))))
	c.Topology, err = choose("topology", c.Topology, topologyPublic, topologyPrivate)
	switch {
	case err != nil:
		return err
	case len(c.Nodes.Zones) == 0:
		return errors.New("name at least one zone with --zones")
	case c.Topology != topologyPrivate && (c.Bastion || len(c.UtilitySubnets) > 0):
		return errors.New("--bastion and --utility-subnets need --topology private")
	}
	if len(c.NetworkCIDRs) == 0 && c.NetworkID == "" && len(c.Subnets) == 0 && !c.outgrowsNetwork() {
		c.NetworkCIDRs = []string{either(c.Cloud == spec.CloudAWS, "172.20.0.0/16", "10.0.0.0/16")}
	}
	for _, cidr := range c.NetworkCIDRs {
		if prefix, err := netip.ParsePrefix(cidr); err != nil || !prefix.Addr().Is4() || prefix != prefix.Masked() {
			return fmt.Errorf("--network-cidr %s: not an IPv4 range that starts at its first address, such as 10.0.0.0/16", cidr)
		}
	}
	c.layOutSubnets(zones)
	if err := cmp.Or(c.adopt("subnets", "", c.Subnets), c.adopt("utility-subnets", "utility-", c.UtilitySubnets), c.divideNetwork()); err != nil {
		return err
	}
	d := c.cluster
	d.put("subnets", c.subnets)
	d.put("networkID", c.NetworkID)
	d.put("nonMasqueradeCIDR", "100.64.0.0/10")
	if len(c.NetworkCIDRs) > 0 {
		d.put("networkCIDR", c.NetworkCIDRs[0])
		d.put("additionalNetworkCIDRs", c.NetworkCIDRs[1:])
	}
	if c.DisableSubnetTags {
		d.put("DisableSubnetTags", true)
	}
	return nil
}

// outgrowsNetwork reports whether the cluster has more servers than a private network of Hetzner's holds.
func (c *creation) outgrowsNetwork() bool {
	controlPlanes := *cmp.Or(c.ControlPlane.Count, new(max(len(c.ControlPlane.Zones), 1)))
	return c.Cloud == spec.CloudHetzner && controlPlanes+*cmp.Or(c.Nodes.Count, new(0)) > spec.HetznerNetworkServers
}

// layOutSubnets gives each zone a subnet, and each further range one more.
func (c *creation) layOutSubnets(zones []string) {
	kind := spec.SubnetType(c.Topology)
	for _, zone := range zones {
		c.subnets = append(c.subnets, spec.Subnet{Name: zone, Zone: zone, Type: kind})
	}
	for i := 1; i < len(c.NetworkCIDRs); i++ {
		zone := c.Nodes.Zones[(i-1)%len(c.Nodes.Zones)]
		c.subnets = append(c.subnets, spec.Subnet{Name: fmt.Sprintf("%s-%d", zone, i), Zone: zone, Type: kind, CIDR: c.NetworkCIDRs[i]})
	}
	// OpenStack needs no utility subnet, and a new one might overlap existing ones, whose ranges are not known here.
	if kind != spec.SubnetPrivate || c.Cloud == spec.CloudOpenStack && len(c.Subnets) > 0 && len(c.UtilitySubnets) == 0 {
		return
	}
	for _, s := range c.subnets {
		c.subnets = append(c.subnets, spec.Subnet{Name: "utility-" + s.Name, Zone: s.Zone, Type: spec.SubnetUtility})
	}
}

// adopt pairs existing subnets with the zones in the order given, where kOps would ask the cloud.
// A subnet of OpenStack's is in no zone, so one can serve them all; and it tells which network it is in.
func (c *creation) adopt(flag, prefix string, ids []string) error {
	zones, openStack := distinct(slices.Concat(c.Nodes.Zones, c.ControlPlane.Zones)), c.Cloud == spec.CloudOpenStack
	if openStack && len(ids) == 1 {
		ids = slices.Repeat(ids, len(zones))
	}
	switch {
	case len(ids) == 0:
	case len(ids) != len(zones) || slices.Contains(ids, ""):
		return fmt.Errorf("--%s needs one subnet for each of the %d zones, in the order of --zones", flag, len(zones))
	case c.NetworkID == "" && !openStack:
		return fmt.Errorf("--%s needs --network-id", flag)
	}
	for i, id := range ids {
		c.subnets[slices.IndexFunc(c.subnets, func(s spec.Subnet) bool { return s.Name == prefix+zones[i] })].ID = id
	}
	return nil
}

func (c *creation) divideNetwork() (err error) {
	switch {
	case c.Cloud == spec.CloudHetzner || !slices.ContainsFunc(c.subnets, func(s spec.Subnet) bool { return s.CIDR+s.ID == "" }):
		return nil
	case len(c.NetworkCIDRs) == 0:
		return errors.New("--network-id needs --network-cidr for new subnets, or --subnets and --utility-subnets for existing ones")
	}
	if c.subnets, err = spec.DivideNetwork(netip.MustParsePrefix(c.NetworkCIDRs[0]), c.subnets); err != nil {
		return fmt.Errorf("--network-cidr: %w; give a wider range, or fewer zones", err)
	}
	return nil
}

// subnetsOf returns the names of the subnets for machines in a zone, or in any if it is "". The zone's own is first.
func (c *creation) subnetsOf(zone string) (names []string) {
	for _, s := range c.subnets {
		if s.Type != spec.SubnetUtility && (zone == "" || s.Zone == zone) {
			names = append(names, s.Name)
		}
	}
	return names
}

// bastionSubnets are the utility subnets on OpenStack, where a bastion has a public address of its own.
func (c *creation) bastionSubnets() (names []string) {
	for _, s := range c.subnets {
		if s.Type == spec.SubnetUtility && c.Cloud == spec.CloudOpenStack {
			names = append(names, s.Name)
		}
	}
	return either(len(names) > 0, names, c.subnetsOf(""))
}
