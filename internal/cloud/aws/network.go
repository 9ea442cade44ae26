package aws

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/slipway/slipway/internal/plan"
	"github.com/slipway/slipway/internal/spec"
)

// The kinds of the network.
const (
	kindVPC              = "VPC"
	kindVPCRange         = "VPC range"
	kindSubnet           = "subnet"
	kindInternetGateway  = "internet gateway"
	kindAddress          = "elastic IP"
	kindNATGateway       = "NAT gateway"
	kindRouteTable       = "route table"
	kindRoute            = "route"
	kindRouteAssociation = "route table association"
	kindSecurityGroup    = "security group"
	kindIngressRule      = "ingress rule"
	kindEgressRule       = "egress rule"
	kindBalancer         = "load balancer"
	kindTargetGroup      = "target group"
	kindListener         = "listener"
	kindRecord           = "DNS record"
	kindZoneAssociation  = "DNS zone association"
)

const everywhere = "0.0.0.0/0"

func (c *cluster) networkKinds() []kind {
	return []kind{
		c.vpcKind(), c.vpcRangeKind(), c.subnetKind(), c.internetGatewayKind(), c.addressKind(), c.natGatewayKind(),
		c.routeTableKind(), c.routeKind(), c.routeAssociationKind(),
		c.securityGroupKind(), c.ingressRuleKind(), c.egressRuleKind(),
		c.balancerKind(), c.targetGroupKind(), c.listenerKind(), c.recordKind(), c.zoneAssociationKind(),
	}
}

func (d *design) addNetwork() error {
	d.addVPC()
	for _, subnet := range d.newSubnets() {
		d.addSubnet(subnet)
	}
	for _, subnet := range d.newSubnets() {
		d.addRouting(subnet)
	}
	d.addFirewall()
	if err := d.addBalancers(); err != nil {
		return err
	}
	d.addRecords()
	return nil
}

func refTo(kind, name string) plan.Ref { return plan.Ref{Key: plan.Key{Kind: kind, Name: name}} }

// addTagged adds a resource with the cluster's tags.
func (d *design) addTagged(kind, name string, fields plan.Fields, needs ...plan.Key) plan.Ref {
	fields["tags"] = d.tags(name)
	return d.add(plan.Resource{Key: plan.Key{Kind: kind, Name: name}, Fields: fields, Needs: needs})
}

// described returns those of the keys that the design has.
func (d *design) described(keys ...plan.Key) []plan.Key {
	return slices.DeleteFunc(keys, func(key plan.Key) bool { return !d.has(key) })
}

// vpcID returns a plan.Ref, or the ID of an existing VPC.
func (d *design) vpcID() any {
	if d.spec.NetworkID != "" {
		return d.spec.NetworkID
	}
	return refTo(kindVPC, d.name)
}

// subnetID is like vpcID, for a subnet of the spec's.
func (d *design) subnetID(subnet spec.Subnet) any {
	if subnet.ID != "" {
		return subnet.ID
	}
	return refTo(kindSubnet, d.named(subnet.Name))
}

func (d *design) newSubnets() []spec.Subnet {
	return slices.DeleteFunc(slices.Clone(d.spec.Subnets), func(s spec.Subnet) bool { return s.ID != "" })
}

func (d *design) addVPC() {
	if d.spec.NetworkID != "" {
		return
	}
	vpc := d.addTagged(kindVPC, d.name, plan.Fields{"cidr_block": d.spec.NetworkCIDR, "enable_dns_hostnames": true, "enable_dns_support": true})
	d.addTagged(kindInternetGateway, d.name, plan.Fields{"vpc_id": vpc})
	for _, cidr := range d.spec.AdditionalNetworkCIDRs {
		d.add(plan.Resource{Key: vpcRangeKey(d.name, cidr), Fields: plan.Fields{"vpc_id": vpc, "cidr_block": cidr}})
	}
}

