package preflight

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"
)

type address struct {
	device string
	prefix netip.Prefix
}

type route struct {
	// to is 0.0.0.0/0 for a default route.
	to              netip.Prefix
	device          string
	gateway, source netip.Addr
	metric          int
}

type listener struct {
	protocol string
	port     int
	// process is empty for a socket of the kernel's.
	process string
}

// parsePrefix also reads a bare address, as ip(8) prints a /32.
func parsePrefix(text string) (netip.Prefix, error) {
	if !strings.Contains(text, "/") {
		text += "/32"
	}
	return netip.ParsePrefix(text)
}

func optionalAddress(text string) netip.Addr {
	address, _ := netip.ParseAddr(text) // the zero value says that there is none
	return address
}

func parseAddresses(lines []string) (addresses []address) {
	for _, line := range lines {
		words := strings.Fields(line)
		if prefix, err := parsePrefix(wordAfter(words, "inet")); err == nil {
			addresses = append(addresses, address{device: words[1], prefix: prefix})
		}
	}
	return addresses
}

func parseRoutes(lines []string) (routes []route) {
	for _, line := range lines {
		words := strings.Fields(line)
		if len(words) == 0 {
			continue
		}
		r := route{
			device: wordAfter(words, "dev"), metric: number(wordAfter(words, "metric")),
			gateway: optionalAddress(wordAfter(words, "via")), source: optionalAddress(wordAfter(words, "src")),
		}
		if words[0] == "nexthop" && len(routes) > 0 && routes[len(routes)-1].device == "" {
			routes[len(routes)-1].device, routes[len(routes)-1].gateway = r.device, r.gateway
			continue
		}
		var err error
		if r.to, err = parsePrefix(strings.Replace(words[0], "default", "0.0.0.0/0", 1)); err == nil {
			routes = append(routes, r)
		}
	}
	return routes
}

func parseListeners(lines []string) (listeners []listener) {
	for _, line := range lines {
		words := strings.Fields(line)
		if len(words) < 5 {
			continue
		}
		l := listener{protocol: words[0], port: number(words[4][strings.LastIndex(words[4], ":")+1:])}
		if _, users, ok := strings.Cut(line, `users:(("`); ok {
			l.process, _, _ = strings.Cut(users, `"`)
		}
		listeners = append(listeners, l)
	}
	return listeners
}

// resolverFiles are tried in turn. The later ones hold the real resolvers of a
// host whose /etc/resolv.conf points at a stub on loopback.
var resolverFiles = []string{"/etc/resolv.conf", "/run/systemd/resolve/resolv.conf", "/run/NetworkManager/no-stub-resolv.conf"}

func parseNameservers(lines []string) (servers []netip.Addr) {
	for _, line := range lines {
		if words := strings.Fields(line); len(words) >= 2 && words[0] == "nameserver" {
			if server, err := netip.ParseAddr(words[1]); err == nil {
				servers = append(servers, server)
			}
		}
	}
	return servers
}

// resolvers returns the IPv4 resolvers that a pod can reach, and a file that lists
// them and none on loopback, if there is one.
func (f *Facts) resolvers() (file string, servers []string) {
	for _, candidate := range resolverFiles {
		var usable []string
		loops := false
		for _, server := range f.nameservers[candidate] {
			if server.IsLoopback() || server.IsUnspecified() {
				loops = true
			} else if server.Is4() {
				usable = append(usable, server.String())
			}
		}
		if len(usable) > 0 && !loops {
			return candidate, usable
		}
		if len(servers) == 0 {
			servers = usable
		}
	}
	return "", servers
}

// deviceOf returns the interface that has an address, or nothing.
func (f *Facts) deviceOf(wanted netip.Addr) string {
	for _, a := range f.addresses {
		if a.prefix.Addr() == wanted {
			return a.device
		}
	}
	return ""
}

func (f *Facts) defaultRoute() (route, bool) {
	defaults := slices.DeleteFunc(slices.Clone(f.routes), func(r route) bool { return r.to.Bits() != 0 })
	if len(defaults) == 0 {
		return route{}, false
	}
	return slices.MinFunc(defaults, func(a, b route) int { return cmp.Compare(a.metric, b.metric) }), true
}

// defaultAddress returns the address of the default route, or else the host's only one.
func (f *Facts) defaultAddress() netip.Addr {
	candidates := slices.DeleteFunc(slices.Clone(f.addresses), func(a address) bool { return !a.prefix.Addr().IsGlobalUnicast() })
	best, routed := f.defaultRoute()
	if !routed {
		if len(candidates) == 1 {
			return candidates[0].prefix.Addr()
		}
		return netip.Addr{}
	}
	var first, besideGateway netip.Addr
	for _, a := range candidates {
		if a.device == best.device {
			first = cmp.Or(first, a.prefix.Addr())
			if a.prefix.Contains(best.gateway) {
				besideGateway = cmp.Or(besideGateway, a.prefix.Addr())
			}
		}
	}
	return cmp.Or(best.source, besideGateway, first)
}

func (f *Facts) sshPort() int {
	for _, l := range f.listeners {
		if l.protocol == "tcp" && l.process == "sshd" && (l.port < 6000 || l.port > 6100) { // not a forwarded display
			return l.port
		}
	}
	return 22
}

// firewalldZone returns the zone of an interface.
func (f *Facts) firewalldZone(device string) string {
	var zone string
	for _, line := range f.firewalld[1:] {
		words := strings.Fields(line)
		if !strings.HasPrefix(line, " ") {
			zone = words[0]
		} else if len(words) > 0 && words[0] == "interfaces:" && slices.Contains(words, device) {
			return zone
		}
	}
	return f.firewalld[0]
}
