//go:build linux

package main

import (
	"net/netip"
	"slices"

	"github.com/miekg/dns"

	"github.com/slipway/slipway/test/lab/dataplane"
)

// cloud is what hack/aws/world.py describes.
type cloud struct {
	Changes int
	VPCs    []vpc
	Volumes []struct {
		ID, Instance string
		GiB          int64
	}
	Records []record
}

type vpc struct {
	ID        string
	Subnets   []subnet
	Instances []instance
	Balancers []balancer
	Groups    map[string]dataplane.Group
}

type subnet struct {
	ID   string
	CIDR netip.Prefix
	// Public says that its default route is an internet gateway, and NAT is the address of the NAT gateway that is.
	Public bool
	NAT    netip.Addr
}

// link is a network interface.
type link struct {
	Subnet          string
	Private, Public netip.Addr
	Groups          []string
}

type instance struct {
	link
	ID, Account, Region, Zone, ZoneID, Type, Image, Architecture string
	Hostname, PublicKey, Profile                                 string
	UserData                                                     []byte
	Credentials                                                  *struct{ Role, Key, Secret, Token string }
	// Tags is nil unless the metadata is to have them.
	Tags                   map[string]string
	Hops, Restarts         int
	Spot, SourceCheck, Off bool
}

type balancer struct {
	ID, Name  string
	Links     []link
	Listeners []dataplane.Listener
}

type record struct {
	Name, Alias string
	Addresses   []netip.Addr
	// VPCs is nil in a public zone.
	VPCs []string
}

// names returns the addresses of each name as a VPC sees them, or, without one, the Internet.
func (c cloud) names(vpcID string) map[string][]netip.Addr {
	names := map[string][]netip.Addr{}
	for _, v := range c.VPCs {
		for _, b := range v.Balancers {
			name := dns.CanonicalName(b.Name)
			for _, l := range b.Links {
				address := l.Private
				if l.Public.IsValid() {
					address = l.Public
				}
				names[name] = append(names[name], address)
			}
		}
		for _, i := range v.Instances {
			if v.ID == vpcID {
				names[dns.CanonicalName(i.Hostname)] = []netip.Addr{i.Private}
			}
		}
	}
	visible := map[string]record{}
	for _, r := range c.Records {
		name := dns.CanonicalName(r.Name)
		if _, taken := visible[name]; slices.Contains(r.VPCs, vpcID) || r.VPCs == nil && !taken {
			visible[name] = r
		}
	}
	// Each round follows one more alias of a chain.
	for range len(visible) {
		for name, r := range visible {
			names[name] = r.Addresses
			if r.Alias != "" {
				names[name] = names[dns.CanonicalName(r.Alias)]
			}
		}
	}
	return names
}
