//go:build e2e && linux

package daytwo

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	h "github.com/slipway/slipway/test/e2e/harness"
)

// versioned returns an inventory whose group_vars name a version.
func versioned(t *testing.T, version string, hosts []h.Host) string {
	inventory := h.Inventory(t, hosts...)
	variables := filepath.Join(filepath.Dir(inventory), "group_vars", "all.yml")
	h.Must(t, os.Mkdir(filepath.Dir(variables), 0o700))
	h.Must(t, os.WriteFile(variables, []byte("# pinned\nkube_version: v"+version+"\n"), 0o600))
	return inventory
}

func TestUpgradeUnderLoad(t *testing.T) {
	lab := h.Enter(t, 5)
	if lab == nil {
		return
	}
	versions := []string{"1.32.3", "1.33.4", "1.34.3"}
	if !h.Full() {
		versions = versions[1:]
	}
	inventory := versioned(t, versions[0], lab.Hosts(3, 2))
	to := func(t *testing.T, version string, more ...string) h.Result {
		return h.Slipway(t, lab.Apply(inventory, append(more, "-e", "kube_version=v"+version)...)...)
	}
	h.Slipway(t, lab.Apply(inventory, "--yes")...).OK(t)
	deployWeb(t, lab)
	h.Kubectl(t, "cordon", "cp2").OK(t)

	h.Step(t, "bad steps are refused", func(t *testing.T) {
		h.OnlyInFull(t)
		to(t, "1.34.3", "--yes").Fails(t, "skip a minor version", "1.33.4, 1.34.3")
		to(t, "1.33.4", "--yes", "--limit", "w1").Fails(t, "upgrade the whole control plane first")
		lab.Machines[4].Run(t, "systemctl stop kube-proxy")
		to(t, "1.33.4", "--yes").Fails(t, "host w2: kube-proxy: it is stopped", "only on a healthy cluster")
		lab.Machines[4].Run(t, "systemctl start kube-proxy; ! ls /opt/slipway/assets | grep 1.33.4")
		h.Validate(t)
	})
	h.Step(t, "the preview says what restarts and why", func(t *testing.T) {
		h.Contains(t, to(t, versions[1]).OK(t), "take a backup", "drain its pods first", "restart kube-apiserver", "because of spec.kubernetesVersion")
	})
	stopWriting, stopCalling := writeToAPI(t, lab.Machines[3]), callService(t, lab.Machines[0])
	for _, version := range versions[1:] {
		h.Step(t, "to "+version, func(t *testing.T) {
			result := to(t, version, "--yes")
			result.OK(t)
			t.Log(result.Stderr)
			h.Contains(t, result.Stderr, "all.yml:2")
			h.Equal(t, "nodes", nodes(t), strings.ReplaceAll("cp1=V cp2=V! cp3=V w1=V w2=V", "V", "v"+version))
			for _, m := range lab.Machines[:3] {
				h.Contains(t, m.Run(t, "kubectl version"), "Client Version: v"+version, "Server Version: v"+version)
			}
		})
	}
	stopCalling()
	stopWriting()
	h.Step(t, "afterwards", func(t *testing.T) {
		h.Contains(t, to(t, "1.34.3", "--yes").OK(t), "No changes")
		h.Slipway(t, lab.Apply(inventory, "--yes")...).Fails(t, "cannot be downgraded")
		h.Equal(t, "backups before upgrades", strings.Count(demo(t, "get", "backups").OK(t), "before-upgrade"), len(versions)-1)
		h.Validate(t, "--probe")
	})
}

