package openstack

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/slipway/slipway/internal/cloud/openstack/rest"
	"github.com/slipway/slipway/internal/plan"
	"github.com/slipway/slipway/internal/spec"
)

// mainKey is the key of the cluster's one network and its one router.
const mainKey = "main"

const (
	settingRouter   = "spec.cloudConfig.openstack.router"
	settingBalancer = "spec.cloudConfig.openstack.loadbalancer"
)

type networkDesign struct {
	// shared is the existing network, if the cluster is in one.
	shared Network
	// external is the network of the way out, if there is one.
	external Network
	// subnets has the spec's by name. Only an existing one has an ID.
	subnets map[string]Subnet
	// routed says that the cluster's own subnets are joined to a router.
	routed bool
	// hasBastionPort says that a port asked for the bastions' security group.
	hasBastionPort bool
	// apiAddresses are what clients outside connect to, the preferred one first.
	apiAddresses []plan.Ref
}

func (d *design) openStackSpec() spec.OpenStack { return d.Config.Cluster.Spec.CloudConfig.OpenStack }

// networkID returns the network's ID, or a plan.Ref to it.
func (d *design) networkID() any {
	if d.isInSharedNetwork() {
		return d.network.shared.ID
	}
	return ref(kindNetwork, mainKey)
}

func (d *design) isInSharedNetwork() bool {
	s := d.Config.Cluster.Spec
	return s.NetworkID != "" || slices.ContainsFunc(s.Subnets, func(s spec.Subnet) bool { return s.ID != "" })
}

// subnetID returns the ID of one of the spec's subnets, or a plan.Ref to it.
func (d *design) subnetID(name string) any {
	if id := d.network.subnets[name].ID; id != "" {
		return id
	}
	return ref(kindSubnet, name)
}

// wayOut returns what a server in the subnet needs before it boots.
func (d *design) wayOut(subnet string) []plan.Key {
	if known, ok := d.network.subnets[subnet]; !ok || known.ID != "" || !d.network.routed {
		return nil
	}
	return []plan.Key{{Kind: kindInterface, Name: subnet}}
}

// addNetwork adds what the places' ports are built on.
func (d *design) addNetwork() {
	d.needExtension("standard-attr-description", "Slipway needs to mark what it owns")
	d.needExtension("security-group", "Slipway needs to guard the servers")
	settings := d.openStackSpec()
	if name := settings.ExternalNetwork(); name != "" {
		d.network.external = choose(d, settingRouter+".externalNetwork", "external network", name, d.externalNetworks())
	}
	if d.isInSharedNetwork() {
		d.network.shared = d.findSharedNetwork()
		d.warnUnused("spec.cloudConfig.openstack.network.availabilityZoneHints", len(settings.Network.AvailabilityZoneHints) > 0, "the network exists already")
	} else {
		hints := settings.Network.AvailabilityZoneHints
		if len(hints) > 0 {
			d.needExtension("network_availability_zone", "spec.cloudConfig.openstack.network.availabilityZoneHints needs")
		}
		d.add(plan.Resource{Key: plan.Key{Kind: kindNetwork, Name: mainKey}, Fields: withZoneHints(plan.Fields{}, hints)})
	}

	d.network.subnets = map[string]Subnet{}
	var own, existing []string
	for _, subnet := range d.Config.Cluster.Spec.Subnets {
		if subnet.ID == "" {
			d.addSubnet(subnet)
			own = append(own, subnet.Name)
		} else {
			d.useSubnet(subnet)
			existing = append(existing, subnet.Name)
		}
	}
	d.warnUnused(settingRouter+".dnsServers", len(own) == 0 && settings.Router.DNSServers != "", "Slipway does not change an existing subnet")

	leaving := d.keepLeavingSubnets()

	var router any
	switch {
	case len(existing) > 0:
		router = d.useRouter(existing, len(own) > 0)
	case settings.ExternalNetwork() != "" || len(own)+leaving > 1:
		router = d.addRouter()
	default:
		d.warn("the cluster's subnet has no router, as %s.externalNetwork is not set", settingRouter)
		return
	}
	d.network.routed = true
	for _, name := range own {
		d.add(plan.Resource{
			Key:    plan.Key{Kind: kindInterface, Name: name},
			Fields: plan.Fields{fieldRouter: router, fieldSubnet: ref(kindSubnet, name)},
			Inputs: plan.Fields{fieldNetwork: d.networkID(), attrGateway: plan.Ref{Key: plan.Key{Kind: kindSubnet, Name: name}, Attr: attrGateway}},
		})
	}
}

