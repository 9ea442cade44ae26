//go:build e2e && linux

package aws

import (
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	scaling "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go"

	"github.com/slipway/slipway/test/e2e/harness"
	"github.com/slipway/slipway/test/lab/awsproxy"
)

// The other tests rest on what these show: that the lab refuses what AWS does.

// outcomeOf returns the code of a call's error, or "ok".
func outcomeOf[T any](_ T, err error) string {
	if refusal, ok := errors.AsType[smithy.APIError](err); ok {
		return refusal.ErrorCode()
	} else if err != nil {
		return err.Error()
	}
	return "ok"
}

// labSite is a VPC with a public and a private subnet, and a role that may read the bucket's folder open/.
type labSite struct {
	*account
	vpc, public, private, firewall, nat, natAddress, privateRoutes *string
}

func newLabSite(t *testing.T, a *account) *labSite {
	t.Helper()
	ctx, s, anywhere := t.Context(), &labSite{account: a}, new("0.0.0.0/0")
	s.vpc = answer(a.EC2.CreateVpc(ctx, &ec2.CreateVpcInput{CidrBlock: new("172.20.0.0/16")}))(t).Vpc.VpcId
	routed := func(cidr string, route ec2.CreateRouteInput) (subnet, table *string) {
		subnet = answer(a.EC2.CreateSubnet(ctx, &ec2.CreateSubnetInput{VpcId: s.vpc, CidrBlock: &cidr, AvailabilityZone: new(zoneA)}))(t).Subnet.SubnetId
		table = answer(a.EC2.CreateRouteTable(ctx, &ec2.CreateRouteTableInput{VpcId: s.vpc}))(t).RouteTable.RouteTableId
		answer(a.EC2.AssociateRouteTable(ctx, &ec2.AssociateRouteTableInput{RouteTableId: table, SubnetId: subnet}))(t)
		route.RouteTableId, route.DestinationCidrBlock = table, anywhere
		answer(a.EC2.CreateRoute(ctx, &route))(t)
		return subnet, table
	}
	gateway := answer(a.EC2.CreateInternetGateway(ctx, nil))(t).InternetGateway.InternetGatewayId
	answer(a.EC2.AttachInternetGateway(ctx, &ec2.AttachInternetGatewayInput{InternetGatewayId: gateway, VpcId: s.vpc}))(t)
	s.public, _ = routed("172.20.1.0/24", ec2.CreateRouteInput{GatewayId: gateway})
	s.natAddress = answer(a.EC2.AllocateAddress(ctx, &ec2.AllocateAddressInput{Domain: "vpc"}))(t).AllocationId
	s.nat = answer(a.EC2.CreateNatGateway(ctx, &ec2.CreateNatGatewayInput{SubnetId: s.public, AllocationId: s.natAddress}))(t).NatGateway.NatGatewayId
	s.private, s.privateRoutes = routed("172.20.2.0/24", ec2.CreateRouteInput{NatGatewayId: s.nat})
	s.firewall = answer(a.EC2.CreateSecurityGroup(ctx, &ec2.CreateSecurityGroupInput{VpcId: s.vpc, GroupName: new("web"), Description: new("web")}))(t).GroupId

	const policy = `{"Version": "2012-10-17", "Statement": [{"Effect": "Allow", %s}]}`
	name := new("web")
	trust := fmt.Sprintf(policy, `"Principal": {"Service": "ec2.amazonaws.com"}, "Action": "sts:AssumeRole"`)
	rights := fmt.Sprintf(policy, `"Action": "s3:GetObject", "Resource": "arn:aws:s3:::`+a.Bucket+`/open/*"`)
	answer(a.IAM.CreateRole(ctx, &iam.CreateRoleInput{RoleName: name, AssumeRolePolicyDocument: &trust}))(t)
	answer(a.IAM.PutRolePolicy(ctx, &iam.PutRolePolicyInput{RoleName: name, PolicyName: name, PolicyDocument: &rights}))(t)
	answer(a.IAM.CreateInstanceProfile(ctx, &iam.CreateInstanceProfileInput{InstanceProfileName: name}))(t)
	answer(a.IAM.AddRoleToInstanceProfile(ctx, &iam.AddRoleToInstanceProfileInput{InstanceProfileName: name, RoleName: name}))(t)
	return s
}

