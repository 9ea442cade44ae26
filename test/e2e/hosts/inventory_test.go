//go:build e2e && linux

// Package hosts tests clusters on SSH hosts and on local machines.
package hosts

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"testing"

	h "github.com/slipway/slipway/test/e2e/harness"
)

const mixedRoles = `all:
  hosts:
    controller: {ansible_host: %[1]s, ip: %[1]s, access_ip: %[1]s}
    node1:      {ansible_host: %[2]s, ip: %[2]s, access_ip: %[2]s}
    node2:      {ansible_host: %[3]s, ip: %[3]s, access_ip: %[3]s}
  children:
    kube_control_plane: {hosts: {controller: }}
    kube_node:          {hosts: {controller: , node1: , node2: }}
    etcd:               {hosts: {controller: , node1: , node2: }}
    k8s_cluster:        {children: {kube_control_plane: , kube_node: }}
    calico_rr:          {hosts: {}}
`

// footprint describes all of a machine that a cluster may change, but for logs.
func footprint(t *testing.T, m *h.Machine) string {
	return m.Run(t, `find /etc /opt /root /usr/local /usr/libexec /var/lib /var/log/pods /var/log/containers /run/containerd /run/slipway 2>/dev/null |
  grep -v -e ^/var/lib/systemd -e ^/var/lib/sudo | sort
find /etc -type f | sort | xargs cat | sha256sum
ip -br link | cut -d@ -f1; ip route; sysctl net.ipv4.ip_forward net.ipv4.conf.all.route_localnet
nft list ruleset | grep -i -e kube -e slipway -e cni || true
findmnt -rno TARGET | grep -e kubelet -e containerd -e netns || true
ps -eo comm= | grep -e kube -e containerd -e etcd -e slipway -e httpd -e coredns || true`)
}

