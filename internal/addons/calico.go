package addons

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/slipway/slipway/internal/assets"
	"github.com/slipway/slipway/internal/nodeapi"
	"github.com/slipway/slipway/internal/nodeconfig"
	"github.com/slipway/slipway/internal/spec"
)

// Manifests names the upstream manifests that Render needs in nodeconfig.Cluster for a spec.
func Manifests(cluster spec.ClusterSpec) []string {
	if cluster.Networking.Calico != nil {
		return []string{assets.Calico}
	}
	return nil
}

// calico patches upstream's manifest.
func calico(cluster nodeconfig.Cluster) ([]object, error) {
	settings := cluster.Spec.Networking.Calico
	if settings == nil {
		return nil, nil
	}
	objects, err := upstreamObjects(cluster.Manifests[assets.Calico])
	if err != nil {
		return nil, fmt.Errorf("reading Calico's manifest: %w", err)
	}
	config := child(find(objects, "ConfigMap", "calico-config"), "data")
	nodePod := child(find(objects, "DaemonSet", "calico-node"), "spec", "template", "spec")
	controllerPod := child(find(objects, "Deployment", "calico-kube-controllers"), "spec", "template", "spec")
	if config == nil || len(children(nodePod, "containers")) != 1 || controllerPod == nil {
		return nil, errors.New("the manifest of Calico lacks its configuration, its DaemonSet or its Deployment")
	}

	node := children(nodePod, "containers")[0]
	setEnvironment(node, calicoEnvironment(cluster.Spec))
	config["veth_mtu"] = strconv.Itoa(calicoMTU(cluster.Spec))
	if vxlan, _ := settings.Encapsulation(); vxlan != spec.Never {
		// VXLAN needs no BGP, so BIRD does not run, and must not be asked for its health.
		config["calico_backend"] = "vxlan"
		setEnvironment(node, map[string]string{"CLUSTER_TYPE": "k8s"})
		for _, probe := range []string{"livenessProbe", "readinessProbe"} {
			if exec := child(node, probe, "exec"); exec != nil {
				arguments, _ := exec["command"].([]any)
				exec["command"] = slices.DeleteFunc(arguments, func(a any) bool { return a == "-bird-live" || a == "-bird-ready" })
			}
		}
	}
	for _, container := range slices.Concat(children(nodePod, "initContainers"), children(nodePod, "containers"), children(controllerPod, "containers")) {
		container["terminationMessagePolicy"] = "FallbackToLogsOnError"
		if _, name, ok := strings.Cut(fmt.Sprint(container["image"]), "/"); ok && settings.Registry != "" {
			container["image"] = strings.TrimSuffix(settings.Registry, "/") + "/" + name
		}
	}
	// Calico's parts on the host's network take the API's place from here.
	balancer := resource("v1", "ConfigMap", "kube-system", "kubernetes-services-endpoint", object{"data": object{
		"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": strconv.Itoa(nodeapi.PortBalancer),
	}})
	return append([]object{balancer}, objects...), nil
}

// calicoMTU is 0, for Calico to work it out, but where nodes have a public device that takes larger packets than theirs.
func calicoMTU(cluster spec.ClusterSpec) int {
	const inIP, inVXLAN, inWireGuard = 20, 50, 60
	c := *cluster.Networking.Calico
	switch {
	case c.MTU != 0 || cluster.CloudProvider != spec.CloudHetzner:
		return c.MTU
	case c.WireguardEnabled:
		return nodeapi.HetznerNetworkMTU - inWireGuard
	case cluster.Networking.UsesIPInIP():
		return nodeapi.HetznerNetworkMTU - inIP
	}
	return nodeapi.HetznerNetworkMTU - inVXLAN
}

func calicoEnvironment(cluster spec.ClusterSpec) map[string]string {
	c := *cluster.Networking.Calico
	vxlan, ipip := c.Encapsulation()
	variables := map[string]string{
		"CALICO_IPV4POOL_CIDR":    cluster.PodCIDR,
		"CALICO_IPV4POOL_VXLAN":   vxlan,
		"CALICO_IPV4POOL_IPIP":    ipip,
		"IP_AUTODETECTION_METHOD": cmp.Or(c.IPv4AutoDetectionMethod, "kubernetes-internal-ip"),
		"FELIX_IPTABLESBACKEND":   c.IptablesBackend,
		"FELIX_CHAININSERTMODE":   strings.ToLower(c.ChainInsertMode),
		"FELIX_LOGSEVERITYSCREEN": c.LogSeverityScreen,
	}
	for name, value := range map[string]any{
		"CALICO_IPV4POOL_BLOCK_SIZE":     c.BlockSize,
		"FELIX_WIREGUARDENABLED":         c.WireguardEnabled,
		"FELIX_PROMETHEUSMETRICSENABLED": c.PrometheusMetricsEnabled,
		"FELIX_PROMETHEUSMETRICSPORT":    c.PrometheusMetricsPort,
	} {
		if value != 0 && value != false {
			variables[name] = fmt.Sprint(value)
		}
	}
	maps.DeleteFunc(variables, func(_, value string) bool { return value == "" })
	return variables
}

func setEnvironment(container object, variables map[string]string) {
	var entries []any
	for _, entry := range children(container, "env") {
		if _, replaced := variables[fmt.Sprint(entry["name"])]; !replaced {
			entries = append(entries, entry)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		entries = append(entries, object{"name": name, "value": variables[name]})
	}
	container["env"] = entries
}

// upstreamObjects reads a manifest, and marks its objects as Slipway's.
func upstreamObjects(manifest []byte) (objects []object, err error) {
	for decoder := yaml.NewDecoder(bytes.NewReader(manifest)); ; {
		var item object
		if err := decoder.Decode(&item); errors.Is(err, io.EOF) {
			return objects, nil
		} else if err != nil {
			return nil, err
		}
		metadata := child(item, "metadata")
		if metadata == nil {
			continue
		}
		labels := object{nodeapi.ManagedByLabel: "slipway"}
		maps.Copy(labels, child(metadata, "labels"))
		metadata["labels"] = labels
		delete(item, "status")
		objects = append(objects, item)
	}
}
