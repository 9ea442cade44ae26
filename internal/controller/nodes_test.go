package controller_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"
	v1 "k8s.io/api/core/v1"

	"github.com/slipway/slipway/test/lab/hetznerfake"
)

const (
	firstServer = "cx23 hel1 hel1-dc2 ExternalIP=198.18.1.1"
	kiln1       = "EX42-NVMe hel1 hel1-dc2 ExternalIP=198.19.0.11"
)

// Cloud server 101 and dedicated server 101 are two machines.
func TestEachFormOfProviderID(t *testing.T) {
	simulate(t, func(r *rig) {
		r.addServer("small", nil)
		r.setSecret("cloud_config", `{"exclude_servers": ["^far-.*"]}`)
		cases := []struct {
			name, id, want string
			change         func(*v1.Node)
		}{
			{"small", "", "hcloud://101 " + firstServer, nil},
			{"kiln-1", "", "hrobot://101 " + kiln1, nil},
			{"kiln-2", "", "hrobot://40417 Server-Auction fsn1 fsn1-dc10 InternalIP=10.0.1.7 ExternalIP=198.19.0.12", nodeIP("10.0.1.7")},
			{"a", "hcloud://101", "hcloud://101 " + firstServer, nil},
			{"b", "hrobot://101", "hrobot://101 " + kiln1, nil},
			{"c", "hcloud://bm-101", "hcloud://bm-101 " + kiln1, nil},
			{"d", "hetzner://101", "hetzner://101 " + kiln1 + " InternalIP=198.19.0.11", nodeIP("198.19.0.11")},
			{"e", "hetzner://101", "hetzner://101 " + firstServer + " InternalIP=198.18.1.1", nodeIP("198.18.1.1")},
			{"f", "hetzner://101", "hetzner://101 " + kiln1, func(node *v1.Node) { node.Labels["node.hetzner.com/type"] = "dedicated" }},
			{"either", "hetzner://101", "hetzner://101 /uninitialized", nil},
			{"mistyped", "hcloud://101", "hcloud://101 /uninitialized", nodeIP("192.0.2.9")},
			{"unknown", "", "/uninitialized", nil},
			{"other", "aws:///a/i-1", "aws:///a/i-1 /uninitialized", notReady},
			{"far-1", "", "", notReady},
			{"far-2", "hcloud://7", "hcloud://7", notReady},
			{"old-exclusion", "hetzner://999999", "hetzner://999999", notReady},
		}
		for _, c := range cases {
			r.addNode(c.name, c.id, func(node *v1.Node) {
				if c.change != nil {
					c.change(node)
				}
			})
		}
		r.start()
		r.pass(10 * time.Minute)
		for _, c := range cases {
			r.equal(c.name, r.describe(c.name), c.want)
		}
		labels := r.node("kiln-1").Labels
		r.equal("beta labels", []string{labels[v1.LabelInstanceType], labels[v1.LabelFailureDomainBetaRegion], labels[v1.LabelFailureDomainBetaZone]}, "[EX42-NVMe hel1 hel1-dc2]")
		r.warned("either", "both Cloud server 101 and dedicated server 101")
		r.warned("mistyped", "--node-ip=192.0.2.9", "198.18.1.1")
		r.warned("unknown", "no server named unknown")

		r.changeNode("small", func(node *v1.Node) { node.Labels, node.Spec.Taints = nil, []v1.Taint{uninitialized} })
		r.pass(time.Second)
		r.equal("after a new taint", r.describe("small"), "hcloud://101 "+firstServer)
	})
}

func TestANewServerIsFoundAtOnce(t *testing.T) {
	simulate(t, func(r *rig) {
		r.addCloudNodes(1, nil)
		r.start()
		r.addServer("late", nil)
		r.addNode("late", "")
		r.pass(time.Second)
		r.equal("the node", r.node("late").Spec.ProviderID, "hcloud://102")
	})
}

