package openstack

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/slipway/slipway/internal/cloud/openstack/rest"
	"github.com/slipway/slipway/internal/controller"
)

// All Services have their rules in one group: a project may have only ten by default, and a new node then costs one change.
const groupKey = "node-ports"

// opening lets a range reach a node port.
type opening struct {
	protocol, source string
	port             int32
}

func (j *job) ensureRules() error {
	if j.balancers.neverSecure {
		return nil
	}
	err := j.openNodePorts()
	restrictsSources := j.ovn && j.wishes.sources != nil
	if err == nil || errors.Is(err, controller.ErrDiffers) || j.balancers.mustSecure || restrictsSources || j.ctx.Err() != nil {
		return err
	}
	j.Warn("NodePortsNotOpened", "The nodes' security groups must admit the load balancer, since the controller could not: %v. With manage-security-groups=false in cloud.conf it does not try", err)
	return nil
}

// openings admit the balancer's subnets. With OVN, the clients' own addresses reach the nodes.
func (j *job) openings() (all []opening, err error) {
	var near []string
	for _, id := range slices.Compact([]string{j.balancer.SubnetID, j.memberSubnet()}) {
		s, err := j.subnet(id, "member-subnet-id")
		if err != nil {
			return nil, err
		}
		near = append(near, s.Range.String())
	}
	for _, port := range j.Service.Spec.Ports {
		want, sources := j.wishesFor(port), near
		if j.ovn {
			if sources = j.wishes.sources; sources == nil && j.wishes.internal && j.wishes.family == v1.IPv4Protocol {
				// A node's own floating IP would else publish the Service.
				sources = slices.Concat(near, []string{"10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16"})
			} else if sources == nil {
				sources = []string{everyone(j.wishes.family)}
			} else if want.monitorType != "" {
				sources = slices.Concat(sources, near)
			}
		}
		add := func(protocol v1.Protocol, port int32, sources []string) {
			for _, source := range sources {
				if o := (opening{strings.ToLower(string(protocol)), source, port}); !slices.Contains(all, o) {
					all = append(all, o)
				}
			}
		}
		if add(cmp.Or(port.Protocol, v1.ProtocolTCP), port.NodePort, sources); want.monitorPort != nil {
			add(v1.ProtocolTCP, *want.monitorPort, near)
		}
	}
	return all, nil
}

func everyone(family v1.IPFamily) string {
	return map[v1.IPFamily]string{v1.IPv4Protocol: "0.0.0.0/0", v1.IPv6Protocol: "::/0"}[family]
}

func (j *job) findGroups() ([]named, error) {
	mark := j.markOf(groupKey)
	found, err := find(j, groups, url.Values{"description": {mark}}, func(g named) bool { return g.Description == mark })
	slices.SortFunc(found, func(a, b named) int { return strings.Compare(a.ID, b.ID) })
	return found, err
}

func (j *job) rulesOf(group named) ([]rule, error) {
	return find(j, rules, url.Values{"security_group_id": {group.ID}}, func(r rule) bool { return r.GroupID == group.ID })
}

func (j *job) openNodePorts() error {
	wanted, err := j.openings()
	if err != nil {
		return err
	}
	nodePorts, err := j.nodePorts()
	if open := first(nodePorts, func(p nodePort) bool { return !p.isFiltered() }); open != nil && j.ovn && j.wishes.sources != nil {
		return fmt.Errorf("with Octavia's provider ovn, only security groups can enforce source ranges, and port %s of a node has no port security", open.ID)
	}
	if nodePorts = those(nodePorts, func(p nodePort) bool { return p.isFiltered() }); err != nil || len(nodePorts) == 0 {
		return err
	}
	if j.View == nil {
		defer j.securing.Hold()()
	}
	found, err := j.findGroups()
	if err == nil && len(found) == 0 {
		found = make([]named, 1)
		found[0], err = create[named](j, groups, fields{"name": shorten("lb-sg-" + j.cluster.Name), "description": j.markOf(groupKey)})
	}
	if err == nil {
		err = j.ensureOpenings(found[0], wanted)
	}
	for _, p := range nodePorts {
		if err == nil && !slices.Contains(p.Groups, found[0].ID) {
			err = j.setGroup(p.ID, found[0].ID, true)
		}
	}
	if err != nil {
		return err
	}
	return j.removeUpstreamsGroup()
}

