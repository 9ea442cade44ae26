//go:build linux

package instance

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/slipway/slipway/internal/awsapi"
	"github.com/slipway/slipway/internal/kubeapi"
	"github.com/slipway/slipway/internal/machine"
	"github.com/slipway/slipway/internal/node/addonsync"
	"github.com/slipway/slipway/internal/node/join"
	"github.com/slipway/slipway/internal/node/nodesync"
	"github.com/slipway/slipway/internal/node/system"
	"github.com/slipway/slipway/internal/nodeapi"
	"github.com/slipway/slipway/internal/nodeconfig"
	"github.com/slipway/slipway/internal/pull"
	"github.com/slipway/slipway/internal/spec"
)

func (a *agent) live(ctx context.Context) (live pull.Live, err error) {
	content, _, err := a.bucket.Get(ctx, a.boot.Folder.Key(pull.Current, pull.LiveName))
	if err == nil {
		err = json.Unmarshal(content, &live)
	}
	if err == nil && live.Format > pull.Format {
		err = fmt.Errorf("%s has format %d, and this agent knows up to %d; replace the instance", pull.LiveName, live.Format, pull.Format)
	}
	return live, err
}

// followBalancer keeps the load balancer's name in the API server's certificate. The cluster
// does not wait for it: nodes have their own way to the API.
func (a *agent) followBalancer(ctx context.Context) {
	const file = "api-balancer"
	a.mu.Lock()
	a.apiBalancer, _ = recall[string](file) // without it, the cloud is asked
	a.mu.Unlock()
	a.jobs.keep(ctx, job{name: "API load balancer", next: "run `slipway update cluster --yes` or `terraform apply`; " + nextRights, interval: time.Minute, work: func(ctx context.Context) error {
		live, err := a.live(ctx)
		if err != nil {
			return err
		}
		host, err := a.aws.BalancerHost(ctx, live.APIBalancer)
		if err != nil {
			return err
		}
		a.mu.Lock()
		defer a.mu.Unlock()
		if host != a.apiBalancer {
			a.apiBalancer = host
			a.reconfigure.raise()
		}
		return keep(file, host)
	}})
}

// serveCluster starts what a control-plane machine does for the others.
func (a *agent) serveCluster(ctx context.Context) error {
	api, err := client(nodeapi.AdminCertificate)
	if err != nil {
		return err
	}
	recipes := &recipes{read: a.object, byHash: map[string]nodeconfig.Recipe{a.boot.Recipe: a.recipe}}
	a.startIssuer(ctx, recipes)
	a.jobs.set(addonsJob, "", errUnderWay)
	a.jobs.keep(ctx, job{name: addonsJob, next: "see the API server's problems; else " + nextBucket, interval: 5 * time.Second, work: a.followAddons(api)})

	keeper := &nodesync.Keeper{ClusterID: a.boot.ClusterID, API: api, Cloud: a.aws, Bucket: a.bucket, Folder: a.boot.Folder, Labels: recipes.labels}
	const watch = "node list"
	a.jobs.keep(ctx, job{name: watch, next: "see the API server's problems", warning: true, interval: time.Second, work: func(ctx context.Context) error {
		return keeper.Watch(ctx, func() { a.jobs.set(watch, "", nil) })
	}})
	a.jobs.keep(ctx, job{name: "labelling and removing nodes", next: nextRights, warning: true, interval: 2 * time.Second, work: keeper.Sync})
	return nil
}

