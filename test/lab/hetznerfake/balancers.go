package hetznerfake

import (
	"net/http"
	"net/netip"
	"slices"
)

type balancer struct {
	Common
	attachments
	Services []service
	kindOf   product
	location location
	address  netip.Addr
	public   bool
	targets  []target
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
}

func (s service) check() {
	require(s.Protocol == "tcp" && !s.Proxy, invalid, "the fake forwards plain TCP only")
	require(s.Check.Interval >= 3 && s.Check.Timeout >= 1 && s.Check.Timeout <= s.Check.Interval, invalid, "a health check has an interval of 3 or more, and no longer a timeout")
}

func (b *balancer) render(*project) object {
	return object{
		"load_balancer_type": b.kindOf.renderBalancerType(), "location": b.location.render(), "algorithm": object{"type": "round_robin"},
		"public_net": object{"enabled": b.public, "ipv4": object{"ip": b.address}, "ipv6": object{"ip": nil}}, "private_net": b.attachments.render(&b.Common),
		"services": listOf(b.Services), "included_traffic": 0, "ingoing_traffic": nil, "outgoing_traffic": nil,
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
	Type     string `json:"load_balancer_type"`
	Location string
	Network  int64
	Targets  []target
}

const balancerAction = "POST /load_balancers/{id}/actions/"

var balancerRoutes = map[string]handler{
	"POST /load_balancers": func(c *call) (int, object) {
		var order balancerOrder
		b := &balancer{public: true, address: c.publicAddress()}
		c.decode(&order)
		c.decode(b)
		require(order.Network == 0 && len(order.Targets) == 0, invalid, "the fake takes a network and targets only as actions")
		for _, s := range b.Services {
			s.check()
		}
		b.kindOf, b.location = productOf(order.Type, balancerTypes), locationOf(order.Location)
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
	balancerAction + "enable_public_interface": changeBalancer("enable_public_interface", func(b *balancer, _ struct{}) func() {
		return func() { b.public = true }
	}),
	balancerAction + "disable_public_interface": changeBalancer("disable_public_interface", func(b *balancer, _ struct{}) func() {
		require(len(b.networks) > 0, "load_balancer_not_attached_to_network", "it would have no interface")
		require(!slices.ContainsFunc(b.targets, func(t target) bool { return !t.UsePrivateIP }), "targets_without_use_private_ip", "a target uses its public address")
		return func() { b.public = false }
	}),
	balancerAction + "add_service": changeBalancer("add_service", func(b *balancer, s service) func() {
		s.check()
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
		require(t.Type != "ip", invalid, "the fake has no IP targets")
		require(!slices.ContainsFunc(b.targets, t.is), "target_already_defined", "the target is defined already")
		require(!t.UsePrivateIP || len(b.networks) > 0, "load_balancer_not_attached_to_network", "the load balancer is in no network")
		require(t.UsePrivateIP || b.public, "load_balancer_public_interface_disabled", "the public interface is off")
		return func() { b.targets = append(b.targets, t) }
	}),
	balancerAction + "remove_target": changeBalancer("remove_target", func(b *balancer, t target) func() {
		return func() { b.targets = slices.DeleteFunc(b.targets, t.is) }
	}),
}
