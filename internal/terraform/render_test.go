package terraform

import (
	"flag"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/slipway/slipway/internal/plan"
)

var update = flag.Bool("update", false, "rewrite the golden files")

func sample() Module {
	network, template := plan.Key{Kind: "network", Name: "a.example.com"}, plan.Key{Kind: "template", Name: "1st.a.example.com"}
	object := plan.Key{Kind: "object", Name: "current/live:json"}
	return Module{
		Header: Header{Cluster: "a.example.com", ID: "id-of-a", Region: "north-1", StateStore: "s3://bucket/team"},
		Provider: Provider{Name: "sky", Source: "example/sky", Version: ">= 5.0.0", Configurations: map[string]plan.Fields{
			"": {"region": "north-1"}, "files": {"region": "south-1"},
		}},
		Types: map[string]Type{
			"network":  {Name: "sky_network"},
			"template": {Name: "sky_template", Files: map[string]Encoding{"user_data": Base64}, CreateBeforeDestroy: true},
			"object":   {Name: "sky_object", Alias: "files", Files: map[string]Encoding{"content": Text}},
			"group": {
				Name: "sky_group", IgnoreChanges: []string{"desired"},
				Blocks: map[string]Entries{"tags": {Block: "tag", With: plan.Fields{"propagate": true}}},
				Adapt:  func(arguments plan.Fields) { delete(arguments, "revision") },
			},
		},
		Resources: []plan.Resource{
			{Key: network, Fields: plan.Fields{"cidr": "10.0.0.0/16", "unset": "", "none": []string{}, "tags": map[string]string{"for": "", "a/b": "c"}}},
			{Key: object, Inputs: plan.Fields{"content": "{}\n", "_hash": "never shown"}},
			{Key: template, Inputs: plan.Fields{"user_data": "#!/bin/sh\necho ${HOME}\n"}, Fields: plan.Fields{
				"disk.10.name": "last", "disk.2.name": "first", "disk.2.ebs.0.size": 0, "disk.2.ebs.0.encrypted": false, "market.0.type": "",
			}},
			{Key: plan.Key{Kind: "group", Name: "nodes.a.example.com"}, Needs: []plan.Key{object, network}, Fields: plan.Fields{
				"networks": []any{"net-2", plan.Ref{Key: network}, "net-1", "net-2"}, "revision": "r1",
				"template.0.version": plan.Ref{Key: template, Attr: "latest_version"}, "tags": map[string]string{"b": "", "a": "1"},
			}},
		},
		Outputs: plan.Fields{"network_id": plan.Ref{Key: network}, "subnet_a.b_id": "subnet-1", "group_ids": []any{}, "length": PrefixLength{Key: network, Attr: "cidr"}},
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got the error %v, want one with %q", err, part)
		}
	}
}

func TestRenderingIsTheSameInAnyOrder(t *testing.T) {
	path := filepath.Join("testdata", "sample.golden")
	for range 20 {
		m := sample()
		rand.Shuffle(len(m.Resources), func(i, j int) { m.Resources[i], m.Resources[j] = m.Resources[j], m.Resources[i] })
		got, _, err := m.render(nil)
		must(t, err)
		if *update {
			must(t, os.WriteFile(path, got, 0o644))
		}
		want, err := os.ReadFile(path)
		must(t, err)
		if diff := cmp.Diff(string(want), string(got)); diff != "" {
			t.Fatalf("%s differs; if that is meant, run go test ./internal/terraform -update\n%s", path, diff)
		}
	}
}

func TestRenderingLeavesTheResourcesAsTheyAre(t *testing.T) {
	m := sample()
	_, _, err := m.render(nil)
	must(t, err)
	if diff := cmp.Diff(sample().Resources, m.Resources); diff != "" {
		t.Error(diff)
	}
}

func TestNamesFollowKops(t *testing.T) {
	for name, want := range map[string]string{
		"us-test-1a.a.example.com": "us-test-1a-a-example-com", "123.example.com": "prefix_123-example-com",
		"from-0.0.0.0/0": "from-0-0-0-0--0", "::/0": "__--0", `a "b" ${c}`: "a__b____c_", ".a": "prefix_-a",
	} {
		if got := sanitize(name); got != want || !hclsyntax.ValidIdentifier(got) {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
	}
}

func TestWhatCannotBeWrittenIsAnError(t *testing.T) {
	add := func(kind, name string, fields plan.Fields) func(*Module) {
		return func(m *Module) {
			m.Resources = append(m.Resources, plan.Resource{Key: plan.Key{Kind: kind, Name: name}, Fields: fields})
		}
	}
	for want, change := range map[string]func(*Module){
		"network a.example.com and network a-example.com would both be sky_network.a-example-com": add("network", "a-example.com", nil),
		"the outputs subnet_a-b_id and subnet_a.b_id would both be":                               func(m *Module) { m.Outputs["subnet_a-b_id"] = "x" },
		"data/sky_object_current_live_json_content too":                                           add("object", "current_live_json", plan.Fields{"content": "x"}),
		"router r has no Terraform type":                                                          add("router", "r", nil),
		"refers to network gone":                                                                  add("network", "n", plan.Fields{"peer": plan.Ref{Key: plan.Key{Kind: "network", Name: "gone"}}}),
		"BLOCK.INDEX.ARGUMENT":                                                                    add("network", "n", plan.Fields{"disk.size": 1}),
		"it is a float64":                                                                         add("network", "n", plan.Fields{"size": 1.5}),
		"cannot be the name of an argument":                                                       func(m *Module) { m.Provider.Configurations[""]["a = 1\nb"] = "x" },
	} {
		m := sample()
		change(&m)
		_, _, err := m.render(nil)
		wantError(t, err, want)
	}
}

func FuzzTextStaysText(f *testing.F) {
	for _, text := range []string{
		"${path.module}", "%{ if true }x%{ endif }", "$${a}", "$$${a}", "%%{a}", "$%{a}", "%${a}", "a$", "$$", `\${a}`, "\"\n}\r\t\x00 \\", "ü\u2028",
		"\n  content = file(\"${path.module}/data/theirs\")\n",
	} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if text == "" || !utf8.ValidString(text) {
			t.Skip()
		}
		m := sample()
		m.Header.Cluster = text
		m.Resources = []plan.Resource{{Key: plan.Key{Kind: "network", Name: text}, Fields: plan.Fields{
			"plain": text, "set": []string{text}, "tags": map[string]string{text: text},
		}}}
		m.Outputs = nil
		content, _, err := m.render(nil)
		must(t, err)
		file, problems := hclsyntax.ParseConfig(content, FileName, hcl.InitialPos)
		if problems.HasErrors() || parseHeader(content) != m.Header || dataArgument.Match(content) {
			t.Fatalf("%v\n%s", problems, content)
		}
		blocks := file.Body.(*hclsyntax.Body).Blocks
		body := blocks[slices.IndexFunc(blocks, func(b *hclsyntax.Block) bool { return b.Type == "resource" })].Body
		value := cty.StringVal(text)
		for name, want := range map[string]cty.Value{
			"plain": value, "set": cty.TupleVal([]cty.Value{value}), "tags": cty.ObjectVal(map[string]cty.Value{text: value}),
		} {
			if got, problems := body.Attributes[name].Expr.Value(nil); problems.HasErrors() || !got.RawEquals(want) {
				t.Errorf("%s: got %#v (%v), want %#v", name, got, problems, want)
			}
		}
	})
}
