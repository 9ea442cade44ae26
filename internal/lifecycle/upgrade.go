package lifecycle

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/mod/semver"

	"github.com/slipway/slipway/internal/assets"
	"github.com/slipway/slipway/internal/nodeapi"
	"github.com/slipway/slipway/internal/nodeconfig"
	"github.com/slipway/slipway/internal/problem"
	"github.com/slipway/slipway/internal/spec"
)

func compareVersions(a, b string) int {
	return semver.Compare("v"+strings.TrimPrefix(a, "v"), "v"+strings.TrimPrefix(b, "v"))
}

// serverVersion returns the version of the host's API server, as far as it has proved itself.
func (h *host) serverVersion() string {
	var recorded, installed string
	if h.member != nil {
		recorded = h.member.ServerVersion
	}
	if h.plan.Trial != stageAPI.String() {
		installed = h.versions[nodeconfig.UnitAPIServer]
	}
	return cmp.Or(h.serves, installed, recorded)
}

// serverVersions returns the oldest and the newest version that the state knows an API server to run.
func (r *run) serverVersions() (oldest, newest string) {
	versions := []string{}
	for _, member := range r.entry.Status.Members {
		if member.ServerVersion != "" {
			versions = append(versions, member.ServerVersion)
		}
	}
	if len(versions) == 0 {
		versions = append(versions, softwareVersion(r.entry.Status.Software, assets.Kubelet))
	}
	return slices.MinFunc(versions, compareVersions), slices.MaxFunc(versions, compareVersions)
}

// kubernetesUnits are those whose version is that of Kubernetes.
var kubernetesUnits = []string{
	nodeconfig.UnitAPIServer, nodeconfig.UnitControllerManager, nodeconfig.UnitScheduler, nodeconfig.UnitKubelet, nodeconfig.UnitProxy,
}

// wantedVersion returns the version that the spec asks of etcd or a part of Kubernetes, and "" for other units.
func (a *application) wantedVersion(unit string) string {
	switch {
	case slices.Contains(kubernetesUnits, unit):
		return a.desired.Spec.KubernetesVersion
	case unit == nodeconfig.UnitEtcd:
		return softwareVersion(a.desired.Software, assets.Etcd)
	}
	return ""
}

// changesVersion reports whether the unit is installed on a host in another version than the wanted one.
func (a *application) changesVersion(h *host, unit string) bool {
	have, want := h.versions[unit], a.wantedVersion(unit)
	return !a.rotate && have != "" && want != "" && have != want
}

// upgrading reports whether, when the run began, some chosen host had another version of etcd or Kubernetes.
func (a *application) upgrading() bool {
	return slices.ContainsFunc(a.where((*host).isChosen), func(h *host) bool {
		return slices.ContainsFunc(unitNames(h), func(unit string) bool { return a.changesVersion(h, unit) })
	})
}

// startsUpgrade reports whether the run upgrades something that no host has upgraded yet.
func (a *application) startsUpgrade() bool {
	for _, unit := range []string{nodeconfig.UnitEtcd, nodeconfig.UnitAPIServer} {
		behind := a.where((*host).isChosen, func(h *host) bool { return a.changesVersion(h, unit) })
		if ahead := a.where(func(h *host) bool { return h.versions[unit] == a.wantedVersion(unit) }); len(behind) > 0 {
			return len(ahead) == 0
		}
	}
	return false
}

// needsDrain is true when a kubelet changes its minor version or its name. Pods outlive any other restart.
func (a *application) needsDrain(h *host) bool {
	have := h.versions[nodeconfig.UnitKubelet]
	return h.formerName != "" || !a.rotate && have != "" && spec.Minor(have) != spec.Minor(a.desired.Spec.KubernetesVersion)
}

// kubeletLag is how many minor versions a kubelet may trail the API servers.
const kubeletLag = 3

