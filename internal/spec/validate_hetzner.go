package spec

import (
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strings"
)

// Hetzner's volumes, in GB.
const smallestHetznerVolume, largestHetznerVolume = 10, 10240

func (v *validator) hetzner() {
	s := v.Config.Cluster.Spec
	v.hetznerNetwork()
	v.hetznerLabels("spec.cloudLabels", s.CloudLabels)
	v.optional(hetznerPath+".loadBalancerType", s.CloudConfig.Hetzner.LoadBalancerType, checkHetznerName)
	v.each(hetznerPath+".openPorts", s.CloudConfig.Hetzner.OpenPorts, func(text string) error {
		_, err := parseOpenPort(text)
		return err
	})
	if s.exposesAPI() && len(s.KubernetesAPIAccess) == 0 {
		v.failf("spec.kubernetesApiAccess", "is empty, but %s", unfilteredBalancer)
	}
	for i, etcd := range s.EtcdClusters {
		for j, member := range etcd.Members {
			if size := member.VolumeSize; etcd.Name == mainEtcd && size != 0 && (size < smallestHetznerVolume || size > largestHetznerVolume) {
				v.failf(fmt.Sprintf("spec.etcdClusters[%d].etcdMembers[%d].volumeSize", i, j), "a volume has %d to %d GB, not %d", smallestHetznerVolume, largestHetznerVolume, size)
			}
		}
	}
	servers := 0
	for _, group := range v.Config.Groups {
		if group.ListsHosts() {
			v.existingGroup(group)
		} else {
			servers += group.Size()
			v.hetznerGroup(group)
		}
	}
	if s.HasNetwork() && servers > HetznerNetworkServers {
		v.failf("spec.networkCIDR", "a private network holds %d servers, and the cluster has %d; a larger cluster has neither networkCIDR nor networkID, and uses public addresses",
			HetznerNetworkServers, servers)
	}
}

func (v *validator) hetznerNetwork() {
	s := v.Config.Cluster.Spec
	vSwitch := s.CloudConfig.Hetzner.VSwitch
	if network, err := parseRange(s.NetworkCIDR); err == nil && s.NetworkID == "" {
		if !network.Addr().IsPrivate() || !lastAddress(network).IsPrivate() || network.Bits() > 24 {
			v.failf("spec.networkCIDR", "Hetzner takes a /24 or wider within 10.0.0.0/8, 172.16.0.0/12 or 192.168.0.0/16, and not %s", network)
		}
		v.check("spec.networkCIDR", s.CheckSubnetRange(network))
		v.optional(hetznerPath+".vSwitch.cidr", vSwitch.CIDR, func(text string) error {
			prefix, err := parseRange(text)
			if servers, _ := s.HetznerSubnets(); err == nil && (!network.Contains(prefix.Addr()) || prefix.Overlaps(servers) || prefix.Bits() > 29) {
				err = fmt.Errorf("%s must be a /29 or wider in the upper half of %s, since Cloud servers have the lower", prefix, network)
			}
			return err
		})
	}
	if vSwitch != (VSwitch{}) && vSwitch.ID <= 0 {
		v.failf(hetznerPath+".vSwitch.id", "give the number that Robot shows for the vSwitch")
	}
	if s.HasNetwork() {
		return
	}
	const needsNetwork = "needs a private network; set networkCIDR or networkID"
	if vSwitch.ID > 0 {
		v.failf(hetznerPath+".vSwitch.id", "a vSwitch %s", needsNetwork)
	}
	if s.API.LoadBalancer != nil && s.APIBalancer().Type == LoadBalancerInternal {
		v.failf("spec.api.loadBalancer.type", "an Internal load balancer %s", needsNetwork)
	}
	if v.Config.HasBastion() {
		v.failf("spec.networkCIDR", "a bastion %s", needsNetwork)
	}
	v.needBuiltin("a cluster without a private network")
}

