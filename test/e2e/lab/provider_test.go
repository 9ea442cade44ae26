//go:build e2e && linux

package lab

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/slipway/slipway/internal/cloud/local"
	"github.com/slipway/slipway/internal/spec"
	"github.com/slipway/slipway/test/e2e/harness"
)

// ensureVariable makes the test binary a command that starts the cluster with that ID.
const ensureVariable = "LAB_TEST_ENSURE"

func cluster(id string, controlPlanes, workers int, egress bool) *local.Cluster {
	return local.New(id, spec.Config{
		Cluster: spec.Cluster{Metadata: spec.Metadata{Name: "demo"}, Spec: spec.ClusterSpec{Local: spec.Local{Egress: egress}}},
		Groups: []spec.InstanceGroup{
			{Metadata: spec.Metadata{Name: "control"}, Spec: spec.InstanceGroupSpec{Role: spec.GroupControlPlane, MinSize: &controlPlanes}},
			{Metadata: spec.Metadata{Name: "nodes"}, Spec: spec.InstanceGroupSpec{Role: spec.GroupNode, MinSize: &workers}},
		},
	}, nil)
}

func ensure(c *local.Cluster) error {
	key, err := os.ReadFile(os.Getenv("LAB_SSH_KEY") + ".pub")
	if err != nil {
		return err
	}
	return c.Ensure(context.Background(), string(key))
}

