package hetzner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	cloudprovider "k8s.io/cloud-provider"

	"github.com/slipway/slipway/internal/controller"
)

// routeTable keeps a route to each node's pods in the network. The library touches only those within the cluster's range.
type routeTable struct{ *cloud }

func (c *cloud) Routes() cloudprovider.Routes {
	if c.network == "" || !c.routes {
		return nil
	}
	return routeTable{c}
}

// ListRoutes is called every ten seconds, and so reads the network only every few minutes, or after a change.
func (t routeTable) ListRoutes(ctx context.Context, _ string) (routes []*cloudprovider.Route, err error) {
	network, err := t.privateNetwork(ctx)
	if err != nil {
		return nil, err
	}
	all, _, err := t.servers.Get(ctx, controller.Routine)
	nodes := t.cluster.Nodes()
	for _, entry := range network.Routes {
		route := controller.RouteTo(nodes, entry.Destination, entry.Gateway)
		// A Node shows its private address only once it is initialised, or never if its kubelet has another.
		for _, s := range all {
			if route.Blackhole && slices.Contains(s.Private, privateAddress{network.ID, entry.Gateway}) {
				if i := slices.IndexFunc(nodes, func(node *v1.Node) bool { return t.isNodeOf(node, s) }); i >= 0 {
					route.TargetNode, route.Blackhole = types.NodeName(nodes[i].Name), false
				}
			}
		}
		routes = append(routes, route)
	}
	return routes, err
}

func (t routeTable) isNodeOf(node *v1.Node, s server) bool {
	i, err := t.identify(node)
	return err == nil && i.source != inRobot && i.is(node, s.ID, s.Name)
}

func (t routeTable) CreateRoute(ctx context.Context, _, _ string, route *cloudprovider.Route) error {
	nodes := t.cluster.Nodes()
	i := slices.IndexFunc(nodes, func(node *v1.Node) bool { return node.Name == string(route.TargetNode) })
	if i < 0 {
		return fmt.Errorf("node %s is gone", route.TargetNode)
	}
	m, findErr := t.find(ctx, nodes[i], controller.Recent)
	network, err := t.privateNetwork(ctx)
	if err = cmp.Or(findErr, err); err != nil {
		return err
	}
	if m.cloud == nil {
		return errors.New("Hetzner routes to no dedicated server; use a pod network with an overlay, and --configure-cloud-routes=false")
	}
	for _, private := range m.cloud.Private {
		if private.Network == network.ID {
			return t.change(ctx, network, "add_route", route.DestinationCIDR, private.IP)
		}
	}
	return fmt.Errorf("server %s is not in the network %s; attach it", m.cloud.Name, network.Name)
}

func (t routeTable) DeleteRoute(ctx context.Context, _ string, route *cloudprovider.Route) error {
	network, err := t.privateNetwork(ctx)
	if err != nil {
		return err
	}
	return t.change(ctx, network, "delete_route", route.DestinationCIDR, route.Name)
}

func (t routeTable) change(ctx context.Context, network *schema.Network, action, destination, gateway string) error {
	defer t.routing.Hold()()
	defer t.networks.Forget()
	return t.api.Act(ctx, http.MethodPost, fmt.Sprint("networks/", network.ID, "/actions/", action), document{"destination": destination, "gateway": gateway})
}
