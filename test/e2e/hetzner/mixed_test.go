//go:build e2e && linux

package hetzner

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	h "github.com/slipway/slipway/test/e2e/harness"
	"github.com/slipway/slipway/test/lab/hetznerfake"
)

// The lab's existing machines. The outsider is in no cluster.
var (
	dedicated = h.Instance{ID: "kiln-1", NodeName: "big-1", ExternalIP: hetznerfake.DedicatedServers()[0].Address.String()}
	onVSwitch = h.Instance{ID: "kiln-2", NodeName: "big-2", ExternalIP: hetznerfake.DedicatedServers()[1].Address.String()}
	foreign   = h.Instance{ID: "m1", NodeName: "far-1", ExternalIP: hetznerfake.ForeignHosts[0].String()}
	outsider  = h.Instance{ID: "m2", ExternalIP: hetznerfake.ForeignHosts[1].String()}
)

// entry is how a group lists a machine.
func entry(machine h.Instance, how string) string {
	return fmt.Sprintf("{name: %s, %s, ssh: {user: root, privateKeyFile: %q}}", machine.NodeName, how, os.Getenv("LAB_SSH_KEY"))
}

// openToAll returns the ports that these tests leave open: the API's, by the default of kubernetesApiAccess.
func openToAll(machine h.Instance) string {
	if slices.Contains(machine.Roles, "control-plane") {
		return "6443"
	}
	return ""
}

// traces shows what Slipway could leave on a machine. A pod's link stays until the kernel has closed its last connection.
const traces = `ip -br link | cut -d' ' -f1 | grep -v ^veth; ip rule; ip -4 route show table all; nft list tables 2>/dev/null | grep slipway || true
ls -d /etc/slipway /opt/slipway /var/lib/slipway /etc/systemd/system/slipway* 2>/dev/null || true`

