package machine

import "net/netip"

// sharedRange is that of carriers' NAT, and of VPNs that encrypt by themselves.
var sharedRange = netip.MustParsePrefix("100.64.0.0/10")

// IsPublic reports whether packets to an address may cross the Internet.
func IsPublic(address netip.Addr) bool {
	return address.IsGlobalUnicast() && !address.IsPrivate() && !sharedRange.Contains(address)
}

// AddressFrom returns where another machine reaches this one.
func (m Machine) AddressFrom(other Machine) netip.Addr {
	if other.Server.Outside && m.Server.PublicAddress.IsValid() {
		return m.Server.PublicAddress
	}
	return m.PeerAddress
}
