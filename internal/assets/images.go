package assets

import (
	"errors"
	"fmt"
	"slices"
)

// Images of add-ons that a custom mirror may replace, with an archive whose component is the last part of the name.
const (
	LocalPathImage     = "docker.io/rancher/local-path-provisioner:v0.0.37"
	BusyboxImage       = "docker.io/library/busybox:1.37.0"
	MetricsServerImage = "registry.k8s.io/metrics-server/metrics-server:v0.8.1"
	KubeRouterImage    = "docker.io/cloudnativelabs/kube-router:v2.11.1"
)

func (r *resolver) arches() []string {
	var arches []string
	for _, need := range r.needs {
		arches = append(arches, need.Arch)
	}
	slices.Sort(arches)
	return slices.Compact(arches)
}

// imageArchives returns the previous selection's archives and the mirror's new
// ones, for the needed architectures.
func (r *resolver) imageArchives() []Asset {
	candidates := slices.Clone(r.previous.Assets)
	for _, file := range r.index.Files {
		candidates = append(candidates, file.Asset)
	}
	var archives []Asset
	arches, taken := r.arches(), map[Asset]bool{}
	for _, asset := range candidates {
		if asset.Image != "" && slices.Contains(arches, asset.Arch) && !taken[identity(asset)] {
			taken[identity(asset)] = true
			archives = append(archives, asset)
		}
	}
	return archives
}

// image returns the name under which nodes run Pause or CoreDNS.
func (r *resolver) image(component string, archives []Asset) string {
	if image := r.previous.Images[component]; image != "" {
		return image
	}
	var needs []Need
	for _, arch := range r.arches() {
		needs = append(needs, Need{component, arch})
	}
	version := r.bestInMirror(DefaultVersion(component, r.cluster.KubernetesVersion), needs)
	image := upstreamImage(component, version)
	for _, archive := range archives {
		if archive.Component != component {
			continue
		}
		if image = archive.Image; archive.Version == version {
			break
		}
	}
	return image
}

// checkImage refuses an image that only some architectures get as an archive: the
// others would try a registry, which a site with a mirror may not reach.
func (r *resolver) checkImage(image string, archives []Asset) error {
	var faults []error
	arches := r.arches()
	for _, arch := range arches {
		wanted := Asset{Image: image, Arch: arch}
		if !slices.ContainsFunc(archives, func(archive Asset) bool { return identity(archive) == wanted }) {
			faults = append(faults, fmt.Errorf("%s is missing, though other architectures get it from a mirror", describe(wanted)))
		}
	}
	if len(faults) == len(arches) {
		return nil
	}
	return errors.Join(faults...)
}
