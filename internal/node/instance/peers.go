//go:build linux

package instance

import (
	"context"
	"errors"
	"maps"
	"net/netip"
	"sync"
	"time"

	"github.com/slipway/slipway/internal/awsapi"
	"github.com/slipway/slipway/internal/problem"
	"github.com/slipway/slipway/internal/pull"
)

const (
	// probeInterval is how often a machine sees whether the control plane's instances are there.
	probeInterval = 2 * time.Second
	// replacementLimit is how long a machine expects a successor for an instance that has gone.
	replacementLimit = 15 * time.Minute
	// routineInterval is how often the control plane asks EC2 with no reason. Workers never do.
	routineInterval = 15 * time.Second
)

var errNoControlPlane = problem.List{{
	Component: "control plane", Cause: "EC2 lists none of its instances", Next: "see the activity of the control plane's Auto Scaling groups",
}}

// peers follows the control plane's instances.
type peers struct {
	list    func(context.Context) ([]awsapi.Instance, error)
	answers func(context.Context, netip.Addr) bool
	store   func(map[string]netip.Addr) error
	changed func()

	mu sync.Mutex
	// known never becomes empty.
	known map[string]netip.Addr
	// recipes holds the sha256 of each running instance's recipe, once EC2 has answered.
	recipes map[string]string
	// expected is a reason to ask EC2 until that time.
	expected time.Time
	heard    map[string]bool

	// doubted is since when there has been a reason to ask, and failing since when EC2 has not answered.
	doubted, failing time.Time
	nextAsk          time.Time
	// wanted is how many instances there were before one went.
	wanted int
	err    error
}

func newPeers(clusterID string, aws *awsapi.Client, changed func()) *peers {
	const file = "control-plane"
	known, _ := recall[map[string]netip.Addr](file) // without it, EC2 is asked
	return &peers{
		known: known, changed: changed,
		list: func(ctx context.Context) ([]awsapi.Instance, error) {
			return aws.Instances(ctx, awsapi.Tags{pull.TagCluster: clusterID, pull.TagRole: pull.RoleControlPlane})
		},
		answers: func(ctx context.Context, address netip.Addr) bool {
			conn, err := dialIssuer(ctx, address)
			if err == nil {
				conn.Close()
			}
			return err == nil
		},
		store: func(known map[string]netip.Addr) error { return keep(file, known) },
	}
}

// addresses returns those of the instances, by ID.
func (p *peers) addresses() map[string]netip.Addr {
	p.mu.Lock()
	defer p.mu.Unlock()
	return maps.Clone(p.known)
}

func (p *peers) runningRecipes() (map[string]string, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.recipes) == 0 {
		return nil, errors.New("EC2 has not listed its instances yet")
	}
	return maps.Clone(p.recipes), nil
}

// hearOf takes a hint that an instance belongs to the control plane. Only EC2 can confirm it.
func (p *peers) hearOf(id string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if _, known := p.known[id]; !known && !p.heard[id] {
		if p.heard == nil {
			p.heard = map[string]bool{}
		}
		p.heard[id], p.expected = true, time.Now().Add(routineInterval)
	}
}

// follow asks EC2 if there is a reason and it is time. It returns the last failure to ask, while the reason lasts.
func (p *peers) follow(ctx context.Context, routinely bool) error {
	known := p.addresses()
	silent := p.probe(ctx, known)
	now := time.Now()
	p.mu.Lock()
	doubt := len(known) == 0 || len(silent) > 0 || now.Before(p.expected)
	p.mu.Unlock()
	if !doubt {
		p.doubted, p.wanted = time.Time{}, len(known)
	} else if p.doubted.IsZero() {
		// Not at once: every worker has this reason at the same moment.
		if p.doubted = now; p.err == nil && len(known) > 0 {
			p.nextAsk = now.Add(jittered(probeInterval))
		}
	}
	if !doubt && !routinely {
		return nil
	}
	if now.Before(p.nextAsk) {
		return p.err
	}

	listed, err := p.list(ctx)
	pause := routineInterval
	if p.err = err; err != nil {
		if p.failing.IsZero() {
			p.failing = now
		}
		pause = min(max(time.Since(p.failing)/2, probeInterval), 2*time.Minute)
	} else if p.failing, p.err = (time.Time{}), p.update(listed, silent); doubt {
		pause = backoff(p.doubted, probeInterval, 2*routineInterval)
	}
	if routinely && err == nil {
		pause = min(pause, routineInterval)
	}
	p.nextAsk = time.Now().Add(jittered(pause))
	return p.err
}

func (p *peers) probe(ctx context.Context, known map[string]netip.Addr) map[string]bool {
	var mu sync.Mutex
	var group sync.WaitGroup
	silent := map[string]bool{}
	for id, address := range known {
		group.Go(func() {
			if !p.answers(ctx, address) {
				mu.Lock()
				defer mu.Unlock()
				silent[id] = true
			}
		})
	}
	group.Wait()
	return silent
}

// update takes EC2's answer. That may lag, so an instance that it lacks stays for as long as it answers.
func (p *peers) update(listed []awsapi.Instance, silent map[string]bool) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	next, recipes := map[string]netip.Addr{}, map[string]string{}
	for id, address := range p.known {
		if !silent[id] {
			next[id] = address
		}
	}
	for _, instance := range listed {
		if instance.Ended() {
			delete(next, instance.ID)
		} else if instance.Address.IsValid() {
			// An address that has passed to a new instance answers for that one.
			maps.DeleteFunc(next, func(_ string, address netip.Addr) bool { return address == instance.Address })
			next[instance.ID], recipes[instance.ID] = instance.Address, instance.Tags[pull.TagRecipe]
		}
	}
	if len(recipes) > 0 {
		p.recipes = recipes
	}
	if len(next) == 0 {
		return nil
	}
	if !maps.Equal(next, p.known) {
		if p.wanted = max(p.wanted, len(p.known)); len(next) < p.wanted {
			p.expected = time.Now().Add(replacementLimit)
		} else {
			p.expected = time.Time{}
		}
		p.known = next
		p.changed()
	}
	return p.store(p.known)
}
