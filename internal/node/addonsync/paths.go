package addonsync

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/slipway/slipway/internal/kubeapi"
	"github.com/slipway/slipway/internal/nodeapi"
)

type servedKind struct {
	Name, Kind string
	Namespaced bool
}

// pathOf asks the API server where a user's object belongs. One without a namespace goes to default, as with kubectl.
func (r *round) pathOf(ctx context.Context, i item) (string, error) {
	if i.addon() != nodeapi.UsersAddon {
		return kubeapi.ObjectPath(i.whole)
	}
	path := "/api/" + i.APIVersion
	if strings.Contains(i.APIVersion, "/") {
		path = "/apis/" + i.APIVersion
	}
	if _, asked := r.kinds[path]; !asked {
		var list struct{ Resources []servedKind }
		if err := r.api.Get(ctx, path, &list); err != nil && !kubeapi.IsNotFound(err) {
			return "", err
		}
		if r.kinds == nil {
			r.kinds = map[string][]servedKind{}
		}
		r.kinds[path] = list.Resources
	}
	for _, served := range r.kinds[path] {
		if served.Kind != i.Kind || strings.Contains(served.Name, "/") {
			continue
		}
		if served.Namespaced {
			path += "/namespaces/" + cmp.Or(i.Metadata.Namespace, "default")
		}
		return path + "/" + served.Name + "/" + i.Metadata.Name, nil
	}
	return "", fmt.Errorf("the API has no kind %s in %s, and no CustomResourceDefinition has added it", i.Kind, i.APIVersion)
}

// identity is a path without its version, since all versions of an object are one object.
func identity(path string) string {
	parts := strings.Split(path, "/")
	version := 2
	if strings.HasPrefix(path, "/apis/") {
		version = 3
	}
	return strings.Join(slices.Delete(parts, min(version, len(parts)), min(version+1, len(parts))), "/")
}

func isOfKeptKind(path string) bool {
	parts := strings.Split(path, "/")
	return len(parts) > 1 && slices.ContainsFunc(nodeapi.KeptKinds, func(kind string) bool { return strings.ToLower(kind)+"s" == parts[len(parts)-2] })
}

// prune removes what the last round had and this one has not, unless someone has since made it their own.
// What it cannot settle stays in the record, for the next round.
func (r *round) prune(ctx context.Context) {
	wanted := map[string]bool{}
	for _, path := range r.paths {
		wanted[identity(path)] = true
	}
	for _, path := range slices.Backward(slices.Concat(r.before, r.begun)) {
		if wanted[identity(path)] || isOfKeptKind(path) {
			continue
		}
		if r.unsure {
			r.paths = append(r.paths, path)
			continue
		}
		_, ours, err := r.look(ctx, path)
		if ours {
			err = r.api.Delete(ctx, path)
		}
		if err != nil {
			r.paths = append(r.paths, path)
			r.note(nodeapi.AddonProblem{Object: path, Cause: "removing it: " + err.Error()}, err)
		}
	}
}
