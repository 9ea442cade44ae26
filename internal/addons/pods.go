package addons

import (
	"maps"
	"slices"
	"strconv"

	"github.com/slipway/slipway/internal/nodeapi"
	"github.com/slipway/slipway/internal/nodeconfig"
	"github.com/slipway/slipway/internal/spec"
)

const systemNamespace = "kube-system"

func mount(volume, at string) object { return object{"name": volume, "mountPath": at} }

func readOnly(volume, at string) object {
	return object{"name": volume, "mountPath": at, "readOnly": true}
}

func hostFolder(name, path string) object {
	return object{"name": name, "hostPath": object{"path": path, "type": "DirectoryOrCreate"}}
}

func configVolume(configMap string) object {
	return object{"name": "config", "configMap": object{"name": configMap}}
}

// iptablesLock keeps a pod's iptables from running at once with the node's.
func iptablesLock() (volume, mounted object) {
	const path = "/run/xtables.lock"
	return object{"name": "xtables", "hostPath": object{"path": path, "type": "FileOrCreate"}}, mount("xtables", path)
}

func variable(name, value string) object { return object{"name": name, "value": value} }

func fieldVariable(name, field string) object {
	return object{"name": name, "valueFrom": object{"fieldRef": object{"fieldPath": field}}}
}

// extend adds to one of the lists of a container.
func extend(container object, key string, items ...object) {
	list, _ := container[key].([]object)
	container[key] = append(slices.Clone(list), items...)
}

// container has no right beyond those of its user.
func container(name, image string, arguments ...string) object {
	c := object{
		"name": name, "image": image, "imagePullPolicy": "IfNotPresent",
		"terminationMessagePolicy": "FallbackToLogsOnError",
		"resources":                requests("10m", "40Mi"),
		"securityContext": object{
			"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": object{"drop": []string{"ALL"}},
		},
	}
	if len(arguments) > 0 {
		c["args"] = arguments
	}
	return c
}

func requests(cpu, memory string) object {
	return object{"requests": object{"cpu": cpu, "memory": memory}}
}

// hostContainer is one of a pod on the host's network, where the API is on loopback.
func hostContainer(name, image string, arguments ...string) object {
	c := container(name, image, arguments...)
	extend(c, "env", variable("KUBERNETES_SERVICE_HOST", "127.0.0.1"), variable("KUBERNETES_SERVICE_PORT", strconv.Itoa(nodeapi.PortBalancer)))
	return c
}

// cloudContainer is a hostContainer that may call a cloud's API.
func cloudContainer(cluster spec.ClusterSpec, name, image string, arguments ...string) object {
	c := hostContainer(name, image, arguments...)
	if cluster.CloudProvider == spec.CloudAWS {
		extend(c, "env", variable("AWS_REGION", cluster.Region()))
	}
	c["envFrom"] = []object{{"secretRef": object{"name": proxySecretName, "optional": true}}}
	return c
}

const proxySecretName = "slipway-proxy"

// proxySecret is a Secret since the proxy's URL may hold a password.
func proxySecret(cluster spec.ClusterSpec) []object {
	// No proxy reaches the instance metadata service.
	variables := nodeconfig.ProxyVariables(cluster, "169.254.169.254")
	if variables == nil || cluster.CloudProvider != spec.CloudAWS && !cluster.HasVolumeDriver() {
		return nil
	}
	return []object{secret(proxySecretName, variables)}
}

func secret(name string, files map[string]string) object {
	data := map[string][]byte{}
	for file, content := range files {
		data[file] = []byte(content)
	}
	return resource("v1", "Secret", systemNamespace, name, object{"type": "Opaque", "data": data})
}

func unprivileged() object {
	return object{"runAsNonRoot": true, "runAsUser": 65532, "runAsGroup": 65532, "fsGroup": 65532, "seccompProfile": object{"type": "RuntimeDefault"}}
}

func workload(kind, name string, settings, pod object) object {
	pod["serviceAccountName"] = name
	settings["selector"] = object{"matchLabels": object{"k8s-app": name}}
	settings["template"] = object{"metadata": object{"labels": object{"k8s-app": name}}, "spec": pod}
	return resource("apps/v1", kind, systemNamespace, name, object{"spec": settings})
}

// hostDaemons are on the host's network, so they need no pod network, and have the instance's role on AWS.
func hostDaemons(name string, pod object) object {
	maps.Copy(pod, object{"hostNetwork": true, "tolerations": []object{{"operator": "Exists"}}})
	return workload("DaemonSet", name, object{"updateStrategy": object{"type": "RollingUpdate", "rollingUpdate": object{"maxUnavailable": "10%"}}}, pod)
}

// controlPlaneDaemons choose a leader among themselves.
func controlPlaneDaemons(name string, containers []object, volumes ...object) object {
	return hostDaemons(name, object{
		"containers": containers, "volumes": volumes, "securityContext": unprivileged(),
		"nodeSelector": object{nodeapi.ControlPlaneLabel: ""}, "priorityClassName": "system-cluster-critical",
	})
}

func singlePod(name string, tolerations []object, only object, volumes ...object) object {
	return workload("Deployment", name, object{"replicas": 1}, object{
		"containers": []object{only}, "volumes": volumes, "securityContext": unprivileged(),
		"tolerations": tolerations, "priorityClassName": "system-cluster-critical",
	})
}

// restartsFor makes new pods when something changes that they read only once.
func restartsFor(workload object, config string) object {
	child(workload, "spec", "template", "metadata")["annotations"] = object{"slipway/config": config}
	return workload
}
