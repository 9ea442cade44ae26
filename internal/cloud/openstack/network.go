package openstack

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/networks"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/subnets"

	"github.com/slipway/slipway/internal/cloud/openstack/rest"
	"github.com/slipway/slipway/internal/plan"
	"github.com/slipway/slipway/internal/spec"
)

// The fields of the network's resources, as previews show them.
const (
	fieldNetwork         = "network"
	fieldSubnet          = "subnet"
	fieldRouter          = "router"
	fieldRange           = "range"
	fieldNameservers     = "DNS servers"
	fieldZoneHints       = "zone hints"
	fieldExternalNetwork = "external network"
	fieldExternalSubnet  = "external subnet"

	attrGateway = "gateway"
)

func (c *cluster) networkKinds() []plan.Kind {
	return []plan.Kind{
		c.networkKind(), c.subnetKind(), c.routerKind(), c.interfaceKind(), c.securityGroupKind(), c.ruleKind(), c.floatingIPKind(),
		c.vipKind(), c.balancerKind(), c.listenerKind(), c.poolKind(), c.monitorKind(), c.recordKind(),
	}
}

// checkNetwork makes the checks that only a change needs.
func (c *cluster) checkNetwork(ctx context.Context, d *design, work *plan.Plan) error {
	return errors.Join(d.checkReachable(), c.checkNeutronQuota(ctx, d, work), c.checkOctaviaQuota(ctx, work), c.checkRecordNames(ctx, d, work))
}

// ownProject keeps an administrator's lists short. Every Neutron knows the older name of the filter.
func (c *cluster) ownProject() url.Values { return url.Values{"tenant_id": {c.projectID}} }

// ownObjects keeps the items that convert takes for the cluster's.
func ownObjects[T any](items []T, convert func(T) (plan.Object, bool)) (objects []plan.Object) {
	for _, item := range items {
		if o, ours := convert(item); ours {
			objects = append(objects, o)
		}
	}
	return objects
}

// written converts the reply to a call that wrote something of the cluster's.
func written[T any](item *T, err error, convert func(T) (plan.Object, bool)) (plan.Object, error) {
	if err != nil {
		return plan.Object{}, rest.Classify(err)
	}
	if item == nil {
		return plan.Object{}, plan.Transient(errors.New("the cloud's reply is empty"))
	}
	o, ours := convert(*item)
	if !ours {
		return o, fmt.Errorf("the cloud did not keep the description of %s, so it cannot be known as the cluster's; delete it by hand", o.ID)
	}
	return o, nil
}

func (c *cluster) networkKind() plan.Kind {
	convert := func(n networks.Network) (plan.Object, bool) {
		name, ours := c.marked(n.Description)
		return plan.Object{
			Key: plan.Key{Kind: kindNetwork, Name: name}, ID: n.ID, Created: n.CreatedAt, InUse: len(n.Subnets) > 0,
			Fields: plan.Fields{fieldZoneHints: n.AvailabilityZoneHints},
		}, ours
	}
	return plan.Kind{
		Name: kindNetwork, OnFixed: plan.Refuse, OnUnwanted: plan.Refuse,
		List: func(ctx context.Context) ([]plan.Object, error) {
			all, err := rest.List[networks.Network](ctx, c.neutron, "networks", "networks", c.ownProject())
			return ownObjects(all, convert), err
		},
		Create: func(ctx context.Context, r plan.Resource) (plan.Object, error) {
			n, err := networks.Create(ctx, c.neutron, networks.CreateOpts{
				Name: c.Config.Name(), Description: c.mark(r.Name), AvailabilityZoneHints: r.Fields.Set(fieldZoneHints),
			}).Extract()
			return written(n, err, convert)
		},
		Delete: func(ctx context.Context, o plan.Object) error {
			// Neutron would take others' empty subnets along without a word.
			if err := c.refuseIfUsed(ctx, o); err != nil {
				return err
			}
			return rest.IgnoreGone(networks.Delete(ctx, c.neutron, o.ID).ExtractErr())
		},
	}
}

