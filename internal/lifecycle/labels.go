package lifecycle

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/slipway/slipway/internal/kubeapi"
	"github.com/slipway/slipway/internal/nodeapi"
	"github.com/slipway/slipway/internal/problem"
	"github.com/slipway/slipway/internal/spec"
)

// These annotations list the labels and taints that came from the spec. Only those
// are ever removed from a Node.
const (
	labelsAnnotation = "slipway/labels"
	taintsAnnotation = "slipway/taints"
)

// labels returns the labels that the host's Node must have. A kubelet may not set most of them itself.
func (h *host) labels() map[string]string {
	labels := h.machine.Server.Labels()
	if h.isControlPlane() {
		labels[nodeapi.ControlPlaneLabel] = ""
	}
	if h.machine.Has(spec.RoleWorker) {
		labels["node-role.kubernetes.io/node"] = ""
	}
	maps.Copy(labels, h.NodeLabels)
	return labels
}

// nodePatch returns the merge patch that gives a Node its labels and taints, and the
// same in words. The patch is nil if the Node has them.
func nodePatch(node kubeapi.Node, labels map[string]string, taints []string) (patch map[string]any, changes []string) {
	labelPatch := map[string]any{}
	for key := range strings.FieldsSeq(node.Metadata.Annotations[labelsAnnotation]) {
		_, wanted := labels[key]
		if _, has := node.Metadata.Labels[key]; has && !wanted {
			labelPatch[key], changes = nil, append(changes, "remove the label "+key)
		}
	}
	keys := slices.Sorted(maps.Keys(labels))
	for _, key := range keys {
		if value, has := node.Metadata.Labels[key]; !has || value != labels[key] {
			labelPatch[key], changes = labels[key], append(changes, "set the label "+key+"="+labels[key])
		}
	}

	nodeTaints := slices.Clone(node.Spec.Taints)
	remove := func(taint kubeapi.Taint) bool {
		before := len(nodeTaints)
		nodeTaints = slices.DeleteFunc(nodeTaints, func(t kubeapi.Taint) bool { return t.Key == taint.Key && t.Effect == taint.Effect })
		return len(nodeTaints) < before
	}
	for text := range strings.FieldsSeq(node.Metadata.Annotations[taintsAnnotation]) {
		if !slices.Contains(taints, text) && remove(kubeapi.ParseTaint(text)) {
			changes = append(changes, "remove the taint "+text)
		}
	}
	for _, text := range taints {
		taint := kubeapi.ParseTaint(text)
		if !slices.ContainsFunc(nodeTaints, func(t kubeapi.Taint) bool { t.TimeAdded = ""; return t == taint }) {
			remove(taint)
			nodeTaints, changes = append(nodeTaints, taint), append(changes, "set the taint "+text)
		}
	}

	annotations := map[string]any{}
	for key, value := range map[string]string{labelsAnnotation: strings.Join(keys, " "), taintsAnnotation: strings.Join(taints, " ")} {
		if node.Metadata.Annotations[key] != value {
			annotations[key] = nilIfEmpty(value)
		}
	}
	if len(changes)+len(annotations) == 0 {
		return nil, nil
	}
	metadata := map[string]any{"labels": labelPatch, "annotations": annotations}
	patch = map[string]any{"metadata": metadata}
	if !slices.Equal(nodeTaints, node.Spec.Taints) {
		// The list is replaced whole, so it must still be the one that was read.
		metadata["resourceVersion"], patch["spec"] = node.Metadata.ResourceVersion, map[string]any{"taints": nodeTaints}
	}
	return patch, changes
}

func nilIfEmpty(text string) any {
	if text == "" {
		return nil
	}
	return text
}

// nodesReady labels the hosts' Nodes as they appear, and reports those that are not Ready.
func (r *run) nodesReady(hosts []*host) check {
	return r.withAPI(func(ctx context.Context, api *kubeapi.Client) (problem.List, error) {
		nodes, err := listNodes(ctx, api)
		if err != nil {
			return nil, err
		}
		return survey(filter(hosts, (*host).isNode), func(h *host) problem.List {
			if node, registered := nodes[h.Name]; registered {
				if patch, _ := nodePatch(node, h.labels(), h.taints()); patch != nil {
					if err := api.Merge(ctx, kubeapi.Nodes+"/"+h.Name, patch); err != nil {
						return h.fault("node", err, "check the host's labels and taints")
					}
				}
			}
			return blameNetworkPod(ctx, api, h, nodeProblems(h, nodes))
		}), nil
	})
}
