package aws

import (
	"github.com/slipway/slipway/internal/plan"
	"github.com/slipway/slipway/internal/spec"
	"github.com/slipway/slipway/internal/terraform"
)

// kindExistingVPC is only in Terraform's files, where the outputs read it.
const kindExistingVPC = "existing VPC"

// outputRoles have the words of kOps's outputs.
var outputRoles = map[spec.GroupRole]string{spec.GroupControlPlane: "master", spec.GroupNode: "node", spec.GroupBastion: "bastion"}

// outputs have kOps's names, which a team's own files refer to.
func (d *design) outputs() plan.Fields {
	ipv6 := plan.Ref{Key: d.vpcSource(), Attr: "ipv6_cidr_block"}
	outputs := plan.Fields{
		"cluster_name":         d.name,
		"region":               d.facts.Region,
		"vpc_id":               d.vpcID(),
		"vpc_cidr_block":       plan.Ref{Key: d.vpcSource(), Attr: "cidr_block"},
		"vpc_ipv6_cidr_block":  ipv6,
		"vpc_ipv6_cidr_length": terraform.PrefixLength(ipv6),
	}
	add := func(name string, values ...any) {
		set, _ := outputs[name].([]any)
		outputs[name] = append(set, values...)
	}
	for _, subnet := range d.spec.Subnets {
		outputs["subnet_"+subnet.Name+"_id"] = d.subnetID(subnet)
		if subnet.ID != "" {
			add("subnet_ids", subnet.ID)
		}
	}
	for name, table := range d.routeTables() {
		outputs["route_table_"+name+"_id"] = table
	}
	for _, group := range d.Config.Groups {
		word := outputRoles[group.Spec.Role]
		add(word+"_autoscaling_group_ids", plan.Ref{Key: d.groupKey(group)})
		add(word+"_security_group_ids", d.securityGroupOf(group))
		for _, id := range group.Spec.AdditionalSecurityGroups {
			add(word+"_security_group_ids", id)
		}
		if role := d.roleKey(group.Spec.Role); d.has(role) {
			outputs[word+"s_role_arn"], outputs[word+"s_role_name"] = plan.Ref{Key: role, Attr: "arn"}, plan.Ref{Key: role, Attr: "name"}
		}
		if group.Spec.Role == spec.GroupNode {
			for _, subnet := range d.Config.SubnetsOf(group) {
				add("node_subnet_ids", d.subnetID(subnet))
			}
		}
	}
	return outputs
}

// vpcSource is the resource or the data source that has the VPC's attributes.
func (d *design) vpcSource() plan.Key {
	if d.spec.NetworkID != "" {
		return plan.Key{Kind: kindExistingVPC, Name: d.name}
	}
	return plan.Key{Kind: kindVPC, Name: d.name}
}
