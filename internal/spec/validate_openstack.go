package spec

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"
)

func (v *validator) openStack() {
	s := v.Config.Cluster.Spec
	o := s.CloudConfig.OpenStack
	for _, setting := range [][2]string{
		{"router.externalNetwork", o.Router.ExternalNetwork}, {"router.externalSubnet", o.Router.ExternalSubnet},
		{"loadbalancer.floatingNetwork", o.LoadBalancer.FloatingNetwork}, {"loadbalancer.floatingNetworkID", o.LoadBalancer.FloatingNetworkID},
		{"loadbalancer.floatingSubnet", o.LoadBalancer.FloatingSubnet}, {"loadbalancer.subnetID", o.LoadBalancer.SubnetID},
		{"loadbalancer.provider", o.LoadBalancer.Provider}, {"loadbalancer.flavorID", o.LoadBalancer.FlavorID},
		{"loadbalancer.ingressHostnameSuffix", o.LoadBalancer.IngressHostnameSuffix}, {"network.addressSortOrder", o.Network.AddressSortOrder},
		{"blockStorage.override-volume-az", o.BlockStorage.OverrideVolumeZone},
	} {
		v.optional(openStackPath+"."+setting[0], setting[1], checkCloudName)
	}
	v.each(openStackPath+".router.availabilityZoneHints", o.Router.AvailabilityZoneHints, checkCloudName)
	v.each(openStackPath+".network.availabilityZoneHints", o.Network.AvailabilityZoneHints, checkCloudName)
	v.each(openStackPath+".network.publicNetworkNames", o.Network.PublicNetworkNames, checkCloudName)
	v.each(openStackPath+".network.internalNetworkNames", o.Network.InternalNetworkNames, checkCloudName)
	if o.Router.ExternalSubnet != "" && o.Router.ExternalNetwork == "" {
		v.failf(openStackPath+".router.externalSubnet", "needs the network that it is in; set router.externalNetwork, which is --os-ext-net")
	}
	servers := o.Router.Nameservers()
	for i, server := range servers {
		if address, err := netip.ParseAddr(server); err != nil || !address.Is4() || address.IsUnspecified() || slices.Index(servers, server) < i {
			v.failf(openStackPath+".router.dnsServers", "%q is not one more IPv4 address; write them as in 192.0.2.53,192.0.2.54", server)
			break
		}
	}

	v.oneOf(openStackPath+".loadbalancer.method", o.LoadBalancer.Method, "ROUND_ROBIN", "LEAST_CONNECTIONS", "SOURCE_IP", ovnAlgorithm)
	if o.LoadBalancer.Provider == ovnProvider && !strings.HasPrefix(o.LoadBalancer.Algorithm(), "SOURCE_IP") {
		v.failf(openStackPath+".loadbalancer.method", "the provider ovn has only %s and SOURCE_IP; use one of those", ovnAlgorithm)
	}
	if calico := s.Networking.Calico; calico != nil && s.Networking.RoutesPodsPlainly() && len(s.Subnets) > 1 {
		v.failf("spec.networking.calico", "Neutron's routers know no routes to pods, and the cluster has several subnets; set encapsulationMode to vxlan or ipip, and remove Never")
	}
	v.monitor(openStackPath+".monitor", o.Monitor)
	v.serverMetadata("spec.cloudLabels", s.CloudLabels)
	v.serverGroups()
}

func (v *validator) monitor(path string, m OpenStackMonitor) {
	if m.MaxRetries > 10 {
		v.failf(path+".maxRetries", "%d is more than Octavia takes; use 1 to 10", m.MaxRetries)
	}
	valid := true
	for _, key := range []struct {
		name  string
		value Duration
	}{{".delay", m.Delay}, {".timeout", m.Timeout}} {
		if value := key.value.Or(time.Second); value < time.Second || value%time.Second != 0 {
			if valid = false; key.value.check() == nil {
				v.failf(path+key.name, "%s is not a time that Octavia takes; use whole seconds, at least 1s", key.value)
			}
		}
	}
	if delay, timeout, _ := m.Timing(); valid && timeout > delay {
		v.failf(path+".timeout", "%ds is longer than the %ds between checks; shorten it, or raise monitor.delay", timeout, delay)
	}
}

func (v *validator) serverMetadata(path string, labels map[string]string) {
	v.entries(path, labels, func(key, value string) error {
		switch {
		case key == "" || len(key) > 255 || len(value) > 255:
			return fmt.Errorf("a key of a server's metadata has 1 to 255 characters, and a value at most 255; change %q", key)
		case strings.HasPrefix(strings.ToLower(key), "slipway-"):
			return fmt.Errorf("keys that start with slipway- mark what the cluster owns; rename %q", key)
		}
		return checkLine(key + value)
	})
}

// serverGroups checks the groups' annotations against each other, and their labels.
func (v *validator) serverGroups() {
	first := map[string]InstanceGroup{}
	for _, group := range v.Config.Groups {
		name, o := group.Metadata.Name, group.OpenStack()
		v.serverMetadata(GroupPath(name, "spec.cloudLabels"), group.Spec.CloudLabels)
		if other, ok := first[o.ServerGroup]; !ok {
			first[o.ServerGroup] = group
		} else if other.OpenStack().Affinity != o.Affinity {
			v.failf(GroupPath(name, "metadata.annotations."+openStackPrefix+affinityKey),
				"differs from that of group %q, and both are in the server group %q; give them the same", other.Metadata.Name, o.ServerGroup)
		}
	}
}
