package addons

import (
	"cmp"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/slipway/slipway/internal/assets"
	"github.com/slipway/slipway/internal/nodeconfig"
	"github.com/slipway/slipway/internal/pki"
	"github.com/slipway/slipway/internal/spec"
)

func clusterOf(s spec.ClusterSpec) nodeconfig.Cluster {
	s.CloudProvider = cmp.Or(s.CloudProvider, spec.CloudMetal)
	config := spec.Config{Cluster: spec.Cluster{Spec: s}}
	config.SetDefaults()
	return nodeconfig.Cluster{Spec: config.Cluster.Spec, Software: assets.Selection{Images: map[string]string{assets.CoreDNS: "registry.k8s.io/coredns/coredns:v1"}}}
}

func rendered(cluster nodeconfig.Cluster) string {
	return fmt.Sprintf("%s", must(Render(cluster, nil)).Objects)
}

var imageField = regexp.MustCompile(`(?:image\\?":\\?"|--helper-image=)([^"\\]+)`)

func imagesOf(cluster nodeconfig.Cluster) (images []string) {
	for _, match := range imageField.FindAllStringSubmatch(rendered(cluster), -1) {
		images = append(images, match[1])
	}
	return slices.Compact(slices.Sorted(slices.Values(images)))
}

func TestEveryImageIsPinnedAndMovesToTheRegistry(t *testing.T) {
	pinned := regexp.MustCompile(`^mirror\.example/k8s/[^/]+:v?\d[-\w.]*$`)
	for minor := spec.OldestMinor; minor <= spec.NewestMinor; minor++ {
		for cloud, network := range map[string]spec.Networking{
			spec.CloudMetal: {KubeRouter: &spec.KubeRouter{}}, spec.CloudAWS: {Cilium: &spec.Cilium{}}, spec.CloudOpenStack: {}, spec.CloudHetzner: {},
		} {
			images := imagesOf(clusterOf(spec.ClusterSpec{
				CloudProvider: cloud, Networking: network, KubernetesVersion: fmt.Sprintf("1.%d.0", minor),
				MetricsServer: spec.MetricsServer{Enabled: true}, Assets: spec.Assets{ContainerRegistry: "mirror.example/k8s"},
			}))
			if len(images) < 5 || slices.ContainsFunc(images, func(image string) bool { return !pinned.MatchString(image) }) {
				t.Errorf("1.%d on %s has %q", minor, cloud, images)
			}
		}
	}
}

func TestArchivesKeepTheirNames(t *testing.T) {
	cluster := clusterOf(spec.ClusterSpec{MetricsServer: spec.MetricsServer{Enabled: true}, Assets: spec.Assets{ContainerProxy: "proxy.example"}})
	cluster.Software.Assets = []assets.Asset{{Component: "busybox", Image: assets.BusyboxImage}, {Component: "metrics-server", Image: "own.example/metrics:1"}}
	for custom, metrics := range map[bool]string{false: "proxy.example/metrics-server/metrics-server:v0.8.1", true: "own.example/metrics:1"} {
		cluster.Software.Custom = custom
		if images := imagesOf(cluster); len(images) != 4 || !slices.Contains(images, assets.BusyboxImage) || !slices.Contains(images, metrics) {
			t.Errorf("custom %v: got %q", custom, images)
		}
	}
}

func TestVolumeDriversRestartForANewCredential(t *testing.T) {
	annotation := regexp.MustCompile(`"slipway/config":"\w+"`)
	for _, cloud := range []string{spec.CloudOpenStack, spec.CloudHetzner} {
		seen := map[string]bool{}
		for _, secrets := range [][2]string{{"key", "old"}, {"key", "new"}, {"other key", "new"}} {
			cluster := clusterOf(spec.ClusterSpec{CloudProvider: cloud})
			cluster.Keys.Encryption, cluster.CloudConfig = []pki.EncryptionKey{{Secret: []byte(secrets[0])}}, map[string]string{"token": secrets[1]}
			seen[annotation.FindString(rendered(cluster))] = true
		}
		if len(seen) != 3 {
			t.Errorf("%s: the pods' annotations are %v", cloud, seen)
		}
	}
}

func TestAClusterHasOneDefaultClass(t *testing.T) {
	on, off := new(true), new(false)
	for want, specs := range map[int][]spec.ClusterSpec{
		1: {{}, {CloudProvider: spec.CloudHetzner, LocalPath: spec.LocalPath{Enabled: on}}, {CloudProvider: spec.CloudOpenStack},
			{CloudProvider: spec.CloudAWS, LocalPath: spec.LocalPath{Enabled: on}, CloudConfig: spec.CloudConfig{ManageStorageClasses: off}}},
		0: {{LocalPath: spec.LocalPath{DefaultClass: off}}, spec.ClusterSpec{}.WithoutDefaultAddons(), spec.ClusterSpec{CloudProvider: spec.CloudOpenStack}.WithoutDefaultAddons()},
	} {
		for i, s := range specs {
			if got := strings.Count(rendered(clusterOf(s)), "is-default-class"); got != want {
				t.Errorf("spec %d has %d, want %d", i, got, want)
			}
		}
	}
}

func TestCalicoFitsHetznersNetwork(t *testing.T) {
	for want, calico := range map[int]spec.Calico{1400: {}, 1430: {EncapsulationMode: "ipip"}, 1390: {WireguardEnabled: true}, 1300: {MTU: 1300}} {
		if got := calicoMTU(spec.ClusterSpec{CloudProvider: spec.CloudHetzner, Networking: spec.Networking{Calico: &calico}}); got != want {
			t.Errorf("%+v: got %d, want %d", calico, got, want)
		}
	}
}

func TestAManifestCannotTakeAnObjectOfSlipways(t *testing.T) {
	_, err := Render(clusterOf(spec.ClusterSpec{Addons: []spec.Addon{{Content: "{apiVersion: v1, kind: ConfigMap, metadata: {name: coredns, namespace: kube-system}}"}}}), nil)
	if err == nil || !strings.Contains(err.Error(), "spec.addons[0]: ConfigMap coredns is one of Slipway's own") {
		t.Errorf("got %v", err)
	}
}

// Slipway writes these objects itself, and takes the versions that go together from upstream's manifests.
func TestUpstreamUsesTheSameImages(t *testing.T) {
	for file, s := range map[string]spec.ClusterSpec{
		"hcloud-csi/hcloud-csi.yml":          {CloudProvider: spec.CloudHetzner, KubernetesVersion: "1.34.3"},
		"local-path/local-path-storage.yaml": {},
	} {
		upstream, err := os.ReadFile("../../../shared/data/addons/" + file)
		if err != nil {
			t.Skip("the copies of upstream's manifests are absent")
		}
		for _, image := range imagesOf(clusterOf(s)) {
			if !strings.Contains(image, "coredns") && image != assets.BusyboxImage && !strings.Contains(string(upstream), "image: "+image) {
				t.Errorf("%s lacks %s", file, image)
			}
		}
	}
}
