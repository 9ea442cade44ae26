//go:build e2e && linux

package openstack

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	h "github.com/slipway/slipway/test/e2e/harness"
	"github.com/slipway/slipway/test/lab/apiproxy"
)

// TestAgentsKeepBackupsInSwift has a cloud with a private CA, which the agent must get with its credential.
func TestAgentsKeepBackupsInSwift(t *testing.T) {
	h.OnlyInFull(t)
	c := newLive(t, "backups.k8s.local")
	c.operator, _ = c.behind(t, apiproxy.Options{Host: os.Getenv("LAB_GATEWAY"), TLS: true})
	// awaitBackup waits for a backup in a place, and for all that are older than after to have expired there.
	awaitBackup := func(t *testing.T, place, after string) (oldest string) {
		h.Eventually(t, "a backup is in "+place, func() error {
			var backups []struct {
				ID     string
				Places []string
			}
			result := c.Slipway(t, "get", "backups", "--name", c.name, "-o", "json")
			h.Must(t, json.Unmarshal([]byte(result.OK(t)), &backups))
			oldest = ""
			for _, b := range backups { // the newest is first
				if slices.Contains(b.Places, place) && strings.Contains(b.ID, "_scheduled_") {
					oldest = b.ID
				}
			}
			if oldest <= after {
				return fmt.Errorf("there are: %s", result.Output())
			}
			return nil
		})
		return oldest
	}

	h.Step(t, "without a store, they go to the state store and expire there", func(t *testing.T) {
		c.Slipway(t, c.creation("--node-count=1", "--api-loadbalancer-type=", "--topology", "public")...).OK(t)
		c.run(t, "edit", "cluster", "--set", "spec.backups.interval=10s", "--set", "spec.backups.retention=25s").OK(t)
		c.cluster().Update(t)
		awaitBackup(t, "state store", awaitBackup(t, "state store", ""))
	})
	h.Step(t, "a store of their own", func(t *testing.T) {
		c.Kubectl(t, "create", "configmap", "kept").OK(t)
		c.run(t, "edit", "cluster", "--set", "spec.backups.store=swift://vault/demo", "--set", "spec.backups.retention=1h").OK(t)
		c.cluster().Update(t)
		awaitBackup(t, "swift://vault/demo", "")
	})
	h.Step(t, "they outlive the servers", func(t *testing.T) {
		h.Contains(t, c.run(t, "delete", "cluster", "--yes").OK(t), "the backups in swift://vault/demo")
		awaitBackup(t, "swift://vault/demo", "")
		c.run(t, "restore", "cluster", "--backup", "latest", "--yes").OK(t)
		c.Kubectl(t, "get", "configmap", "kept").OK(t)
	})
}
