package hetzner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	cloudapi "k8s.io/cloud-provider/api"

	"github.com/slipway/slipway/internal/cloud/hetzner/api"
	"github.com/slipway/slipway/internal/cloud/hetzner/robot"
	"github.com/slipway/slipway/internal/controller"
)

// The two APIs that list servers, and the families of addresses.
const (
	inCloud, inRobot      = "Hetzner Cloud", "Robot"
	ipv4, ipv6, dualStack = "ipv4", "ipv6", "dualstack"
)

// The labels that the two other controllers give a Node.
const providedByLabel, typeLabel, rootServerLabel = "instance.hetzner.cloud/provided-by", "node.hetzner.com/type", "instance.hetzner.cloud/is-root-server"

// excludedID is what one of them gives an excluded Node.
const excludedID = "hetzner://999999"

// server has only what the controller reads, so that a large list stays small.
type server struct {
	ID           int64
	Name, Status string
	Type         struct{ Name string }                    `json:"server_type"`
	Public       struct{ IPv4, IPv6 struct{ IP string } } `json:"public_net"`
	Private      []privateAddress                         `json:"private_net"`
	Location     struct{ Name string }
	Labels       struct {
		Cluster string `json:"slipway/cluster-id"`
		Network string `json:"slipway/network"`
	}
}

type privateAddress struct {
	Network int64
	IP      string
}

// machine is a server of either kind. One of the two is set.
type machine struct {
	cloud     *server
	dedicated *robot.Server
}

// identity is what a Node says of its server. Without a number, it has only its name; without a source, it may be of either kind.
type identity struct {
	source string
	number int64
}

func (c *cloud) identify(node *v1.Node) (identity, error) {
	id := node.Spec.ProviderID
	if id == excludedID || slices.ContainsFunc(c.excluded, func(e *regexp.Regexp) bool { return e.MatchString(node.Name) }) {
		return identity{}, controller.ErrExcluded
	}
	for _, form := range [][2]string{{"hcloud://bm-", inRobot}, {"hrobot://", inRobot}, {cmp.Or(c.prefix, "hetzner") + "://", ""}, {"hetzner://", ""}, {"hcloud://", inCloud}} {
		if text, fits := strings.CutPrefix(id, form[0]); fits {
			number, err := strconv.ParseInt(text, 10, 64)
			if err != nil || number < 1 {
				return identity{}, fmt.Errorf("its provider ID %s does not end in a server's number", id)
			}
			labelled := map[string]string{"cloud": inCloud, "robot": inRobot, "dedicated": inRobot}
			return identity{cmp.Or(form[1], labelled[node.Labels[typeLabel]], labelled[node.Labels[providedByLabel]]), number}, nil
		}
	}
	if id != "" {
		return identity{}, controller.ErrForeign
	}
	return identity{}, nil
}

func (i identity) absent(source string, node *v1.Node, asOf time.Time) error {
	if i.number == 0 {
		return &controller.Absent{Source: source, Server: "named " + node.Name, AsOf: asOf}
	}
	return &controller.Absent{Source: source, Server: fmt.Sprint(i.number), AsOf: asOf}
}

func (i identity) is(node *v1.Node, number int64, name string) bool {
	return i.number == number || i.number == 0 && strings.EqualFold(name, node.Name)
}

// isStranger is for a Node that does not say its kind: a server with its number, and neither its name nor its public address, is of the other.
func (i identity) isStranger(node *v1.Node, name string, addresses ...string) bool {
	public := controller.NodeAddress(node, v1.NodeExternalIP, v1.IPv4Protocol)
	return i.source == "" && public != "" && !slices.Contains(addresses, public) && !strings.EqualFold(name, node.Name)
}

