//go:build e2e && linux

package openstack

import (
	"errors"
	"strings"
	"syscall"
	"testing"

	h "github.com/slipway/slipway/test/e2e/harness"
)

// TestControlPlaneServer looks into the only control-plane server of a cluster: its volume, its certificate and its credential.
func TestControlPlaneServer(t *testing.T) {
	h.OnlyInFull(t)
	c := newLive(t, "node.k8s.local")
	state := "KOPS_STATE_STORE=file://" + t.TempDir()
	c.operator = c.with(state)
	h.Step(t, "create", func(t *testing.T) {
		c.Slipway(t, c.creation("--node-count=1", "--api-loadbalancer-type=", "--topology", "public", "--yes")...).OK(t)
		c.Kubectl(t, "create", "configmap", "early").OK(t)
	})
	server := c.cluster().Instances(t, "control-plane")[0]
	serves := func(t *testing.T) {
		h.Eventually(t, "the API has its data", func() error { return c.Kubectl(t, "get", "configmap", "early").Err() })
	}

	t.Run("labels", func(t *testing.T) {
		h.Contains(t, c.Kubectl(t, "get", "node", server.NodeName, "--show-labels").OK(t),
			"topology.kubernetes.io/region="+labRegion, "topology.kubernetes.io/zone="+mainZone,
			"node.kubernetes.io/instance-type="+smallFlavor, "kops.k8s.io/instancegroup="+server.InstanceGroup)
	})
	t.Run("a renewed certificate has the floating IP", func(t *testing.T) {
		h.Contains(t, server.Exec(t, "grep -v PRIVATE /var/lib/slipway/issuer.json"), `"`+server.ExternalIP+`"`)
		c.run(t, "rotate", "certificates", "--yes").OK(t)
		serves(t)
	})
	h.Step(t, "etcd waits for its volume", func(t *testing.T) {
		server.Exec(t, "systemctl stop etcd; umount /var/lib/etcd; mv /dev/disk/by-id /dev/disk/away; systemctl start --no-block etcd")
		h.Eventually(t, "etcd's log names the volume", func() error {
			if log := server.Exec(t, "journalctl -u etcd -n 20"); !strings.Contains(log, "has no disk at") {
				return errors.New(log)
			}
			return nil
		})
		h.Equal(t, "files on the root disk", server.Exec(t, "ls -A /var/lib/etcd"), "")
		server.Exec(t, "mv /dev/disk/away /dev/disk/by-id")
		serves(t)
	})
	h.Step(t, "a power cut", func(t *testing.T) {
		h.Command(t, "power", "off", server.ID)
		h.Command(t, "power", "on", server.ID)
		serves(t)
		c.cluster().Validate(t)
	})
	h.Step(t, "a killed rotation of the credential is finished", func(t *testing.T) {
		rotate := []string{"rotate", "cloud-credentials", c.name, "--yes"}
		newProject(t).with(state).Slipway(t, rotate...).Fails(t, c.ID, "nothing was changed")
		colleague := c.newOperator(t).with(state)
		colleague.with("OS_APPLICATION_CREDENTIAL_SECRET=mistyped").Slipway(t, rotate...).Fails(t)
		h.Contains(t, c.cloudConf(t), c.CredentialSecret)

		const started = "systemctl show -p ExecMainStartTimestampMonotonic etcd kube-apiserver kubelet"
		before := server.Exec(t, started)
		killed := colleague.Start(t, "", "slipway", rotate...)
		killed.Await(t, "Giving the credential")
		killed.Signal(t, syscall.SIGKILL).Wait()
		result := colleague.Slipway(t, rotate...)
		h.Contains(t, result.OK(t), colleague.CredentialID, "may be revoked")
		h.Lacks(t, result.Output(), colleague.CredentialSecret, c.CredentialSecret)
		h.Contains(t, c.cluster().Update(t).Stdout, "No changes")
		h.Contains(t, c.cloudConf(t), colleague.CredentialSecret)
		h.Equal(t, "when the services started", server.Exec(t, started), before)
	})
	h.Step(t, "a new server takes over the volume, and is restored on it", func(t *testing.T) {
		c.run(t, "create", "backup").OK(t)
		c.Kubectl(t, "create", "configmap", "late").OK(t)
		c.deleteServers(t, server)
		c.cluster().Update(t)
		c.Kubectl(t, "get", "configmap", "late").OK(t)
		c.run(t, "restore", "cluster", "--backup", "latest", "--yes").OK(t)
		serves(t)
		c.Kubectl(t, "get", "configmap", "late").Fails(t, "NotFound")
		c.nodesMatchServers(t)
	})
}
