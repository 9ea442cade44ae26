package spec

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

var (
	instanceTypeForm = regexp.MustCompile(`^[a-z][-a-z0-9]{0,30}\.[-a-z0-9]{1,30}$`)
	classicNameForm  = regexp.MustCompile(`^[A-Za-z0-9]([-A-Za-z0-9]{0,30}[A-Za-z0-9])?$`)
	deviceForm       = regexp.MustCompile(`^/dev/(?:sd|xvd)([b-z]|[a-d][a-z])$`)
	keyIDForm        = longForm(`^[-A-Za-z0-9_:/]{1,1000}$`)

	scalingProcesses = strings.Fields("Launch Terminate AddToLoadBalancer AlarmNotification AZRebalance HealthCheck InstanceRefresh ReplaceUnhealthy ScheduledActions")
)

func checkInstanceType(name string) error {
	if !instanceTypeForm.MatchString(name) {
		return fmt.Errorf("%q is not an instance type, such as t3.medium", name)
	}
	return nil
}

func (v *validator) awsGroup(group InstanceGroup) {
	path, g := GroupPath(group.Metadata.Name, "spec"), group.Spec
	v.groupPlace(path, group)
	v.optional(path+".machineType", g.MachineType, checkInstanceType)
	v.each(path+".additionalSecurityGroups", g.AdditionalSecurityGroups, idOf("sg-"))
	v.optional(path+".securityGroupOverride", g.SecurityGroupOverride, idOf("sg-"))
	v.optional(path+".iam.profile", g.IAM.Profile, arnOf("iam", "instance-profile"))
	v.oneOf(path+".tenancy", g.Tenancy, "default", "dedicated", "host")
	v.oneOf(path+".cpuCredits", g.CPUCredits, "standard", "unlimited")
	v.oneOf(path+".instanceMetadata.httpTokens", g.InstanceMetadata.HTTPTokens, "required", "optional")
	v.within(path+".instanceMetadata.httpPutResponseHopLimit", g.InstanceMetadata.HopLimit(), 1, 64)
	v.each(path+".suspendProcesses", g.SuspendProcesses, func(process string) error {
		if !slices.Contains(scalingProcesses, process) {
			return fmt.Errorf("%q is not one of %s", process, strings.Join(scalingProcesses, ", "))
		}
		return nil
	})
	const day = 24 * time.Hour
	if g.MaxInstanceLifetime != "" {
		v.check(path+".maxInstanceLifetime", g.MaxInstanceLifetime.check())
	}
	if lifetime := g.MaxInstanceLifetime.Or(0); lifetime > 0 && (lifetime < day || lifetime > 365*day) {
		v.failf(path+".maxInstanceLifetime", "Auto Scaling takes 24h to 365d, or 0 for no limit")
	}
	for i, balancer := range g.ExternalLoadBalancers {
		at := fmt.Sprintf("%s.externalLoadBalancers[%d]", path, i)
		v.optional(at+".targetGroupArn", balancer.TargetGroupARN, arnOf("elasticloadbalancing", "targetgroup"))
		if name := balancer.LoadBalancerName; balancer == (ExternalLoadBalancer{}) {
			v.failf(at, "needs a loadBalancerName or a targetGroupArn")
		} else if name != "" && !classicNameForm.MatchString(name) {
			v.failf(at+".loadBalancerName", "%q is not the name of a Classic load balancer, which has up to 32 letters, digits and hyphens", name)
		}
	}
	v.spot(path, g)
	v.groupVolumes(path, group)

	v.tags(path+".cloudLabels", g.CloudLabels)
	own, found := v.Config.CloudLabelsOf(group), v.Config.AutoscalerTags(group)
	if len(g.CloudLabels)+len(found) > 0 && len(own)+len(found) > maxUserTags {
		v.failf(path+".cloudLabels", "the group has %d cloudLabels and %d tags for cluster-autoscaler, and AWS leaves room for %d; remove some, or set autoscale to false",
			len(own), len(found), maxUserTags)
	}
}

