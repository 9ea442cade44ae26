//go:build e2e && linux

package openstack

import (
	"context"
	"errors"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/slipway/slipway/internal/spec"
	"github.com/slipway/slipway/test/e2e/harness"
	"github.com/slipway/slipway/test/lab/apiproxy"
)

func netExternalSubnet(t *testing.T, name string) object {
	t.Helper()
	return listAll(t, admin(t).Neutron, "subnets?name="+name, "subnets")[0]
}

func netFloatsIn(t *testing.T, ip object, subnet string) {
	t.Helper()
	if address := ip.text("floating_ip_address"); !netip.MustParsePrefix(netExternalSubnet(t, subnet).text("cidr")).Contains(netip.MustParseAddr(address)) {
		t.Errorf("the floating IP %s is not in %s", address, subnet)
	}
}

func TestNetworkSettingsAreReadBack(t *testing.T) {
	t.Parallel()
	harness.OnlyInFull(t)
	p := newProject(t)
	before := p.snapshot(t)
	r := newNetRig(t, p, "net.k8s.local", apiproxy.Options{HiddenServices: []string{apiproxy.LoadBalancer, apiproxy.DNS}})
	r.spec.Subnets = append(r.spec.Subnets, spec.Subnet{Name: "utility", CIDR: "10.0.0.128/28", Zone: mainZone, Type: spec.SubnetUtility})
	r.setGroup("bastions", spec.GroupBastion, 1)
	r.spec.SSHAccess = []string{"192.0.2.7", "2001:db8::/32"}
	r.spec.KubernetesAPIAccess = []string{"198.51.100.0/24"}
	r.spec.NodePortAccess, r.spec.KubeAPIServer.ServiceNodePortRange = []string{"203.0.113.0/24"}, "20000-21000"
	r.cloud.Router.DNSServers, r.cloud.Router.ExternalSubnet = "192.0.2.54,192.0.2.53", otherExternalSubnet
	r.cloud.LoadBalancer.FloatingSubnet = otherExternalSubnet
	survey := r.converge()

	inner, other := r.marked("subnets", "inner"), netExternalSubnet(t, otherExternalSubnet)
	netIs(t, "the range", inner.text("cidr"), "10.0.0.0/25")
	netIs(t, "the DNS servers", inner.at("dns_nameservers"), "[192.0.2.54 192.0.2.53]")
	netIs(t, "the subnet's network", inner.text("network_id"), r.marked("networks", "main").text("id"))
	router := r.marked("routers", "main")
	netIs(t, "the gateway's subnet", router.list("external_gateway_info", "external_fixed_ips")[0].text("subnet_id"), other.text("id"))
	for _, subnet := range []string{"inner", "utility"} {
		port := r.marked("ports", "router/"+subnet)
		netIs(t, "the router of "+subnet, port.text("device_id"), router.text("id"))
		netIs(t, "the router's address in "+subnet, netFixedIP(port), r.marked("subnets", subnet).text("gateway_ip"))
	}
	netIs(t, "the floating IP's port", r.marked("floatingips", "bastions-1").text("port_id"), r.marked("ports", "bastions-1").text("id"))
	netFloatsIn(t, r.marked("floatingips", "bastions-1"), otherExternalSubnet)
	netIs(t, "the number of floating IPs", len(listAll(t, p.Neutron, "floatingips", "floatingips")), 1)
	netIs(t, "the endpoint", survey.Endpoint, netFixedIP(r.marked("ports", "cp-1"))+":6443")
	netIs(t, "the bastions' rules", r.admits("bastion"), []string{"IPv4 tcp 22 22 192.0.2.7/32", "IPv6 tcp 22 22 2001:db8::/32"})
	netIs(t, "the nodes' rules", r.admits("nodes"), []string{
		"IPv4 control-plane", "IPv4 nodes", "IPv4 tcp 20000 21000 203.0.113.0/24", "IPv4 tcp 22 22 bastion", "IPv4 udp 20000 21000 203.0.113.0/24",
	})
	netIs(t, "the control plane's rules", r.admits("control-plane"), []string{
		"IPv4 control-plane", "IPv4 icmp nodes", "IPv4 tcp 10249 10249 nodes", "IPv4 tcp 10250 10250 nodes", "IPv4 tcp 10257 10257 nodes",
		"IPv4 tcp 10259 10259 nodes", "IPv4 tcp 22 22 bastion", "IPv4 tcp 2381 2381 nodes", "IPv4 tcp 6443 6443 198.51.100.0/24",
		"IPv4 tcp 6443 6443 nodes", "IPv4 tcp 6446 6446 nodes", "IPv4 tcp 6448 6448 nodes", "IPv4 tcp 9100 9100 nodes", "IPv4 udp 8472 8472 nodes",
	})

	// Somebody removes the way out and the egress rules, and adds a rule that the spec then asks for too.
	send(t, p.Neutron, http.MethodPut, "routers/"+router.text("id")+"/remove_router_interface", object{"subnet_id": inner.text("id")})
	nodes := r.marked("security-groups", "nodes")
	egress := func() []object {
		return listAll(t, p.Neutron, "security-group-rules?direction=egress&security_group_id="+nodes.text("id"), "security_group_rules")
	}
	for _, rule := range egress() {
		send(t, p.Neutron, http.MethodDelete, "security-group-rules/"+rule.text("id"), nil)
	}
	byHand := post(t, p.Neutron, "security-group-rules", "security_group_rule", object{
		"security_group_id": r.marked("security-groups", "bastion").text("id"), "direction": "ingress", "protocol": "tcp", "port_range_min": 22, "port_range_max": 22,
	})
	r.spec.SSHAccess, r.spec.NodePortAccess, r.cloud.Router.DNSServers = []string{"0.0.0.0/0"}, nil, ""
	r.cloud.Router.ExternalSubnet, r.cloud.LoadBalancer.FloatingSubnet = externalSubnet, externalSubnet
	r.spec.Networking.Calico = &spec.Calico{EncapsulationMode: "ipip"}
	survey = r.converge()
	netIs(t, "the DNS servers", r.marked("subnets", "inner").at("dns_nameservers"), "[]")
	netIs(t, "the router of the subnet", r.marked("ports", "router/inner").text("device_id"), router.text("id"))
	netIs(t, "the gateway's subnet", r.marked("routers", "main").list("external_gateway_info", "external_fixed_ips")[0].text("subnet_id"),
		netExternalSubnet(t, externalSubnet).text("id"))
	netFloatsIn(t, r.marked("floatingips", "bastions-1"), externalSubnet)
	netIs(t, "the number of egress rules", len(egress()), 2)
	netIs(t, "the bastions' rules", r.admits("bastion"), []string{"IPv4 tcp 22 22"})
	netIs(t, "the nodes' rules", r.admits("nodes"), []string{"IPv4 control-plane", "IPv4 nodes", "IPv4 tcp 22 22 bastion"})
	if rules := r.admits("control-plane"); !slices.Contains(rules, "IPv4 4 nodes") || slices.Contains(rules, "IPv4 udp 8472 8472 nodes") {
		t.Errorf("the control plane's rules are not Calico's: %v", rules)
	}
	if !strings.Contains(strings.Join(survey.Warnings, "\n"), byHand.text("id")) {
		t.Errorf("no warning names the rule that was added by hand: %v", survey.Warnings)
	}

	r.spec.Subnets[0].CIDR = "10.0.1.0/25"
	r.refused("subnet inner", "cannot change its range")

	r.cloud.Router.ExternalNetwork, r.config.Groups[0].Spec.Image = "gone", "gone"
	preview, err := r.provider.Remains(t.Context(), r.request())
	harness.Must(t, err)
	netIs(t, "the preview's writes", r.front.Writes(), "[]")
	netIs(t, "what was deleted", r.destroy().Deleted, preview.Deleted)
	p.snapshot(t).sameAs(t, before)
	netIs(t, "what a second deletion finds", r.destroy().Deleted, "[]")
}

