// Package settings tests the settings table against what it is the source of:
// the report's claims, the compatibility page and the JSON Schema.
package settings

import (
	"encoding/json"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/slipway/slipway/internal/spec"
)

type object = map[string]any

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func documents(text string) (all []object) {
	for part := range strings.SplitSeq(text, "\n---\n") {
		var document object
		must(0, yaml.Unmarshal([]byte(part), &document))
		all = append(all, document)
	}
	return all
}

func fixture(name string) []object {
	return documents(string(must(os.ReadFile("testdata/" + name + ".yaml"))))
}

func small(clusterSpec, groupSpec string) []object {
	return documents("{apiVersion: kops/v1alpha2, kind: Cluster, metadata: {name: demo}, spec: {" + clusterSpec + "}}\n---\n" +
		"{apiVersion: kops/v1alpha2, kind: InstanceGroup, metadata: {name: g}, spec: {role: Master, " + groupSpec + "}}")
}

const oneHost = "hosts: [{name: a}]"

// moved returns a fixture with some of the cluster's settings in its last group.
func moved(name string, keys ...string) []object {
	all := fixture(name)
	for _, key := range keys {
		all[len(all)-1]["spec"].(object)[key] = all[0]["spec"].(object)[key]
		delete(all[0]["spec"].(object), key)
	}
	return all
}

// examples have, between them, every setting that is said to take effect.
func examples() [][]object {
	all := [][]object{
		fixture("components"), fixture("site"), fixture("calico"), fixture("addons"),
		moved("components", "kubelet"), moved("site", "kubelet", "rollingUpdate", "sysctlParameters", "fileAssets", "hooks"),
		small("networking: {calico: {ipipMode: Always}}", oneHost),
		small("networking: {calico: {vxlanMode: CrossSubnet}}", oneHost),
		small("masterKubelet: {serializeImagePulls: true}", oneHost),
		small("networking: {canal: {}}", oneHost),
		small("networking: {kuberouter: {overlay: subnet}}", oneHost),
		small("networking: {kuberouter: {}}, kubeProxy: {enabled: false}, assets: {containerProxy: proxy.example.com}, monitoring: {enabled: false}, localPath: {enabled: false}", oneHost),
		small("networking: {cni: {}}", oneHost),
		small("networking: {cilium: {enableNodePort: true, enableEncryption: true}}", oneHost),
		small("localPath: {enabled: true, defaultClass: false}, metricsServer: {enabled: true}", oneHost),
		small("assets: {fileRepository: /mirror, sendFromOperator: true}", oneHost),
		small("cloudProvider: local", "minSize: 3"),
		small("cloudProvider: local", "maxSize: 3"),
	}
	onMasters := fixture("components")
	s := onMasters[0]["spec"].(object)
	s["masterKubelet"] = s["kubelet"]
	delete(s, "kubelet")
	return append(all, onMasters)
}

// otherValues are for the settings that cannot just be left out.
var otherValues = map[string]any{
	"metadata.name": "other", "role": "Etcd", "hosts.name": "other",
	"oidcIssuerURL": "https://other.example.com", "oidcClientID": "other", "oidcGroupsClaim": "other",
	"evictionSoftGracePeriod": "memory.available=1m", "shutdownGracePeriod": "1m",
	"Proxy.host": "other.example.com", "bastion.address": "third.example.com",
	"fileAssets.roles": []string{"Etcd"}, "hooks.roles": []string{"Etcd"},
	"registryMirrors": object{"docker.io": []string{"https://mirror.example.com/v2/all"}},
	"fileAssets.name": "other", "fileAssets.path": "/srv/other",
	"addons.content": "{apiVersion: v1, kind: Namespace, metadata: {name: other}}", "registryLogins.registry": "other.example.com", "registryLogins.username": "other",
	"hooks.manifest": "ExecStart=/bin/true", "execContainer.image": "other",

	"spec.image": "other", "networkCIDR": "10.2.0.0/16", "subnets.name": "other", "sshAccess": []string{"192.0.2.1"},
	"router.externalNetwork": "external", "loadBalancer.type": "Internal", "dns.type": "None",
	"etcdMembers.instanceGroup": "two", "publicKey": "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAB",
	"additionalUserData.name": "other", "additionalUserData.type": "text/cloud-boothook", "additionalUserData.content": "#!/bin/bash",
}

