package aws

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	astypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/slipway/slipway/internal/cloud"
	"github.com/slipway/slipway/internal/plan"
	"github.com/slipway/slipway/internal/pull"
)

const (
	// tagOfMembers names an instance's Auto Scaling group, which removes the tag when it detaches the instance.
	tagOfMembers = "aws:autoscaling:groupName"
	// membershipLag is the longest that EC2 may list an instance before its group does.
	membershipLag    = 5 * time.Minute
	instancePageSize = 1000
)

var instanceStates = map[ec2types.InstanceStateName]cloud.State{
	ec2types.InstanceStateNamePending: cloud.Starting, ec2types.InstanceStateNameRunning: cloud.Running,
	ec2types.InstanceStateNameStopping: cloud.Stopped, ec2types.InstanceStateNameStopped: cloud.Stopped,
	ec2types.InstanceStateNameShuttingDown: cloud.Ending,
}

func (c *cluster) findInstances(ctx context.Context, query *ec2.DescribeInstancesInput) (instances []ec2types.Instance, err error) {
	reservations, err := allPages(ctx, ec2Pages(c.ec2().DescribeInstances, query),
		func(page *ec2.DescribeInstancesOutput) []ec2types.Reservation { return page.Reservations })
	for _, reservation := range reservations {
		instances = append(instances, reservation.Instances...)
	}
	return slices.DeleteFunc(instances, func(i ec2types.Instance) bool { return orZero(i.State).Name == ec2types.InstanceStateNameTerminated }), err
}

// describeInstances returns those that the cluster's groups have started, and that have not ended.
func (c *cluster) describeInstances(ctx context.Context) ([]ec2types.Instance, error) {
	return plan.Shared(ctx, "instances of groups", func(ctx context.Context) ([]ec2types.Instance, error) {
		instances, err := c.findInstances(ctx, &ec2.DescribeInstancesInput{Filters: c.ownFilter(), MaxResults: aws.Int32(instancePageSize)})
		return slices.DeleteFunc(instances, func(i ec2types.Instance) bool {
			tags := fromEC2Tags(i.Tags)
			return tags[pull.TagCluster] != c.ClusterID || tags[pull.TagGroup] == ""
		}), err
	})
}

// Groups returns the cluster's groups, sorted by name.
func (p *Provider) Groups(ctx context.Context, request cloud.FleetRequest) ([]cloud.Group, error) {
	c, err := p.open(request, nil)
	if err != nil {
		return nil, err
	}
	return fetch(ctx, c, "the list of the cluster's groups", c.readFleet)
}

// readFleet lists the instances first, so that the groups' lists are the newer.
func (c *cluster) readFleet(ctx context.Context) ([]cloud.Group, error) {
	instances, err := c.describeInstances(ctx)
	if err != nil {
		return nil, err
	}
	described, err := c.describeGroups(ctx)
	if err != nil {
		return nil, err
	}
	var ids []versionID
	for _, group := range described {
		if id := templateOf(group); id.template != "" {
			ids = append(ids, id)
		}
	}
	versions, err := c.describeVersions(ctx, ids)
	if err != nil {
		return nil, err
	}

	groups := fleetOf(described, versions, instances, time.Now())
	for _, found := range described {
		if group := groups[groupTagsOf(found)[pull.TagGroup]]; isShort(group) {
			if group.Fault = group.Barren; group.Fault != "" {
				continue
			}
			if group.Fault, err = c.faultOf(ctx, found); err != nil {
				return nil, err
			}
		}
	}
	var sorted []cloud.Group
	for _, name := range slices.Sorted(maps.Keys(groups)) {
		sorted = append(sorted, *groups[name])
	}
	return sorted, nil
}

// fleetOf returns the groups by name.
func fleetOf(described []astypes.AutoScalingGroup, versions map[versionID]ec2types.LaunchTemplateVersion, instances []ec2types.Instance, now time.Time) map[string]*cloud.Group {
	groups, lifecycles := map[string]*cloud.Group{}, map[string]string{}
	for _, group := range described {
		tags, next := groupTagsOf(group), instanceTagsOf(versions[templateOf(group)])
		groups[tags[pull.TagGroup]] = &cloud.Group{
			Name: tags[pull.TagGroup], Role: tags[pull.TagRole], Revision: next[pull.TagRevision], Recipe: next[pull.TagRecipe],
			Min: intOf(group.MinSize), Max: intOf(group.MaxSize), Desired: intOf(group.DesiredCapacity),
			Barren: whyBarren(group, next),
		}
		for _, member := range group.Instances {
			lifecycles[aws.ToString(member.InstanceId)] = string(member.LifecycleState)
		}
	}
	for _, found := range instances {
		tags := fromEC2Tags(found.Tags)
		instance := instanceOf(found, tags)
		lifecycle, isMember := lifecycles[instance.ID]
		if strings.HasPrefix(lifecycle, "Terminat") {
			instance.State = cloud.Ending
		}
		isNew := tags[tagOfMembers] != "" && now.Sub(instance.Created) < membershipLag
		instance.Detached = instance.State != cloud.Ending && (strings.HasPrefix(lifecycle, "Detach") || !isMember && !isNew)
		if groups[instance.Group] == nil {
			groups[instance.Group] = &cloud.Group{Name: instance.Group, Role: tags[pull.TagRole], Gone: true}
		}
		groups[instance.Group].Instances = append(groups[instance.Group].Instances, instance)
	}
	for _, group := range groups {
		slices.SortFunc(group.Instances, func(a, b cloud.Instance) int { return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.ID, b.ID)) })
		// A list that shifts between pages shows an instance twice.
		group.Instances = slices.CompactFunc(group.Instances, func(a, b cloud.Instance) bool { return a.ID == b.ID })
	}
	return groups
}

