package openstack

import (
	"context"
	"fmt"
	"slices"

	"github.com/gophercloud/gophercloud/v2/openstack/loadbalancer/v2/listeners"
	"github.com/gophercloud/gophercloud/v2/openstack/loadbalancer/v2/monitors"
	"github.com/gophercloud/gophercloud/v2/openstack/loadbalancer/v2/pools"

	"github.com/slipway/slipway/internal/cloud/openstack/rest"
	"github.com/slipway/slipway/internal/nodeapi"
	"github.com/slipway/slipway/internal/plan"
)

const (
	fieldEnabled   = "enabled"
	fieldAllowed   = "allowed ranges"
	fieldIdleLimit = "idle seconds"
	fieldAlgorithm = "algorithm"
	fieldMembers   = "members"
	fieldCheck     = "check"
	fieldDelay     = "seconds between checks"
	fieldTimeout   = "seconds for a check"
	fieldRetries   = "retries"

	// attrBalancer is the ID of a part's balancer.
	attrBalancer = "balancer"
)

// partOfBalancer completes the kind of a listener, pool or monitor. A balancer takes one
// change at a time, and is the thing to ask whether that is done.
func (c *cluster) partOfBalancer(kind plan.Kind, remove func(ctx context.Context, id string) error) plan.Kind {
	kind.Serial = kindBalancer
	kind.Uses = append(kind.Uses, kindBalancer)
	kind.Await = func(ctx context.Context, o plan.Object) (plan.Object, error) {
		if err := c.awaitActive(ctx, o.Attrs[attrBalancer]); err != nil {
			return o, err
		}
		all, err := kind.List(ctx)
		if err != nil {
			return o, err
		}
		i := slices.IndexFunc(all, func(other plan.Object) bool { return other.ID == o.ID })
		if i < 0 {
			return o, plan.ErrGone
		}
		// Some providers leave a part pending in a balancer that is active.
		all[i].Pending = false
		return all[i], nil
	}
	kind.Delete = func(ctx context.Context, o plan.Object) error {
		b, err := c.awaitBalancer(ctx, o.Attrs[attrBalancer])
		// A balancer in ERROR takes no change. It is deleted next, with all its parts.
		if err != nil || b == nil || b.ProvisioningStatus == "ERROR" {
			return err
		}
		if err := rest.IgnoreGone(remove(ctx, o.ID)); err != nil {
			return err
		}
		_, err = c.awaitBalancer(ctx, b.ID)
		return err
	}
	return kind
}

func (c *cluster) awaitActive(ctx context.Context, balancer string) error {
	b, err := c.awaitBalancer(ctx, balancer)
	switch {
	case err != nil:
		return err
	case b == nil:
		return plan.ErrGone
	case b.ProvisioningStatus != "ACTIVE":
		return fmt.Errorf("load balancer %s went into the state %s; run the command again to replace it", balancer, b.ProvisioningStatus)
	}
	return nil
}

func (c *cluster) listenerObject(l listeners.Listener) (plan.Object, bool) {
	name, ours := c.marked(l.Description)
	if len(l.Loadbalancers) == 0 {
		return plan.Object{}, false
	}
	return withStatus(plan.Object{
		Key: plan.Key{Kind: kindListener, Name: name}, ID: l.ID,
		Fields: plan.Fields{
			kindBalancer: l.Loadbalancers[0].ID, kindPort: l.ProtocolPort, fieldEnabled: l.AdminStateUp,
			fieldAllowed: l.AllowedCIDRs, fieldIdleLimit: min(l.TimeoutClientData, l.TimeoutMemberData) / 1000,
		},
		Attrs: map[string]string{attrBalancer: l.Loadbalancers[0].ID},
	}, l.ProvisioningStatus), ours && l.ProvisioningStatus != "DELETED"
}

