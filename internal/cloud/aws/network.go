package aws

import (
	"context"

	"github.com/slipway/slipway/internal/cloud"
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

// What a load balancer is for.
const (
	purposeAPI     = "api"
	purposeBastion = "bastion"
)

// NetworkFacts are what AWS says about the existing things that a spec names.
type NetworkFacts struct{}

func (c *cluster) lookUpNetwork(context.Context, *Facts, *cloud.Inspection) error { return nil }
func (d *design) addNetwork() error                                               { return nil }
func (c *cluster) networkKinds() []kind                                           { return nil }
func (c *cluster) checkNetwork(context.Context, *plan.Plan, []plan.Object) error  { return nil }

// vpcID returns a plan.Ref, or the ID of an existing VPC.
func (d *design) vpcID() any { return d.spec.NetworkID }

// subnetID is like vpcID, for a subnet of the spec's.
func (d *design) subnetID(subnet spec.Subnet) any { return subnet.ID }

// securityGroupOf is like vpcID, for the one security group that Slipway gives a group's instances.
func (d *design) securityGroupOf(spec.InstanceGroup) any { return "" }

// targetGroupsOf returns the ARNs of Slipway's target groups that a group's instances belong in.
func (d *design) targetGroupsOf(spec.InstanceGroup) []any { return nil }

// networkNeeds returns what must exist before an instance of a group boots: its routes, rules and listeners.
func (d *design) networkNeeds(spec.InstanceGroup) []plan.Key { return nil }

// Endpoint returns host:port of the API for a kubeconfig, or cloud.ErrNotBuilt.
func (p *Provider) Endpoint(context.Context, cloud.FleetRequest) (string, error) {
	return "", cloud.ErrNotBuilt
}
