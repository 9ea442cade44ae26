package openstack

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/gophercloud/gophercloud/v2/openstack/loadbalancer/v2/loadbalancers"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/ports"

	"github.com/slipway/slipway/internal/cloud/openstack/rest"
	"github.com/slipway/slipway/internal/plan"
)

const (
	fieldProvider       = "provider"
	fieldBalancerFlavor = "flavor"

	// balancerLimit allows for a cloud that boots two machines for each balancer.
	balancerLimit = 20 * time.Minute
)

func listOctavia[T any](ctx context.Context, c *cluster, collection string) ([]T, error) {
	return listOptional[T](ctx, c, c.octavia, c.wantsBalancer(), "lbaas/"+collection, url.Values{"project_id": {c.projectID}})
}

func (c *cluster) vipKind() plan.Kind {
	convert := func(port ports.Port) (plan.Object, bool) {
		name, ours := c.markedWith(prefixVIP, port.Description)
		if !ours {
			name, ours = c.markedService(port.Description)
		}
		ip := fixedIPv4(port)
		return plan.Object{
			Key: plan.Key{Kind: kindVIP, Name: name}, ID: port.ID, Created: port.CreatedAt,
			Fields: plan.Fields{fieldSubnet: ip.SubnetID}, Attrs: map[string]string{attrAddress: ip.IPAddress},
		}, ours
	}
	return plan.Kind{
		Name: kindVIP, Uses: []string{kindInterface, kindSubnet, kindSecurityGroup},
		List: func(ctx context.Context) ([]plan.Object, error) {
			query := c.ownProject()
			if !c.destroying {
				query.Set("description", c.mark(prefixVIP+apiKey))
			}
			all, err := rest.List[ports.Port](ctx, c.neutron, "ports", "ports", query)
			return ownObjects(all, convert), err
		},
		Create: func(ctx context.Context, r plan.Resource) (plan.Object, error) {
			// It only holds an address, so it is down, as Octavia's own are.
			port, err := ports.Create(ctx, c.neutron, ports.CreateOpts{
				Name: c.displayName(r.Name), Description: c.mark(prefixVIP + r.Name), AdminStateUp: new(false), SecurityGroups: &[]string{},
				NetworkID: r.Inputs.String(fieldNetwork), FixedIPs: []ports.IP{{SubnetID: r.Fields.String(fieldSubnet)}},
			}).Extract()
			return written(port, err, convert)
		},
		Delete: func(ctx context.Context, o plan.Object) error {
			return rest.IgnoreGone(ports.Delete(ctx, c.neutron, o.ID).ExtractErr())
		},
	}
}

// withStatus gives an object of Octavia's the meaning of its provisioning status.
func withStatus(o plan.Object, status string) plan.Object {
	switch status {
	case "ERROR":
		o.Fault = "Octavia reports ERROR, and tells only the cloud's operator why"
	case "PENDING_DELETE":
		o.Fault = "it is being deleted"
	default:
		o.Pending = status != "ACTIVE"
	}
	return o
}

func (c *cluster) balancerObject(b loadbalancers.LoadBalancer) (plan.Object, bool) {
	name, ours := c.markedOrService(b.Description)
	return withStatus(plan.Object{
		Key: plan.Key{Kind: kindBalancer, Name: name}, ID: b.ID, Created: b.CreatedAt, InUse: len(b.Listeners) > 0,
		Fields: plan.Fields{kindPort: b.VipPortID, fieldSubnet: b.VipSubnetID, fieldProvider: providerFamily(b.Provider), fieldBalancerFlavor: b.FlavorID},
		Attrs:  map[string]string{kindPort: b.VipPortID, attrAddress: b.VipAddress},
	}, b.ProvisioningStatus), ours && b.ProvisioningStatus != "DELETED"
}

func (c *cluster) balancerKind() plan.Kind {
	return plan.Kind{
		Name: kindBalancer, Uses: []string{kindVIP, kindInterface, kindSubnet}, Delete: c.deleteBalancer,
		List: func(ctx context.Context) ([]plan.Object, error) {
			all, err := listOctavia[loadbalancers.LoadBalancer](ctx, c, "loadbalancers")
			return ownObjects(all, c.balancerObject), err
		},
		Create: func(ctx context.Context, r plan.Resource) (plan.Object, error) {
			b, err := loadbalancers.Create(ctx, c.octavia, loadbalancers.CreateOpts{
				Name: c.displayName(r.Name), Description: c.mark(r.Name), VipPortID: r.Fields.String(kindPort), VipSubnetID: r.Fields.String(fieldSubnet),
				Provider: r.Inputs.String(fieldProvider), FlavorID: r.Fields.String(fieldBalancerFlavor),
			}).Extract()
			return written(b, err, c.balancerObject)
		},
		Await: func(ctx context.Context, o plan.Object) (plan.Object, error) {
			b, err := c.awaitBalancer(ctx, o.ID)
			if err == nil && b == nil {
				err = plan.ErrGone
			}
			return written(b, err, c.balancerObject)
		},
	}
}

