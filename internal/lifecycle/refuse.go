package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/slipway/slipway/internal/nodeconfig"
	"github.com/slipway/slipway/internal/spec"
)

// refuseUnsafeSpec stops a spec that a running cluster cannot take on.
func (a *application) refuseUnsafeSpec() error {
	if a.entry.Status.Begun == nil {
		return nil
	}
	was, is := a.entry.Status.Begun.Cluster.Spec, a.config.Cluster.Spec
	if is.WaivesAddons() && len(usersObjects(was)) > 0 {
		return errors.New("a waiver leaves out a part of spec.addons, whose objects would be deleted from the cluster; supply its file, or remove the entry and the waiver to have them deleted")
	}
	if a.entry.Status.Begun.OnAWS() {
		// The rest depends on what exists, which an update finds out.
		return a.refuseOtherPlace()
	}
	var changed []string
	if was.CloudProvider != is.CloudProvider {
		changed = append(changed, describeFixed("cloudProvider", was.CloudProvider, is.CloudProvider))
	}
	if a.entry.Status.Started {
		changed = append(changed, changedClusterSettings(was, is)...)
	}
	if len(changed) == 0 {
		return nil
	}
	return a.fixedSettingsError(changed)
}

// changedClusterSettings describes the differences in the settings that no running cluster can change.
func changedClusterSettings(was, is spec.ClusterSpec) (changed []string) {
	fixed := func(name string, was, is any) {
		if was != is {
			changed = append(changed, describeFixed(name, was, is))
		}
	}
	if from, to := was.Networking.Name(), is.Networking.Name(); from != to {
		changed = append(changed, describeFixed("networking (kube_network_plugin)", from, to)+
			": pods on the two networks could not reach each other, and the nodes would keep the old one's routes and rules")
	}
	fixed("kubeProxy.enabled (kube_proxy_remove)", was.KubeProxy.On(), is.KubeProxy.On())
	if was.Networking.Calico != nil && is.Networking.Calico != nil {
		fixed("Calico's address pool", was.Networking.Calico.Pool(), is.Networking.Calico.Pool())
	}
	fixed("podCIDR (kube_pods_subnet)", was.PodCIDR, is.PodCIDR)
	fixed("serviceClusterIPRange (kube_service_addresses)", was.ServiceClusterIPRange, is.ServiceClusterIPRange)
	fixed("clusterDNSDomain (cluster_name)", was.ClusterDNSDomain, is.ClusterDNSDomain)
	fixed("nodeCIDRMaskSize (kube_network_node_prefix)", was.KubeControllerManager.NodeCIDRMaskSize, is.KubeControllerManager.NodeCIDRMaskSize)
	return changed
}

func describeFixed(name string, was, is any) string {
	return fmt.Sprintf("%s is %v, and the spec says %v", name, was, is)
}

func (r *run) fixedSettingsError(changed []string) error {
	return fmt.Errorf("cluster %s exists, and these settings cannot change on it:\n  %s\nput them back, or build a new cluster under another name",
		r.name, strings.Join(changed, "\n  "))
}

// refuseUnsafeChanges stops what the hosts, as they are, cannot safely be asked to do.
func (a *application) refuseUnsafeChanges(ctx context.Context) error {
	if renamed := a.where(func(h *host) bool { return h.member != nil && h.member.Machine.Name != h.Name }); len(renamed) > 0 && a.PrepareOnly {
		return fmt.Errorf("--prepare-only renames no host, and %s had another name; apply the file without it first", names(renamed))
	}
	if err := a.refuseAgentDowngrade(); err != nil || a.PrepareOnly {
		return err
	}
	status := a.entry.Status
	if err := a.refuseUnfinishedRestore(); err != nil {
		return err
	}
	left := a.where((*host).isCore, func(h *host) bool { return h.listed && !h.chosen })
	switch {
	case a.remove != nil && status.FirstQuorum.IsZero():
		return fmt.Errorf("cluster %s has not come up yet; take the host out of its file and apply that with --prune, or delete the cluster", a.name)
	case len(left) > 0 && (status.FirstQuorum.IsZero() || a.restore != nil):
		return errors.New("this needs the whole control plane and etcd, and --limit leaves out " + names(left))
	case a.restore != nil:
		if alive := a.where((*host).isLeaving, a.isItself); len(alive) > 0 && !a.Prune {
			return fmt.Errorf("the spec does not list %s, and a restore cannot leave a host of the control plane or etcd behind; list it again, or add --prune to reset it", names(alive))
		}
		return a.chooseBackup(ctx)
	case status.FirstQuorum.IsZero():
		return a.refuseSplitStart()
	}
	if err := errors.Join(a.refuseBadMembers(), a.refuseWithoutTerminal()); err != nil {
		return err
	}
	if err := a.refuseLostData(ctx); err != nil || a.narrow() {
		return err
	}
	a.warnOfOtherController(ctx)
	if a.onCloud && a.Hold && a.upgrading() && len(a.where((*host).isControlPlane, (*host).isRunning)) == 0 {
		return fmt.Errorf("the control plane has new servers while an upgrade is waiting, and this command upgrades nothing; run %s", a.command("reconcile cluster"))
	}
	if err := a.refuseBadVersions(); err != nil || !a.startsUpgrade() {
		return err
	}
	if !a.Hold {
		if err := a.refuseUnhealthy(ctx); err != nil {
			return err
		}
	}
	a.reportRemovedAPIs(ctx)
	return nil
}

func (a *application) refuseUnfinishedRestore() error {
	if restoring := a.entry.Status.Restoring; restoring != "" && a.restore == nil {
		return fmt.Errorf("a restore of cluster %s has begun and not ended; finish it with %s", a.name, a.command("restore cluster --backup "+restoring))
	}
	return nil
}

