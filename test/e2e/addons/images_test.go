//go:build e2e && linux

package addons

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"golang.org/x/crypto/bcrypt"

	h "github.com/slipway/slipway/test/e2e/harness"
	"github.com/slipway/slipway/test/lab/archive"
)

func debianProgram(name string) string { return filepath.Join(os.Getenv("LAB_DEBIAN_PROGRAMS"), name) }

var libraryPath = regexp.MustCompile(`(?m)(/\S+) \(0x`)

// withLibraries returns files of this host at their places in an image, and the libraries that they need.
func withLibraries(t *testing.T, files map[string]string) (entries []archive.Entry) {
	t.Helper()
	var libraries []string
	for place, file := range files {
		entries = append(entries, archive.Program(strings.TrimPrefix(place, "/"), file))
		for _, match := range libraryPath.FindAllStringSubmatch(h.Run(t, "ldd", file).Stdout, -1) {
			libraries = append(libraries, match[1])
		}
	}
	for _, library := range slices.Compact(slices.Sorted(slices.Values(libraries))) {
		entries = append(entries, archive.Program(library[1:], library))
	}
	return entries
}

// registry is Debian's, with a login and a CA of its own.
type registry struct {
	host, ca  string
	transport http.RoundTripper
}

const registryUser, registryPassword = "nodes", `p@ss "w\ord" <100%> é`

func startRegistry(t *testing.T, address string) registry {
	t.Helper()
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.ParseIP(address)}, IsCA: true, BasicConstraintsValid: true}
	template.Subject.CommonName = "the lab's registry"
	encode := func(kind string, content []byte) string {
		return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: content}))
	}
	r := registry{host: address + ":5000", ca: encode("CERTIFICATE", must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)))}
	config := fmt.Sprintf("{version: 0.1, storage: {filesystem: {rootdirectory: %q}}, http: {addr: %q, tls: {certificate: %q, key: %q}}, auth: {htpasswd: {realm: lab, path: %q}}}",
		t.TempDir(), r.host, h.WriteFile(t, "registry.crt", r.ca), h.WriteFile(t, "registry.key", encode("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(key)))),
		h.WriteFile(t, "users", registryUser+":"+string(must(bcrypt.GenerateFromPassword([]byte(registryPassword), bcrypt.MinCost)))))
	h.Start(t, "", debianProgram("docker-registry"), "serve", h.WriteFile(t, "registry.yaml", config)).Await(t, "listening on")

	trusted := x509.NewCertPool()
	trusted.AppendCertsFromPEM([]byte(r.ca))
	r.transport = &http.Transport{TLSClientConfig: &tls.Config{RootCAs: trusted}}
	return r
}

func (r registry) push(t *testing.T, repository string, image v1.Image) {
	t.Helper()
	login := &authn.Basic{Username: registryUser, Password: registryPassword}
	h.Must(t, remote.Write(must(name.ParseReference(r.host+"/"+repository)), image, remote.WithAuth(login), remote.WithTransport(r.transport)))
}

// settings has nodes trust the registry, log in to it, and take it as the mirror of images.lab.invalid.
func (r registry) settings(t *testing.T) string {
	return fmt.Sprintf(`
  fileAssets: [{path: /etc/ssl/registry.pem, content: %q}]
  containerd:
    registryMirrors: {images.lab.invalid: ["https://%s"]}
    registryHosts: [{url: "https://%[2]s", caFile: /etc/ssl/registry.pem}]
    registryLogins: [{registry: %[2]q, username: %s, passwordFile: %q}]`, r.ca, r.host, registryUser, h.WriteFile(t, "password", registryPassword+"\n"))
}
