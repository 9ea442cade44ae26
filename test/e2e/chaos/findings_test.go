//go:build e2e && linux

package chaos

import (
	"testing"

	h "github.com/slipway/slipway/test/e2e/harness"
)

// TestFindings repeats, without chance, what random runs have found.
func TestFindings(t *testing.T) {
	h.OnlyInFull(t)
	t.Setenv("LAB_DISK_GIB", "6")
	lab := h.Enter(t, 3)
	if lab == nil {
		return
	}
	cp1, cp2, w1 := lab.Machines[0], lab.Machines[1], lab.Machines[2]
	apply := lab.Apply(h.Inventory(t, lab.Hosts(2, 1)...), "--yes", "-e", "kube_version=v1.33.4")

	h.Step(t, "the lock of a command that was cut off is waited for", func(t *testing.T) {
		p := h.Start(t, "", "slipway", apply...)
		p.Await(t, "w1: receiving")
		h.Start(t, "table bridge cut {\n"+chain("input", "iifname m3 drop")+chain("output", "oifname m3 drop")+"}\n", "nft", "-f", "-").Wait().OK(t)
		p.Wait().Fails(t, "host w1: SSH")
		// The host must not learn from a reply of this computer's that the connection is gone.
		h.Run(t, "nft", "flush table bridge cut; add rule bridge cut output tcp flags rst drop").OK(t)
		defer func() { h.Run(t, "nft", "delete table bridge cut").OK(t) }()
		h.Contains(t, w1.Run(t, "flock --shared --nonblock /run/slipway/lock true || cat /run/slipway/lock"), "cut off")
		h.Slipway(t, apply...).OK(t)
	})
	bootSlowly := func(t *testing.T) {
		const dropIn = "/etc/systemd/system/etcd.service.d/slow.conf"
		cp1.Write(t, dropIn, "[Service]\nExecStartPre=/bin/sleep 15\n")
		cp1.Run(t, "sync -f /")
		cp1.Power(t, "off")
		cp1.Power(t, "on")
	}
	h.Step(t, "a removal waits for members that are booting, and one that stops before the others or the store know is finished by the same command", func(t *testing.T) {
		const balancer = "/etc/slipway/balancer.json"
		remove := demo("delete", "instance", "cp2", "--yes")
		setBack := h.RememberStore(t)
		bootSlowly(t)
		w1.Run(t, "mount --bind "+balancer+" "+balancer)
		for range 2 {
			h.Slipway(t, remove...).Fails(t, "host w1", balancer)
		}
		w1.Run(t, "umount "+balancer)
		setBack()
		h.Slipway(t, remove...).OK(t)
		entry := h.Run(t, "cat", h.StoreFolder()+"/entry.json").OK(t)
		h.Contains(t, entry, w1.Address+":22")
		h.Lacks(t, entry, cp2.Address+":22")
		h.Lacks(t, w1.Run(t, "cat "+balancer), cp2.Address)
		h.Slipway(t, remove...).Fails(t, "has no node called")
	})
	h.Step(t, "an upgrade waits for a cluster that is booting, and goes on if only the hosts know of it", func(t *testing.T) {
		bootSlowly(t)
		h.Slipway(t, demo("upgrade", "cluster", "--yes")...).OK(t)
		setBack := h.RememberStore(t)
		h.Slipway(t, demo("reconcile", "cluster", "--yes")...).OK(t)
		setBack()
		h.Slipway(t, demo("reconcile", "cluster", "--yes")...).OK(t)
	})
	h.Step(t, "a drain ends when the command has lost the whole control plane", func(t *testing.T) {
		h.Slipway(t, demo("export", "kubeconfig")...).OK(t)
		h.Kubectl(t, "run", "slow", "--image", lab.Image, "--overrides", `{"spec": {"terminationGracePeriodSeconds": 3600}}`, "--", "sleep", "1000000").OK(t)
		h.ReadyPods(t, "run=slow", 1)
		p := h.Start(t, "", "slipway", demo("delete", "instance", "w1", "--yes")...)
		p.Await(t, "waiting for the pods to leave")
		cp1.Power(t, "off")
		cp1.Power(t, "on")
		h.Lacks(t, p.Wait().Fails(t, "host cp1: SSH", "run the same command again").Output(), "gave up")
	})
	h.Step(t, "a power cut after a delete brings nothing back", func(t *testing.T) {
		h.Slipway(t, demo("delete", "cluster", "--yes")...).OK(t)
		for _, m := range []*h.Machine{cp1, w1} {
			m.Run(t, "head -c 1M /dev/urandom >/unflushed")
			m.Power(t, "off")
			m.Power(t, "on")
			h.Equal(t, "what is left, and what was never flushed", m.Run(t, "find /opt/* /etc/slipway /var/lib/slipway /var/lib/etcd /unflushed -size +0 2>/dev/null || true"), "")
		}
	})
}
