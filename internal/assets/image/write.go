package image

import (
	"archive/tar"
	"bytes"
	"encoding/json"
	"io"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// Write streams an OCI archive that containerd imports under the images' names. The same
// images give the same bytes. The index comes last, so a stream that is cut names nothing.
func Write(to io.Writer, images ...Image) error {
	w := writer{tar: tar.NewWriter(to), written: map[v1.Hash]bool{}}
	if err := w.document("oci-layout", []byte(`{"imageLayoutVersion":"1.0.0"}`)); err != nil {
		return err
	}
	index := v1.IndexManifest{SchemaVersion: 2, MediaType: types.OCIImageIndex}
	for _, image := range images {
		entry, err := w.image(image.content)
		if err != nil {
			return err
		}
		entry.Annotations = map[string]string{containerdName: image.Name.String(), ociName: image.Name.String()}
		index.Manifests = append(index.Manifests, entry)
	}
	data, err := json.Marshal(index)
	if err != nil {
		return err
	}
	if err := w.document("index.json", data); err != nil {
		return err
	}
	return w.tar.Close()
}

type writer struct {
	tar     *tar.Writer
	written map[v1.Hash]bool
}

func (w writer) image(image v1.Image) (entry v1.Descriptor, err error) {
	manifest, err := image.Manifest()
	if err != nil {
		return entry, err
	}
	for _, part := range manifest.Layers {
		if err := w.layer(image, part); err != nil {
			return entry, err
		}
	}
	for _, read := range []func() ([]byte, error){image.RawConfigFile, image.RawManifest} {
		data, err := read()
		if err != nil {
			return entry, err
		}
		digest, size, err := v1.SHA256(bytes.NewReader(data))
		if err == nil {
			err = w.blob(digest, size, bytes.NewReader(data))
		}
		if err != nil {
			return entry, err
		}
	}
	described, err := partial.Descriptor(image)
	if err != nil {
		return entry, err
	}
	return v1.Descriptor{MediaType: described.MediaType, Digest: described.Digest, Size: described.Size}, nil
}

func (w writer) layer(image v1.Image, part v1.Descriptor) error {
	if w.written[part.Digest] {
		return nil
	}
	layer, err := image.LayerByDigest(part.Digest)
	if err != nil {
		return err
	}
	// A registry's reader fails at its end if the hash is wrong.
	content, err := layer.Compressed()
	if err != nil {
		return err
	}
	defer content.Close()
	return w.blob(part.Digest, part.Size, content)
}

func (w writer) blob(digest v1.Hash, size int64, content io.Reader) error {
	if w.written[digest] {
		return nil
	}
	w.written[digest] = true
	return w.file("blobs/"+digest.Algorithm+"/"+digest.Hex, size, content)
}

func (w writer) document(name string, data []byte) error {
	return w.file(name, int64(len(data)), bytes.NewReader(data))
}

func (w writer) file(name string, size int64, content io.Reader) error {
	if err := w.tar.WriteHeader(&tar.Header{Typeflag: tar.TypeReg, Name: name, Size: size, Mode: 0o644}); err != nil {
		return err
	}
	_, err := io.Copy(w.tar, content)
	return err
}
