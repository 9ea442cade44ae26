//go:build e2e && linux

package hosts

import (
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/slipway/slipway/internal/assets"
	"github.com/slipway/slipway/internal/pki"
	h "github.com/slipway/slipway/test/e2e/harness"
)

// The lab's builds cannot have the pinned hashes, so they are published under versions that have no pin.
const unpinned = `apiVersion: kops.k8s.io/v1alpha2
kind: Cluster
metadata: {name: demo}
spec:
  kubernetesVersion: 1.34.99
  containerd: {version: 2.3.99, runc: {version: 1.4.99}}
  etcdClusters: [{name: main, version: 3.6.99}]
  networking: {builtin: {cniVersion: 1.9.99}}
  ssh: {user: root, privateKeyFile: %q}
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata: {name: control-plane}
spec: {role: ControlPlane, hosts: [{name: cp, address: %s}]}
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata: {name: nodes}
spec: {role: Node, hosts: [{name: worker, address: %s}]}
`

func TestDownloadsFromUpstream(t *testing.T) {
	h.OnlyInFull(t)
	lab := h.Enter(t, 2)
	if lab == nil {
		return
	}
	authority := serveUpstream(t, lab.Gateway, os.Getenv("SLIPWAY_ASSETS"))
	t.Setenv("SLIPWAY_ASSETS", "")
	t.Setenv("SSL_CERT_FILE", h.WriteFile(t, "authority.pem", authority))
	for _, m := range lab.Machines {
		m.Write(t, "/etc/ssl/certs/ca-certificates.crt", authority)
	}
	manifest := fmt.Sprintf(unpinned, lab.Key, lab.Machines[0].Address, lab.Machines[1].Address)

	h.Step(t, "a file that is not the pinned one is refused", func(t *testing.T) {
		pinned := strings.Replace(manifest, "1.4.99", "1.4.3", 1)
		h.Start(t, pinned, "slipway", "apply", "-f", "-", "--yes").Wait().Fails(t, "runc", "sha256", "no host was changed")
	})
	h.Step(t, "published checksums lead to a cluster", func(t *testing.T) {
		result := h.Slipway(t, "apply", "-f", h.WriteFile(t, "cluster.yaml", manifest), "--yes")
		h.Lacks(t, result.OK(t), "custom mirror")
		h.Validate(t, "--probe")
		h.Contains(t, lab.Machines[1].Run(t, "/opt/slipway/bin/ctr images list -q"), "registry.k8s.io/pause:3.10.1")
	})
}

// serveUpstream answers for upstream's host names inside the lab, with the mirror's
// files at upstream's addresses. It returns the authority of its certificate.
func serveUpstream(t *testing.T, address, mirror string) (authority string) {
	index := h.MirrorIndex(t, mirror)
	mux := http.NewServeMux()
	images := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	mux.Handle("registry.k8s.io/v2/", images)
	for _, file := range index.Files {
		switch source := filepath.Join(mirror, file.Path); file.Component {
		case assets.Pause:
			publishImage(t, images, source, "pause:3.10.1")
		case assets.CoreDNS:
			publishImage(t, images, source, "coredns/coredns:v1.12.1")
		default:
			publishFile(mux, file, source)
		}
	}

	hostNames := []string{"dl.k8s.io", "github.com", "release-assets.githubusercontent.com", "registry.k8s.io"}
	keys, err := pki.NewKeys(time.Now())
	h.Must(t, err)
	pair, err := keys.Issue(pki.Profile{CA: pki.KubernetesCA, CommonName: "upstream", DNSNames: hostNames, Server: true}, time.Now(), time.Hour)
	h.Must(t, err)
	certificate, err := tls.X509KeyPair([]byte(pair.Certificate), []byte(pair.Key))
	h.Must(t, err)
	listener, err := net.Listen("tcp", address+":443")
	h.Must(t, err)
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: mux}, TLS: &tls.Config{Certificates: []tls.Certificate{certificate}}}
	server.StartTLS()
	t.Cleanup(server.Close)
	for _, hostName := range hostNames {
		h.Command(t, "name", hostName, address)
	}
	return keys.Bundle(pki.KubernetesCA)
}

func publishFile(mux *http.ServeMux, file assets.IndexFile, source string) {
	text := func(address, content string) {
		mux.HandleFunc(address, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, content) })
	}
	serve := func(address string) {
		mux.HandleFunc(address, func(w http.ResponseWriter, r *http.Request) { http.ServeFile(w, r, source) })
	}
	// GitHub redirects each download to another host.
	release := func(repository, version, fileName, checksums string) {
		folder, stored := "github.com/"+repository+"/releases/download/v"+version, "release-assets.githubusercontent.com/"+version+"/"+fileName
		mux.Handle(path.Join(folder, fileName), http.RedirectHandler("https://"+stored, http.StatusFound))
		serve(stored)
		text(path.Join(folder, strings.Replace(checksums, "*", fileName, 1)), file.SHA256+"  "+fileName+"\n")
	}
	switch arch := runtime.GOARCH; {
	case file.Component == assets.Etcd:
		release("etcd-io/etcd", "3.6.99", "etcd-v3.6.99-linux-"+arch+".tar.gz", "SHA256SUMS")
	case file.Component == assets.Containerd:
		release("containerd/containerd", "2.3.99", "containerd-2.3.99-linux-"+arch+".tar.gz", "*.sha256sum")
		release("containerd/containerd", "2.3.99", "containerd-static-2.3.99-linux-"+arch+".tar.gz", "*.sha256sum")
	case file.Component == assets.CNIPlugins:
		release("containernetworking/plugins", "1.9.99", "cni-plugins-linux-"+arch+"-v1.9.99.tgz", "*.sha256")
	case file.Component == assets.Runc:
		release("opencontainers/runc", "1.4.99", "runc."+arch, "runc.sha256sum")
		text("github.com/opencontainers/runc/releases/download/v1.4.3/runc."+arch, "not upstream's build")
	case file.Version == "1.34.3":
		address := "dl.k8s.io/release/v1.34.99/bin/linux/" + arch + "/" + file.Component
		serve(address)
		text(address+".sha256", file.SHA256)
	}
}

func publishImage(t *testing.T, images http.Handler, archive, repository string) {
	dir := t.TempDir()
	h.Run(t, "tar", "-C", dir, "-xf", archive).OK(t)
	index, err := layout.ImageIndexFromPath(dir)
	h.Must(t, err)
	manifest, err := index.IndexManifest()
	h.Must(t, err)
	image, err := index.Image(manifest.Manifests[0].Digest)
	h.Must(t, err)
	door := httptest.NewServer(images)
	defer door.Close()
	reference, err := name.ParseReference(door.Listener.Addr().String() + "/" + repository)
	h.Must(t, err)
	h.Must(t, remote.Write(reference, image))
}
