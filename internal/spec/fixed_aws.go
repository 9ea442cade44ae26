package spec

import (
	"cmp"
	"fmt"
	"slices"
)

// ChangesRefusedOnAWS says what differs from the spec that a cluster was built from, and cannot change on it.
// Terraform would carry such a change out by replacing the network, or all volumes that hold etcd's data.
func (c Config) ChangesRefusedOnAWS(built Config) (changed []string) {
	c.SetDefaults()
	built.SetDefaults()
	was, is := built.Cluster.Spec, c.Cluster.Spec
	fixed := func(name string, was, is any) {
		if was != is {
			changed = append(changed, fmt.Sprintf("%s is %s, and the spec says %s", name, cmp.Or(fmt.Sprint(was), "not set"), cmp.Or(fmt.Sprint(is), "nothing")))
		}
	}
	fixed("the region", was.Region(), is.Region())
	fixed("networkID", was.NetworkID, is.NetworkID)
	if was.NetworkID == "" && is.NetworkID == "" {
		fixed("networkCIDR", was.NetworkCIDR, is.NetworkCIDR)
	}
	for _, old := range was.Subnets {
		if subnet, ok := is.Subnet(old.Name); ok && old.ID == "" {
			fixed("the id of subnet "+old.Name, old.ID, subnet.ID)
			fixed("the zone of subnet "+old.Name, old.Zone, subnet.Zone)
			fixed("the cidr of subnet "+old.Name, old.CIDR, subnet.CIDR)
		}
	}
	members := built.etcdGroups()
	staying := slices.DeleteFunc(c.etcdGroups(), func(name string) bool { return !slices.Contains(members, name) })
	if len(staying) == 0 && len(members) > 0 {
		changed = append(changed, fmt.Sprintf("etcd's data is with the groups %v, and the spec keeps none of them in the control plane", members))
	}
	return changed
}
