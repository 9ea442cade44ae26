package spec

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"
)

// OnCloud reports whether a provider that Slipway has makes the cluster's machines.
func (c Config) OnCloud() bool {
	return c.Cluster.Spec.CloudProvider == CloudOpenStack || c.OnAWS() || c.OnHetzner()
}

// OnAWS reports whether Auto Scaling makes the cluster's machines, which then configure themselves.
func (c Config) OnAWS() bool { return c.Cluster.Spec.CloudProvider == CloudAWS }

// SubnetType says how a subnet's machines are reached.
type SubnetType string

// The types of subnets. Machines in a Public or Utility one get public addresses.
const (
	SubnetPublic  SubnetType = "Public"
	SubnetPrivate SubnetType = "Private"
	SubnetUtility SubnetType = "Utility"
)

// Subnet is one range of the cluster's network. After SetDefaults it has an ID or a CIDR, except on Hetzner.
type Subnet struct {
	Name string `json:"name,omitempty"`
	// ID names an existing subnet, which Slipway neither changes nor deletes.
	ID   string     `json:"id,omitempty"`
	CIDR string     `json:"cidr,omitempty"`
	Zone string     `json:"zone,omitempty"`
	Type SubnetType `json:"type,omitempty"`
	// Egress is read through EgressKind.
	Egress string `json:"egress,omitempty" only:"aws"`
	// PublicIP is the address of an Elastic IP of the user's, for the NAT gateway of the subnet's zone.
	PublicIP         string  `json:"publicIP,omitempty" only:"aws"`
	AdditionalRoutes []Route `json:"additionalRoutes,omitempty" only:"aws"`
}

// Topology holds what kOps keeps under that key.
type Topology struct {
	Bastion TopologyBastion `json:"bastion,omitzero"`
	DNS     TopologyDNS     `json:"dns,omitzero"`
}

// TopologyBastion is read through BastionRecord. The bastion itself is a group with that role.
type TopologyBastion struct {
	PublicName   string              `json:"bastionPublicName,omitempty"`
	LoadBalancer BastionLoadBalancer `json:"loadBalancer,omitzero" only:"aws"`
}

// TopologyDNS is read through APIRecord.
type TopologyDNS struct {
	Type string `json:"type,omitempty"`
}

// Values of TopologyDNS.Type.
const (
	DNSNone    = "None"
	DNSPublic  = "Public"
	DNSPrivate = "Private"
)

// APILoadBalancer asks for a load balancer of the cloud's in front of the API servers.
type APILoadBalancer struct {
	Type                     string   `json:"type,omitempty"`
	AdditionalSecurityGroups []string `json:"additionalSecurityGroups,omitempty" only:"aws"`
	// SecurityGroupOverride takes the place of the balancer's own security group.
	SecurityGroupOverride  string           `json:"securityGroupOverride,omitempty" only:"aws"`
	CrossZoneLoadBalancing *bool            `json:"crossZoneLoadBalancing,omitempty" only:"aws"`
	Subnets                []BalancerSubnet `json:"subnets,omitempty" only:"aws"`
	AccessLog              AccessLog        `json:"accessLog,omitzero" only:"aws"`
}

// Values of APILoadBalancer.Type. An internal one has no public address.
const (
	LoadBalancerPublic   = "Public"
	LoadBalancerInternal = "Internal"
)

// EtcdMember describes the volumes of one group's etcd members. It is read through EtcdVolume or EtcdDisk.
type EtcdMember struct {
	Name          string `json:"name,omitempty"`
	InstanceGroup string `json:"instanceGroup,omitempty"`
	VolumeType    string `json:"volumeType,omitempty"`
	// VolumeSize is in GiB.
	VolumeSize       int    `json:"volumeSize,omitempty"`
	VolumeIOPS       int    `json:"volumeIops,omitempty" only:"aws"`
	VolumeThroughput int    `json:"volumeThroughput,omitempty" only:"aws"`
	EncryptedVolume  *bool  `json:"encryptedVolume,omitempty" only:"aws"`
	KMSKeyID         string `json:"kmsKeyId,omitempty" only:"aws"`
}

// UserData is one more part of a machine's user data, for cloud-init.
type UserData struct {
	Name string `json:"name,omitempty"`
	// Type is a MIME type, such as text/x-shellscript.
	Type    string `json:"type,omitempty"`
	Content string `json:"content,omitempty"`
}

// gossipSuffix ends the names that kOps gives to clusters with no DNS zone.
const gossipSuffix = ".k8s.local"

// publishesDNS reports whether the cluster has records in a zone of the cloud's.
func (c Config) publishesDNS() bool {
	s := c.Cluster.Spec
	if !c.OnCloud() || c.OnHetzner() || s.Topology.DNS.Type == DNSNone {
		return false
	}
	if strings.HasSuffix(c.Name(), gossipSuffix) {
		return s.DNSZone != "" && s.MasterPublicName != "" && !strings.HasSuffix(s.MasterPublicName, gossipSuffix)
	}
	// On AWS, kOps publishes any name that can be in a zone, unless it is told not to.
	return s.Topology.DNS.Type != "" || s.DNSZone != "" || c.OnAWS() && strings.Contains(s.MasterPublicName+c.Name(), ".")
}

// APIRecord returns the API's name in the cloud's DNS, without a final dot, or "" if it has none.
// The zone is DNSZone, a name or an ID, or else the one with the longest name that the record ends in.
func (c Config) APIRecord() string {
	if !c.publishesDNS() {
		return ""
	}
	return cmp.Or(c.Cluster.Spec.MasterPublicName, "api."+c.Name())
}

