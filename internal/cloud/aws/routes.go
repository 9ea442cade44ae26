package aws

import (
	"context"
	"fmt"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/slipway/slipway/internal/plan"
	"github.com/slipway/slipway/internal/terraform"
)

// ifSet returns a field for the SDK, which leaves out a nil.
func ifSet(fields plan.Fields, name string) *string {
	if value := fields.String(name); value != "" {
		return &value
	}
	return nil
}

func (c *cluster) describeRouteTables(ctx context.Context, filters ...ec2types.Filter) ([]ec2types.RouteTable, error) {
	return allPages(ctx, ec2Pages(c.ec2().DescribeRouteTables, &ec2.DescribeRouteTablesInput{Filters: filters}),
		func(page *ec2.DescribeRouteTablesOutput) []ec2types.RouteTable { return page.RouteTables })
}

func (c *cluster) listedRouteTables(ctx context.Context) ([]listed[ec2types.RouteTable], error) {
	return listOwn(ctx, c, kindRouteTable, c.describeRouteTables, func(t ec2types.RouteTable) (*string, []ec2types.Tag) { return t.RouteTableId, t.Tags })
}

func (c *cluster) routeTableKind() kind {
	return kind{Terraform: terraform.Type{Name: "aws_route_table"}, Kind: plan.Kind{
		Name: kindRouteTable, Fixed: []string{"vpc_id"}, Update: c.updateEC2Tags,
		List: func(ctx context.Context) (objects []plan.Object, err error) {
			tables, err := c.listedRouteTables(ctx)
			for _, table := range tables {
				table.Fields["vpc_id"], table.InUse = aws.ToString(table.item.VpcId), len(table.item.Associations) > 0
				objects = append(objects, table.Object)
			}
			return objects, err
		},
		Create: func(ctx context.Context, r plan.Resource) (plan.Object, error) {
			out, err := c.ec2().CreateRouteTable(ctx, &ec2.CreateRouteTableInput{
				VpcId: new(r.Fields.String("vpc_id")), TagSpecifications: tagsAtCreation(ec2types.ResourceTypeRouteTable, r),
			})
			if err != nil {
				return plan.Object{}, err
			}
			return made(r, aws.ToString(out.RouteTable.RouteTableId)), nil
		},
		Delete: func(ctx context.Context, o plan.Object) error {
			_, err := c.ec2().DeleteRouteTable(ctx, &ec2.DeleteRouteTableInput{RouteTableId: &o.ID})
			return err
		},
	}}
}

// routeKind covers a table's default route, and those that it has a mark for.
func (c *cluster) routeKind() kind {
	return kind{Terraform: terraform.Type{Name: "aws_route"}, Kind: plan.Kind{
		Name: kindRoute, Fixed: []string{"route_table_id", "destination_cidr_block"},
		List: c.listRoutes, Create: c.createRoute, Update: c.replaceRoute, Delete: c.deleteRoute,
	}}
}

func (c *cluster) listRoutes(ctx context.Context) (objects []plan.Object, err error) {
	tables, err := c.listedRouteTables(ctx)
	for _, table := range tables {
		claimed := append(markRoute.parts(table.item.Tags), everywhere)
		for _, route := range table.item.Routes {
			cidr := aws.ToString(route.DestinationCidrBlock)
			if !slices.Contains(claimed, cidr) || route.Origin == ec2types.RouteOriginEnableVgwRoutePropagation || aws.ToString(route.GatewayId) == "local" {
				continue
			}
			o := partOf(table.Object, routeKey(table.Name, cidr).Name, table.ID+"_"+cidr, plan.Fields{
				"route_table_id": table.ID, "destination_cidr_block": cidr,
				"gateway_id": aws.ToString(route.GatewayId), "nat_gateway_id": aws.ToString(route.NatGatewayId),
				"transit_gateway_id": aws.ToString(route.TransitGatewayId), "network_interface_id": aws.ToString(route.NetworkInterfaceId),
				"vpc_peering_connection_id": aws.ToString(route.VpcPeeringConnectionId),
			})
			o.InUse = len(table.item.Associations) > 0
			objects = append(objects, o)
		}
	}
	return objects, err
}

func (c *cluster) createRoute(ctx context.Context, r plan.Resource) (plan.Object, error) {
	f := r.Fields
	table, cidr := f.String("route_table_id"), f.String("destination_cidr_block")
	if cidr != everywhere {
		if err := c.claim(ctx, table, markRoute, cidr); err != nil {
			return plan.Object{}, err
		}
	}
	_, err := c.ec2().CreateRoute(ctx, &ec2.CreateRouteInput{
		RouteTableId: &table, DestinationCidrBlock: &cidr,
		GatewayId: ifSet(f, "gateway_id"), NatGatewayId: ifSet(f, "nat_gateway_id"), TransitGatewayId: ifSet(f, "transit_gateway_id"),
		NetworkInterfaceId: ifSet(f, "network_interface_id"), VpcPeeringConnectionId: ifSet(f, "vpc_peering_connection_id"),
	})
	return made(r, table+"_"+cidr), err
}