func TestAnHourOfFailuresDeletesNoNode(t *testing.T) {
	simulate(t, func(r *rig) {
		ids := r.addCloudNodes(6, nil)
		r.start()
		all := r.nodeNames()
		for i := range ids {
			r.changeNode(fmt.Sprint("node-", i+1), notReady)
		}
		for _, fault := range []hetznerfake.Fault{
			{Status: 401, Code: "unauthorized"}, {Status: 503, Code: "unavailable"}, {LoseReply: true},
			{Status: 429, Code: "rate_limit_exceeded", Reset: time.Hour}, {Status: 404, Code: "not_found"}, {Status: 404, LoseReply: true},
		} {
			r.Set(hetznerfake.Options{Hook: func(hetznerfake.Request) hetznerfake.Fault { return fault }})
			r.pass(10 * time.Minute)
			r.equal(fmt.Sprintf("nodes after %+v", fault), r.nodeNames(), all)
		}
		r.warned("node-1", "stays", "does not accept the API token")

		r.Set(hetznerfake.Options{})
		r.setSecret("token", hetznerfake.OtherProjectToken)
		r.pass(time.Hour)
		r.equal("nodes with another project's token", r.nodeNames(), all)
		r.warned("node-1", "6 of its 6 nodes", "none is deleted")

		r.setSecret("token", hetznerfake.SecondToken)
		r.pass(time.Minute)
		r.call(http.MethodDelete, fmt.Sprint("servers/", ids[2]), nil)
		r.pass(25 * time.Second)
		r.equal("nodes at the first answer", r.nodeNames(), all)
		r.pass(time.Minute)
		r.equal("nodes in the end", r.nodeNames(), "node-1 node-2 node-4 node-5 node-6")
	})
}

// With another project's token, the one Node that is down must not look like the one whose server is gone.
func TestReadyNodesCountAmongTheVanished(t *testing.T) {
	simulate(t, func(r *rig) {
		r.addCloudNodes(3, nil)
		r.start()
		r.setSecret("token", hetznerfake.OtherProjectToken)
		r.changeNode("node-2", notReady)
		r.pass(time.Hour)
		r.equal("nodes", r.nodeNames(), "node-1 node-2 node-3")
	})
}

func TestAStoppedServerIsTainted(t *testing.T) {
	simulate(t, func(r *rig) {
		r.addCloudNodes(1, nil)
		r.start()
		r.changeNode("node-1", notReady)
		r.call(http.MethodPost, "servers/101/actions/poweroff", nil)
		r.pass(time.Minute)
		r.equal("off", r.describe("node-1"), "hcloud://101 "+firstServer+" /shutdown")
		r.call(http.MethodPost, "servers/101/actions/poweron", nil)
		r.pass(time.Minute)
		r.equal("on", r.describe("node-1"), "hcloud://101 "+firstServer)
	})
}

func TestADedicatedServerIsItsNumber(t *testing.T) {
	simulate(t, func(r *rig) {
		r.addServer("namesake-by-number", nil)
		r.addNode("kiln-1", "hetzner://101", nodeIP("198.19.0.11"))
		r.addNode("kiln-2", "")
		r.start()
		servers := hetznerfake.DedicatedServers()
		servers[1].Name = "kiln-spare"
		r.SetDedicated(servers)
		r.changeNode("kiln-1", notReady)
		r.changeNode("kiln-2", notReady)
		r.pass(time.Hour)
		r.equal("nodes", r.nodeNames(), "kiln-1 kiln-2")
		r.warned("kiln-2", `40417 "kiln-spare"`)

		r.SetDedicated(servers[1:])
		r.pass(3 * time.Minute)
		r.equal("nodes after one list", r.nodeNames(), "kiln-1 kiln-2")
		r.pass(4 * time.Minute)
		r.equal("nodes after two", r.nodeNames(), "kiln-2")
	})
}

// Two of eight are gone. One has the number of a dedicated server, and neither says its kind.
func TestOldNodesThatDoNotSayTheirKind(t *testing.T) {
	simulate(t, func(r *rig) {
		for i := range 8 {
			server := r.addServer(fmt.Sprint("n", i), nil)
			r.addNode(server.Name, fmt.Sprint("hetzner://", server.ID), func(node *v1.Node) {
				node.Spec.Taints, node.Status.Addresses = nil, []v1.NodeAddress{{Type: v1.NodeExternalIP, Address: server.PublicNet.IPv4.IP}}
			})
		}
		r.start()
		for i := range 2 {
			r.call(http.MethodDelete, fmt.Sprint("servers/", 101+i), nil)
			r.changeNode(fmt.Sprint("n", i), notReady)
		}
		r.pass(10 * time.Minute)
		r.equal("nodes", r.nodeNames(), "n2 n3 n4 n5 n6 n7")
	})
}

