package assets

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"
)

func content(text string) func(io.Writer) error {
	return func(w io.Writer) error {
		_, err := io.WriteString(w, text)
		return err
	}
}

func openFolder(t *testing.T, top string) *Folder {
	t.Helper()
	f, err := OpenFolder(top)
	must(t, err)
	return f
}

func wantHas(t *testing.T, f *Folder, asset Asset, want bool) {
	t.Helper()
	if has, err := f.Has(asset); has != want || err != nil {
		t.Errorf("has %s: got %t, %v", describe(asset), has, err)
	}
}

func TestFilledFolderServesOldAndNewFiles(t *testing.T) {
	isolate(t)
	old, added := built(Runc, "1.0.0", "amd64"), built(Runc, "2.0.0", "amd64")
	top := writeMirror(t, false, old)
	f := openFolder(t, top)
	wantHas(t, f, old, true)
	wantHas(t, f, added, false)
	must(t, f.Add(added, content(describe(added))))
	must(t, f.Close())
	for _, asset := range []Asset{old, added} {
		_, err := newSource(t, top, nil).Fetch(t.Context(), asset)
		must(t, err)
	}
}

func TestFolderListsOnlyWholeFiles(t *testing.T) {
	top, asset := t.TempDir(), built(Runc, "1.0.0", "amd64")
	f := openFolder(t, top)
	wantError(t, f.Add(asset, content("other")), "checksum mismatch")
	wantError(t, f.Add(asset, func(w io.Writer) error { return errors.Join(content("half")(w), errors.New("cut off")) }), "cut off")
	must(t, f.Close())
	if left, _ := os.ReadDir(top); len(left) != 1 || left[0].Name() != ".lock" {
		t.Errorf("the folder has %v", left)
	}
}

func TestFolderAfterAKilledRun(t *testing.T) {
	top, asset := t.TempDir(), built(Runc, "1.0.0", "amd64")
	killed := openFolder(t, top)
	must(t, killed.Add(asset, content(describe(asset))))
	partial := filepath.Join(top, ".partial-1")
	write(t, partial, "half")
	_, err := OpenFolder(top)
	wantError(t, err, "another command is filling it")
	must(t, killed.lock.Close())

	f := openFolder(t, top)
	wantHas(t, f, asset, true)
	must(t, f.Close())
	if _, err := os.Stat(partial); err == nil {
		t.Error("the partial file is still there")
	}
	isolate(t)
	_, err = newSource(t, top, nil).Fetch(t.Context(), asset)
	must(t, err)
}

func TestFolderMendsDamageAndKeepsOtherBuilds(t *testing.T) {
	asset, agent := built(Runc, "1.0.0", "amd64"), built(Agent, "dev", "amd64")
	top := writeMirror(t, true, asset, agent)
	write(t, filepath.Join(top, "amd64/runc #1.0.0"), "damaged")
	f := openFolder(t, top)
	wantHas(t, f, asset, false)
	must(t, f.Add(asset, content(describe(asset))))
	wantHas(t, f, asset, true)

	asset.SHA256, agent.SHA256 = sum("rebuilt"), sum("rebuilt")
	if _, err := f.Has(asset); !errors.Is(err, ErrOtherBuild) {
		t.Errorf("another build of runc: %v", err)
	}
	wantHas(t, f, agent, false)
	must(t, f.Add(agent, content("rebuilt")))
	must(t, f.Close())
	f = openFolder(t, top)
	defer f.Close()
	if wantHas(t, f, agent, true); !f.index.Custom || len(f.index.Files) != 2 {
		t.Errorf("the index is %+v", f.index)
	}
}

func TestFolderKeepsAnIndexThatItCannotRead(t *testing.T) {
	top := t.TempDir()
	write(t, filepath.Join(top, indexName), `{"format": 2}`)
	_, err := OpenFolder(top)
	wantError(t, err, "cannot be added to", "upgrade Slipway")
}

func TestImageAssetsAreNoPrograms(t *testing.T) {
	for _, c := range [][4]string{
		{"coreos/etcd", "v3.6.1", "image-etcd", "3.6.1"},
		{"library/k8s_tool.2", "latest", "image-k-s-tool", "0-latest"},
		{"1", "", "image", "0"},
	} {
		if got := ImageAsset(ImageComponent(c[0]), "name", c[1], "amd64"); got.Component != c[2] || got.Version != c[3] {
			t.Errorf("%s:%s gives %+v", c[0], c[1], got)
		}
	}
}
