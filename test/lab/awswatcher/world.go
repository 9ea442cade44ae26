//go:build linux

package main

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/slipway/slipway/test/lab/dataplane"
)

const (
	internet = "internet"
	// jumboMTU is what an instance has inside a VPC.
	jumboMTU     = 9001
	balancerIdle = 350 * time.Second
	// servicesGroup is on every instance, since security groups filter neither metadata nor DNS.
	servicesGroup = "services"
)

var (
	// internetAddress is the lab's own. moto hands out the first half of its range, and routers take the second.
	internetAddress = netip.MustParsePrefix("198.19.255.254/16")
	firstRouter     = netip.MustParseAddr("198.19.128.1")
	// servicesAddress is where each VPC's router has the metadata and DNS.
	servicesAddress = netip.MustParseAddr("198.18.0.2")
	anywhere        = netip.MustParsePrefix("0.0.0.0/0")
)

// layout translates a cloud for the data plane.
type layout struct {
	environment []string
	// routers keeps each VPC's outer address.
	routers map[string]netip.Addr
	next    netip.Addr
}

func newLayout(api string) layout {
	return layout{
		environment: []string{"AWS_ENDPOINT_URL=" + api, "AWS_EC2_METADATA_SERVICE_ENDPOINT=http://" + servicesAddress.String()},
		routers:     map[string]netip.Addr{}, next: firstRouter,
	}
}

func (l *layout) world(c cloud) dataplane.World {
	world := dataplane.World{
		Networks: []dataplane.Network{{ID: internet, Internet: []netip.Prefix{internetAddress}}},
		Groups:   map[string]dataplane.Group{servicesGroup: {Rules: []dataplane.Rule{{Egress: true, RemotePrefix: alone(servicesAddress)}}}},
	}
	disks := map[string][]dataplane.Disk{}
	for _, v := range c.Volumes {
		world.Volumes = append(world.Volumes, dataplane.Volume{ID: v.ID, Bytes: v.GiB << 30})
		name := "nvme-Amazon_Elastic_Block_Store_" + strings.Replace(v.ID, "-", "", 1)
		disks[v.Instance] = append(disks[v.Instance], dataplane.Disk{Volume: v.ID, Name: name})
	}
	for _, v := range c.VPCs {
		if len(v.Subnets) == 0 {
			continue
		}
		maps.Copy(world.Groups, v.Groups)
		for _, s := range v.Subnets {
			world.Networks = append(world.Networks, dataplane.Network{ID: s.ID, MTU: jumboMTU})
		}
		world.Routers = append(world.Routers, l.router(v))
		for _, i := range v.Instances {
			world.Machines = append(world.Machines, l.machine(v, i, disks[i.ID]))
		}
		for _, b := range v.Balancers {
			for _, at := range b.Links {
				world.Balancers = append(world.Balancers, dataplane.Balancer{
					ID: b.ID + "-" + at.Subnet, Link: v.cable(at), Address: at.Private, Listeners: v.listeners(b, at),
				})
			}
		}
	}
	return world
}

func alone(address netip.Addr) netip.Prefix { return netip.PrefixFrom(address, 32) }

func (s subnet) gateway() netip.Addr { return s.CIDR.Addr().Next() }

func (v vpc) subnet(id string) subnet {
	for _, s := range v.Subnets {
		if s.ID == id {
			return s
		}
	}
	return subnet{}
}

func (v vpc) cable(at link) dataplane.Link {
	s, b := v.subnet(at.Subnet), at.Private.As4()
	return dataplane.Link{
		Network: s.ID, MAC: fmt.Sprintf("02:00:%02x:%02x:%02x:%02x", b[0], b[1], b[2], b[3]),
		Addresses: []netip.Prefix{netip.PrefixFrom(at.Private, s.CIDR.Bits())}, Gateway: s.gateway(),
	}
}

