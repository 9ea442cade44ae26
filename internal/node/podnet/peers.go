// Package podnet keeps the built-in pod network: a VXLAN device, a WireGuard device
// or both, one route to each other node's pods, and the CNI config.
//
// Within Slipway it may import machine, nodeapi, kubeapi and node/system.
package podnet

import (
	"net"
	"net/netip"
	"slices"
	"strings"

	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"

	"github.com/slipway/slipway/internal/kubeapi"
	"github.com/slipway/slipway/internal/nodeapi"
)

// Peer is what the network needs to know of a node.
type Peer struct {
	// Pods is invalid until the node has been given its range.
	Pods netip.Prefix
	// Address is where overlay packets go. It is invalid until the node has one.
	Address netip.Addr
	// Sources are all addresses that the node's packets may come from, sorted.
	Sources []netip.Addr
	// Node is its InternalIP. Public, if valid, is where nodes outside its private network reach it.
	Node, Public netip.Addr
	// Key is zero until its agent has published one for WireGuard.
	Key wgtypes.Key
}

// PeerOf reads a Node. A range outside the cluster's is not believed.
func PeerOf(node kubeapi.Node, cluster netip.Prefix) Peer {
	peer := Peer{Address: node.InternalIP(), Node: node.InternalIP()}
	peer.Key, _ = wgtypes.ParseKey(node.Metadata.Annotations[nodeapi.WireGuardKeyAnnotation]) // It is zero without one.
	if public, err := netip.ParseAddr(node.Metadata.Annotations[nodeapi.PublicAddressAnnotation]); err == nil && public.Is4() {
		peer.Public, peer.Sources = public, []netip.Addr{public}
	}
	if peer.Address.IsValid() {
		peer.Sources = append(peer.Sources, peer.Address)
	}
	for label, value := range node.Metadata.Labels {
		address, err := netip.ParseAddr(value)
		if err != nil || !address.Is4() {
			continue
		}
		if label == nodeapi.PeerAddressLabel {
			peer.Address = address
		}
		if label == nodeapi.PeerAddressLabel || strings.HasPrefix(label, nodeapi.SourceAddressLabel) {
			peer.Sources = append(peer.Sources, address)
		}
	}
	slices.SortFunc(peer.Sources, netip.Addr.Compare)
	if pods, err := netip.ParsePrefix(node.Spec.PodCIDR); err == nil && cluster.Contains(pods.Addr()) && pods.Bits() >= cluster.Bits() {
		peer.Pods = pods.Masked()
	}
	return peer
}

// Equal reports whether two peers need the same network.
func (p Peer) Equal(other Peer) bool {
	return p.Pods == other.Pods && p.Address == other.Address && p.Node == other.Node && p.Public == other.Public && p.Key == other.Key &&
		slices.Equal(p.Sources, other.Sources)
}

// hardwareAddress follows from a node's range, so nodes need not tell each other theirs.
func (p Peer) hardwareAddress() net.HardwareAddr {
	return append(net.HardwareAddr{0x02, 0x53}, p.Pods.Addr().AsSlice()...)
}
