package hetzner

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/slipway/slipway/internal/plan"
	"github.com/slipway/slipway/internal/wait"
)

const pendingLimit = 20 * time.Minute

// recentList lets all who wait for objects of one kind share each listing.
type recentList struct {
	mu      sync.Mutex
	began   time.Time
	objects []plan.Object
}

// after returns a listing that began after a moment. Listings are spaced, the more so the more pages they have.
func (l *recentList) after(ctx context.Context, moment time.Time, list func(context.Context) ([]plan.Object, error)) ([]plan.Object, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.began.After(moment) {
		return l.objects, nil
	}
	if !wait.Sleep(ctx, time.Until(l.began.Add(time.Second+time.Duration(len(l.objects))*40*time.Millisecond))) {
		return nil, context.Cause(ctx)
	}
	began := time.Now()
	objects, err := list(ctx)
	if err == nil {
		l.began, l.objects = began, objects
	}
	return objects, err
}

// awaitListed waits for an object whose actions are not known, as after a lost reply or a killed run.
func (c *cluster) awaitListed(ctx context.Context, o plan.Object, recent *recentList, list func(context.Context) ([]plan.Object, error)) (plan.Object, error) {
	err := wait.Until(ctx, wait.Condition{What: o.String() + " to be ready", Limit: pendingLimit, Report: c.report.Waiting, Check: func(ctx context.Context) error {
		objects, err := recent.after(ctx, time.Now(), list)
		i := slices.IndexFunc(objects, func(other plan.Object) bool { return other.ID == o.ID })
		switch {
		case plan.IsTransient(err):
			return err
		case err != nil:
			return wait.Hopeless(err)
		case i < 0:
			return wait.Hopeless(plan.ErrGone)
		case objects[i].Pending:
			return errors.New("Hetzner is working on it")
		}
		o = objects[i]
		return nil
	}})
	return o, err
}
