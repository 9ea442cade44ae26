// Package cloud is the contract between lifecycle and the providers below it. A
// provider yields servers, and knows nothing of Kubernetes.
//
// Within Slipway it may import machine, plan, pull and spec.
package cloud

import (
	"context"
	"errors"
	"net/netip"
	"time"

	"github.com/slipway/slipway/internal/machine"
	"github.com/slipway/slipway/internal/plan"
	"github.com/slipway/slipway/internal/spec"
)

// LoginUser is the account that user data makes for Slipway. It has sudo.
const LoginUser = "slipway"

// ErrNotBuilt says that the cloud has nothing yet of what was asked for.
var ErrNotBuilt = errors.New("it has not been built")

// Provider is one cloud, signed in as the operator.
type Provider interface {
	// Survey reads the cloud, and checks the spec against it. It writes nothing.
	Survey(context.Context, Request) (*Survey, error)
	// Build makes the survey's changes, and returns the cloud as it is afterwards. It
	// deletes no server, unless that one has failed or is a duplicate.
	Build(context.Context, *Survey, plan.Reporter) (*Survey, error)
	// Retire stops a server, releases its volumes, and deletes it. It can be repeated.
	// If the spec still has its place, the next Build fills that, with the same
	// name, address and etcd volume; if not, the next Build removes those too.
	Retire(context.Context, Request, Server, plan.Reporter) error
	// Remains lists what Destroy would delete and keep. It writes nothing, and works
	// even where the spec's image, flavors or networks are gone.
	Remains(context.Context, Request) (*Remains, error)
	// Destroy deletes all that the cluster owns, and returns what it deleted and kept.
	Destroy(context.Context, Request, plan.Reporter) (*Remains, error)
}

// Request is the cluster that a call is about.
type Request struct {
	ClusterID string
	Config    spec.Config
	// LoginKey is the public key of LoginUser, as a line of authorized_keys.
	LoginKey string
	// Surge is how many servers a group has beyond its size, while it is rolled.
	Surge map[string]int
	// Addresses are those that servers had before, by name. One whose address has to
	// be allocated again gets the same, if the cloud allows it.
	Addresses map[string]netip.Addr
	// Booted has the IDs of the servers that have finished a first boot. One of those that is off was stopped by someone.
	Booted map[string]bool
	// Joined are the existing machines that are members, whether the spec still lists them or not.
	Joined []Host
	// Mirror says that the software comes from a mirror, which may hold the images too.
	Mirror bool
	// Priced asks for Survey.Price.
	Priced bool
}

// Host is an existing machine that a group lists, with the addresses and facts that the cloud adds.
type Host struct {
	spec.Host
	Server machine.Server
}

// Survey is the cloud at one moment.
type Survey struct {
	Request Request
	// Changes are what Build would do.
	Changes []plan.Change
	// Servers are those that exist, and those that Build would create, sorted by name.
	Servers []Server
	// Hosts are the existing machines that the spec lists.
	Hosts []Host
	// Price is that of what Build would create. It is nil where the cloud does not say.
	Price *Price
	// API lists the addresses and names that the API server's certificate must have,
	// besides the servers' private addresses. Endpoint, as host:port, is the one for a
	// kubeconfig. They are complete only when there are no Changes.
	API      []string
	Endpoint string
	Warnings []string
	// Data is the provider's own.
	Data any
}

// Server is one machine of a cluster.
type Server struct {
	// Name is the node's name. A replacement has the name of the server before it.
	Name  string
	Group string
	// Roles are empty for a bastion.
	Roles []spec.Role
	// ID is empty for a server that is yet to be created.
	ID         string
	ProviderID string
	Region     string
	Zone       string
	Size       string
	// Arch is amd64 or arm64, or empty where the cloud does not say.
	Arch    string
	Created time.Time
	State   State
	// Fault is the cloud's word on a server that has failed.
	Fault string
	// Address is on the cluster's network. PublicAddress is not valid if it has none.
	Address       netip.Addr
	PublicAddress netip.Addr
	// Network is the range of the cluster's private network, where existing machines may need to know it.
	Network netip.Prefix
	// EtcdVolume holds the member's data, and outlives the server.
	EtcdVolume *Volume
	// Outdated says how the server differs from the spec in ways that only a new one can mend.
	Outdated []plan.Difference
	// Surplus says that the spec has no place for it. It waits to be drained and retired.
	Surplus bool
}

// IsBastion reports whether the server only passes SSH on.
func (s Server) IsBastion() bool { return len(s.Roles) == 0 }

// State is what a server is doing.
type State string

// The states.
const (
	Absent   State = "absent"
	Starting State = "starting"
	Running  State = "running"
	Stopped  State = "stopped"
	Failed   State = "failed"
	Ending   State = "ending"
)

// Volume is a disk that is attached to a server.
type Volume struct {
	ID string
	// Devices are the paths at which the server may show it, as glob patterns.
	Devices []string
}

// Remains are what a cluster has left in the cloud.
type Remains struct {
	Deleted []plan.Change
	Kept    []Kept
}

// KeptByTerraform is the Reason for keeping what Terraform owns.
const KeptByTerraform = "Terraform owns it; `terraform destroy` deletes it"

// Kept is something of a cluster's that its deletion leaves.
type Kept struct {
	Kind   string `json:"kind"`
	Name   string `json:"name"`
	ID     string `json:"id,omitempty"`
	Reason string `json:"reason"`
}
