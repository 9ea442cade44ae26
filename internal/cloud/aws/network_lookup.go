package aws

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/slipway/slipway/internal/cloud"
	"github.com/slipway/slipway/internal/spec"
)

// NetworkFacts are what AWS says about the existing things that a spec names.
type NetworkFacts struct {
	// InternetGateway is that of an existing VPC, and is set only if a route needs it.
	InternetGateway string
	// Allocations has the ID of each publicIP.
	Allocations map[string]string
	// Interfaces has the first network interface of each instance that a route leads to.
	Interfaces map[string]string
	// Zones has the zone of each DNS record, by the record's name.
	Zones map[string]HostedZone
}

// networkLookup gathers the facts, and all that does not fit, so that the user hears of it at once.
type networkLookup struct {
	*cluster
	spec       spec.ClusterSpec
	facts      *NetworkFacts
	inspection *cloud.Inspection
	refusals   []error
}

func (l *networkLookup) refuse(path, format string, args ...any) {
	l.refusals = append(l.refusals, fmt.Errorf("%s: %s", path, fmt.Sprintf(format, args...)))
}

func (l *networkLookup) warn(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(l.inspection.Warnings, text) {
		l.inspection.Warnings = append(l.inspection.Warnings, text)
	}
}

// where ends a sentence about something that was not found.
func (l *networkLookup) where() string {
	return fmt.Sprintf("in %s of account %s", l.region, l.account)
}

func subnetPath(i int, field string) string { return fmt.Sprintf("spec.subnets[%d].%s", i, field) }

func (c *cluster) lookUpNetwork(ctx context.Context, facts *Facts, inspection *cloud.Inspection) error {
	facts.Network = NetworkFacts{Allocations: map[string]string{}, Interfaces: map[string]string{}, Zones: map[string]HostedZone{}}
	l := &networkLookup{cluster: c, spec: c.Config.Cluster.Spec, facts: &facts.Network, inspection: inspection}
	for _, step := range []func(context.Context) error{
		l.lookUpZones, l.lookUpVPC, l.lookUpRouteTargets, l.lookUpAddresses, l.lookUpSecurityGroups, l.lookUpPrefixLists, l.lookUpDNS,
	} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	l.warnOfAccess()
	return errors.Join(l.refusals...)
}

func (l *networkLookup) lookUpZones(ctx context.Context) error {
	out, err := l.ec2().DescribeAvailabilityZones(ctx, &ec2.DescribeAvailabilityZonesInput{})
	if err != nil {
		return err
	}
	var zones []string
	for _, zone := range out.AvailabilityZones {
		zones = append(zones, aws.ToString(zone.ZoneName))
	}
	slices.Sort(zones)
	for i, subnet := range l.spec.Subnets {
		if !slices.Contains(zones, subnet.Zone) {
			l.refuse(subnetPath(i, "zone"), "account %s has no zone %s; choose among %s", l.account, subnet.Zone, strings.Join(zones, ", "))
		}
	}
	return nil
}

func (l *networkLookup) lookUpVPC(ctx context.Context) error {
	id := l.spec.NetworkID
	if id == "" {
		return nil
	}
	vpcs, err := l.describeVPCs(ctx, filter("vpc-id", id))
	if err != nil {
		return err
	}
	vpc, found := withID(vpcs, id, func(v ec2types.Vpc) *string { return v.VpcId })
	if !found {
		l.refuse("spec.networkID", "there is no VPC %s %s; check the ID, the subnets' zones and the credentials", id, l.where())
		return nil
	}
	var ranges []string
	for _, association := range vpc.CidrBlockAssociationSet {
		if rangeState(association) == ec2types.VpcCidrBlockStateCodeAssociated {
			ranges = append(ranges, aws.ToString(association.CidrBlock))
		}
	}
	if given := l.spec.NetworkCIDR; given != "" && !slices.ContainsFunc(ranges, func(whole string) bool { return holdsRange(whole, given) }) {
		l.refuse("spec.networkCIDR", "%s has %s, and not %s; correct this", id, strings.Join(ranges, " and "), given)
	}
	subnets, err := l.describeSubnets(ctx, filter("vpc-id", id))
	if err != nil {
		return err
	}
	subnets = slices.DeleteFunc(subnets, func(s ec2types.Subnet) bool { return aws.ToString(s.VpcId) != id })
	for i, subnet := range l.spec.Subnets {
		if subnet.ID != "" {
			l.checkExistingSubnet(i, subnets)
		} else {
			l.checkNewSubnet(i, ranges, subnets)
		}
	}
	if err := l.lookUpInternetGateway(ctx); err != nil {
		return err
	}
	return l.lookUpWaysOut(ctx)
}

