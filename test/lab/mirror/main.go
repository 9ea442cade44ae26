// Command mirror packs the lab's mirror of node software, in upstream's file
// layouts. hack/lib/mirror.sh gathers the programs and runs it:
//
//	mirror conda-forge|upstream OUT NAME=VERSION=FOLDER...
//
// OUT/mirror is the mirror, and OUT/tools has kubectl for the host, and conda-forge's
// kubeadm, also as kubeadm-VERSION for each version.
//
// Within Slipway it may import assets, spec and the lab's archive.
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/slipway/slipway/internal/assets"
	"github.com/slipway/slipway/internal/spec"
)

var kubernetesPrograms = []string{
	assets.KubeAPIServer, assets.KubeControllerManager, assets.KubeProxy, assets.KubeScheduler, assets.Kubectl, assets.Kubelet,
}

// source is a folder with one version of some programs.
type source struct {
	name, version, dir string
}

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "mirror:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	if len(args) < 3 || args[0] != "conda-forge" && args[0] != "upstream" {
		return errors.New("usage: mirror conda-forge|upstream OUT NAME=VERSION=FOLDER [more of those]")
	}
	m := &mirror{out: args[1], index: assets.Index{Format: assets.IndexFormat, Custom: args[0] != "upstream"}}
	for _, arg := range args[2:] {
		fields := strings.SplitN(arg, "=", 3)
		if len(fields) != 3 || fields[1] == "" {
			return fmt.Errorf("%q is not NAME=VERSION=FOLDER", arg)
		}
		if err := m.pack(source{name: fields[0], version: fields[1], dir: fields[2]}); err != nil {
			return fmt.Errorf("packing %s %s: %w", fields[0], fields[1], err)
		}
	}
	index, err := json.MarshalIndent(m.index, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(m.out, "mirror", "index.json"), append(index, '\n'), 0o644)
}

func (m *mirror) pack(s source) error {
	switch s.name {
	case "kubernetes":
		if !m.index.Custom {
			return m.addUpstream(s.version)
		}
		return m.addKubernetes(s)
	case assets.Runc:
		return m.addProgram(assets.Runc, s)
	case assets.Etcd:
		top := fmt.Sprintf("etcd-v%s-linux-%s", s.version, runtime.GOARCH)
		return m.addArchive(s, top+".tar.gz", top+"/", "etcd", "etcdctl", "etcdutl")
	case assets.Containerd:
		file := fmt.Sprintf("containerd-%s-linux-%s.tar.gz", s.version, runtime.GOARCH)
		return m.addArchive(s, file, "bin/", "containerd", "containerd-shim-runc-v2", "ctr")
	case assets.CNIPlugins:
		file := fmt.Sprintf("cni-plugins-linux-%s-v%s.tgz", runtime.GOARCH, s.version)
		return m.addArchive(s, file, "./", "bridge", "host-local", "loopback", "portmap")
	case assets.CoreDNS:
		return m.addCoreDNS(s)
	case "local-path":
		return m.addProgramImage(s, "local-path-provisioner")
	case "metrics-server":
		return m.addProgramImage(s, s.name)
	case assets.Calico:
		return m.addManifest(s)
	case "busybox":
		if err := m.addBusybox(s); err != nil || !m.index.Custom {
			return err
		}
		return m.addPause(s)
	}
	return errors.New("unknown name")
}

func (m *mirror) addKubernetes(s source) error {
	for _, program := range kubernetesPrograms {
		if err := m.addProgram(program, s); err != nil {
			return err
		}
	}
	if err := m.addTool("kubeadm-"+s.version, filepath.Join(s.dir, "kubeadm")); err != nil {
		return err
	}
	if s.version != spec.DefaultKubernetesVersion {
		return nil
	}
	return errors.Join(m.addTool("kubectl", filepath.Join(s.dir, "kubectl")), m.addTool("kubeadm", filepath.Join(s.dir, "kubeadm")))
}
