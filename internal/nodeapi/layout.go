// Package nodeapi is the contract between the command line and the agent: where
// things lie on a machine, the node config, and the calls of a session.
//
// Within Slipway it may import pki and backup.
package nodeapi

import "path"

// Folders on a machine that belong to Slipway alone.
const (
	ConfigDir   = "/etc/slipway"
	SoftwareDir = "/opt/slipway"
	DataDir     = "/var/lib/slipway"
	RunDir      = "/run/slipway"
)

// Files and folders on a machine.
const (
	AssetsDir = SoftwareDir + "/assets"
	// AgentPath is a link to the current agent.
	AgentPath = SoftwareDir + "/bin/slipway-node"
	// CtrPath is a script that knows the node's containerd. Agents of any version have written it.
	CtrPath = SoftwareDir + "/bin/ctr"

	AgentConfigPath    = ConfigDir + "/agent.json"
	BalancerConfigPath = ConfigDir + "/balancer.json"
	AddonsPath         = ConfigDir + "/addons.json"
	BackupConfigPath   = ConfigDir + "/backups.json"
	EtcdVolumePath     = ConfigDir + "/etcd-volume.json"
	FirewallPath       = ConfigDir + "/firewall.nft"
	VLANPath           = ConfigDir + "/vlan.json"
	PKIDir             = ConfigDir + "/pki"

	IdentityPath     = DataDir + "/identity.json"
	StateCopyPath    = DataDir + "/state.json"
	IssuerPath       = DataDir + "/issuer.json"
	WireGuardKeyPath = DataDir + "/wireguard.json"
	BackupDir        = DataDir + "/backups"
	// On a machine that configures itself, etcd starts only while the first of these exists,
	// and the API server and the controllers only while the second does.
	EtcdGatePath = DataDir + "/etcd-may-start"
	APIGatePath  = DataDir + "/api-may-start"

	LockPath = RunDir + "/lock"
	// BackupErrorPath holds why the last scheduled backup failed.
	BackupErrorPath = RunDir + "/backup-error"
	// EtcdBootstrapPath allows etcd one start on a blank disk, and holds its environment for that.
	EtcdBootstrapPath = RunDir + "/etcd-may-bootstrap"

	EtcdDataDir = "/var/lib/etcd"
	// EtcdLogDir exists once etcd is a member of a cluster: etcd makes it in one step.
	EtcdLogDir    = EtcdDataDir + "/member/wal"
	KubeletDir    = "/var/lib/kubelet"
	CNIConfigPath = "/etc/cni/net.d/10-slipway.conflist"
	UnitDir       = "/etc/systemd/system"
)

// Ports that a machine listens on.
const (
	PortAPI               = 6443
	PortBalancer          = 6444
	PortAgentHealth       = 6445
	PortIssuer            = 6446
	PortCloudController   = 6447
	PortAgentMetrics      = 6448
	PortEtcdClient        = 2379
	PortEtcdPeer          = 2380
	PortEtcdMetrics       = 2381
	PortKubeletHealth     = 10248
	PortProxyMetrics      = 10249
	PortKubelet           = 10250
	PortProxyHealth       = 10256
	PortControllerManager = 10257
	PortScheduler         = 10259
	PortVXLAN             = 8472
	PortWireGuard         = 8473
)

// Names in a machine's network.
const (
	BridgeDevice    = "cni0"
	VXLANDevice     = "slipway-vx"
	WireGuardDevice = "slipway-wg"
	VLANDevice      = "slipway-vlan"
	// NetworkName is the name of the built-in network in its CNI config.
	NetworkName = "slipway"
	// FirewallTable is the agent's nftables table, of family inet.
	FirewallTable = "slipway"
	// FirewallNodeSet is the set in that table that the agent fills from the Node list.
	FirewallNodeSet = "nodes"
)

// Labels that a kubelet gives its Node when its peers do not know it by its
// InternalIP alone. Each holds an address; the second is a prefix.
const (
	PeerAddressLabel   = "slipway/peer-address"
	SourceAddressLabel = "slipway/source-address-"
)

// Names of the certificates that the agent itself uses.
const (
	AgentCertificate   = "agent"
	AdminCertificate   = "admin"
	EtcdCertificate    = "etcd-client"
	KubeletCertificate = "kubelet"
	// These two are the API server's. An agent on the control plane borrows them.
	APIServerCertificate     = "kube-apiserver"
	APIServerEtcdCertificate = "kube-apiserver-etcd-client"
)

// EtcdPeerName returns the name by which the others know a member whose address may change.
func EtcdPeerName(member string) string { return member + ".etcd.slipway.internal" }

// CertificatePath returns where a named certificate lies.
func CertificatePath(name string) string { return path.Join(PKIDir, name+".crt") }

// KeyPath returns where the key of a named certificate lies.
func KeyPath(name string) string { return path.Join(PKIDir, name+".key") }

// BundlePath returns where the trusted certificates of an authority lie.
func BundlePath(authority string) string { return path.Join(PKIDir, authority+"-ca.crt") }
