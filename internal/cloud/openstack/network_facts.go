package openstack

import (
	"context"
	"fmt"
	"net/netip"
	"net/url"
	"slices"

	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/layer3/routers"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/ports"
	"golang.org/x/sync/errgroup"

	"github.com/slipway/slipway/internal/cloud/openstack/auth"
	"github.com/slipway/slipway/internal/cloud/openstack/rest"
	"github.com/slipway/slipway/internal/spec"
)

// NetworkFacts are what a survey learns of Neutron, Octavia and Designate.
type NetworkFacts struct {
	// Extensions are the aliases of Neutron's.
	Extensions []string
	// Networks and Subnets are all that the project sees.
	Networks []Network
	Subnets  []Subnet
	// Routers has the router of each subnet, by the subnet's ID, as far as the project
	// sees it. It is looked up only for a cluster in existing subnets.
	Routers map[string]Router
	// Octavia and Designate are nil if the cloud lacks them, or the spec needs none.
	Octavia   *Octavia
	Designate *Designate
	// Unlisted says why a service that the spec does not need could not be listed.
	Unlisted map[auth.Service]error
}

// Network is one of Neutron's.
type Network struct {
	ID        string `json:"id"`
	Name      string `json:"name"`
	ProjectID string `json:"tenant_id"`
	External  bool   `json:"router:external"`
	// SubnetIDs includes those that the project cannot see, as is usual for an external network.
	SubnetIDs []string `json:"subnets"`
	// PortSecurity is nil in a Neutron without that extension.
	PortSecurity *bool `json:"port_security_enabled"`
}

// Subnet is one of Neutron's.
type Subnet struct {
	ID        string       `json:"id"`
	Name      string       `json:"name"`
	NetworkID string       `json:"network_id"`
	ProjectID string       `json:"tenant_id"`
	CIDR      netip.Prefix `json:"cidr"`
	DHCP      bool         `json:"enable_dhcp"`
}

// Router is one of Neutron's.
type Router struct {
	ID   string
	Name string
	// Seen is false for another project's, of which only the ID is known.
	Seen              bool
	ExternalNetworkID string
}

// interfaceOwners are the device owners of a router's port: plain, highly available, distributed.
var interfaceOwners = []string{"network:router_interface", "network:ha_router_replicated_interface", "network:router_interface_distributed"}

func (c *cluster) lookUpNetwork(ctx context.Context, facts *NetworkFacts) error {
	group, ctx := errgroup.WithContext(ctx)
	lookUp := func(what string, call func(context.Context) error) {
		group.Go(func() error { return c.retry(ctx, what, call) })
	}
	lookUp("Neutron's extensions", func(ctx context.Context) error {
		extensions, err := rest.List[struct{ Alias string }](ctx, c.neutron, "extensions", "extensions", nil)
		for _, extension := range extensions {
			facts.Extensions = append(facts.Extensions, extension.Alias)
		}
		return err
	})
	lookUp("the list of networks", func(ctx context.Context) (err error) {
		facts.Networks, err = rest.List[Network](ctx, c.neutron, "networks", "networks", nil)
		return err
	})
	lookUp("the list of subnets", func(ctx context.Context) (err error) {
		facts.Subnets, err = rest.List[Subnet](ctx, c.neutron, "subnets", "subnets", nil)
		return err
	})
	if slices.ContainsFunc(c.Config.Cluster.Spec.Subnets, func(s spec.Subnet) bool { return s.ID != "" }) {
		lookUp("the list of routers", func(ctx context.Context) (err error) {
			facts.Routers, err = c.lookUpRouters(ctx)
			return err
		})
	}
	if c.octavia != nil && c.wantsBalancer() {
		lookUp("Octavia's version and providers", func(ctx context.Context) (err error) {
			facts.Octavia, err = c.lookUpOctavia(ctx)
			return err
		})
	}
	if c.designate != nil && c.wantsRecords() {
		lookUp("the list of DNS zones", func(ctx context.Context) (err error) {
			facts.Designate, err = c.lookUpDesignate(ctx)
			return err
		})
	}
	return group.Wait()
}

func (c *cluster) lookUpRouters(ctx context.Context) (map[string]Router, error) {
	interfaces, err := rest.List[ports.Port](ctx, c.neutron, "ports", "ports", url.Values{"device_owner": interfaceOwners})
	if err != nil {
		return nil, err
	}
	visible, err := listIfOffered[routers.Router](ctx, c, "routers", nil)
	if err != nil {
		return nil, err
	}
	bySubnet := map[string]Router{}
	for _, port := range interfaces {
		router := Router{ID: port.DeviceID, Name: port.DeviceID}
		if i := slices.IndexFunc(visible, func(r routers.Router) bool { return r.ID == port.DeviceID }); i >= 0 {
			router = Router{ID: port.DeviceID, Name: visible[i].Name, Seen: true, ExternalNetworkID: visible[i].GatewayInfo.NetworkID}
		}
		for _, ip := range port.FixedIPs {
			// Of two routers on one subnet, the one with a way out counts.
			if slices.Contains(interfaceOwners, port.DeviceOwner) && bySubnet[ip.SubnetID].ExternalNetworkID == "" {
				bySubnet[ip.SubnetID] = router
			}
		}
	}
	return bySubnet, nil
}

// listIfOffered lists routers or floating IPs, which a Neutron with only provider networks lacks.
func listIfOffered[T any](ctx context.Context, c *cluster, collection string, query url.Values) ([]T, error) {
	items, err := rest.List[T](ctx, c.neutron, collection, collection, query)
	if !rest.IsGone(err) {
		return items, err
	}
	extensions, extensionsErr := rest.List[struct{ Alias string }](ctx, c.neutron, "extensions", "extensions", nil)
	if extensionsErr != nil || slices.Contains(extensions, struct{ Alias string }{"router"}) {
		return nil, err
	}
	return nil, nil
}

func (n Network) named() Named { return Named{ID: n.ID, Name: n.Name} }
func (s Subnet) named() Named  { return Named{ID: s.ID, Name: s.Name} }

// choose is oneOf for a design: it returns the zero value after a fault.
func choose[T interface{ named() Named }](d *design, setting, what, wanted string, all []T) (none T) {
	found, err := oneOf(setting, what, wanted, all)
	if err != nil {
		d.fail(err)
		return none
	}
	return found
}

func (d *design) externalNetworks() []Network {
	return slices.DeleteFunc(slices.Clone(d.facts.Network.Networks), func(n Network) bool { return !n.External })
}

// findSubnet returns a subnet of the network, of which only the ID may be known. It is
// empty if none is wanted, and after a fault.
func (d *design) findSubnet(setting, wanted string, network Network) Subnet {
	if wanted == "" || network.ID == "" {
		return Subnet{}
	}
	var all []Subnet
	for _, id := range network.SubnetIDs {
		all = append(all, d.subnetByID(id))
	}
	return choose(d, setting, "subnet of network "+network.Name, wanted, all)
}

func (d *design) subnetByID(id string) Subnet {
	for _, subnet := range d.facts.Network.Subnets {
		if subnet.ID == id {
			return subnet
		}
	}
	return Subnet{ID: id}
}

// needExtension fails the design if Neutron lacks what a setting takes.
func (d *design) needExtension(alias, purpose string) {
	if !slices.Contains(d.facts.Network.Extensions, alias) {
		d.fail(fmt.Errorf("this cloud's Neutron lacks the extension %s, which %s", alias, purpose))
	}
}
