package lifecycle

import (
	"cmp"
	"context"
	"maps"
	"os"
	"slices"

	"github.com/slipway/slipway/internal/addons"
	"github.com/slipway/slipway/internal/assets"
	"github.com/slipway/slipway/internal/machine"
	"github.com/slipway/slipway/internal/nodeapi"
	"github.com/slipway/slipway/internal/nodeconfig"
	"github.com/slipway/slipway/internal/problem"
	"github.com/slipway/slipway/internal/spec"
)

// inCluster reports whether the host is a member, or becomes one in this run.
func (h *host) inCluster() bool { return h.chosen && h.listed || h.wasStarted() }

func (r *run) machines() (machines []machine.Machine) {
	for _, h := range r.where((*host).inCluster) {
		machines = append(machines, h.machine)
	}
	return machines
}

func mirrorOf(cluster spec.ClusterSpec) string {
	return cmp.Or(os.Getenv(assets.MirrorVariable), cluster.Assets.FileRepository)
}

func (r *run) chooseSource(cluster spec.ClusterSpec) {
	r.source = assets.NewSource(mirrorOf(cluster), func(message string) { r.Display.Step("%s", message) })
	r.sendsSoftware = cluster.Assets.SendFromOperator
}

// kubernetesVersion returns the version that a spec means for this cluster.
func (r *run) kubernetesVersion(cluster spec.ClusterSpec) string {
	if cluster.KubernetesVersion == "" && r.entry.Status.Started {
		_, newest := r.serverVersions()
		return newest
	}
	return cmp.Or(cluster.KubernetesVersion, spec.DefaultKubernetesVersion)
}

func softwareVersion(software assets.Selection, component string) string {
	for _, asset := range software.Assets {
		if asset.Component == component {
			return asset.Version
		}
	}
	return ""
}

func needsOf(machines []machine.Machine) (needs []assets.Need) {
	for _, m := range machines {
		for _, component := range nodeconfig.Components(m) {
			needs = append(needs, assets.Need{Component: component, Arch: m.Traits.Arch})
		}
	}
	return needs
}

// softwareToKeep is empty until a cluster has started: a corrected mirror or default may then change anything.
func (r *run) softwareToKeep(cluster spec.ClusterSpec) (previous assets.Selection) {
	if r.entry.Status.Started {
		previous = r.entry.Status.Software
		// CoreDNS moves with Kubernetes. The rest moves only when the spec names a version.
		if spec.Minor(softwareVersion(previous, assets.Kubelet)) != spec.Minor(cluster.KubernetesVersion) {
			previous.Images = maps.Clone(previous.Images)
			delete(previous.Images, assets.CoreDNS)
		}
	}
	return previous
}

// resolve reads a settled cluster's mirror again only when its add-ons may need other images.
func (r *run) resolve(ctx context.Context, cluster spec.ClusterSpec, needs []assets.Need, previous assets.Selection) (assets.Selection, error) {
	software, err := r.source.Resolve(ctx, cluster, needs, previous)
	status := r.entry.Status
	if err != nil || !status.Started || status.Begun == nil {
		return software, err
	}
	images := func(s spec.ClusterSpec) []any {
		return []any{nodeconfig.UnusedImages(s), s.HasVolumeDriver(), s.MetricsServer, s.Addons}
	}
	if same(images(status.Begun.Cluster.Spec), images(cluster)) && softwareVersion(status.Software, assets.Agent) == assets.OwnAsset(assets.Agent, "").Version {
		return software, nil
	}
	more, err := r.source.WithArchives(ctx, software)
	if err != nil && ctx.Err() == nil {
		r.Display.Warn("the add-ons may need images that the mirror has by now, and it cannot be read: %v", err)
		return software, nil
	}
	return more, err
}

// chooseSoftware settles the version and hash of everything that the machines run.
func (r *run) chooseSoftware(ctx context.Context, cluster spec.ClusterSpec) error {
	cluster.KubernetesVersion = r.kubernetesVersion(cluster)
	architectures := map[string]bool{}
	for _, m := range r.machines() {
		architectures[m.Traits.Arch] = true
	}
	software, err := r.resolve(ctx, cluster, needsOf(r.machines()), r.softwareToKeep(cluster))
	if err != nil {
		return err
	}
	for _, arch := range slices.Sorted(maps.Keys(architectures)) {
		agent, _, err := r.source.Agent(ctx, arch)
		if err != nil {
			return err
		}
		software.Assets = append(software.Assets, agent)
		if slices.ContainsFunc(r.machines(), func(m machine.Machine) bool {
			return m.Traits.Arch == arch && nodeconfig.RunsCloudController(cluster, m)
		}) {
			controller, _, err := r.source.Own(ctx, assets.CloudController, arch)
			if err != nil {
				return err
			}
			software.Assets = append(software.Assets, controller)
		}
	}
	r.desired = nodeconfig.Cluster{ID: r.entry.ID, Name: r.name, Spec: cluster, Software: software, Keys: r.entry.Keys, APINames: r.entry.Status.Cloud.API}
	r.desired.KeepsVXLAN = r.entry.Status.Started && !r.entry.Status.KnowsWireGuard && !r.onCloud
	r.desired.StateBackups = r.Store.AgentBackups(r.name)
	r.desired.Manifests, err = r.source.Manifests(ctx, addons.Manifests(cluster))
	return err
}

