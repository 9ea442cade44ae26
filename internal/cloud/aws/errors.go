package aws

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/slipway/slipway/internal/plan"
)

const (
	signInAdvice = "set AWS_PROFILE (after `aws sso login`, if it uses that), or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
	// listingLag is how long AWS is given to list what a write without an answer may have made,
	// and listingLooks how often a new object is given that long.
	listingLag   = time.Second
	listingLooks = 4
)

// errorCode returns AWS's code for an error, or "".
func errorCode(err error) string {
	if refusal, ok := errors.AsType[smithy.APIError](err); ok {
		return refusal.ErrorCode()
	}
	return ""
}

// hasCode reports whether AWS answered with one of the codes.
func hasCode(err error, codes ...string) bool { return slices.Contains(codes, errorCode(err)) }

// isGone reports whether AWS says that something which the call named does not exist.
func isGone(err error) bool {
	code := errorCode(err)
	return strings.HasSuffix(code, "NotFound") || strings.HasSuffix(code, "NotFoundException") || strings.HasPrefix(code, "NoSuch")
}

// ignoreGone is for deletions.
func ignoreGone(err error) error {
	if isGone(err) {
		return nil
	}
	return err
}

func isDenied(err error) bool {
	return hasCode(err, "AccessDenied", "AccessDeniedException", "UnauthorizedOperation")
}

func isThrottling(err error) bool {
	// The SDK counts this one as throttling. The services that Slipway calls mean a quota by it.
	if hasCode(err, "LimitExceededException") {
		return false
	}
	_, throttled := retry.DefaultThrottleErrorCodes[errorCode(err)]
	return throttled || statusOf(err) == http.StatusTooManyRequests
}

func statusOf(err error) int {
	if response, ok := errors.AsType[*smithyhttp.ResponseError](err); ok && response.Response != nil && response.Response.Response != nil {
		return response.HTTPStatusCode()
	}
	return 0
}

// isUnanswered reports whether a request failed in a way that leaves open whether it was carried out.
func isUnanswered(err error) bool {
	if errors.Is(err, context.Canceled) || errors.As(err, new(*smithy.CanceledError)) {
		return false
	}
	return statusOf(err) >= http.StatusInternalServerError || hasCode(err, "RequestTimeout", "RequestTimeoutException") ||
		errors.Is(err, io.ErrUnexpectedEOF) || errors.As(err, new(*smithy.DeserializationError)) && statusOf(err) < http.StatusMultipleChoices ||
		retry.RetryableConnectionError{}.IsErrorRetryable(err).Bool()
}

// isLagging reports whether a write may have failed only because AWS has yet to catch up with an
// earlier one: it does not know something new, or already has what no list has shown.
func isLagging(err error) bool {
	code := errorCode(err)
	if isGone(err) {
		return !hasCode(err, "NoSuchBucket", "NoSuchHostedZone")
	}
	return strings.HasSuffix(code, ".Duplicate") || strings.Contains(code, "AlreadyExists") || hasCode(err,
		"InvalidSubnet.Conflict", "Resource.AlreadyAssociated", "DuplicateLoadBalancerName", "DuplicateTargetGroupName", "DuplicateListener",
		"InvalidSubnet", "InvalidSecurityGroup", "IncorrectState", "ConcurrentModification", "ResourceContention", "OperationAborted")
}

// isInUse reports whether a deletion failed because of something that may be on its way out.
func isInUse(err error) bool {
	return hasCode(err, "DependencyViolation", "ResourceInUse", "InvalidIPAddress.InUse", "InvalidGroup.InUse", "VolumeInUse",
		"DeleteConflict", "ScalingActivityInProgress", "IncorrectState", "ConcurrentModification", "ResourceContention")
}

// classify explains an error of the SDK's, and marks it as plan.Transient if AWS throttled the
// request or did not answer it. It can be applied twice.
func classify(err error) error {
	switch {
	case err == nil || errors.As(err, new(*callError)):
		return err
	case isUnanswered(err) && !isThrottling(err) && errors.As(err, new(sentOnce)):
		return plan.Transient(unknownOutcome{explain(err)})
	case isUnanswered(err) || isThrottling(err):
		return plan.Transient(explain(err))
	}
	return explain(err)
}

// classifyWith is classify for a call that has more errors that may pass.
func classifyWith(err error, mayPass func(error) bool) error {
	if err != nil && !errors.As(err, new(*callError)) && mayPass(err) {
		return plan.Transient(explain(err))
	}
	return classify(err)
}

// unknownOutcome delays the list that decides whether a write is sent again.
type unknownOutcome struct{ error }

func (e unknownOutcome) Unwrap() error           { return e.error }
func (unknownOutcome) RetryAfter() time.Duration { return listingLag }

// callError is an error of the SDK's in fewer words, with the next step.
type callError struct {
	text  string
	cause error
}

func (e *callError) Error() string { return e.text }
func (e *callError) Unwrap() error { return e.cause }

// explain keeps what the caller has wrapped around the SDK's error.
func explain(err error) error {
	call, ok := errors.AsType[*smithy.OperationError](err)
	if !ok || errors.As(err, new(*callError)) {
		return err
	}
	action := actionName(call)
	text := fmt.Sprintf("%s: %v", action, call.Err)
	if refusal, ok := errors.AsType[smithy.APIError](err); ok {
		// EC2 appends a long encoded message, which only another call can read.
		message, _, _ := strings.Cut(refusal.ErrorMessage(), " Encoded authorization failure message")
		text = fmt.Sprintf("%s: %s (%s)", action, strings.TrimRight(message, ". "), refusal.ErrorCode())
	} else if unsent, ok := errors.AsType[*smithyhttp.RequestSendError](err); ok {
		text = fmt.Sprintf("%s got no answer: %v", action, unsent.Err)
	}
	if next := advice(err, action); next != "" {
		text += "; " + next
	}
	return &callError{text: strings.Replace(err.Error(), call.Error(), text, 1), cause: err}
}

// actionName is the call's name in an IAM policy.
func actionName(call *smithy.OperationError) string {
	service := strings.ToLower(strings.ReplaceAll(call.Service(), " ", ""))
	return strings.TrimSuffix(service, "v2") + ":" + call.Operation()
}

func advice(err error, action string) string {
	code := errorCode(err)
	switch {
	case isThrottling(err):
		return "AWS is throttling this account's requests"
	case hasCode(err, "ExpiredToken", "ExpiredTokenException", "RequestExpired", "TokenRefreshRequired"):
		return "the AWS credentials have expired, or this machine's clock is wrong; renew them, and run the command again"
	case hasCode(err, "InvalidClientTokenId", "AuthFailure", "UnrecognizedClientException", "InvalidAccessKeyId"):
		return "AWS does not accept the credentials; check them, and that the account has opted in to this region"
	case hasCode(err, "SignatureDoesNotMatch", "InvalidSignatureException", "RequestTimeTooSkewed"):
		return "check the secret access key, and this machine's clock"
	case isDenied(err):
		return "allow " + action + " to the identity that runs Slipway"
	case hasCode(err, "OptInRequired", "PendingVerification", "SubscriptionRequiredException"):
		return "the account has not opted in to this region, service or image; do that in the AWS console"
	case strings.Contains(code, "LimitExceeded") || strings.HasPrefix(code, "TooMany") || strings.Contains(code, "QuotaExceeded"):
		return "the account has reached a quota; free some of it or raise it in Service Quotas, and run the command again"
	}
	return ""
}

// jittered keeps calls that failed together from returning together.
func jittered(pause time.Duration) time.Duration { return pause/2 + rand.N(pause/2) }
