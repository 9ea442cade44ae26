package state

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"time"
)

const (
	lockLifetime      = time.Minute
	heartbeatInterval = 10 * time.Second
	// storeTimeout bounds the wait for another process's write. It outlasts a dead one's claim.
	storeTimeout = 45 * time.Second
)

var (
	errLost     = errors.New("the lock is lost")
	errReleased = errors.New("the lock was released")
)

// LockedError says who holds a cluster's lock.
type LockedError struct {
	Cluster string
	Holder  Holder
}

func (e *LockedError) Error() string {
	return fmt.Sprintf("cluster %s is locked by %s; try again when that command has ended (if it died, its lock expires within a minute)", e.Cluster, e.Holder)
}

// lease is lock.json. Every format must keep these fields, so that all versions
// of Slipway exclude each other.
type lease struct {
	Format  int       `json:"format"`
	Token   string    `json:"token"`
	Holder  Holder    `json:"holder"`
	Expires time.Time `json:"expires"`
}

// Lock is the right to change one cluster.
type Lock struct {
	store  *Store
	name   string
	token  string
	holder Holder

	ctx    context.Context
	cancel context.CancelCauseFunc
	// held outlives ctx, so that an interrupted command can still save.
	held    context.Context
	release context.CancelFunc
	// stopped is closed when the heartbeat has ended.
	stopped chan struct{}
}

// Lock takes a cluster's lock, or returns a *LockedError. The cluster need not exist.
func (s *Store) Lock(ctx context.Context, name, operation string) (*Lock, error) {
	if err := s.checkName(ctx, name); err != nil {
		return nil, err
	}
	l := &Lock{store: s, name: name, token: rand.Text(), holder: CurrentHolder(operation), stopped: make(chan struct{})}
	// Looking first keeps those who will be turned away out of the holder's way.
	look := func(ctx context.Context) error {
		current, err := l.readLease(ctx)
		return cmp.Or(err, l.taken(current))
	}
	err := look(ctx)
	if err == nil {
		err = l.exclusive(unless(ctx, look), func(ctx context.Context, current *lease) error {
			if err := l.taken(current); err != nil {
				return err
			}
			return l.writeLease(ctx)
		})
	}
	if locked := new(*LockedError); errors.As(err, locked) {
		return nil, err
	} else if err != nil {
		return nil, fmt.Errorf("locking cluster %s: %w", name, err)
	}
	l.ctx, l.cancel = context.WithCancelCause(ctx)
	l.held, l.release = context.WithCancel(context.WithoutCancel(ctx))
	go l.heartbeat()
	return l, nil
}

func (l *Lock) taken(current *lease) error {
	if current != nil && l.store.backend.now().Before(current.Expires) && !current.Holder.Dead() {
		return &LockedError{Cluster: l.name, Holder: current.Holder}
	}
	return nil
}

// CheckUnlocked returns the *LockedError that Lock would. It writes nothing.
func (s *Store) CheckUnlocked(ctx context.Context, name string) error {
	l := &Lock{store: s, name: name}
	current, err := l.readLease(ctx)
	return cmp.Or(err, l.taken(current))
}

// Context ends with the context given to Store.Lock, on Release, and when the lock
// cannot be renewed. Its cause says which.
func (l *Lock) Context() context.Context { return l.ctx }

// Release gives the lock up. It may be called more than once.
func (l *Lock) Release() {
	if l.held.Err() != nil {
		return
	}
	l.release()
	l.cancel(errReleased)
	select {
	case <-l.stopped:
	case <-time.After(storeTimeout):
	}
	// If this fails, the lock ends with this process or expires.
	_ = l.whileHeld(func(ctx context.Context) error {
		return l.store.backend.remove(ctx, path.Join(l.name, lockObject))
	})
}

func (l *Lock) heartbeat() {
	defer close(l.stopped)
	// Work stops before the lease runs out, even if a renewal hangs on a dead disk.
	const safeFor = lockLifetime - heartbeatInterval/2
	overdue := time.AfterFunc(safeFor, func() {
		l.cancel(fmt.Errorf("the lock of cluster %s could not be renewed: %s does not answer", l.name, l.store))
	})
	defer overdue.Stop()
	for renewed := time.Now(); ; {
		select {
		case <-l.held.Done():
			return
		case <-time.After(heartbeatInterval):
		}
		began := time.Now()
		err := l.whileHeld(l.writeLease)
		if err == nil {
			renewed = began
			overdue.Reset(safeFor - time.Since(began))
		} else if errors.Is(err, errLost) || time.Since(renewed) > lockLifetime/2 {
			l.cancel(fmt.Errorf("the lock of cluster %s could not be renewed: %w", l.name, err))
			return
		}
	}
}

// whileHeld runs f if the lock is still this one, and lets nobody take it meanwhile.
// So a process that slept through its lease cannot overwrite its successor's work.
func (l *Lock) whileHeld(f func(context.Context) error) error {
	err := l.exclusive(context.WithoutCancel(l.held), func(ctx context.Context, current *lease) error {
		switch {
		case current == nil:
			return fmt.Errorf("%w: it was removed; run the command again", errLost)
		case current.Token != l.token:
			return fmt.Errorf("%w to %s; run the command again when that one has ended", errLost, current.Holder)
		}
		return f(ctx)
	})
	if errors.Is(err, errLost) {
		l.cancel(fmt.Errorf("cluster %s: %w", l.name, err))
	}
	return err
}

// exclusive runs f with the stored lease, or nil, while no other process writes.
func (l *Lock) exclusive(ctx context.Context, f func(context.Context, *lease) error) error {
	ctx, cancel := context.WithTimeoutCause(ctx, storeTimeout, fmt.Errorf("gave up after %s", storeTimeout))
	defer cancel()
	return l.store.backend.exclusive(ctx, l.name, func(ctx context.Context) error {
		current, err := l.readLease(ctx)
		if err != nil {
			return err
		}
		return f(ctx, current)
	})
}

// readLease returns nil if there is none.
func (l *Lock) readLease(ctx context.Context) (*lease, error) {
	key := path.Join(l.name, lockObject)
	data, err := l.store.backend.read(ctx, key)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var current lease
	if json.Unmarshal(data, &current) != nil || current.Token == "" {
		return nil, fmt.Errorf("%s/%s is damaged; remove it if no other command is changing this cluster", l.store, key)
	}
	return &current, nil
}

func (l *Lock) writeLease(ctx context.Context) error {
	data, err := encode(lease{Format: Format, Token: l.token, Holder: l.holder, Expires: l.store.backend.now().Add(lockLifetime).UTC()})
	if err != nil {
		return err
	}
	return l.store.backend.write(ctx, path.Join(l.name, lockObject), data)
}
