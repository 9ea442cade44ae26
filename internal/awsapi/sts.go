package awsapi

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"
)

// Proof is the signature of a GetCallerIdentity request, which someone else sends to learn who signed it.
// It is a secret for the 15 minutes in which STS accepts it.
type Proof struct {
	Authorization string `json:"authorization"`
	Date          string `json:"date"`
	Token         string `json:"token,omitempty"`
}

// Time returns when the proof was signed. That can be trusted once Verify has accepted it.
func (p Proof) Time() (time.Time, error) { return time.Parse("20060102T150405Z", p.Date) }

// Caller is who signed a request.
type Caller struct {
	Account string `xml:"GetCallerIdentityResult>Account"`
	ARN     string `xml:"GetCallerIdentityResult>Arn"`
	// UserID is ROLE-ID:INSTANCE-ID for an instance's role.
	UserID string `xml:"GetCallerIdentityResult>UserId"`
}

// ErrBadProof is wrapped by an error if the proof is at fault, and not the way to STS.
var ErrBadProof = errors.New("the proof of identity is not valid")

const identityForm = "Action=GetCallerIdentity&Version=2011-06-15"

// authorization admits only what the signer writes, so that STS cannot read other signed headers in it than Verify does.
var authorization = regexp.MustCompile(`^AWS4-HMAC-SHA256 Credential=\w+/\d{8}/[a-z0-9-]+/sts/aws4_request, SignedHeaders=([a-z0-9;-]+), Signature=[0-9a-f]{64}$`)

func (c *Client) identityRequest(ctx context.Context, bound map[string]string) (*http.Request, error) {
	address, _ := sts.endpoint(c.region)
	request, err := formRequest(ctx, address, identityForm)
	if err != nil {
		return nil, err
	}
	for name, value := range bound {
		request.Header.Set(name, value)
	}
	return request, nil
}

// Prove signs a request that holds only together with the bound headers. It sends nothing to STS.
func (c *Client) Prove(ctx context.Context, bound map[string]string) (Proof, error) {
	request, err := c.identityRequest(ctx, bound)
	if err != nil {
		return Proof{}, err
	}
	err = c.signForm(request, identityForm, sts)
	return Proof{request.Header.Get("Authorization"), request.Header.Get("X-Amz-Date"), request.Header.Get("X-Amz-Security-Token")}, err
}

// Verify asks the region's STS who made a proof for these bound headers.
// The host, the body and those headers are the verifier's own, and never the prover's.
func (c *Client) Verify(ctx context.Context, proof Proof, bound map[string]string) (caller Caller, err error) {
	match := authorization.FindStringSubmatch(proof.Authorization)
	if _, err := proof.Time(); err != nil || match == nil || strings.ContainsFunc(proof.Token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return caller, fmt.Errorf("%w: it is malformed", ErrBadProof)
	}
	needed := []string{"host", "x-amz-date"}
	for name := range bound {
		needed = append(needed, strings.ToLower(name))
	}
	for _, name := range needed {
		if !slices.Contains(strings.Split(match[1], ";"), name) {
			return caller, fmt.Errorf("%w: its signature does not cover %s", ErrBadProof, name)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	response, err := send(ctx, web, func() (*http.Request, error) {
		request, err := c.identityRequest(ctx, bound)
		if err != nil {
			return nil, err
		}
		request.Header.Set("Authorization", proof.Authorization)
		request.Header.Set("X-Amz-Date", proof.Date)
		if proof.Token != "" {
			request.Header.Set("X-Amz-Security-Token", proof.Token)
		}
		return request, nil
	})
	if refusal, ok := errors.AsType[*Refusal](err); ok && refusal.Status/100 == 4 && !refusal.passes() {
		// The message of a wrong signature repeats the request, with its token.
		return caller, fmt.Errorf("%w: STS says %w", ErrBadProof, &Refusal{Status: refusal.Status, Code: refusal.Code})
	}
	if err == nil {
		defer response.Body.Close()
		err = decode(response.Body, "GetCallerIdentityResponse", &caller)
	}
	if err != nil {
		return Caller{}, fmt.Errorf("sts:GetCallerIdentity: %w", err)
	}
	return caller, nil
}

// Caller asks STS who the client is. Its UserID is what policies know as aws:userid.
func (c *Client) Caller(ctx context.Context) (caller Caller, err error) {
	err = c.query(ctx, sts, "GetCallerIdentity", map[string][]string{}, &caller)
	return caller, err
}
