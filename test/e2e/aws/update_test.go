//go:build e2e && linux

package aws

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/route53"
	dnstypes "github.com/aws/aws-sdk-go-v2/service/route53/types"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/slipway/slipway/internal/pull"
	h "github.com/slipway/slipway/test/e2e/harness"
	"github.com/slipway/slipway/test/lab/awsproxy"
)

// changes returns a line for each change that an update would make, with the names of its fields.
func (w *workspace) changes(t *testing.T) string {
	t.Helper()
	var preview struct {
		Cloud []struct {
			Action, Kind, Name string
			Fields             []struct{ Name string }
		}
	}
	h.Must(t, json.Unmarshal([]byte(w.run(t, "update", "cluster", "-o", "json").OK(t)), &preview))
	var lines []string
	for _, c := range preview.Cloud {
		words := []string{c.Action, c.Kind, strings.TrimSuffix(c.Name, "."+w.name)}
		for _, f := range c.Fields {
			if c.Action == "update" {
				words = append(words, f.Name)
			}
		}
		lines = append(lines, strings.Join(words, " "))
	}
	slices.Sort(lines)
	return strings.Join(lines, "\n")
}

// isSettled checks that another update writes nothing, however the lists are paged.
func (w *workspace) isSettled(t *testing.T) {
	t.Helper()
	again := *w
	var front *awsproxy.Front
	again.account, front = w.behind(t, awsproxy.Options{PageSize: 5})
	h.Contains(t, again.run(t, "update", "cluster", "--yes").OK(t), "No changes")
	h.Equal(t, "the writes of a second update", fmt.Sprint(front.Writes()), "[]")
}

func TestAppliedMeansSettled(t *testing.T) {
	t.Parallel()
	w := newOrchard(t)
	empty := w.snapshot(t)
	h.Contains(t, w.run(t, "update", "cluster").OK(t), "Nothing was changed")
	h.Equal(t, "the account after a preview", w.snapshot(t).String(), empty.String())
	w.run(t, "update", "cluster", "--yes").OK(t)
	w.isSettled(t)

	// What an autoscaler and other tools do stays.
	nodes := w.own(t, "autoscaling_group", "nodes."+w.name).ID
	answer(w.AutoScaling.SetDesiredCapacity(t.Context(), &autoscaling.SetDesiredCapacityInput{AutoScalingGroupName: &nodes, DesiredCapacity: new(int32(3))}))(t)
	answer(w.EC2.CreateTags(t.Context(), &ec2.CreateTagsInput{Resources: []string{w.own(t, "vpc", w.name).ID}, Tags: []ec2types.Tag{{Key: new("audited"), Value: new("yes")}}}))(t)
	w.isSettled(t)

	instances := w.snapshot(t).of("instance")
	for _, c := range []struct{ from, to, changes string }{
		{"maxSize: 4", "maxSize: 6", "update Auto Scaling group nodes max_size"},
		{"[192.0.2.0/24]", "[203.0.113.0/24]", "create ingress rule from-203.0.113.0/24-tcp-443to443-api-elb\ndelete ingress rule from-192.0.2.0/24-tcp-443to443-api-elb"},
		{"machineType: t3.large", "machineType: t3.xlarge", "update launch template nodes description instance_type"},
		{"instanceGroup: master-a}", "instanceGroup: master-a, volumeSize: 30}", "update etcd volume master-a.etcd-main size"},
		{"capacity-optimized", "lowest-price", "update Auto Scaling group spot mixed_instances_policy.0.instances_distribution.0.spot_allocation_strategy " +
			"mixed_instances_policy.0.instances_distribution.0.spot_instance_pools"},
		{"s3:GetObject", "s3:PutObject", "update inline policy additional.nodes policy_digest"},
	} {
		w.store(t, c.from, c.to)
		h.Equal(t, "the changes for "+c.to, w.changes(t), c.changes)
		w.run(t, "update", "cluster", "--yes").OK(t)
		h.Equal(t, "the changes that are left after "+c.to, w.changes(t), "")
	}
	h.Equal(t, "the instances", w.snapshot(t).of("instance").String(), instances.String())
	h.Equal(t, "outdated instances", strings.Count(w.run(t, "get", "instances").OK(t), "NeedsUpdate"), 3)

	w.run(t, "rolling-update", "cluster", "--yes", "--cloudonly").OK(t)
	h.Lacks(t, w.run(t, "get", "instances").OK(t), "NeedsUpdate")
	h.Equal(t, "instances that were replaced", len(instances.without(w.snapshot(t))), 3)
	h.Equal(t, "the autoscaler's size", len(w.instancesOf(t, "nodes")), 3)

	w.run(t, "delete", "cluster", "--yes").OK(t)
	h.Equal(t, "the account", w.snapshot(t).String(), empty.String())
	h.Equal(t, "objects", len(w.objects(t, "")), 0)
}

