package spec

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/slipway/slipway/internal/spec/source"
)

// cloud checks the settings that any cloud reads, and then its own.
func (v *validator) cloud() {
	s := v.Config.Cluster.Spec
	v.optional("spec.networkID", s.NetworkID, checkCloudName)
	v.optional("spec.sshKeyName", s.SSHKeyName, checkCloudName)
	v.subnets()
	access := checkAccess
	if v.Config.OnAWS() {
		access = checkAWSAccess
	}
	v.each("spec.sshAccess", s.SSHAccess, access)
	v.each("spec.kubernetesApiAccess", s.KubernetesAPIAccess, access)
	v.each("spec.nodePortAccess", s.NodePortAccess, access)
	v.oneOf("spec.topology.dns.type", s.Topology.DNS.Type, DNSNone, DNSPublic, DNSPrivate)
	if balancer := s.API.LoadBalancer; balancer != nil {
		v.oneOf("spec.api.loadBalancer.type", balancer.Type, LoadBalancerPublic, LoadBalancerInternal)
	}
	v.records()
	v.etcdMembers()
	for _, group := range v.Config.Groups {
		v.cloudGroup(group)
	}
	if v.Config.OnAWS() {
		v.aws()
		return
	}
	if v.Config.OnHetzner() {
		v.hetzner()
	} else {
		v.openStack()
	}
	if !v.storing {
		v.sshAccess()
	}
}

func (v *validator) oneOf(path, value string, allowed ...string) {
	if value != "" && !slices.Contains(allowed, value) {
		v.failf(path, "%q is not one of %s", value, strings.Join(allowed, ", "))
	}
}

// checkCloudName takes the name or ID of something in a cloud, which only the cloud can check further.
func checkCloudName(name string) error {
	if name == "" || len(name) > 255 || name != strings.TrimSpace(name) {
		return fmt.Errorf("%q is not a name or an ID; use 1 to 255 characters, with no space at either end", name)
	}
	return checkLine(name)
}

func checkAccess(text string) error {
	prefix, ok := parseAddressOrRange(text)
	switch {
	case !ok:
		return fmt.Errorf("%q is not a range or one machine's address; write 192.0.2.0/24, or 0.0.0.0/0 for everyone", text)
	case prefix.Bits() == 0 && !prefix.Addr().IsUnspecified():
		return fmt.Errorf("%s admits everyone; write %s if you mean that, or %s for one address", text, prefix.Masked(), prefix.Addr())
	}
	return nil
}

// sshAccess makes sure that Slipway itself can log in. A security group of the user's may admit it too.
func (v *validator) sshAccess() {
	admitted := slices.ContainsFunc(AccessRanges(v.Config.Cluster.Spec.SSHAccess), func(p netip.Prefix) bool { return p.Addr().Is4() })
	byGroup := !v.Config.OnHetzner() && slices.ContainsFunc(v.Config.Groups, func(g InstanceGroup) bool { return len(g.Spec.AdditionalSecurityGroups) > 0 })
	if !admitted && !byGroup {
		v.failf("spec.sshAccess", "lists no IPv4 range, which admits nobody, and Slipway sets servers up over SSH; add the range that you run Slipway from")
	}
}

func (v *validator) subnets() {
	s := v.Config.Cluster.Spec
	network, err := parseRange(s.NetworkCIDR)
	if s.NetworkCIDR != "" {
		v.check("spec.networkCIDR", err)
	}
	if len(s.Subnets) == 0 || len(s.Subnets) > maxSubnets {
		v.failf("spec.subnets", "a cluster has 1 to %d subnets, such as %s", maxSubnets, exampleSubnets[s.CloudProvider])
		return
	}
	for i, subnet := range s.Subnets {
		path, earlier := fmt.Sprintf("spec.subnets[%d]", i), s.Subnets[:i]
		v.check(path+".name", checkCloudName(subnet.Name))
		v.optional(path+".zone", subnet.Zone, checkCloudName)
		v.optional(path+".id", subnet.ID, checkCloudName)
		v.oneOf(path+".type", string(subnet.Type), string(SubnetPublic), string(SubnetPrivate), string(SubnetUtility))
		if slices.ContainsFunc(earlier, func(other Subnet) bool { return other.Name == subnet.Name }) {
			v.failf(path+".name", "two subnets are called %q; rename one", subnet.Name)
		}
		switch {
		case v.Config.OnHetzner():
		case subnet.CIDR != "":
			v.subnetRange(path+".cidr", subnet, earlier)
		case subnet.ID != "":
		case s.NetworkCIDR == "":
			v.failf(path, "has no range; give it a cidr or the id of an existing subnet, or set spec.networkCIDR")
		case network.IsValid():
			_, err := DivideNetwork(network, s.Subnets)
			v.failf("spec.networkCIDR", "%v; widen it, or give each subnet a cidr", err)
		}
	}
}

