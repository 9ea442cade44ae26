// Command image packs the cloud controller as a container image, with no container engine.
//
//	image -out FOLDER [-registry REGISTRY] ARCH=PROGRAM...
//
// With a registry, it pushes one image for all architectures, and writes the manifests of deploy/ with that
// image's digest. Without one, it writes an archive for each architecture, under the name that those manifests have.
package main

import (
	"archive/tar"
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

const (
	program   = "slipway-cloud-controller"
	localName = "localhost/" + program + ":dev"
)

func main() {
	out, registry, tag := flag.String("out", "", "the folder for archives or manifests"), flag.String("registry", "", "where to push"), flag.String("tag", "dev", "the tag to push")
	flag.Parse()
	if err := run(*out, *registry, *tag, flag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, "image:", err)
		os.Exit(1)
	}
}

func run(out, registry, tag string, programs []string) error {
	if out == "" || len(programs) == 0 {
		return errors.New("usage: image -out FOLDER [-registry REGISTRY] ARCH=PROGRAM")
	}
	if err := os.MkdirAll(out, 0o755); err != nil {
		return err
	}
	index := mutate.IndexMediaType(empty.Index, types.DockerManifestList)
	for _, given := range programs {
		arch, path, _ := strings.Cut(given, "=")
		image, err := pack(arch, path)
		if err == nil && registry == "" {
			archive := filepath.Join(out, program+"-"+arch+".tar")
			fmt.Println(archive)
			err = tarball.WriteToFile(archive, name.MustParseReference(localName), image)
		}
		if err != nil {
			return err
		}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: arch}}})
	}
	if registry == "" {
		return nil
	}
	return push(index, strings.TrimRight(registry, "/")+"/"+program+":"+tag, out)
}

// pack gives the same image for the same program.
func pack(arch, path string) (v1.Image, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var files bytes.Buffer
	archive := tar.NewWriter(&files)
	if err := archive.WriteHeader(&tar.Header{Name: program, Mode: 0o755, Size: int64(len(content))}); err != nil {
		return nil, err
	}
	_, err = archive.Write(content)
	if err = errors.Join(err, archive.Close()); err != nil {
		return nil, err
	}
	layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(files.Bytes())), nil }, tarball.WithCompressedCaching)
	if err != nil {
		return nil, err
	}
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: arch, RootFS: v1.RootFS{Type: "layers"}, Config: v1.Config{User: "65532:65532", Entrypoint: []string{"/" + program}},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(image, layer)
}

func push(index v1.ImageIndex, target, out string) error {
	tag, err := name.NewTag(target)
	if err != nil {
		return fmt.Errorf("REGISTRY must be such as registry.example.com/team: %w", err)
	}
	if err := remote.WriteIndex(tag, index, remote.WithAuthFromKeychain(authn.DefaultKeychain)); err != nil {
		return fmt.Errorf("pushing %s, with the login in ~/.docker/config.json if there is one: %w", target, err)
	}
	digest, err := index.Digest()
	if err != nil {
		return err
	}
	manifests, err := filepath.Glob("deploy/*.yaml")
	for _, path := range manifests {
		content, readErr := os.ReadFile(path)
		copied := filepath.Join(out, filepath.Base(path))
		fmt.Println(copied)
		err = errors.Join(err, readErr, os.WriteFile(copied, bytes.ReplaceAll(content, []byte(localName), []byte(target+"@"+digest.String())), 0o644))
	}
	return err
}
