package spec

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// GroupIAM holds a group's own IAM settings.
type GroupIAM struct {
	// Profile is the ARN of an existing instance profile, which takes the place of Slipway's.
	Profile string `json:"profile,omitempty"`
}

// ProfileName returns the last part of Profile.
func (i GroupIAM) ProfileName() string { return i.Profile[strings.LastIndex(i.Profile, "/")+1:] }

// Volume is an EBS volume as a manifest has it.
type Volume struct {
	Device string `json:"device,omitempty"`
	// Size is in GiB, and Throughput in MiB a second.
	Size                int    `json:"size,omitempty"`
	Type                string `json:"type,omitempty"`
	IOPS                int    `json:"iops,omitempty"`
	Throughput          int    `json:"throughput,omitempty"`
	Encrypted           *bool  `json:"encrypted,omitempty"`
	Key                 string `json:"key,omitempty"`
	DeleteOnTermination *bool  `json:"deleteOnTermination,omitempty"`
}

// Disk is a Volume with its defaults. IOPS and Throughput are 0 where the type takes none.
type Disk struct {
	// Device is empty for a root volume, whose device the image names, and for etcd's.
	Device, Type, Key              string
	Size, IOPS, Throughput         int
	Encrypted, DeleteOnTermination bool
}

func (v Volume) disk(defaultSize int) Disk {
	d := Disk{
		Device: v.Device, Type: cmp.Or(v.Type, "gp3"), Key: v.Key, Size: cmp.Or(v.Size, defaultSize),
		Encrypted: unlessOff(v.Encrypted), DeleteOnTermination: unlessOff(v.DeleteOnTermination),
	}
	switch d.Type {
	case "gp3":
		d.IOPS, d.Throughput = cmp.Or(v.IOPS, 3000), cmp.Or(v.Throughput, 125)
	case "io1", "io2":
		d.IOPS = cmp.Or(v.IOPS, 100)
	}
	return d
}

func unlessOff(value *bool) bool { return value == nil || *value }

func (g InstanceGroupSpec) rootVolume() Volume {
	return Volume{
		Size: g.RootVolumeSize, Type: g.RootVolumeType, IOPS: g.RootVolumeIOPS, Throughput: g.RootVolumeThroughput,
		Encrypted: g.RootVolumeEncryption, Key: g.RootVolumeEncryptionKey, DeleteOnTermination: g.RootVolumeDeleteOnTermination,
	}
}

// RootDisk returns the volume that an instance boots from. The default sizes are kOps's.
func (g InstanceGroup) RootDisk() Disk {
	return g.Spec.rootVolume().disk(cmp.Or(map[GroupRole]int{GroupNode: 128, GroupBastion: 32}[g.Spec.Role], 64))
}

// Disks returns an instance's further volumes.
func (g InstanceGroup) Disks() (disks []Disk) {
	for _, volume := range g.Spec.Volumes {
		disks = append(disks, volume.disk(0))
	}
	return disks
}

func (m EtcdMember) volume() Volume {
	return Volume{
		Size: m.VolumeSize, Type: m.VolumeType, IOPS: m.VolumeIOPS, Throughput: m.VolumeThroughput,
		Encrypted: m.EncryptedVolume, Key: m.KMSKeyID, DeleteOnTermination: new(false),
	}
}

// EtcdDisk is EtcdVolume for AWS.
func (s ClusterSpec) EtcdDisk(group string) Disk {
	return s.etcdMember(group).volume().disk(defaultEtcdVolumeSize)
}

// EtcdMemberName returns what the manifest calls the etcd member of a group, or else the group's name.
func (s ClusterSpec) EtcdMemberName(group string) string {
	if member := s.etcdMember(group); member.InstanceGroup == group {
		return cmp.Or(member.Name, group)
	}
	return group
}

// EtcdTags returns, as kOps has them, the tags that say which of the manifest's etcd clusters a
// group's volume serves, and as which member of all. One etcd holds the data of them all.
func (s ClusterSpec) EtcdTags(group string) map[string]string {
	tags := map[string]string{}
	for _, etcd := range s.EtcdClusters {
		var all []string
		for _, member := range etcd.Members {
			all = append(all, member.Name)
		}
		if at := slices.IndexFunc(etcd.Members, func(m EtcdMember) bool { return m.InstanceGroup == group }); at >= 0 {
			tags["k8s.io/etcd/"+etcd.Name] = all[at] + "/" + strings.Join(slices.Sorted(slices.Values(all)), ",")
		}
	}
	return tags
}

