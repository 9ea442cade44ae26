//go:build linux

package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"

	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"

	"github.com/slipway/slipway/internal/kubeapi"
	"github.com/slipway/slipway/internal/node/podnet"
	"github.com/slipway/slipway/internal/nodeapi"
)

// syncOverlay leads to each peer through VXLAN or WireGuard, and returns the MTU that suits both.
func (n *network) syncOverlay(ctx context.Context, self podnet.Peer, peers []podnet.Peer) (int, error) {
	config := n.config.WireGuard
	plain, tunnels := podnet.Divide(config, self, peers)
	plainMTU, tunnelMTU := podnet.PodMTU(n.config.PathMTU), math.MaxInt
	var plainErr, tunnelErr error
	if podnet.UsesVXLAN(config, self) {
		plainMTU, plainErr = podnet.SyncVXLAN(n.config.Address, n.config.PathMTU, self, plain)
	} else {
		plainErr = podnet.RemoveDevice(nodeapi.VXLANDevice)
	}
	if config != nil {
		key, err := podnet.WireGuardKey(nodeapi.WireGuardKeyPath)
		if err != nil {
			return 0, errors.Join(plainErr, err)
		}
		if tunnelMTU, tunnelErr = podnet.SyncWireGuard(key, cmp.Or(config.PublicAddress, n.config.Address), self, tunnels); tunnelErr == nil {
			tunnelErr = n.publish(ctx, self, key.PublicKey())
		}
	}
	return min(plainMTU, tunnelMTU), errors.Join(plainErr, tunnelErr)
}

// publish tells the peers this node's public key. It does so as the kubelet, so that no node can speak for another.
func (n *network) publish(ctx context.Context, self podnet.Peer, key wgtypes.Key) error {
	public := n.config.WireGuard.PublicAddress
	if self.Key == key && self.Public == public {
		return nil
	}
	annotations := map[string]any{nodeapi.WireGuardKeyAnnotation: key.String(), nodeapi.PublicAddressAnnotation: nil}
	if public.IsValid() {
		annotations[nodeapi.PublicAddressAnnotation] = public.String()
	}
	patch := map[string]any{"metadata": map[string]any{"annotations": annotations}}
	if err := n.asKubelet.Merge(ctx, kubeapi.Nodes+"/"+n.config.Name, patch); err != nil {
		return fmt.Errorf("publishing the node's WireGuard key: %w", err)
	}
	return nil
}
