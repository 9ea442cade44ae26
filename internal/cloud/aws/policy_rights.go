package aws

import (
	"net/url"
	"slices"
	"strings"

	"github.com/slipway/slipway/internal/pull"
)

// rights is what the policies of a cluster's machines are made from.
type rights struct {
	partition, region, clusterID string
	folder                       pull.Folder
	// registry lets nodes pull from ECR, and volumes lets the EBS CSI controller work.
	registry, volumes bool
	// profiles are the ARNs of the existing instance profiles that workers use.
	profiles []string
	// backupStore is the URL of the user's place for backups, if there is one.
	backupStore string
}

func trustPolicy() string {
	s := allow("sts", "AssumeRole")
	s.Principal = map[string]string{"Service": "ec2.amazonaws.com"}
	return policyOf([]statement{s})
}

// of returns the statements for a value of pull.TagRole. A bastion has none.
func (r rights) of(role string) []statement {
	switch role {
	case pull.RoleWorker:
		return slices.Concat(r.ofEveryNode(), []statement{
			allow("s3", "GetObject", r.objects(r.areas(pull.Software, pull.Workers, pull.Requests))...),
			r.mayList(r.areas(pull.Requests)),
		})
	case pull.RoleControlPlane:
		return slices.Concat(r.ofEveryNode(), r.ofControlPlane(), r.ofBackupStore(), r.ofCloudController(), r.ofVolumeController())
	}
	return nil
}

func (r rights) bucket() string { return "arn:" + r.partition + ":s3:::" + r.folder.Bucket }

// areas returns the patterns of the keys in the areas.
func (r rights) areas(areas ...pull.Area) (patterns []string) {
	for _, area := range areas {
		patterns = append(patterns, inPolicy(r.folder.Key(area, ""))+"/*")
	}
	return patterns
}

func (r rights) objects(patterns []string) (arns []string) {
	for _, pattern := range patterns {
		arns = append(arns, r.bucket()+"/"+pattern)
	}
	return arns
}

// mayList lets a machine tell an object that is absent from one that it may not read.
func (r rights) mayList(patterns []string) statement {
	return allow("s3", "ListBucket", r.bucket()).when("StringLike", "s3:prefix", patterns...)
}

// ec2 leaves the account open, since a VPC may be shared from another, and a snapshot's ARN has none.
func (r rights) ec2(kind string) string {
	return "arn:" + r.partition + ":ec2:" + r.region + ":*:" + kind + "/*"
}

func (r rights) ofEveryNode() []statement {
	all := []statement{
		allow("ec2", "DescribeInstances", "*"),
		allow("s3", "PutObject", r.bucket()+"/"+inPolicy(r.folder.Key(pull.Reports, ""))+"/${aws:userid}"),
		mayUseKeyOf(r.bucket()),
	}
	if r.registry {
		all = append(all, allow("ecr", "BatchCheckLayerAvailability BatchGetImage GetAuthorizationToken GetDownloadUrlForLayer", "*"))
	}
	return all
}

// mayUseKeyOf is of use only through S3, for an object that the machine may read or write anyway.
func mayUseKeyOf(bucket string) statement {
	return allow("kms", "Decrypt GenerateDataKey", "*").
		when("StringLike", "kms:ViaService", "s3.*.amazonaws.com").
		when("StringLike", "kms:EncryptionContext:aws:s3:arn", bucket, bucket+"/*")
}

func (r rights) ofControlPlane() []statement {
	written := append(r.areas(pull.Records), inPolicy(strings.TrimSuffix(r.folder.Backups, "/"))+"/*")
	profiles := append([]string{"arn:" + r.partition + ":iam::*:instance-profile/slipway/" + r.clusterID + "/*"}, r.profiles...)
	return []statement{
		allow("s3", "GetObject", r.objects(r.areas(pull.Software, pull.Workers, pull.ControlPlane, pull.Current, pull.Requests))...),
		allow("s3", "DeleteObject GetObject PutObject", r.objects(written)...),
		// It removes the reports of instances that are gone.
		allow("s3", "DeleteObject GetObject", r.objects(r.areas(pull.Reports))...),
		r.mayList(slices.Concat(r.areas(pull.Current, pull.Requests, pull.Reports), written)),

		// With these it checks a worker that asks to join.
		allow("autoscaling", "DescribeAutoScalingGroups", "*"),
		allow("iam", "GetInstanceProfile", profiles...),

		allow("ec2", "DescribeVolumes", "*"),
		r.ifOfSlipway(allow("ec2", "AttachVolume", r.ec2("instance"), r.ec2("volume"))),
		// No additional policy overrides this.
		deny("ec2", "DeleteTags DeleteVolume", r.ec2("volume")).ifTagged(pull.TagEtcdMember),
		// A volume may have any key: the member's, the account's default or a storage class's.
		allow("kms", "CreateGrant Decrypt DescribeKey GenerateDataKeyWithoutPlaintext ReEncrypt*", "*").
			when("StringEquals", "kms:ViaService", "ec2."+r.region+".amazonaws.com"),
	}
}

