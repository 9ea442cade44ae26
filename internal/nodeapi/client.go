package nodeapi

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"sync/atomic"

	"github.com/slipway/slipway/internal/backup"
)

const origin = "http://agent"

// ErrSessionLost is wrapped by the errors of calls that got no answer from the agent.
var ErrSessionLost = errors.New("lost the connection to the agent")

// Client is the command line's end of a session with one agent.
type Client struct {
	conn  net.Conn
	http  *http.Client
	ended atomic.Bool
}

// NewClient speaks to `slipway-node session` over its standard input and output.
func NewClient(conn net.Conn) *Client {
	var used atomic.Bool
	c := &Client{conn: conn}
	transport := &http.Transport{
		Protocols:          Protocols(),
		HTTP2:              Pings(),
		MaxConnsPerHost:    1,
		DisableCompression: true,
		// A new connection would be a session without the lock.
		DialContext: func(context.Context, string, string) (net.Conn, error) {
			if used.Swap(true) {
				c.ended.Store(true)
				return nil, errors.New("the session has ended")
			}
			return conn, nil
		},
	}
	c.http = &http.Client{Transport: sessionTransport{transport}}
	return c
}

// Ended reports whether a call has found the session gone for good.
func (c *Client) Ended() bool { return c.ended.Load() }

type sessionTransport struct{ http.RoundTripper }

func (t sessionTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.RoundTripper.RoundTrip(request)
	if err != nil && request.Context().Err() == nil {
		err = fmt.Errorf("%w: %w", ErrSessionLost, err)
	}
	return response, err
}

// Close ends the session, which frees the machine's lock.
func (c *Client) Close() error { return c.conn.Close() }

// Kube returns a client and a base URL that lead to the machine's API server.
func (c *Client) Kube() (*http.Client, string) { return c.http, origin + KubePrefix }

// Etcd returns a client and a base URL that lead to the machine's member of etcd.
func (c *Client) Etcd() (*http.Client, string) { return c.http, origin + EtcdPrefix }

// Lock takes the machine's lock until the session ends, and returns whose machine
// it is. The identity is empty if no cluster has claimed it.
func (c *Client) Lock(ctx context.Context, holder string) (Identity, error) {
	return call[Identity](ctx, c, CallLock, holder)
}

// Claim marks the machine as a cluster's.
func (c *Client) Claim(ctx context.Context, claim Claim) error {
	return c.send(ctx, CallClaim, claim)
}

// Plan compares the machine with a config, and changes nothing.
func (c *Client) Plan(ctx context.Context, config Config) (Plan, error) {
	return call[Plan](ctx, c, CallPlan, config)
}

// InstallPrograms installs packages of the distribution.
func (c *Client) InstallPrograms(ctx context.Context, programs []Program) error {
	return c.send(ctx, CallPrograms, programs)
}

// SendAsset copies a file to the machine, which verifies and unpacks it.
func (c *Client) SendAsset(ctx context.Context, asset Asset, content io.Reader) error {
	return c.upload(ctx, CallAsset, asset, content)
}

// Download has the machine get a file from a server, and verify and unpack it.
func (c *Client) Download(ctx context.Context, download Download) error {
	return c.send(ctx, CallDownload, download)
}

// PublicKeys returns the public keys for some certificates.
func (c *Client) PublicKeys(ctx context.Context, request KeysRequest) (map[string][]byte, error) {
	return call[map[string][]byte](ctx, c, CallKeys, request)
}

// Apply makes the machine match a config. It starts services and does not wait for them.
func (c *Client) Apply(ctx context.Context, apply Apply) error {
	return c.send(ctx, CallApply, apply)
}

// Units returns the condition of services.
func (c *Client) Units(ctx context.Context, request UnitsRequest) ([]UnitStatus, error) {
	return call[[]UnitStatus](ctx, c, CallUnits, request)
}

// Log returns the lines of a service's log that best explain a failure.
func (c *Client) Log(ctx context.Context, unit string) ([]string, error) {
	return call[[]string](ctx, c, CallLog, unit)
}

