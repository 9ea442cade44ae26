package openstack

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/slipway/slipway/internal/cloud/openstack/rest"
	"github.com/slipway/slipway/internal/controller"
)

// findFloating takes a Neutron without routers for one without floating IPs.
func (j *job) findFloating(query url.Values, test func(floatingIP) bool) ([]floatingIP, error) {
	found, err := find(j, floatingIPs, query, test)
	return found, rest.IgnoreGone(err)
}

func (j *job) floatingOn(b balancer) (*floatingIP, error) {
	found, err := j.findFloating(url.Values{"port_id": {b.PortID}}, func(ip floatingIP) bool { return ip.PortID == b.PortID && b.PortID != "" })
	return first(found, func(floatingIP) bool { return true }), err
}

const (
	// keepPrefix hides the mark of an address that is to be kept from the deletion of the whole cluster.
	keepPrefix = "Keep; "
	// attachedAnnotation tells an address of the user's that the controller has attached from one attached by hand.
	attachedAnnotation = "slipway/attached-floating-ip"
)

func (j *job) keeps() bool { return j.Annotations(annotationPrefix).Bool(keepAnnotation, false) }

func (j *job) floatingMark() string {
	if j.keeps() {
		return keepPrefix + j.mark
	}
	return j.mark
}

// allocated reports whether a controller made the address for this balancer. One that upstream's
// made, and that the Service asks for by its number, may have been kept from an earlier one, and so is the user's.
func (j *job) allocated(ip floatingIP, right claim) bool {
	upstreams := fmt.Sprintf("Floating IP for Kubernetes external service %s/%s from cluster ", j.Service.Namespace, j.Service.Name)
	return ip.Description == j.mark || ip.Description == keepPrefix+j.mark || strings.HasPrefix(ip.Description, j.markOf("")) && ip.Description == j.balancer.Description ||
		right != guest && strings.HasPrefix(ip.Description, upstreams) && ip.Address != j.Service.Spec.LoadBalancerIP
}

// ensureAddress returns the one that clients use.
func (j *job) ensureAddress(right claim) (string, error) {
	attached, err := j.floatingOn(j.balancer)
	if err != nil {
		return "", err
	}
	requested := j.Service.Spec.LoadBalancerIP
	if right != guest {
		attached, err = j.ensureFloating(attached, right)
	}
	address := j.balancer.Address
	if attached != nil {
		if address = attached.Address; j.wishes.internal {
			j.Warn("InternalIsPublic", "The Service is internal, and its load balancer has the floating IP %s, which the controller did not attach; detach it to make the Service private", address)
		}
	}
	if attached != nil && address == requested && right != guest {
		j.Annotate[attachedAnnotation] = address
	} else if attached == nil && j.Service.Annotations[attachedAnnotation] != "" {
		j.Annotate[attachedAnnotation] = ""
	}
	if err == nil && requested != "" && requested != address && requested != j.balancer.Address {
		j.Warn("AddressDiffers", "The Service asks for %s, and its load balancer keeps %s, which the controller did not attach or cannot change", requested, address)
	}
	return address, err
}

func (j *job) ensureFloating(attached *floatingIP, right claim) (_ *floatingIP, err error) {
	requested, isOurs := j.Service.Spec.LoadBalancerIP, attached != nil && j.allocated(*attached, right)
	mayDetach := isOurs || attached != nil && attached.Address == j.Service.Annotations[attachedAnnotation]
	switch {
	case j.wishes.internal && mayDetach:
		attached, err = nil, j.giveUp(*attached, right)
	case j.wishes.internal:
	case requested != "" && (attached == nil || mayDetach && attached.Address != requested):
		attached, err = j.attachRequested(requested, attached, right)
	case attached == nil:
		return j.allocate()
	case isOurs && attached.Description != j.floatingMark():
		err = j.update(floatingIPs, attached.ID, fields{"description": j.floatingMark()})
	}
	if err != nil {
		return nil, err
	}
	return attached, j.releaseLoose()
}

// attachRequested gives up the present address only when the requested one is to be had.
func (j *job) attachRequested(address string, present *floatingIP, right claim) (*floatingIP, error) {
	found, err := j.findFloating(url.Values{"floating_ip_address": {address}}, func(ip floatingIP) bool { return ip.Address == address })
	if err != nil {
		return nil, err
	}
	if len(found) == 0 {
		made, err := j.createFloating(fields{"floating_ip_address": address})
		if rest.IsRefusal(err) {
			err = fmt.Errorf("the project has no floating IP %s, and may not choose one; reserve one with `openstack floating ip create`, and name that: %w", address, err)
		}
		if found = append(found, made); err != nil {
			return nil, err
		}
	}
	if found[0].PortID != "" {
		return nil, fmt.Errorf("the floating IP %s is in use, on port %s; detach it, or ask for another", address, found[0].PortID)
	}
	if present != nil {
		if err := j.giveUp(*present, right); err != nil {
			return nil, err
		}
	}
	return &found[0], j.update(floatingIPs, found[0].ID, fields{"port_id": j.balancer.PortID})
}

func (j *job) loose() ([]floatingIP, error) {
	marks := []string{j.mark, keepPrefix + j.mark}
	return j.findFloating(url.Values{"description": marks}, func(ip floatingIP) bool { return slices.Contains(marks, ip.Description) && ip.PortID == "" })
}

