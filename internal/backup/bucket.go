package backup

import (
	"cmp"
	"context"
	"io"
	"os"
	"strings"
	"sync"

	"github.com/slipway/slipway/internal/awsapi"
)

// Credential opens a backup store, and should open nothing else.
type Credential struct {
	AccessKeyID     string `json:"accessKeyID,omitempty"`
	SecretAccessKey string `json:"secretAccessKey,omitempty"`
	// Endpoint is the URL of an S3-compatible store, and empty for AWS.
	Endpoint string `json:"endpoint,omitempty"`
	Region   string `json:"region,omitempty"`
	// Role says that the EC2 instance's role stands in for keys. Without a Region, S3 is asked for the bucket's.
	Role bool `json:"role,omitempty"`
	// Cloud is the cluster's cloud credential, which opens Swift.
	Cloud []byte `json:"cloud,omitempty"`
}

// Bucket is a place in S3.
type Bucket struct {
	open           func(context.Context) (*awsapi.Bucket, error)
	prefix, suffix string
}

// NewBucket returns the place below a prefix of a bucket, in which each name ends in suffix.
func NewBucket(name, prefix, suffix string, credential Credential) *Bucket {
	if !credential.Role {
		keys := awsapi.Keys(credential.AccessKeyID, credential.SecretAccessKey)
		return InBucket(awsapi.NewBucket(name, cmp.Or(credential.Region, "us-east-1"), credential.Endpoint, keys), prefix, suffix)
	}
	var (
		mu    sync.Mutex
		found *awsapi.Bucket
	)
	b := InBucket(nil, prefix, suffix)
	b.open = func(ctx context.Context) (_ *awsapi.Bucket, err error) {
		mu.Lock()
		defer mu.Unlock()
		if found == nil {
			found, err = openWithRole(ctx, name, credential.Region)
		}
		return found, err
	}
	return b
}

func openWithRole(ctx context.Context, name, region string) (*awsapi.Bucket, error) {
	metadata := awsapi.NewMetadata()
	if region != "" {
		return awsapi.New(region, metadata.Credentials()).Bucket(name, region), nil
	}
	identity, err := metadata.Identity(ctx)
	if err != nil {
		return nil, err
	}
	return awsapi.New(identity.Region, metadata.Credentials()).FindBucket(ctx, name)
}

// InBucket is NewBucket for a bucket that is open already.
func InBucket(bucket *awsapi.Bucket, prefix, suffix string) *Bucket {
	return &Bucket{
		open:   func(context.Context) (*awsapi.Bucket, error) { return bucket, nil },
		prefix: strings.TrimPrefix(strings.Trim(prefix, "/")+"/", "/"), suffix: suffix,
	}
}

func (b *Bucket) key(id ID) string { return b.prefix + id.String() + b.suffix }

// Put implements Place.
func (b *Bucket) Put(ctx context.Context, id ID, file *os.File) error {
	info, err := file.Stat()
	if err != nil {
		return err
	}
	bucket, err := b.open(ctx)
	if err != nil {
		return err
	}
	return bucket.Upload(ctx, b.key(id), file, info.Size())
}

// Open implements Place.
func (b *Bucket) Open(ctx context.Context, id ID) (io.ReadCloser, error) {
	bucket, err := b.open(ctx)
	if err != nil {
		return nil, err
	}
	return bucket.Open(ctx, b.key(id))
}

// Delete implements Place.
func (b *Bucket) Delete(ctx context.Context, id ID) error {
	bucket, err := b.open(ctx)
	if err != nil {
		return err
	}
	return bucket.Delete(ctx, b.key(id))
}

// List implements Place.
func (b *Bucket) List(ctx context.Context) (items []Item, err error) {
	bucket, err := b.open(ctx)
	if err != nil {
		return nil, err
	}
	objects, err := bucket.List(ctx, b.prefix)
	for _, object := range objects {
		name, ours := strings.CutSuffix(strings.TrimPrefix(object.Key, b.prefix), b.suffix)
		if id, isBackup := ParseID(name); ours && isBackup {
			items = append(items, Item{ID: id, Size: object.Size})
		}
	}
	return items, err
}
