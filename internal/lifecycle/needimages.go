package lifecycle

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"sigs.k8s.io/yaml"

	"github.com/slipway/slipway/internal/addons"
	"github.com/slipway/slipway/internal/assets"
	"github.com/slipway/slipway/internal/nodeconfig"
	"github.com/slipway/slipway/internal/spec"
)

// NeededImage is an image that the cluster's spec has it run.
type NeededImage struct {
	// Canonical is its name upstream, and Download the name that nodes ask for.
	Canonical string `json:"canonical"`
	Download  string `json:"download"`
	// own says that Slipway chose it. The images that the user wrote are never renamed.
	own bool
}

// neededImages returns Slipway's images and then the user's, each sorted.
func neededImages(config spec.Config, cluster nodeconfig.Cluster) (images []NeededImage, err error) {
	own, err := ownImages(cluster)
	if err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(own)) {
		images = append(images, NeededImage{name, cluster.Image(name), true})
	}
	users, err := usersImages(config)
	for _, name := range slices.Sorted(maps.Keys(users)) {
		if !own[name] || cluster.Image(name) != name {
			images = append(images, NeededImage{name, name, false})
		}
	}
	return images, err
}

// ownImages returns upstream's names for pause and the add-ons' images.
func ownImages(cluster nodeconfig.Cluster) (map[string]bool, error) {
	cluster.Spec.Assets, cluster.Spec.Addons = spec.Assets{}, nil
	rendered, err := addons.Render(cluster, map[string][]string{"node": nil})
	if err != nil {
		return nil, err
	}
	found := map[string]bool{cluster.Software.Images[assets.Pause]: true}
	for _, content := range rendered.Objects {
		var object any
		if err = json.Unmarshal(content, &object); err == nil {
			err = collectImages(object, found)
		}
		if err != nil {
			return nil, fmt.Errorf("looking for the add-ons' images: %w", err)
		}
	}
	return found, nil
}

// usersImages returns those of the hooks and of spec.addons.
func usersImages(config spec.Config) (map[string]bool, error) {
	found, hooks := map[string]bool{}, slices.Clone(config.Cluster.Spec.Hooks)
	for _, group := range config.Groups {
		hooks = append(hooks, group.Spec.Hooks...)
	}
	for _, hook := range hooks {
		if hook.ExecContainer != nil && !hook.Disabled {
			found[hook.ExecContainer.Image] = true
		}
	}
	for i, addon := range config.Cluster.Spec.Addons {
		objects, err := addon.Objects()
		for _, object := range objects {
			err = cmp.Or(err, collectImages(object.Whole, found))
		}
		if err != nil {
			return nil, fmt.Errorf("spec.addons[%d]: %w", i, err)
		}
	}
	return found, nil
}

func collectImages(value any, found map[string]bool) error {
	list, _ := value.([]any)
	object, _ := value.(map[string]any)
	for key, member := range object {
		if containers, ok := member.([]any); ok && (key == "containers" || key == "initContainers") {
			for _, container := range containers {
				fields, _ := container.(map[string]any)
				if name, _ := fields["image"].(string); name != "" {
					found[name] = true
				}
			}
		}
		// The local-path provisioner makes pods from this text.
		if text, ok := member.(string); ok && key == addons.HelperPodKey {
			if err := yaml.Unmarshal([]byte(text), &member); err != nil {
				return fmt.Errorf("%s: %w", key, err)
			}
		}
		list = append(list, member)
	}
	for _, member := range list {
		if err := collectImages(member, found); err != nil {
			return err
		}
	}
	return nil
}
