//go:build linux

package node

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"

	"github.com/slipway/slipway/internal/node/system"
	"github.com/slipway/slipway/internal/nodeapi"
)

const (
	journalPath = nodeapi.DataDir + "/journal.json"
	// originalSuffix marks a file that was moved aside for one of the cluster's.
	originalSuffix = ".before-slipway"
)

// journal says how the machine was, so that it can be put back. Each change is
// noted before it is made. It is never used to tell what is done: that is observed.
type journal struct {
	path string

	Format int                   `json:"format"`
	Files  map[string]fileRecord `json:"files"`
	// Directories maps each of the cluster's folders to the names that it held before.
	Directories map[string][]string `json:"directories"`
	// Created lists the folders that did not exist.
	Created []string `json:"created"`
	// Sysctls holds the earlier values.
	Sysctls     map[string]string  `json:"sysctls"`
	Adjustments []adjustmentRecord `json:"adjustments"`
	Units       []nodeapi.Unit     `json:"units"`
	Runtime     *nodeapi.Runtime   `json:"runtime,omitempty"`
	Packages    []string           `json:"packages,omitempty"`
	SwapWasOn   bool               `json:"swapWasOn,omitempty"`
}

type fileRecord struct {
	HadOriginal bool `json:"hadOriginal,omitempty"`
	// Seed is the hash of a file that is removed only while it is unchanged.
	Seed string `json:"seed,omitempty"`
}

type adjustmentRecord struct {
	Name string   `json:"name"`
	Undo []string `json:"undo,omitempty"`
	Done bool     `json:"done,omitempty"`
}

func openJournal(file string) (*journal, error) {
	j := &journal{
		path: file, Format: nodeapi.Format,
		Files: map[string]fileRecord{}, Directories: map[string][]string{}, Sysctls: map[string]string{},
	}
	if err := system.ReadJSON(file, j); !errors.Is(err, fs.ErrNotExist) {
		return j, err
	}
	return j, nil
}

func (j *journal) save() error { return system.WriteJSON(j.path, j) }

func digest(content string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(content))) }

// note records the present state of everything that the config touches for the first time.
func (j *journal) note(config nodeapi.Config) error {
	for _, file := range config.Files {
		exists := !system.Absent(file.Path)
		if _, noted := j.Files[file.Path]; file.Seed && !exists {
			j.Files[file.Path] = fileRecord{Seed: digest(file.Content)}
		} else if !noted && !file.Seed {
			j.Files[file.Path] = fileRecord{HadOriginal: exists}
		}
		j.noteMissingFolders(path.Dir(file.Path))
	}
	for _, directory := range config.Directories {
		if _, noted := j.Directories[directory.Path]; noted {
			continue
		}
		entries, err := os.ReadDir(directory.Path)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		j.Directories[directory.Path] = []string{}
		for _, entry := range entries {
			j.Directories[directory.Path] = append(j.Directories[directory.Path], entry.Name())
		}
		j.noteMissingFolders(directory.Path)
	}
	for _, unit := range config.Units {
		j.Units = append(slices.DeleteFunc(j.Units, func(u nodeapi.Unit) bool { return u.Name == unit.Name }), unit)
	}
	if config.Runtime != nil {
		j.Runtime = config.Runtime
	}
	j.SwapWasOn = j.SwapWasOn || config.SwapOff && swapIsOn()
	return j.save()
}

func (j *journal) noteMissingFolders(dir string) {
	for ; system.Absent(dir) && !slices.Contains(j.Created, dir); dir = path.Dir(dir) {
		j.Created = append(j.Created, dir)
	}
}

// differs reports whether a file must be written.
func differs(file nodeapi.File) bool {
	switch {
	case file.Seed:
		return system.Absent(file.Path)
	case file.Link != "":
		target, err := os.Readlink(file.Path)
		return err != nil || target != file.Link
	}
	info, err := os.Lstat(file.Path)
	if err != nil || info.Mode() != file.Mode {
		return true
	}
	content, err := os.ReadFile(file.Path)
	return err != nil || string(content) != file.Content
}

// write puts a noted file in place, and keeps the one that was there first.
func (j *journal) write(file nodeapi.File) error {
	if err := os.MkdirAll(path.Dir(file.Path), 0o755); err != nil {
		return err
	}
	if original := file.Path + originalSuffix; j.Files[file.Path].HadOriginal && system.Absent(original) && !system.Absent(file.Path) {
		if err := os.Rename(file.Path, original); err != nil {
			return err
		}
	}
	if file.Link != "" {
		return system.WriteLink(file.Path, file.Link)
	}
	return system.WriteFile(file.Path, []byte(file.Content), file.Mode)
}

// restoreFile puts back what was at a path. It can be repeated.
func (j *journal) restoreFile(name string) error {
	err := system.Remove(system.Temporary(name))
	switch record := j.Files[name]; {
	case err != nil:
	case record.HadOriginal:
		if !system.Absent(name + originalSuffix) {
			err = errors.Join(os.Rename(name+originalSuffix, name), system.Sync(path.Dir(name)))
		}
	case record.Seed != "":
		if content, readErr := os.ReadFile(name); readErr == nil && digest(string(content)) == record.Seed {
			err = system.Remove(name)
		}
	default:
		err = system.Remove(name)
	}
	if err == nil {
		delete(j.Files, name)
	}
	return err
}

// staleFiles returns the files that an earlier config had and this one has not.
func (j *journal) staleFiles(config nodeapi.Config) []string {
	var stale []string
	for name := range j.Files {
		if !config.Partial && !slices.ContainsFunc(config.Files, func(f nodeapi.File) bool { return f.Path == name }) {
			stale = append(stale, name)
		}
	}
	slices.Sort(stale)
	return stale
}
