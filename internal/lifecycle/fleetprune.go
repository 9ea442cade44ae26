package lifecycle

import (
	"context"
	"slices"
	"time"

	"github.com/slipway/slipway/internal/cloud"
	"github.com/slipway/slipway/internal/pull"
	"github.com/slipway/slipway/internal/state"
)

// pruneAfter is how long the bucket must have been left alone before anything is pruned. By
// then AWS lists every instance that an earlier template has started.
const pruneAfter = time.Hour

// prune deletes the objects that nothing names, as the cloud was before this run and as it is
// now. It is for the direct target only: any kubernetes.tf that was ever rendered may yet be applied.
func (u *fleetUpdate) prune(ctx context.Context) error {
	if u.lock == nil || len(u.preview.Cloud) == 0 {
		return nil
	}
	unused, err := u.unusedObjects(ctx)
	if err == nil {
		err = u.fleet.folder.DeleteAll(ctx, unused)
	}
	if err != nil && ctx.Err() == nil {
		u.Display.Warn("files that no machine needs stay in %s until a later update: %v", u.Store, err)
	}
	return context.Cause(ctx)
}

func (u *fleetUpdate) unusedObjects(ctx context.Context) ([]state.Object, error) {
	if len(u.groups) == 0 {
		return nil, nil
	}
	used := map[string]bool{}
	for _, group := range u.groups {
		for _, i := range append(slices.Clone(group.Instances), cloud.Instance{Recipe: group.Recipe}) {
			recipe, err := u.readRecipe(ctx, group, i.Recipe)
			if err != nil || recipe == nil && group.Role != pull.RoleBastion && !group.Gone {
				// What it names is not known.
				return nil, err
			}
			if used[i.ID] = true; recipe != nil {
				used[i.Recipe], used[recipe.Keys] = true, true
				for _, asset := range recipe.Software.Assets {
					used[asset.SHA256] = true
				}
			}
		}
	}
	return unusedAmong(u.stored, u.Store.Now(), func(o state.Object) bool {
		return used[o.Name] || u.names(o.Area, o.Name) || o.Area == pull.Reports && used[reporter(o)]
	}), nil
}

// unusedAmong returns immutable objects and reports that are not in use. Live is not among
// the users: the build has just made it name this run's add-ons.
func unusedAmong(stored []state.Object, now time.Time, inUse func(state.Object) bool) []state.Object {
	immutable := func(o state.Object) bool {
		return slices.Contains([]pull.Area{pull.Software, pull.Workers, pull.ControlPlane}, o.Area)
	}
	recent := func(o state.Object) bool { return now.Sub(o.Modified) < pruneAfter }
	busy := slices.ContainsFunc(stored, func(o state.Object) bool { return immutable(o) && recent(o) })
	return slices.DeleteFunc(slices.Clone(stored), func(o state.Object) bool {
		return inUse(o) || recent(o) || o.Area != pull.Reports && (busy || !immutable(o))
	})
}
