package addons

import (
	"maps"
	"slices"
	"strings"

	"github.com/slipway/slipway/internal/nodeapi"
)

// ControlPlaneTaint keeps workloads off a control-plane machine that is no worker.
const ControlPlaneTaint = nodeapi.ControlPlaneLabel + ":NoSchedule"

func repels(taint string) bool {
	return taint != ControlPlaneTaint && !strings.HasSuffix(taint, ":PreferNoSchedule")
}

// placement asks for two replicas on different nodes, or as many as can be placed.
func placement(taints map[string][]string) (replicas int, tolerations []object) {
	for _, own := range taints {
		if !slices.ContainsFunc(own, repels) {
			replicas++
		}
	}
	if replicas == 0 { // every node is tainted, and a cluster needs its DNS
		return min(len(taints), 2), toleratingAll(taints)
	}
	return min(replicas, 2), toleratingAll(nil)
}

// toleratingAll names the spec's taints one by one, so that a pod still leaves a node that is drained or lost.
func toleratingAll(taints map[string][]string) []object {
	tolerations := []object{
		{"key": "CriticalAddonsOnly", "operator": "Exists"},
		{"key": nodeapi.ControlPlaneLabel, "operator": "Exists"},
		{"key": "node.kubernetes.io/unreachable", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 30},
		{"key": "node.kubernetes.io/not-ready", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 30},
	}
	keys := map[string]bool{}
	for _, own := range taints {
		for _, taint := range own {
			if repels(taint) {
				keys[taint[:strings.IndexAny(taint, "=:")]] = true
			}
		}
	}
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		tolerations = append(tolerations, object{"key": key, "operator": "Exists"})
	}
	return tolerations
}
