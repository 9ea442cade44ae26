//go:build linux

package main

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"k8s.io/client-go/rest"

	"github.com/slipway/slipway/internal/pki"
	"github.com/slipway/slipway/internal/state"
	"github.com/slipway/slipway/internal/wait"
)

const clusterName = "bench"

// slipway runs the command line on an inventory, with every setting at its default, but for local-path volumes, which kubeadm lacks.
type slipway struct {
	trial            *trial
	inventory, store string
}

func newSlipway(t *trial) (*slipway, error) {
	s := &slipway{trial: t, inventory: filepath.Join(t.home, "hosts.ini"), store: filepath.Join(t.home, "state")}
	inventory, err := render("hosts.ini", t.hosts)
	if err != nil {
		return nil, err
	}
	return s, os.WriteFile(s.inventory, []byte(inventory+"\n[all:vars]\nlocal_path_provisioner_enabled=false\n"), 0o600)
}

func (s *slipway) apply(ctx context.Context, version string, more ...string) error {
	return s.trial.operate(ctx, "slipway", append([]string{
		"apply", "-i", s.inventory, "--name", clusterName, "--state", s.store,
		"-u", "root", "--private-key", os.Getenv("LAB_SSH_KEY"), "-e", "kube_version=v" + version, "--yes",
	}, more...)...)
}

func (s *slipway) prepare(ctx context.Context, version string) error {
	return s.apply(ctx, version, "--prepare-only")
}

func (s *slipway) install(ctx context.Context, version string) error { return s.apply(ctx, version) }

func (s *slipway) build(ctx context.Context, version string) error { return s.apply(ctx, version) }

func (s *slipway) upgrade(ctx context.Context, version string) error { return s.apply(ctx, version) }

// addDNS has nothing to do: apply does not return before DNS is there.
func (s *slipway) addDNS(context.Context) error { return nil }

// credential uses the keys as soon as they are stored, since apply writes a kubeconfig only at its end.
func (s *slipway) credential(ctx context.Context) (rest.TLSClientConfig, error) {
	store, err := state.Open(s.store)
	if err != nil {
		return rest.TLSClientConfig{}, err
	}
	entry, err := store.Load(ctx, clusterName)
	for errors.Is(err, state.ErrNotFound) && wait.Sleep(ctx, pollPause) {
		entry, err = store.Load(ctx, clusterName)
	}
	if err != nil {
		return rest.TLSClientConfig{}, err
	}
	pair, err := entry.Keys.Issue(pki.Admin(clusterName), time.Now(), trialLimit)
	return rest.TLSClientConfig{
		CAData: []byte(entry.Keys.Bundle(pki.KubernetesCA)), CertData: []byte(pair.Certificate), KeyData: []byte(pair.Key),
	}, err
}
