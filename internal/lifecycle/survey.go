package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/slipway/slipway/internal/assets"
	"github.com/slipway/slipway/internal/kubeapi"
	"github.com/slipway/slipway/internal/nodeapi"
	"github.com/slipway/slipway/internal/nodeconfig"
	"github.com/slipway/slipway/internal/pki"
	"github.com/slipway/slipway/internal/problem"
	"github.com/slipway/slipway/internal/spec"
	"github.com/slipway/slipway/internal/state"
)

// survey finds what must change, and whether it may. It changes no host.
func (a *application) survey(ctx context.Context) error {
	listed, err := a.provision(ctx)
	if err != nil || len(a.preview.Changes) > 0 && !a.Execute {
		// Machines that are yet to be made or started cannot be asked anything.
		a.describeUnborn(listed)
		return err
	}
	if err := a.findHosts(ctx, listed); err != nil {
		return err
	}
	cluster := a.config.Cluster.Spec
	if err := errors.Join(a.refuseUnsafeSpec(), a.takeBackupCredential(cluster), a.takeRegistryPasswords(cluster)); err != nil {
		return err
	}
	a.describe(a.restore == nil)
	if err := a.checkHosts(ctx, cluster, a.adviseOnDown); err != nil {
		return err
	}
	if err := a.chooseSoftware(ctx, cluster); err != nil {
		return err
	}
	return inTurn(ctx, a.mountEtcdVolumes, a.renderCloudConfig, a.renderConfigs, a.compare, a.observeCluster, a.refuseUnsafeChanges, a.describeChanges)
}

func (a *application) chooseConfig(ctx context.Context) error {
	if a.entry == nil && a.restore != nil {
		if err := a.recall(ctx, a.restore.wanted); err != nil && (a.Config == nil || !errors.Is(err, state.ErrNotFound)) {
			return err
		}
	}
	if a.entry == nil && len(a.Logins) > 0 {
		if err := a.fetchState(ctx); err != nil {
			return err
		}
	}
	switch {
	case a.Config != nil:
		a.config = *a.Config
	case a.entry == nil:
		return a.notFound(a.name)
	case a.narrow() && (a.entry.Status.Begun == nil || a.rotate && !a.entry.Status.Started):
		return a.notStarted()
	case a.narrow(), a.RollOnly && a.onFleet() && a.entry.Status.Started:
		a.config = *a.entry.Status.Begun
	default:
		a.config = a.entry.Config
		a.config.SetDefaults()
		reloaded, err := a.entry.Config.Reload()
		if err == nil {
			err = reloaded.Check()
		}
		if err != nil {
			return err
		}
	}
	if a.restore != nil {
		if err := a.chooseForRestore(); err != nil {
			return err
		}
	}
	a.keepOlderMeaning()
	a.chooseSource(a.config.Cluster.Spec)
	switch {
	case a.repair != nil, a.remove != nil && a.config.OnCloud():
		return nil
	case a.remove != nil:
		return a.chooseForRemoval()
	}
	for _, warning := range a.config.Warnings() {
		a.Display.Warn("%s", warning)
	}
	return nil
}

// fetchState asks the control plane of the user's file for the state, and leaves the run as it was otherwise.
func (a *application) fetchState(ctx context.Context) error {
	a.startDialer(0)
	defer a.dialer.Close()
	err := a.observe(ctx, a.Logins, func(h *host) bool { return h.listed && h.isControlPlane() })
	a.hosts = nil
	return err
}

// newEntry gives a cluster that neither the store nor the hosts know its ID and keys.
func (a *application) newEntry() error {
	if a.entry != nil {
		return nil
	}
	if a.restore != nil {
		return fmt.Errorf("neither %s nor the hosts have the keys of cluster %s, without which its backups cannot be read; name its store with --state", a.Store, a.name)
	}
	keys, err := pki.NewKeys(time.Now())
	if err == nil {
		a.entry = state.NewEntry(a.config, keys, time.Now())
	}
	return err
}

// provision returns the hosts, and has the provider make those that it makes.
func (a *application) provision(ctx context.Context) ([]spec.Host, error) {
	if a.entry != nil {
		if err := a.refuseUnsafeSpec(); err != nil {
			return nil, err
		}
	}
	if a.onCloud {
		return a.cloudHosts(), nil
	}
	if a.config.Cluster.Spec.CloudProvider != spec.CloudLocal {
		return a.config.Hosts(), nil
	}
	if err := a.newEntry(); err != nil {
		return nil, err
	}
	a.chooseProvider(a.config)
	if !a.narrow() {
		if err := a.ensureLocalMachines(ctx); err != nil {
			return nil, err
		}
	}
	hosts, err := a.local.Hosts()
	return slices.DeleteFunc(hosts, func(h spec.Host) bool { return slices.Contains(a.remove, h.Name) }), err
}

