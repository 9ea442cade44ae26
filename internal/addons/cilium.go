package addons

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"

	"github.com/slipway/slipway/internal/nodeapi"
	"github.com/slipway/slipway/internal/nodeconfig"
	"github.com/slipway/slipway/internal/spec"
)

const (
	ciliumImage         = "quay.io/cilium/cilium:v1.20.0"
	ciliumOperatorImage = "quay.io/cilium/operator-generic:v1.20.0"
	ciliumGroup         = "cilium.io"
	// ciliumConfigMap has the name that Cilium's own tools look for.
	ciliumConfigMap    = "cilium-config"
	ciliumConfigDir    = "/tmp/cilium/config-map"
	ciliumAgentPort    = 9879
	ciliumOperatorPort = 9234
)

// cilium runs it with a tunnel, and with the pod ranges that Kubernetes gives the nodes. Its operator makes its CRDs.
func cilium(cluster nodeconfig.Cluster) []object {
	if cluster.Spec.Networking.Cilium == nil {
		return nil
	}
	config := ciliumConfig(cluster)
	revision := digest(text(config))
	return slices.Concat([]object{resource("v1", "ConfigMap", systemNamespace, ciliumConfigMap, object{"data": config})}, ciliumOperator(revision), ciliumAgent(revision))
}

func ciliumConfig(whole nodeconfig.Cluster) map[string]string {
	cluster := whole.Spec
	config := map[string]string{
		"ipam": "kubernetes", "k8s-require-ipv4-pod-cidr": "true", "identity-allocation-mode": "crd",
		"enable-ipv4": "true", "enable-ipv6": "false", "enable-ipv4-masquerade": "true", "enable-ipv6-masquerade": "false",
		"routing-mode": "tunnel", "tunnel-protocol": "vxlan", "kube-proxy-replacement": strconv.FormatBool(!cluster.KubeProxy.On()),
		"write-cni-conf-when-ready": path.Join("/host", path.Dir(nodeapi.CNIConfigPath), "05-cilium.conflist"), "cni-exclusive": "true",
		"agent-health-port": strconv.Itoa(ciliumAgentPort), "operator-api-serve-addr": fmt.Sprint("127.0.0.1:", ciliumOperatorPort),
		"monitor-aggregation": "medium", "bpf-map-dynamic-size-ratio": "0.0025", "external-envoy-proxy": "false", "enable-hubble": "false",
	}
	if cluster.CloudProvider == spec.CloudHetzner {
		// Cilium would go by the public device, which takes larger packets.
		config["mtu"] = strconv.Itoa(nodeapi.HetznerNetworkMTU)
	}
	// Only where it serves Services does Cilium serve host ports by itself.
	if cluster.KubeProxy.On() && !cluster.Networking.Cilium.EnableNodePort && whole.SharesPlugins() {
		config["cni-chaining-mode"] = "portmap"
	}
	if port := cluster.Networking.MetricsPort(); port != 0 {
		config["prometheus-serve-addr"] = fmt.Sprint(":", port)
	}
	for key, value := range nodeconfig.Tagged(*cluster.Networking.Cilium, "cilium") {
		config[key] = fmt.Sprint(value)
	}
	maps.Copy(config, cluster.Networking.Cilium.ExtraConfig)
	return config
}

func ciliumContainer(name, image, program string, healthPort int) object {
	c := hostContainer(name, image, "--config-dir="+ciliumConfigDir)
	c["command"] = []string{program}
	extend(c, "env", fieldVariable("K8S_NODE_NAME", "spec.nodeName"), fieldVariable("CILIUM_K8S_NAMESPACE", "metadata.namespace"))
	extend(c, "volumeMounts", readOnly("config", ciliumConfigDir))
	health := object{"host": "127.0.0.1", "path": "/healthz", "port": healthPort, "httpHeaders": []object{{"name": "brief", "value": "true"}}}
	c["startupProbe"] = object{"httpGet": health, "periodSeconds": 2, "failureThreshold": 300}
	c["readinessProbe"] = object{"httpGet": health, "timeoutSeconds": 5}
	// An agent that waits for the API still forwards, and a restart would not help it.
	alive := maps.Clone(health)
	extend(alive, "httpHeaders", object{"name": "require-k8s-connectivity", "value": "false"})
	c["livenessProbe"] = object{"httpGet": alive, "periodSeconds": 30, "timeoutSeconds": 5, "failureThreshold": 10}
	return c
}

