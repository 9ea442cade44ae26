package aws

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/route53"
	dnstypes "github.com/aws/aws-sdk-go-v2/service/route53/types"

	"github.com/slipway/slipway/internal/spec"
)

// HostedZone is a zone of Route 53's.
type HostedZone struct {
	ID, Name string
	Private  bool
}

func (l *networkLookup) hostedZones(ctx context.Context) (zones []HostedZone, err error) {
	var found []dnstypes.HostedZone
	if id := l.spec.HostedZoneID(); id == "" {
		found, err = allPages(ctx, pagesBy("NextMarker", "Marker", l.route53().ListHostedZones, &route53.ListHostedZonesInput{}),
			func(page *route53.ListHostedZonesOutput) []dnstypes.HostedZone { return page.HostedZones })
	} else if out, err := l.route53().GetHostedZone(ctx, &route53.GetHostedZoneInput{Id: &id}); err != nil {
		return nil, ignoreGone(err)
	} else {
		found = append(found, *out.HostedZone)
	}
	for _, zone := range found {
		zones = append(zones, HostedZone{
			ID: strings.TrimPrefix(aws.ToString(zone.Id), "/hostedzone/"), Name: normalName(aws.ToString(zone.Name)),
			Private: zone.Config != nil && zone.Config.PrivateZone,
		})
	}
	return zones, err
}

// zonesFor returns the zones that suit a record best: of the spec's name and type, and with the longest name.
func zonesFor(s spec.ClusterSpec, zones []HostedZone, record string) (best []HostedZone) {
	byID, wanted := s.HostedZoneID() != "", s.Topology.DNS.Type
	for _, zone := range zones {
		switch {
		case !strings.HasSuffix("."+record, "."+zone.Name):
		case !byID && s.DNSZone != "" && zone.Name != normalName(s.DNSZone):
		case zone.Private != (wanted == spec.DNSPrivate) && (!byID || wanted != ""):
		case len(best) == 0 || len(zone.Name) > len(best[0].Name):
			best = []HostedZone{zone}
		case len(zone.Name) == len(best[0].Name):
			best = append(best, zone)
		}
	}
	return best
}

func (l *networkLookup) lookUpDNS(ctx context.Context) error {
	records := slices.Sorted(maps.Values(recordsOf(l.Config)))
	if len(records) == 0 {
		return nil
	}
	if len(slices.Compact(slices.Clone(records))) < len(records) {
		l.refuse("spec.topology.bastion.bastionPublicName", "%s is the API's name too; choose another", records[0])
	}
	zones, err := l.hostedZones(ctx)
	if err != nil {
		return err
	}
	for _, record := range records {
		best, err := l.preferServing(ctx, zonesFor(l.spec, zones, record))
		if err != nil {
			return err
		}
		if len(best) != 1 {
			l.refuseZones(record, best)
			continue
		}
		l.facts.Zones[record] = best[0]
		taken, err := l.addressRecords(ctx, best[0].ID, record)
		if err != nil {
			return err
		}
		if len(taken) > 0 && !slices.ContainsFunc(taken, l.ownsRecord) {
			l.refuse("spec.dnsZone", "zone %s has a record %s already, which is not this cluster's; "+
				"give this one another name in masterPublicName or bastionPublicName, set topology.dns.type to None, or delete that record", best[0].ID, record)
		}
	}
	return nil
}

// preferServing narrows private zones to those that the VPC resolves, if it resolves any.
func (l *networkLookup) preferServing(ctx context.Context, zones []HostedZone) ([]HostedZone, error) {
	if len(zones) == 0 || !zones[0].Private || l.spec.NetworkID == "" {
		return zones, nil
	}
	var serving []HostedZone
	for _, zone := range zones {
		if serves, err := l.zoneServes(ctx, zone.ID, l.spec.NetworkID); err != nil {
			return nil, err
		} else if serves {
			serving = append(serving, zone)
		}
	}
	if len(serving) > 0 {
		return serving, nil
	}
	l.warn("the private zone %s is not associated with %s, so its names do not resolve there; Slipway leaves both as they are, and its nodes need no DNS",
		zones[0].Name, l.spec.NetworkID)
	return zones, nil
}

func (l *networkLookup) refuseZones(record string, zones []HostedZone) {
	var ids []string
	for _, zone := range zones {
		ids = append(ids, zone.ID)
	}
	if slices.Sort(ids); len(ids) > 0 {
		l.refuse("spec.dnsZone", "%d zones are called %s (%s); set this to the ID of one", len(ids), zones[0].Name, strings.Join(ids, ", "))
		return
	}
	sought := "public zone"
	if l.spec.Topology.DNS.Type == spec.DNSPrivate {
		sought = "private zone"
	}
	l.refuse("spec.dnsZone", "account %s has no %s in Route 53 that can hold %s; create one, correct dnsZone or topology.dns.type, or set that to None to go without a name",
		l.account, strings.TrimSpace(sought+" "+l.spec.DNSZone), record)
}