func TestInterruptedUpgrade(t *testing.T) {
	h.OnlyInFull(t)
	lab := h.Enter(t, 5)
	if lab == nil {
		return
	}
	inventory := versioned(t, "1.33.4", lab.Hosts(3, 2))
	h.Slipway(t, lab.Apply(inventory, "--yes")...).OK(t)
	deployWeb(t, lab)
	upgrade := lab.Apply(inventory, "--yes", "-e", "kube_version=v1.34.3")
	until := func(t *testing.T, text string) *h.Process {
		p := h.Start(t, "", "slipway", upgrade...)
		p.Await(t, text)
		return p
	}
	for _, point := range []string{"receiving", "Updating the API server on cp2", "Updating the controllers on cp1", "Updating the node on cp2"} {
		h.Step(t, "killed at "+point, func(t *testing.T) { until(t, point).Signal(t, os.Kill).Wait() })
	}
	h.Step(t, "a power cut in the middle", func(t *testing.T) {
		p := until(t, "Updating the node on w1")
		lab.Machines[3].Power(t, "off")
		p.Wait().Fails(t, "host w1: SSH")
		lab.Machines[3].Power(t, "on")
	})
	h.Step(t, "killed in a drain", func(t *testing.T) {
		p := until(t, "Draining w2")
		h.Eventually(t, "w2 is cordoned", func() error {
			return h.Kubectl(t, "wait", "node/w2", "--for=jsonpath={.spec.unschedulable}=true", "--timeout=1s").Err()
		})
		p.Signal(t, os.Kill).Wait()
	})
	h.Step(t, "the same command finishes, and drains no finished node", func(t *testing.T) {
		result := h.Slipway(t, upgrade...)
		result.OK(t)
		h.Lacks(t, result.Stderr, "Draining cp", "Draining w1", "Updating the API server")
		h.Equal(t, "nodes", nodes(t), strings.ReplaceAll("cp1=V cp2=V cp3=V w1=V w2=V", "V", "v1.34.3"))
		h.Validate(t, "--probe")
		h.ReadyPods(t, "app=web", 3)
		h.Contains(t, h.Slipway(t, upgrade...).OK(t), "No changes")
	})
}

