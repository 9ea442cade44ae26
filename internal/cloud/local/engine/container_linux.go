package engine

import (
	_ "embed"
	"os"
	"path/filepath"

	"github.com/opencontainers/runtime-spec/specs-go"
)

// firmwareMount is where a machine sees what its host supplies at each boot.
const firmwareMount = "/run/firmware"

//go:embed init.sh
var initScript []byte

func writeFirmware(dir, authorizedKey string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	if err := replaceFile(filepath.Join(dir, "init"), initScript, 0o644); err != nil {
		return err
	}
	return replaceFile(filepath.Join(dir, "authorized_keys"), []byte(authorizedKey+"\n"), 0o644)
}

// capabilities leave out SYS_TIME, SYS_MODULE, SYS_RAWIO, SYSLOG and the others that only reach the host.
var capabilities = []string{
	"CAP_AUDIT_WRITE", "CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_DAC_READ_SEARCH", "CAP_FOWNER", "CAP_FSETID",
	"CAP_IPC_LOCK", "CAP_IPC_OWNER", "CAP_KILL", "CAP_MKNOD", "CAP_NET_ADMIN", "CAP_NET_BIND_SERVICE",
	"CAP_NET_BROADCAST", "CAP_NET_RAW", "CAP_SETFCAP", "CAP_SETGID", "CAP_SETPCAP", "CAP_SETUID",
	"CAP_SYS_ADMIN", "CAP_SYS_BOOT", "CAP_SYS_CHROOT", "CAP_SYS_NICE", "CAP_SYS_PTRACE",
}

// hostWideCalls come with SYS_ADMIN and SYS_BOOT, which a machine needs for other things.
var hostWideCalls = []string{"swapon", "swapoff", "kexec_load", "kexec_file_load"}

func containerSpec(d disk, cgroup, firmware string) specs.Spec {
	mount := func(kind, at string, options ...string) specs.Mount {
		return specs.Mount{Type: kind, Source: kind, Destination: at, Options: options}
	}
	return specs.Spec{
		Version:  "1.0.2",
		Hostname: d.hostname,
		Root:     &specs.Root{Path: d.path("root")},
		Process: &specs.Process{
			Args:         []string{"/bin/sh", firmwareMount + "/init"},
			Cwd:          "/",
			Env:          []string{"container=runc", "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin"},
			Capabilities: &specs.LinuxCapabilities{Bounding: capabilities, Effective: capabilities, Permitted: capabilities},
		},
		Mounts: []specs.Mount{
			mount("proc", "/proc"),
			mount("sysfs", "/sys", "ro"),
			mount("cgroup", "/sys/fs/cgroup"),
			mount("tmpfs", "/dev", "mode=755"),
			mount("tmpfs", "/dev/shm", "mode=1777"),
			mount("devpts", "/dev/pts", "newinstance", "ptmxmode=0666", "mode=0620", "gid=5"),
			mount("tmpfs", "/run", "mode=755"),
			{Type: "bind", Source: firmware, Destination: firmwareMount, Options: []string{"bind", "ro"}},
			// containerd cannot put an overlay on an overlay.
			{Type: "bind", Source: d.data("var-lib"), Destination: "/var/lib", Options: []string{"bind"}},
		},
		Linux: &specs.Linux{
			CgroupsPath: cgroup,
			Namespaces: []specs.LinuxNamespace{
				{Type: specs.PIDNamespace}, {Type: specs.NetworkNamespace}, {Type: specs.MountNamespace},
				{Type: specs.IPCNamespace}, {Type: specs.UTSNamespace}, {Type: specs.CgroupNamespace},
			},
			Resources: &specs.LinuxResources{Devices: []specs.LinuxDeviceCgroup{{Allow: true, Access: "rwm"}}},
			Devices: []specs.LinuxDevice{
				// kubelet opens the kernel's log, which is the host's; it gets /dev/null.
				{Path: "/dev/kmsg", Type: "c", Major: 1, Minor: 3, FileMode: new(os.FileMode(0o666))},
				// For WireGuard, where the host's kernel lacks it.
				{Path: "/dev/net/tun", Type: "c", Major: 10, Minor: 200, FileMode: new(os.FileMode(0o666))},
			},
			ReadonlyPaths: []string{"/proc/acpi", "/proc/bus", "/proc/fs", "/proc/irq", "/proc/sysrq-trigger"},
			Seccomp: &specs.LinuxSeccomp{
				DefaultAction: specs.ActAllow,
				Syscalls:      []specs.LinuxSyscall{{Names: hostWideCalls, Action: specs.ActErrno}},
			},
		},
	}
}
