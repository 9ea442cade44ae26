// Package robot reads dedicated servers and vSwitches from Hetzner's Robot. It has no call that changes anything.
//
// Within Slipway it may import plan.
package robot

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/slipway/slipway/internal/plan"
)

// DefaultEndpoint is Hetzner's own.
const DefaultEndpoint = "https://robot-ws.your-server.de"

// Ready is the status of a server that can be used, on its own or on a vSwitch.
const Ready = "ready"

// ErrNoLogin says that the environment has no user for Robot.
var ErrNoLogin = errors.New("HROBOT_USER and HROBOT_PASS are not set; make a webservice user under Settings in Robot")

// ErrLoginFailed is final: three failed logins block the caller's address for ten minutes.
var ErrLoginFailed = errors.New("Robot refused the login, and Slipway does not try again, since three failures block this address for 10 minutes; " +
	"check HROBOT_USER and HROBOT_PASS, which are those of the webservice user and not of the account")

// Server is a dedicated server.
type Server struct {
	Number int    `json:"server_number"`
	Name   string `json:"server_name"`
	// Address is not valid if it has IPv6 only.
	Address     netip.Addr `json:"server_ip"`
	IPv6Network string     `json:"server_ipv6_net"`
	Product     string     `json:"product"`
	Datacenter  string     `json:"dc"`
	Status      string     `json:"status"`
	Cancelled   bool       `json:"cancelled"`
	PaidUntil   string     `json:"paid_until"`
}

// VSwitch is a VLAN among dedicated servers.
type VSwitch struct {
	ID        int      `json:"id"`
	VLAN      int      `json:"vlan"`
	Cancelled bool     `json:"cancelled"`
	Servers   []Server `json:"server"`
}

// Client asks Robot each question once, since it allows few. It is safe for concurrent use.
type Client struct {
	endpoint, user, password string
	http                     *http.Client

	// mu keeps a second request from being under way when the first login fails.
	mu       sync.Mutex
	rejected bool
	answers  map[string]answer
}

type answer struct {
	body []byte
	err  error
}

// New returns a client, which contacts nobody yet.
func New(endpoint, user, password string) *Client {
	return &Client{
		endpoint: strings.TrimRight(cmp.Or(endpoint, DefaultEndpoint), "/"), user: user, password: password,
		http: &http.Client{Timeout: time.Minute}, answers: map[string]answer{},
	}
}

// FromEnvironment also reads the names that Hetzner's own controller uses.
func FromEnvironment() *Client {
	return New(os.Getenv("HROBOT_ENDPOINT"), cmp.Or(os.Getenv("HROBOT_USER"), os.Getenv("ROBOT_USER")), cmp.Or(os.Getenv("HROBOT_PASS"), os.Getenv("ROBOT_PASSWORD")))
}

// Servers lists the account's dedicated servers.
func (c *Client) Servers(ctx context.Context) ([]Server, error) {
	return listServers(func(into any) error { return c.get(ctx, "/server", into) })
}

// Poll is Servers in exactly one request, over a transport, for a caller who keeps to Robot's limits itself.
func (c *Client) Poll(ctx context.Context, transport http.RoundTripper) ([]Server, error) {
	over := New(c.endpoint, c.user, c.password)
	over.http.Transport = transport
	return listServers(func(into any) error {
		body, err := over.fetch(ctx, "/server")
		if err != nil {
			return err
		}
		return c.decode(body, into)
	})
}

func listServers(get func(into any) error) ([]Server, error) {
	var wrapped []struct{ Server Server }
	if err := get(&wrapped); hasCode(err, "SERVER_NOT_FOUND") {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	servers := make([]Server, len(wrapped))
	for i, entry := range wrapped {
		servers[i] = entry.Server
	}
	return servers, nil
}

// VSwitch returns one vSwitch, with its servers.
func (c *Client) VSwitch(ctx context.Context, id int) (vSwitch VSwitch, err error) {
	if err = c.get(ctx, "/vswitch/"+strconv.Itoa(id), &vSwitch); hasCode(err, "NOT_FOUND") {
		err = fmt.Errorf("Robot has no vSwitch %d; give the ID that its page there shows, which is not its VLAN", id)
	}
	return vSwitch, err
}

// refusal is an error in Robot's own form.
type refusal struct {
	Code, Message string
	Most          int `json:"max_request"`
	Interval      int
}

func (r *refusal) Error() string {
	if r.Code == codeRateLimit {
		return fmt.Sprintf("Robot allows %d such requests in %s, and the account has used them; try again later", r.Most, time.Duration(r.Interval)*time.Second)
	}
	return fmt.Sprintf("Robot says: %s (%s)", r.Message, r.Code)
}

// IsRateLimit reports whether the account has used up its requests.
func IsRateLimit(err error) bool { return hasCode(err, codeRateLimit) }

const codeRateLimit = "RATE_LIMIT_EXCEEDED"

func hasCode(err error, code string) bool {
	r, ok := errors.AsType[*refusal](err)
	return ok && r.Code == code
}

func (c *Client) get(ctx context.Context, path string, into any) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.user == "" || c.password == "":
		return ErrNoLogin
	case c.rejected:
		return ErrLoginFailed
	}
	a, asked := c.answers[path]
	if !asked {
		a.err = plan.Retry(ctx, nil, "Robot", func(ctx context.Context) (err error) {
			a.body, err = c.fetch(ctx, path)
			return err
		})
		if c.rejected = errors.Is(a.err, ErrLoginFailed); ctx.Err() == nil {
			c.answers[path] = a
		}
	}
	if a.err != nil {
		return a.err
	}
	return c.decode(a.body, into)
}

func (c *Client) decode(body []byte, into any) error {
	if err := json.Unmarshal(body, into); err != nil {
		return fmt.Errorf("%s does not answer as Robot does: %w; check HROBOT_ENDPOINT", c.endpoint, err)
	}
	return nil
}

// fetch marks as Transient only an answer that shows the login to be no fault. One that is lost may have been a refusal.
func (c *Client) fetch(ctx context.Context, path string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.endpoint+path, http.NoBody)
	if err != nil {
		return nil, fmt.Errorf("HROBOT_ENDPOINT: %w", err)
	}
	request.SetBasicAuth(c.user, c.password)
	response, err := c.http.Do(request)
	if err != nil {
		return nil, fmt.Errorf("Robot does not answer: %w; after three failed logins it blocks an address for 10 minutes", err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, 32<<20))
	switch response.StatusCode {
	case http.StatusUnauthorized:
		return nil, ErrLoginFailed
	case http.StatusOK:
		return body, plan.Transient(err)
	}
	reply := struct{ Error *refusal }{}
	if err = fmt.Errorf("Robot answers %s", response.Status); json.Unmarshal(body, &reply) == nil && reply.Error != nil {
		err = reply.Error
	}
	if response.StatusCode >= http.StatusInternalServerError {
		return nil, plan.TransientFor(err, 20*time.Second)
	}
	return nil, err
}