func TestStoppedRolls(t *testing.T) {
	h.OnlyInFull(t)
	lab := h.Enter(t, 3)
	if lab == nil {
		return
	}
	inventory := h.Inventory(t, lab.Hosts(1, 2)...)
	h.Slipway(t, lab.Apply(inventory, "--yes", "-e", "kube_version=v1.33.4")...).OK(t)
	cp, w1, w2 := lab.Machines[0], lab.Machines[1], lab.Machines[2]

	h.Step(t, "a change that needs no drain gets none", func(t *testing.T) {
		change := lab.Apply(inventory, "-e", "kubelet_max_pods=99")
		preview := h.Slipway(t, change...).OK(t)
		h.Contains(t, preview, "restart kubelet\n", "because of spec.kubelet.maxPods")
		h.Lacks(t, preview, "drain")
		h.Lacks(t, h.Slipway(t, append(change, "--yes")...).Stderr, "Draining", "Error")
		h.Equal(t, "pods of w2", h.Kubectl(t, "get", "node", "w2", "-o", "jsonpath={.status.capacity.pods}").OK(t), "99")
	})
	h.Step(t, "a kubelet that fails is switched back", func(t *testing.T) {
		before := w1.Services(t) + w2.Services(t)
		h.Slipway(t, lab.Apply(inventory, "--yes", "-e", `{"kubelet_custom_flags": ["--no-such-flag=1"]}`)...).
			Fails(t, "host cp1: kubelet", "no-such-flag", "switched cp1 back")
		h.Equal(t, "the workers' services", w1.Services(t)+w2.Services(t), before)
		h.Validate(t)
	})
	h.Step(t, "an API server that never becomes ready is switched back", func(t *testing.T) {
		h.Slipway(t, lab.Apply(inventory, "--yes", "-e", `{"kube_kubeadm_apiserver_extra_args": {"no-such-flag": "1"}}`)...).
			Fails(t, "host cp1: kube-apiserver", "no-such-flag", "switched cp1 back")
		h.Validate(t)
	})
	h.Step(t, "drift is repaired", func(t *testing.T) {
		h.Slipway(t, lab.Apply(inventory, "--yes")...).OK(t)
		w1.Run(t, "systemctl stop kube-proxy; rm /etc/systemd/system/kube-proxy.service; systemctl daemon-reload")
		w2.Run(t, "echo >>/etc/slipway/kubelet.json")
		cp.Run(t, "systemctl stop kube-scheduler etcd")
		h.Contains(t, h.Slipway(t, lab.Apply(inventory, "--yes")...).OK(t), "write /etc/systemd/system/kube-proxy.service", "write /etc/slipway/kubelet.json", "start etcd")
		h.Kubectl(t, "delete", "node", "w2").OK(t)
		h.Contains(t, h.Slipway(t, lab.Apply(inventory, "--yes")...).OK(t), "register its Node again")
		h.Contains(t, h.Slipway(t, lab.Apply(inventory, "--yes")...).OK(t), "No changes")
	})
	h.Step(t, "kOps's commands stage an upgrade", func(t *testing.T) {
		h.Contains(t, demo(t, "upgrade", "cluster", "--yes").OK(t), "now has Kubernetes 1.34.3")
		h.Contains(t, demo(t, "update", "cluster", "--yes").OK(t), "need a restart for the rest: cp1, w1, w2")
		h.Equal(t, "nodes", nodes(t), "cp1=v1.33.4 w1=v1.33.4 w2=v1.33.4")
		demo(t, "rolling-update", "cluster", "--instance-group-roles", "Master", "--validate-count", "2", "--yes").OK(t)
		h.Equal(t, "nodes", nodes(t), "cp1=v1.34.3 w1=v1.33.4 w2=v1.33.4")
		h.Equal(t, "hosts that need an update", strings.Count(demo(t, "get", "instances").OK(t), "NeedsUpdate"), 2)
		demo(t, "upgrade", "cluster", "--kubernetes-version", "1.33.4", "--yes").Fails(t, "cannot be downgraded")
	})
	h.Step(t, "a budget that allows no eviction stops the roll", func(t *testing.T) {
		h.Kubectl(t, "run", "ledger-0", "--image", lab.Image, "-l", "app=ledger", "--overrides", `{"spec": {"nodeName": "w1", "terminationGracePeriodSeconds": 1}}`, "--", "sleep", "1000000").OK(t)
		h.ReadyPods(t, "app=ledger", 1)
		h.Kubectl(t, "create", "pdb", "ledger-pdb", "--selector", "app=ledger", "--min-available", "1").OK(t)
		for range 2 {
			demo(t, "reconcile", "cluster", "--drain-timeout", "7s", "--yes").Fails(t, "waiting for the pods to leave w1: host w1: pod default/ledger-0", "ledger-pdb", "gave up after 7s")
			h.Equal(t, "nodes", nodes(t), "cp1=v1.34.3 w1=v1.33.4 w2=v1.33.4")
		}
		h.Kubectl(t, "create", "pdb", "second", "--selector", "app=ledger", "--min-available", "1").OK(t)
		demo(t, "reconcile", "cluster", "--yes").Fails(t, "more than one disruption budget")
		h.Kubectl(t, "delete", "pdb", "--all").OK(t)
	})
	h.Step(t, "a worker whose new kubelet fails keeps the old one", func(t *testing.T) {
		w1.Write(t, "/etc/systemd/system/kubelet.service.d/break.conf", "[Service]\nExecStartPre=/bin/sh -c '! grep -q 1.34.3 /etc/systemd/system/kubelet.service'\n")
		demo(t, "reconcile", "cluster", "--yes").Fails(t, "host w1: kubelet", "switched w1 back")
		h.Equal(t, "nodes", nodes(t), "cp1=v1.34.3 w1=v1.33.4 w2=v1.33.4")
		w1.Run(t, "rm -r /etc/systemd/system/kubelet.service.d")
		demo(t, "reconcile", "cluster", "--yes").OK(t)
		h.Equal(t, "nodes", nodes(t), "cp1=v1.34.3 w1=v1.34.3 w2=v1.34.3")
	})
	h.Step(t, "hosts are patched and rebooted", func(t *testing.T) {
		boot := func(m *h.Machine) string { return m.Run(t, "cat /proc/sys/kernel/random/boot_id") }
		first, second := boot(w1), boot(w2)
		roll := []string{"rolling-update", "cluster", "--instance-group", "nodes", "--reboot", "--if-required", "--yes"}
		h.Contains(t, demo(t, roll...).OK(t), "No changes")
		demo(t, append(roll, "--interactive", "--force")...).Fails(t, "no terminal")
		demo(t, append(roll, "--exec", "echo 'broken mirror' >&2; false")...).Fails(t, "host w1: --exec", "broken mirror")
		demo(t, append(roll, "--exec", `touch /patched; [ "$(hostname)" != m2 ] || touch /run/reboot-required`)...).OK(t)
		h.Equal(t, "w1 booted again", boot(w1) != first, true)
		h.Equal(t, "w2 booted again", boot(w2) != second, false)
		w2.Run(t, "test -e /patched")
		cp.Run(t, "test ! -e /patched")

		services := cp.Services(t)
		demo(t, "rolling-update", "cluster", "--instance-group-roles", "control-plane", "--force", "--yes").OK(t)
		for line := range strings.Lines(services) {
			h.Lacks(t, cp.Services(t), strings.TrimSpace(line))
		}
		h.Equal(t, "nodes", nodes(t), "cp1=v1.34.3 w1=v1.34.3 w2=v1.34.3")
		h.Validate(t, "--probe")
	})
}
