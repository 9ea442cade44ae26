package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/slipway/slipway/internal/pki"
	"github.com/slipway/slipway/internal/spec"
	"github.com/slipway/slipway/internal/state"
)

// Stored returns the entry of a cluster that Slipway manages.
func (o Operator) Stored(ctx context.Context, name string) (*state.Entry, error) {
	entry, err := o.Store.Load(ctx, name)
	if errors.Is(err, state.ErrNotFound) {
		return nil, o.notFound(name)
	}
	return entry, err
}

// StoredSpec returns a cluster's spec, also if kOps manages it. Then the entry is nil.
func (o Operator) StoredSpec(ctx context.Context, name string) (spec.Config, *state.Entry, error) {
	entry, err := o.Stored(ctx, name)
	if err == nil {
		return entry.Config, entry, nil
	} else if !errors.Is(err, state.ErrKops) {
		return spec.Config{}, nil, err
	}
	documents, err := o.Store.LoadKops(ctx, name)
	if err != nil {
		return spec.Config{}, nil, err
	}
	var manifests []spec.Manifest
	for _, document := range documents {
		manifests = append(manifests, spec.Manifest{Name: document.Location, Text: string(document.Data)})
	}
	loaded, err := spec.ParseManifests(manifests...)
	return loaded.Config, nil, err
}

// StoreSpec stores what change makes of a cluster's spec, which is nil if the store lacks
// the cluster. It touches no machine.
func (o Operator) StoreSpec(ctx context.Context, name, operation string, change func(*spec.Config) (spec.Config, error)) error {
	_, r, err := o.open(ctx, name, operation)
	if err != nil {
		return err
	}
	defer r.close()
	var stored *spec.Config
	if r.entry != nil {
		stored = new(r.entry.Config)
	}
	config, err := change(stored)
	if err != nil || r.entry != nil && same(r.entry.Config, config) {
		return err
	}
	if r.entry == nil {
		keys, err := pki.NewKeys(time.Now())
		if err != nil {
			return err
		}
		r.entry = state.NewEntry(config, keys, time.Now())
		return r.save()
	}
	next := &application{run: r, config: config}
	next.config.SetDefaults()
	next.keepOlderMeaning()
	if err := next.refuseUnsafeSpec(); err != nil {
		return err
	}
	r.entry.Config = config
	r.entry.Generation++
	return r.save()
}

// Register stores the spec of a new cluster. Storing the same spec again is no
// error, so that a command that was interrupted can be repeated.
func (o Operator) Register(ctx context.Context, config spec.Config) error {
	return o.StoreSpec(ctx, config.Name(), "create cluster", func(stored *spec.Config) (spec.Config, error) {
		return config, o.refuseOtherSpec(stored, config)
	})
}

func (o Operator) refuseOtherSpec(stored *spec.Config, config spec.Config) error {
	if stored != nil && !same(*stored, config) {
		return fmt.Errorf("cluster %s exists in %s with another spec; change it with `slipway edit cluster --name %[1]s`, or choose another name", config.Name(), o.Store)
	}
	return nil
}

// register is Register within a run that goes on to build the cluster, and so takes the lock once.
func (a *application) register(config spec.Config) error {
	if a.entry != nil {
		return a.refuseOtherSpec(&a.entry.Config, config)
	}
	a.config = config
	if err := a.newEntry(); err != nil {
		return err
	}
	return a.save()
}

// ReviseSpec is StoreSpec for a cluster that must be in the store.
func (o Operator) ReviseSpec(ctx context.Context, name, operation string, change func(spec.Config) (spec.Config, error)) error {
	return o.StoreSpec(ctx, name, operation, func(stored *spec.Config) (spec.Config, error) {
		if stored == nil {
			return spec.Config{}, o.notFound(name)
		}
		return change(*stored)
	})
}

// ClustersWith returns the stored clusters that have one of the hosts, by the same name and way in.
func ClustersWith(ctx context.Context, store *state.Store, hosts []spec.Host) (names []string, err error) {
	key := func(h spec.Host) string {
		return fmt.Sprint(h.Name, " ", strings.ToLower(h.Address), " ", cmp.Or(h.SSH.Port, 22), " ", cmp.Or(h.SSH.Bastion, &spec.Bastion{}).Address)
	}
	wanted := map[string]bool{}
	for _, h := range hosts {
		wanted[key(h)] = true
	}
	return clustersWhere(ctx, store, func(entry *state.Entry) bool {
		return slices.ContainsFunc(entry.Config.Hosts(), func(h spec.Host) bool { return wanted[key(h)] })
	})
}

// Started returns the stored clusters that Slipway has started. None is an error.
func (o Operator) Started(ctx context.Context) ([]string, error) {
	names, err := clustersWhere(ctx, o.Store, func(entry *state.Entry) bool { return entry.Status.Started })
	if err == nil && len(names) == 0 {
		err = fmt.Errorf("no cluster in %s has been started by Slipway; `slipway get clusters` lists what is there", o.Store)
	}
	return names, err
}

func clustersWhere(ctx context.Context, store *state.Store, wanted func(*state.Entry) bool) (names []string, err error) {
	all, err := store.List(ctx)
	for _, name := range all {
		switch entry, err := store.Load(ctx, name); {
		case errors.Is(err, state.ErrKops):
		case err != nil:
			return nil, err
		case wanted(entry):
			names = append(names, name)
		}
	}
	return names, err
}
