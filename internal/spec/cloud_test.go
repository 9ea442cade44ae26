package spec

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
)

const openStackManifest = `apiVersion: kops.k8s.io/v1alpha2
kind: Cluster
metadata: {name: demo.example.com}
spec:
  cloudProvider: openstack
  networkCIDR: 10.0.0.0/24
  subnets:
  - {name: a, zone: zone-a, type: Private}
  - {name: b, zone: zone-b, type: Public}
  sshAccess: [192.0.2.0/24]
  kubernetesApiAccess: [192.0.2.7]
  etcdClusters:
  - name: main
    etcdMembers: [{name: 1, instanceGroup: cp, volumeType: fast}]
  cloudConfig:
    openstack:
      router: {externalNetwork: public}
      #openstack
  #cluster
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata:
  name: cp
  annotations:
    openstack.kops.io/osVolumeBoot: true
    #annotation
spec:
  role: Master
  subnets: [b]
  #group
`

// onOpenStack reads the manifest above, with each text in a pair replaced by the next.
func onOpenStack(t *testing.T, pairs ...string) Loaded {
	t.Helper()
	loaded, err := ParseManifests(Manifest{Name: "f", Text: strings.NewReplacer(pairs...).Replace(openStackManifest)})
	if err != nil {
		t.Fatal(err)
	}
	return loaded
}

func andGroup(metadata, settings string) string {
	return "\n---\n{apiVersion: kops/v1alpha2, kind: InstanceGroup, metadata: {" + metadata + "}, spec: {" + settings + "}}"
}