func TestNetworkFaultsAreNamedBeforeAnyWrite(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	r := newNetRig(t, p, "wrong.example.test", apiproxy.Options{})
	r.cloud.Router.ExternalNetwork, r.spec.Topology.DNS.Type = "pubic", spec.DNSPublic
	r.spec.API.LoadBalancer, r.cloud.LoadBalancer.Provider, r.cloud.LoadBalancer.FlavorID = &spec.APILoadBalancer{}, "f5", "huge"
	r.refused(`no external network "pubic"; did you mean "public"`, `no load balancer provider "f5"; choose from: amphora`,
		`no load balancer flavor "huge"`, "no DNS zone of this project can hold api.wrong.example.test")

	r = newNetRig(t, p, "old.example.test", apiproxy.Options{
		HiddenServices: []string{apiproxy.LoadBalancer, apiproxy.DNS}, HiddenExtensions: []string{"router_availability_zone"},
	})
	r.spec.API.LoadBalancer, r.spec.Topology.DNS.Type = &spec.APILoadBalancer{}, spec.DNSPublic
	r.cloud.Router.ExternalSubnet, r.cloud.Router.AvailabilityZoneHints = "elsewhere", []string{mainZone}
	r.refused("no Octavia", "no Designate", "extension router_availability_zone", "choose from: public-a, public-b")

	r = newNetRig(t, p, "full.k8s.local", apiproxy.Options{})
	r.cloud.Router.ExternalNetwork = ""
	r.refused("--os-ext-net", "choose from: public")
	r.cloud.Router.ExternalNetwork = externalNetwork
	r.spec.API.LoadBalancer = &spec.APILoadBalancer{}
	p.setQuota(t, apiproxy.Network, map[string]int{"floatingip": 0, "security_group_rule": 5})
	p.setQuota(t, apiproxy.LoadBalancer, map[string]int{"load_balancer": 0})
	r.refused("quota of floatingip is 0, with 0 in use, and the cluster needs 1 more", "quota of security_group_rule is 5", "quota of load_balancer is 0")
}

