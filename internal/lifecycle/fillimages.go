package lifecycle

import (
	"context"
	"fmt"
	"io"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/slipway/slipway/internal/assets"
	"github.com/slipway/slipway/internal/assets/image"
	"github.com/slipway/slipway/internal/spec"
)

func (f *filling) copyImages(ctx context.Context) {
	places := f.cluster.Assets
	var left []string
	for _, needed := range f.Images {
		switch target := places.Relocate(needed.Canonical); {
		case places.ContainerRegistry != "" && target == needed.Canonical: // The spec names it in that registry.
		case places.ContainerRegistry != "" && needed.own:
			f.start(ctx, "image "+needed.Canonical+" to "+target, func() (bool, error) { return f.push(ctx, needed.Canonical, target) })
		case f.into == nil:
			left = append(left, needed.Canonical)
		default:
			for _, arch := range f.arches {
				if _, isFile := f.archiveOf(needed.Canonical, arch); !isFile {
					f.start(ctx, "image "+needed.Canonical+" for "+arch, func() (bool, error) { return f.store(ctx, needed, arch) })
				}
			}
		}
	}
	if len(left) > 0 {
		f.display.Warn("your own images keep their names, so they are not pushed; --to would store them as archives: %s", strings.Join(left, ", "))
	}
}

// archiveOf finds an image among the files that come from another mirror.
func (f *filling) archiveOf(name, arch string) (assets.Asset, bool) {
	full, err := image.ParseName(name)
	for _, asset := range f.software.Assets {
		if asset.Arch == arch && (asset.Image == name || err == nil && asset.Image == full.String()) {
			return asset, true
		}
	}
	return assets.Asset{}, false
}

// store pulls an image into the folder. One that is there stays, though its tag may have moved: clusters have recorded it.
func (f *filling) store(ctx context.Context, needed NeededImage, arch string) (copied bool, err error) {
	name, err := image.ParseName(needed.Canonical)
	if err != nil {
		return false, err
	}
	component := assets.ImageComponent(name.Path)
	// Clusters know these by their components: to choose a version, and to leave out an add-on that is off.
	known := []string{f.software.Images[assets.Pause], f.software.Images[assets.CoreDNS], assets.LocalPathImage, assets.MetricsServerImage}
	if needed.own && slices.Contains(known, needed.Canonical) {
		component = path.Base(name.Path)
	}
	asset := assets.ImageAsset(component, name.String(), name.Tag, arch)
	if has, err := f.into.Has(asset); has || err != nil {
		return false, err
	}
	pulled, err := registryClient(f.cluster).Pull(ctx, name, arch)
	if err != nil {
		return false, err
	}
	return true, f.into.Add(asset, func(w io.Writer) error { return image.Write(w, pulled) })
}

func (f *filling) push(ctx context.Context, canonical, target string) (copied bool, err error) {
	from, err := image.ParseName(canonical)
	if err != nil {
		return false, err
	}
	to, err := image.ParseName(target)
	if err != nil {
		return false, err
	}
	client := registryClient(f.cluster)
	if from.Digest != "" {
		return client.CopyWhole(ctx, from, to)
	}
	images := make([]image.Image, len(f.arches))
	for i, arch := range f.arches {
		asset, isFile := f.archiveOf(canonical, arch)
		if !isFile {
			if images[i], err = client.Pull(ctx, from, arch); err != nil {
				return false, fmt.Errorf("pulling it for %s: %w", arch, err)
			}
			continue
		}
		file, err := f.source.Fetch(ctx, asset)
		if err != nil {
			return false, err
		}
		archive, err := image.Open(ctx, file)
		if err != nil {
			return false, fmt.Errorf("its archive in %s: %w", f.source, err)
		}
		defer archive.Close()
		at := slices.IndexFunc(archive.Images, func(one image.Image) bool { return one.Name.String() == from.String() && one.RunsOn(arch) })
		if at < 0 {
			return false, fmt.Errorf("its archive in %s holds no image of that name for %s", f.source, arch)
		}
		images[i] = archive.Images[at]
	}
	return client.Push(ctx, to, images)
}

// registryClient does without TLS where the spec has the nodes do so.
func registryClient(cluster spec.ClusterSpec) (client image.Client) {
	for _, addresses := range cluster.Containerd.Mirrors() {
		for _, address := range addresses {
			if u, err := url.Parse(address); err == nil && u.Scheme == "http" {
				client.Plain = append(client.Plain, u.Host)
			}
		}
	}
	return client
}