// BastionRecord is like APIRecord, for the bastions' addresses.
func (c Config) BastionRecord() string {
	if !c.publishesDNS() || !c.HasBastion() {
		return ""
	}
	return c.Cluster.Spec.Topology.Bastion.PublicName
}

// HasBastion reports whether a group of bastions has a machine.
func (c Config) HasBastion() bool {
	return slices.ContainsFunc(c.Groups, func(g InstanceGroup) bool { return g.Spec.Role == GroupBastion && g.Size() > 0 })
}

// Size returns how many machines the group has.
func (g InstanceGroup) Size() int { return *cmp.Or(g.Spec.MinSize, g.Spec.MaxSize, new(1)) }

// Subnet returns the subnet that has the name.
func (s ClusterSpec) Subnet(name string) (Subnet, bool) {
	i := slices.IndexFunc(s.Subnets, func(subnet Subnet) bool { return subnet.Name == name })
	if i < 0 {
		return Subnet{}, false
	}
	return s.Subnets[i], true
}

// Placement is where one machine of a group goes.
type Placement struct {
	Subnet Subnet
	// Zone is empty if the cloud is to choose.
	Zone string
	// Public says that the machine gets a public address.
	Public bool
}

// Place returns where a group's machine goes; the first has index 0. Machines go round the
// group's subnets and zones. A group that names no subnet uses all that suit its role and zones.
func (c Config) Place(group InstanceGroup, index int) Placement {
	var p Placement
	g := group.Spec
	if len(g.Zones) > 0 {
		p.Zone = g.Zones[index%len(g.Zones)]
	}
	subnets := c.subnetsOf(group)
	if inZone := keepSubnets(subnets, func(s Subnet) bool { return s.Zone == p.Zone }); p.Zone != "" && len(inZone) > 0 {
		subnets, index = inZone, index/len(g.Zones)
	}
	if len(subnets) > 0 {
		p.Subnet = subnets[index%len(subnets)]
	}
	p.Zone = cmp.Or(p.Zone, p.Subnet.Zone)
	wanted := g.AssociatePublicIP == nil || *g.AssociatePublicIP
	offered := c.OnHetzner() || c.Cluster.Spec.CloudConfig.OpenStack.ExternalNetwork() != ""
	p.Public = wanted && offered && (g.Role == GroupBastion || p.Subnet.Type != SubnetPrivate)
	if c.OnAWS() {
		p.Public = c.HasPublicIP(group)
	}
	return p
}

func (c Config) subnetsOf(group InstanceGroup) (subnets []Subnet) {
	s := c.Cluster.Spec
	for _, name := range group.Spec.Subnets {
		if subnet, ok := s.Subnet(name); ok {
			subnets = append(subnets, subnet)
		}
	}
	if len(subnets) == 0 {
		subnets = keepSubnets(s.Subnets, func(s Subnet) bool { return (s.Type == SubnetUtility) == (group.Spec.Role == GroupBastion) })
	}
	if len(subnets) == 0 {
		return s.Subnets
	}
	return subnets
}

func keepSubnets(subnets []Subnet, keep func(Subnet) bool) []Subnet {
	return slices.DeleteFunc(slices.Clone(subnets), func(s Subnet) bool { return !keep(s) })
}

const defaultEtcdVolumeSize = 20

// EtcdVolume returns the type and the size in GiB of the etcd volumes of a group. An empty
// type is the cloud's default. A group that no member names gets the first member's.
func (s ClusterSpec) EtcdVolume(group string) (volumeType string, size int) {
	member := s.etcdMember(group)
	return member.VolumeType, cmp.Or(member.VolumeSize, defaultEtcdVolumeSize)
}

func (s ClusterSpec) etcdMember(group string) EtcdMember {
	members := s.MainEtcd().Members
	if len(members) == 0 {
		return EtcdMember{}
	}
	return members[max(0, slices.IndexFunc(members, func(m EtcdMember) bool { return m.InstanceGroup == group }))]
}

// AccessRanges parses a valid list such as SSHAccess: sorted, each range once, and a
// bare address as a range of one. An empty list admits nobody.
func AccessRanges(list []string) (ranges []netip.Prefix) {
	for _, text := range list {
		if prefix, ok := parseAddressOrRange(text); ok {
			ranges = append(ranges, prefix.Masked())
		}
	}
	slices.SortFunc(ranges, netip.Prefix.Compare)
	return slices.Compact(ranges)
}

func parseAddressOrRange(text string) (netip.Prefix, bool) {
	if address, err := netip.ParseAddr(text); err == nil {
		return netip.PrefixFrom(address, address.BitLen()), address.Zone() == "" && !address.IsUnspecified()
	}
	prefix, err := netip.ParsePrefix(text)
	return prefix, err == nil
}

// NodePorts returns the first and the last port that a Service may take on every node.
func (s ClusterSpec) NodePorts() (first, last int) {
	if first, last, err := parsePortRange(s.KubeAPIServer.ServiceNodePortRange); err == nil {
		return first, last
	}
	return 30000, 32767
}

// PublicKeys returns the user's SSH public keys, as lines of authorized_keys.
func (c Config) PublicKeys() (keys []string) {
	for _, credential := range c.SSHCredentials {
		keys = append(keys, strings.TrimSpace(credential.Spec.PublicKey))
	}
	return keys
}
