package hetzner

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/slipway/slipway/internal/cloud"
	"github.com/slipway/slipway/internal/spec"
	"github.com/slipway/slipway/test/lab/hetznerfake"
)

func TestTwoClustersOfOneNameShareAProject(t *testing.T) {
	p := newProject(t)
	p.addServer("cp-1", document{})
	empty := joined(p.Inventory())
	first := p.newCluster()
	first.update()
	alone := joined(p.Inventory())

	second := p.newCluster()
	survey := second.update()
	equal(t, "servers", len(p.things("server")), 11)
	cp := serverOf(survey, "cp-2")
	equal(t, "what is known of cp-2", fmt.Sprint(cp.ProviderID, " ", cp.Region, " ", cp.Zone, " ", cp.Size, " ", cp.Address, " ", cp.EtcdVolume.Devices),
		fmt.Sprintf("hcloud://%s hel1 hel1-dc2 cx23 10.0.127.253 [/dev/disk/by-id/scsi-0HC_Volume_%s]", cp.ID, cp.EtcdVolume.ID))
	equal(t, "the endpoint", survey.Endpoint, survey.API[0]+":443")

	p.Reset()
	second.update()
	equal(t, "writes of a second update", len(p.requests(hetznerfake.Request.IsWrite)), 0)
	second.destroy()
	equal(t, "the project without the second", joined(p.Inventory()), alone)
	first.destroy()
	equal(t, "the project without both", joined(p.Inventory()), empty)
}

func TestSettingsReachTheProject(t *testing.T) {
	p := newProject(t)
	p.do(http.MethodPost, sshKeys, document{"name": "mine", "public_key": p.newCluster().LoginKey})
	c := p.newCluster("#cluster", "sshKeyName: mine\n  nodePortAccess: [198.51.100.0/24]\n  cloudLabels: {team: a}\n  cloudConfig: {hetzner: {loadBalancerType: lb21, openPorts: [443, 53/udp]}}",
		"minSize: 2", "minSize: 12, machineType: cax21, image: debian-12, cloudLabels: {tier: web}")
	equal(t, "the workers' processor", serverOf(c.update(), "nodes-1").Arch, "arm64")
	contains(t, p.things("server nodes-12")[0], `"architecture":"arm"`, `"name":"debian-12"`, `"team":"a"`, `"tier":"web"`, `"name":"nodes-2-`)
	equal(t, "placement groups", len(p.things("placement_group")), 3)
	contains(t, p.things("load_balancer")[0], `"name":"lb21"`, `"use_private_ip":true`, `"path":"/readyz"`)
	contains(t, p.things("firewall servers")[0], `"port":"22","protocol":"tcp","source_ips":["192.0.2.0/24"]`, `"port":"30000-32767","protocol":"udp","source_ips":["198.51.100.0/24"]`,
		`"port":"53","protocol":"udp","source_ips":["0.0.0.0/0","::/0"]`)
	for _, r := range p.requests(func(r hetznerfake.Request) bool { return r.IsWrite() && r.Path == "/servers" }) {
		contains(t, r.Body, `"mine"`, `"login-`)
		if strings.Contains(r.Body, c.token) {
			t.Error("the token is in a server's user data")
		}
	}
}

func TestEachEditChangesJustThat(t *testing.T) {
	p := newProject(t)
	c := p.newCluster()
	worker := serverOf(c.update(), "nodes-1")
	labels := bodyOfServer(p, worker.ID)
	labels["by-hand"] = "yes"
	p.do(http.MethodPut, "servers/"+worker.ID, document{"labels": labels})
	for _, step := range []struct {
		pairs   []string
		changes []string
	}{
		{[]string{"192.0.2.0/24", "192.0.2.0/25"}, []string{"update firewall servers"}},
		{[]string{"#cluster", "cloudConfig: {hetzner: {loadBalancerType: lb31}}"}, []string{"update load balancer api"}},
		{[]string{"type: Public", "type: Internal"}, []string{"update load balancer api"}},
		{[]string{"api: {loadBalancer: {type: Public}}", ""}, []string{"delete load balancer api"}},
		{[]string{"#cluster", "cloudConfig: {hetzner: {vSwitch: {id: 4321}}}"}, []string{"update network private"}},
		{[]string{"minSize: 2", "minSize: 2, cloudLabels: {a: b}"}, []string{"update server nodes-1", "update server nodes-2"}},
	} {
		c.edit(step.pairs...).wantChanges(step.changes...)
		c.update()
		c.edit().update()
	}
	if labels := bodyOfServer(p, worker.ID); labels["by-hand"] != "yes" || labels["a"] != "" {
		t.Errorf("the worker's labels are %v", labels)
	}
	c.edit("#cluster", "etcdClusters: [{name: main, etcdMembers: [{instanceGroup: cp, volumeSize: 30}]}]").wantChanges("update etcd volume cp-1", "update etcd volume cp-2", "update etcd volume cp-3")
	c.update()
	contains(t, joined(c.edit().survey().Warnings), "keeps its 30 GB")

	c.edit("10.0.0.0/16", "10.1.0.0/16").wantRefusal("cannot change its range")
	c.edit(withoutNetwork...).wantRefusal("cannot move into a private network, out of one")
	c.edit("zone: hel1", "zone: nbg1").wantRefusal("etcd volume cp-2 is in hel1, and cannot move to nbg1")
}

