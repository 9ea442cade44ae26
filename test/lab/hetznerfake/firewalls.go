package hetznerfake

import (
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

type firewall struct {
	Common
	Rules   []rule
	applied []target
}

type rule struct {
	Direction, Protocol, Port string
	Sources                   []netip.Prefix `json:"source_ips"`
}

// ports returns zeros for a protocol that has none.
func (r rule) ports() (first, last int) {
	from, to, isRange := strings.Cut(strings.Replace(r.Port, "any", "1-65535", 1), "-")
	first, _ = strconv.Atoi(from)
	if last, _ = strconv.Atoi(to); !isRange {
		last = first
	}
	return first, last
}

// target is what a firewall is applied to, or a load balancer leads to.
type target struct {
	Type          string
	Server        struct{ ID int64 }
	IP            struct{ IP netip.Addr }
	LabelSelector struct{ Selector string } `json:"label_selector"`
	UsePrivateIP  bool                      `json:"use_private_ip"`
}

func (t target) covers(s *server) bool {
	return t.Type == "server" && t.Server.ID == s.ID || t.Type == "label_selector" && selects(t.LabelSelector.Selector, s.Labels)
}

func (t target) is(other target) bool {
	return t.Server == other.Server && t.IP == other.IP && t.LabelSelector == other.LabelSelector
}

func (t target) render() object {
	switch t.Type {
	case "server":
		return object{"type": t.Type, "server": object{"id": t.Server.ID}}
	case "ip":
		return object{"type": t.Type, "ip": object{"ip": t.IP.IP}}
	}
	return object{"type": t.Type, "label_selector": object{"selector": t.LabelSelector.Selector}}
}

func (p *project) firewallsOf(s *server) []*firewall {
	return slices.DeleteFunc(all[*firewall](p, "firewalls"), func(f *firewall) bool {
		return !slices.ContainsFunc(f.applied, func(t target) bool { return t.covers(s) })
	})
}

func (f *firewall) render(*project) object {
	return object{"applied_to": each(f.applied, target.render), "rules": each(f.Rules, func(r rule) object {
		return object{"direction": r.Direction, "protocol": r.Protocol, "port": orNull(r.Port), "source_ips": r.Sources, "destination_ips": []string{}, "description": nil}
	})}
}

func (f *firewall) remove(*project) object {
	require(len(f.applied) == 0, "resource_in_use", "firewall %d is still applied", f.ID)
	return nil
}

func checkRules(rules []rule) {
	effective := 0
	for _, r := range rules {
		first, last := r.ports()
		require(r.Direction == "in", invalid, "the fake has no outbound rules")
		require((r.Protocol == "tcp" || r.Protocol == "udp") == (first > 0 && first <= last && last <= 65535), invalid, "port %q does not suit %s", r.Port, r.Protocol)
		require(len(r.Sources) > 0 && len(r.Sources) <= 100, invalid, "a rule has 1 to 100 sources")
		require(!slices.ContainsFunc(r.Sources, func(p netip.Prefix) bool { return !p.IsValid() || p != p.Masked() }), invalid, "a source is not the start of a range")
		effective += len(r.Sources)
	}
	withinLimit(len(rules) <= 50 && effective <= 500, "firewall rule")
}

func (f *firewall) apply(p *project, targets []target) []*action {
	for _, t := range targets {
		require(!slices.ContainsFunc(f.applied, t.is), "firewall_already_applied", "the firewall is applied to that already")
		for _, s := range all[*server](p, "servers") {
			withinLimit(!t.covers(s) || len(p.firewallsOf(s)) < 5, "server's firewall")
		}
	}
	if len(targets) == 0 {
		return nil
	}
	return []*action{p.start("apply_firewall", f, 1, func() { f.applied = append(f.applied, targets...) })}
}

// firewallChange is the body of any call on a firewall.
type firewallChange struct {
	Rules      []rule
	ApplyTo    []target `json:"apply_to"`
	RemoveFrom []target `json:"remove_from"`
}

func changeFirewall(change func(*project, *firewall, firewallChange) []*action) handler {
	return func(c *call) (int, object) {
		var wanted firewallChange
		c.decode(&wanted)
		f := subject[*firewall](c, "firewalls")
		f.mustBeIdle()
		return http.StatusCreated, object{"actions": renderAll(change(c.project, f, wanted))}
	}
}

var firewallRoutes = map[string]handler{
	"POST /firewalls": func(c *call) (int, object) {
		var wanted firewallChange
		f := &firewall{}
		c.decode(&wanted)
		c.decode(f)
		checkRules(f.Rules)
		c.check("firewalls", f.Common)
		actions := f.apply(c.project, wanted.ApplyTo)
		c.store("firewalls", f)
		return http.StatusCreated, object{"firewall": c.show(f), "actions": renderAll(actions)}
	},
	"POST /firewalls/{id}/actions/apply_to_resources": changeFirewall(func(p *project, f *firewall, wanted firewallChange) []*action {
		return f.apply(p, wanted.ApplyTo)
	}),
	"POST /firewalls/{id}/actions/set_rules": changeFirewall(func(p *project, f *firewall, wanted firewallChange) []*action {
		checkRules(wanted.Rules)
		actions := []*action{p.start("set_firewall_rules", f, 1, func() { f.Rules = wanted.Rules })}
		// Hetzner applies the rules to each server in an action of its own.
		for range p.serversWhere(func(s *server) bool { return slices.Contains(p.firewallsOf(s), f) }) {
			actions = append(actions, p.start("apply_firewall", f, 2, func() {}))
		}
		return actions
	}),
	"POST /firewalls/{id}/actions/remove_from_resources": changeFirewall(func(p *project, f *firewall, wanted firewallChange) []*action {
		for _, t := range wanted.RemoveFrom {
			require(slices.ContainsFunc(f.applied, t.is), "firewall_already_removed", "the firewall is not applied to that")
		}
		return []*action{p.start("remove_firewall", f, 1, func() {
			f.applied = slices.DeleteFunc(f.applied, func(t target) bool { return slices.ContainsFunc(wanted.RemoveFrom, t.is) })
		})}
	}),
}