// keepLeavingSubnets keeps a subnet that the spec no longer has joined to the router, for
// as long as servers in it wait to be retired. It returns how many there are.
func (d *design) keepLeavingSubnets() (count int) {
	for _, joint := range d.owned(kindInterface) {
		if _, wanted := d.network.subnets[joint.Name]; !wanted && slices.ContainsFunc(d.owned(kindPort), func(port plan.Object) bool {
			_, occupied := d.occupant(port.Name)
			return occupied && port.Attrs[attrSubnet] == joint.Fields.String(fieldSubnet)
		}) {
			d.keep(kindInterface, joint.Name)
			d.keep(kindSubnet, joint.Name)
			count++
		}
	}
	return count
}

func (d *design) warnUnused(setting string, isSet bool, reason string) {
	if isSet {
		d.warn("%s has no effect: %s", setting, reason)
	}
}

// withZoneHints leaves the field out where there are none, as a cloud may have default hints.
func withZoneHints(fields plan.Fields, hints []string) plan.Fields {
	if len(hints) > 0 {
		fields[fieldZoneHints] = hints
	}
	return fields
}

// findSharedNetwork returns the network that the spec names, or else the one of its existing subnets.
func (d *design) findSharedNetwork() Network {
	s := d.Config.Cluster.Spec
	wanted := s.NetworkID
	for _, subnet := range s.Subnets {
		if subnet.ID != "" {
			wanted = cmp.Or(wanted, d.subnetByID(subnet.ID).NetworkID)
		}
	}
	if wanted == "" {
		d.fail(errors.New("spec.subnets: this project sees no subnet with any of these IDs; see `openstack subnet list`, or name the network in spec.networkID"))
		return Network{}
	}
	return choose(d, "spec.networkID", "network", wanted, d.facts.Network.Networks)
}

func (d *design) addSubnet(subnet spec.Subnet) {
	cidr, err := netip.ParsePrefix(subnet.CIDR)
	if err != nil {
		d.fail(fmt.Errorf("subnet %s has neither a range nor an ID; give it a cidr in spec.subnets, or set spec.networkCIDR", subnet.Name))
	}
	d.network.subnets[subnet.Name] = Subnet{Name: subnet.Name, CIDR: cidr}
	shared := d.network.shared
	if _, built := d.existing(kindSubnet, subnet.Name); !built && shared.ID != "" {
		for _, other := range d.facts.Network.Subnets {
			if other.NetworkID == shared.ID && other.CIDR.Overlaps(cidr) {
				d.fail(fmt.Errorf("subnet %s: %s overlaps subnet %s (%s) of network %s; choose a free range, or use that subnet by its ID %s",
					subnet.Name, cidr, other.Name, other.CIDR, shared.Name, other.ID))
			}
		}
		if shared.ProjectID != d.facts.ProjectID {
			d.warn("network %s is another project's, so Neutron may refuse to add subnets to it; if so, name existing ones by ID", shared.Name)
		}
	}
	d.add(plan.Resource{Key: plan.Key{Kind: kindSubnet, Name: subnet.Name}, Fields: plan.Fields{
		fieldNetwork: d.networkID(),
		fieldRange:   cidr.Masked().String(),
		// As text, since their order matters.
		fieldNameservers: strings.Join(d.openStackSpec().Router.Nameservers(), ","),
	}})
}

func (d *design) useSubnet(wanted spec.Subnet) {
	setting := "spec.subnets[" + wanted.Name + "].id"
	found := d.findSubnet(setting, wanted.ID, d.network.shared)
	isOwn := slices.ContainsFunc(d.facts.Objects, func(o plan.Object) bool { return o.Kind == kindSubnet && o.ID == found.ID })
	switch {
	case found.ID == "":
		found.ID = wanted.ID
	case isOwn:
		d.fail(fmt.Errorf("%s: that subnet is the cluster's own; take the ID out, and keep its cidr %s", setting, found.CIDR))
	case !found.CIDR.Addr().Is4():
		d.fail(fmt.Errorf("%s: subnet %s is not an IPv4 subnet that this project can see", setting, cmp.Or(found.Name, found.ID)))
	case wanted.CIDR != "" && wanted.CIDR != found.CIDR.String():
		d.fail(fmt.Errorf("%s: subnet %s is %s, and the spec says %s; correct the cidr, or leave it out", setting, found.Name, found.CIDR, wanted.CIDR))
	case !found.DHCP && !d.openStackSpec().Metadata.ConfigDrive:
		d.warn("subnet %s has no DHCP; unless the cloud forces a config drive, set spec.cloudConfig.openstack.metadata.configDrive", found.Name)
	}
	if err := d.Config.Cluster.Spec.CheckSubnetRange(found.CIDR); err != nil {
		d.fail(fmt.Errorf("%s: %w", setting, err))
	}
	d.network.subnets[wanted.Name] = found
}

