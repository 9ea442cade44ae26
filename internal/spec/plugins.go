package spec

import (
	"maps"
	"regexp"
	"slices"
	"strings"
)

// The keys of Networking.
const (
	NetworkBuiltin    = "builtin"
	NetworkCalico     = "calico"
	NetworkCilium     = "cilium"
	NetworkKubeRouter = "kuberouter"
	NetworkCNI        = "cni"
)

// Networking chooses the pod network. After SetDefaults, a valid spec has exactly one.
type Networking struct {
	Builtin    *BuiltinNetworking `json:"builtin,omitempty"`
	Calico     *Calico            `json:"calico,omitempty"`
	Cilium     *Cilium            `json:"cilium,omitempty"`
	KubeRouter *KubeRouter        `json:"kuberouter,omitempty"`
	// CNI leaves the pod network to the user.
	CNI *struct{} `json:"cni,omitempty"`
}

// chosen returns the keys that are set.
func (n Networking) chosen() (names []string) {
	for i, set := range []bool{n.Builtin != nil, n.Calico != nil, n.Cilium != nil, n.KubeRouter != nil, n.CNI != nil} {
		if set {
			names = append(names, []string{NetworkBuiltin, NetworkCalico, NetworkCilium, NetworkKubeRouter, NetworkCNI}[i])
		}
	}
	return names
}

// Name returns the key of the chosen network.
func (n Networking) Name() string { return append(n.chosen(), NetworkBuiltin)[0] }

// Cilium holds settings of the Cilium network. Those with a cilium tag go into its ConfigMap as they are.
type Cilium struct {
	Tunnel string `json:"tunnel,omitempty" cilium:"tunnel-protocol" oneOf:"vxlan geneve"`
	// MTU is that of the network between the nodes. Cilium works it out when it is 0.
	MTU              int    `json:"mtu,omitempty" cilium:"mtu"`
	EnableEncryption bool   `json:"enableEncryption,omitempty" cilium:"enable-wireguard"`
	NodeEncryption   bool   `json:"nodeEncryption,omitempty" cilium:"encrypt-node"`
	EnablePolicy     string `json:"enablePolicy,omitempty" cilium:"enable-policy" oneOf:"default always never"`
	// EnableNodePort has Cilium serve Services, which it always does without kube-proxy.
	EnableNodePort      bool  `json:"enableNodePort,omitempty" cilium:"kube-proxy-replacement"`
	EnableL7Proxy       *bool `json:"enableL7Proxy,omitempty" cilium:"enable-l7-proxy"`
	EnableBPFMasquerade bool  `json:"enableBPFMasquerade,omitempty" cilium:"enable-bpf-masquerade"`
	EnableHostFirewall  bool  `json:"enableHostFirewall,omitempty" cilium:"enable-host-firewall"`
	CNIExclusive        *bool `json:"cniExclusive,omitempty" cilium:"cni-exclusive"`
	BPFLBSockHostNSOnly bool  `json:"bpfLBSockHostNSOnly,omitempty" cilium:"bpf-lb-sock-hostns-only"`
	PreallocateBPFMaps  bool  `json:"preallocateBPFMaps,omitempty" cilium:"preallocate-bpf-maps"`
	Debug               bool  `json:"debug,omitempty" cilium:"debug"`

	MonitorAggregation      string `json:"monitorAggregation,omitempty" cilium:"monitor-aggregation" oneOf:"none lowest low medium maximum"`
	EnablePrometheusMetrics bool   `json:"enablePrometheusMetrics,omitempty"`
	// AgentPrometheusPort is read through Networking.MetricsPort.
	AgentPrometheusPort int `json:"agentPrometheusPort,omitempty"`
	// ExtraConfig is laid over Cilium's ConfigMap.
	ExtraConfig map[string]string `json:"extraConfig,omitempty"`
}

// KubeRouter holds settings of the kube-router network.
type KubeRouter struct {
	// Overlay is read through TunnelsAlways.
	Overlay string `json:"overlay,omitempty" oneOf:"full subnet"`
}

// TunnelsAlways reports whether even the nodes of one subnet use IP in IP.
func (k KubeRouter) TunnelsAlways() bool { return k.Overlay != "subnet" }

// On reports whether nodes run kube-proxy.
func (p KubeProxy) On() bool { return unlessOff(p.Enabled) }

// UsesIPVS reports whether kube-proxy, or kube-router in its place, needs the kernel's IPVS.
func (s ClusterSpec) UsesIPVS() bool {
	if s.KubeProxy.On() {
		return s.KubeProxy.ProxyMode == ProxyIPVS
	}
	return s.Networking.KubeRouter != nil
}

// RoutesPodsPlainly reports whether the nodes' network carries packets with pods' own addresses.
func (n Networking) RoutesPodsPlainly() bool {
	if n.Calico != nil {
		vxlan, ipip := n.Calico.Encapsulation()
		return vxlan != always && ipip != always
	}
	return n.KubeRouter != nil && !n.KubeRouter.TunnelsAlways()
}

func (s ClusterSpec) waives(path string) bool {
	return slices.ContainsFunc(s.Waive, func(waiver string) bool { return covers(waiver, path) })
}

