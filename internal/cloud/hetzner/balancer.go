package hetzner

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"

	"github.com/slipway/slipway/internal/cloud/placement"
	"github.com/slipway/slipway/internal/nodeapi"
	"github.com/slipway/slipway/internal/plan"
	"github.com/slipway/slipway/internal/spec"
)

// The fields of a load balancer, and its one input.
const (
	balancerType     = "type"
	balancerNetwork  = "network"
	balancerPublic   = "public"
	balancerService  = "service"
	balancerTargets  = "targets"
	balancerLocation = "location"
)

const (
	apiBalancer         = "api"
	balancerPort        = 443
	defaultBalancerType = "lb11"
	// attrPrivate is a load balancer's address in the private network.
	attrPrivate = "private address"
)

// apiService passes TLS on, and only to the API servers that say that they are ready.
func apiService() document {
	return document{
		"protocol": "tcp", "listen_port": balancerPort, "destination_port": nodeapi.PortAPI, "proxyprotocol": false,
		"health_check": document{
			"protocol": "http", "port": nodeapi.PortAPI, "interval": 3, "timeout": 2, "retries": 2,
			"http": document{"domain": nil, "path": "/readyz", "status_codes": []string{"200"}, "tls": true},
		},
	}
}

func describeService(protocol string, destination int, proxy bool, checked int, path string) string {
	return fmt.Sprintf("%s %d to %d, PROXY %t, checks %d%s", protocol, balancerPort, destination, proxy, checked, path)
}

func describeTargets(selector string, private bool) string {
	if private {
		return selector + ", in the private network"
	}
	return selector
}

func (d *design) addBalancer() {
	first := slices.IndexFunc(d.places, func(p placement.Place) bool { return p.Group.Spec.Role == spec.GroupControlPlane })
	if d.spec.API.LoadBalancer == nil || first < 0 {
		return
	}
	r := plan.Resource{Key: plan.Key{Kind: kindBalancer, Name: apiBalancer}, Inputs: plan.Fields{balancerLocation: d.places[first].Zone}, Fields: plan.Fields{
		balancerPublic:  d.spec.APIBalancer().Type == spec.LoadBalancerPublic,
		balancerService: describeService("tcp", nodeapi.PortAPI, false, nodeapi.PortAPI, "/readyz"),
		balancerTargets: describeTargets(controlPlaneSelector(d.ClusterID), d.network.exists()),
	}}
	if d.network.exists() {
		r.Fields[balancerNetwork] = d.network.id
	}
	word := strings.ToLower(d.spec.CloudConfig.Hetzner.LoadBalancerType)
	o, exists := d.existing(kindBalancer, apiBalancer)
	if has := bodyOf[schema.LoadBalancer](o).LoadBalancerType; !exists || word != "" && !named(word, has.Name, has.ID) {
		r.Fields[balancerType] = d.chooseBalancerType(cmp.Or(word, defaultBalancerType))
	}
	d.add(r)
}

func (d *design) chooseBalancerType(word string) string {
	catalog := d.catalog()
	if catalog == nil {
		return word
	}
	var names []string
	for _, t := range catalog.BalancerTypes {
		if names = append(names, t.Name); named(word, t.Name, t.ID) {
			return t.Name
		}
	}
	d.failf("spec.cloudConfig.hetzner.loadBalancerType: Hetzner has no type %q; choose among %s", word, strings.Join(names, ", "))
	return word
}

func (c *cluster) describeBalancer(b schema.LoadBalancer, o *plan.Object) {
	o.Fields[balancerType], o.Fields[balancerPublic] = b.LoadBalancerType.Name, b.PublicNet.Enabled
	for _, link := range b.PrivateNet {
		o.Fields[balancerNetwork], o.Attrs[attrPrivate], o.Attrs[attrAddress] = idOf(networks, link.Network), link.IP, link.IP
	}
	if public := b.PublicNet.IPv4.IP; public != "" && b.PublicNet.Enabled {
		o.Attrs[attrAddress], o.Attrs[attrRange] = public, public+"/32"
	}
	for _, s := range b.Services {
		if check := cmp.Or(s.HealthCheck, &schema.LoadBalancerServiceHealthCheck{}); s.ListenPort == balancerPort {
			o.Fields[balancerService] = describeService(s.Protocol, s.DestinationPort, s.Proxyprotocol, check.Port, cmp.Or(check.HTTP, &schema.LoadBalancerServiceHealthCheckHTTP{}).Path)
		}
	}
	for _, t := range b.Targets {
		if t.LabelSelector != nil && t.LabelSelector.Selector == controlPlaneSelector(c.ClusterID) {
			o.Fields[balancerTargets] = describeTargets(t.LabelSelector.Selector, t.UsePrivateIP)
		}
	}
}

func (c *cluster) balancers() collection[schema.LoadBalancer] {
	return collection[schema.LoadBalancer]{c, kindBalancer, balancers, c.describeBalancer}
}

func (c *cluster) balancerKind() plan.Kind {
	all := c.balancers()
	return all.asKind(plan.Kind{
		Uses: []string{kindNetwork},
		Create: func(ctx context.Context, r plan.Resource) (plan.Object, error) {
			if r.Fields.String(balancerType) == "" {
				return plan.Object{}, errOvertaken
			}
			o, err := all.create(ctx, r, document{
				"load_balancer_type": r.Fields.String(balancerType), "location": r.Inputs.String(balancerLocation), "services": []document{apiService()},
			})
			if err == nil {
				err = c.changeBalancer(ctx, o, r, nil)
			}
			if err != nil {
				return o, err
			}
			return all.get(ctx, o.ID)
		},
	}, c.changeBalancer)
}

// changeBalancer adds the targets last, so that an internal one never leads from the Internet to the API.
func (c *cluster) changeBalancer(ctx context.Context, o plan.Object, r plan.Resource, _ []string) error {
	differs := func(field string) bool {
		return r.Fields.String(field) != "" && r.Fields.String(field) != o.Fields.String(field)
	}
	has := func(field string) bool { return o.Fields.String(field) != "" }
	public, network := r.Fields.Bool(balancerPublic), r.Fields.String(balancerNetwork)
	selector := document{"selector": controlPlaneSelector(c.ClusterID)}
	for _, step := range []struct {
		needed bool
		action string
		body   any
	}{
		{differs(balancerType), "change_type", document{"load_balancer_type": r.Fields.String(balancerType)}},
		{differs(balancerNetwork) && has(balancerNetwork), "detach_from_network", document{"network": numberOf(o.Fields.String(balancerNetwork))}},
		{differs(balancerNetwork), "attach_to_network", document{"network": numberOf(network)}},
		{public && !o.Fields.Bool(balancerPublic), "enable_public_interface", nil},
		{!public && o.Fields.Bool(balancerPublic), "disable_public_interface", nil},
		{differs(balancerService) && has(balancerService), "update_service", apiService()},
		{!has(balancerService), "add_service", apiService()},
		{differs(balancerTargets) && has(balancerTargets), "remove_target", document{"type": bySelector, bySelector: selector}},
		{differs(balancerTargets), "add_target", document{"type": bySelector, bySelector: selector, "use_private_ip": network != ""}},
	} {
		if !step.needed {
			continue
		}
		if err := c.balancers().act(ctx, o, step.action, step.body); err != nil {
			return err
		}
	}
	return nil
}
