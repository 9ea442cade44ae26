package spec

import (
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"

	"github.com/slipway/slipway/internal/spec/source"
)

func (v *validator) network() {
	s := v.Config.Cluster.Spec
	v.each("spec.additionalSans", s.AdditionalSANs, checkSAN)
	v.optional("spec.masterPublicName", s.MasterPublicName, checkSAN)
	v.optional("spec.api.endpoint", s.API.Endpoint, checkEndpoint)
	if builtin := s.Networking.Builtin; builtin != nil {
		v.check("spec.networking.builtin.cniVersion", checkVersion("CNI plugins", builtin.CNIVersion))
	}
	if s.Networking.Calico != nil {
		v.calico("spec.networking.calico", s)
	}
	v.plugin()
	v.dns("spec.kubeDNS", s)

	proxy := s.EgressProxy
	if proxy.HTTPProxy != (Proxy{}) {
		v.check("spec.egressProxy.httpProxy", checkProxy(proxy.HTTPProxy.URL()))
	}
	if proxy.HTTPSProxy != (Proxy{}) {
		v.check("spec.egressProxy.httpsProxy", checkProxy(proxy.HTTPSProxy.URL()))
	}
	for _, name := range SplitList(proxy.Excludes) {
		if !excludeForm.MatchString(name) {
			v.failf("spec.egressProxy.excludes", "%q is not a name, an address or a range", name)
		}
	}
	if proxy.Excludes != "" && proxy.HTTPProxy.Host+proxy.HTTPSProxy.Host == "" {
		v.failf("spec.egressProxy.excludes", "has no effect without httpProxy.host; set that, or remove this")
	}
}

var (
	excludeForm   = regexp.MustCompile(`^[-A-Za-z0-9_.*:/\[\]]+$`)
	proxyForm     = regexp.MustCompile(`^(https?|socks5h?)://([-A-Za-z0-9_.~%!*+=:]+@)?[-A-Za-z0-9_.:\[\]]+/?$`)
	plainURLForm  = regexp.MustCompile(`^[-A-Za-z0-9_.~:/\[\]]+$`)
	registryForm  = regexp.MustCompile(`^[a-z0-9][-a-z0-9_.]*(:\d{1,5})?(/[a-z0-9][-a-z0-9_.]*)*/?$`)
	detectionForm = regexp.MustCompile(`^(first-found|kubernetes-internal-ip|(can-reach|interface|skip-interface|cidr)=[[:graph:]]+)$`)
)

// checkProxy leaves the URL out of its message, since it may hold a password.
func checkProxy(location string) error {
	if u, err := url.Parse(location); err != nil || !proxyForm.MatchString(location) || u.Port() != "" && !isPort(u.Port()) {
		return errors.New("not a host or a URL such as http://proxy.example.com:3128; write special characters of a password as %XX")
	}
	return nil
}

func isPort(text string) bool {
	port, err := strconv.ParseUint(text, 10, 16)
	return err == nil && port > 0
}

func checkEndpoint(endpoint string) error {
	if host, port, err := net.SplitHostPort(endpoint); err != nil || !isPort(port) || !isAddress(host) && !isHostName(host) {
		return fmt.Errorf("%q is not a host and a port, such as api.example.com:6443", endpoint)
	}
	return nil
}

func checkPrefix(text string) error {
	if _, err := netip.ParsePrefix(text); err != nil {
		return fmt.Errorf("%q is not a range, such as 192.0.2.0/24", text)
	}
	return nil
}

// checkURL accepts no credentials, query or fragment.
func checkURL(location, example string, schemes ...string) error {
	u, err := url.Parse(location)
	switch {
	case err == nil && u.User != nil:
		return errors.New("the URL holds credentials, which would be stored and printed; remove them")
	case err != nil || !plainURLForm.MatchString(location) || !slices.Contains(schemes, u.Scheme) || (u.Host == "") != (u.Scheme == "file"):
		return fmt.Errorf("not a URL such as %s", example)
	}
	return nil
}

func checkIssuer(location string) error {
	return checkURL(location, "https://login.example.com", "https")
}

func checkBackupStore(location string) error {
	return checkURL(location, "s3://bucket/folder, swift://container/folder or file:///folder", "s3", "swift", "file")
}

func (v *validator) calico(path string, s ClusterSpec) {
	c := *s.Networking.Calico
	if vxlan, ipip := c.Encapsulation(); vxlan != Never && ipip != Never {
		v.failf(path, "VXLAN and IP in IP are both on; set one of vxlanMode and ipipMode to Never")
	}
	if c.MTU != 0 && (c.MTU < 576 || c.MTU > 65535) {
		v.failf(path+".mtu", "%d is not an MTU; use 576 to 65535, or remove it to have it worked out", c.MTU)
	}
	if pods, err := parseRange(s.PodCIDR); c.BlockSize != 0 && err == nil && (c.BlockSize < max(20, pods.Bits()) || c.BlockSize > 32) {
		v.failf(path+".blockSize", "%d is not a size of blocks in %s; use %d to 32", c.BlockSize, pods, max(20, pods.Bits()))
	}
	v.check(path+".prometheusMetricsPort", checkPort(c.PrometheusMetricsPort))
	if c.Registry != "" && !registryForm.MatchString(c.Registry) {
		v.failf(path+".registry", "not a registry, such as registry.example.com/mirror")
	}
	if method := c.IPv4AutoDetectionMethod; method != "" && !detectionForm.MatchString(method) {
		v.failf(path+".ipv4AutoDetectionMethod", "%q is not one of Calico's methods, such as interface=eth.* or cidr=192.0.2.0/24", method)
	}
}

func (v *validator) dns(path string, s ClusterSpec) {
	servers := func(path string, servers []string) {
		v.each(path, servers, checkNameserver)
		if len(servers) > 15 {
			v.failf(path, "CoreDNS takes at most 15 servers, not %d", len(servers))
		}
	}
	servers(path+".upstreamNameservers", s.KubeDNS.UpstreamNameservers)
	for _, domain := range slices.Sorted(maps.Keys(s.KubeDNS.StubDomains)) {
		at := path + ".stubDomains." + source.Printable(domain)
		v.check(at, checkSubdomain(domain))
		servers(at, s.KubeDNS.StubDomains[domain])
		if len(s.KubeDNS.StubDomains[domain]) == 0 || slices.Contains([]string{s.ClusterDNSDomain, "in-addr.arpa", "ip6.arpa"}, domain) {
			v.failf(at, "needs at least one server, and a domain other than the cluster's own")
		}
	}
	v.optional(path+".nodeLocalDNS.localIP", s.KubeDNS.NodeLocalDNS.LocalIP, func(text string) error {
		address, err := netip.ParseAddr(text)
		if err != nil || !address.Is4() || !address.IsLinkLocalUnicast() && !address.IsGlobalUnicast() {
			return fmt.Errorf("%q is not an IPv4 address that every node can take, such as 169.254.20.10", text)
		}
		for _, taken := range []string{s.PodCIDR, s.ServiceClusterIPRange, "169.254.169.0/24"} {
			if prefix, err := netip.ParsePrefix(taken); err == nil && prefix.Contains(address) {
				return fmt.Errorf("%s lies in %s, which has another use; take an address such as 169.254.20.10", text, taken)
			}
		}
		return nil
	})
}
