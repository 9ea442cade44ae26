package assets

import "context"

// StaticContainerd returns the static build of a selection's containerd, for machines whose glibc is
// not known beforehand. It is not found if a mirror lacks it, or if previous had that containerd without it.
func (s *Source) StaticContainerd(ctx context.Context, selection Selection, arch string, previous Selection) (asset Asset, found bool, err error) {
	usual, found := selection.Find(Containerd, arch)
	if !found {
		return Asset{}, false, nil
	}
	asset = Asset{Component: ContainerdStatic, Version: usual.Version, Arch: arch}
	r := resolver{source: s, previous: previous, index: &Index{}}
	if _, settled := r.recorded(usual); settled {
		asset.SHA256, found = r.recorded(asset)
		return asset, found, nil
	}
	if s.mirror != nil {
		if r.index, err = s.index(ctx); err != nil {
			return Asset{}, false, err
		}
		if _, listed := r.index.find(asset); !listed {
			return Asset{}, false, nil
		}
	}
	if asset.SHA256, err = r.hash(ctx, asset); err != nil {
		return Asset{}, false, r.report(err)
	}
	return asset, true, nil
}