func (c *cloud) inCloud(ctx context.Context, i identity, node *v1.Node, freshness controller.Freshness) (*server, error) {
	var all []server
	var err error
	asOf := time.Now()
	switch {
	case freshness != controller.Exact:
		all, asOf, err = c.servers.Get(ctx, freshness)
	case i.number == 0:
		all, err = api.List[server](ctx, c.api, "servers", byName(node.Name))
	default:
		var one server
		if one, err = readOne[server](ctx, c, "server", i.number); err == nil {
			all = []server{one}
		} else if api.Is(err, api.NotFound) {
			err = nil
		}
	}
	if found := slices.IndexFunc(all, func(s server) bool { return i.is(node, s.ID, s.Name) && !i.isStranger(node, s.Name, s.addresses()...) }); found >= 0 {
		return &all[found], nil
	}
	return nil, cmp.Or(err, i.absent(inCloud, node, asOf))
}

func (c *cloud) inRobot(ctx context.Context, i identity, node *v1.Node, freshness controller.Freshness) (*robot.Server, error) {
	all, asOf, err := c.dedicated.get(ctx, freshness)
	found := slices.DeleteFunc(slices.Clone(all), func(s robot.Server) bool {
		return !i.is(node, int64(s.Number), s.Name) || i.isStranger(node, s.Name, s.Address.String())
	})
	if len(found) > 1 {
		// Robot's names need not be unique.
		if found = slices.DeleteFunc(found, func(s robot.Server) bool { return !hasAddress(node, s.Address.String()) }); len(found) != 1 {
			return nil, fmt.Errorf("several dedicated servers are named %s; rename the others in Robot", node.Name)
		}
	}
	if len(found) == 1 {
		return &found[0], nil
	}
	return nil, cmp.Or(err, i.absent(inRobot, node, asOf))
}

func hasAddress(node *v1.Node, address string) bool {
	return slices.ContainsFunc(node.Status.Addresses, func(a v1.NodeAddress) bool { return a.Address == address }) ||
		slices.Contains(controller.SplitList(node.Annotations[cloudapi.AnnotationAlphaProvidedIPAddr]), address)
}

func (c *cloud) find(ctx context.Context, node *v1.Node, freshness controller.Freshness) (m machine, err error) {
	i, err := c.identify(node)
	switch {
	case err != nil:
	case i.source == inCloud:
		m.cloud, err = c.inCloud(ctx, i, node, freshness)
	case i.source == inRobot:
		m.dedicated, err = c.inRobot(ctx, i, node, freshness)
	default:
		return c.findInEither(ctx, i, node, freshness)
	}
	return m, err
}

// findInEither lets the Node's addresses decide, and then its name, since a Cloud ID may equal a Robot number.
func (c *cloud) findInEither(ctx context.Context, i identity, node *v1.Node, freshness controller.Freshness) (machine, error) {
	s, cloudErr := c.inCloud(ctx, i, node, freshness)
	if s != nil && slices.ContainsFunc(s.addresses(), func(address string) bool { return hasAddress(node, address) }) {
		return machine{cloud: s}, nil
	}
	d, robotErr := c.inRobot(ctx, i, node, freshness)
	if d != nil && hasAddress(node, d.Address.String()) {
		return machine{dedicated: d}, nil
	}
	// Without a login there can be no new dedicated node, but an old one may be.
	unseen := errors.Is(robotErr, controller.ErrUnseen) && (i.number == 0 || s != nil)
	for _, err := range []error{cloudErr, robotErr} {
		if err != nil && !errors.As(err, new(*controller.Absent)) && (err != robotErr || !unseen) { //nolint:errorlint // it asks which of the two this is
			return machine{}, err
		}
	}
	named := func(name string) bool { return strings.EqualFold(name, node.Name) }
	switch {
	case s != nil && d != nil && named(s.Name) == named(d.Name):
		return machine{}, fmt.Errorf("both Cloud server %d and dedicated server %d could be the node; give its kubelet --node-ip, or rename one", s.ID, d.Number)
	case s != nil && (d == nil || named(s.Name)):
		return machine{cloud: s}, nil
	case d != nil:
		return machine{dedicated: d}, nil
	}
	absent, _ := errors.AsType[*controller.Absent](cloudErr)
	if inRobotToo, asked := errors.AsType[*controller.Absent](robotErr); asked {
		absent.Server, absent.AsOf = absent.Server+", nor has Robot", slices.MinFunc([]time.Time{absent.AsOf, inRobotToo.AsOf}, time.Time.Compare)
	}
	return machine{}, absent
}

