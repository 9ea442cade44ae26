package podnet

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"math"
	"net"
	"net/netip"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/slipway/slipway/internal/nodeapi"
)

const (
	networkID     = 1
	vxlanOverhead = 50
)

// SyncVXLAN makes the kernel's devices and routes match the peers, which do not include
// this node. A pathMTU other than zero bounds the uplink's. It returns the MTU for pods.
func SyncVXLAN(address netip.Addr, pathMTU int, self Peer, peers []Peer) (int, error) {
	mtu, err := uplinkMTU(address)
	if err != nil {
		return 0, err
	}
	mtu = min(mtu-vxlanOverhead, PodMTU(pathMTU))
	device, err := ensureDevice(address, self, mtu)
	if err != nil {
		return 0, fmt.Errorf("setting up the device %s: %w", nodeapi.VXLANDevice, err)
	}

	index := device.Attrs().Index
	var tunnels, neighbours []netlink.Neigh
	routes := map[string]*netlink.Route{}
	for _, peer := range peers {
		if !peer.Pods.IsValid() || !peer.Address.IsValid() || peer.Pods.Overlaps(self.Pods) {
			continue
		}
		gateway := peer.Pods.Addr().AsSlice()
		entry := netlink.Neigh{LinkIndex: index, Family: unix.AF_INET, State: netlink.NUD_PERMANENT, IP: gateway, HardwareAddr: peer.hardwareAddress()}
		neighbours = append(neighbours, entry)
		entry.Family, entry.Flags, entry.IP = unix.AF_BRIDGE, netlink.NTF_SELF, peer.Address.AsSlice()
		tunnels = append(tunnels, entry)
		routes[peer.Pods.String()] = &netlink.Route{LinkIndex: index, Dst: ipNet(peer.Pods), Gw: gateway, Flags: unix.RTNH_F_ONLINK}
	}
	// In this order, no route leads to an entry that is not there yet.
	return mtu, errors.Join(
		syncNeighbours(index, unix.AF_BRIDGE, tunnels),
		syncNeighbours(index, unix.AF_INET, neighbours),
		syncRoutes(device, unix.RT_TABLE_MAIN, routes))
}

func ipNet(prefix netip.Prefix) *net.IPNet {
	return &net.IPNet{IP: prefix.Addr().AsSlice(), Mask: net.CIDRMask(prefix.Bits(), 32)}
}

// PodMTU returns the largest packet of a pod that VXLAN carries over a path. A pathMTU of zero sets no bound.
func PodMTU(pathMTU int) int { return cmp.Or(pathMTU, math.MaxInt) - vxlanOverhead }

func uplinkMTU(address netip.Addr) (int, error) {
	addresses, err := netlink.AddrList(nil, netlink.FAMILY_V4)
	if err != nil {
		return 0, fmt.Errorf("listing addresses: %w", err)
	}
	for _, candidate := range addresses {
		if !candidate.IP.Equal(address.AsSlice()) {
			continue
		}
		link, err := netlink.LinkByIndex(candidate.LinkIndex)
		if err != nil {
			return 0, fmt.Errorf("finding the interface of %s: %w", address, err)
		}
		if link.Attrs().Flags&net.FlagLoopback != 0 { // a routed address: packets leave elsewhere
			return 1500, nil
		}
		return link.Attrs().MTU, nil
	}
	return 0, fmt.Errorf("the node's address %s is on no interface", address)
}

func ensureDevice(address netip.Addr, self Peer, mtu int) (netlink.Link, error) {
	device, err := netlink.LinkByName(nodeapi.VXLANDevice)
	if _, missing := errors.AsType[netlink.LinkNotFoundError](err); err != nil && !missing {
		return nil, err
	}
	if have, ok := device.(*netlink.Vxlan); !ok || !have.SrcAddr.Equal(address.AsSlice()) || !bytes.Equal(have.HardwareAddr, self.hardwareAddress()) {
		if device != nil {
			if err := netlink.LinkDel(device); err != nil {
				return nil, err
			}
		}
		attributes := netlink.NewLinkAttrs()
		attributes.Name, attributes.MTU, attributes.HardwareAddr = nodeapi.VXLANDevice, mtu, self.hardwareAddress()
		device = &netlink.Vxlan{LinkAttrs: attributes, VxlanId: networkID, Port: nodeapi.PortVXLAN, SrcAddr: address.AsSlice()}
		if err := netlink.LinkAdd(device); err != nil {
			return nil, err
		}
	}
	return device, raise(device, self, mtu)
}

