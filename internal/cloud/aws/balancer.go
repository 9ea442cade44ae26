package aws

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"

	"github.com/slipway/slipway/internal/plan"
	"github.com/slipway/slipway/internal/terraform"
)

// attributes are the fields that AWS keeps as text under keys of its own, by field.
type attributes map[string]struct {
	key string
	// zero gives the field's type.
	zero any
}

var (
	balancerAttributes = attributes{
		"enable_cross_zone_load_balancing": {"load_balancing.cross_zone.enabled", false},
		"access_logs.0.enabled":            {"access_logs.s3.enabled", false},
		"access_logs.0.bucket":             {"access_logs.s3.bucket", ""},
		"access_logs.0.prefix":             {"access_logs.s3.prefix", ""},
	}
	targetGroupAttributes = attributes{
		"deregistration_delay":   {"deregistration_delay.timeout_seconds", 0},
		"connection_termination": {"deregistration_delay.connection_termination.enabled", false},
	}
)

func (a attributes) read(into plan.Fields, values map[string]string) {
	for field, attribute := range a {
		switch text := values[attribute.key]; attribute.zero.(type) {
		case bool:
			into[field] = text == "true"
		case int:
			into[field], _ = strconv.Atoi(text)
		default:
			into[field] = text
		}
	}
}

func (a attributes) values(r plan.Resource) map[string]string {
	values := map[string]string{}
	for field, attribute := range a {
		if value, set := r.Fields[field]; set {
			values[attribute.key] = fmt.Sprint(value)
		}
	}
	return values
}

func (a attributes) anyOf(changed []string) bool {
	return slices.ContainsFunc(changed, func(field string) bool { return a[field].key != "" })
}

func toBalancingTags(tags map[string]string) []elbtypes.Tag {
	return tagList(tags, func(key, value *string) elbtypes.Tag { return elbtypes.Tag{Key: key, Value: value} })
}

// finishBalancingUpdate sets the tags, which is the last step of each update here.
func (c *cluster) finishBalancingUpdate(ctx context.Context, o plan.Object, r plan.Resource, changed []string) (plan.Object, error) {
	set, remove := tagChanges(o, r)
	if len(remove) > 0 {
		if _, err := c.elb.RemoveTags(ctx, &elb.RemoveTagsInput{ResourceArns: []string{o.ID}, TagKeys: remove}); err != nil {
			return o, err
		}
	}
	if len(set) > 0 {
		if _, err := c.elb.AddTags(ctx, &elb.AddTagsInput{ResourceArns: []string{o.ID}, Tags: toBalancingTags(set)}); err != nil {
			return o, err
		}
	}
	return updated(o, r, changed), nil
}

// balancerKind does not wait for a new balancer to be active: all that needs it can be made at once.
func (c *cluster) balancerKind() kind {
	return kind{Terraform: terraform.Type{Name: "aws_lb", Adapt: adaptBalancer}, Kind: plan.Kind{
		Name: kindBalancer, Fixed: []string{"name", "load_balancer_type", "internal"}, Uses: []string{kindInternetGateway},
		List: c.balancingList(c.balancerObjects), Create: c.createBalancer, Update: c.updateBalancer, Delete: c.deleteBalancer,
	}}
}

// adaptBalancer leaves the subnets to subnet_mapping, and drops the block access_logs if it has no bucket.
func adaptBalancer(arguments plan.Fields) {
	logs := arguments.Bool("access_logs.0.enabled")
	maps.DeleteFunc(arguments, func(name string, _ any) bool {
		return isPlaceField(name) || strings.HasPrefix(name, "access_logs.") && !logs
	})
}

func isPlaceField(name string) bool {
	return name == "subnets" || strings.HasPrefix(name, fieldAddressIn)
}

// subnetMappings returns a balancer's places, but for those in some zones.
func subnetMappings(r plan.Resource, but ...string) (mappings []elbtypes.SubnetMapping) {
	for i := 0; r.Inputs[mappingBlock(i)+"subnet_id"] != nil; i++ {
		if block := mappingBlock(i); !slices.Contains(but, r.Inputs.String("_"+block+"zone")) {
			mappings = append(mappings, elbtypes.SubnetMapping{
				SubnetId: ifSet(r.Inputs, block+"subnet_id"), AllocationId: ifSet(r.Inputs, block+"allocation_id"),
				PrivateIPv4Address: ifSet(r.Inputs, block+"private_ipv4_address"),
			})
		}
	}
	return mappings
}

func (c *cluster) createBalancer(ctx context.Context, r plan.Resource) (plan.Object, error) {
	scheme := elbtypes.LoadBalancerSchemeEnumInternetFacing
	if r.Fields.Bool("internal") {
		scheme = elbtypes.LoadBalancerSchemeEnumInternal
	}
	// The name makes it idempotent.
	out, err := c.elb.CreateLoadBalancer(ctx, &elb.CreateLoadBalancerInput{
		Name: ifSet(r.Fields, "name"), Type: elbtypes.LoadBalancerTypeEnumNetwork, Scheme: scheme,
		SubnetMappings: subnetMappings(r), SecurityGroups: r.Fields.Set("security_groups"), Tags: toBalancingTags(r.Fields.Map("tags")),
	})
	if err != nil {
		return plan.Object{}, err
	}
	balancer := out.LoadBalancers[0]
	o := withPlaces(made(r, aws.ToString(balancer.LoadBalancerArn)), balancer)
	return o, c.followUp(ctx, "the new "+r.String(), func(ctx context.Context) error { return c.setBalancerAttributes(ctx, o, r) })
}

