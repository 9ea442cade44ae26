package aws

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/slipway/slipway/internal/plan"
	"github.com/slipway/slipway/internal/terraform"
)

func (c *cluster) describeInternetGateways(ctx context.Context, filters ...ec2types.Filter) ([]ec2types.InternetGateway, error) {
	return allPages(ctx, ec2Pages(c.ec2().DescribeInternetGateways, &ec2.DescribeInternetGatewaysInput{Filters: filters}),
		func(page *ec2.DescribeInternetGatewaysOutput) []ec2types.InternetGateway {
			return page.InternetGateways
		})
}

func (c *cluster) internetGatewayKind() kind {
	return kind{Terraform: terraform.Type{Name: "aws_internet_gateway"}, Kind: plan.Kind{
		Name: kindInternetGateway, List: c.listInternetGateways, Create: c.createInternetGateway, Update: c.updateInternetGateway,
		Delete: func(ctx context.Context, o plan.Object) error {
			if err := c.detachInternetGateway(ctx, o); err != nil {
				return err
			}
			_, err := c.ec2().DeleteInternetGateway(ctx, &ec2.DeleteInternetGatewayInput{InternetGatewayId: &o.ID})
			return err
		},
	}}
}

func (c *cluster) listInternetGateways(ctx context.Context) (objects []plan.Object, err error) {
	gateways, err := listOwn(ctx, c, kindInternetGateway, c.describeInternetGateways,
		func(g ec2types.InternetGateway) (*string, []ec2types.Tag) { return g.InternetGatewayId, g.Tags })
	for _, gateway := range gateways {
		for _, attachment := range gateway.item.Attachments {
			gateway.Fields["vpc_id"], gateway.InUse = aws.ToString(attachment.VpcId), true
		}
		objects = append(objects, gateway.Object)
	}
	return objects, err
}

func (c *cluster) createInternetGateway(ctx context.Context, r plan.Resource) (plan.Object, error) {
	out, err := c.ec2().CreateInternetGateway(ctx, &ec2.CreateInternetGatewayInput{TagSpecifications: tagsAtCreation(ec2types.ResourceTypeInternetGateway, r)})
	if err != nil {
		return plan.Object{}, err
	}
	o := made(r, aws.ToString(out.InternetGateway.InternetGatewayId))
	return o, c.followUp(ctx, "the new "+r.String(), func(ctx context.Context) error { return c.attachInternetGateway(ctx, o.ID, r) })
}

func (c *cluster) attachInternetGateway(ctx context.Context, id string, r plan.Resource) error {
	vpc := r.Fields.String("vpc_id")
	_, err := c.ec2().AttachInternetGateway(ctx, &ec2.AttachInternetGatewayInput{InternetGatewayId: &id, VpcId: &vpc})
	if !hasCode(err, "Resource.AlreadyAssociated") {
		return err
	}
	// An earlier request may have done it.
	attached, listErr := c.describeInternetGateways(ctx, filter("attachment.vpc-id", vpc))
	if _, done := withID(attached, id, func(g ec2types.InternetGateway) *string { return g.InternetGatewayId }); done || listErr != nil {
		return listErr
	}
	return err
}

func (c *cluster) detachInternetGateway(ctx context.Context, o plan.Object) error {
	vpc := o.Fields.String("vpc_id")
	if vpc == "" {
		return nil
	}
	_, err := c.ec2().DetachInternetGateway(ctx, &ec2.DetachInternetGatewayInput{InternetGatewayId: &o.ID, VpcId: &vpc})
	if hasCode(err, "Gateway.NotAttached") {
		return nil
	}
	return ignoreGone(err)
}

func (c *cluster) updateInternetGateway(ctx context.Context, o plan.Object, r plan.Resource, changed []string) (plan.Object, error) {
	if slices.Contains(changed, "vpc_id") {
		if err := c.detachInternetGateway(ctx, o); err != nil {
			return o, err
		}
		if err := c.attachInternetGateway(ctx, o.ID, r); err != nil {
			return o, err
		}
	}
	o, err := c.updateEC2Tags(ctx, o, r, changed)
	return updated(o, r, changed), err
}

