package state

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// leaves returns every value of a JSON document, by its path.
func leaves(t *testing.T, document string) map[string]any {
	var root any
	must(t, json.Unmarshal([]byte(document), &root))
	found := map[string]any{}
	var walk func(path string, value any)
	walk = func(path string, value any) {
		switch value := value.(type) {
		case map[string]any:
			for key, inner := range value {
				walk(path+"."+key, inner)
			}
		case []any:
			for i, inner := range value {
				walk(fmt.Sprint(path, "[", i, "]"), inner)
			}
		default:
			found[path] = value
		}
	}
	walk("", root)
	return found
}

// Each folder of testdata/stores was written by the commit that it is named after, and is never edited.
func TestEarlierStoresOpenWhole(t *testing.T) {
	entries, err := filepath.Glob("testdata/stores/*/*/entry.json")
	must(t, err)
	previous, err := os.ReadFile("../../test/e2e/release/previous")
	must(t, err)
	for _, commit := range []string{"e09b815", string(previous[:7])} {
		if !slices.ContainsFunc(entries, func(path string) bool { return strings.Contains(path, commit) }) {
			t.Errorf("there is no store of %s", commit)
		}
	}
	for _, path := range entries {
		cluster := filepath.Dir(path)
		t.Run(cluster, func(t *testing.T) {
			name, old := filepath.Base(cluster), t.TempDir()
			must(t, os.CopyFS(old, os.DirFS(filepath.Dir(cluster))))
			entry, err := open(t, old).Load(t.Context(), name)
			must(t, err)
			reloaded, err := entry.Config.Reload()
			must(t, err)
			must(t, reloaded.Check())

			folder := t.TempDir()
			l, err := open(t, folder).Lock(t.Context(), name, "apply")
			must(t, err)
			must(t, l.Save(entry))
			l.Release()
			was, is := tree(t, cluster), tree(t, filepath.Join(folder, name))
			for _, files := range []map[string]string{was, is} {
				files["keys"] = files[fmt.Sprint("keys/", leaves(t, files["entry.json"])[".keysSHA256"], ".json")]
			}
			for _, file := range []string{"entry.json", "keys"} {
				saved := leaves(t, is[file])
				for field, value := range leaves(t, was[file]) {
					if saved[field] != value && field != ".keysSHA256" {
						t.Errorf("%s%s is lost or changed when it is saved again", file, field)
					}
				}
			}
		})
	}
}
