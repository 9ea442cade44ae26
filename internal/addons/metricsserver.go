package addons

import (
	"cmp"
	"slices"

	"github.com/slipway/slipway/internal/assets"
	"github.com/slipway/slipway/internal/nodeconfig"
)

// metricsServer verifies the kubelets, with the cluster's CA from its service account.
func metricsServer(cluster nodeconfig.Cluster, taints map[string][]string) []object {
	const name, group, port = "metrics-server", "metrics.k8s.io", 4443
	settings := cluster.Spec.MetricsServer
	if !settings.Enabled {
		return nil
	}
	server := container(name, cmp.Or(settings.Image, cluster.OwnBuild(assets.MetricsServerImage)),
		"--secure-port=4443", "--cert-dir=/tmp", "--kubelet-preferred-address-types=InternalIP", "--kubelet-use-node-status-port", "--metric-resolution=15s")
	server["resources"], server["ports"] = requests("50m", "100Mi"), []object{{"name": "https", "containerPort": port}}
	server["readinessProbe"] = object{"httpGet": object{"path": "/readyz", "port": port, "scheme": "HTTPS"}, "periodSeconds": 5, "timeoutSeconds": 5}
	server["livenessProbe"] = object{"httpGet": object{"path": "/livez", "port": port, "scheme": "HTTPS"}, "initialDelaySeconds": 60, "timeoutSeconds": 5}
	extend(server, "volumeMounts", mount("tmp", "/tmp"))

	reader := clusterRole("slipway:metrics-reader", allow(group, "nodes pods", "get list watch"))
	for _, role := range []string{"view", "edit", "admin"} {
		label(reader, rbacGroup+"/aggregate-to-"+role, "true")
	}
	_, tolerations := placement(taints)
	return slices.Concat(
		account(name, allow("", "nodes pods", "get list watch"), allow("", "nodes/metrics", "get")),
		[]object{
			reader,
			binding("slipway:"+name+":delegation", "system:auth-delegator", serviceAccount(name)),
			namespaceBinding(name+":authentication", "extension-apiserver-authentication-reader", name),
			singlePod(name, tolerations, server, object{"name": "tmp", "emptyDir": object{}}),
			resource("v1", "Service", systemNamespace, name, object{"spec": object{
				"selector": object{"k8s-app": name}, "ports": []object{{"name": "https", "port": 443, "protocol": "TCP", "targetPort": port}},
			}}),
			resource("apiregistration.k8s.io/v1", "APIService", "", "v1beta1."+group, object{"spec": object{
				"group": group, "version": "v1beta1", "groupPriorityMinimum": 100, "versionPriority": 100,
				"service": object{"namespace": systemNamespace, "name": name}, "insecureSkipTLSVerify": true,
			}}),
		})
}
