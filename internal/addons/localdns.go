package addons

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/slipway/slipway/internal/assets"
	"github.com/slipway/slipway/internal/nodeconfig"
)

const (
	cacheHealthPort = 9254
	cacheBlock      = `%s {
    errors
    bind %s
%s    cache 30
    prometheus %[2]s:9253
}
`
)

// cacheCorefile asks the cluster's DNS over TCP, where a lost packet costs no five seconds.
func cacheCorefile(cluster nodeconfig.Cluster) string {
	dns := cluster.Spec.KubeDNS
	address := dns.NodeLocalDNS.Address()
	inside := fmt.Sprintf("    forward . %s {\n        force_tcp\n    }\n", nodeconfig.DNSAddress(cluster.Spec))
	outside := forwarding(cluster)
	if outside == "" || dns.NodeLocalDNS.ForwardToKubeDNS {
		outside = inside
	}
	zones := append([]string{cluster.Spec.ClusterDNSDomain, "in-addr.arpa", "ip6.arpa"}, slices.Sorted(maps.Keys(dns.StubDomains))...)
	return fmt.Sprintf(cacheBlock, strings.Join(zones, ":53 ")+":53", address, inside) +
		fmt.Sprintf(cacheBlock, ".:53", address, fmt.Sprintf("%s    health %s:%d\n    reload\n", outside, address, cacheHealthPort))
}

// nodeLocalDNS runs the cluster's own CoreDNS image as a cache, on an address that each node's config provides.
func nodeLocalDNS(cluster nodeconfig.Cluster) []object {
	const namespace, name = "kube-system", "node-local-dns"
	settings := cluster.Spec.KubeDNS.NodeLocalDNS
	if !settings.Enabled {
		return nil
	}
	cache := coreDNSContainer(cluster.Software.Images[assets.CoreDNS])
	delete(cache, "ports") // On the host's network they would claim port 53 of every address.
	health := object{"host": settings.Address(), "port": cacheHealthPort, "path": "/health"}
	cache["readinessProbe"].(object)["httpGet"], cache["livenessProbe"].(object)["httpGet"] = health, health
	cache["resources"].(object)["requests"] = object{"cpu": "25m", "memory": "30Mi"}
	cache["volumeMounts"] = []object{{"name": "config", "mountPath": "/etc/coredns", "readOnly": true}}

	labels := object{"k8s-app": name}
	return []object{
		resource("v1", "ConfigMap", namespace, name, object{"data": object{"Corefile": cacheCorefile(cluster)}}),
		resource("apps/v1", "DaemonSet", namespace, name, object{"spec": object{
			"selector":       object{"matchLabels": labels},
			"updateStrategy": object{"rollingUpdate": object{"maxUnavailable": "10%"}},
			"template": object{"metadata": object{"labels": labels}, "spec": object{
				"hostNetwork":                  true,
				"dnsPolicy":                    "Default",
				"priorityClassName":            "system-node-critical",
				"automountServiceAccountToken": false,
				"tolerations":                  []object{{"operator": "Exists"}},
				"securityContext":              dnsPodSecurity,
				"volumes":                      []object{{"name": "config", "configMap": object{"name": name}}},
				"containers":                   []object{cache},
			}},
		}}),
	}
}
