package openstack

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/gophercloud/gophercloud/v2/openstack/dns/v2/recordsets"

	"github.com/slipway/slipway/internal/cloud/openstack/rest"
	"github.com/slipway/slipway/internal/plan"
)

// Designate is the cloud's DNS.
type Designate struct{ Zones []DNSZone }

// DNSZone is a zone that the project sees. Its name ends in a dot.
type DNSZone struct{ ID, Name string }

const (
	fieldDNSZone   = "zone"
	fieldDNSName   = "name"
	fieldAddresses = "addresses"

	// recordTTL is short, as the addresses of a control plane without a balancer change.
	recordTTL   = 60
	recordLimit = 5 * time.Minute
	withoutDNS  = "set spec.topology.dns.type to None (--dns none)"
)

func (c *cluster) wantsRecords() bool { return c.Config.APIRecord() != "" }

func (c *cluster) lookUpDesignate(ctx context.Context) (*Designate, error) {
	zones, err := listOptional[DNSZone](ctx, c, c.designate, true, "zones", url.Values{"limit": {"max"}})
	return &Designate{Zones: zones}, err
}

func absolute(name string) string { return strings.ToLower(strings.TrimSuffix(name, ".")) + "." }

func (z DNSZone) holds(name string) bool {
	return strings.HasSuffix("."+absolute(name), "."+absolute(z.Name))
}

// chooseDNSZone returns the zone that the spec names, or else the longest that holds the name.
func chooseDNSZone(zones []DNSZone, wanted, name string) (best DNSZone, err error) {
	var choices []string
	for _, zone := range zones {
		choices = append(choices, strings.TrimSuffix(zone.Name, "."))
		if wanted != "" && (zone.ID == wanted || absolute(zone.Name) == absolute(wanted)) || wanted == "" && zone.holds(name) && len(zone.Name) > len(best.Name) {
			best = zone
		}
	}
	switch {
	case best.ID == "" && wanted != "":
		return best, rest.NoSuch("spec.dnsZone", "DNS zone", wanted, choices)
	case best.ID == "":
		return best, fmt.Errorf("no DNS zone of this project can hold %s (%s); create one, or %s", name, rest.Offer(name, choices), withoutDNS)
	case !best.holds(name):
		return best, fmt.Errorf("spec.dnsZone: zone %s cannot hold %s; name another zone, or change the name", best.Name, name)
	}
	return best, nil
}

func (d *design) addRecord(key, name string, addresses []plan.Ref) {
	if name == "" {
		return
	}
	if d.facts.Network.Designate == nil {
		d.fail(errors.New("this cloud has no Designate (dns) in its catalog, so the cluster can have no DNS records; " + withoutDNS))
		return
	}
	zone, err := chooseDNSZone(d.facts.Network.Designate.Zones, d.Config.Cluster.Spec.DNSZone, name)
	if err != nil {
		d.fail(err)
	}
	var set []any
	for _, address := range addresses {
		set = append(set, address)
	}
	d.add(plan.Resource{
		Key:    plan.Key{Kind: kindRecord, Name: key},
		Fields: plan.Fields{fieldDNSZone: zone.ID, fieldDNSName: absolute(name), fieldAddresses: set},
	})
}

// checkRecordNames refuses a name that somebody else has, before anything is built.
func (c *cluster) checkRecordNames(ctx context.Context, d *design, work *plan.Plan) error {
	for _, r := range d.resources {
		if r.Kind != kindRecord || !slices.ContainsFunc(work.Changes, func(change plan.Change) bool { return change.Key == r.Key && change.Action != plan.Update }) {
			continue
		}
		name := r.Fields.String(fieldDNSName)
		if err := c.retry(ctx, "the DNS records of "+name, func(ctx context.Context) error {
			sets, err := rest.List[recordsets.RecordSet](ctx, c.designate, "zones/"+r.Fields.String(fieldDNSZone)+"/recordsets", "recordsets", url.Values{"name": {name}})
			for _, set := range sets {
				if _, ours := c.marked(set.Description); !ours && absolute(set.Name) == name && (set.Type == "A" || set.Type == "CNAME") {
					return fmt.Errorf("the DNS record %s (%s %s) is not this cluster's, and stays; choose another name, or delete it: `openstack recordset delete %s %s`",
						name, set.Type, strings.Join(set.Records, ", "), set.ZoneID, set.ID)
				}
			}
			return err
		}); err != nil {
			return err
		}
	}
	return nil
}

