package nodeconfig

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/slipway/slipway/internal/nodeapi"
	"github.com/slipway/slipway/internal/spec"
)

func secureProxy(proxy spec.EgressProxy) string {
	return cmp.Or(proxy.HTTPSProxy.URL(), proxy.HTTPProxy.URL())
}

// proxyVariables is ProxyVariables for this machine.
func (b *builder) proxyVariables(direct ...string) map[string]string {
	return proxyEnvironment(b.Spec, []string{b.machine.Address.String()}, direct)
}

// ProxyVariables returns the environment that sends a pod through the spec's HTTP proxy, or nil if there is none.
// The cluster's own ranges, the spec's exclusions and the given hosts are reached directly. It may hold a password.
func ProxyVariables(cluster spec.ClusterSpec, direct ...string) map[string]string {
	return proxyEnvironment(cluster, nil, direct)
}

func proxyEnvironment(cluster spec.ClusterSpec, own, direct []string) map[string]string {
	proxy := cluster.EgressProxy
	secure := secureProxy(proxy)
	if secure == "" {
		return nil
	}
	direct = slices.Concat(
		[]string{"localhost", loopback.String()}, own,
		[]string{cluster.PodCIDR, cluster.ServiceClusterIPRange, ".svc", "." + cluster.ClusterDNSDomain},
		direct, spec.SplitList(proxy.Excludes))
	variables := map[string]string{"https_proxy": secure, "http_proxy": proxy.HTTPProxy.URL(), "no_proxy": strings.Join(direct, ",")}
	for name, value := range maps.Clone(variables) {
		variables[strings.ToUpper(name)] = value
	}
	return variables
}

// proxyLines gives a unit the proxy through a file for root alone, since its URL may hold a password.
func (b *builder) proxyLines(name string, direct ...string) []string {
	variables := b.proxyVariables(direct...)
	if variables == nil {
		return nil
	}
	return []string{environmentFile + b.file(path.Join(nodeapi.ConfigDir, name+"-proxy.env"), 0o600, strings.Join(pairs(variables), "\n")+"\n")}
}

const environmentFile = "EnvironmentFile="

// nodeRanges covers every machine, and stays the same while machines with private addresses come and go.
func (b *builder) nodeRanges() []string {
	ranges := []string{"10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16"}
	for _, m := range b.Machines {
		for _, address := range m.Addresses() {
			if !address.IsPrivate() && (b.pull == nil || m.Name == b.machine.Name) {
				ranges = append(ranges, address.String())
			}
		}
	}
	return ranges
}
