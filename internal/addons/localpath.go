package addons

import (
	"cmp"
	"slices"

	"github.com/slipway/slipway/internal/assets"
	"github.com/slipway/slipway/internal/nodeapi"
	"github.com/slipway/slipway/internal/nodeconfig"
)

// HelperPodKey is where the provisioner looks for the pod that makes and removes a volume's folder.
const HelperPodKey = "helperPod.yaml"

func localPath(cluster nodeconfig.Cluster, taints map[string][]string) []object {
	const name, helper = "local-path-provisioner", "local-path-helper"
	settings := cluster.Spec.LocalPath
	if !cluster.Spec.HasLocalPath() {
		return nil
	}
	helperImage := cluster.Image(cluster.OwnBuild(assets.BusyboxImage))
	config := object{
		"config.json": text(object{"nodePathMap": []object{{"node": "DEFAULT_PATH_FOR_NON_LISTED_NODES", "paths": []string{settings.Folder()}}}}),

		"setup":    "set -eu\nmkdir -p -m 0777 -- \"$VOL_DIR\"\n",
		"teardown": "set -eu\nrm -rf -- \"$VOL_DIR\"\n",
		HelperPodKey: text(object{
			"apiVersion": "v1", "kind": "Pod", "metadata": object{"name": helper},
			"spec": object{
				// A full disk must not keep away the pod that frees it.
				"priorityClassName": "system-node-critical", "tolerations": []object{{"operator": "Exists"}},
				"containers": []object{{"name": "helper", "image": helperImage, "imagePullPolicy": "IfNotPresent"}},
			},
		}),
	}
	provisioner := container(name, cluster.OwnBuild(assets.LocalPathImage), "start", "--config=/etc/config/config.json",
		"--configmap-name="+name, "--service-account-name="+helper, "--helper-image="+helperImage)
	provisioner["command"] = []string{name}
	extend(provisioner, "env", fieldVariable("POD_NAMESPACE", "metadata.namespace"))
	extend(provisioner, "volumeMounts", readOnly("config", "/etc/config"))
	provisioner["readinessProbe"] = object{"httpGet": object{"path": "/ready", "port": 8080}, "periodSeconds": 3}

	deployment := restartsFor(singlePod(name, toleratingAll(taints), provisioner, configVolume(name)), digest(text(config)))
	// Its account may start a pod with any folder of any node, so no worker gets its token.
	child(deployment, "spec", "template", "spec")["nodeSelector"] = object{nodeapi.ControlPlaneLabel: ""}

	return slices.Concat(
		account(name,
			allow("", "nodes persistentvolumeclaims", "get list watch"),
			allow("", "persistentvolumes", "get list watch create update patch delete"),
			allow("", "events", "create patch"),
			allow(storageGroup, "storageclasses", "get list watch")),
		namespaceAccess(name, allow("", "pods", "get list watch create delete"), allow("", "pods/log", "get"), allow("", "configmaps", "get list")),
		[]object{
			resource("v1", "ServiceAccount", systemNamespace, helper, object{"automountServiceAccountToken": false}),
			resource("v1", "ConfigMap", systemNamespace, name, object{"data": config}),
			deployment,
			storageClass(settings.Class(), "rancher.io/local-path", *cmp.Or(settings.DefaultClass, new(!cluster.Spec.HasCloudClass())),
				object{"reclaimPolicy": cmp.Or(settings.ReclaimPolicy, "Delete")}),
		})
}
