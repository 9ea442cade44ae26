//go:build linux

package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/slipway/slipway/internal/addons"
	"github.com/slipway/slipway/internal/assets"
	"github.com/slipway/slipway/internal/kubeapi"
	"github.com/slipway/slipway/internal/nodeconfig"
	"github.com/slipway/slipway/internal/remote"
	"github.com/slipway/slipway/internal/spec"
)

const (
	// serviceRange is kubeadm's default.
	serviceRange = "10.96.0.0/12"
	configPath   = "/root/kubeadm.yaml"
)

type values = map[string]any

// kubeadm is the baseline: a script that runs kubeadm over SSH, as fast as kubeadm allows.
type kubeadm struct {
	trial               *trial
	mirror              software
	images, etcdVersion string
	conns               map[host]*remote.Conn
	prepared            bool

	token, certificateKey string
	// initialised is closed once admin is set.
	initialised chan struct{}
	admin       rest.TLSClientConfig
}

// newKubeadm logs in to every host, so that no login is on the clock.
func newKubeadm(ctx context.Context, t *trial, images string) (*kubeadm, error) {
	mirror, err := readMirror()
	if err != nil {
		return nil, err
	}
	etcd, err := mirror.find(assets.Etcd, "")
	if err != nil {
		return nil, err
	}
	key, err := os.ReadFile(os.Getenv("LAB_SSH_KEY"))
	if err != nil {
		return nil, err
	}
	k := &kubeadm{
		trial: t, mirror: mirror, images: images, etcdVersion: etcd.Version, conns: map[host]*remote.Conn{},
		token: randomHex(3) + "." + randomHex(8), certificateKey: randomHex(32), initialised: make(chan struct{}),
	}
	dialer := remote.NewDialer(remote.Options{Dial: new(net.Dialer).DialContext, Key: string(key), HostKeys: remote.NewHostKeys(nil, nil)})
	for _, h := range t.hosts {
		if k.conns[h], err = dialer.Connect(ctx, spec.Host{Name: h.Name, Address: cmp.Or(h.login, h.Address)}); err != nil {
			return nil, err
		}
	}
	return k, nil
}

func randomHex(size int) string {
	random := make([]byte, size)
	rand.Read(random)
	return fmt.Sprintf("%x", random)
}

func (k *kubeadm) run(ctx context.Context, h host, input io.Reader, script string, args ...string) ([]byte, error) {
	output, err := k.conns[h].Run(ctx, input, append([]string{"sh", "-ec", script, "sh"}, args...)...)
	if err != nil {
		return nil, fmt.Errorf("on %s: %w\n%s", h.Name, err, output)
	}
	return output, nil
}

func (k *kubeadm) runTemplate(ctx context.Context, h host, name string, with values) error {
	script, err := render(name, with)
	if err == nil {
		_, err = k.run(ctx, h, nil, script)
	}
	return err
}

// kubeadm runs a version of kubeadm, with the configuration from a template.
func (k *kubeadm) kubeadm(ctx context.Context, h host, version, template string, args ...string) error {
	config, err := render(template, values{
		"Host": h, "Endpoint": k.trial.hosts[0].Address + ":6443", "Version": version, "EtcdVersion": k.etcdVersion,
		"Repository": imageRepository, "Token": k.token, "CertificateKey": k.certificateKey,
	})
	if err != nil {
		return err
	}
	if _, err := k.run(ctx, h, strings.NewReader(config), "cat >"+configPath); err != nil {
		return err
	}
	output, err := k.conns[h].Stream(ctx, slices.Concat([]string{programDir(version) + "/kubeadm"}, args, []string{"--config", configPath})...)
	if err != nil {
		return err
	}
	defer output.Close()
	defer context.AfterFunc(ctx, func() { output.Close() })()
	if err := k.trial.relay(h.Name+": ", output); err != nil {
		return fmt.Errorf("kubeadm %s on %s: %w", args[0], h.Name, cmp.Or(context.Cause(ctx), err))
	}
	k.trial.say("%s: kubeadm %s has returned", h.Name, args[0])
	return nil
}

