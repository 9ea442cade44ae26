package hetznerfake

import (
	"cmp"
	"net/http"
)

// certificate holds no key, and a managed one is never issued.
type certificate struct {
	Common
	Type    string
	Domains []string `json:"domain_names"`
}

func (k *certificate) users(p *project) []object {
	users := []object{}
	for _, b := range all[*balancer](p, "load_balancers") {
		if b.uses(k.ID) {
			users = append(users, object{"id": b.ID, "type": "load_balancer"})
		}
	}
	return users
}

func (k *certificate) render(p *project) object {
	return object{
		"type": cmp.Or(k.Type, "uploaded"), "domain_names": listOf(k.Domains), "used_by": k.users(p),
		"certificate": nil, "fingerprint": nil, "not_valid_before": nil, "not_valid_after": nil,
	}
}

func (k *certificate) remove(p *project) object {
	require(len(k.users(p)) == 0, "resource_in_use", "certificate %d is in use", k.ID)
	return nil
}

var certificateRoutes = map[string]handler{
	"POST /certificates": func(c *call) (int, object) {
		k := &certificate{}
		c.decode(k)
		require(k.Type != "managed" || len(k.Domains) > 0, invalid, "a managed certificate needs domain_names")
		c.store("certificates", k)
		return http.StatusCreated, object{"certificate": c.show(k)}
	},
}
