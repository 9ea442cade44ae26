//go:build linux

package member

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/slipway/slipway/internal/etcdapi"
	"github.com/slipway/slipway/internal/node/etcddata"
	"github.com/slipway/slipway/internal/node/upkeep"
	"github.com/slipway/slipway/internal/nodeapi"
	"github.com/slipway/slipway/internal/problem"
	"github.com/slipway/slipway/internal/pull"
)

// changeLimit bounds the calls that change etcd's members.
const changeLimit = 20 * time.Second

func (r *round) act(ctx context.Context, s situation, d decision) error {
	r.found = append(r.found, d.found...)
	switch d.action {
	case actHold:
		return r.stopAll(ctx)
	case actFound:
		if err := r.makeBlank(ctx, ""); err != nil {
			return err
		}
		slog.Info("starting a new etcd", "members", d.members)
		return r.begin(ctx, founder, nodeapi.EtcdStart{Members: initialCluster(d.members), Token: r.Boot.ClusterID})
	case actRecord:
		return r.writeRecord(ctx, pull.Quorum{EtcdID: s.local.clusterID, Epoch: s.data.Epoch})
	case actJoin:
		return r.join(ctx, s, d)
	}
	if err := r.open(ctx, etcdGate); err != nil {
		return err
	}
	switch d.action {
	case actPromote:
		ctx, cancel := context.WithTimeout(ctx, changeLimit)
		defer cancel()
		return d.via.client.Promote(ctx, d.member.ID)
	case actServe:
		return r.serve(ctx, s, d)
	}
	return nil
}

// makeBlank keeps the data of an earlier epoch aside. That of this one is worth nothing beside a live quorum.
func (r *round) makeBlank(ctx context.Context, epoch string) error {
	if err := r.stopAll(ctx); err != nil {
		return err
	}
	if err := etcddata.Swap(nodeapi.EtcdDataDir, nodeapi.Swap{RestoreID: epoch}); err != nil {
		return err
	}
	return etcddata.Begin(nodeapi.EtcdDataDir, epoch)
}

func (r *round) begin(ctx context.Context, as string, start nodeapi.EtcdStart) error {
	if err := etcddata.AllowFirstStart(start); err != nil {
		return err
	}
	if err := r.open(ctx, etcdGate); err != nil {
		return err
	}
	r.begun = as
	return nil
}

// join can be cut short anywhere, since the data goes first and a blank member begins again. It needs no lock:
// it removes only members that cannot run, which never costs a quorum, and etcd admits one learner at a time.
func (r *round) join(ctx context.Context, s situation, d decision) error {
	if err := r.makeBlank(ctx, s.record.Epoch); err != nil {
		return err
	}
	callCtx, cancel := context.WithTimeout(ctx, changeLimit)
	defer cancel()
	etcd := d.via.client
	for _, m := range d.via.members {
		if name := nameOf(m); name == r.Member || m.IsLearner && !s.has(name) {
			slog.Info("removing a member of etcd that has no data", "member", name, "id", m.ID)
			if err := etcd.Remove(callCtx, m.ID); err != nil {
				return fmt.Errorf("removing the former member %s: %w", name, err)
			}
		}
	}
	if err := etcd.AddLearner(callCtx, peerURL(r.Member)); err != nil {
		return fault("the cluster does not admit it yet: "+err.Error(), "etcd takes one new member at a time, and none while another is down")
	}
	_, members, err := etcd.Members(callCtx)
	if err != nil {
		return err
	}
	var names []string
	for _, m := range members {
		names = append(names, nameOf(m))
	}
	own := slices.Index(names, r.Member)
	if own < 0 {
		return errors.New("its learner was removed at once")
	}
	if err := publishPeerNames(s.peerAddresses(names)); err != nil {
		return err
	}
	slog.Info("joining etcd as a learner", "id", members[own].ID)
	return r.begin(ctx, members[own].ID, nodeapi.EtcdStart{Members: initialCluster(names)})
}

func (r *round) serve(ctx context.Context, s situation, d decision) error {
	if err := r.open(ctx, apiGate); err != nil {
		return err
	}
	if _, failure := upkeep.LastBackup(ctx); failure != "" {
		r.note(problem.List{{Component: "backups", Cause: "the last scheduled one failed: " + failure, Warning: true}})
	}
	if err := etcddata.NoteMember(nodeapi.EtcdDataDir, s.local.status.Header.MemberID); err != nil || d.member == nil {
		return err
	}
	// A member may be newer than this round's look at the cloud.
	r.mu.Lock()
	r.cloud.seen = time.Time{}
	r.mu.Unlock()
	if _, err := r.lookAtCloud(ctx); err != nil {
		return err
	}
	s.cloud = r.lastCloud()
	if again := s.surplus(); again == nil || again.ID != d.member.ID {
		return nil
	}
	return r.remove(ctx, s, *d.member)
}

func (r *round) remove(ctx context.Context, s situation, m etcdapi.Member) error {
	ctx, cancel := context.WithTimeout(ctx, changeLimit)
	defer cancel()
	defer r.hurry()
	via := s.local
	if nameOf(m) == r.Member {
		via = s.peers[s.wanted[0]]
		// A leader that is removed leaves the cluster without one until an election.
		if s.local.status.Leader == m.ID {
			if err := s.local.client.HandOver(ctx, via.status.Header.MemberID); err != nil {
				return fmt.Errorf("handing over the leadership: %w", err)
			}
		}
	}
	slog.Info("removing a member of etcd that the cluster no longer has", "member", nameOf(m), "id", m.ID)
	if err := via.client.Remove(ctx, m.ID); err != nil {
		return problem.List{{Component: unitEtcd, Cause: fmt.Sprintf("removing member %s: %v", nameOf(m), err), Warning: true}}
	}
	return nil
}
