package state

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/logging"
)

const (
	requestTimeout = 30 * time.Second
	// answerTimeout leaves time to repeat a request that got no answer.
	answerTimeout = 10 * time.Second
	defaultRegion = "us-east-1"
)

var validBucket = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]*$`)

// newS3Backend reads BUCKET[/PREFIX], and the variables by which kOps names a compatible store.
func newS3Backend(location string) (*s3Backend, error) {
	bucket, prefix, _ := strings.Cut(location, "/")
	// The errors quote neither the location nor the endpoint, in case they hold a secret.
	if !validBucket.MatchString(bucket) {
		return nil, errors.New("it names no bucket; write s3://BUCKET or s3://BUCKET/PREFIX, and give credentials in the environment")
	}
	b := &s3Backend{bucket: bucket, endpoint: os.Getenv("S3_ENDPOINT"), acl: types.ObjectCannedACL(strings.TrimSpace(os.Getenv("KOPS_STATE_S3_ACL")))}
	for part := range strings.SplitSeq(prefix, "/") {
		if part == "." || part == ".." {
			return nil, errors.New("its prefix has a part that is only dots; write the prefix in full")
		} else if part != "" {
			b.prefix += part + "/"
		}
	}
	if b.endpoint == "" {
		return b, nil
	}
	if !strings.Contains(b.endpoint, "://") {
		b.endpoint = "https://" + b.endpoint
	}
	if address, err := url.Parse(b.endpoint); err != nil || address.Host == "" || strings.Contains(b.endpoint, "@") || address.Scheme != "http" && address.Scheme != "https" {
		return nil, errors.New("S3_ENDPOINT must be an http:// or https:// URL without credentials")
	}
	// Falling back to AWS's credentials would show them to somebody else's server.
	id, secret := os.Getenv("S3_ACCESS_KEY_ID"), os.Getenv("S3_SECRET_ACCESS_KEY")
	if id == "" || secret == "" {
		return nil, errors.New("S3_ENDPOINT is set, so set S3_ACCESS_KEY_ID and S3_SECRET_ACCESS_KEY as well")
	}
	b.credentials = credentials.NewStaticCredentialsProvider(id, secret, "")
	return b, nil
}

// connect makes the clients, at the first request.
func (b *s3Backend) connect(ctx context.Context) error {
	b.connecting.Lock()
	defer b.connecting.Unlock()
	if b.client != nil {
		return nil
	}
	options := []func(*config.LoadOptions) error{config.WithDefaultRegion(defaultRegion), config.WithLogger(logging.Nop{})}
	if b.endpoint != "" {
		options = append(options, config.WithCredentialsProvider(b.credentials), config.WithRegion(cmp.Or(os.Getenv("S3_REGION"), defaultRegion)))
	}
	settings, err := config.LoadDefaultConfig(ctx, options...)
	if err == nil {
		_, err = settings.Credentials.Retrieve(ctx)
	}
	if err != nil {
		return fmt.Errorf("no AWS credentials: %w; set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY", err)
	}
	client := s3.NewFromConfig(settings, func(o *s3.Options) {
		if b.endpoint != "" {
			o.BaseEndpoint = &b.endpoint
			o.EndpointOptions = s3.EndpointResolverOptions{}
		}
		o.UsePathStyle, o.Retryer = o.BaseEndpoint != nil, patientRetryer()
		// Many compatible stores reject the newer checksums. Every upload has Content-MD5 instead.
		o.RequestChecksumCalculation, o.ResponseChecksumValidation = aws.RequestChecksumCalculationWhenRequired, aws.ResponseChecksumValidationWhenRequired
	})
	if b.endpoint == "" {
		region, err := bucketRegion(ctx, client, b.bucket)
		if err != nil {
			return err
		}
		client = s3.New(client.Options(), func(o *s3.Options) { o.Region = cmp.Or(region, o.Region) })
	}
	b.uploader = client
	b.client = s3.New(client.Options(), func(o *s3.Options) {
		if base, ok := o.HTTPClient.(*awshttp.BuildableClient); ok {
			o.HTTPClient = base.WithTransportOptions(func(t *http.Transport) { t.ResponseHeaderTimeout = answerTimeout })
		}
	})
	return nil
}

// patientRetryer outlasts a few seconds of throttling, which the SDK's three attempts do not.
func patientRetryer() aws.Retryer {
	return retry.NewStandard(func(o *retry.StandardOptions) {
		o.MaxAttempts, o.RateLimiter = 10, ratelimit.None
		o.Backoff = retry.BackoffDelayerFunc(func(attempt int, _ error) (time.Duration, error) {
			pause := min(50*time.Millisecond<<attempt, time.Second)
			return pause/2 + rand.N(pause/2), nil
		})
	})
}

// bucketRegion asks any region where a bucket is. A refusal says it too.
func bucketRegion(ctx context.Context, client *s3.Client, bucket string) (string, error) {
	reply, err := client.HeadBucket(ctx, &s3.HeadBucketInput{Bucket: &bucket})
	if err == nil {
		return aws.ToString(reply.BucketRegion), nil
	}
	if refusal, ok := errors.AsType[*awshttp.ResponseError](err); ok && refusal.HTTPStatusCode()/100 > 2 && refusal.HTTPStatusCode()/100 < 5 {
		return refusal.Response.Header.Get("X-Amz-Bucket-Region"), nil
	}
	return "", err
}

// call makes a request within a deadline, and puts its failure in the user's terms.
func (b *s3Backend) call(ctx context.Context, key string, limit time.Duration, request func(context.Context, *s3.Client) error) error {
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("no answer in %s", limit))
	defer cancel()
	if err := b.connect(ctx); err != nil {
		return b.explain(ctx, key, err)
	}
	client := b.client
	if limit > requestTimeout {
		client = b.uploader
	}
	return b.explain(ctx, key, request(ctx, client))
}

func (b *s3Backend) explain(ctx context.Context, key string, err error) error {
	if err == nil {
		return nil
	}
	place := strings.TrimSuffix(b.String()+"/"+key, "/")
	if b.endpoint != "" {
		place += " at " + b.endpoint
	}
	if ctx.Err() != nil {
		return fmt.Errorf("%s: %w", place, context.Cause(ctx))
	}
	refusal, answered := errors.AsType[smithy.APIError](err)
	if unsent, ok := errors.AsType[*url.Error](err); ok && !answered {
		return fmt.Errorf("%s: %w; check the network, and S3_ENDPOINT if the store is not AWS's", place, unsent.Err)
	}
	if !answered {
		return fmt.Errorf("%s: %w", place, err)
	}
	return &s3Error{place: place, code: refusal.ErrorCode(), message: refusal.ErrorMessage()}
}

// s3Error is a request that the store refused.
type s3Error struct{ place, code, message string }

func (e *s3Error) Error() string {
	text := strings.TrimRight(fmt.Sprintf("%s: %s: %s", e.place, e.code, e.message), ".: ")
	switch e.code {
	case "NoSuchBucket":
		text += "; create the bucket, or correct --state"
	case "AccessDenied", "Forbidden":
		text += "; the credentials need s3:ListBucket, s3:GetObject, s3:PutObject and s3:DeleteObject there"
	case "InvalidAccessKeyId", "SignatureDoesNotMatch", "ExpiredToken", "InvalidToken":
		text += "; correct or renew the credentials"
	case "AuthorizationHeaderMalformed":
		text += "; check the region (S3_REGION for a compatible store)"
	case "RequestTimeTooSkewed":
		text += "; set this computer's clock"
	}
	return text
}

// Is makes only a missing key count as absence, and never a missing bucket or a bare 404.
func (e *s3Error) Is(target error) bool {
	return target == os.ErrNotExist && e.code == "NoSuchKey" || target == ErrNoBucket && e.code == "NoSuchBucket"
}

func refusedWith(err error, codes ...string) bool {
	refusal, ok := errors.AsType[*s3Error](err)
	return ok && slices.Contains(codes, refusal.code)
}
