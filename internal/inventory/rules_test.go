package inventory

import (
	"encoding/json"
	"errors"
	"flag"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/slipway/slipway/internal/spec"
)

var update = flag.Bool("update", false, "rewrite the golden manifest")

// loadsBack wants the inventory's manifest to give the same spec, with nothing refused.
func loadsBack(t *testing.T, i *Inventory) []byte {
	t.Helper()
	manifest, err := i.Config.YAML()
	equal(t, err, nil)
	again, err := spec.ParseManifests(spec.Manifest{Name: "imported.yaml", Text: string(manifest)})
	if err = errors.Join(err, again.Check()); err != nil {
		t.Fatal(err)
	}
	want := i.Config
	want.SetDefaults()
	again.Config.SetDefaults()
	equal(t, again.Config.Cluster.Spec, want.Cluster.Spec)
	for n, group := range want.Groups {
		equal(t, again.Config.Groups[n].Spec, group.Spec)
	}
	return manifest
}

func TestProductionInventory(t *testing.T) {
	const golden = "testdata/production.yaml"
	i, err := tryLoad("testdata/production/hosts.ini")
	if err != nil {
		t.Fatal(err)
	}
	equal(t, i.Refusals(), nil)
	manifest := loadsBack(t, i)
	if *update {
		equal(t, os.WriteFile(golden, manifest, 0o644), nil)
	}
	want, err := os.ReadFile(golden)
	equal(t, err, nil)
	equal(t, string(manifest), string(want))

	folder, _ := filepath.Abs("testdata/production")
	equal(t, i.KubeconfigCopy, folder+"/artifacts/admin.conf")
	if len(i.Attention) != 1 || !strings.Contains(i.Attention[0].Reason, "helm install metallb") {
		t.Errorf("attention for %v", i.Attention)
	}
}

func TestKubespraySamples(t *testing.T) {
	for name, extra := range map[string]string{"sample": "", "sample-2022": "kube_version=1.34.3"} {
		t.Run(name, func(t *testing.T) {
			sample := filepath.Join("../../../shared/data/kubespray", name)
			if _, err := os.Stat(sample); errors.Is(err, fs.ErrNotExist) {
				t.Skipf("%s is absent", sample)
			}
			dir := t.TempDir()
			equal(t, os.CopyFS(dir, os.DirFS(sample)), nil)
			files{"inventory.ini": twoHosts}.writeTo(t, dir)
			i, err := tryLoad(dir, extra)
			if err != nil {
				t.Fatal(err)
			}
			equal(t, i.Refusals(), nil)
			equal(t, i.Attention, []spec.Setting(nil))
			s := i.Config.Cluster.Spec
			equal(t, []string{s.Networking.Name(), s.KubeProxy.ProxyMode, s.KubeDNS.NodeLocalDNS.LocalIP}, []string{"calico", "ipvs", "169.254.25.10"})
			loadsBack(t, i)
		})
	}
}