func bodyOfServer(p *project, id string) map[string]string {
	var reply struct{ Server header }
	must(0, p.user.Read(p.t.Context(), "servers/"+id, &reply))
	return reply.Server.Labels
}

func TestAPlaceKeepsItsAddressesAndData(t *testing.T) {
	p := newProject(t)
	c := p.newCluster()
	before := c.update()
	c.edit("minSize: 3", "minSize: 3, machineType: cx33", "minSize: 2", "minSize: 3").update()
	equal(t, "why cp-1 is outdated", fmt.Sprint(serverOf(c.survey(), "cp-1").Outdated), `[machineType from "cx23" to "cx33"]`)
	for _, name := range []string{"cp-1", "cp-2", "cp-3"} {
		c.retire(name)
	}
	after := c.update()
	for _, name := range []string{"cp-1", "cp-2", "cp-3"} {
		was, is := serverOf(before, name), serverOf(after, name)
		if is.ID == was.ID || is.Size != "cx33" || is.Address != was.Address || is.PublicAddress != was.PublicAddress || is.EtcdVolume.ID != was.EtcdVolume.ID {
			t.Errorf("%s went from %+v to %+v", name, was, is)
		}
	}

	// What a server without a place stands on stays until it has gone.
	c.edit("minSize: 3", "minSize: 2", "minSize: 2", "minSize: 0").wantChanges()
	for _, name := range []string{"cp-3", "nodes-1", "nodes-2", "nodes-3"} {
		equal(t, name+" is surplus", serverOf(c.survey(), name).Surplus, true)
		c.retire(name)
	}
	c.wantChanges("delete etcd volume cp-3", "delete primary IP cp-3", "delete placement group nodes-1")

	c.retire("cp-1")
	c.retire("cp-2")
	c.edit("name: cp}", "name: other}").wantRefusal("no place for the etcd volume of cp-1")
}

func TestWhatWasUndoneByHandIsMended(t *testing.T) {
	p := newProject(t)
	c := p.newCluster()
	built := c.update()
	cp, worker := serverOf(built, "cp-1"), serverOf(built, "nodes-1")
	p.do(http.MethodPost, "volumes/"+cp.EtcdVolume.ID+"/actions/detach", nil)
	p.do(http.MethodPost, "servers/"+cp.ID+"/actions/detach_from_network", document{"network": 101})
	p.do(http.MethodPost, "load_balancers/101/actions/delete_service", document{"listen_port": 443})
	for _, id := range []string{"101", "102"} {
		p.do(http.MethodPost, "firewalls/"+id+"/actions/set_rules", document{"rules": []document{{"direction": "in", "protocol": "tcp", "port": "any", "source_ips": []string{"0.0.0.0/0"}}}})
	}
	c.wantChanges("update server cp-1", "update load balancer api", "update firewall servers", "update firewall control-plane")
	equal(t, "the address of cp-1", serverOf(c.update(), "cp-1").Address, cp.Address)

	// Someone stopped it, so it stays off.
	p.do(http.MethodPost, "servers/"+worker.ID+"/actions/poweroff", nil)
	c.wantChanges()
	equal(t, "the worker's state", serverOf(c.survey(), "nodes-1").State, cloud.Stopped)
}

