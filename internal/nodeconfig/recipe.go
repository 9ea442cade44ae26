package nodeconfig

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"slices"

	"github.com/slipway/slipway/internal/assets"
	"github.com/slipway/slipway/internal/machine"
	"github.com/slipway/slipway/internal/nodeapi"
	"github.com/slipway/slipway/internal/pki"
	"github.com/slipway/slipway/internal/pull"
	"github.com/slipway/slipway/internal/spec"
)

// Recipe is what the config of a group's machines is made from, where they configure
// themselves. A new recipe means new machines, so it holds nothing that they do not use.
type Recipe struct {
	Format      int              `json:"format"`
	ClusterID   string           `json:"clusterID"`
	ClusterName string           `json:"clusterName"`
	Group       string           `json:"group"`
	Roles       []spec.Role      `json:"roles"`
	Spec        spec.ClusterSpec `json:"spec"`
	// Software is all that the machines fetch from pull.Software.
	Software assets.Selection `json:"software"`
	// CA is the bundle of the Kubernetes CA.
	CA string `json:"ca"`
	// Keys is the sha256 of the KeysObject, in pull.ControlPlane. A worker has none.
	Keys   string            `json:"keys,omitempty"`
	Labels map[string]string `json:"labels"`
	Taints []string          `json:"taints,omitempty"`
	// RegistryPasswords are those of the spec's logins, which every node needs.
	RegistryPasswords map[string]string `json:"registryPasswords,omitempty"`
}

// What marks the role of a Node.
const (
	ControlPlaneLabel = nodeapi.ControlPlaneLabel
	WorkerLabel       = "node-role.kubernetes.io/node"
)

// GroupComponents returns the software that a group's machines need, besides the agent and images.
// A recipe also takes assets.ContainerdStatic if the cluster has it, for images with an old glibc.
func GroupComponents(group spec.InstanceGroup) []string {
	return Components(machine.Machine{Roles: group.Spec.Role.Roles()})
}

// NewRecipe returns the recipe of a group of nodes. Of the cluster it reads ID, Name,
// Software, Keys and the version of Kubernetes.
func NewRecipe(cluster Cluster, config spec.Config, group spec.InstanceGroup, arch string) Recipe {
	host := group.Complete(spec.Host{})
	r := Recipe{
		Format: pull.Format, ClusterID: cluster.ID, ClusterName: cluster.Name, Group: host.Group, Roles: host.Roles,
		CA: cluster.Keys.Bundle(pki.KubernetesCA), Labels: map[string]string{}, Taints: host.Taints, RegistryPasswords: cluster.Keys.RegistryPasswords,
		Software: assets.Selection{Images: map[string]string{assets.Pause: cluster.Software.Images[assets.Pause]}},
	}
	r.Spec = nodeSettings(config.SpecFor(host), r.IsControlPlane())
	r.Spec.KubernetesVersion = cluster.Spec.KubernetesVersion
	if r.IsControlPlane() {
		r.Keys, r.Labels[ControlPlaneLabel] = Hash(KeysObject(cluster.Keys)), ""
		if taint := ControlPlaneLabel + ":NoSchedule"; !slices.Contains(r.Taints, taint) {
			r.Taints = slices.Insert(r.Taints, 0, taint)
		}
	} else {
		r.Labels[WorkerLabel] = ""
	}
	maps.Copy(r.Labels, host.NodeLabels)

	needed := append(GroupComponents(group), assets.ContainerdStatic, assets.Agent)
	for _, asset := range cluster.Software.Assets {
		if asset.Arch == arch && (loadsImage(config.Cluster.Spec, asset) || slices.Contains(needed, asset.Component)) {
			r.Software.Assets = append(r.Software.Assets, asset)
		}
	}
	slices.SortFunc(r.Software.Assets, func(a, b assets.Asset) int {
		return slices.Compare([]string{a.Component, a.SHA256}, []string{b.Component, b.SHA256})
	})
	r.Software.Assets = slices.Compact(r.Software.Assets)
	return r
}

