package hetznerfake

import (
	"cmp"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
)

type balancer struct {
	Common
	attachments
	Services  []service
	kindOf    product
	location  location
	address   netip.Addr
	public    bool
	targets   []target
	algorithm string
	// names holds the reverse DNS of each address.
	names map[netip.Addr]string
}

type service struct {
	Protocol        string `json:"protocol"`
	ListenPort      uint16 `json:"listen_port"`
	DestinationPort uint16 `json:"destination_port"`
	Proxy           bool   `json:"proxyprotocol"`
	Check           struct {
		Protocol string `json:"protocol"`
		Port     uint16 `json:"port"`
		Interval int    `json:"interval"`
		Timeout  int    `json:"timeout"`
		Retries  int    `json:"retries"`
		HTTP     *struct {
			Domain *string  `json:"domain"`
			Path   string   `json:"path"`
			Codes  []string `json:"status_codes,omitempty"`
			TLS    bool     `json:"tls"`
		} `json:"http,omitempty"`
	} `json:"health_check"`
	HTTP *struct {
		Certificates []int64 `json:"certificates,omitempty"`
		Cookie       string  `json:"cookie_name"`
		Lifetime     int     `json:"cookie_lifetime"`
		Redirect     bool    `json:"redirect_http"`
		Sticky       bool    `json:"sticky_sessions"`
		Idle         int     `json:"timeout_idle,omitempty"`
	} `json:"http,omitempty"`
}

const mostServices, mostTargets = 5, 25

func (b *balancer) address6() netip.Addr {
	return netip.MustParseAddr(fmt.Sprintf("2001:db8:1b::%x", b.ID))
}

func (b *balancer) uses(certificate int64) bool {
	return slices.ContainsFunc(b.Services, func(s service) bool { return s.HTTP != nil && slices.Contains(s.HTTP.Certificates, certificate) })
}

func (s service) check() {
	require((s.Protocol == "https") == (s.HTTP != nil && len(s.HTTP.Certificates) > 0), invalid, "https, and only that, takes certificates")
	require(s.Protocol == "https" || s.HTTP == nil || !s.HTTP.Redirect, invalid, "redirect_http is for https")
	require(s.Check.Interval >= 3 && s.Check.Timeout >= 1 && s.Check.Timeout <= s.Check.Interval, invalid, "a health check has an interval of 3 or more, and no longer a timeout")
}

func (b *balancer) render(*project) object {
	return object{
		"load_balancer_type": b.kindOf.renderBalancerType(), "location": b.location.render(), "algorithm": object{"type": cmp.Or(b.algorithm, "round_robin")},
		"public_net": object{
			"enabled": b.public, "ipv4": object{"ip": b.address, "dns_ptr": orNull(b.names[b.address])}, "ipv6": object{"ip": b.address6(), "dns_ptr": orNull(b.names[b.address6()])},
		},
		"private_net": b.attachments.render(&b.Common),
		"services":    listOf(b.Services), "included_traffic": 0, "ingoing_traffic": nil, "outgoing_traffic": nil,
		"targets": each(b.targets, func(t target) object {
			shown := t.render()
			shown["use_private_ip"] = t.UsePrivateIP
			return shown
		}),
	}
}

func (b *balancer) remove(p *project) object {
	b.leaveAll(p, &b.Common)
	return nil
}

func (b *balancer) serviceOn(port uint16) int {
	return slices.IndexFunc(b.Services, func(s service) bool { return s.ListenPort == port })
}

// changeBalancer checks a change, and makes it when its action ends.
func changeBalancer[Body any](command string, prepare func(*balancer, Body) func()) handler {
	return func(c *call) (int, object) {
		var body Body
		if len(c.body) > 0 {
			c.decode(&body)
		}
		b := subject[*balancer](c, "load_balancers")
		b.mustBeIdle()
		return c.act(command, b, prepare(b, body))
	}
}

type balancerOrder struct {
	Type      string `json:"load_balancer_type"`
	Location  string
	Zone      string `json:"network_zone"`
	Algorithm struct{ Type string }
	Network   int64
	Targets   []target
}

const balancerAction = "POST /load_balancers/{id}/actions/"

