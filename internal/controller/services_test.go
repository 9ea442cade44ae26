package controller_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"
	v1 "k8s.io/api/core/v1"
	"k8s.io/component-base/metrics/legacyregistry"

	"github.com/slipway/slipway/test/lab/hetznerfake"
)

func targetsOf(b schema.LoadBalancer) (words []string) {
	for _, t := range b.Targets {
		if t.IP != nil {
			words = append(words, t.IP.IP)
		} else if t.Server != nil {
			words = append(words, fmt.Sprint(t.Server.ID, map[bool]string{true: "p"}[t.UsePrivateIP]))
		}
	}
	return slices.Sorted(slices.Values(words))
}

func portsOf(b schema.LoadBalancer) (words []string) {
	for _, s := range b.Services {
		words = append(words, fmt.Sprintf("%s:%d>%d", s.Protocol, s.ListenPort, s.DestinationPort))
	}
	return words
}

func (r *rig) staysQuiet() {
	r.Helper()
	r.Reset()
	r.pass(5 * time.Minute)
	r.equal("writes with nothing to do", r.takeRequests(hetznerfake.Request.IsWrite), "[]")
}

func TestABalancerFollowsItsService(t *testing.T) {
	simulate(t, func(r *rig) {
		r.addCloudNodes(2, document{"networks": r.addNetwork()})
		r.addNode("kiln-1", "")
		r.addNode("kiln-2", "", nodeIP("10.0.1.7"))
		r.addNode("other", "aws:///a/i-1")
		before := r.Inventory()
		r.start()
		r.addService("front")
		b := r.balancers()[0]
		r.equal("ingress", r.ingress(), "198.18.1.3 2001:db8:1b::65 10.0.0.4")
		r.equal("what it is", []any{b.Name, b.Location.Name, b.LoadBalancerType.Name, b.Labels["slipway/cluster-id"], portsOf(b)}, "[auidfront hel1 lb11 cluster-1 [tcp:80>30080]]")
		r.equal("targets", targetsOf(b), "[101 102 198.19.0.11 198.19.0.12]")
		r.staysQuiet()

		r.changeService("front", annotate("name", "gate", "type", "lb21", "algorithm-type", "least_connections", "use-private-ip", "true", "ipv4-rdns", "www.example.com",
			"ipv6-disabled", "true", "disable-private-ingress", "true", "uses-proxyprotocol", "true", "protocol", "http", "http-sticky-sessions", "true", "http-cookie-lifetime", "2m",
			"health-check-protocol", "http", "health-check-http-path", "/ok", "health-check-interval", "5s", "health-check-port", "30999", "http-status-codes", "200,204"))
		b = r.balancers()[0]
		s := b.Services[0]
		r.equal("ingress", r.ingress()+" "+string(*r.service("front").Status.LoadBalancer.Ingress[0].IPMode), "198.18.1.3 Proxy")
		r.equal("what it is", []any{b.Name, b.LoadBalancerType.Name, b.Algorithm.Type, b.PublicNet.IPv4.DNSPtr}, "[gate lb21 least_connections www.example.com]")
		r.equal("its port", []any{s.Protocol, s.Proxyprotocol, s.HTTP.StickySessions, s.HTTP.CookieLifetime}, "[http true true 120]")
		r.equal("its check", []any{s.HealthCheck.Port, s.HealthCheck.Interval, s.HealthCheck.Timeout, s.HealthCheck.HTTP.Path, s.HealthCheck.HTTP.StatusCodes}, "[30999 5 5 /ok [200 204]]")
		r.equal("private targets", targetsOf(b), "[10.0.1.7 101p 102p 198.19.0.11]")
		r.staysQuiet()

		r.changeService("front", annotate("disable-public-network", "true", "disable-private-ingress", "-"))
		r.equal("ingress without the public network", r.ingress(), "10.0.0.4")
		r.changeService("front", annotate("disable-public-network", "false", "hostname", "gate.example.com", "node-selector", "instance.hetzner.cloud/provided-by=cloud"))
		r.changeNode("node-2", func(node *v1.Node) { node.Labels[v1.LabelNodeExcludeBalancers] = "" })
		r.pass(2 * time.Second)
		r.equal("targets before any resync", targetsOf(r.balancers()[0]), "[101p]")
		r.changeService("front", func(s *v1.Service) {
			s.Spec.Ports = []v1.ServicePort{{Port: 81, NodePort: 30081}, {Port: 82, NodePort: 30082}}
		})
		b = r.balancers()[0]
		r.equal("in the end", []any{r.ingress(), b.PublicNet.Enabled, targetsOf(b), portsOf(b)}, "[gate.example.com true [101p] [http:81>30081 http:82>30082]]")

		r.call(http.MethodPost, "load_balancers/101/actions/delete_service", document{"listen_port": 82})
		r.pass(70 * time.Second)
		r.equal("ports after drift", portsOf(r.balancers()[0]), "[http:81>30081 http:82>30082]")
		r.changeService("front", terminate)
		r.pass(5 * time.Minute)
		r.equal("finalizers", r.service("front").Finalizers, "[]")
		r.equal("the project", r.Inventory(), before)
	})
}

