package settings

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/slipway/slipway/internal/addons"
	"github.com/slipway/slipway/internal/assets"
	"github.com/slipway/slipway/internal/cloud"
	"github.com/slipway/slipway/internal/cloud/aws"
	"github.com/slipway/slipway/internal/machine"
	"github.com/slipway/slipway/internal/nodeconfig"
	"github.com/slipway/slipway/internal/pki"
	"github.com/slipway/slipway/internal/pull"
	"github.com/slipway/slipway/internal/spec"
)

// account has all that a config names, and says the same of every image and zone, so that no effect comes from here.
func account(config spec.Config) *aws.Facts {
	facts := &aws.Facts{Account: "123456789012", Partition: "aws", Region: "eu-west-1"}
	facts.Network.InternetGateway = "igw-1"
	facts.Network.Allocations = map[string]string{"192.0.2.9": "eipalloc-9"}
	facts.Compute.Machines = map[string]aws.Machine{}
	for _, group := range config.Groups {
		facts.Compute.Machines[group.Metadata.Name] = aws.Machine{ImageID: "ami-1", RootDevice: "/dev/xvda", Burstable: true}
	}
	return facts
}

// revisions are left out of an outcome, since a hash that changes alone is no effect.
var revisions = regexp.MustCompile(`revision[: ][0-9a-f]+`)

// outcomeOnAWS is like outcome. A machine's config is made from its stored recipe, as the agent makes it.
func outcomeOnAWS(t *testing.T, config spec.Config) (string, error) {
	config.SetDefaults()
	s := &config.Cluster.Spec
	s.KubernetesVersion = cmp.Or(s.KubernetesVersion, spec.DefaultKubernetesVersion)
	folder := pull.Folder{Bucket: "state", Region: "eu-west-1", Prefix: "demo/", Backups: "demo/backups/"}
	cluster := emptyCluster(config)
	cluster.ID, cluster.Keys.Encryption = "0123456789abcdef", []pki.EncryptionKey{{}}
	var needs []assets.Need
	for _, component := range nodeconfig.Components(machine.Machine{Roles: spec.GroupControlPlane.Roles()}) {
		needs = append(needs, assets.Need{Component: component, Arch: "amd64"})
	}
	cluster.Software = must(assets.NewSource(mirror, nil).Resolve(t.Context(), *s, needs, assets.Selection{}))

	done := []any{assets.NewSource(s.Assets.FileRepository, nil).String()}
	launch, taints := cloud.Launch{Starts: map[string]cloud.Start{}}, map[string][]string{}
	for _, group := range config.Groups {
		name := group.Metadata.Name
		update := config.RollingUpdateOf(name)
		surge, atOnce := update.Resolve(10)
		if done = append(done, surge, atOnce, update.Confirm, update.ConfirmAfter); group.Spec.Role == spec.GroupBastion {
			continue
		}
		recipe := must(nodeconfig.ParseRecipe(nodeconfig.NewRecipe(cluster, config, group, "amd64").JSON()))
		launch.Starts[name], taints[name] = cloud.Start{Script: "#!/bin/sh\n"}, recipe.Taints
		address := netip.MustParseAddr("10.0.0.1")
		done = append(done, recipe.Labels, recipe.Spec.CertificateLifetime, recipe.For(nodeconfig.Instance{
			Folder: folder, Keys: cluster.Keys, ControlPlane: map[string]netip.Addr{"i-1": address},
			Machine: machine.Machine{Name: "i-1", Address: address, PeerAddress: address, Traits: machine.Traits{Arch: "amd64", ResolvConf: "/etc/resolv.conf"}},
		}))
	}
	resources, err := aws.Resources(cloud.FleetRequest{ClusterID: cluster.ID, Config: config, Folder: folder}, account(config), launch)
	for _, r := range resources {
		done = append(done, revisions.ReplaceAllString(fmt.Sprint(r.Key, r.Fields, r.Inputs), ""))
	}
	return string(must(json.Marshal(append(done, must(addons.Render(cluster, taints)))))), err
}

// movedToAWS returns an example for SSH hosts with instances in their place.
func movedToAWS(example []object) []object {
	for _, document := range example {
		delete(document["spec"].(object), "hosts")
	}
	s := example[0]["spec"].(object)
	delete(s, "ssh")
	maps.Copy(s, object{"cloudProvider": "aws", "networkCIDR": "192.168.0.0/16", "subnets": []any{object{"name": "a", "zone": "eu-west-1a", "type": "Public"}}})
	return example
}

