//go:build linux

package member

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/slipway/slipway/internal/backup"
	"github.com/slipway/slipway/internal/node/etcddata"
	"github.com/slipway/slipway/internal/nodeapi"
	"github.com/slipway/slipway/internal/problem"
	"github.com/slipway/slipway/internal/pull"
	"github.com/slipway/slipway/internal/wait"
)

// A restore has three stages, and any member moves it on to the next:
//
//  1. It is a request. Members stage the data, and the cluster goes on.
//  2. It is in the Quorum record. Every instance stops its API server, and then the members swap their data.
//  3. The record names the new etcd. A member that has missed it all joins as a learner.

// steps holds the names that pull.Restore.Step gives, of the steps that were made.
type steps map[string]bool

func (r *round) readSteps(ctx context.Context, restore pull.Restore) (steps, error) {
	objects, err := r.bucket.List(ctx, r.Boot.Folder.Key(pull.Records, restore.Steps())+"/")
	made := steps{}
	for _, object := range objects {
		made[restore.Steps()+path.Base(object.Key)] = true
	}
	return made, err
}

// takeStep returns all steps, with this one.
func (r *round) takeStep(ctx context.Context, restore pull.Restore, step string) (steps, error) {
	made, err := r.readSteps(ctx, restore)
	if name := restore.Step(r.Identity.Instance, step); err == nil && !made[name] {
		made[name], err = true, r.bucket.Put(ctx, r.Boot.Folder.Key(pull.Records, name), nil)
	}
	return made, err
}

// unstaged returns the members that a restore waits for: each one that has a running instance, and a majority.
func (c cloud) unstaged(restore pull.Restore, made steps) []string {
	var late, absent []string
	for _, member := range restore.Members {
		runs, staged := false, false
		for _, instance := range c.running() {
			if instance.Tags[pull.TagEtcdMember] == member {
				runs, staged = true, staged || made[restore.Step(instance.ID, pull.Staged)]
			}
		}
		if !runs {
			absent = append(absent, member)
		} else if !staged {
			late = append(late, member)
		}
	}
	if len(restore.Members)-len(absent) <= len(restore.Members)/2 {
		return append(late, absent...)
	}
	return late
}

// unstopped returns the instances that may still run an API server.
func (c cloud) unstopped(restore pull.Restore, made steps) (late []string) {
	for _, instance := range c.running() {
		if !made[restore.Step(instance.ID, pull.Stopped)] {
			late = append(late, instance.ID)
		}
	}
	return late
}

func restoreWaits(what, next string) problem.List {
	return problem.List{{Component: pull.RestoreComponent, Cause: "waiting for " + what, Next: next}}
}

func (r *round) stage(ctx context.Context, s situation, restore pull.Restore) (err error) {
	if s.data.Staged == restore.ID {
		return nil
	}
	defer func() {
		if err != nil {
			err = problem.List{{Component: restore.Staging(), Cause: err.Error(), Next: "check that the member's volume has room for the backup twice over"}}
		}
	}()
	id, valid := backup.ParseID(restore.Backup)
	assets := r.configured().Assets
	at := slices.IndexFunc(assets, func(a nodeapi.Asset) bool { return slices.Contains(a.Programs, "etcdutl") })
	switch {
	case !valid || id.ClusterID != r.Boot.ClusterID:
		return fmt.Errorf("%q names no backup of this cluster", restore.Backup)
	case at < 0:
		return errors.New("the machine has no etcdutl")
	}
	content, err := r.backups.Open(ctx, id)
	if err != nil {
		return err
	}
	defer content.Close()
	slog.Info("preparing a restore", "backup", restore.Backup)
	err = etcddata.Stage(ctx, nodeapi.EtcdDataDir, nodeapi.Restore{
		EtcdStart: nodeapi.EtcdStart{Members: initialCluster(restore.Members), Token: restore.ID},
		Name:      r.Member, PeerURL: peerURL(r.Member), Revision: restore.Revision, Program: assets[at].Program("etcdutl"),
	}, content)
	if err != nil {
		// The rest would fill the volume that etcd may still run on, and each attempt reads the whole backup.
		err = errors.Join(err, etcddata.Unstage(nodeapi.EtcdDataDir))
		wait.Sleep(ctx, calmPause)
		return err
	}
	return etcddata.Seal(nodeapi.EtcdDataDir, restore.ID)
}