func TestInventoryWithMixedRoles(t *testing.T) {
	lab := h.Enter(t, 4)
	if lab == nil {
		return
	}
	members, outsider := lab.Machines[:3], lab.Machines[3]
	inventory := h.WriteFile(t, "hosts.yml", fmt.Sprintf(mixedRoles, members[0].Address, members[1].Address, members[2].Address))
	each := func(read func(*testing.T, *h.Machine) string) (all []string) {
		for _, m := range members {
			all = append(all, read(t, m))
		}
		return all
	}
	bare := each(footprint)
	isBare := func(t *testing.T) {
		for i, now := range each(footprint) {
			if now != bare[i] {
				t.Errorf("%s differs:\n%s", members[i].Address, h.Run(t, "diff", h.WriteFile(t, "before", bare[i]), h.WriteFile(t, "now", now)).Stdout)
			}
		}
	}

	h.Step(t, "a preview changes nothing", func(t *testing.T) {
		preview := h.Slipway(t, lab.Apply(inventory, "--detailed-exitcode")...)
		h.Equal(t, "exit status", preview.Status, 2)
		h.Contains(t, preview.Output(), "controller", "create", "does not enforce NetworkPolicy", "etcd runs on a worker", "--yes")
		h.Slipway(t, lab.Apply(inventory, "--check", "--yes")...).OK(t)
		h.Equal(t, "stored clusters", h.Slipway(t, "get", "clusters", "-o", "json").OK(t), "[]")
		isBare(t)
	})
	h.Step(t, "apply builds it", func(t *testing.T) {
		h.Contains(t, h.Slipway(t, lab.Apply(inventory, "--yes")...).OK(t), "Cluster demo is ready")
		h.Equal(t, "Ready nodes", readyNodes(t), "controller node1 node2")
		h.Contains(t, h.Validate(t, "--probe"), "etcd: 3 of 3 members", "probe: pod to pod")
	})
	h.Step(t, "workloads run", func(t *testing.T) {
		pods := lab.ProveWorkloads(t, members...)
		outsider.Write(t, "/etc/systemd/system/greet.socket", "[Socket]\nListenStream=80\nAccept=yes\n")
		outsider.Write(t, "/etc/systemd/system/greet@.service", "[Service]\nStandardInput=socket\nExecStart=/bin/sh -c 'sed -n /^.$$/q; echo HTTP/1.0 200 OK; echo; hostname'\n")
		outsider.Run(t, "systemctl start greet.socket")
		h.Equal(t, "the outside host", pods[0].Fetch(t, "http://m4.lab.test").OK(t), "m4")
	})
	h.Step(t, "root on the control plane has kubectl", func(t *testing.T) {
		h.Contains(t, members[0].Run(t, "kubectl get nodes; kubectl version"), "node2", "Client Version: v1.34.3", "Server Version: v1.34.3")
	})
	h.Step(t, "a second apply changes nothing", func(t *testing.T) {
		services := func(t *testing.T, m *h.Machine) string { return m.Services(t) }
		before := fmt.Sprint(each(services))
		h.Contains(t, before, "kubelet.service", "InvocationID=")
		h.Contains(t, h.Slipway(t, lab.Apply(inventory, "--yes")...).OK(t), "No changes", "nothing was restarted")
		h.Contains(t, h.Slipway(t, "update", "cluster", "--name", "demo", "--yes").OK(t), "No changes")
		var preview struct{ Changed *bool }
		h.Must(t, json.Unmarshal([]byte(h.Slipway(t, lab.Apply(inventory, "--detailed-exitcode", "-o", "json")...).OK(t)), &preview))
		h.Equal(t, "changed", *preview.Changed, false)
		h.Equal(t, "services", fmt.Sprint(each(services)), before)
	})
	h.Step(t, "the agent is small", func(t *testing.T) {
		kibibytes, err := strconv.Atoi(members[1].Run(t, `echo $(($(ps -o rss= -p $(systemctl show -P MainPID slipway-node),$(systemctl show -P MainPID slipway-balancer) | paste -sd+)))`))
		h.Must(t, err)
		t.Logf("measured: the agent and its balancer hold %d MiB", kibibytes>>10)
		if kibibytes >= 50<<10 {
			t.Error("that is not under 50 MiB")
		}
	})
	h.Step(t, "labels and taints follow the file", func(t *testing.T) {
		h.Kubectl(t, "label", "node", "node1", "own=kept").OK(t)
		show := func() string {
			return h.Kubectl(t, "get", "node", "node1", "-o", "jsonpath={.metadata.labels} {.spec.taints}").OK(t)
		}
		h.Slipway(t, lab.Apply(inventory, "--yes", "--limit", "node1", "-e", `{"node_labels": {"rack": "r7"}, "node_taints": ["slow=yes:PreferNoSchedule"]}`)...).OK(t)
		h.Contains(t, show(), `"rack":"r7"`, `"key":"slow"`)
		h.Equal(t, "labelled nodes", h.Kubectl(t, "get", "nodes", "-l", "rack", "-o", "name").OK(t), "node/node1")
		h.Slipway(t, lab.Apply(inventory, "--yes")...).OK(t)
		h.Lacks(t, show(), `"rack"`, "slow")
		h.Contains(t, show(), `"own":"kept"`)
	})
	h.Step(t, "fixed settings and other clusters are refused", func(t *testing.T) {
		h.Slipway(t, lab.Apply(inventory, "--yes", "-e", "kube_pods_subnet=10.200.0.0/16")...).Fails(t, "kube_pods_subnet", "cannot change")
		h.Slipway(t, lab.Apply(inventory, "--yes", "--name", "other")...).Fails(t, "host node1", "belongs to the cluster demo")
	})
	h.Step(t, "delete keeps mounted data and returns the hosts", func(t *testing.T) {
		members[1].Run(t, `mkdir -p /srv/data /var/lib/kubelet/pods/x/volumes/v /var/lib/kubelet/own-disk; echo precious >/srv/data/file
mount --bind /srv/data /var/lib/kubelet/pods/x/volumes/v; mount --bind /srv/data /var/lib/kubelet/own-disk`)
		h.Contains(t, h.Slipway(t, "delete", "cluster", "--name", "demo").OK(t), "reset node1", "Nothing was changed")
		h.Equal(t, "Ready nodes", readyNodes(t), "controller node1 node2")
		h.Contains(t, h.Slipway(t, "delete", "cluster", "--name", "demo", "--yes").OK(t), "/var/lib/kubelet/own-disk, which is a mount")
		h.Equal(t, "data", members[1].Run(t, "umount /var/lib/kubelet/own-disk; rmdir /var/lib/kubelet/own-disk /var/lib/kubelet; cat /srv/data/file"), "precious")
		h.Equal(t, "contexts", h.Kubectl(t, "config", "get-contexts", "-o", "name").OK(t), "")
		isBare(t)
	})
	h.Step(t, "they join a new cluster at once", func(t *testing.T) {
		h.OnlyInFull(t)
		h.Slipway(t, lab.Apply(h.Inventory(t, lab.Hosts(1, 1)...), "--yes")...).OK(t)
		h.Validate(t, "--probe")
	})
}

// readyNodes returns the names of the nodes that are Ready.
func readyNodes(t *testing.T) string {
	t.Helper()
	var ready []string
	for line := range strings.Lines(h.Kubectl(t, "get", "nodes", "--no-headers").Stdout) {
		if fields := strings.Fields(line); fields[1] == "Ready" {
			ready = append(ready, fields[0])
		}
	}
	return strings.Join(ready, " ")
}
