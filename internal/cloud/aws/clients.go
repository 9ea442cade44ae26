package aws

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	awsmiddleware "github.com/aws/aws-sdk-go-v2/aws/middleware"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	"github.com/aws/aws-sdk-go-v2/service/route53"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/ssm"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/aws/smithy-go/logging"
	"github.com/aws/smithy-go/middleware"
)

const (
	// answerTimeout is how long a request may go without the start of an answer.
	answerTimeout = 45 * time.Second
	// The SDK bridges short trouble, so that one failed page does not restart a list. plan.Retry does the rest.
	sdkAttempts     = 5
	sdkLongestPause = 3 * time.Second
)

// clients repeat a read that has failed, but a write only if AWS has throttled it.
type clients struct {
	settings       aws.Config
	ec2Options     ec2.Options
	ssmOptions     ssm.Options
	iamOptions     iam.Options
	autoscaling    *autoscaling.Client
	elb            *elb.Client
	classicELB     *elasticloadbalancing.Client
	route53Options route53.Options
}

// New signs in as the SDK's environment and files say. If region is empty, they must name one.
func New(ctx context.Context, region string) (*Provider, error) {
	settings, err := config.LoadDefaultConfig(ctx,
		config.WithRegion(region),
		config.WithLogger(logging.Nop{}),
		config.WithHTTPClient(awshttp.NewBuildableClient().WithTransportOptions(func(t *http.Transport) {
			t.ResponseHeaderTimeout = answerTimeout
		})))
	if err != nil {
		return nil, fmt.Errorf("cannot read the AWS configuration: %w; check AWS_PROFILE and ~/.aws/config", err)
	}
	if settings.Region == "" {
		return nil, errors.New("no AWS region is known; set AWS_REGION")
	}
	if _, err := settings.Credentials.Retrieve(ctx); err != nil {
		return nil, fmt.Errorf("no AWS credentials: %w; %s", err, signInAdvice)
	}
	// Set only now, since the clients that fetch credentials may repeat any call.
	settings.Retryer, settings.RetryMaxAttempts = newRetryer, 0
	// Each client would make its own connections of one that can still be built.
	if buildable, ok := settings.HTTPClient.(*awshttp.BuildableClient); ok {
		settings.HTTPClient = buildable.Freeze()
	}
	settings.APIOptions = append(settings.APIOptions, sendWritesOnce)

	p := &Provider{region: settings.Region, clients: clients{
		settings:       settings,
		ec2Options:     ec2.NewFromConfig(settings).Options(),
		ssmOptions:     ssm.NewFromConfig(settings).Options(),
		iamOptions:     iam.NewFromConfig(settings).Options(),
		autoscaling:    autoscaling.NewFromConfig(settings),
		elb:            elb.NewFromConfig(settings),
		classicELB:     elasticloadbalancing.NewFromConfig(settings),
		route53Options: route53.NewFromConfig(settings).Options(),
	}}
	identity, err := sts.NewFromConfig(settings).GetCallerIdentity(ctx, &sts.GetCallerIdentityInput{})
	if err != nil {
		return nil, fmt.Errorf("cannot sign in to AWS in %s: %w", p.region, explain(err))
	}
	caller, err := arn.Parse(aws.ToString(identity.Arn))
	if err != nil {
		return nil, fmt.Errorf("cannot read who AWS takes Slipway for: %w", err)
	}
	p.account, p.partition = aws.ToString(identity.Account), caller.Partition
	return p, nil
}

// The largest clients are in no field and no interface. There the linker would keep all their
// calls, since templates find methods by name, and that would be half of the program.
func (c clients) ec2() *ec2.Client         { return ec2.New(c.ec2Options) }
func (c clients) iam() *iam.Client         { return iam.New(c.iamOptions) }
func (c clients) route53() *route53.Client { return route53.New(c.route53Options) }
func (c clients) ssm() *ssm.Client         { return ssm.New(c.ssmOptions) }

// Credentials returns those with which the provider is signed in.
func (p *Provider) Credentials() aws.CredentialsProvider { return p.settings.Credentials }

// s3In returns a client for buckets in a region. An empty one is the provider's.
func (c clients) s3In(region string) *s3.Client {
	return s3.NewFromConfig(c.settings, func(o *s3.Options) {
		if region != "" {
			o.Region = region
		}
		o.UsePathStyle = o.BaseEndpoint != nil
		o.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
		o.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired
	})
}

func newRetryer() aws.Retryer {
	return retry.NewStandard(func(o *retry.StandardOptions) {
		o.MaxAttempts, o.RateLimiter = sdkAttempts, ratelimit.None
		o.Backoff = retry.BackoffDelayerFunc(func(attempt int, _ error) (time.Duration, error) {
			return jittered(min(100*time.Millisecond<<attempt, sdkLongestPause)), nil
		})
	})
}

func isRead(operation string) bool {
	return slices.ContainsFunc([]string{"Describe", "List", "Get", "Head"}, func(verb string) bool { return strings.HasPrefix(operation, verb) })
}

// sendWritesOnce keeps the SDK from repeating a write that may have been carried out.
func sendWritesOnce(stack *middleware.Stack) error {
	return stack.Finalize.Insert(middleware.FinalizeMiddlewareFunc("SendWritesOnce",
		func(ctx context.Context, in middleware.FinalizeInput, next middleware.FinalizeHandler) (middleware.FinalizeOutput, middleware.Metadata, error) {
			out, metadata, err := next.HandleFinalize(ctx, in)
			if err != nil && !isRead(awsmiddleware.GetOperationName(ctx)) && !isThrottling(err) {
				err = sentOnce{err}
			}
			return out, metadata, err
		}), "Retry", middleware.After)
}

// sentOnce is the error of a write.
type sentOnce struct{ error }

func (e sentOnce) Unwrap() error      { return e.error }
func (sentOnce) RetryableError() bool { return false }
