package awsapi

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	signer "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/smithy-go/encoding/httpbinding"
)

// ErrChanged is wrapped by the error of a write whose condition did not hold. If a reply
// was lost, the write's own first attempt may be the change, so the caller reads the object.
var ErrChanged = errors.New("the object has changed")

// Bucket is a bucket in S3, or in a store that is compatible with it.
type Bucket struct {
	base, region string
	credentials  aws.CredentialsProvider
}

// Bucket returns a bucket, which may be in another region than the client.
func (c *Client) Bucket(name, region string) *Bucket {
	return NewBucket(name, region, s3.configured(), c.credentials)
}

// FindBucket returns a bucket whose region is not known. S3 names that in any answer to HeadBucket, even a refusal.
func (c *Client) FindBucket(ctx context.Context, name string) (*Bucket, error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	response, err := c.Bucket(name, c.region).request(ctx, http.MethodHead, "", nil, nil, nil)
	if refusal, ok := errors.AsType[*Refusal](err); ok && refusal.bucketRegion != "" {
		return c.Bucket(name, refusal.bucketRegion), nil
	} else if ok && refusal.Status == http.StatusForbidden {
		return c.Bucket(name, c.region), nil
	} else if err != nil {
		return nil, err
	}
	return c.Bucket(name, c.region), response.Body.Close()
}

// NewBucket returns a bucket at an endpoint, which is empty for AWS's own.
func NewBucket(name, region, endpoint string, credentials aws.CredentialsProvider) *Bucket {
	b := &Bucket{region: region, credentials: credentials}
	host := "s3." + region + "." + PartitionOf(region).Domain
	switch {
	case endpoint != "":
		b.base = strings.TrimSuffix(endpoint, "/") + "/" + name
	case strings.Contains(name, "."): // no certificate covers it as a host name
		b.base = "https://" + host + "/" + name
	default:
		b.base = "https://" + name + "." + host
	}
	return b
}

// URL returns the address of an object.
func (b *Bucket) URL(key string) string { return b.base + "/" + httpbinding.EscapePath(key, false) }

// Open returns an object's content, or ErrNotFound.
func (b *Bucket) Open(ctx context.Context, key string) (io.ReadCloser, error) {
	response, err := b.get(ctx, key)
	if err != nil {
		return nil, err
	}
	return response.Body, nil
}

// Get returns a small object's content and its ETag, or ErrNotFound.
func (b *Bucket) Get(ctx context.Context, key string) (content []byte, etag string, err error) {
	const limit = 64 << 20
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	response, err := b.get(ctx, key)
	if err != nil {
		return nil, "", err
	}
	defer response.Body.Close()
	if content, err = io.ReadAll(io.LimitReader(response.Body, limit+1)); err != nil {
		return nil, "", fmt.Errorf("GET %s: %w", b.URL(key), err)
	}
	if len(content) > limit {
		return nil, "", fmt.Errorf("GET %s: the object has more than %d bytes", b.URL(key), limit)
	}
	return content, response.Header.Get("ETag"), nil
}

func (b *Bucket) get(ctx context.Context, key string) (*http.Response, error) {
	response, err := b.request(ctx, http.MethodGet, key, nil, nil, nil)
	if Code(err) == "AccessDenied" {
		// S3 hides a missing key from a role that may list only some prefixes.
		found, listErr := b.List(ctx, key)
		if listErr == nil && !slices.ContainsFunc(found, func(o Object) bool { return o.Key == key }) {
			return nil, fmt.Errorf("GET %s: %w", b.URL(key), ErrNotFound)
		}
	}
	return response, err
}

// Put stores a small object.
func (b *Bucket) Put(ctx context.Context, key string, content []byte) error {
	return b.put(ctx, key, content, nil)
}

