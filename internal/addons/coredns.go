package addons

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/slipway/slipway/internal/assets"
	"github.com/slipway/slipway/internal/machine"
	"github.com/slipway/slipway/internal/nodeapi"
	"github.com/slipway/slipway/internal/nodeconfig"
)

const corefile = `.:53 {
    errors
    health {
        lameduck 5s
    }
    ready
    kubernetes %s in-addr.arpa ip6.arpa {
        pods insecure
        fallthrough in-addr.arpa ip6.arpa
        ttl 30
    }
    prometheus :9153
%s    cache 30
    reload
    loadbalance
}
import /etc/coredns-custom/*.server
`

// forwarding sends outside names to each node's own resolvers if all have some.
func forwarding(cluster nodeconfig.Cluster) string {
	servers := []string{"/etc/resolv.conf"}
	lacking := func(m machine.Machine) bool { return m.IsNode() && m.Traits.ResolvConf == "" }
	if len(cluster.Spec.KubeDNS.UpstreamNameservers) > 0 || slices.ContainsFunc(cluster.Machines, lacking) {
		servers = nodeconfig.FallbackNameservers(cluster.Spec, cluster.Machines)
	}
	if len(servers) == 0 {
		return ""
	}
	return fmt.Sprintf("    forward . %s {\n        max_concurrent 1000\n    }\n    loop\n", strings.Join(servers, " "))
}

func stubDomains(cluster nodeconfig.Cluster) (blocks string) {
	domains := cluster.Spec.KubeDNS.StubDomains
	for _, domain := range slices.Sorted(maps.Keys(domains)) {
		blocks += fmt.Sprintf("%s:53 {\n    errors\n    forward . %s\n    cache 30\n}\n", domain, strings.Join(domains[domain], " "))
	}
	return blocks
}

var dnsPodSecurity = object{"runAsNonRoot": true, "runAsUser": 65532, "runAsGroup": 65532, "seccompProfile": object{"type": "RuntimeDefault"}}

func coreDNS(cluster nodeconfig.Cluster, taints map[string][]string) []object {
	const namespace, name = "kube-system", "coredns"
	labels := object{"k8s-app": "kube-dns"}
	replicas, tolerations := placement(taints)

	pod := object{
		"serviceAccountName": name,
		"priorityClassName":  "system-cluster-critical",
		"dnsPolicy":          "Default",
		"tolerations":        tolerations,
		// Required, or both replicas would land on whichever node is ready first.
		"affinity": object{"podAntiAffinity": object{"requiredDuringSchedulingIgnoredDuringExecution": []object{
			{"topologyKey": "kubernetes.io/hostname", "labelSelector": object{"matchLabels": labels}},
		}}},
		"securityContext": dnsPodSecurity,
		"volumes": []object{
			{"name": "config", "configMap": object{"name": name}},
			{"name": "custom", "configMap": object{"name": name + "-custom", "optional": true}},
		},
		"containers": []object{coreDNSContainer(cluster.Software.Images[assets.CoreDNS])},
	}
	service := resource("v1", "Service", namespace, "kube-dns", object{"spec": object{
		"clusterIP": nodeconfig.DNSAddress(cluster.Spec),
		"selector":  labels,
		"ports":     dnsPorts("port"),
	}})
	label(service, "k8s-app", "kube-dns")
	deployment := resource("apps/v1", "Deployment", namespace, name, object{"spec": object{
		"replicas": replicas,
		"selector": object{"matchLabels": labels},
		"strategy": object{"rollingUpdate": object{"maxSurge": 0, "maxUnavailable": 1}},
		"template": object{"metadata": object{"labels": labels}, "spec": pod},
	}})
	annotate(deployment, nodeapi.NodesPerReplicaAnnotation, "16")

	return []object{
		resource("v1", "ServiceAccount", namespace, name, object{}),
		clusterRole("system:coredns", rule("", "endpoints", "services", "pods", "namespaces"), rule("discovery.k8s.io", "endpointslices")),
		binding("system:coredns", "system:coredns", object{"kind": "ServiceAccount", "namespace": namespace, "name": name}),
		resource("v1", "ConfigMap", namespace, name, object{"data": object{"Corefile": fmt.Sprintf(corefile, cluster.Spec.ClusterDNSDomain, forwarding(cluster)) + stubDomains(cluster)}}),
		service,
		deployment,
		resource("policy/v1", "PodDisruptionBudget", namespace, name, object{"spec": object{
			"maxUnavailable": 1, "unhealthyPodEvictionPolicy": "AlwaysAllow", "selector": object{"matchLabels": labels},
		}}),
	}
}

func dnsPorts(field string) []object {
	return []object{
		{"name": "dns", field: 53, "protocol": "UDP"},
		{"name": "dns-tcp", field: 53, "protocol": "TCP"},
		{"name": "metrics", field: 9153, "protocol": "TCP"},
	}
}

func coreDNSContainer(image string) object {
	return object{
		"name":                     "coredns",
		"image":                    image,
		"imagePullPolicy":          "IfNotPresent",
		"args":                     []string{"-conf", "/etc/coredns/Corefile"},
		"ports":                    dnsPorts("containerPort"),
		"terminationMessagePolicy": "FallbackToLogsOnError",
		"resources":                object{"requests": object{"cpu": "100m", "memory": "70Mi"}, "limits": object{"memory": "300Mi"}},
		"readinessProbe":           object{"httpGet": object{"path": "/ready", "port": 8181}, "periodSeconds": 1, "timeoutSeconds": 3, "failureThreshold": 5},
		"livenessProbe":            object{"httpGet": object{"path": "/health", "port": 8080}, "initialDelaySeconds": 60, "timeoutSeconds": 5, "failureThreshold": 5},
		"securityContext": object{
			"allowPrivilegeEscalation": false,
			"readOnlyRootFilesystem":   true,
			// Upstream's program carries that capability in its file, and cannot start without it.
			"capabilities": object{"add": []string{"NET_BIND_SERVICE"}, "drop": []string{"ALL"}},
		},
		"volumeMounts": []object{
			{"name": "config", "mountPath": "/etc/coredns", "readOnly": true},
			{"name": "custom", "mountPath": "/etc/coredns-custom", "readOnly": true},
		},
	}
}
