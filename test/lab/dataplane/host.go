//go:build linux

package dataplane

import (
	"encoding/binary"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/slipway/slipway/internal/cloud/local/engine"
)

// host is a namespace with unfiltered links: a router, a balancer or the Internet.
type host struct {
	fabric    *fabric
	namespace *os.File
	prefix    string
	named     int
	// links holds the name of each link.
	links map[linkKey]string
	rules ruleset
}

type linkKey struct{ network, mac string }

func (l Link) key() linkKey { return linkKey{l.Network, l.MAC} }

func (f *fabric) host(namespace *os.File, linkPrefix string) *host {
	return &host{fabric: f, namespace: namespace, prefix: linkPrefix, links: map[linkKey]string{}}
}

// follow changes links and addresses in place, so that connections go on.
func (h *host) follow(links []Link) error {
	for key, name := range h.links {
		if !slices.ContainsFunc(links, func(link Link) bool { return link.key() == key }) {
			if err := deleteLink(h.namespace, name); err != nil {
				return err
			}
			delete(h.links, key)
		}
	}
	names := make([]string, len(links))
	for i, link := range links {
		if h.links[link.key()] == "" {
			h.named++
			name := fmt.Sprint(h.prefix, h.named)
			if _, err := h.fabric.connect(link.Network, h.namespace, name, link.MAC); err != nil {
				return err
			}
			h.links[link.key()] = name
		}
		names[i] = h.links[link.key()]
	}
	return configure(h.namespace, names, links)
}

func (h *host) remove() error {
	if err := h.follow(nil); err != nil {
		return err
	}
	return h.namespace.Close()
}

// configure gives the named links their addresses, and the namespace its default route.
func configure(namespace *os.File, names []string, links []Link) error {
	return engine.InNetwork(namespace, func() error {
		routed := false
		for i, want := range links {
			link, err := netlink.LinkByName(names[i])
			if err == nil {
				err = setAddresses(link, want.Addresses)
			}
			if err == nil && !routed && want.Gateway.IsValid() {
				routed = true
				err = netlink.RouteReplace(&netlink.Route{LinkIndex: link.Attrs().Index, Gw: want.Gateway.AsSlice(), Flags: int(netlink.FLAG_ONLINK)})
			}
			for _, route := range want.Routes {
				if err == nil {
					err = netlink.RouteReplace(&netlink.Route{LinkIndex: link.Attrs().Index, Dst: ipNet(route.To), Gw: route.Via.AsSlice(), Flags: int(netlink.FLAG_ONLINK)})
				}
			}
			if err != nil {
				return fmt.Errorf("setting up the link to network %s: %w", want.Network, err)
			}
		}
		return nil
	})
}

func ipNet(prefix netip.Prefix) *net.IPNet {
	return &net.IPNet{IP: prefix.Addr().AsSlice(), Mask: net.CIDRMask(prefix.Bits(), 32)}
}

func setAddresses(link netlink.Link, want []netip.Prefix) error {
	if err := netlink.LinkSetUp(link); err != nil {
		return err
	}
	have, err := netlink.AddrList(link, netlink.FAMILY_V4)
	if err != nil {
		return err
	}
	var kept []string
	for _, address := range slices.Backward(have) {
		text := address.IPNet.String()
		if slices.ContainsFunc(want, func(prefix netip.Prefix) bool { return prefix.String() == text }) {
			kept = append(kept, text)
		} else if err := netlink.AddrDel(link, &address); err != nil {
			return err
		}
	}
	for _, prefix := range want {
		if slices.Contains(kept, prefix.String()) {
			continue
		}
		address := &netlink.Addr{IPNet: ipNet(prefix)}
		if err := netlink.AddrReplace(link, address); err != nil {
			return err
		}
		if err := announce(link.Attrs(), prefix.Addr()); err != nil {
			return fmt.Errorf("announcing %s: %w", prefix.Addr(), err)
		}
	}
	return nil
}

// announce sends a gratuitous ARP request, since neighbours may know the address by an earlier owner's MAC.
func announce(link *netlink.LinkAttrs, address netip.Addr) error {
	socket, err := unix.Socket(unix.AF_PACKET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	ethernetIPv4Request := []byte{0, 1, 8, 0, 6, 4, 0, 1}
	packet := slices.Concat(ethernetIPv4Request, link.HardwareAddr, address.AsSlice(), make([]byte, 6), address.AsSlice())
	return unix.Sendto(socket, packet, 0, &unix.SockaddrLinklayer{
		Protocol: binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, unix.ETH_P_ARP)),
		Ifindex:  link.Index, Halen: 6, Addr: [8]byte{0xff, 0xff, 0xff, 0xff, 0xff, 0xff},
	})
}