func toRobot(request hetznerfake.Request) bool { return request.Service == "robot" }

func TestRobotsLimitHoldsThroughRestarts(t *testing.T) {
	simulate(t, func(r *rig) {
		for i := range 5 {
			r.addNode(fmt.Sprint("unknown-", i), fmt.Sprint("hrobot://", 7+i))
		}
		for began := time.Now(); time.Since(began) < time.Hour; {
			r.start()
		}
		if made := len(r.takeRequests(toRobot)); made < 100 || made > 151 {
			t.Errorf("Robot got %d requests in an hour", made)
		}
	})
}

func TestAFailedLoginNeverBlocksTheAddress(t *testing.T) {
	simulate(t, func(r *rig) {
		r.setSecret("robot_password", "mistyped")
		r.addNode("kiln-1", "")
		r.start()
		r.pass(time.Hour)
		r.equal("logins of one process", len(r.takeRequests(toRobot)), 1)
		r.warned("kiln-1", "Robot refused the login")
		for began := time.Now(); time.Since(began) < 20*time.Minute; {
			r.start()
		}
		r.equal("requests that Robot has blocked", r.takeRequests(func(request hetznerfake.Request) bool { return request.Status == 0 }), "[]")
		r.setSecret("robot_password", hetznerfake.RobotPassword)
		r.pass(7 * time.Minute)
		r.equal("the node", r.describe("kiln-1"), "hrobot://101 "+kiln1)
	})
}

func TestSlipwaysNodesStartWithoutTheCloud(t *testing.T) {
	simulate(t, func(r *rig) {
		r.addServer("small", nil)
		r.setSecret("robot_user", "", "robot_password", "")
		r.Set(hetznerfake.Options{Faults: hetznerfake.Faults{ServerError: 1}})
		r.addNode("small", "hcloud://101", nodeIP("198.18.1.1"))
		r.addNode("big", "hrobot://101", nodeIP("10.0.1.7"), notReady, func(node *v1.Node) { node.Labels["slipway/public-address"] = "198.19.0.11" })
		r.start("--managed")
		r.pass(2 * time.Minute)
		r.equal("the Cloud server", r.describe("small"), "hcloud://101 InternalIP=198.18.1.1")
		r.Set(hetznerfake.Options{})
		r.pass(time.Hour)
		r.equal("the Cloud server later", r.describe("small"), "hcloud://101 ExternalIP=198.18.1.1 InternalIP=198.18.1.1")
		r.equal("the dedicated server", r.describe("big"), "hrobot://101 InternalIP=10.0.1.7 ExternalIP=198.19.0.11")
	})
}

func TestRoutes(t *testing.T) {
	simulate(t, func(r *rig) {
		ids := r.addCloudNodes(3, document{"networks": r.addNetwork()})
		for i := range ids {
			r.changeNode(fmt.Sprint("node-", i+1), func(node *v1.Node) {
				node.Spec.PodCIDR = fmt.Sprintf("10.244.%d.0/24", i)
				node.Spec.PodCIDRs = []string{node.Spec.PodCIDR}
			})
		}
		r.call(http.MethodPost, "networks/101/actions/add_route", document{"destination": "10.9.0.0/16", "gateway": "10.0.0.99"})
		routes := func() map[string]string {
			found := map[string]string{}
			for _, route := range decode[schema.NetworkGetResponse](r.call(http.MethodGet, "networks/101", nil)).Network.Routes {
				found[route.Destination] = route.Gateway
			}
			return found
		}
		r.start("--cluster-cidr=10.244.0.0/16")
		r.pass(time.Minute)
		r.equal("routes", routes(), "map[10.244.0.0/24:10.0.0.2 10.244.1.0/24:10.0.0.3 10.244.2.0/24:10.0.0.4 10.9.0.0/16:10.0.0.99]")
		r.Reset()
		r.pass(time.Hour)
		if made := r.takeRequests(func(hetznerfake.Request) bool { return true }); len(made) > 100 {
			t.Errorf("a quiet hour took %d requests", len(made))
		}
		r.changeNode("node-2", notReady)
		r.call(http.MethodDelete, fmt.Sprint("servers/", ids[1]), nil)
		r.pass(2 * time.Minute)
		r.equal("routes without a server", routes(), "map[10.244.0.0/24:10.0.0.2 10.244.2.0/24:10.0.0.4 10.9.0.0/16:10.0.0.99]")
	})
}
