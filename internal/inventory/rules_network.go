package inventory

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/slipway/slipway/internal/spec"
)

var (
	withCalico  = &gate{"kube_network_plugin is calico", func(d *draft) bool { return d.Networking.Calico != nil }}
	withBuiltin = &gate{"the network is the built-in one", func(d *draft) bool { return d.Networking.Name() == spec.NetworkBuiltin }}
	withFlannel = &gate{"kube_network_plugin is flannel", func(d *draft) bool { return d.on["flannel"] }}
	withIPVS    = &gate{"kube_proxy_mode is ipvs", func(d *draft) bool { return d.KubeProxy.ProxyMode == spec.ProxyIPVS }}
	withProxy   = &gate{"http_proxy or https_proxy is set", func(d *draft) bool { return d.EgressProxy != spec.EgressProxy{} }}
	withCache   = switchGate("enable_nodelocaldns")

	ipv4Only = refused("this release supports IPv4 only")
)

var networkRules = slices.Concat([]rule{
	mapped("kube_pods_subnet", "podCIDR"),
	mapped("kube_service_addresses", "serviceClusterIPRange"),
	mapped("kube_network_node_prefix", "kubeControllerManager.nodeCIDRMaskSize").via(asPositive),
	{names: "enable_dual_stack_networks ipv6_stack ip6 access_ip6", harmless: off, verdict: ipv4Only},
	{names: "ipv4_stack", same: on, verdict: ipv4Only},
	{names: "kube_service_addresses_ipv6 kube_pods_subnet_ipv6 kube_network_node_prefix_ipv6", verdict: ignored("applies to IPv6 only")},
	{names: "kube_apiserver_ip skydns_server skydns_server_secondary", verdict: ignored("Slipway derives this address from the service range")},

	mapped("kube_network_plugin", "networking").by(setNetworkPlugin),
	{names: "kube_network_plugin_multus cilium_deploy_additionally", harmless: off, verdict: notImplemented},
	{verdict: ignored("belongs to a network plugin that Slipway does not install"),
		names: "canal_* flannel_* weave_* kube_ovn_* macvlan_* custom_cni_* enable_nat_default_gateway"},
}, withBuiltin.over(
	mapped("cni_version", "networking.builtin.cniVersion").by(inSeries("1.", into("networking.builtin.cniVersion"))),
), withFlannel.over(
	rule{names: "flannel_backend_type", same: []string{"vxlan"}, verdict: refused("the built-in network uses VXLAN, without encryption")},
	rule{names: "flannel_interface flannel_interface_regexp", verdict: refused("the built-in network uses each host's node address; set ip instead")},
), withCalico.over(
	mapped("calico_vxlan_mode", "networking.calico.vxlanMode"),
	mapped("calico_ipip_mode", "networking.calico.ipipMode"),
	mapped("calico_mtu calico_veth_mtu", "networking.calico.mtu"),
	mapped("calico_pool_blocksize", "networking.calico.blockSize"),
	mapped("calico_ip_auto_method", "networking.calico.ipv4AutoDetectionMethod"),
	mapped("calico_wireguard_enabled", "networking.calico.wireguardEnabled"),
	mapped("calico_iptables_backend", "networking.calico.iptablesBackend"),
	mapped("calico_felix_chaininsertmode", "networking.calico.chainInsertMode"),
	mapped("calico_felix_log_severity_screen", "networking.calico.logSeverityScreen"),
	mapped("calico_felix_prometheusmetricsenabled", "networking.calico.prometheusMetricsEnabled"),
	mapped("calico_felix_prometheusmetricsport", "networking.calico.prometheusMetricsPort"),
	rule{names: "calico_network_backend", same: []string{"vxlan", "bird"}, verdict: refused("Calico's backend follows from calico_vxlan_mode and calico_ipip_mode")},
	rule{names: "nat_outgoing", same: on, verdict: refused("traffic that leaves the pod range is always masqueraded")},
	rule{names: "calico_pool_cidr", verdict: refused("Calico's pool is the whole pod range; set kube_pods_subnet instead")},
	rule{names: "calico_vxlan_vni", same: []string{"4096"}, verdict: notImplemented},
	rule{names: "calico_vxlan_port", same: []string{"4789"}, verdict: notImplemented},
	rule{names: "calico_bpf_enabled calico_ipam_host_local calico_allow_ip_forwarding", harmless: off, verdict: notImplemented},
	rule{names: "peer_with_router peers calico_advertise_*", harmless: off,
		verdict: refused("Slipway sets up no BGP peers; waive this, and create Calico's BGPPeer and BGPConfiguration with kubectl")},
	rule{names: "calico_* typha_*", verdict: ignored("Slipway installs its own pinned release of Calico, which keeps its data in Kubernetes")},
), pluginRules, []rule{
	mapped("kube_proxy_remove", "kubeProxy.enabled").by(removeKubeProxy),
	mapped("kube_proxy_mode", "kubeProxy.proxyMode"),
	mapped("kube_proxy_nodeport_addresses", "kubeProxy.nodePortAddresses").by(setNodePortAddresses),
	mapped("kube_proxy_metrics_bind_address", "kubeProxy.metricsBindAddress"),
	mapped("kube_proxy_conntrack_max_per_core", "kubeProxy.conntrackMaxPerCore"),
	mapped("kube_proxy_conntrack_min", "kubeProxy.conntrackMin"),
	mapped("kube_proxy_feature_gates kube_feature_gates", "kubeProxy.featureGates").via(asPairs),
	{names: "kube_proxy_masquerade_all", harmless: off, verdict: notImplemented},
}, withIPVS.over(
	mapped("kube_proxy_strict_arp", "kubeProxy.ipvsStrictARP"),
	mapped("kube_proxy_scheduler", "kubeProxy.ipvsScheduler"),
	mapped("kube_proxy_exclude_cidrs", "kubeProxy.ipvsExcludeCidrs"),
	mapped("kube_proxy_sync_period", "kubeProxy.ipvsSyncPeriod"),
	mapped("kube_proxy_min_sync_period", "kubeProxy.ipvsMinSyncPeriod"),
), []rule{
	mapped("dns_domain cluster_name", "clusterDNSDomain"),
	mapped("upstream_dns_servers", "kubeDNS.upstreamNameservers").of(groupControlPlane),
	mapped("coredns_external_zones", "kubeDNS.stubDomains").of(groupControlPlane).by(addStubDomains),
	mapped("enable_nodelocaldns", "kubeDNS.nodeLocalDNS.enabled").by(whenOn("enable_nodelocaldns", func(d *draft) {
		d.KubeDNS.NodeLocalDNS = spec.NodeLocalDNS{Enabled: true, LocalIP: "169.254.25.10"}
	})),
	{names: "dns_mode", same: []string{"coredns"}, harmless: []string{"kubedns", "dnsmasq_kubedns"}, verdict: refused("cluster DNS is always one CoreDNS service")},
	{names: "resolvconf_mode ndots", verdict: ignored("Slipway leaves the hosts' resolvers alone, so only pods resolve the cluster's names")},
	{names: "nameservers searchdomains", verdict: refused("Slipway leaves the hosts' resolvers alone; set them on the hosts, or use upstream_dns_servers")},
	{names: "enable_coredns_k8s_external enable_coredns_k8s_endpoint_pod_names remove_default_searchdomains", harmless: off, verdict: notImplemented},
	{names: "coredns_additional_configs coredns_rewrite_block coredns_kubernetes_extra_domains dns_etchosts", verdict: notImplemented},
}, withCache.over(
	mapped("nodelocaldns_ip", "kubeDNS.nodeLocalDNS.localIP"),
	mapped("nodelocaldns_external_zones", "kubeDNS.stubDomains").of(groupControlPlane).by(addStubDomains),
	rule{names: "enable_nodelocaldns_secondary", harmless: off, verdict: refused("each node runs one DNS cache")},
	rule{names: "nodelocaldns_*", verdict: ignored("the DNS cache has Slipway's ports and limits")},
), []rule{
	mapped("supplementary_addresses_in_ssl_keys", "additionalSans"),
	mapped("loadbalancer_apiserver", "api.endpoint").by(setLoadBalancer).
		translates("kubeconfigs and certificates name this balancer; nodes use their own, on loopback"),
	mapped("apiserver_loadbalancer_domain_name", "additionalSans").by(setLoadBalancerName).
		translates("the API's certificates hold this name; Slipway does not add it to /etc/hosts"),
	{names: "loadbalancer_apiserver_*", verdict: ignored("nodes always reach the API through their own balancer on loopback")},
	{names: "kube_apiserver_port", same: []string{"6443"}, verdict: refused("the API servers always listen on port 6443")},
	{names: "kube_vip_enabled", harmless: off, verdict: refused(
		"Slipway sets up no virtual address, and nodes need none; to keep one for clients, waive this and install kube-vip as a DaemonSet")},
	{names: "kube_vip_*", verdict: ignored("Slipway does not install kube-vip")},

	mapped("http_proxy", "egressProxy.httpProxy.host"),
	mapped("https_proxy", "egressProxy.httpsProxy.host"),
}, withProxy.over(
	mapped("no_proxy additional_no_proxy", "egressProxy.excludes").via(func(value any) (any, error) { return asFlagValue(value) }),
	rule{names: "https_proxy_cert_file", verdict: refused("the hosts' own trust store is used; add the proxy's CA to it")},
	rule{names: "no_proxy_exclude_workers", verdict: ignored("the cluster's own addresses never go through the proxy")},
))

