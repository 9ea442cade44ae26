//go:build e2e && linux

package openstack

import (
	"strings"
	"testing"

	h "github.com/slipway/slipway/test/e2e/harness"
)

func TestManual(t *testing.T) {
	h.OnlyInFull(t)
	c := newLive(t, "my-cluster.k8s.local")
	empty := c.snapshot(t)
	h.Contains(t, c.Slipway(t, "apply", "-f", h.Checkout+"/examples/openstack.yaml").OK(t), "server", "bastions-1")
	said := c.Follow(t, c.key, h.Commands(t, "docs/openstack.md", "create cluster", "source openstack.rc\n", ""))
	h.Equal(t, "Ready nodes", strings.Count(said, " Ready "), 5)
	c.snapshot(t).sameAs(t, empty)
}
