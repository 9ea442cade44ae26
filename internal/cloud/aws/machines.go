package aws

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/slipway/slipway/internal/cloud"
	"github.com/slipway/slipway/internal/spec"
)

// architectures are EC2's names for those that Slipway supports.
var architectures = map[string]string{"x86_64": "amd64", "arm64": "arm64"}

// launchedTypes returns the instance types that a group starts, in their order of priority.
func launchedTypes(group spec.InstanceGroup) []string {
	if mixed := group.Spec.MixedInstancesPolicy; mixed != nil && len(mixed.Instances) > 0 {
		return mixed.Instances
	}
	return []string{group.InstanceType()}
}

func typeSetting(group spec.InstanceGroup, name string) string {
	if mixed := group.Spec.MixedInstancesPolicy; mixed != nil && slices.Contains(mixed.Instances, name) {
		return "mixedInstancesPolicy.instances"
	}
	return "machineType"
}

// machineCatalog is what AWS says of the instance types and images that a spec names.
type machineCatalog struct {
	images
	inspection *cloud.Inspection
	types      map[string]ec2types.InstanceTypeInfo
	// zones are those in which each type is offered.
	zones map[string][]string
}

func (c *cluster) lookUpMachines(ctx context.Context, facts *Facts, inspection *cloud.Inspection) error {
	m := machineCatalog{images: images{c, map[string]ec2types.Image{}}, inspection: inspection}
	if err := c.retry(ctx, "the list of instance types", m.lookUpTypes); err != nil {
		return err
	}
	facts.Compute.Machines, inspection.Architectures, inspection.DefaultImages = map[string]Machine{}, map[string]string{}, map[string]string{}
	maps.Copy(inspection.DefaultImages, c.DefaultImages)
	var faults []error
	for _, group := range c.Config.Groups {
		machine, err := m.machineOf(ctx, group)
		if errors.As(err, new(*callError)) || ctx.Err() != nil {
			return err
		}
		facts.Compute.Machines[group.Metadata.Name], faults = machine, append(faults, err)
	}
	return errors.Join(faults...)
}

// lookUpTypes asks for the offerings first, since EC2 refuses to describe a list that has one unknown type.
func (m *machineCatalog) lookUpTypes(ctx context.Context) error {
	const typesAtOnce = 100
	var names []string
	for _, group := range m.Config.Groups {
		names = append(append(names, group.InstanceType()), launchedTypes(group)...)
	}
	m.types, m.zones = map[string]ec2types.InstanceTypeInfo{}, map[string][]string{}
	for some := range slices.Chunk(slices.Compact(slices.Sorted(slices.Values(names))), typesAtOnce) {
		offerings, err := allPages(ctx, ec2Pages(m.ec2().DescribeInstanceTypeOfferings, &ec2.DescribeInstanceTypeOfferingsInput{
			LocationType: ec2types.LocationTypeAvailabilityZone, Filters: []ec2types.Filter{filter("instance-type", some...)},
		}), func(page *ec2.DescribeInstanceTypeOfferingsOutput) []ec2types.InstanceTypeOffering {
			return page.InstanceTypeOfferings
		})
		if err != nil {
			return err
		}
		for _, offering := range offerings {
			name := string(offering.InstanceType)
			m.zones[name] = append(m.zones[name], aws.ToString(offering.Location))
		}
		query := &ec2.DescribeInstanceTypesInput{}
		for _, name := range some {
			if len(m.zones[name]) > 0 {
				query.InstanceTypes = append(query.InstanceTypes, ec2types.InstanceType(name))
			}
		}
		if len(query.InstanceTypes) == 0 {
			continue
		}
		described, err := allPages(ctx, ec2Pages(m.ec2().DescribeInstanceTypes, query),
			func(page *ec2.DescribeInstanceTypesOutput) []ec2types.InstanceTypeInfo { return page.InstanceTypes })
		if err != nil {
			return err
		}
		for _, info := range described {
			m.types[string(info.InstanceType)] = info
		}
	}
	return nil
}

func (m *machineCatalog) warn(warning error) {
	m.inspection.Warnings = append(m.inspection.Warnings, warning.Error())
}

