package aws

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/slipway/slipway/internal/spec"
)

// mentions has the path at which a spec first names each ID.
type mentions map[string]string

func (m mentions) add(path string, ids ...string) {
	for _, id := range ids {
		if id != "" && m[id] == "" {
			m[id] = path
		}
	}
}

func (m mentions) startingWith(prefix string) mentions {
	some := maps.Clone(m)
	maps.DeleteFunc(some, func(id, _ string) bool { return !strings.HasPrefix(id, prefix) })
	return some
}

// sought says how to look up one kind of thing that a spec names.
type sought[Item any] struct {
	what, filter string
	describe     func(context.Context, ...ec2types.Filter) ([]Item, error)
	id           func(Item) *string
	// vpc is set for things that must be in the cluster's VPC.
	vpc func(Item) *string
	// needed says that a resource cannot be described without it.
	needed bool
}

// find returns the things that exist and fit, sorted by ID, and refuses the others. It asks once for all, and not at all for none.
func (s sought[Item]) find(ctx context.Context, l *networkLookup, wanted mentions) (found []Item, err error) {
	ids := slices.Sorted(maps.Keys(wanted))
	if len(ids) == 0 {
		return nil, nil
	}
	items, err := s.describe(ctx, filter(s.filter, ids...))
	if err != nil {
		return nil, err
	}
	homes := []string{l.spec.NetworkID}
	if s.vpc != nil && l.spec.NetworkID == "" {
		vpcs, err := l.listedVPCs(ctx)
		if err != nil {
			return nil, err
		}
		for _, vpc := range vpcs {
			homes = append(homes, vpc.ID)
		}
	}
	refuse := l.refuse
	if l.Exporting && !s.needed {
		// As under kOps, Terraform has the last word on these.
		refuse = func(path, format string, args ...any) { l.warn("%s: %s", path, fmt.Sprintf(format, args...)) }
	}
	for _, id := range ids {
		switch item, exists := withID(items, id, s.id); {
		case !exists:
			refuse(wanted[id], "there is no %s %s %s; correct this, or remove it", s.what, id, l.where())
		case s.vpc != nil && !slices.Contains(homes, aws.ToString(s.vpc(item))):
			refuse(wanted[id], "the %s %s is in %s, which is not the cluster's VPC; name another, or set networkID", s.what, id, aws.ToString(s.vpc(item)))
		default:
			found = append(found, item)
		}
	}
	return found, nil
}

// routedSubnets returns, by their index, the subnets whose egress and routes have an effect.
func (l *networkLookup) routedSubnets(yield func(int, spec.Subnet) bool) {
	for i, subnet := range l.spec.Subnets {
		if subnet.ID == "" && !yield(i, subnet) {
			return
		}
	}
}

func (l *networkLookup) lookUpRouteTargets(ctx context.Context) error {
	targets := mentions{}
	for i, subnet := range l.routedSubnets {
		targets.add(subnetPath(i, "egress"), subnet.Egress)
		for j, route := range subnet.AdditionalRoutes {
			targets.add(subnetPath(i, fmt.Sprintf("additionalRoutes[%d].target", j)), route.Target)
		}
	}
	for _, step := range []func(context.Context, mentions) error{l.lookUpNATGateways, l.lookUpRouters, l.lookUpTransitGateways, l.lookUpPeerings} {
		if err := step(ctx, targets); err != nil {
			return err
		}
	}
	_, err := sought[ec2types.InternetGateway]{
		what: "internet gateway", filter: "internet-gateway-id", describe: l.describeInternetGateways,
		id: func(g ec2types.InternetGateway) *string { return g.InternetGatewayId },
	}.find(ctx, l, targets.startingWith("igw-"))
	return err
}

