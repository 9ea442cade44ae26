package podnet

import (
	"fmt"
	"net/netip"
	"testing"

	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"

	"github.com/slipway/slipway/internal/nodeapi"
)

// nodeAt returns the peer with the pods 100.96.N.0/24. Its addresses are its InternalIP, then where it is reached, then a public one.
func nodeAt(n byte, addresses ...string) Peer {
	p := Peer{Key: wgtypes.Key{n}, Pods: netip.PrefixFrom(netip.AddrFrom4([4]byte{100, 96, n, 0}), 24)}
	for i, address := range addresses {
		*[]*netip.Addr{&p.Node, &p.Address, &p.Public}[i] = netip.MustParseAddr(address)
	}
	return p
}

func TestTheWayToEachPeer(t *testing.T) {
	var (
		server    = nodeAt(1, "10.0.0.2", "10.0.0.2", "203.0.113.1")
		neighbour = nodeAt(2, "10.0.0.3", "10.0.0.3", "203.0.113.2")
		dedicated = nodeAt(3, "198.51.100.3", "198.51.100.3")
		behindNAT = nodeAt(4, "192.168.1.4", "198.51.100.4")
		impostor  = nodeAt(5, "10.0.0.3", "198.51.100.5")
		keyless   = dedicated
		onHetzner = &nodeapi.WireGuard{RouteNodes: true, Network: netip.MustParsePrefix("10.0.0.0/16")}
	)
	keyless.Key = wgtypes.Key{}
	for i, c := range []struct {
		config     *nodeapi.WireGuard
		self, peer Peer
		want       string
	}{
		{nil, server, dedicated, "VXLAN"},
		{onHetzner, server, neighbour, "VXLAN"},
		{onHetzner, server, dedicated, "198.51.100.3 [100.96.3.0/24 198.51.100.3/32]"},
		{onHetzner, dedicated, server, "203.0.113.1 [100.96.1.0/24 10.0.0.2/32 203.0.113.1/32]"},
		{onHetzner, server, behindNAT, "198.51.100.4 [100.96.4.0/24 192.168.1.4/32]"},
		{onHetzner, server, impostor, "198.51.100.5 [100.96.5.0/24]"},
		{onHetzner, server, keyless, "none"},
		{&nodeapi.WireGuard{}, dedicated, behindNAT, "198.51.100.4 [100.96.4.0/24]"},
		{&nodeapi.WireGuard{Always: true}, server, neighbour, "10.0.0.3 [100.96.2.0/24 10.0.0.3/32]"},
	} {
		got := "none"
		if plain, tunnels := Divide(c.config, c.self, []Peer{c.peer}); len(plain) > 0 {
			got = "VXLAN"
		} else if len(tunnels) > 0 {
			got = fmt.Sprint(tunnels[0].Endpoint, tunnels[0].allowed())
		}
		if got != c.want {
			t.Errorf("case %d: got %s, want %s", i, got, c.want)
		}
	}
}
