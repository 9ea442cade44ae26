package spec

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

const clusterHead = `apiVersion: kops/v1alpha2
kind: Cluster
metadata: {name: demo}
spec:
  cloudProvider: metal
`

const oneGroup = `
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata: {name: masters}
spec:
  role: Master
  hosts: [{name: a, address: 192.0.2.1}]
`

func parse(text string) (Loaded, error) { return LoadManifests([]string{"-"}, strings.NewReader(text)) }

// withSpec loads a cluster whose spec has these lines too, from line 6 on.
func withSpec(t *testing.T, lines ...string) Loaded {
	t.Helper()
	l, err := parse(clusterHead + "  " + strings.Join(lines, "\n  ") + oneGroup)
	if err != nil {
		t.Fatal(err)
	}
	return l
}

func defaulted(l Loaded) ClusterSpec {
	l.Config.SetDefaults()
	return l.Config.Cluster.Spec
}

func equal(t *testing.T, got, want any) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got error %v\nwant one with %q", err, part)
		}
	}
}

func TestManifestRoundTrip(t *testing.T) {
	awkward := fullConfig()
	awkward.Groups[0].Spec.NodeLabels = map[string]string{"a": "1.30", "b": "no", "c": "010", "d": "", "null": "null", "on": "1e3", "1": "2020-01-01"}
	for _, c := range []Config{fullConfig(), awkward, NewLocal("demo", 3, 2), NewLocal("7", 1, 0)} {
		c.SetDefaults()
		text, err := c.YAML()
		equal(t, err, nil)
		l, err := parse(string(text))
		equal(t, err, nil)
		equal(t, l.Refusals(), nil)
		equal(t, l.Validate(), nil)
		equal(t, l.Config, c)
	}
}

func TestStatuses(t *testing.T) {
	for line, want := range map[string]string{
		"authorization: {rbac: {}}":                         "spec.authorization.rbac translated",
		"authorization: {alwaysAllow: {}}":                  "spec.authorization.alwaysAllow refused",
		"kubelet: {anonymousAuth: false}":                   "spec.kubelet.anonymousAuth translated",
		"kubelet: {anonymousAuth: yes}":                     "spec.kubelet.anonymousAuth refused",
		"kubelet: {maxPods: 50}":                            "spec.kubelet.maxPods applied",
		"kubelet: {featureGates: {A: 'true'}}":              "spec.kubelet.featureGates.A applied",
		"kubelet:":                                          "spec.kubelet ignored",
		"networking: {builtin: {}}":                         "spec.networking.builtin applied",
		"networking: {kubenet: {}}":                         "spec.networking.kubenet translated",
		"networking: {calico: {}}":                          "spec.networking.calico applied",
		"networking: {calico: }":                            "spec.networking.calico applied",
		"kubeProxy: {proxyMode: ipvs}":                      "spec.kubeProxy.proxyMode applied",
		"sshAccess: [0.0.0.0/0, '::/0']":                    "spec.sshAccess ignored",
		"sshAccess: [192.0.2.0/24]":                         "spec.sshAccess refused",
		"subnets: [{name: a}]":                              "spec.subnets[0].name refused",
		"hooks: []":                                         "spec.hooks ignored",
		"kubeScheduler: {}":                                 "spec.kubeScheduler ignored",
		"topology: {masters: public}":                       "spec.topology.masters ignored",
		"etcdClusters: [{name: events}]":                    "spec.etcdClusters[0].name ignored",
		"masterPublicName: api.demo.example.com":            "spec.masterPublicName translated",
		"networking: {canal: {}}":                           "spec.networking.canal translated",
		"networking: {flannel: {backend: udp}}":             "spec.networking.flannel.backend ignored",
		"networking: {cilium: }":                            "spec.networking.cilium applied",
		"networking: {weave: }":                             "spec.networking.weave refused",
		"machineType: large":                                "spec.machineType ignored",
		"kubeProxy: {ipvsScheduler: lc}":                    "spec.kubeProxy.ipvsScheduler ignored",
		"kubeDNS: {nodeLocalDNS: {localIP: 169.254.25.10}}": "spec.kubeDNS.nodeLocalDNS.localIP ignored",
		"kubeAPIServer: {insecurePort: 8080}":               "spec.kubeAPIServer.insecurePort ignored",
		"nonMasqueradeCIDR: ::/0":                           "spec.nonMasqueradeCIDR refused",
		"invented:":                                         "spec.invented refused",
	} {
		l := withSpec(t, line)
		var got []string
		for _, s := range l.Settings {
			if s.Line == 6 {
				got = append(got, s.Path+" "+string(s.Status))
			}
			if s.Status != Applied && s.Reason == "" {
				t.Errorf("%s has no reason", s.Path)
			}
		}
		equal(t, got, []string{want})
		equal(t, l.Validate(), nil)
	}
}

