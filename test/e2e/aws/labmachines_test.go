//go:build e2e && linux

package aws

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	"github.com/aws/aws-sdk-go-v2/service/route53"
	dnstypes "github.com/aws/aws-sdk-go-v2/service/route53/types"

	"github.com/slipway/slipway/test/e2e/harness"
)

// servesItsID is user data that serves the instance's ID, as its metadata has it, on port 8080.
const servesItsID = `#!/bin/sh -e
mkdir /srv/web
cd /srv/web
token=$(curl -fsS -X PUT -H 'X-aws-ec2-metadata-token-ttl-seconds: 600' "${AWS_EC2_METADATA_SERVICE_ENDPOINT:?}/latest/api/token")
for item in instance-id iam/security-credentials/web; do
  curl -fsS -H "X-aws-ec2-metadata-token: $token" -o "${item##*/}" "$AWS_EC2_METADATA_SERVICE_ENDPOINT/latest/meta-data/$item"
done
systemd-run --same-dir python3 -m http.server 8080
`

func TestLabBootsInstances(t *testing.T) {
	harness.OnlyInFull(t)
	s, ctx, port := newLabSite(t, newAccountWithMachines(t)), t.Context(), new(int32(8080))
	targets := answer(s.ELB.CreateTargetGroup(ctx, &elbv2.CreateTargetGroupInput{Name: new("web"), VpcId: s.vpc, Protocol: "TCP", Port: port}))(t).TargetGroups[0].TargetGroupArn
	balancer := answer(s.ELB.CreateLoadBalancer(ctx, &elbv2.CreateLoadBalancerInput{Name: new("web"), Type: "network", Subnets: []string{*s.public}}))(t).LoadBalancers[0]
	answer(s.ELB.CreateListener(ctx, &elbv2.CreateListenerInput{
		LoadBalancerArn: balancer.LoadBalancerArn, Protocol: "TCP", Port: new(int32(80)), DefaultActions: []elbtypes.Action{{Type: "forward", TargetGroupArn: targets}},
	}))(t)
	zone := answer(s.Route53.CreateHostedZone(ctx, &route53.CreateHostedZoneInput{Name: new("machines.test"), CallerReference: new("once")}))(t).HostedZone.Id
	answer(s.Route53.ChangeResourceRecordSets(ctx, &route53.ChangeResourceRecordSetsInput{HostedZoneId: zone, ChangeBatch: &dnstypes.ChangeBatch{Changes: []dnstypes.Change{{
		Action: "CREATE", ResourceRecordSet: &dnstypes.ResourceRecordSet{
			Name: new("web.machines.test"), Type: "A", AliasTarget: &dnstypes.AliasTarget{DNSName: balancer.DNSName, HostedZoneId: balancer.CanonicalHostedZoneId},
		},
	}}}}))(t)
	s.startGroup(t, "inner", s.private, servesItsID, *targets)
	s.startGroup(t, "outer", s.public, servesItsID)
	inner, outer := s.memberOf(t, "inner"), s.memberOf(t, "outer")

	const fetch = "curl -fsS --max-time 2 "
	// gives waits for a script's output, on an instance or else in the lab.
	gives := func(instance *string, script, want string) {
		t.Helper()
		harness.Eventually(t, script+" gives "+want, func() error {
			command := []string{"sh", "-c", script}
			if instance != nil {
				command = append([]string{os.Getenv("LAB_PROGRAM"), "exec", *instance}, command...)
			}
			if result := harness.Run(t, command[0], command[1:]...); !strings.Contains(result.Stdout, want) {
				return fmt.Errorf("%v", result)
			}
			return nil
		})
	}
	gives(outer.InstanceId, fetch+"localhost:8080/web", `"AccessKeyId" : "ASIA`)
	gives(outer.InstanceId, fetch+`-w '%{http_code}' "$AWS_EC2_METADATA_SERVICE_ENDPOINT/latest/meta-data/instance-id"`, "401")
	const timedOut, reachAPI = "status 28", fetch + `-w '%{http_code}' "$AWS_ENDPOINT_URL"; echo " status $?"`
	gives(nil, fetch+*outer.PublicIpAddress+":8080/instance-id; echo status $?", timedOut)

	answer(s.EC2.AuthorizeSecurityGroupIngress(ctx, &ec2.AuthorizeSecurityGroupIngressInput{GroupId: s.firewall, IpPermissions: []ec2types.IpPermission{
		{IpProtocol: new("tcp"), FromPort: port, ToPort: port, IpRanges: []ec2types.IpRange{{CidrIp: new("0.0.0.0/0")}}},
	}}))(t)
	gives(nil, fetch+*outer.PublicIpAddress+":8080/instance-id", *outer.InstanceId)
	for _, name := range []string{*balancer.DNSName, "web.machines.test"} {
		for _, from := range []*string{nil, inner.InstanceId, outer.InstanceId} {
			gives(from, fetch+name+"/instance-id", *inner.InstanceId)
		}
	}
	gives(outer.InstanceId, fetch+*inner.PrivateDnsName+":8080/instance-id", *inner.InstanceId)

	gives(inner.InstanceId, reachAPI, "403")
	answer(s.EC2.DeleteRoute(ctx, &ec2.DeleteRouteInput{RouteTableId: s.privateRoutes, DestinationCidrBlock: new("0.0.0.0/0")}))(t)
	gives(inner.InstanceId, reachAPI, timedOut)

	volume := answer(s.EC2.CreateVolume(ctx, &ec2.CreateVolumeInput{AvailabilityZone: new(zoneA), Size: new(int32(1))}))(t).VolumeId
	device := "/dev/disk/by-id/nvme-Amazon_Elastic_Block_Store_" + strings.Replace(*volume, "-", "", 1)
	harness.Equal(t, "attaching", s.attach(t, volume, inner.InstanceId), "ok")
	gives(inner.InstanceId, "mkfs.ext4 -q "+device+" && mount "+device+" /mnt && echo kept | tee /mnt/file", "kept")
	answer(s.EC2.TerminateInstances(ctx, &ec2.TerminateInstancesInput{InstanceIds: []string{*inner.InstanceId}}))(t)
	replacement := s.memberOf(t, "inner")
	harness.Equal(t, "attaching to the replacement", s.attach(t, volume, replacement.InstanceId), "ok")
	gives(replacement.InstanceId, "mount "+device+" /mnt && cat /mnt/file", "kept")
	gives(nil, fetch+"web.machines.test/instance-id", *replacement.InstanceId)
	harness.Contains(t, onInstance(t, *inner.InstanceId, "true").Stderr, "no machine has the ID")
}
