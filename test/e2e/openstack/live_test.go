//go:build e2e && linux

package openstack

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gophercloud/gophercloud/v2"

	h "github.com/slipway/slipway/test/e2e/harness"
)

// live is a cluster whose servers boot. Its tests do not run in parallel, since one takes every core.
type live struct {
	*project
	name string
	// key is the user's private SSH key, which lies outside every home.
	key string
}

func newLive(t *testing.T, name string) *live {
	t.Helper()
	c := &live{project: newProject(t), name: name, key: h.SSHKey(t)}
	// For the harness's own calls of kubectl.
	t.Setenv("KUBECONFIG", filepath.Join(c.Home, ".kube", "config"))
	return c
}

// creation returns the arguments of `create cluster`.
func (c *live) creation(more ...string) []string {
	return append([]string{
		"create", "cluster", "--cloud", "openstack", "--name", c.name, "--zones", mainZone, "--network-cidr", "10.0.0.0/24",
		"--image", bootableImage, "--node-size", smallFlavor, "--control-plane-size", smallFlavor,
		"--ssh-public-key", c.key + ".pub", "--networking", "builtin", "--os-ext-net", externalNetwork,
	}, more...)
}

// run runs a command on the cluster.
func (c *live) run(t *testing.T, arguments ...string) h.Result {
	t.Helper()
	began := time.Now()
	result := c.Slipway(t, append(arguments, "--name", c.name)...)
	t.Logf("%s took %s", strings.Join(arguments, " "), time.Since(began).Round(time.Second))
	if os.Getenv("E2E_VERBOSE") == "1" {
		t.Log(result.Output())
	}
	return result
}

func (c *live) update(t *testing.T, more ...string) h.Result {
	t.Helper()
	result := c.run(t, append([]string{"update", "cluster", "--yes"}, more...)...)
	result.OK(t)
	return result
}

func (c *live) validate(t *testing.T, more ...string) {
	t.Helper()
	c.run(t, append([]string{"validate", "cluster", "--wait", h.Patience.String()}, more...)...).OK(t)
}

// instance is a line of `get instances`.
type instance struct {
	ID, NodeName, InternalIP, ExternalIP, InstanceGroup string
	Roles                                               []string
}

// instances returns those with one of the roles, sorted by name.
func (c *live) instances(t *testing.T, roles ...string) (found []instance) {
	t.Helper()
	h.Must(t, json.Unmarshal([]byte(c.Slipway(t, "get", "instances", "--name", c.name, "-o", "json").OK(t)), &found))
	found = slices.DeleteFunc(found, func(i instance) bool {
		return !slices.ContainsFunc(i.Roles, func(role string) bool { return slices.Contains(roles, role) })
	})
	slices.SortFunc(found, func(a, b instance) int { return strings.Compare(a.NodeName, b.NodeName) })
	return found
}

// shell runs a script as root on a server, past its network.
func (i instance) shell(t *testing.T, script string) string {
	t.Helper()
	return h.Run(t, "../../../hack/lab", "exec", i.ID, "sh", "-ec", script).OK(t)
}

func (i instance) etcdMembers(t *testing.T) string {
	t.Helper()
	return i.shell(t, "/opt/slipway/bin/etcdctl member list | sort")
}

// deleteServers deletes servers behind Slipway's back.
func (c *live) deleteServers(t *testing.T, servers ...instance) {
	t.Helper()
	for _, server := range servers {
		send(t, c.Nova, http.MethodDelete, "servers/"+server.ID, nil)
	}
	for _, server := range servers {
		h.Eventually(t, server.NodeName+" is gone", func() error {
			if _, err := call(c.Nova, http.MethodGet, "servers/"+server.ID, nil); !gophercloud.ResponseCodeIs(err, http.StatusNotFound) {
				return fmt.Errorf("it is still known: %w", err)
			}
			return nil
		})
	}
}

// nodesMatchServers checks that each server is a Node with its ID and address, that none is cordoned, and that there is no other.
func (c *live) nodesMatchServers(t *testing.T) {
	t.Helper()
	var want []string
	for _, i := range c.instances(t, "control-plane", "worker") {
		want = append(want, fmt.Sprintf("%s openstack:///%s %s", i.NodeName, i.ID, i.InternalIP))
	}
	slices.Sort(want)
	const line = `{.metadata.name} {.spec.providerID} {.status.addresses[?(@.type=="InternalIP")].address}{.spec.unschedulable}`
	h.Equal(t, "nodes", c.Kubectl(t, "get", "nodes", "-o", `jsonpath={range .items[*]}`+line+`{"\n"}{end}`).OK(t), strings.Join(want, "\n"))
}

func (c *live) awaitNotReady(t *testing.T, node string) {
	t.Helper()
	h.Eventually(t, node+" is NotReady", func() error {
		ready := c.Kubectl(t, "get", "node", node, "-o", `jsonpath={.status.conditions[?(@.type=="Ready")].status}`)
		if ready.Status != 0 || ready.Stdout == "True" {
			return fmt.Errorf("kubectl says %s", ready.Output())
		}
		return nil
	})
}

func (c *live) cloudConf(t *testing.T) string {
	t.Helper()
	return c.Kubectl(t, "-n", "kube-system", "get", "secret", "cloud-config", "-o", `go-template={{index .data "cloud.conf" | base64decode}}`).OK(t)
}
