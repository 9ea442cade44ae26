//go:build linux

// Package daemon is the part of the agent that stays running.
//
// Within Slipway it may import nodeapi, kubeapi, pki, wait and the packages beside it.
package daemon

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/slipway/slipway/internal/kubeapi"
	"github.com/slipway/slipway/internal/node/addonsync"
	"github.com/slipway/slipway/internal/node/podnet"
	"github.com/slipway/slipway/internal/node/renewal"
	"github.com/slipway/slipway/internal/node/system"
	"github.com/slipway/slipway/internal/node/upkeep"
	"github.com/slipway/slipway/internal/node/vlan"
	"github.com/slipway/slipway/internal/nodeapi"
	"github.com/slipway/slipway/internal/pki"
	"github.com/slipway/slipway/internal/wait"
)

// repairInterval is how long rules and routes that something removed stay missing.
const repairInterval = 10 * time.Second

// Run keeps the firewall, the pod network, the add-ons, the certificates and the backups
// until the context ends. The last two are no part of its health: validate looks at their results.
func Run(ctx context.Context) error {
	var config nodeapi.AgentConfig
	if err := system.ReadJSON(nodeapi.AgentConfigPath, &config); err != nil {
		return err
	}
	listener, err := net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", nodeapi.PortAgentHealth))
	if err != nil {
		return err
	}
	jobs := &jobs{problems: map[string]error{}}
	jobs.start(ctx, "firewall", repairInterval, nil, bounded(podnet.KeepFirewall))
	if config.VLAN {
		jobs.start(ctx, "vSwitch", repairInterval, nil, func(context.Context) error { return vlan.Keep() })
	}
	if config.PodCIDR.IsValid() {
		network, err := newNetwork(config)
		if err != nil {
			return err
		}
		jobs.startWatch(ctx, network)
		jobs.start(ctx, "pod network", repairInterval, network.changed, bounded(network.sync))
	}
	if config.ControlPlane && !config.Pull {
		if err := jobs.startAddons(ctx, config.Name); err != nil {
			return err
		}
		jobs.startIssuer(ctx, config)
	}
	if config.ControlPlane {
		go upkeep.KeepBackups(ctx)
	}
	if config.Etcd {
		go upkeep.KeepDefragmented(ctx)
	}
	if config.Metrics {
		jobs.startMetrics(ctx, config)
	}
	go renewal.Keep(ctx, config)

	server := &http.Server{Handler: jobs, ReadHeaderTimeout: 5 * time.Second}
	defer context.AfterFunc(ctx, func() { server.Close() })()
	if err := server.Serve(listener); ctx.Err() == nil {
		return err
	}
	return nil
}

func client(certificate string) (*kubeapi.Client, error) {
	transport, err := system.Transport(pki.KubernetesCA, certificate)
	if err != nil {
		return nil, err
	}
	return kubeapi.New(&http.Client{Transport: transport}, system.LocalURL(nodeapi.PortBalancer)), nil
}

func bounded(work func(context.Context) error) func(context.Context) error {
	return func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
		defer cancel()
		return work(ctx)
	}
}

// jobs runs the daemon's loops, and serves their last errors as its health.
type jobs struct {
	mu       sync.Mutex
	problems map[string]error
}

// start repeats work at each interval and each wake-up, and sooner after a failure.
func (j *jobs) start(ctx context.Context, name string, interval time.Duration, wake <-chan struct{}, work func(context.Context) error) {
	j.set(name, errors.New("starting"))
	go func() {
		for good := time.Now(); ctx.Err() == nil; {
			began := time.Now()
			err := work(ctx)
			j.set(name, err)
			if err == nil || time.Since(began) > time.Minute {
				good = time.Now()
			}
			pause := interval
			if err != nil {
				pause = min(max(time.Since(good)/30, 100*time.Millisecond), 5*time.Second)
			}
			select {
			case <-ctx.Done():
			case <-wake:
			case <-time.After(pause):
			}
		}
	}()
}

func (j *jobs) set(name string, err error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if previous, known := j.problems[name]; known && fmt.Sprint(previous) != fmt.Sprint(err) {
		if err != nil {
			slog.Error(name, "error", err)
		} else {
			slog.Info(name + " works")
		}
	}
	j.problems[name] = err
}

func (j *jobs) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	j.mu.Lock()
	var failed []string
	for _, name := range slices.Sorted(maps.Keys(j.problems)) {
		if err := j.problems[name]; err != nil {
			failed = append(failed, name+": "+err.Error())
		}
	}
	j.mu.Unlock()
	if len(failed) > 0 {
		http.Error(w, strings.Join(failed, "; "), http.StatusServiceUnavailable)
	}
}

func (j *jobs) startWatch(ctx context.Context, network *network) {
	const name = "node list"
	j.start(ctx, name, time.Second, nil, func(ctx context.Context) error {
		err := network.watch(ctx, func() { j.set(name, nil) })
		if err != nil {
			// All nodes are refused together, by a server that is busy starting.
			j.set(name, err)
			wait.Sleep(ctx, rand.N(600*time.Millisecond))
		}
		return err
	})
}

func (j *jobs) startIssuer(ctx context.Context, config nodeapi.AgentConfig) {
	const name = "certificate issuer"
	j.start(ctx, name, time.Second, nil, func(ctx context.Context) error {
		address := config.Address
		if config.WireGuard != nil && config.WireGuard.PublicAddress.IsValid() {
			// Some workers call the public address. The firewall admits the cluster alone at either.
			address = netip.IPv4Unspecified()
		}
		listener, err := net.Listen("tcp4", netip.AddrPortFrom(address, nodeapi.PortIssuer).String())
		if err != nil {
			return err
		}
		j.set(name, nil)
		return renewal.Serve(ctx, listener)
	})
}

func (j *jobs) startAddons(ctx context.Context, agent string) error {
	var addons nodeapi.Addons
	if err := system.ReadJSON(nodeapi.AddonsPath, &addons); err != nil {
		return err
	}
	api, err := client(nodeapi.AdminCertificate)
	if err != nil {
		return err
	}
	j.start(ctx, "add-ons", time.Minute, nil, func(ctx context.Context) error {
		for {
			err := addonsync.Sync(ctx, api, agent, addons)
			pause := 5 * time.Second
			if errors.Is(err, addonsync.ErrIncomplete) {
				pause = addonsync.RetryPause
			} else if !errors.Is(err, addonsync.ErrNotMyTurn) {
				return err
			}
			j.set("add-ons", nil)
			if !wait.Sleep(ctx, pause) {
				return nil
			}
		}
	})
	return nil
}
