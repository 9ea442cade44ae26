package aws

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	astypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"

	"github.com/slipway/slipway/internal/plan"
	"github.com/slipway/slipway/internal/pull"
)

const (
	groupPageSize = 100
	// endLimit allows for a balancer's connections to drain, and for a slow shutdown.
	endLimit = 15 * time.Minute
)

// usedByInstances are the kinds that must outlast an instance.
var usedByInstances = []string{
	kindTemplate, kindKeyPair, kindProfile, kindRole, kindRolePolicy, kindPolicyAttachment, kindVolume, kindLive,
	kindVPC, kindSubnet, kindInternetGateway, kindSecurityGroup, kindTargetGroup,
}

func (c *cluster) groupKind() kind {
	return kind{
		Kind: plan.Kind{
			Name: kindGroup, List: c.listGroups, Create: c.createGroup, Update: c.updateGroup, Delete: c.deleteGroup,
			OnUnwanted: plan.Hold, Uses: usedByInstances,
		},
		Terraform: groupType,
	}
}

func groupTagsOf(group astypes.AutoScalingGroup) map[string]string {
	return tagMap(group.Tags, func(t astypes.TagDescription) (key, value *string) { return t.Key, t.Value })
}

func (c *cluster) describeGroups(ctx context.Context) ([]astypes.AutoScalingGroup, error) {
	return plan.Shared(ctx, "groups", func(ctx context.Context) ([]astypes.AutoScalingGroup, error) {
		pages := autoscaling.NewDescribeAutoScalingGroupsPaginator(c.autoscaling, &autoscaling.DescribeAutoScalingGroupsInput{
			Filters: []astypes.Filter{{Name: new("tag:" + pull.TagCluster), Values: []string{c.ClusterID}}}, MaxRecords: aws.Int32(groupPageSize),
		})
		groups, err := allPages(ctx, pages, func(page *autoscaling.DescribeAutoScalingGroupsOutput) []astypes.AutoScalingGroup {
			return page.AutoScalingGroups
		})
		return slices.DeleteFunc(groups, func(g astypes.AutoScalingGroup) bool { return groupTagsOf(g)[pull.TagCluster] != c.ClusterID }), err
	})
}

// templateOf returns the version from which a group starts instances.
func templateOf(group astypes.AutoScalingGroup) versionID {
	template := group.LaunchTemplate
	if mixed := group.MixedInstancesPolicy; mixed != nil {
		template = orZero(mixed.LaunchTemplate).LaunchTemplateSpecification
	}
	return versionID{aws.ToString(orZero(template).LaunchTemplateId), aws.ToString(orZero(template).Version)}
}

// listGroups gives a Fault to a group that the spec has dropped and that may go, since only that lifts the kind's Hold.
func (c *cluster) listGroups(ctx context.Context) (objects []plan.Object, err error) {
	groups, err := c.describeGroups(ctx)
	for _, group := range groups {
		tags := groupTagsOf(group)
		o, _ := c.object(aws.ToString(group.AutoScalingGroupName), tags)
		readGroup(o.Fields, group)
		o.Created, o.InUse = aws.ToTime(group.CreatedTime), len(group.Instances) > 0
		hasNodes := o.InUse && tags[pull.TagRole] != pull.RoleBastion && !slices.Contains(c.Drained, tags[pull.TagGroup])
		switch {
		case aws.ToString(group.Status) != "":
			o.Fault = "its deletion has begun"
		case c.design != nil && !c.design.has(plan.Key{Kind: kindGroup, Name: o.Name}) && !hasNodes:
			o.Fault = "the spec no longer has it"
		}
		objects = append(objects, o)
	}
	return objects, err
}

