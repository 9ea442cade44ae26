//go:build e2e && linux

package openstack

import (
	"net/http"
	"net/url"
	"slices"
	"testing"

	h "github.com/slipway/slipway/test/e2e/harness"
	"github.com/slipway/slipway/test/lab/apiproxy"
)

// TestPrivateCluster follows a kOps user's cluster from its creation to its deletion.
func TestPrivateCluster(t *testing.T) {
	c := newLive(t, "my-cluster.k8s.local")
	empty, controlPlanes := c.snapshot(t), "--control-plane-count=1"
	if h.Full() {
		controlPlanes = "--control-plane-count=3"
	}

	h.Step(t, "create", func(t *testing.T) {
		c.Slipway(t, c.creation(controlPlanes, "--node-count=1", "--etcd-storage-type", otherVolumeType,
			"--api-loadbalancer-type", "public", "--topology", "private", "--bastion")...).OK(t)
		preview := c.run(t, "update", "cluster")
		h.Contains(t, preview.OK(t), "server", "volume")
		c.snapshot(t).sameAs(t, empty)
		h.Lacks(t, preview.Output()+c.cluster().Update(t).Output(), c.CredentialSecret)
		c.cluster().Validate(t, "--probe")
		c.nodesMatchServers(t)
	})
	t.Run("ways in", c.checkWaysIn)
	t.Run("a colleague's update", c.checkColleague)
	t.Run("the credential is rotated", c.checkRotation)

	// The Service stays, for `update` to leave alone and `delete` to find.
	var front h.Pod
	var address string
	h.Step(t, "a Service gets a load balancer, with the rotated credential", func(t *testing.T) { front, address = h.Expose(t) })

	c.Kubectl(t, "create", "configmap", "early").OK(t)
	h.Step(t, "a control-plane server is replaced", func(t *testing.T) {
		h.OnlyInFull(t)
		before := c.cluster().Instances(t, "control-plane")
		members := before[0].EtcdMembers(t)
		before[0].Exec(t, "echo kept >/var/lib/etcd/witness")
		c.run(t, "rolling-update", "cluster", "--instance-group", before[0].InstanceGroup, "--force", "--yes").OK(t)
		after := c.cluster().Instances(t, "control-plane")
		if after[0].ID == before[0].ID || after[1].ID != before[1].ID || after[2].ID != before[2].ID {
			t.Errorf("the servers went from %v to %v", before, after)
		}
		h.AwaitAnswer(t, "http://"+address, front.Node)
		h.Equal(t, "file on the volume", after[0].Exec(t, "cat /var/lib/etcd/witness"), "kept")
		h.Equal(t, "etcd's members", after[0].EtcdMembers(t), members)
		c.nodesMatchServers(t)
	})
	h.Step(t, "the whole control plane is deleted", func(t *testing.T) {
		h.OnlyInFull(t)
		before := c.cluster().Instances(t, "control-plane")
		members := before[0].EtcdMembers(t)
		c.deleteServers(t, before...)
		c.run(t, "validate", "cluster").Fails(t, before[0].NodeName)
		c.cluster().Update(t)
		c.cluster().Validate(t, "--probe")
		c.Kubectl(t, "get", "configmap", "early").OK(t)
		h.Equal(t, "etcd's members", c.cluster().Instances(t, "control-plane")[0].EtcdMembers(t), members)
		c.nodesMatchServers(t)
	})
	h.Step(t, "the bastion and a worker are deleted", func(t *testing.T) {
		h.OnlyInFull(t)
		c.deleteServers(t, c.cluster().Instances(t, "bastion", "worker")...)
		c.cluster().Update(t)
		c.cluster().Validate(t)
		c.nodesMatchServers(t)
	})
	h.Step(t, "a control-plane server is repaired", func(t *testing.T) {
		h.OnlyInFull(t)
		broken := c.cluster().Instances(t, "control-plane")[1]
		members := broken.EtcdMembers(t)
		h.Command(t, "power", "off", broken.ID)
		c.cluster().AwaitNotReady(t, broken.NodeName)
		c.cluster().Update(t, "--repair", "--repair-after", "1s")
		c.cluster().Validate(t)
		h.Equal(t, "etcd's members", c.cluster().Instances(t, "control-plane")[1].EtcdMembers(t), members)
		c.nodesMatchServers(t)
	})
	t.Run("delete", func(t *testing.T) {
		c.run(t, "create", "backup").OK(t)
		built := c.snapshot(t)
		h.Contains(t, c.run(t, "delete", "cluster").OK(t), "server", "backup")
		c.snapshot(t).sameAs(t, built)
		h.Contains(t, c.run(t, "delete", "cluster", "--yes").OK(t), "backup")
		c.snapshot(t).sameAs(t, empty)
		h.Lacks(t, c.Slipway(t, "get", "clusters").Stdout, c.name)
	})
}

