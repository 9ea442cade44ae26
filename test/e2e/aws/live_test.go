//go:build e2e && linux

package aws

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"

	h "github.com/slipway/slipway/test/e2e/harness"
)

// live is a cluster whose instances boot. No two run at once, since one takes every core.
type live struct {
	*account
	name string
	// sshKey is the user's private key, with .pub beside it.
	sshKey string
}

func newLive(t *testing.T, name string) *live {
	t.Helper()
	return &live{account: newAccountWithMachines(t), name: name, sshKey: h.SSHKey(t)}
}

// run runs a command on the cluster.
func (c *live) run(t *testing.T, arguments ...string) h.Result {
	t.Helper()
	return h.Cluster{Shell: c.Shell, Name: c.name}.Do(t, arguments...)
}

// validate waits until the cluster is healthy. It changes nothing in AWS.
func (c *live) validate(t *testing.T, more ...string) {
	t.Helper()
	c.run(t, append([]string{"validate", "cluster", "--wait", "10m"}, more...)...).OK(t)
}

// listedInstance is a line of `get instances`.
type listedInstance struct {
	ID, InternalIP, ExternalIP, InstanceGroup, Status, State string
	Roles                                                    []string
}

// instances returns the running ones that have one of the roles, sorted by group.
func (c *live) instances(t *testing.T, roles ...string) (found []listedInstance) {
	t.Helper()
	h.Must(t, json.Unmarshal([]byte(c.Slipway(t, "get", "instances", "--name", c.name, "-o", "json").OK(t)), &found))
	return slices.DeleteFunc(found, func(i listedInstance) bool {
		return i.State != "running" || !slices.ContainsFunc(i.Roles, func(role string) bool { return slices.Contains(roles, role) })
	})
}

// shell runs a script as root on an instance, past its network.
func (i listedInstance) shell(t *testing.T, script string) string {
	t.Helper()
	return onInstance(t, i.ID, "set -e; "+script).OK(t)
}

// terminate ends instances behind Slipway's back, and returns when each has a successor on a new address.
func (c *live) terminate(t *testing.T, doomed ...listedInstance) {
	t.Helper()
	count := len(c.instances(t, "control-plane", "worker", "bastion"))
	var ids []string
	for _, i := range doomed {
		ids = append(ids, i.ID)
	}
	answer(c.EC2.TerminateInstances(t.Context(), &ec2.TerminateInstancesInput{InstanceIds: ids}))(t)
	h.Eventually(t, "the groups have replaced "+strings.Join(ids, ", "), func() error {
		time.Sleep(time.Second)
		now := c.instances(t, "control-plane", "worker", "bastion")
		if len(now) != count || slices.ContainsFunc(now, func(i listedInstance) bool {
			return slices.ContainsFunc(doomed, func(old listedInstance) bool { return old.ID == i.ID || old.InternalIP == i.InternalIP })
		}) {
			return fmt.Errorf("they have %v", now)
		}
		return nil
	})
}

// nodesMatchInstances waits until each instance is a Node with its provider ID, zone and address, none is cordoned, and there is no other.
func (c *live) nodesMatchInstances(t *testing.T) {
	t.Helper()
	var ids, want []string
	for _, i := range c.instances(t, "control-plane", "worker") {
		ids = append(ids, i.ID)
	}
	for _, reservation := range answer(c.EC2.DescribeInstances(t.Context(), &ec2.DescribeInstancesInput{InstanceIds: ids}))(t).Reservations {
		for _, i := range reservation.Instances {
			want = append(want, fmt.Sprintf("%[1]s aws:///%[2]s/%[1]s %[3]s %[2]s %[4]s %[5]s",
				*i.InstanceId, *i.Placement.AvailabilityZone, labRegion, i.InstanceType, *i.PrivateIpAddress))
		}
	}
	slices.Sort(want)
	const line = `{.metadata.name} {.spec.providerID} {.metadata.labels.topology\.kubernetes\.io/region} {.metadata.labels.topology\.kubernetes\.io/zone} ` +
		`{.metadata.labels.node\.kubernetes\.io/instance-type} {.status.addresses[?(@.type=="InternalIP")].address}{.spec.unschedulable}`
	h.Eventually(t, "the Nodes are the instances", func() error {
		time.Sleep(time.Second)
		got := c.Kubectl(t, "get", "nodes", "-o", `jsonpath={range .items[*]}`+line+`{"\n"}{end}`)
		if strings.TrimSpace(got.Stdout) != strings.Join(want, "\n") {
			return fmt.Errorf("kubectl says\n%s\nwant\n%s", got.Output(), strings.Join(want, "\n"))
		}
		return nil
	})
}