// refuseSplitStart stops a first start with other members than an earlier, unfinished one
// had: those that have data wait for their old peers, and could form a cluster of their own.
func (a *application) refuseSplitStart() error {
	had := func(h *host) bool { return h.wasStarted() && h.member.Machine.Has(spec.RoleEtcd) }
	changed := a.where(func(h *host) bool {
		return had(h) != (h.listed && h.isEtcd()) || had(h) && h.member.Machine.PeerAddress != h.machine.PeerAddress
	})
	if begun := a.where(had, func(h *host) bool { return h.isUp() && h.facts.HasEtcdData() }); len(begun) > 0 && len(changed) > 0 {
		return fmt.Errorf("etcd on %s has begun its first start, with other members than the spec now has (%s); finish with the former ones, or start over after %s",
			names(begun), names(changed), a.command("delete cluster"))
	}
	return nil
}

func (a *application) refuseBadMembers() error {
	staying := a.where((*host).inCluster, not((*host).isLeaving))
	for _, role := range []spec.Role{spec.RoleControlPlane, spec.RoleEtcd} {
		if !slices.ContainsFunc(staying, func(h *host) bool { return h.Has(role) }) {
			return fmt.Errorf("that would remove the last host with the role %s; add another first, or run %s", role, a.command("delete cluster"))
		}
	}
	var joining []*host
	for _, h := range a.where((*host).isChosen) {
		if h.isRunning() && h.member.Machine.IsNode() && !h.Has(spec.RoleControlPlane) && !h.Has(spec.RoleWorker) {
			return fmt.Errorf("%s is a node, and cannot stop being one in place; run %s, then apply again", h.Name, a.command("delete instance "+h.Name))
		}
		if h.isCore() && (!h.wasStarted() || h.isShedding() || !slices.Equal(h.member.Machine.Roles, h.machine.Roles) || h.member.Machine.PeerAddress != h.machine.PeerAddress) {
			joining = append(joining, h)
		}
	}
	if left := a.where((*host).isCore, (*host).isUp, func(h *host) bool { return h.listed && !h.chosen }); len(joining) > 0 && len(left) > 0 {
		return fmt.Errorf("the whole control plane and etcd must learn of %s, and --limit leaves out %s", names(joining), names(left))
	}
	// A node finds the API only at the addresses that it was last told.
	staysPut := func(h *host) bool {
		return h.wasStarted() && h.Has(spec.RoleControlPlane) && h.member.Machine.Has(spec.RoleControlPlane) && h.member.Machine.PeerAddress == h.machine.PeerAddress
	}
	switch left := a.where((*host).isNode, (*host).wasStarted, func(h *host) bool { return h.listed && !h.chosen }); {
	case a.Limit == nil || len(left) == 0:
	case !slices.ContainsFunc(staying, staysPut):
		return fmt.Errorf("no API server stays where it is, so every node must learn of the new ones, and --limit leaves out %s", names(left))
	case !a.partial && a.changesWireGuard():
		return fmt.Errorf("this changes where the pod network uses WireGuard, which all nodes must do together, and the command leaves out %s; run it on the whole cluster", names(left))
	}
	return nil
}

// changesWireGuard reports whether the run's nodes would encrypt otherwise than the members do.
func (a *application) changesWireGuard() bool {
	was := a.desired
	was.Spec, was.Machines = cmp.Or(a.entry.Status.Applied, a.entry.Status.Begun).Cluster.Spec, nil
	for _, h := range a.where((*host).wasStarted) {
		was.Machines = append(was.Machines, h.member.Machine)
	}
	return was.WireGuardMode() != a.desired.WireGuardMode()
}

var errNoTerminal = errors.New("the roll is to ask before it goes on, and there is no terminal; turn off --interactive, upgrade_node_confirm and upgrade_node_post_upgrade_confirm")

// refuseWithoutTerminal fails before the first change, and not at the first question.
func (a *application) refuseWithoutTerminal() error {
	asks := a.where((*host).isChosen, (*host).isRunning, func(h *host) bool {
		policy := a.config.RollingUpdateOf(h.Group)
		rolls := h.cycled || h.cordoned || h.isOutdated() || slices.ContainsFunc(h.waiting(stageNode.has), h.interrupts)
		return rolls && (policy.Confirm || policy.ConfirmAfter || a.Roll.Interactive)
	})
	if a.Execute && !a.Hold && a.Confirm == nil && len(asks) > 0 {
		return errNoTerminal
	}
	return nil
}

// refuseLostData keeps blank disks from standing in for a cluster that once ran.
func (a *application) refuseLostData(ctx context.Context) error {
	members := a.where((*host).wasStarted, func(h *host) bool { return h.member.Machine.Has(spec.RoleEtcd) })
	blank := filter(members, (*host).isUp, func(h *host) bool { return !h.facts.HasEtcdData() })
	// A member that is only stopped, or out of reach, may yet bring the quorum.
	hopeful := filter(members, func(h *host) bool {
		return !slices.Contains(blank, h) && slices.Contains(h.plan.Start, nodeconfig.UnitEtcd)
	})
	if len(members)-len(blank) > len(members)/2 || len(hopeful) > 0 {
		return nil
	}
	if _, found := a.liveEtcd(ctx, nil); found == nil {
		return nil
	}
	return fmt.Errorf("etcd's data is gone from %s, which leaves cluster %s no quorum, and Slipway starts no empty cluster in its place.\n"+
		"Restore a backup with %s (`slipway get backups` lists them), or start over after %s",
		names(blank), a.name, a.command("restore cluster --backup latest"), a.command("delete cluster"))
}
