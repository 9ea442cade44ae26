package spec

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

const hetznerManifest = `apiVersion: kops.k8s.io/v1alpha2
kind: Cluster
metadata: {name: demo}
spec:
  cloudProvider: hetzner
  networkCIDR: 10.0.0.0/16
  subnets: [{name: a, zone: fsn1}]
  sshAccess: [192.0.2.0/24]
  kubernetesApiAccess: [192.0.2.7]
  #cluster
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata: {name: cp}
spec:
  role: Master
  #group
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata: {name: big}
spec:
  role: Node
  hosts: [{name: big-1, robot: 321}]
`

// onHetzner reads the manifest above, with each text in a pair replaced by the next.
func onHetzner(t *testing.T, pairs ...string) Loaded {
	t.Helper()
	loaded, err := ParseManifests(Manifest{Name: "f", Text: strings.NewReplacer(pairs...).Replace(hetznerManifest)})
	if err != nil {
		t.Fatal(err)
	}
	return loaded
}

func TestHetznerFaultsHaveTheirPlace(t *testing.T) {
	const network, balancer = "networkCIDR: 10.0.0.0/16", "api: {loadBalancer: {type: Public}}"
	if err := onHetzner(t).Check(); err != nil {
		t.Fatal(err)
	}
	for want, pairs := range map[string][]string{
		"f:6: spec.networkCIDR: Hetzner takes a /24 or wider within": {"10.0.0.0/16", "192.0.2.0/24"},
		"and not 10.0.0.0/25": {"10.0.0.0/16", "10.0.0.0/25"},
		"and not 10.0.0.0/7":  {"10.0.0.0/16", "10.0.0.0/7"},
		"a private network holds 100 servers, and the cluster has 101":       {"#group", "minSize: 101"},
		"f:9: spec.kubernetesApiAccess: Hetzner does not filter a load":      {"#cluster", balancer},
		"spec.kubernetesApiAccess: is empty, but":                            {"#cluster", balancer, "[192.0.2.7]", "[]"},
		"an Internal load balancer needs a private network":                  {"#cluster", "api: {loadBalancer: {type: Internal}}", network, ""},
		"a vSwitch needs a private network":                                  {"#cluster", "cloudConfig: {hetzner: {vSwitch: {id: 1}}}", network, ""},
		"in the upper half of 10.0.0.0/16":                                   {"#cluster", "cloudConfig: {hetzner: {vSwitch: {id: 1, cidr: 10.0.1.0/24}}}"},
		"vSwitch.id: give the number":                                        {"#cluster", "cloudConfig: {hetzner: {vSwitch: {cidr: 10.0.200.0/24}}}"},
		`"90-80" is not a port`:                                              {"#cluster", "cloudConfig: {hetzner: {openPorts: [90-80]}}"},
		`"80/sctp" is not a port`:                                            {"#cluster", "cloudConfig: {hetzner: {openPorts: [80/sctp]}}"},
		"f:10: spec.networking.calico: a cluster with dedicated servers":     {"#cluster", "networking: {calico: {}}"},
		"a cluster without a private network needs WireGuard":                {"#cluster", "networking: {builtin: {wireGuard: Never}}", network, ""},
		"keys that start with slipway/ or hetzner.cloud/ are reserved":       {"#cluster", "cloudLabels: {slipway/key: x}"},
		"is not a valid value for team":                                      {"#group", "cloudLabels: {team: a b}"},
		"a volume has 10 to 10240 GB, not 5":                                 {"#cluster", "etcdClusters: [{name: main, etcdMembers: [{instanceGroup: cp, volumeSize: 5}]}]"},
		"spec.dnsZone: Slipway writes no DNS record on Hetzner":              {"#cluster", "dnsZone: example.com"},
		"so SSH cannot reach them":                                           {"zone: fsn1", "zone: fsn1, type: Private"},
		"its servers would have no address at all":                           {"#group", "associatePublicIp: false", network, ""},
		"the group has no location":                                          {", zone: fsn1", ""},
		"f:8: spec.sshAccess: lists no IPv4 range":                           {"[192.0.2.0/24]", "['::/0']"},
		"existing machines are workers, and the control plane is on Cloud":   {"role: Node", "role: Master"},
		`the servers of instance group cp have names such as "cp-7"`:         {"big-1", "cp-7"},
		`hosts "big-1" and "big-2" have the same dedicated server "321"`:     {"robot: 321}", "robot: 321}, {name: big-2, robot: 321}"},
		"Robot says where a dedicated server is reached":                     {"robot: 321", "robot: 321, accessAddress: 203.0.113.1"},
		`spec.hosts[0].robots: unknown field "robots"; did you mean "robot"`: {"robot:", "robots:"},
	} {
		if err := onHetzner(t, pairs...).Check(); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("want %q, got: %v", want, err)
		}
	}
	if err := onHetzner(t, "#cluster", balancer+"\n  waive: [kubernetesApiAccess]").Check(); err != nil {
		t.Errorf("with a waiver: %v", err)
	}
}

func TestAGroupWithoutItsLastHostOrdersNoServer(t *testing.T) {
	for _, written := range []string{"hosts: []", "hosts:", "hosts: []\n  minSize: 1"} {
		loaded := onHetzner(t, "hosts: [{name: big-1, robot: 321}]", written)
		var stored Config
		content, err := json.Marshal(loaded.Config)
		if err == nil {
			err = json.Unmarshal(content, &stored)
		}
		for _, config := range []Config{loaded.Config, stored} {
			if config.SetDefaults(); err != nil || config.Groups[1].Size() != 0 {
				t.Errorf("%q: the group has the size %d, and the error is %v", written, config.Groups[1].Size(), err)
			}
		}
	}
}