func (c *cluster) setBalancerAttributes(ctx context.Context, o plan.Object, r plan.Resource) error {
	_, err := c.elb.ModifyLoadBalancerAttributes(ctx, &elb.ModifyLoadBalancerAttributesInput{
		LoadBalancerArn: &o.ID,
		Attributes: tagList(balancerAttributes.values(r), func(key, value *string) elbtypes.LoadBalancerAttribute {
			return elbtypes.LoadBalancerAttribute{Key: key, Value: value}
		}),
	})
	return err
}

func (c *cluster) updateBalancer(ctx context.Context, o plan.Object, r plan.Resource, changed []string) (plan.Object, error) {
	if slices.Contains(changed, "security_groups") {
		input := &elb.SetSecurityGroupsInput{LoadBalancerArn: &o.ID, SecurityGroups: r.Fields.Set("security_groups")}
		if _, err := c.elb.SetSecurityGroups(ctx, input); err != nil {
			return o, err
		}
	}
	if slices.ContainsFunc(changed, isPlaceField) {
		if err := c.moveBalancer(ctx, o, r, changed); err != nil {
			return o, err
		}
	}
	if balancerAttributes.anyOf(changed) {
		if err := c.setBalancerAttributes(ctx, o, r); err != nil {
			return o, err
		}
	}
	return c.finishBalancingUpdate(ctx, o, r, changed)
}

// moveBalancer sets a balancer's places. To change one, AWS must first have left its zone, which takes minutes.
func (c *cluster) moveBalancer(ctx context.Context, o plan.Object, r plan.Resource, changed []string) error {
	set := func(ctx context.Context, mappings []elbtypes.SubnetMapping) error {
		_, err := c.elb.SetSubnets(ctx, &elb.SetSubnetsInput{LoadBalancerArn: &o.ID, SubnetMappings: mappings})
		return err
	}
	have, _ := o.Data.(map[string]string)
	var moving []string
	for zone, subnet := range have {
		if !slices.Contains(r.Fields.Set("subnets"), subnet) || slices.Contains(changed, fieldAddressIn+zone) {
			moving = append(moving, zone)
		}
	}
	if staying := subnetMappings(r, moving...); len(staying) == 0 {
		return fmt.Errorf("AWS changes a subnet or an address only by leaving its zone (%s), and a load balancer needs one zone that stays; "+
			"change one zone at a time, or delete the load balancer so that the next update makes it anew", strings.Join(moving, ", "))
	} else if len(staying) < len(subnetMappings(r)) {
		if err := set(ctx, staying); err != nil {
			return err
		}
	}
	// Also without the step above: a run that was killed may have taken it.
	return c.awaitSlowly(ctx, o.String()+" to take its subnets", networkLimit/2, func(ctx context.Context) error {
		err := set(ctx, subnetMappings(r))
		if hasCode(err, "InvalidConfigurationRequest", "ValidationError", "ResourceInUse") {
			return notYet(explain(err).Error())
		}
		return err
	})
}

// deleteBalancer also waits for its interfaces, which hold subnets, security groups and addresses.
func (c *cluster) deleteBalancer(ctx context.Context, o plan.Object) error {
	if _, err := c.elb.DeleteLoadBalancer(ctx, &elb.DeleteLoadBalancerInput{LoadBalancerArn: &o.ID}); err != nil {
		return err
	}
	_, path, _ := strings.Cut(o.ID, ":loadbalancer/")
	input := &ec2.DescribeNetworkInterfacesInput{Filters: []ec2types.Filter{filter("description", "ELB "+path)}}
	return c.awaitSlowly(ctx, o.String()+" to be deleted", networkLimit, func(ctx context.Context) error {
		left, err := allPages(ctx, ec2Pages(c.ec2().DescribeNetworkInterfaces, input),
			func(page *ec2.DescribeNetworkInterfacesOutput) []ec2types.NetworkInterface {
				return page.NetworkInterfaces
			})
		if link, held := withID(left, "ELB "+path, func(i ec2types.NetworkInterface) *string { return i.Description }); held {
			return notYet("it still has the interface " + aws.ToString(link.NetworkInterfaceId))
		}
		return err
	})
}

func (c *cluster) targetGroupKind() kind {
	return kind{Terraform: terraform.Type{Name: "aws_lb_target_group"}, Kind: plan.Kind{
		Name: kindTargetGroup, Fixed: []string{"name", "vpc_id", "protocol", "port"},
		List: c.balancingList(c.targetGroupObjects), Create: c.createTargetGroup, Update: c.updateTargetGroup,
		Delete: func(ctx context.Context, o plan.Object) error {
			_, err := c.elb.DeleteTargetGroup(ctx, &elb.DeleteTargetGroupInput{TargetGroupArn: &o.ID})
			return err
		},
	}}
}

