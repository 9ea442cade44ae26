package podnet

import (
	"cmp"
	"net/netip"
	"slices"

	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"

	"github.com/slipway/slipway/internal/machine"
	"github.com/slipway/slipway/internal/nodeapi"
)

// Tunnel is a peer that is reached through WireGuard.
type Tunnel struct {
	Key      wgtypes.Key
	Endpoint netip.Addr
	// Behind are the ranges that are routed to it, and that it may send from.
	Behind []netip.Prefix
	// ToEndpoint says that the peer has Endpoint on an interface, so that pods reach that through the tunnel too.
	ToEndpoint bool
}

// allowed returns all that the peer may send from.
func (t Tunnel) allowed() []netip.Prefix {
	if t.ToEndpoint {
		return append(slices.Clone(t.Behind), netip.PrefixFrom(t.Endpoint, 32))
	}
	return t.Behind
}

// UsesVXLAN reports whether a node may have a peer that it reaches without WireGuard.
func UsesVXLAN(config *nodeapi.WireGuard, self Peer) bool {
	return config == nil || !config.Always && !machine.IsPublic(self.Address)
}

// Divide chooses the way to each peer; both ends choose alike. One that needs WireGuard
// and has published no key yet gets no way at all, and the firewall drops what is sent to its pods.
func Divide(config *nodeapi.WireGuard, self Peer, peers []Peer) (plain []Peer, tunnels []Tunnel) {
	for _, peer := range peers {
		if UsesVXLAN(config, self) && UsesVXLAN(config, peer) {
			plain = append(plain, peer)
			continue
		}
		if peer.Key == (wgtypes.Key{}) || peer.Key == self.Key || !peer.Address.IsValid() || !peer.Pods.IsValid() || peer.Pods.Overlaps(self.Pods) {
			continue
		}
		tunnel := Tunnel{Key: peer.Key, Endpoint: peer.Address, Behind: []netip.Prefix{peer.Pods}}
		if machine.IsPublic(self.Address) {
			tunnel.Endpoint = cmp.Or(peer.Public, peer.Address)
		}
		tunnel.ToEndpoint = tunnel.Endpoint == peer.Node || tunnel.Endpoint == peer.Public
		// A Node says its own address, and must not draw to itself what is meant for a server of the private network.
		believed := config.Network.Contains(peer.Node) != machine.IsPublic(peer.Address)
		if node := peer.Node; config.RouteNodes && believed && node.IsPrivate() && node != tunnel.Endpoint && node != self.Node {
			tunnel.Behind = append(tunnel.Behind, netip.PrefixFrom(node, 32))
		}
		tunnels = append(tunnels, tunnel)
	}
	return plain, tunnels
}
