package remote

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"golang.org/x/crypto/ssh"
)

// parallelHandshakes stays below the 10 at which sshd's MaxStartups drops connections.
const parallelHandshakes = 8

// bastion is one login to a jump host, which all hosts behind it share, also if it fails.
type bastion struct {
	slots chan struct{}
	ready chan struct{}
	// These are set when ready is closed.
	link  *link
	err   error
	ended time.Time
}

// stale reports whether it is time for a new login.
func (b *bastion) stale() bool {
	select {
	case <-b.ready:
	default:
		return false
	}
	if b.err != nil {
		return time.Since(b.ended) > 10*time.Second
	}
	return b.link.ctx.Err() != nil
}

func (d *Dialer) bastion(ctx context.Context, t *target, patienceEnds time.Time) (*bastion, error) {
	d.mu.Lock()
	b := d.bastions[t.route()]
	if b == nil || b.stale() {
		b = &bastion{slots: make(chan struct{}, parallelHandshakes), ready: make(chan struct{})}
		d.bastions[t.route()] = b
		go func() {
			defer close(b.ready)
			b.link, b.err = d.persist(d.ctx, t, patienceEnds)
			b.ended = time.Now()
		}()
	}
	d.mu.Unlock()
	select {
	case <-b.ready:
		return b, b.err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// open returns a connection to the target's SSH port. Call release after the handshake.
func (d *Dialer) open(ctx context.Context, t *target, patienceEnds time.Time) (conn net.Conn, release func(), err error) {
	var slots chan struct{}
	dial := d.options.Dial
	switch {
	case t.via != nil:
		b, err := d.bastion(ctx, t.via, patienceEnds)
		if err != nil {
			return nil, nil, permanent{err} // it has been retried already
		}
		slots, dial = b.slots, b.dial
	case t.proxyCommand != "":
		slots = d.proxySlots
		dial = func(context.Context, string, string) (net.Conn, error) { return startProxy(t.proxyCommand) }
	case dial == nil:
		dial = (&net.Dialer{}).DialContext
	}
	release = func() {}
	if slots != nil {
		select {
		case slots <- struct{}{}:
			release = func() { <-slots }
		case <-ctx.Done():
			return nil, nil, context.Cause(ctx)
		}
	}
	limit := d.limits.dial
	if t.detour != nil {
		limit /= 3
	}
	dialCtx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	if conn, err = dial(dialCtx, "tcp", t.address()); err == nil {
		return conn, release, nil
	}
	release()
	if timeout, ok := errors.AsType[net.Error](err); ok && timeout.Timeout() && t.detour != nil {
		// If this fails too, the direct way is the one to mend.
		if conn, release, err := d.open(ctx, t.detour, patienceEnds); err == nil {
			return conn, release, nil
		}
	}
	return nil, nil, explainDial(t, err)
}

func (b *bastion) dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := b.link.client.DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	// A channel's Close does not wake its reader while the far end is dead.
	return bridge(conn, conn, func() error { return nil }), nil
}

func explainDial(t *target, err error) error {
	from := ""
	if t.via != nil {
		from = " (seen from bastion " + t.via.name + ")"
	}
	var refusal *ssh.OpenChannelError
	var lookup *net.DNSError
	var timeout net.Error
	// A bastion reports the cause only as text.
	text := strings.ToLower(err.Error())
	switch {
	case errors.As(err, &refusal) && refusal.Reason == ssh.Prohibited:
		return permanent{fmt.Errorf("bastion %s does not allow forwarding to it; check AllowTcpForwarding and PermitOpen there", t.via.name)}
	case errors.As(err, &lookup):
		return fmt.Errorf("its name cannot be resolved: %s; check the address, and HostName in ~/.ssh/config", lookup.Err)
	case errors.Is(err, syscall.ECONNREFUSED), strings.Contains(text, "connection refused"):
		return fmt.Errorf("connection refused%s: the port is closed; check that sshd runs and listens on port %d", from, t.port)
	case errors.As(err, &timeout) && timeout.Timeout(), strings.Contains(text, "timed out"):
		return fmt.Errorf("the connection timed out%s; check the address, that the machine is on, and that no firewall drops port %d", from, t.port)
	}
	return fmt.Errorf("it is unreachable%s: %w; check the address, and that the machine is on", from, err)
}

// proxyProcess is the standard input of a ProxyCommand. Closing it ends the command.
type proxyProcess struct {
	*os.File
	process *os.Process
}

func (p proxyProcess) Close() error {
	_ = p.process.Signal(syscall.SIGHUP) // as ssh does; it may have ended already
	return p.File.Close()
}

func startProxy(commandLine string) (net.Conn, error) {
	// Pipes from os/exec would be closed by Wait, with output still unread.
	stdin, input, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer stdin.Close()
	output, stdout, err := os.Pipe()
	if err != nil {
		input.Close()
		return nil, err
	}
	defer stdout.Close()
	stderr := &tail{}
	command := exec.Command("/bin/sh", "-c", "exec "+commandLine)
	command.Stdin, command.Stdout, command.Stderr, command.WaitDelay = stdin, stdout, stderr, time.Second
	if err := command.Start(); err != nil {
		input.Close()
		output.Close()
		return nil, fmt.Errorf("starting ProxyCommand: %w", err)
	}
	return bridge(output, proxyProcess{input, command.Process}, func() error {
		output.Close()
		if err := command.Wait(); err != nil {
			return fmt.Errorf("ProxyCommand of ~/.ssh/config ended with %w%s", err, stderr.suffix())
		}
		return nil
	}), nil
}
