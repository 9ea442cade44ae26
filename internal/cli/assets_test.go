package cli

import (
	"context"
	"crypto/sha256"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/validate"
	"golang.org/x/crypto/bcrypt"

	"github.com/slipway/slipway/internal/assets"
	"github.com/slipway/slipway/internal/assets/image"
	"github.com/slipway/slipway/internal/pki"
	"github.com/slipway/slipway/internal/wait"
)

const pausePath, coreDNSPath = "pause:3.10.1", "coredns/coredns:v1.12.1"

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// copier is an operator with a mirror of programs, whose only way out is a proxy that leads to a stand-in for upstream's registries.
type copier struct {
	*testing.T
	home, upstream string
	env            []string
	localPath      bool
}

func newCopier(t *testing.T) copier {
	c := copier{T: t, home: t.TempDir()}
	images := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	door := httptest.NewServer(images)
	t.Cleanup(door.Close)
	c.upstream = door.Listener.Addr().String()
	proxy, authority := proxyTo(t, images, "registry.k8s.io", "index.docker.io")

	index := assets.Index{Format: assets.IndexFormat, Custom: true}
	for component := range strings.FieldsSeq("etcd kube-apiserver kube-controller-manager kube-scheduler kubectl containerd runc cni-plugins kubelet kube-proxy slipway-node") {
		for _, arch := range []string{"amd64", "arm64"} {
			asset, path := assets.Asset{Component: component, Version: "1.34.3", Arch: arch}, component+"-"+arch
			if component == assets.Agent {
				asset = assets.OwnAsset(component, arch)
			}
			asset.SHA256 = fmt.Sprintf("%x", sha256.Sum256([]byte(path)))
			c.write("source/"+path, path)
			index.Files = append(index.Files, assets.IndexFile{Asset: asset, Path: path})
		}
	}
	text, err := json.Marshal(index)
	must(t, err)
	c.env = []string{
		"HOME=" + c.home, "HTTPS_PROXY=" + proxy, "HTTP_PROXY=" + proxy, "SSL_CERT_FILE=" + c.write("authority.pem", authority),
		assets.MirrorVariable + "=" + filepath.Dir(c.write("source/index.json", string(text))),
	}
	return c
}

// proxyTo returns a proxy that ends every tunnel at the handler, and the authority of its certificate.
func proxyTo(t *testing.T, handler http.Handler, hosts ...string) (address, authority string) {
	keys, err := pki.NewKeys(time.Now())
	must(t, err)
	pair, err := keys.Issue(pki.Profile{CA: pki.KubernetesCA, CommonName: "upstream", DNSNames: hosts, Server: true}, time.Now(), time.Hour)
	must(t, err)
	certificate, err := tls.X509KeyPair([]byte(pair.Certificate), []byte(pair.Key))
	must(t, err)
	server := httptest.NewUnstartedServer(handler)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}}
	server.StartTLS()
	t.Cleanup(server.Close)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !slices.Contains(hosts, strings.TrimSuffix(r.Host, ":443")) {
			t.Errorf("a command asked for %s", r.Host)
			return
		}
		far, err := net.Dial("tcp", server.Listener.Addr().String())
		if err != nil {
			return
		}
		defer far.Close()
		if near, _, err := http.NewResponseController(w).Hijack(); err == nil {
			defer near.Close()
			fmt.Fprint(near, "HTTP/1.1 200 OK\r\n\r\n")
			go func() { _, _ = io.Copy(near, far) }()
			_, _ = io.Copy(far, near)
		}
	}))
	t.Cleanup(proxy.Close)
	return proxy.URL, keys.Bundle(pki.KubernetesCA)
}