func (c *cluster) subnetKind() plan.Kind {
	convert := func(s subnets.Subnet) (plan.Object, bool) {
		name, ours := c.marked(s.Description)
		return plan.Object{
			Key: plan.Key{Kind: kindSubnet, Name: name}, ID: s.ID, Created: s.CreatedAt,
			Fields: plan.Fields{fieldNetwork: s.NetworkID, fieldRange: s.CIDR, fieldNameservers: strings.Join(s.DNSNameservers, ",")},
			Attrs:  map[string]string{attrGateway: s.GatewayIP},
		}, ours
	}
	return plan.Kind{
		Name: kindSubnet, Fixed: []string{fieldNetwork, fieldRange}, OnFixed: plan.Refuse, Uses: []string{kindNetwork},
		List: func(ctx context.Context) ([]plan.Object, error) {
			all, err := rest.List[subnets.Subnet](ctx, c.neutron, "subnets", "subnets", c.ownProject())
			return ownObjects(all, convert), err
		},
		Create: func(ctx context.Context, r plan.Resource) (plan.Object, error) {
			s, err := subnets.Create(ctx, c.neutron, subnets.CreateOpts{
				Name: c.displayName(r.Name), Description: c.mark(r.Name), IPVersion: gophercloud.IPv4,
				NetworkID: r.Fields.String(fieldNetwork), CIDR: r.Fields.String(fieldRange),
				DNSNameservers: spec.SplitList(r.Fields.String(fieldNameservers)),
			}).Extract()
			return written(s, err, convert)
		},
		Update: func(ctx context.Context, o plan.Object, r plan.Resource, _ []string) (plan.Object, error) {
			servers := append([]string{}, spec.SplitList(r.Fields.String(fieldNameservers))...)
			s, err := subnets.Update(ctx, c.neutron, o.ID, subnets.UpdateOpts{DNSNameservers: &servers}).Extract()
			return written(s, err, convert)
		},
		Delete: func(ctx context.Context, o plan.Object) error {
			return c.explainConflict(ctx, o, subnets.Delete(ctx, c.neutron, o.ID).ExtractErr())
		},
	}
}

// neutronQuotas are the names of the quotas that each kind counts against.
var neutronQuotas = map[string]string{
	kindNetwork: "network", kindSubnet: "subnet", kindRouter: "router", kindFloatingIP: "floatingip",
	kindSecurityGroup: "security_group", kindRule: "security_group_rule",
	kindPort: "port", kindInterface: "port", kindVIP: "port",
}

// checkNeutronQuota leaves the matter to the creating calls where the cloud does not tell what is in use.
func (c *cluster) checkNeutronQuota(ctx context.Context, d *design, work *plan.Plan) error {
	needed := demand{}
	for _, change := range work.Changes {
		if quota := neutronQuotas[change.Kind]; quota != "" && change.Action == plan.Create {
			needed[quota]++
			if change.Kind == kindSecurityGroup {
				needed[neutronQuotas[kindRule]] += len(etherTypes)
			}
		}
	}
	if len(needed) == 0 || !slices.Contains(d.facts.Network.Extensions, "quota_details") {
		return nil
	}
	var reply struct {
		Quota map[string]struct{ Limit, Used int }
	}
	err := c.retry(ctx, "Neutron's quota", func(ctx context.Context) error {
		_, err := c.neutron.Get(ctx, c.neutron.ServiceURL("quotas", c.projectID, "details.json"), &reply, nil)
		return err
	})
	if rest.IsGone(err) || rest.HasStatus(err, http.StatusForbidden) {
		return nil
	} else if err != nil {
		return fmt.Errorf("reading Neutron's quota: %w", err)
	}
	quotas := map[string]allowance{}
	for name, quota := range reply.Quota {
		quotas[name] = allowance{Limit: quota.Limit, InUse: quota.Used}
	}
	return errors.Join(needed.shortfalls("Neutron", quotas)...)
}