// startGroup makes an Auto Scaling group of one instance, with a public address in the public subnet.
func (s *labSite) startGroup(t *testing.T, name string, subnet *string, userData string, targetGroups ...string) {
	t.Helper()
	answer(s.EC2.CreateLaunchTemplate(t.Context(), &ec2.CreateLaunchTemplateInput{LaunchTemplateName: &name, LaunchTemplateData: &ec2types.RequestLaunchTemplateData{
		ImageId: new(bootableImageID), InstanceType: labType, UserData: new(base64.StdEncoding.EncodeToString([]byte(userData))),
		IamInstanceProfile: &ec2types.LaunchTemplateIamInstanceProfileSpecificationRequest{Name: new("web")},
		NetworkInterfaces: []ec2types.LaunchTemplateInstanceNetworkInterfaceSpecificationRequest{
			{DeviceIndex: new(int32(0)), Groups: []string{*s.firewall}, AssociatePublicIpAddress: new(subnet == s.public)},
		},
	}}))(t)
	answer(s.AutoScaling.CreateAutoScalingGroup(t.Context(), &autoscaling.CreateAutoScalingGroupInput{
		AutoScalingGroupName: &name, MinSize: new(int32(1)), MaxSize: new(int32(1)), VPCZoneIdentifier: subnet, TargetGroupARNs: targetGroups,
		LaunchTemplate: &scaling.LaunchTemplateSpecification{LaunchTemplateName: &name, Version: new("$Latest")},
	}))(t)
}

func (s *labSite) memberOf(t *testing.T, group string) ec2types.Instance {
	t.Helper()
	found := answer(s.EC2.DescribeInstances(t.Context(), &ec2.DescribeInstancesInput{Filters: []ec2types.Filter{
		{Name: new("tag:aws:autoscaling:groupName"), Values: []string{group}}, {Name: new("instance-state-name"), Values: []string{"running"}},
	}}))(t).Reservations
	if len(found) != 1 {
		t.Fatalf("the group %s has %d instances, want 1", group, len(found))
	}
	return found[0].Instances[0]
}

func (s *labSite) attach(t *testing.T, volume, instance *string) string {
	return outcomeOf(s.EC2.AttachVolume(t.Context(), &ec2.AttachVolumeInput{VolumeId: volume, InstanceId: instance, Device: new("/dev/xvdu")}))
}