// refuseBadVersions goes by what each host really has, so it also judges an upgrade that stopped halfway.
func (a *application) refuseBadVersions() error {
	target := a.desired.Spec.KubernetesVersion
	for _, h := range a.where((*host).wasStarted, not((*host).isLeaving)) {
		server, kubelet := h.versions[nodeconfig.UnitAPIServer], h.versions[nodeconfig.UnitKubelet]
		if !h.isUp() {
			server, kubelet = h.serverVersion(), strings.TrimPrefix(a.nodes[h.Name].Status.NodeInfo.KubeletVersion, "v")
		}
		if err := refuseVersionStep(h.Name, server, target); err != nil {
			return err
		}
		switch {
		case kubelet != "" && spec.Minor(target) > spec.Minor(kubelet)+kubeletLag:
			return fmt.Errorf("the kubelet on %s has version %s, which is too old for Kubernetes %s; first finish the last upgrade on that host", h.Name, kubelet, target)
		case server != "" && !h.chosen && spec.Minor(server) < spec.Minor(target):
			ahead := a.where((*host).isChosen, (*host).isNode, func(other *host) bool { return !other.isControlPlane() })
			if len(ahead) > 0 {
				return fmt.Errorf("the API server on %s stays at %s, so the kubelet on %s cannot move to %s; upgrade the whole control plane first, or remove the hosts of it that are gone",
					h.Name, server, ahead[0].Name, target)
			}
			// The chosen part of the control plane moves, and its nodes wait for the rest.
			a.nodesWait = true
		}
	}
	return nil
}

// refuseVersionStep judges the move of a host's API server, if it has one.
func refuseVersionStep(name, server, target string) error {
	switch {
	case server != "" && compareVersions(target, server) < 0:
		return fmt.Errorf("%s runs Kubernetes %s, and the spec says %s; Kubernetes cannot be downgraded. Set the version to %[2]s or later", name, server, target)
	case server != "" && spec.Minor(target) > spec.Minor(server)+1:
		return fmt.Errorf("%s runs Kubernetes %s, and an upgrade to %s would skip a minor version; apply each of these in turn: %s",
			name, server, target, strings.Join(upgradePath(server, target), ", "))
	}
	return nil
}

// testedVersions holds, for each minor version, the release that the end-to-end suite has run.
var testedVersions = map[int]string{32: "1.32.3", 33: "1.33.4", 34: spec.DefaultKubernetesVersion}

func upgradePath(from, to string) (path []string) {
	for minor := spec.Minor(from) + 1; minor < spec.Minor(to); minor++ {
		if version, tested := testedVersions[minor]; tested {
			path = append(path, version)
		} else {
			path = append(path, fmt.Sprintf("1.%d.x", minor))
		}
	}
	return append(path, to)
}

// refuseAgentDowngrade keeps an older Slipway from undoing what a newer one set up.
func (a *application) refuseAgentDowngrade() error {
	have, own := "v"+softwareVersion(a.entry.Status.Software, assets.Agent), "v"+softwareVersion(a.desired.Software, assets.Agent)
	// A build from a clone without tags has no place among releases.
	const untagged = "v0.0.0-"
	if strings.HasPrefix(own, untagged) && !strings.HasPrefix(have, untagged) {
		return nil
	}
	if a.AllowDowngrade || !semver.IsValid(have) || !semver.IsValid(own) || semver.Compare(own, have) >= 0 {
		return nil
	}
	return fmt.Errorf("cluster %s was last changed by Slipway %s, and this is %s; use that version or a later one, or add --allow-kops-downgrade", a.name, have, own)
}

// refuseUnhealthy lets an upgrade begin only on a cluster that works.
func (a *application) refuseUnhealthy(ctx context.Context) error {
	up := a.where((*host).isRunning, (*host).hasSession, not((*host).isLeaving), func(h *host) bool {
		// A host that has yet to join has no health.
		return h.versions[nodeconfig.UnitKubelet] != "" || !h.isNode() && h.versions[nodeconfig.UnitEtcd] != ""
	})
	checks := []check{checkEtcd(filter(up, (*host).isEtcd, not(a.lacksEtcdData))), checkUnits(up)}
	if !a.Roll.CloudOnly {
		checks = append(checks, a.nodesHealthy(filter(up, (*host).isNode, func(h *host) bool { return h.formerName == "" })))
	}
	// Hosts that have just booted need a while, which a preview does not wait for, and a stopped service does not need.
	limit := serviceLimit
	if !a.Execute || slices.ContainsFunc(checkUnits(up)(ctx), func(p problem.Problem) bool { return p.Cause == nodeapi.Stopped }) {
		limit = 10 * time.Second
	}
	if err := a.await(ctx, "a healthy cluster", limit, up, inOrder(checks...)); err != nil {
		return fmt.Errorf("%w\nAn upgrade begins only on a healthy cluster, so %s. `apply` with the present version mends what it can", err, a.untouched())
	}
	return nil
}

