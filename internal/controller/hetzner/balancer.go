package hetzner

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	cloudprovider "k8s.io/cloud-provider"

	"github.com/slipway/slipway/internal/cloud/hetzner/api"
	"github.com/slipway/slipway/internal/controller"
	"github.com/slipway/slipway/internal/plan"
)

// serviceLabel holds the UID of a balancer's Service, as with the other two controllers.
const serviceLabel = "hcloud-ccm/service-uid"

type balancer struct {
	ID         int64
	Name       string
	Labels     map[string]string
	Public     schema.LoadBalancerPublicNet `json:"public_net"`
	Private    []privateAddress             `json:"private_net"`
	Type       size                         `json:"load_balancer_type"`
	Algorithm  struct{ Type string }
	Protection struct{ Delete bool }
	Services   []service
	Targets    []target
}

type size struct {
	ID         int64
	Name       string
	MaxTargets int `json:"max_targets"`
}

func (b balancer) addresses() []string {
	all := []string{b.Public.IPv4.IP, b.Public.IPv6.IP}
	for _, private := range b.Private {
		all = append(all, private.IP)
	}
	return all
}

// job is the work for one Service.
type job struct {
	*cloud
	*controller.Request
	ctx context.Context

	privateNet *schema.Network
	wishes     wishes
	balancer   balancer
	// stale says that the balancer has been changed since it was read.
	stale bool
}

// owned returns the things that have the Service's UID. It checks the label itself, so that a selector that is not understood can never mean "all".
func owned[T any](j *job, collection string, labelsOf func(T) map[string]string) ([]T, error) {
	list := func(selector string) ([]T, error) {
		return api.List[T](j.ctx, j.api, collection, url.Values{"label_selector": {selector}})
	}
	var all []T
	var err error
	if j.View == nil {
		all, err = list(serviceLabel + "=" + string(j.Service.UID))
	} else {
		all, err = controller.Listed(j.View, collection, func() ([]T, error) { return list(serviceLabel) })
	}
	return slices.DeleteFunc(slices.Clone(all), func(thing T) bool { return labelsOf(thing)[serviceLabel] != string(j.Service.UID) }), err
}

func (j *job) ownBalancers() ([]balancer, error) {
	return owned(j, "load_balancers", func(b balancer) map[string]string { return b.Labels })
}

func (j *job) labels() map[string]string {
	return map[string]string{serviceLabel: string(j.Service.UID), api.ClusterLabel: j.cluster.ID, api.KeyLabel: api.ServiceKeyPrefix + string(j.Service.UID)}
}

// write makes one change, and waits for its actions. It tries again only where Hetzner has said that it did nothing.
func (j *job) write(method, path string, body any) (reply map[string]json.RawMessage, err error) {
	if err := j.MayWrite(); err != nil {
		return nil, err
	}
	slog.Info(method+" "+path, "service", j.Service.Namespace+"/"+j.Service.Name)
	var raw json.RawMessage
	var final error
	err = plan.Retry(j.ctx, logged{}, path, func(ctx context.Context) error {
		var into any = &raw
		if method == http.MethodDelete {
			into = nil
		}
		if final = j.api.Do(ctx, method, path, body, into); api.Is(final, "locked", "conflict") {
			return final
		}
		return nil
	})
	if err = cmp.Or(err, final); err != nil || len(raw) == 0 {
		return nil, err
	}
	var started api.Started
	if err := cmp.Or(json.Unmarshal(raw, &reply), json.Unmarshal(raw, &started)); err != nil || strings.HasPrefix(path, "certificates") {
		return reply, err // A certificate is issued only once DNS leads to the balancer.
	}
	return reply, j.api.Await(j.ctx, started.All()...)
}

func (j *job) act(action string, body any) error {
	_, err := j.write(http.MethodPost, fmt.Sprint("load_balancers/", j.balancer.ID, "/actions/", action), body)
	if j.stale = true; err != nil && !errors.Is(err, controller.ErrDiffers) {
		err = fmt.Errorf("%s on load balancer %s: %w", action, j.balancer.Name, err)
	}
	return err
}

func (c *cloud) EnsureBalancer(ctx context.Context, r *controller.Request) (status *v1.LoadBalancerStatus, err error) {
	if !c.balancers {
		return nil, cloudprovider.ImplementedElsewhere
	}
	j := &job{cloud: c, Request: r, ctx: ctx}
	if j.privateNet, err = c.privateNetwork(ctx); err != nil {
		return nil, err
	}
	if j.wishes, err = j.readWishes(); err != nil {
		return nil, err
	}
	for _, step := range []func() error{j.ensureExists, j.ensureBasics, j.attach, j.reread, j.ensureTargets, j.hide, j.ensureServices, j.reread, j.admitBalancers} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	return j.status(), nil
}

