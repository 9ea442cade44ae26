package settings

import (
	"fmt"
	"net/netip"
	"os"
	"strings"
	"testing"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"

	"github.com/slipway/slipway/internal/cloud"
	"github.com/slipway/slipway/internal/cloud/hetzner"
	"github.com/slipway/slipway/internal/cloud/hetzner/robot"
	"github.com/slipway/slipway/internal/spec"
)

// emptyHetzner is a project that has all that the examples name.
func emptyHetzner(config spec.Config) *hetzner.Facts {
	dedicated := []robot.Server{
		{Number: 321, Status: robot.Ready, Address: netip.MustParseAddr("203.0.113.1")},
		{Number: 322, Status: robot.Ready, Address: netip.MustParseAddr("203.0.113.2")},
	}
	facts := &hetzner.Facts{
		Robot:   hetzner.RobotFacts{Servers: dedicated, VSwitch: robot.VSwitch{VLAN: 4000, Servers: dedicated}},
		Catalog: &hetzner.Catalog{SSHKeys: []schema.SSHKey{{Name: "mine"}}, BalancerTypes: []schema.LoadBalancerType{{Name: "lb11"}, {Name: "lb21"}}},
	}
	var offers []hetzner.Offer
	for _, name := range []string{"fsn1", "nbg1", "hel1"} {
		facts.Locations, offers = append(facts.Locations, schema.Location{Name: name, NetworkZone: "eu-central"}), append(offers, hetzner.Offer{Name: name})
	}
	facts.Catalog.ServerTypes = []hetzner.ServerType{{Name: "cx23", Locations: offers}, {Name: "cx33", Locations: offers}}
	for i, name := range []string{"debian-12", "ubuntu-24.04", "ubuntu-26.04", "other"} {
		facts.Catalog.Images = append(facts.Catalog.Images, schema.Image{ID: int64(i + 1), Name: &name, Status: "available"})
	}
	if config.Cluster.Spec.NetworkID != "" {
		facts.Network = &schema.Network{ID: 5, IPRange: "10.9.0.0/16", Subnets: []schema.NetworkSubnet{{Type: "cloud", IPRange: "10.9.0.0/24", NetworkZone: "eu-central"}}}
	}
	return facts
}

func hetznerOutcome(config spec.Config) (any, error) {
	resources, hosts, err := hetzner.Resources(cloud.Request{ClusterID: "0123456789abcdef", Config: config, LoginKey: "ssh-ed25519 AAAA", Mirror: true}, emptyHetzner(config))
	done := []any{hosts}
	for _, r := range resources {
		done = append(done, fmt.Sprint(r.Key, r.Fields, r.Inputs))
	}
	for _, group := range config.Groups {
		surge, _ := config.RollingUpdateOf(group.Metadata.Name).Resolve(10)
		done = append(done, surge)
	}
	return done, err
}

func TestEverySettingThatIsSaidToTakeEffectOnHetznerDoes(t *testing.T) {
	const base = "cloudProvider: hetzner, sshAccess: [192.0.2.0/24], subnets: [{name: a, zone: fsn1}], kubernetesApiAccess: [192.0.2.0/24], "
	trial := newTrial(t, [][]object{fixture("hetzner"), small(base+"networkID: mine", ""), small(base+"networkCIDR: 10.1.0.0/16, networking: {cni: {}}", ""),
		small(base+"cloudConfig: {hetzner: {csiDriver: false}}", ""), small(base+"cloudConfig: {manageStorageClasses: false}", "")}, outcome)
	trial.overrides = map[string]any{"vSwitch.id": 8, "hosts.robot": 322, "subnets.zone": "hel1"}
	for _, kind := range spec.Kinds {
		for _, row := range spec.CloudTable(spec.CloudHetzner, kind) {
			for _, path := range row.Names {
				// A subnet's name only lets a group choose it, which spec.subnets of a group shows.
				if takesEffect(row.Status) && path != "spec.subnets.name" && !trial.shows(kind, path) {
					t.Errorf("%s %s is %s, but no example shows that it changes anything", kind, path, row.Status)
				}
			}
		}
	}
}

func TestKopsSamplesForHetznerGiveTheirServers(t *testing.T) {
	for path, server := range map[string]string{"manifests/minimal_hetzner.yaml": "master-fsn1-1", "create/ha_hetzner/expected-v1alpha2.yaml": "control-plane-fsn1-3-1"} {
		path = "../../../shared/data/kops/" + path
		if _, err := os.Stat(path); err != nil {
			t.Skip("the samples are absent")
		}
		loaded := must(spec.LoadManifests([]string{path}, nil))
		must(0, loaded.Check())
		loaded.Config.SetDefaults()
		resources := fmt.Sprint(must(hetznerOutcome(loaded.Config)))
		for _, want := range []string{"server " + server, "server nodes-fsn1-1", "load balancer api", "range:10.0.0.0/16", "machineType:cx23"} {
			if !strings.Contains(resources, want) {
				t.Errorf("%s: no %s in %s", path, want, resources)
			}
		}
	}
}
