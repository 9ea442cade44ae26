package plan

import (
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
)

// Observe lists every kind at once. It returns all that exists, or an error. The reporter may be nil.
func Observe(ctx context.Context, kinds []Kind, reporter Reporter) ([]Object, error) {
	lists := make([][]Object, len(kinds))
	group, ctx := errgroup.WithContext(Sharing(ctx))
	for i, kind := range kinds {
		group.Go(func() error {
			return Retry(ctx, reporter, "the list of each "+kind.Name, func(ctx context.Context) (err error) {
				lists[i], err = kind.list(ctx)
				return err
			})
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return slices.Concat(lists...), nil
}

func (k Kind) list(ctx context.Context) ([]Object, error) {
	objects, err := k.List(ctx)
	if err != nil {
		return nil, fmt.Errorf("cannot list each %s: %w", k.Name, err)
	}
	objects = slices.Clone(objects)
	for i := range objects {
		objects[i].Kind = k.Name
	}
	return objects, nil
}

// Find returns the object with a key. Among several, it is the one that a plan keeps.
func Find(objects []Object, key Key) (Object, bool) {
	matches := slices.DeleteFunc(slices.Clone(objects), func(o Object) bool { return o.Key != key })
	if len(matches) == 0 {
		return Object{}, false
	}
	if len(matches) > 1 {
		slices.SortFunc(matches, byClaim(referredTo(objects)))
	}
	return matches[0], true
}
