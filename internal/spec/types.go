// Package spec is the one typed description of a cluster. Manifests, flags and
// inventories all become a Config, which is defaulted and validated once.
//
// Within Slipway it may import spec/source only.
package spec

// APIVersion is the manifest version that Slipway writes.
const APIVersion = "kops.k8s.io/v1alpha2"

// Values of ClusterSpec.CloudProvider.
const (
	CloudMetal     = "metal"
	CloudLocal     = "local"
	CloudOpenStack = "openstack"
	CloudAWS       = "aws"
	CloudHetzner   = "hetzner"
)

// Config is a cluster with its instance groups.
type Config struct {
	Cluster        Cluster         `json:"cluster"`
	Groups         []InstanceGroup `json:"groups"`
	SSHCredentials []SSHCredential `json:"sshCredentials,omitempty"`
	// Others are documents of other kinds. They are kept, and have no effect.
	Others []Values `json:"others,omitempty"`
}

// Metadata names a document.
type Metadata struct {
	Name   string            `json:"name"`
	Labels map[string]string `json:"labels,omitempty"`
	// Annotations are read through InstanceGroup.OpenStack.
	Annotations map[string]string `json:"annotations,omitempty"`
}

// Cluster is the document of kind Cluster.
type Cluster struct {
	APIVersion string      `json:"apiVersion"`
	Kind       string      `json:"kind"`
	Metadata   Metadata    `json:"metadata"`
	Spec       ClusterSpec `json:"spec"`
	// Kept holds what the document says beyond these types. JSON and YAML merge it back in.
	Kept Values `json:"-"`
}

