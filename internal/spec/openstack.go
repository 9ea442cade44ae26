package spec

import (
	"cmp"
	"time"
)

// CloudConfig holds the settings that belong to one cloud.
type CloudConfig struct {
	OpenStack OpenStack `json:"openstack,omitzero"`
	Hetzner   Hetzner   `json:"hetzner,omitzero" only:"hetzner"`

	AWSEBSCSIDriver EBSCSIDriver `json:"awsEBSCSIDriver,omitzero" only:"aws"`
	// ManageStorageClasses is true unless it is set.
	ManageStorageClasses *bool `json:"manageStorageClasses,omitempty" only:"aws openstack hetzner"`
	// ElbSecurityGroup and the next are for the load balancers of Services.
	ElbSecurityGroup            string `json:"elbSecurityGroup,omitempty" only:"aws"`
	DisableSecurityGroupIngress bool   `json:"disableSecurityGroupIngress,omitempty" only:"aws"`
}

// OpenStack holds kOps's settings for that cloud. Networks and subnets are given by name or ID.
type OpenStack struct {
	LoadBalancer OpenStackLoadBalancer `json:"loadbalancer,omitzero"`
	Monitor      OpenStackMonitor      `json:"monitor,omitzero"`
	Router       OpenStackRouter       `json:"router,omitzero"`
	BlockStorage OpenStackBlockStorage `json:"blockStorage,omitzero"`
	Network      OpenStackNetwork      `json:"network,omitzero"`
	Metadata     OpenStackMetadata     `json:"metadata,omitzero"`
	// InsecureSkipVerify accepts any certificate from the cloud's endpoints.
	InsecureSkipVerify bool `json:"insecureSkipVerify,omitempty"`
}

// ExternalNetwork returns the network of the router's gateway and of servers'
// floating IPs. When it is empty, the cluster has neither.
func (o OpenStack) ExternalNetwork() string { return o.Router.ExternalNetwork }

// FloatingNetwork returns the network of load balancers' floating IPs.
func (o OpenStack) FloatingNetwork() string {
	return cmp.Or(o.LoadBalancer.FloatingNetworkID, o.LoadBalancer.FloatingNetwork, o.Router.ExternalNetwork)
}

// OpenStackLoadBalancer describes Octavia's load balancers. API.LoadBalancer says whether the API has one.
type OpenStackLoadBalancer struct {
	// Method and Provider are read through Algorithm and OctaviaProvider.
	Method   string `json:"method,omitempty"`
	Provider string `json:"provider,omitempty"`
	FlavorID string `json:"flavorID,omitempty"`
	// FloatingNetwork and FloatingNetworkID are read through OpenStack.FloatingNetwork.
	FloatingNetwork   string `json:"floatingNetwork,omitempty"`
	FloatingNetworkID string `json:"floatingNetworkID,omitempty"`
	FloatingSubnet    string `json:"floatingSubnet,omitempty"`

	// The rest is for a cloud controller.
	SubnetID string `json:"subnetID,omitempty"`
	// ForServices is Slipway's own. False leaves Services of type LoadBalancer to another controller.
	ForServices           *bool  `json:"forServices,omitempty"`
	ManageSecurityGroups  *bool  `json:"manageSecurityGroups,omitempty"`
	EnableIngressHostname *bool  `json:"enableIngressHostname,omitempty"`
	IngressHostnameSuffix string `json:"ingressHostnameSuffix,omitempty"`
}

const (
	// neutronProvider is what kOps writes without --os-octavia. It was a driver of
	// Neutron's own load balancers, which OpenStack no longer has.
	neutronProvider = "haproxy"
	ovnProvider     = "ovn"
	ovnAlgorithm    = "SOURCE_IP_PORT"
)

// OctaviaProvider returns the provider to ask for, or "" for the cloud's default.
func (l OpenStackLoadBalancer) OctaviaProvider() string {
	if l.Provider == neutronProvider {
		return ""
	}
	return l.Provider
}

// Algorithm returns how a pool shares out connections.
func (l OpenStackLoadBalancer) Algorithm() string {
	if l.Provider == ovnProvider {
		return cmp.Or(l.Method, ovnAlgorithm)
	}
	return cmp.Or(l.Method, "ROUND_ROBIN")
}

// OpenStackMonitor describes the health checks of load balancers. It is read through Timing.
type OpenStackMonitor struct {
	Delay      Duration `json:"delay,omitempty"`
	Timeout    Duration `json:"timeout,omitempty"`
	MaxRetries int      `json:"maxRetries,omitempty"`
}

// Timing returns the whole seconds between checks and for one check, and how many checks change a member's state.
func (m OpenStackMonitor) Timing() (delay, timeout, retries int) {
	delay = int(m.Delay.Or(10*time.Second) / time.Second)
	return delay, int(m.Timeout.Or(time.Duration(min(delay, 5))*time.Second) / time.Second), cmp.Or(m.MaxRetries, 3)
}

// OpenStackRouter describes the way out of the cluster's network.
type OpenStackRouter struct {
	ExternalNetwork string `json:"externalNetwork,omitempty"`
	ExternalSubnet  string `json:"externalSubnet,omitempty"`
	// DNSServers is read through Nameservers.
	DNSServers            string   `json:"dnsServers,omitempty"`
	AvailabilityZoneHints []string `json:"availabilityZoneHints,omitempty"`
}

// Nameservers returns the addresses that new subnets give to their machines, in order.
func (r OpenStackRouter) Nameservers() []string { return SplitList(r.DNSServers) }

// OpenStackBlockStorage describes Cinder's volumes.
type OpenStackBlockStorage struct {
	// IgnoreVolumeZone and OverrideVolumeZone are read through VolumeZone.
	IgnoreVolumeZone   bool   `json:"ignore-volume-az,omitempty"`
	OverrideVolumeZone string `json:"override-volume-az,omitempty"`

	// The rest is for the CSI driver, which runs unless CSIDriver is false.
	CSIDriver          *bool  `json:"csiDriver,omitempty"`
	CreateStorageClass *bool  `json:"createStorageClass,omitempty"`
	CSIPluginImage     string `json:"csiPluginImage,omitempty"`
	// CSITopologySupport is true unless it is set, or volumes do not take their servers' zones.
	CSITopologySupport *bool `json:"csiTopologySupport,omitempty"`
	// ClusterName takes the place of the cluster's ID in the volumes' metadata.
	ClusterName              string `json:"clusterName,omitempty"`
	IgnoreVolumeMicroversion bool   `json:"ignore-volume-microversion,omitempty"`
}

// VolumeZone returns the zone for a volume of a server in serverZone, or "" if Cinder is to choose.
func (b OpenStackBlockStorage) VolumeZone(serverZone string) string {
	if b.OverrideVolumeZone != "" || b.IgnoreVolumeZone {
		return b.OverrideVolumeZone
	}
	return serverZone
}

// OpenStackNetwork describes the cluster's network.
type OpenStackNetwork struct {
	AvailabilityZoneHints []string `json:"availabilityZoneHints,omitempty"`

	// The rest is for a cloud controller.
	IPv6SupportDisabled  *bool    `json:"ipv6SupportDisabled,omitempty"`
	PublicNetworkNames   []string `json:"publicNetworkNames,omitempty"`
	InternalNetworkNames []string `json:"internalNetworkNames,omitempty"`
	AddressSortOrder     string   `json:"addressSortOrder,omitempty"`
}

// OpenStackMetadata says how servers get their user data.
type OpenStackMetadata struct {
	ConfigDrive bool `json:"configDrive,omitempty"`
}
