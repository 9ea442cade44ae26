package inventory

import (
	"slices"
	"strings"
	"testing"

	"github.com/slipway/slipway/internal/spec"
	"github.com/slipway/slipway/internal/spec/source"
)

func TestReport(t *testing.T) {
	for text, want := range map[string]spec.Status{
		"kube_network_plugin: flannel":                                    spec.Translated,
		"kube_network_plugin: canal":                                      spec.Translated,
		"kube_network_plugin: cilium":                                     spec.Applied,
		"kube_network_plugin: weave":                                      spec.Refused,
		"kube_network_plugin: cilium\nslipway_waive: kube_network_plugin": spec.Ignored,
		"cilium_encryption_enabled: true":                                 spec.Refused,
		"cilium_encryption_enabled: false":                                spec.Ignored,
		"cilium_enable_hubble: true\nkube_network_plugin: cilium":         spec.Refused,
		"kube_network_plugin: cni":                                        spec.Applied,
		"calico_bpf_enabled: true":                                        spec.Ignored,
		"calico_bpf_enabled: true\nkube_network_plugin: calico":           spec.Refused,
		"kube_oidc_url: '{{ nowhere }}'":                                  spec.Ignored,
		"kube_token_auth: yes":                                            spec.Refused,
		"kube_token_auth: 'False'":                                        spec.Ignored,
		"kube_token_auth: '{{ nowhere }}'":                                spec.Refused,
		"kube_read_only_port: 0":                                          spec.Ignored,
		"kube_read_only_port: 10255":                                      spec.Refused,
		"authorization_modes: [Node, RBAC]":                               spec.Ignored,
		"authorization_modes: [AlwaysAllow]":                              spec.Refused,
		"http_proxy: ''":                                                  spec.Ignored,
		"etcd_version: v3.5.4":                                            spec.Refused,
		"etcd_data_dir: /var/lib/etcd":                                    spec.Ignored,
		"etcd_data_dir: /data":                                            spec.Refused,
		"calico_wireguard_enabled: true":                                  spec.Refused,
		"calico_wireguard_enabled: false":                                 spec.Ignored,
		"kubeadm_patches: []":                                             spec.Ignored,
		"dns_mode: kubedns":                                               spec.Ignored,
		"kube_proxy_nodeport_addresses: false":                            spec.Ignored,
		"kube_proxy_nodeport_addresses: 10.0.0.0/8":                       spec.Applied,
		"kube_image_repo: '{{ gcr_image_repo }}/google-containers'":       spec.Ignored,
		"kube_proxy_mode: \"{{ 'ipvs' | b64encode | b64decode }}\"":       spec.Applied,
		"serial: [1, 5]":                                                  spec.Refused,
		"kubelet_custom_flags: [--v=2, --anonymous-auth]":                 spec.Refused,
		"ansible_connection: local":                                       spec.Refused,
		"ansible_become_method: su":                                       spec.Refused,
		"slipway_wave: [x]":                                               spec.Refused,
		"mine: \"{{ lookup('pipe', 'x') }} {{ broken\"":                   spec.Ignored,
		"mine: !vault |\n  $ANSIBLE_VAULT;1.1;AES256\n  00":               spec.Ignored,
	} {
		name, _, _ := strings.Cut(text, ":")
		i := load(t, files{"group_vars/all": text})
		if got := statuses(i, name); !slices.Equal(got, []spec.Status{want}) || (i.Refusals() != nil) != (want == spec.Refused) {
			t.Errorf("%s: got %v, want %s", text, got, want)
		}
	}
}

func TestPartsOfAVariableAreRefusedAlone(t *testing.T) {
	i := load(t, files{"group_vars/all": `
kube_kubeadm_apiserver_extra_args:
  v: 2
  anonymous-auth: true
mirrors: [{prefix: a.example, mirrors: [{host: b.example, header: {Authorization: hunter2}}]}]
containerd_registries_mirrors: "{{ mirrors }}"
`})
	wantError(t, i.Refusals(), "2 settings", "all:4: kube_kubeadm_apiserver_extra_args.anonymous-auth", "all:6: containerd_registries_mirrors: [0].mirrors[0].header")
	equal(t, statuses(i, "kube_kubeadm_apiserver_extra_args.v"), []spec.Status{spec.Applied})
	equal(t, i.Config.Cluster.Spec.KubeAPIServer.ExtraArgs, map[string]string{"v": "2"})
}

