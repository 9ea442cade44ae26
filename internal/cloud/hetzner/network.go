package hetzner

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"

	"github.com/slipway/slipway/internal/plan"
)

// The fields of a network.
const (
	networkRange   = "range"
	networkZone    = "network zone"
	networkSubnet  = "subnet"
	networkVSwitch = "vSwitch subnet"
	// networkVSwitchID is 0 without a vSwitch.
	networkVSwitchID = "vSwitch"
)

const (
	ownNetwork, noNetwork = "private", "none"
	subnetOfVSwitch       = "vswitch"
	// vSwitchZone is where dedicated servers are.
	vSwitchZone = "eu-central"
)

// privateNetwork is the cluster's own, or the one that it shares. It is zero if the cluster has none.
type privateNetwork struct {
	// id is a string or a Ref, and mark tells the network from any other on a server's label.
	id   any
	mark string
	// current is its ID, unless it is yet to be created.
	current string
	// whole is its range, subnet that of its servers, and vSwitch that of the dedicated ones, if there is one.
	whole, subnet, vSwitch netip.Prefix
	// routed says that it has a route to the Internet.
	routed bool
}

func (n privateNetwork) exists() bool { return n.id != nil }

func (d *design) addNetwork() {
	d.network.mark = noNetwork
	zone, vSwitchID := d.networkZone(), d.spec.CloudConfig.Hetzner.VSwitch.ID
	if vSwitchID != 0 && zone != vSwitchZone && zone != "" {
		d.failf("spec.cloudConfig.hetzner.vSwitch: a vSwitch joins only a network in %s, and the cluster is in %s; remove it", vSwitchZone, zone)
	}
	switch {
	case d.facts.Network != nil:
		d.shareNetwork(*d.facts.Network, zone, vSwitchID)
	case d.spec.NetworkCIDR != "":
		n := privateNetwork{mark: ownNetwork, whole: netip.MustParsePrefix(d.spec.NetworkCIDR)}
		n.subnet, n.vSwitch = d.spec.HetznerSubnets()
		fields := plan.Fields{networkRange: n.whole.String(), networkZone: zone, networkSubnet: n.subnet.String(), networkVSwitch: n.vSwitch.String(), networkVSwitchID: vSwitchID}
		if vSwitchID == 0 {
			n.vSwitch, fields[networkVSwitch] = netip.Prefix{}, ""
		}
		if o, exists := d.existing(kindNetwork, ownNetwork); exists {
			if n.current, n.routed = o.ID, leadsOut(bodyOf[schema.Network](o)); o.Fields.String(networkZone) == "" {
				o.Fields[networkZone] = zone // It has lost its subnets, and with them its zone.
			}
		}
		n.id = d.add(plan.Resource{Key: plan.Key{Kind: kindNetwork, Name: ownNetwork}, Fields: fields})
		d.network = n
	}
	for _, o := range d.all(kindServer) {
		if was := bodyOf[schema.Server](o).Labels[labelNetwork]; was != "" && was != d.network.mark {
			d.failf("spec.networkCIDR and spec.networkID: a cluster's servers cannot move into a private network, out of one or to another; put the old values back, or build a new cluster")
		}
	}
}

// networkZone checks the locations, and returns the network zone of the first.
func (d *design) networkZone() (zone string) {
	var first string
	for _, place := range d.places {
		switch location, known := d.location(place.Zone); {
		case !known:
			var names []string
			for _, l := range d.facts.Locations {
				names = append(names, l.Name)
			}
			d.failf("%s: Hetzner has no location %q; choose among %s", settingOf(place.Group, "subnets"), place.Zone, strings.Join(names, ", "))
		case zone == "":
			first, zone = place.Zone, location.NetworkZone
		case zone != location.NetworkZone && d.spec.HasNetwork():
			d.failf("%s: a private network lies in one network zone, and %s is in %s while %s is in %s; keep to one, or use neither networkCIDR nor networkID",
				settingOf(place.Group, "subnets"), place.Zone, location.NetworkZone, first, zone)
		}
	}
	return zone
}