func TestCertificates(t *testing.T) {
	simulate(t, func(r *rig) {
		r.addCloudNodes(1, nil)
		r.call(http.MethodPost, "certificates", document{"name": "bought"})
		before := r.Inventory()
		used := func() []int64 { return r.balancers()[0].Services[0].HTTP.Certificates }
		r.start()
		r.addService("front", annotate("protocol", "https", "http-certificates", "bougth", "http-redirect-http", "true"))
		r.warned("front", `no certificate "bougth"`)
		r.changeService("front", annotate("http-certificates", "bought"))
		r.equal("uploaded", used(), "[101]")
		r.changeService("front", annotate("certificate-type", "managed", "http-managed-certificate-domains", "a.example.com"))
		r.changeService("front", annotate("http-managed-certificate-domains", "b.example.com, a.example.com"))
		r.equal("managed", used(), "[103]")
		r.equal("certificates", len(decode[schema.CertificateListResponse](r.call(http.MethodGet, "certificates", nil)).Certificates), 2)
		r.staysQuiet()
		r.changeService("front", terminate)
		r.equal("the project", r.Inventory(), before)
	})
}

func (r *rig) addBalancer(name string, labels document) {
	r.call(http.MethodPost, "load_balancers", document{"name": name, "labels": labels, "load_balancer_type": "lb21", "location": "fsn1", "services": []document{{
		"protocol": "tcp", "listen_port": 6443, "destination_port": 6443, "proxyprotocol": false,
		"health_check": document{"protocol": "tcp", "port": 6443, "interval": 15, "timeout": 10, "retries": 3},
	}}})
	r.call(http.MethodPost, "load_balancers/101/actions/add_target", document{"type": "server", "server": document{"id": 101}})
}

func TestANameGivesNoOwnership(t *testing.T) {
	simulate(t, func(r *rig) {
		r.addCloudNodes(1, nil)
		r.addBalancer("gate", document{})
		before := r.Inventory()
		r.start()
		r.addService("front", annotate("name", "gate"))
		r.warned("front", "gate is not this Service's", "hcloud-ccm/service-uid=uid-front")
		r.equal("ingress", r.ingress(), "")
		r.changeService("front", terminate)
		r.equal("finalizers", r.service("front").Finalizers, "[]")
		r.equal("the project", r.Inventory(), before)
	})
}

func TestUpstreamsBalancerIsAdopted(t *testing.T) {
	simulate(t, func(r *rig) {
		r.addCloudNodes(1, nil)
		r.addBalancer("old-name", document{"hcloud-ccm/service-uid": "uid-front", "team": "web"})
		r.start()
		r.Reset()
		r.addService("front", func(s *v1.Service) {
			s.Spec.Ports = []v1.ServicePort{{Port: 6443, NodePort: 6443}, {Port: 6443, NodePort: 6443, Protocol: v1.ProtocolUDP}}
		})
		writes := r.takeRequests(hetznerfake.Request.IsWrite)
		b := r.balancers()[0]
		r.equal("what it is", []any{len(writes), b.Name, b.LoadBalancerType.Name, b.Labels["team"], strings.Fields(r.ingress())[0]}, "[1 old-name lb21 web 198.18.1.2]")
		r.warned("front", "only a part", "6443/UDP")
		r.equal("the port's status", *r.service("front").Status.LoadBalancer.Ingress[0].Ports[0].Error, "UnsupportedProtocol")

		r.call(http.MethodPost, "load_balancers/101/actions/change_protection", document{"delete": true})
		r.changeService("front", terminate)
		r.warned("front", "protected")
		r.equal("its labels", r.balancers()[0].Labels, "map[team:web]")
	})
}

