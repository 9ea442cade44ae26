package spec

import (
	"cmp"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// BuiltinNetworking is the reference CNI plugins over VXLAN or WireGuard.
type BuiltinNetworking struct {
	CNIVersion string `json:"cniVersion,omitempty"`
	// WireGuard says between which nodes it takes the place of VXLAN. Empty means WireGuardAuto.
	WireGuard string `json:"wireGuard,omitempty" oneOf:"Auto Always Never"`
}

// Values of BuiltinNetworking.WireGuard, besides Never. Auto is for nodes that reach each other over public addresses.
const (
	WireGuardAuto   = "Auto"
	WireGuardAlways = always
)

// Calico holds settings of the Calico network.
type Calico struct {
	// EncapsulationMode and the next three are read through Encapsulation.
	EncapsulationMode string `json:"encapsulationMode,omitempty" oneOf:"vxlan ipip none"`
	IPIPMode          string `json:"ipipMode,omitempty" oneOf:"Always CrossSubnet Never"`
	VXLANMode         string `json:"vxlanMode,omitempty" oneOf:"Always CrossSubnet Never"`
	CrossSubnet       bool   `json:"crossSubnet,omitempty"`

	// MTU is that of pods. Calico works it out when it is 0.
	MTU int `json:"mtu,omitempty"`
	// BlockSize is the prefix length of the blocks that nodes take from the pod range.
	BlockSize                int    `json:"blockSize,omitempty"`
	IPv4AutoDetectionMethod  string `json:"ipv4AutoDetectionMethod,omitempty"`
	WireguardEnabled         bool   `json:"wireguardEnabled,omitempty"`
	IptablesBackend          string `json:"iptablesBackend,omitempty" oneOf:"Auto Legacy NFT"`
	ChainInsertMode          string `json:"chainInsertMode,omitempty" oneOf:"insert append Insert Append"`
	LogSeverityScreen        string `json:"logSeverityScreen,omitempty" oneOf:"debug info warning error fatal Debug Info Warning Error Fatal"`
	PrometheusMetricsEnabled bool   `json:"prometheusMetricsEnabled,omitempty"`
	PrometheusMetricsPort    int    `json:"prometheusMetricsPort,omitempty"`
	// Registry takes the place of the host in the names of Calico's images.
	Registry string `json:"registry,omitempty"`
}

// Never is the mode of an encapsulation that is off.
const Never = "Never"

const always, crossSubnet = "Always", "CrossSubnet"

// Encapsulation returns Calico's modes for VXLAN and for IP in IP: Always,
// CrossSubnet or Never. With nothing set, it is VXLAN always.
func (c Calico) Encapsulation() (vxlan, ipip string) {
	mode := always
	if c.CrossSubnet {
		mode = crossSubnet
	}
	switch {
	case c.EncapsulationMode == "none":
		return cmp.Or(c.VXLANMode, Never), cmp.Or(c.IPIPMode, Never)
	case c.EncapsulationMode == "ipip", c.EncapsulationMode == "" && cmp.Or(c.IPIPMode, Never) != Never:
		return cmp.Or(c.VXLANMode, Never), cmp.Or(c.IPIPMode, mode)
	}
	return cmp.Or(c.VXLANMode, mode), cmp.Or(c.IPIPMode, Never)
}

// alwaysEncapsulated is for a cloud, whose network drops packets with pods' addresses even within a subnet.
func (c Calico) alwaysEncapsulated() Calico {
	for _, mode := range []*string{&c.VXLANMode, &c.IPIPMode} {
		if *mode == crossSubnet {
			*mode = always
		}
	}
	c.CrossSubnet = false
	return c
}

// Pool describes the settings that Calico reads only when it makes its address pool.
func (c Calico) Pool() string {
	vxlan, ipip := c.Encapsulation()
	return fmt.Sprintf("VXLAN %s, IP in IP %s, blocks of /%d", vxlan, ipip, cmp.Or(c.BlockSize, 26))
}

// KubeDNS holds settings of CoreDNS.
type KubeDNS struct {
	// UpstreamNameservers replace the hosts' own resolvers for names outside the cluster.
	UpstreamNameservers []string `json:"upstreamNameservers,omitempty"`
	// StubDomains maps a domain to the servers that answer for it.
	StubDomains  map[string][]string `json:"stubDomains,omitempty"`
	NodeLocalDNS NodeLocalDNS        `json:"nodeLocalDNS,omitzero"`
}

// NodeLocalDNS is a DNS cache on every node, which pods ask first.
type NodeLocalDNS struct {
	Enabled bool `json:"enabled,omitempty"`
	// LocalIP is read through Address.
	LocalIP string `json:"localIP,omitempty"`
	// ForwardToKubeDNS sends names outside the cluster through CoreDNS too.
	ForwardToKubeDNS bool `json:"forwardToKubeDNS,omitempty"`
}

// Address returns where the cache listens on each node.
func (n NodeLocalDNS) Address() string { return cmp.Or(n.LocalIP, "169.254.20.10") }

// API says how clients outside the cluster reach it.
type API struct {
	// Endpoint is the host:port of a load balancer that the user runs in front of the API servers.
	Endpoint     string           `json:"endpoint,omitempty"`
	LoadBalancer *APILoadBalancer `json:"loadBalancer,omitempty"`
}

// CertificateNames returns the user's names and addresses for the API servers' certificates.
func (s ClusterSpec) CertificateNames() []string {
	names := slices.Clone(s.AdditionalSANs)
	host, _, _ := net.SplitHostPort(s.API.Endpoint)
	for _, name := range []string{s.MasterPublicName, host} {
		if name != "" && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// EgressProxy is the HTTP proxy through which machines reach the outside.
type EgressProxy struct {
	HTTPProxy Proxy `json:"httpProxy,omitzero"`
	// HTTPSProxy defaults to HTTPProxy.
	HTTPSProxy Proxy `json:"httpsProxy,omitzero"`
	// Excludes is a list with commas. The cluster's own names and addresses are added.
	Excludes string `json:"excludes,omitempty"`
}

// Proxy is the place of an HTTP proxy.
type Proxy struct {
	// Host is a name or address, or a URL, which may hold a port and a password.
	Host string `json:"host,omitempty"`
	Port int    `json:"port,omitempty"`
}

// URL returns the proxy as http_proxy takes it, or "" if there is none.
func (p Proxy) URL() string {
	text := p.Host
	if text != "" && !strings.Contains(text, "://") {
		text = "http://" + text
	}
	if u, err := url.Parse(text); err == nil && text != "" && p.Port != 0 {
		u.Host = net.JoinHostPort(u.Hostname(), strconv.Itoa(p.Port))
		return u.String()
	}
	return text
}
