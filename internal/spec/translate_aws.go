package spec

import (
	"fmt"
	"regexp"
	"slices"

	"github.com/slipway/slipway/internal/spec/source"
)

// judgeAWS keeps the settings that others leave without effect from counting as applied.
func (d *decoder) judgeAWS(cluster Cluster, written *source.Node) {
	s := cluster.Spec
	d.judgeRecords(cluster)
	if record := (Config{Cluster: cluster}).APIRecord(); record != "" && s.HostedZoneID() == "" && !inZone(record, s.DNSZone) {
		d.revise("spec.dnsZone", Refused, fmt.Sprintf("Route 53 takes no record %s in this zone; name the zone that holds it, or change masterPublicName", source.Printable(record)), true)
	}
	d.judgeCrossSubnet(s, "a VPC")
	// Like "rbac: {}", these make a choice by being there.
	for key, reason := range map[string]string{
		"iam":                    "stands for legacy: false; roles get only the rights that the cluster needs",
		"cloudControllerManager": "asks for upstream's cloud controller, which Slipway always installs",
	} {
		if value := written.Get(key); value.Kind == source.Map && len(value.Entries) == 0 {
			d.revise("spec."+key, Translated, reason, false)
		}
	}
	if enabled, _ := parseBool(written.Get("karpenter").Get("enabled").Text); !enabled {
		d.ignore("Karpenter is not enabled", "spec.karpenter")
	}
	if !unlessOff(s.CloudConfig.AWSEBSCSIDriver.Enabled) {
		d.ignore("the driver is not enabled", ebsPath+".volumeAttachLimit "+ebsPath+".hostNetwork spec.cloudConfig.manageStorageClasses")
	}
	if s.SSHKeyName == "" {
		d.ignore("is empty, so instances get the cluster's SSH public key, if it has one", "spec.sshKeyName")
	}
	if s.NetworkID != "" {
		d.ignore("an existing VPC keeps the ranges that it has", "spec.additionalNetworkCIDRs")
		if !slices.ContainsFunc(s.Subnets, func(subnet Subnet) bool { return subnet.ID+subnet.CIDR == "" }) {
			d.ignore("an existing VPC keeps the ranges that it has, and this is only checked against them", "spec.networkCIDR")
		}
	}
	if s.APIBalancer().SecurityGroupOverride != "" {
		d.ignore("Slipway adds no rule to the load balancer's securityGroupOverride; add these there", "spec.kubernetesApiAccess")
	}
	if len(s.Subnets) > maxSubnets {
		return
	}
	for i, subnet := range s.Subnets {
		if subnet.Type == "DualStack" {
			d.revise(subnetPath(i)+".type", Refused, ipv4Only+"; use Private", true)
		}
		if subnet.ID == "" {
			continue
		}
		d.ignore("an existing subnet keeps the range that it has, and this is only checked against it", subnetPath(i)+".cidr")
		if subnet.Type != SubnetPrivate && subnet.Type != "" || s.LeavesRoutesOf(subnet.Zone) {
			d.ignore("an existing subnet keeps the routes that it has", subnetPath(i)+".egress "+subnetPath(i)+".publicIP")
		}
	}
}

func (d *decoder) judgeEtcdOnAWS(path string, etcd EtcdCluster) {
	for j, member := range etcd.Members[:min(len(etcd.Members), maxSubnets)] {
		at := fmt.Sprintf("%s.etcdMembers[%d]", path, j)
		if !slices.Contains(otherEtcdClusters, etcd.Name) {
			d.judgeDisk(at, etcdVolumeKeys, member.volume().disk(0))
			continue
		}
		for _, setting := range []string{path + ".name", at + ".name", at + ".instanceGroup"} {
			d.revise(setting, Translated, "its data lives in main, on the group's one volume, which gets the tag k8s.io/etcd/"+etcd.Name, false)
		}
	}
}

func (d *decoder) judgeDisk(path string, keys volumeKeys, disk Disk) {
	if disk.IOPS == 0 {
		d.ignore("only gp3, io1 and io2 volumes take this", path+keys.iops)
	}
	if disk.Throughput == 0 {
		d.ignore("only gp3 volumes take this", path+keys.throughput)
	}
}

var burstableForm = regexp.MustCompile(`^t\d`)

