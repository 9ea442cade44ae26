package spec

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
)

const (
	oldAPIVersion = "kops/v1alpha2"

	kindCluster       = "Cluster"
	kindInstanceGroup = "InstanceGroup"
	kindSSHCredential = "SSHCredential"
	// clusterLabel ties an instance group to its cluster.
	clusterLabel = "kops.k8s.io/cluster"
	mainEtcd     = "main"
)

// NewLocal returns a cluster of local machines, not yet defaulted.
func NewLocal(name string, controlPlanes, nodes int) Config {
	c := Config{Cluster: Cluster{Metadata: Metadata{Name: name}, Spec: ClusterSpec{CloudProvider: CloudLocal}}}
	add := func(name string, role GroupRole, size int) {
		if size != 0 {
			c.Groups = append(c.Groups, InstanceGroup{
				Metadata: Metadata{Name: name},
				Spec:     InstanceGroupSpec{Role: role, MinSize: new(size), MaxSize: new(size)},
			})
		}
	}
	add("control-plane", GroupControlPlane, controlPlanes)
	add("nodes", GroupNode, nodes)
	return c
}

// SetDefaults fills in what was left out, except versions: a running cluster
// keeps its own. It is safe to repeat, and changes no copy of c.
func (c *Config) SetDefaults() {
	c.Cluster.APIVersion, c.Cluster.Kind = APIVersion, kindCluster
	s := &c.Cluster.Spec
	if s.CloudProvider == "" && slices.ContainsFunc(c.Groups, func(g InstanceGroup) bool { return len(g.Spec.Hosts) > 0 }) {
		s.CloudProvider = CloudMetal
	}
	pods, services, _ := splitRange(s.NonMasqueradeCIDR) // The report has its fault.
	s.PodCIDR = cmp.Or(s.PodCIDR, pods, "100.96.0.0/11")
	s.ServiceClusterIPRange = cmp.Or(s.ServiceClusterIPRange, services, "100.64.0.0/13")
	s.ClusterDNSDomain = cmp.Or(s.ClusterDNSDomain, "cluster.local")
	s.KubeControllerManager.NodeCIDRMaskSize = cmp.Or(s.KubeControllerManager.NodeCIDRMaskSize, 24)
	s.KubeProxy.ProxyMode = cmp.Or(s.KubeProxy.ProxyMode, ProxyIPTables)

	versions := []*string{&s.KubernetesVersion, &s.Containerd.Version, &s.Containerd.Runc.Version}
	if s.dropWaived(); len(s.Networking.chosen()) > 1 {
		s.Networking.CNI = nil
	}
	if s.Networking.Name() == NetworkBuiltin {
		s.Networking.Builtin = new(*cmp.Or(s.Networking.Builtin, &BuiltinNetworking{}))
		versions = append(versions, &s.Networking.Builtin.CNIVersion)
	}
	s.EtcdClusters = slices.Clone(s.EtcdClusters)
	for i := range s.EtcdClusters {
		versions = append(versions, &s.EtcdClusters[i].Version)
	}
	for _, version := range versions {
		*version = trimV(*version)
	}
	s.SysctlParameters = trimSysctls(s.SysctlParameters)
	if c.OnCloud() {
		s.setCloudDefaults()
	}

	c.Groups = slices.Clone(c.Groups)
	for i := range c.Groups {
		c.Groups[i].setDefaults(c.Cluster)
	}
}

func trimSysctls(written []string) (lines []string) {
	for _, line := range written {
		if key, value, ok := strings.Cut(line, "="); ok {
			line = strings.TrimSpace(key) + "=" + strings.TrimSpace(value)
		}
		lines = append(lines, line)
	}
	return lines
}

// splitRange follows kOps: pods get the upper half, and services the first eighth, at most a /12.
func splitRange(text string) (pods, services string, err error) {
	whole, err := parseRange(text)
	if err == nil && whole.Bits() > 23 {
		err = fmt.Errorf("%s is too small to hold pods and services", whole)
	}
	if err != nil {
		return "", "", err
	}
	upper := whole.Addr().As4()
	binary.BigEndian.PutUint32(upper[:], binary.BigEndian.Uint32(upper[:])|1<<(31-whole.Bits()))
	return netip.PrefixFrom(netip.AddrFrom4(upper), whole.Bits()+1).String(), netip.PrefixFrom(whole.Addr(), max(whole.Bits()+3, 12)).String(), nil
}

func (g *InstanceGroup) setDefaults(cluster Cluster) {
	g.APIVersion, g.Kind = APIVersion, kindInstanceGroup
	labels := map[string]string{}
	maps.Copy(labels, g.Metadata.Labels)
	labels[clusterLabel] = cluster.Metadata.Name
	g.Metadata.Labels = labels

	s := &g.Spec
	s.SysctlParameters = trimSysctls(s.SysctlParameters)
	if cloud := cluster.Spec.CloudProvider; cloud == CloudMetal || cloud == CloudHetzner && g.ListsHosts() {
		s.MinSize, s.MaxSize = new(len(s.Hosts)), new(len(s.Hosts))
		return
	}
	s.MinSize = new(*cmp.Or(s.MinSize, s.MaxSize, new(1)))
	s.MaxSize = new(*cmp.Or(s.MaxSize, s.MinSize))
}
