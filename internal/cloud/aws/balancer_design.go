package aws

import (
	"fmt"
	"maps"
	"slices"

	"github.com/slipway/slipway/internal/nodeapi"
	"github.com/slipway/slipway/internal/plan"
	"github.com/slipway/slipway/internal/spec"
)

// What a load balancer is for.
const (
	purposeAPI     = "api"
	purposeBastion = "bastion"
)

var balancedPurposes = map[spec.GroupRole]string{spec.GroupControlPlane: purposeAPI, spec.GroupBastion: purposeBastion}

const (
	portHTTPS = 443
	// fieldAddressIn and a zone name the address that the spec gives a balancer there. Terraform has it in subnet_mapping.
	fieldAddressIn = "address in "
)

// balancing is one load balancer with its only listener.
type balancing struct {
	purpose string
	spec.APILoadBalancer
	guard            any
	port, targetPort int
}

func (d *design) addBalancers() error {
	api := balancing{purposeAPI, d.spec.APIBalancer(), d.guard(guardAPIBalancer), portHTTPS, nodeapi.PortAPI}
	if api.SecurityGroupOverride != "" {
		api.guard = api.SecurityGroupOverride
	}
	if err := d.addBalancer(api); err != nil || !d.Config.HasBastion() {
		return err
	}
	given := d.spec.Topology.Bastion.LoadBalancer
	settings := spec.APILoadBalancer{Type: given.Type, AdditionalSecurityGroups: given.AdditionalSecurityGroups}
	return d.addBalancer(balancing{purposeBastion, settings, d.guard(guardBastionBalancer), portSSH, portSSH})
}

func (d *design) addBalancer(b balancing) error {
	name, internal := d.named(b.purpose), b.Type == spec.LoadBalancerInternal
	groups := []any{b.guard}
	for _, id := range b.AdditionalSecurityGroups {
		groups = append(groups, id)
	}
	r := plan.Resource{
		Key: plan.Key{Kind: kindBalancer, Name: name},
		Fields: plan.Fields{
			"name": d.balancerName(b.purpose), "load_balancer_type": "network", "internal": internal, "security_groups": groups, "tags": d.tags(name),
			// A zone whose only target has ended then goes on answering.
			"enable_cross_zone_load_balancing": b.CrossZoneLoadBalancing == nil || *b.CrossZoneLoadBalancing,
			"access_logs.0.enabled":            b.AccessLog.Bucket != "",
		},
		Inputs: plan.Fields{},
	}
	if log := b.AccessLog; log.Bucket != "" {
		r.Fields["access_logs.0.bucket"], r.Fields["access_logs.0.prefix"] = log.Bucket, log.BucketPrefix
	}
	if !internal {
		r.Needs = d.internetGateway()
	}
	if err := d.placeBalancer(r, b); err != nil {
		return err
	}
	d.add(r)

	targets := d.addTagged(kindTargetGroup, name, plan.Fields{
		"name": d.balancerName(b.purpose), "vpc_id": d.vpcID(), "protocol": "TCP", "port": b.targetPort,
		"deregistration_delay": 30, "connection_termination": true,
		"health_check.0.protocol": "TCP", "health_check.0.interval": 10,
		"health_check.0.healthy_threshold": 2, "health_check.0.unhealthy_threshold": 2,
	})
	d.addTagged(kindListener, name, plan.Fields{
		"load_balancer_arn": plan.Ref{Key: r.Key, Attr: "arn"}, "protocol": "TCP", "port": b.port,
		"default_action.0.type": "forward", "default_action.0.target_group_arn": plan.Ref{Key: targets.Key, Attr: "arn"},
	})
	return nil
}

