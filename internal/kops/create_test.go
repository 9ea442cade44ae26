package kops

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"github.com/slipway/slipway/internal/spec"
)

// kopsOptions is the form in which kOps's own tests give the flags.
type kopsOptions struct {
	ClusterName, CloudProvider, Networking, KubernetesVersion, Image, Topology, DNSType, APILoadBalancerType, CloudLabels string
	Zones, ControlPlaneZones, NetworkCIDRs, SSHAccess, Sets, KubernetesFeatureGates                                       []string
	ControlPlaneSizes, NodeSizes, ControlPlaneSecurityGroups, NodeSecurityGroups                                          []string
	ControlPlaneCount, NodeCount                                                                                          *int
	Bastion, OpenstackLBOctavia                                                                                           bool
	OpenstackExternalNet, OpenstackExternalSubnet, OpenstackLBSubnet, OpenstackDNSServers                                 string
}

func (k kopsOptions) ours() ClusterOptions {
	return ClusterOptions{
		Name: k.ClusterName, Cloud: k.CloudProvider, Networking: k.Networking, KubernetesVersion: k.KubernetesVersion, Image: k.Image,
		Topology: k.Topology, DNS: k.DNSType, APILoadBalancerType: k.APILoadBalancerType, CloudLabels: k.CloudLabels, Bastion: k.Bastion,
		NetworkCIDRs: k.NetworkCIDRs, SSHAccess: k.SSHAccess, Edits: Edits{Set: k.Sets}, FeatureGates: k.KubernetesFeatureGates,
		ControlPlane: Machines{Count: k.ControlPlaneCount, Zones: k.ControlPlaneZones, Sizes: strings.Join(k.ControlPlaneSizes, ","), SecurityGroups: k.ControlPlaneSecurityGroups},
		Nodes:        Machines{Count: k.NodeCount, Zones: k.Zones, Sizes: strings.Join(k.NodeSizes, ","), SecurityGroups: k.NodeSecurityGroups},
		OpenStack: OpenStack{
			Octavia: k.OpenstackLBOctavia, ExternalNetwork: k.OpenstackExternalNet, ExternalSubnet: k.OpenstackExternalSubnet,
			FloatingSubnet: k.OpenstackLBSubnet, DNSServers: k.OpenstackDNSServers,
		},
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func decode(t *testing.T, text string) (d Document) {
	t.Helper()
	if err := yaml.Unmarshal([]byte(text), &d); err != nil {
		t.Fatal(err)
	}
	return d
}

func byName(t *testing.T, manifest []byte) map[string]Document {
	documents := map[string]Document{}
	for text := range strings.SplitSeq(string(manifest), "\n---\n") {
		d := decode(t, text)
		documents[d.Name()] = d
	}
	return documents
}

func TestSameManifestAsKops(t *testing.T) {
	const folder = "../../../shared/data/kops/create"
	cases, err := os.ReadDir(folder)
	if errors.Is(err, fs.ErrNotExist) {
		t.Skipf("%s is absent", folder)
	}
	for _, c := range must(cases, err) {
		t.Run(c.Name(), func(t *testing.T) {
			var options kopsOptions
			if err := yaml.UnmarshalStrict(must(os.ReadFile(filepath.Join(folder, c.Name(), "options.yaml"))), &options); err != nil {
				t.Fatal(err)
			}
			documents, _, err := NewCluster(options.ours())
			if err != nil {
				t.Fatal(err)
			}
			want := byName(t, must(os.ReadFile(filepath.Join(folder, c.Name(), "expected-v1alpha2.yaml"))))
			// These are the differences that docs/kops.md lists.
			for _, d := range want {
				differences := []string{"metadata.creationTimestamp", "spec.configBase"}
				if options.Image == "" {
					differences = append(differences, "spec.image")
				}
				if options.NodeSizes == nil {
					differences = append(differences, "spec.machineType")
				}
				if options.CloudProvider == spec.CloudOpenStack && d.Text("spec.role") == "Master" {
					keepApart(d)
				}
				want[d.Name()] = decode(t, string(must(Encode(must(Edits{Unset: differences}.Apply(d))))))
			}
			if diff := cmp.Diff(want, byName(t, must(Encode(documents...)))); diff != "" {
				t.Errorf("-kOps +Slipway:\n%s", diff)
			}
		})
	}
}

func TestPrivateClusterInThreeZones(t *testing.T) {
	documents, _, err := NewCluster(ClusterOptions{
		Name: "a.example", Topology: "private", Bastion: true, DNSZone: "example", CloudLabels: `team=a,list="b,c"`,
		ControlPlane: Machines{Count: new(3)},
		Nodes:        Machines{Count: new(4), Zones: []string{"eu-west-1c", "eu-west-1a", "eu-west-1b"}, Sizes: "x,y"},
	})
	if err != nil {
		t.Fatal(err)
	}
	manifest := strings.Join(strings.Fields(string(must(Encode(documents...)))), " ")
	for _, want := range []string{
		"cidr: 172.20.64.0/18 name: eu-west-1a type: Private", "cidr: 172.20.192.0/18 name: eu-west-1c",
		"cidr: 172.20.8.0/21 name: utility-eu-west-1b type: Utility", "instanceGroup: control-plane-eu-west-1c name: c",
		"name: nodes-eu-west-1c spec: machineType: x maxSize: 2", "name: nodes-eu-west-1b spec: machineType: x maxSize: 1",
		`instances: - x - "y"`, "bastionPublicName: bastion.a.example", "list: b,c",
	} {
		if !strings.Contains(manifest, want) {
			t.Errorf("no %q in %s", want, manifest)
		}
	}
}

func TestFlagsThatMakeNoSense(t *testing.T) {
	for want, change := range map[string]func(*ClusterOptions){
		"at least one zone":        func(o *ClusterOptions) { o.Nodes.Zones = []string{" "} },
		"--topology private":       func(o *ClusterOptions) { o.Bastion = true },
		"--topology hidden":        func(o *ClusterOptions) { o.Topology = "hidden" },
		"--networking wire":        func(o *ClusterOptions) { o.Networking = "wire" },
		"has no room":              func(o *ClusterOptions) { o.NetworkCIDRs = []string{"10.0.0.0/28"} },
		"first address":            func(o *ClusterOptions) { o.NetworkCIDRs = []string{"10.0.0.1/16"} },
		"fewer zones":              func(o *ClusterOptions) { o.Nodes.Zones = strings.Fields("a b c d e f g h i") },
		"needs --network-id":       func(o *ClusterOptions) { o.Subnets = []string{"s", "t"} },
		"need --os-ext-net":        func(o *ClusterOptions) { o.Cloud, o.OpenStack.ExternalSubnet = spec.CloudOpenStack, "s" },
		"one subnet for each":      func(o *ClusterOptions) { o.Subnets, o.NetworkID = []string{"s"}, "n" },
		"needs --network-cidr":     func(o *ClusterOptions) { o.NetworkID = "n" },
		"one for each of its zone": func(o *ClusterOptions) { o.ControlPlane = Machines{Count: new(1), Zones: o.Nodes.Zones} },
		"--node-count -1":          func(o *ClusterOptions) { o.Nodes.Count = new(-1) },
		"--cloud-labels":           func(o *ClusterOptions) { o.CloudLabels = "a" },
		"need --cloud openstack":   func(o *ClusterOptions) { o.OpenStack.Octavia = true },
		"gate's name":              func(o *ClusterOptions) { o.FeatureGates = []string{"-"} },
	} {
		options := ClusterOptions{Name: "a", Cloud: spec.CloudAWS, Nodes: Machines{Zones: []string{"a", "b"}}}
		change(&options)
		if _, _, err := NewCluster(options); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
