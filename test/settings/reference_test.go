package settings

import (
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/slipway/slipway/internal/spec"
)

const referenceHead = `# Fields

Each field of a manifest that Slipway acts on. [Manifests](manifests.md) explains them, and [Compatibility](compatibility.md)
says what becomes of kOps's others. A field that names no provider works on all, but that ` + "`hosts`" + ` is for SSH hosts
and Hetzner, and ` + "`local`" + ` for local clusters.

This page is written from the spec's types by ` + "`go test ./test/settings -update`" + `.
`

// schemaNode is a part of the JSON Schema.
type schemaNode struct {
	Type        any
	Enum        []string
	Description string
	Properties  map[string]schemaNode
	Items       *schemaNode
}

func (n schemaNode) kind() string {
	switch {
	case len(n.Enum) > 0:
		return code(n.Enum)
	case n.Items != nil:
		return "list of " + n.Items.kind()
	case n.Type == "object":
		return "map"
	case n.Type == "boolean", n.Type == "integer":
		return fmt.Sprint(n.Type)
	case n.Type == nil:
		return "any"
	}
	return "text"
}

// providers returns those on which the field takes effect, and those on which nothing below it does unless it says so.
// The description has the verdict for hosts, and then those of the clouds that differ.
func (n schemaNode) providers(barredAbove []string) (working, barred []string) {
	for _, name := range append([]string{"hosts"}, spec.CloudNames...) {
		_, verdict, own := strings.Cut(". "+n.Description, ". on "+name+", ")
		if !own {
			verdict = n.Description
		}
		switch {
		case !own && slices.Contains(barredAbove, name):
			barred = append(barred, name)
		case strings.HasPrefix(verdict, string(spec.Applied)), strings.HasPrefix(verdict, string(spec.Translated)):
			working = append(working, name)
		case verdict != "" && !strings.HasPrefix(verdict, "on "):
			barred = append(barred, name)
		}
	}
	return working, barred
}

// fieldRows returns a row for each field below a node.
func fieldRows(path string, n schemaNode, barredAbove []string) (rows []string) {
	providers, barred := n.providers(barredAbove)
	if n.Items != nil && len(n.Items.Properties) > 0 {
		return fieldRows(path+"[]", *n.Items, barredAbove)
	}
	for _, key := range slices.Sorted(maps.Keys(n.Properties)) {
		rows = append(rows, fieldRows(path+"."+key, n.Properties[key], barred)...)
	}
	if len(n.Properties) > 0 || len(providers) == 0 {
		return rows
	}
	if len(providers) > len(spec.CloudNames) {
		providers = nil
	}
	return []string{fmt.Sprintf("| `%s` | %s | %s |\n", path[1:], n.kind(), strings.Join(providers, ", "))}
}

func TestFieldReference(t *testing.T) {
	var schema struct{ AllOf []struct{ Then schemaNode } }
	must(0, json.Unmarshal(must(spec.JSONSchema()), &schema))
	page := referenceHead
	for i, kind := range spec.Kinds {
		fields := schema.AllOf[i].Then.Properties["spec"]
		page += "\n## " + kind + "\n\n"
		if kind == "Cluster" {
			delete(fields.Properties, "masterKubelet")
			page += "`masterKubelet`, and `kubelet` of an InstanceGroup, have the fields of `kubelet`.\n\n"
		} else {
			delete(fields.Properties, "kubelet")
		}
		page += "| Below `spec` | Type | Only on |\n|---|---|---|\n" + strings.Join(fieldRows("", fields, nil), "")
	}
	inStep(t, "fields.md", page)
}

func TestOneExampleForEachProvider(t *testing.T) {
	var providers []string
	for _, path := range must(filepath.Glob("../../examples/*.yaml")) {
		loaded := must(spec.LoadManifests([]string{path}, nil))
		if err := loaded.Check(); err != nil {
			t.Errorf("%s: %v", path, err)
		}
		for _, setting := range loaded.Settings {
			if setting.Status != spec.Applied && setting.Status != spec.Translated {
				t.Errorf("%s: %s is %s: %s", path, setting.Path, setting.Status, setting.Reason)
			}
		}
		loaded.Config.SetDefaults()
		providers = append(providers, fmt.Sprint(loaded.Config.Cluster.Spec.CloudProvider))
	}
	if got := strings.Join(slices.Sorted(slices.Values(providers)), " "); got != "aws hetzner local metal openstack" {
		t.Errorf("there are examples for: %s", got)
	}
}
