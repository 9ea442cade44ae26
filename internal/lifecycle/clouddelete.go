package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/slipway/slipway/internal/cloud"
	"github.com/slipway/slipway/internal/plan"
	"github.com/slipway/slipway/internal/state"
)

// deleteFromCloud deletes all that carries the cluster's ID. It needs SSH only for existing machines, and to save a backup if it can.
func (r *run) deleteFromCloud(ctx context.Context, d *Deletion, options DeleteOptions) error {
	known := &r.entry.Status.Cloud
	if known.Project == "" {
		// The project is stored before anything is created.
		return r.resetExisting(ctx, d, options.Execute)
	}
	// The stored spec may have been edited into one that was never built.
	request, err := r.cloudRequest(*r.entry.Status.Begun)
	if err == nil {
		err = r.signIn(ctx, r.entry.Config)
	}
	if err != nil {
		return err
	}
	r.Display.Step("Reading the cloud")
	remains, err := r.cloud.provider.Remains(ctx, request)
	if err != nil {
		return err
	}
	known.Servers = slices.DeleteFunc(known.Servers, func(s state.Server) bool {
		return !slices.ContainsFunc(remains.Deleted, func(c plan.Change) bool { return c.ID == s.ID })
	})
	if !options.DeleteBackups {
		if err := r.rescueBackup(ctx, d, options); err != nil {
			return err
		}
	}
	// A machine that does not answer must not keep the servers running, and costing.
	unreset := r.resetExisting(ctx, d, options.Execute)
	if options.Execute {
		r.Display.Step("Deleting %s from the cloud", count(len(remains.Deleted), "resource"))
		if remains, err = r.destroy(ctx, request); err != nil {
			return fmt.Errorf("%w\nCluster %s stays in %s until the cloud has nothing left of it; run the same command again", err, r.name, r.Store)
		}
		// A restore may then build the cluster anywhere.
		if *known = (state.Cloud{}); unreset != nil {
			return errors.Join(fmt.Errorf("the cloud's resources are deleted, but %w", unreset), r.save())
		}
	}
	d.describe(remains)
	return unreset
}

func (r *run) rescueBackup(ctx context.Context, d *Deletion, options DeleteOptions) error {
	r.patient = not(everyHost)
	defer r.disconnect()
	if err := r.observeMembers(ctx, func(h *host) bool { return h.isControlPlane() && h.wasStarted() }); err != nil {
		return err
	}
	unreached := r.where(func(h *host) bool { return h.down != nil && r.knownServer(h.Name).ID != "" })
	if len(unreached) > 0 && len(r.where((*host).hasSession)) == 0 {
		r.Display.Warn("the backups on %s go with their servers, since SSH does not reach them: %s", names(unreached), unreached[0].down.Cause)
	}
	return r.keepNewestBackup(ctx, d, options)
}

// destroy looks again afterwards: without the state, nobody would find what is left.
func (r *run) destroy(ctx context.Context, request cloud.Request) (*cloud.Remains, error) {
	done, err := r.cloud.provider.Destroy(ctx, request, r.Display)
	if err != nil {
		return nil, err
	}
	left, err := r.cloud.provider.Remains(ctx, request)
	if err == nil && len(left.Deleted) > 0 {
		err = fmt.Errorf("the cloud still has %s, among them %s", count(len(left.Deleted), "resource"), left.Deleted[0].Key)
	}
	return done, err
}