// TestThreeKindsOfMachine has Cloud servers on a private network, a dedicated server and a host at another provider.
func TestThreeKindsOfMachine(t *testing.T) {
	c := newLive(t, "mixed.k8s.local")
	untouched := map[string]string{dedicated.ID: dedicated.Exec(t, traces), foreign.ID: foreign.Exec(t, traces)}
	entries := []string{entry(dedicated, "robot: 101"), entry(foreign, "address: "+foreign.ExternalIP)}
	h.Step(t, "create", func(t *testing.T) {
		// The lab has an address on each of its public networks.
		c.Slipway(t, c.creation("--node-count=1", "--ssh-access=198.18.0.1/32,198.19.0.1/32,198.19.1.1/32")...).OK(t)
		c.listHosts(t, entries...)
		h.Lacks(t, c.Update(t).Output(), hetznerfake.RobotPassword)
		c.Validate(t, "--probe")
	})
	servers := slices.DeleteFunc(c.Instances(t, "control-plane", "worker"), func(i h.Instance) bool { return i.InstanceGroup == "big" })
	machines := append([]h.Instance{dedicated, foreign}, servers...)
	pods, onHosts := runWorkload(t, len(machines))

	t.Run("each kind has its provider ID", func(t *testing.T) {
		const fields = `jsonpath={.spec.providerID} {.metadata.labels.node\.kubernetes\.io/instance-type} {.metadata.labels.topology\.kubernetes\.io/zone}{.spec.taints}`
		h.Equal(t, "the dedicated server", c.Kubectl(t, "get", "node", dedicated.NodeName, "-o", fields).OK(t), "hrobot://101 EX42-NVMe hel1-dc2")
		h.Equal(t, "the foreign host", c.Kubectl(t, "get", "node", foreign.NodeName, "-o", fields).OK(t), "")
	})
	t.Run("nothing travels in clear", func(t *testing.T) { checkEncryption(t, machines, pods, onHosts) })
	t.Run("an outsider reaches no closed port", func(t *testing.T) {
		for _, m := range machines {
			ports := listeningPorts(t, m)
			h.Contains(t, strings.Join(ports, " "), "22", "10250", "8090")
			h.Equal(t, "open ports of "+m.NodeName, reachableFrom(t, outsider, m.ExternalIP, ports), openToAll(m))
		}
		h.Equal(t, "what a member reaches", reachableFrom(t, foreign, dedicated.ExternalIP, []string{"10250"}), "10250")
	})
	t.Run("a second update", c.checkIdleUpdate)
	t.Run("the cloud controller needs no set-up", func(t *testing.T) {
		h.Equal(t, "the dedicated server", c.Kubectl(t, "get", "node", dedicated.NodeName, "-o", h.NodeFacts).OK(t), "hrobot://101 EX42-NVMe hel1 hel1-dc2 "+dedicated.ExternalIP)
		h.Equal(t, "a Cloud server", c.Kubectl(t, "get", "node", servers[1].NodeName, "-o", h.NodeFacts).OK(t), "hcloud://"+servers[1].ID+" cx23 fsn1 fsn1-dc14 "+servers[1].ExternalIP)
		// The Service stays, for `update` to leave alone and `delete` to find.
		h.Expose(t)
		h.Contains(t, c.Do(t, "update", "cluster").OK(t), "No changes")
	})

	h.Step(t, "without its tunnel a node sends nothing", func(t *testing.T) {
		h.OnlyInFull(t)
		dedicated.Exec(t, "systemctl stop slipway-node slipway-wireguard")
		far := pods[slices.IndexFunc(pods, func(p h.Pod) bool { return p.Node == foreign.NodeName })]
		plain, _ := capture(t, "eth0", []h.Instance{dedicated}, func() {
			dedicated.Try(t, fmt.Sprintf(`bash -c 'echo %s >/dev/udp/%s/9'`, secret, far.Address))
		})
		h.Equal(t, "frames in clear", plain[0], 0)
		dedicated.Exec(t, "systemctl start slipway-wireguard slipway-node")
		c.Validate(t, "--probe")
	})
	h.Step(t, "a power cut", func(t *testing.T) {
		h.OnlyInFull(t)
		h.Command(t, "power", "off", dedicated.ID)
		h.Command(t, "power", "on", dedicated.ID)
		c.Validate(t, "--probe")
		h.Equal(t, "open ports", reachableFrom(t, outsider, dedicated.ExternalIP, listeningPorts(t, dedicated)), "")
	})
	h.Step(t, "ports are opened", func(t *testing.T) {
		h.OnlyInFull(t)
		c.Do(t, "edit", "cluster", "--set", "spec.nodePortAccess="+outsider.ExternalIP+"/32", "--set", "spec.cloudConfig.hetzner.openPorts=8090").OK(t)
		c.Do(t, "reconcile", "cluster", "--yes").OK(t)
		h.ReadyPods(t, "app=host", len(machines))
		for _, m := range append(c.Instances(t, "worker")[2:], dedicated, foreign) {
			h.Eventually(t, "they answer on "+m.NodeName, func() error {
				if open := reachableFrom(t, outsider, m.ExternalIP, listeningPorts(t, m)); open != "8090 "+h.NodePort {
					return fmt.Errorf("open are: %s", open)
				}
				return nil
			})
		}
	})
	h.Step(t, "an operator whose address has changed gets in", func(t *testing.T) {
		h.OnlyInFull(t)
		moved, route := os.Getenv("LAB_GATEWAY"), strings.Fields(h.Run(t, "ip", "route", "get", dedicated.ExternalIP).OK(t))
		h.Run(t, "ip", "route", "add", dedicated.ExternalIP, "dev", route[2], "src", moved).OK(t)
		defer h.Run(t, "ip", "route", "delete", dedicated.ExternalIP)
		login := h.SSHArguments(os.Getenv("LAB_SSH_KEY"), "root@"+dedicated.ExternalIP, "echo $SSH_CLIENT")
		h.Contains(t, h.Run(t, "ssh", login...).Stderr, "timed out")
		c.Do(t, "edit", "cluster", "--set", "spec.sshAccess="+moved+"/32").OK(t)
		c.Update(t)
		h.Contains(t, h.Run(t, "ssh", login...).OK(t), moved+" ")
	})
	h.Step(t, "a forced roll restarts them", func(t *testing.T) {
		h.OnlyInFull(t)
		const started = "systemctl show -p InvocationID kubelet"
		before := foreign.Exec(t, started)
		c.Do(t, "rolling-update", "cluster", "--instance-group", "big", "--force", "--yes").OK(t)
		if foreign.Exec(t, started) == before {
			t.Error("the kubelet is the same process")
		}
	})
	h.Step(t, "a host leaves and comes back", func(t *testing.T) {
		h.OnlyInFull(t)
		c.listHosts(t, entries[0])
		c.Update(t)
		c.Kubectl(t, "get", "node", foreign.NodeName).Fails(t, "NotFound")
		h.Equal(t, "traces on "+foreign.NodeName, foreign.Exec(t, traces), untouched[foreign.ID])
		h.Equal(t, "what it reaches now", reachableFrom(t, foreign, dedicated.ExternalIP, []string{"10250"}), "")
		c.Do(t, "delete", "instance", dedicated.NodeName, "--yes").OK(t)
		h.Equal(t, "traces on "+dedicated.NodeName, dedicated.Exec(t, traces), untouched[dedicated.ID])
		c.listHosts(t, entries...)
		c.Update(t)
		c.Validate(t, "--probe")
	})
	t.Run("delete", func(t *testing.T) {
		c.checkDeletion(t)
		for _, m := range []h.Instance{dedicated, foreign} {
			h.Equal(t, "traces on "+m.NodeName, m.Exec(t, traces), untouched[m.ID])
		}
		for _, write := range writesAmong(requests(t)) {
			h.Lacks(t, write, " robot ")
		}
	})
}

