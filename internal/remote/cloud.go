package remote

import (
	"context"
	"fmt"
	"strings"

	"github.com/slipway/slipway/internal/spec"
)

// Server is a machine that Slipway made on a cloud. Only the dialer's Key logs in to
// it. A cloud gives an address to one server after another, so the host key is pinned
// by the server's ID, and known_hosts has no say.
type Server struct {
	Name, ID      string
	Address, User string
	// Via is its bastion, if it has one.
	Via *Server
	// Booting says that it may yet replace its host key, which is therefore not pinned.
	Booting bool
}

const serverPinPrefix = "server/"

// ServerPin returns the name under which the host key of a server is pinned.
func ServerPin(id string) string { return serverPinPrefix + id }

// PinnedServer returns the ID of the server that a pin belongs to, if it belongs to one.
func PinnedServer(pin string) (id string, ok bool) { return strings.CutPrefix(pin, serverPinPrefix) }

// ConnectServer is Connect for a server.
func (d *Dialer) ConnectServer(ctx context.Context, server Server) (*Conn, error) {
	t, err := d.resolveServer(server, "host")
	if err != nil {
		return nil, fmt.Errorf("host %s: %w", server.Name, err)
	}
	connected, err := d.connect(ctx, t)
	if err != nil {
		return nil, err
	}
	return &Conn{link: connected, target: t, startLimit: d.limits.start, become: true}, nil
}

// ConnectWithDetour is Connect, but goes by way of a server if the host's port does not answer at all.
// The server reaches the host at the address.
func (d *Dialer) ConnectWithDetour(ctx context.Context, host spec.Host, server Server, address string) (*Conn, error) {
	t, err := d.resolve(host)
	if err == nil {
		t.detour = &target{kind: t.kind, name: t.name, host: address, port: t.port}
		t.detour.via, err = d.resolveServer(server, "bastion")
	}
	if err != nil {
		return nil, fmt.Errorf("host %s: %w", host.Name, err)
	}
	return d.connectHost(ctx, host, t)
}

// resolveServer takes from ~/.ssh/config only the way to the first server, such as a ProxyJump.
func (d *Dialer) resolveServer(server Server, kind string) (t *target, err error) {
	t = &target{kind: kind, name: server.Name, alias: server.Address, user: server.User, port: d.serverPort, serverID: server.ID, booting: server.Booting}
	if server.Via != nil {
		if t.via, err = d.resolveServer(*server.Via, "bastion"); err != nil {
			return nil, fmt.Errorf("bastion: %w", err)
		}
	}
	err = d.complete(t, server.User, 0)
	t.identityFiles, t.certificateFiles, t.agentSocket, t.knownHostsFiles = nil, nil, "", nil
	return t, err
}
