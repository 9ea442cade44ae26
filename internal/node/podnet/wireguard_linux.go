package podnet

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
	"golang.zx2c4.com/wireguard/wgctrl"
	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"

	"github.com/slipway/slipway/internal/node/system"
	"github.com/slipway/slipway/internal/nodeapi"
)

const (
	wireGuardOverhead = 80
	// routeMetric lets a route of the system's own to the same address win, and stay.
	routeMetric = 8473
	// podTable holds the routes that only pods' packets take. It is also the priority of its rule.
	podTable = 8473
)

// keyFile is the content of nodeapi.WireGuardKeyPath.
type keyFile struct {
	Format     int    `json:"format"`
	PrivateKey string `json:"privateKey"`
}

// WireGuardKey returns the node's private key. It is made on first use, and never leaves the machine.
func WireGuardKey(path string) (wgtypes.Key, error) {
	var stored keyFile
	switch err := system.ReadJSON(path, &stored); {
	case errors.Is(err, fs.ErrNotExist):
		key, err := wgtypes.GeneratePrivateKey()
		if err != nil {
			return key, err
		}
		return key, system.WriteJSON(path, keyFile{Format: nodeapi.Format, PrivateKey: key.String()})
	case err != nil:
		return wgtypes.Key{}, fmt.Errorf("%w; remove it to get a new key", err)
	}
	key, err := wgtypes.ParseKey(stored.PrivateKey)
	if err != nil {
		return key, fmt.Errorf("%s holds no key; remove it to get a new one", path)
	}
	return key, nil
}

// SyncWireGuard makes the device match the tunnels, and leaves the sessions of unchanged ones alone.
// Packets leave by the interface that has the uplink's address. It returns the MTU for pods.
func SyncWireGuard(key wgtypes.Key, uplink netip.Addr, self Peer, tunnels []Tunnel) (int, error) {
	mtu, err := uplinkMTU(uplink)
	if err != nil {
		return 0, err
	}
	mtu -= wireGuardOverhead
	link, err := netlink.LinkByName(nodeapi.WireGuardDevice)
	if err != nil {
		return 0, fmt.Errorf("the unit slipway-wireguard has not made the device %s: %w", nodeapi.WireGuardDevice, err)
	}
	if err = configureWireGuard(key, tunnels); err == nil {
		err = raise(link, self, mtu)
	}
	if err != nil {
		return 0, fmt.Errorf("setting up the device %s: %w", nodeapi.WireGuardDevice, err)
	}
	routes, forPods := map[string]*netlink.Route{}, map[string]*netlink.Route{}
	add := func(to map[string]*netlink.Route, table int, prefix netip.Prefix) {
		to[prefix.String()] = &netlink.Route{LinkIndex: link.Attrs().Index, Dst: ipNet(prefix), Scope: netlink.SCOPE_LINK, Table: table, Priority: routeMetric}
	}
	for _, tunnel := range tunnels {
		for _, prefix := range tunnel.Behind {
			add(routes, unix.RT_TABLE_MAIN, prefix)
		}
		if tunnel.ToEndpoint {
			add(forPods, podTable, netip.PrefixFrom(tunnel.Endpoint, 32))
		}
	}
	return mtu, errors.Join(syncRoutes(link, unix.RT_TABLE_MAIN, routes), syncRoutes(link, podTable, forPods), steerPods())
}

// podRule sends what pods begin to podTable first. WireGuard's own packets have no such mark, and so do not loop.
func podRule() *netlink.Rule {
	rule := netlink.NewRule()
	rule.Family, rule.Priority, rule.Table, rule.Mark, rule.Mask = unix.AF_INET, podTable, podTable, nodeapi.PodMark, new(uint32(nodeapi.PodMark))
	return rule
}

func steerPods() error {
	if err := netlink.RuleAdd(podRule()); err != nil && !errors.Is(err, unix.EEXIST) {
		return fmt.Errorf("adding the routing rule for pods: %w", err)
	}
	// Answers from a peer's own address arrive in the tunnel, which a strict check of the way back would drop.
	return os.WriteFile("/proc/sys/net/ipv4/conf/"+nodeapi.WireGuardDevice+"/rp_filter", []byte("2"), 0)
}

func configureWireGuard(key wgtypes.Key, tunnels []Tunnel) error {
	client, err := wgctrl.New()
	if err != nil {
		return err
	}
	defer client.Close()
	have, err := client.Device(nodeapi.WireGuardDevice)
	if err != nil {
		return err
	}
	config := wgtypes.Config{Peers: peerChanges(have.Peers, tunnels)}
	if have.PrivateKey != key || have.ListenPort != nodeapi.PortWireGuard {
		config.PrivateKey, config.ListenPort = &key, new(nodeapi.PortWireGuard)
	} else if len(config.Peers) == 0 {
		return nil
	}
	return client.ConfigureDevice(nodeapi.WireGuardDevice, config)
}

// peerChanges puts removals first, since a new peer may have the ranges of one that is gone.
func peerChanges(have []wgtypes.Peer, tunnels []Tunnel) []wgtypes.PeerConfig {
	unwanted := map[wgtypes.Key]wgtypes.Peer{}
	for _, peer := range have {
		unwanted[peer.PublicKey] = peer
	}
	var removals, changes []wgtypes.PeerConfig
	for _, tunnel := range tunnels {
		old, known := unwanted[tunnel.Key]
		delete(unwanted, tunnel.Key)
		want := wgtypes.PeerConfig{PublicKey: tunnel.Key, ReplaceAllowedIPs: true}
		same := known && len(old.AllowedIPs) == len(tunnel.allowed())
		for _, prefix := range tunnel.allowed() {
			want.AllowedIPs = append(want.AllowedIPs, *ipNet(prefix))
			same = same && slices.ContainsFunc(old.AllowedIPs, func(n net.IPNet) bool { return n.String() == prefix.String() })
		}
		// Behind a translated address, the port that a peer really has is the one that WireGuard has learned.
		if old.Endpoint == nil || old.Endpoint.AddrPort().Addr().Unmap() != tunnel.Endpoint {
			want.Endpoint, same = net.UDPAddrFromAddrPort(netip.AddrPortFrom(tunnel.Endpoint, nodeapi.PortWireGuard)), false
		}
		if !same {
			changes = append(changes, want)
		}
	}
	for key := range unwanted {
		removals = append(removals, wgtypes.PeerConfig{PublicKey: key, Remove: true})
	}
	return append(removals, changes...)
}
