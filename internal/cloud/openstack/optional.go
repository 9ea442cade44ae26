package openstack

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"slices"
	"time"

	"github.com/gophercloud/gophercloud/v2"

	"github.com/slipway/slipway/internal/cloud/openstack/auth"
	"github.com/slipway/slipway/internal/cloud/openstack/rest"
	"github.com/slipway/slipway/internal/plan"
)

// unneededLimit is how long a survey tries a service that the spec does not need.
const unneededLimit = 10 * time.Second

// optionalKinds are the kinds of each service that a cluster can do without.
var optionalKinds = map[auth.Service][]string{
	auth.LoadBalancer: {kindBalancer, kindListener, kindPool, kindMonitor},
	auth.DNS:          {kindRecord},
}

// listOptional lists a collection of a service that the cloud may lack. One that the spec
// does not need is listed only for leftovers, so it is noted in c.unlisted and passed over
// if this user may not use it, or if it is down during a survey: it must not stop a repair.
func listOptional[T any](ctx context.Context, c *cluster, service *gophercloud.ServiceClient, needed bool, collection string, query url.Values) (items []T, err error) {
	if service == nil {
		return nil, nil
	}
	if _, passedOver := c.unlisted.Load(auth.Service(service.Type)); passedOver {
		return nil, nil
	}
	call := func(ctx context.Context) (err error) {
		items, err = rest.List[T](ctx, service, collection, path.Base(collection), query)
		return err
	}
	lenient := c.surveying && !needed
	if lenient {
		brief, cancel := context.WithTimeout(ctx, unneededLimit)
		defer cancel()
		err = c.retry(brief, "the service "+service.Type, call)
	} else {
		err = call(ctx)
	}
	switch denied := rest.HasStatus(err, http.StatusForbidden); {
	case denied && needed:
		return nil, fmt.Errorf("%w; ask the cloud's operator for a role that may use the service %s", err, service.Type)
	case denied || lenient && err != nil && ctx.Err() == nil:
		c.unlisted.Store(auth.Service(service.Type), err)
		return nil, nil
	}
	return items, err
}

// noteUnlisted records the services that a survey passed over, and forgets the part that it saw of them.
func (c *cluster) noteUnlisted(facts *Facts) {
	facts.Network.Unlisted = map[auth.Service]error{}
	for service, kinds := range optionalKinds {
		if cause, passedOver := c.unlisted.Load(service); passedOver {
			facts.Network.Unlisted[service], _ = cause.(error)
			facts.Objects = slices.DeleteFunc(facts.Objects, func(o plan.Object) bool { return slices.Contains(kinds, o.Kind) })
		}
	}
}

// keepUnlisted leaves alone what a balancer that could not be listed may still stand on.
func (d *design) keepUnlisted() {
	for _, service := range []auth.Service{auth.LoadBalancer, auth.DNS} {
		cause := d.facts.Network.Unlisted[service]
		if cause != nil && !rest.HasStatus(cause, http.StatusForbidden) {
			d.warn("the service %s does not answer; the spec does not need it, and anything that the cluster still has there stays until it does: %v", service, cause)
		}
		if cause != nil && service == auth.LoadBalancer {
			d.keep(kindVIP, apiKey)
			d.keep(kindFloatingIP, apiKey)
		}
	}
}