// judgeAWSGroup is judgeAWS for a group.
func (d *decoder) judgeAWSGroup(group InstanceGroup) {
	g := group.Spec
	d.judgeDisk("spec", rootVolumeKeys, group.RootDisk())
	for i, disk := range group.Disks()[:min(len(g.Volumes), maxSubnets)] {
		d.judgeDisk(fmt.Sprintf("spec.volumes[%d]", i), extraVolumeKeys, disk)
	}
	if g.Role != GroupNode {
		d.ignore("only groups of workers are scaled", "spec.autoscale")
	}
	types := []string{group.InstanceType()}
	if mixed := g.MixedInstancesPolicy; mixed != nil && len(mixed.Instances) > 0 {
		types = mixed.Instances
	}
	if slices.ContainsFunc(types, func(name string) bool { return !burstableForm.MatchString(name) }) {
		d.ignore("only burstable instance types, such as t3, have CPU credits", "spec.cpuCredits")
	}
	if g.Role == GroupEtcd {
		d.revise("spec.role", Refused, etcdOnControlPlane, true)
	}
	d.judgeBastion(group)
}

// relateOnAWS judges the settings whose effect depends on another document. c has its defaults.
func (m *manifests) relateOnAWS(c Config) {
	idle := map[place]string{}
	ignore := func(reason, origin, path string) {
		if at, ok := m.Origins[origin]; ok {
			idle[place{Position: source.Position{File: at.File, Line: at.Line}, path: path}] = reason
		}
	}
	for _, group := range c.Groups {
		if wanted := group.Spec.AssociatePublicIP; wanted != nil && *wanted && !c.HasPublicIP(group) {
			ignore("instances in a Private subnet get no public address, as in kOps", GroupPath(group.Metadata.Name, "spec.associatePublicIp"), "spec.associatePublicIp")
		}
	}
	for i := range c.SSHCredentials {
		if c.Cluster.Spec.SSHKeyName != "" {
			ignore("sshKeyName is set too, and wins", credentialPath(i, "spec.publicKey"), "spec.publicKey")
		}
	}
	unused := c.unusedByGroups()
	for i := range m.Settings {
		s := &m.Settings[i]
		if reason, ok := idle[place{Position: source.Position{File: s.File, Line: s.Line}, path: s.Path}]; ok && s.Line > 0 {
			s.Status, s.Reason = Ignored, reason
		}
		for path, reason := range unused {
			if s.Status == Applied && covers(path, s.Path) {
				s.Status, s.Reason = Ignored, reason
			}
		}
	}
}

// unusedByGroups returns the cluster's settings that reach no instance, each with the reason.
func (c Config) unusedByGroups() map[string]string {
	unused := map[string]string{}
	if len(c.Groups) == 0 {
		return unused // They are in another file.
	}
	if !c.HasBastion() {
		unused["spec.topology.bastion"] = "no instance group has the role Bastion"
	}
	ownRole, ownRules := map[GroupRole]bool{}, map[GroupRole]bool{}
	roles := map[GroupRole]bool{}
	for _, group := range c.Groups {
		g := group.Spec
		roles[g.Role] = true
		ownRole[g.Role] = ownRole[g.Role] || g.IAM.Profile == ""
		ownRules[g.Role] = ownRules[g.Role] || g.SecurityGroupOverride == ""
	}
	const noRole = "no group that this is for has a role that Slipway makes, and an existing iam.profile stays as it is"
	for key, role := range policyRoles {
		if !ownRole[role] {
			unused["spec.additionalPolicies."+key], unused["spec.externalPolicies."+key] = noRole, noRole
		}
	}
	if !ownRole[GroupControlPlane] && !ownRole[GroupNode] {
		if unused["spec.iam.allowContainerRegistry"] = noRole; !ownRole[GroupBastion] {
			unused["spec.iam.permissionsBoundary"] = noRole
		}
	}
	const noRules = "the groups have a securityGroupOverride, to which Slipway adds no rule; add these there"
	if roles[GroupNode] && !ownRules[GroupNode] {
		unused["spec.nodePortAccess"] = noRules
	}
	if !c.HasBastion() && !ownRules[GroupControlPlane] && !ownRules[GroupNode] {
		unused["spec.sshAccess"] = noRules
	}
	return unused
}
