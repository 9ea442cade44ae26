// Package remote logs in to hosts over SSH and runs commands there as root.
//
// Within Slipway it may import spec only.
package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/user"
	"path/filepath"
	"sync"
	"time"

	"github.com/slipway/slipway/internal/spec"
)

// Options configure a Dialer.
type Options struct {
	// Dial reaches machines that Slipway made. With it, ~/.ssh and the ssh-agent are
	// not consulted, and the default user is root. Nil means the operator's network.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
	// Key is a PEM private key to try first. It may be empty.
	Key      string
	HostKeys *HostKeys
	// Prompt asks the user for a secret, one question at a time. It is nil without a terminal.
	Prompt func(question string) (string, error)
	// Patience is how long to retry a host. Zero means one attempt.
	Patience time.Duration
	// Retrying, if set, hears the cause of each failure that will be retried.
	Retrying func(host string, err error)
}

// limits are the deadlines of each stage.
type limits struct {
	dial, handshake time.Duration
	// silence is how long a host may send nothing, though it is asked for signs of life.
	silence time.Duration
	// start is how long a login shell and sudo may take to start a command.
	start time.Duration
}

var errClosed = errors.New("the SSH connection was closed")

// Dialer connects to hosts, sharing keys and bastions among them. It is safe for
// concurrent use.
type Dialer struct {
	options         Options
	limits          limits
	serverPort      int
	home, localUser string
	config          func() ([]directive, error)
	knownHosts      sync.Map
	keys            keyring
	// proxySlots bounds handshakes through ProxyCommand, which mostly log in to one bastion.
	proxySlots chan struct{}

	ctx    context.Context
	cancel context.CancelCauseFunc
	// links counts the connections that are open.
	links sync.WaitGroup

	mu       sync.Mutex
	bastions map[string]*bastion
}

// NewDialer returns a dialer. It reads no file until it connects.
func NewDialer(options Options) *Dialer {
	if options.HostKeys == nil {
		options.HostKeys = NewHostKeys(nil, nil)
	}
	d := &Dialer{
		options:    options,
		limits:     limits{dial: 10 * time.Second, handshake: 30 * time.Second, silence: 25 * time.Second, start: time.Minute},
		serverPort: 22,
		home:       os.Getenv("HOME"),
		localUser:  cmp.Or(os.Getenv("USER"), "root"),
		keys:       keyring{prompt: options.Prompt, prompting: make(chan struct{}, 1), files: map[string]*keyFile{}, agents: map[string]*agentKeys{}},
		proxySlots: make(chan struct{}, parallelHandshakes),
		bastions:   map[string]*bastion{},
	}
	if current, err := user.Current(); err == nil {
		d.home, d.localUser = cmp.Or(d.home, current.HomeDir), current.Username
	}
	if options.Dial != nil {
		d.localUser = "root"
	}
	d.config = sync.OnceValues(func() ([]directive, error) {
		if options.Dial != nil || d.home == "" {
			return nil, nil
		}
		return readConfig(filepath.Join(d.home, ".ssh", "config"), d.home, 0)
	})
	d.ctx, d.cancel = context.WithCancelCause(context.Background())
	return d
}

// Close ends every connection that the dialer made.
func (d *Dialer) Close() {
	d.mu.Lock()
	d.cancel(errClosed)
	d.mu.Unlock()
	d.links.Wait()
	d.keys.close()
}

// Connect logs in to a host. ctx bounds only the login.
func (d *Dialer) Connect(ctx context.Context, host spec.Host) (*Conn, error) {
	t, err := d.resolve(host)
	if err != nil {
		return nil, fmt.Errorf("host %s: %w", host.Name, err)
	}
	return d.connectHost(ctx, host, t)
}

func (d *Dialer) connectHost(ctx context.Context, host spec.Host, t *target) (*Conn, error) {
	connected, err := d.connect(ctx, t)
	if err != nil {
		return nil, err
	}
	return &Conn{
		link: connected, target: t, startLimit: d.limits.start,
		become: host.SSH.Become == nil || *host.SSH.Become, becomePassword: host.SSH.BecomePassword,
	}, nil
}

func (d *Dialer) connect(ctx context.Context, t *target) (*link, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(d.ctx, func() { cancel(errClosed) })()
	return d.persist(ctx, t, time.Now().Add(d.options.Patience))
}

// permanent is a failure that waiting will not cure.
type permanent struct{ error }

func (p permanent) Unwrap() error { return p.error }

// After each rejected login, the pause is this fraction of the patience that is left.
// That makes four logins, and fail2ban bans at five by default.
var rejectionPauses = []int64{16, 5, 1}

// persist logs in, with growing pauses between attempts, until patience ends.
func (d *Dialer) persist(ctx context.Context, t *target, patienceEnds time.Time) (*link, error) {
	var last error
	nextPause, rejections := 100*time.Millisecond, 0
	for ctx.Err() == nil {
		connected, err := d.logIn(ctx, t, patienceEnds)
		if err == nil {
			return connected, nil
		}
		if ctx.Err() != nil {
			break
		}
		if errors.As(err, new(permanent)) {
			return nil, fmt.Errorf("%s: %w", t, err)
		}
		left := time.Until(patienceEnds)
		pause := min(nextPause, left)
		nextPause = min(nextPause*3/2, 5*time.Second)
		if errors.As(err, new(rejected)) {
			if pause = 0; rejections < len(rejectionPauses) {
				pause = left / time.Duration(rejectionPauses[rejections])
			}
			rejections++
		}
		if pause <= 0 && last == nil {
			return nil, fmt.Errorf("%s: %w", t, err)
		} else if pause <= 0 {
			return nil, fmt.Errorf("%s: gave up after %s: %w", t, d.options.Patience, err)
		}
		if last = err; d.options.Retrying != nil {
			d.options.Retrying(t.name, err)
		}
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
	if last != nil {
		return nil, fmt.Errorf("%s: %w; last seen: %w", t, context.Cause(ctx), last)
	}
	return nil, fmt.Errorf("%s: logging in: %w", t, context.Cause(ctx))
}
