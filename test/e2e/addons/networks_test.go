//go:build e2e && linux

package addons

import (
	"archive/tar"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/layout"

	"github.com/slipway/slipway/internal/assets"
	h "github.com/slipway/slipway/test/e2e/harness"
	"github.com/slipway/slipway/test/lab/archive"
)

// The lab has no image of either, so the command must end by itself, and say which it lacks.
func TestNetworksWithoutTheirImages(t *testing.T) {
	h.OnlyInFull(t)
	lab := h.Enter(t, 1)
	if lab == nil {
		return
	}
	for network, image := range map[string]string{"calico": "quay.io/calico/cni:v3.", "cilium": "quay.io/cilium/cilium:v1."} {
		if network == "calico" && mirrored(t, assets.Calico, "") == "" {
			t.Log("measured: not Calico, whose manifest the lab's mirror lacks")
			continue
		}
		h.Step(t, network, func(t *testing.T) {
			apply(t, lab, "\n  networking: {"+network+": {}}", "--timeout", "70s").Fails(t, "host m1: pod kube-system/"+network, image)
			h.Slipway(t, "validate", "cluster", "--name", "demo").Fails(t, "host m1: pod kube-system/"+network, image)
			h.Slipway(t, "delete", "cluster", "--name", "demo", "--yes").OK(t)
		})
	}
}

// kubeRouterImage has the program, and this host's shell and tools for packets.
func kubeRouterImage(t *testing.T) v1.Image {
	files := map[string]string{"/bin/kube-router": os.Getenv("LAB_KUBE_ROUTER")}
	for _, program := range []string{"sh", "cp", "mv", "ip", "ipset", "xtables-nft-multi"} {
		files["/bin/"+program] = must(exec.LookPath(program))
	}
	for _, extension := range must(filepath.Glob("/usr/lib/*/xtables/*.so")) {
		files[extension] = extension
	}
	files["/etc/iproute2/rt_tables"], files["/etc/protocols"] = h.WriteFile(t, "tables", ""), "/etc/protocols"
	entries := withLibraries(t, files)
	for _, name := range []string{"iptables", "iptables-save", "iptables-restore", "ip6tables", "ip6tables-save", "ip6tables-restore"} {
		entries = append(entries, archive.Entry{Header: tar.Header{Typeflag: tar.TypeSymlink, Name: "bin/" + name, Linkname: "xtables-nft-multi"}})
	}
	return must(archive.Image(v1.Config{Entrypoint: []string{"/bin/kube-router"}, Env: []string{"PATH=/bin"}}, nil, entries...))
}

// withoutImages returns the lab's mirror without some image archives, which it pushes to the registry under these names.
func withoutImages(t *testing.T, r registry, names map[string]string) string {
	top, folder := os.Getenv(assets.MirrorVariable), t.TempDir()
	index := h.MirrorIndex(t, top)
	index.Files = slices.DeleteFunc(index.Files, func(file assets.IndexFile) bool {
		if name, moved := names[file.Component]; moved {
			unpacked := t.TempDir()
			h.Run(t, "tar", "-xf", filepath.Join(top, file.Path), "-C", unpacked).OK(t)
			images := must(layout.ImageIndexFromPath(unpacked))
			r.push(t, name, must(images.Image(must(images.IndexManifest()).Manifests[0].Digest)))
			return true
		}
		return false
	})
	for _, entry := range must(os.ReadDir(top)) {
		if entry.IsDir() {
			h.Must(t, os.Symlink(filepath.Join(top, entry.Name()), filepath.Join(folder, entry.Name())))
		}
	}
	h.Must(t, os.WriteFile(filepath.Join(folder, "index.json"), must(json.Marshal(index)), 0o600))
	return folder
}

// The lab's kernel has no IP in IP, so its nodes, which share a subnet, route to each other.
func TestKubeRouterFromAPrivateRegistry(t *testing.T) {
	h.OnlyInFull(t)
	lab := h.Enter(t, 3)
	if lab == nil {
		return
	}
	private := startRegistry(t, lab.Gateway)
	private.push(t, "k8s/docker.io-cloudnativelabs-kube-router:"+assets.KubeRouterImage[len("docker.io/cloudnativelabs/kube-router:"):], kubeRouterImage(t))
	t.Setenv(assets.MirrorVariable, withoutImages(t, private, map[string]string{
		assets.Pause: "k8s/pause:" + assets.DefaultVersion(assets.Pause, "1.34"), assets.CoreDNS: "k8s/coredns-coredns:v" + assets.DefaultVersion(assets.CoreDNS, "1.34"),
	}))
	h.Step(t, "apply", func(t *testing.T) {
		apply(t, lab, fmt.Sprintf(`
  kubernetesVersion: 1.34.3
  networking: {kuberouter: {overlay: subnet}}
  assets: {containerRegistry: %s/k8s}
  fileAssets: [{path: /etc/ssl/registry.pem, content: %q}]
  containerd:
    registryHosts: [{url: "https://%[1]s", caFile: /etc/ssl/registry.pem}]
    registryLogins: [{registry: %[1]q, username: %[3]s, passwordFile: %q}]`, private.host, private.ca, registryUser, h.WriteFile(t, "password", registryPassword))).OK(t)
	})
	pods := lab.ProveWorkloads(t, lab.Machines[1:]...)
	h.Create(t, "apiVersion: networking.k8s.io/v1\nkind: NetworkPolicy\nmetadata: {name: closed}\nspec: {podSelector: {}, policyTypes: [Ingress]}")
	h.Eventually(t, "the policy is enforced", func() error {
		if answer := pods[0].Fetch(t, "http://"+pods[1].Address+":8080"); answer.Status == 0 {
			return fmt.Errorf("%s answers", answer.Stdout)
		}
		return nil
	})
	h.Lacks(t, h.Validate(t, "--probe"), "NetworkPolicy")
	h.Slipway(t, "delete", "cluster", "--name", "demo", "--yes").OK(t)
	h.Lacks(t, lab.Machines[1].Run(t, "ip link; ip route; iptables-save; ls -R /etc/cni 2>&1 || true"), "kube", "KUBE", "100.96.", "node port")
}
