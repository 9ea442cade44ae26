package openstack

import (
	"context"

	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/layer3/floatingips"

	"github.com/slipway/slipway/internal/cloud/openstack/rest"
	"github.com/slipway/slipway/internal/plan"
)

func (c *cluster) floatingIPKind() plan.Kind {
	convert := func(ip floatingips.FloatingIP) (plan.Object, bool) {
		name, ours := c.markedOrService(ip.Description)
		return plan.Object{
			Key: plan.Key{Kind: kindFloatingIP, Name: name}, ID: ip.ID, Created: ip.CreatedAt, InUse: ip.PortID != "",
			Fields: plan.Fields{fieldExternalNetwork: ip.FloatingNetworkID, kindPort: ip.PortID},
			Attrs:  map[string]string{attrAddress: ip.FloatingIP},
		}, ours
	}
	return plan.Kind{
		Name: kindFloatingIP, Fixed: []string{fieldExternalNetwork, fieldExternalSubnet}, Uses: []string{kindInterface, kindRouter},
		List: func(ctx context.Context) ([]plan.Object, error) {
			all, err := listIfOffered[floatingips.FloatingIP](ctx, c, "floatingips", c.ownProject())
			return ownObjects(all, convert), err
		},
		Create: func(ctx context.Context, r plan.Resource) (plan.Object, error) {
			ip, err := floatingips.Create(ctx, c.neutron, floatingips.CreateOpts{
				Description: c.mark(r.Name), PortID: r.Fields.String(kindPort),
				FloatingNetworkID: r.Fields.String(fieldExternalNetwork), SubnetID: r.Inputs.String(fieldExternalSubnet),
			}).Extract()
			return written(ip, err, convert)
		},
		Update: func(ctx context.Context, o plan.Object, r plan.Resource, _ []string) (plan.Object, error) {
			ip, err := floatingips.Update(ctx, c.neutron, o.ID, floatingips.UpdateOpts{PortID: new(r.Fields.String(kindPort))}).Extract()
			return written(ip, err, convert)
		},
		Delete: func(ctx context.Context, o plan.Object) error {
			return rest.IgnoreGone(floatingips.Delete(ctx, c.neutron, o.ID).ExtractErr())
		},
	}
}
