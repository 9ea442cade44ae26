package addons

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/slipway/slipway/internal/nodeapi"
	"github.com/slipway/slipway/internal/nodeconfig"
	"github.com/slipway/slipway/internal/spec"
)

// OptionalLabel marks the pods of add-ons without which nodes and their pods still work. It holds the add-on's name.
const OptionalLabel = "slipway/optional"

const systemNamespace = "kube-system"

// awsControllerVersions holds a release of upstream's cloud controller for each minor version of Kubernetes.
var awsControllerVersions = map[int]string{32: "v1.32.5", 33: "v1.33.0", 34: "v1.34.3", 35: "v1.35.2", 36: "v1.36.1"}

// aws returns upstream's cloud controller and volume driver. Both know the cluster by its
// random ID, so that what they make cannot be taken for that of another cluster of its name.
func aws(cluster nodeconfig.Cluster) []object {
	if cluster.Spec.CloudProvider != spec.CloudAWS {
		return nil
	}
	return slices.Concat(proxySecret(cluster.Spec), awsController(cluster), ebsDriver(cluster))
}

// awsController runs only the loop for Services. The agents look after Nodes.
func awsController(cluster nodeconfig.Cluster) []object {
	const name = "aws-cloud-controller-manager"
	settings, cloud := cluster.Spec.CloudControllerManager, cluster.Spec.CloudConfig
	config := fmt.Sprintf("[Global]\nKubernetesClusterID = %q\n", cluster.ID)
	if cloud.ElbSecurityGroup != "" {
		config += fmt.Sprintf("ElbSecurityGroup = %q\n", cloud.ElbSecurityGroup)
	}
	if cloud.DisableSecurityGroupIngress {
		config += "DisableSecurityGroupIngress = true\n"
	}
	image := "registry.k8s.io/provider-aws/cloud-controller-manager:" + awsControllerVersions[spec.Minor(cluster.Spec.KubernetesVersion)]
	container := awsContainer(cluster.Spec, name, cmp.Or(settings.Image, image),
		"--cloud-provider=aws", "--cloud-config=/etc/aws/cloud.conf", "--cluster-name="+cluster.Name, "--controllers=service-lb-controller",
		"--configure-cloud-routes=false", "--leader-elect=true", "--bind-address=127.0.0.1", "--v="+strconv.Itoa(*cmp.Or(settings.LogLevel, new(2))))
	container["volumeMounts"] = []object{{"name": "config", "mountPath": "/etc/aws", "readOnly": true}}

	daemons := controlPlaneDaemons(name, []object{container}, object{"name": "config", "configMap": object{"name": name}})
	// The controller reads its config once, so a change must make new pods.
	child(daemons, "spec", "template", "metadata")["annotations"] = object{"slipway/config": config}

	return slices.Concat(
		account(name,
			allow("", "nodes", "get list watch"),
			allow("", "services services/status", "get list watch patch update"),
			allow("", "events", "create patch update")),
		leaseAccess(name),
		[]object{
			namespaceBinding(name+":authentication", "extension-apiserver-authentication-reader", name),
			resource("v1", "ConfigMap", systemNamespace, name, object{"data": object{"cloud.conf": config}}),
			daemons,
		})
}

const proxySecretName = "slipway-proxy"

// proxySecret is a Secret since the proxy's URL may hold a password.
func proxySecret(cluster spec.ClusterSpec) []object {
	// The role's credentials come from the instance metadata service, which no proxy reaches.
	variables := nodeconfig.ProxyVariables(cluster, "169.254.169.254")
	if variables == nil {
		return nil
	}
	data := map[string][]byte{}
	for name, value := range variables {
		data[name] = []byte(value)
	}
	return []object{resource("v1", "Secret", systemNamespace, proxySecretName, object{"type": "Opaque", "data": data})}
}

// awsContainer is one of a pod on the host's network, where the API is on loopback.
func awsContainer(cluster spec.ClusterSpec, name, image string, arguments ...string) object {
	return object{
		"name": name, "image": image, "imagePullPolicy": "IfNotPresent", "args": arguments,
		"env": []object{
			{"name": "AWS_REGION", "value": cluster.Region()},
			{"name": "KUBERNETES_SERVICE_HOST", "value": "127.0.0.1"},
			{"name": "KUBERNETES_SERVICE_PORT", "value": strconv.Itoa(nodeapi.PortBalancer)},
		},
		"envFrom":                  []object{{"secretRef": object{"name": proxySecretName, "optional": true}}},
		"terminationMessagePolicy": "FallbackToLogsOnError",
		"resources":                object{"requests": object{"cpu": "10m", "memory": "40Mi"}},
		"securityContext": object{
			"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": object{"drop": []string{"ALL"}},
		},
	}
}

// hostDaemons are on the host's network, the only place from which the instance's role can be had.
func hostDaemons(name string, pod object) object {
	labels := object{"k8s-app": name}
	maps.Copy(pod, object{"serviceAccountName": name, "hostNetwork": true, "tolerations": []object{{"operator": "Exists"}}})
	return resource("apps/v1", "DaemonSet", systemNamespace, name, object{"spec": object{
		"selector":       object{"matchLabels": labels},
		"updateStrategy": object{"type": "RollingUpdate", "rollingUpdate": object{"maxUnavailable": "10%"}},
		"template":       object{"metadata": object{"labels": object{"k8s-app": name, OptionalLabel: name}}, "spec": pod},
	}})
}

// controlPlaneDaemons choose a leader among themselves.
func controlPlaneDaemons(name string, containers []object, volume object) object {
	return hostDaemons(name, object{
		"containers": containers, "volumes": []object{volume},
		"nodeSelector":      object{"node-role.kubernetes.io/control-plane": ""},
		"priorityClassName": "system-cluster-critical",
		"securityContext": object{
			"runAsNonRoot": true, "runAsUser": 65532, "runAsGroup": 65532, "fsGroup": 65532, "seccompProfile": object{"type": "RuntimeDefault"},
		},
	})
}
