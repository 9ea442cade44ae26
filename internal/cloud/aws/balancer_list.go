package aws

import (
	"context"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"

	"github.com/slipway/slipway/internal/cloud"
	"github.com/slipway/slipway/internal/plan"
	"github.com/slipway/slipway/internal/spec"
)

// tagsInOneCall is the most things whose tags DescribeTags gives.
const tagsInOneCall = 20

// balancingParts are the cluster's load balancers, target groups and listeners.
type balancingParts struct {
	balancers []elbtypes.LoadBalancer
	targets   []elbtypes.TargetGroup
	listeners []elbtypes.Listener
	// tags are by ARN.
	tags map[string]map[string]string
}

// describeBalancing asks for the tags of what has a name like the cluster's, since these lists have no filter and no tags.
func (c *cluster) describeBalancing(ctx context.Context) (parts balancingParts, err error) {
	isOthers := func(name *string) bool { return !strings.HasSuffix(aws.ToString(name), "-"+c.shortID()) }
	parts.balancers, err = allPages(ctx, elb.NewDescribeLoadBalancersPaginator(c.elb, &elb.DescribeLoadBalancersInput{}),
		func(page *elb.DescribeLoadBalancersOutput) []elbtypes.LoadBalancer {
			return slices.DeleteFunc(page.LoadBalancers, func(b elbtypes.LoadBalancer) bool { return isOthers(b.LoadBalancerName) })
		})
	if err != nil {
		return parts, err
	}
	parts.targets, err = allPages(ctx, elb.NewDescribeTargetGroupsPaginator(c.elb, &elb.DescribeTargetGroupsInput{}),
		func(page *elb.DescribeTargetGroupsOutput) []elbtypes.TargetGroup {
			return slices.DeleteFunc(page.TargetGroups, func(t elbtypes.TargetGroup) bool { return isOthers(t.TargetGroupName) })
		})
	if err != nil {
		return parts, err
	}
	var arns []string
	for _, balancer := range parts.balancers {
		listeners, err := allPages(ctx, elb.NewDescribeListenersPaginator(c.elb, &elb.DescribeListenersInput{LoadBalancerArn: balancer.LoadBalancerArn}),
			func(page *elb.DescribeListenersOutput) []elbtypes.Listener { return page.Listeners })
		if err != nil {
			return parts, err
		}
		parts.listeners, arns = append(parts.listeners, listeners...), append(arns, aws.ToString(balancer.LoadBalancerArn))
	}
	for _, targets := range parts.targets {
		arns = append(arns, aws.ToString(targets.TargetGroupArn))
	}
	for _, listener := range parts.listeners {
		arns = append(arns, aws.ToString(listener.ListenerArn))
	}
	parts.tags, err = c.balancingTags(ctx, arns...)
	return parts, err
}

func (c *cluster) balancingTags(ctx context.Context, arns ...string) (map[string]map[string]string, error) {
	tags := map[string]map[string]string{}
	for some := range slices.Chunk(arns, tagsInOneCall) {
		out, err := c.elb.DescribeTags(ctx, &elb.DescribeTagsInput{ResourceArns: some})
		if err != nil {
			return nil, err
		}
		for _, one := range out.TagDescriptions {
			tags[aws.ToString(one.ResourceArn)] = tagMap(one.Tags, func(t elbtypes.Tag) (key, value *string) { return t.Key, t.Value })
		}
	}
	return tags, nil
}

// balancingList returns a kind's List. A thing that comes or goes between its calls makes it start again.
func (c *cluster) balancingList(objects func(context.Context, balancingParts) ([]plan.Object, error)) func(context.Context) ([]plan.Object, error) {
	return func(ctx context.Context) ([]plan.Object, error) {
		parts, err := plan.Shared(ctx, "the cluster's balancing", c.describeBalancing)
		if err != nil {
			return nil, classifyWith(err, isGone)
		}
		return objects(ctx, parts)
	}
}

func (c *cluster) balancingObject(parts balancingParts, arn *string, fields plan.Fields) (plan.Object, bool) {
	o, ours := c.object(aws.ToString(arn), parts.tags[aws.ToString(arn)])
	if ours {
		o.Attrs["arn"] = o.ID
		maps.Copy(o.Fields, fields)
	}
	return o, ours
}

func (c *cluster) balancerObjects(ctx context.Context, parts balancingParts) (objects []plan.Object, err error) {
	for _, b := range parts.balancers {
		o, ours := c.balancingObject(parts, b.LoadBalancerArn, plan.Fields{
			"name": aws.ToString(b.LoadBalancerName), "load_balancer_type": string(b.Type),
			"internal": b.Scheme == elbtypes.LoadBalancerSchemeEnumInternal, "security_groups": b.SecurityGroups,
		})
		if !ours {
			continue
		}
		out, err := c.elb.DescribeLoadBalancerAttributes(ctx, &elb.DescribeLoadBalancerAttributesInput{LoadBalancerArn: b.LoadBalancerArn})
		if isGone(err) {
			continue
		} else if err != nil {
			return nil, err
		}
		balancerAttributes.read(o.Fields, tagMap(out.Attributes, func(a elbtypes.LoadBalancerAttribute) (key, value *string) { return a.Key, a.Value }))
		if b.State != nil && b.State.Code == elbtypes.LoadBalancerStateEnumFailed {
			o.Fault = "AWS could not set it up: " + aws.ToString(b.State.Reason)
		}
		objects = append(objects, withPlaces(o, b))
	}
	return objects, nil
}

