//go:build e2e && linux

package aws

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/slipway/slipway/internal/terraform"
	h "github.com/slipway/slipway/test/e2e/harness"
)

const smallCluster = `
apiVersion: kops.k8s.io/v1alpha2
kind: Cluster
metadata: {name: small.k8s.local}
spec:
  cloudProvider: aws
  kubernetesVersion: 1.34.3
  kubernetesApiAccess: [0.0.0.0/0]
  networkCIDR: 172.20.0.0/16
  subnets: [{name: a, type: Public, zone: us-east-1a}]
  backups: {interval: 15s}
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata: {name: master, labels: {kops.k8s.io/cluster: small.k8s.local}}
spec: {role: Master, subnets: [a]}
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata: {name: nodes, labels: {kops.k8s.io/cluster: small.k8s.local}}
spec: {role: Node, minSize: 1, maxSize: 1, subnets: [a]}
`

func (c *live) awaitScheduledBackupIn(t *testing.T, place string) (id string) {
	t.Helper()
	h.Eventually(t, "a scheduled backup is in "+place, func() error {
		time.Sleep(2 * time.Second)
		listed := c.Slipway(t, "get", "backups", "--name", c.name)
		for line := range strings.Lines(listed.Stdout) {
			if strings.Contains(line, "scheduled") && strings.Contains(line, place) {
				id = strings.Fields(line)[0]
				return nil
			}
		}
		return errors.New(listed.Output())
	})
	return id
}

// TestSmallClusterByApply has one control plane, and one file that says all.
func TestSmallClusterByApply(t *testing.T) {
	h.OnlyInFull(t)
	c := newLive(t, "small.k8s.local")
	apply := func(t *testing.T, manifest string) string {
		return c.run(t, "apply", "-f", h.WriteFile(t, "cluster.yaml", manifest), "--yes").OK(t)
	}
	h.Step(t, "apply", func(t *testing.T) {
		apply(t, smallCluster)
		c.Kubectl(t, "create", "configmap", "early").OK(t)
		h.Contains(t, apply(t, smallCluster), "No changes")
		c.awaitScheduledBackupIn(t, "state store")
	})
	h.Step(t, "delete instance", func(t *testing.T) {
		before := c.instances(t, "worker")
		c.run(t, "delete", "instance", "i-00000000000000000", "--yes").Fails(t, "has no instance")
		c.run(t, "delete", "instance", before[0].ID, "--yes").OK(t)
		h.Equal(t, "old workers that are left", len(kept(before, c.instances(t, "worker"))), 0)
		c.nodesMatchInstances(t)
	})
	store := "s3://spare-" + c.ID + "/etcd"
	h.Step(t, "a group is renamed, and the only control plane gets a backup store", func(t *testing.T) {
		answer(c.S3.CreateBucket(t.Context(), &s3.CreateBucketInput{Bucket: new("spare-" + c.ID)}))(t)
		apply(t, strings.NewReplacer("interval: 15s", "interval: 15s, store: '"+store+"'", "name: nodes", "name: others").Replace(smallCluster))
		workers := c.instances(t, "worker")
		h.Equal(t, "the workers' groups", len(workers) == 1 && workers[0].InstanceGroup == "others", true)
		c.Kubectl(t, "get", "configmap", "early").OK(t)
	})
	h.Step(t, "a restore from that store", func(t *testing.T) {
		id := c.awaitScheduledBackupIn(t, store)
		c.Kubectl(t, "delete", "configmap", "early").OK(t)
		c.restore(t, id)
	})
	t.Run("a deleted cluster is rendered for Terraform to build again", func(t *testing.T) {
		c.run(t, "delete", "cluster", "--yes").OK(t)
		folder := t.TempDir()
		h.Contains(t, c.run(t, "restore", "cluster", "--backup", "latest", "--target", "terraform", "--out", folder).OK(t), "terraform apply")
		h.Contains(t, string(answer(os.ReadFile(filepath.Join(folder, terraform.FileName)))(t)), "others-small-k8s-local")
		h.Equal(t, "the account", c.snapshot(t).counts(), "")
		c.run(t, "restore", "cluster", "--backup", "latest", "--yes").Fails(t, "terraform apply")
	})
}