// setNodePortAddresses also takes the forms of 2018: false, or one range.
func setNodePortAddresses(d *draft, value any) (verdict, error) {
	if truth, err := asBool(value); err == nil && !truth {
		return ignored("NodePorts are open on every address anyway"), nil
	}
	ranges, _ := asOneOrMore(value) // It cannot fail.
	return into("kubeProxy.nodePortAddresses")(d, ranges)
}

func addStubDomains(d *draft, value any) (decision verdict, err error) {
	records, err := asRecords("", value)
	for _, r := range records {
		zones, zonesErr := r.texts("zones")
		servers, serversErr := r.texts("nameservers")
		if err := cmp.Or(zonesErr, serversErr); err != nil {
			return decision, err
		}
		if d.KubeDNS.StubDomains == nil {
			d.KubeDNS.StubDomains = map[string][]string{}
		}
		for _, zone := range zones {
			d.KubeDNS.StubDomains[strings.TrimSuffix(strings.TrimSuffix(zone, ":53"), ".")] = servers
		}
		if r.get("cache") != nil {
			decision.except(r.path+".cache", ignored("Slipway chooses how long answers are cached"))
		}
		r.refuseRest(&decision)
	}
	return decision, err
}

func setLoadBalancer(d *draft, value any) (decision verdict, err error) {
	entries, err := asMap(value)
	if err != nil {
		return decision, err
	}
	r := record{entries: entries, read: map[string]bool{}}
	address, addressErr := asText(r.get("address"))
	port, portErr := 6443, error(nil)
	if !isBlank(r.get("port")) {
		port, portErr = asPort(entries["port"])
	}
	r.refuseRest(&decision)
	d.API.Endpoint = net.JoinHostPort(address, fmt.Sprint(port))
	return decision, errors.Join(addressErr, portErr)
}

// setLoadBalancerName also completes a loadbalancer_apiserver that has only a port.
func setLoadBalancerName(d *draft, value any) (verdict, error) {
	name, err := asText(value)
	if strings.HasPrefix(d.API.Endpoint, ":") {
		d.API.Endpoint = name + d.API.Endpoint
	}
	if !slices.Contains(d.AdditionalSANs, name) {
		d.AdditionalSANs = append(d.AdditionalSANs, name)
	}
	return verdict{}, err
}
