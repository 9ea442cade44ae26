package hetzner

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"

	"github.com/slipway/slipway/internal/cloud"
	"github.com/slipway/slipway/internal/cloud/hetzner/api"
	"github.com/slipway/slipway/internal/plan"
	"github.com/slipway/slipway/internal/spec"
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
	// The cloud controller may have made something between the listing and its server's end.
	if err == nil {
		if work, _, err = p.planDeletion(ctx, request); err == nil {
			_, err = work.Apply(ctx, report)
		}
	}
	return remains, err
}

// planDeletion looks nothing up but what the cluster owns, so the spec need not fit the cloud.
func (p *Provider) planDeletion(ctx context.Context, request cloud.Request) (*plan.Plan, *cloud.Remains, error) {
	c, err := p.open(request)
	if err != nil {
		return nil, nil, err
	}
	c.destroying = true
	kinds := append(c.kinds(), collection[schema.Certificate]{c, kindCertificate, certificates, nil}.asKind(plan.Kind{}, nil))
	objects, err := plan.Observe(ctx, kinds, c.report)
	if err != nil {
		return nil, nil, err
	}
	remains, kept := &cloud.Remains{}, map[string]bool{}
	for _, o := range objects {
		user, err := c.otherUser(ctx, o, objects)
		if err != nil {
			return nil, nil, err
		}
		if user != "" || isProtected(o) {
			reason := user + ", which is not the cluster's, uses it; delete it in the console once nothing does"
			if user == "" {
				reason = "it was made for a Service, and is protected against deletion"
			}
			remains.Kept, kept[o.ID] = append(remains.Kept, cloud.Kept{Kind: o.Kind, Name: o.Name, ID: o.ID, Reason: reason}), true
		}
	}
	isKept := func(o plan.Object) bool { return kept[o.ID] }
	for i, kind := range kinds {
		kinds[i].OnUnwanted = plan.Replace
		// Servers go before load balancers, or the cloud controller would make those again.
		if used := map[string]string{kindServer: kindBalancer, kindBalancer: kindCertificate}[kind.Name]; used != "" {
			kinds[i].Uses = append(slices.Clone(kind.Uses), used)
		}
		kinds[i].List = func(ctx context.Context) ([]plan.Object, error) {
			listed, err := kind.List(ctx)
			return slices.DeleteFunc(listed, isKept), err
		}
	}
	claimed, err := api.List[schema.Volume](ctx, c.api, volumes, url.Values{"label_selector": {spec.HetznerVolumeLabel + "=" + c.ClusterID}})
	if err != nil {
		return nil, nil, err
	}
	remains.Kept = append(remains.Kept, workloadVolumes(objects, claimed)...)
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

// isProtected is for Services' load balancers, which the cloud controller would keep too.
func isProtected(o plan.Object) bool {
	return strings.HasPrefix(o.Name, api.ServiceKeyPrefix) && bodyOf[schema.LoadBalancer](o).Protection.Delete
}

func owns(objects []plan.Object, collection string, number int64) bool {
	return slices.ContainsFunc(objects, func(o plan.Object) bool { return o.ID == idOf(collection, number) && !isProtected(o) })
}

// otherUser names something that depends on an object and is not the cluster's, or returns "".
func (c *cluster) otherUser(ctx context.Context, o plan.Object, objects []plan.Object) (string, error) {
	network := bodyOf[schema.Network](o)
	users := map[string][]int64{servers: slices.Concat(network.Servers, bodyOf[schema.PlacementGroup](o).Servers), balancers: network.LoadBalancers}
	for _, user := range bodyOf[schema.Certificate](o).UsedBy {
		users[balancers] = append(users[balancers], user.ID)
	}
	for _, holder := range []*int64{bodyOf[schema.Volume](o).Server, bodyOf[schema.PrimaryIP](o).AssigneeID} {
		if holder != nil {
			users[servers] = append(users[servers], *holder)
		}
	}
	for _, applied := range bodyOf[schema.Firewall](o).AppliedTo {
		if applied.Server != nil {
			users[servers] = append(users[servers], applied.Server.ID)
		} else if applied.LabelSelector != nil && !c.isOwnSelector(applied) {
			return "the selector " + applied.LabelSelector.Selector, nil
		}
	}
	for _, kind := range [][2]string{{kindServer, servers}, {kindBalancer, balancers}} {
		for _, number := range users[kind[1]] {
			if owns(objects, kind[1], number) {
				continue
			}
			// A server that is being deleted is in no list, and still holds its volume and addresses.
			if err := c.api.Read(ctx, fmt.Sprint(kind[1], "/", number), nil); !api.Is(err, api.NotFound) {
				return fmt.Sprint(kind[0], " ", number), err
			}
		}
	}
	return "", nil
}

// workloadVolumes returns those that the cluster's driver made, and the others on its servers that Slipway did not make.
func workloadVolumes(objects []plan.Object, claimed []schema.Volume) (kept []cloud.Kept) {
	for _, volume := range claimed {
		kept = append(kept, cloud.Kept{Kind: "volume", Name: volume.Name, ID: fmt.Sprint(volume.ID), Reason: "it holds the data of a workload"})
	}
	for _, o := range objects {
		for _, number := range bodyOf[schema.Server](o).Volumes {
			if !owns(objects, volumes, number) && !slices.ContainsFunc(claimed, func(v schema.Volume) bool { return v.ID == number }) {
				kept = append(kept, cloud.Kept{Kind: "volume", Name: fmt.Sprint(number), Reason: "it may hold a workload's data, and is only detached from " + o.Name})
			}
		}
	}
	return kept
}
