package openstack

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	cloudprovider "k8s.io/cloud-provider"

	"github.com/slipway/slipway/internal/cloud/openstack/auth"
	"github.com/slipway/slipway/internal/cloud/openstack/rest"
	"github.com/slipway/slipway/internal/controller"
)

func (c *cloud) EnsureBalancer(ctx context.Context, r *controller.Request) (status *v1.LoadBalancerStatus, err error) {
	if !c.balancers.enabled {
		return nil, cloudprovider.ImplementedElsewhere
	}
	j := c.newJob(ctx, r)
	if j.wishes, err = j.readWishes(); err != nil {
		return nil, err
	}
	right, doubles, err := j.locate()
	if err != nil {
		return nil, err
	}
	if right == none {
		if right, err = owner, j.createBalancer(); err != nil {
			return nil, err
		}
	}
	if err := j.leaveOthers(); err != nil {
		return nil, err
	}
	if j.View == nil {
		defer c.shared.Lock(j.balancer.ID)()
	}
	for _, step := range []func() error{
		func() error { return j.removeDoubles(doubles) },
		func() error { return j.takeUp(right) },
		func() error { return j.ensureListeners(right) },
		j.ensureRules,
	} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	address, err := j.ensureAddress(right)
	if err != nil {
		return nil, err
	}
	r.Annotate[annotationPrefix+idAnnotation], r.Annotate[annotationPrefix+addressAnnotation] = j.balancer.ID, address
	return &v1.LoadBalancerStatus{Ingress: []v1.LoadBalancerIngress{j.ingress(address)}}, nil
}

// ingress keeps kube-proxy from leading pods past a balancer that changes what passes it.
func (j *job) ingress(address string) v1.LoadBalancerIngress {
	switch w := j.wishes; {
	case w.hostname != "":
		return v1.LoadBalancerIngress{Hostname: w.hostname}
	case w.proxy != "" && j.balancers.hostnameSuffix != "":
		return v1.LoadBalancerIngress{Hostname: address + "." + j.balancers.hostnameSuffix}
	case w.proxy != "" || w.listener.TLSRef != "":
		return v1.LoadBalancerIngress{IP: address, IPMode: new(v1.LoadBalancerIPModeProxy)}
	}
	return v1.LoadBalancerIngress{IP: address, IPMode: new(v1.LoadBalancerIPModeVIP)}
}

func (j *job) createBalancer() (err error) {
	if err := cmp.Or(j.fitProvider(j.balancers.provider), j.MayWrite()); err != nil {
		return err
	}
	w := j.wishes
	body := fields{"name": j.name, "description": j.mark}
	for key, value := range map[string]string{"provider": j.balancers.provider, "flavor_id": w.flavor, "availability_zone": w.zone} {
		if value != "" {
			body[key] = value
		}
	}
	switch {
	case w.portID != "":
		body["vip_port_id"] = w.portID
	case w.subnetID != "":
		_, err = j.subnet(w.subnetID, "subnet-id")
		body["vip_subnet_id"] = w.subnetID
	case w.networkID != "":
		body["vip_network_id"] = w.networkID
	default:
		body["vip_subnet_id"], err = j.nodesSubnet()
	}
	if err != nil {
		return err
	}
	if address := j.Service.Spec.LoadBalancerIP; w.internal && address != "" {
		body["vip_address"] = address
	}
	j.balancer, err = create[balancer](j, balancers, body)
	return err
}

func (j *job) subnet(id, setting string) (subnet, error) {
	found, err := findOne(j, subnets, id, func(s subnet) string { return s.ID })
	if found != nil || err != nil {
		return *cmp.Or(found, &subnet{}), err
	}
	return subnet{}, fmt.Errorf("this project sees no subnet %s; correct %s in cloud.conf, or the annotation of that name", id, setting)
}

func (j *job) nodesSubnet() (string, error) {
	found, err := j.nodePorts()
	for _, p := range found {
		for _, ip := range p.IPs {
			if ip.Address == p.member {
				return ip.SubnetID, nil
			}
		}
	}
	return "", cmp.Or(err, errors.New("no node has a port in this project, which would show the subnet; set subnet-id under [LoadBalancer] in cloud.conf"))
}

// takeUp leaves the balancer ready for changes, and marks an inherited one.
func (j *job) takeUp(right claim) error {
	if j.View == nil || j.balancer.Status != active && j.balancer.Status != broken {
		if err := j.MayWrite(); err != nil {
			return err
		}
		if err := j.settle(); err != nil {
			return err
		}
	}
	switch b := j.balancer; {
	case b.Status == broken && right == owner && len(b.Listeners) == 0:
		return cmp.Or(j.destroy(), fmt.Errorf("Octavia could not build load balancer %s, and tells only the cloud's operator why; it is deleted, and made again", b.ID))
	case b.Status == broken:
		return fmt.Errorf("Octavia reports ERROR for load balancer %s; ask the cloud's operator for a failover, or delete it to get a new one", b.ID)
	case b.Status != active:
		return fmt.Errorf("load balancer %s was deleted meanwhile", b.ID)
	}
	if err := j.fitProvider(j.balancer.Provider); err != nil || right != inherited {
		return err
	}
	return j.update(balancers, j.balancer.ID, fields{"description": j.mark})
}