// prepareRestore reports whether the record may have changed. It always returns why the machine waits.
func (r *round) prepareRestore(ctx context.Context, s situation) (begun bool, err error) {
	restore := *s.pending
	if !slices.Contains(restore.Members, r.Member) {
		return false, restoreWaits("the members to prepare backup "+restore.Backup, "")
	}
	if err := r.stage(ctx, s, restore); err != nil {
		return false, err
	}
	made, err := r.takeStep(ctx, restore, pull.Staged)
	if err != nil {
		return false, err
	}
	if late := s.unstaged(restore, made); len(late) > 0 {
		return false, restoreWaits(strings.Join(late, ", ")+" to prepare backup "+restore.Backup, "")
	}
	// Staging takes a while, and the request may have been withdrawn.
	request, err := r.readRequest(ctx)
	if still := request.PendingRestore(s.record, time.Now()); err != nil || still == nil || still.ID != restore.ID {
		return true, errors.Join(err, restoreWaits("the request to be confirmed", ""))
	}
	record := pull.Quorum{Epoch: restore.ID, Restoring: &restore}
	if s.record != nil {
		record.First = s.record.First
	}
	if s.restoring() != nil {
		record.Abandoned = append(slices.Clone(s.record.Abandoned), s.record.Epoch)
	}
	if err := r.writeRecord(ctx, record); err != nil {
		return true, err
	}
	return true, restoreWaits("the API servers to stop", "")
}

// standStill needs no volume, so an instance without one holds nobody up.
func (r *round) standStill(ctx context.Context, restore pull.Restore) error {
	if err := r.shut(ctx, apiGate); err != nil {
		return err
	}
	_, err := r.takeStep(ctx, restore, pull.Stopped)
	return err
}

// stragglerPatience spares a member that is a moment late its removal.
const stragglerPatience = 30 * time.Second

func (r *round) finishRestore(ctx context.Context, s situation) error {
	restore := *s.restoring()
	if !slices.Contains(restore.Members, r.Member) {
		return errors.Join(restoreWaits("the restored members", ""), r.stopAll(ctx))
	}
	if !s.data.Exists || s.data.Epoch != restore.ID {
		if err := r.swap(ctx, s, restore); err != nil {
			return err
		}
		s.local = nil // that was the voice of the old data
	}
	if err := r.open(ctx, etcdGate); err != nil {
		return err
	}
	if s.local == nil {
		r.restoredAt = time.Time{}
		return restoreWaits("the restored etcd's quorum", "")
	}
	if r.restoredAt.IsZero() {
		r.restoredAt = time.Now()
	}
	straggles := func(name string) bool {
		m := s.local.find(name)
		return s.has(name) && m != nil && !s.healthy(*m, s.local)
	}
	if slices.ContainsFunc(restore.Members, straggles) && time.Since(r.restoredAt) < stragglerPatience {
		return restoreWaits("the last restored members", "")
	}
	if err := r.writeRecord(ctx, pull.Quorum{First: s.record.First, Epoch: restore.ID, EtcdID: s.local.clusterID}); err != nil {
		return err
	}
	return restoreWaits("the API servers to start", "")
}

func (r *round) swap(ctx context.Context, s situation, restore pull.Restore) error {
	r.restoredAt = time.Time{}
	if err := r.stage(ctx, s, restore); err != nil {
		return err
	}
	made, err := r.readSteps(ctx, restore)
	if err != nil {
		return err
	}
	if late := s.unstopped(restore, made); len(late) > 0 {
		return restoreWaits(strings.Join(late, ", ")+" to stop its API server", "terminate an instance that hangs")
	}
	if err := r.stopAll(ctx); err != nil {
		return err
	}
	// The data of an unfinished restore must not take the place of that which the cluster last ran on.
	if slices.Contains(s.record.Abandoned, s.data.Epoch) {
		if err := etcddata.Discard(nodeapi.EtcdDataDir); err != nil {
			return err
		}
	}
	slog.Info("replacing etcd's data", "backup", restore.Backup)
	return etcddata.Swap(nodeapi.EtcdDataDir, nodeapi.Swap{Staged: true, RestoreID: restore.ID})
}
