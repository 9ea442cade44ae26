//go:build e2e && linux

package openstack

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	cloudprovider "k8s.io/cloud-provider"

	"github.com/slipway/slipway/internal/controller"
	h "github.com/slipway/slipway/test/e2e/harness"
	"github.com/slipway/slipway/test/lab/apiproxy"
)

func TestControllerFollowsAService(t *testing.T) {
	h.OnlyInFull(t)
	d := newDriver(t)
	d.addNode(t, "b", "10.0.0.12")
	before, s := d.snapshot(t), newService("front", 80, "keep-floating-ip", "true")
	s.Spec.Ports = append(s.Spec.Ports, v1.ServicePort{Protocol: v1.ProtocolUDP, Port: 80, NodePort: 30081})
	const rules = "security-group-rules?direction=ingress&remote_ip_prefix=10.0.0.0/24"
	address := d.ensure(t, s)
	h.Equal(t, "floating IPs", d.show(t, "floatingips", "floating_ip_address", "description"), address+" Slipway cluster one: service/"+string(s.UID))
	h.Equal(t, "its name", d.show(t, "lbaas/loadbalancers", "name"), "kube_service_prod_web_front")
	h.Equal(t, "members", d.members(t, "UDP"), "a 10.0.0.11 30081; b 10.0.0.12 30081")
	h.Equal(t, "rules", d.show(t, rules, "protocol", "port_range_min"), "tcp 30080; udp 30081")
	h.Equal(t, "rules that let things out", d.show(t, "security-group-rules?direction=egress&security_group_id="+d.show(t, "security-groups?name=lb-sg-prod", "id"), "id"), "")
	h.Contains(t, strings.Join(d.warnings, "\n"), "keep-floating-ip is not supported", "did you mean keep-floatingip")

	s.Spec.ExternalTrafficPolicy, s.Spec.HealthCheckNodePort, s.Spec.SessionAffinity = v1.ServiceExternalTrafficPolicyLocal, 30999, v1.ServiceAffinityClientIP
	s.Spec.LoadBalancerSourceRanges = []string{"192.0.2.7/24", "2001:db8::/32"}
	d.nodes[1].Labels = map[string]string{"edge": "yes"}
	annotate(s, "proxy-protocol", "v2", "timeout-client-data", "90000", "connection-limit", "500", "lb-method", "LEAST_CONNECTIONS", "health-monitor-delay", "7", "node-selector", "edge=yes")
	d.ensure(t, s)
	h.Equal(t, "its mode", *s.Status.LoadBalancer.Ingress[0].IPMode, v1.LoadBalancerIPModeProxy)
	h.Equal(t, "the listener", d.show(t, "lbaas/listeners?protocol=TCP", "allowed_cidrs", "timeout_client_data", "connection_limit"), "[192.0.2.0/24] 90000 500")
	h.Equal(t, "pools", d.show(t, "lbaas/pools", "protocol", "lb_algorithm", "session_persistence.type"), "PROXYV2 LEAST_CONNECTIONS SOURCE_IP; UDP LEAST_CONNECTIONS SOURCE_IP")
	h.Equal(t, "monitors", d.show(t, "lbaas/healthmonitors", "type", "url_path", "delay"), "HTTP /healthz 7; HTTP /healthz 7")
	h.Equal(t, "members", d.members(t, "PROXYV2"), "b 10.0.0.12 30080 30999")
	h.Equal(t, "rules", d.show(t, rules, "protocol", "port_range_min"), "tcp 30080; tcp 30999; udp 30081")

	s.Spec = v1.ServiceSpec{Ports: s.Spec.Ports}
	annotate(s, "proxy-protocol", "", "x-forwarded-for", "true", "timeout-client-data", "", "node-selector", "", "enable-health-monitor", "true", "hostname", "front.example.com")
	h.Equal(t, "its name", d.ensure(t, s), "front.example.com")
	h.Equal(t, "listeners", d.show(t, "lbaas/listeners", "protocol", "allowed_cidrs", "insert_headers"), "HTTP map[X-Forwarded-For:true]; UDP map[]")
	h.Equal(t, "pools", d.show(t, "lbaas/pools", "protocol", "session_persistence.type"), "HTTP; UDP")
	h.Equal(t, "monitors", d.show(t, "lbaas/healthmonitors", "type"), "TCP; UDP-CONNECT")
	h.Equal(t, "members", d.members(t, "UDP"), "a 10.0.0.11 30081; b 10.0.0.12 30081")

	d.open(t, "one", d.cloudConf("provider-requires-serial-api-calls=true\ncascade-delete=false"))
	s.Spec.Ports, d.nodes = s.Spec.Ports[1:], d.nodes[1:]
	d.ensure(t, s)
	h.Equal(t, "what is left", d.show(t, "lbaas/pools", "protocol")+" "+d.members(t, "UDP"), "UDP b 10.0.0.12 30081")
	h.Equal(t, "its address", d.show(t, "floatingips", "floating_ip_address"), address)
	d.remove(t, s)
	d.snapshot(t).sameAs(t, before)
}

