package openstack

import (
	"context"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/slipway/slipway/internal/cloud/openstack/rest"
	"github.com/slipway/slipway/internal/cloud/placement"
	"github.com/slipway/slipway/internal/plan"
	"github.com/slipway/slipway/internal/spec"
)

const (
	portNetwork      = "network"
	portSubnet       = "subnet"
	portGroups       = "security groups"
	portAddressPairs = "allowed address pairs"
	// portFormerAddress is an input.
	portFormerAddress = "former address"

	attrDevice = "device"
	attrMAC    = "MAC"
)

type serverPort struct {
	ID          string
	Description string
	NetworkID   string `json:"network_id"`
	DeviceID    string `json:"device_id"`
	MAC         string `json:"mac_address"`
	FixedIPs    []struct {
		SubnetID string `json:"subnet_id"`
		Address  string `json:"ip_address"`
	} `json:"fixed_ips"`
	SecurityGroups []string          `json:"security_groups"`
	AddressPairs   []portAddressPair `json:"allowed_address_pairs"`
	Created        cloudTime         `json:"created_at"`
}

type portAddressPair struct {
	Address string `json:"ip_address"`
	MAC     string `json:"mac_address,omitempty"`
}

// text leaves out the port's own MAC, which Neutron fills in where none is given.
func (p portAddressPair) text(ownMAC string) string {
	if p.MAC == "" || p.MAC == ownMAC {
		return p.Address
	}
	return p.Address + "," + p.MAC
}

// cloudTime is a time in UTC, which some services give without saying so.
type cloudTime struct{ time.Time }

// UnmarshalJSON takes what is no time for none.
func (t *cloudTime) UnmarshalJSON(text []byte) error {
	t.Time, _ = time.Parse("2006-01-02T15:04:05.999999", strings.Trim(string(text), `"Z`))
	return nil
}

func (p serverPort) object(place string) plan.Object {
	pairs := []string{}
	for _, pair := range p.AddressPairs {
		pairs = append(pairs, pair.text(p.MAC))
	}
	o := plan.Object{
		Key: plan.Key{Kind: kindPort, Name: place}, ID: p.ID, InUse: p.DeviceID != "", Created: p.Created.Time,
		Fields: plan.Fields{portNetwork: p.NetworkID, portGroups: p.SecurityGroups, portAddressPairs: pairs},
		Attrs:  map[string]string{attrDevice: p.DeviceID, attrMAC: p.MAC},
	}
	// Neutron adds an address of its own accord in each subnet with SLAAC.
	for _, ip := range p.FixedIPs {
		if o.Attrs[attrAddress] == "" && !strings.Contains(ip.Address, ":") {
			o.Fields[portSubnet], o.Attrs[attrSubnet], o.Attrs[attrAddress] = ip.SubnetID, ip.SubnetID, ip.Address
		}
	}
	return o
}

func (d *design) addPort(place placement.Place) {
	existing, exists := d.existing(kindPort, place.Name)
	if network := d.network.shared; !exists && network.PortSecurity != nil && !*network.PortSecurity {
		d.fail(fmt.Errorf("network %s has port security turned off, so no security group could guard the servers;"+
			" choose another, or have its owner run `openstack network set --enable-port-security %s`", network.Name, network.ID))
	}
	pairs := []string{}
	for _, pair := range place.Group.OpenStack().AddressPairs {
		d.checkAddressPair(place, pair.Address)
		pairs = append(pairs, portAddressPair(pair).text(existing.Attrs[attrMAC]))
	}
	if pods := d.Config.Cluster.Spec.PodCIDR; d.carriesPods() && place.Group.Spec.Role != spec.GroupBastion && !slices.Contains(pairs, pods) {
		pairs = append(pairs, pods)
	}
	groups := append([]any{}, d.securityGroups(place.Group.Spec.Role.Roles())...)
	for _, name := range place.Group.Spec.AdditionalSecurityGroups {
		groups = append(groups, d.additionalSecurityGroup(place.Group, name))
	}
	for _, group := range d.facts.Compute.SecurityGroups {
		if d.servesService(group) && slices.Contains(existing.Fields.Set(portGroups), group.ID) {
			groups = append(groups, group.ID)
		}
	}
	port := plan.Resource{Key: plan.Key{Kind: kindPort, Name: place.Name}, Fields: plan.Fields{
		portNetwork: d.networkID(), portSubnet: d.subnetID(place.Subnet.Name), portGroups: groups, portAddressPairs: pairs,
	}}
	if address := d.Addresses[place.Name]; address.IsValid() {
		port.Inputs = plan.Fields{portFormerAddress: address.String()}
	}
	d.add(port)
}

// servesService reports whether a cloud controller made the group, to let a load balancer reach the nodes.
func (d *design) servesService(group SecurityGroup) bool {
	return strings.HasPrefix(group.Name, "lb-sg-") || strings.HasPrefix(group.Description, rest.Mark(d.ClusterID, prefixService))
}

