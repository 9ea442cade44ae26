package spec

import (
	"maps"
	"slices"
	"strings"
)

// warnOfCloud is the part of Warnings for a valid, defaulted cluster on a cloud.
func (c Config) warnOfCloud(warn func(format string, args ...any)) {
	s := c.Cluster.Spec
	switch {
	case c.OnAWS():
		c.warnOfAWS(warn)
	case c.OnHetzner():
		c.warnOfPrivateServers(warn, "a group with role Bastion (--bastion) or Public subnets")
	default:
		c.warnOfReach(warn)
		c.warnOfOpenStack(warn)
	}
	balancer := s.APIBalancer()
	if byGroup := c.OnAWS() && (len(balancer.AdditionalSecurityGroups) > 0 || balancer.SecurityGroupOverride != ""); len(s.KubernetesAPIAccess) == 0 && !byGroup {
		warn("kubernetesApiAccess is empty, which admits nobody from outside the cluster; for kubectl, add the range that you work from")
	}
	if members := s.MainEtcd().Members; len(members) > 0 {
		for _, group := range c.etcdGroups() {
			if !slices.ContainsFunc(members, func(m EtcdMember) bool { return m.InstanceGroup == group }) {
				warn("no entry of etcdMembers names instance group %s: its machines run etcd too, on volumes like the first member's", group)
			}
		}
	}
}

func (c Config) warnOfOpenStack(warn func(format string, args ...any)) {
	for _, key := range slices.Sorted(maps.Keys(c.Cluster.Metadata.Annotations)) {
		if strings.HasPrefix(key, openStackPrefix) {
			warn("the annotation %q has no effect on a Cluster; move it to the instance groups", key)
		}
	}
	for _, group := range c.Groups {
		name, o := group.Metadata.Name, group.OpenStack()
		if _, sized := group.Metadata.Annotations[openStackPrefix+volumeSizeKey]; sized && !o.BootFromVolume {
			warn("instance group %s: the annotation %s has no effect unless %s is true", name, volumeSizeKey, volumeBootKey)
		}
		if wanted := group.Spec.AssociatePublicIP; wanted != nil && *wanted && !c.Place(group, 0).Public {
			warn("instance group %s: associatePublicIp has an effect only in a Public or Utility subnet, with router.externalNetwork set", name)
		}
	}
}

// warnOfReach says what Slipway needs to log in. Only the user knows whether a private address can be reached.
func (c Config) warnOfReach(warn func(format string, args ...any)) {
	s := c.Cluster.Spec
	if s.CloudConfig.OpenStack.ExternalNetwork() == "" && s.NetworkID == "" && !slices.ContainsFunc(s.Subnets, func(s Subnet) bool { return s.ID != "" }) {
		warn("nothing leads to the cluster's new network, so Slipway cannot reach its servers; " +
			"name an external network in cloudConfig.openstack.router.externalNetwork (--os-ext-net), or an existing one in networkID (--network-id)")
		return
	}
	c.warnOfPrivateServers(warn, "router.externalNetwork (--os-ext-net), and a group with role Bastion (--bastion) or Public subnets")
}

func (c Config) warnOfPrivateServers(warn func(format string, args ...any), wayIn string) {
	var private []string
	for _, group := range c.Groups {
		if group.Size() == 0 || group.ListsHosts() || c.HasBastion() && group.Spec.Role != GroupBastion {
			continue
		}
		for i := range min(group.Size(), maxSubnets) {
			if !c.Place(group, i).Public {
				private = append(private, group.Metadata.Name)
				break
			}
		}
	}
	if len(private) > 0 {
		warn("Slipway reaches the servers of %s only at their private addresses, so it must run in that network or over a VPN; "+
			"from elsewhere it needs %s", strings.Join(private, ", "), wayIn)
	}
}
