package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/slipway/slipway/internal/nodeapi"
	"github.com/slipway/slipway/internal/problem"
	"github.com/slipway/slipway/internal/wait"
)

// How long things may take to become healthy. A service that keeps failing ends a wait sooner.
const (
	serviceLimit = 3 * time.Minute
	// podLimit includes pulling an image.
	podLimit = 5 * time.Minute
)

// check returns what is wrong now.
type check func(context.Context) problem.List

// await repeats a check until it finds no fault. Meanwhile it watches the given hosts,
// and gives up early if one is lost or has a service that keeps failing.
func (r *run) await(ctx context.Context, what string, limit time.Duration, watched []*host, check check) error {
	watchCtx, stop := context.WithCancelCause(ctx)
	var watcher sync.WaitGroup
	watcher.Go(func() { stop(watch(watchCtx, watched)) })
	err := wait.Until(watchCtx, wait.Condition{
		What: what, Limit: limit, Pause: 150 * time.Millisecond,
		Check: func(ctx context.Context) error {
			faults, _ := check(ctx).Split()
			if slices.ContainsFunc(faults, func(p problem.Problem) bool { return p.Final }) {
				return wait.Hopeless(faults)
			}
			return faults.Err()
		},
		Report: func(what string, reason error) {
			if faults, ok := errors.AsType[problem.List](reason); ok {
				r.Display.Waiting(what, errors.New(faults[0].Summary()))
			}
		},
	})
	stop(nil)
	watcher.Wait()

	ended, ok := errors.AsType[*wait.Error](err)
	if !ok {
		found, _ := errors.AsType[problem.List](err) // there are none after success
		return failed(ctx, "waiting for "+what, found)
	}
	failure := &Failure{What: "waiting for " + what}
	if failure.Problems, ok = errors.AsType[problem.List](ended.Ended); !ok {
		failure.Ended = ended.Ended
		failure.Problems, _ = errors.AsType[problem.List](ended.LastSeen) // a check returns nothing else
	}
	if !errors.Is(ended.Ended, context.Canceled) {
		r.explain(ctx, failure.Problems)
	}
	return failure
}

// cutOff returns a final problem for each host, if the run has lost its sessions with all of them.
func cutOff(hosts []*host) (found problem.List) {
	for _, h := range hosts {
		if !h.agent.Ended() {
			return nil
		}
		found = append(found, h.fault("SSH", nodeapi.ErrSessionLost, "")...)
		found[len(found)-1].Final = true
	}
	return found
}

// crashLimit is how many times a service may end by itself during one wait.
const crashLimit = 3

func watch(ctx context.Context, hosts []*host) error {
	// A service's count may hold failures of long ago.
	var before sync.Map
	for wait.Sleep(ctx, 2*time.Second) {
		found := survey(hosts, func(h *host) (found problem.List) {
			units, err := h.agent.Units(ctx, nodeapi.UnitsRequest{SkipHealth: true})
			if errors.Is(err, nodeapi.ErrSessionLost) {
				return h.fault("SSH", err, "")
			}
			for _, unit := range units {
				first, _ := before.LoadOrStore([2]string{h.Name, unit.Name}, unit.Restarts)
				if unit.Restarts-first.(int) >= crashLimit {
					found = append(found, unitProblem(h, unit.Name, fmt.Sprintf("it cannot start: it has ended %d times", unit.Restarts)))
				}
			}
			return found
		})
		if len(found) > 0 {
			return found
		}
	}
	return nil
}

func unitProblem(h *host, unit, cause string) problem.Problem {
	return problem.Problem{
		Host: h.Name, Component: unit, Cause: cause,
		Next: fmt.Sprintf("read its whole log on the host with `journalctl -u %s`; once the cause is gone, `apply` carries on from here", unit),
	}
}

// explain adds to each problem of a service what that service's log says.
func (r *run) explain(ctx context.Context, found problem.List) {
	// The logs matter most when the deadline has passed.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	var group sync.WaitGroup
	for i := range found {
		p := &found[i]
		if h := r.host(p.Host); h != nil && h.hasSession() && p.Next == unitProblem(h, p.Component, "").Next {
			group.Go(func() { p.Log, _ = h.agent.Log(ctx, p.Component) }) // the problem stands without it
		}
	}
	group.Wait()
}