// TestPublicAddressesOnly has no private network, as a cluster of more than 100 servers must.
func TestPublicAddressesOnly(t *testing.T) {
	h.OnlyInFull(t)
	c := newLive(t, "public.k8s.local")
	c.Slipway(t, c.creation("--control-plane-count=3", "--node-count=1", "--unset=spec.networkCIDR", "--ssh-access=198.18.0.1/32", "--yes")...).OK(t)
	c.Validate(t, "--probe")
	h.Step(t, "a server is replaced", func(t *testing.T) {
		c.Do(t, "delete", "instance", c.Instances(t, "worker")[0].ID, "--yes").OK(t)
		c.Do(t, "delete", "instance", c.Instances(t, "control-plane")[0].ID, "--yes").OK(t)
		c.Validate(t, "--probe")
		c.nodesMatchServers(t)
	})
	servers := c.Instances(t, "control-plane", "worker")
	pods, onHosts := runWorkload(t, len(servers))
	checkEncryption(t, servers, pods, onHosts)
	for _, server := range servers {
		h.Equal(t, "open ports of "+server.NodeName, reachableFrom(t, outsider, server.ExternalIP, listeningPorts(t, server)), openToAll(server))
	}
	t.Run("a second update", c.checkIdleUpdate)
	t.Run("a load balancer passes the firewall", func(t *testing.T) {
		h.Expose(t)
		h.Contains(t, c.Do(t, "update", "cluster").OK(t), "No changes")
	})
	t.Run("delete", c.checkDeletion)
}

// TestVSwitch gives the dedicated server's second link the address, as a user with a VLAN interface would: the lab's kernel may have no VLANs.
func TestVSwitch(t *testing.T) {
	h.OnlyInFull(t)
	c := newLive(t, "vswitch.k8s.local")
	const address = "10.0.200.7"
	onVSwitch.Exec(t, "ip link set eth1 up; ip address replace "+address+"/24 dev eth1")
	untouched := onVSwitch.Exec(t, traces)
	c.Slipway(t, c.creation("--node-count=1", "--network-cidr=10.0.0.0/16", "--ssh-access=198.18.0.0/24,198.19.0.1/32",
		"--set", fmt.Sprint("spec.cloudConfig.hetzner.vSwitch.id=", hetznerfake.VSwitchID), "--set", "spec.cloudConfig.hetzner.vSwitch.cidr=10.0.200.0/24")...).OK(t)
	c.listHosts(t, entry(onVSwitch, "robot: kiln-2, nodeAddress: "+address))
	c.Update(t)
	c.Validate(t, "--probe")

	pods, onHosts := runWorkload(t, 3)
	plain, tunnel := capture(t, "eth0", []h.Instance{onVSwitch}, func() { exchange(t, pods, onHosts) })
	h.Equal(t, "frames of pods on the public side", plain[0]+tunnel[0], 0)
	h.Contains(t, onVSwitch.Exec(t, "ip route show 10.0.0.0/16"), "via 10.0.200.1 dev eth1", "mtu 1400")
	h.Equal(t, "open ports", reachableFrom(t, outsider, onVSwitch.ExternalIP, listeningPorts(t, onVSwitch)), "")
	t.Run("a second update", c.checkIdleUpdate)
	t.Run("delete", c.checkDeletion)
	h.Equal(t, "traces on "+onVSwitch.NodeName, onVSwitch.Exec(t, traces), untouched)
}
