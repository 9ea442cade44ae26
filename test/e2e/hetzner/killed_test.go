//go:build e2e && linux

package hetzner

import (
	"math/rand/v2"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	h "github.com/slipway/slipway/test/e2e/harness"
	"github.com/slipway/slipway/test/lab/hetznerfake"
)

// TestKilledUpdatesBuildOneCluster kills the real command after random writes, on a cloud that misbehaves.
func TestKilledUpdatesBuildOneCluster(t *testing.T) {
	h.OnlyInFull(t)
	c := newLive(t, "killed.k8s.local")
	c.Slipway(t, c.creation("--node-count=2")...).OK(t)
	seed := uint64(time.Now().UnixNano())
	t.Logf("seed %d", seed)
	random := rand.New(rand.NewPCG(seed, 0))
	behave(t, hetznerfake.Options{
		PageSize: 2,
		Faults:   hetznerfake.Faults{Seed: seed, TooMany: 0.03, ServerError: 0.05, Locked: 0.05, LostReply: 0.15, FailedAction: 0.1},
	})

	killedRuns := func(command string) {
		for range 6 {
			fatal := len(writesAmong(requests(t))) + 1 + random.IntN(4)
			run, ended := c.Start(t, "", "slipway", command, "cluster", "--name", c.Name, "--yes"), make(chan h.Result, 1)
			go func() { ended <- run.Wait() }()
			for len(writesAmong(requests(t))) < fatal {
				select {
				case result := <-ended:
					result.OK(t)
					return
				case <-time.After(2 * time.Millisecond):
				}
			}
			if result := run.Signal(t, syscall.SIGKILL).Wait(); result.Status == 0 {
				return
			}
		}
		c.Do(t, command, "cluster", "--yes").OK(t)
	}
	killedRuns("update")
	c.Validate(t, "--probe")
	c.nodesMatchServers(t)
	want := map[string]int{
		"server": 3, "primary_ip": 3, "volume": 1, "network": 1, "load_balancer": 1, "ssh_key": 1, "firewall": 2, "placement_group": 2,
	}
	h.Equal(t, "difference in what there is", cmp.Diff(want, takeInventory(t).kinds(c.before)), "")
	killedRuns("delete")
	takeInventory(t).sameAs(t, c.before)
}