// taints returns the taints that the host's Node must have.
func (h *host) taints() []string {
	if h.isControlPlane() && !h.machine.Has(spec.RoleWorker) && !slices.Contains(h.Taints, addons.ControlPlaneTaint) {
		return append([]string{addons.ControlPlaneTaint}, h.Taints...)
	}
	return h.Taints
}

// specFor gives a cluster the spec that holds for one host, with its group's own settings.
func specFor(cluster nodeconfig.Cluster, config spec.Config, h *host) nodeconfig.Cluster {
	version := cluster.Spec.KubernetesVersion
	cluster.Spec = config.SpecFor(h.Host)
	cluster.Spec.KubernetesVersion = version
	return cluster
}

// renderConfigs computes the config of every chosen host.
func (a *application) renderConfigs(context.Context) error {
	a.desired.Machines = a.machines()
	taints := map[string][]string{}
	for _, h := range a.where((*host).inCluster, (*host).isNode) {
		taints[h.Name] = h.taints()
	}
	rendered, err := addons.Render(a.desired, taints)
	if err != nil {
		return err
	}
	if rendered.Generation = a.entry.Status.AddonsGeneration; rendered.Revision != a.entry.Status.AddonsRevision {
		rendered.Generation++
	}
	a.desired.Addons = rendered
	for _, h := range a.where((*host).isChosen) {
		switch cluster := specFor(a.desired, a.config, h); {
		case a.rotate:
			h.config = onlyCertificates(nodeconfig.For(cluster, h.machine, h.taints()))
		case !a.PrepareOnly:
			h.config = nodeconfig.For(cluster, h.machine, h.taints())
		case h.isRunning():
			full := nodeconfig.Prepared(cluster, h.machine)
			h.config = nodeapi.Config{Format: full.Format, Partial: true, Programs: full.Programs, Assets: full.Assets, Runtime: full.Runtime}
		default:
			h.config = nodeconfig.Prepared(cluster, h.machine)
		}
	}
	return nil
}

// compare learns how each chosen host differs from its config. It changes nothing.
func (r *run) compare(ctx context.Context) error {
	return failed(ctx, "comparing the hosts with the spec", survey(r.where((*host).isChosen, (*host).isUp), func(h *host) problem.List {
		if !h.hasSession() && len(h.facts.Agents) == 0 {
			h.plan = barePlan(h)
			return nil
		}
		return r.compareHost(ctx, h)
	}))
}

func (r *run) compareHost(ctx context.Context, h *host) problem.List {
	if found := r.openBestSession(ctx, h); found != nil {
		return found
	}
	plan, err := h.agent.Plan(ctx, h.config)
	if err != nil {
		return h.fault(assets.Agent, err, "")
	}
	h.plan = plan
	// A new certificate restarts the units that read it.
	for _, certificate := range r.dueCertificates(h, h.config) {
		for _, unit := range h.config.Units {
			reads := slices.Contains(unit.Reads, nodeapi.CertificatePath(certificate.Name))
			if reads && !slices.Contains(h.plan.Start, unit.Name) && !slices.Contains(h.plan.Restart, unit.Name) {
				h.plan.Restart = append(h.plan.Restart, unit.Name)
			}
		}
	}
	return nil
}

// openBestSession prefers this program's agent, if the host has it already.
func (r *run) openBestSession(ctx context.Context, h *host) problem.List {
	if h.hasSession() {
		return nil
	}
	path := h.facts.Agents[0]
	if asset, _, err := r.source.Agent(ctx, h.machine.Traits.Arch); err == nil && slices.Contains(h.facts.Agents, agentPath(asset)) {
		path = agentPath(asset)
	}
	return h.openSession(ctx, path)
}

// barePlan is the plan of a host that has no agent to ask.
func barePlan(h *host) nodeapi.Plan {
	plan := nodeapi.Plan{MissingAssets: h.config.Assets}
	for _, program := range h.config.Programs {
		if !h.facts.HasProgram(program.Name) {
			plan.MissingPrograms = append(plan.MissingPrograms, program)
		}
	}
	for _, file := range h.config.Files {
		plan.Changes = append(plan.Changes, "write "+file.Path)
	}
	for _, adjustment := range h.config.Adjustments {
		plan.Changes = append(plan.Changes, adjustment.Name)
	}
	for _, unit := range h.config.Units {
		plan.Start = append(plan.Start, unit.Name)
	}
	return plan
}

// differs reports whether the host needs any change.
func (r *run) differs(h *host) bool {
	p := h.plan
	return len(p.MissingPrograms)+len(p.MissingAssets)+len(p.Changes)+len(p.Start)+len(p.Restart) > 0 || len(r.dueCertificates(h, h.config)) > 0
}