func (c *cluster) listenerKind() plan.Kind {
	idle := func(r plan.Resource) *int {
		if seconds := r.Fields.Int(fieldIdleLimit); seconds > 0 {
			return new(seconds * 1000)
		}
		return nil
	}
	return c.partOfBalancer(plan.Kind{
		Name: kindListener, Fixed: []string{kindBalancer, kindPort},
		List: func(ctx context.Context) ([]plan.Object, error) {
			all, err := listOctavia[listeners.Listener](ctx, c, "listeners")
			return ownObjects(all, c.listenerObject), err
		},
		Create: func(ctx context.Context, r plan.Resource) (plan.Object, error) {
			l, err := listeners.Create(ctx, c.octavia, listeners.CreateOpts{
				Name: c.displayName(r.Name), Description: c.mark(r.Name), LoadbalancerID: r.Fields.String(kindBalancer),
				Protocol: listeners.ProtocolTCP, ProtocolPort: r.Fields.Int(kindPort), AdminStateUp: new(r.Fields.Bool(fieldEnabled)),
				AllowedCIDRs: r.Fields.Set(fieldAllowed), TimeoutClientData: idle(r), TimeoutMemberData: idle(r),
			}).Extract()
			return busy(written(l, err, c.listenerObject))
		},
		Update: func(ctx context.Context, o plan.Object, r plan.Resource, _ []string) (plan.Object, error) {
			options := listeners.UpdateOpts{AdminStateUp: new(r.Fields.Bool(fieldEnabled)), TimeoutClientData: idle(r), TimeoutMemberData: idle(r)}
			if allowed := r.Fields.Set(fieldAllowed); len(allowed) > 0 {
				options.AllowedCIDRs = &allowed
			}
			return busy(o, listeners.Update(ctx, c.octavia, o.ID, options).Err)
		},
	}, func(ctx context.Context, id string) error { return listeners.Delete(ctx, c.octavia, id).ExtractErr() })
}

// busy is for a part that was just written: whatever the reply says, its balancer has work in hand.
func busy(o plan.Object, err error) (plan.Object, error) {
	o.Pending = true
	return o, err
}

func (c *cluster) poolObject(p pools.Pool) (plan.Object, bool) {
	name, ours := c.marked(p.Description)
	if len(p.Loadbalancers) == 0 {
		return plan.Object{}, false
	}
	fields := plan.Fields{fieldAlgorithm: p.LBMethod}
	if len(p.Listeners) > 0 {
		fields[kindListener] = p.Listeners[0].ID
	}
	return withStatus(plan.Object{
		Key: plan.Key{Kind: kindPool, Name: name}, ID: p.ID, Fields: fields, Attrs: map[string]string{attrBalancer: p.Loadbalancers[0].ID},
	}, p.ProvisioningStatus), ours && p.ProvisioningStatus != "DELETED"
}

func (c *cluster) listPools(ctx context.Context) ([]plan.Object, error) {
	all, err := listOctavia[pools.Pool](ctx, c, "pools")
	return ownObjects(all, c.poolObject), err
}

func (c *cluster) poolKind() plan.Kind {
	return c.partOfBalancer(plan.Kind{
		Name: kindPool, Fixed: []string{kindListener}, Uses: []string{kindListener}, Update: c.updatePool,
		List: func(ctx context.Context) ([]plan.Object, error) {
			objects, err := c.listPools(ctx)
			for _, o := range objects {
				members, err := rest.List[pools.Member](ctx, c.octavia, "lbaas/pools/"+o.ID+"/members", "members", nil)
				if rest.IsGone(err) {
					// It went between the two calls.
					return nil, plan.Transient(err)
				} else if err != nil {
					return nil, err
				}
				var addresses []string
				for _, m := range members {
					if !slices.Contains([]string{"ERROR", "PENDING_DELETE", "DELETED"}, m.ProvisioningStatus) {
						addresses = append(addresses, m.Address)
					}
				}
				o.Fields[fieldMembers] = addresses
			}
			return objects, err
		},
		Create: func(ctx context.Context, r plan.Resource) (plan.Object, error) {
			p, err := pools.Create(ctx, c.octavia, pools.CreateOpts{
				Name: c.displayName(r.Name), Description: c.mark(r.Name), ListenerID: r.Fields.String(kindListener),
				Protocol: pools.ProtocolTCP, LBMethod: pools.LBMethod(r.Fields.String(fieldAlgorithm)),
			}).Extract()
			o, err := written(p, err, c.poolObject)
			if err != nil {
				return o, err
			}
			return c.updatePool(ctx, o, r, []string{fieldMembers})
		},
	}, func(ctx context.Context, id string) error { return pools.Delete(ctx, c.octavia, id).ExtractErr() })
}

