package aws

import (
	"cmp"
	"maps"
	"strconv"
	"strings"

	"github.com/slipway/slipway/internal/plan"
	"github.com/slipway/slipway/internal/spec"
	"github.com/slipway/slipway/internal/terraform"
)

const (
	groupNameLimit = 255
	lowestPrice    = "lowest-price"

	mixedBlock        = "mixed_instances_policy.0"
	distributionBlock = mixedBlock + ".instances_distribution.0"
	mixedTemplate     = mixedBlock + ".launch_template.0"
	mixedTemplateSpec = mixedTemplate + ".launch_template_specification.0"
	// typesField holds the types of a mixed group in their order. Terraform has a block for each.
	typesField = "instance_types"
)

// groupMetrics are those that kOps turns on. They cost nothing.
var groupMetrics = []string{
	"GroupDesiredCapacity", "GroupInServiceInstances", "GroupMaxSize", "GroupMinSize",
	"GroupPendingInstances", "GroupStandbyInstances", "GroupTerminatingInstances", "GroupTotalInstances",
}

var groupType = terraform.Type{
	Name:   "aws_autoscaling_group",
	Blocks: map[string]terraform.Entries{"tags": {Block: "tag", With: plan.Fields{"propagate_at_launch": false}}},
	Adapt: func(arguments plan.Fields) {
		for i, name := range strings.Fields(arguments.String(typesField)) {
			arguments[mixedTemplate+".override."+strconv.Itoa(i)+".instance_type"] = name
		}
		delete(arguments, typesField)
	},
}

// addGroup sets no desired capacity, which is an autoscaler's to choose.
func (d *design) addGroup(group spec.InstanceGroup) {
	g, key := group.Spec, d.groupKey(group)
	least, most := group.Bounds()
	var subnets []any
	for _, subnet := range d.Config.SubnetsOf(group) {
		subnets = append(subnets, d.subnetID(subnet))
	}
	targetGroups, classic := append([]any{}, d.targetGroupsOf(group)...), []string{}
	for _, external := range g.ExternalLoadBalancers {
		if external.TargetGroupARN != "" {
			targetGroups = append(targetGroups, external.TargetGroupARN)
		}
		if external.LoadBalancerName != "" {
			classic = append(classic, external.LoadBalancerName)
		}
	}
	fields := plan.Fields{
		"min_size": least, "max_size": most, "vpc_zone_identifier": subnets,
		"target_group_arns": targetGroups, "load_balancers": classic,
		"suspended_processes": append([]string{}, g.SuspendProcesses...), "enabled_metrics": groupMetrics,
		"protect_from_scale_in": g.InstanceProtection, "capacity_rebalance": g.CapacityRebalance,
		"max_instance_lifetime": int(g.MaxInstanceLifetime.Or(0).Seconds()),
		"tags":                  d.groupTags(group, d.Config.AutoscalerTags(group)),
	}
	maps.Copy(fields, d.purchase(group))

	// An instance that boots too early would only wait, but with errors that mislead.
	needs := append(d.policiesOf(group), d.networkNeeds(group)...)
	if g.Role == spec.GroupControlPlane {
		needs = append(needs, d.liveKey(), d.volumeKey(group))
	}
	d.add(plan.Resource{Key: key, Fields: fields, Inputs: plan.Fields{"name": d.uniqueName(key.Name, groupNameLimit)}, Needs: needs})
}

// purchase names the template's version by number, and spells out AWS's defaults, so that a setting that is removed gets its own back.
func (d *design) purchase(group spec.InstanceGroup) plan.Fields {
	template, version := plan.Ref{Key: d.templateKey(group)}, plan.Ref{Key: d.templateKey(group), Attr: latestVersion}
	mixed := group.Spec.MixedInstancesPolicy
	if mixed == nil {
		return plan.Fields{"launch_template.0.id": template, "launch_template.0.version": version}
	}
	fields := plan.Fields{typesField: strings.Join(launchedTypes(group), " ")}
	nest(fields, mixedTemplateSpec, plan.Fields{"launch_template_id": template, "version": version})
	distribution := plan.Fields{
		"on_demand_allocation_strategy":            cmp.Or(mixed.OnDemandAllocationStrategy, "prioritized"),
		"on_demand_base_capacity":                  *cmp.Or(mixed.OnDemandBase, new(0)),
		"on_demand_percentage_above_base_capacity": *cmp.Or(mixed.OnDemandAboveBase, new(100)),
		"spot_allocation_strategy":                 cmp.Or(mixed.SpotAllocationStrategy, lowestPrice),
		"spot_instance_pools":                      0,
		"spot_max_price":                           price(group.Spec.MaxPrice),
	}
	if distribution["spot_allocation_strategy"] == lowestPrice {
		distribution["spot_instance_pools"] = *cmp.Or(mixed.SpotInstancePools, new(2))
	}
	nest(fields, distributionBlock, distribution)
	return fields
}