func numberIn(fields plan.Fields, name string) *int32 { return new(int32(fields.Int(name))) }

func (c *cluster) createTargetGroup(ctx context.Context, r plan.Resource) (plan.Object, error) {
	f := r.Fields
	out, err := c.elb.CreateTargetGroup(ctx, &elb.CreateTargetGroupInput{
		Name: ifSet(f, "name"), VpcId: ifSet(f, "vpc_id"), Protocol: elbtypes.ProtocolEnum(f.String("protocol")), Port: numberIn(f, "port"),
		TargetType: elbtypes.TargetTypeEnumInstance, Tags: toBalancingTags(f.Map("tags")),
		HealthCheckProtocol: elbtypes.ProtocolEnum(f.String("health_check.0.protocol")), HealthCheckIntervalSeconds: numberIn(f, "health_check.0.interval"),
		HealthyThresholdCount: numberIn(f, "health_check.0.healthy_threshold"), UnhealthyThresholdCount: numberIn(f, "health_check.0.unhealthy_threshold"),
	})
	if err != nil {
		// This service takes a VPC that it does not know yet for a bad one.
		return plan.Object{}, classifyWith(err, func(err error) bool {
			return isLagging(err) || hasCode(err, "ValidationError") && strings.Contains(err.Error(), f.String("vpc_id"))
		})
	}
	o := made(r, aws.ToString(out.TargetGroups[0].TargetGroupArn))
	o.Attrs["arn"] = o.ID
	return o, c.followUp(ctx, "the new "+r.String(), func(ctx context.Context) error { return c.setTargetGroupAttributes(ctx, o, r) })
}

func (c *cluster) setTargetGroupAttributes(ctx context.Context, o plan.Object, r plan.Resource) error {
	_, err := c.elb.ModifyTargetGroupAttributes(ctx, &elb.ModifyTargetGroupAttributesInput{
		TargetGroupArn: &o.ID,
		Attributes: tagList(targetGroupAttributes.values(r), func(key, value *string) elbtypes.TargetGroupAttribute {
			return elbtypes.TargetGroupAttribute{Key: key, Value: value}
		}),
	})
	return err
}

func (c *cluster) updateTargetGroup(ctx context.Context, o plan.Object, r plan.Resource, changed []string) (plan.Object, error) {
	if f := r.Fields; slices.ContainsFunc(changed, func(name string) bool { return strings.HasPrefix(name, "health_check.") }) {
		_, err := c.elb.ModifyTargetGroup(ctx, &elb.ModifyTargetGroupInput{
			TargetGroupArn:      &o.ID,
			HealthCheckProtocol: elbtypes.ProtocolEnum(f.String("health_check.0.protocol")), HealthCheckIntervalSeconds: numberIn(f, "health_check.0.interval"),
			HealthyThresholdCount: numberIn(f, "health_check.0.healthy_threshold"), UnhealthyThresholdCount: numberIn(f, "health_check.0.unhealthy_threshold"),
		})
		if err != nil {
			return o, err
		}
	}
	if targetGroupAttributes.anyOf(changed) {
		if err := c.setTargetGroupAttributes(ctx, o, r); err != nil {
			return o, err
		}
	}
	return c.finishBalancingUpdate(ctx, o, r, changed)
}

func forwarding(r plan.Resource) []elbtypes.Action {
	return []elbtypes.Action{{Type: elbtypes.ActionTypeEnumForward, TargetGroupArn: ifSet(r.Fields, "default_action.0.target_group_arn")}}
}

func (c *cluster) listenerKind() kind {
	return kind{Terraform: terraform.Type{Name: "aws_lb_listener"}, Kind: plan.Kind{
		Name: kindListener, List: c.balancingList(c.listenerObjects), Update: c.finishBalancingUpdate,
		Fixed: []string{"load_balancer_arn", "protocol", "port", "default_action.0.type", "default_action.0.target_group_arn"},
		Create: func(ctx context.Context, r plan.Resource) (plan.Object, error) {
			out, err := c.elb.CreateListener(ctx, &elb.CreateListenerInput{
				LoadBalancerArn: ifSet(r.Fields, "load_balancer_arn"), Protocol: elbtypes.ProtocolEnum(r.Fields.String("protocol")),
				Port: numberIn(r.Fields, "port"), DefaultActions: forwarding(r), Tags: toBalancingTags(r.Fields.Map("tags")),
			})
			if err != nil {
				// The target group may not have left a balancer that was just replaced.
				return plan.Object{}, classifyWith(err, func(err error) bool { return isLagging(err) || hasCode(err, "TargetGroupAssociationLimit") })
			}
			return made(r, aws.ToString(out.Listeners[0].ListenerArn)), nil
		},
		Delete: func(ctx context.Context, o plan.Object) error {
			_, err := c.elb.DeleteListener(ctx, &elb.DeleteListenerInput{ListenerArn: &o.ID})
			return err
		},
	}}
}
