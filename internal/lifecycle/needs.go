package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"

	"github.com/slipway/slipway/internal/addons"
	"github.com/slipway/slipway/internal/assets"
	"github.com/slipway/slipway/internal/machine"
	"github.com/slipway/slipway/internal/nodeconfig"
	"github.com/slipway/slipway/internal/spec"
	"github.com/slipway/slipway/internal/state"
)

// NeedsOptions say whose needs Needs is to find.
type NeedsOptions struct {
	Name string
	// Config is defaulted and valid. Nil means the stored one.
	Config *spec.Config
	// Arches replace the architectures that the cluster is known to have.
	Arches []string
	// Copy says that a mirror is to be filled, and To names its folder in place of the spec.
	Copy bool
	To   string
}

// Needs is all that a cluster takes from outside. The keys canonical, download and sha are kOps's.
type Needs struct {
	Files  []NeededFile  `json:"files"`
	Images []NeededImage `json:"images"`

	cluster  spec.ClusterSpec
	arches   []string
	source   *assets.Source
	software assets.Selection
	// folder is empty unless one is to be filled.
	folder string
}

// NeededFile is a program, a manifest or a mirror's image archive.
type NeededFile struct {
	Component string `json:"component"`
	Version   string `json:"version"`
	Arch      string `json:"arch"`
	// SHA256 is empty for Slipway's own programs, which may be yet to be built.
	SHA256 string `json:"sha,omitempty"`
	Image  string `json:"image,omitempty"`
	// Canonical is upstream's address, and Download the place that it is read from. Either may be unknown.
	Canonical string `json:"canonical,omitempty"`
	Download  string `json:"download,omitempty"`
}

func (f NeededFile) asset() assets.Asset {
	return assets.Asset{Component: f.Component, Version: f.Version, Arch: f.Arch, SHA256: f.SHA256, Image: f.Image}
}

// Needs lists a cluster's files and images. It contacts no machine and no cloud.
func (o Operator) Needs(ctx context.Context, options NeedsOptions) (*Needs, error) {
	r, config, err := o.openForNeeds(ctx, options)
	if err != nil {
		return nil, err
	}
	n := &Needs{cluster: config.Cluster.Spec}
	n.cluster.KubernetesVersion = r.kubernetesVersion(n.cluster)
	if options.Copy {
		if n.folder, err = folderToFill(n.cluster, options.To); err != nil {
			return nil, err
		}
	}
	programs := r.neededPrograms(n.cluster, options.Arches)
	for _, need := range programs {
		n.arches = append(n.arches, need.Arch)
	}
	slices.Sort(n.arches)
	n.arches = slices.Compact(n.arches)

	report := func(message string) { r.Display.Step("%s", message) }
	if n.source = assets.NewSource(mirrorOf(n.cluster), report); n.source.IsFolder(n.folder) {
		n.source = assets.Upstream(report)
	}
	previous := r.softwareToKeep(n.cluster)
	manifests, err := n.resolve(ctx, programs, previous)
	// The spec's mirror may be the very one that this command helps to make.
	if err != nil && ctx.Err() == nil && n.source.IsMirror() && os.Getenv(assets.MirrorVariable) == "" {
		r.Display.Warn("turning to upstream, since the spec's mirror does not serve this cluster: %v", err)
		n.source = assets.Upstream(report)
		manifests, err = n.resolve(ctx, programs, previous)
	}
	if err != nil {
		return nil, err
	}
	if err := n.listFiles(ctx); err != nil {
		return nil, err
	}
	n.Images, err = neededImages(config, nodeconfig.Cluster{Name: r.name, Spec: n.cluster, Software: n.software, Manifests: manifests})
	return n, err
}

// openForNeeds reads the entry also beside a file, because a running cluster keeps the versions that it has.
func (o Operator) openForNeeds(ctx context.Context, options NeedsOptions) (r *run, config spec.Config, err error) {
	r = &run{Operator: o, name: options.Name}
	if options.Config == nil {
		config, r.entry, err = o.StoredSpec(ctx, options.Name)
	} else if config = *options.Config; options.Name != "" {
		if r.entry, err = o.Store.Load(ctx, options.Name); errors.Is(err, state.ErrNotFound) || errors.Is(err, state.ErrKops) {
			err = nil
		}
	}
	if err != nil {
		return nil, config, err
	}
	r.entry = cmp.Or(r.entry, &state.Entry{})
	config.SetDefaults()
	return r, config, nil
}

// neededPrograms takes every role for an architecture that is given, since nothing says which machines have it.
func (r *run) neededPrograms(cluster spec.ClusterSpec, arches []string) (needs []assets.Need) {
	if len(arches) == 0 {
		for _, asset := range r.entry.Status.Software.Assets {
			if asset.Image == "" && !assets.IsOwn(asset.Component) {
				needs = append(needs, assets.Need{Component: asset.Component, Arch: asset.Arch})
			}
		}
	}
	switch {
	case len(needs) > 0:
		return needs
	case len(arches) > 0:
	case cluster.CloudProvider == spec.CloudLocal:
		arches = []string{runtime.GOARCH}
	default:
		r.Display.Step("Assuming that the machines are amd64; --arch names others")
		arches = []string{"amd64"}
	}
	var machines []machine.Machine
	for _, arch := range arches {
		machines = append(machines, machine.Machine{Roles: []spec.Role{spec.RoleControlPlane, spec.RoleEtcd, spec.RoleWorker}, Traits: machine.Traits{Arch: arch}})
	}
	return needsOf(machines)
}

// resolve settles the software, and returns the add-ons' manifests.
func (n *Needs) resolve(ctx context.Context, programs []assets.Need, previous assets.Selection) (manifests map[string][]byte, err error) {
	if n.software, err = n.source.Resolve(ctx, n.cluster, programs, previous); err != nil {
		return nil, err
	}
	for _, arch := range n.arches {
		if _, has := n.software.Find(assets.ContainerdStatic, arch); has {
			continue
		}
		// Only a machine can tell whether its glibc is too old for the usual build.
		static, found, err := n.source.StaticContainerd(ctx, n.software, arch, assets.Selection{})
		if err != nil {
			return nil, err
		} else if found {
			n.software.Assets = append(n.software.Assets, static)
		}
	}
	if n.software, err = n.source.WithArchives(ctx, n.software); err != nil {
		return nil, err
	}
	return n.source.Manifests(ctx, addons.Manifests(n.cluster))
}

func (n *Needs) listFiles(ctx context.Context) error {
	unused := nodeconfig.UnusedImages(n.cluster)
	all := slices.DeleteFunc(slices.Clone(n.software.Assets), func(a assets.Asset) bool { return slices.Contains(unused, a.Component) })
	for _, component := range addons.Manifests(n.cluster) {
		all = append(all, assets.PinnedManifest(component))
	}
	for _, arch := range n.arches {
		all = append(all, assets.OwnAsset(assets.Agent, arch))
		if _, controls := n.software.Find(assets.KubeAPIServer, arch); controls && nodeconfig.HasCloudController(n.cluster) {
			all = append(all, assets.OwnAsset(assets.CloudController, arch))
		}
	}
	for _, a := range all {
		place, err := n.source.Location(ctx, n.software, a)
		if err != nil {
			return fmt.Errorf("looking for %s: %w", a.Component, err)
		}
		n.Files = append(n.Files, NeededFile{
			Component: a.Component, Version: a.Version, Arch: a.Arch, SHA256: a.SHA256, Image: a.Image, Canonical: n.software.UpstreamURL(a), Download: place,
		})
	}
	return nil
}
