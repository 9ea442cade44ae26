package assets

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/slipway/slipway/internal/spec"
)

// Need is a component that some machine of that architecture runs.
type Need struct{ Component, Arch string }

// Resolve chooses the version and hash of every need, and the images. What previous
// has decided stands unless the spec says otherwise; if that settles everything,
// neither the mirror nor upstream is asked.
func (s *Source) Resolve(ctx context.Context, cluster spec.ClusterSpec, needs []Need, previous Selection) (Selection, error) {
	needs = slices.DeleteFunc(slices.Clone(needs), func(need Need) bool { return need.Component == Agent })
	slices.SortFunc(needs, func(a, b Need) int {
		return cmp.Or(cmp.Compare(a.Component, b.Component), cmp.Compare(a.Arch, b.Arch))
	})
	r := resolver{source: s, cluster: cluster, needs: slices.Compact(needs), previous: previous, index: &Index{}}
	r.cluster.KubernetesVersion = bareVersion(cluster.KubernetesVersion)
	if s.mirror != nil && !r.settled() {
		var err error
		if r.index, err = s.index(ctx); err != nil {
			return Selection{}, err
		}
	}

	selection := Selection{Assets: make([]Asset, len(r.needs)), Images: map[string]string{}}
	faults := make([]error, len(r.needs))
	var group errgroup.Group
	group.SetLimit(2 * parallelDownloads)
	for i, need := range r.needs {
		group.Go(func() error {
			asset := &selection.Assets[i]
			*asset = r.wanted(need)
			asset.SHA256, faults[i] = r.hash(ctx, *asset)
			return nil
		})
	}
	_ = group.Wait() // the errors are in faults
	if ctx.Err() != nil {
		return Selection{}, context.Cause(ctx)
	}
	archives := r.imageArchives()
	for _, component := range []string{CoreDNS, Pause} {
		selection.Images[component] = r.image(component, archives)
		faults = append(faults, r.checkImage(selection.Images[component], archives))
	}
	if err := errors.Join(faults...); err != nil {
		return Selection{}, r.report(err)
	}

	selection.Assets = append(selection.Assets, archives...)
	slices.SortFunc(selection.Assets, compareAssets)
	for _, asset := range selection.Assets {
		if _, kept := r.recorded(asset); kept && previous.Custom || !kept && r.index.Custom {
			selection.Custom = true
		}
	}
	return selection, nil
}

type resolver struct {
	source   *Source
	cluster  spec.ClusterSpec
	needs    []Need
	previous Selection
	index    *Index // empty without a mirror, or when previous settles everything
}

func (r *resolver) settled() bool {
	return r.previous.Images[Pause] != "" && r.previous.Images[CoreDNS] != "" &&
		!slices.ContainsFunc(r.needs, func(need Need) bool {
			_, kept := r.recorded(r.wanted(need))
			return !kept
		})
}

// recorded returns the hash that the previous selection has for an asset.
func (r *resolver) recorded(wanted Asset) (string, bool) {
	for _, asset := range r.previous.Assets {
		if identity(asset) == identity(wanted) {
			return asset.SHA256, true
		}
	}
	return "", false
}

// family names the components that share one version.
func family(component string) string {
	if component == ContainerdStatic {
		return Containerd
	}
	return component
}

func (r *resolver) wanted(need Need) Asset {
	return Asset{Component: need.Component, Version: r.version(family(need.Component)), Arch: need.Arch}
}

func (r *resolver) version(component string) string {
	if version := r.specVersion(component); version != "" || isKubernetes(component) {
		return bareVersion(version)
	}
	for _, asset := range r.previous.Assets {
		if family(asset.Component) == component {
			return asset.Version
		}
	}
	standard := DefaultVersion(component, r.cluster.KubernetesVersion)
	if !r.index.Custom {
		return standard
	}
	return r.bestInMirror(standard, slices.DeleteFunc(slices.Clone(r.needs), func(need Need) bool {
		return family(need.Component) != component
	}))
}

// bestInMirror returns standard, unless the mirror meets all needs only with other
// versions. Then it returns the newest of those.
func (r *resolver) bestInMirror(standard string, needs []Need) string {
	var common []string
	for _, need := range needs {
		switch versions := r.index.versions(need); {
		case len(versions) == 0: // reported as missing, whatever the version
		case common == nil:
			common = versions
		default:
			common = slices.DeleteFunc(common, func(version string) bool { return !slices.Contains(versions, version) })
		}
	}
	if len(common) == 0 || slices.Contains(common, standard) {
		return standard
	}
	return common[len(common)-1]
}

func (r *resolver) specVersion(component string) string {
	switch {
	case isKubernetes(component):
		return r.cluster.KubernetesVersion
	case component == Containerd:
		return r.cluster.Containerd.Version
	case component == Runc:
		return r.cluster.Containerd.Runc.Version
	case component == CNIPlugins && r.cluster.Networking.Builtin != nil:
		return r.cluster.Networking.Builtin.CNIVersion
	case component == Etcd:
		return r.cluster.MainEtcd().Version
	}
	return ""
}

func (r *resolver) hash(ctx context.Context, asset Asset) (string, error) {
	if !plainWord.MatchString(asset.Version) || !plainWord.MatchString(asset.Arch) {
		return "", fmt.Errorf("%s: version %q for architecture %q is not valid", asset.Component, asset.Version, asset.Arch)
	}
	if hash, kept := r.recorded(asset); kept {
		return hash, nil
	}
	_, pin, pinned := Pinned(asset.Component, asset.Version, asset.Arch)
	if r.source.mirror == nil {
		if pinned {
			return pin, nil
		}
		return r.source.publishedHash(ctx, asset)
	}
	file, listed := r.index.find(asset)
	if !listed {
		return "", r.index.lacks(asset)
	}
	if pinned && pin != file.SHA256 && !r.index.Custom {
		return "", fmt.Errorf(`%s has sha256 %s in the mirror, but upstream's is %s; if it is your own build, set "custom": true in %s`, describe(asset), file.SHA256, pin, indexName)
	}
	return file.SHA256, nil
}

func (s *Source) publishedHash(ctx context.Context, asset Asset) (string, error) {
	file, checksums := upstreamURLs(asset.Component, asset.Version, asset.Arch)
	address, err := url.Parse(checksums)
	if err != nil || file == "" {
		return "", fmt.Errorf("%s has no upstream", describe(asset))
	}
	document, err := s.web.document(ctx, address)
	if errors.Is(err, statusError(http.StatusNotFound)) {
		return "", fmt.Errorf("%s is not among upstream's releases: %w", describe(asset), err)
	} else if err != nil {
		return "", fmt.Errorf("%s: reading its checksum from %w", describe(asset), err)
	}
	hash, found := findChecksum(string(document), path.Base(file))
	if !found {
		return "", fmt.Errorf("%s: %s has no checksum for %s", describe(asset), checksums, path.Base(file))
	}
	return hash, nil
}

func (r *resolver) report(faults error) error {
	next := "check the versions in the spec and the network, or name a mirror in " + MirrorVariable
	if r.source.mirror != nil {
		next = "add the files to the mirror, or choose versions that it has"
	}
	return fmt.Errorf("cannot get all software from %s:\n  %s\n%s", r.source, strings.ReplaceAll(faults.Error(), "\n", "\n  "), next)
}