// raise gives a device of the overlay its MTU and address, and brings it up.
func raise(device netlink.Link, self Peer, mtu int) error {
	if device.Attrs().MTU != mtu {
		if err := netlink.LinkSetMTU(device, mtu); err != nil {
			return err
		}
	}
	// The node's own packets to other nodes' pods come from this address, so it may have no earlier one.
	own := &netlink.Addr{IPNet: ipNet(netip.PrefixFrom(self.Pods.Addr(), 32))}
	if err := netlink.AddrAdd(device, own); err != nil && !errors.Is(err, unix.EEXIST) {
		return err
	}
	have, err := netlink.AddrList(device, netlink.FAMILY_V4)
	for _, address := range have {
		if !address.IP.Equal(own.IP) {
			err = errors.Join(err, netlink.AddrDel(device, &address))
		}
	}
	return errors.Join(err, netlink.LinkSetUp(device))
}

func syncNeighbours(index, family int, want []netlink.Neigh) error {
	have, err := netlink.NeighList(index, family)
	if err != nil {
		return fmt.Errorf("listing the overlay's peers: %w", err)
	}
	key := func(n netlink.Neigh) string { return n.IP.String() + " " + n.HardwareAddr.String() }
	missing := map[string]netlink.Neigh{}
	for _, entry := range want {
		missing[key(entry)] = entry
	}
	var failures []error
	for _, entry := range have {
		if entry.State&netlink.NUD_PERMANENT == 0 {
			continue
		}
		if _, wanted := missing[key(entry)]; wanted {
			delete(missing, key(entry))
		} else if err := netlink.NeighDel(&entry); err != nil {
			failures = append(failures, fmt.Errorf("removing peer %s: %w", entry.IP, err))
		}
	}
	for _, entry := range missing {
		if err := netlink.NeighSet(&entry); err != nil {
			failures = append(failures, fmt.Errorf("adding peer %s: %w", entry.IP, err))
		}
	}
	return errors.Join(failures...)
}

func syncRoutes(device netlink.Link, table int, missing map[string]*netlink.Route) error {
	have, err := netlink.RouteListFiltered(netlink.FAMILY_V4, &netlink.Route{LinkIndex: device.Attrs().Index, Table: table}, netlink.RT_FILTER_OIF|netlink.RT_FILTER_TABLE)
	if err != nil {
		return fmt.Errorf("listing the overlay's routes: %w", err)
	}
	var failures []error
	for _, route := range have {
		if want := missing[route.Dst.String()]; want != nil && want.Gw.Equal(route.Gw) {
			delete(missing, route.Dst.String())
		} else if err := netlink.RouteDel(&route); err != nil {
			failures = append(failures, fmt.Errorf("removing the route to %s: %w", route.Dst, err))
		}
	}
	for _, route := range missing {
		if err := netlink.RouteReplace(route); err != nil {
			failures = append(failures, fmt.Errorf("adding the route to %s: %w", route.Dst, err))
		}
	}
	return errors.Join(failures...)
}

// RemoveDevices deletes the network's devices, and with them its routes.
func RemoveDevices() (err error) {
	_ = netlink.RuleDel(podRule()) // Most nodes have none.
	for _, name := range []string{
		nodeapi.VXLANDevice, nodeapi.WireGuardDevice, nodeapi.BridgeDevice, "vxlan.calico", "wireguard.cali",
		"cilium_host", "cilium_vxlan", "cilium_geneve", "cilium_wg0", "kube-bridge", "kube-dummy-if",
	} {
		err = errors.Join(err, RemoveDevice(name))
	}
	return err
}

// RemoveRoutes deletes those that a network add-on made to parts of the pod range.
func RemoveRoutes(pods netip.Prefix) error {
	routes, err := netlink.RouteList(nil, netlink.FAMILY_V4)
	for _, route := range routes {
		to, _ := netip.ParsePrefix(route.Dst.String()) // A default route lies within nothing.
		if byBGP := route.Protocol == unix.RTPROT_BIRD || route.Protocol == kubeRouterProtocol; byBGP && to.Bits() >= pods.Bits() && pods.Contains(to.Addr()) {
			err = errors.Join(err, netlink.RouteDel(&route))
		}
	}
	return err
}

// kubeRouterProtocol marks kube-router's routes.
const kubeRouterProtocol = 17

// RemoveDevice deletes a device if it is there.
func RemoveDevice(name string) error {
	device, err := netlink.LinkByName(name)
	if _, missing := errors.AsType[netlink.LinkNotFoundError](err); missing {
		return nil
	}
	if err == nil {
		err = netlink.LinkDel(device)
	}
	if err != nil {
		return fmt.Errorf("removing the device %s: %w", name, err)
	}
	return nil
}
