package state

import (
	"bytes"
	"cmp"
	"context"
	"crypto/md5"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awsmiddleware "github.com/aws/aws-sdk-go-v2/aws/middleware"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go"
)

// s3Backend keeps objects in a bucket of S3, or of a store that speaks its protocol.
type s3Backend struct {
	bucket string
	// prefix is empty or ends in a slash.
	prefix string
	acl    types.ObjectCannedACL
	// endpoint and credentials are set for a compatible store only.
	endpoint    string
	credentials aws.CredentialsProvider

	connecting sync.Mutex
	// client repeats a request that gets no answer soon, and uploader waits for it.
	client, uploader *s3.Client

	// skew is the store's clock less this computer's.
	skew atomic.Int64
	// unconditional says that the store has refused a condition that was true.
	unconditional atomic.Bool
}

func (b *s3Backend) String() string { return strings.TrimSuffix("s3://"+b.bucket+"/"+b.prefix, "/") }

// now follows the store's clock, so that the clocks of those who share it need not agree.
func (b *s3Backend) now() time.Time { return time.Now().Add(time.Duration(b.skew.Load())) }

func (b *s3Backend) read(ctx context.Context, key string) ([]byte, error) {
	data, tag, err := b.get(ctx, key)
	if t := turnOf(ctx); t != nil && (err == nil && tag != "" || errors.Is(err, fs.ErrNotExist)) {
		t.tags[key] = tag
	}
	return data, err
}

// get returns an object and its entity tag.
func (b *s3Backend) get(ctx context.Context, key string) (data []byte, tag string, err error) {
	err = b.call(ctx, key, requestTimeout, func(ctx context.Context, client *s3.Client) error {
		reply, err := client.GetObject(ctx, &s3.GetObjectInput{Bucket: &b.bucket, Key: new(b.prefix + key)})
		if err != nil {
			return err
		}
		defer reply.Body.Close()
		tag = aws.ToString(reply.ETag)
		data, err = io.ReadAll(reply.Body)
		return err
	})
	return data, tag, err
}

func (b *s3Backend) list(ctx context.Context, prefix string) ([]object, []string, error) {
	if prefix != "" {
		prefix += "/"
	}
	return b.listStartingWith(ctx, prefix)
}

// listStartingWith returns what follows start in each name.
func (b *s3Backend) listStartingWith(ctx context.Context, start string) (objects []object, prefixes []string, err error) {
	return b.listPages(ctx, start, new("/"))
}

// listPages goes to any depth if there is no delimiter.
func (b *s3Backend) listPages(ctx context.Context, start string, delimiter *string) (objects []object, prefixes []string, err error) {
	request := &s3.ListObjectsV2Input{Bucket: &b.bucket, Prefix: new(b.prefix + start), Delimiter: delimiter}
	rest := func(key *string) string { return strings.TrimPrefix(aws.ToString(key), *request.Prefix) }
	for more := true; more; {
		err := b.call(ctx, start, requestTimeout, func(ctx context.Context, client *s3.Client) error {
			page, err := client.ListObjectsV2(ctx, request)
			if err != nil {
				return err
			}
			// A web server that is no store answers with a page, which would pass for an empty list.
			if page.Name == nil && page.IsTruncated == nil {
				return errors.New("the answer is not a list of objects; check the endpoint")
			}
			if skew, known := awsmiddleware.GetAttemptSkew(page.ResultMetadata); known {
				b.skew.Store(int64(skew))
			}
			for _, o := range page.Contents {
				if name := rest(o.Key); name != "" { // consoles mark a folder with an empty object
					objects = append(objects, object{name: name, size: aws.ToInt64(o.Size), modified: aws.ToTime(o.LastModified)})
				}
			}
			for _, p := range page.CommonPrefixes {
				prefixes = append(prefixes, strings.TrimSuffix(rest(p.Prefix), "/"))
			}
			next := aws.ToString(page.NextContinuationToken)
			if more = aws.ToBool(page.IsTruncated); more && (next == "" || next == aws.ToString(request.ContinuationToken)) {
				return errors.New("the store cut the list short and offers no next page")
			}
			request.ContinuationToken = &next
			return nil
		})
		if err != nil {
			return nil, nil, err
		}
	}
	slices.SortFunc(objects, func(a, b object) int { return cmp.Compare(a.name, b.name) })
	slices.Sort(prefixes)
	return objects, slices.Compact(prefixes), nil
}

