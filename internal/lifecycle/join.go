package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/slipway/slipway/internal/nodeapi"
	"github.com/slipway/slipway/internal/nodeconfig"
	"github.com/slipway/slipway/internal/problem"
	"github.com/slipway/slipway/internal/spec"
)

// lacksEtcdData reports whether a host is to run etcd, and has no data that its cluster can use.
func (a *application) lacksEtcdData(h *host) bool {
	hadRole := h.member != nil && h.wasStarted() && slices.Contains(h.member.Machine.Roles, spec.RoleEtcd)
	return h.isEtcd() && !h.joined && (!h.facts.HasEtcdData() || !hadRole || h.stale)
}

// joinEtcd makes each chosen etcd host a voting member, one at a time. A member's identity
// is its data: one that has lost it is removed, and added again as a learner.
func (a *application) joinEtcd(ctx context.Context) error {
	hosts := a.where((*host).isChosen, (*host).isEtcd)
	if len(hosts) == 0 || a.remove != nil {
		return nil
	}
	var view etcdView
	err := a.await(ctx, "etcd's quorum", serviceLimit, nil, a.withEtcd(nil, func(_ context.Context, seen etcdView) error {
		view = seen
		return nil
	}))
	if err != nil {
		return err
	}
	// etcd admits no member while another is away, so all that are beyond help go first.
	var joining []*host
	for _, h := range hosts {
		own, err := memberOf(h, view.members, false)
		if err != nil {
			return failed(ctx, "reading etcd's members", h.fault(nodeconfig.UnitEtcd, err, ""))
		}
		switch blank := !h.joined && !h.facts.HasEtcdData(); {
		case own == nil:
			joining = append(joining, h)
		case blank || own.IsLearner || a.runsOtherEtcd(ctx, h):
			a.Display.Step("Removing the member of etcd that %s cannot run any more", h.Name)
			err, joining = a.leaveEtcd(ctx, h, false), append(joining, h)
		case !slices.Equal(own.PeerURLs, []string{nodeconfig.EtcdPeerURL(h.machine)}):
			err = a.await(ctx, "etcd to learn the new address of "+h.Name, spareLimit, nil, a.withEtcd(nil, func(ctx context.Context, view etcdView) error {
				return view.from.etcd().Move(ctx, own.ID, nodeconfig.EtcdPeerURL(h.machine))
			}))
		}
		if err != nil {
			return err
		}
	}
	for _, h := range joining {
		if err := a.addMember(ctx, h); err != nil {
			return err
		}
	}
	return nil
}

// runsOtherEtcd finds a machine that has a member's name, and data from before a restore.
func (a *application) runsOtherEtcd(ctx context.Context, h *host) bool {
	ctx, cancel := etcdDeadline(ctx)
	defer cancel()
	status, err := h.etcd().Status(ctx)
	return err == nil && a.entry.Status.EtcdID != "" && status.Header.ClusterID != a.entry.Status.EtcdID
}

func (a *application) addMember(ctx context.Context, h *host) error {
	a.Display.Step("Adding %s to etcd", h.Name)
	if err := h.agent.SwapEtcdData(ctx, nodeapi.Swap{}); err != nil {
		return failed(ctx, "adding a member", h.fault(nodeconfig.UnitEtcd, err, ""))
	}
	start, peerURL := &nodeapi.EtcdStart{}, nodeconfig.EtcdPeerURL(h.machine)
	err := a.await(ctx, "etcd to admit "+h.Name, spareLimit, nil, a.withEtcd(h, func(ctx context.Context, view etcdView) error {
		start.Members = nil
		admitted := false
		for _, member := range view.members {
			if slices.Contains(member.PeerURLs, peerURL) {
				admitted = true
			} else if member.IsLearner {
				// An interrupted run left it, and there is room for one only.
				return errors.Join(errors.New("another learner is in the way"), view.from.etcd().Remove(ctx, member.ID))
			} else {
				start.Members = append(start.Members, member.Name+"="+member.PeerURLs[0])
			}
		}
		if start.Members = append(start.Members, h.Name+"="+peerURL); admitted {
			return nil
		}
		if err := view.from.etcd().AddLearner(ctx, peerURL); err != nil {
			return h.fault(nodeconfig.UnitEtcd, fmt.Errorf("the cluster does not admit it: %w", err),
				"etcd takes no member while another is down; bring that one back, or remove it with --prune or `slipway delete instance`")
		}
		return nil
	}))
	if err != nil {
		return err
	}
	request := stageEtcd.request(h)
	request.Etcd = start
	if found := a.push(ctx, h, request); found != nil {
		return failed(ctx, "adding a member", found)
	}
	batch := []*host{h}
	err = a.await(ctx, "etcd on "+h.Name+" to catch up", podLimit, batch, inOrder(a.withEtcd(h, func(ctx context.Context, view etcdView) error {
		own, err := memberOf(h, view.members, false)
		if err == nil && own != nil && own.IsLearner {
			err = view.from.etcd().Promote(ctx, own.ID)
		}
		if err != nil {
			return problem.List{unitProblem(h, nodeconfig.UnitEtcd, err.Error())}
		}
		return nil
	}), checkEtcd(batch)))
	h.joined = err == nil
	return err
}

// awaitLoss gives up soon, unless a member is starting: whoever removes one mostly knows what else is down.
func (r *run) awaitLoss(ctx context.Context, h *host) error {
	limit := spareLimit / 6
	briefly, cancel := etcdDeadline(ctx)
	defer cancel()
	units := checkUnits(r.where((*host).isEtcd, (*host).hasSession), nodeconfig.UnitEtcd)(briefly)
	if slices.ContainsFunc(units, func(p problem.Problem) bool { return p.Cause == nodeapi.Starting }) {
		limit = spareLimit
	}
	return r.await(ctx, "etcd to be able to lose "+h.Name, limit, nil, r.etcdCanSpare(h, true))
}

// leaveEtcd removes a host's member by its ID, unless that would cost the quorum. With
// forGood, a member of another name is not taken for the host's because of its address.
func (a *application) leaveEtcd(ctx context.Context, h *host, forGood bool) error {
	if err := a.awaitLoss(ctx, h); err != nil {
		return err
	}
	return a.await(ctx, "etcd to remove "+h.Name, spareLimit, nil, a.withEtcd(h, func(ctx context.Context, view etcdView) error {
		own, err := memberOf(h, view.members, forGood)
		if err != nil || own == nil {
			return err
		}
		// A leader that is removed leaves the cluster without one until an election.
		if own.ID == view.status.Leader && h.hasSession() {
			if err := h.etcd().HandOver(ctx, view.status.Header.MemberID); err != nil {
				return fmt.Errorf("handing over the leadership: %w", err)
			}
		}
		return view.from.etcd().Remove(ctx, own.ID)
	}))
}