func TestControllerReleasesOnlyItsOwnAddresses(t *testing.T) {
	h.OnlyInFull(t)
	d := newDriver(t)
	reserved := post(t, d.Neutron, "floatingips", "floatingip", object{"floating_network_id": d.public})
	before, s := d.snapshot(t), newService("front", 80, "floating-subnet", "*-b")
	h.Contains(t, d.ensure(t, s), "198.18.")
	h.Equal(t, "its subnet", d.show(t, "floatingips?port_id="+d.show(t, "lbaas/loadbalancers", "vip_port_id"), "floating_ip_address")[:8] >= "198.18.4", true)

	s.Spec.LoadBalancerIP = "198.18.3.200"
	d.refuses(t, s, "no floating IP 198.18.3.200", "openstack floating ip create")
	s.Spec.LoadBalancerIP = reserved.text("floating_ip_address")
	h.Equal(t, "the requested address", d.ensure(t, s), s.Spec.LoadBalancerIP)
	h.Equal(t, "floating IPs", d.show(t, "floatingips", "id"), reserved.text("id"))
	d.open(t, "one", d.cloudConf(""))
	s.Annotations["service.beta.kubernetes.io/openstack-internal-load-balancer"], s.Spec.LoadBalancerIP = "true", ""
	h.Equal(t, "once it is internal", d.ensure(t, s), d.show(t, "lbaas/loadbalancers", "vip_address"))
	s.Annotations["service.beta.kubernetes.io/openstack-internal-load-balancer"], s.Spec.LoadBalancerIP = "false", reserved.text("floating_ip_address")
	d.ensure(t, s)
	d.remove(t, s)
	d.snapshot(t).sameAs(t, before)

	s = newService("inner", 80)
	s.Annotations["service.beta.kubernetes.io/openstack-internal-load-balancer"], s.Spec.LoadBalancerIP = "true", "10.0.0.77"
	h.Equal(t, "an internal one", d.ensure(t, s), "10.0.0.77")
	send(t, d.Neutron, http.MethodPut, "floatingips/"+reserved.text("id"), object{"floatingip": object{"port_id": d.show(t, "lbaas/loadbalancers", "vip_port_id")}})
	h.Equal(t, "with an address attached by hand", d.ensure(t, s), reserved.text("floating_ip_address"))
	d.remove(t, s)
	d.snapshot(t).sameAs(t, before)

	s = newService("kept", 80, "keep-floatingip", "true")
	address := d.ensure(t, s)
	h.Contains(t, d.show(t, "floatingips?floating_ip_address="+address, "description"), "Keep; ")
	gone := d.show(t, "lbaas/loadbalancers", "id")
	send(t, d.Octavia, http.MethodDelete, "lbaas/loadbalancers/"+gone+"?cascade=true", nil)
	h.Eventually(t, "it is gone", func() error { return labExpect(d.show(t, "lbaas/loadbalancers", "id")+"none", nil, "none") })
	h.Equal(t, "the address of its successor", d.ensure(t, s), address)
	d.remove(t, s)
	h.Equal(t, "what is kept", d.show(t, "floatingips?floating_ip_address="+address, "description", "port_id"), "Kept from the Service web/kept")
}

