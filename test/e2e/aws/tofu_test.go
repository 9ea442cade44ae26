//go:build e2e && linux

package aws

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/route53"

	h "github.com/slipway/slipway/test/e2e/harness"
)

// workspace is a cluster whose instances boot nothing, and a folder for its Terraform files.
type workspace struct {
	*account
	name, folder, manifest string
}

// newWorkspace has the zone example.com. It has stored nothing yet.
func newWorkspace(t *testing.T, name, manifest string) *workspace {
	t.Helper()
	a := newAccount(t).with("TF_CLI_ARGS=-no-color")
	answer(a.Route53.CreateHostedZone(t.Context(), &route53.CreateHostedZoneInput{Name: new("example.com"), CallerReference: new(a.ID)}))(t)
	return &workspace{account: a, name: name, folder: t.TempDir(), manifest: manifest}
}

func (w *workspace) run(t *testing.T, arguments ...string) h.Result {
	t.Helper()
	return w.Slipway(t, append(arguments, "--name", w.name)...)
}

// store stores the manifest, after replacing each old text by the new one that follows it.
func (w *workspace) store(t *testing.T, oldAndNew ...string) {
	t.Helper()
	for pair := range slices.Chunk(oldAndNew, 2) {
		if !strings.Contains(w.manifest, pair[0]) {
			t.Fatalf("the manifest lacks %q", pair[0])
		}
		w.manifest = strings.ReplaceAll(w.manifest, pair[0], pair[1])
	}
	w.run(t, "replace", "--force", "-f", h.WriteFile(t, "cluster.yaml", w.manifest)).OK(t)
}

func (w *workspace) addSSHKey(t *testing.T) {
	t.Helper()
	w.run(t, "create", "secret", "sshpublickey", "admin", "-i", os.Getenv("LAB_SSH_KEY")+".pub").OK(t)
}

func (w *workspace) render(t *testing.T) h.Result {
	t.Helper()
	return w.run(t, "update", "cluster", "--target", "terraform", "--out", w.folder)
}

func (w *workspace) tofu(t *testing.T, arguments ...string) h.Result {
	t.Helper()
	return w.Run(t, "tofu", append([]string{"-chdir=" + w.folder}, arguments...)...)
}

// plan returns a line for each resource that Terraform would change, with the arguments of an update.
func (w *workspace) plan(t *testing.T, flags ...string) string {
	t.Helper()
	file := filepath.Join(t.TempDir(), "plan")
	shown := w.tofu(t, append([]string{"plan", "-out", file}, flags...)...).OK(t)
	var plan struct {
		Changes []struct {
			Address string
			Change  struct {
				Actions       []string
				Before, After map[string]any
			}
		} `json:"resource_changes"`
	}
	h.Must(t, json.Unmarshal([]byte(w.tofu(t, "show", "-json", file).OK(t)), &plan))
	text := func(value any) string { return strings.ReplaceAll(fmt.Sprint(value), "<nil>", "[]") }
	var lines []string
	for _, r := range plan.Changes {
		action := strings.Join(r.Change.Actions, "+")
		var changed []string
		for name, before := range r.Change.Before {
			// What Terraform cannot know yet is missing from After, and it shows nothing of a block that is absent, whether null or empty.
			if after, known := r.Change.After[name]; known && action == "update" && text(before) != text(after) && strings.Contains(shown, name) {
				changed = append(changed, name)
			}
		}
		if slices.Sort(changed); action != "no-op" {
			lines = append(lines, strings.Join(append([]string{action, r.Address}, changed...), " "))
		}
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(shown)
		}
	})
	slices.Sort(lines)
	return strings.Join(lines, "\n")
}

// files returns the content of the folder's files by path, without Terraform's own.
func (w *workspace) files(t *testing.T) map[string]string {
	t.Helper()
	files := map[string]string{}
	h.Must(t, fs.WalkDir(os.DirFS(w.folder), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() && !strings.HasPrefix(path, ".terraform") && !strings.HasPrefix(path, "terraform.tfstate") {
			files[path] = string(answer(os.ReadFile(filepath.Join(w.folder, path)))(t))
		}
		return err
	}))
	return files
}

func (w *workspace) write(t *testing.T, path, content string) {
	t.Helper()
	h.Must(t, os.MkdirAll(filepath.Dir(filepath.Join(w.folder, path)), 0o755))
	h.Must(t, os.WriteFile(filepath.Join(w.folder, path), []byte(content), 0o644))
}
