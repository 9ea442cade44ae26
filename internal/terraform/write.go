package terraform

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
)

// dataArgument matches a whole line, which no quoted text of a user's can be.
var dataArgument = regexp.MustCompile(`(?m)^\s*\w+\s*= (?:` + string(Text) + `|` + string(Base64) + `)\("\$\{path\.module\}/` + dataFolder + `/([\w.-]+)"\)\r?$`)

// Write puts a module into a folder, which it creates if need be, and reports whether a file changed.
// Of the files that are there, it changes or removes only those of the cluster's own module.
// An output, local or provider block that another file of the folder declares is left to that file.
func Write(folder string, m Module) (changed bool, err error) {
	if m.Header.ID == "" {
		return false, errors.New("internal error, please report it: the cluster has no ID")
	}
	previous, err := readOwn(folder, m.Header.ID)
	if err != nil {
		return false, err
	}
	taken, err := m.neighbours(folder)
	if err != nil {
		return false, err
	}
	main, data, err := m.render(taken)
	if err != nil {
		return false, err
	}

	// All is on the disk before the first file is replaced, so a full disk leaves the old module whole.
	var b batch
	defer b.discard()
	for _, name := range slices.Sorted(maps.Keys(data)) {
		if err := b.put(filepath.Join(folder, dataFolder, name), data[name]); err != nil {
			return false, err
		}
	}
	// kubernetes.tf is the record of which files are the cluster's, so it is replaced after they are removed.
	for _, match := range dataArgument.FindAllSubmatch(previous, -1) {
		if name := string(match[1]); data[name] == nil {
			b = append(b, replacement{path: filepath.Join(folder, dataFolder, name)})
		}
	}
	if err := b.put(filepath.Join(folder, FileName), main); err != nil {
		return false, err
	}
	changed = len(b) > 0
	return changed, b.commit()
}

// replacement is a file and its staged content. One that has none is removed.
type replacement struct{ path, staged string }

type batch []replacement

// put stages a file, unless it has that content already.
func (b *batch) put(path string, content []byte) (err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("cannot write %s: %w", path, err)
		}
	}()
	if old, err := os.ReadFile(path); err == nil && bytes.Equal(old, content) {
		return nil
	} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	// Terraform does not read a name that starts with a dot.
	file, err := os.CreateTemp(filepath.Dir(path), ".slipway-*")
	if err != nil {
		return err
	}
	*b = append(*b, replacement{path: path, staged: file.Name()})
	mode := fs.FileMode(0o644)
	if info, err := os.Stat(path); err == nil {
		mode = info.Mode().Perm()
	}
	_, err = file.Write(content)
	return errors.Join(err, file.Chmod(mode), file.Sync(), file.Close())
}

func (b *batch) commit() error {
	for _, r := range *b {
		if r.staged != "" {
			if err := os.Rename(r.staged, r.path); err != nil {
				return err
			}
		} else if err := os.Remove(r.path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	*b = nil
	return nil
}

func (b *batch) discard() {
	for _, r := range *b {
		if r.staged != "" {
			_ = os.Remove(r.staged)
		}
	}
}