func (s server) addresses() (all []string) {
	for _, private := range s.Private {
		all = append(all, private.IP)
	}
	return slices.DeleteFunc(append(all, s.Public.IPv4.IP, firstOf(s.Public.IPv6.IP)), func(address string) bool { return address == "" })
}

// firstOf returns the address that a server has in its IPv6 range, or "".
func firstOf(network string) string {
	address, err := netip.ParseAddr(strings.TrimSuffix(network, "/64"))
	if err != nil {
		return ""
	}
	return address.Next().String()
}

var notInLabel = regexp.MustCompile(`[^-\w.]`)

func (c *cloud) Server(ctx context.Context, node *v1.Node, freshness controller.Freshness) (controller.Server, error) {
	m, err := c.find(ctx, node, freshness)
	if err != nil {
		return controller.Server{}, err
	}
	var s controller.Server
	if d := m.dedicated; d != nil {
		s = controller.Server{
			Source: inRobot, ProviderID: fmt.Sprint(cmp.Or(c.prefix, "hrobot"), "://", d.Number), AnyAddress: true,
			Type: strings.Trim(notInLabel.ReplaceAllString(strings.ReplaceAll(d.Product, " ", "-"), ""), "-_."), Zone: strings.ToLower(d.Datacenter),
			Labels: map[string]string{providedByLabel: "robot", typeLabel: "dedicated", rootServerLabel: "true"},
		}
		s.Region, _, _ = strings.Cut(s.Zone, "-")
		if s.Addresses = c.publicAddresses(node, addressText(d.Address), firstOf(d.IPv6Network)); !strings.EqualFold(d.Name, node.Name) && !c.cluster.Managed {
			s.Remark = fmt.Sprintf("Robot calls server %d %q; the node stays, since the number is its identity", d.Number, d.Name)
		}
	} else if s, err = c.describe(ctx, node, *m.cloud); err != nil {
		return controller.Server{}, err
	}
	if !c.zones {
		s.Zone = ""
	}
	return s, nil
}

func addressText(address netip.Addr) string {
	if !address.IsValid() {
		return ""
	}
	return address.String()
}

func (c *cloud) describe(ctx context.Context, node *v1.Node, s server) (controller.Server, error) {
	described := controller.Server{
		Source: inCloud, ProviderID: fmt.Sprint(cmp.Or(c.prefix, "hcloud"), "://", s.ID), Off: s.Status == "off",
		Type: s.Type.Name, Region: s.Location.Name, Zone: api.ZoneOf(s.Location.Name),
		Addresses: c.publicAddresses(node, s.Public.IPv4.IP, firstOf(s.Public.IPv6.IP)), Others: s.addresses(),
		Labels: map[string]string{providedByLabel: "cloud", typeLabel: "cloud", rootServerLabel: "false"},
	}
	network, err := c.privateNetwork(ctx)
	for _, private := range s.Private {
		if network != nil && private.Network == network.ID {
			described.Addresses = append(described.Addresses, v1.NodeAddress{Type: v1.NodeInternalIP, Address: private.IP})
		}
	}
	return described, err
}

func (c *cloud) publicAddresses(node *v1.Node, v4, v6 string) []v1.NodeAddress {
	addresses := []v1.NodeAddress{{Type: v1.NodeHostName, Address: node.Name}}
	if v4 != "" && c.family != ipv6 {
		addresses = append(addresses, v1.NodeAddress{Type: v1.NodeExternalIP, Address: v4})
	}
	if v6 != "" && c.family != ipv4 {
		addresses = append(addresses, v1.NodeAddress{Type: v1.NodeExternalIP, Address: v6})
	}
	return addresses
}
