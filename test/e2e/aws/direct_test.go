//go:build e2e && linux

package aws

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"

	h "github.com/slipway/slipway/test/e2e/harness"
)

// TestDirectCluster follows a private cluster with no DNS through its life, with no Terraform.
func TestDirectCluster(t *testing.T) {
	h.OnlyInFull(t)
	c := newLive(t, "shop.k8s.local")
	// For the harness's own calls of kubectl.
	t.Setenv("KUBECONFIG", filepath.Join(c.Home, ".kube", "config"))
	empty := c.snapshot(t)

	h.Step(t, "create", func(t *testing.T) {
		c.run(t, "create", "cluster", "--cloud", "aws", "--zones", zoneA+","+zoneB+","+zoneC, "--control-plane-count", "3", "--node-count", "2",
			"--topology", "private", "--bastion", "--networking", "builtin", "--ssh-public-key", c.sshKey+".pub", "--kubernetes-version", "1.33.4").OK(t)
		c.run(t, "update", "cluster", "--yes", "--admin").OK(t)
		c.validate(t, "--probe")
		c.nodesMatchInstances(t)
		c.Kubectl(t, "create", "configmap", "early").OK(t)
	})
	t.Run("the bastion leads to the nodes", c.checkBastion)
	h.Step(t, "a worker is drained and terminated by hand", func(t *testing.T) {
		worker := c.instances(t, "worker")[0]
		c.Run(t, "kubectl", "drain", worker.ID, "--ignore-daemonsets", "--delete-emptydir-data", "--timeout=3m").OK(t)
		c.terminate(t, worker)
		c.validate(t)
		c.nodesMatchInstances(t)
	})
	h.Step(t, "a killed roll is finished, within a disruption budget", c.checkKilledRoll)
	h.Step(t, "a roll stops at instances that do not work", c.checkBrokenRoll)
	h.Step(t, "upgrade", func(t *testing.T) {
		members := c.instances(t, "control-plane")[0].shell(t, etcdMemberIDs)
		c.run(t, "edit", "cluster", "--set", "spec.kubernetesVersion=1.34.3").OK(t)
		c.run(t, "reconcile", "cluster", "--yes").OK(t)
		c.nodesMatchInstances(t)
		h.Equal(t, "versions", c.Kubectl(t, "get", "nodes", "-o", "jsonpath={.items[*].status.nodeInfo.kubeletVersion}").OK(t), strings.TrimSpace(strings.Repeat("v1.34.3 ", 5)))
		h.Equal(t, "etcd's members", c.instances(t, "control-plane")[0].shell(t, etcdMemberIDs), members)
		c.Kubectl(t, "get", "configmap", "early").OK(t)
		c.validate(t, "--probe")
	})
	t.Run("delete", func(t *testing.T) {
		h.Contains(t, c.run(t, "delete", "cluster", "--yes").OK(t), "backup")
		h.Equal(t, "the account", c.snapshot(t).String(), empty.String())
	})
}

func (c *live) checkBastion(t *testing.T) {
	var entry string
	for _, balancer := range answer(c.ELB.DescribeLoadBalancers(t.Context(), nil))(t).LoadBalancers {
		if strings.HasPrefix(*balancer.LoadBalancerName, "bastion") {
			entry = *balancer.DNSName
		}
	}
	worker := c.instances(t, "worker")[0]
	h.Equal(t, "the worker's machine ID", h.SSHThrough(t, c.sshKey, "admin@"+entry, "admin@"+worker.InternalIP, "cat /etc/machine-id").OK(t), worker.shell(t, "cat /etc/machine-id"))
}

func (c *live) checkKilledRoll(t *testing.T) {
	h.Create(t, `
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web}
spec: {minAvailable: 1, selector: {matchLabels: {app: web}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: `+strings.ReplaceAll((&h.Lab{Image: os.Getenv("LAB_IMAGE")}).WebPod(), "\n", " "))
	h.ReadyPods(t, "app=web", 2)
	workers, controlPlane := c.instances(t, "worker"), c.instances(t, "control-plane")
	roll := []string{"rolling-update", "cluster", "--name", c.name, "--instance-group-roles", "node", "--force", "--yes"}
	first := c.Start(t, "", "slipway", roll...)
	first.Await(t, "Detaching")
	first.Await(t, "the new instances")
	first.Signal(t, syscall.SIGKILL).Wait()
	h.Equal(t, "old workers while the first successor starts", len(kept(workers, c.instances(t, "worker"))), 2)

	c.Slipway(t, roll...).OK(t)
	h.Equal(t, "old workers that are left", len(kept(workers, c.instances(t, "worker"))), 0)
	h.Equal(t, "workers", len(c.instances(t, "worker")), 2)
	h.Equal(t, "control planes that are left", len(kept(controlPlane, c.instances(t, "control-plane"))), 3)
	h.ReadyPods(t, "app=web", 2)
	c.nodesMatchInstances(t)
}

// checkBrokenRoll shows that no working node is given up for one that cannot start, and that undoing the change is enough.
func (c *live) checkBrokenRoll(t *testing.T) {
	workers := c.instances(t, "worker")
	group := workers[0].InstanceGroup
	resize := func(size string) {
		c.run(t, "edit", "instancegroup", group, "--set", "spec.machineType="+size).OK(t)
		c.run(t, "update", "cluster", "--yes").OK(t)
	}
	resize(soldOutType)
	c.run(t, "rolling-update", "cluster", "--yes", "--validation-timeout", "20s").Fails(t, "Auto Scaling says", "still runs")
	h.Equal(t, "old workers", len(kept(workers, c.instances(t, "worker"))), 2)
	h.ReadyPods(t, "app=web", 2)

	resize(labType)
	c.run(t, "rolling-update", "cluster", "--yes").OK(t)
	c.nodesMatchInstances(t)
	groups := answer(c.AutoScaling.DescribeAutoScalingInstances(t.Context(), &autoscaling.DescribeAutoScalingInstancesInput{}))(t).AutoScalingInstances
	for _, worker := range c.instances(t, "worker") {
		if !slices.ContainsFunc(groups, func(i types.AutoScalingInstanceDetails) bool { return *i.InstanceId == worker.ID }) {
			t.Errorf("%s is in no group", worker.ID)
		}
	}
}
