package image

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// Archive is an OCI archive or one from `docker save`, which was read once and found whole.
type Archive struct {
	// Images has one image for each name and platform.
	Images []Image
	tar    *tarFile
}

var (
	errIncomplete = errors.New("a part of the image is missing or damaged")
	errUnnamed    = errors.New("it holds an image without a name, which no pod could ask for; save the image by its name and tag, and not by its ID")
)

// Open checks an archive. Its images can be read until it is closed.
func Open(ctx context.Context, path string) (*Archive, error) {
	file, err := openTar(ctx, path)
	if err != nil {
		return nil, err
	}
	a := &Archive{tar: file}
	// Newer versions of Docker write both forms.
	if index, found := file.byPath["index.json"]; found {
		err = a.readOCI(index)
	} else if list, found := file.byPath["manifest.json"]; found {
		err = a.readDocker(list)
	} else {
		err = errors.New("it has neither index.json nor manifest.json; make it with `docker save`, and not with `docker export`")
	}
	if err == nil && len(a.Images) == 0 {
		err = errors.New("it holds no named image; save an image by its name and tag")
	}
	if err != nil {
		a.Close()
		return nil, err
	}
	return a, nil
}

// Close frees the archive's file.
func (a *Archive) Close() error { return a.tar.file.Close() }

// add keeps, of the variants of an architecture, the one that asks the least of a processor.
func (a *Archive) add(image Image) {
	i := slices.IndexFunc(a.Images, func(other Image) bool {
		return other.Name.String() == image.Name.String() && other.Platform() == image.Platform()
	})
	if i < 0 {
		a.Images = append(a.Images, image)
	} else if image.variant < a.Images[i].variant {
		a.Images[i] = image
	}
}

// load returns the image of a manifest, all of whose parts must be in the archive.
func (a *Archive) load(name Name, mediaType types.MediaType, manifest []byte) (Image, error) {
	stored := storedImage{tar: a.tar, mediaType: mediaType, raw: manifest}
	if err := json.Unmarshal(manifest, &stored.manifest); err != nil {
		return Image{}, fmt.Errorf("reading its manifest: %w", err)
	}
	for _, part := range stored.parts() {
		if m, found := a.tar.byDigest[part.Digest]; !found || m.size != part.Size {
			return Image{}, fmt.Errorf("%w (%s)", errIncomplete, part.Digest)
		}
	}
	content, err := partial.CompressedToImage(stored)
	if err != nil {
		return Image{}, err
	}
	return newImage(name, content)
}

// storedImage shows go-containerregistry an image in an archive.
type storedImage struct {
	tar       *tarFile
	mediaType types.MediaType
	raw       []byte
	manifest  v1.Manifest
}

func (s storedImage) parts() []v1.Descriptor {
	return append([]v1.Descriptor{s.manifest.Config}, s.manifest.Layers...)
}

func (s storedImage) MediaType() (types.MediaType, error) { return s.mediaType, nil }
func (s storedImage) RawManifest() ([]byte, error)        { return s.raw, nil }

func (s storedImage) RawConfigFile() ([]byte, error) {
	return s.tar.document(s.tar.byDigest[s.manifest.Config.Digest])
}

func (s storedImage) LayerByDigest(digest v1.Hash) (partial.CompressedLayer, error) {
	for _, part := range s.parts() {
		if part.Digest == digest {
			return storedBlob{s.tar, part}, nil
		}
	}
	return nil, fmt.Errorf("the image has no layer %s", digest)
}

type storedBlob struct {
	tar        *tarFile
	descriptor v1.Descriptor
}

func (b storedBlob) Digest() (v1.Hash, error)            { return b.descriptor.Digest, nil }
func (b storedBlob) Size() (int64, error)                { return b.descriptor.Size, nil }
func (b storedBlob) MediaType() (types.MediaType, error) { return b.descriptor.MediaType, nil }

func (b storedBlob) Compressed() (io.ReadCloser, error) {
	return io.NopCloser(b.tar.open(b.tar.byDigest[b.descriptor.Digest])), nil
}
