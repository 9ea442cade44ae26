package addons

import (
	"strconv"

	"github.com/slipway/slipway/internal/nodeconfig"
)

const ebsImage = "public.ecr.aws/ebs-csi-driver/aws-ebs-csi-driver:v1.63.1"

// ebsSidecars holds the versions that go with ebsImage.
var ebsSidecars = map[string]string{
	"csi-provisioner": "v6.3.0-eksbuild.4", "csi-attacher": "v4.12.0-eksbuild.5", "csi-resizer": "v2.2.1-eksbuild.3", "csi-node-driver-registrar": "v2.17.0-eksbuild.5",
}

// ebsDriver knows the cluster by its random ID, so that its volumes cannot be taken for those of another cluster of its name.
func ebsDriver(cluster nodeconfig.Cluster) []object {
	s := cluster.Spec
	plugin := func(arguments ...string) object {
		c := csiContainer(s, "ebs-plugin", ebsImage, append(arguments, "--endpoint=unix://"+csiSocket)...)
		extend(c, "env", fieldVariable("CSI_NODE_NAME", "spec.nodeName"))
		return c
	}
	onNode := []string{"node"}
	if limit := s.CloudConfig.AWSEBSCSIDriver.VolumeAttachLimit; limit > 0 {
		onNode = append(onNode, "--volume-attach-limit="+strconv.Itoa(limit))
	}
	driver := volumeDriver{
		cluster: s, name: "ebs.csi.aws.com", prefix: "ebs-csi", settings: object{"attachRequired": true, "fsGroupPolicy": "File"},
		controller: plugin("controller", "--k8s-tag-cluster-id="+cluster.ID, "--batching=true"), node: plugin(onNode...),
		sidecarImage: func(name string) string { return "public.ecr.aws/csi-components/" + name + ":" + ebsSidecars[name] },
		// Before 1.34, Kubernetes has only the beta API of VolumeAttributesClass.
		sidecarVariables: []object{variable("ENABLE_VAC_FALLBACK", "true")},
		// Unlike upstream's, this account cannot patch Nodes: every worker holds its token.
		nodeRules: []object{allow("", "nodes", "get list watch"), allow(storageGroup, "csinodes", "get")},
	}
	if !s.HasCloudClass() {
		return driver.objects()
	}
	class := func(name string, isDefault bool) object {
		return storageClass(name, driver.name, isDefault, object{"parameters": object{"type": "gp3", "encrypted": "true"}, "allowVolumeExpansion": true})
	}
	// Claims that were written for kOps name its class.
	return append(driver.objects(), class("gp3", true), class("kops-csi-1-21", false))
}