// lastAddress returns the highest address of an IPv4 range.
func lastAddress(prefix netip.Prefix) netip.Addr {
	address := prefix.Masked().Addr().As4()
	for bit := prefix.Bits(); bit < 32; bit++ {
		address[bit/8] |= 0x80 >> (bit % 8)
	}
	return netip.AddrFrom4(address)
}

// needBuiltin refuses a network that would send pods' packets in clear between public addresses, or too large for a vSwitch.
func (v *validator) needBuiltin(what string) {
	switch network := v.Config.Cluster.Spec.Networking; {
	case network.Builtin == nil:
		v.failf("spec.networking."+network.Name(), "%s needs the built-in network, which finds the way between the nodes and encrypts it; write builtin: {}", what)
	case network.Builtin.WireGuard == Never:
		v.failf("spec.networking.builtin.wireGuard", "%s needs WireGuard; remove this", what)
	}
}

func (v *validator) hetznerGroup(group InstanceGroup) {
	c, path := v.Config, GroupPath(group.Metadata.Name, "spec")
	v.optional(path+".image", group.Spec.Image, checkHetznerName)
	v.optional(path+".machineType", group.Spec.MachineType, checkHetznerName)
	v.hetznerLabels(path+".cloudLabels", group.Spec.CloudLabels)
	for i := range min(group.Size(), maxSubnets) {
		switch place := c.Place(group, i); {
		case place.Zone == "":
			v.failf(path+".subnets", "the group has no location; give its subnets a zone, such as fsn1")
		case place.Public:
		case group.Spec.Role == GroupBastion:
			v.failf(path+".associatePublicIp", "a bastion needs a public address; remove this")
		case !c.Cluster.Spec.HasNetwork():
			v.failf(path+".subnets", "its servers would have no address at all; make its subnets Public, or set networkCIDR or networkID")
		case !c.HasBastion() && c.Cluster.Spec.NetworkID == "":
			v.failf(path+".subnets", "its servers have no public address, and nothing leads into the new network, so SSH cannot reach them; "+
				"add a group with role Bastion (--bastion), make its subnets Public, or name in networkID a network that you can reach")
		}
	}
}

var placeForm = regexp.MustCompile(`^(.+)-[1-9]\d*$`)

func (v *validator) existingGroup(group InstanceGroup) {
	path := GroupPath(group.Metadata.Name, "spec")
	if group.Spec.Role != GroupNode {
		v.failf(path+".role", "on Hetzner, existing machines are workers, and the control plane is on Cloud servers; use role Node, or cloudProvider metal for a cluster of existing machines alone")
	}
	for i, host := range group.Spec.Hosts {
		at := fmt.Sprintf("%s.hosts[%d]", path, i)
		v.needBuiltin("a cluster with dedicated servers or other hosts")
		if len(host.Roles) > 0 && !slices.Equal(host.Roles, []Role{RoleWorker}) {
			v.failf(at+".roles", "on Hetzner, existing machines are workers; remove this")
		}
		if match := placeForm.FindStringSubmatch(strings.ToLower(host.Name)); match != nil {
			if other := v.Config.group(match[1]); other.Metadata.Name != "" && !other.ListsHosts() {
				v.failf(at+".name", "the servers of instance group %s have names such as %q; choose another", match[1], host.Name)
			}
		}
		v.optional(at+".robot", host.Robot, checkCloudName)
		if host.Robot != "" && host.AccessAddress != "" {
			v.failf(at+".accessAddress", "Robot says where a dedicated server is reached; remove this")
		}
	}
}

func checkHetznerName(name string) error {
	if !labelPartForm.MatchString(name) {
		return fmt.Errorf("%q is not a name or an ID of Hetzner's, such as cx23, lb11 or ubuntu-24.04", name)
	}
	return nil
}

func (v *validator) hetznerLabels(path string, labels map[string]string) {
	v.labels(path, labels)
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		if strings.HasPrefix(key, "slipway/") || strings.HasPrefix(key, "hetzner.cloud/") {
			v.failf(path, "keys that start with slipway/ or hetzner.cloud/ are reserved; rename %q", key)
		}
	}
}
