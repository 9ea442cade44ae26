//go:build linux

package main

import (
	"context"
	"fmt"
	"os"
	"slices"

	"github.com/slipway/slipway/internal/assets"
	"github.com/slipway/slipway/internal/nodeconfig"
	"github.com/slipway/slipway/internal/spec"
)

// Each script reads a file from its input.
const (
	writeProgram = `mkdir -p "${1%/*}"; cat >"$1"; chmod +x "$1"`
	unpack       = `mkdir -p "$1"; tar -xz -C "$1"`
	loadImage    = `ctr -n k8s.io images import -`
)

func programDir(version string) string { return "/opt/kubernetes/" + version }

// prepare does what kubeadm's packages and `kubeadm config images pull` would.
func (k *kubeadm) prepare(ctx context.Context, version string) error {
	first := !k.prepared
	k.prepared = true
	return onEach(ctx, k.trial.hosts, func(ctx context.Context, h host) error {
		if first {
			if err := k.installRuntime(ctx, h, version); err != nil {
				return err
			}
		}
		if err := k.copyPrograms(ctx, h, version); err != nil {
			return err
		}
		images := []string{imageFile(k.images, assets.KubeProxy, "v"+version)}
		if h.ControlPlane {
			images = append(images, imageFile(k.images, assets.Etcd, k.etcdVersion))
			for _, program := range controlPlanePrograms {
				images = append(images, imageFile(k.images, program, "v"+version))
			}
		}
		return k.loadImages(ctx, h, images)
	})
}

func (k *kubeadm) installRuntime(ctx context.Context, h host, version string) error {
	for _, part := range []struct{ component, script, place string }{
		{assets.Containerd, unpack, "/usr/local"},
		{assets.CNIPlugins, unpack, "/opt/cni/bin"},
		{assets.Runc, writeProgram, "/usr/local/bin/runc"},
	} {
		file, err := k.mirror.find(part.component, "")
		if err != nil {
			return err
		}
		if err := k.send(ctx, h, file.Path, part.script, part.place); err != nil {
			return err
		}
	}
	pause, err := k.mirror.find(assets.Pause, "")
	if err != nil {
		return err
	}
	if err := k.runTemplate(ctx, h, "runtime.sh", values{"Pause": pause.Image, "Programs": programDir(version)}); err != nil {
		return err
	}
	var images []string
	unused := nodeconfig.UnusedImages(spec.ClusterSpec{}.WithoutDefaultAddons())
	for _, file := range k.mirror {
		if file.Image != "" && !slices.Contains(unused, file.Component) {
			images = append(images, file.Path)
		}
	}
	return k.loadImages(ctx, h, images)
}

func (k *kubeadm) copyPrograms(ctx context.Context, h host, version string) error {
	kubelet, err := k.mirror.find(assets.Kubelet, version)
	if err != nil {
		return err
	}
	if err := k.send(ctx, h, kubelet.Path, writeProgram, programDir(version)+"/kubelet"); err != nil {
		return err
	}
	program, err := findKubeadm(version)
	if err != nil {
		return err
	}
	return k.send(ctx, h, program, writeProgram, programDir(version)+"/kubeadm")
}

func (k *kubeadm) loadImages(ctx context.Context, h host, paths []string) error {
	for _, path := range paths {
		if err := k.send(ctx, h, path, loadImage); err != nil {
			return err
		}
	}
	return nil
}

// send runs a script with a file as its input.
func (k *kubeadm) send(ctx context.Context, h host, path, script string, args ...string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if _, err := k.run(ctx, h, file, script, args...); err != nil {
		return fmt.Errorf("sending %s: %w", path, err)
	}
	return nil
}

func (k *kubeadm) build(ctx context.Context, version string) error {
	if err := k.prepare(ctx, version); err != nil {
		return err
	}
	return k.install(ctx, version)
}
