package hetznerfake

import (
	"net/http"
	"net/netip"
	"slices"

	"golang.org/x/crypto/ssh"
)

type sshKey struct {
	Common
	PublicKey   string `json:"public_key"`
	fingerprint string
}

func (k *sshKey) render(*project) object {
	return object{"public_key": k.PublicKey, "fingerprint": k.fingerprint}
}
func (k *sshKey) remove(*project) object { return nil }

type placementGroup struct{ Common }

func (g *placementGroup) servers(p *project) []int64 {
	return p.serversWhere(func(s *server) bool { return s.group == g })
}

func (g *placementGroup) render(p *project) object {
	return object{"type": "spread", "servers": g.servers(p)}
}

func (g *placementGroup) remove(p *project) object {
	require(len(g.servers(p)) == 0, "resource_in_use", "placement group %d is not empty", g.ID)
	return nil
}

// PublicRange holds the addresses of Cloud servers and load balancers, from its second /24 on.
var PublicRange = netip.MustParsePrefix("198.18.0.0/16")

// publicAddress gives the lowest that is free, so that one soon serves another server, as at Hetzner.
func (f *Fake) publicAddress() netip.Addr {
	taken := map[netip.Addr]bool{}
	for _, token := range []string{Token, OtherProjectToken} {
		for _, ip := range all[*primaryIP](f.projects[token], "primary_ips") {
			taken[ip.address] = true
		}
		for _, b := range all[*balancer](f.projects[token], "load_balancers") {
			taken[b.address] = true
		}
	}
	address := netip.MustParseAddr("198.18.1.1")
	for taken[address] {
		address = address.Next()
	}
	return address
}

type primaryIP struct {
	Common
	AutoDelete bool `json:"auto_delete"`
	location   location
	address    netip.Addr
	holder     int64
}

func (ip *primaryIP) render(*project) object {
	return object{
		"ip": ip.address, "type": "ipv4", "location": ip.location.render(), "auto_delete": ip.AutoDelete, "blocked": false, "dns_ptr": []object{},
		"assignee_id": orNull(ip.holder), "assignee_type": "server",
	}
}

func (ip *primaryIP) remove(*project) object {
	require(ip.holder == 0, "must_be_unassigned", "primary IP %d is assigned", ip.ID)
	return nil
}

var simpleRoutes = map[string]handler{
	"POST /ssh_keys": func(c *call) (int, object) {
		k := &sshKey{}
		c.decode(k)
		parsed, _, _, _, err := ssh.ParseAuthorizedKey([]byte(k.PublicKey))
		require(err == nil, invalid, "public_key is not valid")
		k.fingerprint = ssh.FingerprintLegacyMD5(parsed)
		if slices.ContainsFunc(all[*sshKey](c.project, "ssh_keys"), func(other *sshKey) bool { return other.fingerprint == k.fingerprint }) {
			panic(refuse(http.StatusConflict, "uniqueness_error", "SSH key with the same fingerprint already exists"))
		}
		c.store("ssh_keys", k)
		return http.StatusCreated, object{"ssh_key": c.show(k)}
	},
	"POST /placement_groups": func(c *call) (int, object) {
		g := &placementGroup{}
		c.decode(g)
		withinLimit(len(c.tables["placement_groups"]) < 50, "placement group")
		c.store("placement_groups", g)
		return http.StatusCreated, object{"placement_group": c.show(g), "action": nil}
	},
	"POST /primary_ips": func(c *call) (int, object) {
		var wanted struct{ Type, Location string }
		ip := &primaryIP{address: c.publicAddress()}
		c.decode(&wanted)
		c.decode(ip)
		require(wanted.Type == "ipv4", invalid, "the fake has IPv4 only")
		ip.location = locationOf(wanted.Location)
		c.store("primary_ips", ip)
		return http.StatusCreated, object{"primary_ip": c.show(ip)}
	},
}

func withinLimit(condition bool, what string) {
	if !condition {
		panic(refuse(http.StatusForbidden, "resource_limit_exceeded", "%s limit reached", what))
	}
}