func whyBarren(group astypes.AutoScalingGroup, instanceTags map[string]string) string {
	for _, process := range group.SuspendedProcesses {
		if aws.ToString(process.ProcessName) == "Launch" {
			return "the process Launch is suspended (" + aws.ToString(process.SuspensionReason) + ")"
		}
	}
	if instanceTags[pull.TagRevision] == "" {
		return "its launch template is gone, or is not Slipway's"
	}
	return ""
}

func instanceOf(found ec2types.Instance, tags map[string]string) cloud.Instance {
	// One that has no address yet, or no longer, gets an invalid one.
	private, _ := netip.ParseAddr(aws.ToString(found.PrivateIpAddress))
	public, _ := netip.ParseAddr(aws.ToString(found.PublicIpAddress))
	return cloud.Instance{
		ID: aws.ToString(found.InstanceId), Group: tags[pull.TagGroup], Revision: tags[pull.TagRevision], Recipe: tags[pull.TagRecipe],
		Zone: aws.ToString(orZero(found.Placement).AvailabilityZone), Size: string(found.InstanceType),
		Address: private, PublicAddress: public, Created: aws.ToTime(found.LaunchTime),
		State: cmp.Or(instanceStates[orZero(found.State).Name], cloud.Starting),
	}
}

func isShort(group *cloud.Group) bool {
	counted := slices.DeleteFunc(slices.Clone(group.Instances), func(i cloud.Instance) bool { return i.Detached || i.State == cloud.Ending })
	return len(counted) < group.Desired
}

// faultOf returns why a group's last launch failed, or "" if it did not.
func (c *cluster) faultOf(ctx context.Context, group astypes.AutoScalingGroup) (string, error) {
	const recent = 20
	out, err := c.autoscaling.DescribeScalingActivities(ctx, &autoscaling.DescribeScalingActivitiesInput{
		AutoScalingGroupName: group.AutoScalingGroupName, MaxRecords: aws.Int32(recent),
	})
	if isDenied(err) {
		return explain(err).Error(), nil
	} else if err != nil {
		return "", err
	}
	// The newest come first.
	for _, activity := range out.Activities {
		if !strings.HasPrefix(aws.ToString(activity.Description), "Launching") {
			continue
		}
		switch activity.StatusCode {
		case astypes.ScalingActivityStatusCodeFailed, astypes.ScalingActivityStatusCodeCancelled:
			return cmp.Or(aws.ToString(activity.StatusMessage), *activity.Description), nil
		case astypes.ScalingActivityStatusCodeSuccessful:
			return "", nil
		}
	}
	return "", nil
}

// member is one of the cluster's instances, as it is now.
type member struct {
	role string
	// group and lifecycle are empty if it is in no Auto Scaling group.
	group, lifecycle string
}

// findMember returns nil for an instance that has ended or is about to, and refuses one that is not the cluster's.
func (c *cluster) findMember(ctx context.Context, id string) (*member, error) {
	if id == "" {
		return nil, fmt.Errorf("no instance of cluster %s was named", c.name)
	}
	instances, err := c.findInstances(ctx, &ec2.DescribeInstancesInput{InstanceIds: []string{id}})
	at := slices.IndexFunc(instances, func(i ec2types.Instance) bool { return aws.ToString(i.InstanceId) == id })
	if at < 0 || orZero(instances[at].State).Name == ec2types.InstanceStateNameShuttingDown {
		return nil, ignoreGone(err)
	}
	tags := fromEC2Tags(instances[at].Tags)
	if tags[pull.TagCluster] != c.ClusterID {
		return nil, fmt.Errorf("%s is not an instance of cluster %s", id, c.name)
	}
	out, err := c.autoscaling.DescribeAutoScalingInstances(ctx, &autoscaling.DescribeAutoScalingInstancesInput{InstanceIds: []string{id}})
	if err != nil {
		return nil, err
	}
	m := &member{role: tags[pull.TagRole]}
	for _, found := range out.AutoScalingInstances {
		if lifecycle := aws.ToString(found.LifecycleState); aws.ToString(found.InstanceId) == id && !strings.HasPrefix(lifecycle, "Detach") {
			m.group, m.lifecycle = aws.ToString(found.AutoScalingGroupName), lifecycle
		}
	}
	if strings.HasPrefix(m.lifecycle, "Terminat") {
		return nil, nil
	}
	return m, nil
}