func TestCloudFaultsHaveTheirPlace(t *testing.T) {
	equal(t, onOpenStack(t).Check(), nil)
	equal(t, onOpenStack(t, "#openstack", "loadbalancer: {provider: ovn, method: SOURCE_IP}").Check(), nil)
	const prefix = openStackPrefix
	for _, c := range [][3]string{
		{"10.0.0.0/24", "10.0.0.1/24", "f:6: spec.networkCIDR: 10.0.0.1/24 does not start"},
		{"10.0.0.0/24", "10.0.0.0/28", "f:6: spec.networkCIDR: 10.0.0.0/28 has no room"},
		{"10.0.0.0/24", "100.96.0.0/24", "f:6: spec.networkCIDR: the subnet 100.96.0.0/25 overlaps the pod range"},
		{"networkCIDR: 10.0.0.0/24", "", "f:8: spec.subnets[0]: has no range"},
		{"type: Private", "cidr: 100.64.0.0/24", "f:8: spec.subnets[0].cidr: the subnet 100.64.0.0/24 overlaps the service range"},
		{"zone: zone", "cidr: 10.0.0.0/25, zone: zone", `f:9: spec.subnets[1].cidr: 10.0.0.0/25 overlaps 10.0.0.0/25 of subnet "a"`},
		{"type: Private", "cidr: 10.0.0.0/30", "f:8: spec.subnets[0].cidr: 10.0.0.0/30 has no room"},
		{"type: Private", "type: DualStack", "f:8: spec.subnets[0].type"},
		{"name: a,", "name: b,", "f:9: spec.subnets[1].name: two subnets"},
		{"subnets: [b]", "subnets: [c]", `f:30: InstanceGroup/cp spec.subnets[0]: the cluster has no subnet "c"; use one of a, b`},
		{"[192.0.2.0/24]", "[]", "f:10: spec.sshAccess: lists no IPv4 range, which admits nobody"},
		{"[192.0.2.0/24]", `["::/0"]`, "f:10: spec.sshAccess: lists no IPv4 range"},
		{"[192.0.2.7]", `[""]`, "f:11: spec.kubernetesApiAccess[0]"},
		{"[192.0.2.7]", "[0.0.0.0]", "f:11: spec.kubernetesApiAccess[0]"},
		{"[192.0.2.7]", "[192.0.2.7/0]", "192.0.2.7/0 admits everyone"},
		{"instanceGroup: cp", "instanceGroup: old", `f:14: spec.etcdClusters[0].etcdMembers[0].instanceGroup: "old" is not a control-plane or etcd group; name one of those (cp)`},
		{"fast}", "fast}, {instanceGroup: cp}", "two members name"},
		{"#cluster", "dnsZone: example.org", "f:19: spec.dnsZone: the record api.demo.example.com is not in the zone"},
		{"#cluster", "api: {loadBalancer: {type: public}}", "f:19: spec.api.loadBalancer.type"},
		{"#cluster", "cloudLabels: {slipway-key: a}", "f:19: spec.cloudLabels.slipway-key"},
		{"#cluster", "networking: {calico: {encapsulationMode: none}}", "f:19: spec.networking.calico: Neutron's routers"},
		{"externalNetwork: public", "externalSubnet: s", "f:17: spec.cloudConfig.openstack.router.externalSubnet: needs the network"},
		{"externalNetwork: public", "dnsServers: dns.example", "f:17: spec.cloudConfig.openstack.router.dnsServers"},
		{"#openstack", "monitor: {timeout: 1m}", "f:18: spec.cloudConfig.openstack.monitor.timeout: 60s is longer"},
		{"#openstack", "monitor: {delay: 500ms}", "use whole seconds"},
		{"#openstack", "loadbalancer: {provider: ovn, method: ROUND_ROBIN}", "only SOURCE_IP_PORT"},
		{"#openstack", "blockStorage: {ignore_volume_az: true}", `did you mean "ignore-volume-az"?`},
		{"Boot: true", "Boot: maybe", "f:26: InstanceGroup/cp metadata.annotations." + prefix + "osVolumeBoot"},
		{"#annotation", prefix + "osVolumeSize: 10Gi", "f:27: InstanceGroup/cp metadata.annotations." + prefix + "osVolumeSize"},
		{"#annotation", prefix + "osVolumeSize: 0", "is not a size"},
		{"#annotation", prefix + "osvolumesize: 10", "f:27: metadata.annotations." + prefix + "osvolumesize: unknown annotation; the nearest known one is " + prefix + "osVolumeSize"},
		{"#annotation", prefix + "allowedAddressPair/0: 10.0.0", "is not an address or a range"},
		{"#annotation", prefix + "allowedAddressPair/0: 10.0.0.1,10.0.0.2", "is not a MAC address"},
		{"#annotation", prefix + "serverGroupAffinity: apart", "use one of anti-affinity"},
		{"#annotation", prefix + "serverGroupName:", "is not a name for a server group"},
		{"#group", "additionalUserData: [{name: a, type: text/plain, content: a}]", "f:31: InstanceGroup/cp spec.additionalUserData[0].type"},
		{"#group", andGroup("name: "+strings.Repeat("n", 58), "role: Node"), "no room for a number"},
		{"#group", andGroup("name: n, annotations: {"+prefix+"serverGroupName: cp, "+prefix+"serverGroupAffinity: affinity}", "role: Node"), `differs from that of group "cp"`},
	} {
		wantError(t, onOpenStack(t, c[0], c[1]).Check(), c[2])
	}
}

func TestACloudsSpecIsStoredBeforeItCanBeBuilt(t *testing.T) {
	unfinished := onOpenStack(t, "#cluster", "networking: {weave: {}}", "instanceGroup: cp", "instanceGroup: later")
	equal(t, unfinished.CheckStorable(), nil)
	wantError(t, unfinished.Check(), "spec.networking.weave", `"later"`)
	wantError(t, onOpenStack(t, "#cluster", "sshaccess: []").CheckStorable(), "unknown field")
	wantError(t, onOpenStack(t, "subnets: [b]", "subnets: [c]").CheckStorable(), "no subnet")
}

func TestAGroupAloneIsJudgedForItsClustersCloud(t *testing.T) {
	alone, err := ParseManifests(Manifest{Name: "g", Text: andGroup("name: b", "role: Bastion, image: debian")})
	equal(t, err, nil)
	equal(t, alone.Within(onOpenStack(t).Config).Refusals(), nil)
	wantError(t, alone.Within(NewLocal("demo", 1, 1)).Refusals(), "spec.role", "spec.image")
}

