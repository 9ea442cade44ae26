//go:build linux

package dataplane

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/slipway/slipway/internal/cloud/local/engine"
)

const connectLimit = 5 * time.Second

// balancer is a namespace in which this process has sockets.
type balancer struct {
	*host
	listeners map[listenerKey]*listener
}

type listenerKey struct {
	transport string
	address   netip.AddrPort
}

func (p *Plane) newBalancer(Balancer) (*balancer, error) {
	namespace, err := newNamespace(nil)
	return &balancer{host: p.fabric.host(namespace, "link"), listeners: map[listenerKey]*listener{}}, err
}

func (b *balancer) follow(want Balancer) error {
	if err := b.rules.load(b.namespace, balancerRules(want)); err != nil {
		return err
	}
	links := []Link{want.Link}
	if want.Inside.Network != "" {
		links = append(links, want.Inside)
	}
	if err := b.host.follow(links); err != nil {
		return err
	}
	wanted := map[listenerKey]Listener{}
	for _, spec := range want.Listeners {
		wanted[listenerKey{spec.transport(), netip.AddrPortFrom(want.Address, spec.Port)}] = spec
	}
	for key, l := range b.listeners {
		if _, found := wanted[key]; !found {
			l.close()
			delete(b.listeners, key)
		}
	}
	for key, spec := range wanted {
		if b.listeners[key] == nil {
			l, err := listen(b.namespace, key.address, spec)
			if err != nil {
				return fmt.Errorf("listening on %s: %w", key.address, err)
			}
			b.listeners[key] = l
		}
		b.listeners[key].follow(spec)
	}
	return nil
}

func (b *balancer) remove() error {
	for _, l := range b.listeners {
		l.close()
	}
	clear(b.listeners)
	return b.host.remove()
}

// listener changes its members without dropping a connection.
type listener struct {
	namespace *os.File
	socket    io.Closer
	cancel    context.CancelFunc
	// work is every goroutine that uses the namespace or the socket.
	work sync.WaitGroup

	mutex sync.Mutex
	spec  Listener
	// failures counts the checks that each member has failed in a row.
	failures map[Member]int
	turn     int
}

func listen(namespace *os.File, address netip.AddrPort, spec Listener) (*listener, error) {
	ctx, cancel := context.WithCancel(context.Background())
	l := &listener{namespace: namespace, cancel: cancel, spec: spec, failures: map[Member]int{}}
	err := engine.InNetwork(namespace, func() error {
		if spec.UDP {
			socket, err := net.ListenUDP("udp4", net.UDPAddrFromAddrPort(address))
			if err == nil {
				l.socket = socket
				l.work.Go(func() { l.serveUDP(ctx, socket) })
			}
			return err
		}
		socket, err := net.ListenTCP("tcp4", net.TCPAddrFromAddrPort(address))
		if err == nil {
			l.socket = socket
			l.work.Go(func() { l.serveTCP(ctx, socket) })
		}
		return err
	})
	if err != nil {
		cancel()
		return nil, err
	}
	l.work.Go(func() { l.monitor(ctx) })
	return l, nil
}

func (l *listener) close() {
	l.cancel()
	l.socket.Close()
	l.work.Wait()
}

func (l *listener) follow(spec Listener) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.spec = spec
}

func (l *listener) current() Listener {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return l.spec
}

// candidates returns the members to try for the next client. Without a monitor that is one, dead or alive.
func (l *listener) candidates() []Member {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	members := slices.DeleteFunc(slices.Clone(l.spec.Members), func(m Member) bool {
		return l.spec.Monitor != nil && l.failures[m] >= fatalFailures
	})
	if len(members) == 0 {
		return nil
	}
	l.turn++
	first := l.turn % len(members)
	if l.spec.Monitor == nil {
		return members[first : first+1]
	}
	return slices.Concat(members[first:], members[:first])
}

func (l *listener) dial(ctx context.Context, transport string, target netip.AddrPort) (conn net.Conn, err error) {
	dialer := net.Dialer{Timeout: connectLimit}
	err = engine.InNetwork(l.namespace, func() (err error) {
		conn, err = dialer.DialContext(ctx, transport, target.String())
		return err
	})
	return conn, err
}
