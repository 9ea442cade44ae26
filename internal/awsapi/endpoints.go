package awsapi

import (
	"cmp"
	"os"
	"strings"
)

// Partition is a part of AWS with its own accounts and host names.
type Partition struct {
	// Name is the second field of an ARN.
	Name string
	// Domain ends its services' host names.
	Domain string

	regionPrefix, iamLabel, iamRegion string
}

var partitions = []Partition{
	{"aws-cn", "amazonaws.com.cn", "cn-", "iam.cn-north-1", "cn-north-1"},
	{"aws-us-gov", "amazonaws.com", "us-gov-", "iam.us-gov", "us-gov-west-1"},
	{"aws-eusc", "amazonaws.eu", "eusc-", "iam.eusc-de-east-1", "eusc-de-east-1"},
	{"aws-iso", "c2s.ic.gov", "us-iso-", "iam.us-iso-east-1", "us-iso-east-1"},
	{"aws-iso-b", "sc2s.sgov.gov", "us-isob-", "iam.us-isob-east-1", "us-isob-east-1"},
	{"aws-iso-e", "cloud.adc-e.uk", "eu-isoe-", "iam.eu-isoe-west-1", "eu-isoe-west-1"},
	{"aws-iso-f", "csp.hci.ic.gov", "us-isof-", "iam.us-isof-south-1", "us-isof-south-1"},
}

// PartitionOf returns a region's partition.
func PartitionOf(region string) Partition {
	for _, p := range partitions {
		if strings.HasPrefix(region, p.regionPrefix) {
			return p
		}
	}
	return Partition{"aws", "amazonaws.com", "", "iam", "us-east-1"}
}

type service struct {
	// name is in host names and signatures; variable ends the name of its endpoint's variable.
	name, variable, version string
}

var (
	ec2         = service{"ec2", "EC2", "2016-11-15"}
	autoScaling = service{"autoscaling", "AUTO_SCALING", "2011-01-01"}
	balancing   = service{"elasticloadbalancing", "ELASTIC_LOAD_BALANCING_V2", "2015-12-01"}
	iam         = service{"iam", "IAM", "2010-05-08"}
	sts         = service{"sts", "STS", "2011-06-15"}
	s3          = service{name: "s3", variable: "S3"}
)

// configured returns the URL that the SDK's variables name, if any.
func (s service) configured() string {
	if strings.EqualFold(os.Getenv("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS"), "true") {
		return ""
	}
	return strings.TrimSuffix(cmp.Or(os.Getenv("AWS_ENDPOINT_URL_"+s.variable), os.Getenv("AWS_ENDPOINT_URL")), "/")
}

// endpoint returns a URL without a final slash, and the region to sign for.
func (s service) endpoint(region string) (address, signingRegion string) {
	partition, label := PartitionOf(region), s.name+"."+region
	if s == iam {
		label, region = partition.iamLabel, partition.iamRegion
	}
	return cmp.Or(s.configured(), "https://"+label+"."+partition.Domain), region
}
