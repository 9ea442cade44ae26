package spec

import (
	"fmt"
	"net/netip"
	"slices"
)

func subnetPath(i int) string { return fmt.Sprintf("spec.subnets[%d]", i) }

// vpcRange returns an invalid range for a text that has a fault. The caller reports a text that is no range.
func (v *validator) vpcRange(path, text string) netip.Prefix {
	prefix, err := parseRange(text)
	if err == nil && (prefix.Bits() < 16 || prefix.Bits() > 28) {
		v.failf(path, "AWS takes ranges from a /16 to a /28, and %s is not one", prefix)
		return netip.Prefix{}
	}
	return prefix
}

func (v *validator) vpc() {
	s := v.Config.Cluster.Spec
	v.optional("spec.networkID", s.NetworkID, idOf("vpc-"))
	if s.NetworkID == "" && s.NetworkCIDR == "" {
		v.failf("spec.networkCIDR", "a new VPC needs a range, such as 172.20.0.0/16; set it, or name an existing VPC in networkID")
	}
	ranges := []netip.Prefix{v.vpcRange("spec.networkCIDR", s.NetworkCIDR)}
	for i, text := range s.AdditionalNetworkCIDRs {
		path := fmt.Sprintf("spec.additionalNetworkCIDRs[%d]", i)
		_, err := parseRange(text)
		v.check(path, err)
		prefix := v.vpcRange(path, text)
		if slices.ContainsFunc(ranges, prefix.Overlaps) {
			v.failf(path, "%s overlaps another range of the VPC; move it", prefix)
		}
		ranges = append(ranges, prefix)
	}
	// Only AWS knows all ranges of an existing VPC.
	known := s.NetworkID == "" && !slices.Contains(ranges, netip.Prefix{})

	for i, subnet := range s.Subnets {
		path := subnetPath(i)
		if region := RegionOfZone(subnet.Zone); region == "" {
			v.failf(path+".zone", "%q is not the name of one of AWS's zones, such as eu-west-1a", subnet.Zone)
		} else if region != s.Region() {
			v.failf(path+".zone", "%s is not in %s, as the first subnet is; a cluster is in one region", subnet.Zone, s.Region())
		}
		v.optional(path+".id", subnet.ID, idOf("subnet-"))
		if subnet.ID != "" && s.NetworkID == "" {
			v.failf(path+".id", "an existing subnet is in an existing VPC; name that in spec.networkID")
		}
		if subnet.ID != "" && slices.ContainsFunc(s.Subnets[:i], func(other Subnet) bool { return other.ID == subnet.ID && other.Zone != subnet.Zone }) {
			v.failf(path+".id", "%s is listed in two zones, and a subnet is in one", subnet.ID)
		}
		prefix := v.vpcRange(path+".cidr", subnet.CIDR)
		holds := func(whole netip.Prefix) bool { return whole.Overlaps(prefix) && whole.Bits() <= prefix.Bits() }
		if known && prefix.IsValid() && !slices.ContainsFunc(ranges, holds) {
			v.failf(path+".cidr", "%s is not inside networkCIDR or additionalNetworkCIDRs; move it, or add its range there", prefix)
		}
	}
}

func (v *validator) egress() {
	subnets := v.Config.Cluster.Spec.Subnets
	first := map[string]Subnet{}
	for i, subnet := range subnets {
		path, private := subnetPath(i), subnet.Type == SubnetPrivate
		if subnet.Egress != "" && subnet.Egress != string(EgressExternal) {
			if idOf(string(EgressNATGateway), string(EgressElasticIP), string(EgressInstance), string(EgressTransitGateway))(subnet.Egress) != nil {
				v.failf(path+".egress", "%q is not External, or an ID that starts with nat-, eipalloc-, i- or tgw-", subnet.Egress)
			} else if !private {
				v.failf(path+".egress", "a %s subnet goes out through the Internet gateway; remove this, or make the subnet Private", subnet.Type)
			}
		}
		if address, err := netip.ParseAddr(subnet.PublicIP); subnet.PublicIP != "" && (err != nil || !address.Is4()) {
			v.failf(path+".publicIP", "%q is not the IPv4 address of an Elastic IP", subnet.PublicIP)
		} else if subnet.PublicIP != "" && (subnet.Egress != "" || !private) {
			v.failf(path+".publicIP", "is for the NAT gateway that Slipway makes for a Private subnet with no egress; remove it")
		}
		v.routes(path+".additionalRoutes", subnet)
		if !private {
			continue
		}
		if other, ok := first[subnet.Zone]; !ok {
			first[subnet.Zone] = subnet
		} else if other.Egress != subnet.Egress || other.PublicIP != subnet.PublicIP {
			v.failf(path+".egress", "the private subnets of a zone share their routes; give this one the egress and publicIP of subnet %q", other.Name)
		}
		needsGateway := subnet.ID == "" && (subnet.EgressKind() == EgressOwn || subnet.EgressKind() == EgressElasticIP)
		if needsGateway && !slices.ContainsFunc(subnets, func(s Subnet) bool { return s.Zone == subnet.Zone && s.Type != SubnetPrivate }) {
			v.failf(path, "its NAT gateway needs a Utility or Public subnet in %s; add one, or set egress", subnet.Zone)
		}
	}
}