func readGroup(fields plan.Fields, group astypes.AutoScalingGroup) {
	var suspended, metrics []string
	for _, process := range group.SuspendedProcesses {
		suspended = append(suspended, aws.ToString(process.ProcessName))
	}
	// One that somebody else has turned on stays on.
	for _, metric := range group.EnabledMetrics {
		if slices.Contains(groupMetrics, aws.ToString(metric.Metric)) {
			metrics = append(metrics, *metric.Metric)
		}
	}
	fields["min_size"], fields["max_size"] = intOf(group.MinSize), intOf(group.MaxSize)
	fields["vpc_zone_identifier"] = strings.Fields(strings.ReplaceAll(aws.ToString(group.VPCZoneIdentifier), ",", " "))
	fields["target_group_arns"], fields["load_balancers"] = group.TargetGroupARNs, group.LoadBalancerNames
	fields["suspended_processes"], fields["enabled_metrics"] = suspended, metrics
	fields["protect_from_scale_in"], fields["capacity_rebalance"] = aws.ToBool(group.NewInstancesProtectedFromScaleIn), aws.ToBool(group.CapacityRebalance)
	fields["max_instance_lifetime"] = intOf(group.MaxInstanceLifetime)

	template, mixed := templateOf(group), group.MixedInstancesPolicy
	if mixed == nil {
		fields["launch_template.0.id"], fields["launch_template.0.version"] = template.template, template.version
		return
	}
	var types []string
	for _, override := range orZero(mixed.LaunchTemplate).Overrides {
		types = append(types, aws.ToString(override.InstanceType))
	}
	fields[typesField] = strings.Join(types, " ")
	nest(fields, mixedTemplateSpec, plan.Fields{"launch_template_id": template.template, "version": template.version})
	share := orZero(mixed.InstancesDistribution)
	distribution := plan.Fields{
		"on_demand_allocation_strategy":            aws.ToString(share.OnDemandAllocationStrategy),
		"on_demand_base_capacity":                  intOf(share.OnDemandBaseCapacity),
		"on_demand_percentage_above_base_capacity": intOf(share.OnDemandPercentageAboveBaseCapacity),
		"spot_allocation_strategy":                 aws.ToString(share.SpotAllocationStrategy),
		"spot_max_price":                           price(aws.ToString(share.SpotMaxPrice)),
	}
	if aws.ToString(share.SpotAllocationStrategy) == lowestPrice {
		distribution["spot_instance_pools"] = intOf(share.SpotInstancePools)
	}
	nest(fields, distributionBlock, distribution)
}

// launchSettings returns one of the two ways in which a group names its template.
func launchSettings(f plan.Fields) (*astypes.LaunchTemplateSpecification, *astypes.MixedInstancesPolicy) {
	if f.String(typesField) == "" {
		return &astypes.LaunchTemplateSpecification{LaunchTemplateId: new(f.String("launch_template.0.id")), Version: new(f.String("launch_template.0.version"))}, nil
	}
	template, share := within(f, mixedTemplateSpec), within(f, distributionBlock)
	mixed := &astypes.MixedInstancesPolicy{
		LaunchTemplate: &astypes.LaunchTemplate{LaunchTemplateSpecification: &astypes.LaunchTemplateSpecification{
			LaunchTemplateId: new(template.String("launch_template_id")), Version: new(template.String("version")),
		}},
		InstancesDistribution: &astypes.InstancesDistribution{
			OnDemandAllocationStrategy:          new(share.String("on_demand_allocation_strategy")),
			OnDemandBaseCapacity:                new(int32Of(share, "on_demand_base_capacity")),
			OnDemandPercentageAboveBaseCapacity: new(int32Of(share, "on_demand_percentage_above_base_capacity")),
			SpotAllocationStrategy:              new(share.String("spot_allocation_strategy")),
			SpotInstancePools:                   unlessZero(int32Of(share, "spot_instance_pools")),
			// An empty price removes the one before.
			SpotMaxPrice: new(share.String("spot_max_price")),
		},
	}
	for name := range strings.FieldsSeq(f.String(typesField)) {
		mixed.LaunchTemplate.Overrides = append(mixed.LaunchTemplate.Overrides, astypes.LaunchTemplateOverrides{InstanceType: &name})
	}
	return nil, mixed
}

func toGroupTags(group string, tags map[string]string) []astypes.Tag {
	return tagList(tags, func(key, value *string) astypes.Tag {
		return astypes.Tag{ResourceId: &group, ResourceType: new("auto-scaling-group"), Key: key, Value: value, PropagateAtLaunch: new(false)}
	})
}

