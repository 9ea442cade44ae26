package aws

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/slipway/slipway/internal/plan"
	"github.com/slipway/slipway/internal/terraform"
)

const (
	codeDuplicateRule = "InvalidPermission.Duplicate"
	// attrNew is set on a security group that this run has made, and that so has AWS's own egress rule.
	attrNew = "_new"
)

func (c *cluster) describeSecurityGroups(ctx context.Context, filters ...ec2types.Filter) ([]ec2types.SecurityGroup, error) {
	return allPages(ctx, ec2Pages(c.ec2().DescribeSecurityGroups, &ec2.DescribeSecurityGroupsInput{Filters: filters}),
		func(page *ec2.DescribeSecurityGroupsOutput) []ec2types.SecurityGroup { return page.SecurityGroups })
}

func (c *cluster) listedSecurityGroups(ctx context.Context) ([]listed[ec2types.SecurityGroup], error) {
	return listOwn(ctx, c, kindSecurityGroup, c.describeSecurityGroups, func(g ec2types.SecurityGroup) (*string, []ec2types.Tag) { return g.GroupId, g.Tags })
}

func (c *cluster) securityGroupKind() kind {
	return kind{Terraform: terraform.Type{Name: "aws_security_group"}, Kind: plan.Kind{
		Name: kindSecurityGroup, Fixed: []string{"name", "description", "vpc_id"}, Update: c.updateEC2Tags,
		List: func(ctx context.Context) (objects []plan.Object, err error) {
			groups, err := c.listedSecurityGroups(ctx)
			for _, g := range groups {
				g.Fields["name"], g.Fields["description"] = aws.ToString(g.item.GroupName), aws.ToString(g.item.Description)
				g.Fields["vpc_id"] = aws.ToString(g.item.VpcId)
				objects = append(objects, g.Object)
			}
			return objects, err
		},
		Create: func(ctx context.Context, r plan.Resource) (plan.Object, error) {
			out, err := c.ec2().CreateSecurityGroup(ctx, &ec2.CreateSecurityGroupInput{
				GroupName: ifSet(r.Fields, "name"), Description: ifSet(r.Fields, "description"), VpcId: ifSet(r.Fields, "vpc_id"),
				TagSpecifications: tagsAtCreation(ec2types.ResourceTypeSecurityGroup, r),
			})
			if err != nil {
				return plan.Object{}, err
			}
			o := made(r, aws.ToString(out.GroupId))
			o.Attrs[attrNew] = "true"
			return o, nil
		},
		Delete: func(ctx context.Context, o plan.Object) error {
			_, err := c.ec2().DeleteSecurityGroup(ctx, &ec2.DeleteSecurityGroupInput{GroupId: &o.ID})
			return err
		},
	}}
}

func (c *cluster) describeRules(ctx context.Context, filters ...ec2types.Filter) ([]ec2types.SecurityGroupRule, error) {
	return allPages(ctx, ec2Pages(c.ec2().DescribeSecurityGroupRules, &ec2.DescribeSecurityGroupRulesInput{Filters: filters}),
		func(page *ec2.DescribeSecurityGroupRulesOutput) []ec2types.SecurityGroupRule {
			return page.SecurityGroupRules
		})
}

func ruleFields(rule ec2types.SecurityGroupRule) plan.Fields {
	fields := plan.Fields{
		"security_group_id": aws.ToString(rule.GroupId), "ip_protocol": aws.ToString(rule.IpProtocol),
		"from_port": int(aws.ToInt32(rule.FromPort)), "to_port": int(aws.ToInt32(rule.ToPort)),
		"cidr_ipv4": aws.ToString(rule.CidrIpv4), "cidr_ipv6": aws.ToString(rule.CidrIpv6), "prefix_list_id": aws.ToString(rule.PrefixListId),
	}
	if rule.ReferencedGroupInfo != nil {
		fields["referenced_security_group_id"] = aws.ToString(rule.ReferencedGroupInfo.GroupId)
	}
	return fields
}

func permissions(f plan.Fields) []ec2types.IpPermission {
	p := ec2types.IpPermission{IpProtocol: ifSet(f, "ip_protocol")}
	if f.Int("from_port") != 0 {
		p.FromPort, p.ToPort = new(int32(f.Int("from_port"))), new(int32(f.Int("to_port")))
	}
	switch {
	case f.String("cidr_ipv4") != "":
		p.IpRanges = []ec2types.IpRange{{CidrIp: ifSet(f, "cidr_ipv4")}}
	case f.String("cidr_ipv6") != "":
		p.Ipv6Ranges = []ec2types.Ipv6Range{{CidrIpv6: ifSet(f, "cidr_ipv6")}}
	case f.String("prefix_list_id") != "":
		p.PrefixListIds = []ec2types.PrefixListId{{PrefixListId: ifSet(f, "prefix_list_id")}}
	default:
		p.UserIdGroupPairs = []ec2types.UserIdGroupPair{{GroupId: ifSet(f, "referenced_security_group_id")}}
	}
	return []ec2types.IpPermission{p}
}

var ruleArguments = []string{
	"security_group_id", "ip_protocol", "from_port", "to_port", "cidr_ipv4", "cidr_ipv6", "prefix_list_id", "referenced_security_group_id",
}