func TestUpdateRefusesWhatWouldLoseData(t *testing.T) {
	t.Parallel()
	w := newOrchard(t)
	w.run(t, "update", "cluster", "--yes").OK(t)
	built := w.snapshot(t)
	for _, c := range [][3]string{
		{"maxSize: 1, subnets: [private-a]}\n---\napiVersion: kops.k8s.io/v1alpha2\nkind: InstanceGroup\nmetadata:\n  name: nodes",
			"maxSize: 1, subnets: [private-b]}\n---\napiVersion: kops.k8s.io/v1alpha2\nkind: InstanceGroup\nmetadata:\n  name: nodes", "cannot move to us-east-1b"},
		{"instanceGroup: master-a}", "instanceGroup: master-a, volumeSize: 10}", "cannot shrink"},
		{"10.30.64.0/19", "10.30.96.0/19", "the cidr of subnet private-b"},
		{"name: spot\n  labels: {kops.k8s.io/cluster: orchard.example.com}\nspec:\n  role: Node", "name: spot\n  labels: {kops.k8s.io/cluster: orchard.example.com}\nspec:\n  role:  Bastion", "the role of group spot"},
		{"t3.large", "t3.lrage", "has no instance type t3.lrage"},
		{"image: 111122223333/inert\n  machineType: t3.large", "image: 111122223333/missing\n  machineType: t3.large", "has no image"},
	} {
		w.store(t, c[0], c[1])
		w.run(t, "update", "cluster", "--yes").Fails(t, c[2])
		w.store(t, c[1], c[0])
	}
	w.render(t).Fails(t, "was built directly")
	other := *w
	stranger := newAccount(t)
	other.account = w.with("AWS_ACCESS_KEY_ID="+stranger.Key, "AWS_SECRET_ACCESS_KEY="+stranger.Secret)
	other.run(t, "delete", "cluster", "--yes").Fails(t)
	h.Equal(t, "the account", w.snapshot(t).String(), built.String())
}

func TestInstancesKeepWhatTheyNeedUntilTheyAreReplaced(t *testing.T) {
	h.OnlyInFull(t)
	t.Parallel()
	w := newOrchard(t)
	newLabSite(t, w.account)
	profile := w.snapshot(t).of("iam_instance_profile")[0].ID
	w.run(t, "update", "cluster", "--yes").OK(t)
	override := *answer(w.EC2.CreateSecurityGroup(t.Context(), &ec2.CreateSecurityGroupInput{
		GroupName: new("own"), Description: new("the team's"), VpcId: new(w.own(t, "vpc", w.name).ID),
	}))(t).GroupId
	roll := []string{"rolling-update", "cluster", "--yes", "--cloudonly"}
	w.store(t, "role: Node\n", "role: Node\n  securityGroupOverride: "+override+"\n")
	w.run(t, "update", "cluster", "--yes").OK(t)
	w.run(t, roll...).OK(t)

	w.store(t, "securityGroupOverride: "+override, "iam: {profile: '"+profile+"'}", "subnets: [private-a, private-b]", "subnets: [private-a]")
	h.Lacks(t, w.changes(t), "delete")
	h.Contains(t, w.run(t, "update", "cluster", "--yes").Output(), "group nodes: its zones change")
	w.store(t, "    - {name: private-b", "    #- {name: private-b")
	w.run(t, "update", "cluster", "--yes").Fails(t, "subnet private-b."+w.name, "is in it")

	nodes := &autoscaling.SuspendProcessesInput{AutoScalingGroupName: new(w.own(t, "autoscaling_group", "nodes."+w.name).ID), ScalingProcesses: []string{"Launch"}}
	answer(w.AutoScaling.SuspendProcesses(t.Context(), nodes))(t)
	before := w.snapshot(t).of("instance")
	w.run(t, roll...).Fails(t, "Launch is suspended")
	h.Equal(t, "the instances", w.snapshot(t).of("instance").String(), before.String())
	answer(w.AutoScaling.ResumeProcesses(t.Context(), &autoscaling.ResumeProcessesInput{AutoScalingGroupName: nodes.AutoScalingGroupName}))(t)
	w.run(t, roll...).OK(t)

	h.Contains(t, w.changes(t), "delete IAM role nodes", "delete ingress rule from-"+override+"-all-nodes", "delete subnet private-b")
	w.run(t, "update", "cluster", "--yes").OK(t)
	w.isSettled(t)
}