func (v *validator) within(path string, value, least, most int) {
	if value < least || value > most {
		v.failf(path, "%d is not between %d and %d", value, least, most)
	}
}

func (v *validator) groupPlace(path string, group InstanceGroup) {
	subnets := v.Config.SubnetsOf(group)
	for i, zone := range group.Spec.Zones {
		if !slices.ContainsFunc(subnets, func(s Subnet) bool { return s.Zone == zone }) {
			v.failf(fmt.Sprintf("%s.zones[%d]", path, i), "none of the group's subnets is in %q; add one there, or remove the zone", zone)
		}
	}
	if group.Spec.Role == GroupEtcd {
		v.failf(path+".role", "%s", etcdOnControlPlane)
	}
	if group.Spec.Role != GroupControlPlane {
		return
	}
	const onlyOne = "a control-plane group has exactly one instance, which keeps one etcd volume; set minSize and maxSize to 1, and add a group for each further machine"
	if least, most := group.Bounds(); least != 1 {
		v.failf(path+".minSize", onlyOne)
	} else if most != 1 {
		v.failf(path+".maxSize", onlyOne)
	}
	if slices.ContainsFunc(subnets, func(s Subnet) bool { return s.Zone != subnets[0].Zone }) {
		v.failf(path+".subnets", "a control-plane group stays in the zone of its etcd volume; name the subnets of one zone")
	}
}

func (v *validator) spot(path string, g InstanceGroupSpec) {
	if price, _ := strconv.ParseFloat(g.MaxPrice, 64); g.MaxPrice != "" && (Number(g.MaxPrice).check() != nil || price <= 0.001) {
		v.failf(path+".maxPrice", "%q is not a price in dollars an hour above 0.001, such as 0.05", g.MaxPrice)
	}
	mixed := g.MixedInstancesPolicy
	if mixed == nil {
		return
	}
	path += ".mixedInstancesPolicy"
	const mostTypes = 40
	if len(mixed.Instances) > mostTypes {
		v.failf(path+".instances", "lists %d types, and Auto Scaling takes %d", len(mixed.Instances), mostTypes)
	} else if len(slices.Compact(slices.Sorted(slices.Values(mixed.Instances)))) < len(mixed.Instances) {
		v.failf(path+".instances", "lists a type twice; keep one")
	}
	v.each(path+".instances", mixed.Instances, checkInstanceType)
	v.oneOf(path+".onDemandAllocationStrategy", mixed.OnDemandAllocationStrategy, "prioritized", lowestPrice)
	v.oneOf(path+".spotAllocationStrategy", mixed.SpotAllocationStrategy, lowestPrice, "capacity-optimized", "capacity-optimized-prioritized", "price-capacity-optimized")
	if base := mixed.OnDemandBase; base != nil {
		v.within(path+".onDemandBase", *base, 0, *g.MaxSize)
	}
	if share := mixed.OnDemandAboveBase; share != nil {
		v.within(path+".onDemandAboveBase", *share, 0, 100)
	}
	if pools := mixed.SpotInstancePools; pools != nil {
		v.within(path+".spotInstancePools", *pools, 1, 20)
		if strategy := mixed.SpotAllocationStrategy; strategy != "" && strategy != lowestPrice {
			v.failf(path+".spotInstancePools", "Auto Scaling takes this only with the spotAllocationStrategy %s; remove it", lowestPrice)
		}
	}
}

const lowestPrice = "lowest-price"

// volumeKeys are what a manifest calls the fields of a Volume in one of its three places.
type volumeKeys struct{ size, kind, iops, throughput, key string }

