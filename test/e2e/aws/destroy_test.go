//go:build e2e && linux

package aws

import (
	"slices"
	"sync/atomic"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing/types"
	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbv2types "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/slipway/slipway/internal/pull"
	"github.com/slipway/slipway/internal/terraform"
	h "github.com/slipway/slipway/test/e2e/harness"
	"github.com/slipway/slipway/test/lab/awsproxy"
)

// leftovers are what a cluster's controllers have made.
type leftovers struct {
	// made are all but the volume.
	made   snapshot
	volume string
}

func (w *workspace) own(t *testing.T, kind, key string) thing {
	t.Helper()
	things := w.snapshot(t).of(kind)
	i := slices.IndexFunc(things, func(th thing) bool { return th.Tags[pull.TagKey] == key })
	if i < 0 {
		t.Fatalf("there is no %s %s among\n%s", kind, key, things)
	}
	return things[i]
}

func taggedAs(kind ec2types.ResourceType, keysAndValues ...string) []ec2types.TagSpecification {
	specification := ec2types.TagSpecification{ResourceType: kind}
	for pair := range slices.Chunk(keysAndValues, 2) {
		specification.Tags = append(specification.Tags, ec2types.Tag{Key: &pair[0], Value: &pair[1]})
	}
	return []ec2types.TagSpecification{specification}
}

func (w *workspace) addVolume(t *testing.T, keysAndValues ...string) string {
	t.Helper()
	return *answer(w.EC2.CreateVolume(t.Context(), &ec2.CreateVolumeInput{
		AvailabilityZone: new(zoneA), Size: new(int32(1)), TagSpecifications: taggedAs("volume", keysAndValues...),
	}))(t).VolumeId
}

// addServices makes what upstream's cloud controller does for a Classic and for a network balancer.
func (w *workspace) addServices(t *testing.T, name, clusterTag, vpc, subnet string) (group string) {
	t.Helper()
	ctx, owned, service := t.Context(), "owned", "kubernetes.io/service-name"
	group = *answer(w.EC2.CreateSecurityGroup(ctx, &ec2.CreateSecurityGroupInput{
		GroupName: new("k8s-elb-" + name), Description: &name, VpcId: &vpc, TagSpecifications: taggedAs("security-group", clusterTag, owned),
	}))(t).GroupId
	answer(w.ClassicELB.CreateLoadBalancer(ctx, &elb.CreateLoadBalancerInput{
		LoadBalancerName: new(name + "-classic"), Subnets: []string{subnet}, SecurityGroups: []string{group},
		Listeners: []elbtypes.Listener{{Protocol: new("TCP"), LoadBalancerPort: 80, InstancePort: new(int32(30080))}},
		Tags:      []elbtypes.Tag{{Key: &clusterTag, Value: &owned}, {Key: &service, Value: new(name + "/front")}},
	}))(t)
	tags := []elbv2types.Tag{{Key: &clusterTag, Value: &owned}, {Key: &service, Value: new(name + "/back")}}
	balancer := answer(w.ELB.CreateLoadBalancer(ctx, &elbv2.CreateLoadBalancerInput{Name: &name, Type: "network", Scheme: "internal", Subnets: []string{subnet}, Tags: tags}))(t)
	targets := answer(w.ELB.CreateTargetGroup(ctx, &elbv2.CreateTargetGroupInput{Name: &name, Protocol: "TCP", Port: new(int32(30081)), VpcId: &vpc, Tags: tags}))(t)
	answer(w.ELB.CreateListener(ctx, &elbv2.CreateListenerInput{
		LoadBalancerArn: balancer.LoadBalancers[0].LoadBalancerArn, Protocol: "TCP", Port: new(int32(80)),
		DefaultActions: []elbv2types.Action{{Type: "forward", TargetGroupArn: targets.TargetGroups[0].TargetGroupArn}},
	}))(t)
	return group
}

func (w *workspace) letIn(t *testing.T, group, from string) {
	t.Helper()
	answer(w.EC2.AuthorizeSecurityGroupIngress(t.Context(), &ec2.AuthorizeSecurityGroupIngressInput{
		GroupId: &group, IpPermissions: []ec2types.IpPermission{{IpProtocol: new("-1"), UserIdGroupPairs: []ec2types.UserIdGroupPair{{GroupId: &from}}}},
	}))(t)
}

// actAsControllers stands in for the cloud controller and the CSI driver, whose images the lab lacks.
func (w *workspace) actAsControllers(t *testing.T) leftovers {
	t.Helper()
	before, vpc := w.snapshot(t), w.own(t, "vpc", w.name)
	tag := "kubernetes.io/cluster/" + vpc.Tags[pull.TagCluster]
	w.letIn(t, w.own(t, "security_group", "nodes."+w.name).ID, w.addServices(t, "web", tag, vpc.ID, w.own(t, "subnet", "utility-a."+w.name).ID))
	return leftovers{
		made:   w.snapshot(t).without(before),
		volume: w.addVolume(t, tag, "owned", "kubernetes.io/created-for/pvc/namespace", "shop", "kubernetes.io/created-for/pvc/name", "ledger-db"),
	}
}

