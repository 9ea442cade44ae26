//go:build linux

package member

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/slipway/slipway/internal/etcdapi"
	"github.com/slipway/slipway/internal/node/system"
	"github.com/slipway/slipway/internal/node/upkeep"
	"github.com/slipway/slipway/internal/nodeapi"
	"github.com/slipway/slipway/internal/pki"
	"github.com/slipway/slipway/internal/pull"
)

const answerLimit = 4 * time.Second

var loopback = netip.AddrFrom4([4]byte{127, 0, 0, 1})

// voice is what a member that votes in a quorum says.
type voice struct {
	client    *etcdapi.Client
	clusterID string
	members   []etcdapi.Member
	status    etcdapi.Status
}

// find returns the member of a name, or nil.
func (v *voice) find(name string) *etcdapi.Member {
	if at := slices.IndexFunc(v.members, func(m etcdapi.Member) bool { return nameOf(m) == name }); at >= 0 {
		return &v.members[at]
	}
	return nil
}

func nameOf(m etcdapi.Member) string {
	if len(m.PeerURLs) == 0 {
		return m.Name
	}
	return nameAt(m.PeerURLs[0])
}

// view holds the members that answered as part of a quorum.
type view struct {
	local *voice
	peers map[string]*voice
}

// quorum returns the voice of any member of the etcd of an ID, or nil.
func (v view) quorum(clusterID string) *voice {
	if v.local != nil && v.local.clusterID == clusterID {
		return v.local
	}
	for _, peer := range v.peers {
		if peer.clusterID == clusterID {
			return peer
		}
	}
	return nil
}

// healthy reports whether a member has answered as itself, and as part of the same etcd as another.
func (v view) healthy(m etcdapi.Member, like *voice) bool {
	return slices.ContainsFunc([]*voice{v.local, v.peers[nameOf(m)]}, func(said *voice) bool {
		return said != nil && said.clusterID == like.clusterID && said.status.Header.MemberID == m.ID
	})
}

// etcdAt keeps no connection, since an address may be another machine's by the next call.
func etcdAt(address netip.Addr, port uint16) (*etcdapi.Client, error) {
	transport, err := system.Transport(pki.EtcdCA, nodeapi.EtcdCertificate)
	if err != nil {
		return nil, err
	}
	transport.DisableKeepAlives = true
	return etcdapi.New(&http.Client{Transport: transport}, "https://"+netip.AddrPortFrom(address, port).String()), nil
}

func listenTo(ctx context.Context, address netip.Addr) *voice {
	ctx, cancel := context.WithTimeout(ctx, answerLimit)
	defer cancel()
	client, err := etcdAt(address, nodeapi.PortEtcdClient)
	if err != nil {
		return nil
	}
	v := &voice{client: client}
	if v.clusterID, v.members, err = client.Members(ctx); err == nil {
		v.status, err = client.Status(ctx)
	}
	if err != nil {
		return nil
	}
	return v
}

// lookAtEtcd asks all members at once, and puts what they say into the report.
func (k *Keeper) lookAtEtcd(ctx context.Context, c cloud) view {
	began, v := time.Now(), view{peers: map[string]*voice{}}
	var group sync.WaitGroup
	var mu sync.Mutex
	group.Go(func() { v.local = listenTo(ctx, loopback) })
	for member, address := range c.addresses() {
		if member == k.Member {
			continue
		}
		group.Go(func() {
			if said := listenTo(ctx, address); said != nil {
				mu.Lock()
				defer mu.Unlock()
				v.peers[member] = said
			}
		})
	}
	group.Wait()

	described := v.describe(k.Member)
	described.LastBackup, described.BackupError = upkeep.LastBackup(ctx)
	k.mu.Lock()
	before := k.etcd
	if began.After(k.etcdSeen) {
		k.etcd, k.etcdSeen = described, began
	}
	k.mu.Unlock()
	if before == nil || before.Quorum != described.Quorum || !reflect.DeepEqual(before.Members, described.Members) {
		k.Changed()
	}
	return v
}

func (v view) describe(self string) *pull.Etcd {
	described, from := &pull.Etcd{Member: self, Quorum: v.local != nil}, v.local
	for _, peer := range v.peers {
		from = cmp.Or(from, peer)
	}
	if from == nil {
		return described
	}
	described.EtcdID, described.Alarms = from.clusterID, from.status.Errors
	for _, m := range from.members {
		described.Members = append(described.Members, pull.EtcdMember{Name: nameOf(m), Learner: m.IsLearner, Leader: m.ID == from.status.Leader, Healthy: v.healthy(m, from)})
	}
	slices.SortFunc(described.Members, func(a, b pull.EtcdMember) int { return cmp.Compare(a.Name, b.Name) })
	if v.local != nil {
		described.SizeMiB, described.InUseMiB = v.local.status.Size>>20, v.local.status.InUse>>20
	}
	return described
}

// memberNames returns the members that etcd had at the last look.
func (k *Keeper) memberNames() (names []string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.etcd != nil {
		for _, m := range k.etcd.Members {
			names = append(names, m.Name)
		}
	}
	return names
}

// lookForEarlierCluster seeks what a missing record would hide. A member tells its peers of its cluster even without a quorum.
func (r *round) lookForEarlierCluster(ctx context.Context, s *situation) error {
	items, err := r.backups.List(ctx)
	if err != nil {
		return fmt.Errorf("looking for backups before starting a new etcd: %w", err)
	}
	for _, item := range items {
		s.hasBackups = s.hasBackups || item.ID.ClusterID == r.Boot.ClusterID
	}
	for member, address := range s.addresses() {
		if member == r.Member {
			continue
		}
		client, failure := etcdAt(address, nodeapi.PortEtcdPeer)
		if err = errors.Join(err, failure); failure != nil {
			continue
		}
		askCtx, cancel := context.WithTimeout(ctx, answerLimit)
		members, _ := client.PeerMembers(askCtx) // a peer that does not run has nothing to tell
		cancel()
		if len(members) > 0 && !hasServed(s.peerMembers) {
			s.peerMembers = members
		}
	}
	return err
}

// hasServed reports whether a cluster has ever had a quorum, without which no member can tell its client URLs.
func hasServed(members []etcdapi.Member) bool {
	return slices.ContainsFunc(members, func(m etcdapi.Member) bool { return len(m.ClientURLs) > 0 })
}
