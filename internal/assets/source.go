package assets

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"sync"
)

// MirrorVariable names a mirror, and overrides the one in the spec.
const MirrorVariable = "SLIPWAY_ASSETS"

const parallelDownloads = 4

// Source is where software comes from: upstream or a mirror. It remembers results
// and failures, so it serves one command. It is safe for concurrent use.
type Source struct {
	mirror *mirror // nil means upstream
	web    *web
	report func(message string)
	slots  chan struct{}

	indexes memo[*Index]
	files   memo[string]
	own     memo[ownFile]
}

// NewSource returns the source for a mirror: a folder, a file:// or an http(s) URL,
// or "" for upstream. report, which may be nil, hears of downloads and builds.
func NewSource(mirror string, report func(message string)) *Source {
	if report == nil {
		report = func(string) {}
	}
	s := &Source{web: newWeb(report), report: report, slots: make(chan struct{}, parallelDownloads)}
	if location := cmp.Or(os.Getenv(MirrorVariable), mirror); location != "" {
		s.mirror = parseMirror(location)
	}
	return s
}

// String returns "upstream", or the mirror without its credentials.
func (s *Source) String() string {
	if s.mirror == nil {
		return "upstream"
	}
	return s.mirror.name
}

func describe(a Asset) string {
	if a.Image != "" {
		return fmt.Sprintf("image %s for %s", a.Image, a.Arch)
	}
	return fmt.Sprintf("%s %s for %s", a.Component, a.Version, a.Arch)
}

// memo computes each key's result once, for all callers. Unlike sync.Once, a
// caller can give up waiting, and its cancellation does not fail the others.
type memo[T any] struct{ results sync.Map }

type memoResult[T any] struct {
	turn  chan struct{}
	known bool
	value T
	err   error
}

func (m *memo[T]) get(ctx context.Context, key string, compute func() (T, error)) (T, error) {
	stored, _ := m.results.LoadOrStore(key, &memoResult[T]{turn: make(chan struct{}, 1)})
	result := stored.(*memoResult[T])
	select {
	case result.turn <- struct{}{}:
		defer func() { <-result.turn }()
	case <-ctx.Done():
		var none T
		return none, context.Cause(ctx)
	}
	if !result.known {
		result.value, result.err = compute()
		result.known = result.err == nil || ctx.Err() == nil
	}
	return result.value, result.err
}