// addStrangers makes a VPC with what carries the cluster's name alone, and what another cluster's controllers made.
func (w *workspace) addStrangers(t *testing.T) {
	t.Helper()
	vpc := *answer(w.EC2.CreateVpc(t.Context(), &ec2.CreateVpcInput{CidrBlock: new("10.99.0.0/16")}))(t).Vpc.VpcId
	subnet := *answer(w.EC2.CreateSubnet(t.Context(), &ec2.CreateSubnetInput{VpcId: &vpc, CidrBlock: new("10.99.0.0/24"), AvailabilityZone: new(zoneA)}))(t).Subnet.SubnetId
	w.addServices(t, "namesake", "kubernetes.io/cluster/"+w.name, vpc, subnet)
	w.addServices(t, "neighbour", "kubernetes.io/cluster/0123456789abcdef0123456789abcdef", vpc, subnet)
	w.addVolume(t, "kubernetes.io/cluster/"+w.name, "owned", "Name", "namesake-disk")
}

func TestDeleteTakesWhatControllersMadeAndKeepsData(t *testing.T) {
	t.Parallel()
	w := newOrchard(t)
	w.addStrangers(t)
	strangers := w.snapshot(t)
	w.run(t, "update", "cluster", "--yes").OK(t)
	left, id := w.actAsControllers(t), w.own(t, "vpc", w.name).Tags[pull.TagCluster]
	fullyTagged := w.addVolume(t, pull.TagCluster, id, "kubernetes.io/cluster/"+id, "owned", "kubernetes.io/cluster/"+w.name, "owned")
	backup := *answer(w.EC2.CreateSnapshot(t.Context(), &ec2.CreateSnapshotInput{
		VolumeId: &left.volume, TagSpecifications: taggedAs("snapshot", "kubernetes.io/cluster/"+id, "owned"),
	}))(t).SnapshotId
	detached := w.instancesOf(t, "nodes")[0]
	answer(w.AutoScaling.DetachInstances(t.Context(), &autoscaling.DetachInstancesInput{
		AutoScalingGroupName: new(detached.Tags["aws:autoscaling:groupName"]), InstanceIds: []string{detached.ID}, ShouldDecrementDesiredCapacity: new(false),
	}))(t)

	var front *awsproxy.Front
	w.account, front = w.behind(t, awsproxy.Options{PageSize: 5})
	preview := w.run(t, "delete", "cluster").Output()
	h.Equal(t, "the preview's writes", len(front.Writes()), 0)
	h.Contains(t, preview, "web/front", "web/back", "k8s-elb-web", detached.ID, "shop/ledger-db ("+left.volume+"): it holds a workload's data", fullyTagged, backup,
		"namesake/front", "namesake/back", "k8s-elb-namesake", "namesake-disk", "has the cluster's name but not its ID")
	h.Lacks(t, preview, "neighbour")

	// AWS takes a while to release a subnet.
	var refused atomic.Int32
	front.Set(awsproxy.Options{PageSize: 5, Hook: func(r awsproxy.Request) awsproxy.Action {
		if r.Action == "DeleteSubnet" && refused.Add(1) <= 6 {
			return awsproxy.Action{Code: "DependencyViolation", Message: "The subnet has dependencies and cannot be deleted."}
		}
		return awsproxy.Action{}
	}})
	h.Contains(t, w.run(t, "delete", "cluster", "--yes").OK(t), left.volume, fullyTagged, backup, "namesake/front")
	after := w.snapshot(t)
	h.Equal(t, "what is left of the cluster", after.without(strangers).counts(), "ebs_volume=2")
	h.Equal(t, "what others have lost", strangers.without(after).String(), "")
	inOrder(t, front.Writes(), "DeleteAutoScalingGroup", "TerminateInstances", "DeleteLoadBalancer", "DeleteSubnet", "DeleteVpc")

	w.run(t, "delete", "cluster", "--yes", "--cluster-id", id, "--delete-volumes").OK(t)
	h.Equal(t, "the account", w.snapshot(t).String(), strangers.String())
	answer(w.EC2.DescribeSnapshots(t.Context(), &ec2.DescribeSnapshotsInput{SnapshotIds: []string{backup}}))(t)
}

// inOrder checks that each action was first asked for after the one before it.
func inOrder(t *testing.T, requests []awsproxy.Request, actions ...string) {
	t.Helper()
	previous := -1
	for _, action := range actions {
		i := slices.IndexFunc(requests, func(r awsproxy.Request) bool { return r.Action == action })
		if i <= previous {
			t.Errorf("%s is missing, or came too early for the order %v", action, actions)
		}
		previous = i
	}
}

