package openstack

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/layer3/routers"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/ports"

	"github.com/slipway/slipway/internal/cloud/openstack/rest"
	"github.com/slipway/slipway/internal/plan"
)

func (c *cluster) routerObject(r routers.Router) (plan.Object, bool) {
	name, ours := c.marked(r.Description)
	fields := plan.Fields{fieldExternalNetwork: r.GatewayInfo.NetworkID, fieldZoneHints: r.AvailabilityZoneHints}
	for _, ip := range r.GatewayInfo.ExternalFixedIPs {
		if !strings.Contains(ip.IPAddress, ":") {
			fields[fieldExternalSubnet] = ip.SubnetID
		}
	}
	return plan.Object{Key: plan.Key{Kind: kindRouter, Name: name}, ID: r.ID, Created: r.CreatedAt, Fields: fields}, ours
}

func (c *cluster) routerKind() plan.Kind {
	return plan.Kind{
		Name: kindRouter, Fixed: []string{fieldZoneHints}, OnFixed: plan.Refuse,
		List: func(ctx context.Context) ([]plan.Object, error) {
			all, err := listIfOffered[routers.Router](ctx, c, "routers", c.ownProject())
			return ownObjects(all, c.routerObject), err
		},
		Create: func(ctx context.Context, r plan.Resource) (plan.Object, error) {
			return c.writeGateway(r, func(gateway *routers.GatewayInfo) (*routers.Router, error) {
				if gateway.NetworkID == "" {
					gateway = nil
				}
				return routers.Create(ctx, c.neutron, routers.CreateOpts{
					Name: c.Config.Name(), Description: c.mark(r.Name), GatewayInfo: gateway, AvailabilityZoneHints: r.Fields.Set(fieldZoneHints),
				}).Extract()
			})
		},
		Update: func(ctx context.Context, o plan.Object, r plan.Resource, _ []string) (plan.Object, error) {
			return c.writeGateway(r, func(gateway *routers.GatewayInfo) (*routers.Router, error) {
				return routers.Update(ctx, c.neutron, o.ID, routers.UpdateOpts{GatewayInfo: gateway}).Extract()
			})
		},
		Delete: func(ctx context.Context, o plan.Object) error {
			return c.explainConflict(ctx, o, routers.Delete(ctx, c.neutron, o.ID).ExtractErr())
		},
	}
}

// writeGateway makes a call that sets a router's gateway. By default only administrators may
// choose its subnet; for others it is enough if Neutron's own choice is the one that they want.
func (c *cluster) writeGateway(r plan.Resource, call func(*routers.GatewayInfo) (*routers.Router, error)) (plan.Object, error) {
	gateway := routers.GatewayInfo{NetworkID: r.Fields.String(fieldExternalNetwork)}
	subnet := r.Fields.String(fieldExternalSubnet)
	if subnet != "" {
		gateway.ExternalFixedIPs = []routers.ExternalFixedIP{{SubnetID: subnet}}
	}
	router, err := call(&gateway)
	if subnet == "" || !rest.HasStatus(err, http.StatusForbidden) {
		return written(router, err, c.routerObject)
	}
	forbidden := rest.Classify(err)
	router, err = call(&routers.GatewayInfo{NetworkID: gateway.NetworkID})
	o, err := written(router, err, c.routerObject)
	if err == nil && o.Fields.String(fieldExternalSubnet) != subnet {
		err = fmt.Errorf("this cloud does not let you choose the subnet of a router's gateway: %w; remove %s.externalSubnet, or ask the cloud's operator", forbidden, settingRouter)
	}
	return o, err
}

// fixedIPv4 passes over the addresses that Neutron adds in each subnet with SLAAC.
func fixedIPv4(port ports.Port) ports.IP {
	for _, ip := range port.FixedIPs {
		if !strings.Contains(ip.IPAddress, ":") {
			return ip
		}
	}
	return ports.IP{}
}

func (c *cluster) interfaceObject(port ports.Port) (plan.Object, bool) {
	name, ours := c.markedWith(prefixInterface, port.Description)
	fields := plan.Fields{fieldRouter: port.DeviceID, fieldSubnet: fixedIPv4(port).SubnetID}
	return plan.Object{Key: plan.Key{Kind: kindInterface, Name: name}, ID: port.ID, Created: port.CreatedAt, Fields: fields}, ours
}

// interfaceKind makes the port itself and then gives it to the router. A port that
// Neutron made would bear no mark, and the router is not always the cluster's.
func (c *cluster) interfaceKind() plan.Kind {
	return plan.Kind{
		Name: kindInterface, Fixed: []string{fieldSubnet}, Uses: []string{kindRouter, kindSubnet},
		List: func(ctx context.Context) ([]plan.Object, error) {
			query := c.ownProject()
			query["fields"] = []string{"id", "description", "device_id", "fixed_ips", "created_at"}
			all, err := rest.List[ports.Port](ctx, c.neutron, "ports", "ports", query)
			return ownObjects(all, c.interfaceObject), err
		},
		Create: c.createInterface,
		Update: func(ctx context.Context, o plan.Object, r plan.Resource, _ []string) (plan.Object, error) {
			if o.Fields.String(fieldRouter) == "" {
				return c.attachInterface(ctx, o, r)
			}
			if err := c.deleteInterface(ctx, o); err != nil {
				return o, err
			}
			return c.createInterface(ctx, r)
		},
		Delete: c.deleteInterface,
	}
}

func (c *cluster) createInterface(ctx context.Context, r plan.Resource) (plan.Object, error) {
	gateway := ports.IP{SubnetID: r.Fields.String(fieldSubnet), IPAddress: r.Inputs.String(attrGateway)}
	port, err := ports.Create(ctx, c.neutron, ports.CreateOpts{
		Name: c.displayName("router-" + r.Name), Description: c.mark(prefixInterface + r.Name),
		NetworkID: r.Inputs.String(fieldNetwork), FixedIPs: []ports.IP{gateway}, SecurityGroups: &[]string{},
		// Any other port would get SLAAC addresses, and join the router to those subnets too.
		DeviceOwner: interfaceOwners[0],
	}).Extract()
	o, err := written(port, err, c.interfaceObject)
	if err != nil {
		return o, err
	}
	return c.attachInterface(ctx, o, r)
}

func (c *cluster) attachInterface(ctx context.Context, o plan.Object, r plan.Resource) (plan.Object, error) {
	router := r.Fields.String(fieldRouter)
	_, err := routers.AddInterface(ctx, c.neutron, router, routers.AddInterfaceOpts{PortID: o.ID}).Extract()
	o.Fields = plan.Fields{fieldRouter: router, fieldSubnet: o.Fields.String(fieldSubnet)}
	return o, rest.Classify(err)
}

func (c *cluster) deleteInterface(ctx context.Context, o plan.Object) error {
	if router := o.Fields.String(fieldRouter); router != "" {
		// Neutron would let others' servers in the subnet lose their way out.
		if err := c.refuseIfUsed(ctx, o); err != nil {
			return err
		}
		// This deletes the port too.
		_, err := routers.RemoveInterface(ctx, c.neutron, router, routers.RemoveInterfaceOpts{PortID: o.ID}).Extract()
		if !rest.IsGone(err) {
			return rest.Classify(err)
		}
	}
	return rest.IgnoreGone(ports.Delete(ctx, c.neutron, o.ID).ExtractErr())
}