func TestAnnotations(t *testing.T) {
	loaded := onOpenStack(t, "#annotation", strings.Join([]string{
		"example.com/osVolumeSize: large",
		"openstack.kops.io/osVolumeSize: 10",
		"openstack.kops.io/serverGroupName: control-plane",
		"openstack.kops.io/allowedAddressPair/0: 192.168.0.0/16",
		"openstack.kops.io/allowedAddressPair/vip: 10.123.0.10, 12:34:56:78:90:AB",
		"openstack.kops.io/allowedAddressPair/again: 192.168.0.1/16",
	}, "\n    "))
	equal(t, loaded.Check(), nil)
	var again Config
	data, err := json.Marshal(loaded.Config)
	equal(t, errors.Join(err, json.Unmarshal(data, &again)), nil)
	equal(t, again.Groups[0].OpenStack(), OpenStackGroup{
		BootFromVolume: true, VolumeSize: 10, ServerGroup: "control-plane",
		AddressPairs: []AddressPair{{"10.123.0.10", "12:34:56:78:90:ab"}, {Address: "192.168.0.0/16"}},
	})
}

func TestStateFromBeforeAFieldWasTypedStillOpens(t *testing.T) {
	var c Config
	equal(t, json.Unmarshal([]byte(`{
		"cluster": {"spec": {"cloudLabels": {"year": 2026, "on": true}, "sshAccess": "0.0.0.0/0", "etcdClusters": [{"name": "main", "etcdMembers": [{"name": 1}]}]}},
		"groups": [{"metadata": {"annotations": {"openstack.kops.io/osVolumeBoot": true}}, "spec": {"rootVolumeSize": "40", "associatePublicIp": []}}]}`), &c), nil)
	s := c.Cluster.Spec
	equal(t, []any{s.CloudLabels, s.MainEtcd().Members[0].Name, len(s.SSHAccess)}, []any{map[string]string{"year": "2026", "on": "true"}, "1", 0})
	equal(t, c.Cluster.Kept["spec"], any(map[string]any{"sshAccess": "0.0.0.0/0"}))
	equal(t, c.Groups[0].OpenStack(), OpenStackGroup{BootFromVolume: true, VolumeSize: 40})
}

func TestMachinesGoRoundSubnetsAndZones(t *testing.T) {
	for settings, want := range map[string]string{
		"role: Node": "a zone-a false, b zone-b true, a zone-a false",
		"role: Node, subnets: [b], zones: [x, y]":              "b x true, b y true, b x true",
		"role: Node, subnets: [a, b], zones: [zone-b, zone-a]": "b zone-b true, a zone-a false, b zone-b true",
		"role: Node, subnets: [b], associatePublicIp: false":   "b zone-b false, b zone-b false, b zone-b false",
		"role: Node, subnets: [a], associatePublicIp: true":    "a zone-a false, a zone-a false, a zone-a false",
		"role: Bastion, subnets: [a]":                          "a zone-a true, a zone-a true, a zone-a true",
	} {
		c := onOpenStack(t, "#group", andGroup("name: g", settings)).Config
		var places []string
		for i := range 3 {
			p := c.Place(c.Groups[1], i)
			places = append(places, fmt.Sprint(p.Subnet.Name, " ", p.Zone, " ", p.Public))
		}
		equal(t, settings+": "+strings.Join(places, ", "), settings+": "+want)
	}
}

func TestDivideNetwork(t *testing.T) {
	for _, c := range []struct {
		network        string
		zones, utility int
		given, want    string
	}{
		{"10.0.0.0/24", 1, 0, "", "10.0.0.0/24"},
		{"10.0.0.0/24", 1, 1, "", "10.0.0.128/25 10.0.0.0/28"},
		{"10.0.0.0/24", 3, 3, "", "10.0.0.64/26 10.0.0.128/26 10.0.0.192/26 10.0.0.0/28 10.0.0.16/28 10.0.0.32/28"},
		{"10.0.0.0/16", 2, 0, "10.0.0.0/20", "10.0.64.0/18 10.0.128.0/18 10.0.0.0/20"},
		{"10.0.0.0/25", 3, 3, "", ""},
		{"10.0.0.0/16", 1, 0, "10.0.0.0/8", ""},
	} {
		subnets := slices.Concat(make([]Subnet, c.zones), slices.Repeat([]Subnet{{Type: SubnetUtility}}, c.utility))
		if c.given != "" {
			subnets = append(subnets, Subnet{CIDR: c.given})
		}
		divided, err := DivideNetwork(netip.MustParsePrefix(c.network), subnets)
		var ranges []string
		for _, subnet := range divided {
			ranges = append(ranges, subnet.CIDR)
		}
		equal(t, []any{strings.Join(ranges, " "), err != nil}, []any{c.want, c.want == ""})
	}
}