func vpcRangeKey(vpcName, cidr string) plan.Key {
	return plan.Key{Kind: kindVPCRange, Name: "cidr-" + cidr + "." + vpcName}
}

func (d *design) addSubnet(subnet spec.Subnet) {
	name := d.named(subnet.Name)
	r := plan.Resource{
		Key: plan.Key{Kind: kindSubnet, Name: name},
		Fields: plan.Fields{
			"vpc_id": d.vpcID(), "cidr_block": subnet.CIDR, "availability_zone": subnet.Zone, "tags": d.tags(name, d.subnetRoles(subnet)),
		},
	}
	for _, cidr := range d.spec.AdditionalNetworkCIDRs {
		if overlap(cidr, subnet.CIDR) {
			r.Needs = d.described(vpcRangeKey(d.name, cidr))
		}
	}
	d.add(r)
}

func overlap(a, b string) bool {
	first, _ := netip.ParsePrefix(a)
	second, _ := netip.ParsePrefix(b)
	return first.Overlaps(second)
}

// subnetRoles returns the tags by which controllers choose the subnets of a Service's load balancer.
func (d *design) subnetRoles(subnet spec.Subnet) map[string]string {
	const public, internal = "kubernetes.io/role/elb", "kubernetes.io/role/internal-elb"
	_, zoneHasPrivate := d.subnetIn(subnet.Zone, spec.SubnetPrivate)
	switch {
	case d.spec.DisableSubnetTags:
		return nil
	case subnet.Type == spec.SubnetPrivate:
		return map[string]string{internal: "1"}
	case zoneHasPrivate:
		return map[string]string{public: "1"}
	}
	return map[string]string{public: "1", internal: "1"}
}

// subnetIn returns a zone's first subnet of the first of the types that it has.
func (d *design) subnetIn(zone string, types ...spec.SubnetType) (spec.Subnet, bool) {
	for _, wanted := range types {
		for _, subnet := range d.spec.Subnets {
			if subnet.Zone == zone && subnet.Type == wanted {
				return subnet, true
			}
		}
	}
	return spec.Subnet{}, false
}

// routeTableKey names the table that a subnet has if Slipway keeps its routes.
func (d *design) routeTableKey(subnet spec.Subnet) plan.Key {
	if subnet.Type == spec.SubnetPrivate {
		return plan.Key{Kind: kindRouteTable, Name: d.named("private-" + subnet.Zone)}
	}
	return plan.Key{Kind: kindRouteTable, Name: d.name}
}

func routeKey(tableName, cidr string) plan.Key {
	return plan.Key{Kind: kindRoute, Name: "route-" + cidr + "." + tableName}
}

// routeTables returns the cluster's tables by the names in kOps's outputs: public, and private-ZONE.
func (d *design) routeTables() map[string]plan.Ref {
	tables := map[string]plan.Ref{}
	for _, r := range d.resources {
		if r.Kind == kindRouteTable && r.Name == d.name {
			tables["public"] = plan.Ref{Key: r.Key}
		} else if r.Kind == kindRouteTable {
			tables[strings.TrimSuffix(r.Name, "."+d.name)] = plan.Ref{Key: r.Key}
		}
	}
	return tables
}

func (d *design) addRouting(subnet spec.Subnet) {
	if subnet.EgressKind() == spec.EgressExternal {
		return
	}
	table := plan.Ref{Key: d.routeTableKey(subnet)}
	if !d.has(table.Key) {
		d.addTagged(kindRouteTable, table.Name, plan.Fields{"vpc_id": d.vpcID()})
		d.addRoute(table, everywhere, d.wayOut(subnet))
	}
	for _, route := range subnet.AdditionalRoutes {
		d.addRoute(table, route.CIDR, d.routeTarget(route.Target))
	}
	d.add(plan.Resource{
		Key:    plan.Key{Kind: kindRouteAssociation, Name: d.named(subnet.Name)},
		Fields: plan.Fields{"subnet_id": d.subnetID(subnet), "route_table_id": table},
		// A subnet that changes tables is never without a way out.
		Needs: []plan.Key{routeKey(table.Name, everywhere)},
	})
}