func TestTwoClustersShareANetwork(t *testing.T) {
	t.Parallel()
	harness.OnlyInFull(t)
	p := newProject(t)
	network := post(t, p.Neutron, "networks", "network", object{"name": "shared"}).text("id")
	subnet := post(t, p.Neutron, "subnets", "subnet", object{"name": "common", "network_id": network, "cidr": "10.0.0.0/25", "ip_version": 4}).text("id")

	// The first has only a subnet of its own. The second has the existing one, and adds one to its router.
	a, aa := newNetRig(t, p, "a.k8s.local", apiproxy.Options{}), newNetRig(t, p, "aa.k8s.local", apiproxy.Options{})
	aa.id = a.id + "a"
	a.spec.NetworkID = network
	a.refused("overlaps subnet common")
	a.spec.Subnets[0].CIDR = "10.0.1.0/25"
	aa.spec.Subnets = []spec.Subnet{{Name: "inner", ID: subnet, Type: spec.SubnetPublic}, {Name: "more", CIDR: "10.0.2.0/25", Type: spec.SubnetUtility}}
	aa.refused("subnet common has no router", "openstack router add subnet")

	gateway := object{"network_id": netExternalSubnet(t, externalSubnet).text("network_id")}
	router := post(t, p.Neutron, "routers", "router", object{"name": "shared", "external_gateway_info": gateway}).text("id")
	send(t, p.Neutron, http.MethodPut, "routers/"+router+"/add_router_interface", object{"subnet_id": subnet})
	shared, sharedSubnet := p.snapshot(t), send(t, p.Neutron, http.MethodGet, "subnets/"+subnet, nil)

	survey := aa.converge()
	address := aa.marked("floatingips", "cp-1").text("floating_ip_address")
	netIs(t, "the endpoint", survey.Endpoint, address+":6443")
	netIs(t, "the API's names", survey.API, []string{address})
	netIs(t, "the port's subnet", aa.marked("ports", "cp-1").list("fixed_ips")[0].text("subnet_id"), subnet)
	netIs(t, "the router of the new subnet", aa.marked("ports", "router/more").text("device_id"), router)
	withSecond := p.snapshot(t)

	a.converge()
	netIs(t, "the first's network", a.marked("subnets", "inner").text("network_id"), network)
	if kept := a.destroy().Kept; len(kept) != 1 || kept[0].Name != network {
		t.Errorf("kept: %+v", kept)
	}
	p.snapshot(t).sameAs(t, withSecond)
	aa.converge()

	aa.destroy()
	p.snapshot(t).sameAs(t, shared)
	netIs(t, "the shared subnet", send(t, p.Neutron, http.MethodGet, "subnets/"+subnet, nil), sharedSubnet)
}