// removeUpstreamsGroup knows it by the Service's UID in its name. Its rules would outlast a change of the source ranges.
func (j *job) removeUpstreamsGroup() error {
	name := shorten(fmt.Sprintf("lb-sg-%s-%s-%s", j.Service.UID, j.Service.Namespace, j.Service.Name))
	found, err := find(j, groups, url.Values{"name": {name}}, func(g named) bool { return g.Name == name })
	for _, group := range found {
		err = cmp.Or(err, j.removeGroup(group))
	}
	return err
}

// ensureOpenings also removes the rules with which Neutron lets everything out of a new group, since they would undo the user's own limits.
func (j *job) ensureOpenings(group named, wanted []opening) error {
	have, err := j.rulesOf(group)
	if err != nil {
		return err
	}
	as := func(r rule) opening { return opening{r.Protocol, cmp.Or(r.Source, everyone(j.wishes.family)), r.Port} }
	for _, o := range wanted {
		if !slices.ContainsFunc(have, func(r rule) bool { return r.Direction == "ingress" && as(r) == o }) {
			if _, err := create[rule](j, rules, fields{
				"security_group_id": group.ID, "description": j.mark, "direction": "ingress", "ethertype": controller.FamilyOf(o.source),
				"protocol": o.protocol, "port_range_min": o.port, "port_range_max": o.port, "remote_ip_prefix": o.source,
			}); err != nil {
				return err
			}
		}
	}
	for _, r := range have {
		if r.Description == j.mark && !slices.Contains(wanted, as(r)) || r.Direction == "egress" && r.Description == "" {
			err = cmp.Or(err, j.delete(rules, r.ID))
		}
	}
	return err
}

// removeRules takes the group away with the last Service's rules.
func (j *job) removeRules() error {
	if j.balancers.neverSecure {
		return nil
	}
	defer j.securing.Hold()()
	own, err := j.findGroups()
	// A cloud without security groups, or a user without the right to them, has none to remove.
	if rest.IsGone(err) || rest.HasStatus(err, http.StatusForbidden) {
		return nil
	}
	var unused []named
	if err == nil {
		err = j.removeUpstreamsGroup()
	}
	for _, group := range own {
		have, err := j.rulesOf(group)
		for _, r := range those(have, func(r rule) bool { return r.Description == j.mark }) {
			err = cmp.Or(err, j.delete(rules, r.ID))
		}
		if err != nil {
			return err
		}
		if !slices.ContainsFunc(have, func(r rule) bool { return r.Direction == "ingress" && r.Description != j.mark }) {
			unused = append(unused, group)
		}
	}
	for _, group := range unused {
		err = cmp.Or(err, j.removeGroup(group))
	}
	return err
}

func (j *job) removeGroup(group named) error {
	users, err := find(j, ports, url.Values{"security_groups": {group.ID}}, func(p port) bool { return slices.Contains(p.Groups, group.ID) })
	for _, p := range users {
		err = cmp.Or(err, j.setGroup(p.ID, group.ID, false))
	}
	if err != nil {
		return err
	}
	return j.delete(groups, group.ID)
}

func (j *job) setGroup(portID, groupID string, has bool) error {
	if err := j.MayWrite(); err != nil {
		return err
	}
	return j.changePort(j.ctx, portID, func(p port) fields {
		if slices.Contains(p.Groups, groupID) == has {
			return nil
		}
		all := append([]string{}, those(p.Groups, func(id string) bool { return id != groupID })...)
		if has {
			all = append(all, groupID)
		}
		return fields{"security_groups": all}
	})
}
