package addons

import (
	"fmt"
	"path"
	"slices"

	"github.com/slipway/slipway/internal/assets"
	"github.com/slipway/slipway/internal/nodeapi"
	"github.com/slipway/slipway/internal/nodeconfig"
)

// kubeRouter uses the node's own CNI plugins. It writes each node's range into their config, which must be there first.
func kubeRouter(cluster nodeconfig.Cluster) []object {
	const name = "kube-router"
	s := cluster.Spec
	if s.Networking.KubeRouter == nil {
		return nil
	}
	configDir := path.Dir(nodeapi.CNIConfigPath)
	configFile, image := path.Join(configDir, "10-kuberouter.conflist"), cluster.OwnBuild(assets.KubeRouterImage)
	plugins := object{"cniVersion": "0.3.1", "name": nodeapi.NetworkName, "plugins": []object{
		{"type": "bridge", "name": "kubernetes", "bridge": "kube-bridge", "isDefaultGateway": true, "hairpinMode": true, "ipam": object{"type": "host-local"}},
		{"type": "portmap", "capabilities": object{"portMappings": true}},
	}}
	install := container("install-config", image)
	install["command"] = []string{"/bin/sh", "-ec", `[ -e "$0" ] || { cp /etc/kube-router/plugins.json "$0.new"; mv "$0.new" "$0"; }`, configFile}
	extend(install, "volumeMounts", mount("cni", configDir), readOnly("config", "/etc/kube-router"))

	overlay := "subnet"
	if s.Networking.KubeRouter.TunnelsAlways() {
		overlay = "full"
	}
	first, last := s.NodePorts()
	router := hostContainer(name, image, "--run-router=true", "--run-firewall=true", fmt.Sprint("--run-service-proxy=", !s.KubeProxy.On()),
		"--enable-overlay=true", "--overlay-type="+overlay, "--bgp-graceful-restart=true",
		"--service-cluster-ip-range="+s.ServiceClusterIPRange, fmt.Sprintf("--service-node-port-range=%d-%d", first, last))
	if !s.KubeProxy.On() {
		// As kube-proxy does, it serves any address of a load balancer, and a pod that calls itself through a Service.
		router["args"] = append(router["args"].([]string), "--strict-external-ip-validation=false", "--hairpin-mode=true")
	}
	router["securityContext"], router["resources"] = object{"privileged": true}, requests("100m", "128Mi")
	health := object{"host": "127.0.0.1", "path": "/healthz", "port": 20244}
	router["readinessProbe"] = object{"httpGet": health, "periodSeconds": 3}
	router["livenessProbe"] = object{"httpGet": health, "initialDelaySeconds": 60, "timeoutSeconds": 5}
	lock, lockMount := iptablesLock()
	extend(router, "env", fieldVariable("NODE_NAME", "spec.nodeName"), fieldVariable("POD_NAME", "metadata.name"), variable("KUBE_ROUTER_CNI_CONF_FILE", configFile))
	extend(router, "volumeMounts", mount("cni", configDir), readOnly("modules", "/lib/modules"), lockMount)

	return slices.Concat(
		account(name,
			allow("", "namespaces pods services nodes endpoints", "get list watch"),
			allow("networking.k8s.io", "networkpolicies", "get list watch"),
			allow("discovery.k8s.io", "endpointslices", "get list watch")),
		[]object{
			resource("v1", "ConfigMap", systemNamespace, name, object{"data": object{"plugins.json": text(plugins)}}),
			hostDaemons(name, object{
				"initContainers": []object{install}, "containers": []object{router}, "hostPID": true, "priorityClassName": "system-node-critical",
				"volumes": []object{hostFolder("cni", configDir), hostFolder("modules", "/lib/modules"), lock, configVolume(name)},
			}),
		})
}
