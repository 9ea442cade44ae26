//go:build e2e && linux

package openstack

import (
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/slipway/slipway/internal/cloud"
	provider "github.com/slipway/slipway/internal/cloud/openstack"
	"github.com/slipway/slipway/internal/cloud/openstack/auth"
	"github.com/slipway/slipway/internal/spec"
	h "github.com/slipway/slipway/test/e2e/harness"
)

const flagsUserKey = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA user"

// buildFromFlags has the program turn flags into a manifest, and the provider build that on
// an image that boots nothing. It returns what the project then has, and a way to delete it.
func buildFromFlags(t *testing.T, p *project, flags string) (snapshot, func()) {
	t.Helper()
	arguments := strings.Fields("create cluster --cloud openstack --dry-run -o yaml --image " + inertImage + " " + flags)
	loaded, err := spec.ParseManifests(spec.Manifest{Name: "flags", Text: p.Slipway(t, arguments...).OK(t)})
	h.Must(t, err)
	h.Must(t, loaded.Check())
	loaded.Config.SetDefaults()

	session, err := auth.SignIn(t.Context(), auth.Credential{
		AuthURL: authURL(), Region: labRegion, ApplicationCredentialID: p.CredentialID, ApplicationCredentialSecret: p.CredentialSecret,
	})
	h.Must(t, err)
	openStack, err := provider.New(session)
	h.Must(t, err)
	request := cloud.Request{ClusterID: randomText(), Config: loaded.Config, LoginKey: rigLoginKey}
	survey, err := openStack.Survey(t.Context(), request)
	h.Must(t, err)
	survey, err = openStack.Build(t.Context(), survey, nil)
	h.Must(t, err)
	h.Equal(t, "changes that are left", len(survey.Changes), 0)
	return p.snapshot(t), func() {
		_, err := openStack.Destroy(t.Context(), request, nil)
		h.Must(t, err)
	}
}

// column checks the sorted values that the objects of a kind have at a path.
func (s snapshot) column(t *testing.T, kind, path, want string) {
	t.Helper()
	var values []string
	for _, o := range s[kind] {
		values = append(values, o.text(strings.Fields(path)...))
	}
	slices.Sort(values)
	h.Equal(t, path+" of "+kind, strings.Join(values, " "), want)
}

func (s snapshot) serverOf(t *testing.T, place string) object {
	t.Helper()
	i := slices.IndexFunc(s["servers"], func(o object) bool { return strings.HasSuffix(o.text("metadata", "slipway-key"), place) })
	if i < 0 {
		t.Fatalf("no server is for %s: %v", place, s.ids())
	}
	return s["servers"][i]
}

// subnetOf returns the subnet that a place's server is in.
func (s snapshot) subnetOf(t *testing.T, place string) object {
	t.Helper()
	for _, port := range s["ports"] {
		for _, subnet := range s["subnets"] {
			if port.text("device_id") == s.serverOf(t, place).text("id") && port.list("fixed_ips")[0].text("subnet_id") == subnet.text("id") {
				return subnet
			}
		}
	}
	t.Fatalf("the server of %s is in none of the project's subnets", place)
	return nil
}

// sources returns the ranges that the project's security groups admit to a port.
func (s snapshot) sources(port string) string {
	var ranges []string
	for _, rule := range s["security_group_rules"] {
		if rule.text("port_range_min") == port && rule.text("remote_group_id") == "" {
			ranges = append(ranges, rule.text("remote_ip_prefix"))
		}
	}
	slices.Sort(ranges)
	return strings.Join(slices.Compact(ranges), " ")
}

