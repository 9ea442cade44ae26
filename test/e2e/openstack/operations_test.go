//go:build e2e && linux

package openstack

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	h "github.com/slipway/slipway/test/e2e/harness"
)

// TestOperationsThroughTheBastion has a cluster that nothing but SSH reaches from outside.
func TestOperationsThroughTheBastion(t *testing.T) {
	h.OnlyInFull(t)
	c := newLive(t, "inside.k8s.local")
	empty := c.snapshot(t)
	c.Slipway(t, c.creation("--node-count=1", "--api-loadbalancer-type=", "--topology", "private", "--bastion", "--yes")...).OK(t)
	plane, worker, bastion := c.cluster().Instances(t, "control-plane")[0], c.cluster().Instances(t, "worker")[0], c.cluster().Instances(t, "bastion")[0]

	t.Run("certificates and a dump", func(t *testing.T) {
		c.run(t, "rotate", "certificates", "--yes").OK(t)
		h.Contains(t, c.run(t, "get", "certificates").OK(t), plane.NodeName, worker.NodeName)
		dir := filepath.Join(t.TempDir(), "dump")
		c.run(t, "toolbox", "dump", "--dir", dir).OK(t)
		_, err := os.Stat(filepath.Join(dir, "hosts", worker.NodeName, "kubelet.log"))
		h.Must(t, err)
	})
	h.Step(t, "another key on the same server is refused", func(t *testing.T) {
		worker.Exec(t, "rm /etc/ssh/ssh_host_*; ssh-keygen -A; systemctl restart ssh")
		c.run(t, "update", "cluster", "--yes").Fails(t, "host key has changed", worker.NodeName)
		c.cluster().Update(t, "--accept-host-key", worker.NodeName)
	})
	h.Step(t, "the bastion is rolled", func(t *testing.T) {
		c.run(t, "rolling-update", "cluster", "--instance-group-roles", "bastion", "--force", "--yes").OK(t)
		if after := c.cluster().Instances(t, "bastion")[0]; after.ID == bastion.ID || after.ExternalIP != bastion.ExternalIP {
			t.Errorf("the bastion went from %v to %v", bastion, after)
		}
		c.run(t, "update", "cluster", "--detailed-exitcode").OK(t)
	})
	h.Step(t, "a stopped server is reported, and replaced on request", func(t *testing.T) {
		send(t, c.Nova, http.MethodPost, "servers/"+worker.ID+"/action", object{"os-stop": nil})
		h.Eventually(t, "the server is stopped", func() error {
			if status := send(t, c.Nova, http.MethodGet, "servers/"+worker.ID, nil).text("server", "status"); status != "SHUTOFF" {
				return fmt.Errorf("it is %s", status)
			}
			return nil
		})
		c.run(t, "validate", "cluster").Fails(t, "it is stopped")
		c.run(t, "update", "cluster", "--yes").Fails(t, "it is stopped", "delete instance "+worker.NodeName)
		c.run(t, "delete", "instance", worker.ID, "--yes").OK(t)
		if after := c.cluster().Instances(t, "worker")[0]; after.ID == worker.ID || after.InternalIP != worker.InternalIP {
			t.Errorf("the worker went from %v to %v", worker, after)
		}
		c.cluster().Validate(t)
	})
	h.Step(t, "the control plane grows and shrinks", func(t *testing.T) {
		before, members := c.snapshot(t).counts(), plane.EtcdMembers(t)
		resize := func(size string) {
			c.run(t, "edit", "instancegroup", plane.InstanceGroup, "--set", "spec.minSize="+size, "--set", "spec.maxSize="+size).OK(t)
			c.run(t, "reconcile", "cluster", "--yes").OK(t)
		}
		resize("3")
		h.Equal(t, "members of etcd", strings.Count(plane.EtcdMembers(t), ", started,"), 3)
		resize("1")
		h.Equal(t, "etcd's members", plane.EtcdMembers(t), members)
		h.Equal(t, "the project", c.snapshot(t).counts(), before)
		c.cluster().Validate(t)
	})
	t.Run("delete needs no SSH", func(t *testing.T) {
		c.deleteServers(t, c.cluster().Instances(t, "bastion")...)
		c.run(t, "delete", "cluster", "--yes").OK(t)
		c.snapshot(t).sameAs(t, empty)
	})
}
