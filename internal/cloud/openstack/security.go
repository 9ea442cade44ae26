package openstack

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/security/groups"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/security/rules"

	"github.com/slipway/slipway/internal/cloud/openstack/rest"
	"github.com/slipway/slipway/internal/plan"
)

const (
	fieldEgress        = "egress"
	fieldSecurityGroup = "group"
	fieldSourceGroup   = "from group"
	fieldSourceRange   = "from range"

	// prefixEgress is on the rules that belong to a group itself.
	prefixEgress = "egress/"
)

var etherTypes = []string{string(rules.EtherType4), string(rules.EtherType6)}

// foreignRule lets traffic in to one of the cluster's groups, and bears no mark.
type foreignRule struct {
	id      string
	traffic traffic
	// source is a range, or the ID of a group.
	source string
}

// listGroups also returns all the rules.
func (c *cluster) listGroups(ctx context.Context) ([]groups.SecGroup, error) {
	return rest.List[groups.SecGroup](ctx, c.neutron, "security-groups", "security_groups", c.ownProject())
}

func sourceOf(rule rules.SecGroupRule) string {
	anywhere := "0.0.0.0/0"
	if rule.EtherType == string(rules.EtherType6) {
		anywhere = "::/0"
	}
	return cmp.Or(rule.RemoteGroupID, rule.RemoteAddressGroupID, rule.RemoteIPPrefix, anywhere)
}

func (c *cluster) groupObject(group groups.SecGroup) (plan.Object, bool) {
	var egress []string
	var foreign []foreignRule
	for _, rule := range group.Rules {
		if rule.Direction == string(rules.DirEgress) {
			if rule.Protocol == "" && strings.HasSuffix(sourceOf(rule), "/0") {
				egress = append(egress, rule.EtherType)
			}
		} else if _, ours := c.markedWith("", rule.Description); !ours {
			foreign = append(foreign, foreignRule{rule.ID, traffic{rule.Protocol, rule.PortRangeMin, rule.PortRangeMax}, sourceOf(rule)})
		}
	}
	name, ours := c.markedOrService(group.Description)
	return plan.Object{
		Key: plan.Key{Kind: kindSecurityGroup, Name: name}, ID: group.ID, Created: group.CreatedAt,
		Fields: plan.Fields{fieldEgress: egress}, Data: foreign,
	}, ours
}

func (c *cluster) securityGroupKind() plan.Kind {
	// Neutron usually adds these rules by itself, but a cloud's operator can change that.
	allowEgress := func(ctx context.Context, o plan.Object, _ plan.Resource, _ []string) (plan.Object, error) {
		for _, etherType := range etherTypes {
			if slices.Contains(o.Fields.Set(fieldEgress), etherType) {
				continue
			}
			if err := rules.Create(ctx, c.neutron, rules.CreateOpts{
				SecGroupID: o.ID, Description: c.mark(prefixEgress + etherType), Direction: rules.DirEgress, EtherType: rules.RuleEtherType(etherType),
			}).Err; err != nil {
				return o, err
			}
		}
		o.Fields = plan.Fields{fieldEgress: etherTypes}
		return o, nil
	}
	return plan.Kind{
		Name: kindSecurityGroup, Update: allowEgress,
		List: func(ctx context.Context) ([]plan.Object, error) {
			all, err := c.listGroups(ctx)
			return ownObjects(all, c.groupObject), err
		},
		Create: func(ctx context.Context, r plan.Resource) (plan.Object, error) {
			group, err := groups.Create(ctx, c.neutron, groups.CreateOpts{Name: c.displayName(r.Name), Description: c.mark(r.Name)}).Extract()
			o, err := written(group, err, c.groupObject)
			if err != nil {
				return o, err
			}
			return allowEgress(ctx, o, r, nil)
		},
		Delete: func(ctx context.Context, o plan.Object) error {
			return c.explainConflict(ctx, o, groups.Delete(ctx, c.neutron, o.ID).ExtractErr())
		},
	}
}

// ruleObject leaves protocol and ports to the key, as Neutron never changes a rule.
func (c *cluster) ruleObject(rule rules.SecGroupRule) (plan.Object, bool) {
	name, ours := c.markedWith("", rule.Description)
	return plan.Object{
		Key: plan.Key{Kind: kindRule, Name: name}, ID: rule.ID, Created: rule.CreatedAt,
		Fields: plan.Fields{fieldSecurityGroup: rule.SecGroupID, fieldSourceGroup: rule.RemoteGroupID, fieldSourceRange: sourceOf(rule)},
	}, ours && !strings.HasPrefix(name, prefixEgress) && !strings.HasPrefix(name, prefixService)
}

func (c *cluster) ruleKind() plan.Kind {
	return plan.Kind{
		Name: kindRule,
		List: func(ctx context.Context) (objects []plan.Object, err error) {
			all, err := c.listGroups(ctx)
			for _, group := range all {
				objects = append(objects, ownObjects(group.Rules, c.ruleObject)...)
			}
			return objects, err
		},
		Create: func(ctx context.Context, r plan.Resource) (plan.Object, error) {
			options := rules.CreateOpts{
				SecGroupID: r.Fields.String(fieldSecurityGroup), Description: c.mark(r.Name), Direction: rules.DirIngress, EtherType: rules.EtherType4,
				Protocol: rules.RuleProtocol(r.Inputs.String("protocol")), PortRangeMin: r.Inputs.Int("first"), PortRangeMax: r.Inputs.Int("last"),
				RemoteGroupID: r.Fields.String(fieldSourceGroup), RemoteIPPrefix: r.Fields.String(fieldSourceRange),
			}
			if strings.Contains(options.RemoteIPPrefix, ":") {
				options.EtherType = rules.EtherType6
			}
			rule, err := rules.Create(ctx, c.neutron, options).Extract()
			return written(rule, err, c.ruleObject)
		},
		Delete: func(ctx context.Context, o plan.Object) error {
			return rest.IgnoreGone(rules.Delete(ctx, c.neutron, o.ID).ExtractErr())
		},
	}
}