var (
	deprecatedRequest = regexp.MustCompile(`(?m)^apiserver_requested_deprecated_apis\{(.*)\} 1$`)
	metricLabel       = regexp.MustCompile(`(\w+)="([^"]*)"`)
)

// removedAPIs returns the APIs in an API server's metrics that were used and that a version removes.
func removedAPIs(metrics, target string) (apis []string) {
	for _, line := range deprecatedRequest.FindAllStringSubmatch(metrics, -1) {
		labels := map[string]string{}
		for _, pair := range metricLabel.FindAllStringSubmatch(line[1], -1) {
			labels[pair[1]] = pair[2]
		}
		if removed := labels["removed_release"]; removed != "" && spec.Minor(removed) <= spec.Minor(target) {
			apis = append(apis, strings.TrimPrefix(labels["group"]+"/"+labels["version"]+" "+labels["resource"], "/"))
		}
	}
	return apis
}

// reportRemovedAPIs asks every API server, since each knows only its own clients.
func (a *application) reportRemovedAPIs(ctx context.Context) {
	target := a.desired.Spec.KubernetesVersion
	servers := a.where((*host).isControlPlane, (*host).isRunning, (*host).hasSession)
	used := make([][]string, len(servers))
	for _, p := range survey(servers, func(h *host) problem.List {
		var metrics string
		if err := h.kube().Get(ctx, "/metrics", &metrics); err != nil {
			return h.fault(nodeconfig.UnitAPIServer, fmt.Errorf("it did not say which old APIs are in use: %w", err), "")
		}
		used[slices.Index(servers, h)] = removedAPIs(metrics, target)
		return nil
	}) {
		a.warn(p)
	}
	if apis := slices.Compact(slices.Sorted(slices.Values(slices.Concat(used...)))); len(apis) > 0 {
		note := fmt.Sprintf("Clients still use APIs that Kubernetes %s removes: %s. They will fail after the upgrade.", target, strings.Join(apis, ", "))
		a.Display.Warn("%s", note)
		a.preview.Notes = append(a.preview.Notes, note)
	}
}

// SetVersion stores another version of Kubernetes in a cluster's spec, and changes no host.
// Without one it takes the next tested minor version. It returns the versions before and after.
func (o Operator) SetVersion(ctx context.Context, name, version string, execute bool) (from, to string, err error) {
	ctx, r, err := o.openExisting(ctx, name, operationIf(execute, "upgrade cluster"))
	if err != nil {
		return "", "", err
	}
	defer r.close()
	from, to = r.kubernetesVersion(r.entry.Config.Cluster.Spec), strings.TrimPrefix(version, "v")
	running, newest := from, from
	switch {
	case !r.entry.Status.Started:
	case r.onFleet():
		if running, newest, err = r.fleetVersions(ctx); err != nil {
			return "", "", err
		}
	default:
		running, newest = r.serverVersions()
	}
	if to == "" {
		to = slices.MaxFunc([]string{from, testedVersions[spec.Minor(running)], testedVersions[spec.Minor(running)+1]}, compareVersions)
	}
	if err := spec.CheckKubernetesVersion(to); err != nil {
		return "", "", err
	}
	switch started := r.entry.Status.Started; {
	case started && compareVersions(to, newest) < 0:
		return "", "", fmt.Errorf("cluster %s runs Kubernetes %s, and cannot be downgraded to %s", name, newest, to)
	case started && spec.Minor(to) > spec.Minor(running)+1:
		return "", "", fmt.Errorf("cluster %s runs Kubernetes %s, and %s would skip a minor version; upgrade to each of these in turn: %s",
			name, running, to, strings.Join(upgradePath(running, to), ", "))
	case !execute || compareVersions(from, to) == 0:
		return from, to, nil
	}
	r.entry.Config.Cluster.Spec.KubernetesVersion = to
	r.entry.Generation++
	return from, to, r.save()
}