func (v *validator) routes(path string, subnet Subnet) {
	if len(subnet.AdditionalRoutes) > 0 && (subnet.Type != SubnetPrivate || subnet.ID != "" || subnet.EgressKind() == EgressExternal) {
		v.failf(path, "Slipway keeps routes only for a Private subnet that it makes, and whose egress is not External; add these to the route table yourself")
	}
	for i, route := range subnet.AdditionalRoutes {
		at := fmt.Sprintf("%s[%d]", path, i)
		v.check(at+".target", idOf("pcx-", "tgw-", "nat-", "i-", "igw-")(route.Target))
		switch prefix, err := netip.ParsePrefix(route.CIDR); {
		case err != nil || !prefix.Addr().Is4() || prefix != prefix.Masked():
			v.failf(at+".cidr", "%q is not an IPv4 range that starts at its first address, such as 192.0.2.0/24", route.CIDR)
		case prefix.Bits() == 0:
			v.failf(at+".cidr", "the default route follows from the subnet's egress; set that")
		case v.Config.Cluster.Spec.routesElsewhere(subnet.Zone, route):
			v.failf(at+".cidr", "%s has two targets among the subnets of %s, which share their routes; keep one", prefix, subnet.Zone)
		}
	}
}

func (s ClusterSpec) routesElsewhere(zone string, route Route) bool {
	return slices.ContainsFunc(s.Subnets, func(subnet Subnet) bool {
		return subnet.Zone == zone && slices.ContainsFunc(subnet.AdditionalRoutes, func(r Route) bool { return r.CIDR == route.CIDR && r.Target != route.Target })
	})
}

func (v *validator) balancers() {
	const bastionPath = "spec.topology.bastion.loadBalancer"
	s := v.Config.Cluster.Spec
	api, bastion := s.APIBalancer(), s.Topology.Bastion.LoadBalancer
	v.each(balancerPath+".additionalSecurityGroups", api.AdditionalSecurityGroups, idOf("sg-"))
	v.optional(balancerPath+".securityGroupOverride", api.SecurityGroupOverride, idOf("sg-"))
	v.optional(balancerPath+".accessLog.bucket", api.AccessLog.Bucket, checkSubdomain)
	v.optional(balancerPath+".accessLog.bucketPrefix", api.AccessLog.BucketPrefix, checkCloudName)
	if api.AccessLog.Bucket == "" && api.AccessLog.BucketPrefix != "" {
		v.failf(balancerPath+".accessLog.bucketPrefix", "has no effect without bucket; set that, or remove this")
	}
	v.oneOf(bastionPath+".type", bastion.Type, LoadBalancerPublic, LoadBalancerInternal)
	v.each(bastionPath+".additionalSecurityGroups", bastion.AdditionalSecurityGroups, idOf("sg-"))

	if len(s.Subnets) > 0 && !slices.ContainsFunc(s.Subnets, func(s Subnet) bool { return s.Type != SubnetPrivate }) {
		const needsPublic = "a public load balancer needs a Utility or Public subnet; add one, or set this to Internal"
		if api.Type == LoadBalancerPublic && len(api.Subnets) == 0 {
			v.failf(balancerPath+".type", needsPublic)
		}
		if v.Config.HasBastion() && bastion.Type != LoadBalancerInternal {
			v.failf(bastionPath+".type", needsPublic)
		}
	}
	zones := map[string]bool{}
	for i, chosen := range api.Subnets {
		path := fmt.Sprintf("%s.subnets[%d]", balancerPath, i)
		subnet, ok := s.Subnet(chosen.Name)
		switch {
		case !ok:
			v.failf(path+".name", "the cluster has no subnet %q; use a name from spec.subnets", chosen.Name)
		case zones[subnet.Zone]:
			v.failf(path+".name", "a load balancer has one subnet in each zone, and this is the second in %s", subnet.Zone)
		case api.Type == LoadBalancerPublic && subnet.Type == SubnetPrivate:
			v.failf(path+".name", "nobody can reach a public load balancer in a Private subnet; name a Utility or Public one, or make its type Internal")
		}
		zones[subnet.Zone] = true
		v.balancerAddress(path, api.Type, chosen, subnet)
	}
}

func (v *validator) balancerAddress(path, kind string, chosen BalancerSubnet, subnet Subnet) {
	v.optional(path+".allocationId", chosen.AllocationID, idOf(string(EgressElasticIP)))
	if chosen.AllocationID != "" && kind == LoadBalancerInternal {
		v.failf(path+".allocationId", "an internal load balancer has no Elastic IP; use privateIPv4Address")
	}
	address, err := netip.ParseAddr(chosen.PrivateIPv4Address)
	switch prefix, _ := netip.ParsePrefix(subnet.CIDR); {
	case chosen.PrivateIPv4Address == "":
	case kind != LoadBalancerInternal:
		v.failf(path+".privateIPv4Address", "only an internal load balancer takes one; use allocationId")
	case err != nil || !address.Is4() || prefix.IsValid() && !prefix.Contains(address):
		v.failf(path+".privateIPv4Address", "%q is not an IPv4 address in subnet %q", chosen.PrivateIPv4Address, chosen.Name)
	}
}
