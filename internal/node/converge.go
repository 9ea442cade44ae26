//go:build linux

package node

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/slipway/slipway/internal/node/etcddata"
	"github.com/slipway/slipway/internal/node/system"
	"github.com/slipway/slipway/internal/node/volume"
	"github.com/slipway/slipway/internal/nodeapi"
)

// pendingDir holds a mark for each unit that has yet to read a change. The mark is
// made before the change, so that an interrupted run forgets no restart; a reboot
// restarts everything, and clears them.
const pendingDir = nodeapi.RunDir + "/pending"

func pendingMark(unit nodeapi.Unit) string { return path.Join(pendingDir, unit.Name) }

// complete checks the config's format, and adds what follows from its units.
func complete(config nodeapi.Config) (nodeapi.Config, error) {
	if config.Format != nodeapi.Format {
		return config, fmt.Errorf("the config has format %d, and this agent knows %d", config.Format, nodeapi.Format)
	}
	for _, unit := range config.Units {
		config.Files = append(config.Files, bootLink(unit))
	}
	return config, nil
}

func changedFiles(config nodeapi.Config) []nodeapi.File {
	return slices.DeleteFunc(slices.Clone(config.Files), func(f nodeapi.File) bool { return !differs(f) })
}

func affected(unit nodeapi.Unit, changed []nodeapi.File) bool {
	return !system.Absent(pendingMark(unit)) || slices.ContainsFunc(changed, func(f nodeapi.File) bool {
		return f.Path == unit.Path() || slices.Contains(unit.Reads, f.Path)
	})
}

func (s *session) plan(ctx context.Context, config nodeapi.Config) (plan nodeapi.Plan, err error) {
	if config, err = complete(config); err != nil {
		return plan, err
	}
	journal, err := openJournal(journalPath)
	if err != nil {
		return plan, err
	}
	states, err := s.systemd.states(ctx, config.Units)
	if err != nil {
		return plan, err
	}
	plan.MissingPrograms = missingPrograms(config.Programs)
	plan.MissingAssets = slices.DeleteFunc(slices.Clone(config.Assets), hasAsset)
	trial, err := readTrial(trialPath)
	if err != nil {
		return plan, err
	}
	plan.Trial = trial.Name
	plan.Certificates = usableCertificates(config.Certificates)

	change := func(words ...string) { plan.Changes = append(plan.Changes, strings.Join(words, " ")) }
	changed := changedFiles(config)
	for _, file := range changed {
		change("write", file.Path)
	}
	for _, name := range journal.staleFiles(config) {
		change("remove", name)
	}
	if v := config.EtcdVolume; v != nil {
		plan.Changes = append(plan.Changes, volume.Changes(ctx, *v, nodeapi.EtcdDataDir)...)
	}
	for _, module := range missingModules(config) {
		change("load the module", module.Name)
	}
	for _, sysctl := range wrongSysctls(config) {
		change("set", sysctl.Key, "to", sysctl.Value)
	}
	for _, adjustment := range journal.pendingAdjustments(config) {
		change(adjustment.Name)
	}
	for _, image := range missingImages(ctx, config) {
		change("load the image", image.Image)
	}
	for _, unit := range config.Units {
		if !running(unit, states[unit.Name]) {
			plan.Start = append(plan.Start, unit.Name)
		} else if affected(unit, changed) {
			plan.Restart = append(plan.Restart, unit.Name)
		}
	}
	return plan, nil
}

func (s *session) apply(ctx context.Context, request nodeapi.Apply) (none struct{}, err error) {
	config, err := complete(request.Config)
	if err != nil {
		return none, err
	}
	journal, err := openJournal(journalPath)
	if err != nil {
		return none, err
	}
	if v := config.EtcdVolume; v != nil {
		if err := volume.Mount(ctx, *v, nodeapi.EtcdDataDir); err != nil {
			return none, err
		}
		if err := volume.Grow(ctx, *v); err != nil {
			return none, err
		}
	}
	if err := journal.note(config); err != nil {
		return none, err
	}
	changed := append(changedFiles(config), certificateFiles(request.Certificates)...)
	steps := []func() error{
		func() error { return beginTrial(trialPath, request.Trial, changed) },
		func() error { return loadModules(ctx, config) },
		func() error { return journal.setSysctls(config) },
		func() error { return markPending(config.Units, changed, request.Restart) },
		func() error { return writeAll(journal, config.Directories, changed) },
		func() error { return dropNextKeys(request.Certificates) },
		func() error { return journal.adjust(ctx, config) },
		func() error {
			if config.Partial {
				return nil
			}
			_, err := s.prune(ctx, journal, config)
			if system.Absent(nodeapi.BackupConfigPath) {
				err = errors.Join(err, os.RemoveAll(nodeapi.BackupDir))
			}
			return errors.Join(err, pruneCertificates(config.Certificates), pruneAssets(config.Assets))
		},
		func() error {
			if s.leavesEtcdStart {
				return nil
			}
			return allowEtcdBootstrap(request.Etcd)
		},
		func() error { return s.startUnits(ctx, config) },
	}
	for _, step := range steps {
		if err := step(); err != nil {
			return none, err
		}
	}
	return none, nil
}

