//go:build e2e && linux

package openstack

import (
	"slices"
	"testing"

	h "github.com/slipway/slipway/test/e2e/harness"
)

// TestUpgradeWithoutBalancer has no balancer in front of three control planes, in three zones.
func TestUpgradeWithoutBalancer(t *testing.T) {
	h.OnlyInFull(t)
	c := newLive(t, "zones.k8s.local")
	c.Slipway(t, c.creation("--zones", secondZone+","+thirdZone, "--control-plane-count=3", "--node-count=1", "--api-loadbalancer-type=",
		"--topology", "public", "--os-kubelet-ignore-az", "--kubernetes-version", "1.33.4",
		"--set", "spec.cloudConfig.openstack.blockStorage.override-volume-az="+mainZone, "--yes")...).OK(t)
	c.cluster().Validate(t, "--probe")

	h.Step(t, "upgrade", func(t *testing.T) {
		c.run(t, "edit", "cluster", "--set", "spec.kubernetesVersion=1.34.3").OK(t)
		c.run(t, "reconcile", "cluster", "--yes").OK(t)
		h.Equal(t, "kubelets", c.Kubectl(t, "get", "nodes", "-o", "jsonpath={.items[*].status.nodeInfo.kubeletVersion}").OK(t), "v1.34.3 v1.34.3 v1.34.3 v1.34.3")
		c.nodesMatchServers(t)
	})
	t.Run("nodes outlive the control plane that the kubeconfig names", func(t *testing.T) {
		server := c.Kubectl(t, "config", "view", "--minify", "-o", "jsonpath={.clusters[0].cluster.server}").OK(t)
		planes := c.cluster().Instances(t, "control-plane")
		lost := slices.IndexFunc(planes, func(i h.Instance) bool { return server == "https://"+i.ExternalIP+":6443" })
		if lost < 0 {
			t.Fatalf("%s is none of %v", server, planes)
		}
		h.Command(t, "power", "off", planes[lost].ID)
		c.Kubectl(t, "config", "set-cluster", c.name, "--server", "https://"+planes[(lost+1)%3].ExternalIP+":6443").OK(t)
		c.cluster().AwaitNotReady(t, planes[lost].NodeName)
		h.Create(t, "apiVersion: v1\nkind: Pod\nmetadata: {name: web, labels: {app: web}}\nspec: "+webPod())
		h.ReadyPods(t, "app=web", 1)
	})
}
