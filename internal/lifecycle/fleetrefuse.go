package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/slipway/slipway/internal/cloud"
	"github.com/slipway/slipway/internal/nodeapi"
	"github.com/slipway/slipway/internal/nodeconfig"
	"github.com/slipway/slipway/internal/pull"
	"github.com/slipway/slipway/internal/spec"
)

// recipeLimit is the size of the largest recipe that is read. Users' files are part of one.
const recipeLimit = 64 << 20

// refuseUnsafe goes by the groups and instances that exist, since what was rendered may never have been applied.
func (u *fleetUpdate) refuseUnsafe(ctx context.Context) error {
	if len(u.groups) == 0 && !u.hasQuorum() {
		return nil
	}
	running, err := u.runningRecipes(ctx, u.groups)
	if err != nil {
		return err
	}
	if changed := u.changedFixtures(running); len(changed) > 0 {
		return u.fixedSettingsError(changed)
	}
	if !u.hasQuorum() {
		return nil
	}
	if u.restore == nil {
		var reports map[string]pull.Report
		if slices.ContainsFunc(u.groups, u.dropsMember) {
			if reports, err = u.fleetReports(ctx, idsOf(newFleetView(u.groups).controlPlane())); err != nil {
				return err
			}
		}
		if err := refuseLostQuorum(u.groups, reports, etcdMembers(u.inspection.Request.Config)); err != nil {
			return err
		}
	}
	return u.refuseBadFleetVersions(ctx, running)
}

// runningRecipe is what an instance was started with, or else what a group without instances would start one with.
type runningRecipe struct {
	nodeconfig.Recipe
	// holder is the instance's ID, or else the group's name.
	holder string
}

// runningRecipes leaves out a recipe that someone has deleted from the bucket, and reads each once.
func (r *run) runningRecipes(ctx context.Context, groups []cloud.Group) (running []runningRecipe, err error) {
	for _, group := range groups {
		holders := slices.DeleteFunc(slices.Clone(group.Instances), func(i cloud.Instance) bool { return i.State == cloud.Ending })
		if len(holders) == 0 {
			holders = []cloud.Instance{{ID: group.Name, Recipe: group.Recipe}}
		}
		for _, holder := range holders {
			recipe, err := r.readRecipe(ctx, group, holder.Recipe)
			if err != nil {
				return nil, err
			} else if recipe != nil {
				running = append(running, runningRecipe{*recipe, holder.ID})
			}
		}
	}
	return running, nil
}

// readRecipe returns nil for one that is surely absent, as a bastion's is.
func (r *run) readRecipe(ctx context.Context, group cloud.Group, hash string) (*nodeconfig.Recipe, error) {
	if recipe, known := r.fleet.recipes[hash]; known || hash == "" {
		return recipe, nil
	}
	content, err := r.fleet.folder.Get(ctx, recipeArea(group), hash, recipeLimit)
	if errors.Is(err, fs.ErrNotExist) {
		r.fleet.recipes[hash] = nil
		return nil, nil
	}
	var recipe nodeconfig.Recipe
	if err == nil {
		recipe, err = nodeconfig.ParseRecipe(content)
	}
	if err != nil {
		return nil, fmt.Errorf("reading what group %s runs: %w", group.Name, err)
	}
	r.fleet.recipes[hash] = &recipe
	return &recipe, nil
}

func recipeArea(group cloud.Group) pull.Area {
	if group.Role == pull.RoleControlPlane {
		return pull.ControlPlane
	}
	return pull.Workers
}

// changedFixtures describes the changes that would break the cluster, or have Terraform replace what holds its data.
func (u *fleetUpdate) changedFixtures(running []runningRecipe) (changed []string) {
	begun, config := u.begunConfig(), u.inspection.Request.Config
	was, is := begun.Cluster.Spec, config.Cluster.Spec
	if i := slices.IndexFunc(running, runningRecipe.IsControlPlane); i >= 0 {
		s := running[i].Spec
		was.PodCIDR, was.ServiceClusterIPRange, was.ClusterDNSDomain = s.PodCIDR, s.ServiceClusterIPRange, s.ClusterDNSDomain
		was.KubeControllerManager, was.KubeProxy = s.KubeControllerManager, s.KubeProxy
		if s.Networking.Name() != was.Networking.Name() {
			was.Networking = s.Networking
		}
	}
	changed = changedClusterSettings(was, is)
	if len(u.groups) > 0 {
		changed = append(changed, config.ChangesRefusedOnAWS(begun)...)
	}
	roles := map[spec.GroupRole]string{spec.GroupControlPlane: pull.RoleControlPlane, spec.GroupNode: pull.RoleWorker, spec.GroupBastion: pull.RoleBastion}
	for _, group := range u.groups {
		if wanted, kept := u.wantedGroup(group.Name); kept && group.Role != roles[wanted.Spec.Role] {
			changed = append(changed, describeFixed("the role of group "+group.Name, group.Role, roles[wanted.Spec.Role]))
		}
	}
	return changed
}

