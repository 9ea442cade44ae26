package state

import (
	"bytes"
	"context"
	"crypto/md5"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
)

const (
	// partSize is all that an upload keeps in memory. S3 takes 10,000 parts, which is 78 GiB.
	partSize    = 8 << 20
	partTimeout = 10 * time.Minute
	// slowestUpload is in bytes a second.
	slowestUpload = 32 << 10
)

func (b *s3Backend) upload(ctx context.Context, key string, content io.Reader) error {
	var part bytes.Buffer
	// io.ReadFull would not tell the content's end from its own io.ErrUnexpectedEOF.
	nextPart := func() error {
		part.Reset()
		_, err := part.ReadFrom(io.LimitReader(content, partSize))
		return err
	}
	if err := nextPart(); err != nil {
		return err
	}
	if part.Len() < partSize {
		_, err := b.put(ctx, key, part.Bytes(), partTimeout, nil)
		return err
	}

	fullKey := new(b.prefix + key)
	var id *string
	err := b.call(ctx, key, requestTimeout, func(ctx context.Context, client *s3.Client) error {
		reply, err := client.CreateMultipartUpload(ctx, &s3.CreateMultipartUploadInput{Bucket: &b.bucket, Key: fullKey, ACL: b.acl})
		if err == nil {
			id = reply.UploadId
		}
		return err
	})
	var sent types.CompletedMultipartUpload
	for number := int32(1); err == nil && part.Len() > 0; number++ {
		err = b.call(ctx, key, partTimeout, func(ctx context.Context, client *s3.Client) error {
			reply, err := client.UploadPart(ctx, &s3.UploadPartInput{
				Bucket: &b.bucket, Key: fullKey, UploadId: id, PartNumber: &number, Body: bytes.NewReader(part.Bytes()), ContentMD5: contentMD5(part.Bytes()),
			})
			if err == nil {
				sent.Parts = append(sent.Parts, types.CompletedPart{ETag: reply.ETag, PartNumber: new(number)})
			}
			return err
		})
		if err == nil {
			err = nextPart()
		}
	}
	if err == nil {
		err = b.call(ctx, key, partTimeout, func(ctx context.Context, client *s3.Client) error {
			_, err := client.CompleteMultipartUpload(ctx, &s3.CompleteMultipartUploadInput{Bucket: &b.bucket, Key: fullKey, UploadId: id, MultipartUpload: &sent})
			return err
		})
	}
	if err != nil && id != nil {
		// Parts that stay behind cost money, but never appear as an object.
		_ = b.call(context.WithoutCancel(ctx), key, answerTimeout, func(ctx context.Context, client *s3.Client) error {
			_, err := client.AbortMultipartUpload(ctx, &s3.AbortMultipartUploadInput{Bucket: &b.bucket, Key: fullKey, UploadId: id})
			return err
		})
	}
	return err
}

// putSeeker reads the content twice: for its checksum, and to send it.
func (b *s3Backend) putSeeker(ctx context.Context, key string, content io.ReadSeeker) error {
	sum := md5.New()
	size, err := io.Copy(sum, content)
	if err == nil {
		_, err = content.Seek(0, io.SeekStart)
	}
	if err != nil {
		return err
	}
	return b.call(ctx, key, partTimeout+time.Duration(size/slowestUpload)*time.Second, func(ctx context.Context, client *s3.Client) error {
		_, err := client.PutObject(ctx, &s3.PutObjectInput{
			Bucket: &b.bucket, Key: new(b.prefix + key), ACL: b.acl,
			Body: content, ContentLength: &size, ContentMD5: new(base64.StdEncoding.EncodeToString(sum.Sum(nil))),
		})
		return err
	})
}

func (b *s3Backend) open(ctx context.Context, key string) (io.ReadCloser, error) {
	d := &download{backend: b, key: key}
	d.ctx, d.cancel = context.WithCancelCause(ctx)
	defer d.watch().Stop()
	err := b.call(d.ctx, key, requestTimeout, func(_ context.Context, client *s3.Client) error {
		// The body outlives this call, so it takes the download's context.
		reply, err := client.GetObject(d.ctx, &s3.GetObjectInput{Bucket: &b.bucket, Key: new(b.prefix + key)})
		if err == nil {
			d.body = reply.Body
		}
		return err
	})
	if err != nil {
		d.cancel(nil)
		return nil, err
	}
	return d, nil
}

// download is an object's content. It may take any time, but fails if it stands still.
type download struct {
	backend *s3Backend
	key     string
	body    io.ReadCloser
	ctx     context.Context
	cancel  context.CancelCauseFunc
}

func (d *download) watch() *time.Timer {
	return time.AfterFunc(requestTimeout, func() { d.cancel(fmt.Errorf("no data for %s", requestTimeout)) })
}

func (d *download) Read(p []byte) (int, error) {
	defer d.watch().Stop()
	n, err := d.body.Read(p)
	if errors.Is(err, io.EOF) {
		return n, io.EOF
	}
	return n, d.backend.explain(d.ctx, d.key, err)
}

func (d *download) Close() error {
	defer d.cancel(nil)
	return d.body.Close()
}
