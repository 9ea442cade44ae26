package lifecycle

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"time"

	"github.com/slipway/slipway/internal/backup"
	"github.com/slipway/slipway/internal/problem"
	"github.com/slipway/slipway/internal/pull"
)

// restoreFleet asks the control plane to restore a backup. Once all members have prepared
// it, they finish by themselves, whatever becomes of this run.
func (a *application) restoreFleet(ctx context.Context) (err error) {
	if a.Config == nil && a.entry.Status.Begun != nil {
		// Edits that were never built are left for later.
		a.config = *a.entry.Status.Begun
	}
	if _, a.desired.Spec.KubernetesVersion, err = a.fleetVersions(ctx); err != nil {
		return err
	}
	a.preview.KubernetesVersion = a.desired.Spec.KubernetesVersion
	if err := a.chooseBackup(ctx); err != nil {
		return err
	}
	if a.Execute {
		// Before any volume is made: a backup in the store is what keeps blank ones from starting a cluster.
		if err := a.storeChosenBackup(ctx); err != nil {
			return err
		}
	}
	if !a.underTerraform() || a.TerraformFolder != "" {
		if err := a.updateFleet(ctx); err != nil || a.TerraformFolder != "" {
			return err
		}
	}
	if !a.Execute {
		return nil
	}
	if err := inTurn(ctx, a.awaitVolumes, a.backUpBeforeRestore, a.requestRestore); err != nil {
		return err
	}
	return a.awaitFleet(ctx)
}

// storeChosenBackup puts the backup where the control plane can read it.
func (a *application) storeChosenBackup(ctx context.Context) error {
	chosen := a.restore.backup
	if slices.Contains(chosen.Places, stateStorePlace) && a.readBack(ctx, chosen.ID) == nil {
		return nil
	}
	content := func(context.Context) (io.ReadCloser, error) {
		return io.NopCloser(io.NewSectionReader(a.restore.file, 0, 1<<62)), nil
	}
	header, err := backup.Read(io.NewSectionReader(a.restore.file, 0, 1<<62), io.Discard)
	if err != nil {
		return err
	}
	id := backup.ID{Created: header.Created, Kind: backup.Manual, Host: "copy", ClusterID: header.ClusterID}
	a.restore.backup, err = a.keepNew(ctx, id, content)
	return err
}

// awaitVolumes fails early where only Terraform can make what a restore would wait for.
func (a *application) awaitVolumes(ctx context.Context) error {
	if _, err := a.viewBuiltFleet(ctx, false); err != nil || !a.underTerraform() {
		return err
	}
	// An agent takes a moment to see a volume that was just made.
	const limit = 30 * time.Second
	err := a.await(ctx, "etcd's volumes", limit, nil, a.withFleet(false, func(ctx context.Context, view *fleetView) problem.List {
		_, found := a.instanceProblems(ctx, view, view.controlPlane())
		return slices.DeleteFunc(found, func(p problem.Problem) bool { return p.Component != pull.NoVolume })
	}))
	if err != nil {
		return fmt.Errorf("%w\nNothing was changed; run the same command again after `terraform apply`", err)
	}
	return nil
}

func (a *application) backUpBeforeRestore(ctx context.Context) error {
	record, err := a.quorumRecord(ctx)
	if err != nil || record.EtcdID == "" {
		return err
	}
	reports, err := a.rollCall(ctx)
	if err != nil || len(voters(reports)) == 0 {
		return err
	}
	a.backUpForSafety(ctx)
	return context.Cause(ctx)
}

// quorumRecord returns an empty one if there is surely none.
func (r *run) quorumRecord(ctx context.Context) (record pull.Quorum, err error) {
	if err = r.readObject(ctx, pull.Records, pull.QuorumName, &record); errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return record, err
}

func (a *application) requestRestore(ctx context.Context) error {
	var live pull.Live
	if err := a.readObject(ctx, pull.Current, pull.LiveName, &live); err != nil {
		return fmt.Errorf("reading which members etcd has: %w; run %s", err, a.buildCommand())
	}
	restore := pull.Restore{ID: a.entry.ID + "-" + rand.Text(), Backup: a.restore.backup.ID, Members: live.EtcdMembers, Revision: time.Now().UnixMicro()}
	const limit = fleetLimit + taskLimit
	a.Display.Step("Preparing the backup on the control plane")
	if _, err := a.post(ctx, pull.Request{Task: pull.TaskRestore, Restore: &restore}, limit); err != nil {
		return err
	}
	if err := a.followRestore(ctx, "the members to prepare the backup", limit, restore, func(record pull.Quorum) bool { return record.Epoch == restore.ID }); err != nil {
		return a.withdrawRestore(ctx, restore, err)
	}
	a.Display.Step("Starting the cluster from the backup")
	if err := a.followRestore(ctx, "the restored etcd", fleetLimit, restore, func(record pull.Quorum) bool { return record.Restoring == nil }); err != nil {
		return fmt.Errorf("%w\nThe control plane goes on with the restore by itself; `slipway validate cluster --name %s` shows how far it is", err, a.name)
	}
	return nil
}

// followRestore waits until the record shows a stage. It gives up when a member cannot prepare the backup.
func (a *application) followRestore(ctx context.Context, what string, limit time.Duration, restore pull.Restore, reached func(pull.Quorum) bool) error {
	var hopeless problem.List
	err := a.await(ctx, what, limit, nil, a.withFleet(false, func(ctx context.Context, view *fleetView) problem.List {
		record, err := a.quorumRecord(ctx)
		if err != nil {
			return problem.List{{Component: "AWS", Cause: err.Error()}}
		} else if reached(record) {
			return nil
		}
		_, found := a.instanceProblems(ctx, view, view.controlPlane())
		if hopeless = slices.DeleteFunc(slices.Clone(found), func(p problem.Problem) bool { return p.Component != restore.Staging() }); len(hopeless) > 0 {
			return nil
		}
		return slices.Concat(a.groupProblems(view), found, problem.List{{Component: pull.RestoreComponent, Cause: "it is under way"}})
	}))
	if err != nil {
		return err
	}
	return failed(ctx, "preparing the backup", hopeless)
}

// withdrawRestore keeps a restore that the user was told has failed from happening later.
func (a *application) withdrawRestore(ctx context.Context, restore pull.Restore, cause error) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 15*time.Second)
	defer cancel()
	err := a.fleet.folder.Delete(ctx, pull.Requests, pull.RequestName)
	var record pull.Quorum
	if err == nil {
		record, err = a.quorumRecord(ctx)
	}
	if err != nil || record.Epoch == restore.ID {
		return fmt.Errorf("%w\nThe control plane may go on with the restore by itself; `slipway validate cluster --name %s` shows whether it does", errors.Join(cause, err), a.name)
	}
	return fmt.Errorf("%w\nThe restore is withdrawn, and etcd's data is as it was", cause)
}
