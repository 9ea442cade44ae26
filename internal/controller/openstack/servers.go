package openstack

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/slipway/slipway/internal/cloud/openstack/rest"
	"github.com/slipway/slipway/internal/controller"
)

const nova = "Nova"

type server struct {
	ID, Name, Status       string
	Zone                   string `json:"OS-EXT-AZ:availability_zone"`
	AccessIPv4, AccessIPv6 string
	Flavor                 struct{ ID string }
	Addresses              map[string][]struct {
		Addr string
		Type string `json:"OS-EXT-IPS:type"`
	}
}

var providerIDForm = regexp.MustCompile(`^openstack://([^/]*)/([^/]+)$`)

// serverID returns "" for a Node without a provider ID.
func serverID(node *v1.Node) (region, id string, err error) {
	switch match := providerIDForm.FindStringSubmatch(node.Spec.ProviderID); {
	case match != nil:
		return match[1], match[2], nil
	case strings.HasPrefix(node.Spec.ProviderID, "openstack:"):
		return "", "", fmt.Errorf("its provider ID %s is not of the form openstack:///ID", node.Spec.ProviderID)
	case node.Spec.ProviderID != "":
		return "", "", controller.ErrForeign
	}
	return "", "", nil
}

func (c *cloud) Server(ctx context.Context, node *v1.Node, freshness controller.Freshness) (controller.Server, error) {
	s, err := c.findServer(ctx, node, freshness)
	if err != nil {
		return controller.Server{}, err
	}
	session, err := c.signIn(ctx)
	if err != nil {
		return controller.Server{}, err
	}
	described := controller.Server{Source: nova, ProviderID: "openstack:///" + s.ID, Region: session.Region, Zone: labelValue(s.Zone), Off: s.Status == "SHUTOFF"}
	if c.regional {
		described.ProviderID = "openstack://" + session.Region + "/" + s.ID
	}
	described.Addresses, described.Others = c.addressesOf(s)
	described.Type, err = c.flavorName(ctx, s.Flavor.ID)
	return described, err
}

func (c *cloud) findServer(ctx context.Context, node *v1.Node, freshness controller.Freshness) (server, error) {
	region, id, err := serverID(node)
	if err != nil {
		return server{}, err
	}
	session, err := c.signIn(ctx)
	if err != nil {
		return server{}, err
	}
	if region != "" && region != session.Region {
		return server{}, fmt.Errorf("its server is in the region %s, and cloud.conf is for %s", region, session.Region)
	}
	var all []server
	asOf := time.Now()
	switch {
	case freshness != controller.Exact:
		all, asOf, err = c.servers.Get(ctx, freshness)
	case id == "":
		all, err = list[server](ctx, c, servers, url.Values{"name": {"^" + regexp.QuoteMeta(node.Name) + "$"}})
	default:
		var one server
		// A proxy's 404 does not name the server, as Nova's does.
		if one, err = get[server](ctx, c, servers, id); rest.IsGone(err) && strings.Contains(err.Error(), id+" could not be found") {
			err = nil
		}
		all = []server{one}
	}
	if err != nil {
		return server{}, err
	}
	switch found := those(all, func(s server) bool { return s.ID == id && id != "" || id == "" && s.Name == node.Name }); len(found) {
	case 0:
		return server{}, &controller.Absent{Source: nova, Server: cmp.Or(id, "named "+node.Name), AsOf: asOf}
	case 1:
		return found[0], nil
	}
	return server{}, fmt.Errorf("several servers are named %s; rename the others, or give its kubelet a provider ID", node.Name)
}

// flavorName falls back on the ID, for a flavor that is deleted or whose name no label can hold.
func (c *cloud) flavorName(ctx context.Context, id string) (string, error) {
	if name, known := c.flavors.Load(id); known {
		return name.(string), nil
	}
	flavor, err := get[named](ctx, c, flavors, id)
	if err != nil && !rest.IsGone(err) {
		return "", err
	}
	name := flavor.Name
	if name == "" || len(validation.IsValidLabelValue(name)) > 0 {
		name = id
	}
	c.flavors.Store(id, name)
	return name, nil
}

var notInLabel = regexp.MustCompile(`[^-\w.]+`)

func labelValue(text string) string {
	text = notInLabel.ReplaceAllString(text, "-")
	return strings.Trim(text[:min(len(text), validation.LabelValueMaxLength)], "-_.")
}

// addressesOf returns those for the Node, and those that [Networking] leaves out.
func (c *cloud) addressesOf(s server) (addresses []v1.NodeAddress, others []string) {
	add := func(kind v1.NodeAddressType, text string) {
		address, err := netip.ParseAddr(text)
		if entry := (v1.NodeAddress{Type: kind, Address: text}); err == nil && (address.Is4() || !c.noIPv6) && !slices.Contains(addresses, entry) {
			addresses = append(addresses, entry)
		}
	}
	for _, network := range slices.Sorted(maps.Keys(s.Addresses)) {
		for _, a := range s.Addresses[network] {
			switch {
			case a.Type == "floating" || slices.Contains(c.publicNetworks, network):
				add(v1.NodeExternalIP, a.Addr)
			case len(c.internalNetworks) == 0 || slices.Contains(c.internalNetworks, network):
				add(v1.NodeInternalIP, a.Addr)
			default:
				others = append(others, a.Addr)
			}
		}
	}
	add(v1.NodeExternalIP, s.AccessIPv4)
	add(v1.NodeExternalIP, s.AccessIPv6)
	rank := func(a v1.NodeAddress) int {
		if i := slices.IndexFunc(c.addressOrder, func(p netip.Prefix) bool { return p.Contains(netip.MustParseAddr(a.Address)) }); i >= 0 {
			return i
		}
		return len(c.addressOrder)
	}
	slices.SortStableFunc(addresses, func(a, b v1.NodeAddress) int {
		return cmp.Or(rank(a)-rank(b), strings.Compare(string(b.Type), string(a.Type)))
	})
	return addresses, others
}