// ClusterSpec holds the settings of the whole cluster.
type ClusterSpec struct {
	CloudProvider string `json:"cloudProvider"`
	// KubernetesVersion is X.Y.Z without a leading v. When it is empty, a new
	// cluster gets DefaultKubernetesVersion and a running one keeps its own.
	KubernetesVersion string `json:"kubernetesVersion,omitempty"`
	// NonMasqueradeCIDR is split into whichever of the next two is not set.
	NonMasqueradeCIDR     string `json:"nonMasqueradeCIDR,omitempty"`
	PodCIDR               string `json:"podCIDR,omitempty"`
	ServiceClusterIPRange string `json:"serviceClusterIPRange,omitempty"`
	ClusterDNSDomain      string `json:"clusterDNSDomain,omitempty"`

	// AdditionalSANs, MasterPublicName and API are read through CertificateNames.
	AdditionalSANs   []string `json:"additionalSans,omitempty"`
	MasterPublicName string   `json:"masterPublicName,omitempty"`
	API              API      `json:"api,omitzero"`

	// These fields, down to CloudConfig, have an effect only where Config.OnCloud.
	// NetworkID names an existing network, which Slipway neither changes nor deletes. A subnet with an ID implies its own.
	NetworkID string `json:"networkID,omitempty"`
	// NetworkCIDR is divided among the subnets that have neither a range nor an ID.
	NetworkCIDR string   `json:"networkCIDR,omitempty"`
	Subnets     []Subnet `json:"subnets,omitempty"`
	Topology    Topology `json:"topology,omitzero"`
	DNSZone     string   `json:"dnsZone,omitempty"`
	// SSHAccess and the next two are read through AccessRanges.
	SSHAccess           []string `json:"sshAccess,omitempty"`
	KubernetesAPIAccess []string `json:"kubernetesApiAccess,omitempty"`
	NodePortAccess      []string `json:"nodePortAccess,omitempty"`
	// SSHKeyName names an existing key pair, which takes the place of one made from an SSHCredential.
	SSHKeyName  string            `json:"sshKeyName,omitempty"`
	CloudLabels map[string]string `json:"cloudLabels,omitempty"`
	CloudConfig CloudConfig       `json:"cloudConfig,omitzero"`

	AdditionalNetworkCIDRs []string `json:"additionalNetworkCIDRs,omitempty" only:"aws"`
	// DisableSubnetTags leaves out the tags by which the cloud controller chooses among the cluster's own subnets.
	DisableSubnetTags bool `json:"DisableSubnetTags,omitempty" only:"aws"`
	IAM               IAM  `json:"iam,omitzero" only:"aws"`
	// AdditionalPolicies and the next are read through AdditionalStatements and ExternalPolicyARNs.
	AdditionalPolicies     map[string]string      `json:"additionalPolicies,omitempty" only:"aws"`
	ExternalPolicies       map[string][]string    `json:"externalPolicies,omitempty" only:"aws"`
	CloudControllerManager CloudControllerManager `json:"cloudControllerManager,omitzero" only:"aws"`
	Target                 Target                 `json:"target,omitzero" only:"aws"`

	Networking            Networking            `json:"networking,omitzero"`
	EgressProxy           EgressProxy           `json:"egressProxy,omitzero"`
	KubeAPIServer         KubeAPIServer         `json:"kubeAPIServer,omitzero"`
	KubeControllerManager KubeControllerManager `json:"kubeControllerManager,omitzero"`
	KubeScheduler         KubeScheduler         `json:"kubeScheduler,omitzero"`
	Kubelet               Kubelet               `json:"kubelet,omitzero"`
	// MasterKubelet overrides Kubelet on the control plane.
	MasterKubelet Kubelet       `json:"masterKubelet,omitzero"`
	KubeProxy     KubeProxy     `json:"kubeProxy,omitzero"`
	KubeDNS       KubeDNS       `json:"kubeDNS,omitzero"`
	Containerd    Containerd    `json:"containerd,omitzero"`
	EtcdClusters  []EtcdCluster `json:"etcdClusters,omitempty"`
	Assets        Assets        `json:"assets,omitzero"`

	MetricsServer MetricsServer `json:"metricsServer,omitzero"`
	LocalPath     LocalPath     `json:"localPath,omitzero"`
	Monitoring    Monitoring    `json:"monitoring,omitzero"`
	Addons        []Addon       `json:"addons,omitempty"`

	// SysctlParameters are lines of the form key=value.
	SysctlParameters []string    `json:"sysctlParameters,omitempty"`
	FileAssets       []FileAsset `json:"fileAssets,omitempty"`
	Hooks            []Hook      `json:"hooks,omitempty"`

	RollingUpdate RollingUpdate `json:"rollingUpdate,omitzero"`
	// Backups is read through BackupPolicy.
	Backups Backups `json:"backups,omitzero"`
	// CertificateLifetime is how long the machines' certificates are valid.
	CertificateLifetime Duration `json:"certificateLifetime,omitempty"`

	// SSH holds the defaults for every host.
	SSH   SSH   `json:"ssh,omitzero"`
	Local Local `json:"local,omitzero"`
	// Waive lists the paths of refused settings that the user accepts to go without.
	Waive []string `json:"waive,omitempty"`
}

// EtcdCluster describes etcd. Slipway runs the one called main.
type EtcdCluster struct {
	Name    string       `json:"name"`
	Version string       `json:"version,omitempty"`
	Members []EtcdMember `json:"etcdMembers,omitempty"`
	Backups EtcdBackups  `json:"backups,omitzero"`
	Manager EtcdManager  `json:"manager,omitzero"`
}

// MainEtcd returns the settings of the one etcd cluster that runs.
func (s ClusterSpec) MainEtcd() EtcdCluster {
	for _, etcd := range s.EtcdClusters {
		if etcd.Name == mainEtcd {
			return etcd
		}
	}
	return EtcdCluster{Name: mainEtcd}
}

// Local holds settings of the local provider.
type Local struct {
	// Egress gives the machines a way out through user-mode networking.
	Egress bool `json:"egress,omitempty"`
}

// InstanceGroup is the document of kind InstanceGroup.
type InstanceGroup struct {
	APIVersion string            `json:"apiVersion"`
	Kind       string            `json:"kind"`
	Metadata   Metadata          `json:"metadata"`
	Spec       InstanceGroupSpec `json:"spec"`
	// Kept is as in Cluster.
	Kept Values `json:"-"`
}