func (l *layout) router(v vpc) dataplane.Router {
	if !l.routers[v.ID].IsValid() {
		l.routers[v.ID], l.next = l.next, l.next.Next()
	}
	router := dataplane.Router{ID: v.ID, Outside: dataplane.Link{
		Network: internet, Addresses: []netip.Prefix{netip.PrefixFrom(l.routers[v.ID], internetAddress.Bits())}, Gateway: internetAddress.Addr(),
	}}
	for _, s := range v.Subnets {
		addresses := []netip.Prefix{netip.PrefixFrom(s.gateway(), s.CIDR.Bits()), alone(servicesAddress)}
		router.Inside = append(router.Inside, dataplane.Link{Network: s.ID, Addresses: addresses})
		if s.NAT.IsValid() {
			router.NATGateways = append(router.NATGateways, dataplane.NATGateway{Subnet: s.CIDR, Public: s.NAT})
		}
	}
	var links []link
	for _, i := range v.Instances {
		links = append(links, i.link)
	}
	for _, b := range v.Balancers {
		links = append(links, b.Links...)
	}
	for _, at := range links {
		if at.Public.IsValid() && v.subnet(at.Subnet).Public {
			router.FloatingIPs = append(router.FloatingIPs, dataplane.FloatingIP{Public: at.Public, Private: at.Private})
		}
	}
	return router
}

func (l *layout) machine(v vpc, i instance, disks []dataplane.Disk) dataplane.Machine {
	port := dataplane.Port{Link: v.cable(i.link), Groups: append(slices.Clone(i.Groups), servicesGroup)}
	if !i.SourceCheck {
		port.AllowedPairs = []dataplane.AddressPair{{MAC: port.MAC, Prefix: anywhere}}
	}
	hostname, _, _ := strings.Cut(i.Hostname, ".")
	m := dataplane.Machine{
		ID: i.ID, Hostname: hostname, UserData: i.UserData, NameServers: []netip.Addr{servicesAddress}, Environment: l.environment,
		// As in Debian's images for EC2.
		Files: map[string]string{"/etc/cloud/cloud.cfg.d/91-ec2.cfg": "system_info: {default_user: {name: admin}}\n"},
		Ports: []dataplane.Port{port}, Disks: disks, Off: i.Off, Restarts: i.Restarts,
	}
	if i.Public.IsValid() {
		m.Aliases = []string{i.Public.String()}
	}
	if i.PublicKey != "" {
		m.PublicKeys = []string{i.PublicKey}
	}
	return m
}

// listeners applies a balancer's security groups, if it has any, to its clients and its members.
func (v vpc) listeners(b balancer, at link) (listeners []dataplane.Listener) {
	for _, listener := range b.Listeners {
		listener.Idle = balancerIdle
		if len(at.Groups) > 0 {
			if listener.Allowed = v.remotes(at, false, listener.UDP, listener.Port); len(listener.Allowed) == 0 {
				continue
			}
			reaches := func(target netip.AddrPort, udp bool) bool {
				return slices.ContainsFunc(v.remotes(at, true, udp, target.Port()), func(p netip.Prefix) bool { return p.Contains(target.Addr()) })
			}
			listener.Members = slices.DeleteFunc(slices.Clone(listener.Members), func(m dataplane.Member) bool {
				return !reaches(m.Address, listener.UDP) || !reaches(m.Check, false)
			})
		}
		listeners = append(listeners, listener)
	}
	return listeners
}

// remotes returns the addresses that an interface's groups allow for a port.
func (v vpc) remotes(at link, egress, udp bool, port uint16) (prefixes []netip.Prefix) {
	protocols := []string{"tcp", "6"}
	if udp {
		protocols = []string{"udp", "17"}
	}
	for _, id := range at.Groups {
		for _, rule := range v.Groups[id].Rules {
			fits := rule.Protocol == "" || slices.Contains(protocols, rule.Protocol) && rule.FirstPort <= int(port) && int(port) <= rule.LastPort
			switch {
			case !fits || rule.Egress != egress:
			case rule.RemoteGroup != "":
				prefixes = append(prefixes, v.Groups[rule.RemoteGroup].Members...)
			default:
				prefixes = append(prefixes, rule.RemotePrefix)
			}
		}
	}
	return prefixes
}
