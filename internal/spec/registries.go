package spec

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strings"
)

// Assets says where software comes from.
type Assets struct {
	// FileRepository is a mirror: a folder or URL with an index of hashes.
	FileRepository string `json:"fileRepository,omitempty"`
	// SendFromOperator keeps hosts from downloading their software, which they then get over SSH.
	SendFromOperator bool `json:"sendFromOperator,omitempty"`
	// ContainerRegistry and ContainerProxy are read through Relocate.
	ContainerRegistry string `json:"containerRegistry,omitempty"`
	ContainerProxy    string `json:"containerProxy,omitempty"`
}

// Relocate returns the name under which nodes pull one of the cluster's own images. It gives
// the names that kOps does, so that a registry which was filled for kOps has the same layout.
func (a Assets) Relocate(image string) string {
	place := strings.TrimSuffix(cmp.Or(a.ContainerRegistry, a.ContainerProxy), "/")
	if place == "" || strings.HasPrefix(image, place+"/") {
		return image
	}
	if a.ContainerRegistry != "" {
		return place + "/" + strings.ReplaceAll(strings.TrimPrefix(image, "registry.k8s.io/"), "/", "-")
	}
	if host, rest, ok := strings.Cut(image, "/"); ok && strings.ContainsAny(host, ".:") {
		image = rest
	}
	return place + "/" + image
}

// RegistryLogin is a user of a registry or a mirror. The password is kept with the cluster's keys, and never in the spec.
type RegistryLogin struct {
	// Registry is a host, with its port if it has one.
	Registry string `json:"registry"`
	Username string `json:"username"`
	// PasswordFile is on the machine where Slipway runs. Where it is absent, the stored password stands.
	PasswordFile string `json:"passwordFile,omitempty"`
	// Password comes from an inventory.
	Password string `json:"-"`
}

// Host returns the host that containerd calls for this registry.
func (l RegistryLogin) Host() string {
	if l.Registry == "docker.io" || l.Registry == "index.docker.io" {
		return "registry-1.docker.io"
	}
	return l.Registry
}

// Mirrors returns the URLs to try for each registry. A RegistryHost that mirrors nothing describes its own registry.
func (c Containerd) Mirrors() map[string][]string {
	mirrors, used := map[string][]string{}, []string{}
	for registry, urls := range c.RegistryMirrors {
		mirrors[registry], used = slices.Clone(urls), append(used, urls...)
	}
	for _, host := range c.RegistryHosts {
		if u, err := url.Parse(host.URL); err == nil && !slices.Contains(used, host.URL) {
			mirrors[u.Host] = append(mirrors[u.Host], host.URL)
		}
	}
	return mirrors
}

func (v *validator) registries() {
	s := v.Config.Cluster.Spec
	for key, place := range map[string]string{"containerRegistry": s.Assets.ContainerRegistry, "containerProxy": s.Assets.ContainerProxy} {
		if place != "" && !registryForm.MatchString(place) {
			v.failf("spec.assets."+key, "not a registry; write it without a scheme or a login, as in registry.example.com/mirror")
		}
	}
	if s.Assets.ContainerRegistry != "" && s.Assets.ContainerProxy != "" {
		v.failf("spec.assets.containerProxy", "containerRegistry is set too; keep one")
	}
	for i, login := range s.Containerd.RegistryLogins {
		path := fmt.Sprintf("spec.containerd.registryLogins[%d]", i)
		switch {
		case login.Registry == "*" || !mirroredForm.MatchString(login.Registry):
			v.failf(path+".registry", "not the host of a registry, such as registry.example.com:5000")
		case slices.IndexFunc(s.Containerd.RegistryLogins, func(l RegistryLogin) bool { return l.Host() == login.Host() }) < i:
			v.failf(path+".registry", "%s has a login already; keep one", login.Registry)
		}
		if login.Username == "" || strings.Contains(login.Username, ":") || checkLine(login.Username) != nil {
			v.failf(path+".username", "needs the user's name, on one line and without a colon")
		}
	}
}