// checkWaysIn shows that the API is behind the balancer's floating IP, and the nodes behind the bastion.
func (c *live) checkWaysIn(t *testing.T) {
	cloud, bastion := c.snapshot(t), c.cluster().Instances(t, "bastion")[0]
	floating := map[string]string{}
	for _, address := range cloud["floatingips"] {
		floating[address.text("fixed_ip_address")] = address.text("floating_ip_address")
	}
	h.Equal(t, "floating IPs", len(floating), 2)
	server, err := url.Parse(c.Kubectl(t, "config", "view", "--minify", "-o", "jsonpath={.clusters[0].cluster.server}").OK(t))
	h.Must(t, err)
	h.Equal(t, "the kubeconfig's server", server.Hostname(), floating[cloud["loadbalancers"][0].text("vip_address")])

	worker := c.cluster().Instances(t, "worker")[0]
	h.Equal(t, "the worker's name", h.SSHThrough(t, c.key, "debian@"+floating[bastion.InternalIP], "debian@"+worker.InternalIP, "hostname").OK(t), worker.NodeName)

	for _, machine := range []h.Instance{worker, bastion} {
		found := machine.Exec(t, "grep -rlF -e "+c.CredentialID+" /etc /var/lib/cloud /var/lib/slipway 2>/dev/null || true")
		h.Equal(t, "files with the credential in "+machine.InstanceGroup, found, "")
	}
}

func (c *live) checkColleague(t *testing.T) {
	colleague := c.newOperator(t)
	earlier := len(c.logged(t))
	colleague.Slipway(t, "update", "cluster", c.name, "--yes").OK(t)
	requests := slices.DeleteFunc(c.logged(t)[earlier:], func(r apiproxy.Request) bool { return r.Service == apiproxy.ObjectStore })
	for _, r := range requests {
		if r.Method != http.MethodGet && r.Service != apiproxy.Identity {
			t.Errorf("an update with no change sent %s %s", r.Method, r.Path)
		}
	}
	if t.Logf("measured: %d requests", len(requests)); len(requests) == 0 || len(requests) > 40 {
		t.Errorf("it made %d requests: %v", len(requests), requests)
	}
	h.Contains(t, c.cloudConf(t), c.CredentialID)
	colleague.Slipway(t, "export", "kubecfg", c.name, "--admin").OK(t)
	colleague.Kubectl(t, "get", "nodes").OK(t)
}

func (c *live) checkRotation(t *testing.T) {
	old := c.CredentialID
	id, secret := c.newCredential(t)
	c.operator = c.with("OS_APPLICATION_CREDENTIAL_ID="+id, "OS_APPLICATION_CREDENTIAL_SECRET="+secret)
	c.CredentialID, c.CredentialSecret = id, secret
	c.run(t, "rotate", "cloud-credentials").OK(t)
	h.Contains(t, c.cloudConf(t), old)
	rotation := c.run(t, "rotate", "cloud-credentials", "--yes")
	h.Contains(t, rotation.OK(t), old)
	h.Lacks(t, rotation.Output(), secret)
	h.Contains(t, c.cloudConf(t), id, secret)

	send(t, c.Keystone, http.MethodDelete, "users/"+c.UserID+"/application_credentials/"+old, nil)
	for _, machine := range c.cluster().Instances(t, "control-plane") {
		h.Equal(t, "files with the old credential", machine.Exec(t, "grep -rlF -e "+old+" /etc/slipway || true"), "")
	}
}
