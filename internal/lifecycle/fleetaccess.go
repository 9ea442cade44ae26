package lifecycle

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/slipway/slipway/internal/cloud"
)

// fleetServer returns the API's address for a kubeconfig that has current. It does not wait
// for the API, which may be yet to boot. Its error wraps cloud.ErrNotBuilt if there is no address.
func (r *run) fleetServer(ctx context.Context, current string) (apiServer, error) {
	host := r.begunConfig().APIRecord()
	if host == "" && r.entry.Status.Started {
		endpoint, err := r.fleetEndpoint(ctx)
		if err != nil {
			return apiServer{}, err
		}
		host = strings.TrimSuffix(endpoint, ":443")
	}
	if host == "" {
		return apiServer{}, cloud.ErrNotBuilt
	}
	server := apiServer{url: "https://" + host}
	if current != "" && current != server.url && current != r.standInServer().url {
		// A tunnel that the user set up.
		ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
		defer cancel()
		if own := (apiServer{url: current, name: "kubernetes"}); r.isReady(ctx, own) {
			return own, nil
		}
	}
	return server, nil
}

// standInServer is what kOps writes while the API has no address.
func (r *run) standInServer() apiServer { return apiServer{url: "https://api." + r.name} }

// chooseFleetServer is chooseServer on AWS.
func (r *run) chooseFleetServer(ctx context.Context, current string, options KubeconfigOptions) (apiServer, error) {
	if options.Internal {
		r.Display.Warn("--internal has no effect on AWS, where the control plane's addresses change; the kubeconfig names the load balancer")
	}
	server, err := r.fleetServer(ctx, current)
	if !errors.Is(err, cloud.ErrNotBuilt) || options.onlyIfBuilt {
		return server, err
	}
	r.Display.Warn("the API of cluster %s has no address yet, so kubectl will not reach it; after %s, run this command again", r.name, r.buildCommand())
	return r.standInServer(), nil
}