func (u *fleetUpdate) dropsMember(group cloud.Group) bool {
	_, wanted := u.wantedGroup(group.Name)
	return group.Role == pull.RoleControlPlane && !wanted
}

// refuseLostQuorum lets members go only if those that stay and vote are a majority, which can then remove the others.
func refuseLostQuorum(groups []cloud.Group, reports map[string]pull.Report, wanted []string) error {
	votes := func(i cloud.Instance) bool {
		etcd := reports[i.ID].Etcd
		return i.State == cloud.Running && etcd != nil && etcd.Quorum
	}
	var members, dropped []string
	staying := 0
	for _, group := range groups {
		if group.Role != pull.RoleControlPlane || group.Gone {
			continue
		}
		switch members = append(members, group.Name); {
		case !slices.Contains(wanted, group.Name):
			dropped = append(dropped, group.Name)
		case slices.ContainsFunc(group.Instances, votes):
			staying++
		}
	}
	if len(dropped) == 0 || staying > len(members)/2 {
		return nil
	}
	return fmt.Errorf("the spec drops %s, and then only %d of etcd's %d members would vote, which is no quorum; put the groups back, "+
		"add the new ones and wait until they have joined, and drop fewer than half of the members at a time", strings.Join(dropped, ", "), staying, len(members))
}

// serverRange returns the oldest and the newest of the control plane's recipes.
func serverRange(running []runningRecipe) (oldest, newest runningRecipe, found bool) {
	servers := slices.DeleteFunc(slices.Clone(running), func(r runningRecipe) bool { return !r.IsControlPlane() })
	if len(servers) == 0 {
		return oldest, newest, false
	}
	slices.SortStableFunc(servers, func(a, b runningRecipe) int {
		return compareVersions(a.Spec.KubernetesVersion, b.Spec.KubernetesVersion)
	})
	return servers[0], servers[len(servers)-1], true
}

func (u *fleetUpdate) refuseBadFleetVersions(ctx context.Context, running []runningRecipe) error {
	target := u.kubernetesVersion(u.inspection.Request.Config.Cluster.Spec)
	oldest, newest, found := serverRange(running)
	if !found {
		return nil
	}
	if compareVersions(target, newest.Spec.KubernetesVersion) < 0 {
		if err := u.refuseFleetDowngrade(ctx, running, newest, target); err != nil {
			return err
		}
	} else if err := refuseVersionStep(oldest.holder, oldest.Spec.KubernetesVersion, target); err != nil {
		return err
	}
	for _, r := range running {
		if version := r.Spec.KubernetesVersion; spec.Minor(target) > spec.Minor(version)+kubeletLag {
			return fmt.Errorf("the kubelet on %s has version %s, which is too old for Kubernetes %s; first run %s", r.holder, version, target, u.command("rolling-update cluster"))
		}
	}
	switch server := oldest.Spec.KubernetesVersion; {
	case spec.Minor(server) >= spec.Minor(target):
	case u.holdWorkers:
		u.workersVersion = server
	case u.Hold:
		u.warnOnce([]string{fmt.Sprintf("with this change, a worker that starts has Kubernetes %s, and the control plane has %s until it is rolled, "+
			"which Kubernetes does not support; roll the cluster soon after", target, server)})
	}
	return nil
}

// refuseFleetDowngrade leaves a way back from an upgrade whose API servers never came up.
func (u *fleetUpdate) refuseFleetDowngrade(ctx context.Context, running []runningRecipe, newest runningRecipe, target string) error {
	refusal := refuseVersionStep(newest.holder, newest.Spec.KubernetesVersion, target)
	var ahead []string
	for _, r := range running {
		if r.IsControlPlane() && compareVersions(target, r.Spec.KubernetesVersion) < 0 {
			ahead = append(ahead, r.holder)
		}
	}
	reports, err := u.fleetReports(ctx, ahead)
	if err != nil {
		return err
	}
	for _, report := range reports {
		if slices.ContainsFunc(report.Units, func(unit nodeapi.UnitStatus) bool { return unit.Name == nodeconfig.UnitAPIServer && unit.Problem == "" }) {
			return refusal
		}
	}
	if u.AllowDowngrade {
		return nil
	}
	return fmt.Errorf("%w. No API server of that version works now; if none ever has, add --allow-kops-downgrade to go back", refusal)
}

// fleetVersions returns the oldest and the newest version that the control plane has, or the last one rendered if there is none.
func (r *run) fleetVersions(ctx context.Context) (oldest, newest string, err error) {
	if err := r.signInFleet(ctx); err != nil {
		return "", "", err
	}
	groups, err := r.fleet.provider.Groups(ctx, r.fleet.request)
	if err != nil {
		return "", "", err
	}
	running, err := r.runningRecipes(ctx, slices.DeleteFunc(groups, func(g cloud.Group) bool { return g.Role != pull.RoleControlPlane }))
	if first, last, found := serverRange(running); found {
		return first.Spec.KubernetesVersion, last.Spec.KubernetesVersion, nil
	}
	oldest, newest = r.serverVersions()
	return oldest, newest, err
}
