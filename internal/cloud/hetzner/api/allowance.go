package api

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/slipway/slipway/internal/plan"
	"github.com/slipway/slipway/internal/wait"
)

const (
	// reservedShare is the part of the allowance, as one in so many, that is left to the project's other users.
	reservedShare = 10
	// longestHold is enough for a run to go on, since the allowance fills steadily and not at its reset.
	longestHold = time.Minute
	usualRefill = time.Second
)

// allowance holds back all of a client's requests as the rate-limit headers ask.
type allowance struct {
	mu sync.Mutex
	// held is the end of a pause after a refusal, and next the turn of the next request while they are spaced.
	held, next time.Time
	spacing    time.Duration
	// slowed says that they have been, which the user hears once.
	slowed bool
	// full is when the allowance is whole again.
	full time.Time
}

// await returns when a request may be sent.
func (a *allowance) await(ctx context.Context, report plan.Reporter) error {
	for {
		pause := a.take()
		if pause <= 0 {
			return nil
		}
		if deadline, set := ctx.Deadline(); set && time.Until(deadline) < pause {
			return fmt.Errorf("%w, which is past the deadline; try again then, or give a command a longer --timeout", a.reason())
		}
		report.Waiting("Hetzner's rate limit", a.reason())
		if !wait.Sleep(ctx, pause) {
			return fmt.Errorf("%w while %w", context.Cause(ctx), a.reason())
		}
	}
}

// take returns how long to wait, or takes the turn.
func (a *allowance) take() time.Duration {
	a.mu.Lock()
	defer a.mu.Unlock()
	pause := max(time.Until(a.held), time.Until(a.next))
	if pause <= 0 {
		a.next = time.Now().Add(a.spacing)
	}
	return pause
}

// limited returns the reason if requests are being held back or spaced, and else nil.
func (a *allowance) limited() error {
	a.mu.Lock()
	slowed := a.spacing > 0 || time.Until(a.held) > 0
	a.mu.Unlock()
	if !slowed {
		return nil
	}
	return a.reason()
}

func (a *allowance) reason() error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if time.Until(a.held) > 0 {
		return fmt.Errorf("the project is rate limited until %s (its allowance is whole again at %s)", clock(a.held), clock(a.full))
	}
	return fmt.Errorf("the project is nearly rate limited, and its allowance is whole again at %s", clock(a.full))
}

func clock(t time.Time) string { return t.Format("15:04:05 MST") }

// note learns from a reply what is left.
func (a *allowance) note(response *http.Response, report plan.Reporter) {
	number := func(name string) int64 {
		value, _ := strconv.ParseInt(response.Header.Get("RateLimit-"+name), 10, 64) // Without it, nothing is known.
		return value
	}
	limit, left, refused := number("Limit"), number("Remaining"), response.StatusCode == http.StatusTooManyRequests
	if limit == 0 && !refused {
		return
	}
	// The reset is by Hetzner's clock, which need not be this computer's.
	now, err := http.ParseTime(response.Header.Get("Date"))
	if err != nil {
		now = time.Now()
	}
	untilFull := max(time.Unix(number("Reset"), 0).Sub(now), usualRefill)

	a.mu.Lock()
	wasSpaced, wasHeld := a.slowed, time.Until(a.held) > 0
	if a.full, a.spacing = time.Now().Add(untilFull), 0; left < limit/reservedShare {
		// At half the rate of the refill, the allowance grows while the run goes on.
		a.spacing = 2 * untilFull / time.Duration(limit-left)
	}
	if refused && !wasHeld {
		a.held = time.Now().Add(min(untilFull, longestHold))
	}
	spacing := a.spacing
	a.slowed = a.slowed || spacing > 0
	a.mu.Unlock()
	switch {
	case refused && !wasHeld:
		report.Warn("%v; all requests to Hetzner wait until then", a.reason())
	case !refused && !wasSpaced && spacing > 0:
		report.Warn("the project has %d of its %d requests left; to leave room for its other users, Slipway sends one every %s", left, limit, spacing.Round(time.Millisecond))
	}
}