func (j *job) reread() (err error) {
	if j.stale {
		j.balancer, err = readOne[balancer](j.ctx, j.cloud, "load_balancer", j.balancer.ID)
	}
	j.stale = false
	return err
}

// ensureExists builds nothing for a Service that asks for the impossible. One that has a balancer keeps it, so that its clients do.
func (j *job) ensureExists() error {
	own, err := j.ownBalancers()
	switch {
	case err != nil:
		return err
	case len(own) > 1:
		return fmt.Errorf("the load balancers %s and %s both have the label %s=%s; remove it from one", own[0].Name, own[1].Name, serviceLabel, j.Service.UID)
	case len(own) == 0 && len(j.impossible()) > 0:
		return errors.Join(j.impossible()...)
	case len(own) == 0:
		return j.create()
	}
	j.balancer = own[0]
	for _, fault := range j.impossible() {
		j.Warn("Unsupported", "The load balancer serves only a part of the Service: %v", fault)
	}
	return nil
}

func (j *job) create() error {
	if err := j.MayWrite(); err != nil {
		return err
	}
	// Names are unique, so a request that arrives late makes no second one.
	w, name := j.wishes, j.name()
	namesakes, err := api.List[balancer](j.ctx, j.api, "load_balancers", byName(name))
	if slices.ContainsFunc(namesakes, func(b balancer) bool { return b.Name == name }) {
		return fmt.Errorf("the load balancer %s is not this Service's, and a name gives no right to it. Choose another name; or, to let the controller "+
			"change and delete it, run `hcloud load-balancer add-label --overwrite %[1]s %s=%s`", name, serviceLabel, j.Service.UID)
	} else if err != nil {
		return err
	}
	body := document{"name": name, "labels": j.labels(), "load_balancer_type": cmp.Or(w.size, "lb11"), "algorithm": document{"type": cmp.Or(w.algorithm, "round_robin")}}
	switch {
	case w.location != "":
		body["location"] = w.location
	case w.zone != "":
		body["network_zone"] = w.zone
	default:
		if body["location"], err = j.nodesLocation(); err != nil {
			return err
		}
	}
	reply, err := j.write(http.MethodPost, "load_balancers", body)
	if err == nil {
		j.balancer, err = api.Field[balancer](reply, "load_balancer")
	}
	if j.stale = true; err != nil {
		return fmt.Errorf("creating a load balancer: %w", err)
	}
	return nil
}

func (j *job) nodesLocation() (string, error) {
	for _, node := range j.Nodes {
		if m, err := j.find(j.ctx, node, controller.Routine); err == nil && m.cloud != nil {
			return m.cloud.Location.Name, nil
		}
	}
	return "", fmt.Errorf("no node shows where the load balancer should be; add the annotation %slocation, or set %sLOCATION", annotationPrefix, balancerKeys)
}

func (j *job) ensureBasics() error {
	b, w := j.balancer, j.wishes
	labels := maps.Clone(b.Labels)
	if maps.Copy(labels, j.labels()); !maps.Equal(labels, b.Labels) || cmp.Or(w.name, b.Name) != b.Name {
		if _, err := j.write(http.MethodPut, fmt.Sprint("load_balancers/", b.ID), document{"name": cmp.Or(w.name, b.Name), "labels": labels}); err != nil {
			return err
		}
	}
	for _, change := range []struct {
		needed bool
		action string
		body   document
	}{
		{w.size != "" && w.size != b.Type.Name && w.size != fmt.Sprint(b.Type.ID), "change_type", document{"load_balancer_type": w.size}},
		{w.algorithm != "" && w.algorithm != b.Algorithm.Type, "change_algorithm", document{"type": w.algorithm}},
		{!w.noPublic && !b.Public.Enabled && j.Service.Annotations[annotationPrefix+"disable-public-network"] != "", "enable_public_interface", document{}},
		{w.rdns4 != "" && w.rdns4 != b.Public.IPv4.DNSPtr, "change_dns_ptr", document{"ip": b.Public.IPv4.IP, "dns_ptr": w.rdns4}},
		{w.rdns6 != "" && w.rdns6 != b.Public.IPv6.DNSPtr, "change_dns_ptr", document{"ip": b.Public.IPv6.IP, "dns_ptr": w.rdns6}},
	} {
		if change.needed {
			if err := j.act(change.action, change.body); err != nil {
				return err
			}
		}
	}
	if j.Service.Spec.SessionAffinity == v1.ServiceAffinityClientIP {
		j.Warn("Unsupported", "Hetzner's load balancers have no affinity by address; for HTTP, use the annotation http-sticky-sessions")
	}
	return nil
}

