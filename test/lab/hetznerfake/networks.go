package hetznerfake

import (
	"net/http"
	"net/netip"
	"slices"
)

type network struct {
	Common
	Range   netip.Prefix `json:"ip_range"`
	Subnets []subnet
	Routes  []route
	// members has the address of each server and load balancer. It is taken from the start of an attachment.
	members map[*Common]netip.Addr
}

type route struct {
	Destination netip.Prefix `json:"destination"`
	Gateway     netip.Addr   `json:"gateway"`
}

func (n *network) isOnVSwitch(address netip.Addr) bool {
	return slices.ContainsFunc(n.Subnets, func(s subnet) bool { return s.VSwitch != 0 && s.Range.Contains(address) })
}

type subnet struct {
	Type    string
	Range   netip.Prefix `json:"ip_range"`
	Zone    string       `json:"network_zone"`
	VSwitch int          `json:"vswitch_id"`
}

func (n *network) gateway() netip.Addr { return n.Range.Addr().Next() }

// gatewayOf is the network's first address for Cloud subnets, and a vSwitch's own.
func (n *network) gatewayOf(s subnet) netip.Addr {
	if s.VSwitch != 0 {
		return s.Range.Addr().Next()
	}
	return n.gateway()
}

func (n *network) memberIDs(collection string) []int64 {
	ids := []int64{}
	for m := range n.members {
		if m.collection == collection {
			ids = append(ids, m.ID)
		}
	}
	slices.Sort(ids)
	return ids
}

func (n *network) render(*project) object {
	return object{
		"ip_range": n.Range, "routes": listOf(n.Routes), "expose_routes_to_vswitch": false, "servers": n.memberIDs("servers"), "load_balancers": n.memberIDs("load_balancers"),
		"subnets": each(n.Subnets, func(s subnet) object {
			return object{"type": s.Type, "ip_range": s.Range, "network_zone": s.Zone, "gateway": n.gatewayOf(s), "vswitch_id": orNull(s.VSwitch)}
		}),
	}
}

// remove cuts off whatever is attached, without asking.
func (n *network) remove(p *project) object {
	for _, s := range all[*server](p, "servers") {
		s.leave(n)
	}
	for _, b := range all[*balancer](p, "load_balancers") {
		b.leave(n)
	}
	return nil
}

func (n *network) mustTake(p *project, s subnet, others []subnet) {
	require(s.Range.IsValid() && s.Range == s.Range.Masked() && s.Range.Bits() >= n.Range.Bits() && s.Range.Bits() <= 30 && n.Range.Contains(s.Range.Addr()), invalid, "the subnet is not within the network")
	require(slices.ContainsFunc(locations, func(l location) bool { return l.zone == s.Zone }), invalid, "network zone %q not found", s.Zone)
	for _, other := range others {
		require(!other.Range.Overlaps(s.Range) && other.Zone == s.Zone, invalid, "subnets must be apart, and in one network zone")
	}
	if require((s.Type == "vswitch") == (s.VSwitch != 0), invalid, "vswitch_id goes with the type vswitch"); s.VSwitch == 0 {
		return
	}
	require(s.VSwitch == VSwitchID && s.Zone == "eu-central", invalid, "vSwitch %d not found in %s", s.VSwitch, s.Zone)
	for _, other := range all[*network](p, "networks") {
		require(!slices.ContainsFunc(other.Subnets, func(s subnet) bool { return s.VSwitch != 0 }), "vswitch_id_already_used", "the vSwitch is joined to network %d", other.ID)
	}
}

// allot returns the wanted address, or without one the lowest that is free.
func (n *network) allot(wanted netip.Addr, where location) netip.Addr {
	taken := map[netip.Addr]bool{n.gateway(): true}
	for _, address := range n.members {
		taken[address] = true
	}
	withinLimit(len(n.memberIDs("servers")) < 100, "network's server")
	for _, s := range n.Subnets {
		free := func(a netip.Addr) bool { return s.Range.Contains(a.Prev()) && s.Range.Contains(a.Next()) && !taken[a] }
		switch {
		case s.VSwitch != 0 || s.Zone != where.zone:
		case wanted.IsValid() && free(wanted):
			return wanted
		case !wanted.IsValid():
			for address := s.Range.Addr(); s.Range.Contains(address); address = address.Next() {
				if free(address) {
					return address
				}
			}
		}
	}
	require(!wanted.IsValid(), "ip_not_available", "IP %s is not available", wanted)
	panic(refuse(http.StatusUnprocessableEntity, "no_subnet_available", "no subnet or IP is available"))
}

