// Package dataplane makes a fake cloud's servers real and its packets flow. Given
// a World, it boots machines, attaches volumes, routes, balances and filters.
// It knows no cloud's API, and IPv4 only.
//
// Each network is a bridge in one namespace. Each router, balancer and port is a
// namespace with a cable to its bridge, so networks may share a CIDR. The lab's
// own namespace stands for the Internet, and has cables to public networks only.
//
// Within Slipway it may import the local provider's engine only.
package dataplane

import (
	"net/netip"
	"time"
)

// World is everything that should exist. IDs are fit to be file names.
type World struct {
	Networks  []Network
	Routers   []Router
	Balancers []Balancer
	Machines  []Machine
	// Volumes keep their data for as long as they are listed.
	Volumes []Volume
	// Groups are the security groups by ID.
	Groups map[string]Group
}

// Network is a switch.
type Network struct {
	ID  string
	MTU int
	// Internet holds the addresses that the lab's own namespace has on a public network.
	Internet []netip.Prefix
}

// Link is a connection to a network.
type Link struct {
	Network string
	// MAC is random if empty.
	MAC string
	// Addresses have the length of their subnets. The first is the source of new connections.
	Addresses []netip.Prefix
	// Gateway, if valid, is the default route. The first link with one wins.
	Gateway netip.Addr
	Routes  []Route
}

// Route leads to a range through a neighbour on a link, whatever the link's own addresses.
type Route struct {
	To  netip.Prefix
	Via netip.Addr
}

// Router joins networks, and translates addresses between them and a public one.
type Router struct {
	ID     string
	Inside []Link
	// Outside has no Network if the router has no way out.
	Outside Link
	// SourceNAT lets addresses without a floating IP out.
	SourceNAT   bool
	FloatingIPs []FloatingIP
	// NATGateways let out only the addresses of their subnets.
	NATGateways []NATGateway
}

// NATGateway is the public address from which a subnet reaches the Internet.
type NATGateway struct {
	Subnet netip.Prefix
	Public netip.Addr
}

// FloatingIP is a public address that stands for a private one, in both directions.
type FloatingIP struct {
	Public, Private netip.Addr
}

// Machine is a server. Its host name, user data, keys, name servers, files and environment count at its first boot only.
type Machine struct {
	ID, Hostname string
	// Aliases are further words, such as a floating IP, by which Power and Exec find it.
	Aliases     []string
	UserData    []byte
	PublicKeys  []string
	NameServers []netip.Addr
	// Files are further ones on its disk, by their absolute paths.
	Files map[string]string
	// Environment, as NAME=VALUE without spaces, is given to every unit, login and Exec.
	Environment []string
	Ports       []Port
	Disks       []Disk
	Off         bool
	// Restarts restarts the machine whenever it changes.
	Restarts int
}

// Port is a machine's link, with its firewall.
type Port struct {
	Link
	// Open turns off the security groups and the checks of source addresses.
	Open   bool
	Groups []string
	// AllowedPairs are further sources that the machine may send from.
	AllowedPairs []AddressPair
}

// AddressPair is a source of packets.
type AddressPair struct {
	MAC    string
	Prefix netip.Prefix
}

// Volume is a disk that outlives machines.
type Volume struct {
	ID    string
	Bytes int64
}

// Disk is a volume as a machine has it.
type Disk struct {
	Volume string
	// Name is its name in /dev/disk/by-id.
	Name string
}

// Group is a security group.
type Group struct {
	Rules []Rule
	// Members are the addresses that a rule means when it names the group as its remote.
	Members []netip.Prefix
}

// Rule allows the connections that match all of its fields. A zero field matches any.
type Rule struct {
	Egress bool
	// Protocol is an IP protocol's name or number.
	Protocol string
	// FirstPort and LastPort bound the destination port.
	FirstPort, LastPort int
	ICMPType, ICMPCode  *int
	RemotePrefix        netip.Prefix
	RemoteGroup         string
}

// Balancer is a load balancer.
type Balancer struct {
	ID string
	// Link holds Address. Members see the link's first address.
	Link Link
	// Inside, if it has a Network, is a second link, on which the balancer reaches members.
	Inside    Link
	Address   netip.Addr
	Listeners []Listener
}

// Listener hands connections to its members in turn.
type Listener struct {
	UDP  bool
	Port uint16
	// Allowed are the clients. If it is empty, all are.
	Allowed []netip.Prefix
	Members []Member
	// Monitor is nil if dead members get their turn too.
	Monitor *Monitor
	// Idle, unless zero, ends a TCP connection that has carried nothing for so long.
	Idle time.Duration
}

// Member is where a listener's connections go, and where its monitor checks.
type Member struct {
	Address, Check netip.AddrPort
}

// Monitor checks members. Without a Scheme, it just connects.
type Monitor struct {
	Timeout time.Duration
	// Scheme is http or https, for a GET of Path that must give one of the Statuses.
	Scheme, Path string
	Statuses     []int
}