var (
	rootVolumeKeys  = volumeKeys{".rootVolumeSize", ".rootVolumeType", ".rootVolumeIops", ".rootVolumeThroughput", ".rootVolumeEncryptionKey"}
	etcdVolumeKeys  = volumeKeys{".volumeSize", ".volumeType", ".volumeIops", ".volumeThroughput", ".kmsKeyId"}
	extraVolumeKeys = volumeKeys{".size", ".type", ".iops", ".throughput", ".key"}
)

// volumeLimits are EBS's. A volume may have iopsPerGiB for each GiB, and always leastIOPS.
var volumeLimits = map[string]struct{ leastSize, mostSize, leastIOPS, mostIOPS, iopsPerGiB int }{
	"gp3": {1, 65536, 3000, 80000, 500}, "io1": {4, 16384, 100, 64000, 50}, "io2": {4, 65536, 100, 256000, 1000},
	"gp2": {leastSize: 1, mostSize: 16384}, "standard": {leastSize: 1, mostSize: 1024},
	"st1": {leastSize: 125, mostSize: 16384}, "sc1": {leastSize: 125, mostSize: 16384},
}

func (v *validator) disk(path string, keys volumeKeys, d Disk) {
	types := []string{"gp3", "gp2", "io1", "io2", "standard"}
	// Hard disks can neither boot nor keep up with etcd.
	if keys == extraVolumeKeys {
		types = append(types, "st1", "sc1")
	}
	v.oneOf(path+keys.kind, d.Type, types...)
	if limits, ok := volumeLimits[d.Type]; ok {
		v.within(path+keys.size, d.Size, limits.leastSize, limits.mostSize)
		if most := min(limits.mostIOPS, max(limits.leastIOPS, limits.iopsPerGiB*d.Size)); d.IOPS < limits.leastIOPS || d.IOPS > most {
			v.failf(path+keys.iops, "a %s volume of %d GiB takes %d to %d IOPS, not %d", d.Type, d.Size, limits.leastIOPS, most, d.IOPS)
		} else if most := min(2000, d.IOPS/4); d.Throughput != 0 && (d.Throughput < 125 || d.Throughput > most) {
			v.failf(path+keys.throughput, "a gp3 volume with %d IOPS takes 125 to %d MiB a second, not %d", d.IOPS, most, d.Throughput)
		}
	}
	switch {
	case d.Key == "":
	case !keyIDForm().MatchString(d.Key):
		v.failf(path+keys.key, "%q is not the ARN, ID or alias of a KMS key", d.Key)
	case !d.Encrypted:
		v.failf(path+keys.key, "names a key for a volume whose encryption is turned off; remove one of the two")
	}
}

func (v *validator) groupVolumes(path string, group InstanceGroup) {
	v.disk(path, rootVolumeKeys, group.RootDisk())
	// /dev/sdu and /dev/xvdu are one device, at which a control plane attaches etcd's volume.
	taken := map[string]bool{"u": true}
	for i, disk := range group.Disks() {
		at := fmt.Sprintf("%s.volumes[%d]", path, i)
		v.disk(at, extraVolumeKeys, disk)
		if parts := deviceForm.FindStringSubmatch(disk.Device); parts == nil || taken[parts[1]] {
			v.failf(at+".device", "%q is not a free device; give each volume its own, such as /dev/xvdd, and leave /dev/xvdu to etcd", disk.Device)
		} else {
			taken[parts[1]] = true
		}
	}
}

func (v *validator) etcdVolumes() {
	for i, etcd := range v.Config.Cluster.Spec.EtcdClusters {
		for j, member := range etcd.Members {
			path := fmt.Sprintf("spec.etcdClusters[%d].etcdMembers[%d]", i, j)
			if etcd.Name == mainEtcd {
				v.disk(path, etcdVolumeKeys, member.volume().disk(defaultEtcdVolumeSize))
			}
			if len(member.Name) > 63 || !tagForm.MatchString(member.Name) {
				v.failf(path+".name", "%q cannot be part of its volume's tag; use up to 63 letters, digits and hyphens", member.Name)
			}
		}
	}
}
