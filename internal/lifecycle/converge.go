package lifecycle

import (
	"context"
	"slices"

	"github.com/slipway/slipway/internal/backup"
	"github.com/slipway/slipway/internal/etcdapi"
	"github.com/slipway/slipway/internal/nodeapi"
	"github.com/slipway/slipway/internal/nodeconfig"
	"github.com/slipway/slipway/internal/problem"
)

// converge changes a running cluster. Dead members go first, since etcd admits no new
// member beside them. Live ones go last, when those that replace them have joined.
func (a *application) converge(ctx context.Context) error {
	if a.startsUpgrade() && !a.Hold {
		if _, err := a.backUp(ctx, backup.BeforeUpgrade); err != nil {
			return err
		}
	}
	shrinks := a.remove != nil || len(a.where((*host).isLeaving))+len(a.where((*host).isShedding)) > 0
	if a.remove == nil {
		if err := inTurn(ctx, a.quietReturned, a.resumeEtcd, a.mend, a.dropDeadMembers, a.roll); err != nil {
			return err
		}
	}
	if shrinks {
		if err := a.shrink(ctx); err != nil {
			return err
		}
	}
	// This takes away what the hosts no longer need.
	done := a.where((*host).isChosen, a.differs, not((*host).isUnfinished))
	if found := survey(done, func(h *host) problem.List { return a.push(ctx, h, nodeapi.Apply{Config: h.config}) }); found != nil {
		return failed(ctx, "configuring the hosts", found)
	}
	return a.cycle(ctx)
}

// quietReturned stops the control plane of hosts that were removed while they were down, and are
// listed again. They may serve old data, and the balancers are about to learn of them.
func (a *application) quietReturned(ctx context.Context) error {
	view, noQuorum := a.liveEtcd(ctx, nil)
	if noQuorum != nil {
		// Nothing is known to be stale.
		return nil
	}
	outside, found := outsideEtcd(a.where((*host).isChosen, (*host).isEtcd), view.members)
	if found != nil {
		return failed(ctx, "reading etcd's members", found)
	}
	return failed(ctx, "stopping what is left of a former member", survey(filter(outside, func(h *host) bool { return h.facts.HasEtcdData() }), func(h *host) problem.List {
		if err := h.agent.Stop(ctx, append(slices.Clone(controlPlaneUnits), nodeconfig.UnitEtcd)...); err != nil {
			return h.fault(nodeconfig.UnitEtcd, err, "")
		}
		h.stale = true
		return a.compareHost(ctx, h)
	}))
}

// outsideEtcd returns the hosts that have no member. One that matches two is a problem, and not among them.
func outsideEtcd(hosts []*host, members []etcdapi.Member) (outside []*host, found problem.List) {
	for _, h := range hosts {
		if own, err := memberOf(h, members, false); err != nil {
			found = append(found, h.fault(nodeconfig.UnitEtcd, err, "")...)
		} else if own == nil {
			outside = append(outside, h)
		}
	}
	return outside, found
}

// controlPlaneUnits are in the order in which they stop.
var controlPlaneUnits = []string{nodeconfig.UnitCloudController, nodeconfig.UnitControllerManager, nodeconfig.UnitScheduler, nodeconfig.UnitAPIServer}

// shrink removes hosts and roles, and then tells the others.
func (a *application) shrink(ctx context.Context) error {
	if ready, err := a.awaitSuccessors(ctx); !ready {
		return err
	}
	if err := a.removeHosts(ctx, a.where((*host).isLeaving)); err != nil {
		return err
	}
	return inTurn(ctx, a.shedRoles, a.renderConfigs, a.recordIntent, a.compare, a.mend, a.roll)
}

// mend makes, on all running hosts at once, the changes that interrupt nothing: files,
// the firewall, the agent, and services that are down anyway.
func (a *application) mend(ctx context.Context) error {
	hosts, upgrading := a.where((*host).isChosen, (*host).isRunning, a.differs), a.upgrading()
	return a.pushAll(ctx, "Making the changes that interrupt nothing", hosts, func(h *host) nodeapi.Apply {
		down := slices.Clone(h.plan.Start)
		if restarts := h.waiting(h.interrupts); len(restarts) > 0 && h.plan.Trial == "" {
			down = append(down, a.brokenUnits(ctx, h, restarts)...)
		}
		return nodeapi.Apply{Config: h.without(h.waiting(func(unit string) bool {
			if h.unit(unit).Harmless {
				return false
			}
			otherVersion := upgrading && h.versions[unit] != a.wantedVersion(unit)
			return !slices.Contains(down, unit) || otherVersion || a.lacksEtcdData(h) || h.formerName != "" || h.plan.Trial != ""
		}))}
	})
}