// pairs holds two values for each variable that takes effect, after the endings of their names.
const pairs = `
kube_version | 1.33.4 | 1.34.3
etcd_version | 3.6.1 | 3.6.2
containerd_version | 2.1.0 | 2.1.1
runc_version cni_version | 1.4.0 | 1.4.1
additional_sysctl | [{name: vm.swappiness, value: 1}] | [{name: vm.swappiness, value: 2}]
serial | 2 | 20%
_confirm _localhost _enabled metricsenabled _arp enable_nodelocaldns _routing _profiling kubernetes_audit _audit_webhook _auth | true | false
_swap_on _seccomp_default _kernel_defaults kube_reserved system_reserved ansible_become download_run_once | true | false
artifacts_dir _hostpath audit_log_path _file _resolv_conf _plugins_dir | /srv/a | /srv/b
kube_pods_subnet kube_service_addresses | 10.1.0.0/16 | 10.2.0.0/16
_node_prefix _blocksize | 25 | 27
kube_network_plugin | flannel | canal
calico_vxlan_mode | Always | CrossSubnet
calico_ipip_mode | Never | CrossSubnet
_mtu _port metricsport | 1400 | 1300
_auto_method | interface=eth0 | interface=eth1
_iptables_backend | NFT | Legacy
_chaininsertmode | Insert | Append
_severity_screen _debug_level | info | debug
kube_proxy_mode | nftables | ipvs
_nodeport_addresses _exclude_cidrs | [10.1.0.0/16] | [10.2.0.0/16]
_bind_address | 0.0.0.0:10249 | 127.0.0.1:10249
_per_core _min _seconds _threshold _maxage _maxbackups _maxsize _batch_max_size _pods _limit _level _pulls _nr _qps _reserved | 6 | 7
_gc_high_threshold | 90 | 95
_feature_gates _runtime_config | [A=true] | [A=false]
kube_proxy_scheduler | rr | lc
_period _timeout _interval _duration _deadline _wait _frequency | 30s | 40s
_critical_pods | 0s | 10s
dns_domain cluster_name _domain_name no_proxy _host _user _claim _prefix _client_id _pass _password | a.example | b.example
upstream_dns_servers _ssl_keys | [192.0.2.8] | [192.0.2.9]
_external_zones | [{zones: [a.example], nameservers: [192.0.2.8]}] | [{zones: [a.example], nameservers: [192.0.2.9]}]
nodelocaldns_ip | 169.254.25.10 | 169.254.25.11
ip | 192.0.2.8 | 192.0.2.9
loadbalancer_apiserver | {address: 192.0.2.8} | {address: 192.0.2.8, port: 443}
_proxy _url | https://a.example | https://b.example
_registries_mirrors | [{prefix: a.example, mirrors: [{host: b.example}]}] | [{prefix: a.example, mirrors: [{host: c.example}]}]
containerd_registries containerd_insecure_registries | {a.example: "https://b.example"} | {a.example: ["https://c.example"]}
docker_registry_mirrors docker_insecure_registries | ["https://b.example"] | ["https://c.example"]
_port_range | 20000-29999 | 30000-32767
_admission_plugins | [AlwaysPullImages] | [LimitRanger]
tls_min_version | VersionTLS12 | VersionTLS13
tls_cipher_suites | [TLS_AES_128_GCM_SHA256] | [TLS_AES_256_GCM_SHA384]
_extra_args _policy_options node_labels | {a: b} | {a: c}
audit_webhook_mode | batch | blocking
_custom_rules | "- level: None" | [{level: Metadata}]
_ca_cert | YQ== | Yg==
_swap_behavior | NoSwap | LimitedSwap
_cpu_manager_policy | none | static
_topology_manager_policy | none | restricted
_manager_scope | pod | container
_logfiles_max_size | 10Mi | 20Mi
eviction_hard _hard_control_plane | {memory.available: 1Gi} | {memory.available: 2Gi}
_custom_flags | [--a=b] | --a c
node_taints | [a:NoSchedule] | [b:NoSchedule]
slipway_waive _storage_class | a | b
_exclusive cilium_debug _masquerade _firewall _prometheus _encryption _replacement _bpf_maps _remove _service_proxy _storageclass _monitoring | true | false
_extra_vars | {a: b} | {a: c}
_aggregation | low | maximum
_tunnel_mode | vxlan | geneve
_claim_root | /srv/a | /srv/b
_reclaim_policy | Retain | Delete
_container_registry | a.example | b.example/k8s
_registry_auth | [{registry: a.example, username: a, password: b}] | [{registry: "https://a.example", auth: Yjpj}]
ansible_ssh_args _common_args _ssh_extra_args | -J a.example | -J b.example
`

