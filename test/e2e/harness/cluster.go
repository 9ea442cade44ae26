//go:build e2e && linux

package harness

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"
)

// Cluster is a cluster on a cloud, as one operator sees it.
type Cluster struct {
	Shell
	Name string
}

// Do runs a command on the cluster.
func (c Cluster) Do(t *testing.T, arguments ...string) Result {
	t.Helper()
	began := time.Now()
	result := c.Slipway(t, append(arguments, "--name", c.Name)...)
	t.Logf("%s took %s", strings.Join(arguments, " "), time.Since(began).Round(time.Second))
	if os.Getenv("E2E_VERBOSE") == "1" {
		t.Log(result.Output())
	}
	return result
}

// Update ends the test unless `update cluster --yes` succeeds.
func (c Cluster) Update(t *testing.T, more ...string) Result {
	t.Helper()
	result := c.Do(t, append([]string{"update", "cluster", "--yes"}, more...)...)
	result.OK(t)
	return result
}

// Validate ends the test unless the cluster becomes healthy.
func (c Cluster) Validate(t *testing.T, more ...string) {
	t.Helper()
	c.Do(t, append([]string{"validate", "cluster", "--wait", Patience.String()}, more...)...).OK(t)
}

// Instance is a line of `get instances`.
type Instance struct {
	ID, NodeName, InternalIP, ExternalIP, InstanceGroup, Status, State string
	Roles                                                              []string
}

// Instances returns those with one of the roles, sorted by name.
func (c Cluster) Instances(t *testing.T, roles ...string) (found []Instance) {
	t.Helper()
	Must(t, json.Unmarshal([]byte(c.Slipway(t, "get", "instances", "--name", c.Name, "-o", "json").OK(t)), &found))
	found = slices.DeleteFunc(found, func(i Instance) bool {
		return !slices.ContainsFunc(i.Roles, func(role string) bool { return slices.Contains(roles, role) })
	})
	slices.SortFunc(found, func(a, b Instance) int { return strings.Compare(a.NodeName, b.NodeName) })
	return found
}

// AwaitNotReady returns when Kubernetes has noticed that a node is lost.
func (c Cluster) AwaitNotReady(t *testing.T, node string) {
	t.Helper()
	Eventually(t, node+" is NotReady", func() error {
		ready := c.Kubectl(t, "get", "node", node, "-o", `jsonpath={.status.conditions[?(@.type=="Ready")].status}`)
		if ready.Status != 0 || ready.Stdout == "True" {
			return fmt.Errorf("kubectl says %s", ready.Output())
		}
		return nil
	})
}

// Start starts a program as root on a server, past its network.
func (i Instance) Start(t *testing.T, command ...string) *Process {
	t.Helper()
	return Start(t, "", labScript, append([]string{"exec", i.ID}, command...)...)
}

// Try runs a script in that way.
func (i Instance) Try(t *testing.T, script string) Result {
	t.Helper()
	return i.Start(t, "sh", "-ec", script).Wait()
}

// Exec is Try for a script that must succeed. It returns the output.
func (i Instance) Exec(t *testing.T, script string) string {
	t.Helper()
	return i.Try(t, script).OK(t)
}

// EtcdMembers returns the members that a control-plane server knows.
func (i Instance) EtcdMembers(t *testing.T) string {
	t.Helper()
	return i.Exec(t, "/opt/slipway/bin/etcdctl member list | sort")
}