var balancerRoutes = map[string]handler{
	"POST /load_balancers": func(c *call) (int, object) {
		var order balancerOrder
		b := &balancer{public: true, address: c.publicAddress(), names: map[netip.Addr]string{}}
		c.decode(&order)
		c.decode(b)
		require(order.Network == 0 && len(order.Targets) == 0, invalid, "the fake takes a network and targets only as actions")
		for _, s := range b.Services {
			s.check()
		}
		withinLimit(c.options.BalancerLimit == 0 || len(c.tables["load_balancers"]) < c.options.BalancerLimit, "load balancer")
		if i := slices.IndexFunc(locations, func(l location) bool { return l.zone == order.Zone }); i >= 0 && order.Location == "" {
			order.Location = locations[i].name
		}
		b.kindOf, b.location, b.algorithm = productOf(order.Type, balancerTypes), locationOf(order.Location), order.Algorithm.Type
		c.store("load_balancers", b)
		creation := c.start("create_load_balancer", b, 1, func() {})
		creation.fail = func() { delete(c.tables["load_balancers"], b.ID) }
		return http.StatusCreated, object{"load_balancer": c.show(b), "action": creation.render()}
	},
	balancerAction + "attach_to_network": func(c *call) (int, object) {
		b := subject[*balancer](c, "load_balancers")
		return b.attach(c, b, b.location)
	},
	balancerAction + "detach_from_network": func(c *call) (int, object) {
		b := subject[*balancer](c, "load_balancers")
		return b.detach(c, b)
	},
	balancerAction + "change_type": changeBalancer("change_load_balancer_type", func(b *balancer, order balancerOrder) func() {
		kind := productOf(order.Type, balancerTypes)
		return func() { b.kindOf = kind }
	}),
	balancerAction + "change_algorithm": changeBalancer("change_algorithm", func(b *balancer, order struct{ Type string }) func() {
		return func() { b.algorithm = order.Type }
	}),
	balancerAction + "change_dns_ptr": changeBalancer("change_dns_ptr", func(b *balancer, order struct {
		IP   netip.Addr
		Name string `json:"dns_ptr"`
	},
	) func() {
		require(order.IP == b.address || order.IP == b.address6(), invalid, "the address is not the load balancer's")
		return func() { b.names[order.IP] = order.Name }
	}),
	balancerAction + "enable_public_interface": changeBalancer("enable_public_interface", func(b *balancer, _ struct{}) func() {
		return func() { b.public = true }
	}),
	balancerAction + "disable_public_interface": changeBalancer("disable_public_interface", func(b *balancer, _ struct{}) func() {
		require(len(b.networks) > 0, "load_balancer_not_attached_to_network", "it would have no interface")
		require(!slices.ContainsFunc(b.targets, func(t target) bool { return !t.UsePrivateIP && !t.IP.IP.IsPrivate() }), "targets_without_use_private_ip", "a target uses its public address")
		return func() { b.public = false }
	}),
	balancerAction + "add_service": changeBalancer("add_service", func(b *balancer, s service) func() {
		s.check()
		withinLimit(len(b.Services) < mostServices, "service")
		require(b.serviceOn(s.ListenPort) < 0, "source_port_already_used", "port %d is in use", s.ListenPort)
		return func() { b.Services = append(b.Services, s) }
	}),
	balancerAction + "update_service": changeBalancer("update_service", func(b *balancer, s service) func() {
		s.check()
		require(b.serviceOn(s.ListenPort) >= 0, invalid, "there is no service on port %d", s.ListenPort)
		return func() { b.Services[b.serviceOn(s.ListenPort)] = s }
	}),
	balancerAction + "delete_service": changeBalancer("delete_service", func(b *balancer, s service) func() {
		return func() {
			b.Services = slices.DeleteFunc(b.Services, func(other service) bool { return other.ListenPort == s.ListenPort })
		}
	}),
	balancerAction + "add_target": changeBalancer("add_target", func(b *balancer, t target) func() {
		withinLimit(len(b.targets) < mostTargets, "target")
		isPrivate := slices.ContainsFunc(b.networks, func(n *network) bool { return n.isOnVSwitch(t.IP.IP) })
		require(t.Type != "ip" || isPrivate || slices.ContainsFunc(DedicatedServers(), func(d Dedicated) bool { return d.Address == t.IP.IP }), "ip_not_owned", "%s is not the account's", t.IP.IP)
		require(!slices.ContainsFunc(b.targets, t.is), "target_already_defined", "the target is defined already")
		require(!t.UsePrivateIP || len(b.networks) > 0, "load_balancer_not_attached_to_network", "the load balancer is in no network")
		require(!t.UsePrivateIP || t.Type != "server" || slices.Contains(b.networks[0].memberIDs("servers"), t.Server.ID), "server_not_attached_to_network", "the server is not in the network")
		require(t.UsePrivateIP || isPrivate || b.public, "load_balancer_public_interface_disabled", "the public interface is off")
		return func() { b.targets = append(b.targets, t) }
	}),
	balancerAction + "remove_target": changeBalancer("remove_target", func(b *balancer, t target) func() {
		return func() { b.targets = slices.DeleteFunc(b.targets, t.is) }
	}),
}
