//go:build e2e && linux

package vm

import (
	"strconv"
	"testing"

	h "github.com/slipway/slipway/test/e2e/harness"
)

const swapDevice = "/dev/vdb"

// TestWorker has its control plane on a lab machine, since an emulated API server misses its own deadlines.
func TestWorker(t *testing.T) {
	lab := enter(t, 1)
	if lab == nil {
		return
	}
	useSmallMirror(t)
	c, peer := h.Cluster{Name: "demo"}, lab.Machines[0]
	inventory := h.Inventory(t, h.Host{Name: "peer", Machine: peer, Roles: "cew"}, h.Host{Name: "vm", Machine: &h.Machine{Address: address}, Roles: "w"})
	m := boot(t, lab)
	h.Equal(t, "cgroups", m.Run(t, "stat -fc %T /sys/fs/cgroup"), "cgroup2fs")
	h.Equal(t, "swap at first", m.swap(t), swapDevice)
	h.Lacks(t, m.Run(t, "lsmod"), "br_netfilter", "ip_vs", "wireguard")

	h.Step(t, "apply gives a node that runs pods", func(t *testing.T) {
		h.Slipway(t, lab.Apply(inventory, "--yes")...).OK(t)
		h.Equal(t, "swap", m.swap(t), "")
		lab.ProveWorkloads(t, peer, m.Machine)
		h.Contains(t, h.Kubectl(t, "exec", pod(t, "vm").Name, "--", "cat", "/proc/self/attr/current").OK(t), "(enforce)")
	})
	h.Step(t, "it is back after a reboot", func(t *testing.T) {
		m.restart(t, "systemctl reboot")
		// Until the kubelet reports, the API shows the node and its pod as they were.
		h.AwaitOutput(t, m.Run(t, showBootID), "get", "node", "vm", "-o", "jsonpath={.status.nodeInfo.bootID}")
		h.AwaitOutput(t, "1 true", "get", "pods", "--field-selector=spec.nodeName=vm", "-o", "jsonpath={.items[0].status.containerStatuses[0].restartCount} {.items[0].status.containerStatuses[0].ready}")
		h.AwaitAnswer(t, "http://"+address+":"+h.NodePort, "vm")
		c.Validate(t)
		h.Equal(t, "swap", m.swap(t), "")
		h.Contains(t, h.Slipway(t, lab.Apply(inventory, "--yes")...).OK(t), "No changes")
	})
	t.Run("the kernel's WireGuard carries pods' packets", func(t *testing.T) {
		c.Do(t, "edit", "cluster", "--set", "spec.networking.builtin.wireGuard=Always").OK(t)
		c.Do(t, "reconcile", "cluster", "--yes").OK(t)
		h.Contains(t, m.Run(t, "cat /sys/class/net/slipway-wg/uevent"), "DEVTYPE=wireguard")
		// New pods have the tunnel's MTU.
		h.Kubectl(t, "delete", "pods", "-l", "app=web", "--wait=false").OK(t)
		here, there := pod(t, "vm"), pod(t, "peer")
		before := m.tunnelled(t)
		const largestPing = `ping -c1 -W10 -s $(($(cat /sys/class/net/eth0/mtu) - 28)) `
		h.Kubectl(t, "exec", here.Name, "--", "sh", "-c", largestPing+there.Address).OK(t)
		h.Kubectl(t, "exec", there.Name, "--", "sh", "-c", largestPing+here.Address).OK(t)
		if grown := m.tunnelled(t) - before; grown < 2*1400 {
			t.Errorf("the tunnel brought %d bytes, less than the two packets", grown)
		}
	})
	t.Run("IPVS carries Services", func(t *testing.T) {
		c.Do(t, "edit", "cluster", "--set", "spec.kubeProxy.proxyMode=ipvs", "--set", "spec.kubeProxy.ipvsScheduler=wrr").OK(t)
		// The lab machine's kernel may lack IPVS.
		manifest := h.WriteFile(t, "demo.yaml", c.Do(t, "get", "all", "-o", "yaml").OK(t))
		h.Slipway(t, "apply", "-f", manifest, "--limit", "vm", "--yes").OK(t)
		client := pod(t, "vm")
		for _, node := range []string{"vm", "peer"} {
			h.AwaitAnswer(t, "http://"+address+":"+h.NodePort, node)
			h.AwaitOutput(t, node, "exec", client.Name, "--", "timeout", "5", "wget", "-qO-", "http://web")
		}
		// The kernel lists the node's address and the ports 30080 and 80 in hexadecimal.
		h.Contains(t, m.Run(t, "cat /proc/net/ip_vs"), "0A4D0005:7580 wrr")
		h.Contains(t, m.Run(t, "cat /proc/net/ip_vs_conn"), " 0A4D0005 7580 ", " 0050 ")
	})
	h.Step(t, "delete gives swap back", func(t *testing.T) {
		h.Lacks(t, c.Do(t, "delete", "cluster", "--yes").OK(t), "failed")
		h.Equal(t, "swap", m.swap(t), swapDevice)
		h.Lacks(t, m.Run(t, "cat /proc/net/ip_vs; ip link; ipset list -n; iptables-save; ls /sys/fs/cgroup"), "TCP", "kube", "KUBE", "slipway")
	})
}

// pod waits for the web pod of each node, and returns the one on this node.
func pod(t *testing.T, node string) h.Pod {
	t.Helper()
	for _, p := range h.ReadyPods(t, "app=web", 2) {
		if p.Node == node {
			return p
		}
	}
	t.Fatal("no web pod runs on " + node)
	return h.Pod{}
}

// tunnelled returns how many bytes the machine has received through WireGuard.
func (m machine) tunnelled(t *testing.T) int {
	t.Helper()
	count, err := strconv.Atoi(m.Run(t, "cat /sys/class/net/slipway-wg/statistics/rx_bytes"))
	h.Must(t, err)
	return count
}
