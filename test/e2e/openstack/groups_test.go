//go:build e2e && linux

package openstack

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"syscall"
	"testing"

	h "github.com/slipway/slipway/test/e2e/harness"
)

// TestGroups scales, rolls and repairs the workers of a public cluster whose state is in a folder.
func TestGroups(t *testing.T) {
	h.OnlyInFull(t)
	c := newLive(t, "groups.k8s.local")
	state := "KOPS_STATE_STORE=file://" + t.TempDir()
	c.operator = c.byPassword().with(state)
	empty := c.snapshot(t)

	h.Step(t, "create", func(t *testing.T) {
		created := c.Slipway(t, c.creation("--node-count=1", "--api-loadbalancer-type=", "--topology", "public", "--yes")...)
		created.OK(t)
		h.Contains(t, created.Stderr, "password", "application credential")
		h.Lacks(t, created.Output(), c.Password)
		c.cluster().Validate(t)
	})
	workers := c.cluster().Instances(t, "worker")[0].InstanceGroup
	edit := func(t *testing.T, settings ...string) {
		arguments := []string{"edit", "instancegroup", workers}
		for _, setting := range settings {
			arguments = append(arguments, "--set", setting)
		}
		c.run(t, arguments...).OK(t)
	}
	oneWorker := c.snapshot(t).counts()

	t.Run("another project is refused", func(t *testing.T) {
		other := newProject(t)
		before := other.snapshot(t)
		for _, command := range []string{"update", "delete"} {
			other.with(state).Slipway(t, command, "cluster", c.name, "--yes").Fails(t, c.ID)
		}
		other.snapshot(t).sameAs(t, before)
	})
	h.Step(t, "scale up", func(t *testing.T) {
		edit(t, "spec.minSize=2", "spec.maxSize=2")
		c.cluster().Update(t)
		h.Equal(t, "workers", len(c.cluster().Instances(t, "worker")), 2)
		c.nodesMatchServers(t)
	})
	t.Run("node ports are closed until the spec opens them", func(t *testing.T) {
		h.Create(t, h.WebService+"---\napiVersion: v1\nkind: Pod\nmetadata: {name: web, labels: {app: web}}\nspec: "+webPod())
		pod := h.ReadyPods(t, "app=web", 1)[0]
		urls := []string{}
		for _, worker := range c.cluster().Instances(t, "worker") {
			urls = append(urls, "http://"+worker.ExternalIP+":"+h.NodePort)
		}
		if _, err := h.Get(urls[0]); err == nil {
			t.Error("a node port answers without nodePortAccess")
		}
		c.run(t, "edit", "cluster", "--set", "spec.nodePortAccess=0.0.0.0/0").OK(t)
		c.cluster().Update(t)
		for _, url := range urls {
			h.Eventually(t, url+" answers", func() error {
				node, err := h.Get(url)
				if err == nil && node != pod.Node {
					err = fmt.Errorf("it says %q", node)
				}
				return err
			})
		}
		c.Kubectl(t, "delete", "pod", "web", "--wait=false").OK(t)
		c.run(t, "edit", "cluster", "--unset", "spec.nodePortAccess").OK(t)
		c.cluster().Update(t)
	})
	h.Step(t, "repair", func(t *testing.T) {
		before := c.cluster().Instances(t, "worker")
		before[1].Exec(t, "systemctl stop kubelet")
		c.cluster().AwaitNotReady(t, before[1].NodeName)
		c.cluster().Update(t, "--repair")
		h.Equal(t, "a server that has only just failed", c.cluster().Instances(t, "worker")[1].ID, before[1].ID)
		c.cluster().Update(t, "--repair", "--repair-after", "1s")
		if after := c.cluster().Instances(t, "worker"); after[0].ID != before[0].ID || after[1].ID == before[1].ID {
			t.Errorf("the workers went from %v to %v", before, after)
		}
		h.Equal(t, "what cron hears of a healthy cluster", c.cluster().Update(t, "--repair").Output(), "")
		c.nodesMatchServers(t)
	})
	h.Step(t, "scale down", func(t *testing.T) {
		edit(t, "spec.minSize=1", "spec.maxSize=1")
		c.cluster().Update(t)
		h.Equal(t, "the project", c.snapshot(t).counts(), oneWorker)
		c.nodesMatchServers(t)
	})
	h.Step(t, "a roll with surge is killed and finished", func(t *testing.T) {
		old := c.cluster().Instances(t, "worker")[0]
		edit(t, "spec.machineType="+mediumFlavor, "spec.rollingUpdate.maxSurge=1")
		c.cluster().Update(t)
		h.Equal(t, "the server after an update", c.cluster().Instances(t, "worker")[0].ID, old.ID)
		h.Contains(t, c.run(t, "rolling-update", "cluster").OK(t), old.NodeName, mediumFlavor)

		roll := c.Start(t, "", "slipway", "rolling-update", "cluster", "--name", c.name, "--yes")
		h.Eventually(t, "the old server is being retired", func() error {
			if server, err := call(c.Nova, http.MethodGet, "servers/"+old.ID, nil); err == nil && server.text("server", "status") == "ACTIVE" {
				return errors.New("it still runs")
			}
			return nil
		})
		roll.Signal(t, syscall.SIGKILL).Wait()
		h.Equal(t, "floating IPs with the surge", len(c.snapshot(t)["floatingips"]), 3)
		c.run(t, "rolling-update", "cluster", "--yes").OK(t)
		c.cluster().Validate(t, "--probe")
		h.Equal(t, "the project", c.snapshot(t).counts(), oneWorker)
		h.Equal(t, "the worker's flavor", send(t, c.Nova, http.MethodGet, "servers/"+c.cluster().Instances(t, "worker")[0].ID, nil).text("server", "flavor", "original_name"), mediumFlavor)
		c.nodesMatchServers(t)
	})
	h.Step(t, "the only control plane is replaced, and restored", func(t *testing.T) {
		c.Kubectl(t, "create", "configmap", "early").OK(t)
		c.run(t, "rolling-update", "cluster", "--instance-group-roles", "control-plane", "--force", "--yes").OK(t)
		c.Kubectl(t, "get", "configmap", "early").OK(t)
		c.run(t, "create", "backup").OK(t)

		// A lost volume must never start an empty cluster.
		volume := c.snapshot(t)["volumes"][0].text("id")
		c.deleteServers(t, c.cluster().Instances(t, "control-plane")...)
		h.Eventually(t, "the volume is deleted", func() error {
			_, err := call(c.Cinder, http.MethodDelete, "volumes/"+volume, nil)
			return err
		})
		c.run(t, "update", "cluster", "--yes").Fails(t, "restore cluster")
		c.run(t, "restore", "cluster", "--backup", "latest", "--yes").OK(t)
		c.cluster().Validate(t, "--probe")
		c.Kubectl(t, "get", "configmap", "early").OK(t)
		c.nodesMatchServers(t)
	})
	t.Run("delete", func(t *testing.T) {
		c.run(t, "delete", "cluster", "--yes").OK(t)
		c.snapshot(t).sameAs(t, empty)
	})
}

func webPod() string { return (&h.Lab{Image: os.Getenv("LAB_IMAGE")}).WebPod() }
