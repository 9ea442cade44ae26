package assets

import (
	"context"
	"net/netip"
	"strings"
)

// AddressForHosts returns a URL from which a host may download the asset by itself, or "" if there is none.
// A mirror's login is the operator's, so a mirror that has one is not shown to hosts.
func (s *Source) AddressForHosts(ctx context.Context, asset Asset) string {
	if s.mirror == nil {
		return upstreamAddress(asset)
	}
	address := s.mirror.url
	if address == nil || address.User != nil || address.RawQuery != "" || isLoopback(address.Hostname()) {
		return ""
	}
	index, err := s.index(ctx)
	if err != nil {
		return "" // The operator's cache may still have the file.
	}
	if file, listed := index.find(asset); listed && file.SHA256 == asset.SHA256 {
		return s.mirror.address(file.Path).String()
	}
	return ""
}

func isLoopback(host string) bool {
	address, err := netip.ParseAddr(host)
	return err == nil && (address.IsLoopback() || address.IsUnspecified()) || strings.HasSuffix("."+strings.ToLower(host), ".localhost")
}

// upstreamAddress is "" for a file that upstream does not publish with that hash.
func upstreamAddress(asset Asset) string {
	if _, pin, pinned := Pinned(asset.Component, asset.Version, asset.Arch); pinned && pin != asset.SHA256 || asset.Image != "" {
		return ""
	}
	location, _ := upstreamURLs(asset.Component, asset.Version, asset.Arch)
	return location
}
