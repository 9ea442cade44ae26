//go:build linux

package node

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"slices"

	"github.com/slipway/slipway/internal/node/system"
	"github.com/slipway/slipway/internal/nodeapi"
)

const trialPath = nodeapi.DataDir + "/trial.json"

// trial holds the files as they were before changes that have yet to prove themselves.
// It is on disk, so a run that resumes after a power cut can still go back.
type trial struct {
	Format int            `json:"format"`
	Name   string         `json:"name"`
	Files  []nodeapi.File `json:"files"`
}

func readTrial(path string) (trial, error) {
	t := trial{Format: nodeapi.Format}
	if err := system.ReadJSON(path, &t); !errors.Is(err, fs.ErrNotExist) {
		return t, err
	}
	return t, nil
}

// beginTrial keeps the oldest content of each file, however often the trial is resumed.
// A file that is new needs no record: nothing old reads it.
func beginTrial(path, name string, changing []nodeapi.File) error {
	t, err := readTrial(path)
	if err != nil || name == "" {
		return err
	}
	if t.Name != name {
		t.Name, t.Files = name, nil
	}
	for _, file := range changing {
		if system.Absent(file.Path) || slices.ContainsFunc(t.Files, func(f nodeapi.File) bool { return f.Path == file.Path }) {
			continue
		}
		old, err := readFile(file.Path)
		if err != nil {
			return err
		}
		t.Files = append(t.Files, old)
	}
	return system.WriteJSON(path, t)
}

func readFile(path string) (nodeapi.File, error) {
	if target, err := os.Readlink(path); err == nil {
		return nodeapi.File{Path: path, Link: target}, nil
	}
	info, err := os.Stat(path)
	if err != nil {
		return nodeapi.File{}, err
	}
	content, err := os.ReadFile(path)
	return nodeapi.File{Path: path, Content: string(content), Mode: info.Mode()}, err
}

func (s *session) conclude(ctx context.Context, revert bool) (none struct{}, err error) {
	if revert {
		if err := s.revert(ctx); err != nil {
			return none, err
		}
	}
	return none, system.Remove(trialPath)
}

func (s *session) revert(ctx context.Context) error {
	t, err := readTrial(trialPath)
	if err != nil {
		return err
	}
	journal, err := openJournal(journalPath)
	if err != nil {
		return err
	}
	units := slices.DeleteFunc(slices.Clone(journal.Units), func(u nodeapi.Unit) bool { return !affected(u, t.Files) })
	if err := errors.Join(markPending(units, t.Files, nil), writeAll(journal, nil, t.Files)); err != nil {
		return err
	}
	return s.startUnits(ctx, nodeapi.Config{Units: units})
}

func (s *session) stopUnits(ctx context.Context, units []string) (none struct{}, err error) {
	conn, err := s.systemd.connect(ctx)
	if err != nil {
		return none, err
	}
	for _, unit := range units {
		if err := stop(ctx, conn, serviceName(unit)); err != nil {
			return none, err
		}
	}
	return none, nil
}
