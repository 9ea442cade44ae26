package hetzner

import (
	"context"
	"slices"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"

	"github.com/slipway/slipway/internal/cloud/placement"
	"github.com/slipway/slipway/internal/plan"
)

// The fields of what a place keeps from one server to the next: etcd's volume, and the primary IP.
const (
	fieldLocation = "location"
	volumeSize    = "size"
)

// addLasting describes a volume or a primary IP, neither of which can leave its location.
func (d *design) addLasting(kind string, place placement.Place, fields plan.Fields) plan.Ref {
	if o, exists := d.existing(kind, place.Name); exists && o.Fields.String(fieldLocation) != place.Zone {
		d.failf("%s: %s is in %s, and cannot move to %s; put the location back, add a group in the new one, and then remove this group",
			settingOf(place.Group, "subnets"), o.Key, o.Fields.String(fieldLocation), place.Zone)
	}
	fields[fieldLocation] = place.Zone
	return d.add(plan.Resource{Key: plan.Key{Kind: kind, Name: place.Name}, Fields: fields}, place.Group)
}

func (d *design) addVolume(place placement.Place) plan.Ref {
	_, size := d.spec.EtcdVolume(place.Group.Metadata.Name)
	if o, _ := d.existing(kindVolume, place.Name); size < o.Fields.Int(volumeSize) {
		d.warn("the etcd volume of %s keeps its %d GB, since a volume cannot shrink to %d", place.Name, o.Fields.Int(volumeSize), size)
		size = o.Fields.Int(volumeSize)
	}
	return d.addLasting(kindVolume, place, plan.Fields{volumeSize: size})
}

// keepEtcdData keeps the volumes of places that the spec no longer has, for as long
// as their servers exist, or no other member does that could have a copy of their data.
func (d *design) keepEtcdData() {
	hasMember := slices.ContainsFunc(d.places, func(p placement.Place) bool {
		_, occupied := d.existing(kindServer, p.Name)
		return isCore(p) && occupied
	})
	for _, o := range d.all(kindVolume) {
		if place, placed := d.place(o.Name); placed && isCore(place) {
			continue
		}
		if _, occupied := d.existing(kindServer, o.Name); occupied {
			d.resources = append(d.resources, plan.Resource{Key: o.Key})
		} else if _, wasMember := d.Addresses[o.Name]; wasMember && !hasMember {
			d.failf("the spec has no place for the etcd volume of %s (%s), and no other member has a server; put its instance group back as it was", o.Name, o.ID)
		}
	}
}

func (c *cluster) volumes() collection[schema.Volume] {
	return collection[schema.Volume]{c, kindVolume, volumes, func(v schema.Volume, o *plan.Object) {
		o.Fields[fieldLocation], o.Fields[volumeSize], o.Pending = v.Location.Name, v.Size, v.Status == "creating"
	}}
}

func (c *cluster) volumeKind() plan.Kind {
	all := c.volumes()
	return all.asKind(plan.Kind{
		Fixed: []string{fieldLocation}, OnFixed: plan.Refuse,
		Create: func(ctx context.Context, r plan.Resource) (plan.Object, error) {
			return all.create(ctx, r, document{"size": r.Fields.Int(volumeSize), "location": r.Fields.String(fieldLocation)})
		},
		Await: func(ctx context.Context, o plan.Object) (plan.Object, error) {
			return c.awaitListed(ctx, o, new(recentList), all.list)
		},
	}, func(ctx context.Context, o plan.Object, r plan.Resource, _ []string) error {
		return all.act(ctx, o, "resize", document{"size": r.Fields.Int(volumeSize)})
	})
}

func (c *cluster) addressKind() plan.Kind {
	all := collection[schema.PrimaryIP]{c, kindAddress, addresses, func(ip schema.PrimaryIP, o *plan.Object) {
		o.Fields[fieldLocation], o.Attrs[attrAddress] = ip.Location.Name, ip.IP
	}}
	return all.asKind(plan.Kind{
		Fixed: []string{fieldLocation}, OnFixed: plan.Refuse,
		Create: func(ctx context.Context, r plan.Resource) (plan.Object, error) {
			return all.create(ctx, r, document{"type": "ipv4", "assignee_type": "server", "auto_delete": false, "location": r.Fields.String(fieldLocation)})
		},
	}, nil)
}
