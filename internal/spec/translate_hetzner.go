package spec

// judgeHetzner keeps the settings that others leave without effect from counting as applied.
func (d *decoder) judgeHetzner(s ClusterSpec) {
	d.judgeCrossSubnet(s, "Hetzner")
	if s.NetworkID != "" {
		d.ignore("networkID names a network that has its ranges already", "spec.networkCIDR "+hetznerPath+".vSwitch.cidr")
	}
	if s.API.LoadBalancer == nil {
		d.ignore("the API has no load balancer without api.loadBalancer", hetznerPath+".loadBalancerType")
	}
	if s.exposesAPI() && len(s.KubernetesAPIAccess) > 0 {
		d.revise("spec.kubernetesApiAccess", Refused, unfilteredBalancer, false)
	}
}

// exposesAPI reports whether Hetzner's load balancer admits callers that kubernetesApiAccess does not.
func (s ClusterSpec) exposesAPI() bool {
	return s.API.LoadBalancer != nil && s.APIBalancer().Type == LoadBalancerPublic && !admitsEveryone(s.KubernetesAPIAccess)
}

// translateHetznerGroup is judgeHetzner for a group. One whose last host was taken out must not order servers instead.
func (d *decoder) translateHetznerGroup(group *InstanceGroup) {
	if _, written := d.origins["spec.hosts"]; written && len(group.Spec.Hosts) == 0 {
		group.Spec.Hosts, group.Spec.MinSize, group.Spec.MaxSize = []Host{}, new(0), new(0)
	}
	switch {
	case group.ListsHosts():
		d.ignore("the size of a group is the number of its hosts", "spec.minSize spec.maxSize")
		d.ignore("the group lists machines that exist already", under("spec", "image machineType subnets zones associatePublicIp cloudLabels"))
		d.ignore(inPlace.reason, inPlace.paths)
		d.revise("spec.additionalUserData", Refused, "these machines are not started with user data; use fileAssets and hooks", false)
	case group.Spec.MinSize != nil:
		d.ignore("a group has minSize machines, and nothing scales it", "spec.maxSize")
	}
	d.judgeBastion(*group)
}
