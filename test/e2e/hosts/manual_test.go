//go:build e2e && linux

package hosts

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	h "github.com/slipway/slipway/test/e2e/harness"
)

// TestManual runs the commands of the README and the guides, as they stand there.
func TestManual(t *testing.T) {
	h.OnlyInFull(t)
	lab := h.Enter(t, 5)
	if lab == nil {
		return
	}
	home, m := os.Getenv("HOME"), lab.Machines
	h.Must(t, os.Symlink(filepath.Join(h.Checkout, "bin"), filepath.Join(home, "bin")))
	follow := func(page, having string, oldAndNew ...string) (said string) {
		h.Step(t, page+": "+having, func(t *testing.T) { said = h.Shell{}.Follow(t, lab.Key, h.Commands(t, page, having, oldAndNew...)) })
		return said
	}

	// The lab has built the programs. The older version leaves something to upgrade.
	h.Contains(t, follow("README.md", "toolbox inventory", "make build\n", "", "192.0.2.10-192.0.2.12", m[0].Address+"-"+m[2].Address,
		"--yes", "--yes -e kube_version=v1.33.4"), "node3", "Ready", "v1.33.4")
	follow("docs/hosts.md", "validate cluster")
	follow("docs/hosts.md", "export kubeconfig")
	follow("docs/operations.md", "kube_version")
	h.Equal(t, "kubelets", h.Kubectl(t, "get", "nodes", "-o", "jsonpath={.items[*].status.nodeInfo.kubeletVersion}").OK(t), "v1.34.3 v1.34.3 v1.34.3")
	follow("docs/operations.md", "--reboot", "apt-get update && apt-get -y upgrade", "touch /patched")
	m[2].Run(t, "test -e /patched")
	h.Contains(t, follow("docs/backups.md", "create backup"), "manual")
	h.Contains(t, follow("docs/security.md", "rotate certificates"), "kubelet")
	follow("docs/troubleshooting.md", "toolbox dump")
	h.Contains(t, follow("docs/inventories.md", "import kubespray", "inventory/prod", "hosts.yml", "--name prod", "--name demo"), "No changes")
	follow("docs/hosts.md", "delete cluster")
	h.Equal(t, "/opt", m[0].Run(t, "ls /opt"), "")

	var addresses []string
	for i, machine := range m {
		addresses = append(addresses, fmt.Sprint("192.0.2.", 10+i), machine.Address)
	}
	h.Must(t, os.WriteFile(filepath.Join(home, "cluster.yaml"), []byte(h.Read(t, "examples/hosts.yaml", addresses...)), 0o600))
	follow("docs/manifests.md", "check -f")
	h.Equal(t, "Ready nodes", readyNodes(t), "cp1 cp2 cp3 w1 w2")
}
