// Package vlan joins a dedicated server to the cluster's private network. It changes
// no file of the system's own network settings.
//
// Within Slipway it may import nodeapi and node/system.
package vlan

import (
	"errors"
	"fmt"
	"net"
	"net/netip"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/slipway/slipway/internal/node/system"
	"github.com/slipway/slipway/internal/nodeapi"
)

// routeProtocol tells Slipway's route from one of the user's.
const routeProtocol = 83

// Keep is Up for the machine's stored settings.
func Keep() error {
	var config nodeapi.VLAN
	if err := system.ReadJSON(nodeapi.VLANPath, &config); err != nil {
		return err
	}
	return Up(config)
}

// Up makes what is missing of the interface, its address and the route. An interface of
// the user's that has the address already serves in place of a new one.
func Up(config nodeapi.VLAN) error {
	link, err := holderOf(config.Address.Addr())
	if err == nil && (link == nil || link.Attrs().Name == nodeapi.VLANDevice) {
		link, err = ensureDevice(config)
	}
	if err != nil {
		return fmt.Errorf("setting up VLAN %d on %s: %w", config.ID, config.Parent, err)
	}
	err = netlink.RouteAdd(&netlink.Route{
		LinkIndex: link.Attrs().Index, Dst: ipNet(config.Network), Gw: config.Gateway.AsSlice(),
		MTU: nodeapi.VSwitchMTU, Protocol: routeProtocol,
	})
	if err != nil && !errors.Is(err, unix.EEXIST) {
		return fmt.Errorf("adding the route to %s through %s: %w", config.Network, config.Gateway, err)
	}
	return nil
}

func ipNet(prefix netip.Prefix) *net.IPNet {
	return &net.IPNet{IP: prefix.Addr().AsSlice(), Mask: net.CIDRMask(prefix.Bits(), 32)}
}

// holderOf returns nil if no interface has the address.
func holderOf(address netip.Addr) (netlink.Link, error) {
	addresses, err := netlink.AddrList(nil, netlink.FAMILY_V4)
	for _, candidate := range addresses {
		if candidate.IP.Equal(address.AsSlice()) {
			return netlink.LinkByIndex(candidate.LinkIndex)
		}
	}
	return nil, err
}

func ensureDevice(config nodeapi.VLAN) (netlink.Link, error) {
	link, err := netlink.LinkByName(nodeapi.VLANDevice)
	if _, missing := errors.AsType[netlink.LinkNotFoundError](err); missing {
		link, err = addDevice(config)
	}
	if err != nil {
		return nil, err
	}
	if err := netlink.AddrAdd(link, &netlink.Addr{IPNet: ipNet(config.Address)}); err != nil && !errors.Is(err, unix.EEXIST) {
		return nil, err
	}
	return link, netlink.LinkSetUp(link)
}

func addDevice(config nodeapi.VLAN) (netlink.Link, error) {
	parent, err := netlink.LinkByName(config.Parent)
	if err != nil {
		return nil, err
	}
	attributes := netlink.NewLinkAttrs()
	attributes.Name, attributes.ParentIndex, attributes.MTU = nodeapi.VLANDevice, parent.Attrs().Index, nodeapi.VSwitchMTU
	link := &netlink.Vlan{LinkAttrs: attributes, VlanId: config.ID}
	switch err := netlink.LinkAdd(link); {
	case errors.Is(err, unix.EOPNOTSUPP):
		return nil, errors.New("the kernel lacks the module 8021q; install the running kernel's modules")
	case errors.Is(err, unix.EEXIST):
		return nil, fmt.Errorf("another interface carries that VLAN, and lacks the address %s; set the host's nodeAddress to the one that it has", config.Address.Addr())
	default:
		return link, err
	}
}

// Down removes what Up made.
func Down() error {
	routes, err := netlink.RouteListFiltered(netlink.FAMILY_V4, &netlink.Route{Protocol: routeProtocol}, netlink.RT_FILTER_PROTOCOL)
	for _, route := range routes {
		err = errors.Join(err, netlink.RouteDel(&route))
	}
	if link, absent := netlink.LinkByName(nodeapi.VLANDevice); absent == nil {
		err = errors.Join(err, netlink.LinkDel(link))
	}
	return err
}