func TestDeletionLeavesTheNetworkToItsGuests(t *testing.T) {
	t.Parallel()
	harness.OnlyInFull(t)
	p := newProject(t)
	before := p.snapshot(t)
	host, guest := newNetRig(t, p, "host.k8s.local", apiproxy.Options{}), newNetRig(t, p, "guest.k8s.local", apiproxy.Options{})
	host.converge()
	guest.spec.Subnets = []spec.Subnet{{Name: "inner", ID: host.marked("subnets", "inner").text("id"), Type: spec.SubnetPublic}}
	guest.converge()
	port := guest.marked("ports", "cp-1").text("id")

	preview, err := host.provider.Remains(t.Context(), host.request())
	harness.Must(t, err)
	var kept []string
	for _, k := range preview.Kept {
		kept = append(kept, k.Kind)
	}
	slices.Sort(kept)
	netIs(t, "what the preview keeps", kept, []string{"network", "router", "router interface", "subnet"})
	_, err = host.provider.Destroy(t.Context(), host.request(), nil)
	netSays(t, err, port, "another Slipway cluster's", "run the command again")
	netIs(t, "the servers that are left", len(listAll(t, p.Nova, "servers", "servers")), 1)
	netIs(t, "the guest's way out", host.marked("ports", "router/inner").text("device_id"), host.marked("routers", "main").text("id"))
	guest.converge()
	guest.destroy()

	// Neutron itself would delete an empty subnet with its network.
	empty := post(t, p.Neutron, "subnets", "subnet", object{"network_id": host.marked("networks", "main").text("id"), "cidr": "10.9.0.0/24", "ip_version": 4})
	_, err = host.provider.Destroy(t.Context(), host.request(), nil)
	netSays(t, err, "openstack subnet delete "+empty.text("id"))
	send(t, p.Neutron, http.MethodDelete, "subnets/"+empty.text("id"), nil)
	host.destroy()
	p.snapshot(t).sameAs(t, before)
}

func TestRecordsFollowAControlPlaneWithoutBalancer(t *testing.T) {
	t.Parallel()
	harness.OnlyInFull(t)
	p := newProject(t)
	domain := randomText() + ".test."
	newZone := func(name string) string {
		return "zones/" + send(t, p.Designate, http.MethodPost, "zones", object{"name": name, "email": "lab@lab.test"}).text("id") + "/recordsets"
	}
	outer, inner := newZone(domain), newZone("dev."+domain)
	name := "api.one.dev." + domain
	records := func(zone string) (addresses []string) {
		for _, set := range listAll(t, p.Designate, zone+"?name="+name, "recordsets") {
			for _, address := range set.at("records").([]any) {
				addresses = append(addresses, address.(string))
			}
		}
		slices.Sort(addresses)
		return addresses
	}
	r := newNetRig(t, p, strings.TrimSuffix("one.dev."+domain, "."), apiproxy.Options{})
	r.spec.Topology.DNS.Type, r.spec.Subnets[0].Type = spec.DNSPublic, spec.SubnetPublic
	r.setGroup("cp", spec.GroupControlPlane, 2)
	survey := r.converge()
	addresses := []string{r.marked("floatingips", "cp-1").text("floating_ip_address"), r.marked("floatingips", "cp-2").text("floating_ip_address")}
	sorted := slices.Sorted(slices.Values(addresses))
	netIs(t, "the record", records(inner), sorted)
	netIs(t, "the record in the outer zone", records(outer), "[]")
	netIs(t, "the endpoint", survey.Endpoint, strings.TrimSuffix(name, ".")+":6443")
	netIs(t, "the API's names", survey.API, append(sorted, strings.TrimSuffix(name, ".")))

	namesake := newNetRig(t, p, r.config.Name(), apiproxy.Options{})
	namesake.spec.Topology.DNS.Type = spec.DNSPublic
	namesake.refused("is not this cluster's", "openstack recordset delete")
	namesake.destroy()
	netIs(t, "the record", records(inner), sorted)

	r.setGroup("cp", spec.GroupControlPlane, 1)
	r.converge()
	netIs(t, "the record", records(inner), addresses[:1])
	netIs(t, "the number of floating IPs", len(listAll(t, p.Neutron, "floatingips", "floatingips")), 1)
	r.destroy()
	netIs(t, "the record", records(inner), "[]")
}

