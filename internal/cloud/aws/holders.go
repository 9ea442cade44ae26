package aws

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/slipway/slipway/internal/plan"
	"github.com/slipway/slipway/internal/pull"
)

const (
	// releaseLimit is how long AWS gets to take away the interfaces of what has been deleted.
	releaseLimit = 10 * time.Minute
	// strangerLimit is for what is held by something that Slipway does not delete, in case a list lags.
	strangerLimit = 3 * time.Second
	holdersShown  = 5
)

// slowToRelease are the kinds that stay in use for minutes after their users are deleted.
var slowToRelease = []string{kindVPC, kindSubnet, kindAddress, kindInternetGateway, kindSecurityGroup, kindServiceGroup, kindVolume, kindWorkloadVolume}

// holder is something that keeps an object from being deleted.
type holder struct {
	text string
	// passing says that it is, or may be, on its way out.
	passing bool
}

// patiently returns a kind's Delete, which now says what holds an object, and waits for that if it can be expected to go.
func (t *teardown) patiently(k plan.Kind) func(context.Context, plan.Object) error {
	return func(ctx context.Context, o plan.Object) error {
		err := k.Delete(ctx, o)
		if !isInUse(err) || !slices.Contains(slowToRelease, k.Name) {
			return err
		}
		holders, lookUpErr := t.holdersOf(ctx, o)
		if lookUpErr != nil {
			return fmt.Errorf("%w; and Slipway cannot see what uses it: %v", err, explain(lookUpErr)) //nolint:errorlint // The first error decides on a retry.
		}
		if strangers := slices.DeleteFunc(slices.Clone(holders), func(h holder) bool { return h.passing }); len(strangers) > 0 {
			return plan.TransientFor(fmt.Errorf("it is in use by %s, which Slipway does not delete; remove or move that: %w", describeHolders(strangers), err), strangerLimit)
		}
		if len(holders) > 0 {
			err = fmt.Errorf("it is still in use by %s: %w", describeHolders(holders), err)
		}
		return plan.TransientFor(err, releaseLimit)
	}
}

func describeHolders(holders []holder) string {
	var texts []string
	for _, h := range holders {
		texts = append(texts, h.text)
	}
	slices.Sort(texts)
	if texts = slices.Compact(texts); len(texts) > holdersShown {
		return fmt.Sprintf("%s and %d more", strings.Join(texts[:holdersShown], ", "), len(texts)-holdersShown)
	}
	return strings.Join(texts, ", ")
}

// holdersOf finds the usual holders. AWS's own error names none.
func (t *teardown) holdersOf(ctx context.Context, o plan.Object) ([]holder, error) {
	switch o.Kind {
	case kindSubnet:
		return t.interfacesWhere(ctx, filter("subnet-id", o.ID), nil)
	case kindAddress:
		return t.interfacesWhere(ctx, filter("association.allocation-id", o.ID), nil)
	case kindInternetGateway:
		return t.interfacesWhere(ctx, filter("vpc-id", o.Fields.String("vpc_id")), func(i ec2types.NetworkInterface) bool { return i.Association == nil })
	case kindSecurityGroup, kindServiceGroup:
		return t.holdersOfGroup(ctx, o.ID)
	case kindVPC:
		return t.holdersOfVPC(ctx, o.ID)
	case kindVolume, kindWorkloadVolume:
		return t.holdersOfVolume(ctx, o.ID)
	}
	return nil, nil
}

func (t *teardown) isDoomed(id string) bool {
	return slices.ContainsFunc(t.doomed, func(o plan.Object) bool { return o.ID == id })
}

func (t *teardown) interfacesWhere(ctx context.Context, where ec2types.Filter, skip func(ec2types.NetworkInterface) bool) (holders []holder, err error) {
	pages := ec2Pages(t.ec2().DescribeNetworkInterfaces, &ec2.DescribeNetworkInterfacesInput{Filters: []ec2types.Filter{where}})
	interfaces, err := allPages(ctx, pages, func(page *ec2.DescribeNetworkInterfacesOutput) []ec2types.NetworkInterface {
		return page.NetworkInterfaces
	})
	if err != nil {
		return nil, err
	}
	ctx = plan.Sharing(ctx)
	for _, i := range interfaces {
		if skip != nil && skip(i) {
			continue
		}
		h, err := t.ownerOf(ctx, i)
		if err != nil {
			return nil, err
		}
		holders = append(holders, h)
	}
	return holders, nil
}

