//go:build linux

package instance

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/slipway/slipway/internal/assets"
	"github.com/slipway/slipway/internal/machine"
	"github.com/slipway/slipway/internal/node/system"
	"github.com/slipway/slipway/internal/nodeapi"
	"github.com/slipway/slipway/internal/nodeconfig"
	"github.com/slipway/slipway/internal/preflight"
	"github.com/slipway/slipway/internal/problem"
	"github.com/slipway/slipway/internal/pull"
	"github.com/slipway/slipway/internal/spec"
)

// keptDir holds what the machine has learnt from the cloud, so that it needs none of it after a reboot.
const keptDir = nodeapi.DataDir + "/pull"

// kept is the form of the files in keptDir, other than copies of objects.
type kept[Value any] struct {
	Format int   `json:"format"`
	Value  Value `json:"value"`
}

func keep[Value any](name string, value Value) error {
	if err := os.MkdirAll(keptDir, 0o700); err != nil {
		return err
	}
	return system.WriteJSON(path.Join(keptDir, name+".json"), kept[Value]{nodeapi.Format, value})
}

// recall returns the zero value if nothing was kept.
func recall[Value any](name string) (Value, error) {
	var stored kept[Value]
	if err := system.ReadJSON(path.Join(keptDir, name+".json"), &stored); !errors.Is(err, fs.ErrNotExist) {
		return stored.Value, err
	}
	return stored.Value, nil
}

func (a *agent) keptObject(ctx context.Context, area pull.Area, name string) ([]byte, error) {
	file := path.Join(keptDir, name)
	if content, err := os.ReadFile(file); err == nil && nodeconfig.Hash(content) == name {
		return content, nil
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	content, err := a.object(ctx, area, name)
	if err == nil {
		err = os.MkdirAll(keptDir, 0o700)
	}
	if err != nil {
		return nil, err
	}
	return content, system.WriteFile(file, content, 0o600)
}

func (a *agent) loadRecipe(ctx context.Context) error {
	content, err := a.keptObject(ctx, a.boot.Area, a.boot.Recipe)
	if err == nil {
		a.recipe, err = nodeconfig.ParseRecipe(content)
	}
	switch {
	case err != nil:
		return err
	case a.recipe.ClusterID != a.boot.ClusterID || nodeconfig.Hash([]byte(a.recipe.CA)) != a.boot.CA:
		return errors.New("it has another cluster or CA than the instance's user data")
	case !a.recipe.IsControlPlane():
		return nil
	}
	if content, err = a.keptObject(ctx, pull.ControlPlane, a.recipe.Keys); err == nil {
		a.keys, err = nodeconfig.ParseKeys(content)
	}
	return err
}

// shell runs preflight's script on this machine.
type shell struct{}

func (shell) Run(ctx context.Context, stdin io.Reader, argv ...string) ([]byte, error) {
	input, err := io.ReadAll(stdin)
	if err != nil {
		return nil, err
	}
	output, err := system.Run(ctx, string(input), argv...)
	return []byte(output), err
}

// describe reads the machine's facts and claims it, unless they show that it cannot be a node.
func (a *agent) describe(ctx context.Context) error {
	facts, err := preflight.Gather(ctx, shell{})
	if err != nil {
		return err
	}
	known, err := recall[*machine.Machine]("machine")
	if err != nil {
		return err
	}
	id := a.identity
	m := preflight.Describe(spec.Host{Name: id.Instance, Roles: a.recipe.Roles, NodeAddress: id.Address.String()}, facts, known)
	m.Server = machine.Server{ProviderID: "aws:///" + id.Zone + "/" + id.Instance, Region: id.Region, Zone: id.Zone, Size: id.Type}

	// What has been a node goes on being one, whatever else has come to it since.
	if facts.Identity.Name != m.Name {
		cluster := preflight.Cluster{ID: a.recipe.ClusterID, Name: a.recipe.ClusterName, Spec: a.recipe.Spec}
		faults, warnings := preflight.Check(cluster, []preflight.Host{{Machine: m, Facts: facts}}).Split()
		if _, has := a.recipe.Software.Find(assets.ContainerdStatic, m.Traits.Arch); m.Traits.OldGlibc && !has {
			faults = append(faults, problem.Problem{
				Component: assets.Containerd, Cause: "the image's glibc is too old for it, and the cluster's mirror has no " + assets.ContainerdStatic,
				Next: "add that to the mirror, or use a newer image",
			})
		}
		if len(faults) > 0 {
			return faults
		}
		a.jobs.set("preflight's warnings", "", warnings.Err())
	}
	if err := keep("machine", m); err != nil {
		return err
	}
	a.machine = m
	return a.host.Claim(ctx, nodeapi.Identity{Format: nodeapi.Format, ClusterID: a.recipe.ClusterID, ClusterName: a.recipe.ClusterName, Name: m.Name})
}

// installSoftware fetches the cluster's programs while the distribution's are installed.
func (a *agent) installSoftware(ctx context.Context) error {
	config := a.render()
	if err := os.MkdirAll(nodeapi.AssetsDir, 0o755); err != nil {
		return err
	}
	var group errgroup.Group
	group.SetLimit(6)
	group.Go(func() error {
		if err := a.host.InstallPrograms(ctx, config.Programs); err != nil {
			return problem.List{{
				Component: "packages", Cause: withoutSecrets(err.Error()),
				Next: "check the subnet's route to the distribution's mirrors, or use an image that has the packages",
			}}
		}
		return nil
	})
	for _, asset := range config.Assets {
		group.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, 10*time.Minute)
			defer cancel()
			err := a.host.InstallAsset(ctx, asset, func() (io.ReadCloser, error) {
				if asset.Component == assets.Agent {
					return os.Open("/proc/self/exe")
				}
				return a.bucket.Open(ctx, a.boot.Folder.Key(pull.Software, asset.SHA256))
			})
			if err != nil {
				return fmt.Errorf("fetching %s %s: %w", asset.Component, asset.Version, err)
			}
			return nil
		})
	}
	return group.Wait()
}
