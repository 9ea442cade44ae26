//go:build e2e && linux

package openstack

import (
	"math/rand/v2"
	"net/http"
	"os"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	h "github.com/slipway/slipway/test/e2e/harness"
	"github.com/slipway/slipway/test/lab/apiproxy"
)

// TestKilledUpdatesBuildOneCluster kills the real command at random requests, on a cloud that misbehaves.
func TestKilledUpdatesBuildOneCluster(t *testing.T) {
	h.OnlyInFull(t)
	c := newLive(t, "killed.k8s.local")
	empty := c.snapshot(t)
	seed := uint64(time.Now().UnixNano())
	t.Logf("seed %d", seed)
	random := rand.New(rand.NewPCG(seed, 0))
	options := apiproxy.Options{
		Host: os.Getenv("LAB_GATEWAY"), TLS: true, PageSize: 3,
		Faults: apiproxy.Faults{Seed: seed, Conflict: 0.03, TooMany: 0.03, ServerError: 0.03, LostReply: 0.1},
	}
	var front *apiproxy.Front
	c.operator, front = c.behind(t, options)
	c.Slipway(t, c.creation("--node-count=1", "--api-loadbalancer-type", "public", "--topology", "private", "--bastion")...).OK(t)

	killedRuns := func(command string) {
		for range 6 {
			var writes atomic.Int64
			fatal, reached := 1+random.Int64N(12), make(chan struct{})
			options.Faults.Seed++
			options.Hook = func(r apiproxy.Request) apiproxy.Action {
				if r.Method != http.MethodGet && r.Service != apiproxy.ObjectStore && r.Service != apiproxy.Identity && writes.Add(1) == fatal {
					close(reached)
				}
				return apiproxy.Action{}
			}
			front.Set(options)
			run, ended := c.Start(t, "", "slipway", command, "cluster", "--name", c.name, "--yes"), make(chan h.Result, 1)
			go func() { ended <- run.Wait() }()
			select {
			case <-reached:
				run.Signal(t, syscall.SIGKILL).Wait()
			case result := <-ended:
				result.OK(t)
				return
			}
		}
		options.Hook = nil
		front.Set(options)
		c.run(t, command, "cluster", "--yes").OK(t)
	}
	killedRuns("update")
	c.cluster().Validate(t, "--probe")
	c.snapshot(t).noDuplicates(t)
	c.nodesMatchServers(t)
	killedRuns("delete")
	c.snapshot(t).sameAs(t, empty)
}
