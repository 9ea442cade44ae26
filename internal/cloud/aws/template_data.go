package aws

import (
	"cmp"
	"encoding/base64"
	"slices"
	"strconv"

	"github.com/aws/aws-sdk-go-v2/aws"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/slipway/slipway/internal/plan"
)

// blocks returns the blocks of one name, in the order of their indexes.
func blocks(fields plan.Fields, name string) (all []plan.Fields) {
	for {
		block := within(fields, name+"."+strconv.Itoa(len(all)))
		if len(block) == 0 {
			return all
		}
		all = append(all, block)
	}
}

// templateData returns a whole version of a launch template.
func templateData(r plan.Resource) *ec2types.RequestLaunchTemplateData {
	f := r.Fields
	data := &ec2types.RequestLaunchTemplateData{
		ImageId:      new(f.String("image_id")),
		InstanceType: ec2types.InstanceType(f.String("instance_type")),
		KeyName:      unlessZero(f.String("key_name")),
		EbsOptimized: unlessZero(f.Bool("ebs_optimized")),
		UserData:     unlessZero(base64.StdEncoding.EncodeToString([]byte(r.Inputs.String("user_data")))),
		Monitoring:   &ec2types.LaunchTemplatesMonitoringRequest{Enabled: new(f.Bool("monitoring.0.enabled"))},
		IamInstanceProfile: &ec2types.LaunchTemplateIamInstanceProfileSpecificationRequest{
			Arn: unlessZero(f.String("iam_instance_profile.0.arn")), Name: unlessZero(f.String("iam_instance_profile.0.name")),
		},
		MetadataOptions: &ec2types.LaunchTemplateInstanceMetadataOptionsRequest{
			HttpEndpoint:            ec2types.LaunchTemplateInstanceMetadataEndpointState(f.String("metadata_options.0.http_endpoint")),
			HttpTokens:              ec2types.LaunchTemplateHttpTokensState(f.String("metadata_options.0.http_tokens")),
			InstanceMetadataTags:    ec2types.LaunchTemplateInstanceMetadataTagsState(f.String("metadata_options.0.instance_metadata_tags")),
			HttpPutResponseHopLimit: new(int32Of(f, "metadata_options.0.http_put_response_hop_limit")),
		},
		NetworkInterfaces: []ec2types.LaunchTemplateInstanceNetworkInterfaceSpecificationRequest{{
			DeviceIndex:              aws.Int32(0),
			AssociatePublicIpAddress: new(f.Bool("network_interfaces.0.associate_public_ip_address")),
			DeleteOnTermination:      new(f.Bool("network_interfaces.0.delete_on_termination")),
			Groups:                   f.Set("network_interfaces.0.security_groups"),
		}},
	}
	if tenancy := f.String("placement.0.tenancy"); tenancy != "" {
		data.Placement = &ec2types.LaunchTemplatePlacementRequest{Tenancy: ec2types.Tenancy(tenancy)}
	}
	if credits := f.String("credit_specification.0.cpu_credits"); credits != "" {
		data.CreditSpecification = &ec2types.CreditSpecificationRequest{CpuCredits: &credits}
	}
	if market := f.String("instance_market_options.0.market_type"); market != "" {
		data.InstanceMarketOptions = &ec2types.LaunchTemplateInstanceMarketOptionsRequest{
			MarketType:  ec2types.MarketType(market),
			SpotOptions: &ec2types.LaunchTemplateSpotMarketOptionsRequest{MaxPrice: new(f.String("instance_market_options.0.spot_options.0.max_price"))},
		}
	}
	for _, mapping := range blocks(f, "block_device_mappings") {
		disk := within(mapping, "ebs.0")
		data.BlockDeviceMappings = append(data.BlockDeviceMappings, ec2types.LaunchTemplateBlockDeviceMappingRequest{
			DeviceName: new(mapping.String("device_name")),
			Ebs: &ec2types.LaunchTemplateEbsBlockDeviceRequest{
				VolumeType: ec2types.VolumeType(disk.String("volume_type")), VolumeSize: new(int32Of(disk, "volume_size")),
				Iops: unlessZero(int32Of(disk, "iops")), Throughput: unlessZero(int32Of(disk, "throughput")),
				Encrypted: unlessZero(disk.Bool("encrypted")), KmsKeyId: unlessZero(disk.String("kms_key_id")),
				DeleteOnTermination: new(disk.Bool("delete_on_termination")),
			},
		})
	}
	for _, tagged := range blocks(r.Inputs, "tag_specifications") {
		data.TagSpecifications = append(data.TagSpecifications, ec2types.LaunchTemplateTagSpecificationRequest{
			ResourceType: ec2types.ResourceType(tagged.String("resource_type")), Tags: toEC2Tags(tagged.Map("tags")),
		})
	}
	return data
}

