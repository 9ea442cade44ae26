package preflight

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/slipway/slipway/internal/machine"
	"github.com/slipway/slipway/internal/nodeapi"
	"github.com/slipway/slipway/internal/nodeconfig"
	"github.com/slipway/slipway/internal/problem"
	"github.com/slipway/slipway/internal/spec"
)

// Host is a host that has answered.
type Host struct {
	Machine machine.Machine
	Facts   *Facts
	Runner  Runner
	// Running says that the host is a started member of this cluster already.
	Running bool
}

// Cluster is what the hosts are checked for.
type Cluster struct {
	ID, Name string
	Spec     spec.ClusterSpec
}

// Check returns everything that the facts show to be wrong.
func Check(cluster Cluster, hosts []Host) problem.List {
	var found problem.List
	for _, host := range hosts {
		c := checker{Host: host, cluster: cluster, found: &found}
		if !c.system() {
			continue
		}
		c.resources()
		c.network()
		if host.Machine.Server.Existing {
			c.existing(hosts)
		}
		if c.ownership() {
			c.ports()
		}
	}
	return slices.Concat(found, duplicates(hosts), clocks(hosts))
}

type checker struct {
	Host
	cluster Cluster
	found   *problem.List
}

func (c checker) report(warning bool, component, cause, next string) {
	*c.found = append(*c.found, problem.Problem{Host: c.Machine.Name, Component: component, Cause: cause, Next: next, Warning: warning})
}

func (c checker) fault(component, cause, next string) { c.report(false, component, cause, next) }

const supportedSystems = "use Debian 11, Ubuntu 22.04, or RHEL, AlmaLinux, Rocky or Oracle Linux 8, or a later release"

// oldestRelease holds the first supported major release. Other members of the two
// families number their releases in their own ways, and are accepted as they are.
var oldestRelease = map[string]int{"debian": 11, "ubuntu": 22, "rhel": 8, "centos": 8, "almalinux": 8, "rocky": 8, "ol": 8, "amzn": 2023}

// system reports whether the host is one that the other checks understand.
func (c checker) system() bool {
	before, release := len(*c.found), c.Facts.osRelease
	name := cmp.Or(release["PRETTY_NAME"], release["ID"], "a system without /etc/os-release")
	family := strings.Fields(release["ID"] + " " + release["ID_LIKE"])
	known := slices.ContainsFunc(family, func(id string) bool { return id == "fedora" || oldestRelease[id] > 0 })
	// Debian's testing has no version.
	if version := release["VERSION_ID"]; !known || version != "" && !atLeast(version, oldestRelease[release["ID"]], 0) {
		c.fault("operating system", name+" is not supported", supportedSystems)
	} else if !c.Facts.has("systemd") {
		c.fault("operating system", "it does not run systemd", "boot it with systemd as its init")
	} else if !c.Facts.HasProgram("ip") || !c.Facts.HasProgram("ss") {
		c.fault("operating system", "it lacks the programs ip and ss", "install the package iproute2 (iproute on the RHEL family)")
	}
	if c.Machine.Traits.Arch == "" {
		c.fault("processor", c.Facts.arch+" is not supported", "use an amd64 or arm64 machine")
	}
	if len(*c.found) > before {
		return false
	}
	// Without modprobe nothing is known yet; it is installed before the modules are loaded.
	canTell := c.Facts.HasProgram("modprobe") || c.Machine.Traits.SharedKernel
	if missing := c.Facts.missingModules; len(missing) > 0 && canTell && c.Machine.IsNode() {
		next := "install the running kernel's modules, or reboot if the kernel was upgraded"
		if c.Machine.Traits.SharedKernel {
			next = "this is a container; on its host, run: modprobe -a " + strings.Join(missing, " ")
		}
		c.fault("kernel", "it lacks the modules "+strings.Join(missing, ", "), next)
	}
	return true
}

// A machine that is sold as 1.5 GB or 1 GB reports less, since its kernel keeps some,
// and the RHEL family sets another 192 MiB aside for crash dumps.
const (
	controlPlaneMemoryMiB = 1200
	memoryMiB             = 740
	softwareMiB           = 1024
	dataMiB               = 2048
)

// resources only warns about a running member, which an apply must still be able to mend.
func (c checker) resources() {
	least, sold, role := memoryMiB, "1 GB", "a host"
	if c.Machine.Has(spec.RoleControlPlane) {
		least, sold, role = controlPlaneMemoryMiB, "1.5 GB", "a control-plane host"
	}
	if c.Facts.memoryMiB < least {
		c.report(c.Running, "memory", fmt.Sprintf("it has %d MiB, and %s needs %s", c.Facts.memoryMiB, role, sold), "give it more memory")
	}
	disk := func(dir string, free, needed int) {
		if free < needed {
			c.report(c.Running, "disk", fmt.Sprintf("%s has %d MiB free, and needs %d", dir, free, needed), "free some space, or grow the disk")
		}
	}
	disk("/opt", c.Facts.softwareMiB, softwareMiB)
	disk("/var/lib", c.Facts.dataMiB, dataMiB)
}

func ownDevice(name string) bool {
	return name == nodeapi.BridgeDevice || name == nodeapi.VXLANDevice || name == nodeapi.WireGuardDevice
}

