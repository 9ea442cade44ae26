// Package machine describes a machine as far as its node config depends on it.
//
// Within Slipway it may import spec only.
package machine

import (
	"net/netip"
	"slices"

	"github.com/slipway/slipway/internal/spec"
)

// Machine is what the spec and the machine itself say about one member of a
// cluster. The state keeps it, so that a member that is down is still known.
type Machine struct {
	Name  string      `json:"name"`
	Roles []spec.Role `json:"roles"`
	// Address is on one of the machine's interfaces; services bind to it.
	Address netip.Addr `json:"address"`
	// PeerAddress is where the other machines reach it.
	PeerAddress netip.Addr `json:"peerAddress"`
	// SourceAddresses are further addresses that its connections to peers come from.
	SourceAddresses []netip.Addr `json:"sourceAddresses,omitempty"`
	Traits          Traits       `json:"traits"`
	// Server is empty unless the cluster is on a cloud.
	Server Server `json:"server,omitzero"`
}

// Traits are the lasting properties of a machine's system.
type Traits struct {
	Arch     string `json:"arch"`
	CgroupV1 bool   `json:"cgroupV1,omitempty"`
	// OldGlibc says that upstream's dynamically linked containerd cannot run.
	OldGlibc bool `json:"oldGlibc,omitempty"`
	// SharedKernel says that the machine is a container: swap, modules, the disk
	// and most sysctls belong to its host.
	SharedKernel bool `json:"sharedKernel,omitempty"`
	// FixedLimits says that no process may raise its limits or lower its OOM score.
	FixedLimits bool `json:"fixedLimits,omitempty"`
	// OtherContainerd says that Docker or the user runs a containerd here.
	OtherContainerd bool `json:"otherContainerd,omitempty"`
	NetworkManager  bool `json:"networkManager,omitempty"`
	SELinux         bool `json:"selinux,omitempty"`
	// AppArmorUnusable says that the kernel has AppArmor on, but profiles cannot be loaded.
	AppArmorUnusable bool `json:"appArmorUnusable,omitempty"`
	// Firewall is UFW, Firewalld or empty.
	Firewall string `json:"firewall,omitempty"`
	// FirewalldZone is the zone of the interface that has the machine's address.
	FirewalldZone string `json:"firewalldZone,omitempty"`
	// ResolvConf is a file that lists Nameservers, the resolvers that a pod can
	// reach. Both are empty when the machine knows only resolvers on loopback.
	ResolvConf  string   `json:"resolvConf,omitempty"`
	Nameservers []string `json:"nameservers,omitempty"`
	// Uplink is the interface of the default route, and SSHPort where sshd listens. They are known only where Server.Existing.
	Uplink  string `json:"uplink,omitempty"`
	SSHPort int    `json:"sshPort,omitempty"`
}

// Values of Traits.Firewall.
const (
	UFW       = "ufw"
	Firewalld = "firewalld"
)

// Has reports whether the machine has the role.
func (m Machine) Has(role spec.Role) bool { return slices.Contains(m.Roles, role) }

// IsNode reports whether the machine runs a kubelet. One that only runs etcd does not.
func (m Machine) IsNode() bool { return m.Has(spec.RoleControlPlane) || m.Has(spec.RoleWorker) }

// Addresses returns every address by which peers know the machine, sorted.
func (m Machine) Addresses() []netip.Addr {
	all := append([]netip.Addr{m.Address, m.PeerAddress}, m.SourceAddresses...)
	slices.SortFunc(all, netip.Addr.Compare)
	return slices.Compact(all)
}

// WithRole returns the machines that have the role.
func WithRole(machines []Machine, role spec.Role) []Machine {
	return slices.DeleteFunc(slices.Clone(machines), func(m Machine) bool { return !m.Has(role) })
}