func (r rights) ofBackupStore() []statement {
	address, err := url.Parse(r.backupStore)
	if err != nil || address.Scheme != "s3" || address.Host == "" {
		return nil
	}
	r.folder.Bucket = inPolicy(address.Host)
	keys := []string{strings.TrimPrefix(inPolicy(strings.Trim(address.Path, "/"))+"/*", "/")}
	listing := r.mayList(keys)
	if keys[0] == "*" {
		listing.Condition = nil
	}
	return []statement{allow("s3", "DeleteObject GetObject PutObject", r.objects(keys)...), listing, mayUseKeyOf(r.bucket())}
}

func (r rights) ifOfSlipway(s statement) statement {
	return s.when("StringEquals", "aws:ResourceTag/"+pull.TagCluster, r.clusterID)
}

// controllerTag is on all that upstream's controllers make, and on what they may use.
func (r rights) controllerTag() string { return "kubernetes.io/cluster/" + r.clusterID }

func (r rights) ifMadeForCluster(s statement) statement {
	return s.when("StringEquals", "aws:RequestTag/"+r.controllerTag(), "owned")
}

// ifOfControllers leaves out what Slipway made, such as the API's balancer.
func (r rights) ifOfControllers(s statement) statement {
	return s.ifTagged(r.controllerTag()).unlessTagged(pull.TagCluster)
}

// ofCloudController is for the loop that gives Services their load balancers.
func (r rights) ofCloudController() []statement {
	const elb = "elasticloadbalancing"
	groups := r.ec2("security-group")
	return []statement{
		allow("ec2", "DescribeAvailabilityZones DescribeRegions DescribeRouteTables DescribeSecurityGroups DescribeSubnets DescribeVpcs", "*"),
		allow("ec2", "CreateSecurityGroup", r.ec2("vpc")),
		r.ifMadeForCluster(allow("ec2", "CreateSecurityGroup", groups)),
		r.ifMadeForCluster(allow("ec2", "CreateTags", "*")).
			when("StringEquals", "ec2:CreateAction", "CopyVolumes", "CreateSecurityGroup", "CreateVolume"),
		// It opens the nodes' group to each balancer.
		allow("ec2", "AuthorizeSecurityGroupIngress RevokeSecurityGroupIngress", groups).ifTagged(r.controllerTag()),
		r.ifOfControllers(allow("ec2", "CreateTags DeleteSecurityGroup", groups)),

		// The agent, too, asks for the name of the API's balancer.
		allow(elb, "Describe*", "*"),
		r.ifMadeForCluster(allow(elb, "CreateLoadBalancer CreateTargetGroup", "*")),
		r.ifMadeForCluster(allow(elb, "AddTags", "*")).when("Null", elb+":CreateAction", "false"),
		r.ifOfControllers(allow(elb, `AddTags ApplySecurityGroupsToLoadBalancer AttachLoadBalancerToSubnets ConfigureHealthCheck
			CreateListener CreateLoadBalancerListeners CreateLoadBalancerPolicy Delete* Deregister* DetachLoadBalancerFromSubnets
			Modify* Register* RemoveTags Set*`, "*")),
	}
}

func (r rights) ofVolumeController() []statement {
	if !r.volumes {
		return nil
	}
	const dryRunVolume = "IopsLimitDryRun"
	volumes := r.ec2("volume")
	return []statement{
		allow("ec2", "DescribeInstanceTypes DescribeSnapshots DescribeTags DescribeVolumeStatus DescribeVolumesModifications", "*"),
		r.ifMadeForCluster(allow("ec2", "CopyVolumes CreateVolume", volumes)),
		// The driver learns a volume type's limits from a dry run, which lacks the cluster's tag.
		allow("ec2", "CreateVolume", volumes).when("StringEquals", "aws:RequestTag/CSIVolumeName", dryRunVolume),
		allow("ec2", "CreateTags", volumes).when("StringEquals", "aws:RequestTag/CSIVolumeName", dryRunVolume).when("StringEquals", "ec2:CreateAction", "CreateVolume"),
		r.ifOfControllers(allow("ec2", "CreateVolume", r.ec2("snapshot"))),
		r.ifOfControllers(allow("ec2", "AttachVolume CopyVolumes CreateTags DeleteTags DeleteVolume DetachVolume ModifyVolume", volumes)),
		r.ifOfSlipway(allow("ec2", "DetachVolume", r.ec2("instance"))),
	}
}
