// Package awsproxy is one test's own way to the lab's AWS. It counts requests, and makes the cloud look faulty.
//
// It imports no other package of Slipway.
package awsproxy

import (
	"net/http"
	"net/url"
	"regexp"
	"strings"
)

// The services, by their names in a signature.
const (
	EC2          = "ec2"
	AutoScaling  = "autoscaling"
	LoadBalancer = "elasticloadbalancing"
	IAM          = "iam"
	STS          = "sts"
	SSM          = "ssm"
	Route53      = "route53"
	S3           = "s3"
)

// Request is one call to the cloud.
type Request struct {
	// Number counts a Front's requests, from 1.
	Number                int
	Method, Service, Path string
	// Action is the API's name for the call. A Front has only the method for S3 and Route 53.
	Action string
	// Params are those of the query and the form.
	Params url.Values
	// Status is the answer that the client got. It is 0 in a hook, and if the client got none.
	Status int
	// Injected says that a fault or a hook took the place of the cloud's answer.
	Injected bool
}

var signedService = regexp.MustCompile(`/([^/]+)/aws4_request`)

func describe(r *http.Request, body []byte) Request {
	request := Request{Method: r.Method, Path: r.URL.Path, Action: r.Method, Params: r.URL.Query()}
	if found := signedService.FindStringSubmatch(r.Header.Get("Authorization") + request.Params.Get("X-Amz-Credential")); found != nil {
		request.Service = found[1]
	}
	if request.Service == S3 || request.Service == Route53 {
		return request
	}
	if _, action, found := strings.Cut(r.Header.Get("X-Amz-Target"), "."); found {
		request.Action = action
		return request
	}
	if form, err := url.ParseQuery(string(body)); err == nil && len(form) > 0 {
		request.Params = form
	}
	request.Action = request.Params.Get("Action")
	return request
}

// IsWrite reports whether the request asks for a change.
func (r Request) IsWrite() bool {
	for _, verb := range []string{"Describe", "List", "Get", "Head", http.MethodGet, http.MethodHead} {
		if strings.HasPrefix(r.Action, verb) {
			return false
		}
	}
	return true
}

func (r Request) String() string { return strings.TrimSuffix(r.Service+" "+r.Action+" "+r.Path, " /") }
