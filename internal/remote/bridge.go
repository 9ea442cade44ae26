package remote

import (
	"errors"
	"io"
	"net"
	"sync"
	"time"
)

// flushLimit is how long a closed connection may take to pass on its last write.
const flushLimit = 2 * time.Second

// chunkSize bounds a write to a host. Each connection keeps several buffers of the largest one, for as long as it lasts.
const chunkSize = 16 << 10

// bridgedConn gives a reader and a writer deadlines, and a Close that never blocks.
type bridgedConn struct {
	net.Conn
	closeOutput func() error
	ended       chan struct{}
	cause       error // set when ended is closed
}

// bridge returns a connection that reads from input and writes to output. When input
// ends, it calls wait, whose error replaces io.EOF.
func bridge(input io.Reader, output io.WriteCloser, wait func() error) net.Conn {
	near, far := net.Pipe()
	c := &bridgedConn{Conn: near, closeOutput: sync.OnceValue(output.Close), ended: make(chan struct{})}
	go func() {
		// If output fails, the far end is ending, and input still has its last words.
		if _, err := io.CopyBuffer(output, far, make([]byte, chunkSize)); err != nil {
			_, _ = io.Copy(io.Discard, far)
		}
		_ = c.closeOutput()
	}()
	go func() {
		if _, err := io.Copy(far, input); err != nil {
			_, _ = io.Copy(io.Discard, input)
		}
		c.cause = wait()
		close(c.ended)
		far.Close()
	}()
	return c
}

func (c *bridgedConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	return n, c.explain(err)
}

func (c *bridgedConn) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	return n, c.explain(err)
}

func (c *bridgedConn) explain(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrClosedPipe) {
		select {
		case <-c.ended:
			if c.cause != nil {
				return c.cause
			}
		default:
		}
	}
	return err
}

func (c *bridgedConn) Close() error {
	time.AfterFunc(flushLimit, func() { _ = c.closeOutput() })
	return c.Conn.Close()
}
