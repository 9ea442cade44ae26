package aws

import (
	"context"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/slipway/slipway/internal/plan"
	"github.com/slipway/slipway/internal/terraform"
)

// networkLimit is how long AWS may take to make or remove a part of a network.
const networkLimit = 10 * time.Minute

func (c *cluster) describeVPCs(ctx context.Context, filters ...ec2types.Filter) ([]ec2types.Vpc, error) {
	return allPages(ctx, ec2Pages(c.ec2().DescribeVpcs, &ec2.DescribeVpcsInput{Filters: filters}),
		func(page *ec2.DescribeVpcsOutput) []ec2types.Vpc { return page.Vpcs })
}

// listed is an object, and what AWS says of it.
type listed[Item any] struct {
	plan.Object
	item Item
}

// listOwn returns those of EC2's items that are the cluster's. Kinds that give the same name share one list.
func listOwn[Item any](ctx context.Context, c *cluster, name string,
	describe func(context.Context, ...ec2types.Filter) ([]Item, error), identify func(Item) (*string, []ec2types.Tag),
) ([]listed[Item], error) {
	items, err := plan.Shared(ctx, "the cluster's "+name, func(ctx context.Context) ([]Item, error) { return describe(ctx, c.ownFilter()...) })
	var own []listed[Item]
	for _, item := range items {
		if o, ours := c.ec2Object(identify(item)); ours {
			own = append(own, listed[Item]{o, item})
		}
	}
	return own, err
}

func (c *cluster) listedVPCs(ctx context.Context) ([]listed[ec2types.Vpc], error) {
	return listOwn(ctx, c, kindVPC, c.describeVPCs, func(v ec2types.Vpc) (*string, []ec2types.Tag) { return v.VpcId, v.Tags })
}

func (c *cluster) vpcKind() kind {
	return kind{Terraform: terraform.Type{Name: "aws_vpc"}, Kind: plan.Kind{
		Name: kindVPC, Fixed: []string{"cidr_block"}, OnFixed: plan.Refuse,
		List: c.listVPCs, Create: c.createVPC, Update: c.updateVPC,
		Delete: func(ctx context.Context, o plan.Object) error {
			_, err := c.ec2().DeleteVpc(ctx, &ec2.DeleteVpcInput{VpcId: &o.ID})
			return err
		},
	}}
}

func (c *cluster) listVPCs(ctx context.Context) (objects []plan.Object, err error) {
	vpcs, err := c.listedVPCs(ctx)
	for _, vpc := range vpcs {
		support, hostnames, err := c.vpcDNS(ctx, vpc.ID)
		if err != nil {
			// AWS lists a VPC a little before, and a little after, it knows it otherwise.
			return nil, classifyWith(err, isGone)
		}
		vpc.Fields["cidr_block"] = aws.ToString(vpc.item.CidrBlock)
		vpc.Fields["enable_dns_support"], vpc.Fields["enable_dns_hostnames"] = support, hostnames
		objects = append(objects, vpc.Object)
	}
	return objects, err
}

// vpcDNS returns the two settings without which a VPC resolves no private zone.
func (c *cluster) vpcDNS(ctx context.Context, id string) (support, hostnames bool, err error) {
	isOn := func(value *ec2types.AttributeBooleanValue) bool { return value != nil && aws.ToBool(value.Value) }
	first, err := c.ec2().DescribeVpcAttribute(ctx, &ec2.DescribeVpcAttributeInput{VpcId: &id, Attribute: ec2types.VpcAttributeNameEnableDnsSupport})
	if err != nil {
		return false, false, err
	}
	second, err := c.ec2().DescribeVpcAttribute(ctx, &ec2.DescribeVpcAttributeInput{VpcId: &id, Attribute: ec2types.VpcAttributeNameEnableDnsHostnames})
	if err != nil {
		return false, false, err
	}
	return isOn(first.EnableDnsSupport), isOn(second.EnableDnsHostnames), nil
}

func (c *cluster) createVPC(ctx context.Context, r plan.Resource) (plan.Object, error) {
	out, err := c.ec2().CreateVpc(ctx, &ec2.CreateVpcInput{
		CidrBlock: new(r.Fields.String("cidr_block")), TagSpecifications: tagsAtCreation(ec2types.ResourceTypeVpc, r),
	})
	if err != nil {
		return plan.Object{}, err
	}
	o := made(r, aws.ToString(out.Vpc.VpcId))
	return o, c.followUp(ctx, "the new "+r.String(), func(ctx context.Context) error {
		_, err := c.updateVPC(ctx, o, r, []string{"enable_dns_hostnames"})
		return err
	})
}

func (c *cluster) updateVPC(ctx context.Context, o plan.Object, r plan.Resource, changed []string) (plan.Object, error) {
	// AWS takes one in each call, and host names only after the other.
	on := &ec2types.AttributeBooleanValue{Value: new(true)}
	if slices.Contains(changed, "enable_dns_support") {
		if _, err := c.ec2().ModifyVpcAttribute(ctx, &ec2.ModifyVpcAttributeInput{VpcId: &o.ID, EnableDnsSupport: on}); err != nil {
			return o, err
		}
	}
	if slices.Contains(changed, "enable_dns_hostnames") {
		if _, err := c.ec2().ModifyVpcAttribute(ctx, &ec2.ModifyVpcAttributeInput{VpcId: &o.ID, EnableDnsHostnames: on}); err != nil {
			return o, err
		}
	}
	o, err := c.updateEC2Tags(ctx, o, r, changed)
	return updated(o, r, changed), err
}