func awsExamples() [][]object {
	inVPC := func(settings string, group ...string) []object {
		return small("cloudProvider: aws, networkID: vpc-1, networkCIDR: 10.0.0.0/16, "+settings, strings.Join(group, ", "))
	}
	const internal = "api: {loadBalancer: {type: Internal, securityGroupOverride: sg-1, subnets: [{name: a, privateIPv4Address: 10.0.0.9}]}}, "
	return [][]object{
		inVPC(internal + "subnets: [{name: a, zone: eu-west-1a, type: Public}], sshKeyName: mine, dnsZone: example.com, masterPublicName: api.example.com, networking: {cni: {}}"),
		inVPC("subnets: [{name: a, zone: eu-west-1a, type: Public, id: subnet-1}], cloudConfig: {awsEBSCSIDriver: {enabled: false}}"),
		inVPC("subnets: [{name: a, zone: eu-west-1a, type: Public}], cloudConfig: {manageStorageClasses: false}, localPath: {enabled: true, defaultClass: false}"),
		fixture("aws"),
		movedToAWS(small("api: {loadBalancer: {type: Internal}}, etcdClusters: [{name: main, etcdMembers: [{name: x, instanceGroup: g, volumeType: gp2}]}]", "")),
		inVPC("subnets: [{name: a, zone: eu-west-1a, type: Public, id: subnet-1}, {name: b, zone: eu-west-1a, type: Public, id: subnet-2}]", "subnets: [b]"),
	}
}

// otherValuesOnAWS add to otherValues, and win.
var otherValuesOnAWS = map[string]any{
	"role": "Bastion", "networkID": "vpc-2", "networkCIDR": "10.3.0.0/16", "subnets.zone": "eu-west-1c", "subnets.type": "Utility",
	"additionalRoutes.cidr": "192.168.1.0/24", "additionalRoutes.target": "tgw-1", "loadBalancer.subnets.name": "spare",
	"accessLog.bucket": "other", "volumes.device": "/dev/xvdf", "volumes.size": 30, "api.loadBalancer.type": nil, "spec.subnets.name": "other",
}

// provedOtherwiseOnAWS add to provedOtherwise.
var provedOtherwiseOnAWS = []string{
	"spec.api.dns", "spec.api.loadBalancer.class", "spec.networking.calico.crossSubnet", "spec.networking.calico.vxlanMode", // TestTranslationsOnAWS.
	// These are looked up in the account, or go into Terraform's files alone: the AWS suite.
	"spec.dnsZone", "spec.image", "spec.target.terraform.providerExtraConfig", "spec.target.terraform.filesProviderExtraConfig",
}

// claimedOnAWS returns the paths that are said to take effect there.
func claimedOnAWS(kind string) (paths []string) {
	var own []string
	for _, row := range spec.CloudTable(spec.CloudAWS, kind) {
		if own = append(own, row.Names...); takesEffect(row.Status) {
			paths = append(paths, row.Names...)
		}
	}
	for _, row := range spec.Table(kind) {
		for _, path := range row.Names {
			if takesEffect(row.Status) && !slices.ContainsFunc(own, func(above string) bool { return strings.HasPrefix(path+".", above+".") }) {
				paths = append(paths, path)
			}
		}
	}
	return paths
}

func TestEverySettingThatIsSaidToTakeEffectOnAWSDoes(t *testing.T) {
	all := awsExamples()
	for _, example := range examples() {
		all = append(all, movedToAWS(example))
	}
	all = slices.DeleteFunc(all, func(example []object) bool {
		s := example[1]["spec"].(object)
		// A control-plane group has one instance, and a VPC carries no pod's packet as it is.
		return s["minSize"] != nil || s["maxSize"] != nil || len(holders(example[0], []string{"spec", "networking", "kuberouter", "overlay"})) > 0
	})
	trial := newTrial(t, all, outcomeOnAWS)
	trial.overrides = otherValuesOnAWS
	for _, kind := range spec.Kinds {
		for _, path := range claimedOnAWS(kind) {
			if kind == "SSHCredential" && path == "metadata.name" {
				continue // It names the document in the store.
			}
			if !slices.Contains(slices.Concat(provedOtherwise, provedOtherwiseOnAWS), path) && !trial.shows(kind, path) {
				t.Errorf("%s %s is said to take effect, but no example shows that it changes anything", kind, path)
			}
		}
	}
}

func TestTranslationsOnAWS(t *testing.T) {
	outcomeOf := func(settings string) string {
		return must(outcomeOnAWS(t, must(load(movedToAWS(small(settings, "")))).Config))
	}
	want := outcomeOf("api: {loadBalancer: {type: Public}}")
	if !strings.Contains(want, "load_balancer_type:network") {
		t.Errorf("no network load balancer in %s", want)
	}
	for _, written := range []string{"crossSubnet: true", "vxlanMode: CrossSubnet"} {
		if outcomeOf("networking: {calico: {"+written+"}}") != outcomeOf("networking: {calico: {vxlanMode: Always}}") {
			t.Errorf("with %s, Calico does not always encapsulate", written)
		}
	}
	events := "etcdClusters: [{name: events, etcdMembers: [{name: x, instanceGroup: " + small("", "")[1]["metadata"].(object)["name"].(string) + "}]}]"
	if tag := "k8s.io/etcd/events:x/x"; !strings.Contains(outcomeOf(events), tag) || strings.Contains(want, tag) {
		t.Errorf("no volume gets the tag %s from %s", tag, events)
	}
	for _, written := range []string{"", "api: {dns: {}}", "api: {loadBalancer: {class: Classic}}", "iam: {}, cloudControllerManager: {}", "networking: {kubenet: {}}"} {
		if outcomeOf(written) != want {
			t.Errorf("%q does not give a cluster with the built-in network and a public network load balancer", written)
		}
	}
}