// asUpstream makes what upstream's controller would for a Service in a cluster named prod, and returns the balancer's ID and address.
func (d *driver) asUpstream(t *testing.T, s *v1.Service) (id, address string) {
	name := "kube_service_prod_web_" + s.Name
	made := d.addToBalancer(t, "", "loadbalancers", "loadbalancer", object{"name": name, "vip_subnet_id": d.subnet, "tags": []string{name}})
	id = made.text("id")
	listener := d.addToBalancer(t, id, "listeners", "listener", object{"loadbalancer_id": id, "name": "listener_0_" + name, "protocol": "TCP", "protocol_port": 80, "tags": []string{name}})
	pool := d.addToBalancer(t, id, "pools", "pool", object{"listener_id": listener.text("id"), "protocol": "TCP", "lb_algorithm": "ROUND_ROBIN"})
	d.addToBalancer(t, id, "pools/"+pool.text("id")+"/members", "member", object{"address": "10.0.0.11", "protocol_port": s.Spec.Ports[0].NodePort})
	post(t, d.Neutron, "security-groups", "security_group", object{"name": fmt.Sprintf("lb-sg-%s-web-%s", s.UID, s.Name)})
	return id, post(t, d.Neutron, "floatingips", "floatingip", object{
		"floating_network_id": d.public, "port_id": made.text("vip_port_id"), "description": "Floating IP for Kubernetes external service web/" + s.Name + " from cluster prod",
	}).text("floating_ip_address")
}

func TestControllerAdoptsOnlyItsOwnClustersBalancer(t *testing.T) {
	h.OnlyInFull(t)
	d := newDriver(t)
	// A second cluster, which is called prod too, has the same addresses in a network of its own.
	own, network := d.network, post(t, d.Neutron, "networks", "network", object{}).text("id")
	subnet := post(t, d.Neutron, "subnets", "subnet", object{"network_id": network, "cidr": "10.0.0.0/24", "ip_version": 4}).text("id")
	router := post(t, d.Neutron, "routers", "router", object{"external_gateway_info": object{"network_id": d.public}}).text("id")
	send(t, d.Neutron, http.MethodPut, "routers/"+router+"/add_router_interface", object{"subnet_id": subnet})
	d.network = network
	d.addNode(t, "twin", "10.0.0.11")
	elsewhere := d.nodes[1]
	d.network, d.nodes = own, d.nodes[:1]
	before, theirs := d.snapshot(t), newService("front", 80)
	id, address := d.asUpstream(t, theirs)
	parts := d.show(t, "lbaas/listeners", "id", "default_pool_id") + d.members(t, "TCP")

	twinComesAndGoes := func() {
		neighbour, twin := d.snapshot(t), newService("front", 80)
		nodes := d.nodes
		d.nodes = []*v1.Node{elsewhere}
		d.open(t, "two", d.cloudConf("subnet-id="+subnet))
		if d.ensure(t, twin) == address {
			t.Error("the twin has taken the balancer")
		}
		d.remove(t, twin)
		d.snapshot(t).sameAs(t, neighbour)
		d.nodes = nodes
		d.open(t, "one", d.cloudConf(""))
	}
	twinComesAndGoes()
	h.Equal(t, "the address", d.ensure(t, theirs), address)
	twinComesAndGoes()
	h.Equal(t, "its parts", d.show(t, "lbaas/listeners", "id", "default_pool_id")+d.members(t, "TCP"), parts)
	d.open(t, "two", d.cloudConf(""))
	copied := newService("front", 81, "load-balancer-id", id)
	d.refuses(t, copied, "another cluster")
	d.remove(t, copied)
	d.open(t, "one", d.cloudConf(""))
	d.remove(t, theirs)
	d.snapshot(t).sameAs(t, before)
}

