package preflight

import (
	"cmp"
	"slices"
	"strings"

	"github.com/slipway/slipway/internal/machine"
	"github.com/slipway/slipway/internal/spec"
)

var architectures = map[string]string{"x86_64": "amd64", "aarch64": "arm64", "arm64": "arm64"}

// capSysResource is the bit of the capability to raise limits.
const capSysResource = 1 << 24

// Describe makes a machine of a host. Known is what the state says of it, if the
// cluster has claimed it: what was decided on the bare host is not decided again.
func Describe(host spec.Host, facts *Facts, known *machine.Machine) machine.Machine {
	m := machine.Machine{
		Name:    host.Name,
		Roles:   slices.Sorted(slices.Values(host.Roles)),
		Address: optionalAddress(host.NodeAddress),
		Traits: machine.Traits{
			Arch:            architectures[facts.arch],
			CgroupV1:        facts.has("cgroup-v1"),
			OldGlibc:        !atLeast(facts.glibc, 2, 35),
			SharedKernel:    facts.has("container"),
			FixedLimits:     facts.capabilities&capSysResource == 0,
			OtherContainerd: facts.has("containerd") || facts.HasProgram("containerd") || facts.HasProgram("dockerd"),
			NetworkManager:  facts.has("network-manager"),
			SELinux:         facts.has("selinux"),
		},
	}
	m.Traits.AppArmorUnusable = facts.has("apparmor") && (m.Traits.SharedKernel || !facts.HasProgram("apparmor_parser"))
	m.Traits.ResolvConf, m.Traits.Nameservers = facts.resolvers()
	if known != nil {
		m.Traits.OtherContainerd, m.SourceAddresses = known.Traits.OtherContainerd, slices.Clone(known.SourceAddresses)
		if facts.deviceOf(known.Address) != "" {
			m.Address = cmp.Or(m.Address, known.Address)
		}
	}
	m.Address = cmp.Or(m.Address, facts.defaultAddress())
	m.PeerAddress = cmp.Or(optionalAddress(host.AccessAddress), m.Address)
	if host.Existing {
		route, _ := facts.defaultRoute()
		m.Traits.Uplink, m.Traits.SSHPort = cmp.Or(route.device, facts.deviceOf(facts.defaultAddress())), cmp.Or(facts.login.port, facts.sshPort())
	}
	switch {
	case len(facts.firewalld) > 0:
		m.Traits.Firewall, m.Traits.FirewalldZone = machine.Firewalld, facts.firewalldZone(facts.deviceOf(m.Address))
	case facts.has("ufw"):
		m.Traits.Firewall = machine.UFW
	}
	return m
}

func atLeast(version string, major, minor int) bool {
	parts := strings.Split(version+".0", ".")
	return slices.Compare([]int{number(parts[0]), number(parts[1])}, []int{major, minor}) >= 0
}