// placeBalancer gives a balancer's resource its subnets, and its addresses in them.
func (d *design) placeBalancer(r plan.Resource, b balancing) error {
	places := d.balancerPlaces(b)
	if len(places) == 0 {
		return fmt.Errorf("spec.subnets: none can hold the %s load balancer; add a Utility or Public subnet outside Local Zones, or make the balancer Internal", b.purpose)
	}
	var subnets []any
	for i, zone := range slices.Sorted(maps.Keys(places)) {
		place, block := places[zone], mappingBlock(i)
		subnet, _ := d.spec.Subnet(place.Name)
		subnets = append(subnets, d.subnetID(subnet))
		r.Inputs["_"+block+"zone"], r.Inputs[block+"subnet_id"] = zone, d.subnetID(subnet)
		r.Inputs[block+"allocation_id"], r.Inputs[block+"private_ipv4_address"] = place.AllocationID, place.PrivateIPv4Address
		// An internal balancer keeps whichever address it has, unless the spec names one.
		if address := place.AllocationID + place.PrivateIPv4Address; address != "" || b.Type != spec.LoadBalancerInternal {
			r.Fields[fieldAddressIn+zone] = address
		}
	}
	r.Fields["subnets"] = subnets
	for _, group := range d.Config.Groups {
		for _, subnet := range d.Config.SubnetsOf(group) {
			if _, there := places[subnet.Zone]; !there && balancedPurposes[group.Spec.Role] == b.purpose {
				d.warn("the %s load balancer has no subnet in %s, so it sends nothing to the instances of group %s there", b.purpose, subnet.Zone, group.Metadata.Name)
			}
		}
	}
	return nil
}

func mappingBlock(i int) string { return fmt.Sprintf("subnet_mapping.%d.", i) }

// balancerPlaces returns a balancer's subnet in each zone: those that the spec names, or else the best suited.
func (d *design) balancerPlaces(b balancing) map[string]spec.BalancerSubnet {
	places := map[string]spec.BalancerSubnet{}
	for _, chosen := range b.Subnets {
		subnet, _ := d.spec.Subnet(chosen.Name)
		places[subnet.Zone] = chosen
	}
	if len(places) > 0 {
		return places
	}
	types := []spec.SubnetType{spec.SubnetUtility, spec.SubnetPublic}
	if b.Type == spec.LoadBalancerInternal {
		types = []spec.SubnetType{spec.SubnetPrivate, spec.SubnetPublic, spec.SubnetUtility}
	}
	for _, subnet := range d.spec.Subnets {
		// Local Zones, whose names are longer, have no network load balancers.
		if best, ok := d.subnetIn(subnet.Zone, types...); ok && len(subnet.Zone) == len(d.spec.Region())+1 {
			places[subnet.Zone] = spec.BalancerSubnet{Name: best.Name}
		}
	}
	return places
}

// targetGroupsOf returns the ARNs of Slipway's target groups that a group's instances belong in.
func (d *design) targetGroupsOf(group spec.InstanceGroup) []any {
	key := plan.Key{Kind: kindTargetGroup, Name: d.named(balancedPurposes[group.Spec.Role])}
	if !d.has(key) {
		return nil
	}
	return []any{plan.Ref{Key: key, Attr: "arn"}}
}

// recordsOf returns the DNS names of a cluster's load balancers, by purpose.
func recordsOf(config spec.Config) map[string]string {
	records := map[string]string{purposeAPI: normalName(config.APIRecord()), purposeBastion: normalName(config.BastionRecord())}
	maps.DeleteFunc(records, func(_, name string) bool { return name == "" })
	return records
}

func (d *design) addRecords() {
	records := recordsOf(d.Config)
	for _, purpose := range slices.Sorted(maps.Keys(records)) {
		name, balancer := records[purpose], plan.Key{Kind: kindBalancer, Name: d.named(purpose)}
		zone := d.facts.Network.Zones[name]
		d.add(plan.Resource{
			Key: plan.Key{Kind: kindRecord, Name: name},
			Fields: plan.Fields{
				"zone_id": zone.ID, "name": name, "type": "A", "alias.0.evaluate_target_health": false,
				"alias.0.name": plan.Ref{Key: balancer, Attr: "dns_name"}, "alias.0.zone_id": plan.Ref{Key: balancer, Attr: "zone_id"},
			},
			Inputs: plan.Fields{inputRecordKeeper: d.guard(guardControlPlane)},
		})
		if key := zoneAssociationKey(d.name, zone.ID); zone.Private && d.spec.NetworkID == "" && !d.has(key) {
			d.add(plan.Resource{Key: key, Fields: plan.Fields{"zone_id": zone.ID, "vpc_id": d.vpcID()}})
		}
	}
}

func zoneAssociationKey(vpcName, zoneID string) plan.Key {
	return plan.Key{Kind: kindZoneAssociation, Name: zoneID + "." + vpcName}
}
