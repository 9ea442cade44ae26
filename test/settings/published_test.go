package settings

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/slipway/slipway/internal/inventory"
	"github.com/slipway/slipway/internal/spec"
)

var update = flag.Bool("update", false, "rewrite the pages on fields and compatibility, and the JSON Schema")

func inStep(t *testing.T, name, want string) {
	path := filepath.Join("../../docs", name)
	if *update {
		must(0, os.WriteFile(path, []byte(want), 0o644))
	}
	if diff := cmp.Diff(string(must(os.ReadFile(path))), want); diff != "" {
		t.Errorf("docs/%s is behind the tables in the code; run go test ./test/settings -update\n%s", name, diff)
	}
}

const pageHead = `# Compatibility

What becomes of each setting of a kOps manifest and of a Kubespray inventory. ` + "`slipway check`" + ` reports the same
for your own files; [Manifests](manifests.md#the-settings-report) explains the four statuses. A row covers everything
below its paths. Some verdicts also depend on the value or on other settings, and the report then gives that reason.

This page is written from the tables in the code by ` + "`go test ./test/settings -update`" + `.
`

func code(words []string) string { return "`" + strings.Join(words, "`, `") + "`" }

func writeRow(page *strings.Builder, names string, status spec.Status, notes ...string) {
	var sentences []string
	for _, note := range notes {
		if note != "" {
			sentences = append(sentences, strings.ReplaceAll(note, "|", `\|`))
		}
	}
	fmt.Fprintf(page, "| %s | %s | %s |\n", names, status, strings.Join(sentences, "; "))
}

func when(condition bool, note string) string {
	if condition {
		return note
	}
	return ""
}

// shorten names once the parent that all paths share.
func shorten(paths []string) string {
	parent := "spec." + strings.Split(strings.TrimPrefix(paths[0], "spec."), ".")[0] + "."
	var keys []string
	for _, path := range paths {
		if key, ok := strings.CutPrefix(path, parent); ok && len(paths) > 1 {
			keys = append(keys, key)
		}
	}
	if len(keys) < len(paths) {
		return code(paths)
	}
	return "**" + strings.TrimSuffix(parent, ".") + "**: " + code(keys)
}

func TestCompatibilityPage(t *testing.T) {
	page := &strings.Builder{}
	page.WriteString(pageHead)
	for _, kind := range spec.Kinds {
		fmt.Fprintf(page, "\n## %s\n\n%s| Setting | Status | Note |\n|---|---|---|\n", kind,
			when(kind == "Cluster", "`spec.masterKubelet`, and `spec.kubelet` of an InstanceGroup, have the rows of `spec.kubelet`.\n\n"))
		for _, row := range spec.Table(kind) {
			if first := row.Names[0]; strings.HasPrefix(first, "spec.masterKubelet.") || kind != "Cluster" && strings.HasPrefix(first, "spec.kubelet.") {
				continue
			}
			writeRow(page, shorten(row.Names), row.Status, row.Reason, when(len(row.Same) > 0, "accepted with "+code(row.Same)))
		}
	}
	for _, cloud := range spec.CloudNames {
		for _, kind := range spec.Kinds {
			fmt.Fprintf(page, "\n## %s on %s\n\nThese rows take the place of those above.\n\n| Setting | Status | Note |\n|---|---|---|\n", kind, cloud)
			for _, row := range spec.CloudTable(strings.ToLower(cloud), kind) {
				writeRow(page, shorten(row.Names), row.Status, row.Reason, when(len(row.Same) > 0, "accepted with "+code(row.Same)))
			}
		}
	}
	page.WriteString("\n## Kubespray variables\n\nA variable that is not listed is ignored. A name that ends in `*` is a prefix.\n\n| Variable | Status | Note |\n|---|---|---|\n")
	for _, v := range inventory.Variables() {
		writeRow(page, code(v.Names), v.Status, v.Reason, when(v.Field != "", "sets `"+v.Field+"`"),
			when(v.OnlyIf != "", "only if "+v.OnlyIf), when(len(v.Accepted) > 0, "accepted with "+code(v.Accepted)))
	}
	inStep(t, "compatibility.md", page.String())
}

func TestJSONSchema(t *testing.T) {
	text := must(spec.JSONSchema())
	inStep(t, "manifest.schema.json", string(text))

	compiler := jsonschema.NewCompiler()
	must(0, compiler.AddResource("manifest.json", must(jsonschema.UnmarshalJSON(bytes.NewReader(text)))))
	schema := must(compiler.Compile("manifest.json"))
	validate := func(document any) error {
		return schema.Validate(must(jsonschema.UnmarshalJSON(bytes.NewReader(must(json.Marshal(document))))))
	}
	for _, example := range slices.Concat(examples(), openStackExamples(), awsExamples()) {
		for _, document := range example {
			if err := validate(document); err != nil {
				t.Error(err)
			}
		}
	}
	for _, bad := range []string{"sshaccess: []", "kubelet: {maxPods: many}", "kubeProxy: {proxyMode: userspace}", "hooks: [{title: a}]"} {
		if validate(small(bad, oneHost)[0]) == nil {
			t.Errorf("the schema accepts %s", bad)
		}
	}
	t.Run("kOps's samples", func(t *testing.T) {
		paths := must(filepath.Glob("../../../shared/data/kops/manifests/*.yaml"))
		if len(paths) == 0 {
			t.Skip("they are absent")
		}
		for _, path := range paths {
			config := must(spec.LoadManifests([]string{path}, nil)).Config
			if err := validate(config.Cluster); err != nil {
				t.Errorf("%s: %v", path, err)
			}
			for _, group := range config.Groups {
				if err := validate(group); err != nil {
					t.Errorf("%s: %v", path, err)
				}
			}
		}
	})
}