func (m *machineCatalog) machineOf(ctx context.Context, group spec.InstanceGroup) (Machine, error) {
	architecture, burstable, err := m.checkTypes(group)
	if err == nil {
		err = m.checkZones(group)
	}
	if err != nil {
		return Machine{}, err
	}
	m.inspection.Architectures[group.Metadata.Name] = architecture
	if group.Spec.CPUCredits != "" && !burstable {
		m.warn(groupError(group, "cpuCredits", "has no effect, since not all of the group's instance types are burstable"))
	}

	image, err := m.imageOf(ctx, group, architecture)
	id, root := aws.ToString(image.ImageId), aws.ToString(image.RootDeviceName)
	switch {
	case errors.Is(err, errNoImage):
		err = groupError(group, "image", "%w; give an ID, OWNER/NAME or ssm:PARAMETER of one in this region", err)
	case err != nil:
		err = groupError(group, "image", "%w", err)
	case architectures[string(image.Architecture)] != architecture:
		err = groupError(group, "image", "%s is for %s, and %s is %s; change one of them", id, image.Architecture, group.InstanceType(), architecture)
	case strings.EqualFold(string(image.Platform), "windows") || image.RootDeviceType != ec2types.DeviceTypeEbs:
		err = groupError(group, "image", "%s is not a Linux that boots from EBS; choose another", id)
	case group.RootDisk().Size < rootSizeOf(image):
		err = groupError(group, "rootVolumeSize", "%s needs at least %d GiB, not %d", id, rootSizeOf(image), group.RootDisk().Size)
	}
	return Machine{ImageID: id, RootDevice: root, Burstable: burstable}, err
}

func (m *machineCatalog) checkTypes(group spec.InstanceGroup) (architecture string, burstable bool, err error) {
	burstable = true
	for _, name := range append([]string{group.InstanceType()}, launchedTypes(group)...) {
		info, exists := m.types[name]
		if !exists || info.ProcessorInfo == nil {
			return "", false, groupError(group, typeSetting(group, name), "%s has no instance type %s; `aws ec2 describe-instance-type-offerings` lists those that it has", m.region, name)
		}
		own := ""
		for _, supported := range info.ProcessorInfo.SupportedArchitectures {
			own += architectures[string(supported)]
		}
		switch {
		case own == "":
			return "", false, groupError(group, typeSetting(group, name), "%s does not run Linux on amd64 or arm64; choose another type", name)
		case architecture != "" && own != architecture:
			return "", false, groupError(group, typeSetting(group, name), "%s is %s and %s is %s, but a group has one image; move one of them to a group of its own",
				group.InstanceType(), architecture, name, own)
		}
		architecture, burstable = own, burstable && aws.ToBool(info.BurstablePerformanceSupported)
	}
	return architecture, burstable, nil
}

func (m *machineCatalog) checkZones(group spec.InstanceGroup) error {
	var zones []string
	for _, subnet := range m.Config.SubnetsOf(group) {
		zones = append(zones, subnet.Zone)
	}
	zones = slices.Compact(slices.Sorted(slices.Values(zones)))
	types, barren := launchedTypes(group), zones
	for _, name := range types {
		barren = without(barren, m.zones[name])
	}
	if len(barren) == 0 {
		return nil
	}
	fault := groupError(group, typeSetting(group, types[0]), "AWS does not offer %s in %s; choose another type, or other subnets", strings.Join(types, " or "), strings.Join(barren, ", "))
	if len(barren) == len(zones) {
		return fault
	}
	m.warn(fault)
	return nil
}

// imageOf keeps the default that the cluster has had, so that a new release of Debian replaces no instance.
func (m *machineCatalog) imageOf(ctx context.Context, group spec.InstanceGroup, architecture string) (ec2types.Image, error) {
	if group.Spec.Image != "" {
		return m.find(ctx, group.Spec.Image)
	}
	kept := m.inspection.DefaultImages[architecture]
	if kept != "" {
		if image, err := m.find(ctx, kept); !errors.Is(err, errNoImage) {
			return image, err
		}
	}
	image, err := m.find(ctx, defaultImage(architecture))
	if err != nil {
		return image, err
	}
	m.inspection.DefaultImages[architecture] = aws.ToString(image.ImageId)
	if kept != "" {
		m.warn(fmt.Errorf("the default image %s has been withdrawn, so groups without an image get %s (%s)", kept, aws.ToString(image.ImageId), aws.ToString(image.Name)))
	}
	return image, nil
}
