//go:build e2e && linux

package aws

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/ec2"

	"github.com/slipway/slipway/internal/pull"
	h "github.com/slipway/slipway/test/e2e/harness"
)

// loseVolumes deletes the etcd volumes of control-plane instances, and the instances, which get successors.
func (c *live) loseVolumes(t *testing.T, instances ...listedInstance) {
	t.Helper()
	ctx, things := t.Context(), c.snapshot(t)
	var groups []string
	for _, i := range instances {
		at := slices.IndexFunc(things, func(th thing) bool { return th.ID == i.ID })
		groups = append(groups, things[at].Tags["aws:autoscaling:groupName"])
		// Or a successor would take the volume first.
		answer(c.AutoScaling.SuspendProcesses(ctx, &autoscaling.SuspendProcessesInput{AutoScalingGroupName: &groups[len(groups)-1], ScalingProcesses: []string{"Launch"}}))(t)
		answer(c.EC2.TerminateInstances(ctx, &ec2.TerminateInstancesInput{InstanceIds: []string{i.ID}}))(t)
		for _, volume := range things.of("ebs_volume") {
			if volume.Tags[pull.TagEtcdMember] == i.InstanceGroup {
				answer(c.EC2.DeleteVolume(ctx, &ec2.DeleteVolumeInput{VolumeId: &volume.ID}))(t)
			}
		}
	}
	for _, group := range groups {
		answer(c.AutoScaling.ResumeProcesses(ctx, &autoscaling.ResumeProcessesInput{AutoScalingGroupName: &group}))(t)
	}
}

// awaitFailures waits until validate gives a cause that many times.
func (c *live) awaitFailures(t *testing.T, times int, cause string) {
	t.Helper()
	h.Eventually(t, fmt.Sprintf("validate says %q %d times", cause, times), func() error {
		time.Sleep(2 * time.Second)
		if said := c.Slipway(t, "validate", "cluster", "--name", c.name).Stdout; strings.Count(said, cause) != times {
			return errors.New(said)
		}
		return nil
	})
}

// checkLossOfEveryVolume needs the ConfigMap early. makeVolumes is what gives the cluster blank ones.
func (c *live) checkLossOfEveryVolume(t *testing.T, makeVolumes func()) {
	c.run(t, "create", "backup").OK(t)
	c.Kubectl(t, "create", "configmap", "late").OK(t)
	c.loseVolumes(t, c.instances(t, "control-plane")...)
	makeVolumes()
	c.awaitFailures(t, 3, "its volume is blank, and no other member is part of a quorum, so nothing starts")
	for _, i := range c.instances(t, "control-plane") {
		h.Equal(t, "what runs on "+i.ID, i.shell(t, "systemctl is-active etcd kube-apiserver | xargs"), "inactive inactive")
	}
	c.restore(t, "latest")
	c.Kubectl(t, "get", "configmap", "late").Fails(t, "NotFound")
}

func (c *live) restore(t *testing.T, backup string) {
	t.Helper()
	h.Contains(t, c.run(t, "restore", "cluster", "--backup", backup, "--yes").OK(t), "is restored")
	c.Kubectl(t, "get", "configmap", "early").OK(t)
	c.nodesMatchInstances(t)
	c.validate(t, "--probe")
}

// TestEtcdOutlivesItsMachines has three control planes and a worker, in one public subnet.
func TestEtcdOutlivesItsMachines(t *testing.T) {
	h.OnlyInFull(t)
	c := newLive(t, "data.k8s.local")
	h.Step(t, "create", func(t *testing.T) {
		c.run(t, "create", "cluster", "--zones", zoneA, "--control-plane-count", "3", "--node-count", "1", "--kubernetes-version", "1.34.3", "--yes").OK(t)
		c.validate(t)
		c.Kubectl(t, "create", "configmap", "early").OK(t)
	})
	h.Step(t, "a member that has lost its volume joins anew", func(t *testing.T) {
		c.loseVolumes(t, c.instances(t, "control-plane")[0])
		c.run(t, "update", "cluster", "--yes").OK(t)
		c.validate(t)
		h.Equal(t, "members", len(strings.Split(c.instances(t, "control-plane")[0].shell(t, etcdMemberIDs), "\n")), 3)
	})
	h.Step(t, "a reboot needs nobody", func(t *testing.T) {
		before := c.instances(t, "control-plane")[1]
		started := before.shell(t, "systemctl show -P InvocationID etcd")
		answer(c.EC2.RebootInstances(t.Context(), &ec2.RebootInstancesInput{InstanceIds: []string{before.ID}}))(t)
		h.Eventually(t, "its etcd works again", func() error {
			time.Sleep(time.Second)
			return onInstance(t, before.ID, `test "$(systemctl show -P InvocationID etcd)" != `+started+` && /opt/slipway/bin/etcdctl endpoint health`).Err()
		})
		c.validate(t)
	})
	t.Run("certificates", func(t *testing.T) {
		const fingerprints = "cat /etc/slipway/pki/*.key | sha256sum"
		before := map[string]string{}
		for _, i := range c.instances(t, "control-plane", "worker") {
			before[i.ID] = i.shell(t, fingerprints)
			h.Contains(t, c.run(t, "get", "certificates").OK(t), i.ID)
		}
		c.run(t, "rotate", "certificates", "--yes").OK(t)
		for _, i := range c.instances(t, "control-plane", "worker") {
			h.Equal(t, "the keys of "+i.ID+" are the old ones", i.shell(t, fingerprints) == before[i.ID], false)
		}
		c.validate(t)
	})
	t.Run("defragment", func(t *testing.T) {
		h.Equal(t, "members that were defragmented", strings.Count(c.run(t, "toolbox", "defragment", "--yes").OK(t), "; now "), 3)
	})
	t.Run("dump", func(t *testing.T) {
		folder := t.TempDir()
		c.run(t, "toolbox", "dump", "--dir", folder).OK(t)
		h.Equal(t, "reports", h.Run(t, "sh", "-c", `ls "$0"/hosts/*/report.json | wc -l`, folder).OK(t), "4")
	})
	h.Step(t, "a running cluster is restored", func(t *testing.T) {
		c.run(t, "create", "backup").OK(t)
		c.Kubectl(t, "delete", "configmap", "early").OK(t)
		c.restore(t, "latest")
		h.Contains(t, c.run(t, "get", "backups").OK(t), "manual", "before-restore")
	})
	h.Step(t, "every volume is lost", func(t *testing.T) {
		c.checkLossOfEveryVolume(t, func() { c.run(t, "update", "cluster", "--yes").OK(t) })
	})
	h.Step(t, "the control plane shrinks", func(t *testing.T) {
		last := c.instances(t, "control-plane")[2].InstanceGroup
		c.run(t, "edit", "cluster", "--unset", "spec.etcdClusters").OK(t)
		c.run(t, "delete", "instancegroup", last, "--yes").OK(t)
		c.run(t, "update", "cluster", "--yes").OK(t)
		h.Eventually(t, "etcd has two members", func() error {
			time.Sleep(time.Second)
			if members := c.instances(t, "control-plane")[0].shell(t, etcdMemberIDs); strings.Contains(members, last) {
				return errors.New(members)
			}
			return nil
		})
		c.nodesMatchInstances(t)
	})
	h.Step(t, "a deleted cluster is restored", func(t *testing.T) {
		c.run(t, "delete", "cluster", "--yes").OK(t)
		c.restore(t, "latest")
		c.run(t, "delete", "cluster", "--yes", "--delete-backups").OK(t)
		h.Equal(t, "the account", c.snapshot(t).counts(), "")
	})
}