func (d *design) addRoute(table plan.Ref, cidr string, target plan.Fields) {
	key := routeKey(table.Name, cidr)
	if d.has(key) {
		return
	}
	fields := plan.Fields{"route_table_id": table, "destination_cidr_block": cidr}
	maps.Copy(fields, target)
	d.add(plan.Resource{Key: key, Fields: fields})
}

// routeTarget returns the field that sends a route to something that exists.
func (d *design) routeTarget(id string) plan.Fields {
	switch prefix, _, _ := strings.Cut(id, "-"); prefix {
	case "nat":
		return plan.Fields{"nat_gateway_id": id}
	case "tgw":
		return plan.Fields{"transit_gateway_id": id}
	case "pcx":
		return plan.Fields{"vpc_peering_connection_id": id}
	case "i":
		// Terraform takes no instance.
		return plan.Fields{"network_interface_id": d.facts.Network.Interfaces[id]}
	}
	return plan.Fields{"gateway_id": id}
}

// wayOut returns the target of a subnet's default route, and adds the NAT gateway that it may be.
func (d *design) wayOut(subnet spec.Subnet) plan.Fields {
	switch egress := subnet.EgressKind(); {
	case subnet.Type != spec.SubnetPrivate && d.spec.NetworkID == "":
		return plan.Fields{"gateway_id": refTo(kindInternetGateway, d.name)}
	case subnet.Type != spec.SubnetPrivate:
		return d.routeTarget(d.facts.Network.InternetGateway)
	case egress != spec.EgressOwn && egress != spec.EgressElasticIP:
		return d.routeTarget(subnet.Egress)
	}
	name := d.named(subnet.Zone)
	var address any = cmp.Or(subnet.Egress, d.facts.Network.Allocations[subnet.PublicIP])
	if subnet.Egress == "" && subnet.PublicIP == "" {
		address = d.addTagged(kindAddress, name, plan.Fields{"domain": "vpc"})
	}
	home, _ := d.subnetIn(subnet.Zone, spec.SubnetUtility, spec.SubnetPublic)
	gateway := d.addTagged(kindNATGateway, name, plan.Fields{"allocation_id": address, "subnet_id": d.subnetID(home)}, d.internetGateway()...)
	return plan.Fields{"nat_gateway_id": gateway}
}

// internetGateway is what all that has a public address needs.
func (d *design) internetGateway() []plan.Key {
	return d.described(plan.Key{Kind: kindInternetGateway, Name: d.name})
}

// networkNeeds returns what must exist before an instance of a group boots: its routes, rules and listeners.
func (d *design) networkNeeds(group spec.InstanceGroup) []plan.Key {
	var keys []plan.Key
	for _, subnet := range d.Config.SubnetsOf(group) {
		keys = append(keys, plan.Key{Kind: kindRouteAssociation, Name: d.named(subnet.Name)})
		// A NAT gateway goes out through the routes of the subnet that it is in.
		if home, ok := d.subnetIn(subnet.Zone, spec.SubnetUtility, spec.SubnetPublic); ok && subnet.Type == spec.SubnetPrivate {
			keys = append(keys, plan.Key{Kind: kindRouteAssociation, Name: d.named(home.Name)})
		}
	}
	keys = append(keys, plan.Key{Kind: kindEgressRule, Name: d.securityGroupOfRole(group.Spec.Role).Name})
	if purpose := balancedPurposes[group.Spec.Role]; purpose != "" {
		keys = append(keys, plan.Key{Kind: kindListener, Name: d.named(purpose)})
	}
	slices.SortFunc(keys, func(a, b plan.Key) int { return cmp.Compare(a.String(), b.String()) })
	return d.described(slices.Compact(keys)...)
}