// classifyMember lets a call about a member look again when the group is busy, or the instance has just changed its state.
func classifyMember(err error) error {
	return classifyWith(err, func(err error) bool {
		return hasCode(err, "ScalingActivityInProgress", "ResourceContention") || says(err, "not found", "not part of", "not in")
	})
}

// Detach takes an instance out of its group, which starts another.
func (p *Provider) Detach(ctx context.Context, request cloud.FleetRequest, instance cloud.Instance) error {
	c, err := p.open(request, nil)
	if err != nil {
		return err
	}
	err = c.retry(ctx, "the detachment of "+instance.ID, func(ctx context.Context) error {
		m, err := c.findMember(ctx, instance.ID)
		if m == nil || m.group == "" {
			return err
		}
		if m.role == pull.RoleControlPlane {
			return fmt.Errorf("its successor would wait for the etcd volume that %s holds; terminate it instead", instance.ID)
		}
		return classifyMember(errorOf(c.autoscaling.DetachInstances(ctx, &autoscaling.DetachInstancesInput{
			AutoScalingGroupName: &m.group, InstanceIds: []string{instance.ID}, ShouldDecrementDesiredCapacity: new(false),
		})))
	})
	if err != nil {
		return fmt.Errorf("cannot detach %s: %w", instance.ID, err)
	}
	return nil
}

// Terminate ends an instance, which its group replaces.
func (p *Provider) Terminate(ctx context.Context, request cloud.FleetRequest, instance cloud.Instance) error {
	c, err := p.open(request, nil)
	if err != nil {
		return err
	}
	if err := c.retry(ctx, "the termination of "+instance.ID, func(ctx context.Context) error { return c.endInstance(ctx, instance.ID) }); err != nil {
		return fmt.Errorf("cannot terminate %s: %w", instance.ID, err)
	}
	return nil
}

// endInstance goes through the group if there is one, which then drains its balancers, runs its hooks and starts a successor at once.
func (c *cluster) endInstance(ctx context.Context, id string) error {
	m, err := c.findMember(ctx, id)
	switch {
	case m == nil:
		return err
	case m.group == "":
		return ignoreGone(errorOf(c.ec2().TerminateInstances(ctx, &ec2.TerminateInstancesInput{InstanceIds: []string{id}})))
	}
	return classifyMember(errorOf(c.autoscaling.TerminateInstanceInAutoScalingGroup(ctx, &autoscaling.TerminateInstanceInAutoScalingGroupInput{
		InstanceId: &id, ShouldDecrementDesiredCapacity: new(false),
	})))
}

// instanceKind is never wanted: it has the drained instances that a dropped group's deletion would leave, and in a teardown all.
func (c *cluster) instanceKind() kind {
	return kind{Kind: plan.Kind{Name: kindInstance, List: c.listDoomedInstances, Delete: c.deleteInstance, Uses: usedByInstances}}
}

func (c *cluster) listDoomedInstances(ctx context.Context) (objects []plan.Object, err error) {
	if c.design != nil && len(c.Drained) == 0 {
		return nil, nil
	}
	instances, err := c.describeInstances(ctx)
	for _, found := range instances {
		id, tags := aws.ToString(found.InstanceId), fromEC2Tags(found.Tags)
		left := tags[tagOfMembers] == "" && slices.Contains(c.Drained, tags[pull.TagGroup])
		if c.design == nil || left && !c.design.has(plan.Key{Kind: kindGroup, Name: tags[pull.TagKey]}) {
			objects = append(objects, leftover(id, id))
		}
	}
	return objects, err
}

func (c *cluster) deleteInstance(ctx context.Context, o plan.Object) error {
	if err := c.endInstance(ctx, o.ID); err != nil {
		return err
	}
	return c.await(ctx, "the end of "+o.ID, endLimit, func(ctx context.Context) error {
		left, err := c.findInstances(ctx, &ec2.DescribeInstancesInput{InstanceIds: []string{o.ID}})
		if len(left) > 0 {
			return notYet("it is " + orZero(left[0].State).Name)
		}
		return ignoreGone(err)
	})
}
