package aws

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/route53"
	dnstypes "github.com/aws/aws-sdk-go-v2/service/route53/types"

	"github.com/slipway/slipway/internal/plan"
	"github.com/slipway/slipway/internal/terraform"
)

const (
	// inputRecordKeeper is the security group whose marks say where the cluster has records. With them a
	// record is found when the spec has another name by now, or is lost.
	inputRecordKeeper = "_keeper"
	// queueRoute53 keeps below its five requests a second.
	queueRoute53 = "Route 53"
)

func normalName(name string) string { return strings.ToLower(strings.TrimSuffix(name, ".")) }

// recordID is also the part that a mark claims.
func recordID(zone, name string) string { return zone + "_" + name }

// addressRecords returns what a zone has under a name that an A record would collide with.
func (c *cluster) addressRecords(ctx context.Context, zone, name string) ([]dnstypes.ResourceRecordSet, error) {
	return plan.Shared(ctx, recordID(zone, name), func(ctx context.Context) ([]dnstypes.ResourceRecordSet, error) { return c.readRecords(ctx, zone, name) })
}

func (c *cluster) readRecords(ctx context.Context, zone, name string) (records []dnstypes.ResourceRecordSet, err error) {
	input := &route53.ListResourceRecordSetsInput{HostedZoneId: &zone, StartRecordName: &name, MaxItems: new(int32(20))}
	for more := true; more; {
		page, err := c.route53().ListResourceRecordSets(ctx, input)
		if err != nil {
			return nil, err
		}
		more, input.StartRecordName, input.StartRecordType, input.StartRecordIdentifier = page.IsTruncated, page.NextRecordName, page.NextRecordType, page.NextRecordIdentifier
		for _, record := range page.ResourceRecordSets {
			if normalName(aws.ToString(record.Name)) != name {
				return records, nil
			}
			if record.Type == dnstypes.RRTypeA || record.Type == dnstypes.RRTypeCname {
				records = append(records, record)
			}
		}
	}
	return records, nil
}

// balancerHost finds the short ID in the DNS name of one of Slipway's load balancers.
var balancerHost = regexp.MustCompile(`^(?:dualstack\.)?(?:` + purposeAPI + `|` + purposeBastion + `)-[^.]*-([^.-]+)-[^.-]+\.`)

// ownsRecord reports whether a record points to a load balancer that the cluster has, or had.
func (c *cluster) ownsRecord(record dnstypes.ResourceRecordSet) bool {
	if record.AliasTarget == nil || record.SetIdentifier != nil || record.Type != dnstypes.RRTypeA {
		return false
	}
	found := balancerHost.FindStringSubmatch(normalName(aws.ToString(record.AliasTarget.DNSName)))
	return found != nil && found[1] == strings.ToLower(c.shortID())
}

func (c *cluster) recordKind() kind {
	return kind{Terraform: terraform.Type{Name: "aws_route53_record"}, Kind: plan.Kind{
		Name: kindRecord, Fixed: []string{"zone_id", "name", "type"}, Uses: []string{kindBalancer, kindSecurityGroup}, Serial: queueRoute53,
		List: c.listRecords, Delete: c.deleteRecord,
		Create: func(ctx context.Context, r plan.Resource) (plan.Object, error) {
			return c.putRecord(ctx, dnstypes.ChangeActionCreate, r)
		},
		Update: func(ctx context.Context, _ plan.Object, r plan.Resource, _ []string) (plan.Object, error) {
			return c.putRecord(ctx, dnstypes.ChangeActionUpsert, r)
		},
	}}
}

// recordKeepers returns each place where the cluster may have a record, with the group that has its mark, if one has.
func (c *cluster) recordKeepers(ctx context.Context) (map[string]plan.Object, error) {
	keepers := map[string]plan.Object{}
	if c.design != nil {
		for name, zone := range c.design.facts.Network.Zones {
			keepers[recordID(zone.ID, name)] = plan.Object{}
		}
	}
	groups, err := c.listedSecurityGroups(ctx)
	for _, group := range groups {
		for _, id := range markRecord.parts(group.item.Tags) {
			keepers[id] = group.Object
		}
	}
	return keepers, err
}

func (c *cluster) listRecords(ctx context.Context) (objects []plan.Object, err error) {
	keepers, err := c.recordKeepers(ctx)
	if err != nil {
		return nil, err
	}
	for id, keeper := range keepers {
		zone, name, _ := strings.Cut(id, "_")
		records, err := c.addressRecords(ctx, zone, name)
		if err != nil && !hasCode(err, "NoSuchHostedZone") {
			return nil, err
		}
		if i := slices.IndexFunc(records, c.ownsRecord); i >= 0 {
			alias := records[i].AliasTarget
			o := partOf(keeper, name, id, plan.Fields{
				"zone_id": zone, "name": name, "type": "A", "alias.0.evaluate_target_health": alias.EvaluateTargetHealth,
				"alias.0.name": normalName(aws.ToString(alias.DNSName)), "alias.0.zone_id": aws.ToString(alias.HostedZoneId),
			})
			o.Attrs[inputRecordKeeper] = keeper.ID
			objects = append(objects, o)
		}
	}
	return objects, nil
}

