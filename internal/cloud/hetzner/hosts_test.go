package hetzner

import (
	"fmt"
	"net/http"
	"net/netip"
	"strings"
	"testing"

	"github.com/slipway/slipway/internal/cloud"
	"github.com/slipway/slipway/test/lab/hetznerfake"
)

const onVSwitch = "cloudConfig: {hetzner: {vSwitch: {id: 4321}}}"

func describe(h cloud.Host) string {
	s := h.Server
	return strings.Join(strings.Fields(fmt.Sprint(h.SSH.User, "@", h.Address, " node=", h.NodeAddress, " access=", h.AccessAddress, " outside=", s.Outside, " ",
		s.ProviderID, " ", s.Region, " ", s.Zone, " ", s.Size, " ", s.VLAN)), " ")
}

func (p *project) robotRequests() int {
	return len(p.requests(func(r hetznerfake.Request) bool { return r.Service == "robot" }))
}

func TestHowExistingMachinesReachTheOthers(t *testing.T) {
	p := newProject(t)
	const kiln1 = "root@198.19.0.11 node=198.19.0.11 access= outside=true hrobot://101 hel1 hel1-dc2 EX42-NVMe <nil>"
	const kiln2 = " access= outside=false hrobot://40417 fsn1 fsn1-dc10 Server Auction &{4000 "
	for _, c := range []struct{ cluster, host, want string }{
		{"", "robot: 101", kiln1},
		{"", "robot: kiln-1", kiln1},
		{"", "robot: 198.19.0.11", kiln1},
		{"", "address: 203.0.113.9", "@203.0.113.9 node= access=203.0.113.9 outside=true <nil>"},
		{"", "address: alias, nodeAddress: 172.16.0.5, accessAddress: 203.0.113.9", "@alias node=172.16.0.5 access=203.0.113.9 outside=true <nil>"},
		{"", "address: 203.0.113.9, nodeAddress: 10.0.3.3", "@203.0.113.9 node=10.0.3.3 access= outside=false <nil>"},
		{onVSwitch, "robot: kiln-2", "root@198.19.0.12 node=10.0.128.2" + kiln2 + "10.0.128.2/17 10.0.128.1}"},
		{onVSwitch, "robot: kiln-2, nodeAddress: 10.0.200.7, ssh: {user: me}", "me@198.19.0.12 node=10.0.200.7" + kiln2 + "10.0.200.7/17 10.0.128.1}"},
	} {
		equal(t, c.host, describe(p.newCluster("#cluster", c.cluster, "#groups", hostsGroup("{name: h, "+c.host+"}")).survey().Hosts[0]), c.want)
	}
}

func TestExistingMachinesThatCannotJoin(t *testing.T) {
	p := newProject(t)
	p.SetDedicated(append(hetznerfake.DedicatedServers(),
		hetznerfake.Dedicated{Number: 7, Name: "kiln-2", Status: "in process", Address: netip.MustParseAddr("198.19.0.13")},
		hetznerfake.Dedicated{Number: 8, Status: "ready"}))
	for _, c := range []struct{ cluster, host, want string }{
		{"", "robot: 999", `none of the 4 servers in Robot has the number, name or main address "999"`},
		{"", "robot: kiln-2", "servers 40417 and 7 in Robot both answer"},
		{"", "robot: 7", "dedicated server 7 is in process"},
		{"", "robot: 8", "has no IPv4 address"},
		{"", "robot: 101}, {name: i, robot: kiln-1", "hosts h and i are the same dedicated server"},
		{"", "robot: 101, nodeAddress: 10.0.200.7", "without a vSwitch"},
		{"", "address: 192.168.1.5", "give the public one as its accessAddress"},
		{onVSwitch, "robot: 101", "dedicated server 101 is not on vSwitch 4321"},
		{onVSwitch, "robot: 40417, nodeAddress: 10.0.128.1", "10.0.128.1 is not free for a server"},
		{onVSwitch, "robot: 40417, nodeAddress: 10.0.0.9", "10.0.0.9 is not free for a server"},
		{"cloudConfig: {hetzner: {vSwitch: {id: 4000}}}", "robot: 40417", "Robot has no vSwitch 4000"},
	} {
		p.newCluster("#cluster", c.cluster, "#groups", hostsGroup("{name: h, "+c.host+"}")).wantRefusal(c.want)
	}
	p.do(http.MethodPost, networks, document{"name": "mine", "ip_range": "10.9.0.0/16", "subnets": []document{
		{"type": "cloud", "ip_range": "10.9.0.0/24", "network_zone": "eu-central"},
		{"type": "vswitch", "ip_range": "10.9.1.0/24", "network_zone": "eu-central", "vswitch_id": hetznerfake.VSwitchID},
	}})
	shared := []string{"networkCIDR: 10.0.0.0/16", "networkID: mine", "#groups"}
	p.newCluster(append(shared, hostsGroup("{name: h, robot: 40417}"), "#cluster", onVSwitch)...).wantRefusal("give it a free one of 10.9.1.0/24")
	p.newCluster(append(shared, hostsGroup("{name: h, robot: 101}"), "minSize: 2", "minSize: 2, associatePublicIp: false")...).wantRefusal("nodes-1 has none")
	p.SetDedicated(nil)
	p.newCluster("#groups", hostsGroup("{name: h, robot: 101}")).wantRefusal("none of the 0 servers in Robot")
	equal(t, "writes", len(p.requests(hetznerfake.Request.IsWrite)), 1)
}

func TestAMemberIsItsNumber(t *testing.T) {
	p := newProject(t)
	listed := []string{"#groups", hostsGroup("{name: h, robot: kiln-1}")}
	c := p.newCluster(listed...)
	was := describe(c.update().Hosts[0])
	contains(t, p.things("firewall peers-1")[0], "198.19.0.11/32")

	renamed := hetznerfake.DedicatedServers()
	renamed[0].Name, renamed[0].Cancelled, renamed[1].Name = "spare", true, "kiln-1"
	p.SetDedicated(renamed)
	equal(t, "after a renaming", describe(c.survey().Hosts[0]), was)
	contains(t, joined(c.survey().Warnings), "dedicated server 101 is cancelled")
	c.password = ""
	equal(t, "without Robot", describe(c.survey().Hosts[0]), was)
	contains(t, joined(c.survey().Warnings), "HROBOT_USER and HROBOT_PASS are not set")
	c.password = hetznerfake.RobotPassword
	c.edit("#groups", hostsGroup("{name: h, robot: 40417}")).wantRefusal("the spec would make it another machine")

	// The firewall admits it for as long as it takes to drain it.
	c.edit().wantChanges()
	c.Joined = nil
	c.wantChanges("delete firewall peers-1", "update firewall servers")
	c.update()
	for _, r := range p.requests(hetznerfake.Request.IsWrite) {
		equal(t, "the service of a write", r.Service, "cloud")
	}
}

func TestRobotIsAskedOnceAndNeverAfterAFailedLogin(t *testing.T) {
	p := newProject(t)
	c := p.newCluster("#cluster", onVSwitch, "#groups", hostsGroup("{name: h, robot: 40417}"))
	provider := c.provider()
	for range 3 {
		must(provider.Survey(t.Context(), c.Request))
	}
	equal(t, "requests of one command", p.robotRequests(), 2)

	p.Reset()
	c.password = "wrong"
	provider = c.provider()
	for range 3 {
		_, err := provider.Survey(t.Context(), c.Request)
		contains(t, fmt.Sprint(err), "Robot refused the login", "does not try again")
	}
	equal(t, "failed logins of one command", p.robotRequests(), 1)
}
