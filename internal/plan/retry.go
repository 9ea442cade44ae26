package plan

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/slipway/slipway/internal/wait"
)

const (
	// patience is how long after its first failure a call is still tried again.
	patience     = 2 * time.Minute
	firstPause   = 200 * time.Millisecond
	longestPause = 8 * time.Second
)

// Throttled is an error that knows how long the cloud asked to be left alone.
type Throttled interface {
	error
	RetryAfter() time.Duration
}

// Retry repeats a call that is safe to repeat, while its error is Transient. What
// completes the sentence "waiting for ...". The reporter may be nil.
func Retry(ctx context.Context, reporter Reporter, what string, call func(context.Context) error) error {
	var firstFailure time.Time
	var longest time.Duration
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		err := call(ctx)
		if !IsTransient(err) {
			return err
		}
		if firstFailure.IsZero() {
			firstFailure = time.Now()
		}
		transient, _ := errors.AsType[transientError](err)
		longest = max(longest, transient.patience)
		// Calls that failed together should not return together.
		sleep := pause/2 + rand.N(pause/2)
		if throttled, ok := errors.AsType[Throttled](err); ok {
			sleep = max(sleep, throttled.RetryAfter())
		}
		if time.Since(firstFailure)+sleep > longest {
			return exhaustedError{err}
		}
		OrSilent(reporter).Waiting(what, err)
		if !wait.Sleep(ctx, sleep) {
			return &wait.Error{What: what, Ended: context.Cause(ctx), LastSeen: exhaustedError{err}}
		}
	}
}

// exhaustedError is Transient no longer, so that retries do not nest.
type exhaustedError struct{ last error }

func (e exhaustedError) Error() string { return e.last.Error() + " (the last of several tries)" }
func (e exhaustedError) Unwrap() error { return e.last }

type transientError struct {
	error
	patience time.Duration
}

func (e transientError) Unwrap() error { return e.error }

// Transient marks an error that may pass, or a call whose outcome is unknown.
func Transient(err error) error { return TransientFor(err, patience) }

// TransientFor is Transient with another limit than the usual. Retry keeps to the longest that it has met.
func TransientFor(err error, limit time.Duration) error {
	if err == nil {
		return nil
	}
	return transientError{err, limit}
}

// IsTransient reports whether the error is marked Transient, and Retry has not given up on it.
func IsTransient(err error) bool {
	return errors.As(err, new(transientError)) && !errors.As(err, new(exhaustedError))
}
