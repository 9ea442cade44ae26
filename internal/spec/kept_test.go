package spec

import (
	"encoding/json"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/slipway/slipway/internal/spec/source"
)

const oldManifest = `apiVersion: kops.k8s.io/v1alpha2
kind: Cluster
metadata: {name: demo, creationTimestamp: null}
spec:
  cloudProvider: gce
  api: {dns: {}}
  iam: {}
  kubelet: {anonymousAuth: false, maxPods: 50, maxpods: 1, extraConfig: {a: {b: 1.50}}}
  kubeDNS: {nodeLocalDNS: {enabled: false}}
  rollingUpdate: {maxSurge: 2, maxUnavailable: 20%}
  sshAccess: [192.0.2.0/24, "::/0"]
  subnets: [{name: A_1, zone: "1", id: 010, size: 1.30}]
  etcdClusters:
  - {name: events, etcdMembers: [{name: "1"}]}
  - {name: main, etcdMembers: [{name: a, encryptedVolume: true}], manager: {backupRetentionDays: 9, logLevel: 2}}
  hooks: [{manifest: "ExecStart=/bin/true\n  \ttail ", stray: "yes"}]
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata: {name: nodes}
spec: {role: Node, maxPrice: "0.05", zones: [a], hosts: [{name: a, rack: 1}, {name: b, rack: 2}]}
---
apiVersion: kops.k8s.io/v1alpha2
kind: SSHCredential
metadata: {name: admin, creationTimestamp: null}
spec: {publicKey: "ssh-ed25519 AAAA me\n"}
---
{apiVersion: v1, kind: ConfigMap, data: {a: "1"}}
`

func documentsOf(t *testing.T, text string) (byName map[string]any) {
	t.Helper()
	nodes, err := source.ParseYAML("test", text, source.RefuseDuplicates)
	equal(t, err, nil)
	byName = map[string]any{}
	for _, node := range nodes {
		byName[node.Get("kind").Text+"/"+node.Get("metadata").Get("name").Text] = valueOf(node)
	}
	return byName
}

// stored takes a Config through the state's JSON, and prints it.
func stored(t *testing.T, c Config) string {
	t.Helper()
	data, err := json.Marshal(c)
	equal(t, err, nil)
	var read Config
	equal(t, json.Unmarshal(data, &read), nil)
	equal(t, read, c)
	text, err := read.YAML()
	equal(t, err, nil)
	return string(text)
}

func TestEverythingWrittenComesBack(t *testing.T) {
	l, err := parse(oldManifest)
	equal(t, err, nil)
	equal(t, documentsOf(t, stored(t, l.Config)), documentsOf(t, oldManifest))

	reloaded, err := l.Config.Reload()
	equal(t, err, nil)
	equal(t, len(reloaded.Settings), len(l.Settings))
	wantError(t, reloaded.Refusals(), "spec.subnets[0].zone", "spec.kubelet.maxpods")
}

func TestAnyTextComesBack(t *testing.T) {
	pieces := []string{"a", " ", "\t", "\n", "\r", "#", ": ", "- ", "---", "'", `"`, "\\", "1", ".", "e", "~", "no", "\x7f", "\u0085", "\u00a0", "\u2028", "\ufeff", "é", "😀"}
	random := rand.New(rand.NewPCG(1, 2))
	for range 3000 {
		var text string
		for range random.IntN(6) {
			text += pieces[random.IntN(len(pieces))]
		}
		c := NewLocal("demo", 1, 0)
		c.Cluster.Spec.FileAssets, c.Cluster.Kept = []FileAsset{{Content: text}}, Values{"status": map[string]any{text: text}}
		written, err := c.YAML()
		equal(t, err, nil)
		l, err := parse(string(written))
		if err != nil {
			t.Fatalf("%q: %v", text, err)
		}
		equal(t, []any{l.Config.Cluster.Spec.FileAssets[0].Content, l.Config.Cluster.Kept}, []any{text, c.Cluster.Kept})
	}
}

func TestKeptFieldsFollowTheirItem(t *testing.T) {
	l, err := parse(oldManifest)
	equal(t, err, nil)
	group := l.Config.Groups[0]
	group.Spec.Hosts = group.Spec.Hosts[1:]
	data, err := json.Marshal(group)
	equal(t, err, nil)
	if !strings.Contains(string(data), `"hosts":[{"name":"b","rack":2}]`) {
		t.Errorf("got %s", data)
	}
}

func TestKopsSamples(t *testing.T) {
	paths, _ := filepath.Glob("../../../shared/data/kops/manifests/*.yaml")
	if len(paths) == 0 {
		t.Skip("the kOps samples are absent")
	}
	for _, path := range paths {
		l, err := LoadManifests([]string{path}, nil)
		equal(t, err, nil)
		if l.Config.OnAWS() {
			// Each either can be built, or its report says why not.
			if l.Refusals() == nil {
				equal(t, l.Validate(), nil)
			}
		} else if l.Config.OnCloud() {
			waived := l.Config
			waived.Cluster.Spec.Waive = []string{"authorization.alwaysAllow", "networking.cni"}
			equal(t, l.Within(waived).Check(), nil)
		} else {
			wantError(t, l.Refusals(), "spec.cloudProvider")
		}
		for _, s := range l.Settings {
			if strings.Contains(s.Reason, "unknown") {
				t.Errorf("%s: %s: %s", path, s.Path, s.Reason)
			}
		}
		text, err := os.ReadFile(path)
		equal(t, err, nil)
		respelt := strings.NewReplacer("role: Master", "role: ControlPlane", oldAPIVersion, APIVersion).Replace(string(text))
		equal(t, documentsOf(t, stored(t, l.Config)), documentsOf(t, respelt))
	}
}
