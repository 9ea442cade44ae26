package addons

import (
	"path"
	"slices"

	"github.com/slipway/slipway/internal/nodeapi"
	"github.com/slipway/slipway/internal/spec"
)

const (
	csiSocket    = "/csi/csi.sock"
	storageGroup = "storage.k8s.io"
)

// volumeDriver is what sets one cloud's CSI driver apart from the others.
type volumeDriver struct {
	cluster spec.ClusterSpec
	// name is the driver's in Kubernetes, and prefix begins those of its objects.
	name, prefix string
	// settings are the spec of its CSIDriver.
	settings object
	// controller and node are the driver's own containers.
	controller, node object
	sidecarImage     func(name string) string
	sidecarVariables []object
	provisionerFlags []string
	// credential is a volume for the controller alone, and credentialRevision changes with what it reads.
	credential         []object
	credentialRevision string
	nodeSelector       object
	nodeRules          []object
}

// storageSidecar returns a release of Kubernetes' own that suits the cluster: the newer ones need the API of 1.34.
func storageSidecar(cluster spec.ClusterSpec) func(string) string {
	versions := map[string]string{"csi-provisioner": "v6.2.0", "csi-attacher": "v4.11.0", "csi-resizer": "v2.1.0", "csi-node-driver-registrar": "v2.16.0"}
	if spec.Minor(cluster.KubernetesVersion) < 34 {
		versions = map[string]string{"csi-provisioner": "v5.3.0", "csi-attacher": "v4.10.0", "csi-resizer": "v1.14.0", "csi-node-driver-registrar": "v2.15.0"}
	}
	return func(name string) string { return "registry.k8s.io/sig-storage/" + name + ":" + versions[name] }
}

func csiContainer(cluster spec.ClusterSpec, name, image string, arguments ...string) object {
	c := cloudContainer(cluster, name, image, arguments...)
	extend(c, "volumeMounts", mount("socket", path.Dir(csiSocket)))
	return c
}

func (d volumeDriver) sidecar(name string, arguments ...string) object {
	c := csiContainer(d.cluster, name, d.sidecarImage(name), append(arguments, "--csi-address="+csiSocket)...)
	extend(c, "env", d.sidecarVariables...)
	return c
}

func (d volumeDriver) objects() []object {
	return slices.Concat(d.controllerObjects(), d.nodeObjects(), []object{resource(storageGroup+"/v1", "CSIDriver", "", d.name, object{"spec": d.settings})})
}

func (d volumeDriver) controllerObjects() []object {
	const leader = "--leader-election=true"
	name := d.prefix + "-controller"
	daemons := controlPlaneDaemons(name, []object{
		d.controller,
		d.sidecar("csi-provisioner", append([]string{leader, "--timeout=60s", "--extra-create-metadata", "--default-fstype=ext4"}, d.provisionerFlags...)...),
		d.sidecar("csi-attacher", leader, "--timeout=6m", "--default-fstype=ext4"),
		d.sidecar("csi-resizer", leader, "--timeout=60s", "--handle-volume-inuse-error=false"),
	}, append([]object{{"name": "socket", "emptyDir": object{}}}, d.credential...)...)
	if d.credentialRevision != "" {
		restartsFor(daemons, d.credentialRevision)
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
		[]object{daemons})
}

func (d volumeDriver) nodeObjects() []object {
	name, sockets := d.prefix+"-node", path.Join(nodeapi.KubeletDir, "plugins", d.name)
	d.node["securityContext"] = object{"privileged": true}
	extend(d.node, "volumeMounts", mount("devices", "/dev"), object{"name": "kubelet", "mountPath": nodeapi.KubeletDir, "mountPropagation": "Bidirectional"})
	registrar := d.sidecar("csi-node-driver-registrar", "--kubelet-registration-path="+path.Join(sockets, path.Base(csiSocket)))
	extend(registrar, "volumeMounts", mount("registry", "/registration"))
	pod := object{
		"containers": []object{d.node, registrar}, "priorityClassName": "system-node-critical", "securityContext": object{"runAsUser": 0},
		"volumes": []object{
			hostFolder("kubelet", nodeapi.KubeletDir), hostFolder("socket", sockets),
			hostFolder("registry", path.Join(nodeapi.KubeletDir, "plugins_registry")), hostFolder("devices", "/dev"),
		},
	}
	if d.nodeSelector != nil {
		pod["nodeSelector"] = d.nodeSelector
	}
	access := []object{resource("v1", "ServiceAccount", systemNamespace, name, object{})}
	if len(d.nodeRules) > 0 {
		access = account(name, d.nodeRules...)
	}
	return append(access, hostDaemons(name, pod))
}

// storageClass makes a volume only when a pod needs it, and so in that pod's zone.
func storageClass(name, provisioner string, isDefault bool, body object) object {
	body["provisioner"], body["volumeBindingMode"] = provisioner, "WaitForFirstConsumer"
	class := resource(storageGroup+"/v1", "StorageClass", "", name, body)
	if isDefault {
		annotate(class, "storageclass.kubernetes.io/is-default-class", "true")
	}
	return class
}