// attach leaves the balancer in other networks too.
func (j *job) attach() error {
	if j.privateNet == nil {
		return nil
	}
	w, body := j.wishes, document{"network": j.privateNet.ID}
	if i := slices.IndexFunc(j.balancer.Private, func(p privateAddress) bool { return p.Network == j.privateNet.ID }); i >= 0 {
		if have := j.balancer.Private[i].IP; w.privateAddress != "" && w.privateAddress != have {
			j.Warn("AddressDiffers", "The load balancer keeps its private address %s; to get %s, detach it from the network", have, w.privateAddress)
		}
		return nil
	}
	if w.privateAddress != "" {
		body["ip"] = w.privateAddress
	} else if w.subnet != "" {
		body["ip_range"] = w.subnet
	}
	return j.act("attach_to_network", body)
}

// hide comes after the targets, since Hetzner refuses it while one has a public address, and before any port is open.
func (j *job) hide() error {
	if j.wishes.noPublic && j.balancer.Public.Enabled {
		return j.act("disable_public_interface", document{})
	}
	return nil
}

func (j *job) status() *v1.LoadBalancerStatus {
	b, w := j.balancer, j.wishes
	var addresses []string
	if b.Public.Enabled {
		if addresses = []string{b.Public.IPv4.IP}; !w.noIPv6 && (w.dnsName == "" || !w.dnsIPv4Only) {
			addresses = append(addresses, b.Public.IPv6.IP)
		}
	}
	if addresses = slices.DeleteFunc(addresses, func(address string) bool { return address == "" }); w.dnsName != "" {
		j.Annotate["external-dns.alpha.kubernetes.io/hostname"], j.Annotate["external-dns.alpha.kubernetes.io/target"] = w.dnsName, strings.Join(addresses, ",")
	}
	for _, private := range b.Private {
		if !w.noPrivateIngress {
			addresses = append(addresses, private.IP)
		}
	}
	var ports []v1.PortStatus
	for _, port := range j.Service.Spec.Ports {
		if !isTCP(port) {
			ports = append(ports, v1.PortStatus{Port: port.Port, Protocol: port.Protocol, Error: new("UnsupportedProtocol")})
		}
	}
	if name := cmp.Or(w.hostname, w.dnsName); name != "" {
		return &v1.LoadBalancerStatus{Ingress: []v1.LoadBalancerIngress{{Hostname: name, Ports: ports}}}
	}
	// kube-proxy must not lead pods past a balancer that changes what passes it.
	status, mode := &v1.LoadBalancerStatus{}, v1.LoadBalancerIPModeVIP
	if w.port.Proxy || w.port.Protocol != protocolTCP {
		mode = v1.LoadBalancerIPModeProxy
	}
	for _, address := range addresses {
		status.Ingress = append(status.Ingress, v1.LoadBalancerIngress{IP: address, IPMode: &mode, Ports: ports})
	}
	return status
}

func (c *cloud) DeleteBalancer(ctx context.Context, r *controller.Request) error {
	if !c.balancers {
		return cloudprovider.ImplementedElsewhere
	}
	j := &job{cloud: c, Request: r, ctx: ctx}
	own, err := j.ownBalancers()
	if err != nil {
		return err
	}
	for _, b := range own {
		path := fmt.Sprint("load_balancers/", b.ID)
		if b.Protection.Delete {
			r.Warn("KeptLoadBalancer", "The load balancer %s is protected against deletion, so it stays, and is no longer the cluster's", b.Name)
			maps.DeleteFunc(b.Labels, func(key, _ string) bool { return j.labels()[key] != "" })
			_, err = j.write(http.MethodPut, path, document{"labels": b.Labels})
		} else if _, err = j.write(http.MethodDelete, path, nil); api.Is(err, api.NotFound) {
			err = nil
		}
		if err != nil {
			return fmt.Errorf("deleting load balancer %s: %w", b.Name, err)
		}
	}
	// The address may soon be another customer's.
	if c.cluster.Managed {
		if j.privateNet, err = c.privateNetwork(ctx); err == nil {
			err = j.admitBalancers()
		}
	}
	return errors.Join(err, j.removeCertificates())
}

// labelledBalancers returns those of all Services in the project.
func (c *cloud) labelledBalancers(ctx context.Context, view *controller.View) ([]balancer, error) {
	return controller.Listed(view, "load_balancers", func() ([]balancer, error) {
		return api.List[balancer](ctx, c.api, "load_balancers", url.Values{"label_selector": {serviceLabel}})
	})
}

func (c *cloud) Balancers(ctx context.Context, view *controller.View) (names map[types.UID]string, err error) {
	if !c.balancers {
		return nil, nil
	}
	names = map[types.UID]string{}
	all, err := c.labelledBalancers(ctx, view)
	for _, b := range all {
		if b.Labels[api.ClusterLabel] == c.cluster.ID {
			names[types.UID(b.Labels[serviceLabel])] = b.Name
		}
	}
	return names, err
}
