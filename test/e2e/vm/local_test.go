//go:build e2e && linux

package vm

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	h "github.com/slipway/slipway/test/e2e/harness"
)

// bootSharing is boot for a machine that can read these folders, at the same paths.
func bootSharing(t *testing.T, lab *h.Lab, folders ...string) machine {
	t.Helper()
	var arguments []string
	for i, folder := range folders {
		arguments = append(arguments, "-virtfs", fmt.Sprintf("local,security_model=none,readonly=on,mount_tag=share%d,path=%s", i, folder))
	}
	m := boot(t, lab, arguments...)
	for i, folder := range folders {
		m.Run(t, fmt.Sprintf("mount --mkdir -t 9p -o ro,cache=loose,msize=512000 share%d %q", i, folder))
	}
	return m
}

// TestLocalCluster makes the machine a user's laptop: it has cgroup v2, swap, AppArmor and no module loaded.
func TestLocalCluster(t *testing.T) {
	lab := enter(t, 0)
	if lab == nil {
		return
	}
	checkout, err := filepath.Abs("../../..")
	h.Must(t, err)
	wholeMirror := os.Getenv("SLIPWAY_ASSETS")
	useSmallMirror(t)
	mirror := os.Getenv("SLIPWAY_ASSETS")
	m := bootSharing(t, lab, checkout, wholeMirror, mirror)
	shell := fmt.Sprintf("export PATH=%q/bin:$PATH SLIPWAY_ASSETS=%q SLIPWAY_LOCAL_ROOT=/srv/local-root; ", checkout, mirror)
	m.Write(t, "demo.yaml", h.Slipway(t, "create", "cluster", "--cloud", "local", "--name", "demo", "--node-count", "2", "--set", "spec.localPath.enabled=false", "--dry-run", "-o", "yaml").OK(t))
	apply := shell + "slipway apply -f demo.yaml"

	h.Step(t, "missing modules are named, and the demo loads them", func(t *testing.T) {
		m.Try(t, apply+" --yes").Fails(t, "on its host, run: modprobe -a br_netfilter vxlan")
		m.Run(t, fmt.Sprintf("source %q/hack/lib/setup.sh; need_machine_modules", checkout))
		// A preview checks the machines that exist.
		h.Contains(t, m.Run(t, apply), "Nothing was changed")
	})
	h.Step(t, "the demo's three nodes become Ready, and their pods reach each other", func(t *testing.T) {
		result := m.Try(t, apply+" --yes")
		result.OK(t)
		t.Log(result.Stderr)
		h.Lacks(t, result.Stderr, "Warning")
		m.Run(t, shell+"slipway validate cluster --name demo --wait 10m --probe")
		h.Equal(t, "the laptop's swap", m.swap(t), "/dev/vdb")
	})
	h.Step(t, "delete leaves nothing", func(t *testing.T) {
		m.Run(t, shell+"slipway delete cluster --name demo --yes")
		h.Equal(t, "cgroups and disks", m.Run(t, "find /sys/fs/cgroup -name 'slipway*'; find /var/lib -path '/var/lib/slipway-local/*'"), "")
	})
}
