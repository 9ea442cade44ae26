package nodeapi

import (
	"io/fs"
	"net/netip"
	"path"

	"github.com/slipway/slipway/internal/pki"
)

// Format is the version of the node config and of the files that the agent stores.
const Format = 1

// Config is everything that one machine must have.
type Config struct {
	Format int `json:"format"`
	// Partial says that what the config leaves out must stay as it is.
	Partial bool `json:"partial,omitempty"`

	Programs     []Program     `json:"programs,omitempty"`
	Assets       []Asset       `json:"assets,omitempty"`
	Directories  []Directory   `json:"directories,omitempty"`
	Files        []File        `json:"files,omitempty"`
	Certificates []Certificate `json:"certificates,omitempty"`
	Modules      []Module      `json:"modules,omitempty"`
	Sysctls      []Sysctl      `json:"sysctls,omitempty"`
	Adjustments  []Adjustment  `json:"adjustments,omitempty"`
	// Units are listed so that each comes after those it needs; the runtime's is the first.
	Units   []Unit   `json:"units,omitempty"`
	Runtime *Runtime `json:"runtime,omitempty"`
	// SwapOff says that a unit turns swap off.
	SwapOff bool `json:"swapOff,omitempty"`
	// EtcdVolume, if set, is mounted at EtcdDataDir before anything is written there.
	EtcdVolume *EtcdVolume `json:"etcdVolume,omitempty"`
}

// EtcdVolume is a disk that holds one member's data. It is the content of EtcdVolumePath.
type EtcdVolume struct {
	Format int    `json:"format"`
	ID     string `json:"id"`
	// Devices are the paths at which the machine may show it, as glob patterns.
	Devices []string `json:"devices"`
	// ClusterID and Member are its owner, which its filesystem names from the moment that it exists.
	ClusterID string `json:"clusterID"`
	Member    string `json:"member"`
}

// Program is a program of the distribution, and the package that has it.
type Program struct {
	Name    string `json:"name"`
	Package string `json:"package"`
	// Environment is for the package manager, and may hold a proxy's password.
	Environment map[string]string `json:"environment,omitempty"`
}

// Asset is a verified file that is unpacked into a folder of its own.
type Asset struct {
	Component string `json:"component"`
	Version   string `json:"version"`
	SHA256    string `json:"sha256"`
	// Programs are the files to take from a tar.gz archive. Without them, the
	// asset is one program, or the archive of Image.
	Programs []string `json:"programs,omitempty"`
	Image    string   `json:"image,omitempty"`
}

// Dir returns the asset's folder. Versions sit side by side.
func (a Asset) Dir() string {
	return path.Join(AssetsDir, a.Component+"-"+a.Version+"-"+a.SHA256[:min(12, len(a.SHA256))])
}

// BinDir returns the folder of the asset's programs. SELinux policies let
// systemd start what lies in a folder called bin below /opt.
func (a Asset) BinDir() string { return path.Join(a.Dir(), "bin") }

// Program returns the path of one of the asset's programs.
func (a Asset) Program(name string) string { return path.Join(a.BinDir(), name) }

// Paths returns every file that the unpacked asset has.
func (a Asset) Paths() []string {
	if a.Image != "" {
		return []string{path.Join(a.Dir(), "image.tar")}
	}
	if len(a.Programs) == 0 {
		return []string{a.Program(a.Component)}
	}
	var paths []string
	for _, name := range a.Programs {
		paths = append(paths, a.Program(name))
	}
	return paths
}

// Directory is a folder that the cluster's programs fill. When the machine leaves
// the cluster, whatever was not in it before is removed.
type Directory struct {
	Path string      `json:"path"`
	Mode fs.FileMode `json:"mode"`
}

