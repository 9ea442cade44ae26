package nodeconfig

import (
	"encoding/json"
	"flag"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/slipway/slipway/internal/assets"
	"github.com/slipway/slipway/internal/machine"
	"github.com/slipway/slipway/internal/nodeapi"
	"github.com/slipway/slipway/internal/pki"
	"github.com/slipway/slipway/internal/spec"
)

var update = flag.Bool("update", false, "rewrite the golden files")

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

const manifest = `
{apiVersion: kops/v1alpha2, kind: InstanceGroup, metadata: {name: masters}, spec: {role: Master, hosts: [{name: cp}]}}
---
{apiVersion: kops/v1alpha2, kind: InstanceGroup, metadata: {name: nodes}, spec: {role: Node, hosts: [{name: worker}]}}
---
apiVersion: kops/v1alpha2
kind: Cluster
metadata: {name: demo}
spec:
  kubernetesVersion: 1.34.3
`

// configOf returns the config of cp or worker, in a cluster whose spec has these lines too.
func configOf(name string, traits machine.Traits, lines ...string) nodeapi.Config {
	cluster, own := clusterOf(name, traits, lines...)
	return For(cluster, own, nil)
}

// cloudConfigOf is configOf where the machines are a cloud's servers, with these IDs.
func cloudConfigOf(name string, ids ...string) nodeapi.Config {
	cluster, own := clusterOf(name, machine.Traits{})
	cluster.APINames, cluster.CloudConfig = []string{"192.0.2.1", "api.example.com"}, map[string]string{"cloud.conf": "password"}
	for i := range cluster.Machines {
		m := &cluster.Machines[i]
		m.Server = machine.Server{
			ProviderID: "openstack:///" + ids[i], Region: "one", Zone: "nova", Size: "2 CPUs", Group: "group",
			PublicAddress: netip.AddrFrom4([4]byte{192, 0, 2, byte(i + 10)}),
		}
		if m.Has(spec.RoleEtcd) {
			m.Server.EtcdVolume = &machine.Volume{ID: "volume", Devices: []string{"/dev/disk/by-id/*volume"}}
		}
		if m.Name == name {
			own = *m
		}
	}
	return For(cluster, own, nil)
}

// existingConfigOf returns the config of a dedicated server in a cluster on Hetzner.
func existingConfigOf(server machine.Server) nodeapi.Config {
	cluster, _ := clusterOf("worker", machine.Traits{})
	s, cp, own := &cluster.Spec, &cluster.Machines[0], &cluster.Machines[1]
	s.CloudProvider, s.SSHAccess, s.NodePortAccess = spec.CloudHetzner, []string{"192.0.2.0/24", "192.0.2.7", "2001:db8::/32"}, []string{"198.51.100.0/24"}
	s.CloudConfig.Hetzner.OpenPorts = []string{"443"}
	cp.Server.PublicAddress = netip.MustParseAddr("203.0.113.1")
	own.Server, own.Traits.Uplink, own.Traits.SSHPort = server, "enp0s31f6", 2222
	own.Server.Network = netip.MustParsePrefix("10.8.0.0/16")
	own.Server.Existing, own.Server.PublicAddress = true, netip.MustParseAddr("203.0.113.2")
	if own.Address = own.Server.PublicAddress; server.VLAN != nil {
		own.Address, s.CloudConfig.Hetzner.VSwitch.ID = server.VLAN.Address.Addr(), 7
	}
	own.PeerAddress = own.Address
	return For(cluster, *own, nil)
}

func TestWhoUsesWireGuard(t *testing.T) {
	for _, c := range []struct {
		cloud, mode, address string
		older, want          bool
	}{
		{spec.CloudMetal, "", "10.8.0.2", false, false},
		{spec.CloudMetal, "", "100.100.1.1", false, false},
		{spec.CloudMetal, "", "203.0.113.2", false, true},
		{spec.CloudMetal, "", "203.0.113.2", true, false},
		{spec.CloudMetal, spec.WireGuardAuto, "203.0.113.2", true, true},
		{spec.CloudMetal, spec.Never, "203.0.113.2", false, false},
		{spec.CloudMetal, spec.WireGuardAlways, "10.8.0.2", true, true},
		{spec.CloudHetzner, "", "203.0.113.2", false, true},
		{spec.CloudOpenStack, "", "203.0.113.2", false, false},
		{spec.CloudAWS, "", "203.0.113.2", false, false},
	} {
		cluster, _ := clusterOf("cp", machine.Traits{})
		cluster.Spec.CloudProvider, cluster.Spec.Networking.Builtin.WireGuard, cluster.KeepsVXLAN = c.cloud, c.mode, c.older
		if cluster.Machines[1].PeerAddress = netip.MustParseAddr(c.address); (cluster.WireGuardMode() != spec.Never) != c.want {
			t.Errorf("%+v: got the opposite", c)
		}
	}
}