func holdsRange(whole, part string) bool {
	outer, _ := netip.ParsePrefix(whole)
	inner, _ := netip.ParsePrefix(part)
	return outer.Overlaps(inner) && outer.Bits() <= inner.Bits()
}

func (l *networkLookup) checkExistingSubnet(i int, all []ec2types.Subnet) {
	given := l.spec.Subnets[i]
	subnet, found := withID(all, given.ID, func(s ec2types.Subnet) *string { return s.SubnetId })
	if !found {
		l.refuse(subnetPath(i, "id"), "%s has no subnet %s; correct this, or networkID", l.spec.NetworkID, given.ID)
		return
	}
	if _, ours := l.ec2Object(subnet.SubnetId, subnet.Tags); ours {
		l.refuse(subnetPath(i, "id"), "Slipway made %s for this cluster, and would now delete it; remove this, and give its cidr", given.ID)
	}
	zone, cidr := aws.ToString(subnet.AvailabilityZone), aws.ToString(subnet.CidrBlock)
	if zone != given.Zone {
		l.refuse(subnetPath(i, "zone"), "%s is in %s, and not in %s; correct this", given.ID, zone, given.Zone)
	}
	if given.CIDR != "" && given.CIDR != cidr {
		l.refuse(subnetPath(i, "cidr"), "%s has %s, and not %s; correct this, or remove it", given.ID, cidr, given.CIDR)
	}
	if overlap(cidr, l.spec.PodCIDR) || overlap(cidr, l.spec.ServiceClusterIPRange) {
		l.refuse(subnetPath(i, "id"), "%s has %s, which overlaps the range of pods or of Services; move podCIDR and serviceClusterIPRange", given.ID, cidr)
	}
	tags := fromEC2Tags(subnet.Tags)
	for key := range tags {
		if _, admits := tags[tagKubernetes+l.ClusterID]; strings.HasPrefix(key, tagKubernetes) && !admits {
			l.warn("existing subnets have tags that start with %s, so Services get load balancers in them only if you also tag them %s%s=shared",
				tagKubernetes, tagKubernetes, l.ClusterID)
		}
	}
}

func (l *networkLookup) checkNewSubnet(i int, ranges []string, all []ec2types.Subnet) {
	cidr := l.spec.Subnets[i].CIDR
	if !slices.ContainsFunc(ranges, func(whole string) bool { return holdsRange(whole, cidr) }) {
		l.refuse(subnetPath(i, "cidr"), "%s is outside %s, which has %s; move it", cidr, l.spec.NetworkID, strings.Join(ranges, " and "))
	}
	for _, other := range all {
		if _, ours := l.ec2Object(other.SubnetId, other.Tags); !ours && overlap(cidr, aws.ToString(other.CidrBlock)) {
			l.refuse(subnetPath(i, "cidr"), "%s overlaps %s (%s); choose a free range, or name that subnet in id", cidr, aws.ToString(other.SubnetId), aws.ToString(other.CidrBlock))
		}
	}
}