// waivable has settings that could be waived before they could be applied. A cluster that went without one still does.
var waivable = map[string]func(*ClusterSpec){
	"spec.networking.cilium":        func(s *ClusterSpec) { s.Networking.Cilium = nil },
	"spec.networking.kuberouter":    func(s *ClusterSpec) { s.Networking.KubeRouter = nil },
	"spec.networking.cni":           func(s *ClusterSpec) { s.Networking.CNI = nil },
	"spec.kubeProxy.enabled":        func(s *ClusterSpec) { s.KubeProxy.Enabled = nil },
	"spec.assets.containerRegistry": func(s *ClusterSpec) { s.Assets.ContainerRegistry = "" },
	"spec.assets.containerProxy":    func(s *ClusterSpec) { s.Assets.ContainerProxy = "" },
	"spec.addons":                   func(s *ClusterSpec) { s.Addons = nil },
}

func (s ClusterSpec) waivesPartOf(path string) bool {
	return slices.ContainsFunc(s.Waive, func(waiver string) bool { return covers(path, waiver) })
}

func (s *ClusterSpec) dropWaived() (paths []string) {
	// A spec that was stored with such a waiver names the network that it got instead, too.
	stored := len(s.Networking.chosen()) > 1
	for path, drop := range waivable {
		if s.waives(path) || stored && strings.HasPrefix(path, "spec.networking.") && s.waivesPartOf(path) {
			drop(s)
			paths = append(paths, path)
		}
	}
	return paths
}

// AsBeforeAddons returns what the spec meant when there were no add-ons to ask for: none by default, and none with a part waived.
func (c Config) AsBeforeAddons() Config {
	s := c.Cluster.Spec.WithoutDefaultAddons()
	for path, drop := range waivable {
		if strings.HasPrefix(path, "spec.networking.") && s.waivesPartOf(path) {
			drop(&s)
		}
	}
	c.Cluster.Spec = s
	c.SetDefaults()
	return c
}

// WaivesAddons reports whether a waiver keeps objects of spec.addons from the cluster.
func (s ClusterSpec) WaivesAddons() bool {
	return s.waives("spec.addons") || slices.ContainsFunc(s.Addons, func(a Addon) bool { return a.Content == "" && !strings.Contains(a.Manifest, "://") })
}

var ciliumKeyForm = regexp.MustCompile(`^[a-z][-a-z0-9]*$`)

// ownedCiliumKeys are those on which addresses, firewalls or the pods' own set-up depend.
const ownedCiliumKeys = `ipam routing-mode tunnel-* enable-ipv4 enable-ipv6 enable-wireguard enable-ipsec kube-proxy-replacement
	write-cni-conf-when-ready identity-allocation-mode agent-health-port operator-api-serve-addr`

func (v *validator) plugin() {
	s := v.Config.Cluster.Spec
	if chosen := s.Networking.chosen(); len(chosen) > 1 {
		v.failf("spec.networking."+chosen[1], "%s is chosen too; keep one network", chosen[0])
	}
	if name := s.Networking.Name(); !s.KubeProxy.On() && (name == NetworkBuiltin || name == NetworkCalico) {
		v.failf("spec.kubeProxy.enabled", "with the network %s, no Service works without kube-proxy; remove this, or choose cilium, kuberouter or cni", name)
	}
	if s.Networking.Calico != nil && s.Networking.RoutesPodsPlainly() && v.Config.OnHetzner() {
		v.failf("spec.networking.calico", "Hetzner's networks drop pods' packets unless they are encapsulated; set encapsulationMode to vxlan, and remove Never")
	}
	c := s.Networking.Cilium
	if c == nil {
		return
	}
	const path = "spec.networking.cilium"
	if c.MTU != 0 && (c.MTU < 1280 || c.MTU > 65535) {
		v.failf(path+".mtu", "%d is not an MTU; use 1280 to 65535, or remove it to have it worked out", c.MTU)
	}
	if c.EnableBPFMasquerade && !c.EnableNodePort && s.KubeProxy.On() {
		v.failf(path+".enableBPFMasquerade", "Cilium does that only where it serves Services; set kubeProxy.enabled to false, or remove this")
	}
	if c.NodeEncryption && !c.EnableEncryption {
		v.failf(path+".nodeEncryption", "has no effect without enableEncryption; set that, or remove this")
	}
	v.check(path+".agentPrometheusPort", checkPort(c.AgentPrometheusPort))
	for _, key := range slices.Sorted(maps.Keys(c.ExtraConfig)) {
		if !ciliumKeyForm.MatchString(key) {
			v.failf(path+".extraConfig", "%q is not a key of Cilium's configuration, such as bpf-lb-mode", key)
		} else {
			v.check(path+".extraConfig."+key, checkOwned(ownedCiliumKeys, key))
		}
	}
}

// judgePlugin keeps the settings that the chosen network leaves without effect from counting as applied.
func (d *decoder) judgePlugin(s ClusterSpec, encryptionType string) {
	if chosen := s.Networking.chosen(); len(chosen) > 1 {
		d.ignore("another network is chosen too, and wins", "spec.networking.cni")
	}
	if !s.KubeProxy.On() {
		for _, key := range d.schema.keys["spec.kubeProxy"] {
			if key != "enabled" {
				d.ignore("kube-proxy is not enabled", "spec.kubeProxy."+key)
			}
		}
	}
	const path = "spec.networking.cilium"
	switch c := s.Networking.Cilium; {
	case c == nil:
		return
	case !c.EnableEncryption:
		d.ignore("enableEncryption is not set", path+".encryptionType")
	case !strings.EqualFold(encryptionType, "wireguard"):
		d.revise(path+".enableEncryption", Translated, "WireGuard encrypts the traffic, in place of IPsec", false)
	}
	if !s.Networking.Cilium.EnablePrometheusMetrics {
		d.ignore("enablePrometheusMetrics is not set", path+".agentPrometheusPort")
	}
}
