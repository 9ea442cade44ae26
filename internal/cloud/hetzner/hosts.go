package hetzner

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/slipway/slipway/internal/cloud"
	"github.com/slipway/slipway/internal/cloud/hetzner/robot"
	"github.com/slipway/slipway/internal/cloud/placement"
	"github.com/slipway/slipway/internal/machine"
	"github.com/slipway/slipway/internal/spec"
)

func robotProviderID(number int) string { return "hrobot://" + strconv.Itoa(number) }

func optionalAddress(text string) netip.Addr {
	address, _ := netip.ParseAddr(text) // The zero value says that there is none.
	return address
}

func (d *design) joined(name string) (cloud.Host, bool) {
	i := slices.IndexFunc(d.Joined, func(h cloud.Host) bool { return h.Name == name })
	if i < 0 {
		return cloud.Host{}, false
	}
	return d.Joined[i], true
}

// describeHosts works out how each existing machine reaches the others.
func (d *design) describeHosts() {
	for _, listed := range d.Config.Hosts() {
		host := cloud.Host{Host: listed, Server: machine.Server{Existing: true, Group: listed.Group, Network: d.network.whole}}
		describe := d.describeForeign
		if listed.Robot != "" {
			describe = d.describeDedicated
		}
		if err := describe(&host); err != nil {
			d.failf("host %s: %v", host.Name, err)
			continue
		}
		if was, joined := d.joined(host.Name); joined && !sameWay(was.Server, host.Server) {
			d.failf("host %s is a member, and the spec would make it another machine, or change how it reaches the others; "+
				"put its settings back, remove it from its group and update the cluster, then list it again", host.Name)
		}
		if _, taken := d.existing(kindServer, host.Name); taken {
			d.failf("host %s: a server of the cluster has that name; choose another", host.Name)
		}
		for _, other := range d.hosts {
			if id := host.Server.ProviderID; id != "" && id == other.Server.ProviderID {
				d.failf("hosts %s and %s are the same dedicated server; list it once", other.Name, host.Name)
			}
		}
		d.hosts = append(d.hosts, host)
	}
	for _, was := range d.Joined {
		if _, taken := d.place(was.Name); taken {
			d.failf("%s is the name of an existing machine that is still a member; first remove that from the cluster, or rename the new group", was.Name)
		}
		if vlan := was.Server.VLAN; vlan != nil && vlan.Address.Masked() != d.network.vSwitch {
			d.failf("spec.cloudConfig.hetzner.vSwitch: host %s still needs it as it was; first remove that host, and update the cluster", was.Name)
		}
	}
	d.checkWayOutside()
}

func sameWay(a, b machine.Server) bool {
	return a.ProviderID == b.ProviderID && a.Outside == b.Outside && *cmp.Or(a.VLAN, &machine.VLAN{}) == *cmp.Or(b.VLAN, &machine.VLAN{})
}

// outsiders returns the public addresses of the machines that are not on the private network, also of those that have yet to leave.
func (d *design) outsiders() (public []netip.Addr) {
	for _, h := range slices.Concat(d.hosts, d.Joined) {
		if h.Server.Outside && !slices.Contains(public, h.Server.PublicAddress) {
			public = append(public, h.Server.PublicAddress)
		}
	}
	return public
}

// checkWayOutside refuses a node that a machine outside the private network could not reach.
func (d *design) checkWayOutside() {
	outside := slices.IndexFunc(d.hosts, func(h cloud.Host) bool { return h.Server.Outside })
	if outside < 0 {
		return
	}
	var private string
	if i := slices.IndexFunc(d.places, func(p placement.Place) bool { return !p.Public }); i >= 0 {
		private = d.places[i].Name
	} else if i := slices.IndexFunc(d.hosts, func(h cloud.Host) bool { return !h.Server.PublicAddress.IsValid() }); i >= 0 {
		private = d.hosts[i].Name
	}
	if private != "" {
		d.failf("host %s is not on the private network, so it reaches the other nodes at their public addresses, and %s has none; "+
			"give every node one, or join dedicated servers with spec.cloudConfig.hetzner.vSwitch", d.hosts[outside].Name, private)
	}
}

// givenAddress returns the address at which the spec says that the others reach a host, if it gives one.
func givenAddress(h spec.Host) netip.Addr {
	for _, text := range []string{h.AccessAddress, h.NodeAddress, h.Address} {
		if address := optionalAddress(text); address.Is4() && machine.IsPublic(address) {
			return address
		}
	}
	return netip.Addr{}
}

func (d *design) describeForeign(h *cloud.Host) error {
	public := cmp.Or(givenAddress(h.Host), d.facts.Resolved[h.Name])
	if was, joined := d.joined(h.Name); joined && !public.IsValid() && was.Address == h.Address {
		public = was.Server.PublicAddress // DNS may be away for a moment.
	}
	own := cmp.Or(optionalAddress(h.NodeAddress), optionalAddress(h.Address), public)
	if machine.IsPublic(public) {
		h.Server.PublicAddress = public
	}
	switch {
	case h.AccessAddress == "" && d.network.whole.Contains(own):
		h.NodeAddress = own.String()
	case !h.Server.PublicAddress.IsValid():
		return fmt.Errorf("%s is neither one public IPv4 address nor one in the cluster's private network; give the public one as its accessAddress", h.Address)
	default:
		h.Server.Outside, h.AccessAddress = true, public.String()
	}
	return nil
}