func TestControllerSharesBalancers(t *testing.T) {
	h.OnlyInFull(t)
	d := newDriver(t)
	before, host := d.snapshot(t), newService("host", 80)
	address, id := d.ensure(t, host), d.show(t, "lbaas/loadbalancers", "id")
	d.refuses(t, newService("clash", 80, "load-balancer-id", id), "port 80", "is taken")
	guest := newService("guest", 81, "load-balancer-id", id)
	h.Equal(t, "the guest's address", d.ensure(t, guest), address)
	d.refuses(t, newService("third", 82, "load-balancer-id", id), "max-shared-lb")
	d.remove(t, host)
	h.Equal(t, "without the host", d.ensure(t, guest)+" "+d.show(t, "lbaas/listeners", "protocol_port"), address+" 81")
	d.remove(t, guest)
	d.snapshot(t).sameAs(t, before)

	id = d.addToBalancer(t, "", "loadbalancers", "loadbalancer", object{"name": "gate", "vip_subnet_id": d.subnet}).text("id")
	d.addToBalancer(t, id, "listeners", "listener", object{"loadbalancer_id": id, "protocol": "TCP", "protocol_port": 6443})
	before, guest = d.snapshot(t), newService("guest", 81, "load-balancer-id", id)
	h.Equal(t, "on a balancer of the user's", d.ensure(t, guest), d.show(t, "lbaas/loadbalancers", "vip_address"))
	annotate(guest, "load-balancer-id", "")
	d.ensure(t, guest)
	h.Equal(t, "what stays when the guest has moved out", d.show(t, "lbaas/listeners?load_balancer_id="+id, "protocol_port"), "6443")
	d.remove(t, guest)
	d.snapshot(t).sameAs(t, before)
}

// Every write is the last that a controller makes, and it never hears the reply.
func TestKilledControllersLeaveNoDoubleAndNoLeak(t *testing.T) {
	d := newDriver(t)
	before, s := d.snapshot(t), newService("front", 80, "enable-health-monitor", "true")
	untilDone := func(work func(context.Context) error) (kills int) {
		for ; ; kills++ {
			ctx, kill := context.WithCancel(t.Context())
			d.open(t, "one", d.cloudConf(""))
			d.afterWrite = func() error {
				kill()
				return context.Canceled
			}
			err := work(ctx)
			if kill(); !errors.Is(err, context.Canceled) {
				h.Must(t, err)
				return kills
			}
		}
	}
	made := untilDone(func(ctx context.Context) error { return d.try(ctx, s) })
	built := d.snapshot(t)
	for _, kind := range []string{"loadbalancers", "listeners", "pools", "healthmonitors", "floatingips"} {
		h.Equal(t, kind, len(built[kind]), 1)
	}
	deleted := untilDone(func(ctx context.Context) error { return d.DeleteBalancer(ctx, d.request(s)) })
	if t.Logf("measured: killed %d and %d times", made, deleted); made < 9 || deleted < 5 {
		t.Error("too few writes were cut short")
	}
	d.snapshot(t).sameAs(t, before)
}

func TestControllerSaysWhatIsWrong(t *testing.T) {
	h.OnlyInFull(t)
	d := newDriver(t)
	const unknown = "0a0a0a0a-0000-4000-8000-000000000000"
	before := d.snapshot(t)
	d.refuses(t, newService("a", 80, "subnet-id", unknown), "no subnet "+unknown, "subnet-id in cloud.conf")
	d.refuses(t, newService("b", 80, "class", "gold"), `no [LoadBalancerClass "gold"]`)
	d.refuses(t, newService("c", 80, "load-balancer-id", unknown), "there is no load balancer "+unknown)
	d.setQuota(t, apiproxy.LoadBalancer, map[string]int{"load_balancer": 0})
	d.refuses(t, newService("d", 80), "over its quota")
	d.setQuota(t, apiproxy.LoadBalancer, map[string]int{"load_balancer": 5})

	d.setQuota(t, apiproxy.Network, map[string]int{"floatingip": 0, "security_group": 0})
	s := newService("e", 443)
	d.refuses(t, s, "floating IP", "over its quota")
	h.Contains(t, strings.Join(d.warnings, "\n"), "must admit the load balancer")
	annotate(s, "default-tls-container-ref", "https://barbican.invalid/v1/secrets/"+unknown)
	d.refuses(t, s, unknown, "cannot read in Barbican")
	d.remove(t, s)
	d.snapshot(t).sameAs(t, before)

	conf := h.WriteFile(t, "cloud.conf", d.cloudConf("member-subnet-id="+unknown+"\nlb-provider=amphora\nfloating-subnet=public-a\ncreate-monitors=true\n[Networking]\npublic-network-name=pubic"))
	report := d.Run(t, "slipway-cloud-controller", "check", "--cloud-provider", "openstack", "--cloud-config", conf).Fails(t)
	h.Lacks(t, report.Output(), d.CredentialSecret)
	h.Contains(t, strings.Join(strings.Fields(report.Stdout), " "), "sign-in verified", "subnet-id verified", "floating-network-id verified", "lb-provider verified", "floating-subnet verified",
		"use-octavia ignored", "member-subnet-id failed this project sees no subnet", "did you mean create-monitor?", `did you mean "public"?`)
}