func TestWithoutANetworkTheFirewallAdmitsTheNodes(t *testing.T) {
	p := newProject(t)
	c := p.newCluster(append(withoutNetwork, "zone: hel1", "zone: ash", "minSize: 3", "minSize: 3, machineType: cpx11")...)
	survey := c.update()
	for _, s := range survey.Servers {
		equal(t, "the address of "+s.Name, s.Address, s.PublicAddress)
		contains(t, p.things("firewall peers-1")[0], `"`+s.Address.String()+`/32"`)
	}
	contains(t, p.things("firewall control-plane")[0], survey.API[0]+"/32")
	contains(t, p.things("firewall servers")[0], `"port":"8473"`)

	// A server without a place is admitted until it has gone, and its address no longer.
	gone := serverOf(survey, "nodes-2").Address.String() + "/32"
	c.edit(append(withoutNetwork, "zone: hel1", "zone: ash", "minSize: 2", "minSize: 1")...).wantChanges()
	c.retire("nodes-2")
	if c.update(); strings.Contains(p.things("firewall peers-1")[0], gone) {
		t.Errorf("%s is still admitted", gone)
	}
}

func TestAnExistingNetworkIsOnlyUsed(t *testing.T) {
	p := newProject(t)
	network := p.do(http.MethodPost, networks, document{"name": "mine", "ip_range": "10.9.0.0/16"})
	c := p.newCluster("networkCIDR: 10.0.0.0/16", "networkID: mine", "minSize: 2", "minSize: 2, associatePublicIp: false")
	c.wantRefusal("network mine has no subnet in eu-central")
	p.do(http.MethodPost, fmt.Sprint("networks/", network, "/actions/add_subnet"), document{"type": "cloud", "ip_range": "10.9.1.0/24", "network_zone": "eu-central"})
	neighbour := p.addServer("neighbour", document{})
	p.do(http.MethodPost, fmt.Sprint("servers/", neighbour, "/actions/attach_to_network"), document{"network": network, "ip": "10.9.1.254"})
	before := joined(p.Inventory())

	c.wantRefusal("its servers have no public address, and Hetzner gives them no way out")
	c.Mirror = true
	survey := c.update()
	equal(t, "a private worker has a public address", serverOf(survey, "nodes-1").PublicAddress.IsValid(), false)
	contains(t, fmt.Sprint(c.destroy().Kept), "mine")
	equal(t, "the project afterwards", joined(p.Inventory()), before)
}

func TestDeletionKeepsWhatOthersNeed(t *testing.T) {
	p := newProject(t)
	c := p.newCluster()
	worker := serverOf(c.update(), "nodes-1")
	guest := p.addServer("guest", document{"networks": []int{101}})
	volume := p.do(http.MethodPost, volumes, document{"name": "ledger", "size": 10, "location": "fsn1"})
	p.do(http.MethodPost, volumes, document{"name": "pvc-idle", "size": 10, "location": "fsn1", "labels": document{spec.HetznerVolumeLabel: c.ClusterID}})
	p.do(http.MethodPost, fmt.Sprint("volumes/", volume, "/actions/attach"), document{"server": numberOf(worker.ID)})
	p.do(http.MethodPost, "servers/"+worker.ID+"/actions/change_protection", document{"delete": true, "rebuild": true})

	contains(t, fmt.Sprint(c.provider().Retire(t.Context(), c.Request, worker, nil)), "protected against deletion")
	_, err := c.provider().Destroy(t.Context(), c.Request, nil)
	contains(t, fmt.Sprint(err), "server nodes-1", "protected against deletion")
	p.do(http.MethodPost, "servers/"+worker.ID+"/actions/change_protection", document{"delete": false, "rebuild": false})

	contains(t, fmt.Sprint(c.destroy().Kept), fmt.Sprint("server ", guest, ", which is not the cluster's"), "a workload's data", "pvc-idle")
	var left []string
	for _, line := range p.Inventory() {
		left = append(left, strings.Fields(line)[0])
	}
	equal(t, "what is left", fmt.Sprint(left), "[primary_ip volume volume network server]")
	contains(t, p.things("server")[0], `"network":101`)
}

func TestAServerThatIsBeingDeletedKeepsNothing(t *testing.T) {
	p := newProject(t)
	c := p.newCluster()
	cp := serverOf(c.update(), "cp-1")
	p.set(hetznerfake.Options{ActionTime: time.Hour})
	must(0, p.user.Do(t.Context(), http.MethodDelete, "servers/"+cp.ID, nil, nil))
	equal(t, "what is kept", fmt.Sprint(must(c.provider().Remains(t.Context(), c.Request)).Kept), "[]")
}

