package nodeconfig

import (
	"slices"

	"github.com/slipway/slipway/internal/assets"
	"github.com/slipway/slipway/internal/machine"
	"github.com/slipway/slipway/internal/nodeapi"
	"github.com/slipway/slipway/internal/spec"
)

var containerdPrograms = []string{"containerd", "containerd-shim-runc-v2", "ctr"}

// archivePrograms says what to take from the components that come as archives.
var archivePrograms = map[string][]string{
	assets.CNIPlugins:       {"bridge", "host-local", "loopback", "portmap"},
	assets.Containerd:       containerdPrograms,
	assets.ContainerdStatic: containerdPrograms,
	assets.Etcd:             {"etcd", "etcdctl", "etcdutl"},
}

// Components returns the software that a machine needs, besides the agent and images.
func Components(m machine.Machine) []string {
	var components []string
	if m.Has(spec.RoleEtcd) {
		components = append(components, assets.Etcd)
	}
	if m.Has(spec.RoleControlPlane) {
		components = append(components, assets.KubeAPIServer, assets.KubeControllerManager, assets.KubeScheduler, assets.Kubectl)
	}
	if m.IsNode() {
		components = append(components, containerdComponent(m), assets.Runc, assets.CNIPlugins, assets.Kubelet, assets.KubeProxy)
	}
	return components
}

func containerdComponent(m machine.Machine) string {
	if m.Traits.OldGlibc {
		return assets.ContainerdStatic
	}
	return assets.Containerd
}

// VolumeProgram formats etcd's volume. Its package also has the programs that check and grow it.
const VolumeProgram = "mkfs.ext4"

// Programs returns the programs of its distribution that a machine needs.
func Programs(m machine.Machine) []nodeapi.Program {
	programs := []nodeapi.Program{{Name: "nft", Package: "nftables"}}
	if m.IsNode() {
		programs = append(programs, nodeapi.Program{Name: "iptables", Package: "iptables"})
		if !m.Traits.SharedKernel {
			programs = append(programs, nodeapi.Program{Name: "modprobe", Package: "kmod"})
		}
	}
	if m.Server.EtcdVolume != nil {
		programs = append(programs, nodeapi.Program{Name: VolumeProgram, Package: "e2fsprogs"})
	}
	return programs
}

// OnNode says how an asset is unpacked on a machine.
func OnNode(asset assets.Asset) nodeapi.Asset {
	return nodeapi.Asset{
		Component: asset.Component, Version: asset.Version, SHA256: asset.SHA256,
		Programs: archivePrograms[asset.Component], Image: asset.Image,
	}
}

func (b *builder) asset(component string) nodeapi.Asset {
	asset, _ := b.Software.Find(component, b.machine.Traits.Arch)
	return OnNode(asset)
}

// program returns the path of the program that has its component's name.
func (b *builder) program(component string) string { return b.asset(component).Program(component) }

func (b *builder) software() {
	b.config.Programs = Programs(b.machine)
	if b.machine.IsNode() && b.Spec.UsesIPVS() {
		b.config.Programs = append(b.config.Programs, nodeapi.Program{Name: "ipset", Package: "ipset"})
	}
	for i := range b.config.Programs {
		b.config.Programs[i].Environment = b.proxyVariables()
	}
	needed := append(Components(b.machine), assets.Agent)
	if RunsCloudController(b.Spec, b.machine) {
		needed = append(needed, assets.CloudController)
	}
	for _, asset := range b.Software.Assets {
		// A recipe holds only the archives that its machines load.
		isImage := b.machine.IsNode() && (loadsImage(b.Spec, asset) || b.pull != nil && asset.Image != "")
		if asset.Arch == b.machine.Traits.Arch && (isImage || slices.Contains(needed, asset.Component)) {
			b.config.Assets = append(b.config.Assets, OnNode(asset))
		}
	}
	b.link(nodeapi.AgentPath, b.program(assets.Agent))
	if b.machine.Traits.SELinux {
		b.config.Adjustments = append(b.config.Adjustments, nodeapi.Adjustment{
			Name: "give " + b.asset(assets.Agent).Dir() + " and the other software their SELinux labels",
			Do:   []string{"restorecon", "-R", nodeapi.SoftwareDir},
		})
	}
}
