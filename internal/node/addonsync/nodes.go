package addonsync

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/slipway/slipway/internal/kubeapi"
	"github.com/slipway/slipway/internal/nodeapi"
)

type object = map[string]any

// complete parses the objects, and adds what follows from the Nodes.
func (r *round) complete(ctx context.Context, objects []json.RawMessage) (items []item, err error) {
	nodes, _, err := kubeapi.List[kubeapi.Node](ctx, r.api, kubeapi.Nodes, "")
	if err != nil {
		return nil, err
	}
	for _, content := range objects {
		i, err := parse(content)
		if err != nil {
			return nil, err
		}
		made, err := fromNodes(i, nodes)
		if err != nil {
			return nil, fmt.Errorf("completing %s: %w", i, err)
		}
		items = append(items, made...)
	}
	return items, nil
}

func fromNodes(i item, nodes []kubeapi.Node) (items []item, err error) {
	var made []object
	if i.addon() == nodeapi.UsersAddon {
		return []item{i}, nil
	} else if share, ok := i.Metadata.Annotations[nodeapi.NodesPerReplicaAnnotation].(string); ok {
		made, err = scaled(i, share, nodes)
	} else if wanted, ok := i.Metadata.Annotations[nodeapi.EndpointsAnnotation].(string); ok {
		items = []item{i}
		made, err = endpointSlices(i, endpoints(wanted, nodes))
	} else {
		return []item{i}, nil
	}
	for _, o := range made {
		content, _ := json.Marshal(o) // It came from JSON.
		parsed, _ := parse(content)
		items = append(items, parsed)
	}
	return items, err
}

// scaled adds a replica only where a node could take it.
func scaled(deployment item, share string, nodes []kubeapi.Node) ([]object, error) {
	var whole object
	perReplica, err := strconv.Atoi(share)
	if err := cmp.Or(err, json.Unmarshal(deployment.whole, &whole)); err != nil {
		return nil, err
	}
	free := 0
	for _, node := range nodes {
		repels := slices.ContainsFunc(node.Spec.Taints, func(t kubeapi.Taint) bool {
			return t.Key != nodeapi.ControlPlaneLabel && t.Effect != "PreferNoSchedule"
		})
		if !repels && !node.Spec.Unschedulable {
			free++
		}
	}
	if spec, ok := whole["spec"].(object); ok && perReplica > 0 {
		least, _ := spec["replicas"].(float64)
		spec["replicas"] = max(int(least), min((len(nodes)+perReplica-1)/perReplica, free))
	}
	return []object{whole}, nil
}

func endpoints(wanted string, nodes []kubeapi.Node) (found []object) {
	names := map[netip.Addr]string{}
	chosen := map[netip.Addr]bool{}
	words := strings.Split(wanted, ",")
	for _, node := range nodes {
		address, err := netip.ParseAddr(node.Metadata.Labels[nodeapi.PeerAddressLabel])
		if err != nil {
			address = node.InternalIP()
		}
		_, inControlPlane := node.Metadata.Labels[nodeapi.ControlPlaneLabel]
		if names[address] = node.Metadata.Name; slices.Contains(words, nodeapi.AllNodes) || inControlPlane && slices.Contains(words, nodeapi.ControlPlaneNodes) {
			chosen[address] = true
		}
	}
	for _, word := range words {
		if address, err := netip.ParseAddr(word); err == nil {
			chosen[address] = true
		}
	}
	delete(chosen, netip.Addr{})
	for _, address := range slices.SortedFunc(maps.Keys(chosen), netip.Addr.Compare) {
		// Always ready: a scrape that fails is how monitoring learns of a machine that is down.
		endpoint := object{"addresses": []netip.Addr{address}, "conditions": object{"ready": true}}
		if name := names[address]; name != "" {
			endpoint["nodeName"] = name
		}
		found = append(found, endpoint)
	}
	return found
}

func endpointSlices(service item, all []object) (made []object, err error) {
	const endpointsPerSlice = 500
	var whole struct{ Spec struct{ Ports []object } }
	if err := json.Unmarshal(service.whole, &whole); err != nil {
		return nil, err
	}
	labels := maps.Clone(service.Metadata.Labels)
	labels["kubernetes.io/service-name"], labels["endpointslice.kubernetes.io/managed-by"] = service.Metadata.Name, "slipway"
	for part := range slices.Chunk(all, endpointsPerSlice) {
		made = append(made, object{
			"apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice", "addressType": "IPv4", "ports": whole.Spec.Ports, "endpoints": part,
			"metadata": object{"namespace": service.Metadata.Namespace, "name": fmt.Sprint(service.Metadata.Name, "-", len(made)+1), "labels": labels},
		})
	}
	return made, nil
}
