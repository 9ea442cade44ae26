package aws

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/slipway/slipway/internal/plan"
	"github.com/slipway/slipway/internal/pull"
	"github.com/slipway/slipway/internal/spec"
)

// checkNetwork refuses a plan that would cut running instances off, and warns of one that interrupts something.
func (c *cluster) checkNetwork(ctx context.Context, work *plan.Plan) error {
	var refusals []error
	leaving := map[string]plan.Key{}
	for _, change := range work.Changes {
		if change.Action != plan.Delete && change.Action != plan.Recreate {
			continue
		}
		switch replaced := change.Action == plan.Recreate; {
		case change.Kind == kindSubnet:
			leaving[change.ID] = change.Key
		case change.Kind == kindBalancer && replaced:
			c.design.warn("%s is replaced: it does not answer for some minutes, and gets another DNS name; export kubeconfigs again that have the old one", change.Key)
		case change.Kind == kindNATGateway && replaced:
			c.design.warn("%s is replaced, so the private subnets of its zone have no way out for some minutes", change.Key)
		case change.Kind == kindRouteAssociation && !c.design.has(change.Key) && c.design.has(plan.Key{Kind: kindSubnet, Name: change.Name}):
			c.design.warn("subnet %s gets the VPC's main route table, until you associate it with another", change.Name)
		}
		if c.specNames(change.ID) {
			refusals = append(refusals, fmt.Errorf("the spec names %s as if it were yours, but it is the cluster's own %s, which this change would delete; take it out of the spec",
				change.ID, change.Key))
		}
	}
	return errors.Join(append(refusals, c.refuseOccupied(ctx, leaving))...)
}

// specNames reports whether a resource has an ID as it stands in the spec, and not through a reference.
func (c *cluster) specNames(id string) bool {
	return slices.ContainsFunc(c.design.resources, func(r plan.Resource) bool {
		return slices.ContainsFunc(slices.Collect(maps.Values(r.Fields)), func(value any) bool {
			members, _ := value.([]any)
			return value == any(id) || slices.Contains(members, any(id))
		}) && slices.Contains([]string{kindRoute, kindNATGateway, kindBalancer, kindSubnet}, r.Kind)
	})
}

// refuseOccupied fails if instances stay in subnets that go. AWS would keep the subnet, but not its routes.
func (c *cluster) refuseOccupied(ctx context.Context, leaving map[string]plan.Key) error {
	if len(leaving) == 0 {
		return nil
	}
	instances, err := c.describeLiveInstances(ctx, filter("subnet-id", slices.Sorted(maps.Keys(leaving))...))
	for _, instance := range instances {
		tags := fromEC2Tags(instance.Tags)
		goesToo := tags[pull.TagCluster] == c.ClusterID &&
			!slices.ContainsFunc(c.Config.Groups, func(g spec.InstanceGroup) bool { return g.Metadata.Name == tags[pull.TagGroup] })
		if key, inside := leaving[aws.ToString(instance.SubnetId)]; inside && !goesToo {
			return fmt.Errorf("%s (%s) would be deleted, but %s is in it; put the subnet back, take it out of the instance groups, update and roll the cluster, and only then remove it",
				key, aws.ToString(instance.SubnetId), aws.ToString(instance.InstanceId))
		}
	}
	return err
}
