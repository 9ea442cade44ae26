package settings

import (
	"fmt"
	"net/netip"
	"os"
	"strings"
	"testing"

	"github.com/slipway/slipway/internal/cloud"
	"github.com/slipway/slipway/internal/cloud/openstack"
	"github.com/slipway/slipway/internal/cloud/openstack/auth"
	"github.com/slipway/slipway/internal/cloud/openstack/cloudconf"
	"github.com/slipway/slipway/internal/spec"
)

// emptyProject is a cloud that has all that the examples name. With no catalog, any image, flavor, zone or volume type will do.
func emptyProject() *openstack.Facts {
	return &openstack.Facts{ProjectID: "project", Network: openstack.NetworkFacts{
		Extensions: strings.Fields("standard-attr-description security-group router network_availability_zone router_availability_zone allowed-address-pairs"),
		Networks: []openstack.Network{
			{ID: "public-id", Name: "public", External: true, SubnetIDs: []string{"public-a", "public-b"}},
			{ID: "other-id", Name: "external", External: true},
			{ID: "shared", ProjectID: "project", SubnetIDs: []string{"shared-a"}},
		},
		Subnets:   []openstack.Subnet{{ID: "shared-a", NetworkID: "shared", CIDR: netip.MustParsePrefix("10.9.0.0/24"), DHCP: true}},
		Octavia:   &openstack.Octavia{Minor: 26, Providers: []string{"amphora", "other"}, Flavors: []openstack.Named{{ID: "large"}}},
		Designate: &openstack.Designate{Zones: []openstack.DNSZone{{ID: "wide", Name: "example.com."}, {ID: "narrow", Name: "demo.example.com."}}},
	}}
}

// cloudOutcome returns the resources, and the values that the command line itself acts on.
func cloudOutcome(config spec.Config) (any, error) {
	resources, err := openstack.Resources(cloud.Request{ClusterID: "0123456789abcdef", Config: config, LoginKey: "ssh-ed25519 AAAA"}, emptyProject())
	done := []any{config.Cluster.Spec.CloudConfig.OpenStack.InsecureSkipVerify}
	for _, r := range resources {
		done = append(done, fmt.Sprint(r.Key, r.Fields, r.Inputs))
	}
	for _, group := range config.Groups {
		surge, _ := config.RollingUpdateOf(group.Metadata.Name).Resolve(10)
		done = append(done, surge)
	}
	return done, err
}

func openStackExamples() [][]object {
	onOpenStack := func(settings string) []object {
		return small("masterPublicName: k.demo.example.com, cloudProvider: openstack, sshAccess: [192.0.2.0/24], networkCIDR: 10.0.0.0/16, "+settings, "image: debian")
	}
	const inShared = "subnets: [{name: a, id: shared-a}], api: {loadBalancer: {}}, cloudConfig: {openstack: {router: {externalNetwork: public}, loadbalancer: "
	const withVolumes = "subnets: [{name: a, id: shared-a}], cloudConfig: {openstack: {router: {externalNetwork: public}, blockStorage: "
	return [][]object{
		fixture("openstack"),
		onOpenStack("subnets: [{name: a, zone: a}], networkID: shared, sshKeyName: mine, dnsZone: example.com, " +
			"cloudConfig: {openstack: {router: {externalNetwork: public}, blockStorage: {ignore-volume-az: true}}}"),
		onOpenStack("subnets: [{name: a, id: shared-a}], cloudConfig: {openstack: {router: {externalNetwork: public}}}"),
		onOpenStack(withVolumes + "{csiPluginImage: cinder.example.com/csi, csiTopologySupport: false, clusterName: mine, ignore-volume-microversion: true}}}"),
		onOpenStack(withVolumes + "{createStorageClass: false}}}"),
		onOpenStack(withVolumes + "{csiDriver: false}}}"),
		onOpenStack(withVolumes + "{}}, manageStorageClasses: false}"),
		onOpenStack(inShared + "{floatingNetwork: external}}}"),
		onOpenStack(inShared + "{floatingNetworkID: other-id}}}"),
	}
}

func TestEverySettingThatIsSaidToTakeEffectOnOpenStackDoes(t *testing.T) {
	built := newTrial(t, openStackExamples(), outcome)
	written := newTrial(t, openStackExamples(), func(_ *testing.T, config spec.Config) (string, error) {
		return cloudconf.Render(auth.Credential{}, config.Cluster.Spec)[cloudconf.Name], nil
	})
	for _, kind := range spec.Kinds {
		for _, row := range spec.CloudTable(spec.CloudOpenStack, kind) {
			for _, path := range row.Names {
				isWritten := strings.Contains(row.Reason, "written to "+cloudconf.Name)
				if takesEffect(row.Status) && !isWritten && !built.shows(kind, path) {
					t.Errorf("%s %s is %s, but no example shows that it changes anything", kind, path, row.Status)
				}
				if isWritten && !written.shows(kind, path) {
					t.Errorf("%s %s does not change %s", kind, path, cloudconf.Name)
				}
			}
		}
	}
	for _, key := range strings.Fields("allowedAddressPair/0 osVolumeBoot osVolumeSize serverGroupAffinity serverGroupName") {
		if !built.showsKeys("InstanceGroup", []string{"metadata", "annotations", "openstack.kops.io/" + key}) {
			t.Errorf("the annotation %s changes nothing", key)
		}
	}
}

func TestKopsSamplesForOpenStackGiveTheirServers(t *testing.T) {
	for _, name := range []string{"minimal_openstack", "openstack_floatingip"} {
		path := "../../../shared/data/kops/manifests/" + name + ".yaml"
		if _, err := os.Stat(path); err != nil {
			t.Skip("the samples are absent")
		}
		loaded := must(spec.LoadManifests([]string{path}, nil))
		config := loaded.Config
		config.Cluster.Spec.Waive = []string{"authorization.alwaysAllow", "networking.cni"}
		must(0, loaded.Within(config).Check())
		// The first sample names no way into its network, which Slipway needs.
		config.Cluster.Spec.CloudConfig.OpenStack.Router.ExternalNetwork = "external"
		config.SetDefaults()
		resources := fmt.Sprint(must(cloudOutcome(config)))
		for _, want := range []string{"master-us-test1-a-1", "nodes-2", "192.168.0.0/16", "Ubuntu-20.04", "n1-standard-2", "zone:us-test1-a", "type:test"} {
			if !strings.Contains(resources, want) {
				t.Errorf("%s: no %s in %s", name, want, resources)
			}
		}
	}
}