// orZero lets the fields of a part that AWS has left out be read.
func orZero[T any](part *T) *T { return cmp.Or(part, new(T)) }

// versionFields is the reverse of templateData.
func versionFields(version ec2types.LaunchTemplateVersion) plan.Fields {
	data := orZero(version.LaunchTemplateData)
	// What is not base64 differs from the design's anyway.
	userData, _ := base64.StdEncoding.DecodeString(aws.ToString(data.UserData))
	profile, metadata, market := orZero(data.IamInstanceProfile), orZero(data.MetadataOptions), orZero(data.InstanceMarketOptions)
	fields := plan.Fields{
		"description": aws.ToString(version.VersionDescription), "user_data_digest": digest(string(userData)),
		"image_id": aws.ToString(data.ImageId), "instance_type": string(data.InstanceType),
		"key_name": aws.ToString(data.KeyName), "ebs_optimized": aws.ToBool(data.EbsOptimized),

		"iam_instance_profile.0.arn":  aws.ToString(profile.Arn),
		"iam_instance_profile.0.name": aws.ToString(profile.Name),

		"metadata_options.0.http_endpoint":               string(metadata.HttpEndpoint),
		"metadata_options.0.http_tokens":                 string(metadata.HttpTokens),
		"metadata_options.0.instance_metadata_tags":      string(metadata.InstanceMetadataTags),
		"metadata_options.0.http_put_response_hop_limit": intOf(metadata.HttpPutResponseHopLimit),

		"monitoring.0.enabled":                               aws.ToBool(orZero(data.Monitoring).Enabled),
		"placement.0.tenancy":                                string(orZero(data.Placement).Tenancy),
		"credit_specification.0.cpu_credits":                 aws.ToString(orZero(data.CreditSpecification).CpuCredits),
		"instance_market_options.0.market_type":              string(market.MarketType),
		"instance_market_options.0.spot_options.0.max_price": price(aws.ToString(orZero(market.SpotOptions).MaxPrice)),
	}
	for i, link := range data.NetworkInterfaces {
		nest(fields, "network_interfaces."+strconv.Itoa(i), plan.Fields{
			"associate_public_ip_address": aws.ToBool(link.AssociatePublicIpAddress),
			"delete_on_termination":       aws.ToBool(link.DeleteOnTermination),
			"security_groups":             link.Groups,
		})
	}
	mappings := slices.SortedFunc(slices.Values(data.BlockDeviceMappings), func(a, b ec2types.LaunchTemplateBlockDeviceMapping) int {
		return cmp.Compare(aws.ToString(a.DeviceName), aws.ToString(b.DeviceName))
	})
	for i, mapping := range mappings {
		disk := orZero(mapping.Ebs)
		nest(fields, "block_device_mappings."+strconv.Itoa(i), plan.Fields{
			"device_name":       aws.ToString(mapping.DeviceName),
			"ebs.0.volume_type": string(disk.VolumeType), "ebs.0.volume_size": intOf(disk.VolumeSize),
			"ebs.0.iops": intOf(disk.Iops), "ebs.0.throughput": intOf(disk.Throughput),
			"ebs.0.encrypted": aws.ToBool(disk.Encrypted), "ebs.0.kms_key_id": aws.ToString(disk.KmsKeyId),
			"ebs.0.delete_on_termination": aws.ToBool(disk.DeleteOnTermination),
		})
	}
	return fields
}

// instanceTagsOf returns the tags that a version gives its instances.
func instanceTagsOf(version ec2types.LaunchTemplateVersion) map[string]string {
	for _, tagged := range orZero(version.LaunchTemplateData).TagSpecifications {
		if tagged.ResourceType == ec2types.ResourceTypeInstance {
			return fromEC2Tags(tagged.Tags)
		}
	}
	return nil
}