func TestClustersOfOneNameLeaveEachOtherAlone(t *testing.T) {
	t.Parallel()
	first := newOrchard(t)
	first.run(t, "update", "cluster", "--yes").OK(t)
	theirs := first.snapshot(t)

	second, bucket := *first, "second-"+first.ID
	answer(first.S3.CreateBucket(t.Context(), &s3.CreateBucketInput{Bucket: &bucket}))(t)
	var front *awsproxy.Front
	second.account, front = first.with("KOPS_STATE_STORE=s3://"+bucket, "KUBECONFIG="+t.TempDir()+"/config").behind(t, awsproxy.Options{})
	second.store(t)
	second.addSSHKey(t)
	front.Reset()
	second.run(t, "update", "cluster", "--yes").Fails(t, "has a record api."+first.name+" already")
	h.Equal(t, "writes before the refusal", fmt.Sprint(front.Writes()), "[]")

	second.store(t, "{type: Public}\n    bastion", "{type: None}\n    bastion")
	second.run(t, "update", "cluster", "--yes").OK(t)
	h.Equal(t, "VPCs", len(first.snapshot(t).of("vpc")), 2)
	second.run(t, "delete", "cluster", "--yes").OK(t)
	for _, write := range front.Writes() {
		for _, th := range theirs {
			if strings.Contains(fmt.Sprint(write.Path, write.Params), th.ID) {
				t.Errorf("%s names the other cluster's %s", write, th)
			}
		}
	}
	h.Equal(t, "the first cluster", first.snapshot(t).String(), theirs.String())
	first.isSettled(t)
}

// hasOneOfEach compares the account with one in which the same cluster was built in peace.
func (w *workspace) hasOneOfEach(t *testing.T, empty snapshot, want string) {
	t.Helper()
	h.Equal(t, "what the account has", w.snapshot(t).counts(), want)
	w.isSettled(t)
	w.run(t, "delete", "cluster", "--yes").OK(t)
	h.Equal(t, "what is left after delete", w.snapshot(t).String(), empty.String())
}

func TestUpdateConvergesOnAFaultyCloud(t *testing.T) {
	t.Parallel()
	calm := newOrchard(t)
	var front *awsproxy.Front
	calm.account, front = calm.behind(t, awsproxy.Options{})
	calm.run(t, "update", "cluster", "--yes").OK(t)
	want, writes := calm.snapshot(t).counts(), len(front.Writes())

	for name, options := range map[string]awsproxy.Options{
		"throttling":   {Faults: awsproxy.Faults{Seed: 1, Throttled: 0.3}},
		"late lists":   {Lag: 2},
		"lost replies": {Faults: awsproxy.Faults{Seed: 2, LostReply: 0.3}},
		"all at once":  {Faults: awsproxy.Faults{Seed: 3, Throttled: 0.1, ServerError: 0.05, LostReply: 0.1}, Lag: 1, PageSize: 5},
	} {
		t.Run(name, func(t *testing.T) {
			if name != "all at once" {
				h.OnlyInFull(t)
			}
			t.Parallel()
			w := newOrchard(t)
			empty, faulty := w.snapshot(t), *w
			faulty.account, _ = w.behind(t, options)
			faulty.run(t, "update", "cluster", "--yes").OK(t)
			w.hasOneOfEach(t, empty, want)
		})
	}

	t.Run("kill -9", func(t *testing.T) {
		t.Parallel()
		w := newOrchard(t)
		empty, doomed := w.snapshot(t), *w
		var front *awsproxy.Front
		doomed.account, front = w.behind(t, awsproxy.Options{})
		// Each run dies when one of its writes has been carried out, and before it hears of that.
		// The first die among the writes to the state, and the others among those to the cloud.
		inState, stride, kills := []int32{12}, int32(writes/5), 0
		if h.Full() {
			inState, stride = []int32{1, 2, 3, 5, 6, 12}, 5
		}
		for {
			fatal, early := stride, kills < len(inState)
			if early {
				fatal = inState[kills]
			}
			var seen atomic.Int32
			var process *h.Process
			var started sync.WaitGroup
			started.Add(1)
			front.Set(awsproxy.Options{Lag: 1, Hook: func(r awsproxy.Request) (action awsproxy.Action) {
				if r.IsWrite() && (r.Service == awsproxy.S3) == early && seen.Add(1) == fatal {
					action.After = func() { started.Wait(); process.Signal(t, syscall.SIGKILL) }
				}
				return action
			}})
			process = doomed.Start(t, "", "slipway", "update", "cluster", "--yes", "--name", w.name)
			started.Done()
			result := process.Wait()
			if front.Settle(); seen.Load() < fatal {
				result.OK(t)
				break
			}
			if kills++; kills > writes {
				t.Fatal("the runs make no progress")
			}
		}
		if t.Logf("killed %d times", kills); kills < len(inState)+2 {
			t.Error("too few runs were killed to show anything")
		}
		w.hasOneOfEach(t, empty, want)
	})
}