func TestReplacedServerChangesNoOtherConfig(t *testing.T) {
	for name, replaced := range map[string][]string{"cp": {"a", "new"}, "worker": {"new", "b"}} {
		if diff := cmp.Diff(parts(cloudConfigOf(name, "a", "b")), parts(cloudConfigOf(name, replaced...))); diff != "" {
			t.Errorf("%s changes:\n%s", name, diff)
		}
	}
}

func clusterOf(name string, traits machine.Traits, lines ...string) (Cluster, machine.Machine) {
	loaded := must(spec.ParseManifests(spec.Manifest{Name: "test", Text: manifest + "  " + strings.Join(lines, "\n  ")}))
	must(0, loaded.Check())
	loaded.Config.SetDefaults()

	cluster := Cluster{ID: "0123", Name: "demo", Software: assets.Selection{Images: map[string]string{assets.Pause: "registry.example/pause:1"}}}
	cluster.Keys = pki.Keys{ServiceAccount: []string{"token key\n"}, Encryption: []pki.EncryptionKey{{Name: "one"}}, Authorities: map[string][]pki.KeyPair{}}
	for _, ca := range []string{pki.KubernetesCA, pki.EtcdCA, pki.FrontProxyCA} {
		cluster.Keys.Authorities[ca] = []pki.KeyPair{{Certificate: ca + " certificate\n", Key: ca + " key\n"}}
	}
	traits.Arch, traits.ResolvConf = "amd64", "/etc/resolv.conf"
	var own machine.Machine
	for i, host := range loaded.Config.Hosts() {
		address := netip.AddrFrom4([4]byte{10, 8, 0, byte(i + 1)})
		m := machine.Machine{Name: host.Name, Roles: host.Roles, Address: address, PeerAddress: address, Traits: traits}
		if cluster.Machines = append(cluster.Machines, m); host.Name == name {
			own, cluster.Spec = m, loaded.Config.SpecFor(host)
		}
	}
	for _, component := range append(Components(own), assets.Agent) {
		cluster.Software.Assets = append(cluster.Software.Assets, assets.Asset{Component: component, Version: "1", Arch: "amd64", SHA256: "hash"})
	}
	return cluster, own
}

// parts lists a config's files with their content, and everything else as one line each.
func parts(config nodeapi.Config) (listed []string) {
	for _, file := range config.Files {
		listed = append(listed, fmt.Sprintf("-- %s %s --\n%s", file.Path, strings.TrimPrefix(fmt.Sprintf("%o", file.Mode), "0")+file.Link, file.Content))
	}
	var order []string
	for _, unit := range config.Units {
		order = append(order, unit.Name)
	}
	listed = append(listed, fmt.Sprintln("order of units:", order))
	config.Files = nil
	var rest map[string]any
	must(0, json.Unmarshal(must(json.Marshal(config)), &rest))
	for key, value := range rest {
		items, isList := value.([]any)
		if !isList {
			items = []any{value}
		}
		for _, item := range items {
			listed = append(listed, fmt.Sprintf("%s: %s\n", key, must(json.Marshal(item))))
		}
	}
	slices.Sort(listed)
	return listed
}