// awaitBalancer returns a balancer once Octavia has no work in hand for it, or nil if it is gone.
func (c *cluster) awaitBalancer(ctx context.Context, id string) (b *loadbalancers.LoadBalancer, err error) {
	err = c.await(ctx, "load balancer "+id, balancerLimit, func(ctx context.Context) (err error) {
		b, err = loadbalancers.Get(ctx, c.octavia, id).Extract()
		switch {
		case rest.IsGone(err) || err == nil && b != nil && b.ProvisioningStatus == "DELETED":
			b = nil
			return nil
		case err != nil:
			return err
		case b == nil:
			return notYet("Octavia's reply is empty")
		case strings.HasPrefix(b.ProvisioningStatus, "PENDING"):
			return notYet("Octavia reports " + b.ProvisioningStatus)
		}
		return nil
	})
	return b, err
}

func (c *cluster) deleteBalancer(ctx context.Context, o plan.Object) error {
	b, err := c.awaitBalancer(ctx, o.ID)
	if err != nil || b == nil {
		return err
	}
	leftover, err := c.adoptVIP(ctx, o.Name, b)
	if err != nil {
		return err
	}
	if err := rest.IgnoreGone(loadbalancers.Delete(ctx, c.octavia, o.ID, loadbalancers.DeleteOpts{Cascade: true}).ExtractErr()); err != nil {
		return err
	}
	if b, err = c.awaitBalancer(ctx, o.ID); err != nil {
		return err
	} else if b != nil {
		return fmt.Errorf("it is still there, in the state %s; run the command again, and if it stays, ask the cloud's operator about load balancer %s", b.ProvisioningStatus, b.ID)
	}
	if leftover == "" {
		return nil
	}
	return c.retry(ctx, "the deletion of port "+leftover, func(ctx context.Context) error {
		return rest.IgnoreGone(ports.Delete(ctx, c.neutron, leftover).ExtractErr())
	})
}

// adoptVIP marks the port that Octavia made for a balancer, and returns its ID.
// Octavia sometimes leaves that port, and once the balancer is gone nothing else tells whose it was.
func (c *cluster) adoptVIP(ctx context.Context, key string, b *loadbalancers.LoadBalancer) (string, error) {
	if b.VipPortID == "" {
		return "", nil
	}
	if !strings.HasPrefix(key, prefixService) {
		key = prefixVIP + b.ID
	}
	port, err := ports.Get(ctx, c.neutron, b.VipPortID).Extract()
	if err != nil {
		return "", rest.IgnoreGone(err)
	}
	// A port with another name is the cluster's own, or one that the user gave to a Service.
	if !strings.HasSuffix(port.Name, b.ID) {
		return "", nil
	}
	err = ports.Update(ctx, c.neutron, port.ID, ports.UpdateOpts{Description: new(c.mark(key))}).Err
	if rest.IsGone(err) || rest.HasStatus(err, http.StatusForbidden) {
		return "", nil
	}
	return port.ID, rest.Classify(err)
}

func (c *cluster) checkOctaviaQuota(ctx context.Context, work *plan.Plan) error {
	if !slices.ContainsFunc(work.Changes, func(change plan.Change) bool { return change.Kind == kindBalancer && change.Action == plan.Create }) {
		return nil
	}
	return c.retry(ctx, "Octavia's quota", func(ctx context.Context) error {
		var reply struct {
			Quota struct {
				Limit *int `json:"load_balancer"`
			}
		}
		_, err := c.octavia.Get(ctx, c.octavia.ServiceURL("lbaas", "quotas", c.projectID), &reply, nil)
		if rest.IsGone(err) || rest.HasStatus(err, http.StatusForbidden) {
			return nil
		}
		if err != nil || reply.Quota.Limit == nil || *reply.Quota.Limit < 0 {
			return err
		}
		all, err := listOctavia[struct{}](ctx, c, "loadbalancers")
		if err != nil {
			return err
		}
		const name = "load_balancer"
		return errors.Join(demand{name: 1}.shortfalls("Octavia", map[string]allowance{name: {Limit: *reply.Quota.Limit, InUse: len(all)}})...)
	})
}
