package openstack

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/ports"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/subnets"

	"github.com/slipway/slipway/internal/cloud/openstack/rest"
	"github.com/slipway/slipway/internal/plan"
)

// guest is something of another's that depends on the cluster's network, such as the
// server of a second cluster. What it depends on stays until it has gone.
type guest struct {
	what string
	// removal is the command that deletes it.
	removal string
	portID  string
	// passing is for another project's port, which Octavia may be about to remove.
	passing bool
}

// guestsOf returns what would be harmed by the deletion of an object, or keeps Neutron from it.
func (c *cluster) guestsOf(ctx context.Context, o plan.Object) ([]guest, error) {
	inSubnet := func(id string) ([]guest, error) {
		return c.guestPorts(ctx, url.Values{"fixed_ips": {"subnet_id=" + id}}, func(port ports.Port) bool {
			return slices.ContainsFunc(port.FixedIPs, func(ip ports.IP) bool { return ip.SubnetID == id })
		})
	}
	switch o.Kind {
	case kindSubnet:
		return inSubnet(o.ID)
	case kindInterface:
		return inSubnet(o.Fields.String(fieldSubnet))
	case kindRouter:
		return c.guestPorts(ctx, url.Values{"device_id": {o.ID}}, func(port ports.Port) bool { return port.DeviceID == o.ID })
	case kindSecurityGroup:
		return c.guestPorts(ctx, url.Values{"security_groups": {o.ID}}, func(port ports.Port) bool { return slices.Contains(port.SecurityGroups, o.ID) })
	case kindNetwork:
		query := url.Values{"network_id": {o.ID}}
		guests, err := c.guestPorts(ctx, query, func(port ports.Port) bool { return port.NetworkID == o.ID })
		if err != nil {
			return nil, err
		}
		all, err := rest.List[subnets.Subnet](ctx, c.neutron, "subnets", "subnets", query)
		for _, subnet := range all {
			if _, ours := c.marked(subnet.Description); !ours && subnet.NetworkID == o.ID {
				guests = append(guests, guest{what: describeGuest("subnet", subnet.Name, subnet.ID, subnet.Description), removal: "openstack subnet delete " + subnet.ID})
			}
		}
		return guests, err
	}
	return nil, nil
}

func (c *cluster) guestPorts(ctx context.Context, query url.Values, depends func(ports.Port) bool) (guests []guest, err error) {
	all, err := rest.List[ports.Port](ctx, c.neutron, "ports", "ports", query)
	for _, port := range all {
		_, ours := c.markedWith("", port.Description)
		isInterface := slices.Contains(interfaceOwners, port.DeviceOwner)
		// Neutron removes its own ports, such as those for DHCP and OVN's health checks.
		isNeutrons := strings.HasPrefix(port.DeviceOwner, "network:") && !isInterface || strings.HasPrefix(port.DeviceOwner, "ovn-lb-hm:")
		if ours || !depends(port) || isNeutrons {
			continue
		}
		g := guest{
			what: describeGuest("port", port.Name, port.ID, port.Description), removal: "openstack port delete " + port.ID,
			portID: port.ID, passing: cmp.Or(port.ProjectID, port.TenantID) != c.projectID,
		}
		switch {
		case isInterface:
			g.removal = "openstack router remove port " + port.DeviceID + " " + port.ID
		case strings.HasPrefix(port.DeviceOwner, "compute:"):
			g.what += " of server " + port.DeviceID
		case port.DeviceOwner == "Octavia":
			g.what += " of load balancer " + strings.TrimPrefix(port.DeviceID, "lb-")
			g.removal = "openstack loadbalancer delete --cascade " + strings.TrimPrefix(port.DeviceID, "lb-") + "; " + g.removal
		}
		guests = append(guests, g)
	}
	return guests, err
}

func describeGuest(kind, name, id, description string) string {
	text := fmt.Sprintf("%s %s", kind, id)
	if name != "" {
		text = fmt.Sprintf("%s %q (%s)", kind, name, id)
	}
	if strings.HasPrefix(description, rest.MarkPrefix) {
		text += ", another Slipway cluster's"
	}
	return text
}

func describeGuests(guests []guest) string {
	slices.SortStableFunc(guests, func(a, b guest) int { return cmp.Compare(a.what, b.what) })
	// The one that the user can act on goes first.
	first := guests[max(0, slices.IndexFunc(guests, func(g guest) bool { return !g.passing }))]
	text := "it is still used by " + first.what
	if len(guests) > 1 {
		text += fmt.Sprintf(", and %d more", len(guests)-1)
	}
	return text + "; move or delete what is not this cluster's (`" + first.removal + "`), and run the command again"
}

// refuseIfUsed returns an error that names the guests of an object, if it has any.
func (c *cluster) refuseIfUsed(ctx context.Context, o plan.Object) error {
	guests, err := c.guestsOf(ctx, o)
	if err != nil || len(guests) == 0 {
		return err
	}
	err = errors.New(describeGuests(guests))
	if slices.ContainsFunc(guests, func(g guest) bool { return !g.passing }) {
		return err
	}
	return plan.Transient(err)
}

// explainConflict is for the error of a deletion. Neutron says only that something is in use.
func (c *cluster) explainConflict(ctx context.Context, o plan.Object, err error) error {
	if rest.HasStatus(err, http.StatusConflict) {
		if used := c.refuseIfUsed(ctx, o); used != nil {
			return used
		}
	}
	return rest.IgnoreGone(err)
}