func TestGolden(t *testing.T) {
	var usual machine.Traits
	cp, worker := configOf("cp", usual), configOf("worker", usual)
	// With a base, the golden file has only what differs from it.
	for name, c := range map[string]struct{ config, base nodeapi.Config }{
		"control-plane":       {config: cp},
		"worker":              {config: worker},
		"cloud-control-plane": {cloudConfigOf("cp", "a", "b"), cp},
		"cloud-worker":        {cloudConfigOf("worker", "a", "b"), worker},
		"wireguard-ufw":       {configOf("worker", machine.Traits{Firewall: machine.UFW}, "networking: {builtin: {wireGuard: Always}}"), worker},
		"dedicated":           {existingConfigOf(machine.Server{Outside: true}), worker},
		"dedicated-vswitch": {existingConfigOf(machine.Server{VLAN: &machine.VLAN{
			ID: 4000, Address: netip.MustParsePrefix("10.8.128.2/17"), Gateway: netip.MustParseAddr("10.8.128.1"),
		}}), worker},
		"container": {configOf("worker", machine.Traits{SharedKernel: true, FixedLimits: true, CgroupV1: true, OtherContainerd: true}), worker},
		"calico-firewalld": {configOf("worker", machine.Traits{Firewall: machine.Firewalld, FirewalldZone: "public", NetworkManager: true},
			"networking: {calico: {encapsulationMode: ipip}}"), worker},
		"ipvs-local-dns-ufw": {configOf("worker", machine.Traits{Firewall: machine.UFW},
			"kubeProxy: {proxyMode: ipvs, ipvsStrictARP: true}", "kubeDNS: {nodeLocalDNS: {enabled: true}}"), worker},
		"audit-oidc": {configOf("cp", usual,
			"kubeAPIServer: {auditLogPath: /var/log/audit.log, oidcIssuerURL: 'https://id.example.com', oidcClientID: k, oidcCAFile: /etc/id.pem}"), cp},
		"site": {configOf("worker", usual,
			"egressProxy: {httpProxy: {host: proxy.example.com, port: 3128}, excludes: .example.com}",
			"kubelet: {protectKernelDefaults: true, failSwapOn: false, kubeReserved: {cpu: 1}, evictionHard: nodefs.available<5%}",
			"containerd: {registryMirrors: {'*': ['https://m.example.com']}, registryHosts: [{url: 'https://m.example.com', skipVerify: true}]}",
			"fileAssets: [{path: /etc/systemd/system/kubelet.service.d/a.conf, content: \"[Service]\\n\"}]",
			"hooks: [{name: a, before: [kubelet.service], manifest: ExecStart=/bin/true}, {name: b, disabled: true}, {execContainer: {image: busybox}}]"), worker},
	} {
		base := parts(c.base)
		got := strings.Join(slices.DeleteFunc(parts(c.config), func(part string) bool { return slices.Contains(base, part) }), "")
		path := "testdata/" + name + ".golden"
		if *update {
			must(0, os.WriteFile(path, []byte(got), 0o644))
		}
		if diff := cmp.Diff(string(must(os.ReadFile(path))), got); diff != "" {
			t.Errorf("%s differs; if that is meant, run go test ./internal/nodeconfig -update\n%s", path, diff)
		}
	}
}

func TestWithoutMonitoringNothingMoreListens(t *testing.T) {
	for line, want := range map[string]bool{"monitoring: {}": true, "monitoring: {enabled: false}": false} {
		config := toJSON(configOf("cp", machine.Traits{Firewall: machine.UFW}, line))
		for _, part := range []string{"0.0.0.0", ":2381", "slipway-6448", "slipway-10259", `\"metrics\"`} {
			if strings.Contains(strings.ReplaceAll(config, "224.0.0.0", ""), part) != want {
				t.Errorf("%s: %s is there: %v", line, part, !want)
			}
		}
	}
}

func TestOtherNetworks(t *testing.T) {
	for settings, want := range map[string]struct{ has, lacks []string }{
		"networking: {cilium: {tunnel: geneve}}\n  kubeProxy: {enabled: false}": {[]string{"udp dport 6081 drop", "slipway-4240", "rp_filter"}, []string{"kube-proxy.service", "8472", "ip_vs", "10249"}},
		"networking: {kuberouter: {}}\n  kubeProxy: {enabled: false}":           {[]string{"tcp dport 179 drop", "meta l4proto 4 drop", "ip_vs"}, []string{"kube-proxy.service", "masquerade"}},
		"networking: {cni: {}}": {[]string{"kube-proxy.service", "/opt/cni/bin"}, []string{"8472", "masquerade"}},
	} {
		config := toJSON(configOf("worker", machine.Traits{Firewall: machine.UFW}, settings))
		for _, part := range slices.Concat(want.has, want.lacks) {
			if strings.Contains(config, part) != slices.Contains(want.has, part) {
				t.Errorf("%s: wrong about %q", settings, part)
			}
		}
	}
}