// describeAddresses has no pages.
func (c *cluster) describeAddresses(ctx context.Context, filters ...ec2types.Filter) ([]ec2types.Address, error) {
	out, err := c.ec2().DescribeAddresses(ctx, &ec2.DescribeAddressesInput{Filters: filters})
	if err != nil {
		return nil, err
	}
	return out.Addresses, nil
}

func (c *cluster) addressKind() kind {
	return kind{Terraform: terraform.Type{Name: "aws_eip"}, Kind: plan.Kind{
		Name: kindAddress, Fixed: []string{"domain"}, List: c.listAddresses, Update: c.updateEC2Tags,
		Create: func(ctx context.Context, r plan.Resource) (plan.Object, error) {
			out, err := c.ec2().AllocateAddress(ctx, &ec2.AllocateAddressInput{
				Domain: ec2types.DomainTypeVpc, TagSpecifications: tagsAtCreation(ec2types.ResourceTypeElasticIp, r),
			})
			if err != nil {
				return plan.Object{}, err
			}
			return made(r, aws.ToString(out.AllocationId)), nil
		},
		Delete: func(ctx context.Context, o plan.Object) error {
			_, err := c.ec2().ReleaseAddress(ctx, &ec2.ReleaseAddressInput{AllocationId: &o.ID})
			if hasCode(err, "AuthFailure") {
				// That is AWS's answer while a NAT gateway, even a deleted one, has the address.
				return plan.Transient(fmt.Errorf("AWS does not release %s, as something still has it (AuthFailure)", o.ID))
			}
			return err
		},
	}}
}

func (c *cluster) listAddresses(ctx context.Context) (objects []plan.Object, err error) {
	addresses, err := listOwn(ctx, c, kindAddress, c.describeAddresses, func(a ec2types.Address) (*string, []ec2types.Tag) { return a.AllocationId, a.Tags })
	for _, address := range addresses {
		address.Fields["domain"], address.InUse = string(address.item.Domain), aws.ToString(address.item.AssociationId) != ""
		objects = append(objects, address.Object)
	}
	return objects, err
}

func (c *cluster) describeNATGateways(ctx context.Context, filters ...ec2types.Filter) ([]ec2types.NatGateway, error) {
	return allPages(ctx, ec2Pages(c.ec2().DescribeNatGateways, &ec2.DescribeNatGatewaysInput{Filter: filters}),
		func(page *ec2.DescribeNatGatewaysOutput) []ec2types.NatGateway { return page.NatGateways })
}

func (c *cluster) listedNATGateways(ctx context.Context) ([]listed[ec2types.NatGateway], error) {
	return listOwn(ctx, c, kindNATGateway, c.describeNATGateways, func(g ec2types.NatGateway) (*string, []ec2types.Tag) { return g.NatGatewayId, g.Tags })
}

func (c *cluster) natGatewayKind() kind {
	return kind{Terraform: terraform.Type{Name: "aws_nat_gateway"}, Kind: plan.Kind{
		Name: kindNATGateway, Fixed: []string{"allocation_id", "subnet_id"}, Uses: []string{kindInternetGateway},
		List: c.listNATGateways, Create: c.createNATGateway, Update: c.updateEC2Tags, Await: c.awaitNATGateway, Delete: c.deleteNATGateway,
	}}
}

// hasEnded reports whether a gateway is only a record, which AWS lists for about an hour.
func hasEnded(gateway ec2types.NatGateway) bool {
	return gateway.State == ec2types.NatGatewayStateDeleted || gateway.State == ec2types.NatGatewayStateFailed
}

func (c *cluster) listNATGateways(ctx context.Context) (objects []plan.Object, err error) {
	gateways, err := c.listedNATGateways(ctx)
	for _, g := range gateways {
		if hasEnded(g.item) {
			continue
		}
		g.Fields["subnet_id"], g.Created = aws.ToString(g.item.SubnetId), aws.ToTime(g.item.CreateTime)
		for i, address := range g.item.NatGatewayAddresses {
			if i == 0 || aws.ToBool(address.IsPrimary) {
				g.Fields["allocation_id"] = aws.ToString(address.AllocationId)
			}
		}
		g.Pending, g.InUse = g.item.State == ec2types.NatGatewayStatePending, g.item.State == ec2types.NatGatewayStateAvailable
		if g.item.State == ec2types.NatGatewayStateDeleting {
			g.Fault = "it is being deleted"
		}
		objects = append(objects, g.Object)
	}
	return objects, err
}