// ownerOf goes by an interface's description, which is all that ties it to a balancer or a NAT gateway.
func (t *teardown) ownerOf(ctx context.Context, i ec2types.NetworkInterface) (holder, error) {
	description, own := aws.ToString(i.Description), fromEC2Tags(i.TagSet)[pull.TagCluster] == t.ClusterID
	if i.Attachment != nil && i.Attachment.InstanceId != nil {
		return holder{"instance " + *i.Attachment.InstanceId, own || t.isDoomed(*i.Attachment.InstanceId)}, nil
	}
	if gateway, found := strings.CutPrefix(description, "Interface for NAT Gateway "); found {
		return holder{"NAT gateway " + gateway, t.isDoomed(gateway)}, nil
	}
	balancer, found := strings.CutPrefix(description, "ELB ")
	if !found {
		return holder{fmt.Sprintf("network interface %s (%s)", aws.ToString(i.NetworkInterfaceId), cmp.Or(description, "no description")), own}, nil
	}
	// The interfaces outlive their balancer, which an earlier run may have deleted.
	kind, list := kindServiceClassic, t.sightClassicBalancers
	if parts := strings.Split(balancer, "/"); len(parts) == 3 {
		kind, list, balancer = kindServiceBalancer, t.sightBalancers, parts[1]
	}
	all, err := plan.Shared(ctx, kind, list)
	stays := slices.ContainsFunc(all, func(s sighting) bool { return s.name == balancer && !t.isDoomed(s.id) })
	return holder{"load balancer " + balancer, !stays}, err
}

func (t *teardown) holdersOfGroup(ctx context.Context, id string) ([]holder, error) {
	holders, err := t.interfacesWhere(ctx, filter("group-id", id), nil)
	if err != nil {
		return nil, err
	}
	for _, direction := range []string{"ip-permission.group-id", "egress.ip-permission.group-id"} {
		groups, err := t.describeSecurityGroups(ctx, filter(direction, id))
		if err != nil {
			return nil, err
		}
		for _, g := range groups {
			if other := aws.ToString(g.GroupId); other != id && len(rulesFor(id, slices.Concat(g.IpPermissions, g.IpPermissionsEgress))) > 0 {
				holders = append(holders, holder{fmt.Sprintf("a rule in security group %s (%s)", aws.ToString(g.GroupName), other), t.isDoomed(other)})
			}
		}
	}
	return holders, nil
}

func (t *teardown) holdersOfVPC(ctx context.Context, id string) ([]holder, error) {
	inVPC := []ec2types.Filter{filter("vpc-id", id)}
	holders, err := t.interfacesWhere(ctx, inVPC[0], nil)
	if err != nil {
		return nil, err
	}
	add := func(kind string, id *string) {
		holders = append(holders, holder{kind + " " + aws.ToString(id), t.isDoomed(aws.ToString(id))})
	}
	groups, err := t.describeSecurityGroups(ctx, inVPC...)
	if err != nil {
		return nil, err
	}
	for _, g := range groups {
		if aws.ToString(g.GroupName) != "default" {
			add(kindSecurityGroup, g.GroupId)
		}
	}
	subnets, err := t.describeSubnets(ctx, inVPC...)
	if err != nil {
		return nil, err
	}
	for _, s := range subnets {
		add(kindSubnet, s.SubnetId)
	}
	tables, err := t.describeRouteTables(ctx, inVPC...)
	for _, table := range tables {
		if !slices.ContainsFunc(table.Associations, func(a ec2types.RouteTableAssociation) bool { return aws.ToBool(a.Main) }) {
			add(kindRouteTable, table.RouteTableId)
		}
	}
	return holders, err
}

func (t *teardown) holdersOfVolume(ctx context.Context, id string) (holders []holder, err error) {
	out, err := t.ec2().DescribeVolumes(ctx, &ec2.DescribeVolumesInput{VolumeIds: []string{id}})
	if err != nil {
		return nil, ignoreGone(err)
	}
	for _, volume := range out.Volumes {
		for _, a := range volume.Attachments {
			instance := aws.ToString(a.InstanceId)
			holders = append(holders, holder{"instance " + instance, t.isDoomed(instance) || a.State != ec2types.VolumeAttachmentStateAttached})
		}
	}
	return holders, nil
}
