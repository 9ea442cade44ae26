package openstack

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	cloudprovider "k8s.io/cloud-provider"

	"github.com/slipway/slipway/internal/controller"
)

// routeTable keeps a route to each node's pods in a router. The library touches only those within the cluster's range.
type routeTable struct{ *cloud }

func (c *cloud) Routes() cloudprovider.Routes {
	if c.routerID == "" {
		return nil
	}
	return routeTable{c}
}

func (t routeTable) ListRoutes(ctx context.Context, _ string) (routes []*cloudprovider.Route, err error) {
	r, err := get[router](ctx, t.cloud, routers, t.routerID)
	nodes := t.cluster.Nodes()
	for _, entry := range r.Routes {
		routes = append(routes, controller.RouteTo(nodes, entry.Destination, entry.Gateway))
	}
	return routes, err
}

// CreateRoute lets the port use the range first: a route that is listed is never made again.
func (t routeTable) CreateRoute(ctx context.Context, _, _ string, wanted *cloudprovider.Route) error {
	p, err := t.portOf(ctx, wanted)
	if p == nil {
		return cmp.Or(err, fmt.Errorf("node %s has no port in this project", wanted.TargetNode))
	}
	if err := t.setPair(ctx, *p, wanted.DestinationCIDR, true); err != nil {
		return err
	}
	return t.setRoute(ctx, route{wanted.DestinationCIDR, p.member}, true)
}

func (t routeTable) DeleteRoute(ctx context.Context, _ string, old *cloudprovider.Route) error {
	p, err := t.portOf(ctx, old)
	if p != nil {
		err = t.setPair(ctx, *p, old.DestinationCIDR, false)
	}
	if err != nil {
		return err
	}
	return t.setRoute(ctx, route{old.DestinationCIDR, old.Name}, false)
}

func (t routeTable) portOf(ctx context.Context, r *cloudprovider.Route) (*nodePort, error) {
	nodes := those(t.cluster.Nodes(), func(node *v1.Node) bool { return node.Name == string(r.TargetNode) })
	found, err := t.portsOf(ctx, nodes, controller.FamilyOf(r.DestinationCIDR))
	return first(found, func(nodePort) bool { return true }), err
}

func (t routeTable) setPair(ctx context.Context, p nodePort, pods string, has bool) error {
	return t.changePort(ctx, p.ID, func(p port) fields {
		others := append([]fields{}, those(p.Pairs, func(pair fields) bool { return pair["ip_address"] != pods })...)
		switch {
		case !p.isFiltered() || has == (len(others) < len(p.Pairs)):
			return nil
		case has:
			others = append(others, fields{"ip_address": pods})
		}
		return fields{"allowed_address_pairs": others}
	})
}

func (t routeTable) setRoute(ctx context.Context, entry route, has bool) error {
	defer t.routing.Hold()()
	return t.revise(ctx, routers, t.routerID, func() (int, fields, error) {
		r, err := get[router](ctx, t.cloud, routers, t.routerID)
		if slices.Contains(r.Routes, entry) == has {
			return 0, nil, err
		}
		all := append([]route{}, those(r.Routes, func(other route) bool { return other != entry })...)
		if has {
			all = append(all, entry)
		}
		return r.Revision, fields{"routes": all}, err
	})
}
