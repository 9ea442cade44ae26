// Package simhosts stands in for more SSH hosts than one computer can boot. They speak SSH and the
// agent's calls, and remember what they were given. They run nothing, and their cluster works at once.
//
// Within Slipway it may import assets, kubeapi, nodeapi, nodeconfig and pki.
package simhosts

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os/exec"
	"strings"
	"sync"

	"golang.org/x/crypto/ssh"
)

var network = netip.MustParsePrefix("10.88.0.0/16")

const controlPlanes = 3

// Load is what the hosts have seen of their operator.
type Load struct {
	// Logins counts the connections; MostOpen and MostLoggingIn are the most at one time.
	Logins, MostOpen, MostLoggingIn int
	// Received is in bytes, over SSH. Downloads counts the files that hosts took from the mirror.
	Received, Downloads int
}

// Fleet is a set of hosts, of which the first three are the control plane.
type Fleet struct {
	listener net.Listener
	config   *ssh.ServerConfig
	hosts    []*host
	cluster  *cluster

	mu              sync.Mutex
	load            Load
	open, loggingIn int
}

// Start gives each host an address of this network namespace, which must be a lab's.
func Start(ctx context.Context, count int) (*Fleet, error) {
	if output, err := exec.CommandContext(ctx, "ip", "route", "replace", "local", network.String(), "dev", "lo").CombinedOutput(); err != nil {
		return nil, fmt.Errorf("taking the addresses %s: %w: %s", network, err, output)
	}
	_, key, keyErr := ed25519.GenerateKey(nil)
	signer, err := ssh.NewSignerFromKey(key)
	if err := errors.Join(keyErr, err); err != nil {
		return nil, err
	}
	f := &Fleet{cluster: newCluster(), config: &ssh.ServerConfig{
		PublicKeyCallback: func(ssh.ConnMetadata, ssh.PublicKey) (*ssh.Permissions, error) { return &ssh.Permissions{}, nil },
	}}
	f.config.AddHostKey(signer)
	address := network.Addr().Next()
	for i := range count {
		address = address.Next()
		f.hosts = append(f.hosts, newHost(f, fmt.Sprintf("h%04d", i+1), address))
	}
	if f.listener, err = net.Listen("tcp4", ":0"); err != nil {
		return nil, err
	}
	go func() {
		for conn, err := f.listener.Accept(); err == nil; conn, err = f.listener.Accept() {
			go f.serve(conn)
		}
	}()
	return f, nil
}

// Close takes no more connections.
func (f *Fleet) Close() error { return f.listener.Close() }

// Inventory lists the hosts in Ansible's INI form, with a pod range that has room for a thousand.
func (f *Fleet) Inventory() string {
	lines := func(hosts []*host) string {
		var text strings.Builder
		for _, h := range hosts {
			fmt.Fprintf(&text, "%s ansible_host=%s\n", h.name, h.address)
		}
		return text.String()
	}
	return fmt.Sprintf("[kube_control_plane]\n%s[etcd]\n%[1]s[kube_node]\n%s[all:vars]\nansible_user=root\nansible_port=%d\n"+
		"kube_pods_subnet=10.240.0.0/13\nlocal_path_provisioner_enabled=false\n",
		lines(f.hosts[:controlPlanes]), lines(f.hosts[controlPlanes:]), f.listener.Addr().(*net.TCPAddr).Port)
}

// TakeLoad returns the load since the last call.
func (f *Fleet) TakeLoad() (load Load) {
	f.count(func() { load, f.load = f.load, Load{} })
	return load
}

// Nodes returns how many hosts have started their kubelet.
func (f *Fleet) Nodes() int { return len(f.cluster.names()) }

func (f *Fleet) count(change func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change()
	f.load.MostOpen, f.load.MostLoggingIn = max(f.load.MostOpen, f.open), max(f.load.MostLoggingIn, f.loggingIn)
}

func (f *Fleet) serve(conn net.Conn) {
	defer conn.Close()
	address := conn.LocalAddr().(*net.TCPAddr).AddrPort().Addr().Unmap().As4()
	index := int(address[2])<<8 + int(address[3]) - 2
	if index < 0 || index >= len(f.hosts) {
		return
	}
	f.count(func() { f.load.Logins++; f.open++; f.loggingIn++ })
	defer f.count(func() { f.open-- })
	_, channels, requests, err := ssh.NewServerConn(countedConn{conn, f}, f.config)
	if f.count(func() { f.loggingIn-- }); err != nil {
		return
	}
	go ssh.DiscardRequests(requests)
	for offer := range channels {
		if channel, requests, err := offer.Accept(); err == nil {
			go f.hosts[index].serveChannel(channel, requests)
		}
	}
}

type countedConn struct {
	net.Conn
	fleet *Fleet
}

func (c countedConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.fleet.count(func() { c.fleet.load.Received += n })
	return n, err
}
