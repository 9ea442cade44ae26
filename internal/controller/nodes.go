package controller

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	cloudprovider "k8s.io/cloud-provider"
	cloudapi "k8s.io/cloud-provider/api"

	"github.com/slipway/slipway/internal/nodeapi"
)

// managedPatience is how long a Node that can do without the cloud waits for it.
const managedPatience = 10 * time.Second

// instances describes Nodes to the library's loop, which initialises them and refreshes their addresses.
type instances struct {
	// The calls for gone and stopped servers are never made: upkeep takes the place of that loop.
	cloudprovider.InstancesV2
	connection *connection
	events     *events
}

func hasTaint(node *v1.Node, key string) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(t v1.Taint) bool { return t.Key == key })
}

func uninitialized(node *v1.Node) bool { return hasTaint(node, cloudapi.TaintExternalCloudProvider) }

// InstanceMetadata leaves a Node alone by returning nil while it is tainted, and no addresses after that.
func (i *instances) InstanceMetadata(ctx context.Context, node *v1.Node) (*cloudprovider.InstanceMetadata, error) {
	isNew := uninitialized(node)
	if !isNew && node.Spec.ProviderID == "" {
		return &cloudprovider.InstanceMetadata{}, nil // Its kubelet keeps its addresses.
	}
	selfMade := i.connection.cluster.Managed && node.Spec.ProviderID != ""
	if selfMade && isNew {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, managedPatience, fmt.Errorf("gave up after %s", managedPatience))
		defer cancel()
	}
	metadata, err := i.describe(ctx, node, isNew)
	switch {
	case err == nil:
		return metadata, nil
	case errors.Is(err, ErrUnseen) && selfMade:
		return ownWord(node), nil
	case errors.Is(err, ErrForeign), errors.Is(err, ErrExcluded), errors.Is(err, ErrUnseen) && !isNew:
		if isNew {
			return nil, nil
		}
		return &cloudprovider.InstanceMetadata{}, nil
	case selfMade && isNew:
		i.events.warn(node, "CloudUnavailable", "The node starts with what its kubelet knows, since %v", err)
		return ownWord(node), nil
	case isNew:
		i.events.warn(node, "InitializationFailed", "The node stays tainted as uninitialized: %v", err)
	default:
		i.events.warn(node, "AddressRefreshFailed", "The node keeps its addresses: %v", err)
	}
	return nil, err
}

func (i *instances) describe(ctx context.Context, node *v1.Node, isNew bool) (*cloudprovider.InstanceMetadata, error) {
	cloud, err := i.connection.cloud()
	if err != nil {
		return nil, err
	}
	freshness := Routine
	if isNew {
		freshness = Recent
	}
	server, err := cloud.Server(ctx, node, freshness)
	var addresses []v1.NodeAddress
	if err == nil {
		addresses, err = addressesOf(node, server)
	}
	// The list may be older than the server, or than its addresses.
	if isNew && (errors.As(err, new(*Absent)) || server.ProviderID != "" && err != nil) {
		if server, err = cloud.Server(ctx, node, Exact); err == nil {
			addresses, err = addressesOf(node, server)
		}
	}
	if errors.As(err, new(*Absent)) && node.Spec.ProviderID == "" {
		err = fmt.Errorf("%w; a node without a provider ID must have its server's name", err)
	}
	return &cloudprovider.InstanceMetadata{
		ProviderID: server.ProviderID, InstanceType: server.Type, Region: server.Region, Zone: server.Zone, NodeAddresses: addresses, AdditionalLabels: server.Labels,
	}, err
}

// addressesOf keeps the kubelet's --node-ip as an InternalIP, by which API servers reach it.
func addressesOf(node *v1.Node, server Server) ([]v1.NodeAddress, error) {
	addresses, known := slices.Clone(server.Addresses), slices.Clone(server.Others)
	for _, a := range addresses {
		if a.Type != v1.NodeHostName {
			known = append(known, a.Address)
		}
	}
	for _, given := range SplitList(node.Annotations[cloudapi.AnnotationAlphaProvidedIPAddr]) {
		if !server.AnyAddress && !slices.Contains(known, given) {
			return nil, fmt.Errorf("its kubelet has --node-ip=%s, and its server has only %s; correct that flag", given, strings.Join(known, ", "))
		}
		if own := (v1.NodeAddress{Type: v1.NodeInternalIP, Address: given}); !slices.Contains(addresses, own) {
			addresses = append(addresses, own)
		}
	}
	return addresses, nil
}

// ownWord describes a Node by what Slipway has told its kubelet.
func ownWord(node *v1.Node) *cloudprovider.InstanceMetadata {
	server := Server{AnyAddress: true}
	if public, err := netip.ParseAddr(node.Labels[nodeapi.PublicAddressLabel]); err == nil {
		server.Addresses = []v1.NodeAddress{{Type: v1.NodeExternalIP, Address: public.String()}}
	} else if external := NodeAddress(node, v1.NodeExternalIP, v1.IPv4Protocol); external != "" {
		server.Addresses = []v1.NodeAddress{{Type: v1.NodeExternalIP, Address: external}}
	}
	addresses, _ := addressesOf(node, server) // Any address will do.
	return &cloudprovider.InstanceMetadata{
		ProviderID: node.Spec.ProviderID, NodeAddresses: addresses,
		InstanceType: node.Labels[v1.LabelInstanceTypeStable], Region: node.Labels[v1.LabelTopologyRegion], Zone: node.Labels[v1.LabelTopologyZone],
	}
}