// SSHCredential is the document of kind SSHCredential.
type SSHCredential struct {
	APIVersion string            `json:"apiVersion"`
	Kind       string            `json:"kind"`
	Metadata   Metadata          `json:"metadata"`
	Spec       SSHCredentialSpec `json:"spec"`
	// Kept is as in Cluster.
	Kept Values `json:"-"`
}

// SSHCredentialSpec holds a line of an authorized_keys file.
type SSHCredentialSpec struct {
	PublicKey string `json:"publicKey"`
}

// GroupRole is the role of an instance group.
type GroupRole string

// The roles of instance groups.
const (
	GroupControlPlane GroupRole = "ControlPlane"
	GroupNode         GroupRole = "Node"
	GroupEtcd         GroupRole = "Etcd"
	// GroupBastion's machines only pass SSH on, and are not nodes.
	GroupBastion GroupRole = "Bastion"
)

// InstanceGroupSpec describes machines that share a role.
type InstanceGroupSpec struct {
	Role       GroupRole         `json:"role"`
	MinSize    *int              `json:"minSize,omitempty"`
	MaxSize    *int              `json:"maxSize,omitempty"`
	NodeLabels map[string]string `json:"nodeLabels,omitempty"`
	// Taints have the form key[=value]:Effect.
	Taints []string `json:"taints,omitempty"`
	// Hosts are existing machines, reached over SSH.
	Hosts []Host `json:"hosts,omitempty"`

	// These fields, down to AdditionalUserData, have an effect only where Config.OnCloud.
	Image       string `json:"image,omitempty"`
	MachineType string `json:"machineType,omitempty"`
	// Subnets and the next two are read through Config.Place.
	Subnets           []string `json:"subnets,omitempty"`
	Zones             []string `json:"zones,omitempty"`
	AssociatePublicIP *bool    `json:"associatePublicIp,omitempty"`
	// RootVolumeSize and RootVolumeType describe the volume that a server boots from, if it does.
	RootVolumeSize int    `json:"rootVolumeSize,omitempty"`
	RootVolumeType string `json:"rootVolumeType,omitempty"`
	// CloudLabels add to the cluster's, and win.
	CloudLabels              map[string]string `json:"cloudLabels,omitempty"`
	AdditionalSecurityGroups []string          `json:"additionalSecurityGroups,omitempty"`
	AdditionalUserData       []UserData        `json:"additionalUserData,omitempty"`

	// These fields, down to Volumes, are read through RootDisk and Disks.
	RootVolumeIOPS                int      `json:"rootVolumeIops,omitempty" only:"aws"`
	RootVolumeThroughput          int      `json:"rootVolumeThroughput,omitempty" only:"aws"`
	RootVolumeEncryption          *bool    `json:"rootVolumeEncryption,omitempty" only:"aws"`
	RootVolumeEncryptionKey       string   `json:"rootVolumeEncryptionKey,omitempty" only:"aws"`
	RootVolumeDeleteOnTermination *bool    `json:"rootVolumeDeleteOnTermination,omitempty" only:"aws"`
	Volumes                       []Volume `json:"volumes,omitempty" only:"aws"`
	// RootVolumeOptimization asks for an EBS-optimized instance.
	RootVolumeOptimization bool             `json:"rootVolumeOptimization,omitempty" only:"aws"`
	IAM                    GroupIAM         `json:"iam,omitzero" only:"aws"`
	InstanceMetadata       InstanceMetadata `json:"instanceMetadata,omitzero" only:"aws"`
	// SecurityGroupOverride takes the place of the security group of the group's role.
	SecurityGroupOverride string `json:"securityGroupOverride,omitempty" only:"aws"`
	// MaxPrice asks for spot instances, at no more than so many dollars an hour.
	MaxPrice                   string                 `json:"maxPrice,omitempty" only:"aws"`
	MixedInstancesPolicy       *MixedInstancesPolicy  `json:"mixedInstancesPolicy,omitempty" only:"aws"`
	CapacityRebalance          bool                   `json:"capacityRebalance,omitempty" only:"aws"`
	Tenancy                    string                 `json:"tenancy,omitempty" only:"aws"`
	CPUCredits                 string                 `json:"cpuCredits,omitempty" only:"aws"`
	DetailedInstanceMonitoring bool                   `json:"detailedInstanceMonitoring,omitempty" only:"aws"`
	InstanceProtection         bool                   `json:"instanceProtection,omitempty" only:"aws"`
	SuspendProcesses           []string               `json:"suspendProcesses,omitempty" only:"aws"`
	MaxInstanceLifetime        Duration               `json:"maxInstanceLifetime,omitempty" only:"aws"`
	ExternalLoadBalancers      []ExternalLoadBalancer `json:"externalLoadBalancers,omitempty" only:"aws"`
	CompressUserData           bool                   `json:"compressUserData,omitempty" only:"aws"`
	// Autoscale is read through Config.AutoscalerTags.
	Autoscale *bool `json:"autoscale,omitempty" only:"aws"`

	// Kubelet and RollingUpdate override the cluster's; the lists add to the cluster's.
	Kubelet          Kubelet       `json:"kubelet,omitzero"`
	RollingUpdate    RollingUpdate `json:"rollingUpdate,omitzero"`
	SysctlParameters []string      `json:"sysctlParameters,omitempty"`
	FileAssets       []FileAsset   `json:"fileAssets,omitempty"`
	Hooks            []Hook        `json:"hooks,omitempty"`
}

