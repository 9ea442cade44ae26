package hetzner

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"

	"github.com/slipway/slipway/internal/plan"
)

// The fields of a firewall. Each rule is one more, with its sources.
const (
	firewallSelector = "applies to"
	firewallRules    = "rules"
)

const (
	everyPort      = "1-65535"
	sourcesPerRule = 100
	bySelector     = "label_selector"
)

// ownSelector returns the selector by which Slipway has applied a firewall, or "".
func (c *cluster) ownSelector(f schema.Firewall) string {
	for _, applied := range f.AppliedTo {
		if c.isOwnSelector(applied) {
			return applied.LabelSelector.Selector
		}
	}
	return ""
}

func (c *cluster) isOwnSelector(applied schema.FirewallResource) bool {
	return applied.LabelSelector != nil && slices.Contains([]string{selectorOf(c.ClusterID), controlPlaneSelector(c.ClusterID)}, applied.LabelSelector.Selector)
}

func (c *cluster) describeFirewall(f schema.Firewall, o *plan.Object) {
	var names []string
	for _, rule := range f.Rules {
		name := strings.TrimSpace(rule.Protocol + " " + strings.Replace(*cmp.Or(rule.Port, new("")), "any", everyPort, 1))
		if rule.Direction != "in" {
			name = "outbound " + name
		}
		names, o.Fields[name] = append(names, name), append(o.Fields.Set(name), rule.SourceIPs...)
	}
	o.Fields[firewallRules], o.Fields[firewallSelector] = names, c.ownSelector(f)
}

func rulesOf(fields plan.Fields) []schema.FirewallRuleRequest {
	all := []schema.FirewallRuleRequest{}
	for _, name := range fields.Set(firewallRules) {
		protocol, port, hasPort := strings.Cut(name, " ")
		// A server that lacks its public address is replaced, and admitted then.
		sources := slices.DeleteFunc(slices.Clone(fields.Set(name)), func(source string) bool { return source == "" })
		for some := range slices.Chunk(sources, sourcesPerRule) {
			rule := schema.FirewallRuleRequest{Direction: "in", Protocol: protocol, SourceIPs: some}
			if hasPort {
				rule.Port = &port
			}
			all = append(all, rule)
		}
	}
	return all
}

func selecting(selector string) []schema.FirewallResource {
	return []schema.FirewallResource{{Type: bySelector, LabelSelector: &schema.FirewallResourceLabelSelector{Selector: selector}}}
}

func (c *cluster) firewalls() collection[schema.Firewall] {
	return collection[schema.Firewall]{c, kindFirewall, firewalls, c.describeFirewall}
}

func (c *cluster) firewallKind() plan.Kind {
	all := c.firewalls()
	return all.asKind(plan.Kind{
		Create: func(ctx context.Context, r plan.Resource) (plan.Object, error) {
			return all.create(ctx, r, document{"rules": rulesOf(r.Fields), "apply_to": selecting(r.Fields.String(firewallSelector))})
		},
		Delete: func(ctx context.Context, o plan.Object) error {
			if selector := o.Fields.String(firewallSelector); selector != "" {
				if err := all.act(ctx, o, "remove_from_resources", document{"remove_from": selecting(selector)}); err != nil {
					return err
				}
			}
			return all.delete(ctx, o)
		},
	}, func(ctx context.Context, o plan.Object, r plan.Resource, changed []string) error {
		if slices.ContainsFunc(changed, func(field string) bool { return field != firewallSelector }) {
			if err := all.act(ctx, o, "set_rules", document{"rules": rulesOf(r.Fields)}); err != nil {
				return err
			}
		}
		if !slices.Contains(changed, firewallSelector) {
			return nil
		}
		return all.act(ctx, o, "apply_to_resources", document{"apply_to": selecting(r.Fields.String(firewallSelector))})
	})
}
