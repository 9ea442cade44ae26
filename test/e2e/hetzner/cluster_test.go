//go:build e2e && linux

package hetzner

import (
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"testing"

	h "github.com/slipway/slipway/test/e2e/harness"
	"github.com/slipway/slipway/test/lab/hetznerfake"
)

// TestCloudServers follows a cluster of 3+2 from its creation to its deletion.
func TestCloudServers(t *testing.T) {
	h.OnlyInFull(t)
	c := newLive(t, "cloud.k8s.local")
	h.Step(t, "create", func(t *testing.T) {
		c.Slipway(t, c.creation("--control-plane-count=3", "--node-count=2", "--kubernetes-version=1.33.4")...).OK(t)
		preview := c.Do(t, "update", "cluster")
		h.Contains(t, preview.OK(t), "server", "volume", "EUR a month")
		takeInventory(t).sameAs(t, c.before)
		h.Lacks(t, preview.Output()+c.Update(t).Output(), hetznerfake.Token)
		c.Validate(t, "--probe")
		c.nodesMatchServers(t)
	})
	t.Run("ways in", c.checkWaysIn)
	t.Run("a second update", c.checkIdleUpdate)
	t.Run("the token is rotated", c.checkRotation)

	c.Kubectl(t, "create", "configmap", "early").OK(t)
	h.Step(t, "a group grows and shrinks", func(t *testing.T) {
		h.OnlyInFull(t)
		for _, size := range []string{"3", "1"} {
			c.Do(t, "edit", "ig", c.Instances(t, "worker")[0].InstanceGroup, "--set", "spec.minSize="+size, "--set", "spec.maxSize="+size).OK(t)
			c.Update(t)
			c.Validate(t)
			h.Equal(t, "workers", len(c.Instances(t, "worker")), int(size[0]-'0'))
			c.nodesMatchServers(t)
		}
	})
	members := c.Instances(t, "control-plane")[0].EtcdMembers(t)
	keptItsData := func(t *testing.T) {
		t.Helper()
		c.Validate(t, "--probe")
		c.Kubectl(t, "get", "configmap", "early").OK(t)
		h.Equal(t, "etcd's members", c.Instances(t, "control-plane")[0].EtcdMembers(t), members)
		c.nodesMatchServers(t)
	}
	h.Step(t, "upgrade", func(t *testing.T) {
		h.OnlyInFull(t)
		c.Do(t, "edit", "cluster", "--set", "spec.kubernetesVersion=1.34.3").OK(t)
		c.Update(t)
		c.Do(t, "rolling-update", "cluster", "--yes").OK(t)
		h.Equal(t, "kubelets", c.Kubectl(t, "get", "nodes", "-o", "jsonpath={.items[*].status.nodeInfo.kubeletVersion}").OK(t), "v1.34.3 v1.34.3 v1.34.3 v1.34.3")
		keptItsData(t)
	})
	h.Step(t, "the whole control plane is deleted", func(t *testing.T) {
		h.OnlyInFull(t)
		deleteServers(t, c.Instances(t, "control-plane")...)
		c.Update(t)
		keptItsData(t)
	})
	h.Step(t, "a control-plane server is repaired", func(t *testing.T) {
		h.OnlyInFull(t)
		broken := c.Instances(t, "control-plane")[1]
		h.Command(t, "power", "off", broken.ID)
		c.AwaitNotReady(t, broken.NodeName)
		c.Update(t, "--repair", "--repair-after", "1s")
		if c.Instances(t, "control-plane")[1].ID == broken.ID {
			t.Error("the server is still there")
		}
		keptItsData(t)
	})
	t.Run("delete", c.checkDeletion)
}

