// Package engine runs Debian machines on one Linux host. A machine is a runc
// container with systemd and sshd. The machines of a site share a bridge in a
// network namespace with no route out, and belong to one supervisor process,
// whose end takes every process, mount and namespace of the site with it.
//
// It imports no other package of Slipway.
package engine

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
)

const (
	layoutFormat = 1
	// Addresses up to this one are kept for the site's own services.
	lastReserved = 10
	// MaxMachines is how many machines fit into a site's subnet.
	MaxMachines = 240
)

// ErrStopped says that a site has no supervisor.
var ErrStopped = errors.New("the local machines are not running")

// Site is a set of machines, known by the absolute path of the folder that holds their disks.
type Site struct {
	Dir string
}

// Layout describes a site.
type Layout struct {
	Format int `json:"format"`
	// Subnet is an IPv4 /24.
	Subnet netip.Prefix `json:"subnet"`
	// Domain is the DNS zone of the machines' names.
	Domain string `json:"domain"`
	// Root is the Debian system that every disk overlays.
	Root string `json:"root"`
	// AuthorizedKey logs in as root and as admin.
	AuthorizedKey string    `json:"authorizedKey"`
	Egress        bool      `json:"egress,omitempty"`
	Machines      []Machine `json:"machines"`
	Publish       Publish   `json:"publish,omitzero"`
	// DriveGiB, if set, gives each machine a file system of that size, which is lost when the site stops.
	DriveGiB int64 `json:"driveGiB,omitempty"`
}

// Machine is one machine of a site.
type Machine struct {
	// Number, from 1 to MaxMachines, decides the hostname and the address.
	Number int `json:"number"`
	// Name is a further name in the site's DNS.
	Name string `json:"name,omitempty"`
}

// Publish forwards a port on the host's loopback to the first of some machines that answers.
type Publish struct {
	HostPort    int   `json:"hostPort"`
	MachinePort int   `json:"machinePort"`
	Machines    []int `json:"machines"`
}

// Status is what runs of a site.
type Status struct {
	// Running holds the numbers of the machines that are on.
	Running []int `json:"running,omitempty"`
	Egress  bool  `json:"egress,omitempty"`
}

// PowerAction is something done to a machine from outside.
type PowerAction string

// The power actions.
const (
	// PowerOn boots a machine that is off.
	PowerOn PowerAction = "on"
	// PowerOff is a power cut.
	PowerOff PowerAction = "off"
	// PowerWipe boots a fresh disk with the same SSH host key.
	PowerWipe PowerAction = "wipe"
	// powerRelease is a power cut that also unmounts the disk.
	powerRelease PowerAction = "release"
)

// Hostname returns the name that the machine calls itself.
func (m Machine) Hostname() string { return "m" + strconv.Itoa(m.Number) }

// Gateway returns the site's own address, where it serves DNS.
func (l Layout) Gateway() netip.Addr { return l.nth(1) }

// Address returns a machine's address.
func (l Layout) Address(m Machine) netip.Addr { return l.nth(lastReserved + m.Number) }

// FreeNumber returns the lowest number that no machine has.
func (l Layout) FreeNumber() (number int, found bool) {
	for number := 1; number <= MaxMachines; number++ {
		if !slices.ContainsFunc(l.Machines, func(m Machine) bool { return m.Number == number }) {
			return number, true
		}
	}
	return 0, false
}

func (l Layout) nth(n int) netip.Addr {
	address := l.Subnet.Addr().As4()
	address[3] = byte(n)
	return netip.AddrFrom4(address)
}

func (l Layout) validate() error {
	if l.Format != layoutFormat {
		return fmt.Errorf("it has format %d and this program knows format %d; use the Slipway that wrote it", l.Format, layoutFormat)
	}
	if !l.Subnet.Addr().Is4() || l.Subnet.Bits() != 24 {
		return fmt.Errorf("subnet %s is not an IPv4 /24", l.Subnet)
	}
	seen := map[int]bool{}
	for _, m := range l.Machines {
		if m.Number < 1 || m.Number > MaxMachines || seen[m.Number] {
			return fmt.Errorf("machine number %d is repeated or not between 1 and %d", m.Number, MaxMachines)
		}
		seen[m.Number] = true
	}
	return nil
}

// Layout returns the layout that was last applied, if there is one.
func (s Site) Layout() (layout Layout, found bool, err error) {
	path := s.path("layout.json")
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return Layout{}, false, nil
	}
	if err != nil {
		return Layout{}, false, err
	}
	if err = json.Unmarshal(data, &layout); err == nil {
		err = layout.validate()
	}
	if err != nil {
		return Layout{}, false, fmt.Errorf("reading %s: %w", path, err)
	}
	return layout, true, nil
}

func (s Site) path(elements ...string) string {
	return filepath.Join(append([]string{s.Dir}, elements...)...)
}
