package hetznerfake

import (
	"cmp"
	"fmt"
	"net/http"
	"net/netip"
	"regexp"
	"slices"
)

type server struct {
	Common
	attachments
	kindOf   product
	image    image
	location location
	status   string
	userData string
	keys     []string
	group    *placementGroup
	// ip is nil without a public address.
	ip *primaryIP
	// started says that it has been on.
	started bool
}

func (p *project) serversWhere(test func(*server) bool) []int64 {
	ids := []int64{}
	for id, r := range p.tables["servers"] {
		if test(r.(*server)) {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids
}

func (s *server) volumes(p *project) []*volume {
	return slices.DeleteFunc(all[*volume](p, "volumes"), func(v *volume) bool { return v.holder != s.ID })
}

// render leaves out datacenter, as the real API does.
func (s *server) render(p *project) object {
	public := object{"ipv4": nil, "ipv6": nil, "floating_ips": []int64{}, "firewalls": each(p.firewallsOf(s), func(f *firewall) object { return object{"id": f.ID, "status": "applied"} })}
	if s.ip != nil {
		public["ipv4"] = object{"id": s.ip.ID, "ip": s.ip.address, "blocked": false, "dns_ptr": ""}
	}
	volumes := []int64{}
	for _, v := range s.volumes(p) {
		volumes = append(volumes, v.ID)
	}
	shown := object{
		"status": s.status, "server_type": p.renderServerType(s.kindOf), "image": s.image.render(), "location": s.location.render(), "locked": s.busy > 0,
		"public_net": public, "private_net": s.attachments.render(&s.Common), "volumes": volumes, "placement_group": nil, "load_balancers": []int64{}, "primary_disk_size": serverDisk,
		"backup_window": nil, "iso": nil, "rescue_enabled": false, "included_traffic": nil, "ingoing_traffic": nil, "outgoing_traffic": nil,
	}
	if s.group != nil {
		shown["placement_group"] = p.show(s.group)
	}
	return shown
}

// remove hides the server at once. What it had is free only when the action has ended.
func (s *server) remove(p *project) object {
	p.doomed = ""
	return object{"action": p.start("delete_server", s, 1, func() { s.release(p) }).render()}
}

func (s *server) release(p *project) {
	s.leaveAll(p, &s.Common)
	for _, b := range all[*balancer](p, "load_balancers") {
		b.targets = slices.DeleteFunc(b.targets, func(t target) bool { return t.Server.ID == s.ID })
	}
	for _, v := range s.volumes(p) {
		v.holder = 0
	}
	if s.ip != nil && s.ip.AutoDelete {
		delete(p.tables["primary_ips"], s.ip.ID)
	} else if s.ip != nil {
		s.ip.holder = 0
	}
}

type serverOrder struct {
	Common
	ServerType string `json:"server_type"`
	Image      string
	Location   string
	UserData   string   `json:"user_data"`
	SSHKeys    []string `json:"ssh_keys"`
	Start      *bool    `json:"start_after_create"`
	Networks   []int64
	Volumes    []int64
	Placement  int64 `json:"placement_group"`
	PublicNet  struct {
		Enable *bool `json:"enable_ipv4"`
		IPv4   int64
	} `json:"public_net"`
}

var hostName = regexp.MustCompile(`^[A-Za-z0-9]([-A-Za-z0-9.]{0,61}[A-Za-z0-9])?$`)

// newServer makes every check of an order, and changes nothing.
func (c *call) newServer(order serverOrder) *server {
	s := &server{Common: order.Common, kindOf: productOf(order.ServerType, serverTypes), location: locationOf(cmp.Or(order.Location, "fsn1")), status: "initializing", userData: order.UserData}
	s.image = pick("image", order.Image, images, func(i image) bool {
		return answersTo(order.Image, i.name, i.id) && i.architecture == s.kindOf.architecture()
	})
	require(hostName.MatchString(s.Name), invalid, "name is not a valid host name")
	require(len(s.userData) <= 32<<10, invalid, "user_data is longer than 32 KiB")
	require(s.image.disk <= serverDisk && s.kindOf.offeredIn(s.location), invalid, "the type suits neither the image nor the location")
	c.check("servers", s.Common)
	for _, word := range order.SSHKeys {
		s.keys = append(s.keys, pick("SSH key", word, all[*sshKey](c.project, "ssh_keys"), func(k *sshKey) bool { return answersTo(word, k.Name, k.ID) }).PublicKey)
	}
	if order.Placement != 0 {
		s.group = find[*placementGroup](c.project, "placement_groups", order.Placement)
		require(len(s.group.servers(c.project)) < 10, "placement_error", "the placement group is full")
	}
	for _, id := range order.Volumes {
		find[*volume](c.project, "volumes", id).mustSuit(s.location)
	}
	if id := order.PublicNet.IPv4; id != 0 {
		s.ip = find[*primaryIP](c.project, "primary_ips", id)
		require(s.ip.holder == 0, "primary_ip_assigned", "primary IP %d is assigned", id)
		require(s.ip.location == s.location, "primary_ip_datacenter_mismatch", "primary IP %d is in another location", id)
	}
	withinLimit(c.options.ServerLimit == 0 || len(c.tables["servers"]) < c.options.ServerLimit, "server")
	if slices.Contains(c.options.SoldOut, s.kindOf.name) {
		panic(refuse(http.StatusPreconditionFailed, "resource_unavailable", "error during placement"))
	}
	return s
}

func createServer(c *call) (int, object) {
	var order serverOrder
	c.decode(&order)
	s, p := c.newServer(order), c.project
	public, start := *cmp.Or(order.PublicNet.Enable, new(true)), *cmp.Or(order.Start, new(true))
	require(public || !start || len(order.Networks) > 0, invalid, "a server without any network cannot be started")
	private := map[*network]netip.Addr{}
	for _, id := range order.Networks {
		n := find[*network](p, "networks", id)
		private[n] = n.allot(netip.Addr{}, s.location)
	}
	p.store("servers", s)
	if public && s.ip == nil {
		s.ip = &primaryIP{Common: Common{Name: fmt.Sprint("primary_ip-", s.ID)}, AutoDelete: true, location: s.location, address: p.publicAddress()}
		p.store("primary_ips", s.ip)
	}
	if s.ip != nil {
		s.ip.holder = s.ID
	}

	creation := p.start("create_server", s, 4, func() { s.status = "off" })
	creation.fail = func() {
		delete(p.tables["servers"], s.ID)
		s.release(p)
	}
	var next []*action
	for n, address := range private {
		next = append(next, s.join(p, s, n, address, 5))
	}
	for _, id := range order.Volumes {
		v := find[*volume](p, "volumes", id)
		next = append(next, p.start("attach_volume", s, 5, func() { v.holder = s.ID }))
	}
	if start {
		creation.succeed = func() { s.status = "starting" }
		starting := p.start("start_server", s, 6, s.turnOn)
		starting.fail, next = func() { s.status = "off" }, append(next, starting)
	}
	for _, a := range next {
		a.parent = creation
	}
	reply := object{"server": p.show(s), "action": creation.render(), "next_actions": renderAll(next), "root_password": nil}
	if len(s.keys) == 0 {
		reply["root_password"] = "test-only"
	}
	return http.StatusCreated, reply
}

func (s *server) turnOn() { s.status, s.started = "running", true }

func stopServer(command string) handler {
	return func(c *call) (int, object) {
		s := subject[*server](c, "servers")
		return c.act(command, s, func() { s.status = "off" })
	}
}

var serverRoutes = map[string]handler{
	"POST /servers":                       createServer,
	"POST /servers/{id}/actions/poweroff": stopServer("stop_server"),
	"POST /servers/{id}/actions/shutdown": stopServer("shutdown_server"),
	"POST /servers/{id}/actions/poweron": func(c *call) (int, object) {
		s := subject[*server](c, "servers")
		s.mustBeIdle()
		require(s.ip != nil || len(s.networks) > 0, invalid, "a server without any network cannot be started")
		return c.act("start_server", s, s.turnOn)
	},
	"POST /servers/{id}/actions/attach_to_network": func(c *call) (int, object) {
		s := subject[*server](c, "servers")
		return s.attach(c, s, s.location)
	},
	"POST /servers/{id}/actions/detach_from_network": func(c *call) (int, object) {
		s := subject[*server](c, "servers")
		return s.detach(c, s)
	},
}