func (d *design) describeDedicated(h *cloud.Host) error {
	h.SSH.User = cmp.Or(h.SSH.User, "root")
	was, joined := d.joined(h.Name)
	joined = joined && was.Robot == h.Robot
	server, err := d.findDedicated(h.Robot, was.Server.ProviderID, joined)
	if err != nil && joined {
		d.warn("host %s is taken to be what it was, since %v", h.Name, err)
		h.Server, h.Server.Group = was.Server, h.Group
		h.Address, h.NodeAddress = cmp.Or(h.Address, was.Server.PublicAddress.String()), cmp.Or(h.NodeAddress, was.NodeAddress)
		return nil
	} else if err != nil {
		return err
	}
	if server.Cancelled {
		d.warn("host %s: dedicated server %d is cancelled, and paid until %s; remove it from its group before then", h.Name, server.Number, server.PaidUntil)
	}
	zone := strings.ToLower(server.Datacenter)
	region, _, _ := strings.Cut(zone, "-")
	h.Server.ProviderID, h.Server.Region, h.Server.Zone, h.Server.Size = robotProviderID(server.Number), region, zone, server.Product
	h.Server.PublicAddress, h.Address = server.Address, cmp.Or(h.Address, server.Address.String())
	if d.spec.CloudConfig.Hetzner.VSwitch.ID != 0 {
		return d.joinVSwitch(h, server, was)
	}
	if h.NodeAddress != "" && h.NodeAddress != server.Address.String() {
		return fmt.Errorf("without a vSwitch, its node has the server's main address, %s; remove nodeAddress, or name one in spec.cloudConfig.hetzner.vSwitch", server.Address)
	}
	h.Server.Outside, h.NodeAddress = true, server.Address.String()
	return nil
}

// findDedicated looks for a member by its number, which stays when it is renamed.
func (d *design) findDedicated(word, providerID string, joined bool) (robot.Server, error) {
	if err := d.facts.Robot.Unread; err != nil {
		return robot.Server{}, err
	}
	found := slices.DeleteFunc(slices.Clone(d.facts.Robot.Servers), func(s robot.Server) bool {
		if joined {
			return robotProviderID(s.Number) != providerID
		}
		return !named(word, s.Name, int64(s.Number)) && word != s.Address.String()
	})
	switch {
	case len(found) == 0:
		return robot.Server{}, fmt.Errorf("none of the %d servers in Robot has the number, name or main address %q; Slipway orders none", len(d.facts.Robot.Servers), word)
	case len(found) > 1:
		return robot.Server{}, fmt.Errorf("servers %d and %d in Robot both answer to %q; give the number or the main address", found[0].Number, found[1].Number, word)
	case found[0].Status != robot.Ready:
		return robot.Server{}, fmt.Errorf("dedicated server %d is %s; wait until Robot shows it as ready", found[0].Number, found[0].Status)
	case !found[0].Address.Is4():
		return robot.Server{}, fmt.Errorf("dedicated server %d has no IPv4 address, which this release needs; order one in Robot", found[0].Number)
	}
	return found[0], nil
}

func (d *design) joinVSwitch(h *cloud.Host, server robot.Server, was cloud.Host) error {
	vSwitch, subnet := d.facts.Robot.VSwitch, d.network.vSwitch
	i := slices.IndexFunc(vSwitch.Servers, func(s robot.Server) bool { return s.Number == server.Number })
	switch {
	case i < 0:
		return fmt.Errorf("dedicated server %d is not on vSwitch %d, and Slipway changes nothing in Robot; add it there", server.Number, vSwitch.ID)
	case vSwitch.Servers[i].Status != robot.Ready && was.Server.VLAN == nil:
		return fmt.Errorf("dedicated server %d is %s on vSwitch %d; wait until Robot shows it as ready", server.Number, vSwitch.Servers[i].Status, vSwitch.ID)
	case !subnet.IsValid():
		return fmt.Errorf("the network has no subnet for vSwitch %d", vSwitch.ID)
	}
	gateway, address := subnet.Addr().Next(), optionalAddress(h.NodeAddress)
	switch {
	case address.IsValid():
	case was.Server.VLAN != nil:
		address = was.Server.VLAN.Address.Addr()
	case d.facts.Network != nil:
		return fmt.Errorf("others may have addresses on the vSwitch of an existing network, which no API lists; give it a free one of %s as its nodeAddress", subnet)
	default:
		for address = gateway.Next(); d.isHostAddress(address); {
			address = address.Next()
		}
	}
	if !subnet.Contains(address) || !subnet.Contains(address.Next()) || address.Compare(gateway) <= 0 {
		return fmt.Errorf("%s is not free for a server in the vSwitch's subnet %s, whose gateway is %s; set its nodeAddress to one that is", address, subnet, gateway)
	}
	h.NodeAddress = address.String()
	h.Server.VLAN = &machine.VLAN{ID: vSwitch.VLAN, Address: netip.PrefixFrom(address, subnet.Bits()), Gateway: gateway}
	return nil
}

func (d *design) isHostAddress(address netip.Addr) bool {
	has := func(h spec.Host) bool { return h.NodeAddress == address.String() }
	return slices.ContainsFunc(d.Config.Hosts(), has) || slices.ContainsFunc(slices.Concat(d.hosts, d.Joined), func(h cloud.Host) bool { return has(h.Host) })
}