func (a *application) ensureLocalMachines(ctx context.Context) error {
	if a.source.String() == "upstream" && !a.config.Cluster.Spec.Local.Egress && !a.entry.Status.Started {
		return errors.New("local machines have no way out, so they could not pull Kubernetes' own images; " +
			"add --local-egress (local.egress in a manifest), or name a mirror that holds the images in " + assets.MirrorVariable)
	}
	pending, err := a.local.Pending(ctx)
	if a.preview.Changes = append(a.preview.Changes, pending...); err != nil || !a.Execute || len(pending) == 0 {
		return err
	}
	// The ID is stored before anything carries it.
	if !a.entry.Status.Started {
		a.entry.Status.Begun = &a.config
	}
	if err := a.save(); err != nil {
		return err
	}
	key, err := a.entry.Keys.AuthorizedKey()
	if err != nil {
		return err
	}
	a.Display.Step("Starting the local machines")
	return a.local.Ensure(ctx, key)
}

// findHosts contacts the chosen hosts, and the control plane, which holds the state and the lock.
func (a *application) findHosts(ctx context.Context, listed []spec.Host) error {
	if a.Prune && a.PrepareOnly {
		return errors.New("--prepare-only removes no host; leave out --prune")
	}
	var limited []string
	if a.Limit != nil {
		if a.Prune {
			return errors.New("--prune must see every host, to tell one that was renamed from one that was dropped; leave out --limit, or use `slipway delete instance`")
		}
		candidates := listed
		if a.onCloud {
			candidates = a.everyServer()
		}
		var err error
		if limited, err = a.Limit(candidates); err != nil {
			return err
		}
	}
	withinLimit := func(h *host) bool { return a.Limit == nil || slices.Contains(limited, h.Name) }
	chosen := func(h *host) bool { return h.listed && withinLimit(h) && (!a.narrow() || h.wasStarted()) }
	// On a cloud, a group's size says what stays.
	shrinks := a.onCloud && !a.narrow() && !a.PrepareOnly && a.restore == nil
	leaves := func(h *host) bool {
		return !h.listed && (a.Prune || shrinks && withinLimit(h) || slices.Contains(a.remove, h.Name) || a.restore != nil && h.isCore())
	}
	// A rescue does not wait for every host: those that are down catch up with a later apply.
	a.patient = func(h *host) bool {
		return chosen(h) && !a.narrow() && (a.restore == nil || h.isCore()) && !a.isDispensable(h)
	}

	stored := a.entry
	a.Display.Step("Checking the hosts")
	a.startDialer(loginPatience)
	if err := a.observe(ctx, listed, func(h *host) bool { return chosen(h) || leaves(h) || h.isCore() }); err != nil {
		return err
	}
	if a.Config == nil && a.entry != stored && a.hostsHaveOtherSpec(stored) {
		return a.specReplaced()
	}
	if err := a.newEntry(); err != nil {
		return err
	}
	a.findRenamed()
	for _, h := range a.hosts {
		h.wanted, h.leaving = chosen(h), leaves(h)
		// Unlike a server, an existing machine would run on, with its certificates.
		if h.Existing && !h.isUp() && !a.Prune && !slices.Contains(a.remove, h.Name) {
			h.leaving = false
		}
		h.chosen = h.wanted && (a.patient(h) || h.isUp() && (!a.narrow() || h.isRunning()))
	}
	if a.onCloud && a.Execute {
		// The keys of new servers stay pinned, whatever stops the run.
		return a.store()
	}
	return nil
}

// adviseOnDown names the ways around a member that does not answer, as far as this command has them.
func (a *application) adviseOnDown(h *host) string {
	gone := "if it is gone for good, run " + a.command("delete instance "+h.Name)
	switch {
	case a.isServer(h):
		return "check that spec.sshAccess admits this computer; if the server is broken, replace it with " + a.command("delete instance "+h.Name)
	case a.restore != nil && !a.onCloud:
		return "bring the host back; or, if it is gone for good, add --without " + h.Name
	case a.Config != nil:
		return fmt.Sprintf("bring the host back; or leave it out with --limit '!%s'; or, %s", h.Name, gone)
	}
	return "bring the host back; or, " + gone
}

