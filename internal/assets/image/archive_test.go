package image

import (
	"bytes"
	"compress/gzip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/validate"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func named(t *testing.T, text string) Name {
	t.Helper()
	n, err := ParseName(text)
	must(t, err)
	return n
}

func made(t *testing.T, text, arch string) Image {
	t.Helper()
	content, err := random.Image(4096, 2)
	must(t, err)
	config, err := content.ConfigFile()
	must(t, err)
	config.OS, config.Architecture = "linux", arch
	content, err = mutate.ConfigFile(content, config)
	must(t, err)
	image, err := newImage(named(t, text), content)
	must(t, err)
	return image
}

func packed(t *testing.T, images ...Image) []byte {
	t.Helper()
	var archive bytes.Buffer
	must(t, Write(&archive, images...))
	return archive.Bytes()
}

func open(t *testing.T, content []byte) (*Archive, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "image.tar")
	must(t, os.WriteFile(path, content, 0o600))
	archive, err := Open(t.Context(), path)
	if err == nil {
		t.Cleanup(func() { archive.Close() })
	}
	return archive, err
}

func TestNames(t *testing.T) {
	digest := "@sha256:" + strings.Repeat("a", 64)
	for text, want := range map[string]string{
		"app": "docker.io/library/app:latest", "team/app:1": "docker.io/team/app:1", "index.docker.io/app:1": "docker.io/library/app:1",
		"localhost/app:1": "localhost/app:1", "host:5000/a/b": "host:5000/a/b:latest", "r.test/app:1" + digest: "r.test/app" + digest,
	} {
		if got := named(t, text).String(); got != want {
			t.Errorf("%s is read as %s", text, got)
		}
	}
	for _, text := range []string{"", "App", "-app", "app:", "app:1 2", "https://r.test/app", "app@sha256:1"} {
		if n, err := ParseName(text); err == nil {
			t.Errorf("%q is read as %s", text, n)
		}
	}
}

func TestArchiveKeepsItsImages(t *testing.T) {
	plain := packed(t, made(t, "app:1", "amd64"), made(t, "app:1", "arm64"), made(t, "r.test/other:2", "amd64"))
	var zipped bytes.Buffer
	w := gzip.NewWriter(&zipped)
	_, err := w.Write(plain)
	must(t, err)
	must(t, w.Close())
	for _, content := range [][]byte{plain, zipped.Bytes()} {
		archive, err := open(t, content)
		must(t, err)
		if !bytes.Equal(packed(t, archive.Images...), plain) || !archive.Images[1].RunsOn("arm64") {
			t.Errorf("read as %v", archive.Images)
		}
	}
}

func TestDockersOlderForm(t *testing.T) {
	image := made(t, "app:1", "amd64")
	var saved bytes.Buffer
	must(t, tarball.Write(name.MustParseReference("app:1"), image.content, &saved))
	archive, err := open(t, saved.Bytes())
	must(t, err)
	got := archive.Images[0]
	must(t, validate.Image(got.content))
	id, _ := got.content.ConfigName()
	if want, _ := image.content.ConfigName(); id != want || got.Name != image.Name {
		t.Errorf("read as %s, with the ID %s", got.Name, id)
	}
}

func TestBadArchives(t *testing.T) {
	image := made(t, "app:1", "amd64")
	whole := packed(t, image)
	damaged := bytes.Clone(whole)
	damaged[2048] ^= 1 // in the first layer
	var unnamed bytes.Buffer
	must(t, tarball.Write(name.MustParseReference("app@sha256:0000000000000000000000000000000000000000000000000000000000000000"), image.content, &unnamed))
	for want, content := range map[string][]byte{
		"no whole tar archive": []byte("text"), "neither index.json nor manifest.json": nil, "unexpected EOF": whole[:3000],
		"docker.io/library/app:1: a part of the image is missing or damaged": damaged, "without a name": unnamed.Bytes(),
	} {
		if _, err := open(t, content); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
