package inventory

import (
	"fmt"
	"slices"
)

// addon is the rule for the switch of an add-on that Slipway does not ship.
func addon(names, title, how string) rule {
	decision := ignored(fmt.Sprintf("Slipway does not ship %s; once the cluster is up, %s", title, how))
	decision.attention = true
	return rule{names: names, harmless: off, verdict: decision}
}

func helm(chart, repository, flags string) string {
	return fmt.Sprintf("run `helm install %s %[1]s --repo %s %s`", chart, repository, flags)
}

var withLocalPath = &gate{"local_path_provisioner_enabled is not off", func(d *draft) bool { return d.LocalPath.Enabled == nil || *d.LocalPath.Enabled }}

var shippedRules = slices.Concat([]rule{
	mapped("slipway_monitoring", "monitoring.enabled"),
	mapped("metrics_server_enabled", "metricsServer.enabled"),
	{names: "metrics_server_*", verdict: ignored("Slipway runs one metrics-server, which verifies the kubelets and asks them every 15 seconds")},
	mapped("local_path_provisioner_enabled", "localPath.enabled"),
}, withLocalPath.over(
	mapped("local_path_provisioner_claim_root", "localPath.path"),
	mapped("local_path_provisioner_storage_class", "localPath.storageClass"),
	mapped("local_path_provisioner_is_default_storageclass", "localPath.defaultClass"),
	mapped("local_path_provisioner_reclaim_policy", "localPath.reclaimPolicy"),
	rule{names: "local_path_provisioner_*", verdict: ignored("Slipway runs its own pinned release of it, in kube-system")},
))

var addonRules = []rule{
	addon("ingress_nginx_enabled", "ingress-nginx", helm("ingress-nginx", "https://kubernetes.github.io/ingress-nginx", "-n ingress-nginx --create-namespace")),
	addon("metallb_enabled", "MetalLB", helm("metallb", "https://metallb.github.io/metallb", "-n metallb-system --create-namespace")+" and create an IPAddressPool"),
	addon("cert_manager_enabled", "cert-manager", helm("cert-manager", "https://charts.jetstack.io", "-n cert-manager --create-namespace --set crds.enabled=true")),
	addon("argocd_enabled", "Argo CD", helm("argo-cd", "https://argoproj.github.io/argo-helm", "-n argocd --create-namespace")),
	addon("node_feature_discovery_enabled", "Node Feature Discovery",
		helm("node-feature-discovery", "https://kubernetes-sigs.github.io/node-feature-discovery/charts", "-n node-feature-discovery --create-namespace")),
	addon("gateway_api_enabled", "the Gateway API's definitions", "install them from https://github.com/kubernetes-sigs/gateway-api"),
	addon(`ingress_alb_enabled dashboard_enabled registry_enabled local_volume_provisioner_enabled cephfs_provisioner_enabled
		rbd_provisioner_enabled csi_snapshot_controller_enabled nvidia_accelerator_enabled persistent_volumes_enabled deploy_netchecker
		calico_apiserver_enabled prometheus_operator_crds_enabled scheduler_plugins_enabled cinder_csi_enabled aws_ebs_csi_enabled
		azure_csi_enabled gcp_pd_csi_enabled vsphere_csi_enabled upcloud_csi_enabled`,
		"this add-on", "install it from its project's Helm chart or manifests"),
	{verdict: ignored("Slipway does not ship this add-on; give the setting to its Helm chart when you install it"), names: `
		ingress_* metallb_* cert_manager_* dashboard_* registry_* argocd_* gateway_api_* node_feature_discovery_*
		local_volume_provisioner_* cephfs_provisioner_* rbd_provisioner_* csi_snapshot_* nvidia_*`},
	{names: "kubectl_localhost helm_enabled krew_enabled", harmless: off, verdict: noted("Slipway does not install this tool; use your package manager")},
}

var otherRules = []rule{
	{names: "cloud_provider external_cloud_provider", verdict: refused("this release sets up no cloud controller")},
	{names: "aws_* azure_* gcp_* oci_* openstack_* cinder_* vsphere_* upcloud_* external_*", verdict: ignored("this release sets up no cloud controller or volume driver")},
	{names: "auto_renew_certificates*", verdict: ignored("Slipway always renews certificates")},
	{names: "ntp_enabled", harmless: off, verdict: noted("Slipway leaves time keeping to the host; enable chrony or systemd-timesyncd there")},
	{names: "ntp_*", verdict: ignored("Slipway leaves time keeping to the host")},
	{names: "bin_dir kube_config_dir kube_script_dir kube_manifest_dir kube_cert_dir kube_token_dir local_release_dir credentials_dir kube_owner kube_cert_group",
		verdict: ignored("Slipway has its own layout on the hosts")},
	{names: "etcd_* containerd_* kubelet_* kube_proxy_* kube_apiserver_* kube_controller_* kube_scheduler_* coredns_* dns_* kube_ca_cert_* kube_cert_*",
		verdict: noted("Slipway does not take this setting of a component, and keeps its own value")},
	{verdict: ignored("has no counterpart in Slipway"), names: `etcd_member_name kube_apiserver_insecure_* kubelet_deployment_type
		kubelet_config_dir kubelet_load_modules kube_proxy_nodeport_addresses_cidr coredns_k8s_external_zone containerd_use_systemd_cgroup`},
	{names: "kubeadm_*", verdict: ignored("Slipway does not use kubeadm")},
	{names: "download_*", verdict: ignored("Slipway downloads and verifies its software itself")},
}