func (l *networkLookup) lookUpNATGateways(ctx context.Context, targets mentions) error {
	gateways, err := sought[ec2types.NatGateway]{
		what: "NAT gateway", filter: "nat-gateway-id", describe: l.describeNATGateways,
		id:  func(g ec2types.NatGateway) *string { return g.NatGatewayId },
		vpc: func(g ec2types.NatGateway) *string { return g.VpcId },
	}.find(ctx, l, targets.startingWith("nat-"))
	for _, g := range gateways {
		id := aws.ToString(g.NatGatewayId)
		if hasEnded(g) || g.State == ec2types.NatGatewayStateDeleting {
			l.refuse(targets[id], "the NAT gateway %s is %s; name another", id, g.State)
		}
	}
	return err
}

func (c *cluster) describeLiveInstances(ctx context.Context, filters ...ec2types.Filter) ([]ec2types.Instance, error) {
	input := &ec2.DescribeInstancesInput{Filters: append(filters, filter("instance-state-name", "pending", "running", "stopping", "stopped"))}
	return allPages(ctx, ec2Pages(c.ec2().DescribeInstances, input), func(page *ec2.DescribeInstancesOutput) (instances []ec2types.Instance) {
		for _, reservation := range page.Reservations {
			instances = append(instances, reservation.Instances...)
		}
		return instances
	})
}

func (l *networkLookup) lookUpRouters(ctx context.Context, targets mentions) error {
	instances, err := sought[ec2types.Instance]{
		what: "instance", needed: true, filter: "instance-id", describe: l.describeLiveInstances,
		id:  func(i ec2types.Instance) *string { return i.InstanceId },
		vpc: func(i ec2types.Instance) *string { return i.VpcId },
	}.find(ctx, l, targets.startingWith("i-"))
	for _, instance := range instances {
		id := aws.ToString(instance.InstanceId)
		for _, link := range instance.NetworkInterfaces {
			if link.Attachment != nil && aws.ToInt32(link.Attachment.DeviceIndex) == 0 {
				l.facts.Interfaces[id] = aws.ToString(link.NetworkInterfaceId)
			}
		}
		if aws.ToBool(instance.SourceDestCheck) {
			l.warn("%s drops what is routed to it until you turn off its source/destination check", id)
		}
	}
	return err
}

// lookUpTransitGateways only warns: the attachment may be in the same Terraform module, or wait for a new VPC.
func (l *networkLookup) lookUpTransitGateways(ctx context.Context, targets mentions) error {
	ids := slices.Sorted(maps.Keys(targets.startingWith("tgw-")))
	if len(ids) == 0 {
		return nil
	}
	input := &ec2.DescribeTransitGatewayVpcAttachmentsInput{Filters: []ec2types.Filter{filter("transit-gateway-id", ids...)}}
	attachments, err := allPages(ctx, ec2Pages(l.ec2().DescribeTransitGatewayVpcAttachments, input),
		func(page *ec2.DescribeTransitGatewayVpcAttachmentsOutput) []ec2types.TransitGatewayVpcAttachment {
			return page.TransitGatewayVpcAttachments
		})
	if err != nil {
		return err
	}
	own, err := l.listedVPCs(ctx)
	for _, id := range ids {
		if !slices.ContainsFunc(attachments, func(a ec2types.TransitGatewayVpcAttachment) bool {
			vpc := aws.ToString(a.VpcId)
			here := vpc == l.spec.NetworkID || slices.ContainsFunc(own, func(v listed[ec2types.Vpc]) bool { return v.ID == vpc })
			return here && aws.ToString(a.TransitGatewayId) == id && a.State == ec2types.TransitGatewayAttachmentStateAvailable
		}) {
			l.warn("%s: %s is not attached to the cluster's VPC, and AWS refuses a route to it until it is; attach it, and update again", targets[id], id)
		}
	}
	return err
}

func (l *networkLookup) lookUpPeerings(ctx context.Context, targets mentions) error {
	_, err := sought[ec2types.VpcPeeringConnection]{
		what: "peering connection", filter: "vpc-peering-connection-id",
		id: func(p ec2types.VpcPeeringConnection) *string { return p.VpcPeeringConnectionId },
		describe: func(ctx context.Context, filters ...ec2types.Filter) ([]ec2types.VpcPeeringConnection, error) {
			return allPages(ctx, ec2Pages(l.ec2().DescribeVpcPeeringConnections, &ec2.DescribeVpcPeeringConnectionsInput{Filters: filters}),
				func(page *ec2.DescribeVpcPeeringConnectionsOutput) []ec2types.VpcPeeringConnection {
					return page.VpcPeeringConnections
				})
		},
	}.find(ctx, l, targets.startingWith("pcx-"))
	return err
}

