package nodeapi

import "net/netip"

// WireGuard says how a node encrypts its pods' traffic.
type WireGuard struct {
	// Always says to use it also between two private addresses.
	Always bool `json:"always,omitempty"`
	// PublicAddress is where peers outside the node's private network reach it.
	PublicAddress netip.Addr `json:"publicAddress,omitzero"`
	// RouteNodes says that the tunnel is the only way to the private addresses of the peers behind it.
	RouteNodes bool `json:"routeNodes,omitempty"`
	// Network is the cluster's private one, in which no peer outside it may claim an address.
	Network netip.Prefix `json:"network,omitzero"`
}

// Annotations that an agent gives its own Node, as the kubelet, which may change no other.
const (
	WireGuardKeyAnnotation  = "slipway/wireguard-key"
	PublicAddressAnnotation = "slipway/public-address"
)

// PublicAddressLabel is how a dedicated server's kubelet tells the cloud controller the server's main address.
const PublicAddressLabel = "slipway/public-address"

// PodMark is the bit that the firewall sets on what this node's pods begin. Such packets take the tunnel to a peer's public address too.
const PodMark = 0x1000

// The largest packets that Hetzner's private networks and its vSwitches carry.
const (
	HetznerNetworkMTU = 1450
	VSwitchMTU        = 1400
)

// VLAN leads from a dedicated server into the cluster's private network. It is the content of VLANPath.
type VLAN struct {
	Format int `json:"format"`
	ID     int `json:"id"`
	// Parent is the interface that carries it.
	Parent  string       `json:"parent"`
	Address netip.Prefix `json:"address"`
	// Network is reached through Gateway.
	Network netip.Prefix `json:"network"`
	Gateway netip.Addr   `json:"gateway"`
}
