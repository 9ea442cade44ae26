// Package image reads and writes archives of container images, and copies images from and
// to registries. It is apart from package assets so that the agent does not carry its libraries.
//
// Within Slipway it may import version.
package image

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
	"sync"
)

// Name is the name of an image, with what Docker assumes filled in.
type Name struct{ Registry, Path, Tag, Digest string }

var nameForm = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(?:([A-Za-z0-9][A-Za-z0-9-]*(?:(?:\.[A-Za-z0-9-]+)+(?::[0-9]+)?|:[0-9]+)|localhost)/)?` +
		`([a-z0-9][a-z0-9._-]*(?:/[a-z0-9][a-z0-9._-]*)*)(?::(\w[\w.-]{0,127}))?(?:@(sha256:[0-9a-f]{64}))?$`)
})

const dockerHub = "docker.io"

// ParseName reads a name as a pod's spec has it.
func ParseName(text string) (Name, error) {
	parts := nameForm().FindStringSubmatch(text)
	if parts == nil {
		return Name{}, fmt.Errorf("%q is not the name of an image", text)
	}
	n := Name{Registry: cmp.Or(parts[1], dockerHub), Path: parts[2], Tag: parts[3], Digest: parts[4]}
	if n.Registry == "index."+dockerHub {
		n.Registry = dockerHub
	}
	if n.Registry == dockerHub && !strings.Contains(n.Path, "/") {
		n.Path = "library/" + n.Path
	}
	if n.Tag == "" && n.Digest == "" {
		n.Tag = "latest"
	}
	return n, nil
}

// String returns the name under which containerd looks for the image. A digest displaces the tag.
func (n Name) String() string {
	if n.Digest != "" {
		return n.Registry + "/" + n.Path + "@" + n.Digest
	}
	return n.Registry + "/" + n.Path + ":" + n.Tag
}