// brokenUnits returns those of the units that serve nobody as they are.
func (a *application) brokenUnits(ctx context.Context, h *host, units []string) (broken []string) {
	hosts := []*host{h}
	found := checkUnits(hosts, units...)(ctx)
	if slices.Contains(units, nodeconfig.UnitEtcd) {
		found = append(found, checkEtcd(hosts)(ctx)...)
	}
	for _, p := range found {
		broken = append(broken, p.Component)
	}
	return broken
}

// roll takes the chosen hosts through the stages.
func (a *application) roll(ctx context.Context) error {
	if err := a.joinEtcd(ctx); err != nil {
		return err
	}
	for s := stageEtcd; s <= stageNode; s++ {
		if s == stageNode {
			if err := a.renewNodes(ctx); err != nil {
				return err
			}
		}
		var joining, changing []*host
		for _, h := range a.where((*host).isChosen, s.pending) {
			switch waits := h.waiting(s.has); {
			case s == stageNode && (a.nodesWait || h.isOutdated()), a.remove != nil:
			case a.Hold && (a.upgrading() || slices.ContainsFunc(waits, h.interrupts) || h.plan.Trial != "" || h.cordoned || h.formerName != ""):
			case s == stageNode && h.versions[nodeconfig.UnitKubelet] == "" && !slices.ContainsFunc(waits, h.interrupts) && h.plan.Trial == "":
				joining = append(joining, h)
			default:
				changing = append(changing, h)
			}
		}
		// New nodes come first, to take the pods of those that are drained.
		if err := a.pushAll(ctx, "Adding "+names(joining), joining, s.request); err != nil {
			return err
		}
		if len(joining) > 0 && len(changing) > 0 {
			if err := a.await(ctx, "the new nodes", serviceLimit, joining, a.nodesReady(joining)); err != nil {
				return err
			}
		}
		if err := a.rollStage(ctx, s, changing); err != nil {
			return err
		}
	}
	return nil
}

func (a *application) rollStage(ctx context.Context, s stage, hosts []*host) error {
	if s == stageEtcd {
		hosts = a.leaderLast(ctx, hosts)
	}
	batches := a.batches(hosts, s == stageNode)
	if s == stageControllers {
		defer a.expireLeases(ctx, hosts)()
	}
	for i, batch := range batches {
		err := a.disturb(ctx, batch, disturbance{
			what: s.String(), stage: s, trial: true, first: i == 0,
			drains: func(h *host) bool { return s == stageNode && a.needsDrain(h) },
			stops: func(h *host) []string {
				return slices.DeleteFunc(h.waiting(s.has), func(unit string) bool { return !h.interrupts(unit) })
			},
			act: func(ctx context.Context, h *host) problem.List {
				request := s.request(h)
				request.Config.Partial, request.Trial = true, s.String()
				if s == stageNode && h.unregistered {
					request.Restart = []string{nodeconfig.UnitKubelet}
				}
				return a.push(ctx, h, request)
			},
		})
		if err == nil && s == stageAPI && !a.rotate {
			batch[0].serves = a.desired.Spec.KubernetesVersion
			a.noteMembers(true)
			err = a.record(ctx)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// batches puts the control plane first, a host at a time. Workers go together as far as
// their group allows, with at most one member of etcd in a batch.
func (a *application) batches(hosts []*host, together bool) (batches [][]*host) {
	var workers []*host
	for _, h := range hosts {
		if !together || h.isControlPlane() {
			batches = append(batches, []*host{h})
		} else {
			workers = append(workers, h)
		}
	}
	for len(workers) > 0 {
		group := workers[0].Group
		_, size := a.config.RollingUpdateOf(group).Resolve(len(a.where(func(h *host) bool { return h.listed && h.Group == group })))
		var batch []*host
		workers = slices.DeleteFunc(workers, func(h *host) bool {
			fits := h.Group == group && len(batch) < max(size, 1) && (!h.isEtcd() || !slices.ContainsFunc(batch, (*host).isEtcd))
			if fits {
				batch = append(batch, h)
			}
			return fits
		})
		batches = append(batches, batch)
	}
	return batches
}
