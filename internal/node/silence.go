//go:build linux

package node

import (
	"net"
	"sync"
	"time"
)

// silenceLimit is a little longer than a live command takes to answer a ping.
const silenceLimit = 12 * time.Second

// listenedTo tells when the other end of a connection falls silent, and when it speaks again.
type listenedTo struct {
	net.Conn
	changed func(silent bool)
	timer   *time.Timer

	mu     sync.Mutex
	silent bool
}

func listenTo(conn net.Conn, changed func(silent bool)) *listenedTo {
	l := &listenedTo{Conn: conn, changed: changed}
	l.timer = time.AfterFunc(silenceLimit, func() { l.note(true) })
	return l
}

func (l *listenedTo) Read(p []byte) (int, error) {
	n, err := l.Conn.Read(p)
	if n > 0 {
		l.timer.Reset(silenceLimit)
		l.note(false)
	}
	return n, err
}

func (l *listenedTo) note(silent bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.silent != silent {
		l.silent = silent
		l.changed(silent)
	}
}