// findRenamed joins a listed host with the unlisted member that it turns out to be.
func (a *application) findRenamed() {
	for _, h := range a.where((*host).isUp, func(h *host) bool { return h.listed && h.member == nil }) {
		identity := h.facts.Identity
		if former := a.host(identity.Name); identity.ClusterID == a.entry.ID && former != nil && !former.listed {
			h.member, h.formerName = former.member, former.nodeName()
			a.hosts = slices.DeleteFunc(a.hosts, func(other *host) bool { return other == former })
		}
	}
}

// hostsHaveOtherSpec reports whether the hosts' copy differs from the stored entry by more than this run is about to do.
// An earlier try may have told the hosts, and been stopped before it told the store.
func (a *application) hostsHaveOtherSpec(stored *state.Entry) bool {
	gone := slices.Clone(a.remove)
	if a.restore != nil {
		gone = append(gone, a.restore.without...)
	}
	// One that the hosts still know may be another machine of that name.
	gone = slices.DeleteFunc(gone, func(name string) bool { return a.host(name) != nil })
	alike := func(first, second *spec.Config) bool {
		if first == nil || second == nil {
			return first == second
		}
		return same(withoutHosts(*first, gone), withoutHosts(*second, gone))
	}
	begun := a.entry.Status.Begun
	return !alike(&a.entry.Config, &stored.Config) || !alike(begun, stored.Status.Begun) && !alike(begun, &a.config)
}

// specReplaced ends a run on a stored spec that turned out to be older than the hosts'.
func (a *application) specReplaced() error {
	message := fmt.Sprintf("cluster %s was changed from another state store, or by a command that was cut off, so the spec in %s is out of date", a.name, a.Store)
	if !a.Execute {
		return fmt.Errorf("%s; fetch the current one with %s", message, a.command("update cluster"))
	}
	if err := a.save(); err != nil {
		return err
	}
	return fmt.Errorf("%s; it has now been replaced with the hosts' and nothing else was changed. Make again any edit that was not applied yet, then run this command again", message)
}

// observeCluster learns what a cluster that has started really runs.
func (a *application) observeCluster(ctx context.Context) error {
	found := survey(a.where((*host).isRunning), func(h *host) problem.List {
		if !h.hasSession() && a.isItself(h) && len(h.facts.Agents) > 0 {
			if found := h.openSession(ctx, h.facts.Agents[0]); found != nil {
				return found
			}
		}
		if !h.hasSession() {
			return nil
		}
		units, err := h.agent.Units(ctx, nodeapi.UnitsRequest{SkipHealth: true})
		if err != nil {
			return h.fault(assets.Agent, err, "")
		}
		h.versions = map[string]string{}
		for _, unit := range units {
			h.versions[unit.Name] = unit.Version
		}
		return nil
	})
	if err := failed(ctx, "asking the hosts what they run", found); err != nil {
		return err
	}
	a.noticeQuorum(ctx)
	if a.entry.Status.FirstQuorum.IsZero() || a.PrepareOnly || a.restore != nil {
		return nil
	}
	unanswered := a.withAPI(func(ctx context.Context, api *kubeapi.Client) (_ problem.List, err error) {
		if a.nodes, err = listNodes(ctx, api); err != nil {
			a.nodes = nil
		}
		return nil, err
	})(ctx)
	if len(unanswered) > 0 && !a.Execute {
		a.preview.Notes = append(a.preview.Notes, "The Nodes' labels and taints were not compared: "+unanswered[0].Cause+".")
	}
	for _, h := range a.hosts {
		h.cordoned = !a.narrow() && a.nodes[h.nodeName()].Metadata.Annotations[cordonAnnotation] != "" && !h.isFormer(a.nodes[h.nodeName()])
		// A kubelet registers only when it starts, so a Node that was deleted stays away.
		_, registered := a.nodes[h.nodeName()]
		if a.nodes != nil && !registered && h.chosen && h.isNode() && !a.narrow() && !slices.Contains(h.waiting(stageNode.has), nodeconfig.UnitKubelet) {
			h.unregistered, h.plan.Restart = true, append(h.plan.Restart, nodeconfig.UnitKubelet)
		}
	}
	a.markOutdated()
	return a.chooseCycled(ctx)
}