func (c copier) write(path, content string) string {
	path = filepath.Join(c.home, path)
	must(c.T, os.MkdirAll(filepath.Dir(path), 0o700))
	must(c.T, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// publish puts an image upstream, and returns its digests by architecture.
func (c copier) publish(path string) map[string]string {
	digests, list := map[string]string{}, v1.ImageIndex(empty.Index)
	for _, arch := range []string{"amd64", "arm64"} {
		one, err := random.Image(1024, 2)
		must(c.T, err)
		config, _ := one.ConfigFile()
		config.OS, config.Architecture = "linux", arch
		one, err = mutate.ConfigFile(one, config)
		must(c.T, err)
		digest, _ := one.Digest()
		digests[arch] = digest.String()
		list = mutate.AppendManifests(list, mutate.IndexAddendum{Add: one, Descriptor: v1.Descriptor{Platform: config.Platform()}})
	}
	reference, err := name.ParseReference(c.upstream + "/" + path)
	must(c.T, err)
	must(c.T, remote.WriteIndex(reference, list))
	return digests
}

// copy runs get assets --copy on a cluster with these lines in its spec, and checks the exit status and the output.
func (c copier) copy(spec, flags string, status int, phrases ...string) string {
	c.Helper()
	command := exec.Command(filepath.Join(programs, "slipway"), strings.Fields("get assets -f - --copy "+flags)...)
	command.Dir, command.Env = c.home, c.env
	command.Stdin = strings.NewReader(`apiVersion: kops.k8s.io/v1alpha2
kind: Cluster
metadata: {name: demo}
spec: {kubernetesVersion: 1.34.3, localPath: {enabled: ` + fmt.Sprint(c.localPath) + `}, ` + spec + `}
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata: {name: control-plane}
spec: {role: ControlPlane, hosts: [{name: a, address: 127.0.0.1}]}`)
	output, _ := command.CombinedOutput()
	if got := command.ProcessState.ExitCode(); got != status {
		c.Fatalf("exit status %d:\n%s", got, output)
	}
	for _, phrase := range phrases {
		if !strings.Contains(string(output), phrase) {
			c.Errorf("%q is not in:\n%s", phrase, output)
		}
	}
	return string(output)
}

// stored returns the digest of the image in each of a mirror's archives, by component, version, name and architecture.
func (c copier) stored(folder string) map[string]string {
	var index assets.Index
	text, err := os.ReadFile(filepath.Join(c.home, folder, "index.json"))
	must(c.T, err)
	must(c.T, json.Unmarshal(text, &index))
	digests := map[string]string{}
	for _, file := range index.Files {
		if file.Image != "" {
			archive, err := image.Open(c.Context(), filepath.Join(c.home, folder, file.Path))
			must(c.T, err)
			one := archive.Images[0]
			digests[fmt.Sprint(file.Component, " ", file.Version, " ", one.Name, " ", one.Arch)] = one.Digest
			must(c.T, archive.Close())
		}
	}
	return digests
}

func TestCopyToAFolder(t *testing.T) {
	c := newCopier(t)
	const spec = "assets: {fileRepository: mirror}, hooks: [{name: h.service, execContainer: {image: registry.k8s.io/tool}}]"
	pause, tool := c.publish(pausePath), c.publish("tool:latest")
	c.copy(spec, "", 1, "it has 13 of the files and images", "image registry.k8s.io/"+coreDNSPath+" for amd64: ", "next: check the image's name")
	coreDNS := c.publish(coreDNSPath)
	c.copy(spec, "", 0, "1 copied, 13 there already")

	c.publish(pausePath) // A tag that has moved changes nothing for the clusters that use the mirror.
	c.copy(spec, "--arch amd64,arm64", 0, "14 copied, 14 there already")
	stored := c.stored("mirror")
	for key, want := range map[string]string{
		"pause 3.10.1 registry.k8s.io/" + pausePath + " amd64":     pause["amd64"],
		"coredns 1.12.1 registry.k8s.io/" + coreDNSPath + " arm64": coreDNS["arm64"],
		"image-tool 0-latest registry.k8s.io/tool:latest amd64":    tool["amd64"],
	} {
		if stored[key] != want {
			t.Errorf("%s is not %s in %v", key, want, stored)
		}
	}

	// The new mirror is whole: it fills another with no way out.
	c.env = append(c.env, assets.MirrorVariable+"=mirror", "SSL_CERT_FILE="+os.DevNull)
	c.copy(spec, "--to second -o json", 0, `"copied": 14`)
}

func TestCopyTakesTheImagesOfAddons(t *testing.T) {
	c := newCopier(t)
	c.localPath = true
	c.publish(pausePath)
	c.publish(coreDNSPath)
	provisioner, helper := c.publish(strings.TrimPrefix(assets.LocalPathImage, "docker.io/")), c.publish(strings.TrimPrefix(assets.BusyboxImage, "docker.io/"))
	users := c.publish("team/pause:9")
	pod := "{apiVersion: v1, kind: Pod, metadata: {name: p, namespace: default}, spec: {initContainers: [{name: c, image: 'team/pause:9'}]}}"
	c.copy(fmt.Sprintf("addons: [{content: %q}], assets: {containerProxy: proxy.test}", pod), "--to mirror", 0)
	components := map[string]string{}
	for key, digest := range c.stored("mirror") {
		components[digest] = strings.Fields(key)[0]
	}
	if got := fmt.Sprint(components[provisioner["amd64"]], " ", components[helper["amd64"]], " ", components[users["amd64"]]); got != "local-path-provisioner image-busybox image-pause" {
		t.Errorf("the components are %s", got)
	}
}

func TestCopyRefusesADamagedFile(t *testing.T) {
	c := newCopier(t)
	c.publish(pausePath)
	c.publish(coreDNSPath)
	c.write("source/runc-amd64", "damaged")
	c.copy("", "--to mirror", 1, "it has 12 of", "runc 1.34.3 for amd64", "checksum mismatch")
	if index, _ := os.ReadFile(filepath.Join(c.home, "mirror/index.json")); strings.Contains(string(index), "runc") || !strings.Contains(string(index), "kubelet") {
		t.Errorf("the index is %s", index)
	}
}

func TestCopyToARegistry(t *testing.T) {
	images := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user != "me" || password != "SECRET" {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		images.ServeHTTP(w, r)
	}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.Start()
	defer server.Close()
	newCopier(t).fillRegistry(server.Listener.Addr().String())
}

func TestCopyToDockersRegistry(t *testing.T) {
	if _, err := exec.LookPath("docker-registry"); err != nil {
		t.Skip("there is no docker-registry on PATH")
	}
	c := newCopier(t)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	host := listener.Addr().String()
	must(t, listener.Close())
	hash, err := bcrypt.GenerateFromPassword([]byte("SECRET"), bcrypt.MinCost)
	must(t, err)
	config := fmt.Sprintf("{version: 0.1, storage: {filesystem: {rootdirectory: %q}}, http: {addr: %q}, auth: {htpasswd: {realm: test, path: %q}}}",
		t.TempDir(), host, c.write("users", "me:"+string(hash)))
	server := exec.CommandContext(t.Context(), "docker-registry", "serve", c.write("registry.yaml", config))
	must(t, server.Start())
	t.Cleanup(func() { _ = server.Wait() }) // it is killed
	must(t, wait.Until(t.Context(), wait.Condition{What: "the registry", Limit: time.Minute, Check: func(context.Context) error {
		conn, err := net.Dial("tcp", host)
		if err == nil {
			conn.Close()
		}
		return err
	}}))
	c.fillRegistry(host)
}

// fillRegistry copies to a registry that has the user me, with the password SECRET.
func (c copier) fillRegistry(host string) {
	published := map[string]map[string]string{"pause:3.10.1": c.publish(pausePath), "coredns-coredns:v1.12.1": c.publish(coreDNSPath)}
	in := func(team string) string { return fmt.Sprintf("assets: {containerRegistry: %q}", host+"/"+team) }
	c.copy(in("a"), "", 1, "image registry.k8s.io/"+pausePath+" to "+host+"/a/"+pausePath, "docker login")
	c.write(".docker/config.json", fmt.Sprintf(`{"auths": {%q: {"username": "me", "password": "SECRET"}}}`, host))
	if output := c.copy(in("a"), "-v", 0, "only images are copied", "2 copied, 0 there"); strings.Contains(output, "SECRET") {
		c.Errorf("the password is in:\n%s", output)
	}
	c.copy(in("a"), "--arch arm64", 0, "2 copied, 0 there")
	c.copy(in("a"), "--arch amd64,arm64 --to files", 0, "22 copied, 2 there")
	if archives := c.stored("files"); len(archives) > 0 {
		c.Errorf("the folder has %v", archives)
	}

	// Behind an air gap, the archives that were carried in fill a registry.
	c.copy("", "--arch amd64,arm64 --to carried", 0)
	c.env = append(c.env, assets.MirrorVariable+"=carried", "SSL_CERT_FILE="+os.DevNull)
	c.copy(in("b"), "--arch amd64,arm64", 0, "2 copied, 0 there")

	for _, team := range []string{"a", "b"} {
		for path, digests := range published {
			for arch, want := range digests {
				reference, err := name.ParseReference(host + "/" + team + "/" + path)
				must(c.T, err)
				got, err := remote.Image(reference, remote.WithPlatform(v1.Platform{OS: "linux", Architecture: arch}), remote.WithAuth(&authn.Basic{Username: "me", Password: "SECRET"}))
				must(c.T, err)
				must(c.T, validate.Image(got))
				if digest, _ := got.Digest(); digest.String() != want {
					c.Errorf("%s for %s is %s, and not %s", reference, arch, digest, want)
				}
			}
		}
	}
}
