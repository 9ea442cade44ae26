package hetzner

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/slipway/slipway/internal/cloud/hetzner/api"
	"github.com/slipway/slipway/internal/controller"
	"github.com/slipway/slipway/internal/plan"
)

type target struct {
	Type    string
	Server  struct{ ID int64 }
	IP      struct{ IP string }
	Private bool                      `json:"use_private_ip"`
	Health  []struct{ Status string } `json:"health_status"`
}

// destination is a Cloud server, or else an address.
type destination struct {
	server  int64
	private bool
	address string
}

func (t target) destination() destination {
	return destination{server: t.Server.ID, private: t.Private && t.Server.ID != 0, address: t.IP.IP}
}

// otherWay leads to the same Cloud server by its other address.
func (d destination) otherWay() destination {
	d.private = !d.private
	return d
}

func (d destination) body() document {
	if d.server != 0 {
		return document{"type": "server", "server": document{"id": d.server}}
	}
	return document{"type": "ip", "ip": document{"ip": d.address}}
}

// destinationOf asks no API about a Node that says enough itself, so that an outage of Robot's takes no target away.
func (j *job) destinationOf(node *v1.Node) (destination, error) {
	i, err := j.identify(node)
	public := controller.NodeAddress(node, v1.NodeExternalIP, v1.IPv4Protocol)
	if err == nil && (i.source == "" || i.source == inRobot && public == "") {
		var m machine
		if m, err = j.find(j.ctx, node, controller.Routine); m.cloud != nil {
			i = identity{inCloud, m.cloud.ID}
		} else if m.dedicated != nil {
			i.source, public = inRobot, addressText(m.dedicated.Address)
		}
	}
	switch {
	case errors.Is(err, controller.ErrForeign), errors.Is(err, controller.ErrExcluded), errors.Is(err, controller.ErrUnseen), errors.As(err, new(*controller.Absent)):
		return destination{}, nil
	case err != nil:
		return destination{}, err
	case i.source == inCloud:
		return destination{server: i.number, private: j.wishes.usePrivate}, nil
	}
	if internal := controller.NodeAddress(node, v1.NodeInternalIP, v1.IPv4Protocol); j.wishes.usePrivate && j.reachesPrivately(internal) {
		return destination{address: internal}, nil
	} else if j.wishes.noPublic {
		return destination{}, nil
	}
	return destination{address: public}, nil
}

// reachesPrivately reports whether an address is on the network's vSwitch. Where no network is named, it is so if it is a target already.
func (j *job) reachesPrivately(text string) bool {
	if j.privateNet == nil {
		return slices.ContainsFunc(j.balancer.Targets, func(t target) bool { return t.IP.IP == text && text != "" })
	}
	address, _ := netip.ParseAddr(text) // No range has the zero address.
	return slices.ContainsFunc(j.privateNet.Subnets, func(s schema.NetworkSubnet) bool {
		prefix, _ := netip.ParsePrefix(s.IPRange)
		return s.Type == "vswitch" && prefix.Contains(address)
	})
}

// ensureTargets removes none while it is not known what one of the nodes is. Selectors are the user's, and stay.
func (j *job) ensureTargets() error {
	// The setting may have stood in the manifest of the controller that made the balancer.
	if i := slices.IndexFunc(j.balancer.Targets, func(t target) bool { return t.Server.ID != 0 }); i >= 0 && !j.wishes.namesMode && !j.wishes.noPublic {
		j.wishes.usePrivate = j.balancer.Targets[i].Private
	}
	var wanted []destination
	names, complete := map[destination]string{}, true
	for _, node := range j.Nodes {
		if !j.wishes.selector.Matches(labels.Set(node.Labels)) {
			continue
		}
		d, err := j.destinationOf(node)
		if err != nil {
			complete = false
			j.Warn("TargetUnknown", "Node %s is not made a target, and no target is removed: %v", node.Name, err)
		} else if d != (destination{}) && names[d] == "" {
			wanted, names[d] = append(wanted, d), node.Name
		}
	}
	if len(wanted) == 0 && complete {
		j.Warn("NoMatchingNodes", "The load balancer has no targets: no node that its selector matches is a server of Hetzner's that it can reach")
	}
	have := map[destination]bool{}
	for _, t := range j.balancer.Targets {
		if d := t.destination(); d == (destination{}) || names[d] != "" || names[d.otherWay()] != "" || !complete {
			have[d] = true
		} else if err := j.act("remove_target", d.body()); err != nil {
			return err
		}
	}
	j.warnOfHealth()
	return j.addTargets(slices.DeleteFunc(wanted, func(d destination) bool { return have[d] }), names, have)
}

// refusalPause keeps a node that cannot be a target from using up the project's requests.
const refusalPause = 10 * time.Minute

// addTargets goes on past one that Hetzner refuses, so that one bad node leaves a Service its others.
func (j *job) addTargets(missing []destination, names map[destination]string, have map[destination]bool) (refusal error) {
	for _, d := range missing {
		key := fmt.Sprint(j.balancer.ID, d)
		if _, refused := j.refused.Get(key); refused && j.View != nil {
			continue
		}
		if most := j.balancer.Type.MaxTargets; len(have) >= most && !have[d.otherWay()] {
			j.Warn("TooManyTargets", "A load balancer of the type %s takes %d targets, so some nodes are none; use the annotation type or node-selector", j.balancer.Type.Name, most)
			continue
		}
		err := j.addTarget(d, have)
		if _, isRefusal := errors.AsType[*api.Error](err); isRefusal && !plan.IsTransient(err) {
			refusal = cmp.Or(refusal, err)
			j.refused.Set(key, nil, refusalPause)
			j.Warn("TargetRefused", "Hetzner refuses node %s as a target: %v", names[d], err)
		} else if err != nil {
			return err
		}
	}
	if len(have) > 0 {
		return nil
	}
	return refusal
}

// addTarget changes the way to one server at a time, and goes back to the old one if the new one is refused.
func (j *job) addTarget(d destination, have map[destination]bool) error {
	add := func(d destination) error {
		body := d.body()
		if d.server != 0 {
			body["use_private_ip"] = d.private
		}
		err := j.act("add_target", body)
		if err == nil {
			have[d] = true
		}
		return err
	}
	if !have[d.otherWay()] {
		return add(d)
	}
	if err := j.act("remove_target", d.body()); err != nil {
		return err
	}
	delete(have, d.otherWay())
	err := add(d)
	if err != nil {
		err = cmp.Or(add(d.otherWay()), err)
	}
	return err
}

func (j *job) warnOfHealth() {
	reports, unhealthy := 0, 0
	for _, t := range j.balancer.Targets {
		for _, health := range t.Health {
			if reports++; health.Status == "unhealthy" {
				unhealthy++
			}
		}
	}
	if j.View != nil && reports > 0 && reports == unhealthy {
		j.Warn("NoHealthyTargets", "No target answers the load balancer. Check that the Service has ready pods, and that the nodes' firewalls admit %s at its node ports", j.balancer.Public.IPv4.IP)
	}
}
