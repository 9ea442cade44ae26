//go:build e2e && linux

package openstack

import (
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"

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

// cluster is as the present operator sees it, since tests change the operator.
func (c *live) cluster() h.Cluster { return h.Cluster{Shell: c.Shell, Name: c.name} }

func (c *live) run(t *testing.T, arguments ...string) h.Result {
	t.Helper()
	return c.cluster().Do(t, arguments...)
}

// deleteServers deletes servers behind Slipway's back.
func (c *live) deleteServers(t *testing.T, servers ...h.Instance) {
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
	for _, i := range c.cluster().Instances(t, "control-plane", "worker") {
		want = append(want, fmt.Sprintf("%s openstack:///%s %s", i.NodeName, i.ID, i.InternalIP))
	}
	slices.Sort(want)
	const line = `{.metadata.name} {.spec.providerID} {.status.addresses[?(@.type=="InternalIP")].address}{.spec.unschedulable}`
	h.Equal(t, "nodes", c.Kubectl(t, "get", "nodes", "-o", `jsonpath={range .items[*]}`+line+`{"\n"}{end}`).OK(t), strings.Join(want, "\n"))
}

func (c *live) cloudConf(t *testing.T) string {
	t.Helper()
	return c.Kubectl(t, "-n", "kube-system", "get", "secret", "cloud-config", "-o", `go-template={{index .data "cloud.conf" | base64decode}}`).OK(t)
}
