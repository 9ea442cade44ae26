package addons

import (
	"crypto/sha256"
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
	"github.com/slipway/slipway/internal/nodeconfig"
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

// render returns the objects that a spec adds to those of the default spec, or changes, as YAML.
func render(t *testing.T, s spec.ClusterSpec, calico []byte) string {
	t.Helper()
	objects := func(s spec.ClusterSpec) (texts []string) {
		config := spec.Config{Cluster: spec.Cluster{Spec: s}}
		config.SetDefaults()
		addons := must(Render(nodeconfig.Cluster{
			Spec:      config.Cluster.Spec,
			Machines:  []machine.Machine{{Roles: []spec.Role{spec.RoleWorker, spec.RoleEtcd}, PeerAddress: netip.MustParseAddr("192.0.2.1"), Traits: machine.Traits{ResolvConf: "/etc/resolv.conf"}}},
			Software:  assets.Selection{Images: map[string]string{assets.CoreDNS: "registry.example/coredns:v1"}},
			Manifests: map[string][]byte{assets.Calico: calico},
		}, map[string][]string{"a": {ControlPlaneTaint}, "b": nil, "c": nil}))
		for _, item := range addons.Objects {
			texts = append(texts, string(must(spec.EncodeYAML(item))))
		}
		return texts
	}
	texts, usual := objects(s), objects(spec.ClusterSpec{})
	if !slices.Equal(texts, usual) {
		texts = slices.DeleteFunc(texts, func(text string) bool { return slices.Contains(usual, text) })
	}
	return strings.Join(texts, "---\n")
}

func TestGolden(t *testing.T) {
	outline := must(os.ReadFile("testdata/calico-outline.yaml"))
	for name, s := range map[string]spec.ClusterSpec{
		"default": {},
		"dns": {KubeDNS: spec.KubeDNS{
			UpstreamNameservers: []string{"192.0.2.53"}, StubDomains: map[string][]string{"corp.example.com": {"192.0.2.54:5353"}},
			NodeLocalDNS: spec.NodeLocalDNS{Enabled: true},
		}},
		"aws":          onAWS(spec.CloudConfig{}),
		"cilium":       {Networking: spec.Networking{Cilium: &spec.Cilium{Tunnel: "geneve", ExtraConfig: map[string]string{"bpf-lb-mode": "snat"}}}, KubeProxy: spec.KubeProxy{Enabled: new(false)}},
		"kube-router":  {Networking: spec.Networking{KubeRouter: &spec.KubeRouter{}}},
		"hosts":        {CloudProvider: spec.CloudMetal, MetricsServer: spec.MetricsServer{Enabled: true}},
		"openstack":    {CloudProvider: spec.CloudOpenStack, KubernetesVersion: "1.33.4"},
		"hetzner":      {CloudProvider: spec.CloudHetzner, KubernetesVersion: "1.34.3", Subnets: []spec.Subnet{{Name: "a", Zone: "fsn1"}}},
		"calico-vxlan": {Networking: spec.Networking{Calico: &spec.Calico{}}},
		"calico-ipip":  {Networking: spec.Networking{Calico: &spec.Calico{IPIPMode: "CrossSubnet", MTU: 1400, Registry: "mirror.example/a/"}}},
	} {
		got, path := render(t, s, outline), "testdata/"+name+".golden"
		if *update {
			must(0, os.WriteFile(path, []byte(got), 0o644))
		}
		if diff := cmp.Diff(string(must(os.ReadFile(path))), got); diff != "" {
			t.Errorf("%s differs; if that is meant, run go test ./internal/addons -update\n%s", path, diff)
		}
	}
}

func TestUpstreamCalico(t *testing.T) {
	manifest, err := os.ReadFile("../../../shared/data/addons/calico/calico.yaml")
	if err != nil {
		t.Skip("the copy of Calico's manifest is absent")
	}
	pinned := assets.PinnedManifest(assets.Calico)
	if got := fmt.Sprintf("%x", sha256.Sum256(manifest)); got != pinned.SHA256 {
		t.Fatalf("the copy has sha256 %s, and the pin is %s", got, pinned.SHA256)
	}
	text := render(t, spec.ClusterSpec{Networking: spec.Networking{Calico: &spec.Calico{Registry: "mirror.example"}}}, manifest)
	for part, want := range map[string]int{
		"-bird-": 0, "-felix-": 2, "calico_backend: vxlan": 1, "name: CALICO_IPV4POOL_IPIP\n": 1,
		"image: mirror.example/calico/": 5, ":v" + pinned.Version + "\n": 5, nodeapi.ManagedByLabel: strings.Count(text, "\n---\n") + 1,
	} {
		if got := strings.Count(text, part); got != want {
			t.Errorf("%q occurs %d times, want %d", part, got, want)
		}
	}
}

func TestCalicoNeedsItsManifest(t *testing.T) {
	_, err := Render(nodeconfig.Cluster{Spec: spec.ClusterSpec{Networking: spec.Networking{Calico: &spec.Calico{}}}}, nil)
	if err == nil || !strings.Contains(err.Error(), "lacks") {
		t.Errorf("got %v", err)
	}
}

func TestNoReplicaStaysPending(t *testing.T) {
	for want, taints := range map[string]map[string][]string{
		"1 replicas, 4 tolerations": {"a": {ControlPlaneTaint}, "b": {"gpu:NoSchedule"}},
		"2 replicas, 4 tolerations": {"a": nil, "b": {"slow:PreferNoSchedule"}, "c": nil},
		"2 replicas, 5 tolerations": {"a": {"gpu=1:NoSchedule"}, "b": {"gpu=2:NoExecute"}},
	} {
		replicas, tolerations := placement(taints)
		if got := fmt.Sprintf("%d replicas, %d tolerations", replicas, len(tolerations)); got != want {
			t.Errorf("%v: got %s, want %s", taints, got, want)
		}
	}
}

func TestCloudConfigIsASecretThatTheRevisionDoesNotBetray(t *testing.T) {
	config := spec.Config{}
	config.SetDefaults()
	withKey := func(key, password string) (revision, objects string) {
		addons := must(Render(nodeconfig.Cluster{
			Spec: config.Cluster.Spec, CloudConfig: map[string]string{"cloud.conf": password},
			Keys: pki.Keys{Encryption: []pki.EncryptionKey{{Secret: []byte(key)}}},
		}, nil))
		return addons.Revision, fmt.Sprintf("%s", addons.Objects)
	}
	revision, objects := withKey("one", "old")
	if !strings.Contains(objects, `{"apiVersion":"v1","data":{"cloud.conf":"b2xk"},"kind":"Secret"`) {
		t.Errorf("the Secret is not in %s", objects)
	}
	if rotated, _ := withKey("one", "new"); rotated == revision {
		t.Error("a new credential would not be applied")
	}
	if guessed, _ := withKey("two", "old"); guessed == revision {
		t.Error("the revision can be computed from a guess of the password")
	}
}