func TestTargetsKeepTheirWayUnlessAnotherWorks(t *testing.T) {
	simulate(t, func(r *rig) {
		r.addCloudNodes(2, document{"networks": r.addNetwork()})
		r.addServer("outside", nil)
		r.addNode("outside", "")
		r.start()
		r.addService("front")
		r.setSecret("HCLOUD_LOAD_BALANCERS_USE_PRIVATE_IP", "true")
		r.pass(time.Minute)
		r.equal("targets", targetsOf(r.balancers()[0]), "[101p 102p 103]")
		r.warned("front", "refuses node outside")
		r.staysQuiet()
		r.setSecret("HCLOUD_LOAD_BALANCERS_USE_PRIVATE_IP", "", "network", "")
		r.pass(time.Minute)
		r.equal("targets when the settings are lost", targetsOf(r.balancers()[0]), "[101p 102p 103]")
	})
}

func TestAHealthCheckIsAsWithHetznersController(t *testing.T) {
	simulate(t, func(r *rig) {
		r.addCloudNodes(1, nil)
		r.start()
		for i, c := range []struct {
			want  string
			pairs []string
		}{
			{"tcp <nil>", []string{"protocol", "http"}},
			{"tcp <nil>", []string{"health-check-http-path", "/ok"}},
			{"http &{ /  [2?? 3??] false}", []string{"protocol", "http", "health-check-retries", "2"}},
			{"http &{ /  [2?? 3??] true}", []string{"health-check-protocol", "https", "health-check-http-validate-certificate", "false"}},
		} {
			r.addService(fmt.Sprint("front-", i), annotate(c.pairs...))
			check := r.balancers()[i].Services[0].HealthCheck
			r.equal(fmt.Sprint(c.pairs), fmt.Sprint(check.Protocol, " ", check.HTTP), c.want)
		}
	})
}

func TestSlipwaysFirewallAdmitsOnlyPresentBalancers(t *testing.T) {
	simulate(t, func(r *rig) {
		r.addCloudNodes(1, nil)
		r.start("--managed")
		admitted := func() []string {
			return decode[schema.FirewallListResponse](r.call(http.MethodGet, "firewalls", nil)).Firewalls[0].Rules[0].SourceIPs
		}
		r.addService("a")
		r.addService("b")
		r.equal("admitted", admitted(), "[198.18.1.2/32 198.18.1.3/32]")
		r.staysQuiet()
		r.changeService("a", terminate)
		r.equal("admitted without the first", admitted(), "[198.18.1.3/32]")
	})
}

func TestAnOrphanIsCountedAndKept(t *testing.T) {
	simulate(t, func(r *rig) {
		r.addCloudNodes(1, nil)
		r.addBalancer("lost", document{"hcloud-ccm/service-uid": "uid-lost", "slipway/cluster-id": "cluster-1"})
		r.start()
		r.addService("front")
		r.pass(time.Hour)
		metrics := httptest.NewRecorder()
		legacyregistry.Handler().ServeHTTP(metrics, httptest.NewRequest(http.MethodGet, "/metrics", http.NoBody))
		r.equal("it is counted", strings.Contains(metrics.Body.String(), "\nslipway_cloud_orphaned_balancers 1\n"), true)
		r.equal("load balancers", len(r.balancers()), 2)
	})
}

