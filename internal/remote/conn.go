package remote

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"path"
	"sync/atomic"
	"time"
)

// Conn is a connection to a host. It is safe for concurrent use.
type Conn struct {
	link       *link
	target     *target
	startLimit time.Duration

	become         bool
	becomePassword string
	// wrongPassword keeps a rejected password from being sent until the account locks.
	wrongPassword atomic.Bool
}

// Run runs a command as root and returns its standard output, also when it fails.
// The error holds the exit status and the end of standard error.
//
// If ctx ends or stdin fails, the command is not killed: it sees the end of its input.
func (c *Conn) Run(ctx context.Context, stdin io.Reader, argv ...string) ([]byte, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	s, err := c.start(ctx, argv, func(input io.Writer) bool {
		if stdin == nil {
			return true
		}
		source := &faultReader{Reader: stdin}
		// A command may well end without reading everything, so only reading can fail.
		if _, _ = io.CopyBuffer(input, source, make([]byte, chunkSize)); source.fault != nil {
			cancel(fmt.Errorf("reading its input: %w", source.fault))
		}
		return source.fault == nil
	})
	if err != nil {
		return nil, c.describe(argv, err)
	}
	defer s.close()
	output, err := interruptible(ctx, func() ([]byte, error) {
		output, _ := io.ReadAll(s.stdout) // wait says why it ended
		return output, s.wait()
	})
	return output, c.describe(argv, err)
}

// Stream starts a command as root, and returns its standard input and output as a
// connection. ctx bounds only the start. When the command fails, Read's error holds
// the end of its standard error; when it succeeds, Read returns io.EOF.
func (c *Conn) Stream(ctx context.Context, argv ...string) (net.Conn, error) {
	s, err := c.start(ctx, argv, nil)
	if err != nil {
		return nil, c.describe(argv, err)
	}
	return bridge(s.stdout, s.channel, func() error { return c.describe(argv, s.wait()) }), nil
}

// Endpoint returns where the connection goes after ~/.ssh/config, and whether it
// passes a bastion or a ProxyCommand.
func (c *Conn) Endpoint() (host string, port int, viaBastion bool) {
	return c.target.host, c.target.port, c.target.via != nil || c.target.proxyCommand != ""
}

// Close ends the connection and its streams.
func (c *Conn) Close() error {
	c.link.close(errClosed)
	return nil
}

// describe names the host and the program. The arguments may be a whole script.
func (c *Conn) describe(argv []string, err error) error {
	switch {
	case err == nil:
		return nil
	case len(argv) == 0, errors.Is(err, ErrNoRoot):
		return fmt.Errorf("%s: %w", c.target, err)
	}
	return fmt.Errorf("%s: %s: %w", c.target, path.Base(argv[0]), err)
}

// interruptible returns f's result, or leaves f behind when ctx ends. Nothing in
// package ssh takes a context.
func interruptible[T any](ctx context.Context, f func() (T, error)) (T, error) {
	var value, none T
	result := make(chan error, 1)
	go func() {
		var err error
		value, err = f()
		result <- err
	}()
	select {
	case err := <-result:
		return value, err
	case <-ctx.Done():
		return none, context.Cause(ctx)
	}
}

// faultReader remembers why reading failed.
type faultReader struct {
	io.Reader
	fault error
}

func (r *faultReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		r.fault = err
	}
	return n, err
}
