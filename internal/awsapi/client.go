// Package awsapi is the agent's client for the few AWS calls that it makes. It takes only the
// signer from the SDK, whose generated clients would multiply the agent's size.
//
// It imports nothing else of Slipway.
package awsapi

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	signer "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
)

// ErrNotFound is wrapped by an error only if AWS has said that the thing does not exist.
var ErrNotFound = errors.New("it does not exist")

// Client calls AWS in one region.
type Client struct {
	region      string
	credentials aws.CredentialsProvider
}

// New returns a client. A machine passes Metadata.Credentials.
func New(region string, credentials aws.CredentialsProvider) *Client {
	return &Client{region: region, credentials: credentials}
}

// Keys returns credentials that never change.
func Keys(id, secret string) aws.CredentialsProvider {
	return aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) {
		return aws.Credentials{AccessKeyID: id, SecretAccessKey: secret}, nil
	})
}

// Refusal is an answer that is no success.
type Refusal struct {
	Status        int
	Code, Message string

	bucketRegion string
}

func (r *Refusal) Error() string {
	return strings.TrimSuffix(cmp.Or(r.Code, http.StatusText(r.Status))+": "+r.Message, ": ")
}

// Is matches ErrNotFound and ErrChanged. A missing bucket says nothing of an object, so it is neither.
func (r *Refusal) Is(target error) bool {
	absent := []string{"NoSuchKey", "NoSuchEntity", "LoadBalancerNotFound", "InvalidInstanceID.NotFound", "InvalidVolume.NotFound"}
	return target == ErrNotFound && slices.Contains(absent, r.Code) ||
		target == ErrChanged && r.Status == http.StatusPreconditionFailed
}

func (r *Refusal) passes() bool {
	codes := []string{"Throttling", "ThrottlingException", "RequestLimitExceeded", "RequestThrottled", "RequestTimeout", "ConditionalRequestConflict"}
	return r.Status >= 500 && r.Status != http.StatusNotImplemented || r.Status == http.StatusTooManyRequests || slices.Contains(codes, r.Code)
}

// Code returns AWS's code for an error, or "" if AWS did not answer with one.
func Code(err error) string {
	if refusal, ok := errors.AsType[*Refusal](err); ok {
		return refusal.Code
	}
	return ""
}

// readRefusal finds the code wherever the service's protocol nests it.
func readRefusal(response *http.Response) *Refusal {
	defer response.Body.Close()
	refusal := &Refusal{Status: response.StatusCode, bucketRegion: response.Header.Get("X-Amz-Bucket-Region")}
	fields := map[string]*string{"Code": &refusal.Code, "Message": &refusal.Message}
	decoder := xml.NewDecoder(io.LimitReader(response.Body, 64<<10))
	for {
		token, err := decoder.Token()
		if err != nil {
			return refusal
		}
		if start, ok := token.(xml.StartElement); ok {
			if field := fields[start.Name.Local]; field != nil && *field == "" {
				_ = decoder.DecodeElement(field, &start) // the status is enough without it
			}
		}
	}
}

const (
	attempts     = 5
	firstPause   = 200 * time.Millisecond
	queryTimeout = time.Minute
	formType     = "application/x-www-form-urlencoded; charset=utf-8"
)

// web follows no redirect: a signature holds for one host, and a proof of identity must reach no other.
var web = func() *http.Client {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.ResponseHeaderTimeout = time.Minute
	return &http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
}()

// send makes a request, and a new one while the failure may pass. The caller closes the body.
func send(ctx context.Context, client *http.Client, build func() (*http.Request, error)) (*http.Response, error) {
	for attempt := 1; ; attempt++ {
		request, err := build()
		if err != nil {
			return nil, err
		}
		response, err := client.Do(request)
		if err == nil {
			if response.StatusCode/100 == 2 {
				return response, nil
			}
			refusal := readRefusal(response)
			if !refusal.passes() {
				return nil, refusal
			}
			err = refusal
		}
		if attempt == attempts {
			return nil, err
		}
		pause := firstPause << (attempt - 1)
		select {
		case <-ctx.Done():
			return nil, err
		case <-time.After(pause/2 + rand.N(pause/2)):
		}
	}
}

func formRequest(ctx context.Context, address, form string) (*http.Request, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address+"/", strings.NewReader(form))
	if err == nil {
		request.Header.Set("Content-Type", formType)
	}
	return request, err
}

func (c *Client) signForm(request *http.Request, form string, s service) error {
	keys, err := c.credentials.Retrieve(request.Context())
	if err != nil {
		return err
	}
	digest := sha256.Sum256([]byte(form))
	_, region := s.endpoint(c.region)
	return signer.NewSigner().SignHTTP(request.Context(), keys, request, hex.EncodeToString(digest[:]), s.name, region, time.Now())
}

// query makes one call of the query protocol.
func (c *Client) query(ctx context.Context, s service, action string, values url.Values, result any) error {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	values.Set("Action", action)
	values.Set("Version", s.version)
	form := values.Encode()
	address, _ := s.endpoint(c.region)
	response, err := send(ctx, web, func() (*http.Request, error) {
		request, err := formRequest(ctx, address, form)
		if err != nil {
			return nil, err
		}
		return request, c.signForm(request, form, s)
	})
	if err == nil {
		defer response.Body.Close()
		err = decode(response.Body, action+"Response", result)
	}
	if err != nil {
		return fmt.Errorf("%s:%s: %w", s.name, action, err)
	}
	return nil
}

// decode insists on the root's name, since a proxy's page would otherwise read as an empty list.
func decode(body io.Reader, root string, result any) error {
	decoder := xml.NewDecoder(body)
	for {
		token, err := decoder.Token()
		if err != nil {
			return fmt.Errorf("the answer is no %s: %w", root, err)
		}
		if start, ok := token.(xml.StartElement); ok {
			if start.Name.Local != root {
				return fmt.Errorf("the answer is a %s, and no %s", start.Name.Local, root)
			}
			return decoder.DecodeElement(result, &start)
		}
	}
}