// InstanceMetadata says who can reach an instance's metadata service. It is read through its methods.
type InstanceMetadata struct {
	HTTPPutResponseHopLimit int    `json:"httpPutResponseHopLimit,omitempty"`
	HTTPTokens              string `json:"httpTokens,omitempty"`
}

// HopLimit is 1 unless it is set, which keeps the instance's role from pods outside the host's network.
func (m InstanceMetadata) HopLimit() int { return cmp.Or(m.HTTPPutResponseHopLimit, 1) }

// Tokens returns required or optional.
func (m InstanceMetadata) Tokens() string { return cmp.Or(m.HTTPTokens, "required") }

// MixedInstancesPolicy spreads a group over instance types, and over on-demand and spot instances.
type MixedInstancesPolicy struct {
	Instances                  []string `json:"instances,omitempty"`
	OnDemandAllocationStrategy string   `json:"onDemandAllocationStrategy,omitempty"`
	OnDemandBase               *int     `json:"onDemandBase,omitempty"`
	// OnDemandAboveBase is a percentage.
	OnDemandAboveBase      *int   `json:"onDemandAboveBase,omitempty"`
	SpotAllocationStrategy string `json:"spotAllocationStrategy,omitempty"`
	SpotInstancePools      *int   `json:"spotInstancePools,omitempty"`
}

// ExternalLoadBalancer is a Classic balancer or a target group of the user's, which a group's instances join.
type ExternalLoadBalancer struct {
	LoadBalancerName string `json:"loadBalancerName,omitempty"`
	TargetGroupARN   string `json:"targetGroupArn,omitempty"`
}

// InstanceType returns the type in the group's launch template.
func (g InstanceGroup) InstanceType() string {
	if mixed := g.Spec.MixedInstancesPolicy; g.Spec.MachineType == "" && mixed != nil && len(mixed.Instances) > 0 {
		return mixed.Instances[0]
	}
	if g.Spec.Role == GroupBastion {
		return cmp.Or(g.Spec.MachineType, "t3.micro")
	}
	return cmp.Or(g.Spec.MachineType, "t3.medium")
}

// Bounds returns the least and the greatest number of the group's machines.
func (g InstanceGroup) Bounds() (least, most int) {
	return g.Size(), *cmp.Or(g.Spec.MaxSize, new(g.Size()))
}

// SubnetsOf returns the subnets that an Auto Scaling group spreads over.
func (c Config) SubnetsOf(group InstanceGroup) []Subnet {
	subnets := c.subnetsOf(group)
	if zones := group.Spec.Zones; len(zones) > 0 {
		return keepSubnets(subnets, func(s Subnet) bool { return slices.Contains(zones, s.Zone) })
	}
	return subnets
}

// HasPublicIP reports whether a group's instances get public addresses. As in kOps, those in a private subnet never do.
func (c Config) HasPublicIP(group InstanceGroup) bool {
	return unlessOff(group.Spec.AssociatePublicIP) && !slices.ContainsFunc(c.SubnetsOf(group), func(s Subnet) bool { return s.Type == SubnetPrivate })
}

// AutoscalerTags returns the tags by which cluster-autoscaler finds a group of workers, and
// knows the labels and taints of its nodes while it has none. Other groups have no such tags.
func (c Config) AutoscalerTags(group InstanceGroup) map[string]string {
	const prefix = "k8s.io/cluster-autoscaler/"
	if group.Spec.Role != GroupNode || !unlessOff(group.Spec.Autoscale) {
		return nil
	}
	tags := map[string]string{prefix + "enabled": "true", prefix + c.Name(): "owned"}
	for key, value := range group.Spec.NodeLabels {
		tags[prefix+"node-template/label/"+key] = value
	}
	for _, taint := range group.Spec.Taints {
		pair, effect, _ := strings.Cut(taint, ":")
		key, value, _ := strings.Cut(pair, "=")
		tags[prefix+"node-template/taint/"+key] = value + ":" + effect
	}
	// AWS takes no longer key.
	maps.DeleteFunc(tags, func(key, _ string) bool { return len(key) > maxTagKey })
	return tags
}

// CloudLabelsOf returns the cluster's cloudLabels with the group's, which win.
func (c Config) CloudLabelsOf(group InstanceGroup) map[string]string {
	labels := map[string]string{}
	maps.Copy(labels, c.Cluster.Spec.CloudLabels)
	maps.Copy(labels, group.Spec.CloudLabels)
	return labels
}