func ensureAndExit(id string) {
	if err := ensure(cluster(id, 1, 1, false)); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

func ensureCommand(t *testing.T, id string) *exec.Cmd {
	t.Helper()
	self, err := os.Executable()
	harness.Must(t, err)
	command := exec.Command(self)
	command.Env, command.Stderr = append(os.Environ(), ensureVariable+"="+id), os.Stderr
	return command
}

func machines(t *testing.T, c *local.Cluster) map[string]*machine {
	t.Helper()
	hosts, err := c.Hosts()
	harness.Must(t, err)
	byName := map[string]*machine{}
	for _, host := range hosts {
		byName[host.Name] = &machine{address: host.Address, user: host.SSH.User, dial: c.Dial}
	}
	return byName
}

func pending(t *testing.T, c *local.Cluster) string {
	t.Helper()
	steps, err := c.Pending(t.Context())
	harness.Must(t, err)
	return strings.Join(steps, ", ")
}

// supervisors returns the IDs of the processes, among those of this lab, that supervise a cluster.
func supervisors(t *testing.T, id string) (pids []int) {
	t.Helper()
	files, err := filepath.Glob("/proc/[0-9]*/cmdline")
	harness.Must(t, err)
	for _, file := range files {
		if text, _ := os.ReadFile(file); string(text) == "slipway-machines\x00"+clusterDir(id)+"\x00" {
			pid, err := strconv.Atoi(filepath.Base(filepath.Dir(file)))
			harness.Must(t, err)
			pids = append(pids, pid)
		}
	}
	return pids
}

func clusterDir(id string) string { return filepath.Join(os.Getenv("SLIPWAY_LOCAL_DIR"), id) }

func TestProvider(t *testing.T) {
	if harness.Enter(t, 0) == nil {
		return
	}
	// The path is too long for a socket's address, and awkward in mount options.
	t.Setenv("SLIPWAY_LOCAL_DIR", filepath.Join(os.Getenv("SLIPWAY_LOCAL_DIR"), "a b,c:d"+strings.Repeat("x", 100)))
	c := cluster("one", 1, 1, false)
	harness.Equal(t, "pending at first", pending(t, c), "create machine control-1, create machine nodes-1")
	first := machines(t, c)
	harness.Must(t, ensureCommand(t, "one").Run())
	harness.Equal(t, "pending after the command has ended", pending(t, c), "")
	boot := first["nodes-1"].run(t, "echo kept >/var/lib/kept; "+bootID)
	api, err := c.APIAddress()
	harness.Must(t, err)

	c = cluster("one", 2, 1, false)
	harness.Equal(t, "pending for a larger group", pending(t, c), "create machine control-2")
	harness.Must(t, ensure(c))
	grown := machines(t, c)
	harness.Equal(t, "address of an earlier machine", grown["nodes-1"].address, first["nodes-1"].address)
	harness.Equal(t, "boot of an earlier machine", first["nodes-1"].run(t, bootID), boot)
	harness.Contains(t, first["nodes-1"].run(t, "getent hosts control-2"), grown["control-2"].address)

	first["nodes-1"].greet(t, 6443)
	harness.Equal(t, "API while only a worker listens", greeting(t, api), "")
	grown["control-2"].greet(t, 6443)
	harness.Equal(t, "API while the second control plane listens", greeting(t, api), "m3")
	grown["control-1"].greet(t, 6443)
	harness.Equal(t, "API while both listen", greeting(t, api), "m1")
	grown["control-1"].run(t, "systemd-run --on-active=0.1 --timer-property=AccuracySec=1ms systemctl poweroff")
	harness.Eventually(t, "the machine is off", func() error { return unless(pending(t, c) == "start machine control-1", pending(t, c)) })
	harness.Equal(t, "API while the first is off", greeting(t, api), "m3")

	// The end of the supervisor is what a reboot of the host looks like.
	harness.Must(t, syscall.Kill(supervisors(t, "one")[0], syscall.SIGKILL))
	harness.Eventually(t, "all are off", func() error { return unless(strings.Count(pending(t, c), "start machine") == 3, pending(t, c)) })
	_, err = first["nodes-1"].try("true")
	harness.Contains(t, fmt.Sprint(err), "slipway update cluster --name demo --yes")
	var squatter net.Listener
	harness.Eventually(t, "the API's port is free", func() error { squatter, err = net.Listen("tcp", api); return err })
	harness.Contains(t, fmt.Sprint(ensure(c)), "address already in use")
	squatter.Close()
	harness.Must(t, ensure(c))
	harness.Equal(t, "file after a restart", first["nodes-1"].run(t, "cat /var/lib/kept"), "kept")
	harness.Equal(t, "API after a restart", greeting(t, api), "m1")

	other := cluster("two", 1, 0, false)
	harness.Must(t, ensure(other))
	data, mountPoint := t.TempDir(), filepath.Join(clusterDir("one"), "machines/m2/disk/var-lib/misc")
	harness.Must(t, os.WriteFile(filepath.Join(data, "precious"), nil, 0o600))
	harness.Must(t, syscall.Mount(data, mountPoint, "", syscall.MS_BIND, ""))
	harness.Contains(t, fmt.Sprint(c.Destroy(t.Context())), "mounted on "+mountPoint)
	harness.Must(t, syscall.Unmount(mountPoint, 0))
	_, err = os.Stat(filepath.Join(data, "precious"))
	harness.Must(t, err)

	harness.Must(t, c.Destroy(t.Context()))
	harness.Must(t, c.Destroy(t.Context()))
	_, err = os.Stat(clusterDir("one"))
	harness.Equal(t, "the folder is gone", os.IsNotExist(err), true)
	harness.Equal(t, "supervisors", len(supervisors(t, "one")), 0)
	_, err = net.Dial("tcp", api)
	harness.Contains(t, fmt.Sprint(err), "connection refused")
	harness.Equal(t, "another cluster's machine", machines(t, other)["control-1"].run(t, "hostname"), "m1")
}

func TestProviderAfterKill(t *testing.T) {
	harness.OnlyInFull(t)
	if harness.Enter(t, 0) == nil {
		return
	}
	for _, mark := range []string{"", "layout.json", "control", "machines/m1", "machines/m2/disk"} {
		id := "killed"
		command := ensureCommand(t, id)
		harness.Must(t, command.Start())
		for deadline := time.Now().Add(harness.Patience); ; time.Sleep(time.Millisecond) {
			if _, err := os.Stat(filepath.Join(clusterDir(id), mark)); err == nil {
				break
			} else if time.Now().After(deadline) {
				t.Fatal(err)
			}
		}
		harness.Must(t, command.Process.Kill())
		_ = command.Wait() // it was killed

		// Two at once must agree, too.
		second := ensureCommand(t, id)
		harness.Must(t, second.Start())
		c := cluster(id, 1, 1, false)
		harness.Must(t, ensure(c))
		harness.Must(t, second.Wait())
		harness.Equal(t, "hostname after a kill at "+mark, machines(t, c)["nodes-1"].run(t, "hostname"), "m2")
		harness.Equal(t, "supervisors after a kill at "+mark, len(supervisors(t, id)), 1)
		harness.Must(t, c.Destroy(t.Context()))
	}
}

// Here the lab plays the host and the world beyond it.
func TestEgress(t *testing.T) {
	if harness.Enter(t, 0) == nil {
		return
	}
	outside := os.Getenv("LAB_GATEWAY")
	harness.Command(t, "name", "registry.example.test", outside)
	port := serve(t, "0.0.0.0", "reached")
	const curl = "curl -sS --max-time 10 "
	sealed, open := cluster("egress", 1, 0, false), cluster("egress", 1, 0, true)
	m := machines(t, sealed)["control-1"]
	expectSealed := func() {
		t.Helper()
		output, _ := m.try(curl + outside + ":" + port)
		harness.Contains(t, output, "(7) Failed to connect")
		output, _ = m.try(curl + "registry.example.test:" + port)
		harness.Contains(t, output, "(6) Could not resolve")
	}
	hostSettings := func() string {
		output, err := exec.Command("sh", "-c", "ip route && ip -brief link && grep -r . /proc/sys/net/ipv4/conf").Output()
		harness.Must(t, err)
		return string(output)
	}
	before := hostSettings()

	harness.Must(t, ensure(sealed))
	expectSealed()
	for range 2 {
		harness.Equal(t, "pending", pending(t, open), "turn on the machines' egress")
		harness.Must(t, ensure(open))
		harness.Equal(t, "page by name", m.run(t, curl+"registry.example.test:"+port), "reached")
		// slirp4netns would show the host's loopback at these addresses.
		for _, alias := range []string{"10.78.0.2", "10.78.0.3"} {
			output, _ := m.try(curl + alias + ":" + port)
			harness.Contains(t, output, "(7) Failed to connect")
		}
		harness.Equal(t, "the host's routes, links and sysctls", hostSettings(), before)

		harness.Equal(t, "pending", pending(t, sealed), "turn off the machines' egress")
		harness.Must(t, ensure(sealed))
		expectSealed()
	}
}
