package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// Item is a backup in a place.
type Item struct {
	ID   ID
	Size int64
}

// Place keeps backups.
type Place interface {
	// Put stores a file whole, or not at all.
	Put(ctx context.Context, id ID, file *os.File) error
	Open(ctx context.Context, id ID) (io.ReadCloser, error)
	// List returns the backups of every cluster, and no other file.
	List(ctx context.Context) ([]Item, error)
	Delete(ctx context.Context, id ID) error
}

// OpenPlace returns the place at an s3://, swift:// or file:// URL. It contacts nobody.
func OpenPlace(location string, credential Credential) (Place, error) {
	return openPlace(location, "", credential)
}

// OpenInState is OpenPlace for the state store's own folder of backups.
func OpenInState(location string, credential Credential) (Place, error) {
	return openPlace(location, StateSuffix, credential)
}

func openPlace(location, suffix string, credential Credential) (Place, error) {
	address, err := url.Parse(location)
	switch {
	case err == nil && address.Scheme == "file" && filepath.IsAbs(address.Path):
		return Folder(address.Path), nil
	case err == nil && address.Scheme == "s3" && address.Host != "":
		return NewBucket(address.Host, address.Path, suffix, credential), nil
	case strings.HasPrefix(location, swiftScheme):
		return NewContainer(location, suffix, credential)
	}
	return nil, fmt.Errorf("the backup store %s is not of the form s3://BUCKET/PREFIX, swift://CONTAINER/PREFIX or file:///FOLDER", location)
}

// Expire removes the scheduled backups that one host took and that are older than the
// retention. It always leaves the newest, however old.
func Expire(ctx context.Context, place Place, clusterID, host string, retention time.Duration, now time.Time) error {
	return remove(ctx, place, clusterID, host, func(created time.Time) bool { return now.Sub(created) > retention })
}

// Thin is Expire, except that of the backups older than a day it keeps only each day's first.
func Thin(ctx context.Context, place Place, clusterID, host string, retention time.Duration, now time.Time) error {
	const day = 24 * time.Hour
	var lastDay time.Time
	return remove(ctx, place, clusterID, host, func(created time.Time) bool {
		first := !created.Truncate(day).Equal(lastDay)
		lastDay = created.Truncate(day)
		return now.Sub(created) > retention || now.Sub(created) > day && !first
	})
}

// remove asks about a host's scheduled backups but the newest, from the oldest on.
func remove(ctx context.Context, place Place, clusterID, host string, unwanted func(created time.Time) bool) error {
	items, err := place.List(ctx)
	if err != nil {
		return err
	}
	items = slices.DeleteFunc(items, func(i Item) bool { return i.ID.Kind != Scheduled || i.ID.Host != host || i.ID.ClusterID != clusterID })
	slices.SortFunc(items, func(a, b Item) int { return a.ID.Created.Compare(b.ID.Created) })
	for _, item := range items[:max(0, len(items)-1)] {
		if unwanted(item.ID.Created) {
			err = errors.Join(err, place.Delete(ctx, item.ID))
		}
	}
	return err
}

// Folder is a place on a file system. It must exist, so that a share that is not
// mounted is noticed and not filled in for.
type Folder string

// Path returns where a backup lies.
func (f Folder) Path(id ID) string { return filepath.Join(string(f), id.String()) }

// Put implements Place.
func (f Folder) Put(_ context.Context, id ID, file *os.File) error {
	return f.Create(id, func(to io.Writer) error {
		_, err := io.Copy(to, io.NewSectionReader(file, 0, 1<<62))
		return err
	})
}

// Create gives a backup its name only after reading it back whole.
func (f Folder) Create(id ID, write func(io.Writer) error) error {
	// One name for each writer, so that its next attempt clears what a crash has left.
	temporary := filepath.Join(string(f), fmt.Sprintf(".%s_%s_%s.part", id.Kind, id.Host, id.ClusterID))
	file, err := os.OpenFile(temporary, os.O_RDWR|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	defer os.Remove(temporary)
	defer file.Close()
	if err := errors.Join(write(file), file.Sync()); err != nil {
		return err
	}
	if _, err := Read(io.NewSectionReader(file, 0, 1<<62), io.Discard); err != nil {
		return fmt.Errorf("reading the backup back: %w", err)
	}
	if err := os.Rename(temporary, f.Path(id)); err != nil {
		return err
	}
	dir, err := os.Open(string(f))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// Open implements Place.
func (f Folder) Open(_ context.Context, id ID) (io.ReadCloser, error) { return os.Open(f.Path(id)) }

// List implements Place.
func (f Folder) List(context.Context) (items []Item, err error) {
	entries, err := os.ReadDir(string(f))
	for _, entry := range entries {
		id, isBackup := ParseID(entry.Name())
		if info, err := entry.Info(); isBackup && err == nil {
			items = append(items, Item{ID: id, Size: info.Size()})
		}
	}
	return items, err
}

// Delete implements Place.
func (f Folder) Delete(_ context.Context, id ID) error {
	if err := os.Remove(f.Path(id)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
