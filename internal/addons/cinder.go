package addons

import (
	"cmp"
	"strconv"

	"github.com/slipway/slipway/internal/nodeconfig"
	"github.com/slipway/slipway/internal/spec"
)

// cinderVersions holds a release of the driver for each minor version of Kubernetes.
var cinderVersions = map[int]string{32: "v1.32.1", 33: "v1.33.1", 34: "v1.34.1", 35: "v1.35.0", 36: "v1.36.0"}

// cinderDriver gives the cloud credential to the control plane alone: the part on the nodes needs none.
func cinderDriver(cluster nodeconfig.Cluster) []object {
	s := cluster.Spec
	storage := s.CloudConfig.OpenStack.BlockStorage
	minor := spec.Minor(s.KubernetesVersion)
	if storage.OverrideVolumeZone != "" {
		minor = max(minor, 34) // Without topology, older drivers do not read a class's zone.
	}
	image := cmp.Or(storage.CSIPluginImage, "registry.k8s.io/provider-os/cinder-csi-plugin:"+cinderVersions[minor])
	// Where Cinder's zones are not Nova's, a volume must not be tied to the nodes of a zone.
	topology := *cmp.Or(storage.CSITopologySupport, new(!storage.IgnoreVolumeZone && storage.OverrideVolumeZone == ""))
	plugin := func(arguments ...string) object {
		c := csiContainer(s, "cinder-csi-plugin", image, append(arguments, "--endpoint=unix://"+csiSocket, "--with-topology="+strconv.FormatBool(topology))...)
		c["command"] = []string{"/bin/cinder-csi-plugin"}
		return c
	}
	controller := plugin("--provide-node-service=false", "--cloud-config=/etc/config/cloud.conf", "--cluster="+cmp.Or(storage.ClusterName, cluster.ID))
	extend(controller, "volumeMounts", readOnly("cloud", "/etc/config"))
	driver := volumeDriver{
		cluster: s, name: "cinder.csi.openstack.org", prefix: "cinder-csi", settings: object{"attachRequired": true, "podInfoOnMount": true},
		controller: controller, node: plugin("--provide-controller-service=false"), sidecarImage: storageSidecar(s),
		credential:         []object{{"name": "cloud", "secret": object{"secretName": CloudConfigSecret(s)}}},
		credentialRevision: credentialRevision(cluster),
	}
	if !s.HasCloudClass() {
		return driver.objects()
	}
	class := object{"allowVolumeExpansion": true}
	if zone := storage.OverrideVolumeZone; zone != "" {
		class["parameters"] = object{"availability": zone}
	}
	// The name is that of kOps's class.
	return append(driver.objects(), storageClass("default", driver.name, true, class))
}
