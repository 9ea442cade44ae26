package image

import (
	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// Image is one image for one platform. Its layers are read only when they are needed.
type Image struct {
	Name     Name
	OS, Arch string
	// Digest is that of its manifest.
	Digest string

	variant string
	content v1.Image
}

func newImage(name Name, content v1.Image) (Image, error) {
	config, err := content.ConfigFile()
	if err != nil {
		return Image{}, err
	}
	digest, err := content.Digest()
	return Image{Name: name, OS: config.OS, Arch: config.Architecture, Digest: digest.String(), variant: config.Variant, content: content}, err
}

// RunsOn reports whether the image is for a node of that architecture.
func (i Image) RunsOn(arch string) bool { return i.OS == "linux" && i.Arch == arch }

// Platform returns the image's system and architecture, as in linux/amd64.
func (i Image) Platform() string { return i.OS + "/" + i.Arch }