func TestAttention(t *testing.T) {
	for text, want := range map[string]string{
		"ingress_nginx_enabled: true":                            "helm install ingress-nginx",
		"cert_manager_enabled: 'yes'":                            "helm install cert-manager",
		"ingress_nginx_enabled: false":                           "",
		"kube_pod_subnet: 10.0.0.0/8":                            "did you mean kube_pods_subnet?",
		"kube_proxy_strict_arp: true":                            "Kubespray's default but not Slipway's",
		"kube_proxy_strict_arp: true\nkube_proxy_mode: iptables": "",
		"etcd_heartbeat_interval: 500":                           "keeps its own value",
		"kubelet_max_pod: 50":                                    "did you mean kubelet_max_pods?",
		"etcd_member_name: etcd1":                                "",
		"container_manager: crio":                                "always containerd",
	} {
		i := load(t, files{"group_vars/all": text})
		if (len(i.Attention) == 0) != (want == "") || want != "" && !strings.Contains(i.Attention[0].Reason, want) {
			t.Errorf("%s: got %v, want %q", text, i.Attention, want)
		}
		equal(t, i.Refusals(), nil)
	}
}

func TestWaivers(t *testing.T) {
	f := files{"group_vars/all": "kube_vip_enabled: true\netcd_extra_vars:\n  A: 1\n  B: 2\n"}
	wantError(t, load(t, f).Refusals(), "3 settings", "group_vars/all:1: kube_vip_enabled", "group_vars/all:4: etcd_extra_vars.B", "slipway_waive")
	for _, waive := range []string{"slipway_waive=kube_vip_enabled,etcd_extra_vars", `{"slipway_waive": ["kube_vip_enabled", "etcd_extra_vars"]}`} {
		i := load(t, f, waive)
		equal(t, i.Refusals(), nil)
		equal(t, statuses(i, "kube_vip_enabled"), []spec.Status{spec.Ignored})
		loadsBack(t, i)
	}
	i, _ := tryLoad("hosts", "kube_version=v1.24.6 slipway_waive=kube_version")
	wantError(t, i.Refusals(), "kube_version", "1.32 to 1.36", "cannot be waived")
}

func TestHostsThatDisagree(t *testing.T) {
	i := load(t, files{"group_vars/all": "dns_domain: a\nkube_version: v1.33.4", "host_vars/w1": "dns_domain: b\nkube_version: 1.33.4"})
	wantError(t, i.Refusals(), "1 setting refused", "host_vars/w1:1: dns_domain: differs", "group_vars/all:1")

	i = load(t, files{
		"hosts":                twoHosts + "w2 kubelet_max_pods=70\nw3 kubelet_max_pods='60'",
		"group_vars/kube_node": "kube_proxy_mode: nftables\nkubelet_max_pods: 60\nadditional_sysctl: [{name: vm.swappiness, value: 1}]",
	})
	equal(t, statuses(i, "kube_proxy_mode"), []spec.Status{spec.Translated})
	var got [][]any
	for _, h := range i.Config.Hosts() {
		s := i.Config.SpecFor(h)
		got = append(got, []any{h.Group, s.Kubelet.MaxPods, len(s.SysctlParameters)})
	}
	equal(t, got, [][]any{{"control-plane", 0, 0}, {"nodes", 60, 1}, {"nodes-2", 70, 1}, {"nodes", 60, 1}})
}

func TestOverriddenVersion(t *testing.T) {
	f := files{"group_vars/all": "release: 1.33.4\nkube_version: 'v{{ release }}'"}
	equal(t, load(t, f, "kube_version=1.34.3").OverriddenVersion, &Version{source.Position{File: "group_vars/all", Line: 2}, "1.33.4"})
	for _, i := range []*Inventory{load(t, f), load(t, f, "kube_version=1.33.4"), load(t, nil, "kube_version=1.33.4")} {
		equal(t, i.OverriddenVersion, (*Version)(nil))
	}
}

func TestAFaultAboveAVariablesFieldNamesTheVariable(t *testing.T) {
	i, err := tryLoad("testdata/production/hosts.ini", "http_proxy=http://user:p#ss@proxy.example.com")
	if err == nil {
		err = i.Check()
	}
	wantError(t, err, "http_proxy: not a host or a URL")
}

func TestPatchesAreRefusedOnlyIfOn(t *testing.T) {
	for value, want := range map[string]bool{"{enabled: false, dest_dir: /a}": false, "{enabled: true}": true, "[{target: etcd}]": true} {
		if err := load(t, files{"group_vars/all": "kubeadm_patches: " + value}).Refusals(); (err != nil) != want {
			t.Errorf("%s: got %v", value, err)
		}
	}
}
