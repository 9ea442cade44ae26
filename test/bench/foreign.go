//go:build linux

package main

import (
	"context"
	"errors"
	"os"
	"strings"
)

// buildWithKubeadm gives the end-to-end tests a cluster that Slipway has not touched, and whose kubelets wait for a cloud controller.
// Each host is NAME,ADDRESS,SSH-ADDRESS, and the first is the control plane. The kubeconfig goes into the home's .kube.
func buildWithKubeadm(ctx context.Context, home string, hosts []string) error {
	t := &trial{home: home}
	for i, text := range hosts {
		parts := strings.Split(text, ",")
		if len(parts) != 3 {
			return errors.New("each host is NAME,ADDRESS,SSH-ADDRESS")
		}
		t.hosts = append(t.hosts, host{Number: i + 1, Name: parts[0], Address: parts[1], login: parts[2], ControlPlane: i == 0, External: true})
	}
	images, err := os.MkdirTemp(os.Getenv("LAB_DIR"), "images")
	if err != nil {
		return err
	}
	defer os.RemoveAll(images)
	if err := packImages(ctx, images); err != nil {
		return err
	}
	k, err := newKubeadm(ctx, t, images)
	if err == nil {
		err = k.prepare(ctx, newVersion)
	}
	if err != nil {
		return err
	}
	return k.install(ctx, newVersion)
}