func TestKopsSpellings(t *testing.T) {
	l := withSpec(t, "kubernetesVersion: v1.33.4", "nonMasqueradeCIDR: 100.64.0.0/10", "masterPublicName: api.example.com",
		"etcdClusters: [{name: events}, {name: main, version: 3.6.1}]", "sysctlParameters: ['vm.swappiness = 1']")
	l.Config.SetDefaults()
	s := l.Config.Cluster.Spec
	equal(t, []string{s.KubernetesVersion, s.PodCIDR, s.ServiceClusterIPRange, s.CertificateNames()[0], s.SysctlParameters[0]},
		[]string{"1.33.4", "100.96.0.0/11", "100.64.0.0/13", "api.example.com", "vm.swappiness=1"})
	equal(t, s.MainEtcd(), EtcdCluster{Name: "main", Version: "3.6.1"})
	equal(t, l.Config.Groups[0].Spec.Role, GroupControlPlane)
	equal(t, defaulted(withSpec(t, "nonMasqueradeCIDR: 172.20.0.0/16")).PodCIDR, "172.20.128.0/17")
}

func TestOldFiles(t *testing.T) {
	l, err := parse(clusterHead + "  networking: {canal: {}}" + oneGroup + "  kubernetesVersion: 1.11.0")
	equal(t, err, nil)
	equal(t, l.Check(), nil)
	equal(t, defaulted(l).Networking, Networking{Calico: &Calico{}})
	last := l.Settings[len(l.Settings)-1]
	if last.Status != Ignored || !strings.Contains(last.Reason, "belongs in the Cluster document") {
		t.Errorf("got %+v", last)
	}
}

func TestCheckNamesEachPlaceOnce(t *testing.T) {
	l := withSpec(t, "kubernetesVersion: 1.29.3", "podCIDR: none", "kubelet: {maxPods: 50}")
	wantError(t, l.Check(), "1.32 to 1.36", ":7: spec.podCIDR")
	equal(t, strings.Count(l.Check().Error(), "1.29.3"), 1)
	equal(t, l.Settings[6], Setting{Path: "spec.kubelet.maxPods", File: "<stdin>", Line: 8, Status: Applied})
}

func TestRefusalsAndWaivers(t *testing.T) {
	lines := []string{"ssh: {bastion: {addrss: x}}", "sshaccess: []", "maxPods: 3", "subnets: [{name: a}, {name: b}]", "kubelet: {maxpods: 1}"}
	wantError(t, withSpec(t, lines...).Refusals(), "6 settings", `<stdin>:6: spec.ssh.bastion.addrss: unknown field "addrss"; did you mean "address"`,
		`did you mean "sshAccess"`, "did you mean spec.kubelet.maxPods", `did you mean "maxPods"`, "<stdin>:9: spec.subnets[1].name", "spec.waive")
	for waive, want := range map[string]string{
		"spec.subnets": "4 settings", "subnets.name": "4 settings", "'spec.subnets[1]'": "5 settings", "spec.subnet": "6 settings", "spec, '', spec.": "6 settings",
	} {
		wantError(t, withSpec(t, append(lines, "waive: ["+waive+"]")...).Refusals(), want)
	}

	for _, network := range []string{"weave", "cilium"} {
		l := withSpec(t, "networking: {"+network+": {}}", "waive: [spec.networking."+network+"]")
		equal(t, l.Refusals(), nil)
		if s := l.Settings[4]; s.Status != Ignored || !strings.HasPrefix(s.Reason, "waived: ") || l.Config.Cluster.Spec.Networking.Name() != NetworkBuiltin {
			t.Errorf("got %+v", s)
		}
	}
	wantError(t, withSpec(t, "kubernetesVersion: 1.29.3", "waive: [spec.kubernetesVersion]").Refusals(), "1.32 to 1.36", "cannot be waived")
}

func TestValidateNamesTheLine(t *testing.T) {
	l := withSpec(t, "kubernetesVersion: 1.30", "additionalSans:", "- ok.example.com", "- not ok", "etcdClusters:", "- name: events", "- {name: main, version: 3.5.1}")
	l.Config.Groups[0].Spec.Hosts[0].NodeAddress = "x"
	wantError(t, l.Validate(), "4 faults", `<stdin>:6: spec.kubernetesVersion: "1.30" is not a version of the form X.Y.Z`, "<stdin>:9: spec.additionalSans[1]",
		"<stdin>:12: spec.etcdClusters[1].version", "<stdin>:19: InstanceGroup/masters spec.hosts[0].nodeAddress")
}

