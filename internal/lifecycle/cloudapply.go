package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/slipway/slipway/internal/cloud"
	"github.com/slipway/slipway/internal/machine"
	"github.com/slipway/slipway/internal/problem"
	"github.com/slipway/slipway/internal/remote"
	"github.com/slipway/slipway/internal/spec"
	"github.com/slipway/slipway/internal/wait"
)

// applyOnCloud puts the cloud's steps around passes over the hosts. Each pass observes
// anew, and is to a replaced server what an apply is to a wiped host.
func (a *application) applyOnCloud(ctx context.Context) error {
	if err := a.newEntry(); err != nil {
		return err
	}
	if err := a.refuseUnsafeSpec(); err != nil {
		return err
	}
	a.chooseProvider(a.config)
	switch {
	case a.rotate:
		return a.pass(ctx)
	case a.remove != nil:
		if existing, err := a.namesExisting(); err != nil {
			return err
		} else if existing {
			return a.removeExisting(ctx)
		}
		return a.replaceNamed(ctx)
	case a.repair != nil:
		return a.repairServers(ctx)
	}
	if a.Config != nil {
		a.entry.Config = a.config
	}
	a.Display.Step("Reading the cloud")
	if err := inTurn(ctx, a.refuseBeforeCloud, a.readCloud, a.takeCloudCredential, a.condemn); err != nil {
		return err
	}
	if !a.Execute {
		return a.previewOnCloud(ctx)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	a.prefetch(ctx)
	return inTurn(ctx, a.recordProject, a.retireIdle, a.build, a.replaceBastions, a.retireFailed,
		a.firstPass, a.replaceOutdated, a.dropSurplus, a.endForcedRoll, a.reportStopped, a.awaitEndpoint)
}

// refuseBeforeCloud stops, by the state alone, what a pass would refuse only once the cloud has changed.
func (a *application) refuseBeforeCloud(context.Context) error {
	status := a.entry.Status
	if a.Roll.Force && (a.Roll.Reboot || a.Roll.Exec != "") {
		return errors.New("on a cloud --force replaces the servers, so there is nothing for --reboot or --exec to do; leave out one or the other")
	}
	if a.Execute && a.Roll.Interactive && a.Confirm == nil {
		return errNoTerminal
	}
	if err := a.takeBackupCredential(a.config.Cluster.Spec); err != nil || status.FirstQuorum.IsZero() || a.restore != nil || a.PrepareOnly {
		return err
	}
	if err := a.refuseUnfinishedRestore(); err != nil {
		return err
	}
	for _, member := range status.Members {
		if err := refuseVersionStep(member.Machine.Name, member.ServerVersion, a.kubernetesVersion(a.config.Cluster.Spec)); err != nil {
			return err
		}
	}
	return nil
}

func (a *application) readCloud(ctx context.Context) error {
	a.limitSurge()
	a.priced = !a.Execute
	if err := a.surveyCloud(ctx, a.cloudSpec()); err != nil {
		return err
	}
	for _, warning := range a.cloud.survey.Warnings {
		a.Display.Warn("%s", warning)
	}
	a.preview.Cloud, a.preview.Price = slices.Clone(a.cloud.survey.Changes), a.cloud.survey.Price
	refusal := a.refuseDroppedData()
	if refusal == nil || a.restore == nil {
		return refusal
	}
	// A restore needs no volume, once its backup is known to be whole and outside the servers.
	chosen, err := a.findBackup(ctx)
	if err != nil {
		return err
	}
	file, _, err := a.fetch(ctx, chosen)
	if err != nil {
		return err
	}
	return file.Close()
}

// refuseDroppedData keeps a build from deleting the volumes of so many members that etcd never has a quorum
// again. That can happen only to places that the spec has dropped while they have no server.
func (a *application) refuseDroppedData() error {
	var members, dropped, lost []string
	for _, member := range a.entry.Status.Members {
		if name := member.Machine.Name; member.Started && member.Machine.Has(spec.RoleEtcd) && !member.LeftEtcd {
			members = append(members, name)
			if s, found := a.server(name); !found || s.Surplus && s.ID == "" {
				dropped = append(dropped, name)
			} else if was := member.Machine.Server.EtcdVolume; was != nil && (s.EtcdVolume == nil || s.EtcdVolume.ID != was.ID) {
				lost = append(lost, name)
			}
		}
	}
	if a.entry.Status.FirstQuorum.IsZero() || len(dropped) == 0 || (len(dropped)+len(lost))*2 < len(members) {
		return nil
	}
	return fmt.Errorf("the spec has no place for %s, whose servers are gone, and etcd has no quorum without their volumes; "+
		"put their groups back as they were, run %s, and shrink them after that", strings.Join(dropped, ", "), a.command("update cluster"))
}

// retireMember deletes the server of a host that has left the cluster.
func (a *application) retireMember(ctx context.Context, h *host) error {
	if member := a.member(h.Name); member != nil && h.isEtcd() {
		member.LeftEtcd = true
		if err := a.store(); err != nil {
			return err
		}
	}
	h.closeSession()
	s, _ := a.server(h.Name)
	return a.retire(ctx, s)
}

// recordProject stores the ID, the login key and the project before anything in the cloud depends on them.
func (a *application) recordProject(context.Context) error {
	status := &a.entry.Status
	status.Cloud.CloudProject = cmp.Or(status.Cloud.CloudProject, a.cloud.project)
	// A repair builds from this spec, and must not undo what this run makes of the cloud.
	if a.restore == nil || !status.Started {
		status.Begun = &a.config
	}
	return a.store()
}

// prefetch downloads, while the cloud builds, what the new servers are likely to need. The pass
// that needs a file reports what is wrong with it.
func (a *application) prefetch(ctx context.Context) {
	traits := machine.Traits{Arch: "amd64"}
	if members := a.entry.Status.Members; len(members) > 0 {
		traits = members[0].Machine.Traits
	}
	var machines []machine.Machine
	for _, s := range a.servers(func(s cloud.Server) bool { return !s.IsBastion() && !s.Surplus && !a.hasJoined(s) }) {
		m := machine.Machine{Roles: s.Roles, Traits: traits}
		m.Traits.Arch = cmp.Or(s.Arch, traits.Arch)
		machines = append(machines, m)
	}
	if len(machines) == 0 {
		return
	}
	cluster := a.config.Cluster.Spec
	cluster.KubernetesVersion = a.kubernetesVersion(cluster)
	source, previous := a.source, a.softwareToKeep(cluster)
	go func() { _, _, _ = source.Agent(ctx, machines[0].Traits.Arch) }()
	go func() {
		software, _ := source.Resolve(ctx, cluster, needsOf(machines), previous)
		for _, asset := range software.Assets {
			go func() { _, _ = source.Fetch(ctx, asset) }()
		}
	}()
}

// retireIdle deletes the outdated servers that need no drain: those that were never of use, and in a roll those that are stopped.
func (a *application) retireIdle(ctx context.Context) error {
	chosen, err := a.withinLimit()
	if err != nil {
		return err
	}
	idle := a.servers(func(s cloud.Server) bool {
		return chosen(s) && len(a.outdated(s)) > 0 && (a.isUnused(s) || s.State == cloud.Stopped && a.replaces())
	})
	a.noteReplaced(idle)
	return a.retire(ctx, idle...)
}

func (r *run) isUnused(s cloud.Server) bool {
	switch {
	case r.entry.Status.FirstQuorum.IsZero():
		return true
	case s.IsBastion():
		return s.State == cloud.Failed || s.Name == r.entry.Status.Cloud.Bastion && r.isNew(s)
	}
	return !r.hasJoined(s)
}

// retireFailed replaces the members that the cloud has given up, and that do not answer. One that does is rolled.
func (a *application) retireFailed(ctx context.Context) error {
	chosen, err := a.withinLimit()
	suspects := a.servers(func(s cloud.Server) bool { return s.State == cloud.Failed && !s.Surplus && a.hasJoined(s) })
	if err != nil || len(suspects) == 0 || a.PrepareOnly {
		return err
	}
	if err := a.awaitBoot(ctx, func(cloud.Server) bool { return false }); err != nil {
		return err
	}
	if err := a.observeMembers(ctx, (*host).wasStarted); err != nil {
		return err
	}
	dead := slices.DeleteFunc(a.deadAmong(suspects), func(s cloud.Server) bool { return !chosen(s) })
	a.disconnect()
	a.noteReplaced(dead)
	if err := a.retire(ctx, dead...); err != nil {
		return err
	}
	return a.build(ctx)
}

// deadAmong returns the servers that are silent while another member answers. If none does, the fault may lie on the way.
func (r *run) deadAmong(servers []cloud.Server) []cloud.Server {
	if len(r.where((*host).isUp)) == 0 {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(servers), func(s cloud.Server) bool {
		h := r.host(s.Name)
		return h.isUp() || h.down.Component != "SSH" || strings.Contains(h.down.Cause, remote.ErrHostKeyChanged.Error())
	})
}

// replaces reports whether the run may replace servers that are in use.
func (a *application) replaces() bool { return !a.Hold && !a.PrepareOnly && a.restore == nil }

func (a *application) firstPass(ctx context.Context) error {
	etcd := a.servers(func(s cloud.Server) bool { return slices.Contains(s.Roles, spec.RoleEtcd) })
	if stopped := slices.DeleteFunc(slices.Clone(etcd), func(s cloud.Server) bool { return s.State != cloud.Stopped }); len(stopped)*2 >= len(etcd) {
		if err := failed(ctx, "etcd has no quorum", a.serverFaults(stopped)); err != nil {
			return err
		}
	}
	return a.passOverServers(ctx)
}

// passOverServers is a pass that first waits for the new servers among the chosen.
func (a *application) passOverServers(ctx context.Context) error {
	a.disconnect()
	chosen, err := a.withinLimit()
	if err == nil {
		err = a.awaitBoot(ctx, chosen)
	}
	if err == nil {
		err = a.pass(ctx)
	}
	a.AcceptHostKeys = nil
	return err
}

// passOver builds, and then makes a pass that changes only the named servers.
func (a *application) passOver(ctx context.Context, names []string) error {
	if err := a.build(ctx); err != nil {
		return err
	}
	part := &application{run: a.run, config: a.config, preview: newPreview(a.name), partial: true, ApplyOptions: ApplyOptions{
		Execute: true, AllowDowngrade: a.AllowDowngrade, Limit: func([]spec.Host) ([]string, error) { return names, nil },
	}}
	// Every host must learn of a member of the control plane that has moved, as to another subnet.
	if slices.ContainsFunc(names, a.hasMoved) {
		part.Limit = nil
	}
	part.Roll = a.Roll
	part.Roll.Exec, part.Roll.Reboot, part.Roll.Interactive = "", false, false
	return part.passOverServers(ctx)
}

func (r *run) hasMoved(name string) bool {
	s, found := r.server(name)
	member := r.member(name)
	return found && member != nil && member.Machine.Address != s.Address && (member.Machine.Has(spec.RoleControlPlane) || member.Machine.Has(spec.RoleEtcd))
}

// dropSurplus deletes the servers that have no place and are no members, and then the places of all that left.
func (a *application) dropSurplus(ctx context.Context) error {
	if a.PrepareOnly {
		return nil
	}
	if a.cloud.stale {
		if err := a.surveyCloud(ctx, a.cloudSpec()); err != nil {
			return err
		}
	}
	surplus := a.servers(func(s cloud.Server) bool { return s.Surplus && a.member(s.Name) == nil })
	if len(surplus) > 0 {
		// A limit may name a group that has just lost its last server.
		if chosen, err := a.withinLimit(); err == nil {
			if err := a.retire(ctx, slices.DeleteFunc(surplus, func(s cloud.Server) bool { return !chosen(s) })...); err != nil {
				return err
			}
		}
	}
	return a.build(ctx)
}

func (r *run) serverFaults(servers []cloud.Server) (found problem.List) {
	for _, s := range servers {
		if p := r.serverFault(s.Name); p != nil {
			found = append(found, *p)
		}
	}
	return found
}

// reportStopped fails a run that had to leave out servers. Someone stopped them, so Slipway does not start them.
func (a *application) reportStopped(ctx context.Context) error {
	stopped := a.servers(func(s cloud.Server) bool { return s.State == cloud.Stopped && !s.Surplus })
	if len(stopped) == 0 {
		return nil
	}
	chosen, err := a.withinLimit()
	if err != nil {
		return err
	}
	stopped = slices.DeleteFunc(stopped, func(s cloud.Server) bool { return !chosen(s) })
	return failed(ctx, "the rest of cluster "+a.name+" is updated, but not "+strings.Join(serverNames(stopped), ", "), a.serverFaults(stopped))
}

// awaitEndpoint gives a new load balancer the time to notice the API servers. Writing the
// kubeconfig warns if it still does not answer: this computer need not be one that may reach it.
func (a *application) awaitEndpoint(ctx context.Context) error {
	balanced := a.config.Cluster.Spec.API.LoadBalancer != nil
	if endpoint := a.entry.Status.Cloud.Endpoint; a.preview.New && !a.PrepareOnly && balanced {
		_ = wait.Until(ctx, wait.Condition{What: "the API at " + endpoint, Limit: 30 * time.Second, Report: a.Display.Waiting, Check: func(ctx context.Context) error {
			ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
			defer cancel()
			if !a.isReady(ctx, apiServer{url: "https://" + endpoint}) {
				return errors.New("it does not answer this computer")
			}
			return nil
		}})
	}
	return context.Cause(ctx)
}
