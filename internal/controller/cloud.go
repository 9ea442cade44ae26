// Package controller is what the cloud controller does alike on every cloud. It runs
// k8s.io/cloud-provider's loops for Nodes, Services and routes over a Cloud, and adds what they
// lack: care before a Node is deleted, repair of drift, Events, and credentials that change.
//
// Within Slipway it may import nodeapi, spec/source, version and wait.
package controller

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	cloudprovider "k8s.io/cloud-provider"
)

// Provider is a kind of cloud.
type Provider struct {
	// Names are its values of --cloud-provider.
	Names []string
	// Read contacts nobody. Equal settings give configs that are deeply equal.
	Read func(Source) (Config, error)
}

// Config is a provider's settings.
type Config interface {
	// Open contacts nobody.
	Open(Cluster) Cloud
	// Check tests each setting against the cloud. It changes nothing.
	Check(context.Context, Cluster) []Finding
}

// Cluster is what a cloud knows of the cluster that it serves.
type Cluster struct {
	// ID marks all that the controller makes. Name is only a part of names.
	ID, Name string
	// Managed says that Slipway built the cluster, and so told each kubelet its server.
	Managed bool
	// Meter counts the requests to one of the cloud's services.
	Meter func(service string, transport http.RoundTripper) http.RoundTripper
	Turns Turns
	// Wants reports whether the Service with this UID still wants a load balancer.
	Wants func(types.UID) bool
	// Nodes returns all, which must not be changed.
	Nodes func() []*v1.Node
}

// Cloud is safe for concurrent use. No two calls for one Service overlap.
type Cloud interface {
	// Server returns a Node's, or ErrForeign, ErrExcluded, ErrUnseen, an *Absent, or the reason why that is not known.
	Server(context.Context, *v1.Node, Freshness) (Server, error)
	// EnsureBalancer makes the cloud match the Service. It can be interrupted anywhere, and repeated.
	EnsureBalancer(context.Context, *Request) (*v1.LoadBalancerStatus, error)
	// DeleteBalancer removes whatever the Service has, if anything.
	DeleteBalancer(context.Context, *Request) error
	// Balancers names those that have the cluster's ID, by the UIDs of their Services.
	Balancers(context.Context, *View) (map[types.UID]string, error)
	// Routes is nil if the settings ask for none.
	Routes() cloudprovider.Routes
}

// Freshness is how new an answer must be.
type Freshness int

const (
	// Routine allows a list of some minutes' age.
	Routine Freshness = iota
	// Recent allows the newest list that the cloud's limits permit.
	Recent
	// Exact asks for the one server, where the cloud's limits permit that.
	Exact
)

// Server is what a cloud says of a Node's machine.
type Server struct {
	// Source is the API that lists it.
	Source             string
	ProviderID         string
	Type, Region, Zone string
	Addresses          []v1.NodeAddress
	// Others are further addresses that its kubelet may have been given. With AnyAddress, it may have been given any.
	Others     []string
	AnyAddress bool
	Labels     map[string]string
	Off        bool
	// Remark is told to the user while the Node is not Ready.
	Remark string
}

// Nodes that the controller leaves alone.
var (
	ErrForeign  = errors.New("the node is another provider's")
	ErrExcluded = errors.New("the node is excluded")
	// ErrUnseen is for a server of an API to which the controller has no login.
	ErrUnseen = errors.New("the controller has no login")
)

// Absent is a working API's word that it has no such server.
type Absent struct {
	Source, Server string
	// AsOf is when the request for that answer began.
	AsOf time.Time
}

func (a *Absent) Error() string { return fmt.Sprintf("%s has no server %s", a.Source, a.Server) }

// NodeAddress returns the Node's first address of a type and family, or "".
func NodeAddress(node *v1.Node, kind v1.NodeAddressType, family v1.IPFamily) string {
	for _, a := range node.Status.Addresses {
		if a.Type == kind && FamilyOf(a.Address) == family {
			return a.Address
		}
	}
	return ""
}

// FamilyOf takes an address or a range.
func FamilyOf(address string) v1.IPFamily {
	if strings.Contains(address, ":") {
		return v1.IPv6Protocol
	}
	return v1.IPv4Protocol
}
