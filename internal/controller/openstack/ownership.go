package openstack

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	cloudprovider "k8s.io/cloud-provider"

	"github.com/slipway/slipway/internal/cloud/openstack/rest"
	"github.com/slipway/slipway/internal/controller"
)

// claim is a Service's right to a load balancer.
type claim int

const (
	// none means that it has no balancer.
	none claim = iota
	// guest may only have listeners of its own there.
	guest
	// inherited is for one that upstream's controller made for it, and that has no mark yet.
	inherited
	owner
)

// locate finds the Service's balancer. Doubles come from a request that arrived after its sender had looked again.
func (j *job) locate() (found claim, doubles []balancer, err error) {
	own, err := find(j, balancers, url.Values{"description": {j.mark}}, func(b balancer) bool { return b.Description == j.mark && b.Status != deleted })
	if err != nil {
		return none, nil, err
	}
	if len(own) > 0 {
		slices.SortFunc(own, func(a, b balancer) int {
			return cmp.Or(len(b.Listeners)-len(a.Listeners), strings.Compare(a.Created+a.ID, b.Created+b.ID))
		})
		j.balancer = own[0]
		return owner, own[1:], nil
	}
	if found, err = j.locateByID(); found != none || err != nil {
		return found, nil, err
	}
	// Upstream's name holds its --cluster-name, which need not be this controller's.
	legacy := cloudprovider.DefaultLoadBalancerName(j.Service)
	namesakes, err := find(j, balancers, nil, func(b balancer) bool { return (b.Name == legacy || j.isUpstreamName(b.Name)) && b.Status != deleted })
	for _, b := range namesakes {
		if isOurs, err := j.wasUpstreams(b); isOurs || err != nil {
			j.balancer = b
			return inherited, nil, err
		}
	}
	return none, nil, err
}

// leaveOthers is for a guest whose annotation has been changed or removed, and whose listeners are still with its old host.
func (j *job) leaveOthers() error {
	strays, err := find(j, listeners, url.Values{"description": {j.mark}}, func(l listener) bool {
		return l.Description == j.mark && len(l.Balancers) > 0 && !l.isOf(j.balancer)
	})
	for _, l := range strays {
		other := *j
		if other.balancer, err = (balancer{named: named{ID: l.Balancers[0].ID}}), cmp.Or(err, j.MayWrite()); err == nil {
			err = other.leave(guest)
		}
	}
	return err
}

// errNotOurs is for an annotation that leads to no balancer that the Service could ever have used.
type errNotOurs struct{ error }

func (j *job) locateByID() (claim, error) {
	id := strings.TrimSpace(j.Service.Annotations[annotationPrefix+idAnnotation])
	b, err := findOne(j, balancers, id, func(b balancer) string { return b.ID })
	switch {
	case id == "" || err != nil:
		return none, err
	case b == nil || b.Status == deleted:
		if j.Service.Annotations[annotationPrefix+addressAnnotation] != "" {
			return none, nil
		}
		return none, errNotOurs{fmt.Errorf("there is no load balancer %s, which the annotation %s%s names; correct or remove that", id, annotationPrefix, idAnnotation)}
	case strings.HasPrefix(b.Description, rest.MarkPrefix) && !strings.HasPrefix(b.Description, j.markOf("")):
		return none, errNotOurs{fmt.Errorf("load balancer %s is for the API or for another cluster (%s); remove the annotation %s%s", id, b.Description, annotationPrefix, idAnnotation)}
	}
	j.balancer = *b
	if isOurs, err := j.wasUpstreams(*b); isOurs || err != nil {
		return inherited, err
	}
	return guest, nil
}

// wasUpstreams wants more than a name, which a cluster of the same name in this project would use too:
// the Service has had the balancer's address, or the balancer leads to the Service's node ports.
func (j *job) wasUpstreams(b balancer) (bool, error) {
	switch {
	case strings.HasPrefix(b.Description, rest.MarkPrefix):
		return false, nil
	case b.Name == cloudprovider.DefaultLoadBalancerName(j.Service):
		return true, nil
	case !j.isUpstreamName(b.Name):
		return false, nil
	}
	floating, err := j.floatingOn(b)
	if err != nil {
		return false, err
	}
	if slices.ContainsFunc(j.Service.Status.LoadBalancer.Ingress, func(in v1.LoadBalancerIngress) bool {
		return in.IP == b.Address || floating != nil && (in.IP == floating.Address || strings.HasPrefix(in.Hostname, floating.Address+"."))
	}) {
		return true, nil
	}
	all, err := j.listenersOf(b)
	if err != nil {
		return false, err
	}
	for _, l := range those(all, func(l listener) bool { return l.PoolID != "" }) {
		members, err := list[member](j.ctx, j.cloud, membersOf(l.PoolID), nil)
		if err != nil {
			return false, err
		}
		if found, err := j.leadHere(b, members); found || err != nil {
			return found, err
		}
	}
	return false, nil
}

// leadHere asks for the network too, since another cluster may have the same addresses and node ports in its own.
func (j *job) leadHere(b balancer, members []member) (bool, error) {
	own, err := j.portsOf(j.ctx, j.cluster.Nodes(), controller.FamilyOf(b.Address))
	return slices.ContainsFunc(members, func(m member) bool {
		return slices.ContainsFunc(j.Service.Spec.Ports, func(p v1.ServicePort) bool { return p.NodePort == m.Port }) &&
			slices.ContainsFunc(own, func(p nodePort) bool {
				return slices.Contains(p.IPs, fixedIP{m.Address, cmp.Or(m.SubnetID, b.SubnetID)})
			})
	}), err
}

func (j *job) listenersOf(b balancer) ([]listener, error) {
	return find(j, listeners, url.Values{"load_balancer_id": {b.ID}}, func(l listener) bool { return l.isOf(b) })
}

// userOf tells the Services of a balancer's listeners apart. It returns this job's mark for its own, and "" for one that no Service made.
func (j *job) userOf(l listener, c claim) string {
	if strings.HasPrefix(l.Description, rest.MarkPrefix) {
		return l.Description
	}
	for _, tag := range l.Tags {
		// On another cluster's balancer, a tag with this Service's name is that cluster's.
		if j.isUpstreamName(tag) && (c != guest || !j.isUpstreamName(j.balancer.Name)) {
			return j.mark
		} else if strings.HasPrefix(tag, upstreamPrefix) {
			return tag
		}
	}
	if c != guest && strings.HasPrefix(l.Name, "listener_") {
		return j.mark
	}
	return ""
}
