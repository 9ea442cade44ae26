package controller

import (
	"cmp"
	"context"
	"fmt"
	"time"
)

const (
	routineAge, recentAge = 4 * time.Minute, 10 * time.Second
	// agePerPage keeps a large project's lists to a sixth of Hetzner's allowance.
	agePerPage = 6 * time.Second
	// listLimit outlasts a pause after a rate limit, and the slow pages that follow it.
	listLimit = 3 * time.Minute
)

// Catalog keeps one list of a cloud's, so that many questions cost its pages once.
type Catalog[T any] struct {
	// List returns all that there is, or an error.
	List     func(context.Context) ([]T, error)
	PageSize int

	mu           Lock
	items        []T
	err          error
	began, ended time.Time
}

// Get returns the list, which must not be changed, and when its reading began. A failure is kept too, briefly.
func (c *Catalog[T]) Get(ctx context.Context, freshness Freshness) ([]T, time.Time, error) {
	unlock := c.mu.Await(ctx)
	if unlock == nil {
		return nil, time.Time{}, fmt.Errorf("the cloud has not answered: %w", context.Cause(ctx))
	}
	defer unlock()
	maxAge := max(recentAge, time.Duration(len(c.items)/c.PageSize)*agePerPage)
	if freshness == Routine && c.err == nil {
		maxAge = max(maxAge, routineAge)
	}
	if time.Since(c.ended) >= maxAge {
		limited, cancel := context.WithTimeoutCause(ctx, listLimit, fmt.Errorf("gave up after %s", listLimit))
		defer cancel()
		began := time.Now()
		items, err := c.List(limited)
		if ctx.Err() != nil {
			return nil, began, cmp.Or(err, context.Cause(ctx))
		}
		if c.began, c.ended, c.err = began, time.Now(), err; err == nil {
			c.items = items
		}
	}
	if c.err != nil {
		return nil, c.began, c.err
	}
	return c.items, c.began, nil
}

// Forget is for a caller who has changed what the list shows.
func (c *Catalog[T]) Forget() {
	defer c.mu.Hold()()
	c.ended = time.Time{}
}
