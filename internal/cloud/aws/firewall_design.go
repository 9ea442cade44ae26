package aws

import (
	"fmt"
	"slices"

	"github.com/slipway/slipway/internal/nodeapi"
	"github.com/slipway/slipway/internal/plan"
	"github.com/slipway/slipway/internal/spec"
)

// The cluster's security groups, by how their names start. These are kOps's.
const (
	guardControlPlane    = "masters"
	guardWorkers         = "nodes"
	guardBastions        = "bastion"
	guardAPIBalancer     = "api-elb"
	guardBastionBalancer = "bastion-elb"
)

var roleGuards = map[spec.GroupRole]string{
	spec.GroupControlPlane: guardControlPlane, spec.GroupNode: guardWorkers, spec.GroupBastion: guardBastions,
}

const (
	portSSH                = 22
	lastPort               = 65535
	securityGroupNameLimit = 255
)

// traffic is what a rule lets in. A protocol without ports has none set.
type traffic struct {
	protocol    string
	first, last int
}

var (
	allTraffic = traffic{protocol: "-1"}
	allICMP    = traffic{"icmp", -1, -1}
	ipInIP     = traffic{protocol: "4"}
)

func tcp(port int) traffic { return traffic{"tcp", port, port} }

func (t traffic) String() string {
	switch t {
	case allTraffic:
		return "all"
	case allICMP:
		return "icmp"
	case ipInIP:
		return "ipip"
	}
	return fmt.Sprintf("%s-%dto%d", t.protocol, t.first, t.last)
}

// peer is where a rule lets traffic in from.
type peer struct {
	name, field string
	value       any
}

func addressPeers(access []string) (peers []peer) {
	for _, prefix := range spec.AccessRanges(access) {
		field := "cidr_ipv6"
		if prefix.Addr().Is4() {
			field = "cidr_ipv4"
		}
		peers = append(peers, peer{prefix.String(), field, prefix.String()})
	}
	for _, id := range spec.PrefixLists(access) {
		peers = append(peers, peer{id, "prefix_list_id", id})
	}
	return peers
}

func groupPeer(name string, id any) peer { return peer{name, "referenced_security_group_id", id} }

func (d *design) guard(name string) plan.Ref { return refTo(kindSecurityGroup, d.named(name)) }

// securityGroupOfRole returns the cluster's own group for a role. There is one for bastions only if the spec has some.
func (d *design) securityGroupOfRole(role spec.GroupRole) plan.Ref { return d.guard(roleGuards[role]) }

// securityGroupOf is like vpcID, for the one security group that Slipway gives a group's instances.
func (d *design) securityGroupOf(group spec.InstanceGroup) any {
	if override := group.Spec.SecurityGroupOverride; override != "" {
		return override
	}
	return d.securityGroupOfRole(group.Spec.Role)
}

// rolePeers returns all security groups that stand for a role.
func (d *design) rolePeers(role spec.GroupRole) []peer {
	peers := []peer{groupPeer(roleGuards[role], d.securityGroupOfRole(role))}
	for _, group := range d.Config.Groups {
		if override := group.Spec.SecurityGroupOverride; override != "" && group.Spec.Role == role {
			peers = append(peers, groupPeer(override, override))
		}
	}
	for _, override := range d.facts.Running.Overrides[roleTags[role]] {
		peers = append(peers, groupPeer(override, override))
	}
	return peers
}

func (d *design) addFirewall() {
	// These two stay even if every group overrides them: instances that have not been replaced yet are in them.
	d.addSecurityGroup(guardControlPlane, "control plane")
	d.addSecurityGroup(guardWorkers, "workers")
	controlPlane, workers := d.rolePeers(spec.GroupControlPlane), d.rolePeers(spec.GroupNode)
	d.allow(guardControlPlane, controlPlane, allTraffic)
	d.allow(guardWorkers, slices.Concat(controlPlane, workers), allTraffic)
	// All but etcd, so that any pod network and any scraper works.
	d.allow(guardControlPlane, workers, traffic{"tcp", 1, nodeapi.PortEtcdClient - 1}, traffic{"tcp", nodeapi.PortEtcdPeer + 1, lastPort},
		traffic{"udp", 1, lastPort}, allICMP, ipInIP)

	first, last := d.spec.NodePorts()
	d.allow(guardWorkers, addressPeers(d.spec.NodePortAccess), traffic{"tcp", first, last}, traffic{"udp", first, last})
	d.addAPIAccess()
	d.addSSHAccess()
}

func (d *design) addAPIAccess() {
	if override := d.spec.APIBalancer().SecurityGroupOverride; override != "" {
		d.allow(guardControlPlane, []peer{groupPeer(override, override)}, tcp(nodeapi.PortAPI))
		return
	}
	balancer := d.addSecurityGroup(guardAPIBalancer, "API load balancer")
	d.allow(guardAPIBalancer, addressPeers(d.spec.KubernetesAPIAccess), tcp(portHTTPS))
	d.allow(guardControlPlane, []peer{balancer}, tcp(nodeapi.PortAPI))
}

func (d *design) addSSHAccess() {
	from := addressPeers(d.spec.SSHAccess)
	if slices.ContainsFunc(d.Config.Groups, func(g spec.InstanceGroup) bool { return g.Spec.Role == spec.GroupBastion }) {
		d.addSecurityGroup(guardBastions, "bastions")
		if d.Config.HasBastion() {
			balancer := d.addSecurityGroup(guardBastionBalancer, "bastion load balancer")
			d.allow(guardBastionBalancer, from, tcp(portSSH))
			from = []peer{balancer}
		}
		d.allow(guardBastions, from, tcp(portSSH))
		from = d.rolePeers(spec.GroupBastion)
	}
	d.allow(guardControlPlane, from, tcp(portSSH))
	d.allow(guardWorkers, from, tcp(portSSH))
}

func (d *design) addSecurityGroup(guard, members string) peer {
	name := d.named(guard)
	group := d.addTagged(kindSecurityGroup, name, plan.Fields{
		"name": d.uniqueName(name, securityGroupNameLimit), "description": "Slipway: " + members, "vpc_id": d.vpcID(),
	})
	d.add(plan.Resource{
		Key:    plan.Key{Kind: kindEgressRule, Name: name},
		Fields: plan.Fields{"security_group_id": group, "ip_protocol": allTraffic.protocol, "cidr_ipv4": everywhere},
		Inputs: plan.Fields{attrNew: plan.Ref{Key: group.Key, Attr: attrNew}},
	})
	return groupPeer(guard, group)
}

// allow names each rule after all that it says, so a changed list adds and removes rules, and alters none.
func (d *design) allow(guard string, peers []peer, kinds ...traffic) {
	for _, from := range peers {
		for _, t := range kinds {
			name := d.named(fmt.Sprintf("from-%s-%s-%s", from.name, t, guard))
			fields := plan.Fields{"security_group_id": d.guard(guard), "ip_protocol": t.protocol, from.field: from.value}
			if t.first != 0 {
				fields["from_port"], fields["to_port"] = t.first, t.last
			}
			if !d.has(plan.Key{Kind: kindIngressRule, Name: name}) {
				d.addTagged(kindIngressRule, name, fields)
			}
		}
	}
}
