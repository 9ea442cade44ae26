// Package openstackfake stands in for the parts of Keystone, Nova, Neutron and Octavia that the cloud controller calls.
// It is for what the lab's real OpenStack cannot do: a thousand servers, and Octavia's OVN provider, whose limits it takes
// from that provider's documentation. Every change is complete at once.
package openstackfake

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// Thing is a resource, with the fields that its API shows.
type Thing = map[string]any

// What a new fake has.
const (
	Project  = "project"
	Network  = "network"
	Subnet   = "subnet"
	External = "external"
)

// Fake is an http.Handler. Any credential signs in.
type Fake struct {
	mu     sync.Mutex
	things map[string][]Thing
	made   int
	// members are kept apart, and small, since there are very many.
	members  map[string][]member
	requests []string
}

// New returns a cloud with a private and an external network.
func New() *Fake {
	f := &Fake{things: map[string][]Thing{}, members: map[string][]member{}}
	f.add("flavors", Thing{"id": "flavor", "name": "m1.small"})
	f.add("networks", Thing{"id": Network})
	f.add("networks", Thing{"id": External, "router:external": true})
	f.add("subnets", Thing{"id": Subnet, "network_id": Network, "cidr": "10.0.0.0/16"})
	return f
}

// AddServer returns the new server's ID and address.
func (f *Fake) AddServer(name string) (id, address string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	address = f.address("10.0")
	id = f.add("servers", Thing{
		"name": name, "status": "ACTIVE", "flavor": Thing{"id": "flavor"}, "OS-EXT-AZ:availability_zone": "nova",
		"addresses": Thing{"private": []Thing{{"addr": address, "OS-EXT-IPS:type": "fixed"}}},
	})["id"].(string)
	f.add("ports", Thing{"device_id": id, "network_id": Network, "security_groups": []any{}, "fixed_ips": []Thing{{"ip_address": address, "subnet_id": Subnet}}})
	return id, address
}

func (f *Fake) address(prefix string) string {
	f.made++
	return fmt.Sprintf("%s.%d.%d", prefix, f.made/250%250, 1+f.made%250)
}

func (f *Fake) newID() string {
	f.made++
	return fmt.Sprintf("00000000-0000-4000-8000-%012d", f.made)
}

func (f *Fake) add(collection string, t Thing) Thing {
	if t["project_id"] = Project; t["id"] == nil {
		t["id"] = f.newID()
	}
	f.things[collection] = append(f.things[collection], t)
	return t
}

// All returns a copy of a collection, by the last part of its path.
func (f *Fake) All(collection string) (all []Thing) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, t := range f.things[collection] {
		all = append(all, maps.Clone(t))
	}
	return all
}

// TakeRequests returns those since its last call, each as method and path.
func (f *Fake) TakeRequests() (requests []string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	requests, f.requests = f.requests, nil
	return requests
}

func (f *Fake) find(collection string, id any) Thing {
	if i := slices.IndexFunc(f.things[collection], func(t Thing) bool { return t["id"] == id }); i >= 0 {
		return f.things[collection][i]
	}
	return nil
}

func (f *Fake) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var body map[string]json.RawMessage
	_ = json.NewDecoder(r.Body).Decode(&body) // A read has none.
	f.mu.Lock()
	f.requests = append(f.requests, r.Method+" "+r.URL.Path)
	status, reply := f.answer(w.Header(), r, body)
	content, _ := json.Marshal(reply)
	f.mu.Unlock()
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write(content)
}

func refusal(status int, format string, args ...any) (int, any) {
	return status, Thing{"faultstring": fmt.Sprintf(format, args...), "faultcode": "Client"}
}

// answer takes paths such as /SERVICE/VERSION/COLLECTION/ID.
func (f *Fake) answer(header http.Header, r *http.Request, body map[string]json.RawMessage) (int, any) {
	parts := append(strings.Split(strings.NewReplacer("/lbaas", "", "/detail", "").Replace(r.URL.Path), "/"), "", "", "", "", "")
	collection, id := parts[3], parts[4]
	one := strings.ReplaceAll(strings.TrimSuffix(collection, "s"), "-", "_")
	var given Thing
	_ = json.Unmarshal(body[one], &given)
	thing := f.find(collection, id)
	switch {
	case collection == "auth":
		header.Set("X-Subject-Token", "token")
		return http.StatusCreated, token("http://" + r.Host)
	case id == "" && r.Method == http.MethodGet:
		return http.StatusOK, page(r, one+"s", f.matching(collection, r), func(t Thing) string { return t["id"].(string) }, f.show(collection))
	case id == "":
		return f.create(collection, one, given)
	case thing == nil:
		return refusal(http.StatusNotFound, "%s %s could not be found.", one, id)
	case parts[5] == "members":
		return f.answerMembers(r, id, body)
	case r.Method == http.MethodDelete:
		f.remove(collection, thing)
		return http.StatusNoContent, nil
	}
	maps.Copy(thing, given)
	return http.StatusOK, Thing{one: f.show(collection)(thing)}
}

func token(base string) Thing {
	var catalog []Thing
	for _, service := range []string{"compute", "network", "load-balancer"} {
		catalog = append(catalog, Thing{"type": service, "endpoints": []Thing{{"interface": "public", "region_id": "one", "url": base + "/" + service}}})
	}
	return Thing{"token": Thing{"issued_at": time.Now(), "expires_at": time.Now().Add(time.Hour), "project": Thing{"id": Project}, "catalog": catalog}}
}

func (f *Fake) matching(collection string, r *http.Request) []Thing {
	query := r.URL.Query()
	query.Del("limit")
	query.Del("marker")
	return slices.DeleteFunc(slices.Clone(f.things[collection]), func(t Thing) bool {
		for key := range query {
			list, _ := t[key].([]any)
			if value := fmt.Sprint(t[strings.Replace(key, "load_balancer", "loadbalancer", 1)]); !slices.Contains(query[key], value) && !slices.Contains(list, any(query.Get(key))) {
				return true
			}
		}
		return false
	})
}

// page holds 1,000 at most, as Nova's and Octavia's do.
func page[T any](r *http.Request, key string, items []T, idOf func(T) string, show func(T) any) Thing {
	query := r.URL.Query()
	limit, _ := strconv.Atoi(query.Get("limit"))
	limit = min(cmp.Or(limit, 1000), 1000)
	items = items[1+slices.IndexFunc(items, func(item T) bool { return idOf(item) == query.Get("marker") }):]
	reply, shown := Thing{}, []any{}
	for _, item := range items[:min(limit, len(items))] {
		shown = append(shown, show(item))
	}
	if reply[key] = shown; len(items) >= limit {
		query.Set("marker", idOf(items[limit-1]))
		reply[key+"_links"] = []Thing{{"rel": "next", "href": "http://" + r.Host + r.URL.Path + "?" + query.Encode()}}
	}
	return reply
}
