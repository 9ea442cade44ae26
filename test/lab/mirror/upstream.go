package main

import (
	"context"
	"fmt"
	"os"
	"path"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/slipway/slipway/internal/assets"
	"github.com/slipway/slipway/internal/spec"
)

// addUpstream adds what a cluster of this version of Kubernetes would download.
func (m *mirror) addUpstream(kubernetes string) error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Hour)
	defer cancel()
	var needs []assets.Need
	for _, component := range append([]string{assets.Etcd, assets.Containerd, assets.Runc, assets.CNIPlugins}, kubernetesPrograms...) {
		needs = append(needs, assets.Need{Component: component, Arch: runtime.GOARCH})
	}
	upstream := assets.NewSource("", func(message string) { fmt.Fprintln(os.Stderr, message) })
	selection, err := upstream.Resolve(ctx, spec.ClusterSpec{KubernetesVersion: kubernetes}, needs, assets.Selection{})
	if err != nil {
		return err
	}
	for _, asset := range selection.Assets {
		if m.has(asset.Component, asset.Version) {
			continue
		}
		fetched, err := upstream.Fetch(ctx, asset)
		if err != nil {
			return err
		}
		if err := m.add(asset, asset.Component, func(path string) error { return os.Link(fetched, path) }); err != nil {
			return err
		}
		if asset.Component == assets.Kubectl && kubernetes == spec.DefaultKubernetesVersion {
			if err := m.addTool(assets.Kubectl, fetched); err != nil {
				return err
			}
		}
	}
	var images []assets.Asset
	for component, image := range selection.Images {
		images = append(images, assets.Asset{Component: component, Version: assets.DefaultVersion(component, kubernetes), Image: image})
	}
	for _, image := range []string{assets.LocalPathImage, assets.BusyboxImage, assets.MetricsServerImage} {
		component, tag, _ := strings.Cut(path.Base(image), ":")
		images = append(images, assets.Asset{Component: component, Version: strings.TrimPrefix(tag, "v"), Image: image})
	}
	for _, asset := range images {
		if m.has(asset.Component, asset.Version) {
			continue
		}
		if err := m.pull(ctx, asset); err != nil {
			return fmt.Errorf("pulling %s: %w", asset.Image, err)
		}
	}
	return nil
}

func (m *mirror) has(component, version string) bool {
	return slices.ContainsFunc(m.index.Files, func(file assets.IndexFile) bool {
		return file.Component == component && file.Version == version
	})
}

func (m *mirror) pull(ctx context.Context, asset assets.Asset) error {
	reference, err := name.ParseReference(asset.Image)
	if err != nil {
		return err
	}
	image, err := remote.Image(reference, remote.WithContext(ctx), remote.WithPlatform(v1.Platform{OS: "linux", Architecture: runtime.GOARCH}))
	if err != nil {
		return err
	}
	return m.addImage(asset, image)
}
