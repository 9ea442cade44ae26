package controller

import (
	"context"
	"sync"
)

// Locks has one lock for each key that is in use.
type Locks[K comparable] struct {
	mu   sync.Mutex
	held map[K]chan struct{}
}

// Lock waits for the key, and returns what frees it.
func (l *Locks[K]) Lock(key K) (unlock func()) {
	for {
		unlock, freed := l.take(key)
		if unlock != nil {
			return unlock
		}
		<-freed
	}
}

// TryLock is Lock, but does not wait.
func (l *Locks[K]) TryLock(key K) (unlock func(), free bool) {
	unlock, _ = l.take(key)
	return unlock, unlock != nil
}

func (l *Locks[K]) take(key K) (unlock func(), busy chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if busy = l.held[key]; busy != nil {
		return nil, busy
	}
	freed := make(chan struct{})
	if l.held == nil {
		l.held = map[K]chan struct{}{}
	}
	l.held[key] = freed
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.held, key)
		close(freed)
	}, nil
}

// Lock is a mutex for work that waits. Unlike sync.Mutex, it lets a simulated clock go on meanwhile.
type Lock struct{ locks Locks[struct{}] }

// Hold waits for the lock, and returns what frees it.
func (l *Lock) Hold() (unlock func()) { return l.locks.Lock(struct{}{}) }

// Await is Hold, but returns nil if the context ends first.
func (l *Lock) Await(ctx context.Context) (unlock func()) {
	for {
		unlock, freed := l.locks.take(struct{}{})
		if unlock != nil {
			return unlock
		}
		select {
		case <-freed:
		case <-ctx.Done():
			return nil
		}
	}
}
