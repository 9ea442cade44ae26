package openstack

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/slipway/slipway/internal/cloud"
	"github.com/slipway/slipway/internal/cloud/openstack/auth"
	"github.com/slipway/slipway/internal/machine"
	"github.com/slipway/slipway/internal/nodeapi"
	"github.com/slipway/slipway/internal/nodeconfig"
	"github.com/slipway/slipway/internal/plan"
	"github.com/slipway/slipway/internal/spec"
)

// networkCase is a private control plane behind a public balancer, in a cloud that has everything.
type networkCase struct {
	*spec.ClusterSpec
	cloud  *spec.OpenStack
	config *spec.Config
	facts  *Facts
}

func newNetworkCase() networkCase {
	config := spec.NewLocal("c.dev.example.test", 1, 1)
	s := &config.Cluster.Spec
	*s = spec.ClusterSpec{
		CloudProvider: spec.CloudOpenStack, Subnets: []spec.Subnet{{Name: "inner", CIDR: "10.0.0.0/24"}},
		SSHAccess: []string{"0.0.0.0/0"}, KubernetesAPIAccess: []string{"192.0.2.0/24"}, API: spec.API{LoadBalancer: &spec.APILoadBalancer{}},
	}
	s.CloudConfig.OpenStack.Router.ExternalNetwork = "public"
	return networkCase{s, &s.CloudConfig.OpenStack, &config, &Facts{ProjectID: "us", Network: NetworkFacts{
		Extensions: []string{"standard-attr-description", "security-group", "router", "router_availability_zone", "network_availability_zone"},
		Networks: []Network{
			{ID: "ext", Name: "public", External: true, SubnetIDs: []string{"hidden"}}, {ID: "ext2", Name: "other", External: true},
			{ID: "net", Name: "shared", ProjectID: "us", SubnetIDs: []string{"sub"}},
		},
		Subnets:   []Subnet{{ID: "sub", Name: "common", NetworkID: "net", ProjectID: "us", CIDR: netip.MustParsePrefix("10.1.0.0/24"), DHCP: true}},
		Routers:   map[string]Router{"sub": {ID: "r", Name: "edge", Seen: true, ExternalNetworkID: "ext"}},
		Octavia:   &Octavia{Minor: 26, Providers: []string{"ovn", "amphorav2"}},
		Designate: &Designate{Zones: []DNSZone{{"short", "example.test."}, {"long", "dev.example.test."}, {"alike", "ev.example.test."}}},
	}}}
}

// design also checks that plan takes the resources.
func (c networkCase) design() (*design, error) {
	c.config.SetDefaults()
	d, _, err := (&cluster{Provider: &Provider{}, Request: cloud.Request{ClusterID: "id", Config: *c.config}}).compare(c.facts)
	return d, err
}

// networkText has a line for each resource, with its fields and inputs, and for each warning.
func networkText(d *design) string {
	var text strings.Builder
	for _, r := range d.resources {
		fmt.Fprintf(&text, "%s %v %v\n", r.Key, r.Fields, r.Inputs)
	}
	return text.String() + strings.Join(d.warnings, "\n")
}