func (c *cluster) vpcRangeKind() kind {
	return kind{Terraform: terraform.Type{Name: "aws_vpc_ipv4_cidr_block_association"}, Kind: plan.Kind{
		Name: kindVPCRange, List: c.listVPCRanges, Create: c.createVPCRange, Await: c.awaitVPCRange,
		Delete: func(ctx context.Context, o plan.Object) error {
			return c.release(ctx, o.Fields.String("vpc_id"), markRange, o.Fields.String("cidr_block"), func(ctx context.Context) error {
				_, err := c.ec2().DisassociateVpcCidrBlock(ctx, &ec2.DisassociateVpcCidrBlockInput{AssociationId: &o.ID})
				return err
			})
		},
	}}
}

func rangeState(association ec2types.VpcCidrBlockAssociation) ec2types.VpcCidrBlockStateCode {
	if association.CidrBlockState == nil {
		return ec2types.VpcCidrBlockStateCodeAssociating
	}
	return association.CidrBlockState.State
}

func (c *cluster) listVPCRanges(ctx context.Context) (objects []plan.Object, err error) {
	vpcs, err := c.listedVPCs(ctx)
	for _, vpc := range vpcs {
		for _, association := range vpc.item.CidrBlockAssociationSet {
			cidr, state := aws.ToString(association.CidrBlock), rangeState(association)
			o := partOf(vpc.Object, vpcRangeKey(vpc.Name, cidr).Name, aws.ToString(association.AssociationId), plan.Fields{"vpc_id": vpc.ID, "cidr_block": cidr})
			o.Pending = state == ec2types.VpcCidrBlockStateCodeAssociating
			if (o.Pending || state == ec2types.VpcCidrBlockStateCodeAssociated) && slices.Contains(markRange.parts(vpc.item.Tags), cidr) {
				objects = append(objects, o)
			}
		}
	}
	return objects, err
}

func (c *cluster) createVPCRange(ctx context.Context, r plan.Resource) (plan.Object, error) {
	vpc, cidr := r.Fields.String("vpc_id"), r.Fields.String("cidr_block")
	if err := c.claim(ctx, vpc, markRange, cidr); err != nil {
		return plan.Object{}, err
	}
	out, err := c.ec2().AssociateVpcCidrBlock(ctx, &ec2.AssociateVpcCidrBlockInput{VpcId: &vpc, CidrBlock: &cidr})
	if err != nil {
		return plan.Object{}, err
	}
	o := made(r, aws.ToString(out.CidrBlockAssociation.AssociationId))
	o.Pending = rangeState(*out.CidrBlockAssociation) != ec2types.VpcCidrBlockStateCodeAssociated
	return o, nil
}

func (c *cluster) awaitVPCRange(ctx context.Context, o plan.Object) (plan.Object, error) {
	o.Pending = false
	err := c.await(ctx, o.String(), networkLimit, func(ctx context.Context) error {
		vpcs, err := c.describeVPCs(ctx, filter("vpc-id", o.Fields.String("vpc_id")))
		if err != nil {
			return err
		}
		for _, vpc := range vpcs {
			for _, association := range vpc.CidrBlockAssociationSet {
				if state := rangeState(association); aws.ToString(association.AssociationId) == o.ID && state != ec2types.VpcCidrBlockStateCodeAssociating {
					if state != ec2types.VpcCidrBlockStateCodeAssociated {
						o.Fault = string(state) + " " + aws.ToString(association.CidrBlockState.StatusMessage)
					}
					return nil
				}
			}
		}
		return notYet("AWS is adding it to the VPC")
	})
	return o, err
}

func (c *cluster) describeSubnets(ctx context.Context, filters ...ec2types.Filter) ([]ec2types.Subnet, error) {
	return allPages(ctx, ec2Pages(c.ec2().DescribeSubnets, &ec2.DescribeSubnetsInput{Filters: filters}),
		func(page *ec2.DescribeSubnetsOutput) []ec2types.Subnet { return page.Subnets })
}

func (c *cluster) subnetKind() kind {
	return kind{Terraform: terraform.Type{Name: "aws_subnet"}, Kind: plan.Kind{
		Name: kindSubnet, Fixed: []string{"vpc_id", "cidr_block", "availability_zone"}, Uses: []string{kindVPCRange},
		List: c.listSubnets, Update: c.updateEC2Tags,
		Create: func(ctx context.Context, r plan.Resource) (plan.Object, error) {
			out, err := c.ec2().CreateSubnet(ctx, &ec2.CreateSubnetInput{
				VpcId: new(r.Fields.String("vpc_id")), CidrBlock: new(r.Fields.String("cidr_block")),
				AvailabilityZone: new(r.Fields.String("availability_zone")), TagSpecifications: tagsAtCreation(ec2types.ResourceTypeSubnet, r),
			})
			if err != nil {
				return plan.Object{}, err
			}
			return made(r, aws.ToString(out.Subnet.SubnetId)), nil
		},
		Delete: func(ctx context.Context, o plan.Object) error {
			_, err := c.ec2().DeleteSubnet(ctx, &ec2.DeleteSubnetInput{SubnetId: &o.ID})
			return err
		},
	}}
}

func (c *cluster) listSubnets(ctx context.Context) (objects []plan.Object, err error) {
	subnets, err := listOwn(ctx, c, kindSubnet, c.describeSubnets, func(s ec2types.Subnet) (*string, []ec2types.Tag) { return s.SubnetId, s.Tags })
	for _, s := range subnets {
		s.Fields["vpc_id"], s.Fields["cidr_block"] = aws.ToString(s.item.VpcId), aws.ToString(s.item.CidrBlock)
		s.Fields["availability_zone"] = aws.ToString(s.item.AvailabilityZone)
		objects = append(objects, s.Object)
	}
	return objects, err
}