// recordObject takes ERROR for no fault: Designate keeps trying the name server that lags.
func (c *cluster) recordObject(set recordsets.RecordSet) (plan.Object, bool) {
	name, ours := c.marked(set.Description)
	o := plan.Object{
		Key: plan.Key{Kind: kindRecord, Name: name}, ID: set.ID, Created: set.CreatedAt, Pending: set.Status == "PENDING",
		Fields: plan.Fields{fieldDNSZone: set.ZoneID, fieldDNSName: set.Name, fieldAddresses: set.Records},
	}
	if set.Action == "DELETE" {
		o.Pending, o.Fault = false, "it is being deleted"
	}
	return o, ours && set.Status != "DELETED"
}

func (c *cluster) recordKind() plan.Kind {
	return plan.Kind{
		Name: kindRecord, Fixed: []string{fieldDNSZone, fieldDNSName}, Await: c.awaitRecord,
		List: func(ctx context.Context) ([]plan.Object, error) {
			query := url.Values{"description": {c.mark("*")}, "type": {"A"}}
			all, err := listOptional[recordsets.RecordSet](ctx, c, c.designate, c.wantsRecords(), "recordsets", query)
			return ownObjects(all, c.recordObject), err
		},
		Create: func(ctx context.Context, r plan.Resource) (plan.Object, error) {
			set, err := recordsets.Create(ctx, c.designate, r.Fields.String(fieldDNSZone), recordsets.CreateOpts{
				Name: r.Fields.String(fieldDNSName), Description: c.mark(r.Name), Type: "A", TTL: recordTTL, Records: r.Fields.Set(fieldAddresses),
			}).Extract()
			return written(set, err, c.recordObject)
		},
		Update: func(ctx context.Context, o plan.Object, r plan.Resource, _ []string) (plan.Object, error) {
			set, err := recordsets.Update(ctx, c.designate, o.Fields.String(fieldDNSZone), o.ID, recordsets.UpdateOpts{Records: r.Fields.Set(fieldAddresses)}).Extract()
			return written(set, err, c.recordObject)
		},
		Delete: func(ctx context.Context, o plan.Object) error {
			zone := o.Fields.String(fieldDNSZone)
			if err := rest.IgnoreGone(recordsets.Delete(ctx, c.designate, zone, o.ID).ExtractErr()); err != nil {
				return err
			}
			return c.await(ctx, "the deletion of "+o.Fields.String(fieldDNSName), recordLimit, func(ctx context.Context) error {
				set, err := recordsets.Get(ctx, c.designate, zone, o.ID).Extract()
				if err != nil || set.Status == "DELETED" {
					return rest.IgnoreGone(err)
				}
				return notYet("Designate reports " + set.Status)
			})
		},
	}
}

// awaitRecord keeps a client from asking for the name early, and remembering that there is none.
func (c *cluster) awaitRecord(ctx context.Context, o plan.Object) (ready plan.Object, err error) {
	err = c.await(ctx, "the name servers to have "+o.Fields.String(fieldDNSName), recordLimit, func(ctx context.Context) error {
		set, err := recordsets.Get(ctx, c.designate, o.Fields.String(fieldDNSZone), o.ID).Extract()
		if rest.IsGone(err) {
			return plan.ErrGone
		}
		if ready, err = written(set, err, c.recordObject); err == nil && ready.Pending {
			return notYet("Designate reports PENDING")
		}
		return err
	})
	return ready, err
}