func (l *networkLookup) lookUpAddresses(ctx context.Context) error {
	ids, addresses := mentions{}, mentions{}
	for i, subnet := range l.routedSubnets {
		ids.add(subnetPath(i, "egress"), subnet.Egress)
		addresses.add(subnetPath(i, "publicIP"), subnet.PublicIP)
	}
	for i, place := range l.spec.APIBalancer().Subnets {
		ids.add(fmt.Sprintf("spec.api.loadBalancer.subnets[%d].allocationId", i), place.AllocationID)
	}
	_, err := sought[ec2types.Address]{
		what: "Elastic IP", filter: "allocation-id", describe: l.describeAddresses, id: func(a ec2types.Address) *string { return a.AllocationId },
	}.find(ctx, l, ids.startingWith(string(spec.EgressElasticIP)))
	if err != nil {
		return err
	}
	found, err := sought[ec2types.Address]{
		what: "Elastic IP", needed: true, filter: "public-ip", describe: l.describeAddresses, id: func(a ec2types.Address) *string { return a.PublicIp },
	}.find(ctx, l, addresses)
	for _, address := range found {
		l.facts.Allocations[aws.ToString(address.PublicIp)] = aws.ToString(address.AllocationId)
	}
	return err
}

func (l *networkLookup) lookUpSecurityGroups(ctx context.Context) error {
	ids, api := mentions{}, l.spec.APIBalancer()
	ids.add("spec.api.loadBalancer.additionalSecurityGroups", api.AdditionalSecurityGroups...)
	ids.add("spec.api.loadBalancer.securityGroupOverride", api.SecurityGroupOverride)
	ids.add("spec.cloudConfig.elbSecurityGroup", l.spec.CloudConfig.ElbSecurityGroup)
	if l.Config.HasBastion() {
		ids.add("spec.topology.bastion.loadBalancer.additionalSecurityGroups", l.spec.Topology.Bastion.LoadBalancer.AdditionalSecurityGroups...)
	}
	for _, group := range l.Config.Groups {
		at := "instance group " + group.Metadata.Name + ": spec."
		ids.add(at+"additionalSecurityGroups", group.Spec.AdditionalSecurityGroups...)
		ids.add(at+"securityGroupOverride", group.Spec.SecurityGroupOverride)
	}
	_, err := sought[ec2types.SecurityGroup]{
		what: "security group", filter: "group-id", describe: l.describeSecurityGroups,
		id:  func(g ec2types.SecurityGroup) *string { return g.GroupId },
		vpc: func(g ec2types.SecurityGroup) *string { return g.VpcId },
	}.find(ctx, l, ids)
	return err
}

func (l *networkLookup) lookUpPrefixLists(ctx context.Context) error {
	ids := mentions{}
	ids.add("spec.sshAccess", spec.PrefixLists(l.spec.SSHAccess)...)
	ids.add("spec.kubernetesApiAccess", spec.PrefixLists(l.spec.KubernetesAPIAccess)...)
	ids.add("spec.nodePortAccess", spec.PrefixLists(l.spec.NodePortAccess)...)
	_, err := sought[ec2types.ManagedPrefixList]{
		what: "prefix list", filter: "prefix-list-id", id: func(p ec2types.ManagedPrefixList) *string { return p.PrefixListId },
		describe: func(ctx context.Context, filters ...ec2types.Filter) ([]ec2types.ManagedPrefixList, error) {
			return allPages(ctx, ec2Pages(l.ec2().DescribeManagedPrefixLists, &ec2.DescribeManagedPrefixListsInput{Filters: filters}),
				func(page *ec2.DescribeManagedPrefixListsOutput) []ec2types.ManagedPrefixList { return page.PrefixLists })
		},
	}.find(ctx, l, ids)
	return err
}
