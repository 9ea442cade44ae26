package state

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"time"
)

var (
	// ErrNotFound means that the store surely has no such cluster.
	ErrNotFound = errors.New("not found")
	// ErrNoBucket means that S3 surely has no bucket of the store's name.
	ErrNoBucket = errors.New("the bucket does not exist")
	// ErrKops means that the name belongs to a cluster that kOps manages.
	ErrKops = errors.New("managed by kOps")
)

// What lies below a cluster's name.
const (
	entryObject   = "entry.json"
	lockObject    = "lock.json"
	keysPrefix    = "keys"
	historyPrefix = "history"
)

const restoreHint = "restore it from a backup, or move the cluster's folder away so that `slipway apply` takes the copy on the control-plane hosts"

var (
	validName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,252}$`)
	// Only objects with such names are ever deleted from keysPrefix and historyPrefix.
	ownObject = regexp.MustCompile(`^([0-9]+-)?[0-9a-f]{64}\.json$`)
)

// Store holds the entries of clusters.
type Store struct{ backend backend }

// String returns the store's location.
func (s *Store) String() string { return s.backend.String() }

// Now returns the time by the store's clock.
func (s *Store) Now() time.Time { return s.backend.now() }

// List returns the sorted names of the clusters, those of kOps among them.
func (s *Store) List(ctx context.Context) ([]string, error) {
	_, candidates, err := s.backend.list(ctx, "")
	if err != nil {
		return nil, fmt.Errorf("listing the state store: %w", err)
	}
	var names []string
	for _, name := range candidates {
		if !validName.MatchString(name) {
			continue
		}
		objects, _, err := s.backend.list(ctx, name)
		if err != nil {
			return nil, fmt.Errorf("listing the state store: %w", err)
		}
		if hasObject(objects, entryObject) || hasObject(objects, kopsObject) {
			names = append(names, name)
		}
	}
	return names, nil
}

// Load returns a cluster's entry with its keys. It needs no lock.
func (s *Store) Load(ctx context.Context, name string) (*Entry, error) {
	if err := s.checkName(ctx, name); err != nil {
		return nil, err
	}
	key := path.Join(name, entryObject)
	data, err := s.backend.read(ctx, key)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, s.explainAbsence(ctx, name)
	} else if err != nil {
		return nil, fmt.Errorf("reading the state of cluster %s: %w", name, err)
	}
	var stored storedEntry
	if err := decode(data, &stored); errors.Is(err, errNewer) {
		return nil, fmt.Errorf("%s/%s is %w", s, key, err)
	} else if err != nil {
		return nil, fmt.Errorf("%s/%s is %w; %s", s, key, err, restoreHint)
	}
	if stored.ID == "" || !ownObject.MatchString(stored.KeysSHA256+".json") {
		return nil, fmt.Errorf("%s/%s is damaged: it lacks the cluster's ID or the name of its keys; %s", s, key, restoreHint)
	}
	if stored.Name() != name {
		return nil, fmt.Errorf("%s/%s describes cluster %q; a cluster cannot be renamed, so give its folder that name again", s, key, stored.Name())
	}

	key = keysKey(name, stored.KeysSHA256)
	if data, err = s.backend.read(ctx, key); err != nil {
		return nil, fmt.Errorf("reading the keys of cluster %s: %w; %s", name, err, restoreHint)
	}
	if digest(data) != stored.KeysSHA256 {
		return nil, fmt.Errorf("%s/%s is damaged: its content does not match its name; %s", s, key, restoreHint)
	}
	var keys storedKeys
	if err := decode(data, &keys); err != nil {
		return nil, fmt.Errorf("%s/%s is %w", s, key, err)
	}
	stored.Keys = keys.Keys
	return &stored.Entry, nil
}

// CheckUnchanged fails unless the store still has the generation of an entry that was loaded without the lock.
func (s *Store) CheckUnchanged(ctx context.Context, e *Entry) error {
	data, err := s.backend.read(ctx, path.Join(e.Name(), entryObject))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("reading the state of cluster %s: %w", e.Name(), err)
	}
	var stored storedEntry
	if err != nil || decode(data, &stored) != nil || stored.ID != e.ID || stored.Generation != e.Generation {
		return fmt.Errorf("another command changed cluster %s a moment ago, and this one has changed nothing; run it again", e.Name())
	}
	return nil
}

// explainAbsence tells a cluster that was never saved from one that lost its entry.
func (s *Store) explainAbsence(ctx context.Context, name string) error {
	earlier, err := s.ownObjects(ctx, path.Join(name, historyPrefix))
	if err != nil {
		return fmt.Errorf("reading the state of cluster %s: %w", name, err)
	}
	if len(earlier) > 0 {
		return fmt.Errorf("%s/%s has earlier specs but no %s; %s", s, name, entryObject, restoreHint)
	}
	return fmt.Errorf("cluster %s %w in %s%s", name, ErrNotFound, s, s.AbsenceNote())
}

func checkNameForm(name string) error {
	if !validName.MatchString(name) {
		return fmt.Errorf("%q is not a cluster name; use letters, digits, dots and hyphens, starting with a letter or digit", name)
	}
	return nil
}

// checkName refuses a name that is no plain folder name, or that kOps uses.
func (s *Store) checkName(ctx context.Context, name string) error {
	if err := checkNameForm(name); err != nil {
		return err
	}
	objects, _, err := s.backend.list(ctx, name)
	if err != nil {
		return fmt.Errorf("reading the state of cluster %s: %w", name, err)
	}
	if hasObject(objects, kopsObject) {
		return fmt.Errorf("cluster %s in %s is %w, and Slipway never changes it; build the new cluster beside it, with another --name (docs/kops.md, \"Moving side by side\")", name, s, ErrKops)
	}
	return nil
}

// ownObjects returns the keys of the objects that Slipway wrote below prefix.
func (s *Store) ownObjects(ctx context.Context, prefix string) ([]string, error) {
	objects, _, err := s.backend.list(ctx, prefix)
	var keys []string
	for _, object := range objects {
		if ownObject.MatchString(object.name) {
			keys = append(keys, path.Join(prefix, object.name))
		}
	}
	return keys, err
}

func keysKey(name, sha256 string) string { return path.Join(name, keysPrefix, sha256+".json") }
