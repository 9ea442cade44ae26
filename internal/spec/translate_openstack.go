package spec

import (
	"slices"
	"strings"
)

// judgeOpenStack keeps the settings that others leave without effect from counting as applied.
func (d *decoder) judgeOpenStack(cluster Cluster) {
	s := cluster.Spec
	if !slices.ContainsFunc(s.Subnets, func(subnet Subnet) bool { return subnet.CIDR+subnet.ID == "" }) {
		d.ignore("every subnet has its own range, and a Neutron network has none", "spec.networkCIDR")
	}
	d.judgeRecords(cluster)
	d.judgeCrossSubnet(s, "Neutron")

	o, balancer := s.CloudConfig.OpenStack, openStackPath+".loadbalancer"
	switch {
	case s.API.LoadBalancer == nil:
		d.ignore("the API has no load balancer without api.loadBalancer", balancer+".floatingNetwork")
		d.ignore("the API has no load balancer; "+forController, under(balancer, "floatingNetworkID method provider flavorID")+" "+openStackPath+".monitor")
	case s.API.LoadBalancer.Type == LoadBalancerInternal:
		d.ignore("the API's load balancer is internal", balancer+".floatingNetwork")
		d.ignore("the API's load balancer is internal; "+forController, balancer+".floatingNetworkID")
	case o.LoadBalancer.FloatingNetworkID != "":
		d.ignore("floatingNetworkID is set too, and wins", balancer+".floatingNetwork")
	}
	if s.API.LoadBalancer != nil && o.LoadBalancer.Provider == neutronProvider {
		d.revise(balancer+".provider", Translated, "Neutron no longer has load balancers, so Octavia's default provider takes its place", false)
	}
}

// judgeOpenStackGroup is judgeOpenStack for a group.
func (d *decoder) judgeOpenStackGroup(group InstanceGroup) {
	const annotations = "metadata.annotations."
	for i := range d.settings {
		s := &d.settings[i]
		if key, ours := strings.CutPrefix(s.Path, annotations+openStackPrefix); ours {
			s.Reason = ""
			if s.Status = Applied; checkAnnotationKey(key) != nil {
				s.Status, s.Reason, s.Unknown = Refused, checkAnnotationKey(key).Error(), true
			}
		} else if strings.HasPrefix(s.Path+".", annotations) {
			s.Status, s.Reason = Ignored, bookkeeping
		}
	}
	size := openStackPrefix + volumeSizeKey
	if !group.OpenStack().BootFromVolume {
		for _, path := range []string{"spec.rootVolumeSize", "spec.rootVolumeType", annotations + size} {
			d.revise(path, Ignored, "servers boot from their flavor's disk, unless the annotation "+openStackPrefix+volumeBootKey+" is true", false)
		}
	} else if _, ok := group.Metadata.Annotations[size]; ok {
		d.revise("spec.rootVolumeSize", Ignored, "the annotation "+size+" is set too, and wins", false)
	}
	if group.Spec.MinSize != nil {
		d.revise("spec.maxSize", Ignored, "a group has minSize machines, and nothing scales it", false)
	}
	d.judgeBastion(group)
}
