package main

import (
	"archive/tar"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestTheManifestsNameWhatWasPushed(t *testing.T) {
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	out := t.TempDir()
	t.Setenv("HOME", out)
	t.Chdir("../..")
	var programs []string
	for _, arch := range []string{"amd64", "arm64"} {
		must(0, os.WriteFile(filepath.Join(out, arch), []byte("for "+arch), 0o600))
		programs = append(programs, arch+"="+filepath.Join(out, arch))
	}
	must(0, run(out, strings.TrimPrefix(server.URL, "http://")+"/team/", "v1", programs))
	for manifest, arch := range map[string]string{"openstack.yaml": "amd64", "hetzner.yaml": "arm64"} {
		named := regexp.MustCompile(`image: (\S+/team/slipway-cloud-controller:v1@sha256:\S+)`).FindSubmatch(must(os.ReadFile(filepath.Join(out, manifest))))[1]
		image := must(remote.Image(must(name.ParseReference(string(named))), remote.WithPlatform(v1.Platform{OS: "linux", Architecture: arch})))
		files := tar.NewReader(mutate.Extract(image))
		if file, content := must(files.Next()), must(io.ReadAll(files)); "/"+file.Name != must(image.ConfigFile()).Config.Entrypoint[0] || string(content) != "for "+arch {
			t.Errorf("the image for %s has %s with %q", arch, file.Name, content)
		}
	}
}