// ingressRuleKind covers only rules with the cluster's tags, so those that controllers add stay.
func (c *cluster) ingressRuleKind() kind {
	return kind{Terraform: terraform.Type{Name: "aws_vpc_security_group_ingress_rule"}, Kind: plan.Kind{
		Name: kindIngressRule, Fixed: ruleArguments, Create: c.createIngressRule, Update: c.updateEC2Tags,
		List: func(ctx context.Context) (objects []plan.Object, err error) {
			rules, err := listOwn(ctx, c, kindIngressRule, c.describeRules,
				func(r ec2types.SecurityGroupRule) (*string, []ec2types.Tag) { return r.SecurityGroupRuleId, r.Tags })
			for _, rule := range rules {
				if !aws.ToBool(rule.item.IsEgress) {
					maps.Copy(rule.Fields, ruleFields(rule.item))
					objects = append(objects, rule.Object)
				}
			}
			return objects, err
		},
		Delete: func(ctx context.Context, o plan.Object) error {
			_, err := c.ec2().RevokeSecurityGroupIngress(ctx, &ec2.RevokeSecurityGroupIngressInput{
				GroupId: ifSet(o.Fields, "security_group_id"), SecurityGroupRuleIds: []string{o.ID},
			})
			return err
		},
	}}
}

func (c *cluster) createIngressRule(ctx context.Context, r plan.Resource) (plan.Object, error) {
	out, err := c.ec2().AuthorizeSecurityGroupIngress(ctx, &ec2.AuthorizeSecurityGroupIngressInput{
		GroupId: ifSet(r.Fields, "security_group_id"), IpPermissions: permissions(r.Fields),
		TagSpecifications: tagsAtCreation(ec2types.ResourceTypeSecurityGroupRule, r),
	})
	if hasCode(err, codeDuplicateRule) {
		if refusal := c.refuseForeignTwin(ctx, r); refusal != nil {
			return plan.Object{}, refusal
		}
	}
	if err != nil {
		return plan.Object{}, err
	}
	if len(out.SecurityGroupRules) == 0 {
		return plan.Object{}, plan.Transient(fmt.Errorf("AWS did not name the new %s", r.Key))
	}
	return made(r, aws.ToString(out.SecurityGroupRules[0].SecurityGroupRuleId)), nil
}

// refuseForeignTwin fails if somebody else has added the same rule, which a group can have only once.
func (c *cluster) refuseForeignTwin(ctx context.Context, r plan.Resource) error {
	group := r.Fields.String("security_group_id")
	rules, err := c.describeRules(ctx, filter("group-id", group))
	for _, rule := range rules {
		have := ruleFields(rule)
		differs := slices.ContainsFunc(ruleArguments, func(name string) bool { return r.Fields[name] != nil && r.Fields[name] != have[name] })
		if _, ours := c.ec2Object(rule.SecurityGroupRuleId, rule.Tags); !ours && !differs && !aws.ToBool(rule.IsEgress) {
			return fmt.Errorf("%s has the same rule already, as %s, which is not Slipway's; delete that one, and run the command again",
				group, aws.ToString(rule.SecurityGroupRuleId))
		}
	}
	return err
}

// egressRuleKind covers the rule that lets everything out. AWS gives it to each new group, untagged, and Terraform takes it away.
func (c *cluster) egressRuleKind() kind {
	return kind{Terraform: terraform.Type{Name: "aws_vpc_security_group_egress_rule"}, Kind: plan.Kind{
		Name: kindEgressRule, List: c.listEgressRules,
		Create: func(ctx context.Context, r plan.Resource) (plan.Object, error) {
			group := r.Fields.String("security_group_id")
			if r.Inputs.String(attrNew) != "" {
				return made(r, group+"_egress"), nil
			}
			_, err := c.ec2().AuthorizeSecurityGroupEgress(ctx, &ec2.AuthorizeSecurityGroupEgressInput{GroupId: &group, IpPermissions: permissions(r.Fields)})
			if hasCode(err, codeDuplicateRule) {
				err = nil
			}
			return made(r, group+"_egress"), err
		},
		Delete: func(ctx context.Context, o plan.Object) error {
			_, err := c.ec2().RevokeSecurityGroupEgress(ctx, &ec2.RevokeSecurityGroupEgressInput{
				GroupId: ifSet(o.Fields, "security_group_id"), IpPermissions: permissions(o.Fields),
			})
			return err
		},
	}}
}

func (c *cluster) listEgressRules(ctx context.Context) (objects []plan.Object, err error) {
	groups, err := c.listedSecurityGroups(ctx)
	for _, group := range groups {
		if slices.ContainsFunc(group.item.IpPermissionsEgress, letsAllOut) {
			objects = append(objects, partOf(group.Object, group.Name, group.ID+"_egress",
				plan.Fields{"security_group_id": group.ID, "ip_protocol": allTraffic.protocol, "cidr_ipv4": everywhere}))
		}
	}
	return objects, err
}

func letsAllOut(p ec2types.IpPermission) bool {
	return aws.ToString(p.IpProtocol) == allTraffic.protocol &&
		slices.ContainsFunc(p.IpRanges, func(r ec2types.IpRange) bool { return aws.ToString(r.CidrIp) == everywhere })
}
