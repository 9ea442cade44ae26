// Package requestlog keeps the requests that a stand-in for a cloud has had, for tests to count.
//
// It imports no other package of Slipway.
package requestlog

import (
	"slices"
	"sync"
)

// Log holds requests in the order of arrival. The zero value is ready to use.
type Log[Request any] struct {
	mu       sync.Mutex
	idle     sync.Cond
	pending  int
	requests []Request
}

// Admit adds a request, which is made with its number, from 1. Done must follow.
func (l *Log[Request]) Admit(numbered func(int) Request) Request {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.pending++
	l.requests = append(l.requests, numbered(len(l.requests)+1))
	return l.requests[len(l.requests)-1]
}

// Revise replaces a request that is not done, to add its outcome.
func (l *Log[Request]) Revise(number int, request Request) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.requests[number-1] = request
}

// Done says that one request has been dealt with.
func (l *Log[Request]) Done() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.pending--
	l.idle.Broadcast()
}

// Settle waits until every request is done, also those of a client that was killed. A hook must not call it.
func (l *Log[Request]) Settle() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.settle()
}

func (l *Log[Request]) settle() {
	if l.idle.L == nil {
		l.idle.L = &l.mu
	}
	for l.pending > 0 {
		l.idle.Wait()
	}
}

// Requests returns every request since the start or Reset.
func (l *Log[Request]) Requests() []Request {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.requests)
}

// Reset settles, then forgets the requests, so that the next has the number 1.
func (l *Log[Request]) Reset() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.settle()
	l.requests = nil
}
