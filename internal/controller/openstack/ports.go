package openstack

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"time"

	"github.com/gophercloud/gophercloud/v2"
	v1 "k8s.io/api/core/v1"

	"github.com/slipway/slipway/internal/cloud/openstack/rest"
	"github.com/slipway/slipway/internal/controller"
)

// nodePort is the port at which a load balancer reaches a node.
type nodePort struct {
	port
	member string
}

func (j *job) nodePorts() ([]nodePort, error) {
	return j.portsOf(j.ctx, j.wishes.nodes, j.wishes.family)
}

// portsOf leaves out nodes that are no servers of this project.
func (c *cloud) portsOf(ctx context.Context, nodes []*v1.Node, family v1.IPFamily) (found []nodePort, err error) {
	all, asOf, err := c.ports.Get(ctx, controller.Recent)
	// A Node's time is the API server's, whose clock may be ahead.
	if err == nil && slices.ContainsFunc(nodes, func(node *v1.Node) bool {
		return node.CreationTimestamp.After(asOf) && node.CreationTimestamp.Time.Before(time.Now())
	}) {
		c.ports.Forget()
		all, _, err = c.ports.Get(ctx, controller.Recent)
	}
	byAddress := map[string][]int{}
	for i, p := range all {
		for _, ip := range p.IPs {
			byAddress[ip.Address] = append(byAddress[ip.Address], i)
		}
	}
	for _, node := range nodes {
		address := memberAddress(node, family)
		_, id, foreign := serverID(node)
		if foreign != nil || len(byAddress[address]) == 0 {
			continue
		}
		// Several networks may have that address, and a host elsewhere too.
		if id == "" {
			if id, err = c.serverAt(ctx, node, all, byAddress[address]); err != nil {
				return nil, err
			}
		}
		for _, i := range byAddress[address] {
			if all[i].DeviceID == id && id != "" {
				found = append(found, nodePort{all[i], address})
			}
		}
	}
	return found, err
}

// serverAt chooses, among the ports with a Node's address, the server that has its name, or else the only one.
func (c *cloud) serverAt(ctx context.Context, node *v1.Node, all []port, candidates []int) (string, error) {
	listed, _, err := c.servers.Get(ctx, controller.Recent)
	holders := those(listed, func(s server) bool {
		return slices.ContainsFunc(candidates, func(i int) bool { return all[i].DeviceID == s.ID })
	})
	if len(holders) > 1 {
		holders = those(holders, func(s server) bool { return s.Name == node.Name })
	}
	if len(holders) != 1 {
		return "", err
	}
	return holders[0].ID, nil
}

// revise writes only if nobody else has since the reading, as Neutron replaces a whole list.
func (c *cloud) revise(ctx context.Context, of collection, id string, change func() (revision int, body fields, err error)) error {
	for tries := 1; ; tries++ {
		revision, body, err := change()
		if err != nil || body == nil {
			return err
		}
		slog.Info("changing the "+of.noun, "id", id)
		_, err = call[struct{}](ctx, c, http.MethodPut, of, id, gophercloud.RequestOpts{
			JSONBody: fields{of.one: body}, MoreHeaders: map[string]string{"If-Match": fmt.Sprint("revision_number=", revision)},
		})
		if err == nil {
			return nil
		} else if !rest.HasStatus(err, http.StatusPreconditionFailed) || tries == 5 {
			return fmt.Errorf("changing %s %s: %w", of.noun, id, err)
		}
	}
}

// changePort does nothing for a change of nil, or a port that is gone.
func (c *cloud) changePort(ctx context.Context, id string, change func(port) fields) error {
	defer c.ports.Forget()
	return rest.IgnoreGone(c.revise(ctx, ports, id, func() (int, fields, error) {
		p, err := get[port](ctx, c, ports, id)
		return p.Revision, change(p), err
	}))
}
