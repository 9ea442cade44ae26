package assets

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
)

// Folder is a mirror that is being filled. What it holds already stays, since other clusters
// may use it. It is safe for concurrent use.
type Folder struct {
	top  string
	lock *os.File

	mu      sync.Mutex
	index   Index
	changed bool
}

// FolderPath returns the folder that a mirror's location names.
func FolderPath(location string) (string, error) {
	m := parseMirror(location)
	if m.folder == "" {
		return "", fmt.Errorf("%s is no folder, and Slipway cannot upload to it", m.name)
	}
	return m.folder, m.invalid
}

// OpenFolder makes a mirror's folder if need be, and keeps other commands from filling it until Close.
func OpenFolder(top string) (*Folder, error) {
	if err := os.MkdirAll(top, 0o755); err != nil {
		return nil, err
	}
	lock, err := os.OpenFile(filepath.Join(top, ".lock"), os.O_RDWR|os.O_CREATE, 0o644)
	if err != nil {
		return nil, err
	}
	f := &Folder{top: top, lock: lock, index: Index{Format: IndexFormat}}
	if err = syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); errors.Is(err, syscall.EWOULDBLOCK) {
		err = errors.New("another command is filling it; wait for that one to end")
	} else if err == nil {
		err = f.readIndex()
	}
	if err != nil {
		lock.Close()
		return nil, err
	}
	partials, _ := fs.Glob(os.DirFS(top), partialPattern) // the pattern is valid
	for _, name := range partials {
		os.Remove(filepath.Join(top, name))
	}
	return f, nil
}

func (f *Folder) readIndex() error {
	data, err := os.ReadFile(filepath.Join(f.top, indexName))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	index, err := parseIndex(data)
	if err != nil {
		return fmt.Errorf("its %s cannot be added to: %w\nmend that file, or fill another folder", indexName, err)
	}
	f.index = *index
	return nil
}

// MarkCustom has clusters trust the mirror's hashes. It reports whether that is new for files that were there.
func (f *Folder) MarkCustom() (widened bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	widened = !f.index.Custom && len(f.index.Files) > 0
	f.index.Custom, f.changed = true, f.changed || !f.index.Custom
	return widened
}

// ErrOtherBuild says that a mirror lists an asset with another hash.
var ErrOtherBuild = errors.New("the mirror has another build of it, which clusters may have recorded")

// Has reports whether the mirror holds a sound copy of the asset. Without a hash, any that is listed will do.
func (f *Folder) Has(asset Asset) (bool, error) {
	file, listed := f.find(asset)
	switch {
	case listed && cmp.Or(asset.SHA256, file.SHA256) == file.SHA256:
	case listed && !IsOwn(asset.Component): // No cluster asks for a recorded hash of those.
		return false, fmt.Errorf("%w (sha256 %s, and not %s)", ErrOtherBuild, file.SHA256, asset.SHA256)
	case asset.SHA256 == "":
		return false, nil
	default: // A run that was killed may have left it.
		file = IndexFile{asset, pathInMirror(asset)}
	}
	hash, err := hashFile(filepath.Join(f.top, file.Path))
	if hash == file.SHA256 {
		f.list(file)
		return true, nil
	} else if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return false, err
}

// Add stores what write produces, which must have the asset's hash if that is set.
func (f *Folder) Add(asset Asset, write func(io.Writer) error) error {
	hash := sha256.New()
	staged, err := f.stage(func(w io.Writer) error { return write(io.MultiWriter(w, hash)) })
	if err != nil {
		return err
	}
	defer os.Remove(staged)
	got := hex.EncodeToString(hash.Sum(nil))
	if cmp.Or(asset.SHA256, got) != got {
		return wrongHash("the copy", got, asset, "check this computer's disk")
	}
	asset.SHA256 = got
	file, listed := f.find(asset)
	if !listed || file.SHA256 != got {
		file = IndexFile{asset, pathInMirror(asset)}
	}
	final := filepath.Join(f.top, file.Path)
	if err := os.MkdirAll(filepath.Dir(final), 0o755); err != nil {
		return err
	}
	if err := os.Rename(staged, final); err != nil {
		return err
	}
	f.list(file)
	return nil
}

// Close writes the index, which names only whole files, and frees the folder.
func (f *Folder) Close() error {
	defer f.lock.Close()
	if !f.changed {
		return nil
	}
	slices.SortStableFunc(f.index.Files, func(a, b IndexFile) int { return compareAssets(a.Asset, b.Asset) })
	staged, err := f.stage(func(w io.Writer) error {
		encoder := json.NewEncoder(w)
		encoder.SetIndent("", "  ")
		return encoder.Encode(f.index)
	})
	if err != nil {
		return fmt.Errorf("writing the mirror's %s: %w", indexName, err)
	}
	defer os.Remove(staged)
	return os.Rename(staged, filepath.Join(f.top, indexName))
}

// stage returns a file that is on disk, and that a web server may read.
func (f *Folder) stage(write func(io.Writer) error) (string, error) {
	name := filepath.Join(f.top, strings.Replace(partialPattern, "*", rand.Text(), 1))
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return "", err
	}
	if err = write(file); err == nil {
		err = file.Sync()
	}
	if err = cmp.Or(err, file.Close()); err != nil {
		os.Remove(name)
	}
	return name, err
}

func (f *Folder) find(asset Asset) (IndexFile, bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.index.find(asset)
}

func (f *Folder) list(file IndexFile) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !slices.Contains(f.index.Files, file) {
		f.index.Files = slices.DeleteFunc(f.index.Files, func(other IndexFile) bool { return identity(other.Asset) == identity(file.Asset) })
		f.index.Files, f.changed = append(f.index.Files, file), true
	}
}

// pathInMirror holds a part of the hash, so that no new file replaces one that the old index names.
func pathInMirror(asset Asset) string {
	name := asset.Component
	if address, _ := upstreamURLs(asset.Component, asset.Version, asset.Arch); asset.Image != "" {
		name = "image.tar"
	} else if address != "" {
		name = path.Base(address)
	}
	return path.Join(asset.Component, asset.Version, asset.Arch+"-"+asset.SHA256[:min(12, len(asset.SHA256))], name)
}