const maxSubnets = 100

var exampleSubnets = map[string]string{
	CloudAWS:       "{name: eu-west-1a, zone: eu-west-1a, type: Private, cidr: 10.0.0.0/24}",
	CloudOpenStack: "{name: nova, zone: nova, type: Private, cidr: 10.0.0.0/24}",
	CloudHetzner:   "{name: fsn1, zone: fsn1, type: Public}",
}

func (v *validator) subnetRange(path string, subnet Subnet, earlier []Subnet) {
	prefix, err := parseRange(subnet.CIDR)
	if v.check(path, err); err != nil {
		return
	}
	if _, written := v.Origins[path]; !written && v.Origins != nil {
		path = "spec.networkCIDR"
	}
	if prefix.Bits() > 29 && !v.Config.OnAWS() {
		v.failf(path, "%s has no room for a machine beside the gateway and DHCP; use a /28 or wider", prefix)
	}
	for _, other := range earlier {
		// Zones may share one existing subnet.
		if taken, err := netip.ParsePrefix(other.CIDR); err == nil && taken.Overlaps(prefix) && (subnet.ID == "" || subnet.ID != other.ID) {
			v.failf(path, "%s overlaps %s of subnet %q; move one of them", prefix, taken, other.Name)
		}
	}
	v.check(path, v.Config.Cluster.Spec.CheckSubnetRange(prefix))
}

// CheckSubnetRange says why machines cannot have their addresses in a range.
func (s ClusterSpec) CheckSubnetRange(subnet netip.Prefix) error {
	for _, other := range []struct{ what, field, text string }{
		{"pod", "podCIDR", s.PodCIDR}, {"service", "serviceClusterIPRange", s.ServiceClusterIPRange},
	} {
		if prefix, err := netip.ParsePrefix(other.text); err == nil && prefix.Overlaps(subnet) {
			return fmt.Errorf("the subnet %s overlaps the %s range %s; move it, or set spec.%s to another range", subnet, other.what, prefix, other.field)
		}
	}
	return nil
}

var uuidForm = regexp.MustCompile(`^[0-9a-fA-F]{8}(-?[0-9a-fA-F]{4}){3}-?[0-9a-fA-F]{12}$`)

func (v *validator) records() {
	c := v.Config
	zone := strings.ToLower(strings.TrimSuffix(c.Cluster.Spec.DNSZone, "."))
	if c.OnAWS() && c.Cluster.Spec.HostedZoneID() != "" {
		zone = ""
	}
	if zone != "" && !isHostName(zone) {
		v.failf("spec.dnsZone", "%q is not the name or the ID of a DNS zone, such as example.com", c.Cluster.Spec.DNSZone)
		return
	}
	record := func(path, name string) {
		switch {
		case name == "":
		case !isHostName(name) || isAddress(name):
			v.failf(path, "%q cannot be the name of a DNS record; use one such as api.example.com, or set topology.dns.type to None", name)
		case !uuidForm.MatchString(zone) && !inZone(name, zone):
			v.failf("spec.dnsZone", "the record %s is not in the zone %s; name the zone that holds it, or change %s", name, zone, path)
		}
	}
	record("spec.masterPublicName", c.APIRecord())
	record("spec.topology.bastion.bastionPublicName", c.BastionRecord())
	if c.APIRecord() != "" && strings.EqualFold(c.APIRecord(), c.BastionRecord()) {
		v.failf("spec.topology.bastion.bastionPublicName", "%s is the API's name; give the bastion another", c.APIRecord())
	}
}

