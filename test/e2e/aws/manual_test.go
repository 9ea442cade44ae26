//go:build e2e && linux

package aws

import (
	"strings"
	"testing"

	h "github.com/slipway/slipway/test/e2e/harness"
)

// TestManual has the guide's direct way. TestTerraformPipeline has the other.
func TestManual(t *testing.T) {
	h.OnlyInFull(t)
	c := newLive(t, "demo.k8s.local")
	empty := c.snapshot(t)
	example := h.WriteFile(t, "aws.yaml", h.Read(t, "examples/aws.yaml", "eu-west-1", labRegion))
	h.Contains(t, c.Slipway(t, "apply", "-f", example).OK(t), "control-plane-c")
	said := c.Follow(t, c.sshKey, h.Commands(t, "docs/aws.md", "create cluster", "eu-west-1", labRegion, "BUCKET", c.Bucket))
	h.Equal(t, "Ready nodes", strings.Count(said, "   Ready   "), 6)
	h.Equal(t, "the account", c.snapshot(t).String(), empty.String())
}
