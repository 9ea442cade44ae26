package spec

import (
	"cmp"
	"path"
	"strings"
)

// MetricsServer is the add-on behind `kubectl top` and the autoscaling of pods.
type MetricsServer struct {
	Enabled bool   `json:"enabled,omitempty"`
	Image   string `json:"image,omitempty"`
}

// LocalPath is the add-on that makes volumes of folders on the nodes' own disks.
type LocalPath struct {
	// Enabled is read through ClusterSpec.HasLocalPath.
	Enabled *bool `json:"enabled,omitempty"`
	// Path is read through Folder.
	Path HostPath `json:"path,omitempty"`
	// StorageClass is read through Class.
	StorageClass string `json:"storageClass,omitempty"`
	// DefaultClass is true unless it is set, or a cloud's driver has the default class.
	DefaultClass  *bool  `json:"defaultClass,omitempty"`
	ReclaimPolicy string `json:"reclaimPolicy,omitempty" oneOf:"Delete Retain"`
}

// Folder returns where a node keeps its volumes.
func (l LocalPath) Folder() string {
	return path.Clean(cmp.Or(string(l.Path), "/opt/local-path-provisioner"))
}

// Class returns the name of the StorageClass.
func (l LocalPath) Class() string { return cmp.Or(l.StorageClass, "local-path") }

// Monitoring says whether the services' metrics are open to the cluster, and published as Services.
type Monitoring struct {
	// Enabled is read through On.
	Enabled *bool `json:"enabled,omitempty"`
}

// On is true unless the spec says otherwise.
func (m Monitoring) On() bool { return unlessOff(m.Enabled) }

// HasLocalPath reports whether the cluster has that add-on, which is the default where no cloud has volumes.
func (s ClusterSpec) HasLocalPath() bool {
	return *cmp.Or(s.LocalPath.Enabled, new(s.CloudProvider == CloudMetal || s.CloudProvider == CloudLocal))
}

// HasVolumeDriver reports whether the cluster has its cloud's CSI driver.
func (s ClusterSpec) HasVolumeDriver() bool {
	switch c := s.CloudConfig; s.CloudProvider {
	case CloudAWS:
		return unlessOff(c.AWSEBSCSIDriver.Enabled)
	case CloudOpenStack:
		return unlessOff(c.OpenStack.BlockStorage.CSIDriver)
	case CloudHetzner:
		return unlessOff(c.Hetzner.CSIDriver)
	}
	return false
}

// HasCloudClass reports whether that driver comes with a default StorageClass.
func (s ClusterSpec) HasCloudClass() bool {
	declined := s.CloudProvider == CloudOpenStack && !unlessOff(s.CloudConfig.OpenStack.BlockStorage.CreateStorageClass)
	return s.HasVolumeDriver() && unlessOff(s.CloudConfig.ManageStorageClasses) && !declined
}

// WithoutDefaultAddons switches off the volumes and the monitoring that the spec does not ask for.
func (s ClusterSpec) WithoutDefaultAddons() ClusterSpec {
	volumes := &s.LocalPath.Enabled
	switch s.CloudProvider {
	case CloudOpenStack:
		volumes = &s.CloudConfig.OpenStack.BlockStorage.CSIDriver
	case CloudHetzner:
		volumes = &s.CloudConfig.Hetzner.CSIDriver
	}
	for _, enabled := range []**bool{volumes, &s.Monitoring.Enabled} {
		*enabled = cmp.Or(*enabled, new(false))
	}
	return s
}

// ownFolders are emptied when a host leaves its cluster.
var ownFolders = []string{"/var/lib/kubelet", "/var/lib/slipway", "/var/lib/containerd", "/var/lib/etcd", "/opt/slipway", "/etc/slipway", "/run"}

func (v *validator) addons() {
	s := v.Config.Cluster.Spec
	v.optional("spec.metricsServer.image", s.MetricsServer.Image, checkImageName)
	v.optional(openStackPath+".blockStorage.csiPluginImage", s.CloudConfig.OpenStack.BlockStorage.CSIPluginImage, checkImageName)
	v.optional(openStackPath+".blockStorage.clusterName", s.CloudConfig.OpenStack.BlockStorage.ClusterName, checkSubdomain)
	v.optional("spec.localPath.storageClass", s.LocalPath.StorageClass, checkSubdomain)
	folder := s.LocalPath.Folder()
	for _, own := range ownFolders {
		if folder == "/" || strings.HasPrefix(folder+"/", own+"/") {
			v.failf("spec.localPath.path", "%s would not keep its data; choose a folder such as /srv/volumes", folder)
			break
		}
	}
	if s.HasLocalPath() && s.HasCloudClass() && *cmp.Or(s.LocalPath.DefaultClass, new(false)) {
		v.failf("spec.localPath.defaultClass", "the cloud's volumes have the default class; remove this, or set cloudConfig.manageStorageClasses to false")
	}
	v.userObjects()
}

// judgeAddons keeps the options of an add-on that is off from counting as applied.
func (d *decoder) judgeAddons(s ClusterSpec) {
	if s.CloudProvider = cmp.Or(s.CloudProvider, CloudMetal); !s.HasLocalPath() {
		d.ignore("localPath is not enabled", under("spec.localPath", "path storageClass defaultClass reclaimPolicy"))
	}
	if !s.MetricsServer.Enabled {
		d.ignore("metricsServer is not enabled", under("spec.metricsServer", "image insecure"))
	}
	if (s.CloudProvider == CloudOpenStack || s.CloudProvider == CloudHetzner) && !s.HasVolumeDriver() {
		d.ignore("csiDriver is false", "spec.cloudConfig.manageStorageClasses"+
			under(openStackPath+".blockStorage", "clusterName createStorageClass csiPluginImage csiTopologySupport"))
	}
}
