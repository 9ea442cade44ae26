package lifecycle

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/slipway/slipway/internal/addons"
	"github.com/slipway/slipway/internal/assets"
	"github.com/slipway/slipway/internal/cloud"
	"github.com/slipway/slipway/internal/nodeconfig"
	"github.com/slipway/slipway/internal/pull"
	"github.com/slipway/slipway/internal/spec"
)

// bucketObject is an immutable object that machines read. It has content, or else is an asset.
type bucketObject struct {
	area    pull.Area
	name    string
	content []byte
	asset   assets.Asset
}

func (u *fleetUpdate) wantedGroup(name string) (spec.InstanceGroup, bool) {
	groups := u.inspection.Request.Config.Groups
	if i := slices.IndexFunc(groups, func(g spec.InstanceGroup) bool { return g.Metadata.Name == name }); i >= 0 {
		return groups[i], true
	}
	return spec.InstanceGroup{}, false
}

func nodeGroups(config spec.Config) []spec.InstanceGroup {
	return slices.DeleteFunc(slices.Clone(config.Groups), func(g spec.InstanceGroup) bool { return g.Spec.Role == spec.GroupBastion })
}

// etcdMembers returns the sorted names of the groups that each have a member.
func etcdMembers(config spec.Config) (members []string) {
	for _, group := range config.Groups {
		if group.Spec.Role == spec.GroupControlPlane {
			members = append(members, group.Metadata.Name)
		}
	}
	slices.Sort(members)
	return members
}

// render computes what makes instances into nodes. It writes nothing.
func (u *fleetUpdate) render(ctx context.Context) (err error) {
	config := u.inspection.Request.Config
	if u.desired, err = u.clusterAt(ctx, u.kubernetesVersion(config.Cluster.Spec)); err != nil {
		return err
	}
	if err := u.refuseAgentDowngrade(); err != nil {
		return err
	}
	workers := u.desired
	if u.workersVersion != "" {
		if workers, err = u.clusterAt(ctx, u.workersVersion); err != nil {
			return err
		}
	}
	u.objects = nil
	u.launch = cloud.Launch{Starts: map[string]cloud.Start{}, Live: pull.Live{Format: pull.Format, EtcdMembers: etcdMembers(config)}}
	taints := map[string][]string{}
	for _, group := range nodeGroups(config) {
		name, cluster := group.Metadata.Name, workers
		if group.Spec.Role == spec.GroupControlPlane {
			cluster = u.desired
		}
		recipe := nodeconfig.NewRecipe(cluster, config, group, u.inspection.Architectures[name])
		boot := recipe.Boot(u.fleet.folder.Folder)
		u.launch.Starts[name] = cloud.Start{Script: pull.Script(boot), Recipe: boot.Recipe}
		u.fleet.recipes[boot.Recipe] = &recipe
		u.include(bucketObject{area: boot.Area, name: boot.Recipe, content: recipe.JSON()})
		for _, asset := range recipe.Software.Assets {
			u.include(bucketObject{area: pull.Software, name: asset.SHA256, asset: asset})
		}
		// The add-ons ask only whether a pod has no node, one, or more.
		for n := range min(group.Size(), 2) {
			taints[fmt.Sprint(name, "/", n)] = recipe.Taints
		}
	}
	keys := nodeconfig.KeysObject(u.entry.Keys)
	u.include(bucketObject{area: pull.ControlPlane, name: nodeconfig.Hash(keys), content: keys})
	return u.renderAddons(ctx, taints)
}

func (u *fleetUpdate) renderAddons(ctx context.Context, taints map[string][]string) (err error) {
	if u.desired.Manifests, err = u.source.Manifests(ctx, addons.Manifests(u.desired.Spec)); err != nil {
		return err
	}
	if u.desired.Addons, err = addons.Render(u.desired, taints); err != nil {
		return err
	}
	content, err := json.Marshal(u.desired.Addons)
	u.launch.Live.Addons = nodeconfig.Hash(content)
	u.include(bucketObject{area: pull.ControlPlane, name: u.launch.Live.Addons, content: content})
	return err
}

