//go:build linux

package member

import (
	"context"
	"errors"
	"os"
	"path"
	"slices"

	"github.com/slipway/slipway/internal/node/system"
	"github.com/slipway/slipway/internal/nodeapi"
)

const unitEtcd = "etcd"

// gate is a file without which systemd does not start some units. It outlasts a reboot.
type gate struct {
	path  string
	units []string
}

var (
	etcdGate = &gate{nodeapi.EtcdGatePath, []string{unitEtcd}}
	apiGate  = &gate{nodeapi.APIGatePath, []string{"kube-apiserver", "kube-controller-manager", "kube-scheduler"}}
)

// systemctl passes over the units that the machine does not have yet.
func systemctl(ctx context.Context, command []string, units ...string) error {
	var names []string
	for _, unit := range units {
		if !system.Absent(nodeapi.Unit{Name: unit}.Path()) {
			names = append(names, unit+".service")
		}
	}
	if len(names) == 0 {
		return nil
	}
	_, err := system.Run(ctx, "", slices.Concat([]string{"systemctl"}, command, names)...)
	return err
}

// open starts a gate's units, and does not wait for them.
func (r *round) open(ctx context.Context, g *gate) error {
	if r.gates[g] && !system.Absent(g.path) {
		return nil
	}
	if err := errors.Join(os.MkdirAll(path.Dir(g.path), 0o700), system.UpdateFile(g.path, nil, 0o600)); err != nil {
		return err
	}
	err := systemctl(ctx, []string{"start", "--no-block"}, g.units...)
	if delete(r.gates, g); err == nil {
		r.gates[g] = true
	}
	return err
}

// shut returns once the gates' units have stopped.
func (r *round) shut(ctx context.Context, gates ...*gate) error {
	for _, g := range gates {
		if open, known := r.gates[g]; known && !open && system.Absent(g.path) {
			continue
		}
		delete(r.gates, g)
		if !system.Absent(g.path) {
			if err := errors.Join(system.Remove(g.path), system.Sync(path.Dir(g.path))); err != nil {
				return err
			}
		}
		// A unit that was written a moment ago may be unknown to systemd, and is then not running either.
		if err := systemctl(ctx, []string{"stop"}, g.units...); err != nil && systemctl(ctx, []string{"is-active", "--quiet"}, g.units...) == nil {
			return err
		}
		r.gates[g] = false
	}
	return nil
}

// stopAll also takes back the leave to start on a blank volume.
func (r *round) stopAll(ctx context.Context) error {
	r.begun = ""
	if err := r.shut(ctx, apiGate, etcdGate); err != nil {
		return err
	}
	return system.Remove(nodeapi.EtcdBootstrapPath)
}
