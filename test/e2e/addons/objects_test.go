//go:build e2e && linux

package addons

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/slipway/slipway/internal/addons"
	"github.com/slipway/slipway/internal/assets"
	"github.com/slipway/slipway/internal/kubeapi"
	"github.com/slipway/slipway/internal/machine"
	"github.com/slipway/slipway/internal/node/addonsync"
	"github.com/slipway/slipway/internal/nodeapi"
	"github.com/slipway/slipway/internal/nodeconfig"
	"github.com/slipway/slipway/internal/spec"
	h "github.com/slipway/slipway/test/e2e/harness"
)

// server applies add-ons to a bare API server, as an agent does.
type server struct {
	*kubeapi.Client
	version    string
	generation int64
}

func (s *server) render(t *testing.T, settings string) nodeapi.Addons {
	t.Helper()
	loaded := must(spec.ParseManifests(spec.Manifest{Name: "test", Text: fmt.Sprintf(
		"{apiVersion: kops.k8s.io/v1alpha2, kind: Cluster, metadata: {name: demo}, spec: {kubernetesVersion: %s, serviceClusterIPRange: 10.96.0.0/16, %s}}", s.version, settings)}))
	h.Must(t, loaded.Refusals())
	loaded.Config.SetDefaults()
	address := netip.MustParseAddr("192.0.2.1")
	cluster := nodeconfig.Cluster{
		ID: "0123456789abcdef", Name: "demo", Spec: loaded.Config.Cluster.Spec,
		Machines: []machine.Machine{{Name: "a", Roles: spec.GroupControlPlane.Roles(), Address: address, PeerAddress: address}},
		Software: assets.Selection{Images: map[string]string{assets.CoreDNS: "registry.example/coredns:v1"}},
	}
	cluster.CloudConfig = map[string]map[string]string{spec.CloudOpenStack: {"cloud.conf": "[Global]"}, spec.CloudHetzner: {"token": "a", "endpoint": "b"}}[cluster.Spec.CloudProvider]
	if cluster.Spec.Networking.Calico != nil {
		cluster.Manifests = map[string][]byte{assets.Calico: must(os.ReadFile(mirrored(t, assets.Calico, "")))}
	}
	rendered := must(addons.Render(cluster, map[string][]string{"a": nil, "b": nil}))
	s.generation++
	rendered.Generation = s.generation
	return rendered
}

// sync returns the paths and the problems of the record.
func (s *server) sync(t *testing.T, settings string) (paths []string, problems string) {
	t.Helper()
	if err := addonsync.Sync(t.Context(), s.Client, "a", s.render(t, settings)); err != addonsync.ErrIncomplete { //nolint:errorlint // It is not wrapped.
		h.Must(t, err)
	}
	var record kubeapi.ConfigMap
	h.Must(t, s.Get(t.Context(), nodeapi.AddonsRecordPath, &record))
	return strings.Fields(record.Data["objects"]), record.Data["problems"]
}

func (s *server) has(t *testing.T, path string) bool {
	t.Helper()
	err := s.Get(t.Context(), path, nil)
	if !kubeapi.IsNotFound(err) {
		h.Must(t, err)
	}
	return err == nil
}

const bare = "localPath: {enabled: false}, monitoring: {enabled: false}"

var variants = map[string]string{
	"hosts":       "cloudProvider: metal, metricsServer: {enabled: true}, kubeDNS: {nodeLocalDNS: {enabled: true}}",
	"cilium":      bare + ", networking: {cilium: {enableEncryption: true}}, kubeProxy: {enabled: false}",
	"kube-router": bare + ", networking: {kuberouter: {}}",
	"calico":      bare + ", networking: {calico: {}}",
	"aws":         "cloudProvider: aws, subnets: [{name: a, zone: eu-west-1a}], egressProxy: {httpProxy: {host: proxy.example.com}}",
	"openstack":   "cloudProvider: openstack, cloudConfig: {openstack: {blockStorage: {override-volume-az: nova}}}",
	"hetzner":     "cloudProvider: hetzner, subnets: [{name: fsn1, zone: fsn1}]",
}

