//go:build e2e && linux

package release

import (
	"os"
	"runtime"
	"testing"

	h "github.com/slipway/slipway/test/e2e/harness"
)

func TestClusterOfThePreviousRelease(t *testing.T) {
	lab := enter(t, 3)
	if lab == nil {
		return
	}
	previous := h.Cluster{Shell: h.Shell{}.With("PATH=" + os.Getenv("LAB_PREVIOUS_RELEASE")), Name: "demo"}
	next := h.Cluster{Shell: h.Shell{}.With("PATH=" + unpack(t, "linux_"+runtime.GOARCH+".tar.gz")), Name: "demo"}
	cp, w1, hosts := lab.Machines[0], lab.Machines[1], lab.Hosts(1, 2)
	agentOf := func(m *h.Machine) string { return m.Run(t, "/opt/slipway/bin/slipway-node version") }
	previous.Slipway(t, lab.Apply(h.Inventory(t, hosts[:2]...), "--yes")...).OK(t)
	h.Kubectl(t, "create", "secret", "generic", "early", "--from-literal=k=v").OK(t)
	previous.Do(t, "create", "backup").OK(t)
	old, backup := agentOf(cp), only(t, h.StoreFolder()+"/backups/*")
	h.Lacks(t, next.Slipway(t, "version", "--short").OK(t), old)

	h.Step(t, "its agents answer this command line", func(t *testing.T) {
		next.Validate(t, "--probe")
		for _, words := range [][]string{{"get", "certificates"}, {"create", "backup"}, {"get", "backups"}, {"update", "cluster"},
			{"export", "kubeconfig", "--admin"}, {"toolbox", "defragment", "--yes"}, {"toolbox", "dump", "--dir", t.TempDir()}} {
			next.Do(t, words...).OK(t)
		}
		h.Equal(t, "the agents", agentOf(cp)+agentOf(w1), old+old)
	})
	apply := lab.Apply(h.Inventory(t, hosts...), "--yes")
	h.Step(t, "a new node works beside them", func(t *testing.T) {
		next.Slipway(t, append(apply, "--limit", "w2")...).OK(t)
		next.Validate(t, "--probe")
		h.Equal(t, "the agents", agentOf(cp)+agentOf(w1), old+old)
	})
	h.Step(t, "apply replaces them, and restarts nothing else", func(t *testing.T) {
		others := func() string {
			return cp.Run(t, "systemctl show -P InvocationID etcd kube-apiserver kubelet containerd slipway-balancer")
		}
		before := others()
		next.Slipway(t, apply...).OK(t)
		h.Equal(t, "the other services", others(), before)
		h.Lacks(t, agentOf(cp)+agentOf(w1), old)
	})
	h.Step(t, "an older Slipway does not put its own back", func(t *testing.T) {
		folder := t.TempDir()
		h.Run(t, "go", "build", "-C", h.Checkout, "-buildvcs=false", "-ldflags=-X "+module+"/internal/version.version=v0.0.0-0", "-o", folder, "./cmd/slipway", "./cmd/slipway-node").OK(t)
		h.Run(t, folder+"/slipway", apply...).Fails(t, "was last changed by Slipway", "--allow-kops-downgrade")
	})
	h.Step(t, "its backup is restored", func(t *testing.T) {
		h.Kubectl(t, "delete", "secret", "early").OK(t)
		next.Do(t, "restore", "cluster", "--backup", backup, "--yes").OK(t)
		h.Equal(t, "the Secret", h.Kubectl(t, "get", "secret", "early", "-o", "jsonpath={.data.k}").OK(t), "dg==")
	})
	h.Step(t, "what it put on the hosts is removed", func(t *testing.T) {
		next.Do(t, "delete", "cluster", "--yes").OK(t)
		h.Equal(t, "what is left", cp.Run(t, "ls /opt; ls -d /etc/slipway /var/lib/etcd 2>/dev/null || true"), "")
	})
}
