package system

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/slipway/slipway/internal/nodeapi"
)

// WriteFile replaces a file so that a power cut leaves the old or the new one whole.
func WriteFile(path string, content []byte, mode fs.FileMode) error {
	return replace(path, func(temporary string) error {
		file, err := os.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return err
		}
		_, err = file.Write(content)
		return errors.Join(err, file.Chmod(mode), file.Sync(), file.Close())
	})
}

// UpdateFile is WriteFile, unless the file has that content already.
func UpdateFile(path string, content []byte, mode fs.FileMode) error {
	if have, err := os.ReadFile(path); err == nil && bytes.Equal(have, content) {
		return nil
	}
	return WriteFile(path, content, mode)
}

// WriteLink replaces a file with a symbolic link, in the same way.
func WriteLink(path, target string) error {
	return replace(path, func(temporary string) error { return os.Symlink(target, temporary) })
}

// Temporary returns the name under which a file is written before it takes its place.
// The name is fixed, so that the next attempt clears what a crash has left.
func Temporary(path string) string {
	return filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+".slipway-new")
}

func replace(path string, create func(temporary string) error) error {
	temporary := Temporary(path)
	if err := Remove(temporary); err != nil {
		return err
	}
	if err := create(temporary); err != nil {
		return errors.Join(err, Remove(temporary))
	}
	if err := os.Rename(temporary, path); err != nil {
		return errors.Join(err, Remove(temporary))
	}
	return Sync(filepath.Dir(path))
}

// Sync writes a file, or a folder's entries, to disk.
func Sync(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

// Remove removes a file, so that no power cut brings it back. One that is gone already is no error.
func Remove(path string) error {
	if err := os.Remove(path); errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	return Sync(filepath.Dir(path))
}

// Absent reports whether there is surely nothing at a path.
func Absent(path string) bool {
	_, err := os.Lstat(path)
	return errors.Is(err, fs.ErrNotExist)
}

// WriteJSON stores a value for root alone.
func WriteJSON(path string, value any) error {
	content, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	return UpdateFile(path, append(content, '\n'), 0o600)
}

// ReadJSON reads one of Slipway's files, unless a newer Slipway wrote it.
func ReadJSON(path string, into any) error {
	content, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	var head struct{ Format int }
	if err = json.Unmarshal(content, &head); err == nil {
		if head.Format > nodeapi.Format {
			return fmt.Errorf("%s has format %d, and this agent knows up to %d; use a newer Slipway", path, head.Format, nodeapi.Format)
		}
		err = json.Unmarshal(content, into)
	}
	if err != nil {
		return fmt.Errorf("%s is damaged: %w", path, err)
	}
	return nil
}