// provedOtherwise are settings that choose or join things, and have no value that could change alone.
var provedOtherwise = []string{
	"apiVersion", "kind", "spec.cloudProvider", "spec.waive", // The tests of package spec.
	"spec.local.egress",                                                                  // The lab's suite.
	"spec.etcdClusters.name", "spec.containerd.registryHosts.url", "spec.hooks.disabled", // The golden files of package nodeconfig.
	"spec.addons.manifest", "spec.containerd.registryLogins.passwordFile", "spec.networking.cilium.encryptionType", // The add-ons' suite; WireGuard is the only type.
	"spec.networking.kubenet", "spec.networking.flannel", "spec.networking.kopeio", "spec.authorization.rbac", // TestTranslations.
}

// holders returns the objects that have the last key of a path.
func holders(value any, keys []string) (found []object) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			found = append(found, holders(item, keys)...)
		}
	case object:
		if inner, ok := value[keys[0]]; ok && len(keys) == 1 {
			return []object{value}
		} else if ok {
			return holders(inner, keys[1:])
		}
	}
	return found
}

func load(example []object) (spec.Loaded, error) {
	var texts []string
	for _, document := range example {
		texts = append(texts, string(must(json.Marshal(document))))
	}
	loaded, err := spec.ParseManifests(spec.Manifest{Name: "example", Text: strings.Join(texts, "\n---\n")})
	if err == nil {
		err = loaded.Check()
	}
	return loaded, err
}

// trial finds out whether settings change what its examples come to.
type trial struct {
	t        *testing.T
	examples [][]object
	outcome  func(*testing.T, spec.Config) (string, error)
	before   []string
	// overrides win over otherValues.
	overrides map[string]any
}

func newTrial(t *testing.T, examples [][]object, outcome func(*testing.T, spec.Config) (string, error)) trial {
	r := trial{t: t, examples: examples, outcome: outcome}
	for _, example := range examples {
		before := must(r.run(example))
		if r.before = append(r.before, before); must(r.run(example)) != before {
			t.Fatal("the same manifest has two outcomes")
		}
	}
	return r
}

func (r trial) run(example []object) (string, error) {
	loaded, err := load(example)
	if err != nil {
		return "", err
	}
	return r.outcome(r.t, loaded.Config)
}

// shows reports whether another valid value for a setting gives some example another outcome.
func (r trial) shows(kind, path string) bool { return r.showsKeys(kind, strings.Split(path, ".")) }

func (r trial) showsKeys(kind string, keys []string) bool {
	for i, example := range r.examples {
		for _, document := range example {
			for _, holder := range holders(document, keys) {
				if document["kind"] == kind && r.differsWithout(i, holder, keys) {
					return true
				}
			}
		}
	}
	return false
}

func (r trial) differsWithout(example int, holder object, keys []string) bool {
	key := keys[len(keys)-1]
	defer func(original any) { holder[key] = original }(holder[key])
	delete(holder, key)
	for _, values := range []map[string]any{otherValues, r.overrides} {
		for _, suffix := range slices.Sorted(maps.Keys(values)) {
			if strings.HasSuffix(strings.Join(keys, "."), suffix) {
				holder[key] = values[suffix]
			}
		}
	}
	after, err := r.run(r.examples[example])
	return err == nil && after != r.before[example]
}

func takesEffect(status spec.Status) bool { return status == spec.Applied || status == spec.Translated }

func TestEverySettingThatIsSaidToTakeEffectDoes(t *testing.T) {
	trial := newTrial(t, append(examples(), small("networking: {builtin: {wireGuard: Always}}", oneHost)), outcome)
	for _, kind := range []string{"Cluster", "InstanceGroup"} {
		for _, row := range spec.Table(kind) {
			for _, path := range row.Names {
				if takesEffect(row.Status) && !slices.Contains(provedOtherwise, path) && !trial.shows(kind, path) {
					t.Errorf("%s %s is %s, but no example shows that it changes anything", kind, path, row.Status)
				}
			}
		}
	}
}

func TestTranslations(t *testing.T) {
	for written, meant := range map[string]string{
		"networking: {kubenet: {}}":      "networking: {builtin: {}}",
		"networking: {flannel: {}}":      "networking: {builtin: {}}",
		"networking: {kopeio: {}}":       "networking: {builtin: {}}",
		"networking: {canal: {}}":        "networking: {calico: {}}",
		"authorization: {rbac: {}}":      "",
		"masterPublicName: a.example":    "additionalSans: [a.example]",
		"nonMasqueradeCIDR: 10.0.0.0/16": "podCIDR: 10.0.128.0/17, serviceClusterIPRange: 10.0.0.0/19",
	} {
		if must(outcome(t, must(load(small(written, oneHost))).Config)) != must(outcome(t, must(load(small(meant, oneHost))).Config)) {
			t.Errorf("%q and %q have different outcomes", written, meant)
		}
	}
}
