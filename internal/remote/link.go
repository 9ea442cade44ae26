package remote

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/crypto/ssh"
)

// keepalives is how many signs of life a host may miss.
const keepalives = 5

var errHandshakeTimeout = errors.New("the port is open, but the SSH login timed out; check that sshd is what listens there, and whether the ssh-agent waits for a confirmation")

// link is a logged-in connection that notices when its host dies.
type link struct {
	client *ssh.Client
	conn   *heardConn
	// ctx ends with the link, and its cause says why.
	ctx    context.Context
	cancel context.CancelCauseFunc
}

// heardConn notes when bytes arrive. On a slow line the answer to a keepalive queues
// behind bulk data, so any byte counts as a sign of life.
type heardConn struct {
	net.Conn
	heard atomic.Bool
}

func (c *heardConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if n > 0 {
		c.heard.Store(true)
	}
	return n, err
}

// handshake logs in over conn, and closes it on failure.
func handshake(ctx context.Context, conn net.Conn, t *target, config *ssh.ClientConfig) (*link, error) {
	l := &link{conn: &heardConn{Conn: conn}}
	result := make(chan error, 1)
	// Closing conn would not interrupt an ssh-agent that hangs.
	go func() {
		client, channels, requests, err := ssh.NewClientConn(l.conn, t.address(), config)
		if err == nil {
			l.client = ssh.NewClient(client, channels, requests)
		}
		result <- err
	}()
	select {
	case <-ctx.Done():
		conn.Close()
		return nil, context.Cause(ctx)
	case err := <-result:
		if err != nil {
			return nil, explainHandshake(err)
		}
	}
	l.ctx, l.cancel = context.WithCancelCause(context.Background())
	return l, nil
}

func explainHandshake(err error) error {
	var final permanent
	switch {
	case errors.As(err, &final):
		return final
	case errors.As(err, new(*ssh.AlgorithmNegotiationError)):
		return permanent{fmt.Errorf("%w; allow a current algorithm in its sshd_config", err)}
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrClosedPipe), errors.Is(err, net.ErrClosed), errors.Is(err, syscall.ECONNRESET), errors.Is(err, syscall.EPIPE):
		return errors.New("the server hung up during the SSH login; it may be starting, overloaded (MaxStartups) or blocking this address")
	}
	return err
}

func (l *link) close(cause error) {
	l.cancel(cause)
	l.conn.Close()
}

// watch closes the link when the dialer closes or the host falls silent.
func (d *Dialer) watch(l *link) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.ctx.Err() != nil {
		l.close(errClosed)
		return
	}
	go func() {
		err := l.client.Wait()
		l.close(fmt.Errorf("the SSH connection was lost (%v); check whether the machine or its sshd restarted, then run the command again", printable(fmt.Sprint(err))))
	}()
	ask := make(chan struct{}, 1)
	go func() {
		for range ask {
			_, _, _ = l.client.SendRequest("keepalive@openssh.com", true, nil) // any answer will do
		}
	}()
	d.links.Go(func() {
		defer close(ask)
		// Counting ticks, not time, forgives a process that was suspended.
		ticker := time.NewTicker(d.limits.silence / keepalives)
		defer ticker.Stop()
		for missed := 0; missed < keepalives; {
			select {
			case <-l.ctx.Done():
				return
			case <-d.ctx.Done():
				l.close(errClosed)
				return
			case <-ticker.C:
			}
			if missed++; l.conn.heard.Swap(false) {
				missed = 0
			}
			select {
			case ask <- struct{}{}:
			default:
			}
		}
		l.close(fmt.Errorf("the host has not answered for %s; check that it is on and reachable, then run the command again", d.limits.silence))
	})
}
