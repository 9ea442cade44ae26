package addons

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/slipway/slipway/internal/nodeapi"
	"github.com/slipway/slipway/internal/spec"
)

// usersObjects returns those of spec.addons as they were written, but for Slipway's labels.
func usersObjects(cluster spec.ClusterSpec, own []object) (objects []object, err error) {
	for i, addon := range cluster.Addons {
		written, err := addon.Objects()
		if err != nil {
			return nil, fmt.Errorf("spec.addons[%d]: %w", i, err)
		}
		for _, o := range written {
			if slices.ContainsFunc(own, func(item object) bool {
				metadata := child(item, "metadata")
				return item["kind"] == o.Kind && metadata["name"] == o.Name && (metadata["namespace"] == nil || metadata["namespace"] == o.Namespace)
			}) {
				return nil, fmt.Errorf("spec.addons[%d]: %s %s is one of Slipway's own; remove it from the manifest, or switch off the add-on that has it", i, o.Kind, o.Name)
			}
			// What `kubectl get -o yaml` adds would tie the object to the cluster that it came from.
			for _, key := range []string{"uid", "resourceVersion", "creationTimestamp", "generation", "managedFields", "selfLink"} {
				delete(child(o.Whole, "metadata"), key)
			}
			label(o.Whole, nodeapi.ManagedByLabel, "slipway")
			label(o.Whole, nodeapi.OptionalLabel, nodeapi.UsersAddon)
			objects = append(objects, o.Whole)
		}
	}
	first := func(item object) int {
		return -slices.Index([]any{"CustomResourceDefinition", "Namespace"}, item["kind"])
	}
	slices.SortStableFunc(objects, func(a, b object) int { return cmp.Compare(first(a), first(b)) })
	return objects, nil
}