func TestControllerTerminatesTLS(t *testing.T) {
	h.OnlyInFull(t)
	d := newDriver(t)
	bundle := h.Run(t, "sh", "-ec", `cd "$0"; openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=front -keyout key -out certificate 2>/dev/null
openssl pkcs12 -export -inkey key -in certificate -passout pass: | base64 -w0`, t.TempDir()).OK(t)
	ref := send(t, d.Barbican, http.MethodPost, "secrets", object{"payload": bundle, "payload_content_type": "application/octet-stream", "payload_content_encoding": "base64"}).text("secret_ref")
	s := newService("front", 443, "default-tls-container-ref", ref)
	d.refuses(t, s, "application credential", "openstack acl user add")
	d.open(t, "one", fmt.Sprintf("[Global]\nauth-url=%s\nusername=%s\npassword=%s\ntenant-name=%s\n", authURL(), d.UserName, d.Password, d.Name))
	d.ensure(t, s)
	h.Equal(t, "the listener", d.show(t, "lbaas/listeners", "protocol", "default_tls_container_ref"), "TERMINATED_HTTPS "+ref)
	h.Equal(t, "members", d.members(t, "HTTP"), "a 10.0.0.11 30443")
}

func TestControllerKnowsServersAndRoutes(t *testing.T) {
	h.OnlyInFull(t)
	d := newDriver(t)
	id, node := d.addNode(t, "a.b", "10.0.0.12"), d.nodes[1]
	d.addNode(t, "a-b", "10.0.0.13")
	router := d.show(t, "routers", "id")
	d.open(t, "one", d.cloudConf("[Route]\nrouter-id="+router))
	for _, node.Spec.ProviderID = range []string{"", "openstack:///" + id, "openstack://" + labRegion + "/" + id} {
		for _, freshness := range []controller.Freshness{controller.Recent, controller.Exact} {
			server, err := d.Server(t.Context(), node, freshness)
			h.Must(t, err)
			h.Equal(t, "the server", fmt.Sprintln(server.ProviderID, server.Type, server.Region, server.Zone, server.Addresses),
				fmt.Sprintln("openstack:///"+id, smallFlavor, labRegion, mainZone, "[{InternalIP 10.0.0.12}]"))
		}
	}

	h.Must(t, d.Routes().CreateRoute(t.Context(), "", "", &cloudprovider.Route{TargetNode: "a.b", DestinationCIDR: "10.244.1.0/24"}))
	routes, err := d.Routes().ListRoutes(t.Context(), "")
	h.Must(t, err)
	h.Equal(t, "the route", fmt.Sprintln(len(routes), routes[0].TargetNode, routes[0].Name), "1 a.b 10.0.0.12\n")
	h.Contains(t, d.show(t, "ports?device_id="+id, "allowed_address_pairs"), "10.244.1.0/24")
	h.Must(t, d.Routes().DeleteRoute(t.Context(), "", routes[0]))
	h.Equal(t, "what is left", d.show(t, "routers", "routes")+d.show(t, "ports?device_id="+id, "allowed_address_pairs"), "[][]")

	node.Spec.ProviderID = "openstack://elsewhere/" + id
	_, err = d.Server(t.Context(), node, controller.Exact)
	h.Contains(t, fmt.Sprint(err), "region elsewhere")
	node.Spec.ProviderID = "openstack:///" + id
	send(t, d.Nova, http.MethodDelete, "servers/"+id, nil)
	h.Eventually(t, "the server is absent", func() error {
		if _, err := d.Server(t.Context(), node, controller.Exact); !errors.As(err, new(*controller.Absent)) {
			return fmt.Errorf("the answer is %w", err)
		}
		return nil
	})
}