func TestFlagsOfAPrivateClusterInThreeZones(t *testing.T) {
	t.Parallel()
	h.OnlyInFull(t)
	p := newProject(t)
	zone := randomText() + ".example"
	send(t, p.Designate, http.MethodPost, "zones", object{"name": zone + ".", "email": "test@example.com"})
	s, _ := buildFromFlags(t, p, fmt.Sprint("--name flags.", zone, " --dns public --dns-zone ", zone,
		" --zones ", mainZone, ",", secondZone, ",", thirdZone, " --node-count 1 --control-plane-zones ", secondZone,
		" --control-plane-size ", mediumFlavor, " --node-size ", smallFlavor, " --etcd-storage-type ", otherVolumeType, " --os-kubelet-ignore-az",
		" --network-cidr 10.0.0.0/24 --topology private --bastion --os-dns-servers 192.0.2.54,192.0.2.53",
		" --os-ext-net ", externalNetwork, " --os-ext-subnet ", otherExternalSubnet, " --os-lb-floating-subnet ", otherExternalSubnet,
		" --api-loadbalancer-type public --os-octavia --os-octavia-provider amphora --admin-access 198.51.100.0/24 --ssh-access 192.0.2.0/24",
		" --cloud-labels team=a --networking calico --ssh-public-key ", h.WriteFile(t, "key.pub", flagsUserKey)))

	s.column(t, "subnets", "cidr", "10.0.0.0/28 10.0.0.128/26 10.0.0.16/28 10.0.0.192/26 10.0.0.32/28 10.0.0.64/26")
	const controlPlane, node = "control-plane-" + secondZone + "-1", "nodes-" + mainZone + "-1"
	h.Equal(t, "the control plane's subnet", s.subnetOf(t, controlPlane).text("cidr"), "10.0.0.128/26")
	h.Equal(t, "DNS servers", s.subnetOf(t, node).text("dns_nameservers"), "[192.0.2.54 192.0.2.53]")
	s.column(t, "servers", "OS-EXT-AZ:availability_zone", mainZone+" "+mainZone+" "+secondZone)
	s.column(t, "servers", "metadata team", "a a a")
	h.Equal(t, "the control plane's flavor", s.serverOf(t, controlPlane).text("flavor", "original_name"), mediumFlavor)
	h.Equal(t, "the node's flavor", s.serverOf(t, node).text("flavor", "original_name"), smallFlavor)
	s.column(t, "keypairs", "name", s.serverOf(t, node).text("key_name"))
	h.Contains(t, s["keypairs"][0].text("public_key"), strings.Fields(flagsUserKey)[1])
	s.column(t, "volumes", "volume_type", otherVolumeType)
	s.column(t, "volumes", "availability_zone", mainZone)
	h.Equal(t, "who may use SSH", s.sources("22"), "192.0.2.0/24")

	outside := netExternalSubnet(t, otherExternalSubnet)
	h.Equal(t, "the gateway's subnet", s["routers"][0].list("external_gateway_info", "external_fixed_ips")[0].text("subnet_id"), outside.text("id"))
	s.column(t, "loadbalancers", "provider", "amphora")
	s.column(t, "listeners", "allowed_cidrs", "[198.51.100.0/24]")
	s.column(t, "healthmonitors", "delay", "15")
	h.Equal(t, "the number of floating IPs", len(s["floatingips"]), 2)
	var want, records []string
	for _, ip := range s["floatingips"] {
		address, name := ip.text("floating_ip_address"), "bastion"
		if !netip.MustParsePrefix(outside.text("cidr")).Contains(netip.MustParseAddr(address)) {
			t.Errorf("the floating IP %s is not in %s", address, otherExternalSubnet)
		}
		if ip.text("port_id") == s["loadbalancers"][0].text("vip_port_id") {
			name = "api"
		}
		want = append(want, name+".flags."+zone+". ["+address+"]")
	}
	for _, record := range s["recordsets"] {
		if record.text("type") == "A" {
			records = append(records, record.text("name")+" "+record.text("records"))
		}
	}
	h.Equal(t, "records", fmt.Sprint(slices.Sorted(slices.Values(records))), fmt.Sprint(slices.Sorted(slices.Values(want))))
}

func TestFlagsForAnExistingNetwork(t *testing.T) {
	h.OnlyInFull(t)
	t.Parallel()
	p := newProject(t)
	network := post(t, p.Neutron, "networks", "network", object{"name": "ours"}).text("id")
	router := post(t, p.Neutron, "routers", "router", object{"external_gateway_info": object{"network_id": netExternalSubnet(t, externalSubnet).text("network_id")}})
	subnet := func(cidr string) string {
		id := post(t, p.Neutron, "subnets", "subnet", object{"network_id": network, "ip_version": 4, "cidr": cidr}).text("id")
		send(t, p.Neutron, http.MethodPut, "routers/"+router.text("id")+"/add_router_interface", object{"subnet_id": id})
		return id
	}
	inner, utility := subnet("10.5.0.0/24"), subnet("10.5.1.0/24")
	before := p.snapshot(t)
	const common, controlPlane = "--name a.k8s.local --node-count 0 --zones " + mainZone + " --os-ext-net " + externalNetwork, "control-plane-" + mainZone + "-1"

	t.Run("its subnets", func(t *testing.T) {
		s, destroy := buildFromFlags(t, p, common+" --subnets "+inner+" --utility-subnets "+utility+" --topology private --bastion --api-loadbalancer-type internal")
		s.column(t, "subnets", "cidr", "10.5.0.0/24 10.5.1.0/24")
		s.column(t, "routers", "id", router.text("id"))
		h.Equal(t, "the control plane's subnet", s.subnetOf(t, controlPlane).text("id"), inner)
		h.Equal(t, "the bastion's subnet", s.subnetOf(t, "bastions-1").text("id"), utility)
		s.column(t, "loadbalancers", "vip_subnet_id", inner)
		h.Equal(t, "the number of floating IPs", len(s["floatingips"]), 1)
		destroy()
		p.snapshot(t).sameAs(t, before)
	})
	t.Run("a new subnet, and no load balancer", func(t *testing.T) {
		s, destroy := buildFromFlags(t, p, common+" --network "+network+" --network-cidr 10.6.0.0/24 --api-loadbalancer-type= --admin-access 192.0.2.7 --control-plane-count 3")
		s.column(t, "server_groups", "policy", "soft-anti-affinity")
		h.Equal(t, "the server group's members", len(strings.Fields(s["server_groups"][0].text("members"))), 3)
		s.column(t, "networks", "id", network)
		h.Equal(t, "the control plane's subnet", s.subnetOf(t, controlPlane+"-1").text("cidr"), "10.6.0.0/24")
		h.Equal(t, "the number of load balancers", len(s["loadbalancers"]), 0)
		h.Equal(t, "the number of floating IPs", len(s["floatingips"]), 3)
		h.Equal(t, "who may use the API", s.sources("6443"), "192.0.2.7/32")
		destroy()
		p.snapshot(t).sameAs(t, before)
	})
}