// Conclude ends a trial. With revert, the machine gets back its old files and restarts what reads them.
func (c *Client) Conclude(ctx context.Context, revert bool) error {
	return c.send(ctx, CallConclude, revert)
}

// Stop stops services, and waits for them to end.
func (c *Client) Stop(ctx context.Context, units ...string) error {
	return c.send(ctx, CallStop, units)
}

// Certificates returns the machine's certificates in PEM form, by name.
func (c *Client) Certificates(ctx context.Context) (map[string]string, error) {
	return call[map[string]string](ctx, c, CallCertificates, struct{}{})
}

// Backups lists the backups that a control-plane machine can reach.
func (c *Client) Backups(ctx context.Context) (BackupList, error) {
	return call[BackupList](ctx, c, CallBackups, struct{}{})
}

// Backup has a control-plane machine take a backup, which it keeps until its next one of that kind.
func (c *Client) Backup(ctx context.Context, kind backup.Kind) (backup.ID, error) {
	return call[backup.ID](ctx, c, CallBackup, kind)
}

// FetchBackup reads a backup from the machine, or through it from the backup store.
func (c *Client) FetchBackup(ctx context.Context, id backup.ID) (io.ReadCloser, error) {
	body, err := json.Marshal(id)
	if err != nil {
		return nil, err
	}
	return c.open(ctx, CallFetchBackup, http.Header{}, bytes.NewReader(body))
}

// StageRestore turns a backup into data for etcd, beside the data in use.
func (c *Client) StageRestore(ctx context.Context, restore Restore, content io.Reader) error {
	return c.upload(ctx, CallStageRestore, restore, content)
}

// SwapEtcdData stops etcd and moves its data aside.
func (c *Client) SwapEtcdData(ctx context.Context, swap Swap) error {
	return c.send(ctx, CallSwapEtcdData, swap)
}

// MountVolume mounts etcd's volume, which it first formats if that is blank, and reports
// whether it holds a member's data. The error is Busy while the device is not there.
func (c *Client) MountVolume(ctx context.Context, volume EtcdVolume) (hasData bool, err error) {
	return call[bool](ctx, c, CallMountVolume, volume)
}

// Reset removes the cluster and the agent from the machine.
func (c *Client) Reset(ctx context.Context) (Reset, error) {
	return call[Reset](ctx, c, CallReset, struct{}{})
}

func call[Reply any](ctx context.Context, c *Client, name string, request any) (reply Reply, err error) {
	body, err := json.Marshal(request)
	if err != nil {
		return reply, err
	}
	answer, err := c.open(ctx, name, http.Header{}, bytes.NewReader(body))
	if err != nil {
		return reply, err
	}
	defer answer.Close()
	err = json.NewDecoder(answer).Decode(&reply)
	return reply, err
}

func (c *Client) send(ctx context.Context, name string, request any) error {
	_, err := call[struct{}](ctx, c, name, request)
	return err
}

func (c *Client) upload(ctx context.Context, name string, description any, content io.Reader) error {
	text, err := json.Marshal(description)
	if err != nil {
		return err
	}
	answer, err := c.open(ctx, name, http.Header{DescriptionHeader: {string(text)}}, content)
	if err != nil {
		return err
	}
	return answer.Close()
}

func (c *Client) open(ctx context.Context, name string, header http.Header, body io.Reader) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, origin+name, body)
	if err != nil {
		return nil, err
	}
	request.Header = header
	response, err := c.http.Do(request)
	if ctx.Err() != nil && err != nil {
		return nil, context.Cause(ctx)
	}
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		return nil, wrapped.Err
	}
	if err != nil {
		return nil, err
	}
	if response.StatusCode == http.StatusOK {
		return response.Body, nil
	}
	defer response.Body.Close()
	failure := &Error{}
	if json.NewDecoder(response.Body).Decode(failure) != nil {
		return nil, fmt.Errorf("the agent answered %s to %s; it may be of another version of Slipway", response.Status, name)
	}
	return nil, failure
}