func TestDeleteNamesWhatHoldsTheNetwork(t *testing.T) {
	h.OnlyInFull(t)
	t.Parallel()
	w := newOrchard(t)
	empty := w.snapshot(t)
	w.run(t, "update", "cluster", "--yes").OK(t)
	w.actAsControllers(t)
	guest := *answer(w.EC2.RunInstances(t.Context(), &ec2.RunInstancesInput{
		ImageId: new(inertImageID), InstanceType: labType, MinCount: new(int32(1)), MaxCount: new(int32(1)), SubnetId: new(w.own(t, "subnet", "private-b."+w.name).ID),
	}))(t).Instances[0].InstanceId
	database := *answer(w.EC2.CreateSecurityGroup(t.Context(), &ec2.CreateSecurityGroupInput{
		GroupName: new("database"), Description: new("the team's"), VpcId: new(w.own(t, "vpc", w.name).ID),
	}))(t).GroupId
	w.letIn(t, database, w.own(t, "security_group", "nodes."+w.name).ID)

	w.run(t, "delete", "cluster", "--yes").Fails(t, "subnet private-b."+w.name, "instance "+guest, "a rule in security group database", "stays in")
	h.Equal(t, "instances", len(w.snapshot(t).of("instance")), 1)
	answer(w.EC2.TerminateInstances(t.Context(), &ec2.TerminateInstancesInput{InstanceIds: []string{guest}}))(t)
	answer(w.EC2.DeleteSecurityGroup(t.Context(), &ec2.DeleteSecurityGroupInput{GroupId: &database}))(t)
	w.run(t, "delete", "cluster", "--yes", "--delete-volumes").OK(t)
	h.Equal(t, "the account", w.snapshot(t).String(), empty.String())
}

func TestDeleteOutlastsAFaultyCloud(t *testing.T) {
	h.OnlyInFull(t)
	t.Parallel()
	w := newOrchard(t)
	empty := w.snapshot(t)
	w.run(t, "update", "cluster", "--yes").OK(t)
	w.actAsControllers(t)
	whole := w.snapshot(t)

	var front *awsproxy.Front
	w.account, front = w.behind(t, awsproxy.Options{Hook: func(r awsproxy.Request) awsproxy.Action {
		if r.Service == awsproxy.LoadBalancer && r.Params.Has("LoadBalancerNames.member.1") {
			return awsproxy.Action{Code: "AccessDenied", Message: "No.", Status: 403}
		}
		return awsproxy.Action{}
	}})
	w.run(t, "delete", "cluster", "--yes").Fails(t, "allow elasticloadbalancing:DescribeTags")
	h.Equal(t, "the account after a list has failed", w.snapshot(t).String(), whole.String())

	front.Set(awsproxy.Options{Faults: awsproxy.Faults{Seed: 1, Throttled: 0.1, ServerError: 0.05, LostReply: 0.15, Spared: []string{awsproxy.S3}}})
	w.run(t, "delete", "cluster", "--yes", "--delete-volumes").OK(t)
	h.Equal(t, "the account", w.snapshot(t).String(), empty.String())
}

func (w *workspace) removeBucket(t *testing.T) {
	t.Helper()
	for _, o := range answer(w.S3.ListObjectsV2(t.Context(), &s3.ListObjectsV2Input{Bucket: &w.Bucket}))(t).Contents {
		answer(w.S3.DeleteObject(t.Context(), &s3.DeleteObjectInput{Bucket: &w.Bucket, Key: o.Key}))(t)
	}
	answer(w.S3.DeleteBucket(t.Context(), &s3.DeleteBucketInput{Bucket: &w.Bucket}))(t)
}

func TestDeleteFindsTheClusterWithoutItsBucket(t *testing.T) {
	h.OnlyInFull(t)
	t.Run("by its name", func(t *testing.T) {
		t.Parallel()
		w := newOrchard(t)
		empty := w.snapshot(t)
		w.run(t, "update", "cluster", "--yes").OK(t)
		w.actAsControllers(t)
		w.removeBucket(t)
		whole, id := w.snapshot(t), w.own(t, "vpc", w.name).Tags[pull.TagCluster]
		w.run(t, "delete", "cluster", "--yes").Fails(t, "--cluster-id "+id)
		h.Equal(t, "the account, since a name proves nothing", w.snapshot(t).String(), whole.String())
		w.run(t, "delete", "cluster", "--yes", "--cluster-id", id, "--delete-volumes").OK(t)
		h.Equal(t, "the account", w.snapshot(t).String(), empty.String())
		w.run(t, "delete", "cluster", "--yes").OK(t)
	})
	t.Run("by kubernetes.tf", func(t *testing.T) {
		t.Parallel()
		w := newOrchard(t)
		w.render(t).OK(t)
		w.addStrangers(t)
		strangers := w.snapshot(t)
		subnet := answer(w.EC2.DescribeSubnets(t.Context(), &ec2.DescribeSubnetsInput{SubnetIds: []string{strangers.of("subnet")[0].ID}}))(t).Subnets[0]
		w.addServices(t, "web", "kubernetes.io/cluster/"+answer(terraform.ReadHeader(w.folder))(t).ID, *subnet.VpcId, *subnet.SubnetId)
		w.removeBucket(t)
		w.Run(t, "env", "--chdir", w.folder, "slipway", "delete", "cluster", "--name", w.name, "--yes").OK(t)
		h.Equal(t, "the account", w.snapshot(t).String(), strangers.String())
	})
}
