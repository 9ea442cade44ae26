package terraform

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/slipway/slipway/internal/plan"
)

const (
	userData = "data/sky_template_1st.a.example.com_user_data"
	live     = "data/sky_object_current_live_json_content"
)

func folderWith(t *testing.T, files map[string]string) string {
	t.Helper()
	folder := t.TempDir()
	for name, content := range files {
		must(t, os.MkdirAll(filepath.Dir(filepath.Join(folder, name)), 0o755))
		must(t, os.WriteFile(filepath.Join(folder, name), []byte(content), 0o600))
	}
	return folder
}

func filesIn(t *testing.T, folder string) map[string]string {
	t.Helper()
	files := map[string]string{}
	must(t, fs.WalkDir(os.DirFS(folder), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := os.ReadFile(filepath.Join(folder, name))
		files[name] = string(content)
		return err
	}))
	return files
}

func write(t *testing.T, folder string, m Module, wantChange bool) map[string]string {
	t.Helper()
	changed, err := Write(folder, m)
	must(t, err)
	if changed != wantChange {
		t.Errorf("Write reports a change: %t, want %t", changed, wantChange)
	}
	return filesIn(t, folder)
}

func TestWriteTouchesOnlyItsOwnFiles(t *testing.T) {
	theirs := map[string]string{"vpc.tf": "# theirs\n", "terraform.tfstate": "{}", "data/notes": "n", "data/sky_object_other_content": "o"}
	folder := folderWith(t, theirs)
	m := sample()
	files := write(t, folder, m, true)
	if files[userData] != "#!/bin/sh\necho ${HOME}\n" || files[live] != "{}\n" {
		t.Errorf("the data files are wrong: %q", files)
	}
	before, err := os.Stat(filepath.Join(folder, FileName))
	must(t, err)
	write(t, folder, m, false)

	m.Resources[1].Inputs["content"] = "[]"
	if files := write(t, folder, m, true); files[live] != "[]" {
		t.Errorf("%s has %q", live, files[live])
	}
	if after, _ := os.Stat(filepath.Join(folder, FileName)); !os.SameFile(before, after) {
		t.Errorf("%s was replaced, though it is the same", FileName)
	}

	m.Resources = m.Resources[:2]
	files = write(t, folder, m, true)
	want := maps.Clone(theirs)
	want[FileName], want[live] = files[FileName], "[]"
	if diff := cmp.Diff(want, files); diff != "" {
		t.Errorf("after the template was dropped:\n%s", diff)
	}
}

func TestTheFileOfAnotherClusterIsRefused(t *testing.T) {
	other := sample()
	other.Header.ID = "id-of-b"
	ofOther := write(t, filepath.Join(t.TempDir(), "out", "terraform"), other, true)[FileName]
	for name, content := range map[string]string{
		"kOps's":                    "locals {\n  cluster_name = \"a.example.com\"\n}\n",
		"empty":                     "",
		"another of the same name":  ofOther,
		"one that mentions this ID": "locals {}\n# slipway/cluster-id: \"id-of-a\"\n",
	} {
		before := map[string]string{FileName: content, userData: "theirs"}
		folder := folderWith(t, before)
		_, err := Write(folder, sample())
		for _, err := range []error{err, Check(folder, "id-of-a"), Check(folder, "")} {
			if !errors.Is(err, ErrForeign) {
				t.Errorf("%s: got %v", name, err)
			}
			wantError(t, err, "Moving side by side", FileName)
		}
		if diff := cmp.Diff(before, filesIn(t, folder)); diff != "" {
			t.Errorf("%s:\n%s", name, diff)
		}
	}
}

func TestTheHeaderIsReadBack(t *testing.T) {
	folder := t.TempDir()
	if _, err := ReadHeader(folder); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("an empty folder: got %v", err)
	}
	must(t, Check(folder, ""))
	content := write(t, folder, sample(), true)[FileName]
	// As a checkout on Windows has it, with a team's own notice.
	folder = folderWith(t, map[string]string{FileName: strings.ReplaceAll("# Copyright\n\n"+content, "\n", "\r\n")})
	got, err := ReadHeader(folder)
	if must(t, err); got != sample().Header {
		t.Errorf("got %+v", got)
	}
}

func TestAFailedWriteLeavesTheOldModule(t *testing.T) {
	folder := t.TempDir()
	m := sample()
	before := write(t, folder, m, true)
	m.Resources[1].Inputs["content"] = "new"
	m.Resources = append(m.Resources, plan.Resource{Key: plan.Key{Kind: "object", Name: "z"}, Inputs: plan.Fields{"content": "z"}})
	must(t, os.Mkdir(filepath.Join(folder, "data", "sky_object_z_content"), 0o755))
	_, err := Write(folder, m)
	wantError(t, err, "cannot write", "sky_object_z_content")
	if diff := cmp.Diff(before, filesIn(t, folder)); diff != "" {
		t.Error(diff)
	}
}

func TestWhatTheFolderDeclaresIsNotDeclaredAgain(t *testing.T) {
	const theirs = `
terraform {
  required_providers {
    sky = { source = "example/sky" }
  }
}
provider "sky" { region = var.region }
locals { network_id = "x" }
output "group_ids" { value = [] }
`
	const asJSON = `{"terraform": {"required_providers": {}}, "provider": {"sky": {"region": "${var.region}"}},
		"locals": {"network_id": "x"}, "output": {"group_ids": {"value": []}}}`
	shared := []string{"required_providers", "provider \"sky\" {\n  region", "  network_id ", `output "group_ids"`}
	for name, content := range map[string]string{
		"main.tf": theirs, "main.tofu": theirs, "main.tf.json": asJSON,
		"override.tf": theirs, "a_override.tf.json": asJSON, ".main.tf": theirs, "main.tf.old": theirs, "broken.tf": "resource {{", "broken.tf.json": "[",
	} {
		counts := slices.Contains([]string{"main.tf", "main.tofu", "main.tf.json"}, name)
		got := write(t, folderWith(t, map[string]string{name: content}), sample(), true)[FileName]
		for _, part := range shared {
			if strings.Contains(got, part) == counts {
				t.Errorf("beside %s, having %q is %t", name, part, counts)
			}
		}
		for _, part := range []string{`alias  = "files"`, `output "network_id"`, "  group_ids "} {
			if !strings.Contains(got, part) {
				t.Errorf("beside %s, %q is missing", name, part)
			}
		}
	}
	for content, want := range map[string]string{
		"\nprovider \"sky\" { region = \"west-1\" }": "main.tf:2: this provider has the region west-1, but the cluster needs it in north-1",
		`resource "sky_network" "a-example-com" {}`:  "main.tf declares sky_network.a-example-com",
	} {
		_, err := Write(folderWith(t, map[string]string{"main.tf": content}), sample())
		wantError(t, err, want)
	}
}
