//go:build linux

package main

import (
	"fmt"
	"net/netip"

	"github.com/slipway/slipway/test/lab/dataplane"
	"github.com/slipway/slipway/test/lab/hetznerfake"
)

// site is what lies around the Cloud: the Internet, the dedicated servers, and hosts at another provider.
type site struct {
	resolver netip.Addr
	// key opens root on the machines that exist from the start.
	key string
}

// publicNetworks are joined by one router. On each, the lab has the first address and the router the second.
var publicNetworks = []struct {
	id     string
	prefix netip.Prefix
}{
	{hetznerfake.PublicNetwork, hetznerfake.PublicRange},
	{"robot", netip.MustParsePrefix("198.19.0.0/24")},
	{"elsewhere", netip.MustParsePrefix("198.19.1.0/24")},
}

// asAtHetzner makes root the user who gets a server's keys.
const asAtHetzner = "disable_root: false\nsystem_info: {default_user: {name: root, lock_passwd: true}}\n"

func dedicatedAddresses() (addresses []netip.Addr) {
	for _, d := range hetznerfake.DedicatedServers() {
		addresses = append(addresses, d.Address)
	}
	return addresses
}

func (s site) around(w dataplane.World) dataplane.World {
	internet := dataplane.Router{ID: "internet"}
	for _, n := range publicNetworks {
		lab := n.prefix.Addr().Next()
		w.Networks = append(w.Networks, dataplane.Network{ID: n.id, Internet: []netip.Prefix{netip.PrefixFrom(lab, n.prefix.Bits())}})
		internet.Inside = append(internet.Inside, dataplane.Link{Network: n.id, Addresses: []netip.Prefix{netip.PrefixFrom(lab.Next(), n.prefix.Bits())}, Gateway: lab})
	}
	w.Routers, w.Networks = append(w.Routers, internet), append(w.Networks, dataplane.Network{ID: hetznerfake.VSwitchNetwork, MTU: 1400})

	for _, d := range hetznerfake.DedicatedServers() {
		m := s.existing(d.Name, d.Address)
		if d.OnVSwitch {
			// A link of its own stands for the VLAN, which the lab's kernel may lack.
			m.Ports = append(m.Ports, dataplane.Port{Link: dataplane.Link{Network: hetznerfake.VSwitchNetwork}, Open: true})
		}
		w.Machines = append(w.Machines, m)
	}
	for i, address := range hetznerfake.ForeignHosts {
		w.Machines = append(w.Machines, s.existing(fmt.Sprint("m", i+1), address))
	}
	for i := range w.Machines {
		w.Machines[i].NameServers = []netip.Addr{s.resolver}
		w.Machines[i].Files = map[string]string{"/etc/cloud/cloud.cfg.d/91-hetzner.cfg": asAtHetzner}
	}
	return w
}

// existing returns a machine that no firewall covers.
func (s site) existing(name string, address netip.Addr) dataplane.Machine {
	m := dataplane.Machine{ID: name, Hostname: name, PublicKeys: []string{s.key}, UserData: []byte("#cloud-config\n{}\n")}
	for _, n := range publicNetworks {
		if n.prefix.Contains(address) {
			link := dataplane.Link{Network: n.id, Addresses: []netip.Prefix{netip.PrefixFrom(address, n.prefix.Bits())}, Gateway: n.prefix.Addr().Next().Next()}
			m.Ports = []dataplane.Port{{Link: link, Open: true}}
		}
	}
	return m
}
