package spec

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestNoObjectOfAManifestIsLost(t *testing.T) {
	const a, b = `{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "a"}}`, "apiVersion: v1\nkind: Namespace\nmetadata: {name: b}\n"
	for content, want := range map[string]string{
		a + "\n---\n" + b: "a b",
		"---\r\n" + a + "\r\n--- # next\r\n" + b + "---":             "a b",
		"# only this\n---\n" + b + "...\n":                           "b",
		`{"apiVersion": "v1", "kind": "List", "items": [` + a + `]}`: "a",
		a + "\n" + a:                      "line 1: several documents",
		"--- " + a + "\n--- " + a:         "line 1: several documents",
		a + "\n---\n" + b + "...\n" + b:   "line 3: several documents",
		a + "\n---\n" + b + "kind: Pod\n": "line 6: key \"kind\" already set",
		"kind: Addons\n":                  "line 1: this is one of kOps's channels",
	} {
		objects, err := Addon{Content: content}.Objects()
		var names []string
		for _, o := range objects {
			names = append(names, o.Name)
		}
		if got := strings.Join(names, " "); got != want && (err == nil || !strings.HasPrefix(err.Error(), want)) {
			t.Errorf("%q: got %q and %v, want %s", content, got, err, want)
		}
	}
}

func TestAManifestsFileIsReadIntoTheSpec(t *testing.T) {
	const content = "{apiVersion: v1, kind: Namespace, metadata: {name: team}}\n"
	file := filepath.Join(t.TempDir(), "team.yaml")
	line := fmt.Sprintf("addons: [{manifest: %q}]", file)
	wantError(t, withSpec(t, line).Check(), "spec.addons[0].manifest", "name a file")
	wantError(t, withSpec(t, "addons: [{manifest: 's3://bucket/channel.yaml'}]").Check(), "reads no channel and no URL")

	equal(t, os.WriteFile(file, []byte("\ufeff"+content), 0o600), nil)
	config := withSpec(t, line).Config
	equal(t, os.Remove(file), nil)
	stored, err := config.Reload()
	equal(t, err, nil)
	equal(t, stored.Refusals(), nil)
	equal(t, stored.Config.Cluster.Spec.Addons, []Addon{{Manifest: file, Content: content}})
}

func TestImagesGetTheNamesThatKopsGives(t *testing.T) {
	for image, want := range map[string][2]string{
		"registry.k8s.io/pause:3.10":              {"r.example/k/pause:3.10", "r.example/k/pause:3.10"},
		"registry.k8s.io/coredns/coredns:v1.12.1": {"r.example/k/coredns-coredns:v1.12.1", "r.example/k/coredns/coredns:v1.12.1"},
		"quay.io/cilium/cilium:v1.20.0":           {"r.example/k/quay.io-cilium-cilium:v1.20.0", "r.example/k/cilium/cilium:v1.20.0"},
		"r.example/k/own/image:1":                 {"r.example/k/own/image:1", "r.example/k/own/image:1"},
	} {
		equal(t, [2]string{Assets{ContainerRegistry: "r.example/k/"}.Relocate(image), Assets{ContainerProxy: "r.example/k"}.Relocate(image)}, want)
	}
}

func TestANetworkThatWasWaivedStaysOut(t *testing.T) {
	config := withSpec(t, "networking: {cilium: {enableNodePort: true}}", "waive: [spec.networking.cilium.enableNodePort]").Config
	config.SetDefaults()
	equal(t, config.Cluster.Spec.Networking.Name(), NetworkCilium)
	older := config.AsBeforeAddons().Cluster.Spec
	equal(t, []any{older.Networking.chosen(), older.HasLocalPath(), older.Monitoring.On()}, []any{[]string{NetworkBuiltin}, false, false})

	// An earlier release stored both networks.
	config.Cluster.Spec.Networking.Builtin = &BuiltinNetworking{}
	stored, err := config.Reload()
	equal(t, err, nil)
	equal(t, stored.Check(), nil)

	whole := withSpec(t, "networking: {cilium: {}}", "waive: [spec.networking.cilium]").Config
	equal(t, strings.Contains(strings.Join(whole.Warnings(), ""), "does not enforce NetworkPolicy"), true)
}