func TestClusterInAnExistingNetwork(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t, "inner.corp.test", string(answer(os.ReadFile("testdata/existing.yaml"))(t)))
	s := newLabSite(t, w.account)
	answer(w.Route53.CreateHostedZone(t.Context(), &route53.CreateHostedZoneInput{
		Name: new("corp.test"), CallerReference: s.vpc, HostedZoneConfig: &dnstypes.HostedZoneConfig{PrivateZone: true}, VPC: &dnstypes.VPC{VPCId: s.vpc, VPCRegion: labRegion},
	}))(t)
	theirs := w.snapshot(t)
	w.store(t, "VPC", *s.vpc, "PRIVATE", *s.private, "NAT", *s.nat, "FIREWALL", *s.firewall, "PROFILE", theirs.of("iam_instance_profile")[0].ID)
	w.run(t, "update", "cluster", "--yes").OK(t)
	w.isSettled(t)

	made := w.snapshot(t).without(theirs)
	h.Contains(t, made.counts(), "iam_role=1", "instance=2", "route=1", "route53_record=1", "subnet=1")
	h.Lacks(t, made.counts(), "vpc", "gateway", "eip")
	h.Equal(t, "the record", made.of("route53_record")[0].Name, "api."+w.name+".")
	balancer := answer(w.ELB.DescribeLoadBalancers(t.Context(), nil))(t).LoadBalancers[0]
	h.Equal(t, "the balancer", fmt.Sprint(balancer.Type, " ", balancer.Scheme, " ", slices.Contains(balancer.SecurityGroups, *s.firewall)), "network internal true")
	guard := answer(w.EC2.DescribeSecurityGroups(t.Context(), &ec2.DescribeSecurityGroupsInput{GroupIds: []string{w.own(t, "security_group", "api-elb."+w.name).ID}}))(t)
	h.Equal(t, "the rules of the balancer's own group, without kubernetesApiAccess", len(guard.SecurityGroups[0].IpPermissions), 0)

	worker := answer(w.EC2.DescribeInstances(t.Context(), &ec2.DescribeInstancesInput{InstanceIds: []string{w.instancesOf(t, "nodes")[0].ID}}))(t).Reservations[0].Instances[0]
	h.Equal(t, "the worker", fmt.Sprint(*worker.ImageId, " ", worker.MetadataOptions.HttpTokens, " ", worker.InstanceLifecycle, " ", worker.PublicIpAddress), "ami-0bb00000000000002 required spot <nil>")
	for _, volume := range answer(w.EC2.DescribeVolumes(t.Context(), &ec2.DescribeVolumesInput{Filters: []ec2types.Filter{{Name: new("tag-key"), Values: []string{pull.TagCluster}}}}))(t).Volumes {
		h.Equal(t, *volume.VolumeId+" is encrypted", *volume.Encrypted, true)
	}

	h.Contains(t, w.run(t, "delete", "cluster", "--yes").OK(t), *s.vpc+": the cluster only uses it")
	h.Equal(t, "the account", w.snapshot(t).String(), theirs.String())
}