func TestNothingIsPendingWithoutAReason(t *testing.T) {
	for want, c := range map[string]struct {
		secret  []string
		options hetznerfake.Options
		change  func(*v1.Service)
	}{
		"53/UDP cannot be served, since Hetzner's load balancers carry only TCP": {change: func(s *v1.Service) {
			s.Spec.Ports = []v1.ServicePort{{Port: 53, NodePort: 30053, Protocol: v1.ProtocolTCP}, {Port: 53, NodePort: 30053, Protocol: v1.ProtocolUDP}}
		}},
		"source ranges would admit everyone": {change: func(s *v1.Service) { s.Spec.LoadBalancerSourceRanges = []string{"192.0.2.0/24"} }},
		"remove loadBalancerIP":              {change: func(s *v1.Service) { s.Spec.LoadBalancerIP = "192.0.2.7" }},
		"private addresses need a network":   {change: annotate("use-private-ip", "true")},
		`disable-public-network is "yes"`:    {change: annotate("disable-public-network", "yes")},
		"does not accept the API token":      {secret: []string{"token", "mistyped"}},
		"the API token is read-only":         {secret: []string{"token", hetznerfake.ReadOnlyToken}},
		"there is no API token":              {secret: []string{"token", ""}},
		`no network "iner"`:                  {secret: []string{"network", "iner"}},
		"the project has reached a limit":    {options: hetznerfake.Options{BalancerLimit: 1}},
	} {
		t.Run(want, func(t *testing.T) {
			simulate(t, func(r *rig) {
				r.addCloudNodes(1, nil)
				r.addBalancer("other", document{})
				r.Set(c.options)
				r.setSecret(c.secret...)
				r.start()
				r.addService("front", func(s *v1.Service) {
					if c.change != nil {
						c.change(s)
					}
				})
				r.warned("front", want)
				r.equal("ingress", r.ingress(), "")
				r.equal("load balancers", len(r.balancers()), 1)
				if c.secret != nil {
					r.pass(time.Hour)
					r.setSecret("token", hetznerfake.SecondToken, "network", "")
					r.pass(90 * time.Second)
					r.equal("load balancers with a mended Secret", len(r.balancers()), 2)
				}
			})
		})
	}
}

func TestAnnotationsThatDoNothingAreNamed(t *testing.T) {
	simulate(t, func(r *rig) {
		r.addCloudNodes(27, nil)
		r.start()
		r.addService("front", annotate("use-privat-ip", "true", "health-check-retries", "many"))
		r.pass(time.Minute)
		r.warned("front", "use-privat-ip is not supported", "did you mean use-private-ip")
		r.warned("front", `health-check-retries is "many"`, "3 is used")
		r.warned("front", "takes 25 targets")
		r.equal("targets", len(r.balancers()[0].Targets), 25)
		r.staysQuiet()
	})
}

// Each write in turn is the last that a controller makes, and it never hears the reply.
func TestAKilledControllerLeavesNoDoubleAndNoLeak(t *testing.T) {
	const writesToCreate, writesToDelete = 6, 2
	for fatal := range int64(writesToCreate + writesToDelete) {
		simulate(t, func(r *rig) {
			r.addCloudNodes(2, document{"networks": r.addNetwork()})
			before := r.Inventory()
			r.start()
			var writes atomic.Int64
			r.Set(hetznerfake.Options{Hook: func(request hetznerfake.Request) hetznerfake.Fault {
				if !request.IsWrite() || writes.Add(1) != fatal+1 {
					return hetznerfake.Fault{}
				}
				return hetznerfake.Fault{LoseReply: true, After: r.stop}
			}})
			r.addService("front", annotate("protocol", "https", "certificate-type", "managed", "http-managed-certificate-domains", "a.example.com"))
			r.start()
			r.pass(time.Minute)
			all := r.balancers()
			r.equal("what there is", []any{len(all), targetsOf(all[0]), portsOf(all[0]), len(r.Inventory()) - len(before)}, "[1 [101 102] [https:80>30080] 2]")
			r.changeService("front", terminate)
			r.start()
			r.pass(time.Minute)
			r.equal("the project", r.Inventory(), before)
			r.equal("writes", writes.Load(), writesToCreate+writesToDelete)
		})
	}
}

func TestAQuietResyncReadsByThePage(t *testing.T) {
	simulate(t, func(r *rig) {
		r.addCloudNodes(3, nil)
		r.start()
		for i := range 12 {
			r.addService(fmt.Sprint("front-", i))
		}
		r.Reset()
		r.pass(10 * time.Minute)
		if made := r.takeRequests(func(hetznerfake.Request) bool { return true }); len(made) < 10 || len(made) > 14 {
			t.Errorf("ten resyncs made these requests: %v", made)
		}
	})
}
