//go:build linux

package member

import (
	"fmt"
	"slices"
	"strings"

	"github.com/slipway/slipway/internal/etcdapi"
	"github.com/slipway/slipway/internal/node/etcddata"
	"github.com/slipway/slipway/internal/problem"
	"github.com/slipway/slipway/internal/pull"
)

// situation is all that a decision is made of.
type situation struct {
	cloud
	view
	// self is the member, and instance the machine.
	self, instance string
	// record is nil only if S3 has said that there is none.
	record *pull.Quorum
	// pending is a restore that is asked for, and has not begun.
	pending *pull.Restore
	data    etcddata.Data
	begun   string
	// These two are known only while there is neither a record nor data.
	hasBackups  bool
	peerMembers []etcdapi.Member
}

func (s situation) restoring() *pull.Restore {
	if s.record == nil {
		return nil
	}
	return s.record.Restoring
}

type action string

const (
	// actHold runs nothing.
	actHold action = "hold"
	// actWait runs etcd, and leaves the API server as it is.
	actWait action = "wait"
	// actFound starts a first cluster of the members.
	actFound action = "found"
	// actRecord writes that etcd has had a quorum.
	actRecord action = "record"
	// actJoin sets the data aside, and adds the member anew as a learner.
	actJoin action = "join"
	// actPromote runs etcd, and lets it vote once it has caught up.
	actPromote action = "promote"
	// actServe runs etcd and the API server, and removes the member, if one is named.
	actServe action = "serve"
)

type decision struct {
	action action
	// found says why the machine does not serve, or what is wrong although it does.
	found   problem.List
	members []string
	member  *etcdapi.Member
	// via is the member that changes are asked of.
	via *voice
}

const (
	// founder stands in the place of a learner's ID.
	founder       = "founder"
	restoreAdvice = "if most of etcd's volumes are lost, run `slipway restore cluster --backup latest --yes`"
)

func hold(cause, next string) decision { return decision{action: actHold, found: fault(cause, next)} }

// decide is for a mounted volume, while no restore is under way.
func (s situation) decide() decision {
	if s.record == nil {
		return s.decideFirst()
	}
	wanted, quorum := slices.Contains(s.wanted, s.self), s.quorum(s.record.EtcdID)
	var own *etcdapi.Member
	if quorum != nil {
		own = quorum.find(s.self)
	}
	var useless string
	switch {
	case !s.data.Exists && own != nil && own.ID == s.begun:
		return decision{action: actWait, found: fault("it is joining as a learner", "")}
	case !s.data.Exists:
		useless = "its volume is blank"
	case s.data.Epoch != s.record.Epoch:
		useless = "its data is from before a restore"
	case s.local != nil && s.local.clusterID != s.record.EtcdID:
		useless = "its data is of another etcd than the cluster's"
	case quorum != nil && (own == nil || s.data.MemberID != "" && s.data.MemberID != own.ID):
		useless = "its member was removed"
	case own != nil && own.IsLearner && wanted:
		return decision{action: actPromote, member: own, via: quorum, found: fault("it is catching up as a learner", "")}
	case s.local == nil && quorum != nil:
		return decision{action: actWait, found: fault("its member does not answer, although the others have a quorum", "if its data is damaged, delete its volume and its instance; "+makeVolume)}
	case s.local == nil:
		return decision{action: actWait, found: fault("it has no quorum", "wait for the other control-plane instances; "+restoreAdvice)}
	default:
		return decision{action: actServe, member: s.surplus(), via: s.local, found: s.troubles()}
	}
	switch {
	case !wanted:
		left := hold("member "+s.self+" is not among the cluster's", "`slipway rolling-update cluster --yes` removes this instance")
		left.found[0].Warning = true
		return left
	case quorum == nil:
		return hold(useless+", and no other member is part of a quorum, so nothing starts", "wait for the other control-plane instances; "+restoreAdvice)
	}
	return decision{action: actJoin, member: own, via: quorum, found: fault(useless+", so it joins as a new member", "")}
}

// decideFirst is for a cluster without a record of a quorum.
func (s situation) decideFirst() decision {
	waiting := fault("waiting for its first quorum", "")
	members := s.wanted
	if s.peerMembers != nil {
		// The same members and token make the same cluster, whatever Live says by now.
		members = nil
		for _, m := range s.peerMembers {
			members = append(members, nameOf(m))
		}
	}
	switch {
	case s.data.Exists && s.local != nil:
		return decision{action: actRecord, found: waiting}
	case s.data.Exists:
		return decision{action: actWait, found: waiting}
	case s.pending != nil:
		return hold("waiting for the restore to begin", "")
	case hasServed(s.peerMembers) || len(s.peers) > 0:
		return hold("waiting for the other members to record their quorum", restoreAdvice)
	case s.hasBackups:
		return hold("its volume is blank and the cluster has backups, so no empty cluster starts", "run `slipway restore cluster --backup latest --yes`")
	case s.begun == founder:
		return decision{action: actWait, found: waiting}
	case !slices.Contains(members, s.self):
		return hold("member "+s.self+" is not among the first ones, and waits for their quorum", "")
	}
	return decision{action: actFound, members: members, found: waiting}
}

// surplus returns a member that Live has dropped, and that can go now: one whose instance is gone. If those that
// stay are too few for a quorum, the last of such removals could never be made, so a member then leaves while it runs.
func (s situation) surplus() *etcdapi.Member {
	voters, staying, allHealthy := 0, 0, true
	for _, m := range s.local.members {
		name := nameOf(m)
		wanted, healthy := slices.Contains(s.wanted, name), s.healthy(m, s.local)
		if !wanted && !healthy && !s.has(name) {
			return &m
		}
		if !m.IsLearner {
			voters, allHealthy = voters+1, allHealthy && healthy
			if wanted {
				staying++
			}
		}
	}
	if !slices.Contains(s.wanted, s.self) && allHealthy && staying == len(s.wanted) && staying <= voters/2 {
		return s.local.find(s.self)
	}
	return nil
}

// troubles are those of a member that serves.
func (s situation) troubles() problem.List {
	switch said := strings.Join(s.local.status.Errors, "; "); {
	case strings.Contains(said, etcdapi.NoSpace):
		return fault(fmt.Sprintf("it passed its space quota (alarm %s), so the cluster takes only reads and deletes", etcdapi.NoSpace),
			"delete the objects that fill it, if there are such, then run `slipway toolbox defragment --yes`")
	case said != "":
		return fault("it reports: "+said, "")
	}
	return nil
}
