//go:build linux

package instance

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"sync"
	"time"

	"github.com/slipway/slipway/internal/problem"
)

// signal wakes one waiter, however often it is raised.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// sleep pauses for about so long, unless the signal is raised. It reports whether the context is still live.
func (s signal) sleep(ctx context.Context, pause time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-s:
	case <-time.After(jittered(pause)):
	}
	return ctx.Err() == nil
}

// jittered keeps machines that started together from calling together.
func jittered(pause time.Duration) time.Duration { return pause*3/4 + rand.N(pause/2+1) }

// backoff returns a pause that grows with the time for which something has been going on.
func backoff(since time.Time, least, most time.Duration) time.Duration {
	return min(max(time.Since(since)/10, least), most)
}

var errUnderWay = errors.New("it is under way")

type job struct {
	name string
	// next is what to do if it keeps failing.
	next string
	// warning says that the node works without it.
	warning  bool
	interval time.Duration
	wake     signal
	work     func(context.Context) error
}

// jobs runs the agent's work, and remembers what fails.
type jobs struct {
	changed signal

	mu       sync.Mutex
	problems map[string]problem.List
}

func newJobs() *jobs { return &jobs{changed: newSignal(), problems: map[string]problem.List{}} }

// once repeats a job until it works, and reports whether it did before the context ended.
func (j *jobs) once(ctx context.Context, job job) bool {
	for began := time.Now(); ; {
		start := time.Now()
		err := job.work(ctx)
		if ctx.Err() != nil {
			return false
		}
		if err != nil && job.warning {
			err = problem.List{{Component: job.name, Cause: err.Error(), Next: job.next, Warning: true}}
		}
		if j.set(job.name, job.next, err); err == nil {
			return true
		}
		if time.Since(start) > time.Minute {
			began = time.Now() // It has worked for long, as a watch does.
		}
		if !job.wake.sleep(ctx, backoff(began, time.Second, 20*time.Second)) {
			return false
		}
	}
}

// keep repeats a job in the background.
func (j *jobs) keep(ctx context.Context, job job) {
	go func() {
		for j.once(ctx, job) && job.wake.sleep(ctx, job.interval) {
			continue
		}
	}()
}

var urlPassword = regexp.MustCompile(`(://)[^/@\s]+:[^/\s]+@`)

// withoutSecrets is for what other programs say, such as a package manager about its proxy.
func withoutSecrets(text string) string { return urlPassword.ReplaceAllString(text, "$1...@") }

func (j *jobs) set(name, next string, err error) {
	found, described := errors.AsType[problem.List](err)
	if err != nil && !described {
		found = problem.List{{Component: name, Cause: withoutSecrets(err.Error()), Next: next}}
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.problems[name].Error() == found.Error() {
		return
	}
	if len(found) == 0 {
		slog.Info(name + ": done")
	}
	for _, p := range found {
		if errors.Is(err, errUnderWay) {
			slog.Info(p.Summary())
		} else {
			slog.Error(p.Summary(), "next", p.Next)
		}
	}
	j.problems[name] = found
	j.changed.raise()
}

func (j *jobs) list() (all problem.List) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(j.problems)) {
		if name != setup {
			all = append(all, j.problems[name]...)
		}
	}
	// A cause says more than that the setup is not over.
	if faults, _ := all.Split(); len(faults) == 0 {
		all = append(all, j.problems[setup]...)
	}
	return all
}