func TestNetworkDesign(t *testing.T) {
	existing := func(c networkCase) { c.Subnets = []spec.Subnet{{Name: "a", ID: "sub"}, {Name: "b", ID: "sub"}} }
	for _, test := range []struct {
		name       string
		change     func(networkCase)
		has, lacks []string
		fault      string
	}{
		{name: "amphora by default", change: func(networkCase) {},
			has:   []string{"provider:amphora ", "provider:amphorav2", "allowed ranges:[192.0.2.0/24]", "check:HTTPS", "tcp 6443 from 10.0.0.0/24"},
			lacks: []string{"tcp 6443 from 192.0.2.0/24", "DNS record"}},
		{name: "ovn", change: func(c networkCase) {
			c.cloud.LoadBalancer = spec.OpenStackLoadBalancer{Provider: "ovn", Method: "ROUND_ROBIN"}
		},
			has:   []string{"algorithm:SOURCE_IP_PORT", "check:TCP", "control-plane: tcp 6443 from 192.0.2.0/24", "ovn has no ROUND_ROBIN", "port:load balancer api]"},
			lacks: []string{"allowed ranges", "idle seconds", kindVIP}},
		{name: "Octavia is down, and no longer needed", change: func(c networkCase) {
			c.API.LoadBalancer, c.facts.Network.Unlisted = nil, map[auth.Service]error{auth.LoadBalancer: gophercloud.ErrUnexpectedResponseCode{Actual: 503}}
			c.facts.Objects = []plan.Object{{Key: plan.Key{Kind: kindVIP, Name: apiKey}, ID: "vip"}}
		}, has: []string{"load balancer port api", "load-balancer does not answer"}},
		{name: "a cloud with only ovn", change: func(c networkCase) {
			c.cloud.LoadBalancer.Provider, c.facts.Network.Octavia.Providers = "octavia", []string{"ovn"}
		}, has: []string{"provider:ovn", "algorithm:SOURCE_IP_PORT"}},
		{name: "a flavor for ovn", change: func(c networkCase) { c.cloud.LoadBalancer = spec.OpenStackLoadBalancer{Provider: "ovn", FlavorID: "x"} }, fault: "other than ovn"},
		{name: "old Octavia, limited API", change: func(c networkCase) { c.facts.Network.Octavia.Minor = 11 }, fault: "version 2.11, and only 2.12"},
		{name: "old Octavia, open API", change: func(c networkCase) { c.facts.Network.Octavia.Minor, c.KubernetesAPIAccess = 0, []string{"0.0.0.0/0"} },
			has: []string{"enabled:true"}, lacks: []string{"allowed ranges", "idle seconds"}},
		{name: "only IPv6 clients", change: func(c networkCase) { c.KubernetesAPIAccess = []string{"2001:db8::/32"} },
			has: []string{"enabled:false", "2001:db8::/32 has no effect"}},
		{name: "empty lists", change: func(c networkCase) { c.KubernetesAPIAccess, c.SSHAccess, c.API.LoadBalancer = nil, nil, nil }, lacks: []string{fieldSourceRange}},
		{name: "a floating network beside the router's", change: func(c networkCase) { c.cloud.LoadBalancer.FloatingNetwork = "other" }, fault: "needs a router with its gateway there"},
		{name: "a subnet that only has an ID", change: func(c networkCase) { c.cloud.Router.ExternalSubnet = "a" }, fault: "choose from: hidden"},
		{name: "two networks of a name", change: func(c networkCase) { c.facts.Network.Networks[1].Name = "public" }, fault: "give the ID of one: ext, ext2"},
		{name: "zone hints", change: func(c networkCase) {
			c.cloud.Router.AvailabilityZoneHints, c.cloud.Network.AvailabilityZoneHints = []string{"r"}, []string{"n"}
		}, has: []string{"network main map[zone hints:[n]]", "router main map[external network:ext zone hints:[r]]"}},
		{name: "existing subnets", change: existing, has: []string{"network:net", "tcp 6443 from 10.1.0.0/24"}, lacks: []string{"router", "network main", "\nsubnet "}},
		{name: "a router that leads elsewhere", change: func(c networkCase) { existing(c); c.cloud.Router.ExternalNetwork = "other" }, fault: "router edge of subnet common has no gateway on other"},
		{name: "another project's router", change: func(c networkCase) {
			existing(c)
			c.facts.Network.Routers, c.facts.Network.Subnets[0].ProjectID = nil, "them"
		}, has: []string{"floating IP api"}},
		{name: "an existing subnet in the pod range", change: func(c networkCase) { existing(c); c.PodCIDR = "10.0.0.0/8" }, fault: "overlaps the pod range"},
		{name: "an unknown subnet", change: func(c networkCase) { c.NetworkID, c.Subnets[0].ID = "net", "x" }, fault: "choose from: common"},
		{name: "Calico with a tunnel", change: func(c networkCase) { c.Networking.Calico = &spec.Calico{} },
			has: []string{"udp 4789 from nodes"}, lacks: []string{"8472", "pairs:[100.96"}},
		{name: "Calico without one", change: func(c networkCase) { c.Networking.Calico = &spec.Calico{EncapsulationMode: "none"} },
			has: []string{"pairs:[100.96.0.0/11]", "control-plane: tcp 23-2378 from nodes", "control-plane: tcp 2381-65535 from nodes"}},
		{name: "Cilium", change: func(c networkCase) { c.Networking.Cilium = &spec.Cilium{Tunnel: "geneve", EnableEncryption: true} },
			has: []string{"udp 6081 from nodes", "tcp 4240 from nodes", "udp 51871 from nodes"}, lacks: []string{"8472", "pairs:[100.96"}},
		{name: "kube-router", change: func(c networkCase) { c.Networking.KubeRouter = &spec.KubeRouter{} },
			has: []string{"tcp 179 from nodes", "protocol 4 from nodes"}, lacks: []string{"pairs:[100.96"}},
		{name: "no monitoring", change: func(c networkCase) { c.Monitoring.Enabled = new(false) }, lacks: []string{"2381", "6448", "10257"}},
		{name: "the longest zone", change: func(c networkCase) { c.Topology.DNS.Type = spec.DNSPublic }, has: []string{"name:api.c.dev.example.test. zone:long"}},
		{name: "a named zone", change: func(c networkCase) { c.DNSZone = "Example.test" }, has: []string{"zone:short"}},
		{name: "a zone that only looks right", change: func(c networkCase) { c.DNSZone = "alike" }, fault: "cannot hold"},
	} {
		t.Run(test.name, func(t *testing.T) {
			c := newNetworkCase()
			test.change(c)
			d, err := c.design()
			if test.fault != "" || err != nil {
				if err == nil || test.fault == "" || !strings.Contains(err.Error(), test.fault) {
					t.Fatalf("got the fault %v, want %q", err, test.fault)
				}
				return
			}
			text := networkText(d)
			for _, part := range slices.Concat(test.has, test.lacks) {
				if want := slices.Contains(test.has, part); strings.Contains(text, part) != want {
					t.Errorf("%q should be there: %v, in\n%s", part, want, text)
				}
			}
		})
	}
}