// PutIf stores a small object if it still has that ETag or, with an empty one, if there is none. Otherwise it returns ErrChanged.
func (b *Bucket) PutIf(ctx context.Context, key string, content []byte, etag string) error {
	condition := http.Header{"If-Match": {etag}}
	if etag == "" {
		condition = http.Header{"If-None-Match": {"*"}}
	}
	err := b.put(ctx, key, content, condition)
	if Code(err) == "NoSuchKey" {
		return fmt.Errorf("PUT %s: %w", b.URL(key), ErrChanged)
	}
	return err
}

func (b *Bucket) put(ctx context.Context, key string, content []byte, header http.Header) error {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	return b.write(ctx, http.MethodPut, key, header, io.NewSectionReader(bytes.NewReader(content), 0, int64(len(content))))
}

// Upload stores an object of up to 5 GB. The store checks the content against the signed hash.
func (b *Bucket) Upload(ctx context.Context, key string, content io.ReaderAt, size int64) error {
	return b.write(ctx, http.MethodPut, key, nil, io.NewSectionReader(content, 0, size))
}

// Delete removes an object, if it exists.
func (b *Bucket) Delete(ctx context.Context, key string) error {
	return b.write(ctx, http.MethodDelete, key, nil, nil)
}

func (b *Bucket) write(ctx context.Context, method, key string, header http.Header, content *io.SectionReader) error {
	response, err := b.request(ctx, method, key, nil, header, content)
	if err != nil {
		return err
	}
	return response.Body.Close()
}

// Object is an entry of a list.
type Object struct {
	Key, ETag    string
	Size         int64
	LastModified time.Time
}

// List returns all objects whose keys start with a prefix.
func (b *Bucket) List(ctx context.Context, prefix string) (all []Object, err error) {
	query := url.Values{"list-type": {"2"}, "prefix": {prefix}}
	for {
		page, err := b.page(ctx, query)
		if err != nil {
			return nil, err
		}
		if all = append(all, page.Contents...); !page.IsTruncated {
			return all, nil
		}
		if page.NextContinuationToken == "" {
			return nil, fmt.Errorf("listing %s: the store gave a part of the list, and no way to the rest", b.base)
		}
		query.Set("continuation-token", page.NextContinuationToken)
	}
}

type objectPage struct {
	IsTruncated           bool
	NextContinuationToken string
	Contents              []Object
}

func (b *Bucket) page(ctx context.Context, query url.Values) (page objectPage, err error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	response, err := b.request(ctx, http.MethodGet, "", query, nil, nil)
	if err != nil {
		return page, err
	}
	defer response.Body.Close()
	if err := decode(response.Body, "ListBucketResult", &page); err != nil {
		return page, fmt.Errorf("listing %s: %w", b.base, err)
	}
	return page, nil
}

func (b *Bucket) request(ctx context.Context, method, key string, query url.Values, header http.Header, content *io.SectionReader) (*http.Response, error) {
	hash := sha256.New()
	if content != nil {
		if _, err := io.Copy(hash, io.NewSectionReader(content, 0, content.Size())); err != nil {
			return nil, err
		}
	}
	digest := hex.EncodeToString(hash.Sum(nil))
	response, err := send(ctx, web, func() (*http.Request, error) {
		request, err := http.NewRequestWithContext(ctx, method, b.URL(key), http.NoBody)
		if err != nil {
			return nil, err
		}
		request.URL.RawQuery = query.Encode()
		if content != nil && content.Size() > 0 {
			request.Body, request.ContentLength = io.NopCloser(io.NewSectionReader(content, 0, content.Size())), content.Size()
		}
		for name, values := range header {
			request.Header[name] = values
		}
		request.Header.Set("X-Amz-Content-Sha256", digest)
		keys, err := b.credentials.Retrieve(ctx)
		if err != nil {
			return nil, err
		}
		escapedAlready := func(o *signer.SignerOptions) { o.DisableURIPathEscaping = true }
		return request, signer.NewSigner(escapedAlready).SignHTTP(ctx, keys, request, digest, s3.name, b.region, time.Now())
	})
	if err != nil {
		return nil, fmt.Errorf("%s %s: %w", method, b.URL(key), err)
	}
	return response, nil
}
