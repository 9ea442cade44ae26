package settings

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/slipway/slipway/internal/addons"
	"github.com/slipway/slipway/internal/assets"
	"github.com/slipway/slipway/internal/cloud/local"
	"github.com/slipway/slipway/internal/cloud/placement"
	"github.com/slipway/slipway/internal/machine"
	"github.com/slipway/slipway/internal/nodeconfig"
	"github.com/slipway/slipway/internal/pki"
	"github.com/slipway/slipway/internal/spec"
)

var calicoOutline = must(os.ReadFile("../../internal/addons/testdata/calico-outline.yaml"))

// outcome returns what would be done for a Config: each machine's config, the add-ons,
// a cloud's resources, and the values that the command line itself acts on, which the end-to-end suites follow further.
func outcome(t *testing.T, config spec.Config) (string, error) {
	config.SetDefaults()
	s := &config.Cluster.Spec
	s.KubernetesVersion = cmp.Or(s.KubernetesVersion, spec.DefaultKubernetesVersion)
	hosts := config.Hosts()
	if s.CloudProvider == spec.CloudLocal {
		hosts = must(local.New("0123456789abcdef", config, nil).Hosts())
	}
	done := []any{assets.NewSource(s.Assets.FileRepository, nil).String(), s.Assets.SendFromOperator, s.CertificateLifetime}
	if config.OnCloud() {
		describe := cloudOutcome
		if config.OnHetzner() {
			describe = hetznerOutcome
		}
		resources, err := describe(config)
		if err != nil {
			return "", err
		}
		done = append(done, resources)
		for _, place := range placement.Places(config, nil) {
			if place.Group.Spec.Role != spec.GroupBastion {
				hosts = append(hosts, place.Group.Complete(spec.Host{Name: place.Name}))
			}
		}
	}

	cluster := emptyCluster(config)
	taints := map[string][]string{}
	var needs []assets.Need
	for i, host := range hosts {
		address := cmp.Or(host.NodeAddress, fmt.Sprint("10.0.0.", i+1))
		m := machine.Machine{
			Name: host.Name, Roles: host.Roles, Traits: machine.Traits{Arch: "amd64", ResolvConf: "/etc/resolv.conf"},
			Address: netip.MustParseAddr(address), PeerAddress: netip.MustParseAddr(cmp.Or(host.AccessAddress, address)),
		}
		cluster.Machines, taints[host.Name] = append(cluster.Machines, m), host.Taints
		for _, component := range nodeconfig.Components(m) {
			needs = append(needs, assets.Need{Component: component, Arch: "amd64"})
		}
	}
	cluster.Software = must(assets.NewSource(mirror, nil).Resolve(t.Context(), *s, needs, assets.Selection{}))
	cluster.Addons = must(addons.Render(cluster, taints))

	for i, host := range hosts {
		cluster.Spec = config.SpecFor(host)
		update := config.RollingUpdateOf(host.Group)
		_, atOnce := update.Resolve(10)
		done = append(done, nodeconfig.For(cluster, cluster.Machines[i], host.Taints),
			host.Address, host.SSH, host.Group, host.NodeLabels, atOnce, update.Confirm, update.ConfirmAfter)
	}
	return string(must(json.Marshal(done))), nil
}

// emptyCluster has no machines and no software yet.
func emptyCluster(config spec.Config) nodeconfig.Cluster {
	cluster := nodeconfig.Cluster{Name: config.Name(), Spec: config.Cluster.Spec, Manifests: map[string][]byte{assets.Calico: calicoOutline}}
	cluster.Keys = pki.Keys{ServiceAccount: []string{""}, Authorities: map[string][]pki.KeyPair{pki.KubernetesCA: {{}}, pki.EtcdCA: {{}}, pki.FrontProxyCA: {{}}}}
	return cluster
}

// mirror lists the default versions and those of the examples, so that none is looked up elsewhere.
var mirror string

func TestMain(m *testing.M) {
	mirror = must(os.MkdirTemp("", "mirror"))
	defer os.RemoveAll(mirror)
	must(0, os.Unsetenv(assets.MirrorVariable))
	must(0, os.Setenv("SLIPWAY_LOCAL_DIR", mirror))

	index := assets.Index{Format: assets.IndexFormat, Custom: true}
	others := map[string]string{assets.Etcd: "3.6.1", assets.Containerd: "2.0.7", assets.Runc: "1.3.0", assets.CNIPlugins: "1.8.0"}
	for _, component := range nodeconfig.Components(machine.Machine{Roles: spec.GroupControlPlane.Roles()}) {
		for _, version := range []string{assets.DefaultVersion(component, spec.DefaultKubernetesVersion), cmp.Or(others[component], "1.33.4")} {
			asset := assets.Asset{Component: component, Version: version, Arch: "amd64", SHA256: strings.Repeat("0", 64)}
			index.Files = append(index.Files, assets.IndexFile{Asset: asset, Path: component})
		}
	}
	must(0, os.WriteFile(filepath.Join(mirror, "index.json"), must(json.Marshal(index)), 0o644))
	m.Run()
}