// checkAddressPair minds that Neutron counts a port's pairs as members of its security groups.
func (d *design) checkAddressPair(place placement.Place, address string) {
	pair, err := netip.ParsePrefix(address)
	if err != nil || pair.IsSingleIP() {
		return
	}
	const effect = "%s: Neutron treats all of %s as servers of the cluster, and opens their ports to it"
	setting := settingOf(place.Group, "allowedAddressPair")
	if pair.Bits() == 0 {
		d.fail(fmt.Errorf(effect+"; give only the range that the servers need", setting, pair))
		return
	}
	s := d.Config.Cluster.Spec
	ranges := spec.AccessRanges([]string{s.NetworkCIDR, s.PodCIDR, s.ServiceClusterIPRange})
	for _, subnet := range d.network.subnets {
		ranges = append(ranges, subnet.CIDR)
	}
	if !slices.ContainsFunc(ranges, func(own netip.Prefix) bool { return own.Bits() <= pair.Bits() && own.Contains(pair.Addr()) }) {
		d.warn(effect+"; it lies outside the cluster's own ranges", setting, pair)
	}
}

func (c *cluster) portKind() plan.Kind {
	return plan.Kind{
		Name: kindPort, List: c.listServerPorts, Create: c.createServerPort, Update: c.updateServerPort, Delete: c.deleteServerPort,
		Fixed: []string{portNetwork, portSubnet}, Uses: []string{kindSubnet, kindNetwork, kindSecurityGroup},
	}
}

func (c *cluster) listServerPorts(ctx context.Context) ([]plan.Object, error) {
	ports, err := rest.List[serverPort](ctx, c.neutron, "ports", "ports", c.ownProject())
	var objects []plan.Object
	for _, port := range ports {
		if place, ours := c.marked(port.Description); ours {
			objects = append(objects, port.object(place))
		}
	}
	return objects, err
}

func addressPairsOf(r plan.Resource) []portAddressPair {
	pairs := []portAddressPair{}
	for _, text := range r.Fields.Set(portAddressPairs) {
		address, mac, _ := strings.Cut(text, ",")
		pairs = append(pairs, portAddressPair{address, mac})
	}
	return pairs
}

func (c *cluster) createServerPort(ctx context.Context, r plan.Resource) (plan.Object, error) {
	if r.Fields.String(portSubnet) == "" {
		return plan.Object{}, errOvertaken
	}
	create := func(address string) (plan.Object, error) {
		port := document{
			"name": c.displayName(r.Name), "description": c.mark(r.Name),
			"network_id":      r.Fields.String(portNetwork),
			"fixed_ips":       []document{withoutEmpty(document{"subnet_id": r.Fields.String(portSubnet), "ip_address": address})},
			"security_groups": r.Fields.Set(portGroups),
		}
		// A Neutron without the extension refuses even an empty list.
		if pairs := addressPairsOf(r); len(pairs) > 0 {
			port["allowed_address_pairs"] = pairs
		}
		var reply struct{ Port serverPort }
		err := exchange(ctx, c.neutron, http.MethodPost, "ports", document{"port": port}, &reply)
		return reply.Port.object(r.Name), err
	}
	former := r.Inputs.String(portFormerAddress)
	o, err := create(former)
	if former == "" || !rest.RefusedAs(err, "IpAddressAlreadyAllocated", "IpAddressInUse", "InvalidIpForSubnet", "PolicyNotAuthorized") {
		return o, err
	}
	if o, err = create(""); err == nil {
		c.report.Warn("%s could not get its address %s again, and has %s", r.Name, former, o.Attrs[attrAddress])
	}
	return o, err
}

func (c *cluster) updateServerPort(ctx context.Context, o plan.Object, r plan.Resource, changed []string) (plan.Object, error) {
	port := document{}
	for _, field := range changed {
		if field == portGroups {
			port["security_groups"] = r.Fields.Set(portGroups)
		} else {
			port["allowed_address_pairs"] = addressPairsOf(r)
		}
	}
	var reply struct{ Port serverPort }
	err := exchange(ctx, c.neutron, http.MethodPut, "ports/"+o.ID, document{"port": port}, &reply)
	return reply.Port.object(o.Name), err
}

// deleteServerPort asks for the port's server first: Neutron would take the port from under it.
func (c *cluster) deleteServerPort(ctx context.Context, o plan.Object) error {
	if id := o.Attrs[attrDevice]; id != "" {
		if err := c.checkGone(ctx, id); err != nil {
			return err
		}
	}
	return rest.IgnoreGone(exchange(ctx, c.neutron, http.MethodDelete, "ports/"+o.ID, nil, nil))
}

// unbindPort frees a port that Nova has left bound to a server that is gone.
func (c *cluster) unbindPort(ctx context.Context, id string) error {
	var reply struct{ Port serverPort }
	if err := exchange(ctx, c.neutron, http.MethodGet, "ports/"+id, nil, &reply); err != nil || reply.Port.DeviceID == "" {
		return err
	}
	if err := c.checkGone(ctx, reply.Port.DeviceID); err != nil {
		return fmt.Errorf("its port %s: %w", id, err)
	}
	return exchange(ctx, c.neutron, http.MethodPut, "ports/"+id, document{"port": document{"device_id": "", "device_owner": ""}}, nil)
}