func TestDNSRecords(t *testing.T) {
	for _, c := range [][3]string{
		{"demo.example.com", "", ""},
		{"demo.example.com", "dnsZone: example.com.", "api.demo.example.com"},
		{"demo.example.com", "topology: {dns: {type: Public}}\n  masterPublicName: k.example.com", "k.example.com"},
		{"demo.example.com", "topology: {dns: {type: None}}\n  dnsZone: example.com", ""},
		{"demo.k8s.local", "topology: {dns: {type: Public}}\n  masterPublicName: api.demo.k8s.local", ""},
		{"demo.k8s.local", "dnsZone: example.com\n  masterPublicName: k.example.com", "k.example.com"},
	} {
		loaded := onOpenStack(t, "demo.example.com", c[0], "#cluster", c[1])
		equal(t, []any{loaded.Config.APIRecord(), loaded.Check()}, []any{c[2], nil})
	}
}

func TestCalicoOnACloudAlwaysEncapsulates(t *testing.T) {
	for settings, want := range map[string][]string{"crossSubnet: true": {always, Never}, "ipipMode: CrossSubnet": {Never, always}} {
		c := onOpenStack(t, "#cluster", "networking: {calico: {"+settings+"}}").Config
		c.SetDefaults()
		vxlan, ipip := c.Cluster.Spec.Networking.Calico.Encapsulation()
		equal(t, []string{vxlan, ipip}, want)
	}
}

func TestCloudWarnings(t *testing.T) {
	warnings := func(pairs ...string) string {
		return strings.Join(onOpenStack(t, append(pairs, "#group", andGroup("name: n", "role: Node, subnets: [b]"))...).Config.Warnings(), "\n")
	}
	equal(t, warnings(), "")
	equal(t, warnings("subnets: [b]\n", "subnets: [a]"+andGroup("name: door", "role: Bastion")+"\n"), "")
	for _, c := range [][3]string{
		{"subnets: [b]", "subnets: [a]", "servers of cp only at their private addresses"},
		{"externalNetwork: public", "", "--os-ext-net"},
		{"[192.0.2.7]", "[]", "kubernetesApiAccess is empty, which admits nobody"},
		{"osVolumeBoot: true", "osVolumeSize: 10", "has no effect unless osVolumeBoot"},
		{"subnets: [b]\n", andGroup("name: cp2", "role: Master, subnets: [b]") + "\n", "no entry of etcdMembers names instance group cp2"},
	} {
		wantError(t, errors.New(warnings(c[0], c[1])), c[2])
	}
}

func TestSettingsThatOthersDisarmAreNotCalledApplied(t *testing.T) {
	for _, c := range [][4]string{
		{"#openstack", "monitor: {delay: 20s}", "monitor.delay", "no load balancer"},
		{"#cluster", "dnsZone: example.com\n  topology: {dns: {type: None}}", "spec.dnsZone", "None"},
		{"type: P", "id: x, type: P", "spec.networkCIDR", "its own range"},
		{"osVolumeBoot: true", "osVolumeSize: 10", "osVolumeSize", "flavor's disk"},
		{"#annotation", "example.com/note: a", "example.com/note", "bookkeeping"},
		{"#group", andGroup("name: b", "role: Bastion, taints: [a:NoSchedule]"), "spec.taints", "only passes SSH"},
	} {
		if all := onOpenStack(t, c[0], c[1]).Settings; !slices.ContainsFunc(all, func(s Setting) bool {
			return strings.HasSuffix(s.Path, c[2]) && s.Status == Ignored && strings.Contains(s.Reason, c[3])
		}) {
			t.Errorf("with %q, %s is not ignored for %q: %v", c[1], c[2], c[3], all)
		}
	}
}
