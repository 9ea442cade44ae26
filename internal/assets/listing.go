package assets

import (
	"cmp"
	"context"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/slipway/slipway/internal/version"
)

// IsOwn reports whether a component is one of Slipway's programs.
func IsOwn(component string) bool { return component == Agent || component == CloudController }

// OwnAsset describes one of Slipway's programs without its hash, which only Source.Own knows.
func OwnAsset(component, arch string) Asset {
	return Asset{Component: component, Version: bareVersion(version.String()), Arch: arch}
}

// ImageComponent returns a component for an image that is known only by its name. It differs
// from all that Slipway asks for, and has the form by which nodes know their old archives.
func ImageComponent(repository string) string {
	words := strings.FieldsFunc(path.Base(repository), func(r rune) bool { return r < 'a' || r > 'z' })
	return strings.Join(append([]string{"image"}, words...), "-")
}

// ImageAsset describes the archive of an image that is yet to be made. The tag may be empty.
func ImageAsset(component, name, tag, arch string) Asset {
	version := bareVersion(cmp.Or(tag, "0"))
	if !digits.MatchString(version[:1]) {
		version = "0-" + version
	}
	return Asset{Component: component, Version: version, Arch: arch, Image: name}
}

// UpstreamURL returns where upstream publishes one of the selection's files, or "" if that may be another build.
func (s Selection) UpstreamURL(asset Asset) string {
	if _, pin, _ := Pinned(asset.Component, asset.Version, asset.Arch); s.Custom && pin != asset.SHA256 && asset.Arch != AnyArch {
		return ""
	}
	address, _ := upstreamURLs(asset.Component, asset.Version, asset.Arch)
	return address
}

// WithArchives adds to a selection the mirror's image archives for its architectures. Resolve
// leaves out those that are newer than a cluster whose software is settled.
func (s *Source) WithArchives(ctx context.Context, selection Selection) (Selection, error) {
	if s.mirror == nil {
		return selection, nil
	}
	index, err := s.index(ctx)
	if err != nil {
		return selection, err
	}
	all := slices.Clone(selection.Assets)
	for _, file := range index.Files {
		needed := slices.ContainsFunc(all, func(a Asset) bool { return a.Arch == file.Arch })
		if file.Image != "" && needed && !slices.ContainsFunc(all, func(a Asset) bool { return identity(a) == identity(file.Asset) }) {
			all = append(all, file.Asset)
		}
	}
	slices.SortFunc(all, compareAssets)
	selection.Assets = all
	return selection, nil
}

// IsFolder reports whether the source is the mirror in that folder.
func (s *Source) IsFolder(folder string) bool {
	return s.mirror != nil && folder != "" && s.mirror.folder == folder
}

// IsMirror reports whether the source is a mirror, and not upstream.
func (s *Source) IsMirror() bool { return s.mirror != nil }

// Upstream returns a source that uses no mirror, whatever MirrorVariable says.
func Upstream(report func(message string)) *Source {
	s := NewSource("", report)
	s.mirror = nil
	return s
}

func compareAssets(a, b Asset) int {
	return cmp.Or(cmp.Compare(a.Component, b.Component), cmp.Compare(a.Arch, b.Arch), compareVersions(a.Version, b.Version), cmp.Compare(a.Image, b.Image))
}

// Location returns where the source has a file, without credentials, or "" if it lacks it.
func (s *Source) Location(ctx context.Context, selection Selection, asset Asset) (string, error) {
	if s.mirror == nil {
		return selection.UpstreamURL(asset), nil
	}
	index, err := s.index(ctx)
	if err != nil {
		return "", err
	}
	switch file, listed := index.find(asset); {
	case !listed:
		return "", nil
	case s.mirror.url != nil:
		return printable(s.mirror.address(file.Path)), nil
	default:
		return filepath.Join(s.mirror.folder, file.Path), nil
	}
}