func (k *kubeadm) install(ctx context.Context, version string) error {
	err := onEach(ctx, k.trial.hosts, func(ctx context.Context, h host) error {
		return k.runTemplate(ctx, h, "network.sh", values{"Host": h, "Hosts": k.trial.hosts})
	})
	if err != nil {
		return err
	}
	if err := k.initialise(ctx, version); err != nil {
		return err
	}
	join := func(ctx context.Context, h host) error { return k.join(ctx, h, version) }
	return together(ctx,
		func(ctx context.Context) error { return onEach(ctx, k.trial.workers(), join) },
		func(ctx context.Context) error {
			// etcd admits one learner at a time.
			for _, h := range k.trial.controlPlanes()[1:] {
				if err := join(ctx, h); err != nil {
					return err
				}
			}
			return nil
		})
}

func (k *kubeadm) initialise(ctx context.Context, version string) error {
	first, args := k.trial.hosts[0], []string{"init", "--skip-token-print", "--skip-certificate-key-print"}
	if len(k.trial.controlPlanes()) > 1 {
		args = append(args, "--upload-certs")
	}
	if err := k.kubeadm(ctx, first, version, "init.yaml", args...); err != nil {
		return err
	}
	kubeconfig, err := k.run(ctx, first, nil, "cat /etc/kubernetes/admin.conf")
	if err != nil {
		return err
	}
	config, err := clientcmd.RESTConfigFromKubeConfig(kubeconfig)
	if err != nil {
		return err
	}
	k.admin = config.TLSClientConfig
	close(k.initialised)
	dir := filepath.Join(k.trial.home, ".kube")
	return errors.Join(os.Mkdir(dir, 0o700), os.WriteFile(filepath.Join(dir, "config"), kubeconfig, 0o600))
}

// join discovers by file, which does not wait for the controller manager to sign cluster-info.
func (k *kubeadm) join(ctx context.Context, h host, version string) error {
	discovery := fmt.Sprintf(`{apiVersion: v1, kind: Config, clusters: [{name: "", cluster: {server: "https://%s:6443", certificate-authority-data: %q}}]}`,
		k.trial.hosts[0].Address, base64.StdEncoding.EncodeToString(k.admin.CAData))
	if _, err := k.run(ctx, h, strings.NewReader("---\n"+discovery), "cat >/root/discovery.conf"); err != nil {
		return err
	}
	return k.kubeadm(ctx, h, version, "join.yaml", "join")
}

func (k *kubeadm) credential(ctx context.Context) (rest.TLSClientConfig, error) {
	select {
	case <-k.initialised:
		return k.admin, nil
	case <-ctx.Done():
		return rest.TLSClientConfig{}, context.Cause(ctx)
	}
}

// addDNS applies Slipway's own add-ons, so that both tools' drains evict the same DNS pods.
func (k *kubeadm) addDNS(ctx context.Context) error {
	coreDNS, err := k.mirror.find(assets.CoreDNS, "")
	if err != nil {
		return err
	}
	config := spec.Config{Cluster: spec.Cluster{Spec: spec.ClusterSpec{ServiceClusterIPRange: serviceRange}}}
	config.SetDefaults()
	taints := map[string][]string{}
	for _, h := range k.trial.hosts {
		if taints[h.Name] = nil; h.ControlPlane {
			taints[h.Name] = []string{addons.ControlPlaneTaint}
		}
	}
	rendered, err := addons.Render(nodeconfig.Cluster{
		Spec: config.Cluster.Spec.WithoutDefaultAddons(), Software: assets.Selection{Images: map[string]string{assets.CoreDNS: coreDNS.Image}},
	}, taints)
	if err != nil {
		return err
	}
	client, err := connect(k.admin, k.trial.hosts[0])
	if err != nil {
		return err
	}
	for _, object := range rendered.Objects {
		path, err := kubeapi.ObjectPath(object)
		if err == nil {
			err = client.Apply(ctx, path, object)
		}
		if err != nil {
			return fmt.Errorf("adding DNS: %w", err)
		}
	}
	return nil
}