// says reports whether Auto Scaling has refused with one of the phrases. Most of its refusals have one code.
func says(err error, phrases ...string) bool {
	return hasCode(err, "ValidationError") && slices.ContainsFunc(phrases, func(phrase string) bool {
		return strings.Contains(strings.ToLower(err.Error()), phrase)
	})
}

// classifyGroup lets a write wait for what Auto Scaling has yet to hear of, its own role in a new account included.
func classifyGroup(err error) error {
	return classifyWith(err, func(err error) bool {
		return isLagging(err) || hasCode(err, "ServiceLinkedRoleFailure", "ScalingActivityInProgress", "ResourceInUse") ||
			says(err, "invalid iam instance profile", "does not exist", "not found", "may not be valid", "awsserviceroleforautoscaling")
	})
}

func (c *cluster) createGroup(ctx context.Context, r plan.Resource) (plan.Object, error) {
	f, name := r.Fields, r.Inputs.String("name")
	template, mixed := launchSettings(f)
	if mixed != nil {
		mixed.InstancesDistribution.SpotMaxPrice = unlessZero(*mixed.InstancesDistribution.SpotMaxPrice)
	}
	input := &autoscaling.CreateAutoScalingGroupInput{
		AutoScalingGroupName: &name, LaunchTemplate: template, MixedInstancesPolicy: mixed,
		MinSize: new(int32Of(f, "min_size")), MaxSize: new(int32Of(f, "max_size")),
		VPCZoneIdentifier:                new(strings.Join(f.Set("vpc_zone_identifier"), ",")),
		NewInstancesProtectedFromScaleIn: new(f.Bool("protect_from_scale_in")), CapacityRebalance: new(f.Bool("capacity_rebalance")),
		MaxInstanceLifetime: unlessZero(int32Of(f, "max_instance_lifetime")), Tags: toGroupTags(name, f.Map("tags")),
	}
	// The SDK would send an empty list as an empty parameter.
	if arns := f.Set("target_group_arns"); len(arns) > 0 {
		input.TargetGroupARNs = arns
	}
	if names := f.Set("load_balancers"); len(names) > 0 {
		input.LoadBalancerNames = names
	}
	if _, err := c.autoscaling.CreateAutoScalingGroup(ctx, input); err != nil {
		return plan.Object{}, classifyGroup(err)
	}
	o := made(r, name)
	delete(o.Fields, "suspended_processes")
	delete(o.Fields, "enabled_metrics")
	return c.updateGroup(ctx, o, r, []string{"suspended_processes", "enabled_metrics"})
}

// groupSet is a field of a group that has calls of its own. A nil remove leaves the members.
type groupSet struct{ add, remove func(members []string) error }

func errorOf[T any](_ T, err error) error { return err }

func (c *cluster) groupSets(ctx context.Context, name *string) map[string]groupSet {
	api := c.autoscaling
	return map[string]groupSet{
		"target_group_arns": {
			func(arns []string) error {
				return errorOf(api.AttachLoadBalancerTargetGroups(ctx, &autoscaling.AttachLoadBalancerTargetGroupsInput{AutoScalingGroupName: name, TargetGroupARNs: arns}))
			},
			func(arns []string) error {
				return errorOf(api.DetachLoadBalancerTargetGroups(ctx, &autoscaling.DetachLoadBalancerTargetGroupsInput{AutoScalingGroupName: name, TargetGroupARNs: arns}))
			},
		},
		"load_balancers": {
			func(names []string) error {
				return errorOf(api.AttachLoadBalancers(ctx, &autoscaling.AttachLoadBalancersInput{AutoScalingGroupName: name, LoadBalancerNames: names}))
			},
			func(names []string) error {
				return errorOf(api.DetachLoadBalancers(ctx, &autoscaling.DetachLoadBalancersInput{AutoScalingGroupName: name, LoadBalancerNames: names}))
			},
		},
		"suspended_processes": {
			func(processes []string) error {
				return errorOf(api.SuspendProcesses(ctx, &autoscaling.SuspendProcessesInput{AutoScalingGroupName: name, ScalingProcesses: processes}))
			},
			func(processes []string) error {
				return errorOf(api.ResumeProcesses(ctx, &autoscaling.ResumeProcessesInput{AutoScalingGroupName: name, ScalingProcesses: processes}))
			},
		},
		"enabled_metrics": {add: func(metrics []string) error {
			return errorOf(api.EnableMetricsCollection(ctx, &autoscaling.EnableMetricsCollectionInput{AutoScalingGroupName: name, Metrics: metrics, Granularity: new("1Minute")}))
		}},
	}
}

