package api

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/slipway/slipway/internal/plan"
)

// Codes that callers act on.
const (
	NotFound     = "not_found"
	Unauthorized = "unauthorized"
	AddressTaken = "ip_not_available"
	// Hetzner has put the second of these in the place of the first.
	codeReadOnly, codeForbidden = "token_readonly", "forbidden"
	SoldOut                     = "resource_unavailable"
	codeLocked                  = "locked"
	codeOverLimit               = "resource_limit_exceeded"
	codeNoHost                  = "placement_error"
	codeNameTaken               = "uniqueness_error"
	codeProtection              = "protected"
)

// Error is Hetzner's refusal of a request, or its word on an action that failed.
type Error struct {
	Code, Message string
}

const makeWritingToken = "make one with Read & Write under Security in the project's console, and put it in HCLOUD_TOKEN"

// meanings say what a code means, and what to do.
var meanings = map[string][2]string{
	Unauthorized:   {"Hetzner does not accept the API token", "make one under Security in the project's console, and put it in HCLOUD_TOKEN"},
	codeReadOnly:   {"the API token is read-only", makeWritingToken},
	codeForbidden:  {"the API token is read-only, or may not do this", makeWritingToken},
	SoldOut:        {"it is sold out in that location for now", "choose another machineType or location, or run the command again later"},
	codeLocked:     {"it is locked, by an action that is still running or by Hetzner", "see its page in the console, and run the command again once it is free"},
	codeOverLimit:  {"the project has reached a limit", "delete what you do not need, or ask for more under Limits in the console"},
	codeNoHost:     {"Hetzner found no host for it apart from the others of its placement group", "choose another machineType or location, or run the command again later"},
	codeNameTaken:  {"something that is not the cluster's has that name", "rename or delete it in the console"},
	codeProtection: {"it is protected against deletion", "if it may go, turn its protection off in the console"},
}

func (e *Error) Error() string {
	if meaning, known := meanings[e.Code]; known {
		return fmt.Sprintf("%s (%s: %s); %s", meaning[0], e.Code, e.Message, meaning[1])
	}
	return fmt.Sprintf("Hetzner says: %s (%s)", e.Message, e.Code)
}

// Is reports whether the error is Hetzner's, with one of the codes.
func Is(err error, codes ...string) bool {
	refusal, ok := errors.AsType[*Error](err)
	return ok && slices.Contains(codes, refusal.Code)
}

// passing are the refusals that last only until something else has ended, and those
// which say that an earlier request has done the work, as the next listing will show.
var passing = strings.Fields(`locked conflict maintenance timeout robot_unavailable resource_in_use
	primary_ip_assigned must_be_unassigned volume_already_attached server_already_attached load_balancer_already_attached
	firewall_already_applied firewall_already_removed target_already_defined source_port_already_used`)

// explain turns the SDK's error into one for a user, and marks what may pass. The status is 0 if no reply came.
func (c *Client) explain(ctx context.Context, status int, err error) error {
	if err == nil {
		return nil
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if refusal, ok := errors.AsType[hcloud.Error](err); ok {
		explained := &Error{Code: string(refusal.Code), Message: refusal.Message}
		if details, ok := refusal.Details.(hcloud.ErrorDetailsInvalidInput); ok {
			for _, field := range details.Fields {
				explained.Message += fmt.Sprintf("; %s: %s", field.Name, strings.Join(field.Messages, ", "))
			}
		}
		if status >= http.StatusInternalServerError || slices.Contains(passing, explained.Code) {
			return plan.Transient(explained)
		}
		return explained
	}
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err
	}
	if status >= http.StatusBadRequest && status < http.StatusInternalServerError {
		return fmt.Errorf("%s answers %d, and not as Hetzner's API does; check HCLOUD_ENDPOINT, which ends in /v1", c.endpoint, status)
	}
	err = fmt.Errorf("no usable answer from %s: %w", c.endpoint, err)
	if unknown, ok := errors.AsType[*net.DNSError](err); ok && unknown.IsNotFound || errors.As(err, new(*tls.CertificateVerificationError)) {
		return fmt.Errorf("%w; check HCLOUD_ENDPOINT and this computer's network", err)
	}
	return plan.Transient(err)
}
