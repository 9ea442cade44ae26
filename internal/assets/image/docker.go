package image

import (
	"encoding/json"
	"fmt"
	"path"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// savedImage is an entry of the manifest.json that `docker save` writes.
type savedImage struct {
	Config   string
	RepoTags []string
	Layers   []string
}

func (a *Archive) readDocker(list member) error {
	var images []savedImage
	if err := a.tar.decode(list, "manifest.json", &images); err != nil {
		return err
	}
	for _, saved := range images {
		if len(saved.RepoTags) == 0 {
			return errUnnamed
		}
		for _, tag := range saved.RepoTags {
			name, err := ParseName(tag)
			if err != nil {
				return err
			}
			image, err := a.loadSaved(name, saved)
			if err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
			a.add(image)
		}
	}
	return nil
}

// loadSaved makes the manifest that this form of archive lacks.
func (a *Archive) loadSaved(name Name, saved savedImage) (Image, error) {
	stored, found := a.tar.byPath[path.Clean(saved.Config)]
	if !found {
		return Image{}, fmt.Errorf("%w (%q)", errIncomplete, saved.Config)
	}
	var config v1.ConfigFile
	if err := a.tar.decode(stored, "config", &config); err != nil {
		return Image{}, err
	}
	if len(config.RootFS.DiffIDs) != len(saved.Layers) {
		return Image{}, fmt.Errorf("%w (its config counts other layers)", errIncomplete)
	}
	manifest := v1.Manifest{
		SchemaVersion: 2, MediaType: types.OCIManifestSchema1, Layers: []v1.Descriptor{},
		Config: v1.Descriptor{MediaType: types.OCIConfigJSON, Digest: stored.digest, Size: stored.size},
	}
	for i, file := range saved.Layers {
		m := a.tar.byPath[path.Clean(file)]
		layer := v1.Descriptor{MediaType: types.OCIUncompressedLayer, Digest: m.digest, Size: m.size}
		// The hash of a packed layer is known only unpacked, which containerd checks.
		switch {
		case a.tar.startsWith(m, gzipMagic):
			layer.MediaType = types.OCILayer
		case a.tar.startsWith(m, zstdMagic):
			layer.MediaType = types.OCILayerZStd
		case m.digest != config.RootFS.DiffIDs[i]:
			return Image{}, fmt.Errorf("%w (%q)", errIncomplete, file)
		}
		manifest.Layers = append(manifest.Layers, layer)
	}
	raw, err := json.Marshal(manifest)
	if err != nil {
		return Image{}, err
	}
	return a.load(name, manifest.MediaType, raw)
}