// inZone holds for any record if no zone is named.
func inZone(record, zone string) bool {
	return zone == "" || strings.HasSuffix(strings.ToLower("."+record), strings.ToLower("."+strings.TrimSuffix(zone, ".")))
}

func (c Config) etcdGroups() (names []string) {
	for _, group := range c.Groups {
		if slices.Contains(group.Spec.Role.Roles(), RoleEtcd) {
			names = append(names, group.Metadata.Name)
		}
	}
	return names
}

func (v *validator) etcdMembers() {
	groups := v.Config.etcdGroups()
	for i, etcd := range v.Config.Cluster.Spec.EtcdClusters {
		if etcd.Name != mainEtcd {
			continue
		}
		named := map[string]bool{}
		for j, member := range etcd.Members {
			path := fmt.Sprintf("spec.etcdClusters[%d].etcdMembers[%d]", i, j)
			v.optional(path+".volumeType", member.VolumeType, checkCloudName)
			if named[member.InstanceGroup] {
				v.failf(path+".instanceGroup", "two members name the group %q; keep one, which describes the volumes of all its machines", member.InstanceGroup)
			} else if !v.storing && !slices.Contains(groups, member.InstanceGroup) {
				v.failf(path+".instanceGroup", "%q is not a control-plane or etcd group; name one of those (%s), or remove the member", member.InstanceGroup, strings.Join(groups, ", "))
			}
			named[member.InstanceGroup] = true
		}
	}
}

func (v *validator) cloudGroup(group InstanceGroup) {
	path, g, s := GroupPath(group.Metadata.Name, "spec"), group.Spec, v.Config.Cluster.Spec
	v.optional(path+".image", g.Image, checkCloudName)
	v.optional(path+".machineType", g.MachineType, checkCloudName)
	v.optional(path+".rootVolumeType", g.RootVolumeType, checkCloudName)
	if !v.Config.OnAWS() {
		v.check(path+".rootVolumeSize", checkVolumeSize(g.RootVolumeSize))
	}
	v.each(path+".zones", g.Zones, checkCloudName)
	v.each(path+".additionalSecurityGroups", g.AdditionalSecurityGroups, checkCloudName)
	var names []string
	for _, subnet := range s.Subnets[:min(len(s.Subnets), maxSubnets)] {
		names = append(names, subnet.Name)
	}
	v.each(path+".subnets", g.Subnets, func(name string) error {
		if len(names) > 0 && !slices.Contains(names, name) {
			return fmt.Errorf("the cluster has no subnet %q; use one of %s, or add it to spec.subnets", name, source.Printable(strings.Join(names, ", ")))
		}
		return nil
	})
	seen := map[string]bool{}
	for i, part := range g.AdditionalUserData {
		at := fmt.Sprintf("%s.additionalUserData[%d]", path, i)
		if !partNameForm().MatchString(part.Name) || seen[part.Name] {
			v.failf(at+".name", "%q cannot be the part's file name; give each its own, of letters, digits and - _ .", part.Name)
		}
		seen[part.Name] = true
		if !slices.Contains(userDataTypes, part.Type) {
			v.failf(at+".type", "%q is not a type that cloud-init reads; use one of %s", part.Type, strings.Join(userDataTypes, ", "))
		}
		if part.Content == "" {
			v.check(at+".content", errors.New("is empty; fill it in, or remove the part"))
		}
	}
	if s.CloudProvider != CloudOpenStack {
		return
	}
	for _, key := range slices.Sorted(maps.Keys(group.Metadata.Annotations)) {
		at := GroupPath(group.Metadata.Name, "metadata.annotations."+source.Printable(key))
		v.check(at, new(OpenStackGroup).read(key, group.Metadata.Annotations[key]))
	}
}

var (
	partNameForm  = longForm(`^\w[-\w.]{0,127}$`)
	userDataTypes = strings.Fields(`text/x-shellscript text/cloud-config text/cloud-boothook text/cloud-config-archive text/jinja2 text/part-handler
		text/x-include-url text/x-include-once-url text/x-shellscript-per-boot text/x-shellscript-per-instance text/x-shellscript-per-once`)
)
