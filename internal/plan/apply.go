package plan

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sync/semaphore"
)

const (
	// callsAtOnce keeps a large cluster from running into a cloud's rate limit.
	callsAtOnce = 16
	// rounds bounds how often a cloud that changes under a run is observed again.
	rounds = 4
)

// errMoved says that the cloud is not as it was observed, in a way that takes a new plan.
var errMoved = errors.New("it changed while Slipway worked on it; run the command again")

// Apply makes the changes, waits for what is pending, and returns what exists afterwards.
// After an error, the same resources can be planned and applied again. The reporter may be nil.
func (p *Plan) Apply(ctx context.Context, reporter Reporter) ([]Object, error) {
	reporter = OrSilent(reporter)
	resources := p.resources
	for round := 1; ; round++ {
		if len(p.Changes) == 0 && !p.awaitsAny() {
			return p.observed, nil
		}
		e := p.begin(reporter)
		err := runAll(ctx, e.steps(p.resources, p.removals))
		if err == nil {
			return e.sweep(ctx)
		}
		if round == rounds || !onlyMoved(err) {
			return nil, err
		}
		objects, err := Observe(ctx, p.kinds, reporter)
		if err != nil {
			return nil, err
		}
		if p, _, err = Confirmed(ctx, p.kinds, resources, objects, reporter); err != nil {
			return nil, err
		}
	}
}

func (p *Plan) awaitsAny() bool {
	return slices.ContainsFunc(p.resources, func(r Resource) bool { return p.kept[r.Key].Pending })
}

func onlyMoved(err error) bool {
	var joined interface{ Unwrap() []error }
	return errors.As(err, &joined) && !slices.ContainsFunc(joined.Unwrap(), func(err error) bool { return !errors.Is(err, errMoved) })
}

// execution is one pass over a plan.
type execution struct {
	*Plan
	reporter Reporter
	calls    *semaphore.Weighted
	queues   map[string]*semaphore.Weighted

	mu sync.Mutex
	// settled has the object of each resource that is done.
	settled map[Key]Object
}

func (p *Plan) begin(reporter Reporter) *execution {
	e := &execution{
		Plan: p, reporter: reporter, calls: semaphore.NewWeighted(callsAtOnce),
		queues: map[string]*semaphore.Weighted{}, settled: map[Key]Object{},
	}
	for _, kind := range p.kinds {
		if kind.Serial != "" {
			e.queues[kind.Serial] = semaphore.NewWeighted(1)
		}
	}
	return e
}

// sweep observes again, and deletes what a request that seemed lost has made after all.
func (e *execution) sweep(ctx context.Context) ([]Object, error) {
	for round := 1; ; round++ {
		objects, err := Observe(ctx, slices.DeleteFunc(slices.Clone(e.kinds), func(k Kind) bool { return k.Unique }), e.reporter)
		if err != nil {
			return nil, err
		}
		objects = e.withSettled(objects)
		// Others may already refer to the objects of this run.
		claimed := slices.Clone(objects)
		for i, o := range claimed {
			claimed[i].InUse = o.InUse || e.settled[o.Key].ID == o.ID
		}
		next, err := New(e.kinds, e.resources, claimed)
		if err != nil {
			return nil, err
		}
		strays := slices.DeleteFunc(next.removals, func(o removal) bool { return o.replaced || e.settled[o.Key].ID == o.ID })
		if len(strays) == 0 {
			return objects, nil
		}
		if round == rounds {
			return nil, fmt.Errorf("%s (%s) is still there after it was deleted; run the command again", strays[0].Key, strays[0].ID)
		}
		if err := runAll(ctx, next.begin(e.reporter).steps(nil, strays)); err != nil {
			return nil, err
		}
	}
}

// withSettled adds the objects of this run that a lagging list does not show yet.
func (e *execution) withSettled(objects []Object) []Object {
	for _, r := range e.resources {
		ours := e.settled[r.Key]
		if !slices.ContainsFunc(objects, func(o Object) bool { return o.Key == r.Key && o.ID == ours.ID }) {
			objects = append(objects, ours)
		}
	}
	return objects
}

// within runs f while it holds the semaphore, if there is one.
func within(ctx context.Context, s *semaphore.Weighted, f func() error) error {
	if s != nil {
		if err := s.Acquire(ctx, 1); err != nil {
			return context.Cause(ctx)
		}
		defer s.Release(1)
	}
	return f()
}