func (c *cluster) updatePool(ctx context.Context, o plan.Object, r plan.Resource, changed []string) (plan.Object, error) {
	for _, field := range changed {
		err := c.awaitActive(ctx, o.Attrs[attrBalancer])
		if err != nil {
			return o, err
		}
		if field == fieldAlgorithm {
			err = pools.Update(ctx, c.octavia, o.ID, pools.UpdateOpts{LBMethod: pools.LBMethod(r.Fields.String(fieldAlgorithm))}).Err
		} else {
			var members []pools.BatchUpdateMemberOpts
			for _, name := range r.Inputs.Set(fieldMembers) {
				members = append(members, pools.BatchUpdateMemberOpts{
					Name: new(name), Address: r.Inputs.String(attrAddress + "/" + name), ProtocolPort: nodeapi.PortAPI,
					SubnetID: new(r.Inputs.String(fieldSubnet + "/" + name)),
				})
			}
			err = pools.BatchUpdateMembers(ctx, c.octavia, o.ID, members).ExtractErr()
		}
		if err != nil {
			return o, err
		}
	}
	return busy(o, nil)
}

// monitorObject reads the mark from the name, as a monitor has no description.
func (c *cluster) monitorObject(m monitors.Monitor) (plan.Object, bool) {
	name, ours := c.marked(m.Name)
	if len(m.Pools) == 0 {
		return plan.Object{}, false
	}
	return withStatus(plan.Object{
		Key: plan.Key{Kind: kindMonitor, Name: name}, ID: m.ID,
		Fields: plan.Fields{kindPool: m.Pools[0].ID, fieldCheck: m.Type, fieldDelay: m.Delay, fieldTimeout: m.Timeout, fieldRetries: m.MaxRetries},
	}, m.ProvisioningStatus), ours && m.ProvisioningStatus != "DELETED"
}

func (c *cluster) monitorKind() plan.Kind {
	kind := c.partOfBalancer(plan.Kind{
		Name: kindMonitor, Fixed: []string{kindPool, fieldCheck}, Uses: []string{kindPool},
		List: func(ctx context.Context) ([]plan.Object, error) {
			all, err := listOctavia[monitors.Monitor](ctx, c, "healthmonitors")
			return ownObjects(all, c.monitorObject), err
		},
		Create: func(ctx context.Context, r plan.Resource) (plan.Object, error) {
			options := monitors.CreateOpts{
				Name: c.mark(r.Name), PoolID: r.Fields.String(kindPool), Type: r.Fields.String(fieldCheck),
				Delay: r.Fields.Int(fieldDelay), Timeout: r.Fields.Int(fieldTimeout),
				MaxRetries: r.Fields.Int(fieldRetries), MaxRetriesDown: r.Fields.Int(fieldRetries),
			}
			if options.Type == monitors.TypeHTTPS {
				options.URLPath, options.ExpectedCodes = "/readyz", "200"
			}
			m, err := monitors.Create(ctx, c.octavia, options).Extract()
			return busy(written(m, err, c.monitorObject))
		},
		Update: func(ctx context.Context, o plan.Object, r plan.Resource, _ []string) (plan.Object, error) {
			return busy(o, monitors.Update(ctx, c.octavia, o.ID, monitors.UpdateOpts{
				Delay: r.Fields.Int(fieldDelay), Timeout: r.Fields.Int(fieldTimeout),
				MaxRetries: r.Fields.Int(fieldRetries), MaxRetriesDown: r.Fields.Int(fieldRetries),
			}).Err)
		},
	}, func(ctx context.Context, id string) error { return monitors.Delete(ctx, c.octavia, id).ExtractErr() })

	// A monitor knows only its pool. Its balancer is looked up when needed, to keep a survey short.
	await, remove := kind.Await, kind.Delete
	kind.Await = func(ctx context.Context, o plan.Object) (plan.Object, error) {
		o, err := c.withBalancerOfPool(ctx, o)
		if rest.IsGone(err) {
			return o, plan.ErrGone
		} else if err != nil {
			return o, err
		}
		return await(ctx, o)
	}
	kind.Delete = func(ctx context.Context, o plan.Object) error {
		o, err := c.withBalancerOfPool(ctx, o)
		if err != nil {
			return rest.IgnoreGone(err)
		}
		return remove(ctx, o)
	}
	return kind
}

func (c *cluster) withBalancerOfPool(ctx context.Context, monitor plan.Object) (plan.Object, error) {
	p, err := pools.Get(ctx, c.octavia, monitor.Fields.String(kindPool)).Extract()
	pool, err := written(p, err, c.poolObject)
	monitor.Attrs = pool.Attrs
	return monitor, err
}