func (a *agent) startIssuer(ctx context.Context, recipes *recipes) {
	issuer := &join.Issuer{
		ClusterID: a.boot.ClusterID, Account: a.identity.Account, AWS: a.aws, Folder: a.boot.Folder, Keys: a.keys, Lifetime: a.lifetime(),
		Certificates: func(worker awsapi.Instance) []nodeapi.Certificate {
			return nodeconfig.WorkerCertificates(worker.ID, worker.Address)
		},
		OldestMinor: func(ctx context.Context) (int, error) {
			running, err := a.peers.runningRecipes()
			oldest := spec.Minor(a.recipe.Spec.KubernetesVersion)
			for _, hash := range running {
				recipe, err := recipes.get(ctx, pull.ControlPlane, hash)
				if err != nil {
					return 0, err
				}
				oldest = min(oldest, spec.Minor(recipe.Spec.KubernetesVersion))
			}
			return oldest, err
		},
		Serving: func() (*tls.Certificate, error) { return system.KeyPair(nodeapi.APIServerCertificate) },
	}
	const name = "certificate issuer"
	a.jobs.keep(ctx, job{name: name, next: nextLog, interval: time.Second, work: func(ctx context.Context) error {
		listener, err := net.Listen("tcp", netip.AddrPortFrom(a.machine.Address, nodeapi.PortIssuer).String())
		if err != nil {
			return err
		}
		a.jobs.set(name, "", nil)
		return issuer.Serve(ctx, listener)
	}})
}

const addonsJob = "add-ons"

// followAddons returns work that applies the add-ons when Live names others, and repairs them each minute.
func (a *agent) followAddons(api *kubeapi.Client) func(context.Context) error {
	var (
		hash, applied string
		addons        nodeapi.Addons
		last          time.Time
	)
	current := func(ctx context.Context) (nodeapi.Addons, error) {
		live, err := a.live(ctx)
		if err != nil || live.Addons == hash {
			return addons, err
		}
		var named nodeapi.Addons
		content, err := a.object(ctx, pull.ControlPlane, live.Addons)
		if err == nil {
			err = json.Unmarshal(content, &named)
		}
		if err == nil && named.Format > nodeapi.Format {
			err = fmt.Errorf("they have format %d, and this agent knows up to %d; replace the instance", named.Format, nodeapi.Format)
		}
		if err == nil {
			hash, addons = live.Addons, named
		}
		return addons, err
	}
	return func(ctx context.Context) error {
		limited, cancel := context.WithTimeout(ctx, time.Minute)
		defer cancel()
		if _, err := current(limited); err != nil || hash == applied && time.Since(last) < time.Minute {
			return err
		}
		err := addonsync.Follow(ctx, api, a.machine.Name, current)
		if errors.Is(err, addonsync.ErrNotMyTurn) {
			return nil
		} else if errors.Is(err, addonsync.ErrIncomplete) {
			applied, last = hash, time.Now().Add(addonsync.RetryPause-time.Minute)
			return nil
		} else if err == nil {
			applied, last = hash, time.Now()
		}
		return err
	}
}

// recipes reads those of other instances, each once.
type recipes struct {
	read   func(context.Context, pull.Area, string) ([]byte, error)
	mu     sync.Mutex
	byHash map[string]nodeconfig.Recipe
}

func (r *recipes) get(ctx context.Context, area pull.Area, hash string) (recipe nodeconfig.Recipe, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if recipe, known := r.byHash[hash]; known {
		return recipe, nil
	}
	if hash == "" {
		return recipe, errors.New("an instance lacks the tag " + pull.TagRecipe)
	}
	ctx, cancel := context.WithTimeout(ctx, 20*time.Second)
	defer cancel()
	content, err := r.read(ctx, area, hash)
	if err == nil {
		recipe, err = nodeconfig.ParseRecipe(content)
	}
	if err == nil {
		r.byHash[hash] = recipe
	}
	return recipe, err
}

// labels come from the instance's tags, which its own role cannot change.
func (r *recipes) labels(ctx context.Context, instance awsapi.Instance) (map[string]string, error) {
	area := pull.Workers
	if instance.Tags[pull.TagRole] == pull.RoleControlPlane {
		area = pull.ControlPlane
	}
	recipe, err := r.get(ctx, area, instance.Tags[pull.TagRecipe])
	labels := machine.Server{Group: recipe.Group}.Labels()
	maps.Copy(labels, recipe.Labels)
	return labels, err
}
