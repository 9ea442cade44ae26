package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"

	"github.com/slipway/slipway/internal/plan"
	"github.com/slipway/slipway/internal/wait"
)

const (
	// actionLimit allows for a server from a large snapshot.
	actionLimit = 20 * time.Minute
	// actionsAtOnce is how many one request may ask about.
	actionsAtOnce = 25
	// At its slowest, the watch uses half of what the allowance gains.
	shortestPoll, longestPoll = 200 * time.Millisecond, 2 * time.Second

	running, failed = "running", "error"
)

// ErrActionFailed is in the error of an action that has ended badly.
var ErrActionFailed = errors.New("failed")

// watchlist holds the actions that callers wait for. One loop asks about all of them, in turn.
type watchlist struct {
	mu    sync.Mutex
	queue []*watch
	// stop is nil while no loop runs.
	stop context.CancelFunc
	// trouble is why the last request brought no news.
	trouble error
}

type watch struct {
	id    int64
	ended chan error
}

// Started is the part of a reply that names its actions.
type Started struct {
	Action      *schema.Action  `json:"action"`
	Actions     []schema.Action `json:"actions"`
	NextActions []schema.Action `json:"next_actions"`
}

// All returns the actions, the main one first.
func (s Started) All() (all []schema.Action) {
	if s.Action != nil {
		all = append(all, *s.Action)
	}
	return slices.Concat(all, s.Actions, s.NextActions)
}

// Act makes a call, and waits for the actions that it starts.
func (c *Client) Act(ctx context.Context, method, path string, body any) error {
	var started Started
	if err := c.Do(ctx, method, path, body, &started); err != nil {
		return err
	}
	return c.Await(ctx, started.All()...)
}

// Await returns once all actions have ended. A failure is Transient unless its code says that it would recur.
func (c *Client) Await(ctx context.Context, actions ...schema.Action) (failure error) {
	ctx, cancel := context.WithTimeoutCause(ctx, actionLimit, fmt.Errorf("gave up after %s", actionLimit))
	defer cancel()
	watches := make([]*watch, len(actions))
	for i, action := range actions {
		if watches[i] = (&watch{id: action.ID, ended: make(chan error, 1)}); action.Status == running {
			c.watch(watches[i])
		} else {
			watches[i].ended <- outcome(action)
		}
	}
	defer c.actions.drop(watches...)
	for i, w := range watches {
		select {
		case err := <-w.ended:
			failure = cmp.Or(failure, err)
		case <-ctx.Done():
			c.actions.mu.Lock()
			trouble := c.actions.trouble
			c.actions.mu.Unlock()
			return &wait.Error{
				What: fmt.Sprintf("Hetzner's action %s (%d)", actions[i].Command, w.id), Ended: context.Cause(ctx),
				LastSeen: cmp.Or(c.allowance.limited(), trouble, errors.New("it is running")),
			}
		}
	}
	return failure
}

func outcome(action schema.Action) error {
	if action.Status != failed {
		return nil
	}
	cause := cmp.Or(action.Error, &schema.ActionError{Code: "action_failed", Message: "no reason"})
	err := fmt.Errorf("the action %s (%d) %w: %w", action.Command, action.ID, ErrActionFailed, &Error{Code: cause.Code, Message: cause.Message})
	if Is(err, SoldOut, codeNoHost, codeOverLimit) {
		return err
	}
	return plan.Transient(err)
}

func (c *Client) watch(w *watch) {
	l := &c.actions
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.queue = append(l.queue, w); l.stop == nil {
		var ctx context.Context
		ctx, l.stop = context.WithCancel(context.Background())
		go c.poll(ctx)
	}
}

// drop ends the loop with its last watch.
func (l *watchlist) drop(watches ...*watch) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.queue = slices.DeleteFunc(l.queue, func(w *watch) bool { return slices.Contains(watches, w) })
	if len(l.queue) == 0 && l.stop != nil {
		l.stop()
		l.stop = nil
	}
}

// turn returns the watches that have waited longest for news, and sends them to the back.
func (l *watchlist) turn() []*watch {
	l.mu.Lock()
	defer l.mu.Unlock()
	batch := slices.Clone(l.queue[:min(len(l.queue), actionsAtOnce)])
	l.queue = append(l.queue[len(batch):], batch...)
	return batch
}

func (c *Client) poll(ctx context.Context) {
	for pause := shortestPoll; wait.Sleep(ctx, pause); {
		if pause = min(pause*3/2, longestPoll); c.ask(ctx, c.actions.turn()) {
			pause = shortestPoll
		}
	}
}

// ask reports whether one of the actions has ended.
func (c *Client) ask(ctx context.Context, batch []*watch) (progress bool) {
	if len(batch) == 0 {
		return false
	}
	query := url.Values{}
	for _, w := range batch {
		query.Add("id", strconv.FormatInt(w.id, 10))
	}
	var reply Started
	err := c.Do(ctx, http.MethodGet, "actions?"+query.Encode(), nil, &reply)
	if ctx.Err() != nil {
		return false
	}
	c.actions.mu.Lock()
	c.actions.trouble = err
	c.actions.mu.Unlock()
	for _, w := range batch {
		i := slices.IndexFunc(reply.Actions, func(a schema.Action) bool { return a.ID == w.id && a.Status != running })
		switch {
		case err == nil && i >= 0:
			w.ended <- outcome(reply.Actions[i])
		case err != nil && !plan.IsTransient(err):
			// Not wrapped, since "not found" is here about the action, and says nothing of its resource.
			w.ended <- errors.New("asking about an action: " + err.Error())
		default:
			continue
		}
		c.actions.drop(w)
		progress = true
	}
	return progress
}
