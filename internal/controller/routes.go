package controller

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apiserver/pkg/util/feature"
	cloudprovider "k8s.io/cloud-provider"
	"k8s.io/controller-manager/pkg/features"
)

// The library's loop asks for a feature gate, which only its own command line registers.
func init() {
	utilruntime.Must(features.SetupCurrentKubernetesSpecificFeatureGates(feature.DefaultMutableFeatureGate))
}

// routes passes each call to the cloud of the newest settings.
type routes struct{ connection *connection }

func (r routes) current() (cloudprovider.Routes, error) {
	cloud, err := r.connection.cloud()
	if err != nil {
		return nil, err
	}
	if cloud.Routes() == nil {
		return nil, errors.New("the settings no longer ask for routes")
	}
	return cloud.Routes(), nil
}

func (r routes) absent() bool {
	_, err := r.current()
	return err != nil
}

func (r routes) ListRoutes(ctx context.Context, cluster string) ([]*cloudprovider.Route, error) {
	current, err := r.current()
	if err != nil {
		return nil, err
	}
	return current.ListRoutes(ctx, cluster)
}

func (r routes) CreateRoute(ctx context.Context, cluster, hint string, route *cloudprovider.Route) error {
	current, err := r.current()
	if err != nil {
		return err
	}
	return current.CreateRoute(ctx, cluster, hint, route)
}

func (r routes) DeleteRoute(ctx context.Context, cluster string, route *cloudprovider.Route) error {
	current, err := r.current()
	if err != nil {
		return err
	}
	return current.DeleteRoute(ctx, cluster, route)
}

func parseRanges(text string) (ranges []*net.IPNet, err error) {
	for _, item := range SplitList(text) {
		_, network, err := net.ParseCIDR(item)
		if err != nil {
			return nil, fmt.Errorf("--cluster-cidr: %q is not a range such as 10.244.0.0/16", item)
		}
		ranges = append(ranges, network)
	}
	return ranges, nil
}

// RouteTo describes a route of the cloud's to the library. One whose gateway is no Node's leads nowhere.
func RouteTo(nodes []*v1.Node, destination, gateway string) *cloudprovider.Route {
	route := &cloudprovider.Route{Name: gateway, DestinationCIDR: destination, Blackhole: true}
	for _, node := range nodes {
		if slices.ContainsFunc(node.Status.Addresses, func(a v1.NodeAddress) bool { return a.Address == gateway }) {
			route.TargetNode, route.Blackhole = types.NodeName(node.Name), false
		}
	}
	return route
}