func (d *design) addRouter() plan.Ref {
	settings := d.openStackSpec().Router
	d.needExtension("router", "a cluster in subnets of its own needs; use an existing subnet instead")
	if len(settings.AvailabilityZoneHints) > 0 {
		d.needExtension("router_availability_zone", settingRouter+".availabilityZoneHints needs")
	}
	fields := withZoneHints(plan.Fields{fieldExternalNetwork: d.network.external.ID}, settings.AvailabilityZoneHints)
	if subnet := d.findSubnet(settingRouter+".externalSubnet", settings.ExternalSubnet, d.network.external); subnet.ID != "" {
		fields[fieldExternalSubnet] = subnet.ID
	}
	d.add(plan.Resource{Key: plan.Key{Kind: kindRouter, Name: mainKey}, Fields: fields})
	return ref(kindRouter, mainKey)
}

// useRouter returns the ID of the router of the existing subnets. New subnets join that
// one, since they could not reach the others through a router of their own.
func (d *design) useRouter(existing []string, mustJoin bool) string {
	settings := d.openStackSpec().Router
	const reason = "Slipway does not change the router of an existing subnet"
	d.warnUnused(settingRouter+".externalSubnet", settings.ExternalSubnet != "", reason)
	d.warnUnused(settingRouter+".availabilityZoneHints", len(settings.AvailabilityZoneHints) > 0, reason)
	var first Router
	for _, name := range existing {
		subnet := d.network.subnets[name]
		router, found := d.facts.Network.Routers[subnet.ID]
		switch {
		case !subnet.CIDR.IsValid():
			return ""
		case !found && subnet.ProjectID == d.facts.ProjectID:
			d.warn("subnet %s has no router, so its servers may have no way out", subnet.Name)
		case router.Seen && router.ExternalNetworkID == "":
			d.warn("router %s has no gateway, so the servers in subnet %s may have no way out", router.Name, subnet.Name)
		}
		if first = cmp.Or(first, router); found && router.ID != first.ID {
			d.warn("the subnets have different routers, %s and %s; the cluster works only if these pass traffic to each other", first.Name, router.Name)
		}
	}
	if mustJoin && !first.Seen {
		d.fail(errors.New("spec.subnets: new subnets have to join the router of the existing ones, and this project has no such router; give every subnet an ID"))
	}
	return first.ID
}

// checkWayIn fails the design if Neutron would refuse a floating IP from that network for the subnet.
func (d *design) checkWayIn(subnetName string, from Network) {
	subnet := d.network.subnets[subnetName]
	router, found := d.facts.Network.Routers[subnet.ID]
	switch {
	case from.ID == "" || !subnet.CIDR.IsValid():
	case subnet.ID == "" && !slices.ContainsFunc(d.Config.Cluster.Spec.Subnets, func(s spec.Subnet) bool { return s.ID != "" }):
		if from.ID != d.network.external.ID && (d.network.external.ID != "" || d.openStackSpec().ExternalNetwork() == "") {
			d.fail(fmt.Errorf("a floating IP from network %s needs a router with its gateway there; set %s.externalNetwork to that network", from.Name, settingRouter))
		}
	case subnet.ID != "" && !found && subnet.ProjectID == d.facts.ProjectID:
		d.fail(fmt.Errorf("subnet %s has no router, so a floating IP cannot reach it; join it to one that has a gateway on %s: `openstack router add subnet ROUTER %s`",
			subnet.Name, from.Name, subnet.ID))
	case router.Seen && router.ExternalNetworkID != from.ID:
		d.fail(fmt.Errorf("router %s of subnet %s has no gateway on %s, so a floating IP from there cannot reach it; name the router's network in %s.externalNetwork, or give the router that gateway",
			router.Name, subnet.Name, from.Name, settingRouter))
	}
}

// checkReachable refuses a new network without a way in, as Slipway could not log in to its servers.
func (d *design) checkReachable() error {
	if d.isInSharedNetwork() || d.openStackSpec().ExternalNetwork() != "" {
		return nil
	}
	return fmt.Errorf("nothing could reach a new network that has no external network; set %s.externalNetwork (--os-ext-net); %s",
		settingRouter, d.offerExternalNetworks())
}

func (d *design) offerExternalNetworks() string {
	var names []string
	for _, network := range d.externalNetworks() {
		names = append(names, cmp.Or(network.Name, network.ID))
	}
	return rest.Offer("", names)
}
