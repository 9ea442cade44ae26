package rest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gophercloud/gophercloud/v2"

	"github.com/slipway/slipway/internal/cloud/openstack/auth"
	"github.com/slipway/slipway/internal/plan"
	"github.com/slipway/slipway/internal/spec/source"
)

// refusal is an error reply of the cloud.
type refusal struct {
	status int
	// kind is the service's name for the error, such as OverQuota.
	kind      string
	message   string
	requestID string
	call      string
	// pause is how long the cloud asked to be left alone.
	pause time.Duration
}

// RetryAfter makes a refusal a plan.Throttled.
func (r *refusal) RetryAfter() time.Duration { return r.pause }

func (r *refusal) Error() string {
	text := fmt.Sprintf("%s (%d to %s", r.message, r.status, r.call)
	if r.requestID != "" {
		text += ", request " + r.requestID
	}
	text += ")"
	if r.overQuota() {
		return "the project is over its quota: " + text + "; free some, or ask the cloud's operator for more"
	}
	return text
}

var quotaWords = regexp.MustCompile(`(?i)quota|LimitExceeded|maximum number of`)

func (r *refusal) overQuota() bool {
	limits := []int{http.StatusForbidden, http.StatusConflict, http.StatusRequestEntityTooLarge}
	return slices.Contains(limits, r.status) && quotaWords.MatchString(r.kind+" "+r.message)
}

// lastingConflicts are the 409s that waiting does not end.
var lastingConflicts = []string{"IpAddressGenerationFailure", "AddressPairAndPortSecurityRequired", "GatewayConflictWithAllocationPools", "duplicate_recordset"}

func (r *refusal) mayPass() bool {
	switch r.status {
	case http.StatusConflict:
		return !r.overQuota() && !slices.Contains(lastingConflicts, r.kind)
	case http.StatusRequestTimeout, http.StatusTooManyRequests:
		return true
	}
	return r.status >= http.StatusInternalServerError && r.status != http.StatusNotImplemented
}

// Classify turns an error of gophercloud's into the cloud's own words, and marks it
// plan.Transient if it may pass or the call's outcome is unknown. It leaves other
// errors as they are, so it can be applied twice. Apply it before adding context.
func Classify(err error) error {
	if err == nil || plan.IsTransient(err) || errors.As(err, new(*refusal)) || errors.Is(err, context.Canceled) {
		return err
	}
	if errors.Is(err, auth.ErrRefused) || errors.Is(err, auth.ErrCertificate) {
		return err
	}
	var reply gophercloud.ErrUnexpectedResponseCode
	if errors.As(err, &reply) {
		r := readRefusal(reply)
		if r.mayPass() {
			return plan.Transient(r)
		}
		return r
	}
	if errors.As(err, new(*url.Error)) || errors.As(err, new(*net.OpError)) || errors.As(err, new(*json.SyntaxError)) ||
		errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || isTimeout(err) {
		return plan.Transient(err)
	}
	return err
}

// isTimeout tells the deadline of one request from that of a wait, which is final.
func isTimeout(err error) bool {
	timed, ok := err.(net.Error) //nolint:errorlint // a wait wraps its deadline, and a request does not
	return ok && timed.Timeout()
}

func readRefusal(reply gophercloud.ErrUnexpectedResponseCode) *refusal {
	r := &refusal{status: reply.Actual, call: reply.Method, requestID: reply.ResponseHeader.Get("X-Openstack-Request-Id")}
	if r.requestID == "" {
		r.requestID = reply.ResponseHeader.Get("X-Compute-Request-Id")
	}
	if seconds, err := strconv.Atoi(reply.ResponseHeader.Get("Retry-After")); err == nil {
		r.pause = time.Duration(seconds) * time.Second
	} else if at, err := http.ParseTime(reply.ResponseHeader.Get("Retry-After")); err == nil {
		r.pause = time.Until(at)
	}
	if address, err := url.Parse(reply.URL); err == nil {
		r.call += " " + address.Path
	}
	// Octavia and Designate give the fault itself; the others wrap it in an object of one key.
	var fault struct{ Type, Message, Faultstring string }
	var wrapped map[string]json.RawMessage
	body := reply.Body
	if json.Unmarshal(body, &wrapped) == nil && len(wrapped) == 1 {
		for _, inner := range wrapped {
			if strings.HasPrefix(string(inner), "{") {
				body = inner
			}
		}
	}
	if json.Unmarshal(body, &fault) != nil && !strings.Contains(string(body), "<") {
		fault.Message = string(body)
	}
	r.kind = fault.Type
	r.message = strings.Join(strings.Fields(fault.Message+" "+fault.Faultstring), " ")
	const longest = 500
	if len(r.message) > longest {
		r.message = strings.ToValidUTF8(r.message[:longest], "") + "..."
	}
	if r.message == "" {
		r.message = strings.TrimSpace(http.StatusText(r.status) + " " + r.kind)
	}
	return r
}

// HasStatus reports whether the cloud answered with that status.
func HasStatus(err error, status int) bool {
	var r *refusal
	return errors.As(Classify(err), &r) && r.status == status
}

// IsGone reports whether the cloud answered that the thing does not exist.
func IsGone(err error) bool { return HasStatus(err, http.StatusNotFound) }

// IgnoreGone is for the error of a deletion.
func IgnoreGone(err error) error {
	if IsGone(err) {
		return nil
	}
	return Classify(err)
}

// NoSuch is the error for a setting that names what the cloud does not have.
func NoSuch(setting, what, name string, choices []string) error {
	return fmt.Errorf("%s: there is no %s %q; %s", setting, what, name, Offer(name, choices))
}

// Offer lists the valid choices in place of a wrong one.
func Offer(wrong string, choices []string) string {
	if len(choices) == 0 {
		return "this project sees none"
	}
	choices = slices.Compact(slices.Sorted(slices.Values(choices)))
	hint := ""
	if nearest, likely := source.Nearest(wrong, choices); likely {
		hint = fmt.Sprintf("did you mean %q? ", nearest)
	}
	const most = 40
	if len(choices) > most {
		choices = append(choices[:most], fmt.Sprintf("and %d more", len(choices)-most))
	}
	return hint + "choose from: " + strings.Join(choices, ", ")
}

// RefusedAs reports whether the service gave one of these names to its error.
func RefusedAs(err error, kinds ...string) bool {
	var r *refusal
	return errors.As(err, &r) && slices.Contains(kinds, r.kind)
}

// IsRefusal reports whether the cloud itself has answered with an error.
func IsRefusal(err error) bool { return errors.As(err, new(*refusal)) }
