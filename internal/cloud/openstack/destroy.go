package openstack

import (
	"context"
	"slices"

	"github.com/slipway/slipway/internal/cloud"
	"github.com/slipway/slipway/internal/plan"
)

// goWithOwner are the kinds that the cloud deletes with their group or balancer, in one call.
var goWithOwner = []string{kindRule, kindListener, kindPool, kindMonitor}

// Remains lists what Destroy would delete and keep. It writes nothing.
func (p *Provider) Remains(ctx context.Context, request cloud.Request) (*cloud.Remains, error) {
	c, err := p.open(request, nil)
	if err != nil {
		return nil, err
	}
	objects, _, remains, err := c.planDeletion(ctx)
	if err != nil {
		return nil, err
	}
	for _, o := range objects {
		var guests []guest
		if err := c.retry(ctx, "the users of "+o.String(), func(ctx context.Context) (err error) {
			guests, err = c.guestsOf(ctx, o)
			return err
		}); err != nil {
			return nil, err
		}
		// The ports of the cluster's balancers will have gone by then.
		guests = slices.DeleteFunc(guests, func(g guest) bool {
			return g.passing || g.portID != "" && slices.ContainsFunc(objects, func(b plan.Object) bool { return b.Kind == kindBalancer && b.Fields.String(kindPort) == g.portID })
		})
		if len(guests) > 0 {
			keep(remains, objects, o, describeGuests(guests))
		}
	}
	return remains, nil
}

// keep moves an object from the deleted to the kept, with all that it cannot do without.
func keep(remains *cloud.Remains, objects []plan.Object, o plan.Object, reason string) {
	i := slices.IndexFunc(remains.Deleted, func(change plan.Change) bool { return change.ID == o.ID })
	if i < 0 {
		return
	}
	remains.Deleted = slices.Delete(remains.Deleted, i, i+1)
	remains.Kept = append(remains.Kept, cloud.Kept{Kind: o.Kind, Name: o.Name, ID: o.ID, Reason: reason})
	for _, needed := range objects {
		if needed.ID == o.Fields.String(fieldRouter) || needed.ID == o.Fields.String(fieldNetwork) {
			keep(remains, objects, needed, o.String()+" needs it")
		}
	}
}

// Destroy deletes all that the cluster owns, and returns what it deleted and kept. It fails if
// others still depend on a part of the network, having deleted the rest; it can then be repeated.
func (p *Provider) Destroy(ctx context.Context, request cloud.Request, report plan.Reporter) (*cloud.Remains, error) {
	c, err := p.open(request, report)
	if err != nil {
		return nil, err
	}
	_, work, remains, err := c.planDeletion(ctx)
	if err != nil {
		return nil, err
	}
	for service := range c.unlisted.Range {
		c.report.Warn("you may not list the service %s, so anything that a colleague made there for the cluster stays", service)
	}
	if _, err := work.Apply(ctx, c.report); err != nil {
		return nil, err
	}
	// The cloud controller may have made something between the listing and its server's end.
	if _, work, _, err = c.planDeletion(ctx); err == nil {
		_, err = work.Apply(ctx, c.report)
	}
	if err != nil {
		return nil, err
	}
	return remains, nil
}

// planDeletion looks nothing up but what the cluster owns, so the spec need not fit the cloud.
func (c *cluster) planDeletion(ctx context.Context) ([]plan.Object, *plan.Plan, *cloud.Remains, error) {
	c.destroying = true
	kinds := slices.DeleteFunc(c.kinds(), func(kind plan.Kind) bool { return slices.Contains(goWithOwner, kind.Name) })
	for i, kind := range kinds {
		kinds[i].OnUnwanted = plan.Replace
		// A floating IP of the user's on a port keeps the router in the subnet, and a name
		// must not point at an address that another project may get.
		switch kind.Name {
		case kindPort:
			kinds[i].Uses = append(slices.Clone(kind.Uses), kindInterface)
		case kindServer:
			// While the cloud controller runs, it would make again what Services lose.
			kinds[i].Uses = append(slices.Clone(kind.Uses), kindBalancer, kindFloatingIP)
		case kindRecord:
			kinds[i].Uses = []string{kindFloatingIP}
		}
	}
	objects, err := plan.Observe(ctx, kinds, c.report)
	if err != nil {
		return nil, nil, nil, err
	}
	work, err := plan.New(kinds, nil, objects)
	if err != nil {
		return nil, nil, nil, err
	}
	remains := &cloud.Remains{Deleted: slices.Clone(work.Changes)}
	if remains.Kept, err = c.keptVolumes(ctx); err != nil {
		return nil, nil, nil, err
	}
	remains.Kept = append(remains.Kept, c.keptShared()...)
	remains.Kept = append(remains.Kept, keptKeyPairs(c.ClusterID, objects)...)
	return objects, work, remains, nil
}

func (c *cluster) keptShared() (kept []cloud.Kept) {
	const reason = "the cluster only uses it"
	s := c.Config.Cluster.Spec
	if id := s.NetworkID; id != "" {
		kept = append(kept, cloud.Kept{Kind: kindNetwork, Name: id, Reason: reason})
	}
	for _, subnet := range s.Subnets {
		if subnet.ID != "" {
			kept = append(kept, cloud.Kept{Kind: kindSubnet, Name: subnet.Name, ID: subnet.ID, Reason: reason})
		}
	}
	return kept
}