// natToken is the same for each try to make one gateway, and differs for its replacement: by the
// gateways that have ended or, by the time that AWS lists those no more, by the clock.
func (c *cluster) natToken(ctx context.Context, r plan.Resource) (*string, error) {
	gateways, err := c.listedNATGateways(ctx)
	parts := []string{fmt.Sprint(r.Key, r.Fields), time.Now().UTC().Truncate(30 * time.Minute).String()}
	for _, g := range gateways {
		if g.Name == r.Name && hasEnded(g.item) {
			parts = append(parts, g.ID)
		}
	}
	slices.Sort(parts)
	return c.clientToken(parts...), err
}

func (c *cluster) createNATGateway(ctx context.Context, r plan.Resource) (plan.Object, error) {
	token, err := c.natToken(ctx, r)
	if err != nil {
		return plan.Object{}, err
	}
	out, err := c.ec2().CreateNatGateway(ctx, &ec2.CreateNatGatewayInput{
		ClientToken: token, AllocationId: new(r.Fields.String("allocation_id")), SubnetId: new(r.Fields.String("subnet_id")),
		TagSpecifications: tagsAtCreation(ec2types.ResourceTypeNatgateway, r),
	})
	if err != nil {
		return plan.Object{}, err
	}
	o := made(r, aws.ToString(out.NatGateway.NatGatewayId))
	o.Pending = out.NatGateway.State != ec2types.NatGatewayStateAvailable
	return o, nil
}

// watchNATGateway waits until check is content. It gets a gateway without a state while AWS lists none.
func (c *cluster) watchNATGateway(ctx context.Context, what, id string, check func(ec2types.NatGateway) error) error {
	return c.awaitSlowly(ctx, what, networkLimit, func(ctx context.Context) error {
		gateways, err := c.describeNATGateways(ctx, filter("nat-gateway-id", id))
		if err != nil {
			return err
		}
		gateway, _ := withID(gateways, id, func(g ec2types.NatGateway) *string { return g.NatGatewayId })
		return check(gateway)
	})
}

// withID picks from a list, whose filter AWS may have ignored.
func withID[Item any](items []Item, id string, idOf func(Item) *string) (item Item, found bool) {
	if i := slices.IndexFunc(items, func(item Item) bool { return aws.ToString(idOf(item)) == id }); i >= 0 {
		return items[i], true
	}
	return item, false
}

func (c *cluster) awaitNATGateway(ctx context.Context, o plan.Object) (plan.Object, error) {
	o.Pending = false
	err := c.watchNATGateway(ctx, o.String()+" to be available", o.ID, func(gateway ec2types.NatGateway) error {
		switch gateway.State {
		case ec2types.NatGatewayStateAvailable:
			return nil
		case ec2types.NatGatewayStateFailed:
			o.Fault = fmt.Sprintf("%s (%s)", aws.ToString(gateway.FailureMessage), aws.ToString(gateway.FailureCode))
			return nil
		case ec2types.NatGatewayStateDeleting, ec2types.NatGatewayStateDeleted:
			return plan.ErrGone
		}
		return notYet("AWS is making it, which takes about two minutes")
	})
	return o, err
}

func (c *cluster) deleteNATGateway(ctx context.Context, o plan.Object) error {
	if _, err := c.ec2().DeleteNatGateway(ctx, &ec2.DeleteNatGatewayInput{NatGatewayId: &o.ID}); err != nil {
		return err
	}
	return c.watchNATGateway(ctx, o.String()+" to be deleted", o.ID, func(gateway ec2types.NatGateway) error {
		if gateway.State == "" || hasEnded(gateway) {
			return nil
		}
		return notYet("it is " + string(gateway.State))
	})
}