// write asks the store to refuse if the object has changed since this turn read it.
// That stops a request that arrives after its turn, where the store obeys. Nothing else rests on it.
func (b *s3Backend) write(ctx context.Context, key string, data []byte) error {
	t := turnOf(ctx)
	if err := t.check(); err != nil {
		return err
	}
	expected, known := t.tags[key]
	delete(t.tags, key)
	if known && !b.unconditional.Load() {
		_, err := b.put(ctx, key, data, requestTimeout, &expected)
		if !refusedWith(err, "PreconditionFailed", "ConditionalRequestConflict", "NoSuchKey", "NotImplemented", "InvalidArgument", "InvalidRequest") {
			return err
		}
		switch current, tag, readErr := b.get(ctx, key); {
		case readErr != nil && !errors.Is(readErr, fs.ErrNotExist):
			return readErr
		case readErr == nil && bytes.Equal(current, data):
			return nil // the request was repeated after its answer got lost
		case tag != expected:
			return fmt.Errorf("%s/%s was changed by another writer; run the command again", b, key)
		}
		b.unconditional.Store(!refusedWith(err, "ConditionalRequestConflict"))
		if err := t.check(); err != nil {
			return err
		}
	}
	_, err := b.put(ctx, key, data, requestTimeout, nil)
	return err
}

// put stores an object, and returns its version if the bucket keeps versions.
// An expected tag that is empty means that there must be no object yet.
func (b *s3Backend) put(ctx context.Context, key string, data []byte, limit time.Duration, expected *string) (version *string, err error) {
	request := &s3.PutObjectInput{Bucket: &b.bucket, Key: new(b.prefix + key), Body: bytes.NewReader(data), ContentMD5: contentMD5(data), ACL: b.acl}
	if expected != nil && *expected == "" {
		request.IfNoneMatch = new("*")
	} else {
		request.IfMatch = expected
	}
	err = b.call(ctx, key, limit, func(ctx context.Context, client *s3.Client) error {
		reply, err := client.PutObject(ctx, request)
		if err == nil {
			version = reply.VersionId
		}
		return err
	})
	return version, err
}

func (b *s3Backend) remove(ctx context.Context, key string) error {
	if t := turnOf(ctx); t != nil {
		if err := t.check(); err != nil {
			return err
		}
	}
	return b.removeVersion(ctx, key, nil)
}

func (b *s3Backend) removeVersion(ctx context.Context, key string, version *string) error {
	err := b.call(ctx, key, requestTimeout, func(ctx context.Context, client *s3.Client) error {
		_, err := client.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: &b.bucket, Key: new(b.prefix + key), VersionId: version})
		return err
	})
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// removeMany deletes objects below place by their full keys.
func (b *s3Backend) removeMany(ctx context.Context, place string, keys []types.ObjectIdentifier) error {
	const most = 1000
	for batch := range slices.Chunk(keys, most) {
		err := b.call(ctx, place, partTimeout, func(ctx context.Context, client *s3.Client) error {
			reply, err := client.DeleteObjects(ctx, &s3.DeleteObjectsInput{Bucket: &b.bucket, Delete: &types.Delete{Objects: batch, Quiet: new(true)}})
			if err == nil && len(reply.Errors) > 0 {
				first := reply.Errors[0]
				return &smithy.GenericAPIError{Code: aws.ToString(first.Code), Message: fmt.Sprintf("deleting %q: %s", aws.ToString(first.Key), aws.ToString(first.Message))}
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (b *s3Backend) exclusive(ctx context.Context, cluster string, f func(context.Context) error) error {
	return takeTurn(ctx, b, cluster, f)
}

func (b *s3Backend) stake(ctx context.Context, key string, content []byte) (func(context.Context), error) {
	version, err := b.put(ctx, key, content, requestTimeout, nil)
	return func(ctx context.Context) {
		// Removing the version itself keeps claims from piling up in a versioned bucket.
		if version == nil || b.removeVersion(ctx, key, version) != nil {
			_ = b.removeVersion(ctx, key, nil)
		}
	}, err
}

func (b *s3Backend) enter(ctx context.Context, _ string, listed bool, f func(context.Context) error) (bool, error) {
	if !listed {
		return false, fmt.Errorf("%s does not list an object that was just written, so it cannot hold a lock; use a store with consistent lists", b)
	}
	return false, f(ctx)
}

func contentMD5(data []byte) *string {
	sum := md5.Sum(data)
	return new(base64.StdEncoding.EncodeToString(sum[:]))
}
