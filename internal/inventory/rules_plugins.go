package inventory

import (
	"slices"

	"github.com/slipway/slipway/internal/spec"
)

var (
	withCilium     = &gate{"kube_network_plugin is cilium", func(d *draft) bool { return d.Networking.Cilium != nil }}
	withEncryption = &gate{"cilium_encryption_enabled is on", func(d *draft) bool { return withCilium.open(d) && d.Networking.Cilium.EnableEncryption }}
	withKubeRouter = &gate{"kube_network_plugin is kube-router", func(d *draft) bool { return d.Networking.KubeRouter != nil }}

	ciliumsChart = refused("Slipway does not set this part of Cilium up; set kube_network_plugin to cni, and install Cilium's Helm chart")
)

var pluginRules = slices.Concat(withCilium.over(
	mapped("cilium_tunnel_mode", "networking.cilium.tunnel"),
	mapped("cilium_mtu", "networking.cilium.mtu"),
	mapped("cilium_debug", "networking.cilium.debug"),
	mapped("cilium_enable_prometheus", "networking.cilium.enablePrometheusMetrics"),
	mapped("cilium_monitor_aggregation", "networking.cilium.monitorAggregation"),
	mapped("cilium_preallocate_bpf_maps", "networking.cilium.preallocateBPFMaps"),
	mapped("cilium_enable_host_firewall", "networking.cilium.enableHostFirewall"),
	mapped("cilium_enable_bpf_masquerade", "networking.cilium.enableBPFMasquerade"),
	mapped("cilium_cni_exclusive", "networking.cilium.cniExclusive"),
	mapped("cilium_config_extra_vars", "networking.cilium.extraConfig"),
	mapped("cilium_kube_proxy_replacement", "kubeProxy.enabled").by(removeKubeProxy),
	rule{names: "cilium_ipam_mode", same: []string{"kubernetes"}, verdict: refused("pods take their addresses from their node's part of kube_pods_subnet; set this to kubernetes")},
	rule{names: "cilium_enable_ipv4 cilium_enable_ipv4_masquerade", same: on, verdict: ciliumsChart},
	rule{names: "cilium_loadbalancer_mode", same: []string{"snat"}, verdict: ciliumsChart},
	rule{harmless: off, verdict: ciliumsChart, names: `cilium_enable_ipv6 cilium_enable_hubble cilium_l2announcements cilium_enable_bgp_control_plane cilium_gateway_api_enabled
		cilium_auto_direct_node_routes cilium_ip_masq_agent_enable cilium_policy_audit_mode cilium_enable_portmap cilium_enable_bandwidth_manager`},
	rule{verdict: ciliumsChart, names: "cilium_extra_values cilium_agent_custom_args cilium_operator_custom_args cilium_loadbalancer_ip_pools cilium_cluster_id"},
	rule{names: "cilium_*", verdict: noted("Slipway installs its own pinned release of Cilium; give Cilium's own key in cilium_config_extra_vars")},
), []rule{
	mapped("cilium_encryption_enabled", "networking.cilium.enableEncryption").by(encryptWithCilium),
}, withEncryption.over(
	mapped("cilium_ipsec_node_encryption cilium_encryption_node_encryption", "networking.cilium.nodeEncryption"),
	rule{names: "cilium_encryption_type", same: []string{"wireguard"}, verdict: noted("Cilium's encryption is always WireGuard here")},
), withKubeRouter.over(
	mapped("kube_router_run_service_proxy", "kubeProxy.enabled").by(removeKubeProxy),
	rule{names: "kube_router_run_router kube_router_run_firewall kube_router_bgp_graceful_restart", same: on, verdict: notImplemented},
	rule{names: "kube_router_advertise_* kube_router_peer_* kube_router_cluster_asn kube_router_annotations_* kube_router_extra_args kube_router_enable_dsr", harmless: off,
		verdict: refused("Slipway sets up no BGP peers or further options; set kube_network_plugin to cni, and install kube-router yourself")},
	rule{names: "kube_router_*", verdict: ignored("Slipway installs its own pinned release of kube-router")},
))

func setNetworkPlugin(d *draft, value any) (verdict, error) {
	plugin, err := asText(value)
	if slices.Contains([]string{"cilium", "kube-router", "cni", "none"}, plugin) && d.waives("kube_network_plugin") {
		return goesWithout, nil
	}
	switch plugin {
	case "builtin":
	case "flannel":
		d.on[plugin] = true
		return translated("the built-in VXLAN network takes its place"), nil
	case "calico":
		d.Networking.Calico = &spec.Calico{}
	case "canal":
		d.Networking.Calico = &spec.Calico{}
		return translated("Calico over VXLAN takes its place"), nil
	case "cilium":
		d.Networking.Cilium = &spec.Cilium{}
	case "kube-router":
		// As in Kubespray, the nodes of one subnet need no tunnel.
		d.Networking.KubeRouter = &spec.KubeRouter{Overlay: "subnet"}
	case "cni", "none":
		d.Networking.CNI = &struct{}{}
	default:
		return refused("Slipway does not install it; choose builtin, calico, cilium or kube-router, or cni and install it yourself"), err
	}
	return applied, nil
}

// goesWithout is for a variable that could be waived before it could be applied. A cluster that went without it still does.
var goesWithout = ignored("waived: the cluster goes without it")

func (d *draft) waives(name string) bool { return slices.Contains(d.Waive, name) }

// removeKubeProxy also takes Cilium's older words for on and off.
func removeKubeProxy(d *draft, value any) (verdict, error) {
	remove, err := asBool(value)
	if text, _ := asText(value); slices.Contains([]string{"strict", "partial", "probe", "disabled"}, text) {
		remove, err = text == "strict", nil
	}
	if remove && d.waives("kube_proxy_remove") {
		return goesWithout, nil
	} else if remove {
		d.KubeProxy.Enabled = new(false)
	}
	return verdict{}, err
}

// encryptWithCilium has no gate, since a cluster that is meant to encrypt must not go without unnoticed.
func encryptWithCilium(d *draft, value any) (verdict, error) {
	switch encrypt, err := asBool(value); {
	case !encrypt && d.Networking.Cilium == nil:
		return ignored("counts only if " + withCilium.needs), err
	case !encrypt:
		return verdict{}, err
	case d.Networking.Cilium == nil:
		return refused("the network is not Cilium; set kube_network_plugin to cilium, or remove this"), nil
	}
	d.Networking.Cilium.EnableEncryption = true
	return verdict{}, nil
}
