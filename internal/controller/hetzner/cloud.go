package hetzner

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strconv"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"
	"k8s.io/apimachinery/pkg/util/cache"

	"github.com/slipway/slipway/internal/cloud/hetzner/api"
	"github.com/slipway/slipway/internal/controller"
)

type cloud struct {
	*config
	cluster controller.Cluster
	api     *api.Client

	servers   controller.Catalog[server]
	networks  controller.Catalog[schema.Network]
	dedicated dedicatedList
	// refused holds the targets that Hetzner has lately refused.
	refused *cache.Expiring
	// routing keeps changes of the network apart, which Hetzner would refuse.
	routing controller.Lock
	// admitting guards the one firewall.
	admitting controller.Lock
}

func (c *config) Open(cluster controller.Cluster) controller.Cloud { return c.open(cluster) }

func (c *config) open(cluster controller.Cluster) *cloud {
	opened := &cloud{config: c, cluster: cluster, refused: cache.NewExpiring(), api: api.NewOver(c.endpoint, c.token, cluster.Meter("cloud", http.DefaultTransport), logged{})}
	opened.dedicated.config, opened.dedicated.cluster = c, cluster
	opened.servers.PageSize, opened.servers.List = api.PageSize, func(ctx context.Context) ([]server, error) { return api.List[server](ctx, opened.api, "servers", nil) }
	opened.networks.PageSize, opened.networks.List = api.PageSize, func(ctx context.Context) ([]schema.Network, error) {
		return api.List[schema.Network](ctx, opened.api, "networks", nil)
	}
	return opened
}

// logged hears of the client's waits.
type logged struct{}

func (logged) Detail(format string, args ...any) { slog.Debug(fmt.Sprintf(format, args...)) }
func (logged) Waiting(what string, seen error)   { slog.Info("waiting for "+what, "cause", seen) }
func (logged) Warn(format string, args ...any)   { slog.Warn(fmt.Sprintf(format, args...)) }

// document is the body of a request.
type document = map[string]any

func readOne[T any](ctx context.Context, c *cloud, kind string, id int64) (thing T, err error) {
	var reply map[string]json.RawMessage
	if err := c.api.Read(ctx, fmt.Sprint(kind, "s/", id), &reply); err != nil {
		return thing, err
	}
	return api.Field[T](reply, kind)
}

func byName(name string) url.Values { return url.Values{"name": {name}} }

// privateNetwork returns nil if there is none. In Slipway's clusters it is that of the cluster's servers.
func (c *cloud) privateNetwork(ctx context.Context) (*schema.Network, error) {
	wanted := c.network
	if wanted == "" && c.cluster.Managed {
		all, _, err := c.servers.Get(ctx, controller.Routine)
		if err != nil {
			return nil, err
		}
		if i := slices.IndexFunc(all, func(s server) bool {
			return s.Labels.Cluster == c.cluster.ID && s.Labels.Network != "" && len(s.Private) > 0
		}); i >= 0 {
			wanted = strconv.FormatInt(all[i].Private[0].Network, 10)
		}
	}
	if wanted == "" {
		return nil, nil
	}
	for _, freshness := range []controller.Freshness{controller.Routine, controller.Recent} {
		all, _, err := c.networks.Get(ctx, freshness)
		if err != nil {
			return nil, err
		}
		if i := slices.IndexFunc(all, func(n schema.Network) bool { return n.Name == wanted || strconv.FormatInt(n.ID, 10) == wanted }); i >= 0 {
			return &all[i], nil
		}
	}
	return nil, fmt.Errorf("the project has no network %q; correct %s, or the Secret's key network", wanted, keyNetwork)
}