func (l *networkLookup) lookUpInternetGateway(ctx context.Context) error {
	routed := slices.ContainsFunc(l.spec.Subnets, func(s spec.Subnet) bool {
		return s.ID == "" && s.Type != spec.SubnetPrivate && s.EgressKind() != spec.EgressExternal
	})
	public := l.spec.APIBalancer().Type != spec.LoadBalancerInternal ||
		l.Config.HasBastion() && l.spec.Topology.Bastion.LoadBalancer.Type != spec.LoadBalancerInternal
	if !routed && !public {
		return nil
	}
	gateways, err := l.describeInternetGateways(ctx, filter("attachment.vpc-id", l.spec.NetworkID))
	if err != nil {
		return err
	}
	for _, gateway := range gateways {
		if _, attached := withID(gateway.Attachments, l.spec.NetworkID, func(a ec2types.InternetGatewayAttachment) *string { return a.VpcId }); attached {
			l.facts.InternetGateway = aws.ToString(gateway.InternetGatewayId)
			return nil
		}
	}
	l.refuse("spec.networkID", "%s has no internet gateway, which public subnets and load balancers need; attach one, or use Private subnets and Internal load balancers",
		l.spec.NetworkID)
	return nil
}

// lookUpWaysOut only warns, since endpoints, a proxy or routes that are yet to come may serve as well.
func (l *networkLookup) lookUpWaysOut(ctx context.Context) error {
	existing := slices.DeleteFunc(slices.Clone(l.spec.Subnets), func(s spec.Subnet) bool { return s.ID == "" || s.EgressKind() == spec.EgressExternal })
	if len(existing) == 0 {
		return nil
	}
	tables, err := l.describeRouteTables(ctx, filter("vpc-id", l.spec.NetworkID))
	if err != nil {
		return err
	}
	for _, subnet := range existing {
		var table ec2types.RouteTable
		for _, t := range tables {
			isMain := slices.ContainsFunc(t.Associations, func(a ec2types.RouteTableAssociation) bool { return aws.ToBool(a.Main) })
			if associationOf(t, subnet.ID) != "" || isMain && table.RouteTableId == nil {
				table = t
			}
		}
		route, found := withID(table.Routes, everywhere, func(r ec2types.Route) *string { return r.DestinationCidrBlock })
		direct := strings.HasPrefix(aws.ToString(route.GatewayId), "igw-")
		switch {
		case subnet.Type != spec.SubnetPrivate && !direct:
			l.warn("subnet %s (%s) is %s, but its default route does not lead to an internet gateway", subnet.Name, subnet.ID, subnet.Type)
		case subnet.Type == spec.SubnetPrivate && (!found || direct || route.State == ec2types.RouteStateBlackhole) && l.spec.EgressProxy.HTTPProxy.Host == "":
			l.warn("subnet %s (%s) has no way out for instances without a public address, and they must reach S3, EC2 and STS; "+
				"add a default route, or set its egress to External if it has endpoints", subnet.Name, subnet.ID)
		}
	}
	return nil
}

func (l *networkLookup) warnOfAccess() {
	switch api := l.spec.APIBalancer(); {
	case api.SecurityGroupOverride != "":
		l.warn("the API's load balancer has a securityGroupOverride, which Slipway does not change: its rules decide who gets in, and kubernetesApiAccess does not")
	case len(l.spec.KubernetesAPIAccess) == 0 && len(api.AdditionalSecurityGroups) == 0:
		l.warn("nobody can reach the API from outside the cluster; set kubernetesApiAccess, or api.loadBalancer.additionalSecurityGroups")
	}
	for _, group := range l.Config.Groups {
		if id := group.Spec.SecurityGroupOverride; id != "" {
			l.warn("Slipway adds no rule to %s, a securityGroupOverride; it must let in the cluster's other instances and load balancers, and let its own out. "+
				"For Services' load balancers, tag it %s%s=shared", id, tagKubernetes, l.ClusterID)
		}
	}
}
