package spec

import "strings"

func (d *decoder) ignore(reason, paths string) {
	for path := range strings.FieldsSeq(paths) {
		d.revise(path, Ignored, reason, false)
	}
}

func (d *decoder) judgeRecords(cluster Cluster) {
	s := cluster.Spec
	if s.Topology.DNS.Type == DNSNone {
		d.ignore("topology.dns.type is None", "spec.dnsZone spec.topology.bastion.bastionPublicName")
	} else if !(Config{Cluster: cluster}).publishesDNS() {
		reason := "the cluster has no DNS records without dnsZone or topology.dns.type"
		if strings.HasSuffix(cluster.Metadata.Name, gossipSuffix) {
			reason = "a cluster whose name ends in " + gossipSuffix + " has DNS records only with dnsZone and masterPublicName"
		}
		d.ignore(reason, "spec.topology.dns.type spec.dnsZone spec.topology.bastion.bastionPublicName")
	}
}

func (d *decoder) judgeCrossSubnet(s ClusterSpec, network string) {
	if calico := s.Networking.Calico; calico != nil {
		for key, across := range map[string]bool{"crossSubnet": calico.CrossSubnet, "vxlanMode": calico.VXLANMode == crossSubnet, "ipipMode": calico.IPIPMode == crossSubnet} {
			if across {
				d.revise("spec.networking.calico."+key, Translated, network+" drops pods' own packets even within a subnet, so Calico encapsulates them always", false)
			}
		}
	}
}

func (d *decoder) judgeBastion(group InstanceGroup) {
	if group.Spec.Role == GroupBastion {
		for path := range strings.FieldsSeq(under("spec", "nodeLabels taints kubelet sysctlParameters fileAssets hooks")) {
			d.revise(path, Ignored, "a bastion only passes SSH on, and Slipway installs nothing on it; use additionalUserData", false)
		}
	}
}
