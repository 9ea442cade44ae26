package hetzner

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"
	"golang.org/x/sync/errgroup"

	"github.com/slipway/slipway/internal/cloud/hetzner/api"
	"github.com/slipway/slipway/internal/cloud/hetzner/robot"
	"github.com/slipway/slipway/internal/plan"
	"github.com/slipway/slipway/internal/spec"
)

// Facts are all that a survey learns.
type Facts struct {
	Locations []schema.Location
	// Network is the one that networkID names.
	Network *schema.Network
	// Catalog is nil unless something is to be made.
	Catalog *Catalog
	Robot   RobotFacts
	// Resolved has the address of each existing host that the spec gives by a name in DNS alone.
	Resolved map[string]netip.Addr
	// Objects are what the cluster owns.
	Objects []plan.Object
}

// RobotFacts are empty unless the spec lists a dedicated server.
type RobotFacts struct {
	Servers []robot.Server
	VSwitch robot.VSwitch
	// Unread says why Robot could not be asked.
	Unread error
}

func (c *cluster) lookUp(ctx context.Context) (*Facts, error) {
	facts := &Facts{}
	// This goes first, so that a wrong token or endpoint costs one request.
	var err error
	if facts.Locations, err = api.List[schema.Location](ctx, c.api, "locations", nil); err != nil {
		return nil, err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		facts.Objects, err = plan.Observe(ctx, c.kinds(), c.report)
		return err
	})
	group.Go(func() (err error) {
		facts.Network, err = c.namedNetwork(ctx)
		return err
	})
	group.Go(func() error {
		facts.Robot, facts.Resolved = c.askRobot(ctx), resolveHosts(ctx, c.Config.Hosts())
		return nil
	})
	return facts, group.Wait()
}

// named reports whether a user's word is the name or the number of something.
func named(word, name string, number int64) bool {
	return word == name || word == strconv.FormatInt(number, 10)
}

func (c *cluster) namedNetwork(ctx context.Context) (*schema.Network, error) {
	word := c.Config.Cluster.Spec.NetworkID
	if word == "" {
		return nil, nil
	}
	all, err := api.List[schema.Network](ctx, c.api, networks, nil)
	if err != nil {
		return nil, err
	}
	all = slices.DeleteFunc(all, func(n schema.Network) bool { return !named(word, n.Name, n.ID) })
	if len(all) != 1 {
		return nil, fmt.Errorf("spec.networkID: %d networks of the project have the name or ID %q; `hcloud network list` shows them", len(all), word)
	}
	return &all[0], nil
}

// askRobot leaves it to the design whether the cluster can do without the answers.
func (c *cluster) askRobot(ctx context.Context) (facts RobotFacts) {
	if !slices.ContainsFunc(c.Config.Hosts(), func(h spec.Host) bool { return h.Robot != "" }) {
		return facts
	}
	facts.Servers, facts.Unread = c.robot.Servers(ctx)
	if id := c.Config.Cluster.Spec.CloudConfig.Hetzner.VSwitch.ID; id != 0 && facts.Unread == nil {
		facts.VSwitch, facts.Unread = c.robot.VSwitch(ctx, id)
	}
	return facts
}

// resolveHosts leaves out a name that has not exactly one address. The design says what to do then.
func resolveHosts(ctx context.Context, hosts []spec.Host) map[string]netip.Addr {
	resolved := map[string]netip.Addr{}
	for _, h := range hosts {
		if h.Robot != "" || givenAddress(h).IsValid() {
			continue
		}
		if found, _ := net.DefaultResolver.LookupNetIP(ctx, "ip4", h.Address); len(found) == 1 {
			resolved[h.Name] = found[0].Unmap()
		}
	}
	return resolved
}
