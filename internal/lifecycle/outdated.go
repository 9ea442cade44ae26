package lifecycle

import (
	"context"
	"slices"

	"github.com/slipway/slipway/internal/cloud"
	"github.com/slipway/slipway/internal/kubeapi"
	"github.com/slipway/slipway/internal/nodeconfig"
	"github.com/slipway/slipway/internal/plan"
	"github.com/slipway/slipway/internal/spec"
)

// needsUpdateAnnotation is how kOps's users ask the next roll to replace a node.
const needsUpdateAnnotation = "kops.k8s.io/needs-update"

func (h *host) isOutdated() bool { return len(h.outdated) > 0 }

// outdated says why a server is to be replaced, as far as the cloud and the state know.
func (r *run) outdated(s cloud.Server) []plan.Difference {
	if s.ID == "" || s.Surplus || s.State == cloud.Failed && len(s.Outdated) == 0 {
		return nil
	}
	reasons := slices.Clone(s.Outdated)
	if slices.Contains(r.entry.Status.Cloud.Condemned, s.ID) {
		reasons = append(reasons, plan.Difference{Name: "--force"})
	}
	return reasons
}

// condemn turns --force into a list of servers, so that the command, when it is
// repeated after an interruption, does not begin again with those that are new.
func (a *application) condemn(context.Context) error {
	chosen, err := a.withinLimit()
	if err != nil || !a.Roll.Force {
		return err
	}
	a.Roll.Force, a.forced = false, true
	known := &a.entry.Status.Cloud
	servers := a.servers(func(s cloud.Server) bool { return chosen(s) && !s.Surplus })
	unfinished := slices.ContainsFunc(servers, func(s cloud.Server) bool { return slices.Contains(known.Forced, s.Name) })
	if unfinished {
		a.preview.Notes = append(a.preview.Notes, "This finishes an earlier roll with --force, and leaves the servers that it replaced.")
	}
	for _, s := range servers {
		if slices.Contains(known.Forced, s.Name) || a.isSurge(s) {
			continue
		}
		if known.Forced = append(known.Forced, s.Name); s.ID != "" && (s.IsBastion() || a.hasJoined(s)) {
			known.Condemned = append(known.Condemned, s.ID)
		}
	}
	return nil
}

// isSurge reports whether a server is one of the last of its group, which a roll has added.
func (a *application) isSurge(s cloud.Server) bool {
	group := serverNames(a.servers(func(other cloud.Server) bool { return other.Group == s.Group && !other.Surplus }))
	// Places are numbered, and 10 comes after 9.
	slices.SortStableFunc(group, func(p, q string) int { return len(p) - len(q) })
	return slices.Index(group, s.Name) >= len(group)-a.entry.Status.Cloud.Surge[s.Group]
}

// limitSurge lets a lower maxSurge end an unfinished roll's extra servers, which the cloud may have no room for.
func (a *application) limitSurge() {
	stored := a.entry.Status.Cloud.Surge
	if len(stored) == 0 {
		return
	}
	a.entry.Status.Cloud.Surge = map[string]int{}
	for _, group := range a.config.Groups {
		name := group.Metadata.Name
		if most, _ := a.config.RollingUpdateOf(name).Resolve(group.Size()); min(stored[name], most) > 0 {
			a.entry.Status.Cloud.Surge[name] = min(stored[name], most)
		}
	}
}

// endForcedRoll forgets a forced roll of the chosen servers, once all of it is done.
func (a *application) endForcedRoll(context.Context) error {
	known := &a.entry.Status.Cloud
	if !a.replaces() || len(known.Forced) == 0 {
		return nil
	}
	chosen, err := a.withinLimit()
	if err != nil {
		return err
	}
	known.Forced = slices.DeleteFunc(known.Forced, func(name string) bool {
		s, found := a.server(name)
		return !found || chosen(s)
	})
	return a.store()
}

// isDispensable reports whether a pass goes on without a host that does not answer.
func (a *application) isDispensable(h *host) bool {
	s, surveyed := a.server(h.Name)
	if a.partial && a.Limit != nil {
		return false
	}
	return surveyed && a.restore == nil && !a.entry.Status.FirstQuorum.IsZero() && (s.State == cloud.Stopped || a.hasJoined(s) && len(a.outdated(s)) > 0)
}

// markOutdated finds the hosts whose servers are replaced. A worker that would be drained for a new
// kubelet is among them. The control plane is upgraded in place, where its stages keep their order.
func (a *application) markOutdated() {
	for _, h := range a.where(func(h *host) bool { return h.wanted }) {
		s, _ := a.server(h.Name)
		if !a.hasJoined(s) || a.partial {
			continue
		}
		h.outdated = a.outdated(s)
		if !h.isCore() && a.needsDrain(h) {
			h.outdated = append(h.outdated, plan.Difference{Name: "spec.kubernetesVersion", From: h.versions[nodeconfig.UnitKubelet], To: a.desired.Spec.KubernetesVersion})
		}
		node := a.nodes[h.Name]
		if _, asked := node.Metadata.Annotations[needsUpdateAnnotation]; asked && !h.isFormer(node) {
			h.outdated = append(h.outdated, plan.Difference{Name: "the Node's annotation " + needsUpdateAnnotation})
		}
	}
}

// unwellFirst orders hosts so that those go first whose loss costs nothing.
func unwellFirst(hosts []*host, nodes map[string]kubeapi.Node) []*host {
	unwell := func(h *host) bool {
		return !h.isUp() || h.cordoned || nodes != nil && h.isNode() && nodes[h.Name].Status.Conditions.Find("Ready").Status != "True"
	}
	return slices.Concat(filter(hosts, unwell), filter(hosts, not(unwell)))
}

// groupRoll is how some servers of one group are replaced.
type groupRoll struct {
	group string
	// surge is how many servers the group has meanwhile, beyond its size.
	surge   int
	batches [][]string
}

// planRoll keeps the order of the hosts, but puts the control plane and etcd first, each server alone.
// Workers go together as far as maxUnavailable allows, and as extra servers stand in for them.
func planRoll(config spec.Config, hosts []*host) (steps []groupRoll) {
	for _, h := range filter(hosts, (*host).isCore) {
		steps = append(steps, groupRoll{group: h.Group, batches: [][]string{{h.Name}}})
	}
	for _, group := range config.Groups {
		var workers []string
		for _, h := range filter(hosts, not((*host).isCore), func(h *host) bool { return h.Group == group.Metadata.Name }) {
			workers = append(workers, h.Name)
		}
		if len(workers) == 0 {
			continue
		}
		surge, unavailable := config.RollingUpdateOf(group.Metadata.Name).Resolve(group.Size())
		surge = min(surge, len(workers))
		steps = append(steps, groupRoll{group: group.Metadata.Name, surge: surge, batches: slices.Collect(slices.Chunk(workers, max(surge+unavailable, 1)))})
	}
	return steps
}
