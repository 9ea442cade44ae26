package lifecycle

import (
	"context"
	"errors"
	"fmt"

	"github.com/slipway/slipway/internal/backup"
	"github.com/slipway/slipway/internal/cloud"
)

// vacate makes sure that the cluster can do without the instances, and takes their work off them.
func (f *fleetRoll) vacate(ctx context.Context, view *fleetView, batch []instance) error {
	if f.Roll.CloudOnly {
		return nil
	}
	members := keepInstances(batch, func(i instance) bool { return i.isEtcd() })
	canSpare := func() error {
		for _, i := range members {
			if err := f.etcdCanSpareInstance(ctx, i.Name); err != nil {
				return fmt.Errorf("%w\n%s was not replaced; --cloudonly goes on without this check", err, i.Name)
			}
		}
		return nil
	}
	if err := canSpare(); err != nil {
		return err
	}
	if len(members) > 0 && !f.backedUp {
		if _, err := f.backUp(ctx, backup.BeforeRemoval); err != nil {
			return err
		}
		f.backedUp = true
	}
	if err := f.drainInstances(ctx, view, batch); err != nil {
		return err
	}
	// A drain can take long.
	if err := canSpare(); err != nil {
		return errors.Join(err, f.reopen(ctx, hostsOf(members)))
	}
	return nil
}

// drainInstances leaves out Nodes that are not Ready: no kubelet is there to end their pods.
func (a *application) drainInstances(ctx context.Context, view *fleetView, instances []instance) error {
	return a.drain(ctx, hostsOf(keepInstances(instances, view.isReady)))
}

// drainGroup empties a group that is about to be deleted.
func (a *application) drainGroup(ctx context.Context, group cloud.Group) error {
	view, err := a.viewFleet(ctx, !a.Roll.CloudOnly)
	if err != nil || a.Roll.CloudOnly {
		return err
	}
	nodes := keepInstances(view.in(group.Name), func(i instance) bool { return !i.isBastion() })
	if len(nodes) > 0 && len(view.silent) > 0 {
		return failed(ctx, "draining the group "+group.Name, view.silent)
	}
	return a.drainInstances(ctx, view, nodes)
}
