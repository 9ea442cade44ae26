package nodeconfig

import (
	"slices"
	"strings"

	"github.com/slipway/slipway/internal/nodeapi"
)

// Modules are the kernel modules that a node needs.
func Modules() []nodeapi.Module {
	return []nodeapi.Module{
		{Name: "overlay", Evidence: "/sys/module/overlay"},
		{Name: "br_netfilter", Evidence: "/proc/sys/net/bridge"},
		{Name: "vxlan", Evidence: "/sys/module/vxlan"},
	}
}

func (b *builder) kernel() {
	var lines, touchedByOthers []string
	if b.machine.IsNode() {
		b.config.Modules = Modules()
		if b.Spec.UsesIPVS() {
			// The kernel loads the scheduler's module itself.
			b.config.Modules = append(b.config.Modules, nodeapi.Module{Name: "ip_vs", Evidence: "/proc/net/ip_vs"})
		}
		lines = append([]string{"net.ipv4.ip_forward=1", "net.bridge.bridge-nf-call-iptables=1"}, b.networkSysctls()...)
		touchedByOthers = []string{"net.ipv4.conf.all.route_localnet"}
	}
	if b.machine.IsNode() && !b.machine.Traits.SharedKernel {
		// The default of 128 watchers is soon used up by kubelet, containerd and pods.
		lines = append(lines, "fs.inotify.max_user_instances=8192")
		lines = append(lines, b.kubeletSysctls()...)
		touchedByOthers = append(touchedByOthers, "vm.overcommit_memory", "vm.panic_on_oom", "kernel.panic", "kernel.panic_on_oops")
		content := generatedNotice
		for _, module := range b.config.Modules {
			content += module.Name + "\n"
		}
		b.file("/etc/modules-load.d/slipway.conf", 0o644, content)
	}

	for _, line := range append(lines, b.Spec.SysctlParameters...) {
		key, value, _ := strings.Cut(line, "=")
		sysctl := nodeapi.Sysctl{Key: strings.TrimSpace(key), Value: strings.TrimSpace(value)}
		b.config.Sysctls = slices.DeleteFunc(b.config.Sysctls, func(s nodeapi.Sysctl) bool { return s.Key == sysctl.Key })
		b.config.Sysctls = append(b.config.Sysctls, sysctl)
	}
	if len(b.config.Sysctls) > 0 {
		content := generatedNotice
		for _, sysctl := range b.config.Sysctls {
			content += sysctl.Key + " = " + sysctl.Value + "\n"
		}
		// The name sorts after 99-sysctl.conf, where hardening guides turn forwarding off.
		b.file("/etc/sysctl.d/99-zz-slipway.conf", 0o644, content)
	}
	for _, key := range touchedByOthers {
		b.config.Sysctls = append(b.config.Sysctls, nodeapi.Sysctl{Key: key})
	}

	if b.machine.IsNode() && b.machine.Traits.NetworkManager {
		devices := b.podDevices()
		if b.machine.Server.VLAN != nil {
			devices = append(devices, nodeapi.VLANDevice)
		}
		b.file("/etc/NetworkManager/conf.d/slipway.conf", 0o644, generatedNotice+
			"[device-slipway]\nmatch-device=interface-name:"+strings.Join(devices, ";interface-name:")+"\nmanaged=0\n")
		b.config.Adjustments = append(b.config.Adjustments, nodeapi.Adjustment{
			Name: "tell NetworkManager to leave the pod network alone",
			Do:   []string{"systemctl", "try-reload-or-restart", "NetworkManager.service"},
		})
	}
}
