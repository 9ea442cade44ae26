package spec

import (
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const awsManifest = `apiVersion: kops.k8s.io/v1alpha2
kind: Cluster
metadata: {name: demo.example.com}
spec:
  cloudProvider: aws
  networkCIDR: 172.20.0.0/16
  subnets:
  - {name: a, zone: eu-west-1a, type: Private}
  - {name: b, zone: eu-west-1b, type: Public}
  - {name: u, zone: eu-west-1a, type: Utility}
  kubernetesApiAccess: [192.0.2.7, pl-1]
  etcdClusters:
  - name: main
    etcdMembers: [{name: x, instanceGroup: cp}]
  #cluster
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata: {name: cp}
spec:
  role: Master
  subnets: [a]
  #master
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata: {name: nodes}
spec:
  role: Node
  #group
`

// onAWS is like onOpenStack.
func onAWS(t *testing.T, pairs ...string) Loaded {
	t.Helper()
	loaded, err := ParseManifests(Manifest{Name: "f", Text: strings.NewReplacer(pairs...).Replace(awsManifest)})
	if err != nil {
		t.Fatal(err)
	}
	return loaded
}

func TestAWSFaultsHaveTheirPlace(t *testing.T) {
	equal(t, onAWS(t).Check(), nil)
	const balancer, private, member = "api: {loadBalancer: ", "type: Private", "name: x"
	for _, c := range [][3]string{
		{"172.20.0.0/16", "172.16.0.0/12", "f:6: spec.networkCIDR: AWS takes ranges from a /16"},
		{"networkCIDR: 172.20.0.0/16", "", "spec.networkCIDR: a new VPC needs a range"},
		{"eu-west-1b", "us-east-1b", "f:9: spec.subnets[1].zone: us-east-1b is not in eu-west-1"},
		{"eu-west-1b", "eu-west-1", `f:9: spec.subnets[1].zone: "eu-west-1" is not the name`},
		{private, "cidr: 10.0.0.0/24", "f:8: spec.subnets[0].cidr: 10.0.0.0/24 is not inside"},
		{private, "id: subnet-1", "f:8: spec.subnets[0].id: an existing subnet is in an existing VPC"},
		{private, "egress: external", `f:8: spec.subnets[0].egress: "external" is not External`},
		{private, "publicIP: 192.0.2.1, egress: nat-1", "f:8: spec.subnets[0].publicIP"},
		{private, "additionalRoutes: [{cidr: 0.0.0.0/0, target: tgw-1}]", "additionalRoutes[0].cidr: the default route"},
		{private, "additionalRoutes: [{cidr: 10.0.0.0/8, target: vgw-1}]", "additionalRoutes[0].target"},
		{private, "type: DualStack", "f:8: spec.subnets[0].type: this release supports IPv4 only"},
		{"type: Public", "type: Public, egress: nat-1", "f:9: spec.subnets[1].egress: a Public subnet"},
		{"type: Public", private, "f:9: spec.subnets[1]: its NAT gateway needs a Utility or Public subnet in eu-west-1b"},
		{"type: Utility", "egress: nat-1", "f:10: spec.subnets[2].egress: the private subnets of a zone share"},
		{"pl-1", "sg-1", "f:11: spec.kubernetesApiAccess[1]"},
		{member, member + ", encryptedVolume: false, kmsKeyId: k", "f:14: spec.etcdClusters[0].etcdMembers[0].kmsKeyId"},
		{member, member + ", volumeType: st1", "etcdMembers[0].volumeType"},
		{member, member + ", volumeIops: 20000", "a gp3 volume of 20 GiB takes 3000 to 10000 IOPS"},
		{"#cluster", "additionalNetworkCIDRs: [172.20.1.0/24]", "f:15: spec.additionalNetworkCIDRs[0]: 172.20.1.0/24 overlaps"},
		{"#cluster", "dnsZone: example.org", "f:15: spec.dnsZone: Route 53 takes no record api.demo.example.com"},
		{"#cluster", balancer + "{subnets: [{name: a}]}}", "nobody can reach a public load balancer"},
		{"#cluster", balancer + "{type: Internal, subnets: [{name: a}, {name: u}]}}", "the second in eu-west-1a"},
		{"#cluster", balancer + "{type: Internal, subnets: [{name: a, privateIPv4Address: 10.0.0.9}]}}", `is not an IPv4 address in subnet "a"`},
		{"#cluster", balancer + "{additionalSecurityGroups: [web]}}", `"web" is not an ID that starts with sg-`},
		{"#cluster", balancer + "{sslCertificate: arn}}", "client certificates"},
		{"#cluster", `additionalPolicies: {node: "[\n{,}]"}`, "f:15: spec.additionalPolicies.node: is not JSON, at its line 2"},
		{"#cluster", `additionalPolicies: {node: '{"Statement": []}'}`, "is not a list of statements"},
		{"#cluster", `additionalPolicies: {node: '[{"Effect": "Allow", "Action": "s3:*"}]'}`, `statement 1 needs either "Resource"`},
		{"#cluster", `additionalPolicies: {node: '[null]'}`, `statement 1 needs an "Effect"`},
		{"#cluster", `additionalPolicies: {nodes: '[]'}`, `"nodes" is not a role`},
		{"#cluster", "externalPolicies: {node: [ReadOnlyAccess]}", "spec.externalPolicies.node[0]"},
		{"#cluster", "iam: {legacy: true}", "f:15: spec.iam.legacy: roles get only"},
		{"#cluster", "cloudLabels: {slipway/cluster-id: a}", "which cluster owns"},
		{"#cluster", "cloudLabels: {kubernetes.io/cluster/other: owned}", "which cluster owns"},
		{"#cluster", "cloudLabels: {team: a, Team: b}", "for one key"},
		{"#cluster", "cloudLabels: {team: 'a,b'}", "only letters"},
		{"#cluster", "target: {terraform: {providerExtraConfig: {secret_key: a}}}", "would put a credential"},
		{"#cluster", "networking: {calico: {encapsulationMode: none}}", "a VPC drops"},
		{"#cluster", "karpenter: {enabled: true}", "Auto Scaling groups only"},
		{"#master", "maxSize: 3", "InstanceGroup/cp spec.minSize: a control-plane group has exactly one"},
		{"subnets: [a]", "subnets: [a, b]", "f:22: InstanceGroup/cp spec.subnets: a control-plane group stays in the zone"},
		{"role: Node", "role: Etcd", "etcd runs on the control plane"},
		{"#group", "zones: [eu-west-1c]", "f:30: InstanceGroup/nodes spec.zones[0]"},
		{"#group", "machineType: large", "f:30: InstanceGroup/nodes spec.machineType"},
		{"#group", "maxPrice: $1", "spec.maxPrice"},
		{"#group", "maxInstanceLifetime: 1h", "24h to 365d"},
		{"#group", "maxInstanceLifetime: soon", "is not a duration"},
		{"#group", "suspendProcesses: [azrebalance]", "AZRebalance"},
		{"#group", "iam: {profile: nodes}", "arn:aws:iam::ACCOUNT:instance-profile/NAME"},
		{"#group", "rootVolumeThroughput: 1000", "takes 125 to 750"},
		{"#group", "volumes: [{device: /dev/sdu, size: 1}]", "spec.volumes[0].device"},
		{"#group", "volumes: [{device: /dev/xvdd}]", "spec.volumes[0].size"},
		{"#group", "externalLoadBalancers: [{}]", "needs a loadBalancerName"},
		{"#group", "mixedInstancesPolicy: {spotInstancePools: 2, spotAllocationStrategy: capacity-optimized}", "only with"},
	} {
		wantError(t, onAWS(t, c[0], c[1]).Check(), c[2])
	}
}

func TestAWSVerdictsFollowValues(t *testing.T) {
	for _, c := range []struct {
		from, to, path string
		want           Status
	}{
		{"#cluster", "networking: {cni: {}}", "spec.networking.cni", Applied},
		{"#cluster", "networking: {cni: {}, calico: {}}", "spec.networking.cni", Ignored},
		{"#cluster", "karpenter: {enabled: false}", "spec.karpenter.enabled", Ignored},
		{"#cluster", "iam: {legacy: false}", "spec.iam.legacy", Translated},
		{"#cluster", "api: {loadBalancer: {class: Classic}}", "spec.api.loadBalancer.class", Translated},
		{"#cluster", "topology: {bastion: {loadBalancer: {type: Internal}}}", "spec.topology.bastion.loadBalancer.type", Ignored},
		{"#master", "associatePublicIp: true", "spec.associatePublicIp", Ignored},
		{"#group", "associatePublicIp: true\n  subnets: [b]", "spec.associatePublicIp", Applied},
		{"#master", "autoscale: true", "spec.autoscale", Ignored},
		{"#group", "rootVolumeType: gp2\n  rootVolumeIops: 4000", "spec.rootVolumeIops", Ignored},
		{"#group", "cpuCredits: standard", "spec.cpuCredits", Applied},
		{"#group", "cpuCredits: standard\n  machineType: trn1.2xlarge", "spec.cpuCredits", Ignored},
		{"#cluster", "networkID: vpc-1", "spec.networkCIDR", Applied},
		{"#cluster", "api: {loadBalancer: {securityGroupOverride: sg-1}}", "spec.kubernetesApiAccess", Ignored},
		{"#cluster", "additionalPolicies: {bastion: '[]'}", "spec.additionalPolicies.bastion", Ignored},
	} {
		loaded := onAWS(t, c.from, c.to)
		equal(t, loaded.Check(), nil)
		if got := loaded.Settings[slices.IndexFunc(loaded.Settings, func(s Setting) bool { return s.Path == c.path })]; got.Status != c.want {
			t.Errorf("%s is %s, want %s", c.to, got.Status, c.want)
		}
	}
}

func TestSettingsThatExistingThingsLeaveWithoutEffect(t *testing.T) {
	const settings = `networkID: vpc-1
  sshAccess: [192.0.2.1]
  nodePortAccess: [192.0.2.1]
  iam: {allowContainerRegistry: true}
  externalPolicies: {node: ["arn:aws:iam::aws:policy/a"], master: ["arn:aws:iam::aws:policy/a"]}`
	const existing = "securityGroupOverride: sg-1\n  iam: {profile: 'arn:aws:iam::123456789012:instance-profile/a'}"
	for want, pairs := range map[string][]string{
		"": nil,
		"spec.nodePortAccess spec.externalPolicies.node": {"#group", existing},
		"spec.sshAccess spec.nodePortAccess spec.iam.allowContainerRegistry spec.externalPolicies.node spec.externalPolicies.master": {"#group", existing, "#master", existing},
		"spec.networkCIDR spec.subnets[0].egress spec.subnets[1].cidr": {
			"name: a,", "name: a, id: subnet-a, egress: nat-1,", "name: b,", "name: b, id: subnet-b, cidr: 172.20.1.0/24,", "name: u,", "name: u, id: subnet-u,",
		},
	} {
		loaded := onAWS(t, append(pairs, "#cluster", settings)...)
		equal(t, loaded.Check(), nil)
		var ignored []string
		for _, s := range loaded.Settings {
			if s.Status == Ignored {
				ignored = append(ignored, s.Path)
			}
		}
		equal(t, strings.Join(ignored, " "), want)
	}
}

// The shares are those that docs/kops.md gives.
func TestShareOfKopsSettingsThatTakeEffectOnAWS(t *testing.T) {
	paths, _ := filepath.Glob("../../../shared/data/kops/manifests/*.yaml")
	if len(paths) == 0 {
		t.Skip("the kOps samples are absent")
	}
	var manifests, buildable, settings int
	statuses, reasons := map[Status]int{}, map[string]int{}
	for _, path := range paths {
		loaded, err := LoadManifests([]string{path}, nil)
		if equal(t, err, nil); !loaded.Config.OnAWS() {
			continue
		}
		if manifests++; loaded.Check() == nil {
			buildable++
		}
		for _, s := range loaded.Settings {
			settings++
			if statuses[s.Status]++; s.Status == Ignored || s.Status == Refused {
				reasons[fmt.Sprint(s.Status, ": ", s.Reason)]++
			}
		}
	}
	for _, reason := range slices.Sorted(maps.Keys(reasons)) {
		t.Logf("%4d %s", reasons[reason], reason)
	}
	effective := statuses[Applied] + statuses[Translated]
	t.Logf("%d manifests, %d of them with no refusal; %d settings: %v; %.1f%% take effect", manifests, buildable, settings, statuses, 100*float64(effective)/float64(settings))
	if manifests != 43 || buildable < 18 || effective < 2466 || statuses[Refused] > 131 {
		t.Error("fewer of kOps's settings are honoured than the docs say")
	}
}

func TestRegionOfZone(t *testing.T) {
	for zone, region := range map[string]string{
		"eu-west-1a": "eu-west-1", "us-gov-east-1b": "us-gov-east-1", "us-west-2-lax-1a": "us-west-2", "eusc-de-east-1a": "eusc-de-east-1",
		"us-east-1-wl1-bos-wlz-1": "us-east-1", "eu-west-1": "", "use1-az1": "", "nova": "", "us-central1-a": "",
	} {
		equal(t, RegionOfZone(zone), region)
	}
}

func TestWhatABuiltClusterOnAWSCannotChange(t *testing.T) {
	built := onAWS(t).Config
	equal(t, len(onAWS(t, "name: x", "name: y, volumeSize: 30, volumeType: io2", "#group", "minSize: 9").Config.ChangesRefusedOnAWS(built)), 0)
	for _, c := range [][3]string{
		{"eu-west-1", "eu-north-1", "the region is eu-west-1, and the spec says eu-north-1"},
		{"#cluster", "networkID: vpc-1", "networkID is not set, and the spec says vpc-1"},
		{"172.20.", "172.21.", "networkCIDR is"},
		{"type: Public", "type: Utility", "the cidr of subnet a"},
		{": cp", ": renamed", "keeps none of them"},
	} {
		if got := strings.Join(onAWS(t, c[0], c[1]).Config.ChangesRefusedOnAWS(built), "\n"); !strings.Contains(got, c[2]) {
			t.Errorf("got %q, want %q", got, c[2])
		}
	}
}

// Earlier releases stored AWS's fields as they were written, in any shape.
func TestStoredFieldsOfAWSLoad(t *testing.T) {
	const text = `{"cluster": {"kind": "Cluster", "apiVersion": "kops.k8s.io/v1alpha2", "metadata": {"name": "a"}, "spec": {"cloudProvider": "aws",
		"iam": {"legacy": false, "allowContainerRegistry": "yes"}, "additionalPolicies": {"node": [1]}, "networking": {"cni": {}}}},
		"groups": [{"kind": "InstanceGroup", "apiVersion": "kops.k8s.io/v1alpha2", "metadata": {"name": "g"}, "spec": {"role": "Node", "maxPrice": 0.10, "rootVolumeIops": "many"}}]}`
	var c Config
	equal(t, json.Unmarshal([]byte(text), &c), nil)
	equal(t, []any{c.Cluster.Spec.IAM.AllowContainerRegistry, c.Cluster.Spec.Networking.Name(), c.Groups[0].Spec.MaxPrice}, []any{true, "cni", "0.10"})
	_, err := c.Reload()
	wantError(t, err, "spec.additionalPolicies.node: must be", `spec.rootVolumeIops: "many"`)

	var elsewhere Config
	equal(t, json.Unmarshal([]byte(strings.Replace(text, `"aws"`, `"openstack"`, 1)), &elsewhere), nil)
	// Before cni could be had there, it could be waived.
	elsewhere.Cluster.Spec.Waive = []string{"spec.networking.cni"}
	elsewhere.SetDefaults()
	equal(t, elsewhere.Cluster.Spec.Networking.Name(), "builtin")
}

func TestAGroupAloneIsReadForItsCluster(t *testing.T) {
	group, err := ParseManifests(Manifest{Name: "g", Text: andGroup("name: g", "role: Node, tenancy: dedicated")})
	equal(t, err, nil)
	group, err = group.For(onAWS(t).Config)
	equal(t, err, nil)
	equal(t, group.Config.Groups[0].Spec.Tenancy, "dedicated")
}
