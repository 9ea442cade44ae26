//go:build e2e && linux

package hetzner

import (
	"strings"
	"testing"

	h "github.com/slipway/slipway/test/e2e/harness"
)

func TestManual(t *testing.T) {
	h.OnlyInFull(t)
	c := newLive(t, "demo.k8s.local")
	h.Contains(t, c.Slipway(t, "apply", "-f", h.Checkout+"/examples/hetzner.yaml").OK(t), "server", "EUR a month")
	said := c.Follow(t, c.key, h.Commands(t, "docs/hetzner.md", "create cluster", "export HCLOUD_TOKEN=...", ""))
	h.Equal(t, "Ready nodes", strings.Count(said, " Ready "), 5)
	takeInventory(t).sameAs(t, c.before)
}