// withPlaces adds where a balancer is, and how it is reached. The object's Data is its subnet in each zone.
func withPlaces(o plan.Object, b elbtypes.LoadBalancer) plan.Object {
	subnets := map[string]string{}
	for _, place := range b.AvailabilityZones {
		zone := aws.ToString(place.ZoneName)
		subnets[zone] = aws.ToString(place.SubnetId)
		for _, address := range place.LoadBalancerAddresses {
			if b.Scheme == elbtypes.LoadBalancerSchemeEnumInternal {
				o.Fields[fieldAddressIn+zone] = aws.ToString(address.PrivateIPv4Address)
			} else {
				o.Fields[fieldAddressIn+zone] = aws.ToString(address.AllocationId)
			}
		}
	}
	o.Fields["subnets"], o.Data = slices.Sorted(maps.Values(subnets)), subnets
	o.Attrs["arn"], o.Attrs["dns_name"], o.Attrs["zone_id"] = o.ID, normalName(aws.ToString(b.DNSName)), aws.ToString(b.CanonicalHostedZoneId)
	return o
}

func (c *cluster) targetGroupObjects(ctx context.Context, parts balancingParts) (objects []plan.Object, err error) {
	for _, t := range parts.targets {
		o, ours := c.balancingObject(parts, t.TargetGroupArn, plan.Fields{
			"name": aws.ToString(t.TargetGroupName), "vpc_id": aws.ToString(t.VpcId), "protocol": string(t.Protocol), "port": int(aws.ToInt32(t.Port)),
			"health_check.0.protocol": string(t.HealthCheckProtocol), "health_check.0.interval": int(aws.ToInt32(t.HealthCheckIntervalSeconds)),
			"health_check.0.healthy_threshold":   int(aws.ToInt32(t.HealthyThresholdCount)),
			"health_check.0.unhealthy_threshold": int(aws.ToInt32(t.UnhealthyThresholdCount)),
		})
		if !ours {
			continue
		}
		out, err := c.elb.DescribeTargetGroupAttributes(ctx, &elb.DescribeTargetGroupAttributesInput{TargetGroupArn: t.TargetGroupArn})
		if isGone(err) {
			continue
		} else if err != nil {
			return nil, err
		}
		targetGroupAttributes.read(o.Fields, tagMap(out.Attributes, func(a elbtypes.TargetGroupAttribute) (key, value *string) { return a.Key, a.Value }))
		objects = append(objects, o)
	}
	return objects, nil
}

func (c *cluster) listenerObjects(_ context.Context, parts balancingParts) (objects []plan.Object, err error) {
	for _, l := range parts.listeners {
		fields := plan.Fields{"load_balancer_arn": aws.ToString(l.LoadBalancerArn), "protocol": string(l.Protocol), "port": int(aws.ToInt32(l.Port))}
		for _, action := range l.DefaultActions {
			fields["default_action.0.type"], fields["default_action.0.target_group_arn"] = string(action.Type), aws.ToString(action.TargetGroupArn)
		}
		if o, ours := c.balancingObject(parts, l.ListenerArn, fields); ours {
			objects = append(objects, o)
		}
	}
	return objects, nil
}

// Endpoint returns host:port of the API for a kubeconfig, or cloud.ErrNotBuilt.
func (p *Provider) Endpoint(ctx context.Context, request cloud.FleetRequest) (string, error) {
	c, err := p.open(request, nil)
	if err != nil {
		return "", err
	}
	var host string
	err = c.retry(ctx, "the API's load balancer", func(ctx context.Context) (err error) {
		host, err = c.apiBalancerHost(ctx)
		return ignoreGone(err)
	})
	switch s := c.Config.Cluster.Spec; {
	case err != nil:
		return "", err
	case host == "":
		return "", cloud.ErrNotBuilt
	case s.API.Endpoint != "":
		return s.API.Endpoint, nil
	case c.Config.APIRecord() != "" && s.Topology.DNS.Type != spec.DNSPrivate:
		// A private zone's names resolve only in its VPCs, and the balancer's own everywhere.
		host = normalName(c.Config.APIRecord())
	}
	return net.JoinHostPort(host, strconv.Itoa(portHTTPS)), nil
}

func (c *cluster) apiBalancerHost(ctx context.Context) (string, error) {
	out, err := c.elb.DescribeLoadBalancers(ctx, &elb.DescribeLoadBalancersInput{Names: []string{c.apiBalancerName()}})
	if err != nil || len(out.LoadBalancers) == 0 {
		return "", err
	}
	arn := aws.ToString(out.LoadBalancers[0].LoadBalancerArn)
	tags, err := c.balancingTags(ctx, arn)
	if _, ours := c.object(arn, tags[arn]); !ours {
		return "", err
	}
	return normalName(aws.ToString(out.LoadBalancers[0].DNSName)), nil
}
