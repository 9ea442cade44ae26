//go:build e2e && linux

package harness

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

// SSHArguments returns the arguments with which every test runs ssh, followed by the given ones.
// Without the keepalives, a session whose machine loses power hangs: in batch mode Debian's ssh sends the first after five minutes.
func SSHArguments(key string, more ...string) []string {
	return append([]string{
		"-F", "none", "-i", key, "-o", "BatchMode=yes", "-o", "ConnectTimeout=10", "-o", "ServerAliveInterval=2", "-o", "ServerAliveCountMax=30",
		"-o", "UserKnownHostsFile=/dev/null", "-o", "StrictHostKeyChecking=no", "-o", "LogLevel=ERROR", "-o", "KexAlgorithms=curve25519-sha256",
	}, more...)
}

// SSHThrough runs a command by way of a bastion. Both are given as user@address.
func SSHThrough(t *testing.T, key, bastion, machine, command string) Result {
	t.Helper()
	jump := "ProxyCommand=ssh " + strings.Join(SSHArguments(key, "-W", "%h:%p", bastion), " ")
	return Run(t, "ssh", SSHArguments(key, "-o", jump, machine, command)...)
}

// Machine is one of the lab's.
type Machine struct{ Address string }

// Start starts a shell script as root.
func (m *Machine) Start(t *testing.T, input, script string) *Process {
	t.Helper()
	return Start(t, input, "ssh", SSHArguments(os.Getenv("LAB_SSH_KEY"), "root@"+m.Address, "set -e; "+script)...)
}

// Try runs a shell script as root.
func (m *Machine) Try(t *testing.T, script string) Result {
	t.Helper()
	return m.Start(t, "", script).Wait()
}

// Run runs a shell script that must succeed, and returns its output.
func (m *Machine) Run(t *testing.T, script string) string {
	t.Helper()
	return m.Try(t, script).OK(t)
}

// Write writes a file.
func (m *Machine) Write(t *testing.T, path, content string) {
	t.Helper()
	m.Start(t, content, fmt.Sprintf(`mkdir -p "$(dirname %[1]s)"; cat >%[1]s`, path)).Wait().OK(t)
}

// Power turns the machine off or on, or wipes it.
func (m *Machine) Power(t *testing.T, action string) {
	t.Helper()
	Command(t, "power", action, m.Address)
}

// Services returns a text that changes whenever one of the cluster's services is restarted.
func (m *Machine) Services(t *testing.T) string {
	t.Helper()
	return m.Run(t, `cd /etc/systemd/system; systemctl show -p Id -p InvocationID $(grep -l 'Written by Slipway' *.service) | xargs -n2`)
}

// Host is a line of an inventory. Roles holds c, e and w, for the control plane, etcd and workers.
type Host struct {
	Name    string
	Machine *Machine
	Roles   string
	// Variables are further key=value pairs.
	Variables string
}

// Inventory writes an INI inventory, and returns its path.
func Inventory(t *testing.T, hosts ...Host) string {
	t.Helper()
	var text strings.Builder
	for _, h := range hosts {
		fmt.Fprintf(&text, "%s ansible_host=%s %s\n", h.Name, h.Machine.Address, h.Variables)
	}
	for role, group := range map[string]string{"c": "kube_control_plane", "e": "etcd", "w": "kube_node"} {
		fmt.Fprintf(&text, "[%s]\n", group)
		for _, h := range hosts {
			if strings.Contains(h.Roles, role) {
				fmt.Fprintln(&text, h.Name)
			}
		}
	}
	return WriteFile(t, "hosts.ini", text.String())
}

// Hosts names the lab's first machines cp1, cp2 and so on, and the next ones w1, w2 and so on.
func (l *Lab) Hosts(controlPlanes, workers int) (hosts []Host) {
	for i := range controlPlanes {
		hosts = append(hosts, Host{Name: fmt.Sprint("cp", i+1), Machine: l.Machines[i], Roles: "ce"})
	}
	for i := range workers {
		hosts = append(hosts, Host{Name: fmt.Sprint("w", i+1), Machine: l.Machines[controlPlanes+i], Roles: "w"})
	}
	return hosts
}

// Apply returns the arguments that apply an inventory as the cluster demo.
func (l *Lab) Apply(inventory string, more ...string) []string {
	return append([]string{"apply", "-i", inventory, "--name", "demo", "--private-key", l.Key, "-u", "admin", "--become"}, more...)
}

// Validate ends the test unless the cluster demo becomes healthy.
func Validate(t *testing.T, more ...string) string {
	t.Helper()
	return Slipway(t, append([]string{"validate", "cluster", "--name", "demo", "--wait", Patience.String()}, more...)...).OK(t)
}
