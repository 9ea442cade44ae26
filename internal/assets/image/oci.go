package image

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

const (
	containerdName = "io.containerd.image.name"
	// ociName is a whole name with Podman and Skopeo, and only a tag with other tools.
	ociName = "org.opencontainers.image.ref.name"
	// subject marks a signature or an attestation.
	subject = "io.containerd.manifest.subject"
)

func nameOf(entry v1.Descriptor) string {
	if name := entry.Annotations[containerdName]; name != "" {
		return name
	}
	if name := entry.Annotations[ociName]; strings.ContainsAny(name, "/:") {
		return name
	}
	return ""
}

func isAttestation(entry v1.Descriptor) bool {
	return entry.Annotations[subject] != "" || entry.Platform != nil && entry.Platform.OS == "unknown"
}

func (a *Archive) readOCI(top member) error {
	var index v1.IndexManifest
	if err := a.tar.decode(top, "index.json", &index); err != nil {
		return err
	}
	entries := slices.DeleteFunc(index.Manifests, isAttestation)
	for _, entry := range entries {
		if nameOf(entry) == "" {
			if slices.ContainsFunc(entries, func(other v1.Descriptor) bool { return other.Digest == entry.Digest && nameOf(other) != "" }) {
				continue
			}
			return errUnnamed
		}
		name, err := ParseName(nameOf(entry))
		if err != nil {
			return err
		}
		if err := a.readEntry(name, entry); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

func (a *Archive) readEntry(name Name, entry v1.Descriptor) error {
	m, found := a.tar.byDigest[entry.Digest]
	switch {
	case !found:
		return fmt.Errorf("%w (%s)", errIncomplete, entry.Digest)
	case entry.MediaType.IsIndex():
		return a.readPlatforms(name, m)
	case !entry.MediaType.IsImage():
		return fmt.Errorf("it is no image, but of the type %q", entry.MediaType)
	}
	manifest, err := a.tar.document(m)
	if err != nil {
		return err
	}
	image, err := a.load(name, entry.MediaType, manifest)
	if err == nil {
		a.add(image)
	}
	return err
}

// readPlatforms asks only for one whole image: tools list all platforms, and save those that they have pulled.
func (a *Archive) readPlatforms(name Name, list member) error {
	var index v1.IndexManifest
	if err := a.tar.decode(list, "list of platforms", &index); err != nil {
		return err
	}
	missing := errIncomplete
	for _, entry := range slices.DeleteFunc(index.Manifests, isAttestation) {
		if err := a.readEntry(name, entry); err == nil {
			missing = nil
		} else if !errors.Is(err, errIncomplete) {
			return err
		}
	}
	return missing
}