// allocate prefers the Service's own, which is loose if its balancer was deleted by hand.
func (j *job) allocate() (*floatingIP, error) {
	loose, err := j.loose()
	if err != nil {
		return nil, err
	}
	if len(loose) > 0 {
		return &loose[0], j.update(floatingIPs, loose[0].ID, fields{"port_id": j.balancer.PortID, "description": j.floatingMark()})
	}
	made, err := j.createFloating(fields{"port_id": j.balancer.PortID})
	if errors.Is(err, errNoExternalNetwork) {
		j.Warn("NoFloatingIP", "The load balancer has only its private address, since %v", err)
		return nil, nil
	}
	return &made, err
}

var errNoExternalNetwork = errors.New("no external network is known for it; set floating-network-id in cloud.conf, or attach a floating IP by hand")

// createFloating tries each subnet that is asked for, since one may be full.
func (j *job) createFloating(body fields) (made floatingIP, err error) {
	network, err := j.externalNetwork()
	if err != nil {
		return made, err
	}
	candidates, err := j.floatingSubnets(network)
	for _, id := range candidates {
		if body["floating_network_id"], body["description"] = network, j.floatingMark(); id != "" {
			body["subnet_id"] = id
		}
		if made, err = create[floatingIP](j, floatingIPs, body); !rest.HasStatus(err, http.StatusConflict) {
			break
		}
	}
	return made, err
}

// externalNetwork is the one asked for, else the only one, else that of the router in the balancer's network.
func (j *job) externalNetwork() (string, error) {
	if id := j.wishes.floatingNetworkID; id != "" {
		return id, nil
	}
	external, err := find(j, networkList, url.Values{"router:external": {"true"}}, func(n externalNetwork) bool { return n.External })
	if err != nil || len(external) == 0 {
		return "", cmp.Or(err, errNoExternalNetwork)
	} else if len(external) == 1 {
		return external[0].ID, nil
	}
	inNetwork, _, err := j.ports.Get(j.ctx, controller.Recent)
	for _, p := range inNetwork {
		if p.NetworkID == j.balancer.NetworkID && strings.HasPrefix(p.Owner, "network:") && strings.Contains(p.Owner, "interface") {
			if r, err := findOne(j, routers, p.DeviceID, func(r router) string { return r.ID }); err != nil || r != nil && r.Gateway.NetworkID != "" {
				return cmp.Or(r, &router{}).Gateway.NetworkID, err
			}
		}
	}
	return "", cmp.Or(err, errNoExternalNetwork)
}

// floatingSubnets returns one empty ID if any subnet will do.
func (j *job) floatingSubnets(networkID string) (ids []string, err error) {
	n := j.wishes.networks
	if n.floatingSubnetID != "" || n.floatingSubnet+n.floatingTags == "" {
		return []string{n.floatingSubnetID}, nil
	}
	all, err := find(j, subnets, url.Values{"network_id": {networkID}}, func(s subnet) bool { return s.NetworkID == networkID })
	for _, s := range all {
		matches, err := matchesName(n.floatingSubnet, s.Name)
		if err != nil {
			return nil, fmt.Errorf("floating-subnet is %q: %w", n.floatingSubnet, err)
		}
		if matches && matchesTags(n.floatingTags, s.Tags) {
			ids = append(ids, s.ID)
		}
	}
	if err == nil && len(ids) == 0 {
		err = fmt.Errorf("none of the %d subnets that this project sees in the external network %s matches floating-subnet and floating-subnet-tags", len(all), networkID)
	}
	return ids, err
}

// matchesName takes a glob, or after ~ a regular expression. A ! in front turns it round.
func matchesName(pattern, name string) (matches bool, err error) {
	pattern, negated := strings.CutPrefix(pattern, "!")
	if expression, isExpression := strings.CutPrefix(pattern, "~"); isExpression {
		matches, err = regexp.MatchString(expression, name)
	} else {
		matches, err = path.Match(cmp.Or(pattern, "*"), strings.ReplaceAll(name, "/", "_"))
	}
	return matches != negated, err
}

// matchesTags takes any of some tags, or after & all of them. A ! in front turns it round.
func matchesTags(pattern string, tags []string) bool {
	pattern, negated := strings.CutPrefix(pattern, "!")
	pattern, needsAll := strings.CutPrefix(pattern, "&")
	wanted := controller.SplitList(pattern)
	have := those(wanted, func(tag string) bool { return slices.Contains(tags, tag) })
	return (len(have) == len(wanted) || !needsAll && len(have) > 0) != negated
}

// release gives back an address that a controller allocated. One that is to be kept loses its mark, and so becomes the user's.
func (j *job) release(ip floatingIP) error {
	if !j.keeps() {
		return j.delete(floatingIPs, ip.ID)
	}
	return j.update(floatingIPs, ip.ID, fields{"port_id": nil, "description": shorten("Kept from the Service " + j.Service.Namespace + "/" + j.Service.Name)})
}

func (j *job) releaseLoose() error {
	loose, err := j.loose()
	for _, ip := range loose {
		err = cmp.Or(err, j.release(ip))
	}
	return err
}

// giveUp only detaches an address that is the user's.
func (j *job) giveUp(attached floatingIP, right claim) error {
	if j.allocated(attached, right) {
		return j.release(attached)
	}
	return j.update(floatingIPs, attached.ID, fields{"port_id": nil})
}

func (j *job) releaseAddress(right claim) error {
	attached, err := j.floatingOn(j.balancer)
	if attached == nil {
		return err
	}
	return j.giveUp(*attached, right)
}
