//go:build e2e && linux

package hetzner

import (
	"os"
	"testing"

	h "github.com/slipway/slipway/test/e2e/harness"
)

// TestSSHHostsWithPublicAddresses uses no cloud, but only this lab has machines with such addresses.
func TestSSHHostsWithPublicAddresses(t *testing.T) {
	h.OnlyInFull(t)
	h.NewHome(t)
	c, machines := h.Cluster{Name: "demo"}, []h.Instance{dedicated, foreign}
	untouched := foreign.Exec(t, traces)
	inventory := h.Inventory(t,
		h.Host{Name: dedicated.NodeName, Machine: &h.Machine{Address: dedicated.ExternalIP}, Roles: "ce"},
		h.Host{Name: foreign.NodeName, Machine: &h.Machine{Address: foreign.ExternalIP}, Roles: "w"})
	c.Do(t, "apply", "-i", inventory, "-u", "root", "--private-key", os.Getenv("LAB_SSH_KEY"), "--yes").OK(t)
	defer func() {
		c.Do(t, "delete", "cluster", "--yes").OK(t)
		h.Equal(t, "traces on "+foreign.NodeName, foreign.Exec(t, traces), untouched)
	}()
	c.Validate(t, "--probe")
	pods, onHosts := runWorkload(t, len(machines))
	checkEncryption(t, machines, pods, onHosts)

	c.Do(t, "edit", "cluster", "--set", "spec.networking.builtin.wireGuard=Never").OK(t)
	c.Do(t, "reconcile", "cluster", "--yes").OK(t)
	c.Validate(t, "--probe")
	pods, onHosts = runWorkload(t, len(machines))
	plain, tunnel := capture(t, "eth0", machines[:1], func() { exchange(t, pods, onHosts) })
	if plain[0] == 0 || tunnel[0] > 0 {
		t.Errorf("without WireGuard, frames in clear: %d; frames of WireGuard: %d", plain[0], tunnel[0])
	}

	c.Do(t, "edit", "cluster", "--set", "spec.networking.builtin.wireGuard=Always").OK(t)
	c.Do(t, "reconcile", "cluster", "--yes").OK(t)
	c.Validate(t, "--probe")
	pods, onHosts = runWorkload(t, len(machines))
	checkEncryption(t, machines, pods, onHosts)
}