func markPending(units []nodeapi.Unit, changed []nodeapi.File, forced []string) error {
	if err := os.MkdirAll(pendingDir, 0o700); err != nil {
		return err
	}
	for _, unit := range units {
		if affected(unit, changed) || slices.Contains(forced, unit.Name) {
			if err := os.WriteFile(pendingMark(unit), nil, 0o600); err != nil {
				return err
			}
		}
	}
	return nil
}

func writeAll(journal *journal, directories []nodeapi.Directory, files []nodeapi.File) error {
	for _, directory := range directories {
		if err := os.MkdirAll(path.Dir(directory.Path), 0o755); err != nil {
			return err
		}
		if err := os.MkdirAll(directory.Path, directory.Mode); err != nil {
			return err
		}
	}
	for _, file := range files {
		if err := journal.write(file); err != nil {
			return fmt.Errorf("writing %s: %w", file.Path, err)
		}
	}
	return nil
}

func allowEtcdBootstrap(start *nodeapi.EtcdStart) error {
	if start == nil || !system.Absent(nodeapi.EtcdLogDir) {
		return system.Remove(nodeapi.EtcdBootstrapPath)
	}
	return etcddata.AllowFirstStart(*start)
}

// prune takes back whatever earlier configs had and this one has not. It returns
// what had to stay.
func (s *session) prune(ctx context.Context, journal *journal, config nodeapi.Config) ([]string, error) {
	conn, err := s.systemd.connect(ctx)
	if err != nil {
		return nil, err
	}
	for i, unit := range slices.Backward(slices.Clone(journal.Units)) {
		if !slices.ContainsFunc(config.Units, func(u nodeapi.Unit) bool { return u.Name == unit.Name }) {
			if err := stop(ctx, conn, serviceName(unit.Name)); err != nil {
				return nil, err
			}
			journal.Units = slices.Delete(journal.Units, i, i+1)
		}
	}
	kept := journal.undoAdjustments(ctx, config)
	for _, name := range journal.staleFiles(config) {
		if err := journal.restoreFile(name); err != nil {
			return nil, err
		}
	}
	if err := journal.restoreSysctls(config); err != nil {
		return nil, err
	}
	return kept, journal.save()
}

// runtimeStartLimit bounds the one start that is waited for: images need containerd.
const runtimeStartLimit = 2 * time.Minute

func (s *session) startUnits(ctx context.Context, config nodeapi.Config) error {
	conn, err := s.systemd.connect(ctx)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(config.Units, func(u nodeapi.Unit) bool { return affected(u, nil) }) {
		if err := conn.ReloadContext(ctx); err != nil {
			return fmt.Errorf("reloading systemd: %w", err)
		}
	}
	states, err := s.systemd.states(ctx, config.Units)
	if err != nil {
		return err
	}
	start := func(unit nodeapi.Unit, awaited bool) (err error) {
		switch {
		case running(unit, states[unit.Name]) && !affected(unit, nil):
		case awaited:
			ctx, cancel := context.WithTimeoutCause(ctx, runtimeStartLimit, fmt.Errorf("gave up after %s", runtimeStartLimit))
			defer cancel()
			err = await(ctx, conn.RestartUnitContext, serviceName(unit.Name))
		default:
			_, err = conn.RestartUnitContext(ctx, serviceName(unit.Name), "replace", nil)
		}
		if err != nil {
			log, _ := unitLog(ctx, unit.Name) // the failure stands without it
			return fmt.Errorf("starting %s: %w; its log says: %s", unit.Name, err, strings.Join(log, " | "))
		}
		return system.Remove(pendingMark(unit))
	}

	units := config.Units
	if config.Runtime != nil {
		if len(units) > 0 && units[0].Name == config.Runtime.Unit {
			if err := start(units[0], true); err != nil {
				return err
			}
			units = units[1:]
		}
		if err := loadImages(ctx, config.Runtime, missingImages(ctx, config)); err != nil {
			return err
		}
	}
	for _, unit := range units {
		if err := start(unit, false); err != nil {
			return err
		}
	}
	return nil
}
