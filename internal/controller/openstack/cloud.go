package openstack

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"path"
	"slices"
	"sync"
	"time"

	"github.com/gophercloud/gophercloud/v2"

	"github.com/slipway/slipway/internal/cloud/openstack/auth"
	"github.com/slipway/slipway/internal/cloud/openstack/rest"
	"github.com/slipway/slipway/internal/controller"
)

const (
	// A refused password is tried seldom, since Keystone locks an account after some failures.
	refusalPause, failurePause = 5 * time.Minute, 5 * time.Second
	pageSize                   = 1000
)

type cloud struct {
	*config
	cluster controller.Cluster

	signingIn controller.Lock
	session   *auth.Session
	failure   error
	retryAt   time.Time

	servers controller.Catalog[server]
	ports   controller.Catalog[port]
	// shared keeps apart the Services of one load balancer. securing and routing guard the one group and the one router.
	shared            controller.Locks[string]
	securing, routing controller.Lock
	// verified holds, by a pool's ID, what it had and what was wanted when its members were last seen to be right.
	verified sync.Map
	// flavors holds names by ID.
	flavors sync.Map
}

func (c *config) Open(cluster controller.Cluster) controller.Cloud { return c.open(cluster) }

func (c *config) open(cluster controller.Cluster) *cloud {
	opened := &cloud{config: c, cluster: cluster}
	opened.servers.PageSize, opened.servers.List = pageSize, func(ctx context.Context) ([]server, error) { return list[server](ctx, opened, servers, nil) }
	opened.ports.PageSize, opened.ports.List = pageSize, func(ctx context.Context) ([]port, error) { return list[port](ctx, opened, ports, nil) }
	return opened
}

func (c *cloud) signIn(ctx context.Context) (*auth.Session, error) {
	defer c.signingIn.Hold()()
	if c.session != nil || time.Now().Before(c.retryAt) {
		return c.session, c.failure
	}
	if c.session, c.failure = auth.SignIn(ctx, c.credential); errors.Is(c.failure, auth.ErrRefused) {
		c.retryAt = time.Now().Add(refusalPause)
	} else if c.failure != nil && ctx.Err() == nil {
		c.retryAt = time.Now().Add(failurePause)
	}
	return c.session, c.failure
}

// with makes calls to a service. A session that Keystone has refused is given up, since it never signs in again.
func (c *cloud) with(ctx context.Context, service auth.Service, calls func(*gophercloud.ServiceClient, *auth.Session) error) error {
	session, err := c.signIn(ctx)
	if err != nil {
		return err
	}
	client, err := session.Client(service)
	if err != nil {
		return err
	}
	client.HTTPClient.Transport = c.cluster.Meter(string(service), session)
	if err = calls(client, session); errors.Is(err, auth.ErrRefused) {
		defer c.signingIn.Hold()()
		if c.session == session {
			c.session, c.failure, c.retryAt = nil, err, time.Now().Add(refusalPause)
		}
	}
	return err
}

// collection is a kind of thing in an API.
type collection struct {
	service auth.Service
	path    string
	// one is the key around a single thing, and noun what users call it.
	one, noun string
	// owned limits a list to the project, since an administrator sees those of all.
	owned bool
}

var (
	servers     = collection{auth.Compute, "servers", "server", "server", false}
	flavors     = collection{auth.Compute, "flavors", "flavor", "flavor", false}
	networkList = collection{auth.Network, "networks", "network", "network", false}
	subnets     = collection{auth.Network, "subnets", "subnet", "subnet", false}
	routers     = collection{auth.Network, "routers", "router", "router", false}
	ports       = collection{auth.Network, "ports", "port", "port", true}
	floatingIPs = collection{auth.Network, "floatingips", "floatingip", "floating IP", true}
	groups      = collection{auth.Network, "security-groups", "security_group", "security group", true}
	rules       = collection{auth.Network, "security-group-rules", "security_group_rule", "security group rule", true}
	balancers   = collection{auth.LoadBalancer, "lbaas/loadbalancers", "loadbalancer", "load balancer", true}
	// Deleting one of these deletes its parts too.
	wholeBalancers = collection{auth.LoadBalancer, balancers.path, balancers.one, balancers.noun, false}
	listeners      = collection{auth.LoadBalancer, "lbaas/listeners", "listener", "listener", true}
	pools          = collection{auth.LoadBalancer, "lbaas/pools", "pool", "pool", true}
	monitors       = collection{auth.LoadBalancer, "lbaas/healthmonitors", "healthmonitor", "health monitor", true}
)

func membersOf(poolID string) collection {
	return collection{auth.LoadBalancer, path.Join(pools.path, poolID, "members"), "member", "member", false}
}

// fields are the body of a request.
type fields = map[string]any

func list[T any](ctx context.Context, c *cloud, of collection, query url.Values) (items []T, err error) {
	err = c.with(ctx, of.service, func(client *gophercloud.ServiceClient, session *auth.Session) error {
		whole, at := url.Values{}, of.path
		if maps.Copy(whole, query); of.owned {
			whole.Set("project_id", session.ProjectID)
		}
		if of == servers {
			at += "/detail"
		}
		items, err = rest.List[T](ctx, client, at, of.one+"s", whole)
		return err
	})
	return items, err
}

var anySuccess = []int{http.StatusOK, http.StatusCreated, http.StatusAccepted, http.StatusNoContent}

// call sends one request about a collection, or with an ID about one of its things. It returns the thing in the reply, if there is one.
func call[T any](ctx context.Context, c *cloud, method string, of collection, id string, options gophercloud.RequestOpts) (thing T, err error) {
	var reply map[string]json.RawMessage
	if options.OkCodes = anySuccess; method == http.MethodGet || method == http.MethodPost {
		options.JSONResponse = &reply
	}
	err = c.with(ctx, of.service, func(client *gophercloud.ServiceClient, _ *auth.Session) error {
		address := client.ServiceURL(of.path)
		if id != "" {
			address += "/" + url.PathEscape(id)
		}
		if of == wholeBalancers {
			address += "?cascade=true"
		}
		_, err := client.Request(ctx, method, address, &options)
		return rest.Classify(err)
	})
	if err == nil && options.JSONResponse != nil && (len(reply[of.one]) == 0 || json.Unmarshal(reply[of.one], &thing) != nil) {
		err = fmt.Errorf("the reply holds no %s", of.noun)
	}
	return thing, err
}

func get[T any](ctx context.Context, c *cloud, of collection, id string) (T, error) {
	thing, err := call[T](ctx, c, http.MethodGet, of, id, gophercloud.RequestOpts{})
	if err != nil {
		err = fmt.Errorf("reading %s %s: %w", of.noun, id, err)
	}
	return thing, err
}

// first returns the first item that passes a test, or nil.
func first[T any](items []T, test func(T) bool) *T {
	if i := slices.IndexFunc(items, test); i >= 0 {
		return &items[i]
	}
	return nil
}

func those[T any](items []T, test func(T) bool) (found []T) {
	for _, item := range items {
		if test(item) {
			found = append(found, item)
		}
	}
	return found
}
