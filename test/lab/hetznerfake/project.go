package hetznerfake

import (
	"cmp"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// project holds what one set of tokens sees.
type project struct {
	*Fake
	// tables holds each collection's members by their IDs.
	tables map[string]map[int64]resource

	actions map[int64]*action
	running []*action
	// doomed is the Fault.FailAction of the current call.
	doomed string

	left    float64
	counted time.Time
}

var collections = strings.Fields("ssh_keys placement_groups primary_ips volumes networks firewalls servers load_balancers certificates")

func (f *Fake) newProject() *project {
	p := &project{Fake: f, tables: map[string]map[int64]resource{}, actions: map[int64]*action{}, left: allowance, counted: time.Now()}
	for _, name := range collections {
		p.tables[name] = map[int64]resource{}
	}
	return p
}

// resource is a member of a collection.
type resource interface {
	common() *Common
	// render returns what the API shows besides the common fields.
	render(*project) object
	// remove refuses the deletion, or lets go of what the resource has. It returns the reply, if there is one.
	remove(*project) object
}

// Common is what every resource has.
type Common struct {
	ID     int64             `json:"-"`
	Name   string            `json:"name"`
	Labels map[string]string `json:"labels"`

	collection string
	created    time.Time
	protected  bool
	// busy counts the actions that lock it.
	busy int
}

func (m *Common) common() *Common { return m }

func (m *Common) kind() string { return strings.TrimSuffix(m.collection, "s") }

func (m *Common) mustBeIdle() {
	if m.busy > 0 && m.collection == "networks" {
		panic(refuse(http.StatusConflict, "conflict", "the network has changed during the request, please retry"))
	} else if m.busy > 0 {
		panic(refuse(http.StatusLocked, "locked", "%s %d is locked by a running action", m.kind(), m.ID))
	}
}

var (
	labelKey   = regexp.MustCompile(`^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?$`)
	labelValue = regexp.MustCompile(`^([A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?)?$`)
)

// check refuses a name or labels that a member of the collection cannot have.
func (p *project) check(collection string, m Common) {
	require(m.Name != "" && len(m.Name) <= 64, invalid, "name must have 1 to 64 characters")
	for key, value := range m.Labels {
		require(labelKey.MatchString(key) && !strings.HasPrefix(key, "hetzner.cloud/") && labelValue.MatchString(value), invalid, "label %s=%s is not valid", key, value)
	}
	for id, other := range p.tables[collection] {
		if other.common().Name == m.Name && id != m.ID {
			panic(refuse(http.StatusConflict, "uniqueness_error", "name %s is already used", m.Name))
		}
	}
}

// next counts each collection apart, as Hetzner does, so that things of different kinds share IDs.
func (f *Fake) next(collection string) int64 {
	f.numbers[collection]++
	return 100 + f.numbers[collection]
}

func (p *project) store(collection string, r resource) {
	m := r.common()
	p.check(collection, *m)
	m.ID, m.collection, m.created = p.next(collection), collection, time.Now()
	p.tables[collection][m.ID] = r
}

func all[T resource](p *project, collection string) (members []T) {
	for _, id := range slices.Sorted(maps.Keys(p.tables[collection])) {
		members = append(members, p.tables[collection][id].(T))
	}
	return members
}

func find[T resource](p *project, collection string, id int64) T {
	member, found := p.tables[collection][id].(T)
	if !found {
		panic(refuse(http.StatusNotFound, "not_found", "%s with ID %d not found", strings.TrimSuffix(collection, "s"), id))
	}
	return member
}

// subject returns the resource in the call's path.
func subject[T resource](c *call, collection string) T {
	id, _ := strconv.ParseInt(c.PathValue("id"), 10, 64) // Nothing has the ID 0.
	return find[T](c.project, collection, id)
}

func (p *project) show(r resource) object {
	m, shown := r.common(), r.render(p)
	shown["id"], shown["name"], shown["created"], shown["labels"] = m.ID, m.Name, m.created.UTC().Format(time.RFC3339), map[string]string{}
	if m.Labels != nil {
		shown["labels"] = m.Labels
	}
	if !slices.Contains([]string{"ssh_keys", "placement_groups", "firewalls", "certificates"}, m.collection) {
		shown["protection"] = object{"delete": m.protected, "rebuild": m.protected}
	}
	return shown
}

// listOf keeps an empty list from being shown as null.
func listOf[T any](items []T) []T { return append([]T{}, items...) }

func orNull[T comparable](value T) any {
	var zero T
	if value == zero {
		return nil
	}
	return value
}

// selects takes the selectors that Slipway uses: key, !key, key=value and key!=value, with commas between them.
func selects(selector string, labels map[string]string) bool {
	for term := range strings.SplitSeq(selector, ",") {
		require(!strings.ContainsAny(term, "( "), invalid, "the fake takes no selector with in or notin")
		key, value, compares := strings.Cut(strings.Replace(term, "==", "=", 1), "=")
		have, has := labels[strings.Trim(key, "!")]
		if term != "" && (has && (!compares || have == value)) == strings.Contains(key, "!") {
			return false
		}
	}
	return true
}

// page answers with the part of a list that the query asks for.
func page[T any](c *call, key string, items []T, show func(T) object) (int, object) {
	number, _ := strconv.Atoi(c.FormValue("page"))
	size, _ := strconv.Atoi(c.FormValue("per_page"))
	number, size = max(number, 1), min(cmp.Or(size, 25), cmp.Or(c.options.PageSize, 50))
	last, shown := max((len(items)+size-1)/size, 1), []object{}
	for _, item := range items[min((number-1)*size, len(items)):min(number*size, len(items))] {
		shown = append(shown, show(item))
	}
	pagination := object{"page": number, "per_page": size, "previous_page": orNull(number - 1), "next_page": nil, "last_page": last, "total_entries": len(items)}
	if number < last {
		pagination["next_page"] = number + 1
	}
	return http.StatusOK, object{key: shown, "meta": object{"pagination": pagination}}
}

func (f *Fake) routeCollections() {
	for _, name := range collections {
		f.route("GET /"+name, func(c *call) (int, object) {
			return page(c, name, slices.DeleteFunc(all[resource](c.project, name), func(r resource) bool {
				return !selects(c.FormValue("label_selector"), r.common().Labels) || cmp.Or(c.FormValue("name"), r.common().Name) != r.common().Name
			}), c.show)
		})
		f.route("GET /"+name+"/{id}", func(c *call) (int, object) {
			r := subject[resource](c, name)
			return http.StatusOK, object{r.common().kind(): c.show(r)}
		})
		f.route("PUT /"+name+"/{id}", func(c *call) (int, object) { return c.rename(subject[resource](c, name)) })
		f.route("DELETE /"+name+"/{id}", func(c *call) (int, object) { return c.delete(subject[resource](c, name)) })
	}
	for _, name := range []string{"servers", "volumes", "networks", "load_balancers", "primary_ips"} {
		f.route("POST /"+name+"/{id}/actions/change_protection", func(c *call) (int, object) {
			var wanted struct{ Delete bool }
			c.decode(&wanted)
			r := subject[resource](c, name)
			return c.act("change_protection", r, func() { r.common().protected = wanted.Delete })
		})
	}
}

// rename also replaces all labels, if the call has any.
func (c *call) rename(r resource) (int, object) {
	m := r.common()
	wanted := Common{ID: m.ID, Name: m.Name}
	c.decode(&wanted)
	c.check(m.collection, wanted)
	if m.Name = wanted.Name; wanted.Labels != nil {
		m.Labels = wanted.Labels
	}
	return http.StatusOK, object{m.kind(): c.show(r)}
}

func (c *call) delete(r resource) (int, object) {
	m := r.common()
	if m.protected {
		panic(refuse(http.StatusLocked, "protected", "%s %d is delete protected", m.kind(), m.ID))
	}
	m.mustBeIdle()
	reply := r.remove(c.project)
	if delete(c.tables[m.collection], m.ID); reply == nil {
		return http.StatusNoContent, nil
	}
	return http.StatusOK, reply
}
