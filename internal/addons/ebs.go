package addons

import (
	"path"
	"slices"
	"strconv"

	"github.com/slipway/slipway/internal/nodeapi"
	"github.com/slipway/slipway/internal/nodeconfig"
	"github.com/slipway/slipway/internal/spec"
)

const (
	ebsDriverName = "ebs.csi.aws.com"
	ebsImage      = "public.ecr.aws/ebs-csi-driver/aws-ebs-csi-driver:v1.63.1"
	ebsSocket     = "/csi/csi.sock"
	storageGroup  = "storage.k8s.io"
)

// ebsSidecars holds the versions that go with ebsImage.
var ebsSidecars = map[string]string{
	"csi-provisioner": "v6.3.0-eksbuild.4", "csi-attacher": "v4.12.0-eksbuild.5", "csi-resizer": "v2.2.1-eksbuild.3", "csi-node-driver-registrar": "v2.17.0-eksbuild.5",
}

func ebsDriver(cluster nodeconfig.Cluster) []object {
	cloud := cluster.Spec.CloudConfig
	if enabled := cloud.AWSEBSCSIDriver.Enabled; enabled != nil && !*enabled {
		return nil
	}
	objects := slices.Concat(ebsController(cluster), ebsNode(cluster.Spec), []object{
		resource(storageGroup+"/v1", "CSIDriver", "", ebsDriverName, object{"spec": object{"attachRequired": true, "fsGroupPolicy": "File"}}),
	})
	if manage := cloud.ManageStorageClasses; manage != nil && !*manage {
		return objects
	}
	usual := ebsClass("gp3")
	child(usual, "metadata")["annotations"] = object{"storageclass.kubernetes.io/is-default-class": "true"}
	// Claims that were written for kOps name its class.
	return append(objects, usual, ebsClass("kops-csi-1-21"))
}

func ebsClass(name string) object {
	return resource(storageGroup+"/v1", "StorageClass", "", name, object{
		"provisioner": ebsDriverName, "parameters": object{"type": "gp3", "encrypted": "true"},
		"volumeBindingMode": "WaitForFirstConsumer", "allowVolumeExpansion": true,
	})
}

func mount(volume, at string) object { return object{"name": volume, "mountPath": at} }

func ebsContainer(cluster spec.ClusterSpec, name, image string, arguments ...string) object {
	container := awsContainer(cluster, name, image, arguments...)
	container["volumeMounts"] = []object{mount("socket", path.Dir(ebsSocket))}
	container["env"] = append(container["env"].([]object),
		object{"name": "CSI_NODE_NAME", "valueFrom": object{"fieldRef": object{"fieldPath": "spec.nodeName"}}},
		// Before 1.34, Kubernetes has only the beta API of VolumeAttributesClass.
		object{"name": "ENABLE_VAC_FALLBACK", "value": "true"})
	return container
}

func ebsSidecar(cluster spec.ClusterSpec, name string, arguments ...string) object {
	return ebsContainer(cluster, name, "public.ecr.aws/csi-components/"+name+":"+ebsSidecars[name], append(arguments, "--csi-address="+ebsSocket)...)
}

func ebsController(cluster nodeconfig.Cluster) []object {
	const name, leader = "ebs-csi-controller", "--leader-election=true"
	s := cluster.Spec
	containers := []object{
		ebsContainer(s, "ebs-plugin", ebsImage, "controller", "--endpoint=unix://"+ebsSocket, "--k8s-tag-cluster-id="+cluster.ID, "--batching=true"),
		ebsSidecar(s, "csi-provisioner", leader, "--timeout=60s", "--extra-create-metadata", "--default-fstype=ext4"),
		ebsSidecar(s, "csi-attacher", leader, "--timeout=6m"),
		ebsSidecar(s, "csi-resizer", leader, "--timeout=60s", "--handle-volume-inuse-error=false"),
	}
	return slices.Concat(
		account(name,
			allow("", "persistentvolumes", "get list watch create patch delete"),
			allow("", "persistentvolumeclaims", "get list watch update"),
			allow("", "persistentvolumeclaims/status", "patch"),
			allow("", "nodes pods", "get list watch"),
			allow("", "events", "list watch create update patch"),
			allow(storageGroup, "storageclasses csinodes volumeattributesclasses", "get list watch"),
			allow(storageGroup, "volumeattachments", "get list watch patch"),
			allow(storageGroup, "volumeattachments/status", "patch"),
			allow("snapshot."+storageGroup, "volumesnapshots", "get list watch update"),
			allow("snapshot."+storageGroup, "volumesnapshotcontents", "get list")),
		leaseAccess(name),
		[]object{controlPlaneDaemons(name, containers, object{"name": "socket", "emptyDir": object{}})})
}

func ebsNode(cluster spec.ClusterSpec) []object {
	const name = "ebs-csi-node"
	sockets := path.Join(nodeapi.KubeletDir, "plugins", ebsDriverName)
	arguments := []string{"node", "--endpoint=unix://" + ebsSocket}
	if limit := cluster.CloudConfig.AWSEBSCSIDriver.VolumeAttachLimit; limit > 0 {
		arguments = append(arguments, "--volume-attach-limit="+strconv.Itoa(limit))
	}
	plugin := ebsContainer(cluster, "ebs-plugin", ebsImage, arguments...)
	plugin["securityContext"] = object{"privileged": true, "readOnlyRootFilesystem": true}
	plugin["volumeMounts"] = append(plugin["volumeMounts"].([]object), mount("devices", "/dev"),
		object{"name": "kubelet", "mountPath": nodeapi.KubeletDir, "mountPropagation": "Bidirectional"})
	registrar := ebsSidecar(cluster, "csi-node-driver-registrar", "--kubelet-registration-path="+path.Join(sockets, path.Base(ebsSocket)))
	registrar["volumeMounts"] = append(registrar["volumeMounts"].([]object), mount("registry", "/registration"))

	var volumes []object
	for _, v := range [][2]string{{"kubelet", nodeapi.KubeletDir}, {"socket", sockets}, {"registry", path.Join(nodeapi.KubeletDir, "plugins_registry")}, {"devices", "/dev"}} {
		volumes = append(volumes, object{"name": v[0], "hostPath": object{"path": v[1], "type": "DirectoryOrCreate"}})
	}
	// Unlike upstream's, this account cannot patch Nodes: every worker holds its token.
	return append(account(name, allow("", "nodes", "get list watch"), allow(storageGroup, "csinodes", "get")),
		hostDaemons(name, object{
			"containers": []object{plugin, registrar}, "volumes": volumes,
			"priorityClassName": "system-node-critical", "securityContext": object{"runAsUser": 0},
		}))
}