// A port that the node config opens must not be shut by a security group, etcd's aside.
func TestWorkersReachWhatTheControlPlaneServes(t *testing.T) {
	d, err := newNetworkCase().design()
	if err != nil {
		t.Fatal(err)
	}
	var m machine.Machine
	m.Roles = spec.GroupControlPlane.Roles()
	ports := nodeconfig.Ports(d.Config.Cluster.Spec, m)
	if len(ports) < 5 {
		t.Fatalf("too few ports: %v", ports)
	}
	for _, port := range ports {
		want := port.Open && port.Number != nodeapi.PortEtcdClient && port.Number != nodeapi.PortEtcdPeer
		if got := slices.Contains(d.fromWorkers(), traffic{port.Protocol, int(port.Number), int(port.Number)}); got != want {
			t.Errorf("%s %d of %s is open to workers: %v", port.Protocol, port.Number, port.Unit, got)
		}
	}
}

func TestSubnetKeepsItsRouterUntilItsServersAreRetired(t *testing.T) {
	c := newNetworkCase()
	object := func(kind, name string, fields plan.Fields) plan.Object {
		return plan.Object{Key: plan.Key{Kind: kind, Name: name}, ID: kind + name, Fields: fields, Attrs: map[string]string{attrSubnet: "subnetold"}}
	}
	c.facts.Objects = []plan.Object{
		object(kindSubnet, "old", nil), object(kindInterface, "old", plan.Fields{fieldSubnet: "subnetold"}), object(kindPort, "former-1", nil),
		object(kindServer, "former-1", plan.Fields{serverRole: string(spec.GroupControlPlane), serverSubnet: "old"}),
	}
	for _, hasServer := range []bool{true, false} {
		d, err := c.design()
		if err != nil {
			t.Fatal(err)
		}
		if kept := strings.Contains(networkText(d), "router interface old"); kept != hasServer {
			t.Errorf("with a server: %v, the interface is kept: %v", hasServer, kept)
		}
		c.facts.Objects = c.facts.Objects[:3]
	}
}
