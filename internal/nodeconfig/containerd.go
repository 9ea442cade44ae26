package nodeconfig

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/slipway/slipway/internal/assets"
	"github.com/slipway/slipway/internal/nodeapi"
)

const (
	criImages  = `plugins."io.containerd.cri.v1.images".`
	criRuntime = `plugins."io.containerd.cri.v1.runtime".`
)

// runtime uses containerd's usual places, which monitoring agents expect, unless
// they are taken. Then the cluster's containerd runs beside the other one.
func (b *builder) runtime() nodeapi.Runtime {
	runtime := nodeapi.Runtime{Unit: "containerd", RootDir: "/var/lib/containerd", StateDir: "/run/containerd"}
	if b.machine.Traits.OtherContainerd {
		runtime = nodeapi.Runtime{
			Unit:     "slipway-containerd",
			RootDir:  path.Join(nodeapi.DataDir, "containerd"),
			StateDir: path.Join(nodeapi.RunDir, "containerd"),
		}
	}
	runtime.Socket = path.Join(runtime.StateDir, "containerd.sock")
	runtime.Ctr = b.asset(containerdComponent(b.machine)).Program("ctr")
	return runtime
}

func hasOnePluginDir(containerdVersion string) bool {
	return strings.HasPrefix(containerdVersion, "2.0.")
}

// SharesPlugins reports whether a network add-on can use the nodes' reference CNI plugins beside its own.
func (c Cluster) SharesPlugins() bool {
	return !slices.ContainsFunc(c.Software.Assets, func(a assets.Asset) bool {
		return (a.Component == assets.Containerd || a.Component == assets.ContainerdStatic) && hasOnePluginDir(a.Version)
	})
}

func (b *builder) containerd() {
	traits, runtime := b.machine.Traits, b.runtime()
	containerd := b.asset(containerdComponent(b.machine))
	b.config.Runtime = &runtime

	nriDir := "/run/nri"
	if traits.OtherContainerd {
		nriDir = path.Join(runtime.StateDir, "nri")
	}
	settings := object{
		"version":          3,
		"root":             runtime.RootDir,
		"state":            runtime.StateDir,
		"disabled_plugins": []string{"io.containerd.internal.v1.opt"},
		// Otherwise containerd runs on after a bad setting, of no use to the kubelet.
		"required_plugins": []string{"io.containerd.grpc.v1.cri"},
		"grpc.address":     runtime.Socket,

		`plugins."io.containerd.nri.v1.nri".socket_path`: path.Join(nriDir, "nri.sock"),

		criImages + "pinned_images.sandbox":   b.Image(b.Software.Images[assets.Pause]),
		criImages + "registry.config_path":    registryDir,
		criRuntime + "restrict_oom_score_adj": traits.FixedLimits,
		criRuntime + "disable_apparmor":       traits.AppArmorUnusable,

		criRuntime + "containerd.runtimes.runc.runtime_type":          "io.containerd.runc.v2",
		criRuntime + "containerd.runtimes.runc.options.SystemdCgroup": true,
	}
	pluginDirs := []string{b.asset(assets.CNIPlugins).BinDir(), SharedPluginDir}
	if b.Spec.Networking.Builtin == nil && b.Spec.Networking.KubeRouter == nil {
		slices.Reverse(pluginDirs)
	}
	if hasOnePluginDir(containerd.Version) {
		settings[criRuntime+"cni.bin_dir"] = pluginDirs[0]
	} else {
		settings[criRuntime+"cni.bin_dirs"] = pluginDirs
	}
	b.registryLogins(settings)
	config := b.file(path.Join(nodeapi.ConfigDir, "containerd.toml"), 0o600, b.containerdTOML(settings))
	b.registryMirrors()

	b.directory(runtime.RootDir, 0o711)
	b.directory(runtime.StateDir, 0o711)
	b.directory(nriDir, 0o700)
	b.directory(path.Dir(nodeapi.CNIConfigPath), 0o755)
	b.directory("/var/lib/cni", 0o700)

	searchPath := []string{containerd.BinDir(), b.asset(assets.Runc).BinDir(), "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"}
	b.service(service{
		Unit:        nodeapi.Unit{Name: runtime.Unit},
		description: "containerd",
		command:     flags{"config": config}.command(containerd.Program("containerd")),
		unitLines:   []string{"RequiresMountsFor=" + runtime.RootDir},
		serviceLines: append(b.proxyLines("containerd"),
			"Type=notify",
			"Environment="+commandLine([]string{"PATH=" + strings.Join(searchPath, ":")}, ""),
			// Containers outlive a restart.
			"Delegate=yes", "KillMode=process",
			"LimitNOFILE=1048576", "LimitNPROC=infinity", "TasksMax=infinity",
		),
	})
	b.file(nodeapi.CtrPath, 0o755, fmt.Sprintf(
		"#!/bin/sh\n%sexport CONTAINERD_ADDRESS=%s CONTAINERD_NAMESPACE=k8s.io\nexec %s \"$@\"\n",
		generatedNotice, runtime.Socket, runtime.Ctr))
}