func TestManifestsThatCannotBeRead(t *testing.T) {
	for text, want := range map[string]string{
		"# empty":                                       "holds no document",
		oneGroup:                                        "no document of kind Cluster",
		clusterHead + "---\n" + clusterHead:             ":7: a second Cluster",
		clusterHead + "  cloudProvider: local":          `:6: the key "cloudProvider" is already set on line 5`,
		clusterHead + "  kubelet: {maxPods: 010}":       ":6: spec.kubelet.maxPods",
		clusterHead + "  kubelet: [1]":                  ":6: spec.kubelet: must be a map",
		clusterHead + "  additionalSans: a":             ":6: spec.additionalSans: must be a list",
		clusterHead + "  ssh: {become: maybe}":          "true or false",
		clusterHead + "  ssh: {user: !vault x}":         "tag !vault",
		clusterHead + "  podCIDR: {{ .cidr }}":          "template",
		"all: {hosts: {a: }}":                           "given with -i",
		"```yaml\n" + clusterHead:                       ":1: not valid YAML: this line is Markdown",
		"apiVersion:\u00a0kops/v1alpha2\nkind: Cluster": ":1: not valid YAML: a no-break space",
		"kind: Group\napiVersion: " + APIVersion:        `unknown kind "Group"`,
		"kind: cluster":                                 `did you mean "Cluster"`,
		"kind: Cluster\napiVersion: kops/v1alpha1":      `:2: apiVersion "kops/v1alpha1"`,
		clusterHead + strings.Replace(oneGroup, "masters}", "masters, labels: {kops.k8s.io/cluster: other}}", 1): `:10: instance group "masters" belongs to cluster "other"`,
	} {
		_, err := parse(text)
		wantError(t, err, want)
	}
}

func TestPathsStartAtTheManifest(t *testing.T) {
	t.Setenv("HOME", "/home/me")
	dir := t.TempDir()
	path := filepath.Join(dir, "c.yaml")
	equal(t, os.WriteFile(path, []byte(clusterHead+"  ssh: {privateKeyFile: ~/key}\n  assets: {fileRepository: mirror}"), 0o644), nil)
	l, err := LoadManifests([]string{"-", path}, strings.NewReader(oneGroup))
	equal(t, err, nil)
	equal(t, l.Config.Hosts()[0].SSH.PrivateKeyFile, "/home/me/key")
	equal(t, l.Config.Cluster.Spec.Assets.FileRepository, filepath.Join(dir, "mirror"))
}

func FuzzManifest(f *testing.F) {
	full, err := fullConfig().YAML()
	if err != nil {
		f.Fatal(err)
	}
	f.Add(string(full))
	f.Add(oldManifest)
	f.Add(clusterHead + "  nonMasqueradeCIDR: 10.0.0.0/8\n  etcdClusters: [{name: events}, {name: main}]" + oneGroup)
	f.Fuzz(func(t *testing.T, text string) {
		l, err := parse(text)
		if err != nil {
			return
		}
		_ = l.Check() // It must not panic.
		written, err := l.Config.YAML()
		equal(t, err, nil)
		again, err := parse(string(written))
		equal(t, err, nil)
		rewritten, err := again.Config.YAML()
		equal(t, err, nil)
		equal(t, string(rewritten), string(written))
	})
}

func TestALocalGroupsMaxSizeIsIgnoredOnlyAboveItsMinSize(t *testing.T) {
	for sizes, want := range map[string]Status{"minSize: 1, maxSize: 1": Applied, "maxSize: 1": Applied, "minSize: 1, maxSize: 3": Ignored} {
		l, err := parse(strings.Replace(clusterHead, "metal", "local", 1) +
			"---\n{apiVersion: kops.k8s.io/v1alpha2, kind: InstanceGroup, metadata: {name: a}, spec: {role: Master, " + sizes + "}}\n" +
			"---\n{apiVersion: kops.k8s.io/v1alpha2, kind: InstanceGroup, metadata: {name: b}, spec: {role: Node, minSize: 1, maxSize: 2}}\n")
		if err != nil {
			t.Fatal(err)
		}
		equal(t, l.Settings[slices.IndexFunc(l.Settings, func(s Setting) bool { return s.Path == "spec.maxSize" })].Status, want)
	}
}