func (c *cluster) changeRecord(ctx context.Context, action dnstypes.ChangeAction, f plan.Fields) error {
	record := &dnstypes.ResourceRecordSet{Name: ifSet(f, "name"), Type: dnstypes.RRTypeA, AliasTarget: &dnstypes.AliasTarget{
		DNSName: new(f.String("alias.0.name") + "."), HostedZoneId: ifSet(f, "alias.0.zone_id"), EvaluateTargetHealth: f.Bool("alias.0.evaluate_target_health"),
	}}
	_, err := c.route53().ChangeResourceRecordSets(ctx, &route53.ChangeResourceRecordSetsInput{
		HostedZoneId: ifSet(f, "zone_id"), ChangeBatch: &dnstypes.ChangeBatch{Changes: []dnstypes.Change{{Action: action, ResourceRecordSet: record}}},
	})
	return err
}

func (c *cluster) putRecord(ctx context.Context, action dnstypes.ChangeAction, r plan.Resource) (plan.Object, error) {
	o := made(r, recordID(r.Fields.String("zone_id"), r.Name))
	if err := c.claim(ctx, r.Inputs.String(inputRecordKeeper), markRecord, o.ID); err != nil {
		return o, err
	}
	return o, c.changeRecord(ctx, action, r.Fields)
}

func (c *cluster) deleteRecord(ctx context.Context, o plan.Object) error {
	remove := func(ctx context.Context) error {
		err := c.changeRecord(ctx, dnstypes.ChangeActionDelete, o.Fields)
		if !hasCode(err, "InvalidChangeBatch") {
			return err
		}
		// That is also the answer if it is gone, or has become somebody else's.
		if left, listErr := c.addressRecords(ctx, o.Fields.String("zone_id"), o.Name); !slices.ContainsFunc(left, c.ownsRecord) {
			return listErr
		}
		return err
	}
	if keeper := o.Attrs[inputRecordKeeper]; keeper != "" {
		return c.release(ctx, keeper, markRecord, o.ID, remove)
	}
	return remove(ctx)
}

// zoneAssociationKind lets a VPC of the cluster's resolve a private zone.
func (c *cluster) zoneAssociationKind() kind {
	return kind{Terraform: terraform.Type{Name: "aws_route53_zone_association"}, Kind: plan.Kind{
		Name: kindZoneAssociation, Serial: queueRoute53,
		List: c.listZoneAssociations, Create: c.createZoneAssociation, Delete: c.deleteZoneAssociation,
	}}
}

func (c *cluster) zoneServes(ctx context.Context, zone, vpc string) (bool, error) {
	out, err := c.route53().GetHostedZone(ctx, &route53.GetHostedZoneInput{Id: &zone})
	if err != nil {
		return false, ignoreGone(err)
	}
	_, serves := withID(out.VPCs, vpc, func(v dnstypes.VPC) *string { return v.VPCId })
	return serves, nil
}

func (c *cluster) listZoneAssociations(ctx context.Context) (objects []plan.Object, err error) {
	vpcs, err := c.listedVPCs(ctx)
	for _, vpc := range vpcs {
		for _, zone := range markZone.parts(vpc.item.Tags) {
			if serves, err := c.zoneServes(ctx, zone, vpc.ID); err != nil {
				return nil, err
			} else if serves {
				objects = append(objects, partOf(vpc.Object, zoneAssociationKey(vpc.Name, zone).Name, zone+":"+vpc.ID, plan.Fields{"zone_id": zone, "vpc_id": vpc.ID}))
			}
		}
	}
	return objects, err
}

func (c *cluster) zoneVPC(id string) *dnstypes.VPC {
	return &dnstypes.VPC{VPCId: &id, VPCRegion: dnstypes.VPCRegion(c.region)}
}

func (c *cluster) createZoneAssociation(ctx context.Context, r plan.Resource) (plan.Object, error) {
	zone, vpc := r.Fields.String("zone_id"), r.Fields.String("vpc_id")
	if err := c.claim(ctx, vpc, markZone, zone); err != nil {
		return plan.Object{}, err
	}
	_, err := c.route53().AssociateVPCWithHostedZone(ctx, &route53.AssociateVPCWithHostedZoneInput{HostedZoneId: &zone, VPC: c.zoneVPC(vpc)})
	// Route 53 may not know a new VPC yet.
	return made(r, zone+":"+vpc), classifyWith(err, func(err error) bool { return hasCode(err, "InvalidVPCId") })
}

func (c *cluster) deleteZoneAssociation(ctx context.Context, o plan.Object) error {
	zone, vpc := o.Fields.String("zone_id"), o.Fields.String("vpc_id")
	return c.release(ctx, vpc, markZone, zone, func(ctx context.Context) error {
		_, err := c.route53().DisassociateVPCFromHostedZone(ctx, &route53.DisassociateVPCFromHostedZoneInput{HostedZoneId: &zone, VPC: c.zoneVPC(vpc)})
		if hasCode(err, "LastVPCAssociation") {
			c.report.Warn("the private zone %s stays associated with %s, since it has no other VPC", zone, vpc)
			return nil
		}
		return err
	})
}
