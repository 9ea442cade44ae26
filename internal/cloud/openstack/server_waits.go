package openstack

import (
	"context"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/slipway/slipway/internal/cloud/openstack/rest"
	"github.com/slipway/slipway/internal/plan"
)

// buildWatch lets all servers that are being built share one poll.
type buildWatch struct {
	mutex    sync.Mutex
	taken    time.Time
	building []Named
}

// lists reports whether Nova listed the server as being built a moment ago.
func (w *buildWatch) lists(ctx context.Context, c *cluster, id string) (bool, error) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if time.Since(w.taken) > 400*time.Millisecond {
		building, err := listNova[Named](ctx, c, "servers", "servers", url.Values{"status": {serverBuilding}})
		if err != nil {
			return false, err
		}
		w.taken, w.building = time.Now(), building
	}
	return slices.ContainsFunc(w.building, func(s Named) bool { return s.ID == id }), nil
}

// awaitBuild returns a server once it is built or has failed.
func (c *cluster) awaitBuild(ctx context.Context, o plan.Object, watch *buildWatch) (plan.Object, error) {
	err := c.await(ctx, "server "+o.Name+" to start", buildLimit, func(ctx context.Context) error {
		if listed, err := watch.lists(ctx, c, o.ID); err != nil {
			return err
		} else if listed {
			return notYet("Nova is building it")
		}
		server, err := c.refreshServer(ctx, &o)
		if err == nil && o.Pending {
			return server.doing()
		}
		return err
	})
	return o, err
}

// awaitHost returns a server once it has a host or has failed.
func (c *cluster) awaitHost(ctx context.Context, o plan.Object) (plan.Object, error) {
	err := c.await(ctx, "server "+o.Name+" to get a host", buildLimit, func(ctx context.Context) error {
		server, err := c.refreshServer(ctx, &o)
		if err == nil && o.Pending && server.HostID == "" {
			return server.doing()
		}
		return err
	})
	return o, err
}

func (c *cluster) refreshServer(ctx context.Context, o *plan.Object) (novaServer, error) {
	server, err := c.getServer(ctx, o.ID)
	if rest.IsGone(err) {
		return server, plan.ErrGone
	} else if err == nil {
		*o = server.object()
	}
	return server, err
}
