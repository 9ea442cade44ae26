package openstack

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strconv"

	"github.com/slipway/slipway/internal/nodeapi"
	"github.com/slipway/slipway/internal/plan"
	"github.com/slipway/slipway/internal/spec"
)

// The security groups. Machines that run only etcd are in the control plane's.
const (
	groupControlPlane = "control-plane"
	groupNodes        = "nodes"
	groupBastion      = "bastion"
)

const (
	portSSH = 22
	// portNodeExporter is where Prometheus's usual set-up reads each machine.
	portNodeExporter = 9100
	lastPort         = 65535
	protocolIPInIP   = "4"
)

// traffic is a protocol with a range of ports. Its zero value is everything.
type traffic struct {
	protocol    string
	first, last int
}

func tcp(port int) traffic { return traffic{"tcp", port, port} }
func udp(port int) traffic { return traffic{"udp", port, port} }

func (t traffic) String() string {
	text := cmp.Or(t.protocol, "all")
	if _, err := strconv.Atoi(text); err == nil {
		text = "protocol " + text
	}
	switch t.first {
	case 0:
		return text
	case t.last:
		return fmt.Sprintf("%s %d", text, t.first)
	}
	return fmt.Sprintf("%s %d-%d", text, t.first, t.last)
}

// securityGroups returns the set of groups for the port of a place. A bastion has no roles.
func (d *design) securityGroups(roles []spec.Role) []any {
	switch {
	case len(roles) == 0:
		d.network.hasBastionPort = true
		return []any{ref(kindSecurityGroup, groupBastion)}
	case slices.Contains(roles, spec.RoleControlPlane) || slices.Contains(roles, spec.RoleEtcd):
		return []any{ref(kindSecurityGroup, groupControlPlane)}
	}
	return []any{ref(kindSecurityGroup, groupNodes)}
}

// addSecurityGroups adds the groups, and every rule but those for clients of the API.
func (d *design) addSecurityGroups() {
	s := d.Config.Cluster.Spec
	d.addSecurityGroup(groupControlPlane)
	d.addSecurityGroup(groupNodes)
	d.allowGroup(groupControlPlane, traffic{}, groupControlPlane)
	for _, t := range d.fromWorkers() {
		d.allowGroup(groupControlPlane, t, groupNodes)
	}
	// Pods on the host's network may listen on any port of a worker.
	d.allowGroup(groupNodes, traffic{}, groupControlPlane)
	d.allowGroup(groupNodes, traffic{}, groupNodes)

	first, last := s.NodePorts()
	for _, protocol := range []string{"tcp", "udp"} {
		d.allowRanges(groupNodes, traffic{protocol, first, last}, spec.AccessRanges(s.NodePortAccess))
	}

	ssh := spec.AccessRanges(s.SSHAccess)
	if len(ssh) == 0 {
		d.warn("spec.sshAccess is empty, which admits nobody; Slipway sets servers up over SSH, so add the range that it runs from")
	}
	if d.network.hasBastionPort {
		d.addSecurityGroup(groupBastion)
		d.allowRanges(groupBastion, tcp(portSSH), ssh)
	}
	for _, group := range []string{groupControlPlane, groupNodes} {
		if d.network.hasBastionPort {
			d.allowGroup(group, tcp(portSSH), groupBastion)
		}
		if !d.Config.HasBastion() {
			d.allowRanges(group, tcp(portSSH), ssh)
		}
	}
}

// fromWorkers is what workers may send to the control plane. It leaves out etcd and SSH.
func (d *design) fromWorkers() []traffic {
	s := d.Config.Cluster.Spec
	if d.carriesPods() {
		// Pods on the control plane listen on any port, and a network of the user's may too.
		return []traffic{
			{protocol: "icmp"}, {protocol: protocolIPInIP}, {"udp", 1, lastPort},
			{"tcp", 1, portSSH - 1}, {"tcp", portSSH + 1, nodeapi.PortEtcdClient - 1}, {"tcp", nodeapi.PortEtcdPeer + 1, lastPort},
		}
	}
	allowed := []traffic{{protocol: "icmp"}, tcp(nodeapi.PortAPI), tcp(nodeapi.PortIssuer), tcp(nodeapi.PortKubelet), tcp(portNodeExporter)}
	if s.Monitoring.On() {
		allowed = append(allowed, tcp(nodeapi.PortEtcdMetrics), tcp(nodeapi.PortAgentMetrics), tcp(nodeapi.PortProxyMetrics),
			tcp(nodeapi.PortControllerManager), tcp(nodeapi.PortScheduler))
	}
	if s.Networking.Name() == spec.NetworkBuiltin {
		allowed = append(allowed, udp(nodeapi.PortVXLAN))
	}
	for _, port := range s.Networking.Ports() {
		allowed = append(allowed, traffic{port.Protocol, port.Number, port.Number})
	}
	if s.Networking.UsesIPInIP() {
		allowed = append(allowed, traffic{protocol: protocolIPInIP})
	}
	if port := s.Networking.MetricsPort(); port != 0 {
		allowed = append(allowed, tcp(port))
	}
	return allowed
}

// carriesPods reports whether packets with pods' own addresses may cross the cloud's network.
func (d *design) carriesPods() bool {
	network := d.Config.Cluster.Spec.Networking
	return network.RoutesPodsPlainly() || network.CNI != nil
}

func (d *design) addSecurityGroup(name string) {
	d.add(plan.Resource{Key: plan.Key{Kind: kindSecurityGroup, Name: name}, Fields: plan.Fields{fieldEgress: etherTypes}})
	for _, rule := range d.foreignRules(name) {
		d.warn("security group %s has a rule that is not from the spec, and stays: %s from %s (%s)", name, rule.traffic, rule.source, rule.id)
	}
}

func (d *design) foreignRules(group string) []foreignRule {
	o, _ := d.existing(kindSecurityGroup, group)
	rules, _ := o.Data.([]foreignRule)
	return rules
}

func (d *design) allowGroup(group string, t traffic, source string) {
	o, _ := d.existing(kindSecurityGroup, source)
	d.addRule(group, t, source, o.ID, plan.Fields{fieldSourceGroup: ref(kindSecurityGroup, source)})
}

func (d *design) allowRanges(group string, t traffic, sources []netip.Prefix) {
	for _, source := range sources {
		d.addRule(group, t, source.String(), source.String(), plan.Fields{fieldSourceRange: source.String()})
	}
}

// addRule adds a rule once, and not if somebody made the same by hand: Neutron refuses a second.
func (d *design) addRule(group string, t traffic, sourceName, source string, fields plan.Fields) {
	key := plan.Key{Kind: kindRule, Name: fmt.Sprintf("%s: %s from %s", group, t, sourceName)}
	if slices.ContainsFunc(d.resources, func(r plan.Resource) bool { return r.Key == key }) ||
		slices.ContainsFunc(d.foreignRules(group), func(r foreignRule) bool { return r.traffic == t && r.source == source }) {
		return
	}
	fields[fieldSecurityGroup] = ref(kindSecurityGroup, group)
	d.add(plan.Resource{Key: key, Fields: fields, Inputs: plan.Fields{"protocol": t.protocol, "first": t.first, "last": t.last}})
}
