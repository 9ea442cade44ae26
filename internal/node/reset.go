//go:build linux

package node

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/coreos/go-systemd/v22/dbus"
	"golang.org/x/sys/unix"

	"github.com/slipway/slipway/internal/node/podnet"
	"github.com/slipway/slipway/internal/node/system"
	"github.com/slipway/slipway/internal/node/vlan"
	"github.com/slipway/slipway/internal/node/volume"
	"github.com/slipway/slipway/internal/nodeapi"
)

// reset puts the machine back as it was. It can be interrupted and repeated: the
// journal and the identity go last.
func (s *session) reset(ctx context.Context, _ struct{}) (result nodeapi.Reset, err error) {
	journal, err := openJournal(journalPath)
	if err != nil {
		return result, err
	}
	conn, err := s.systemd.connect(ctx)
	if err != nil {
		return result, err
	}
	if err := os.MkdirAll(nodeapi.DataDir, 0o700); err != nil {
		return result, err
	}
	_, wasNode := journal.Directories[nodeapi.KubeletDir]
	if err := killEverything(ctx, conn, journal.Units, wasNode); err != nil {
		return result, err
	}
	if wasNode {
		var agent nodeapi.AgentConfig
		_ = system.ReadJSON(nodeapi.AgentConfigPath, &agent) // Without it, no pod network ever ran.
		if err := errors.Join(unmountPods(journal.Runtime), podnet.RemoveDevices(), podnet.RemoveRoutes(agent.PodCIDR), vlan.Down()); err != nil {
			return result, err
		}
	}
	// Before the file that tells a volume from a disk of the user's is gone.
	hadVolume := !system.Absent(nodeapi.EtcdVolumePath)
	if hadVolume {
		if err := volume.Release(nodeapi.EtcdDataDir); err != nil {
			return result, err
		}
	}
	// Before kube-proxy's own clean-up, which fails while another chain jumps to one of its own.
	if err := podnet.RemoveRules(ctx, wasNode); err != nil {
		return result, err
	}
	if result.Kept, err = s.prune(ctx, journal, nodeapi.Config{}); err != nil {
		return result, err
	}
	if hadVolume {
		result.Kept = append(result.Kept, "etcd's data on its volume, which is no longer mounted")
	}
	if err := conn.ReloadContext(ctx); err != nil {
		return result, fmt.Errorf("reloading systemd: %w", err)
	}
	if journal.SwapWasOn {
		if _, err := system.Run(ctx, "", "swapon", "-a"); err != nil {
			result.Kept = append(result.Kept, fmt.Sprintf("swap off until the next boot: %v", err))
		}
	}
	if len(journal.Packages) > 0 {
		result.Kept = append(result.Kept, "the packages "+strings.Join(journal.Packages, ", ")+", which other software may use by now")
	}
	mounts, err := removeData(journal)
	for _, mount := range mounts {
		result.Kept = append(result.Kept, mount+", which is a mount")
	}
	return result, err
}

// killEverything ends the services and the pods at once: nothing that they would
// save on the way out is kept. The firewall stays until their ports are closed.
func killEverything(ctx context.Context, conn *dbus.Conn, units []nodeapi.Unit, pods bool) error {
	var names []string
	for _, unit := range slices.Backward(units) {
		// A service that systemd starts again in between is stopped below.
		_ = conn.KillUnitWithTarget(ctx, serviceName(unit.Name), dbus.All, int32(unix.SIGKILL))
		names = append(names, serviceName(unit.Name))
	}
	if pods {
		names = append(names, "kubepods.slice")
	}
	for _, name := range names {
		_ = conn.KillUnitWithTarget(ctx, name, dbus.All, int32(unix.SIGKILL)) // fails when nothing runs
		if err := stop(ctx, conn, name); err != nil {
			return err
		}
	}
	return nil
}

func removeData(journal *journal) (keptMounts []string, err error) {
	sweeper, err := newSweeper()
	if err != nil {
		return nil, err
	}
	for _, dir := range slices.Sorted(maps.Keys(journal.Directories)) {
		if err := sweeper.empty(dir, journal.Directories[dir]...); err != nil {
			return nil, err
		}
	}
	for _, dir := range slices.Backward(slices.Sorted(slices.Values(journal.Created))) {
		_ = unix.Rmdir(dir) // one that holds something else by now stays
	}
	for _, dir := range []string{nodeapi.ConfigDir, nodeapi.SoftwareDir, nodeapi.DataDir, nodeapi.RunDir} {
		if err := sweeper.empty(dir, path.Base(nodeapi.IdentityPath)); err != nil {
			return nil, err
		}
	}
	// The command is about to forget the machine, so no power cut may bring any of this back.
	emptied := append(slices.Collect(maps.Keys(journal.Directories)), nodeapi.ConfigDir, nodeapi.SoftwareDir, nodeapi.DataDir)
	if err := system.SyncFileSystems(slices.DeleteFunc(emptied, system.Absent)...); err != nil {
		return nil, err
	}
	if err := system.Remove(nodeapi.IdentityPath); err != nil {
		return nil, err
	}
	for _, dir := range []string{nodeapi.ConfigDir, nodeapi.SoftwareDir, nodeapi.DataDir, nodeapi.RunDir} {
		if unix.Rmdir(dir) == nil { // one that is, or holds, a mount stays
			err = errors.Join(err, system.Sync(path.Dir(dir)))
		}
	}
	return sweeper.kept, err
}
