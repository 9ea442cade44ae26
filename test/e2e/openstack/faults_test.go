//go:build e2e && linux

package openstack

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/slipway/slipway/internal/cloud"
	"github.com/slipway/slipway/internal/spec"
	h "github.com/slipway/slipway/test/e2e/harness"
	"github.com/slipway/slipway/test/lab/apiproxy"
)

func TestNoVolumeIsCreatedOnAFailedLookUp(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	isCreate := func(r apiproxy.Request) bool {
		return r.Method == http.MethodPost && strings.HasSuffix(r.Path, "/volumes")
	}
	// Lists fail at first, and again once the reply to the creation is lost.
	var failuresLeft, creations atomic.Int32
	failuresLeft.Store(6)
	f.front.Set(apiproxy.Options{Hook: func(r apiproxy.Request) apiproxy.Action {
		switch {
		case strings.HasSuffix(r.Path, "/volumes/detail") && failuresLeft.Add(-1) >= 0:
			return apiproxy.Action{Status: http.StatusServiceUnavailable}
		case isCreate(r):
			if creations.Add(1); failuresLeft.Swap(3) > 0 {
				t.Error("a volume was created before any list had succeeded")
			}
			return apiproxy.Action{LoseReply: true}
		}
		return apiproxy.Action{}
	}})
	server := serverIn(t, f.update(t), "cp-1")
	h.Equal(t, "the requests to create", creations.Load(), 1)
	h.Equal(t, "the volumes", sortedTexts(listAll(t, f.Cinder, "volumes", "volumes"), "id"), server.EtcdVolume.ID)
}

// FAULT_SEED picks other faults and kills than the usual ones.
func TestBuildConvergesThroughFaultsAndKills(t *testing.T) {
	t.Parallel()
	h.OnlyInFull(t)
	seeds := []uint64{1}
	if seed, err := strconv.ParseUint(os.Getenv("FAULT_SEED"), 10, 64); err == nil {
		seeds = []uint64{seed}
	} else if h.Full() {
		seeds = append(seeds, 2)
	}
	for _, seed := range seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			convergeThroughFaults(t, seed)
		})
	}
}

func convergeThroughFaults(t *testing.T, seed uint64) {
	f := newFleet(t)
	before := f.snapshot(t)
	f.spec().API.LoadBalancer = &spec.APILoadBalancer{}
	f.spec().SSHAccess, f.spec().KubernetesAPIAccess = []string{"192.0.2.0/24"}, []string{"192.0.2.0/24"}
	f.addGroup("nodes", spec.GroupNode, 2)
	f.annotate("nodes", "osVolumeBoot", "true")
	f.addGroup("bastions", spec.GroupBastion, 1)
	s := &storm{fleet: f, random: rand.New(rand.NewPCG(seed, 0))}

	var built *cloud.Survey
	update := func(ctx context.Context, provider cloud.Provider) (err error) {
		built, err = f.tryUpdate(ctx, provider)
		return err
	}
	s.weather(t, "build", 8, update)
	whole := f.checkWhole(t)

	old := serverIn(t, built, "cp-1")
	s.weather(t, "retire", 1, func(ctx context.Context, provider cloud.Provider) error {
		return provider.Retire(ctx, f.request(), old, nil)
	})
	s.weather(t, "refill", 1, update)
	h.Equal(t, "what the project has", f.checkWhole(t), whole)
	if now := serverIn(t, built, "cp-1"); now.ID == old.ID || now.Address != old.Address || now.EtcdVolume.ID != old.EtcdVolume.ID {
		t.Errorf("%+v replaced %+v", now, old)
	}

	s.weather(t, "destroy", 6, func(ctx context.Context, provider cloud.Provider) error {
		_, err := provider.Destroy(ctx, f.request(), nil)
		return err
	})
	f.snapshot(t).sameAs(t, before)
	if s.kills < 4 || s.faults < 20 {
		t.Errorf("%d kills and %d faults prove little", s.kills, s.faults)
	}
}

// checkWhole returns how much of each kind there is.
func (f *fleet) checkWhole(t *testing.T) string {
	t.Helper()
	for _, server := range f.updateWritesNothing(t).Servers {
		h.Equal(t, server.Name, string(server.State)+outdatedFields(server), string(cloud.Running))
	}
	// The front has just seen that update. The sign-in came before it.
	if requests := f.front.CloudRequests(); len(requests)+1 > 40 {
		t.Errorf("an update with nothing to do made %d requests: %v", len(requests)+1, requests)
	} else {
		t.Logf("an update with nothing to do made %d requests", len(requests)+1)
	}
	now := f.snapshot(t)
	now.noDuplicates(t)
	h.Equal(t, "the volumes", sortedTexts(now["volumes"], "status"), "in-use in-use in-use")
	for kind, want := range map[string]int{
		"networks": 1, "subnets": 1, "routers": 1, "floatingips": 2, "servers": 4, "server_groups": 3, "keypairs": 1,
		"loadbalancers": 1, "listeners": 1, "pools": 1, "members": 1, "healthmonitors": 1,
	} {
		h.Equal(t, "the number of "+kind, len(now[kind]), want)
	}
	return now.counts()
}

// storm makes the cloud faulty, and kills runs.
type storm struct {
	*fleet
	random        *rand.Rand
	kills, faults int
}

// weather repeats a run until it ends by itself, which must be in success. Each is killed at one of its first
// writes, before or after the cloud has acted. The next starts at once, while the cloud may still be at work.
func (s *storm) weather(t *testing.T, what string, mostWrites int, run func(context.Context, cloud.Provider) error) {
	t.Helper()
	defer s.front.Set(apiproxy.Options{})
	for attempt := range 40 {
		provider := s.provider(t)
		ctx, kill := context.WithCancel(t.Context())
		var writesLeft atomic.Int32
		writesLeft.Store(int32(1 + s.random.IntN(mostWrites+2*attempt)))
		afterwards := s.random.IntN(2) == 0
		s.front.Set(apiproxy.Options{
			PageSize: 3,
			Faults:   apiproxy.Faults{Seed: s.random.Uint64(), Conflict: 0.08, TooMany: 0.02, ServerError: 0.04, LostReply: 0.15},
			Hook: func(r apiproxy.Request) apiproxy.Action {
				if r.IsWrite() && writesLeft.Add(-1) == 0 {
					if afterwards {
						return apiproxy.Action{After: kill}
					}
					kill()
				}
				return apiproxy.Action{}
			},
		})
		err := run(ctx, provider)
		killed := ctx.Err() != nil
		kill()
		if killed {
			s.kills++
			continue
		}
		if err != nil {
			t.Fatalf("%s, run %d: %v", what, attempt+1, err)
		}
		s.front.Settle()
		for _, r := range s.front.Requests() {
			if r.Injected {
				s.faults++
			}
		}
		t.Logf("%s took %d runs; %d faults so far", what, attempt+1, s.faults)
		return
	}
	t.Fatalf("%s never ended", what)
}
