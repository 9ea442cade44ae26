package hetzner

import (
	"context"
	"fmt"
	"slices"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"

	"github.com/slipway/slipway/internal/cloud"
	"github.com/slipway/slipway/internal/plan"
)

// Remains lists what Destroy would delete and keep. It writes nothing.
func (p *Provider) Remains(ctx context.Context, request cloud.Request) (*cloud.Remains, error) {
	_, remains, err := p.planDeletion(ctx, request)
	return remains, err
}

// Destroy deletes all that the cluster owns and nobody else uses, and returns what it deleted and kept.
func (p *Provider) Destroy(ctx context.Context, request cloud.Request, report plan.Reporter) (*cloud.Remains, error) {
	work, remains, err := p.planDeletion(ctx, request)
	if err == nil {
		_, err = work.Apply(ctx, report)
	}
	return remains, err
}

// planDeletion looks nothing up but what the cluster owns, so the spec need not fit the cloud.
func (p *Provider) planDeletion(ctx context.Context, request cloud.Request) (*plan.Plan, *cloud.Remains, error) {
	c, err := p.open(request)
	if err != nil {
		return nil, nil, err
	}
	kinds := c.kinds()
	objects, err := plan.Observe(ctx, kinds, c.report)
	if err != nil {
		return nil, nil, err
	}
	remains, kept := &cloud.Remains{}, map[string]bool{}
	for _, o := range objects {
		if reason := c.otherUse(o, objects); reason != "" {
			remains.Kept, kept[o.ID] = append(remains.Kept, cloud.Kept{Kind: o.Kind, Name: o.Name, ID: o.ID, Reason: reason}), true
		}
	}
	isKept := func(o plan.Object) bool { return kept[o.ID] }
	for i, kind := range kinds {
		kinds[i].OnUnwanted = plan.Replace
		kinds[i].List = func(ctx context.Context) ([]plan.Object, error) {
			listed, err := kind.List(ctx)
			return slices.DeleteFunc(listed, isKept), err
		}
	}
	remains.Kept = append(remains.Kept, workloadVolumes(objects)...)
	if name := c.Config.Cluster.Spec.NetworkID; name != "" {
		remains.Kept = append(remains.Kept, cloud.Kept{Kind: kindNetwork, Name: name, Reason: "the cluster only uses it"})
	}
	work, err := plan.New(kinds, nil, slices.DeleteFunc(objects, isKept))
	if err != nil {
		return nil, nil, err
	}
	remains.Deleted = slices.Clone(work.Changes)
	return work, remains, nil
}

func owns(objects []plan.Object, collection string, number int64) bool {
	return slices.ContainsFunc(objects, func(o plan.Object) bool { return o.ID == idOf(collection, number) })
}

// otherUse says what depends on an object and is not the cluster's, or returns "".
func (c *cluster) otherUse(o plan.Object, objects []plan.Object) string {
	var users []string
	add := func(kind, collection string, numbers ...int64) {
		for _, number := range numbers {
			if !owns(objects, collection, number) {
				users = append(users, fmt.Sprint(kind, " ", number))
			}
		}
	}
	network := bodyOf[schema.Network](o)
	add(kindServer, servers, slices.Concat(network.Servers, bodyOf[schema.PlacementGroup](o).Servers)...)
	add(kindBalancer, balancers, network.LoadBalancers...)
	for _, holder := range []*int64{bodyOf[schema.Volume](o).Server, bodyOf[schema.PrimaryIP](o).AssigneeID} {
		if holder != nil {
			add(kindServer, servers, *holder)
		}
	}
	for _, applied := range bodyOf[schema.Firewall](o).AppliedTo {
		if applied.Server != nil {
			add(kindServer, servers, applied.Server.ID)
		} else if applied.LabelSelector != nil && !c.isOwnSelector(applied) {
			users = append(users, "the selector "+applied.LabelSelector.Selector)
		}
	}
	if len(users) == 0 {
		return ""
	}
	return users[0] + ", which is not the cluster's, uses it; delete it in the console once nothing does"
}

// workloadVolumes returns the volumes on the cluster's servers that Slipway did not make.
func workloadVolumes(objects []plan.Object) (kept []cloud.Kept) {
	for _, o := range objects {
		for _, number := range bodyOf[schema.Server](o).Volumes {
			if !owns(objects, volumes, number) {
				kept = append(kept, cloud.Kept{Kind: "volume", Name: fmt.Sprint(number), Reason: "it may hold a workload's data, and is only detached from " + o.Name})
			}
		}
	}
	return kept
}