// Role is one job of a machine. Roles are independent of each other.
type Role string

// The roles of machines.
const (
	RoleControlPlane Role = "control-plane"
	RoleEtcd         Role = "etcd"
	RoleWorker       Role = "worker"
)

// Host is one machine and the way to log in to it.
type Host struct {
	// Name becomes the node's name, in lower case.
	Name string `json:"name"`
	// Address is where SSH goes: an address, a name or an alias of ~/.ssh/config.
	Address string `json:"address,omitempty"`
	// Robot names a dedicated server of Hetzner's: its number, name or main address.
	Robot string `json:"robot,omitempty" only:"hetzner"`
	// NodeAddress is the address that services bind to. When it is empty, the
	// address of the host's default route is used.
	NodeAddress string `json:"nodeAddress,omitempty"`
	// AccessAddress is where the other hosts reach this one, if not at NodeAddress.
	AccessAddress string `json:"accessAddress,omitempty"`
	// Roles default to those of the group: control-plane and etcd, worker, or etcd.
	Roles      []Role            `json:"roles,omitempty"`
	NodeLabels map[string]string `json:"nodeLabels,omitempty"`
	Taints     []string          `json:"taints,omitempty"`
	SSH        SSH               `json:"ssh,omitzero"`

	// Group is the name of the host's instance group. Config.Hosts fills it in.
	Group string `json:"-"`
	// Existing says that the cluster is on a cloud, which did not make this machine. Config.Hosts fills it in too.
	Existing bool `json:"-"`
}

// SSH says how to log in. What it leaves empty comes from ~/.ssh/config.
type SSH struct {
	User           string `json:"user,omitempty"`
	Port           int    `json:"port,omitempty"`
	PrivateKeyFile string `json:"privateKeyFile,omitempty"`
	// Become says whether a user other than root uses sudo. Unset means yes.
	Become  *bool    `json:"become,omitempty"`
	Bastion *Bastion `json:"bastion,omitempty"`

	// Passwords come from a prompt or an inventory, and are never stored or printed.
	Password       string `json:"-"`
	BecomePassword string `json:"-"`
}

// Bastion is an SSH jump host.
type Bastion struct {
	Address        string `json:"address"`
	User           string `json:"user,omitempty"`
	Port           int    `json:"port,omitempty"`
	PrivateKeyFile string `json:"privateKeyFile,omitempty"`
}
