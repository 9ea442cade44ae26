//go:build e2e && linux

package harness

import (
	"os"
	"path/filepath"
	"testing"
)

// StoreFolder is where the default state store keeps the cluster demo.
func StoreFolder() string { return filepath.Join(os.Getenv("HOME"), ".local/state/slipway/demo") }

// RememberStore returns what sets the store back. A command tells the hosts first, so one that is cut off may leave it like that.
func RememberStore(t *testing.T) (setBack func()) {
	copied := t.TempDir()
	Run(t, "cp", "-aT", StoreFolder(), copied).OK(t)
	return func() { Run(t, "cp", "-aT", copied, StoreFolder()).OK(t) }
}