func TestObjectsOnEachVersion(t *testing.T) {
	if h.Enter(t, 0) == nil {
		return
	}
	for _, version := range []string{"1.32.3", "1.33.4", "1.34.3"} {
		t.Run(version, func(t *testing.T) {
			s := &server{Client: bareAPIServer(t, version), version: version}
			core, _ := s.sync(t, bare)
			for name, settings := range variants {
				if name == "calico" && mirrored(t, assets.Calico, "") == "" {
					t.Log("measured: not Calico, whose manifest the lab's mirror lacks")
					continue
				}
				paths, problems := s.sync(t, settings)
				h.Equal(t, name+": problems", problems, "")
				own := slices.DeleteFunc(paths, func(path string) bool { return slices.Contains(core, path) })
				h.Equal(t, name+" has objects", len(own) > 3, true)
				for _, path := range own {
					s.checkReferences(t, path)
				}
				s.sync(t, bare)
				for _, path := range own {
					h.Equal(t, path+" is left", s.has(t, path), strings.Contains(path, "/customresourcedefinitions/"))
				}
			}
		})
	}
}

// checkReferences follows the names in a workload or a binding, and has the API server admit a workload's pod.
func (s *server) checkReferences(t *testing.T, path string) {
	t.Helper()
	var item struct {
		Kind     string
		RoleRef  struct{ Kind, Name string }
		Subjects []struct{ Kind, Name string }
		Spec     struct {
			Template struct{ Spec json.RawMessage }
		}
	}
	h.Must(t, s.Get(t.Context(), path, &item))
	const system = "/namespaces/kube-system/"
	need := func(other string) { h.Equal(t, path+" finds "+other, s.has(t, other), true) }
	if role := item.RoleRef; role.Kind != "" {
		need("/apis/rbac.authorization.k8s.io/v1" + map[string]string{"Role": system + "roles/", "ClusterRole": "/clusterroles/"}[role.Kind] + role.Name)
	}
	for _, subject := range item.Subjects {
		if subject.Kind == "ServiceAccount" {
			need("/api/v1" + system + "serviceaccounts/" + subject.Name)
		}
	}
	if item.Spec.Template.Spec == nil {
		return
	}
	var pod any
	h.Must(t, json.Unmarshal(item.Spec.Template.Spec, &pod))
	h.Must(t, s.Apply(t.Context(), "/api/v1"+system+"serviceaccounts/default", object{"apiVersion": "v1", "kind": "ServiceAccount", "metadata": object{"name": "default"}}))
	if err := s.Create(t.Context(), "/api/v1"+system+"pods?dryRun=All", object{"metadata": object{"name": "trial"}, "spec": pod}, nil); err != nil {
		t.Errorf("a pod of %s: %v", path, err)
	}
	walk(pod, func(key string, value object) {
		collection := map[string]string{"secret": "secrets/", "secretRef": "secrets/", "secretKeyRef": "secrets/", "configMap": "configmaps/", "configMapRef": "configmaps/", "configMapKeyRef": "configmaps/"}[key]
		switch {
		case key == "hostPath" && !strings.HasSuffix(fmt.Sprint(value["type"]), "OrCreate") && !slices.Contains(onEveryNode, fmt.Sprint(value["path"])):
			t.Errorf("%s needs %s, which a node may lack", path, value["path"])
		case collection != "" && value["optional"] != true:
			name, _ := value["name"].(string)
			secretName, _ := value["secretName"].(string)
			var holder kubeapi.ConfigMap
			if err := s.Get(t.Context(), "/api/v1"+system+collection+name+secretName, &holder); err != nil {
				t.Errorf("%s: %v", path, err)
			} else if key, named := value["key"].(string); named && holder.Data[key] == "" {
				t.Errorf("%s needs the key %s of %s", path, key, name)
			}
		}
	})
}

// onEveryNode are the kernel's, and those that containerd makes for a pod with no type of hostPath.
var onEveryNode = []string{"/lib/modules", "/proc", "/sys/fs/bpf", "/etc/cni/net.d", "/var/log/calico/cni", "/var/lib/cni/networks", "/var/run/calico", "/var/lib/calico", "/opt/cni/bin"}

func walk(value any, visit func(key string, value object)) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			walk(item, visit)
		}
	case object:
		for key, inner := range value {
			if inner, ok := inner.(object); ok {
				visit(key, inner)
			}
			walk(inner, visit)
		}
	}
}
