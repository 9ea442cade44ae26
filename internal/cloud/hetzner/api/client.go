// Package api calls Hetzner's Cloud API within the project's rate limit, and
// puts its errors into words. It repeats no write whose outcome is unknown.
//
// Within Slipway it may import plan, version and wait.
package api

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/slipway/slipway/internal/plan"
	"github.com/slipway/slipway/internal/version"
)

// DefaultEndpoint is Hetzner's own.
const DefaultEndpoint = hcloud.Endpoint

const (
	requestLimit = time.Minute
	// throttleLimit outlasts the hour in which an empty allowance fills.
	throttleLimit = 70 * time.Minute
	// PageSize is the most that a page of a list holds.
	PageSize = 50
)

// Client is one token's access to its project. It is safe for concurrent use.
type Client struct {
	sdk       *hcloud.Client
	endpoint  string
	report    plan.Reporter
	allowance allowance
	actions   watchlist
}

// New returns a client. The reporter hears of each wait.
func New(endpoint, token string, report plan.Reporter) *Client {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConnsPerHost = 16
	return NewOver(endpoint, token, transport, report)
}

// NewOver is New with a transport of the caller's.
func NewOver(endpoint, token string, transport http.RoundTripper, report plan.Reporter) *Client {
	endpoint = cmp.Or(endpoint, DefaultEndpoint)
	return &Client{endpoint: endpoint, report: report, sdk: hcloud.NewClient(
		hcloud.WithEndpoint(endpoint), hcloud.WithToken(token), hcloud.WithApplication("slipway", version.String()),
		hcloud.WithHTTPClient(&http.Client{Transport: transport, Timeout: requestLimit}),
		// The SDK would send a create again after a time-out.
		hcloud.WithRetryOpts(hcloud.RetryOpts{MaxRetries: 0}),
	)}
}

// Do makes one call; the body and the reply may be nil. Only a call that the rate limit turned away is sent again.
func (c *Client) Do(ctx context.Context, method, path string, body, reply any) error {
	content, err := json.Marshal(body)
	if err != nil {
		return err
	}
	for began := time.Now(); ; {
		if err := c.allowance.await(ctx, c.report); err != nil {
			return err
		}
		var sent io.Reader
		if body != nil {
			sent = bytes.NewReader(content)
		}
		request, err := c.sdk.NewRequest(ctx, method, "/"+path, sent)
		if err != nil {
			return err
		}
		response, err := c.sdk.Do(request, reply)
		if response == nil || response.Response == nil {
			return c.explain(ctx, 0, err)
		}
		if c.allowance.note(response.Response, c.report); response.StatusCode != http.StatusTooManyRequests {
			return c.explain(ctx, response.StatusCode, err)
		}
		if time.Since(began) > throttleLimit {
			return fmt.Errorf("%w, and has been for over an hour; find what else uses the project's API", c.allowance.reason())
		}
	}
}

// Read is a GET that is repeated while its failure may pass.
func (c *Client) Read(ctx context.Context, path string, reply any) error {
	return plan.Retry(ctx, c.report, "Hetzner's API", func(ctx context.Context) error { return c.Do(ctx, http.MethodGet, path, nil, reply) })
}

// Field reads the one member of a reply that holds its subject. A reply without it is an error, and never "nothing".
func Field[T any](reply map[string]json.RawMessage, name string) (value T, err error) {
	if raw := reply[name]; len(raw) == 0 || string(raw) == "null" {
		err = errors.New("it is missing")
	} else {
		err = json.Unmarshal(raw, &value)
	}
	if err != nil {
		err = plan.Transient(fmt.Errorf("Hetzner's reply has no usable %s: %w", name, err))
	}
	return value, err
}

// List returns all pages of a collection, or an error.
func List[T any](ctx context.Context, c *Client, collection string, query url.Values) (all []T, err error) {
	paged := url.Values{"per_page": {strconv.Itoa(PageSize)}}
	maps.Copy(paged, query)
	for page, total := 1, 0; ; {
		paged.Set("page", strconv.Itoa(page))
		var reply map[string]json.RawMessage
		if err := c.Read(ctx, collection+"?"+paged.Encode(), &reply); err != nil {
			return nil, err
		}
		items, err := Field[[]T](reply, collection)
		meta, metaErr := Field[pageMeta](reply, "meta")
		if err = cmp.Or(err, metaErr); err != nil {
			return nil, err
		}
		// What is deleted meanwhile moves later entries to a page that has been read.
		if meta.Pagination.Total < total {
			return nil, plan.Transient(fmt.Errorf("the list of %s shrank while it was read", collection))
		}
		if all, total = append(all, items...), meta.Pagination.Total; meta.Pagination.Next <= page {
			return all, nil
		}
		page = meta.Pagination.Next
	}
}

type pageMeta struct {
	Pagination struct {
		Next  int `json:"next_page"`
		Total int `json:"total_entries"`
	}
}
