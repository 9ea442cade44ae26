//go:build linux

package dataplane

import (
	"context"
	"fmt"
	"net/netip"
	"slices"

	"github.com/slipway/slipway/internal/cloud/local/engine"
)

type router struct{ *host }

func (p *Plane) newRouter(Router) (*router, error) {
	namespace, err := newNamespace(map[string]string{
		"ipv4/ip_forward": "1", "ipv4/icmp_ratelimit": "0", "ipv4/conf/all/send_redirects": "0", "ipv4/conf/default/send_redirects": "0",
	})
	return &router{p.fabric.host(namespace, "link")}, err
}

func (r *router) follow(want Router) error {
	links := slices.Clone(want.Inside)
	if outside := want.Outside; outside.Network != "" {
		outside.Addresses = slices.Clone(outside.Addresses)
		for _, floating := range want.FloatingIPs {
			outside.Addresses = append(outside.Addresses, netip.PrefixFrom(floating.Public, 32))
		}
		for _, gateway := range want.NATGateways {
			if address := netip.PrefixFrom(gateway.Public, 32); !slices.Contains(outside.Addresses, address) {
				outside.Addresses = append(outside.Addresses, address)
			}
		}
		links = append(links, outside)
	}
	// The rules come first, or the router itself would answer at a new floating IP.
	if err := r.rules.load(r.namespace, routerRules(want)); err != nil {
		return err
	}
	return r.host.follow(links)
}

// InRouter calls do in a router's namespace, to open the sockets of a cloud's own services there.
func (p *Plane) InRouter(id string, do func() error) error {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	r := p.routers[id]
	if r == nil {
		return fmt.Errorf("there is no router %q", id)
	}
	return engine.InNetwork(r.namespace, do)
}

// AddName gives a name an address in the lab's own DNS, which stands for the Internet's.
func (p *Plane) AddName(ctx context.Context, name string, address netip.Addr) error {
	return p.lab.AddName(ctx, name, address)
}
