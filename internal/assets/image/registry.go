package image

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/slipway/slipway/internal/version"
)

// stallLimit leaves a registry the time to store a large layer before it answers.
const stallLimit = 2 * time.Minute

// Client talks to registries, with the logins of Docker's config file.
type Client struct {
	// Plain holds the registries that may be reached without TLS, besides those on loopback.
	Plain []string
}

func (c Client) options(ctx context.Context, more ...remote.Option) []remote.Option {
	return append(more, remote.WithContext(ctx), remote.WithAuthFromKeychain(authn.DefaultKeychain), remote.WithUserAgent("slipway/"+version.String()),
		remote.WithTransport(tlsOnly{watchful{remote.DefaultTransport, stallLimit}, c.Plain}))
}

func (c Client) reference(n Name) (name.Reference, error) {
	if slices.Contains(c.Plain, n.Registry) {
		return name.ParseReference(n.String(), name.Insecure)
	}
	return name.ParseReference(n.String())
}

func (c Client) get(ctx context.Context, n Name, more ...remote.Option) (*remote.Descriptor, error) {
	reference, err := c.reference(n)
	if err != nil {
		return nil, err
	}
	return remote.Get(reference, c.options(ctx, more...)...)
}

// Pull finds an image in its registry.
func (c Client) Pull(ctx context.Context, n Name, arch string) (Image, error) {
	found, err := c.get(ctx, n, remote.WithPlatform(v1.Platform{OS: "linux", Architecture: arch}))
	if err != nil {
		return Image{}, err
	}
	content, err := found.Image()
	if err != nil {
		return Image{}, err
	}
	image, err := newImage(n, content)
	if err == nil && !image.RunsOn(arch) {
		err = fmt.Errorf("it is only for %s", image.Platform())
	}
	return image, err
}

// Push gives a tag these images, and keeps those that it has for other platforms, which other
// clusters may use. It reports whether anything was missing.
func (c Client) Push(ctx context.Context, target Name, images []Image) (changed bool, err error) {
	index, err := c.platformsAt(ctx, target)
	if err != nil {
		return false, err
	}
	listed, err := index.IndexManifest()
	if err != nil {
		return false, err
	}
	allDocker := !slices.ContainsFunc(listed.Manifests, func(d v1.Descriptor) bool { return d.MediaType != types.DockerManifestSchema2 })
	for _, image := range images {
		mediaType, err := image.content.MediaType()
		if err != nil {
			return false, err
		}
		allDocker = allDocker && mediaType == types.DockerManifestSchema2
		if slices.ContainsFunc(listed.Manifests, func(d v1.Descriptor) bool { return d.Digest.String() == image.Digest }) {
			continue
		}
		index = mutate.RemoveManifests(index, func(d v1.Descriptor) bool {
			return d.Platform != nil && d.Platform.OS == image.OS && d.Platform.Architecture == image.Arch
		})
		index, changed = mutate.AppendManifests(index, addendum(image)), true
	}
	if !changed {
		return false, nil
	}
	// Some registries refuse a list of another family than its entries.
	listType := types.OCIImageIndex
	if allDocker {
		listType = types.DockerManifestList
	}
	return true, c.push(ctx, target, mutate.IndexMediaType(index, listType))
}

func addendum(image Image) mutate.IndexAddendum {
	return mutate.IndexAddendum{Add: image.content, Descriptor: v1.Descriptor{
		Platform: &v1.Platform{OS: image.OS, Architecture: image.Arch, Variant: image.variant},
	}}
}

// platformsAt returns what a name stands for as a list, which is empty if the registry says that it has no such name.
func (c Client) platformsAt(ctx context.Context, n Name) (v1.ImageIndex, error) {
	found, err := c.get(ctx, n)
	switch {
	case status(err) == http.StatusNotFound:
		return empty.Index, nil
	case err != nil:
		return nil, err
	case found.MediaType.IsIndex():
		return found.ImageIndex()
	}
	content, err := found.Image()
	if err != nil {
		return nil, err
	}
	image, err := newImage(n, content)
	if err != nil {
		return nil, err
	}
	return mutate.AppendManifests(empty.Index, addendum(image)), nil
}

// CopyWhole copies an image that is named by its digest, which holds only with all its
// platforms. It reports whether the target lacked it.
func (c Client) CopyWhole(ctx context.Context, from, target Name) (changed bool, err error) {
	if _, err := c.get(ctx, target); status(err) != http.StatusNotFound {
		return false, err
	}
	found, err := c.get(ctx, from)
	if err != nil {
		return false, err
	}
	if target.Tag != "" {
		target.Digest = "" // Registries clear away what has no tag.
	}
	return true, c.push(ctx, target, found)
}

func (c Client) push(ctx context.Context, target Name, content remote.Taggable) error {
	reference, err := c.reference(target)
	if err != nil {
		return err
	}
	return remote.Push(reference, content, c.options(ctx)...)
}

func status(err error) int {
	if answer, ok := errors.AsType[*transport.Error](err); ok {
		return answer.StatusCode
	}
	return 0
}

// Advice returns the next step after a registry has failed, or "" if err is not from one.
func Advice(err error) string {
	switch code := status(err); {
	case code == http.StatusUnauthorized, code == http.StatusForbidden:
		return "log in to that registry with `docker login`, and check that the repository exists and that the login may use it"
	case code == http.StatusNotFound:
		return "check the image's name; some registries take a push only once the repository is made"
	case code == http.StatusTooManyRequests:
		return "wait for the registry's rate limit to pass, or raise it with `docker login`"
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return "name the registry's authority in SSL_CERT_FILE"
	case errors.Is(err, http.ErrSchemeMismatch):
		return "give the registry TLS, or list its http:// URL in spec.containerd.registryHosts"
	case code != 0, errors.As(err, new(*url.Error)):
		return "check that this computer reaches the registry, and HTTPS_PROXY"
	}
	return ""
}