// change makes no call with an empty list, which would mean all.
func (s groupSet) change(have, want []string) error {
	const membersAtOnce = 10
	for some := range slices.Chunk(without(want, have), membersAtOnce) {
		if err := s.add(some); err != nil {
			return err
		}
	}
	if s.remove == nil {
		return nil
	}
	for some := range slices.Chunk(without(have, want), membersAtOnce) {
		if err := s.remove(some); err != nil {
			return err
		}
	}
	return nil
}

func (c *cluster) updateGroup(ctx context.Context, o plan.Object, r plan.Resource, changed []string) (_ plan.Object, err error) {
	sets, settings := c.groupSets(ctx, &o.ID), false
	for _, field := range changed {
		switch set, isSet := sets[field]; {
		case isSet:
			err = set.change(o.Fields.Set(field), r.Fields.Set(field))
		case field == "tags":
			err = c.updateGroupTags(ctx, o, r)
		default:
			settings = true
		}
		if err != nil {
			return o, classifyGroup(err)
		}
	}
	if settings {
		f := r.Fields
		template, mixed := launchSettings(f)
		_, err = c.autoscaling.UpdateAutoScalingGroup(ctx, &autoscaling.UpdateAutoScalingGroupInput{
			AutoScalingGroupName: &o.ID, LaunchTemplate: template, MixedInstancesPolicy: mixed,
			MinSize: new(int32Of(f, "min_size")), MaxSize: new(int32Of(f, "max_size")),
			VPCZoneIdentifier:                new(strings.Join(f.Set("vpc_zone_identifier"), ",")),
			NewInstancesProtectedFromScaleIn: new(f.Bool("protect_from_scale_in")), CapacityRebalance: new(f.Bool("capacity_rebalance")),
			MaxInstanceLifetime: new(int32Of(f, "max_instance_lifetime")),
		})
	}
	return updated(o, r, changed), classifyGroup(err)
}

func (c *cluster) updateGroupTags(ctx context.Context, o plan.Object, r plan.Resource) error {
	set, remove := tagChanges(o, r)
	if len(remove) > 0 {
		old := map[string]string{}
		for _, key := range remove {
			old[key] = o.Fields.Map("tags")[key]
		}
		if _, err := c.autoscaling.DeleteTags(ctx, &autoscaling.DeleteTagsInput{Tags: toGroupTags(o.ID, old)}); err != nil {
			return err
		}
	}
	if len(set) == 0 {
		return nil
	}
	return errorOf(c.autoscaling.CreateOrUpdateTags(ctx, &autoscaling.CreateOrUpdateTagsInput{Tags: toGroupTags(o.ID, set)}))
}

// deleteGroup returns once its instances have let go of their volumes and subnets.
func (c *cluster) deleteGroup(ctx context.Context, o plan.Object) error {
	_, err := c.autoscaling.DeleteAutoScalingGroup(ctx, &autoscaling.DeleteAutoScalingGroupInput{AutoScalingGroupName: &o.ID, ForceDelete: new(true)})
	if err != nil && !says(err, "not found", "pending delete") {
		return err
	}
	return c.await(ctx, "the end of "+o.String(), endLimit, func(ctx context.Context) error {
		out, err := c.autoscaling.DescribeAutoScalingGroups(ctx, &autoscaling.DescribeAutoScalingGroupsInput{AutoScalingGroupNames: []string{o.ID}})
		if err != nil {
			return err
		}
		if len(out.AutoScalingGroups) > 0 {
			return notYet(fmt.Sprintf("Auto Scaling is deleting it, and it has %d instances left", len(out.AutoScalingGroups[0].Instances)))
		}
		instances, err := c.describeInstances(ctx)
		for _, instance := range instances {
			if fromEC2Tags(instance.Tags)[tagOfMembers] == o.ID {
				return notYet(fmt.Sprintf("%s is %s", aws.ToString(instance.InstanceId), orZero(instance.State).Name))
			}
		}
		return err
	})
}