// nodeSettings keeps what For reads. Versions are left out, since the software says them.
func nodeSettings(s spec.ClusterSpec, controlPlane bool) spec.ClusterSpec {
	kept := spec.ClusterSpec{
		CloudProvider: s.CloudProvider, PodCIDR: s.PodCIDR, ServiceClusterIPRange: s.ServiceClusterIPRange, ClusterDNSDomain: s.ClusterDNSDomain,
		EgressProxy: s.EgressProxy, Kubelet: s.Kubelet, KubeProxy: s.KubeProxy, Containerd: s.Containerd,
		SysctlParameters: s.SysctlParameters, FileAssets: s.FileAssets, Hooks: s.Hooks,
		KubeDNS: spec.KubeDNS{UpstreamNameservers: s.KubeDNS.UpstreamNameservers},
	}
	kept.Containerd.Version, kept.Containerd.Runc, kept.Containerd.RegistryLogins = "", spec.Runc{}, nil
	for _, login := range s.Containerd.RegistryLogins {
		kept.Containerd.RegistryLogins = append(kept.Containerd.RegistryLogins, spec.RegistryLogin{Registry: login.Registry, Username: login.Username})
	}
	kept.Assets.ContainerRegistry, kept.Assets.ContainerProxy = s.Assets.ContainerRegistry, s.Assets.ContainerProxy
	if !s.Monitoring.On() {
		kept.Monitoring = s.Monitoring
	}
	if cache := s.KubeDNS.NodeLocalDNS; cache.Enabled {
		kept.KubeDNS.NodeLocalDNS = spec.NodeLocalDNS{Enabled: true, LocalIP: cache.Address()}
	}
	if calico := s.Networking.Calico; calico != nil {
		kept.Networking.Calico = &spec.Calico{EncapsulationMode: "none", WireguardEnabled: calico.WireguardEnabled}
		kept.Networking.Calico.VXLANMode, kept.Networking.Calico.IPIPMode = calico.Encapsulation()
	} else if cilium := s.Networking.Cilium; cilium != nil {
		kept.Networking.Cilium = &spec.Cilium{Tunnel: cilium.Tunnel, EnableEncryption: cilium.EnableEncryption}
	} else if s.Networking.KubeRouter != nil {
		kept.Networking.KubeRouter = &spec.KubeRouter{}
	} else if kept.Networking.CNI = s.Networking.CNI; kept.Networking.CNI == nil {
		kept.Networking.Builtin = &spec.BuiltinNetworking{}
	}
	if controlPlane {
		kept.KubeAPIServer, kept.KubeControllerManager, kept.KubeScheduler = s.KubeAPIServer, s.KubeControllerManager, s.KubeScheduler
		kept.AdditionalSANs = slices.Compact(slices.Sorted(slices.Values(s.CertificateNames())))
		kept.Backups, kept.CertificateLifetime = s.BackupPolicy(), s.CertificateLifetime
	}
	return kept
}

// IsControlPlane reports whether the machines run the control plane and etcd.
func (r Recipe) IsControlPlane() bool { return slices.Contains(r.Roles, spec.RoleControlPlane) }

// JSON returns the recipe as it is stored. Equal recipes give equal bytes.
func (r Recipe) JSON() []byte { return []byte(toJSON(r)) }

// Boot returns what user data tells the group's machines. It says where the recipe belongs.
func (r Recipe) Boot(folder pull.Folder) pull.Boot {
	boot := pull.Boot{Format: pull.Format, ClusterID: r.ClusterID, Folder: folder, Area: pull.Workers, Recipe: Hash(r.JSON()), CA: Hash([]byte(r.CA))}
	if r.IsControlPlane() {
		boot.Area = pull.ControlPlane
	}
	for _, asset := range r.Software.Assets {
		if asset.Component == assets.Agent {
			boot.Agent = asset.SHA256
		}
	}
	// A proxy's password is a secret, so with one, the machines call the cloud directly.
	if proxy, err := url.Parse(secureProxy(r.Spec.EgressProxy)); err == nil && proxy.Host != "" && proxy.User == nil {
		boot.Proxy, boot.NoProxy = proxy.String(), spec.SplitList(r.Spec.EgressProxy.Excludes)
	}
	return boot
}

// Hash returns the name of an immutable object.
func Hash(content []byte) string {
	sum := sha256.Sum256(content)
	return hex.EncodeToString(sum[:])
}

type storedKeys struct {
	Format int      `json:"format"`
	Keys   pki.Keys `json:"keys"`
}

// KeysObject returns the secrets that the control plane needs, as they are stored for it.
func KeysObject(keys pki.Keys) []byte {
	return []byte(toJSON(storedKeys{pull.Format, pki.Keys{
		Authorities: keys.Authorities, ServiceAccount: keys.ServiceAccount, Encryption: keys.Encryption, BackupStore: keys.BackupStore,
	}}))
}

// ParseKeys reads a KeysObject.
func ParseKeys(content []byte) (pki.Keys, error) {
	var stored storedKeys
	err := parseStored("keys", content, &stored, &stored.Format)
	return stored.Keys, err
}

// ParseRecipe reads what Recipe.JSON wrote.
func ParseRecipe(content []byte) (r Recipe, err error) {
	err = parseStored("recipe", content, &r, &r.Format)
	return r, err
}

func parseStored(what string, content []byte, into any, format *int) error {
	err := json.Unmarshal(content, into)
	if *format > pull.Format {
		return fmt.Errorf("the %s object has format %d, and this agent knows up to %d", what, *format, pull.Format)
	}
	if err != nil {
		return fmt.Errorf("the %s object is damaged: %w", what, err)
	}
	return nil
}
