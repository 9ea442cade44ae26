package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/slipway/slipway/internal/state"
)

// CopyState copies a cluster's entry, keys and backups to another store, and leaves
// them where they are too. It returns the steps in words.
func (o Operator) CopyState(ctx context.Context, name string, to *state.Store, execute bool) (steps []string, err error) {
	if to.String() == o.Store.String() {
		return nil, fmt.Errorf("--to names %s, which is the store that is being read", to)
	}
	ctx, source, err := o.openExisting(ctx, name, operationIf(execute, "state copy"))
	if err != nil {
		return nil, err
	}
	defer source.close()
	if source.entry.Status.Fleet.Folder.Bucket != "" {
		return nil, fmt.Errorf("the launch templates and IAM roles of cluster %s name %s, from which its machines configure themselves, so its state cannot move; "+
			"to keep a spare copy, replicate the bucket", name, o.Store)
	}
	other := o
	other.Store = to
	ctx, target, err := other.open(ctx, name, operationIf(execute, "state copy"))
	if err != nil {
		return nil, err
	}
	defer target.close()
	switch there, here := target.entry, source.entry; {
	case there == nil:
	case there.ID != here.ID:
		return nil, fmt.Errorf("%s has another cluster called %s (ID %s); choose another store", to, name, there.ID)
	case there.Generation >= here.Generation && !same(there, here):
		return nil, fmt.Errorf("%s has changes to cluster %s that %s lacks; use that store, or copy the other way", to, name, o.Store)
	}

	backups, err := o.Store.ListBackups(ctx, name)
	copied, copiedErr := to.ListBackups(ctx, name)
	if err := errors.Join(err, copiedErr); err != nil {
		return nil, err
	}
	for _, b := range backups {
		if slices.ContainsFunc(copied, func(have state.BackupInfo) bool { return have.ID == b.ID }) {
			continue
		}
		if steps = append(steps, "copy the backup "+b.ID); execute {
			content, err := o.Store.OpenBackup(ctx, name, b.ID)
			if err != nil {
				return nil, err
			}
			if err := errors.Join(to.PutBackup(ctx, name, b.ID, content), content.Close()); err != nil {
				return nil, err
			}
		}
	}
	if target.entry = source.entry; execute {
		err = target.save()
	}
	return append(steps, "copy the spec, the status and the keys"), err
}