func ciliumReading() []object {
	return []object{
		allow("", "namespaces nodes pods services endpoints", "get list watch"),
		allow("discovery.k8s.io", "endpointslices", "get list watch"),
		allow("networking.k8s.io", "networkpolicies", "get list watch"),
		allow("apiextensions.k8s.io", "customresourcedefinitions", "get list watch"),
		allow(ciliumGroup, "*", "get list watch"),
	}
}

func ciliumOperator(revision string) []object {
	const name = "cilium-operator"
	operator := ciliumContainer(name, ciliumOperatorImage, "cilium-operator-generic", ciliumOperatorPort)
	operator["securityContext"].(object)["readOnlyRootFilesystem"] = false
	return slices.Concat(
		account(name, append(ciliumReading(),
			allow("", "nodes nodes/status", "patch"),
			allow("", "services/status", "update patch"),
			allow("apiextensions.k8s.io", "customresourcedefinitions", "create update"),
			allow(ciliumGroup, "*", "create update patch delete deletecollection"))...),
		// It restarts the pods of the cluster's DNS that started before Cilium did.
		namespaceAccess(name, leaseRule(), allow("", "pods", "delete"), only(allow("", "configmaps", "get patch"), ciliumConfigMap)),
		[]object{restartsFor(controlPlaneDaemons(name, []object{operator}, configVolume(ciliumConfigMap)), revision)})
}

func ciliumAgent(revision string) []object {
	const name = "cilium"
	install := container("install-plugin", ciliumImage)
	install["command"] = []string{"/install-plugin.sh"}
	extend(install, "volumeMounts", mount("plugins", "/host/opt/cni/bin"))

	configDir := path.Dir(nodeapi.CNIConfigPath)
	lock, lockMount := iptablesLock()
	agent := ciliumContainer("cilium-agent", ciliumImage, "cilium-agent", ciliumAgentPort)
	agent["securityContext"], agent["resources"] = object{"privileged": true}, requests("100m", "200Mi")
	extend(agent, "volumeMounts", mount("run", "/var/run/cilium"), mount("cni", path.Join("/host", configDir)), readOnly("modules", "/lib/modules"), lockMount,
		object{"name": "bpf", "mountPath": "/sys/fs/bpf", "mountPropagation": "Bidirectional"},
		object{"name": "netns", "mountPath": "/var/run/cilium/netns", "mountPropagation": "HostToContainer"})

	return append(
		account(name, append(ciliumReading(),
			allow(ciliumGroup, "ciliumidentities ciliumendpoints ciliumnodes", "create update patch"),
			allow(ciliumGroup, "ciliumendpoints", "delete"),
			allow(ciliumGroup, "ciliumendpoints/status ciliumnodes/status", "update patch"))...),
		restartsFor(hostDaemons(name, object{
			"initContainers": []object{install}, "containers": []object{agent}, "priorityClassName": "system-node-critical", "terminationGracePeriodSeconds": 1,
			"volumes": []object{
				configVolume(ciliumConfigMap), hostFolder("run", "/run/cilium"), hostFolder("netns", "/run/netns"), hostFolder("bpf", "/sys/fs/bpf"),
				hostFolder("plugins", nodeconfig.SharedPluginDir), hostFolder("cni", configDir), hostFolder("modules", "/lib/modules"), lock,
			},
		}), revision))
}