func (c *cluster) replaceRoute(ctx context.Context, o plan.Object, r plan.Resource, _ []string) (plan.Object, error) {
	f := r.Fields
	_, err := c.ec2().ReplaceRoute(ctx, &ec2.ReplaceRouteInput{
		RouteTableId: ifSet(f, "route_table_id"), DestinationCidrBlock: ifSet(f, "destination_cidr_block"),
		GatewayId: ifSet(f, "gateway_id"), NatGatewayId: ifSet(f, "nat_gateway_id"), TransitGatewayId: ifSet(f, "transit_gateway_id"),
		NetworkInterfaceId: ifSet(f, "network_interface_id"), VpcPeeringConnectionId: ifSet(f, "vpc_peering_connection_id"),
	})
	return made(r, o.ID), err
}

func (c *cluster) deleteRoute(ctx context.Context, o plan.Object) error {
	table, cidr := o.Fields.String("route_table_id"), o.Fields.String("destination_cidr_block")
	remove := func(ctx context.Context) error {
		_, err := c.ec2().DeleteRoute(ctx, &ec2.DeleteRouteInput{RouteTableId: &table, DestinationCidrBlock: &cidr})
		return err
	}
	if cidr == everywhere {
		return remove(ctx)
	}
	return c.release(ctx, table, markRoute, cidr, remove)
}

// routeAssociationKind covers what joins a subnet of the cluster's to a table of the cluster's.
func (c *cluster) routeAssociationKind() kind {
	return kind{Terraform: terraform.Type{Name: "aws_route_table_association"}, Kind: plan.Kind{
		Name: kindRouteAssociation, Fixed: []string{"subnet_id"}, List: c.listRouteAssociations, Create: c.createRouteAssociation,
		Update: func(ctx context.Context, o plan.Object, r plan.Resource, _ []string) (plan.Object, error) {
			out, err := c.ec2().ReplaceRouteTableAssociation(ctx, &ec2.ReplaceRouteTableAssociationInput{
				AssociationId: &o.ID, RouteTableId: ifSet(r.Fields, "route_table_id"),
			})
			if err != nil {
				return o, err
			}
			return made(r, aws.ToString(out.NewAssociationId)), nil
		},
		Delete: func(ctx context.Context, o plan.Object) error {
			_, err := c.ec2().DisassociateRouteTable(ctx, &ec2.DisassociateRouteTableInput{AssociationId: &o.ID})
			return err
		},
	}}
}

// associationOf returns the ID of what joins a table to a subnet, or "".
func associationOf(table ec2types.RouteTable, subnet string) string {
	for _, a := range table.Associations {
		state := ec2types.RouteTableAssociationStateCodeAssociated
		if a.AssociationState != nil {
			state = a.AssociationState.State
		}
		if aws.ToString(a.SubnetId) == subnet &&
			(state == ec2types.RouteTableAssociationStateCodeAssociated || state == ec2types.RouteTableAssociationStateCodeAssociating) {
			return aws.ToString(a.RouteTableAssociationId)
		}
	}
	return ""
}

func (c *cluster) listRouteAssociations(ctx context.Context) (objects []plan.Object, err error) {
	subnets, err := c.listSubnets(ctx)
	if err != nil {
		return nil, err
	}
	tables, err := c.listedRouteTables(ctx)
	for _, table := range tables {
		for _, subnet := range subnets {
			if id := associationOf(table.item, subnet.ID); id != "" {
				objects = append(objects, partOf(table.Object, subnet.Name, id, plan.Fields{"subnet_id": subnet.ID, "route_table_id": table.ID}))
			}
		}
	}
	return objects, err
}

func (c *cluster) createRouteAssociation(ctx context.Context, r plan.Resource) (plan.Object, error) {
	subnet := r.Fields.String("subnet_id")
	out, err := c.ec2().AssociateRouteTable(ctx, &ec2.AssociateRouteTableInput{SubnetId: &subnet, RouteTableId: ifSet(r.Fields, "route_table_id")})
	if err == nil {
		return made(r, aws.ToString(out.AssociationId)), nil
	}
	if hasCode(err, "Resource.AlreadyAssociated") {
		tables, err := c.describeRouteTables(ctx, filter("association.subnet-id", subnet))
		if err != nil {
			return plan.Object{}, err
		}
		for _, table := range tables {
			if _, ours := c.ec2Object(table.RouteTableId, table.Tags); !ours && associationOf(table, subnet) != "" {
				return plan.Object{}, fmt.Errorf("%s uses the route table %s, which is not the cluster's; disassociate them, or set the subnet's egress to External",
					subnet, aws.ToString(table.RouteTableId))
			}
		}
	}
	return plan.Object{}, err
}
