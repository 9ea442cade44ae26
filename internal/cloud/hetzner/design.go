package hetzner

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"

	"github.com/slipway/slipway/internal/cloud"
	"github.com/slipway/slipway/internal/cloud/placement"
	"github.com/slipway/slipway/internal/plan"
	"github.com/slipway/slipway/internal/spec"
)

// Resources returns what a cluster should have in a project, and its existing machines. It makes no call.
func Resources(request cloud.Request, facts *Facts) ([]plan.Resource, []cloud.Host, error) {
	d, err := newDesign(request, facts)
	return d.resources, d.hosts, err
}

// design is the pure step from a request and facts to resources.
type design struct {
	cloud.Request
	spec  spec.ClusterSpec
	facts *Facts
	// owned has, for each key, the object that a plan keeps.
	owned  map[plan.Key]plan.Object
	places []placement.Place

	resources    []plan.Resource
	hosts        []cloud.Host
	warnings     []string
	faults       []string
	wantsCatalog bool

	network privateNetwork
	// types has the type of each server that is to be created, by its place.
	types map[string]ServerType
}

// newDesign reports all faults at once.
func newDesign(request cloud.Request, facts *Facts) (*design, error) {
	d := &design{
		Request: request, spec: request.Config.Cluster.Spec, facts: facts, owned: map[plan.Key]plan.Object{},
		places: placement.Places(request.Config, request.Surge), types: map[string]ServerType{},
	}
	for _, o := range facts.Objects {
		if other, twice := d.owned[o.Key]; twice && other.ID != o.ID {
			// Names are unique, so this is a copy of the labels, and not something that Slipway made.
			d.failf("%s and %s both have the labels of %s; take the label %s from the one that is not the cluster's", other.ID, o.ID, o.Key, labelCluster)
		}
		d.owned[o.Key] = o
	}
	d.addNetwork()
	d.describeHosts()
	d.addBalancer()
	d.addServers(d.addFirewalls())
	if len(d.faults) > 0 {
		return d, errors.New(strings.Join(d.faults, "\n"))
	}
	return d, nil
}

// add gives the resource the cluster's cloudLabels, and those of the groups.
func (d *design) add(r plan.Resource, groups ...spec.InstanceGroup) plan.Ref {
	labels := map[string]string{}
	maps.Copy(labels, d.spec.CloudLabels)
	for _, group := range groups {
		maps.Copy(labels, group.Spec.CloudLabels)
	}
	if r.Fields == nil {
		r.Fields = plan.Fields{}
	}
	r.Fields[fieldLabels], d.resources = labels, append(d.resources, r)
	return plan.Ref{Key: r.Key}
}

// failf records why the cluster cannot be built. The design goes on, to find the other reasons.
func (d *design) failf(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(d.faults, text) {
		d.faults = append(d.faults, text)
	}
}

func (d *design) warn(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(d.warnings, text) {
		d.warnings = append(d.warnings, text)
	}
}

func (d *design) existing(kind, name string) (plan.Object, bool) {
	o, exists := d.owned[plan.Key{Kind: kind, Name: name}]
	return o, exists
}

// all returns the cluster's objects of a kind.
func (d *design) all(kind string) []plan.Object {
	return slices.DeleteFunc(slices.Clone(d.facts.Objects), func(o plan.Object) bool { return o.Kind != kind })
}

func (d *design) place(name string) (placement.Place, bool) {
	i := slices.IndexFunc(d.places, func(p placement.Place) bool { return p.Name == name })
	if i < 0 {
		return placement.Place{}, false
	}
	return d.places[i], true
}

// isCore reports whether a place is one of the control plane or etcd, whose addresses outlive its server.
func isCore(place placement.Place) bool {
	return slices.Contains(place.Group.Spec.Role.Roles(), spec.RoleEtcd)
}

func (d *design) location(name string) (schema.Location, bool) {
	i := slices.IndexFunc(d.facts.Locations, func(l schema.Location) bool { return l.Name == name })
	if i < 0 {
		return schema.Location{}, false
	}
	return d.facts.Locations[i], true
}

func (d *design) knowsLocation(name string) bool {
	_, known := d.location(name)
	return known
}