func TestGatewaySubnetThatPolicyForbids(t *testing.T) {
	t.Parallel()
	harness.OnlyInFull(t)
	// The lab lets users choose it, which Neutron by default does not.
	r := newNetRig(t, newProject(t), "policy.k8s.local", apiproxy.Options{Hook: func(request apiproxy.Request) apiproxy.Action {
		if strings.Contains(request.Body, "external_fixed_ips") {
			return apiproxy.Action{Status: http.StatusForbidden, Message: "disallowed by policy"}
		}
		return apiproxy.Action{}
	}})
	r.converge()
	r.cloud.Router.ExternalSubnet = externalSubnet
	if r.marked("routers", "main").list("external_gateway_info", "external_fixed_ips")[0].text("subnet_id") == netExternalSubnet(t, externalSubnet).text("id") {
		r.cloud.Router.ExternalSubnet = otherExternalSubnet
	}
	survey, err := r.provider.Survey(t.Context(), r.request())
	harness.Must(t, err)
	_, err = r.provider.Build(t.Context(), survey, nil)
	netSays(t, err, "does not let you choose the subnet", "disallowed by policy", "externalSubnet")
}

func TestUpdateOutlastsAnOutageOfWhatItDoesNotNeed(t *testing.T) {
	t.Parallel()
	harness.OnlyInFull(t)
	p := newProject(t)
	network := post(t, p.Neutron, "networks", "network", object{}).text("id")
	post(t, p.Neutron, "subnets", "subnet", object{"network_id": network, "cidr": "fd00:1::/64", "ip_version": 6, "ipv6_address_mode": "slaac", "ipv6_ra_mode": "slaac"})
	r := newNetRig(t, p, "outage.k8s.local", apiproxy.Options{Hook: func(request apiproxy.Request) apiproxy.Action {
		if request.Service == apiproxy.LoadBalancer || request.Service == apiproxy.DNS {
			return apiproxy.Action{Status: http.StatusServiceUnavailable}
		}
		return apiproxy.Action{}
	}})
	r.spec.NetworkID = network
	netSays(t, errors.New(strings.Join(r.converge().Warnings, "\n")), "load-balancer does not answer", "dns does not answer")
	netIs(t, "the number of the router's addresses in a network with SLAAC", len(r.marked("ports", "router/inner").list("fixed_ips")), 1)

	// A deletion must know. It is interrupted while it waits.
	ctx, interrupt := context.WithTimeout(t.Context(), 15*time.Second)
	defer interrupt()
	if _, err := r.provider.Destroy(ctx, r.request(), nil); err == nil || len(r.front.Writes()) > 0 {
		t.Errorf("a deletion went on during the outage: %v, %v", err, r.front.Writes())
	}
	r.front.Set(apiproxy.Options{})
	r.destroy()
	netIs(t, "the ports that are left", listAll(t, p.Neutron, "ports?network_id="+network, "ports"), "[]")
}
