package hetzner

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"

	"github.com/slipway/slipway/internal/cloud"
	"github.com/slipway/slipway/internal/cloud/hetzner/api"
	"github.com/slipway/slipway/internal/cloud/placement"
	"github.com/slipway/slipway/internal/plan"
	"github.com/slipway/slipway/internal/wait"
)

// shutdownLimit is how long a system has to close etcd's volume, before it loses power with its deletion.
const shutdownLimit = time.Minute

// Retire shuts a server with a volume down, and deletes it. It can be repeated.
func (p *Provider) Retire(ctx context.Context, request cloud.Request, server cloud.Server, report plan.Reporter) error {
	c, err := p.open(request)
	if err != nil || server.ID == "" {
		return err
	}
	if err := c.checkSuccessor(ctx, server.Name); err != nil {
		return fmt.Errorf("server %s (%s) stays, since no server could take its place: %w", server.Name, server.ID, err)
	}
	if err := plan.Retry(ctx, report, "the deletion of server "+server.Name, func(ctx context.Context) error { return c.retire(ctx, server) }); err != nil {
		return fmt.Errorf("retiring server %s (%s): %w", server.Name, server.ID, err)
	}
	plan.OrSilent(report).Detail("Deleted server %s (%s)", server.Name, server.ID)
	return nil
}

// checkSuccessor finds what no survey minds while the server exists, such as a type that is sold out.
func (c *cluster) checkSuccessor(ctx context.Context, name string) error {
	d := &design{Request: c.Request, spec: c.Config.Cluster.Spec, facts: &Facts{}, places: placement.Places(c.Config, c.Surge)}
	place, placed := d.place(name)
	if !placed {
		return nil
	}
	var err error
	if d.facts.Catalog, err = c.recentCatalog(ctx); err != nil {
		return err
	}
	d.facts.Locations = []schema.Location{{Name: place.Zone}}
	if d.chooseForServer(place); len(d.faults) > 0 {
		return errors.New(strings.Join(d.faults, "\n"))
	}
	return nil
}

// recentCatalog lets the servers of one batch share a reading.
func (c *cluster) recentCatalog(ctx context.Context) (*Catalog, error) {
	c.retiring.Lock()
	defer c.retiring.Unlock()
	if last := c.retiring.catalog; last != nil && time.Since(last.read) < 2*time.Second {
		return last, nil
	}
	catalog, err := c.readCatalog(ctx)
	if err == nil {
		c.retiring.catalog = catalog
	}
	return catalog, err
}

func (c *cluster) retire(ctx context.Context, old cloud.Server) error {
	all := c.servers()
	o, err := all.get(ctx, old.ID)
	switch server := bodyOf[schema.Server](o); {
	case api.Is(err, api.NotFound):
		return nil
	case err != nil:
		return err
	case server.Labels[labelCluster] != c.ClusterID:
		return errors.New("its labels do not have this cluster's ID, so Slipway leaves it alone")
	case server.Protection.Delete:
		return errors.New("it is protected against deletion; if it may go, turn its protection off in the console")
	case old.EtcdVolume != nil && server.Status != statusOff:
		if err := c.shutDown(ctx, o); err != nil {
			return err
		}
	}
	return all.delete(ctx, o)
}

// shutDown does not fail for a system that ignores the request: etcd survives a loss of power too.
func (c *cluster) shutDown(ctx context.Context, o plan.Object) error {
	all := c.servers()
	if err := all.act(ctx, o, "shutdown", nil); err != nil {
		return err
	}
	_ = wait.Until(ctx, wait.Condition{What: o.String() + " to shut down", Limit: shutdownLimit, Pause: 2 * time.Second, Report: c.report.Waiting, Check: func(ctx context.Context) error {
		fresh, err := all.get(ctx, o.ID)
		if err == nil && fresh.Fields.Bool(serverOn) {
			return errors.New("it is still on")
		}
		return nil
	}})
	return context.Cause(ctx)
}
