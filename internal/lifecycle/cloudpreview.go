package lifecycle

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/slipway/slipway/internal/cloud"
	"github.com/slipway/slipway/internal/plan"
	"github.com/slipway/slipway/internal/spec"
)

// roleBastion is only shown. A bastion is no member, and has no role in the cluster.
const roleBastion spec.Role = "bastion"

func rolesShown(s cloud.Server) []spec.Role {
	if s.IsBastion() {
		return []spec.Role{roleBastion}
	}
	return s.Roles
}

// previewOnCloud asks the hosts too, unless some are yet to be made.
func (a *application) previewOnCloud(ctx context.Context) error {
	chosen, err := a.withinLimit()
	if err != nil {
		return err
	}
	bastion := a.entry.Status.Cloud.Bastion
	unborn := a.servers(func(s cloud.Server) bool {
		if s.IsBastion() {
			return s.Name == bastion && (s.State != cloud.Running || a.isNew(s))
		}
		return !s.Surplus && (s.State == cloud.Failed || a.isNew(s) || !s.Address.IsValid())
	})
	// An existing machine reaches the others only once the cloud's firewall or its network admits it.
	unadmitted := len(a.cloud.survey.Changes) > 0 && slices.ContainsFunc(a.existingHosts(), func(h cloud.Host) bool { return a.member(h.Name) == nil })
	if len(unborn) == 0 && !unadmitted {
		if err := a.pass(ctx); err != nil {
			return err
		}
	} else {
		a.describeCluster()
		if !a.preview.New {
			a.preview.Notes = append(a.preview.Notes, "Changes within the servers are found once all of them run.")
		}
	}
	a.describeExisting()
	a.describeServers(chosen)
	for _, s := range a.servers(func(s cloud.Server) bool { return s.State == cloud.Stopped && !s.Surplus }) {
		p := a.serverFault(s.Name)
		a.preview.Notes = append(a.preview.Notes, "Server "+s.Name+" is stopped; "+p.Next+".")
	}
	for _, step := range planRoll(a.config, a.where((*host).isOutdated)) {
		if step.surge > 0 && a.replaces() {
			a.preview.Notes = append(a.preview.Notes, fmt.Sprintf("For its rollingUpdate.maxSurge, %s has %s during the roll.", step.group, count(step.surge, "extra server")))
		}
	}
	if a.Hold && slices.ContainsFunc(a.preview.Hosts, func(h HostChanges) bool { return h.Action == ActionReplace }) {
		a.preview.Notes = append(a.preview.Notes, "This command leaves replacing the servers that are in use to `slipway rolling-update cluster`.")
	}
	return nil
}

// describeServers adds to the preview the servers that no pass has described.
func (a *application) describeServers(chosen func(cloud.Server) bool) {
	for _, s := range a.cloud.survey.Servers {
		if slices.ContainsFunc(a.preview.Hosts, func(h HostChanges) bool { return h.Name == s.Name }) {
			continue
		}
		changes := a.describeServer(s, ActionNone)
		switch reasons := a.outdated(s); {
		case s.Surplus && chosen(s):
			changes.Action, changes.Drain = ActionRemove, a.hasJoined(s)
		case s.Surplus:
			changes.Action = ActionUnlisted
		case s.ID == "" || s.State == cloud.Failed && len(reasons) == 0:
			changes.Action = ActionCreate
		case !chosen(s):
			changes.Action = ActionSkip
		case len(reasons) > 0:
			changes = a.describeReplacement(s, reasons)
		case !s.IsBastion() && !a.hasJoined(s):
			changes.Action = ActionCreate
		}
		a.preview.Hosts = append(a.preview.Hosts, changes)
	}
	slices.SortFunc(a.preview.Hosts, func(p, q HostChanges) int { return cmp.Compare(p.Name, q.Name) })
}

func (a *application) describeServer(s cloud.Server, action Action) HostChanges {
	return HostChanges{Name: s.Name, Address: hostOf(a.config, s).Address, Roles: rolesShown(s), Action: action}
}

func (a *application) describeReplacement(s cloud.Server, reasons []plan.Difference) HostChanges {
	changes := a.describeServer(s, ActionReplace)
	changes.Replace, changes.Drain = reasons, a.hasJoined(s) && s.State == cloud.Running && !a.Roll.CloudOnly && a.member(s.Name).Machine.IsNode()
	if changes.Changes = []string{"replace its server"}; s.EtcdVolume != nil {
		changes.Changes = []string{"replace its server, and keep its etcd volume"}
	}
	for _, reason := range reasons {
		changes.Causes = append(changes.Causes, reason.Name)
	}
	return changes
}

// noteReplaced tells the outcome of servers that are replaced without a pass having said so.
func (a *application) noteReplaced(servers []cloud.Server) {
	for _, s := range servers {
		a.preview.Hosts = append(a.preview.Hosts, a.describeReplacement(s, a.outdated(s)))
	}
}