func (c checker) network() {
	var have []string
	for _, a := range c.Facts.addresses {
		if !a.prefix.Addr().IsLoopback() && !ownDevice(a.device) {
			have = append(have, a.prefix.Addr().String()+" on "+a.device)
		}
	}
	next := "set its ip (nodeAddress in a manifest) to one of: " + strings.Join(have, ", ")
	if address := c.Machine.Address; !address.IsValid() {
		c.fault("address", "it has no IPv4 default route to take its address from", next)
	} else if c.Facts.deviceOf(address) == "" && c.Machine.Server.VLAN == nil {
		c.fault("address", address.String()+" is on none of its interfaces", next+"; an address that is translated to it goes in access_ip (accessAddress)")
	}

	c.overlap("pod range", c.cluster.Spec.PodCIDR, "kube_pods_subnet (podCIDR in a manifest)")
	c.overlap("service range", c.cluster.Spec.ServiceClusterIPRange, "kube_service_addresses (serviceClusterIPRange in a manifest)")

	if c.Machine.IsNode() && len(c.Machine.Traits.Nameservers) == 0 && len(c.cluster.Spec.KubeDNS.UpstreamNameservers) == 0 {
		c.report(true, "DNS", "it has no resolver that a pod can reach, so outside names resolve only if another host has one",
			"set upstream_dns_servers (kubeDNS.upstreamNameservers in a manifest)")
	}
}

func (c checker) overlap(what, cidr, setting string) {
	prefix, next := netip.MustParsePrefix(cidr), "choose another range with "+setting
	ours := func(device string) bool { return ownDevice(device) && c.Facts.Identity.ClusterID != "" }
	for _, a := range c.Facts.addresses {
		if a.prefix.Overlaps(prefix) && !ours(a.device) {
			c.report(c.Running, "network", fmt.Sprintf("%s on %s overlaps the %s %s", a.prefix, a.device, what, prefix), next)
			return
		}
	}
	if prefix.Contains(c.Machine.PeerAddress) {
		c.fault("network", fmt.Sprintf("its access address %s lies in the %s %s", c.Machine.PeerAddress, what, prefix), next)
	}
	for _, r := range c.Facts.routes {
		// A VPN's two halves of the default route say nothing about what is in use.
		if r.to.Bits() > 1 && r.to.Overlaps(prefix) && !ours(r.device) && !c.Running {
			c.report(true, "network", fmt.Sprintf("its route to %s overlaps the %s %s, which hides those addresses", r.to, what, prefix), next+", if any of them is in use")
			return
		}
	}
}

// ownership reports whether the host is free, or this cluster's.
func (c checker) ownership() bool {
	// A run that mounted the member's volume may have ended before it claimed the server.
	files := slices.DeleteFunc(slices.Clone(c.Facts.clusterFiles), func(file string) bool {
		return c.Machine.Server.EtcdVolume != nil && c.Facts.HasEtcdMount() && strings.HasPrefix(file, nodeapi.EtcdDataDir+"/")
	})
	switch identity := c.Facts.Identity; {
	case identity.ClusterID == "" && len(files) > 0:
		if len(files) > 4 {
			files = append(files[:4:4], fmt.Sprintf("and %d more", len(files)-4))
		}
		c.fault("another cluster", "it has files of a Kubernetes or etcd that this cluster did not set up: "+strings.Join(files, ", "),
			"Slipway overwrites none of them; use other hosts and move the workloads (docs/inventories.md, \"Moving side by side\"), or reset this one with the tool that set it up")
	case identity.ClusterID == "":
		return true
	case identity.ClusterID != c.cluster.ID && identity.ClusterName == c.cluster.Name:
		c.fault("another cluster", fmt.Sprintf("it belongs to another cluster called %s (ID %s), of which the state knows nothing", identity.ClusterName, identity.ClusterID),
			fmt.Sprintf("use that cluster's --state; or, if the stored cluster is gone, forget it with `slipway delete cluster --name %s --unregister --yes`", c.cluster.Name))
	case identity.ClusterID != c.cluster.ID:
		c.fault("another cluster", fmt.Sprintf("it belongs to the cluster %s (ID %s)", identity.ClusterName, identity.ClusterID),
			fmt.Sprintf("use --name %[1]s, or free the host with `slipway delete cluster --name %[1]s --yes`", identity.ClusterName))
	case identity.Name != c.Machine.Name:
		c.fault("name", "this machine is the cluster's member "+identity.Name, "give it that name again; or, to rename it, give its old name to no other host")
	default:
		return true
	}
	return false
}

func (c checker) ports() {
	if network := c.cluster.Spec.Networking; c.Machine.IsNode() && c.Machine.Traits.Firewall == machine.UFW && (network.KubeRouter != nil || network.CNI != nil) {
		c.report(true, "firewall", "ufw is on, and Slipway cannot open it for all that the network "+network.Name()+" sends", "admit the other nodes with `ufw allow from RANGE`")
	}
	for _, port := range nodeconfig.Ports(c.cluster.Spec, c.Machine) {
		for _, l := range c.Facts.listeners {
			// The kernel keeps 15 letters of a process's name.
			ours := c.Facts.Identity.ClusterID != "" && (strings.HasPrefix(port.Unit, l.process) || l.process == "slipway-node")
			if l.protocol == port.Protocol && l.port == int(port.Number) && !ours {
				user := cmp.Or(l.process, "a device of the kernel")
				c.fault("port", fmt.Sprintf("%s needs port %d/%s, which %s has taken", port.Unit, port.Number, port.Protocol, user), "stop "+user+", or move it to another port")
				break
			}
		}
	}
}
