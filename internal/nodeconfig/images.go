package nodeconfig

import (
	"path"
	"slices"
	"strings"

	"github.com/slipway/slipway/internal/assets"
	"github.com/slipway/slipway/internal/spec"
)

// Image returns the name under which nodes find one of the cluster's own images. One that a mirror brings as an archive keeps its name.
func (c Cluster) Image(name string) string {
	if slices.ContainsFunc(c.Software.Assets, func(a assets.Asset) bool { return a.Image == name }) {
		return name
	}
	return c.Spec.Assets.Relocate(name)
}

// OwnBuild returns the image that a custom mirror has in place of a pinned one, or else the pinned one.
func (c Cluster) OwnBuild(pinned string) string {
	image := pinned
	for _, asset := range c.Software.Assets {
		if asset.Image == pinned {
			return pinned
		}
		if c.Software.Custom && asset.Image != "" && asset.Component == imageComponent(pinned) {
			image = asset.Image
		}
	}
	return image
}

func imageComponent(image string) string {
	name, _, _ := strings.Cut(path.Base(image), ":")
	return name
}

// loadsImage reports whether nodes get an archive. They get all but those of add-ons that are off.
func loadsImage(cluster spec.ClusterSpec, asset assets.Asset) bool {
	return asset.Image != "" && !slices.Contains(UnusedImages(cluster), asset.Component)
}

// UnusedImages returns the components of the images of add-ons that are off, and that a cluster can switch on.
func UnusedImages(cluster spec.ClusterSpec) (components []string) {
	if !cluster.HasLocalPath() {
		components = append(components, imageComponent(assets.LocalPathImage))
	}
	if !cluster.MetricsServer.Enabled {
		components = append(components, imageComponent(assets.MetricsServerImage))
	}
	return components
}