func TestTheLastPageCounts(t *testing.T) {
	p := newProject(t)
	p.set(hetznerfake.Options{PageSize: 2})
	c := p.newCluster("minSize: 2", "minSize: 2, machineType: "+hetznerfake.LastServerType)
	equal(t, "the workers' type", serverOf(c.update(), "nodes-2").Size, hetznerfake.LastServerType)

	// A page that cannot be read does not make its servers absent.
	p.Reset()
	p.set(hetznerfake.Options{PageSize: 2, Hook: func(r hetznerfake.Request) hetznerfake.Fault {
		if strings.HasPrefix(r.Path, "/servers?") && strings.Contains(r.Path, "&page=3") {
			return hetznerfake.Fault{Status: http.StatusForbidden, Code: "forbidden"}
		}
		return hetznerfake.Fault{}
	}})
	c.wantRefusal("cannot list each server")
	equal(t, "writes", len(p.requests(hetznerfake.Request.IsWrite)), 0)
}

func TestPlacementGroupsEndAtTheProjectsLimit(t *testing.T) {
	p := newProject(t)
	for i := range 48 {
		p.do(http.MethodPost, placements, document{"name": fmt.Sprint("theirs-", i), "type": "spread"})
	}
	c := p.newCluster("minSize: 2", "minSize: 11")
	contains(t, joined(c.survey().Warnings), "some servers of nodes get none")
	c.update()
	equal(t, "the control plane's placement groups", len(p.things("placement_group core-1")), 1)
	equal(t, "servers without one", len(slices.DeleteFunc(p.things("server"), func(line string) bool { return !strings.Contains(line, `"placement_group":null`) })), 1)
}

func TestPrice(t *testing.T) {
	c := newProject(t).newCluster("minSize: 2", "minSize: 2, machineType: cx33")
	c.Priced = true
	// In the fake, cx23 costs 3, cx33 and lb11 6, an address 0.5 and a gigabyte 0.05, before 19% of VAT.
	price := c.survey().Price
	equal(t, "the price", fmt.Sprint(price.Net, price.Gross, " ", price.Currency), "32.5 38.675 EUR")
	c.update()
	equal(t, "the price of no change", c.survey().Price, nil)
	equal(t, "the price of one more", fmt.Sprint(c.edit("minSize: 2", "minSize: 3").survey().Price.Items), "[{server cx23 in fsn1 1 3} {IPv4 address in fsn1 1 0.5}]")
}

func TestWhatTheProjectCannotHaveIsRefusedBeforeAnyWrite(t *testing.T) {
	p := newProject(t)
	p.set(hetznerfake.Options{SoldOut: []string{"cx53"}, ShowsSoldOut: true})
	group := func(more string) []string { return []string{"minSize: 2", "minSize: 2, " + more} }
	for want, pairs := range map[string][]string{
		`no server type "cx99"; in fsn1 it has cx23, cx33`:    group("machineType: cx99"),
		"cx53 is sold out in fsn1":                            group("machineType: cx53"),
		`no image "debian-9" for x86`:                         group("image: debian-9"),
		`no image "77"`:                                       group("image: 77"),
		"image 9001 is for x86, and the server type cax11 is": group("machineType: cax11, image: " + hetznerfake.InertImage),
		"needs a disk of 500 GB":                              group("image: " + hetznerfake.HugeImage),
		"Hetzner takes 32":                                    group("additionalUserData: [{name: a, type: text/x-shellscript, content: " + strings.Repeat("x", 33000) + "}]"),
		`no location "fsn9"; choose among fsn1`:               {"hel1", "fsn9"},
		"ash is in us-east while fsn1 is in eu-central":       {"hel1", "ash"},
		"cx23 is not offered in ash":                          append([]string{"hel1", "ash"}, withoutNetwork...),
		`no SSH key "mine"`:                                   {"#cluster", "sshKeyName: mine"},
		`no type "lb99"`:                                      {"#cluster", "cloudConfig: {hetzner: {loadBalancerType: lb99}}"},
		`0 networks of the project have the name or ID "x"`:   {"networkCIDR: 10.0.0.0/16", "networkID: x"},
	} {
		p.newCluster(pairs...).wantRefusal(want)
	}
	equal(t, "writes", len(p.requests(hetznerfake.Request.IsWrite)), 0)
}
