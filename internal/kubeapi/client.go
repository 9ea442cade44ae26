// Package kubeapi is a small client of the Kubernetes API, with only the fields
// that Slipway reads. It keeps the agent a fraction of the size that the
// generated clients would make it.
//
// It imports no other package of Slipway.
package kubeapi

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"
)

const (
	requestTimeout = 15 * time.Second
	pageSize       = "500"
)

// Client calls one API server.
type Client struct {
	http *http.Client
	base string
}

// New returns a client for the API below base.
func New(client *http.Client, base string) *Client { return &Client{http: client, base: base} }

// StatusError is a reply other than success.
type StatusError struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
	Details struct {
		Causes []struct{ Message string }
	} `json:"details"`
}

func (e *StatusError) Error() string { return e.Message }

// IsNotFound reports whether the API server said that an object does not exist.
func IsNotFound(err error) bool { return hasCode(err, http.StatusNotFound) }

// IsConflict reports whether an object exists already, or changed since it was read.
func IsConflict(err error) bool { return hasCode(err, http.StatusConflict) }

// lostError is a connection that could not be made, or that broke before the request's deadline.
type lostError struct{ error }

func (e lostError) Unwrap() error { return e.error }

func lost(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return err
	}
	return lostError{err}
}

// IsOutage reports whether a request failed because the API server is away or leaving, whatever it asked for.
func IsOutage(err error) bool {
	refused := hasCode(err, http.StatusServiceUnavailable) || hasCode(err, http.StatusTooManyRequests)
	return errors.As(err, new(lostError)) || refused && strings.Contains(err.Error(), "apiserver is shutting down")
}

func hasCode(err error, code int) bool {
	status, ok := errors.AsType[*StatusError](err)
	return ok && status.Code == code
}

// Get reads an object, or plain text if into is a *string.
func (c *Client) Get(ctx context.Context, path string, into any) error {
	return c.do(ctx, http.MethodGet, path, "", nil, into)
}

// Create adds an object to a collection.
func (c *Client) Create(ctx context.Context, collection string, object, into any) error {
	return c.do(ctx, http.MethodPost, collection, "application/json", object, into)
}

// Update replaces an object, unless it changed since the version that it names.
func (c *Client) Update(ctx context.Context, path string, object, into any) error {
	return c.do(ctx, http.MethodPut, path, "application/json", object, into)
}

// Merge sends a JSON merge patch.
func (c *Client) Merge(ctx context.Context, path string, patch any) error {
	return c.do(ctx, http.MethodPatch, path+"?fieldManager=slipway", "application/merge-patch+json", patch, nil)
}

// Apply makes a server-side apply, taking over fields that others have changed.
func (c *Client) Apply(ctx context.Context, path string, object any) error {
	const query = "?fieldManager=slipway&force=true&fieldValidation=Strict"
	return c.do(ctx, http.MethodPatch, path+query, "application/apply-patch+yaml", object, nil)
}

// Delete removes an object. One that is gone already is no error.
func (c *Client) Delete(ctx context.Context, path string) error {
	if err := c.do(ctx, http.MethodDelete, path, "", nil, nil); !IsNotFound(err) {
		return err
	}
	return nil
}

// List reads every page of a collection. It also returns the version to watch from.
func List[Item any](ctx context.Context, c *Client, collection, labelSelector string) (items []Item, version string, err error) {
	query := url.Values{"limit": {pageSize}, "labelSelector": {labelSelector}}
	for {
		var page struct {
			Metadata struct{ ResourceVersion, Continue string }
			Items    []Item
		}
		if err := c.Get(ctx, collection+"?"+query.Encode(), &page); err != nil {
			return nil, "", err
		}
		items = append(items, page.Items...)
		if page.Metadata.Continue == "" {
			return items, page.Metadata.ResourceVersion, nil
		}
		query.Set("continue", page.Metadata.Continue)
	}
}

// Watch reports the changes of a collection after a version, until the server ends
// the watch. Then it returns nil, and the caller lists again.
func Watch[Item any](ctx context.Context, c *Client, collection, version string, changed func(item Item, deleted bool)) error {
	const length = 30 * time.Minute
	ctx, cancel := context.WithTimeout(ctx, length+time.Minute)
	defer cancel()
	query := url.Values{"watch": {"true"}, "resourceVersion": {version}, "timeoutSeconds": {fmt.Sprint(length.Seconds())}}
	body, err := c.open(ctx, http.MethodGet, collection+"?"+query.Encode(), "", nil)
	if err != nil {
		return err
	}
	defer body.Close()
	for decoder := json.NewDecoder(body); ; {
		var event struct {
			Type   string
			Object json.RawMessage
		}
		if err := decoder.Decode(&event); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if event.Type == "ERROR" {
			return ReplyError(http.StatusInternalServerError, event.Object)
		}
		var item Item
		if err := json.Unmarshal(event.Object, &item); err != nil {
			return err
		}
		changed(item, event.Type == "DELETED")
	}
}

func (c *Client) do(ctx context.Context, method, path, contentType string, object, into any) error {
	ctx, cancel := context.WithTimeoutCause(ctx, requestTimeout, fmt.Errorf("the API server gave no answer in %s", requestTimeout))
	defer cancel()
	body, err := c.open(ctx, method, path, contentType, object)
	if err != nil {
		return err
	}
	defer body.Close()
	content, err := io.ReadAll(body)
	if err != nil {
		return lost(ctx, err)
	}
	if into == nil {
		return nil
	}
	if text, ok := into.(*string); ok {
		*text = string(content)
		return nil
	}
	return json.Unmarshal(content, into)
}

func (c *Client) open(ctx context.Context, method, path, contentType string, object any) (io.ReadCloser, error) {
	var content []byte
	if object != nil {
		var err error
		if content, err = json.Marshal(object); err != nil {
			return nil, err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, c.base+path, bytes.NewReader(content))
	if err != nil {
		return nil, err
	}
	request.Header.Set("User-Agent", "slipway")
	if contentType != "" {
		request.Header.Set("Content-Type", contentType)
	}
	response, err := c.http.Do(request)
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		return nil, lost(ctx, wrapped.Err)
	}
	if err != nil {
		return nil, err
	}
	if response.StatusCode/100 == 2 {
		return response.Body, nil
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(io.LimitReader(response.Body, 64<<10)) // the status code is enough without it
	return nil, ReplyError(response.StatusCode, text)
}

// ReplyError returns the StatusError for a reply: a Status, or the text of a health endpoint.
func ReplyError(code int, body []byte) error {
	status := &StatusError{Code: code}
	if json.Unmarshal(body, status) != nil || status.Message == "" {
		status.Message = summarize(string(body))
	}
	if status.Message == "" {
		status.Message = http.StatusText(code)
	}
	return status
}

// summarize shortens the reply of a health endpoint to the checks that failed.
func summarize(text string) string {
	var failed []string
	for line := range strings.Lines(text) {
		if check, ok := strings.CutPrefix(line, "[-]"); ok {
			name, _, _ := strings.Cut(check, " ")
			failed = append(failed, name)
		}
	}
	if len(failed) > 0 {
		return "failing checks: " + strings.Join(failed, ", ")
	}
	return strings.Join(strings.Fields(text), " ")
}
