package rest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/gophercloud/gophercloud/v2"

	"github.com/slipway/slipway/internal/cloud/openstack/auth"
	"github.com/slipway/slipway/internal/plan"
)

func errorReply(status int, body string, header ...string) error {
	reply := gophercloud.ErrUnexpectedResponseCode{
		Method: http.MethodPost, URL: "https://cloud.invalid/v2.0/ports?x=1", Actual: status, Body: []byte(body), ResponseHeader: http.Header{},
	}
	for i := 0; i < len(header); i += 2 {
		reply.ResponseHeader.Set(header[i], header[i+1])
	}
	return reply
}

func TestClassify(t *testing.T) {
	inRequest := func(err error) error { return &url.Error{Op: "Post", URL: "https://cloud.invalid", Err: err} }
	for _, test := range []struct {
		name      string
		err       error
		transient bool
		says      string
	}{
		{"busy balancer", errorReply(409, `{"faultcode":"Client","faultstring":"Load Balancer 1 is immutable","debuginfo":null}`, "X-Openstack-Request-Id", "req-1"),
			true, "Load Balancer 1 is immutable (409 to POST /v2.0/ports, request req-1)"},
		{"Neutron's quota", errorReply(409, `{"NeutronError":{"type":"OverQuota","message":"Quota exceeded for resources: ['port'].","detail":""}}`),
			false, "the project is over its quota: Quota exceeded for resources: ['port']."},
		{"Nova's quota", errorReply(403, `{"forbidden":{"code":403,"message":"Quota exceeded for cores"}}`), false, "over its quota: Quota exceeded for cores"},
		{"Cinder's quota", errorReply(413, `{"overLimit":{"code":413,"message":"VolumeLimitExceeded: Maximum number of volumes allowed (10)"}}`), false, "over its quota"},
		{"full subnet", errorReply(409, `{"NeutronError":{"type":"IpAddressGenerationFailure","message":"No more IP addresses"}}`), false, "No more IP addresses"},
		{"taken name", errorReply(409, `{"code":409,"type":"duplicate_recordset","message":"Duplicate RecordSet"}`), false, "Duplicate RecordSet"},
		{"page of a proxy", errorReply(503, "<html><body>down</body></html>"), true, "Service Unavailable (503"},
		{"rate limit", errorReply(429, "slow\n down"), true, "slow down (429"},
		{"option that a provider lacks", errorReply(501, `{"faultstring":"not supported","faultcode":"Server"}`), false, "not supported"},
		{"long message", errorReply(400, strings.Repeat("é", 1000)), false, "é... (400"},
		{"lost reply", inRequest(io.EOF), true, "EOF"},
		{"half a reply", io.ErrUnexpectedEOF, true, "EOF"},
		{"interrupt", inRequest(context.Canceled), false, "canceled"},
		{"revoked credential", inRequest(auth.ErrRefused), false, "refused"},
		{"wait that has run out", fmt.Errorf("waiting: %w", context.DeadlineExceeded), false, "waiting"},
	} {
		t.Run(test.name, func(t *testing.T) {
			once := Classify(test.err)
			if twice := Classify(once); plan.IsTransient(twice) != test.transient || !strings.Contains(twice.Error(), test.says) || twice.Error() != once.Error() {
				t.Errorf("got %q, transient %v; want %q, %v", twice, plan.IsTransient(twice), test.says, test.transient)
			}
		})
	}
}

func TestRateLimitGivesItsPause(t *testing.T) {
	throttled, ok := errors.AsType[plan.Throttled](Classify(errorReply(429, "", "Retry-After", "7")))
	if !ok || throttled.RetryAfter() != 7*time.Second {
		t.Errorf("got %v", throttled)
	}
}

func TestOnlyNotFoundIsGone(t *testing.T) {
	for status, gone := range map[int]bool{404: true, 401: false, 403: false, 409: false, 503: false} {
		if err := IgnoreGone(errorReply(status, "")); (err == nil) != gone {
			t.Errorf("%d gives %v", status, err)
		}
	}
}