func (j *job) removeDoubles(doubles []balancer) error {
	for _, double := range doubles {
		other := *j
		if other.balancer = double; len(double.Listeners) > 0 {
			return fmt.Errorf("the load balancers %s and %s are both this Service's, and both in use; delete one", j.balancer.ID, double.ID)
		}
		if err := j.MayWrite(); err != nil {
			return err
		}
		if err := other.destroy(); err != nil {
			return err
		}
	}
	return nil
}

func (c *cloud) DeleteBalancer(ctx context.Context, r *controller.Request) error {
	if !c.balancers.enabled {
		return cloudprovider.ImplementedElsewhere
	}
	j := c.newJob(ctx, r)
	right, doubles, err := j.locate()
	if errors.Is(err, auth.ErrNoService) {
		return nil // Without Octavia, nothing was ever made.
	} else if err != nil && !errors.As(err, new(errNotOurs)) {
		return err
	}
	if right != none {
		if err := j.leave(right); err != nil {
			return err
		}
	}
	if err := j.leaveOthers(); err != nil {
		return err
	}
	for _, j.balancer = range doubles {
		if err := j.destroy(); err != nil {
			return err
		}
	}
	if err := j.removeRules(); err != nil {
		return err
	}
	return j.sweep()
}

// leave deletes a balancer of the cluster's once no Service uses it. From any other it removes only this Service's listeners.
func (j *job) leave(right claim) error {
	defer j.shared.Lock(j.balancer.ID)()
	if err := j.settle(); err != nil || j.balancer.Status == deleted {
		return err
	}
	all, err := j.listenersOf(j.balancer)
	if err != nil {
		return err
	}
	uid, isClusters := strings.CutPrefix(j.balancer.Description, j.markOf(""))
	mayGo := right != guest || isClusters && !j.cluster.Wants(types.UID(uid))
	mayGo = mayGo && !slices.ContainsFunc(all, func(l listener) bool { return j.userOf(l, right) != j.mark && j.userOf(l, right) != "" })
	if right == inherited && j.balancer.Status == active {
		if err := j.update(balancers, j.balancer.ID, fields{"description": j.mark}); err != nil {
			return err
		}
	}
	for _, l := range all {
		if mayGo && !j.balancers.cascade || !mayGo && j.userOf(l, right) == j.mark {
			if err := j.removeListener(l); err != nil {
				return err
			}
		}
	}
	if !mayGo {
		return nil
	}
	if err := j.releaseAddress(right); err != nil {
		return err
	}
	return j.destroy()
}

// destroy first marks the port that Octavia made, which it sometimes leaves, and of which nothing else would tell whose it was.
func (j *job) destroy() error {
	if err := j.settle(); err != nil || j.balancer.Status == deleted {
		return err
	}
	vip, err := findOne(j, ports, j.balancer.PortID, func(p port) string { return p.ID })
	if vip != nil && strings.HasSuffix(vip.Name, j.balancer.ID) && vip.Description != j.mark {
		if err = j.update(ports, vip.ID, fields{"description": j.mark}); rest.IsRefusal(err) {
			err = nil
		}
	}
	if err != nil {
		return err
	}
	of := balancers
	if j.balancers.cascade {
		of = wholeBalancers
	}
	if err = j.delete(of, j.balancer.ID); err == nil && j.balancer.Status != deleted {
		err = fmt.Errorf("Octavia could not delete load balancer %s, and reports %s; ask the cloud's operator", j.balancer.ID, j.balancer.Status)
	}
	return err
}

// sweep removes what has the Service's mark and serves no balancer any more.
func (j *job) sweep() error {
	marked := url.Values{"description": {j.mark}}
	left, err := find(j, ports, marked, func(p port) bool { return p.Description == j.mark })
	for _, p := range left {
		err = errors.Join(err, j.delete(ports, p.ID))
	}
	if err != nil {
		return err
	}
	return j.releaseLoose()
}

func (c *cloud) Balancers(ctx context.Context, view *controller.View) (names map[types.UID]string, err error) {
	if !c.balancers.enabled {
		return nil, nil
	}
	names = map[types.UID]string{}
	all, err := find(&job{cloud: c, Request: &controller.Request{View: view}, ctx: ctx}, balancers, nil, func(b balancer) bool { return b.Status != deleted })
	for _, b := range all {
		if uid, isClusters := strings.CutPrefix(b.Description, c.markOf("")); isClusters {
			names[types.UID(uid)] = b.ID
		}
	}
	return names, err
}
