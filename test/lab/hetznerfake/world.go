package hetznerfake

import (
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"time"

	"github.com/slipway/slipway/test/lab/dataplane"
)

// The networks that World refers to, and that its caller adds.
const (
	PublicNetwork  = "public"
	VSwitchNetwork = "vswitch"
)

// PublicGateway is the router of Cloud servers' public interfaces.
var PublicGateway = netip.MustParseAddr("198.18.0.2")

// ForeignHosts are the addresses of the lab's machines at another provider.
var ForeignHosts = []netip.Addr{netip.MustParseAddr("198.19.1.11"), netip.MustParseAddr("198.19.1.12")}

// AllowAll names a security group that World has, for a port that checks only its source addresses.
const AllowAll = "allow-all"

// Inventory returns a line for each thing in the first project, in a fixed order.
func (f *Fake) Inventory() (lines []string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	p := f.projects[Token]
	p.advance()
	for _, collection := range collections {
		for _, r := range all[resource](p, collection) {
			lines = append(lines, fmt.Sprintf("%s %s %s", r.common().kind(), r.common().Name, encode(p.show(r))))
		}
	}
	return lines
}

// World returns what the first project's machines and packets are to do.
func (f *Fake) World() dataplane.World {
	f.mu.Lock()
	defer f.mu.Unlock()
	p := f.projects[Token]
	p.advance()
	w := dataplane.World{Groups: map[string]dataplane.Group{"outbound": {Rules: []dataplane.Rule{{Egress: true}}}, AllowAll: {Rules: []dataplane.Rule{{Egress: true}, {}}}}}
	for _, n := range all[*network](p, "networks") {
		w.Networks, w.Routers = append(w.Networks, dataplane.Network{ID: n.planeID(), MTU: 1450}), append(w.Routers, n.router())
	}
	for _, v := range all[*volume](p, "volumes") {
		w.Volumes = append(w.Volumes, dataplane.Volume{ID: v.device(), Bytes: int64(v.Size) << 30})
	}
	for _, wall := range all[*firewall](p, "firewalls") {
		w.Groups[wall.Name] = wall.group()
	}
	for _, s := range all[*server](p, "servers") {
		// The lab has one system, and one processor.
		if s.started && s.image.kind() == "system" && s.image.architecture == "x86" {
			w.Machines = append(w.Machines, p.machine(s))
		}
	}
	for _, b := range all[*balancer](p, "load_balancers") {
		if b.public || len(b.networks) > 0 {
			w.Balancers = append(w.Balancers, p.planeBalancer(b))
		}
	}
	return w
}

func (n *network) planeID() string { return fmt.Sprint("network-", n.ID) }

func (n *network) router() dataplane.Router {
	r := dataplane.Router{ID: n.planeID(), Inside: []dataplane.Link{{Network: n.planeID(), Addresses: []netip.Prefix{netip.PrefixFrom(n.gateway(), n.Range.Bits())}}}}
	for _, s := range n.Subnets {
		if s.VSwitch != 0 {
			r.Inside = append(r.Inside, dataplane.Link{Network: VSwitchNetwork, Addresses: []netip.Prefix{netip.PrefixFrom(n.gatewayOf(s), s.Range.Bits())}})
		}
	}
	return r
}

// link has no neighbours: as at Hetzner, every packet goes through the gateway.
func (n *network) link(m *Common) dataplane.Link {
	return dataplane.Link{
		Network: n.planeID(), MAC: mac(n.members[m], n.ID), Addresses: []netip.Prefix{netip.PrefixFrom(n.members[m], 32)}, Routes: []dataplane.Route{{To: n.Range, Via: n.gateway()}},
	}
}

func publicLink(address netip.Addr) dataplane.Link {
	return dataplane.Link{Network: PublicNetwork, MAC: mac(address, 0), Addresses: []netip.Prefix{netip.PrefixFrom(address, PublicRange.Bits())}, Gateway: PublicGateway}
}

// mac follows the address, so that no neighbour's cache is stale when another server takes that over.
func mac(address netip.Addr, network int64) string {
	a := address.As4()
	return fmt.Sprintf("02:%02x:%02x:%02x:%02x:%02x", byte(network), a[0], a[1], a[2], a[3])
}

func (f *firewall) group() (g dataplane.Group) {
	for _, r := range f.Rules {
		first, last := r.ports()
		for _, source := range r.Sources {
			if source.Addr().Is4() {
				g.Rules = append(g.Rules, dataplane.Rule{Protocol: r.Protocol, FirstPort: first, LastPort: last, RemotePrefix: source})
			}
		}
	}
	return g
}

// machine filters the public interface alone, and only if the server has a firewall.
func (p *project) machine(s *server) dataplane.Machine {
	m := dataplane.Machine{ID: strconv.FormatInt(s.ID, 10), Hostname: s.Name, UserData: []byte(s.userData), PublicKeys: s.keys, Off: s.status != "running"}
	if s.ip != nil {
		port := dataplane.Port{Link: publicLink(s.ip.address), Groups: []string{AllowAll}}
		for _, f := range p.firewallsOf(s) {
			port.Groups = append(port.Groups, f.Name)
			port.Groups[0] = "outbound"
		}
		m.Ports = append(m.Ports, port)
	}
	for _, n := range s.networks {
		m.Ports = append(m.Ports, dataplane.Port{Link: n.link(&s.Common), Groups: []string{AllowAll}})
	}
	for _, v := range s.volumes(p) {
		m.Disks = append(m.Disks, dataplane.Disk{Volume: v.device(), Name: v.device()})
	}
	return m
}

func (p *project) planeBalancer(b *balancer) dataplane.Balancer {
	plane := dataplane.Balancer{ID: fmt.Sprint("balancer-", b.ID, "-", b.public), Link: publicLink(b.address), Address: netip.IPv4Unspecified()}
	if len(b.networks) > 0 {
		plane.Inside = b.networks[0].link(&b.Common)
	}
	if !b.public {
		plane.Link, plane.Inside = plane.Inside, dataplane.Link{}
	}
	for _, s := range b.Services {
		listener := dataplane.Listener{Port: s.ListenPort, Monitor: &dataplane.Monitor{Timeout: time.Duration(s.Check.Timeout) * time.Second}}
		if check := s.Check.HTTP; check != nil {
			listener.Monitor.Scheme, listener.Monitor.Path = map[bool]string{false: "http", true: "https"}[check.TLS], check.Path
			for _, code := range check.Codes {
				status, _ := strconv.Atoi(code) // A pattern such as 2?? matches nothing here.
				listener.Monitor.Statuses = append(listener.Monitor.Statuses, status)
			}
		}
		for _, address := range p.members(b) {
			listener.Members = append(listener.Members, dataplane.Member{Address: netip.AddrPortFrom(address, s.DestinationPort), Check: netip.AddrPortFrom(address, s.Check.Port)})
		}
		plane.Listeners = append(plane.Listeners, listener)
	}
	return plane
}

func (p *project) members(b *balancer) (addresses []netip.Addr) {
	for _, t := range b.targets {
		if t.Type == "ip" {
			addresses = append(addresses, t.IP.IP)
		}
	}
	for _, s := range all[*server](p, "servers") {
		switch i := slices.IndexFunc(b.targets, func(t target) bool { return t.covers(s) }); {
		case i < 0:
		case !b.targets[i].UsePrivateIP && s.ip != nil:
			addresses = append(addresses, s.ip.address)
		case b.targets[i].UsePrivateIP && len(b.networks) > 0 && slices.Contains(s.networks, b.networks[0]):
			addresses = append(addresses, b.networks[0].members[&s.Common])
		}
	}
	return addresses
}
