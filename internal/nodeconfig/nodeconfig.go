// Package nodeconfig computes the files and units of one machine from the cluster
// spec. It performs no I/O; package node applies the result.
//
// Within Slipway it may import spec, machine, assets, pki, kubeapi, nodeapi and pull.
package nodeconfig

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"net/netip"
	"path"
	"slices"

	"github.com/slipway/slipway/internal/assets"
	"github.com/slipway/slipway/internal/machine"
	"github.com/slipway/slipway/internal/nodeapi"
	"github.com/slipway/slipway/internal/pki"
	"github.com/slipway/slipway/internal/pull"
	"github.com/slipway/slipway/internal/spec"
)

// Cluster is what the configs of all machines are made from.
type Cluster struct {
	ID   string
	Name string
	// Spec is defaulted and valid, and names its Kubernetes version. For a machine's
	// config it is what spec.Config.SpecFor returns.
	Spec spec.ClusterSpec
	// Machines are all members, sorted by name.
	Machines []machine.Machine
	// Software holds the agent too.
	Software assets.Selection
	Keys     pki.Keys
	Addons   nodeapi.Addons
	// Manifests holds the upstream files that the add-ons are made from, by component.
	Manifests map[string][]byte
	// StateBackups is the URL of the state store's folder of backups, if the cloud credential opens it.
	StateBackups string
	// APINames are the addresses and names at which a cloud shows the API to the outside.
	APINames []string
	// CloudConfig holds the files of the Secret that has the cluster's cloud credential, by name.
	CloudConfig map[string]string
	// KeepsVXLAN says that the cluster is older than WireGuard, which it gets only when its spec asks.
	KeepsVXLAN bool

	// pull is set where machines configure themselves.
	pull *pull.Folder
}

// For returns the whole config of a machine. Its Node registers with the taints.
func For(cluster Cluster, m machine.Machine, taints []string) nodeapi.Config {
	b := prepare(cluster, m)
	b.config.Partial, b.tunnels = false, m.IsNode() && cluster.WireGuardMode() != spec.Never
	b.kernel()
	b.hooks()
	b.firewall()
	b.hostFirewall()
	if m.Has(spec.RoleEtcd) {
		b.etcd()
	}
	if m.Has(spec.RoleControlPlane) {
		b.apiServer()
		b.controllers()
		b.cloudController()
		b.adminAccess()
	}
	if m.IsNode() {
		b.network()
		b.balancer()
		b.kubelet(taints)
		if b.Spec.KubeProxy.On() {
			b.proxy()
		}
	}
	b.agent()
	b.fileAssets()
	return b.config
}

// Prepared returns the part of a machine's config that starts no cluster: its
// software, and a running containerd with the images loaded.
func Prepared(cluster Cluster, m machine.Machine) nodeapi.Config { return prepare(cluster, m).config }

func prepare(cluster Cluster, m machine.Machine) *builder {
	b := &builder{Cluster: cluster, machine: m, config: nodeapi.Config{Format: nodeapi.Format, Partial: true}}
	b.software()
	if m.IsNode() {
		b.containerd()
	}
	return b
}

// builder collects the config of one machine.
type builder struct {
	Cluster
	machine machine.Machine
	config  nodeapi.Config
	// tunnels says that the machine has a WireGuard device.
	tunnels bool
}

// file adds a file once, and returns its path.
func (b *builder) file(name string, mode fs.FileMode, content string) string {
	if !slices.ContainsFunc(b.config.Files, func(f nodeapi.File) bool { return f.Path == name }) {
		b.config.Files = append(b.config.Files, nodeapi.File{Path: name, Mode: mode, Content: content})
	}
	return name
}

func (b *builder) link(name, target string) string {
	b.config.Files = append(b.config.Files, nodeapi.File{Path: name, Link: target})
	return name
}

func (b *builder) directory(name string, mode fs.FileMode) {
	b.config.Directories = append(b.config.Directories, nodeapi.Directory{Path: name, Mode: mode})
}

// object is a JSON object. Kubernetes reads JSON wherever it reads YAML, and
// JSON has one way to quote text.
type object = map[string]any

// jsonFile adds a file for root alone. A bare name lies in Slipway's config folder.
func (b *builder) jsonFile(name string, value any) string {
	if !path.IsAbs(name) {
		name = path.Join(nodeapi.ConfigDir, name)
	}
	return b.file(name, 0o600, toJSON(value))
}

func toJSON(value any) string {
	content, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		panic(fmt.Sprintf("a config holds a value that JSON cannot express: %v", err))
	}
	return string(content) + "\n"
}

var loopback = netip.MustParseAddr("127.0.0.1")

func endpoint(address netip.Addr, port uint16) string {
	return netip.AddrPortFrom(address, port).String()
}

func httpsURL(address netip.Addr, port uint16) string { return "https://" + endpoint(address, port) }

func serviceAddress(cluster spec.ClusterSpec, n int) netip.Addr {
	address := netip.MustParsePrefix(cluster.ServiceClusterIPRange).Masked().Addr()
	for range n {
		address = address.Next()
	}
	return address
}

// DNSAddress returns the address of the cluster's DNS Service.
func DNSAddress(cluster spec.ClusterSpec) netip.Addr { return serviceAddress(cluster, 10) }
