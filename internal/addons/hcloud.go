package addons

import (
	"github.com/slipway/slipway/internal/nodeconfig"
	"github.com/slipway/slipway/internal/spec"
)

const hcloudImage = "docker.io/hetznercloud/hcloud-csi-driver:v2.22.1"

func hcloudDriver(cluster nodeconfig.Cluster) []object {
	s := cluster.Spec
	plugin := func(part string) object {
		c := csiContainer(s, "hcloud-csi-driver", hcloudImage, part)
		// Both parts run on the control plane's own network, and would want the same port for metrics.
		extend(c, "env", variable("CSI_ENDPOINT", "unix://"+csiSocket), variable("ENABLE_METRICS", "false"))
		return c
	}
	fromSecret := func(name, key string) object {
		return object{"name": name, "valueFrom": object{"secretKeyRef": object{"name": CloudConfigSecret(s), "key": key}}}
	}
	controller := plugin("-controller")
	extend(controller, "env", fromSecret("HCLOUD_TOKEN", "token"), fieldVariable("KUBE_NODE_NAME", "spec.nodeName"),
		variable("HCLOUD_VOLUME_EXTRA_LABELS", spec.HetznerVolumeLabel+"="+cluster.ID))
	if cluster.CloudConfig["endpoint"] != "" {
		extend(controller, "env", fromSecret("HCLOUD_ENDPOINT", "endpoint"))
	}
	if len(s.Subnets) > 0 {
		extend(controller, "env", variable("HCLOUD_VOLUME_DEFAULT_LOCATION", s.Subnets[0].Zone))
	}
	driver := volumeDriver{
		cluster: s, name: "csi.hetzner.cloud", prefix: "hcloud-csi", settings: object{"attachRequired": true, "podInfoOnMount": true, "fsGroupPolicy": "File"},
		controller: controller, node: plugin("-node"), sidecarImage: storageSidecar(s), provisionerFlags: []string{"--strict-topology"},
		credentialRevision: credentialRevision(cluster),
		// No volume can be attached to a dedicated server, or to a host of another provider.
		nodeSelector: object{"instance.hetzner.cloud/provided-by": "cloud"},
	}
	if !s.HasCloudClass() {
		return driver.objects()
	}
	return append(driver.objects(), storageClass("hcloud-volumes", driver.name, true, object{"allowVolumeExpansion": true}))
}
