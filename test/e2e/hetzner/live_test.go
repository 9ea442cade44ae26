//go:build e2e && linux

package hetzner

import (
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	h "github.com/slipway/slipway/test/e2e/harness"
	"github.com/slipway/slipway/test/lab/hetznerfake"
)

// live is a cluster whose servers boot, with an operator of its own.
type live struct {
	h.Cluster
	// key is the user's private SSH key.
	key string
	// before is the project without the cluster.
	before inventory
}

func newLive(t *testing.T, name string) *live {
	t.Helper()
	h.NewHome(t)
	c := &live{Cluster: h.Cluster{Shell: h.Shell{Env: os.Environ()}, Name: name}, key: h.SSHKey(t), before: takeInventory(t)}
	t.Cleanup(func() {
		var breaches []string
		send(t, http.MethodGet, control("/breaches"), nil, &breaches)
		h.Equal(t, "breaches of the API's description", strings.Join(breaches, "\n"), "")
		if behave(t, hetznerfake.Options{}); t.Failed() {
			// The next test needs the cores and the existing machines.
			c.Slipway(t, "delete", "cluster", name, "--yes")
		}
	})
	return c
}

// creation returns the arguments of `create cluster`.
func (c *live) creation(more ...string) []string {
	return append([]string{
		"create", "cluster", "--cloud", "hetzner", "--name", c.Name, "--zones", "fsn1", "--ssh-public-key", c.key + ".pub",
	}, more...)
}

// listHosts stores a group of existing machines.
func (c *live) listHosts(t *testing.T, hosts ...string) {
	t.Helper()
	group := fmt.Sprintf(`apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata: {name: big, labels: {kops.k8s.io/cluster: %s}}
spec: {role: Node, hosts: [%s]}
`, c.Name, strings.Join(hosts, ", "))
	c.Do(t, "replace", "--force", "-f", h.WriteFile(t, "big.yaml", group)).OK(t)
}

// nodesMatchServers checks that each server is a Node with its ID and address, that none is cordoned, and that there is no other.
func (c *live) nodesMatchServers(t *testing.T) {
	t.Helper()
	var want []string
	for _, i := range c.Instances(t, "control-plane", "worker") {
		want = append(want, fmt.Sprintf("%s hcloud://%s %s", i.NodeName, i.ID, i.InternalIP))
	}
	slices.Sort(want)
	const line = `{.metadata.name} {.spec.providerID} {.status.addresses[?(@.type=="InternalIP")].address}{.spec.unschedulable}`
	h.Equal(t, "nodes", c.Kubectl(t, "get", "nodes", "-o", `jsonpath={range .items[*]}`+line+`{"\n"}{end}`).OK(t), strings.Join(want, "\n"))
}

// checkIdleUpdate shows that an update with nothing to do writes nothing.
func (c *live) checkIdleUpdate(t *testing.T) {
	earlier := len(requests(t))
	h.Contains(t, c.Update(t).Stdout, "No changes")
	// The cloud controller may add a list or two.
	made := requests(t)[earlier:]
	if t.Logf("measured: %d requests", len(made)); len(made) == 0 || len(made) > 40 || len(writesAmong(made)) > 0 {
		t.Errorf("it made these requests:\n%s", made)
	}
}

// checkDeletion shows that `delete` leaves the project as it was.
func (c *live) checkDeletion(t *testing.T) {
	built := takeInventory(t)
	h.Contains(t, c.Do(t, "delete", "cluster").OK(t), "server")
	takeInventory(t).sameAs(t, built)
	c.Do(t, "delete", "cluster", "--yes").OK(t)
	takeInventory(t).sameAs(t, c.before)
	h.Lacks(t, c.Slipway(t, "get", "clusters").Stdout, c.Name)
}

// deleteServers deletes servers behind Slipway's back.
func deleteServers(t *testing.T, servers ...h.Instance) {
	t.Helper()
	for _, server := range servers {
		send(t, http.MethodDelete, os.Getenv("HCLOUD_ENDPOINT")+"/servers/"+server.ID, nil, nil)
	}
	for _, server := range servers {
		h.Eventually(t, server.NodeName+" is gone", func() error {
			// A server is in no list before it has let go of its address.
			if slices.ContainsFunc(takeInventory(t), func(line string) bool { return strings.Contains(line, `"assignee_id":`+server.ID+",") }) {
				return fmt.Errorf("server %s still has its address", server.ID)
			}
			return nil
		})
	}
}
