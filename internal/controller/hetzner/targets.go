package hetzner

import (
	"cmp"
	"errors"
	"net/netip"
	"slices"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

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
	if internal := controller.NodeAddress(node, v1.NodeInternalIP, v1.IPv4Protocol); j.wishes.usePrivate && isOnVSwitch(j.privateNet, internal) {
		return destination{address: internal}, nil
	} else if j.wishes.noPublic {
		return destination{}, nil
	}
	return destination{address: public}, nil
}

func isOnVSwitch(network *schema.Network, text string) bool {
	address, _ := netip.ParseAddr(text) // No range has the zero address.
	return slices.ContainsFunc(network.Subnets, func(s schema.NetworkSubnet) bool {
		prefix, _ := netip.ParsePrefix(s.IPRange)
		return s.Type == "vswitch" && prefix.Contains(address)
	})
}

// ensureTargets removes none while it is not known what one of the nodes is. Selectors are the user's, and stay.
func (j *job) ensureTargets() error {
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
	have, room := map[destination]bool{}, j.balancer.Type.MaxTargets
	for _, t := range j.balancer.Targets {
		d := t.destination()
		otherWay := destination{server: d.server, private: !d.private}
		if d == (destination{}) || names[d] != "" || !complete && names[otherWay] == "" {
			have[d], room = true, room-1
		} else if err := j.act("remove_target", d.body()); err != nil {
			return err
		}
	}
	j.warnOfHealth()
	return j.addTargets(slices.DeleteFunc(wanted, func(d destination) bool { return have[d] }), names, room)
}

// addTargets goes on past one that Hetzner refuses, so that one bad node leaves a Service its others.
func (j *job) addTargets(missing []destination, names map[destination]string, room int) error {
	var refusal error
	for _, d := range missing {
		if room <= 0 {
			j.Warn("TooManyTargets", "A load balancer of the type %s takes %d targets, so some nodes are none; use the annotation type or node-selector", j.balancer.Type.Name, j.balancer.Type.MaxTargets)
			return nil
		}
		body := d.body()
		if d.server != 0 {
			body["use_private_ip"] = d.private
		}
		switch err := j.act("add_target", body); {
		case err == nil:
			room--
		case errors.Is(err, controller.ErrDiffers) || plan.IsTransient(err) || j.ctx.Err() != nil:
			return err
		default:
			refusal = cmp.Or(refusal, err)
			j.Warn("TargetRefused", "Node %s is no target: %v", names[d], err)
		}
	}
	if room == j.balancer.Type.MaxTargets {
		return refusal
	}
	return nil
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