func leadsOut(n schema.Network) bool {
	return slices.ContainsFunc(n.Routes, func(r schema.NetworkRoute) bool { return r.Destination == "0.0.0.0/0" })
}

// shareNetwork checks a network of the user's, which Slipway does not change.
func (d *design) shareNetwork(shared schema.Network, zone string, vSwitchID int) {
	n := privateNetwork{id: idOf(networks, shared.ID), current: idOf(networks, shared.ID), mark: fmt.Sprint(shared.ID), routed: leadsOut(shared)}
	n.whole, _ = netip.ParsePrefix(shared.IPRange) // Hetzner has checked these ranges.
	for _, subnet := range shared.Subnets {
		prefix, _ := netip.ParsePrefix(subnet.IPRange)
		switch {
		case subnet.Type == subnetOfVSwitch && subnet.VSwitchID == int64(vSwitchID):
			n.vSwitch = prefix
		case subnet.Type != subnetOfVSwitch && subnet.NetworkZone == zone && !n.subnet.IsValid():
			n.subnet = prefix
		}
	}
	if !n.subnet.IsValid() && zone != "" {
		d.failf("spec.networkID: network %s has no subnet in %s; add one with `hcloud network add-subnet %d --type cloud --network-zone %[2]s`", shared.Name, zone, shared.ID)
	}
	if vSwitchID != 0 && !n.vSwitch.IsValid() {
		d.failf("spec.networkID: network %s is not joined to vSwitch %d, and Slipway changes no network of yours; run `hcloud network add-subnet %d --type vswitch --vswitch-id %[2]d --network-zone %[4]s --ip-range RANGE`",
			shared.Name, vSwitchID, shared.ID, vSwitchZone)
	}
	if err := d.spec.CheckSubnetRange(n.whole); err != nil {
		d.failf("spec.networkID: %v", err)
	}
	d.network = n
}

func (c *cluster) networkKind() plan.Kind {
	all := collection[schema.Network]{c, kindNetwork, networks, func(n schema.Network, o *plan.Object) {
		o.Fields[networkRange] = n.IPRange
		whole, _ := netip.ParsePrefix(n.IPRange)
		for _, subnet := range n.Subnets {
			o.Fields[networkZone] = subnet.NetworkZone
			if prefix, _ := netip.ParsePrefix(subnet.IPRange); subnet.Type == subnetOfVSwitch {
				o.Fields[networkVSwitch], o.Fields[networkVSwitchID] = subnet.IPRange, int(subnet.VSwitchID)
			} else if prefix.Addr() == whole.Addr() {
				o.Fields[networkSubnet] = subnet.IPRange
			}
		}
	}}
	subnetsOf := func(f plan.Fields) []schema.NetworkSubnet {
		subnets := []schema.NetworkSubnet{{Type: "cloud", IPRange: f.String(networkSubnet), NetworkZone: f.String(networkZone)}}
		if id := f.Int(networkVSwitchID); id != 0 {
			subnets = append(subnets, schema.NetworkSubnet{Type: subnetOfVSwitch, IPRange: f.String(networkVSwitch), NetworkZone: f.String(networkZone), VSwitchID: int64(id)})
		}
		return subnets
	}
	return all.asKind(plan.Kind{
		Fixed: []string{networkRange, networkZone}, OnFixed: plan.Refuse,
		Create: func(ctx context.Context, r plan.Resource) (plan.Object, error) {
			return all.create(ctx, r, document{"ip_range": r.Fields.String(networkRange), "subnets": subnetsOf(r.Fields)})
		},
	}, func(ctx context.Context, o plan.Object, r plan.Resource, _ []string) error {
		want, have := subnetsOf(r.Fields), subnetsOf(o.Fields)
		if len(have) > 1 && !slices.Contains(want, have[1]) {
			if err := all.act(ctx, o, "delete_subnet", document{"ip_range": have[1].IPRange}); err != nil {
				return err
			}
		}
		for _, subnet := range want {
			if slices.Contains(have, subnet) {
				continue
			}
			if err := all.act(ctx, o, "add_subnet", subnet); err != nil {
				return err
			}
		}
		return nil
	})
}