// attachments are the networks of a server or a load balancer, in the order in which it joined them.
type attachments struct{ networks []*network }

func (a *attachments) leave(n *network) {
	a.networks = slices.DeleteFunc(a.networks, func(other *network) bool { return other == n })
}

func (a *attachments) leaveAll(p *project, m *Common) {
	for _, n := range all[*network](p, "networks") {
		delete(n.members, m)
	}
	a.networks = nil
}

func (a *attachments) render(m *Common) []object {
	return each(a.networks, func(n *network) object { return object{"network": n.ID, "ip": n.members[m]} })
}

func (a *attachments) join(p *project, r resource, n *network, address netip.Addr, length int) *action {
	n.members[r.common()] = address
	joining := p.start("attach_to_network", r, length, func() { a.networks = append(a.networks, n) })
	joining.fail = func() { delete(n.members, r.common()) }
	return joining
}

func (a *attachments) attach(c *call, r resource, where location) (int, object) {
	var wanted struct {
		Network int64
		IP      netip.Addr
	}
	c.decode(&wanted)
	n := find[*network](c.project, "networks", wanted.Network)
	r.common().mustBeIdle()
	require(!slices.Contains(a.networks, n), r.common().kind()+"_already_attached", "it is attached already")
	return http.StatusCreated, object{"action": a.join(c.project, r, n, n.allot(wanted.IP, where), 1).render()}
}

func (a *attachments) detach(c *call, r resource) (int, object) {
	var wanted struct{ Network int64 }
	c.decode(&wanted)
	n := find[*network](c.project, "networks", wanted.Network)
	return c.act("detach_from_network", r, func() {
		delete(n.members, r.common())
		a.leave(n)
	})
}

var networkRoutes = map[string]handler{
	"POST /networks": func(c *call) (int, object) {
		n := &network{members: map[*Common]netip.Addr{}}
		c.decode(n)
		require(n.Range.Addr().Is4() && n.Range.Addr().IsPrivate() && n.Range.Bits() <= 24, invalid, "ip_range must be private, and a /24 or wider")
		for i, s := range n.Subnets {
			n.mustTake(c.project, s, n.Subnets[:i])
		}
		c.store("networks", n)
		return http.StatusCreated, object{"network": c.show(n)}
	},
	"POST /networks/{id}/actions/add_subnet": func(c *call) (int, object) {
		var s subnet
		c.decode(&s)
		n := subject[*network](c, "networks")
		n.mustBeIdle()
		n.mustTake(c.project, s, n.Subnets)
		return c.act("add_subnet", n, func() { n.Subnets = append(n.Subnets, s) })
	},
	"POST /networks/{id}/actions/add_route": func(c *call) (int, object) {
		var r route
		c.decode(&r)
		n := subject[*network](c, "networks")
		n.mustBeIdle()
		require(n.Range.Contains(r.Gateway) && !n.isOnVSwitch(r.Gateway), invalid, "the gateway must be in the network, and behind no vSwitch")
		require(!slices.ContainsFunc(n.Routes, func(other route) bool { return other.Destination.Overlaps(r.Destination) }) &&
			!slices.ContainsFunc(n.Subnets, func(s subnet) bool { return s.Range.Overlaps(r.Destination) && r.Destination.Bits() > 0 }), invalid, "the destination overlaps a route or a subnet")
		return c.act("add_route", n, func() { n.Routes = append(n.Routes, r) })
	},
	"POST /networks/{id}/actions/delete_route": func(c *call) (int, object) {
		var r route
		c.decode(&r)
		n := subject[*network](c, "networks")
		n.mustBeIdle()
		return c.act("delete_route", n, func() { n.Routes = slices.DeleteFunc(n.Routes, func(other route) bool { return other == r }) })
	},
	"POST /networks/{id}/actions/delete_subnet": func(c *call) (int, object) {
		var s subnet
		c.decode(&s)
		n := subject[*network](c, "networks")
		for _, address := range n.members {
			require(!s.Range.Contains(address), "resource_in_use", "the subnet has attached resources")
		}
		return c.act("delete_subnet", n, func() {
			n.Subnets = slices.DeleteFunc(n.Subnets, func(other subnet) bool { return other.Range == s.Range })
		})
	},
}