func (u *fleetUpdate) include(object bucketObject) {
	if !u.names(object.area, object.name) {
		u.objects = append(u.objects, object)
	}
}

func (u *fleetUpdate) names(area pull.Area, name string) bool {
	return slices.ContainsFunc(u.objects, func(o bucketObject) bool { return o.area == area && o.name == name })
}

// clusterAt settles the software of all groups for a version of Kubernetes.
func (u *fleetUpdate) clusterAt(ctx context.Context, version string) (nodeconfig.Cluster, error) {
	config := u.inspection.Request.Config
	cluster := config.Cluster.Spec
	cluster.KubernetesVersion = version
	var needs []assets.Need
	architectures := map[string]bool{}
	for _, group := range nodeGroups(config) {
		arch := u.inspection.Architectures[group.Metadata.Name]
		architectures[arch] = true
		for _, component := range nodeconfig.GroupComponents(group) {
			needs = append(needs, assets.Need{Component: component, Arch: arch})
		}
	}
	var previous assets.Selection
	if len(u.groups) > 0 || u.hasQuorum() {
		previous = u.softwareToKeep(cluster)
	}
	software, err := u.resolve(ctx, cluster, needs, previous)
	if err != nil {
		return nodeconfig.Cluster{}, err
	}
	for _, arch := range slices.Sorted(maps.Keys(architectures)) {
		// Whether an image's glibc is too old for the usual containerd shows only once it has booted.
		static, found, err := u.source.StaticContainerd(ctx, software, arch, previous)
		if err != nil {
			return nodeconfig.Cluster{}, err
		} else if found {
			software.Assets = append(software.Assets, static)
		}
		agent, _, err := u.source.Agent(ctx, arch)
		if err != nil {
			return nodeconfig.Cluster{}, err
		}
		software.Assets = append(software.Assets, agent)
	}
	return nodeconfig.Cluster{ID: u.entry.ID, Name: u.name, Spec: cluster, Software: software, Keys: u.entry.Keys}, nil
}

// missing returns the objects that the bucket lacks.
func (u *fleetUpdate) missing() []bucketObject {
	return slices.DeleteFunc(slices.Clone(u.objects), func(o bucketObject) bool { return u.has(o.area, o.name) })
}

func (u *fleetUpdate) localFile(ctx context.Context, asset assets.Asset) (file string, err error) {
	if asset.Component == assets.Agent {
		_, file, err = u.source.Agent(ctx, asset.Arch)
		return file, err
	}
	return u.source.Fetch(ctx, asset)
}

func (u *fleetUpdate) fetchMissing(ctx context.Context) error {
	wanted := slices.DeleteFunc(u.missing(), func(o bucketObject) bool { return o.content != nil })
	if len(wanted) == 0 {
		return nil
	}
	u.Display.Step("Getting and verifying %s from %s", count(len(wanted), "file"), u.source)
	if err := eachObject(ctx, wanted, func(ctx context.Context, o bucketObject) error {
		_, err := u.localFile(ctx, o.asset)
		return err
	}); err != nil {
		return fmt.Errorf("%w\nThe software is not whole, so nothing was changed", err)
	}
	return nil
}

// upload changes nothing for any machine, since nothing names the objects yet.
func (u *fleetUpdate) upload(ctx context.Context) error {
	missing := u.missing()
	if len(missing) == 0 {
		return nil
	}
	u.Display.Step("Uploading %s to %s", count(len(missing), "file"), u.Store)
	return eachObject(ctx, missing, func(ctx context.Context, o bucketObject) error {
		if o.content != nil {
			return u.fleet.folder.Put(ctx, o.area, o.name, o.content)
		}
		path, err := u.localFile(ctx, o.asset)
		if err != nil {
			return err
		}
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		u.Display.Detail("uploading %s %s for %s", o.asset.Component, o.asset.Version, o.asset.Arch)
		return u.fleet.folder.PutFile(ctx, o.area, o.name, file)
	})
}

func eachObject(ctx context.Context, objects []bucketObject, do func(context.Context, bucketObject) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelObjects)
	for _, object := range objects {
		group.Go(func() error { return do(ctx, object) })
	}
	return group.Wait()
}
