//go:build linux

package daemon

import (
	"context"
	"errors"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/slipway/slipway/internal/kubeapi"
	"github.com/slipway/slipway/internal/node/podnet"
	"github.com/slipway/slipway/internal/nodeapi"
)

// network follows the Node list, and keeps the pod network in step with it.
type network struct {
	config nodeapi.AgentConfig
	api    *kubeapi.Client
	// asKubelet may change this machine's own Node.
	asKubelet *kubeapi.Client
	changed   chan struct{}

	mu sync.Mutex
	// peers is nil until one whole list has been read. While the API is away it stays
	// as it is, and so do the routes.
	peers map[string]podnet.Peer

	// admitted is what the packet filter was last told, at that time.
	admitted []netip.Addr
	filtered time.Time
}

func newNetwork(config nodeapi.AgentConfig) (*network, error) {
	api, err := client(nodeapi.AgentCertificate)
	if err != nil {
		return nil, err
	}
	asKubelet, err := client(nodeapi.KubeletCertificate)
	return &network{config: config, api: api, asKubelet: asKubelet, changed: make(chan struct{}, 1)}, err
}

func (n *network) wake() {
	select {
	case n.changed <- struct{}{}:
	default:
	}
}

func (n *network) watch(ctx context.Context, listed func()) error {
	nodes, version, err := kubeapi.List[kubeapi.Node](ctx, n.api, kubeapi.Nodes, "")
	if err != nil {
		return err
	}
	peers := map[string]podnet.Peer{}
	for _, node := range nodes {
		peers[node.Metadata.Name] = podnet.PeerOf(node, n.config.PodCIDR)
	}
	n.mu.Lock()
	n.peers = peers
	n.mu.Unlock()
	n.wake()
	listed()

	return kubeapi.Watch(ctx, n.api, kubeapi.Nodes, version, func(node kubeapi.Node, deleted bool) {
		n.mu.Lock()
		defer n.mu.Unlock()
		name, peer := node.Metadata.Name, podnet.PeerOf(node, n.config.PodCIDR)
		switch {
		case deleted:
			delete(n.peers, name)
		case n.peers[name].Equal(peer):
			return
		default:
			n.peers[name] = peer
		}
		n.wake()
	})
}

func (n *network) sync(ctx context.Context) error {
	n.mu.Lock()
	peers := maps.Clone(n.peers)
	n.mu.Unlock()
	if peers == nil {
		return errors.New("the list of nodes has not been read yet")
	}
	if n.config.OtherNetwork {
		return n.filter(ctx, slices.Collect(maps.Values(peers)))
	}
	self := peers[n.config.Name]
	if !self.Pods.IsValid() {
		return errors.New("the controller manager has not given this node a pod range")
	}
	delete(peers, n.config.Name)
	others := slices.Collect(maps.Values(peers))

	mtu, overlayErr := n.syncOverlay(ctx, self, others)
	if err := errors.Join(overlayErr, n.filter(ctx, others)); err != nil {
		return err
	}
	return podnet.WriteCNIConfig(self.Pods, mtu)
}

// filter starts programs, and every node does so for every change of a Node. So
// between two repairs it acts only on what is news to the packet filter.
func (n *network) filter(ctx context.Context, peers []podnet.Peer) (err error) {
	var sources []netip.Addr
	for _, peer := range peers {
		sources = append(sources, peer.Sources...)
	}
	slices.SortFunc(sources, netip.Addr.Compare)
	repairs := time.Since(n.filtered) >= repairInterval
	if repairs || !slices.Equal(sources, n.admitted) {
		err = podnet.Admit(ctx, sources)
	}
	if repairs && !n.config.OtherNetwork {
		err = errors.Join(err, podnet.AllowForwarding(ctx, n.config.PodCIDR))
	}
	if n.admitted = sources; err != nil {
		n.filtered = time.Time{}
	} else if repairs {
		n.filtered = time.Now()
		// A change of a Node in between puts off the loop's own next round.
		time.AfterFunc(repairInterval, n.wake)
	}
	return err
}
