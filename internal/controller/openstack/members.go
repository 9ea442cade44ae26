package openstack

import (
	"cmp"
	"fmt"
	"net/http"

	v1 "k8s.io/api/core/v1"

	"github.com/slipway/slipway/internal/controller"
)

// memberAddress needs no provider ID.
func memberAddress(node *v1.Node, family v1.IPFamily) string {
	return cmp.Or(controller.NodeAddress(node, v1.NodeInternalIP, family), controller.NodeAddress(node, v1.NodeExternalIP, family))
}

// memberSubnet is cloud.conf's subnet, where the nodes are, also when a Service has its address in another.
func (j *job) memberSubnet() string {
	if j.wishes.family != v1.IPv4Protocol {
		return cmp.Or(j.wishes.memberSubnetID, j.balancer.SubnetID)
	}
	return cmp.Or(j.wishes.memberSubnetID, j.balancers.subnetID, j.balancer.SubnetID)
}

func (m member) key() string {
	return fmt.Sprint(m.Address, " ", m.Port, " ", *cmp.Or(m.MonitorPort, new(int32)))
}

func (j *job) wantedMembers(port v1.ServicePort, want portWishes) (members []member, sum digest) {
	seen := map[string]bool{"": true}
	for _, node := range j.wishes.nodes {
		if address := memberAddress(node, j.wishes.family); !seen[address] {
			m := member{Name: node.Name, Address: address, Port: port.NodePort, MonitorPort: want.monitorPort, SubnetID: j.memberSubnet()}
			seen[address], members = true, append(members, m)
			sum.add(m.key())
		}
	}
	return members, sum
}

// ensureMembers reads a pool's members only if they, or the nodes, have changed since they were last seen to be right.
func (j *job) ensureMembers(p pool, port v1.ServicePort, want portWishes) error {
	wanted, wantedSum := j.wantedMembers(port, want)
	if state, _ := j.verified.Load(p.ID); state == [2]digest{p.Members, wantedSum} {
		return nil
	}
	of := membersOf(p.ID)
	have, err := list[member](j.ctx, j.cloud, of, nil)
	if err != nil {
		return err
	}
	var ids, haveSum digest
	for _, m := range have {
		ids.add(m.ID)
		haveSum.add(m.key())
	}
	switch {
	case haveSum == wantedSum:
		j.verified.Store(p.ID, [2]digest{ids, wantedSum})
		return nil
	case j.balancers.serial:
		return j.changeInTurn(of, have, wanted)
	}
	of.noun = "members of pool " + p.ID
	_, err = write[struct{}](j, http.MethodPut, of, "", fields{"members": append([]member{}, wanted...)})
	return err
}

// changeInTurn is for providers that take no batch.
func (j *job) changeInTurn(of collection, have, wanted []member) error {
	missing := map[string]bool{}
	for _, m := range wanted {
		missing[m.key()] = true
	}
	for _, m := range have {
		if !missing[m.key()] {
			if err := j.delete(of, m.ID); err != nil {
				return err
			}
		}
		delete(missing, m.key())
	}
	for _, m := range those(wanted, func(m member) bool { return missing[m.key()] }) {
		if _, err := create[member](j, of, m); err != nil {
			return err
		}
	}
	return nil
}