// pairFor takes the line with the longest ending that fits.
func pairFor(name string) (values []string) {
	longest := 0
	for line := range strings.Lines(pairs) {
		columns := strings.Split(strings.TrimSpace(line), " | ")
		for ending := range strings.FieldsSeq(columns[0]) {
			if strings.HasSuffix(name, ending) && len(ending) > longest {
				values, longest = columns[1:], len(ending)
			}
		}
	}
	return values
}

const openGates = `
kube_network_plugin: calico
calico_vxlan_mode: Never
kube_proxy_mode: ipvs
enable_nodelocaldns: true
http_proxy: http://192.0.2.9:3128
container_manager: docker
kubeconfig_localhost: true
kubernetes_audit: true
kubernetes_audit_webhook: true
audit_webhook_server_url: https://audit.example
kube_oidc_auth: true
kube_oidc_url: https://login.example
kube_oidc_client_id: kubernetes
kube_oidc_groups_claim: groups
kubelet_shutdown_grace_period: 1m
kubelet_fail_swap_on: false
`

func TestEveryVariableThatTakesEffectChangesTheCluster(t *testing.T) {
	for _, name := range slices.Compact(slices.Sorted(slices.Values(mappedNames))) {
		t.Run(name, func(t *testing.T) {
			values := pairFor(name)
			if values == nil {
				t.Fatal("add two values for it to pairs")
			}
			var results []string
			for _, value := range values {
				f := files{"hosts": "[kube_control_plane]\ncp\n[etcd]\ncp\n[kube_node]\ncp", "group_vars/all": openGates, "host_vars/cp": name + ": " + value}
				switch {
				case name == "cni_version":
					delete(f, "group_vars/all")
				case name == "cilium_enable_bpf_masquerade":
					f["group_vars/all"] = "{kube_network_plugin: cilium, kube_proxy_remove: true}"
				case strings.HasPrefix(name, "cilium_"), name == "kube_proxy_remove":
					f["group_vars/all"] = "{kube_network_plugin: cilium, cilium_encryption_enabled: true}"
				case strings.HasPrefix(name, "kube_router_"):
					f["group_vars/all"] = "kube_network_plugin: kube-router"
				}
				i := load(t, f)
				for _, s := range i.Settings {
					if s.File == "host_vars/cp" && s.Status != spec.Applied && s.Status != spec.Translated {
						t.Errorf("%+v", s)
					}
				}
				host := i.Config.Hosts()[0]
				dir, _ := os.Getwd()
				result, err := json.Marshal([]any{i.Config, host.SSH.Password, host.SSH.BecomePassword, strings.TrimPrefix(i.KubeconfigCopy, dir)})
				equal(t, err, nil)
				results = append(results, string(result))
				if !strings.Contains(name, "pass") && name != "containerd_registry_auth" {
					loadsBack(t, i)
				}
			}
			if results[0] == results[1] {
				t.Errorf("%s and %s give the same cluster", values[0], values[1])
			}
		})
	}
}

func TestARegistrysPasswordStaysOutOfTheManifest(t *testing.T) {
	i := load(t, files{"group_vars/all": "containerd_registry_auth: [{registry: docker.io, username: nodes, password: 8642013}]"})
	equal(t, i.Config.Cluster.Spec.Containerd.RegistryLogins, []spec.RegistryLogin{{Registry: "docker.io", Username: "nodes", Password: "8642013"}})
	manifest, err := i.Config.YAML()
	stored, _ := json.Marshal([]any{i.Config, i.Settings})
	if err != nil || strings.Contains(string(manifest)+string(stored), "8642013") {
		t.Errorf("%v: %s\n%s", err, manifest, stored)
	}
}

func TestEachVariableHasOneVerdict(t *testing.T) {
	seen := map[string]rule{}
	for _, r := range rules {
		for name := range strings.FieldsSeq(r.names) {
			if earlier, ok := seen[name]; ok && (earlier.set == nil || r.set == nil) || r.status != spec.Applied && r.reason == "" {
				t.Errorf("%s has two verdicts, or no reason", name)
			}
			seen[name] = r
		}
	}
}
