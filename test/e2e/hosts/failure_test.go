//go:build e2e && linux

package hosts

import (
	"os"
	"path/filepath"
	"testing"

	h "github.com/slipway/slipway/test/e2e/harness"
)

func hasNoSecret(t *testing.T, result h.Result) {
	t.Helper()
	// The second is the first, in base64.
	h.Lacks(t, result.Output(), "PRIVATE KEY", "LS0tLS1CRUdJTi", "secretbox")
}

func TestFailuresExplainThemselves(t *testing.T) {
	lab := h.Enter(t, 4)
	if lab == nil {
		return
	}
	m := lab.Machines
	untouched := func(t *testing.T) {
		for _, machine := range m[:2] {
			h.Equal(t, "/opt on "+machine.Address, machine.Run(t, "ls /opt"), "")
		}
	}
	h.Step(t, "preflight reports everything at once", func(t *testing.T) {
		m[0].Run(t, "systemd-run -q --unit squatter systemd-socket-activate -l 6443 true; ip address add 10.233.70.1/24 dev eth0")
		m[1].Run(t, "mkdir /etc/kubernetes; echo theirs >/etc/kubernetes/kubelet.conf; nft add table ip wall; nft add chain ip wall in '{ type filter hook input priority 0; }'; nft add rule ip wall in ip saddr "+m[0].Address+" drop")
		m[2].Run(t, "rm /etc/sudoers.d/*admin* 2>/dev/null || rm /etc/sudoers.d/*")
		m[3].Power(t, "off")
		result := h.Slipway(t, lab.Apply(h.Inventory(t,
			h.Host{Name: "cp", Machine: m[0], Roles: "ce"},
			h.Host{Name: "taken", Machine: m[1], Roles: "w"},
			h.Host{Name: "twin", Machine: &h.Machine{Address: "m2.lab.test"}, Roles: "w", Variables: "ip=10.77.0.99"},
			h.Host{Name: "no-sudo", Machine: m[2], Roles: "w"},
			h.Host{Name: "dead", Machine: m[3], Roles: "w"},
		), "--yes", "-vvv")...)
		hasNoSecret(t, result.Fails(t, "nothing was changed",
			"host cp: port: kube-apiserver needs port 6443", "overlaps the pod range", "cannot reach taken",
			"host taken: another cluster", "/etc/kubernetes/kubelet.conf",
			"host twin: listed twice", "10.77.0.99 is on none of its interfaces",
			"host no-sudo: sudo", "host dead: SSH", m[3].Address, "next: check the host's address"))
		h.Equal(t, "the other cluster's file", m[1].Run(t, "cat /etc/kubernetes/kubelet.conf; rm -r /etc/kubernetes; nft delete table ip wall"), "theirs")
		m[0].Run(t, "systemctl stop squatter; ip address delete 10.233.70.1/24 dev eth0")
		untouched(t)
	})

	apply := lab.Apply(h.Inventory(t, lab.Hosts(1, 1)...), "--yes", "-vvv")
	h.Step(t, "a corrupt download", func(t *testing.T) {
		mirror := filepath.Join(t.TempDir(), "mirror")
		h.Run(t, "cp", "--recursive", "--symbolic-link", os.Getenv("SLIPWAY_ASSETS"), mirror).OK(t)
		kubelet := filepath.Join(mirror, "kubelet", "1.34.3", "kubelet")
		h.Must(t, os.Remove(kubelet))
		h.Must(t, os.WriteFile(kubelet, []byte("half a download"), 0o600))
		t.Setenv("SLIPWAY_ASSETS", mirror)
		hasNoSecret(t, h.Slipway(t, apply...).Fails(t, "host cp1", "kubelet", "sha256", "next:"))
		untouched(t)
	})
	h.Step(t, "a kubelet that cannot start", func(t *testing.T) {
		m[1].Write(t, "/etc/systemd/system/kubelet.service.d/break.conf", "[Service]\nInaccessiblePaths=/etc/slipway/kubelet.json\nCapabilityBoundingSet=\n")
		result := h.Slipway(t, apply...).Fails(t, "host w1: kubelet: it cannot start", "log: ", "kubelet.json", "permission denied", "next: ", "journalctl -u kubelet")
		hasNoSecret(t, result)
		h.Slipway(t, "validate", "cluster", "--name", "demo").Fails(t, "host w1: kubelet", "permission denied")
		m[1].Run(t, "rm -r /etc/systemd/system/kubelet.service.d; systemctl daemon-reload")
	})
	h.Step(t, "a host that dies on the way", func(t *testing.T) {
		h.OnlyInFull(t)
		m[2].Power(t, "wipe")
		p := h.Start(t, "", "slipway", lab.Apply(h.Inventory(t, lab.Hosts(1, 2)...), "--yes")...)
		p.Await(t, "w2: receiving")
		m[2].Power(t, "off")
		hasNoSecret(t, p.Wait().Fails(t, "host w2: SSH", "next: check that the host is up"))
	})
	h.Step(t, "--timeout ends a wait for a host", func(t *testing.T) {
		h.OnlyInFull(t)
		h.Slipway(t, lab.Apply(h.Inventory(t, lab.Hosts(1, 2)...), "--yes", "--timeout", "4s")...).Fails(t, "--timeout of 4s", "host w2: SSH")
	})
	h.Step(t, "the same command then succeeds", func(t *testing.T) {
		h.OnlyInFull(t)
		m[2].Power(t, "on")
		h.Slipway(t, lab.Apply(h.Inventory(t, lab.Hosts(1, 2)...), "--yes")...).OK(t)
		h.Validate(t, "--probe")
	})
	h.Step(t, "the probe finds a blocked overlay", func(t *testing.T) {
		h.OnlyInFull(t)
		m[1].Run(t, "nft add table ip wall; nft add chain ip wall in '{ type filter hook input priority 0; }'; nft add rule ip wall in ip saddr "+m[2].Address+" udp dport 8472 drop")
		h.Slipway(t, "validate", "cluster", "--name", "demo", "--probe").Fails(t, "host w2: pod network", "to one on w1", "UDP port 8472")
	})
	h.Step(t, "delete keeps the state while a host is away", func(t *testing.T) {
		h.OnlyInFull(t)
		remove := []string{"delete", "cluster", "--name", "demo", "--yes"}
		m[2].Power(t, "off")
		h.Slipway(t, remove...).Fails(t, "host w2: SSH", "--unregister")
		h.Slipway(t, append(remove, "--timeout", "1s")...).Fails(t, "--timeout of 1s")
		m[2].Power(t, "on")
		h.Slipway(t, remove...).OK(t)
		h.Equal(t, "/opt on w2", m[2].Run(t, "ls /opt"), "")
		untouched(t)
	})
}