// checkWaysIn shows that the API is behind the balancer, that the user's key opens the servers, and that workers hold no token.
func (c *live) checkWaysIn(t *testing.T) {
	var listed struct {
		Balancers []struct {
			Public struct{ IPv4 struct{ IP string } } `json:"public_net"`
		} `json:"load_balancers"`
	}
	send(t, http.MethodGet, os.Getenv("HCLOUD_ENDPOINT")+"/load_balancers", nil, &listed)
	server, err := url.Parse(c.Kubectl(t, "config", "view", "--minify", "-o", "jsonpath={.clusters[0].cluster.server}").OK(t))
	h.Must(t, err)
	h.Equal(t, "the kubeconfig's server", server.Hostname(), listed.Balancers[0].Public.IPv4.IP)

	worker := c.Instances(t, "worker")[0]
	h.Equal(t, "the worker's name", h.Run(t, "ssh", h.SSHArguments(c.key, "root@"+worker.ExternalIP, "hostname")...).OK(t), worker.NodeName)
	h.Equal(t, "files with the token", worker.Exec(t, "grep -rlF -e "+hetznerfake.Token+" /etc /var/lib/cloud /var/lib/slipway 2>/dev/null || true"), "")
	h.Contains(t, c.Kubectl(t, "get", "node", worker.NodeName, "--show-labels").OK(t),
		"topology.kubernetes.io/region=fsn1", "node.kubernetes.io/instance-type=cx23", "kops.k8s.io/instancegroup="+worker.InstanceGroup)
}

func (c *live) checkRotation(t *testing.T) {
	stored := func() string {
		return c.Kubectl(t, "-n", "kube-system", "get", "secret", "hcloud", "-o", `go-template={{index .data "token" | base64decode}}`).OK(t)
	}
	rotate := []string{"rotate", "cloud-credentials", c.Name, "--yes"}
	c.With("HCLOUD_TOKEN="+hetznerfake.OtherProjectToken).Slipway(t, rotate...).Fails(t, "project")
	h.Equal(t, "the token", stored(), hetznerfake.Token)
	rotation := c.With("HCLOUD_TOKEN="+hetznerfake.SecondToken).Slipway(t, rotate...)
	rotation.OK(t)
	h.Lacks(t, rotation.Output(), hetznerfake.Token, hetznerfake.SecondToken)
	h.Equal(t, "the token", stored(), hetznerfake.SecondToken)
	for _, server := range c.Instances(t, "control-plane") {
		h.Equal(t, "files with the old token", server.Exec(t, "grep -rlF -e "+hetznerfake.Token+" /etc/slipway || true"), "")
	}
}

// TestANeighbourIsLeftAlone deletes one of two clusters that have one name and one project.
func TestANeighbourIsLeftAlone(t *testing.T) {
	h.OnlyInFull(t)
	neighbour := newLive(t, "twin.k8s.local")
	neighbour.Slipway(t, neighbour.creation("--yes")...).OK(t)
	t.Run("the other comes and goes", func(t *testing.T) {
		c := newLive(t, neighbour.Name)
		c.Slipway(t, c.creation("--yes")...).OK(t)
		c.checkDeletion(t)
	})
	neighbour.Validate(t, "--probe")
	neighbour.checkDeletion(t)
}

// TestPrivateServers reaches servers that have no public address through a bastion.
func TestPrivateServers(t *testing.T) {
	h.OnlyInFull(t)
	c := newLive(t, "private.k8s.local")
	c.Slipway(t, c.creation("--topology=private", "--yes")...).Fails(t, "SSH cannot reach them")
	c.Slipway(t, c.creation("--topology=private", "--bastion", "--yes")...).OK(t)
	c.Validate(t, "--probe")
	nodes, bastion := c.Instances(t, "control-plane", "worker"), c.Instances(t, "bastion")[0]
	if slices.ContainsFunc(nodes, func(i h.Instance) bool { return i.ExternalIP != "" }) {
		t.Errorf("a node has a public address: %v", nodes)
	}
	name := h.SSHThrough(t, c.key, "root@"+bastion.ExternalIP, "root@"+nodes[0].InternalIP, "hostname").OK(t)
	h.Equal(t, "the name of "+nodes[0].InternalIP, strings.TrimSpace(name), nodes[0].NodeName)
	t.Run("a second update", c.checkIdleUpdate)
	t.Run("delete", c.checkDeletion)
}
