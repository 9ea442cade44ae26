package state

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/slipway/slipway/internal/pull"
)

// machinesPrefix holds a pull.Folder for each ID that a name has had.
const machinesPrefix = "machines"

// ErrTooLarge says that an object is larger than its reader allows.
var ErrTooLarge = errors.New("it is too large")

// Folder is the command line's access to the objects that a cluster's machines use. It needs no
// lock. An error wraps fs.ErrNotExist only if the object is surely absent.
type Folder struct {
	pull.Folder
	backend *s3Backend
	// root is Prefix within the store.
	root string
}

// Object is an entry of a Folder's list.
type Object struct {
	Area     pull.Area
	Name     string
	Size     int64
	Modified time.Time
}

// CheckServesMachines refuses a store that an instance's role cannot read. It contacts nobody.
func (s *Store) CheckServesMachines() error {
	switch b, inS3 := s.backend.(*s3Backend); {
	case !inS3:
		return fmt.Errorf("machines on AWS configure themselves from the state store, so it must be a bucket, and not %s; give --state s3://BUCKET", s)
	case b.endpoint != "":
		return fmt.Errorf("machines on AWS read the state store with their IAM roles, so it must be in AWS's own S3, and not at %s; unset S3_ENDPOINT", b.endpoint)
	}
	return nil
}

// Folder returns the folder of the cluster with that name and ID.
func (s *Store) Folder(ctx context.Context, name, id string) (*Folder, error) {
	if err := errors.Join(s.CheckServesMachines(), checkNameForm(name), checkNameForm(id)); err != nil {
		return nil, err
	}
	b := s.backend.(*s3Backend)
	f := &Folder{backend: b, root: path.Join(name, machinesPrefix, id)}
	f.Bucket, f.Prefix, f.Backups = b.bucket, b.prefix+f.root, b.prefix+path.Join(name, backupsPrefix)
	return f, b.call(ctx, "", requestTimeout, func(_ context.Context, client *s3.Client) error {
		f.Region = client.Options().Region
		return nil
	})
}

// key does not clean the name, which a machine may have chosen.
func (f *Folder) key(area pull.Area, name string) string {
	return f.root + "/" + string(area) + "/" + name
}

// Get returns an object of at most limit bytes.
func (f *Folder) Get(ctx context.Context, area pull.Area, name string, limit int64) (data []byte, err error) {
	key := f.key(area, name)
	err = f.backend.call(ctx, key, requestTimeout, func(ctx context.Context, client *s3.Client) error {
		reply, err := client.GetObject(ctx, &s3.GetObjectInput{Bucket: &f.Bucket, Key: new(f.backend.prefix + key)})
		if err != nil {
			return err
		}
		defer reply.Body.Close()
		if data, err = io.ReadAll(io.LimitReader(reply.Body, limit+1)); int64(len(data)) > limit {
			data, err = nil, ErrTooLarge
		}
		return err
	})
	return data, err
}

// Put stores an object whole, in place of any that has the name.
func (f *Folder) Put(ctx context.Context, area pull.Area, name string, data []byte) error {
	_, err := f.backend.put(ctx, f.key(area, name), data, requestTimeout, nil)
	return err
}

// PutFile is Put for content that is too large for memory. It takes one request, and S3 checks what arrives.
func (f *Folder) PutFile(ctx context.Context, area pull.Area, name string, content io.ReadSeeker) error {
	return f.backend.putSeeker(ctx, f.key(area, name), content)
}

// Delete removes an object. One that is gone already is no error.
func (f *Folder) Delete(ctx context.Context, area pull.Area, name string) error {
	return f.backend.removeVersion(ctx, f.key(area, name), nil)
}

// List returns an area's objects at any depth, sorted by name.
func (f *Folder) List(ctx context.Context, area pull.Area) ([]Object, error) {
	found, _, err := f.backend.listPages(ctx, f.key(area, ""), nil)
	objects := make([]Object, len(found))
	for i, o := range found {
		objects[i] = Object{Area: area, Name: o.name, Size: o.size, Modified: o.modified}
	}
	return objects, err
}

// ListAll returns the objects of all areas.
func (f *Folder) ListAll(ctx context.Context) ([]Object, error) {
	found, _, err := f.backend.listPages(ctx, f.root+"/", nil)
	var objects []Object
	for _, o := range found {
		if area, name, inArea := strings.Cut(o.name, "/"); inArea {
			objects = append(objects, Object{Area: pull.Area(area), Name: name, Size: o.size, Modified: o.modified})
		}
	}
	return objects, err
}

// Clear deletes the objects of all areas.
func (f *Folder) Clear(ctx context.Context) error {
	objects, err := f.ListAll(ctx)
	if err != nil {
		return err
	}
	return f.DeleteAll(ctx, objects)
}

// DeleteAll removes objects, a thousand in a request.
func (f *Folder) DeleteAll(ctx context.Context, objects []Object) error {
	var keys []types.ObjectIdentifier
	for _, o := range objects {
		keys = append(keys, types.ObjectIdentifier{Key: new(f.backend.prefix + f.key(o.Area, o.Name))})
	}
	return f.backend.removeMany(ctx, f.root, keys)
}
