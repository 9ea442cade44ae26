package openstackfake

import (
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strings"
)

type member struct {
	ID          string `json:"id"`
	Address     string `json:"address"`
	Port        int    `json:"protocol_port"`
	MonitorPort *int   `json:"monitor_port"`
}

// Members returns how many a pool has.
func (f *Fake) Members(poolID string) int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return len(f.members[poolID])
}

// answerMembers replaces the whole set for a PUT. One with the same address and port keeps its ID.
func (f *Fake) answerMembers(r *http.Request, poolID string, body map[string]json.RawMessage) (int, any) {
	if r.Method == http.MethodGet {
		return http.StatusOK, page(r, "members", f.members[poolID], func(m member) string { return m.ID }, func(m member) any { return m })
	}
	var wanted []member
	if r.Method != http.MethodPut || json.Unmarshal(body["members"], &wanted) != nil {
		return refusal(http.StatusNotImplemented, "the fake takes members only as a batch")
	}
	ids := map[member]string{}
	for _, m := range f.members[poolID] {
		ids[member{Address: m.Address, Port: m.Port}] = m.ID
	}
	for i, m := range wanted {
		if wanted[i].ID = ids[member{Address: m.Address, Port: m.Port}]; wanted[i].ID == "" {
			wanted[i].ID = f.newID()
		}
	}
	f.members[poolID] = wanted
	return http.StatusAccepted, nil
}

func (f *Fake) show(collection string) func(Thing) any {
	return func(t Thing) any {
		if collection == "pools" {
			ids := make([]struct {
				ID string `json:"id"`
			}, len(f.members[t["id"].(string)]))
			for i, m := range f.members[t["id"].(string)] {
				ids[i].ID = m.ID
			}
			t = maps.Clone(t)
			t["members"] = ids
		}
		return t
	}
}

// ovnTakes holds, for each field that the OVN provider limits, the values that it takes.
var ovnTakes = map[string]string{
	"protocol": "TCP UDP SCTP", "lb_algorithm": "SOURCE_IP_PORT SOURCE_IP", "type": "TCP UDP-CONNECT",
	"allowed_cidrs": "", "insert_headers": "", "timeout_client_data": "", "default_tls_container_ref": "", "flavor_id": "", "availability_zone": "",
}

func (f *Fake) create(collection, one string, t Thing) (int, any) {
	t["id"] = f.newID()
	listener, pool := f.find("listeners", t["listener_id"]), f.find("pools", t["pool_id"])
	for _, parent := range []Thing{listener, pool} {
		if parent != nil {
			t["loadbalancer_id"] = parent["loadbalancer_id"]
		}
	}
	if t["provider"] == "ovn" || f.find("loadbalancers", t["loadbalancer_id"])["provider"] == "ovn" {
		for field, takes := range ovnTakes {
			if text, _ := t[field].(string); t[field] != nil && !slices.Contains(strings.Fields(takes), text) {
				return refusal(http.StatusNotImplemented, "Provider 'ovn' does not support a requested option: %s", field)
			}
		}
	}
	switch collection {
	case "loadbalancers":
		port := f.add("ports", Thing{"name": "octavia-lb-" + t["id"].(string), "network_id": Network})
		maps.Copy(t, Thing{"provisioning_status": "ACTIVE", "vip_address": f.address("10.0"), "vip_port_id": port["id"], "vip_network_id": Network})
	case "listeners":
		t["loadbalancers"] = []Thing{{"id": t["loadbalancer_id"]}}
	case "pools":
		listener["default_pool_id"] = t["id"]
	case "healthmonitors":
		pool["healthmonitor_id"] = t["id"]
	case "floatingips":
		t["floating_ip_address"] = f.address("198.18")
	}
	return http.StatusCreated, Thing{one: f.add(collection, t)}
}

// remove takes a thing's parts with it, and the references to it.
func (f *Fake) remove(collection string, gone Thing) {
	id := gone["id"]
	delete(f.members, id.(string))
	for name, things := range f.things {
		f.things[name] = slices.DeleteFunc(things, func(t Thing) bool {
			for _, field := range []string{"default_pool_id", "healthmonitor_id", "port_id"} {
				if t[field] == id {
					delete(t, field)
				}
			}
			return name == collection && t["id"] == id || t["loadbalancer_id"] == id || t["security_group_id"] == id || t["id"] == gone["vip_port_id"]
		})
	}
}
