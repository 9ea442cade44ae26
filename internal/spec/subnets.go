package spec

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"
	"net/netip"
	"slices"
)

// smallestSubnet leaves room for a gateway, DHCP servers, a load balancer and a few machines.
const smallestSubnet = 28

// DivideNetwork returns the subnets with a range for each that has neither a range nor an ID.
// It follows kOps: the network is cut into 1, 2, 4 or 8 equal parts, one for each subnet, and
// the first part into eighths for utility subnets. Where eighths would be too small to use, that
// part is cut into fewer. Parts that another subnet overlaps are passed over.
func DivideNetwork(network netip.Prefix, subnets []Subnet) ([]Subnet, error) {
	subnets = slices.Clone(subnets)
	var large, small []*Subnet
	var taken []netip.Prefix
	for i := range subnets {
		switch s := &subnets[i]; {
		case s.CIDR != "" || s.ID != "":
			if prefix, err := netip.ParsePrefix(s.CIDR); err == nil {
				taken = append(taken, prefix)
			}
		case s.Type == SubnetUtility:
			small = append(small, s)
		default:
			large = append(large, s)
		}
	}
	reserved := min(len(small), 1)
	if len(large)+reserved == 0 {
		return subnets, nil
	}
	if len(large)+reserved > 8 || len(small) > 8 {
		return nil, errors.New("a network is divided among at most 8 subnets, or 7 with utility subnets")
	}
	tooSmall := fmt.Errorf("%s has no room for %s of at least a /%d", network, count(len(large)+len(small), "more subnet"), smallestSubnet)
	var parts []netip.Prefix
	for extra := bits.Len(uint(len(large) + reserved - 1)); len(parts) < len(large)+reserved; extra++ {
		if extra > 8 || network.Bits()+extra > smallestSubnet {
			return nil, tooSmall
		}
		parts = slices.DeleteFunc(cutRange(network, extra), func(part netip.Prefix) bool { return slices.ContainsFunc(taken, part.Overlaps) })
	}
	for i, s := range large {
		s.CIDR = parts[reserved+i].String()
	}
	utility := cutRange(parts[0], min(3, smallestSubnet-parts[0].Bits()))
	if len(utility) < len(small) {
		return nil, tooSmall
	}
	slices.SortStableFunc(small, func(a, b *Subnet) int { return cmp.Compare(a.Zone, b.Zone) })
	for i, s := range small {
		s.CIDR = utility[i].String()
	}
	return subnets, nil
}

// cutRange returns the ranges in an IPv4 range whose prefixes are longer by extra bits.
func cutRange(whole netip.Prefix, extra int) (parts []netip.Prefix) {
	length, first := whole.Bits()+extra, whole.Addr().As4()
	for i := range uint32(1) << extra {
		var address [4]byte
		binary.BigEndian.PutUint32(address[:], binary.BigEndian.Uint32(first[:])+i<<(32-length))
		parts = append(parts, netip.PrefixFrom(netip.AddrFrom4(address), length))
	}
	return parts
}

func (s *ClusterSpec) setCloudDefaults() {
	s.Subnets = slices.Clone(s.Subnets)
	onHetzner := s.CloudProvider == CloudHetzner
	for i := range s.Subnets {
		if onHetzner {
			s.Subnets[i].Type = cmp.Or(s.Subnets[i].Type, SubnetPublic)
		}
		s.Subnets[i].Type = cmp.Or(s.Subnets[i].Type, SubnetPrivate)
	}
	// Validate says why a subnet is left without a range.
	if network, err := parseRange(s.NetworkCIDR); err == nil && !onHetzner {
		if divided, err := DivideNetwork(network, s.Subnets); err == nil {
			s.Subnets = divided
		}
	}
	if calico := s.Networking.Calico; calico != nil {
		s.Networking.Calico = new(calico.alwaysEncapsulated())
	}
	if s.Networking.KubeRouter != nil && s.CloudProvider != CloudOpenStack {
		s.Networking.KubeRouter = &KubeRouter{}
	}
	if balancer := s.API.LoadBalancer; balancer != nil && balancer.Type == "" {
		s.API.LoadBalancer = new(s.APIBalancer())
	}
}