func TestLabRefusesWhatAWSDoes(t *testing.T) {
	t.Parallel()
	s, ctx := newLabSite(t, newAccount(t)), t.Context()
	s.startGroup(t, "a", s.private, "")
	s.startGroup(t, "b", s.public, "")
	a, b := s.memberOf(t, "a"), s.memberOf(t, "b")
	harness.Equal(t, "who has a public address", fmt.Sprint(a.PublicIpAddress != nil, b.PublicIpAddress != nil), "false true")

	harness.Equal(t, "deleting a used subnet", outcomeOf(s.EC2.DeleteSubnet(ctx, &ec2.DeleteSubnetInput{SubnetId: s.private})), "DependencyViolation")
	harness.Equal(t, "deleting a used security group", outcomeOf(s.EC2.DeleteSecurityGroup(ctx, &ec2.DeleteSecurityGroupInput{GroupId: s.firewall})), "DependencyViolation")
	harness.Equal(t, "releasing a used address", outcomeOf(s.EC2.ReleaseAddress(ctx, &ec2.ReleaseAddressInput{AllocationId: s.natAddress})), "InvalidIPAddress.InUse")
	harness.Equal(t, "deleting a group with instances",
		outcomeOf(s.AutoScaling.DeleteAutoScalingGroup(ctx, &autoscaling.DeleteAutoScalingGroupInput{AutoScalingGroupName: new("a")})), "ResourceInUse")

	create := &ec2.CreateVolumeInput{AvailabilityZone: new(zoneA), Size: new(int32(1)), ClientToken: new("once")}
	volume := answer(s.EC2.CreateVolume(ctx, create))(t).VolumeId
	harness.Equal(t, "the volume of a repeated token", *answer(s.EC2.CreateVolume(ctx, create))(t).VolumeId, *volume)
	harness.Equal(t, "attaching", s.attach(t, volume, a.InstanceId), "ok")
	harness.Equal(t, "attaching twice", s.attach(t, volume, b.InstanceId), "VolumeInUse")
	answer(s.EC2.TerminateInstances(ctx, &ec2.TerminateInstancesInput{InstanceIds: []string{*a.InstanceId}}))(t)
	replacement := s.memberOf(t, "a")
	harness.Equal(t, "the replacement has the old address", *replacement.PrivateIpAddress == *a.PrivateIpAddress, false)
	harness.Equal(t, "attaching to the replacement", s.attach(t, volume, replacement.InstanceId), "ok")

	role := asInstance(t, *b.InstanceId)
	for key, want := range map[string]string{"open/file": "ok", "keys/file": "AccessDenied"} {
		answer(s.S3.PutObject(ctx, &s3.PutObjectInput{Bucket: &s.Bucket, Key: &key, Body: strings.NewReader("text")}))(t)
		harness.Equal(t, "the role's reading of "+key, outcomeOf(role.S3.GetObject(ctx, &s3.GetObjectInput{Bucket: &s.Bucket, Key: &key})), want)
	}
	harness.Equal(t, "a missing key, without the right to list", outcomeOf(role.S3.GetObject(ctx, &s3.GetObjectInput{Bucket: &s.Bucket, Key: new("open/none")})), "AccessDenied")
	harness.Equal(t, "the role's list of instances", outcomeOf(role.EC2.DescribeInstances(ctx, nil)), "UnauthorizedOperation")
	log := s.logged(t)
	harness.Equal(t, "the last principal in the log", log[len(log)-1].Principal, "assumed-role/web/"+*b.InstanceId)
	harness.Equal(t, "a wrong secret", outcomeOf(newClients(*s.Config.BaseEndpoint, s.Key, "wrong", "").STS.GetCallerIdentity(ctx, nil)), "SignatureDoesNotMatch")
	harness.Contains(t, s.snapshot(t).counts(), "autoscaling_group=2", "instance=2", "nat_gateway=1", "subnet=2")
	harness.Equal(t, "what another account holds", newAccount(t).snapshot(t).counts(), "")

	var writers sync.WaitGroup
	var winners atomic.Int32
	for range 16 {
		writers.Go(func() {
			if outcomeOf(s.S3.PutObject(ctx, &s3.PutObjectInput{Bucket: &s.Bucket, Key: new("lock"), IfNoneMatch: new("*")})) == "ok" {
				winners.Add(1)
			}
		})
	}
	writers.Wait()
	harness.Equal(t, "the winners of a conditional write", winners.Load(), 1)
}

func TestLabFrontInjectsFaults(t *testing.T) {
	t.Parallel()
	a, front := newAccount(t).behind(t, awsproxy.Options{Faults: awsproxy.Faults{Throttled: 1}})
	ctx, c := t.Context(), newClients(front.URL, a.Key, a.Secret, "")
	create := &ec2.CreateVpcInput{CidrBlock: new("172.20.0.0/16")}
	harness.Equal(t, "EC2's throttling", outcomeOf(c.EC2.CreateVpc(ctx, create)), "RequestLimitExceeded")
	harness.Equal(t, "IAM's throttling", outcomeOf(c.IAM.ListRoles(ctx, nil)), "Throttling")
	harness.Equal(t, "what throttled calls made", a.snapshot(t).counts(), "")

	front.Set(awsproxy.Options{Faults: awsproxy.Faults{LostReply: 1}})
	harness.Equal(t, "a lost reply arrived", outcomeOf(c.EC2.CreateVpc(ctx, create)) == "ok", false)
	harness.Equal(t, "what that call made", a.snapshot(t).counts(), "vpc=1")

	front.Set(awsproxy.Options{Lag: 1})
	named := &ec2.DescribeVpcsInput{VpcIds: []string{*answer(c.EC2.CreateVpc(ctx, create))(t).Vpc.VpcId}}
	harness.Equal(t, "the first look at a new VPC", outcomeOf(c.EC2.DescribeVpcs(ctx, named)), "InvalidVpcID.NotFound")
	harness.Equal(t, "the second look", outcomeOf(c.EC2.DescribeVpcs(ctx, named)), "ok")

	front.Set(awsproxy.Options{PageSize: 1})
	front.Reset()
	seen := map[string]bool{}
	for pages := ec2.NewDescribeVpcsPaginator(c.EC2, nil); pages.HasMorePages(); {
		for _, vpc := range answer(pages.NextPage(ctx))(t).Vpcs {
			seen[sdk.ToString(vpc.VpcId)] = true
		}
	}
	harness.Equal(t, "VPCs, with the default one", len(seen), 3)
	harness.Equal(t, "pages", len(front.Requests()), 3)
}