// File is a file with content, or a symbolic link.
type File struct {
	Path    string      `json:"path"`
	Content string      `json:"content,omitempty"`
	Mode    fs.FileMode `json:"mode,omitempty"`
	Link    string      `json:"link,omitempty"`
	// Seed says that the file is the user's: it is written only where there is
	// none, and removed only while it is unchanged.
	Seed bool `json:"seed,omitempty"`
}

// Certificate is a certificate whose key is made on the machine.
type Certificate struct {
	Name    string      `json:"name"`
	Profile pki.Profile `json:"profile"`
}

// Module is a kernel module. Evidence is a path that exists once the kernel has
// it, whether loaded or built in.
type Module struct {
	Name     string `json:"name"`
	Evidence string `json:"evidence"`
}

// Sysctl is a kernel setting. Without a value it is one that the cluster's
// programs change, and is only noted so that it can be put back.
type Sysctl struct {
	Key   string `json:"key"`
	Value string `json:"value,omitempty"`
}

// Adjustment is a change made once, through another program, to software that
// the machine already had. If Present succeeds, it is not needed and never undone.
type Adjustment struct {
	Name    string   `json:"name"`
	Present []string `json:"present,omitempty"`
	Do      []string `json:"do"`
	Undo    []string `json:"undo,omitempty"`
}

// Unit is a systemd service whose unit file is among the config's files.
type Unit struct {
	Name string `json:"name"`
	// Reads lists the files, besides its unit file, whose change restarts it.
	Reads []string `json:"reads,omitempty"`
	// Harmless says that a restart interrupts nothing.
	Harmless bool `json:"harmless,omitempty"`
	// MayEnd says that the service is done, not down, once it has ended well.
	MayEnd bool `json:"mayEnd,omitempty"`
	// Health is a URL on loopback that answers 200 while the service works.
	Health string `json:"health,omitempty"`
}

// Path returns the path of the unit's file.
func (u Unit) Path() string { return path.Join(UnitDir, u.Name+".service") }

// Runtime says where the cluster's containerd is.
type Runtime struct {
	Unit     string `json:"unit"`
	Ctr      string `json:"ctr"`
	Socket   string `json:"socket"`
	RootDir  string `json:"rootDir"`
	StateDir string `json:"stateDir"`
}

// AgentConfig is the content of AgentConfigPath.
type AgentConfig struct {
	Format int    `json:"format"`
	Name   string `json:"name"`
	// Address is the machine's own, on its uplink.
	Address netip.Addr `json:"address"`
	// PodCIDR is the whole cluster's range, and unset on a machine that is no node.
	PodCIDR      netip.Prefix `json:"podCIDR,omitzero"`
	ControlPlane bool         `json:"controlPlane,omitempty"`
	// OtherNetwork says that an add-on, not the agent, makes the pod network.
	OtherNetwork bool `json:"otherNetwork,omitempty"`
	Etcd         bool `json:"etcd,omitempty"`
	// Pull says that `slipway-node pull` applies the add-ons and signs for the workers.
	Pull    bool    `json:"pull,omitempty"`
	Renewal Renewal `json:"renewal"`
	// WireGuard is nil where all pods' traffic goes through VXLAN.
	WireGuard *WireGuard `json:"wireGuard,omitempty"`
	// PathMTU, unless zero, is the largest packet that reaches every node of the private network.
	// It bounds the pods outside that network too, or their first large packet to one inside would be lost.
	PathMTU int `json:"pathMTU,omitempty"`
	// VLAN says that VLANPath describes where Address comes from.
	VLAN bool `json:"vlan,omitempty"`
	// Metrics says that the agent serves them, on PortAgentMetrics.
	Metrics bool `json:"metrics,omitempty"`
}

// BalancerConfig is the content of BalancerConfigPath.
type BalancerConfig struct {
	Format int `json:"format"`
	// Endpoints are the API servers, as host:port.
	Endpoints []string `json:"endpoints"`
	// Local is the endpoint on this machine, which is preferred while it is ready.
	Local string `json:"local,omitempty"`
}
