package aws

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/slipway/slipway/internal/plan"
)

// checkNetwork refuses a plan that would delete what the spec names, and warns of one that interrupts something.
func (c *cluster) checkNetwork(work *plan.Plan) error {
	var refusals []error
	for _, change := range work.Changes {
		if change.Action != plan.Delete && change.Action != plan.Recreate {
			continue
		}
		switch replaced := change.Action == plan.Recreate; {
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
	return errors.Join(refusals...)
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
