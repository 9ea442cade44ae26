package plan

import (
	"context"
	"sync"
)

type observationKey struct{}

// observation holds the lists that the kinds of one Observe share.
type observation struct{ lists sync.Map }

type sharedList struct {
	sync.Mutex
	value   any
	fetched bool
}

// Sharing returns a context in which Shared fetches each list once, for every Observe too. Nothing may be written under it.
func Sharing(ctx context.Context) context.Context {
	if ctx.Value(observationKey{}) != nil {
		return ctx
	}
	return context.WithValue(ctx, observationKey{}, &observation{})
}

// Shared is for a list that several kinds need. Within one Observe it is fetched once, and must not
// be changed. Anywhere else it is fetched afresh, so that a retry never decides on an old list.
func Shared[T any](ctx context.Context, name string, fetch func(context.Context) (T, error)) (T, error) {
	o, observing := ctx.Value(observationKey{}).(*observation)
	if !observing {
		return fetch(ctx)
	}
	entry, _ := o.lists.LoadOrStore(name, &sharedList{})
	list, _ := entry.(*sharedList)
	list.Lock()
	defer list.Unlock()
	if !list.fetched {
		value, err := fetch(ctx)
		if err != nil {
			return value, err
		}
		list.value, list.fetched = value, true
	}
	value, _ := list.value.(T)
	return value, nil
}
