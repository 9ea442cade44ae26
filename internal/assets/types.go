// Package assets chooses, downloads and verifies the software that nodes run.
//
// Within Slipway it may import spec and version.
package assets

// The components of a cluster.
const (
	Agent                 = "slipway-node"
	CloudController       = "slipway-cloud-controller"
	CNIPlugins            = "cni-plugins"
	Containerd            = "containerd"
	ContainerdStatic      = "containerd-static"
	Etcd                  = "etcd"
	KubeAPIServer         = "kube-apiserver"
	KubeControllerManager = "kube-controller-manager"
	KubeProxy             = "kube-proxy"
	KubeScheduler         = "kube-scheduler"
	Kubectl               = "kubectl"
	Kubelet               = "kubelet"
	Runc                  = "runc"

	// Images.
	CoreDNS = "coredns"
	Pause   = "pause"
)

// Asset is one file that a node needs: a program, an archive of programs in
// upstream's layout, or an image archive.
type Asset struct {
	Component string `json:"component"`
	Version   string `json:"version"`
	Arch      string `json:"arch"`
	SHA256    string `json:"sha256"`
	// Image is the name of the image in an OCI archive, and empty for other files.
	Image string `json:"image,omitempty"`
}

// Index is the file index.json at the top of a mirror.
type Index struct {
	Format int `json:"format"`
	// Custom marks builds other than upstream's. Only then do the index's hashes
	// override the pinned ones.
	Custom bool        `json:"custom,omitempty"`
	Files  []IndexFile `json:"files"`
}

// IndexFormat is the version of Index that this program writes and reads.
const IndexFormat = 1

// IndexFile is an asset and its path below the top of the mirror.
type IndexFile struct {
	Asset
	Path string `json:"path"`
}

// Selection is the exact software of a cluster. The state keeps it, so that a
// later run neither asks upstream again nor changes a version unasked.
type Selection struct {
	Assets []Asset `json:"assets"`
	// Images maps Pause and CoreDNS to the image that nodes run.
	Images map[string]string `json:"images"`
	// Custom says that hashes came from a custom mirror.
	Custom bool `json:"custom,omitempty"`
}

// Find returns the asset of a component for an architecture.
func (s Selection) Find(component, arch string) (Asset, bool) {
	for _, asset := range s.Assets {
		if asset.Component == component && asset.Arch == arch {
			return asset, true
		}
	}
	return Asset{}, false
}
