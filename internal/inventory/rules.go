package inventory

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/slipway/slipway/internal/spec"
	"github.com/slipway/slipway/internal/spec/source"
)

// rule says what becomes of some variables.
type rule struct {
	// names are separated by white space; one that ends in * is a prefix. In a
	// rule with set, they are aliases and the first wins.
	names string
	verdict
	// same lists the values that ask for what Slipway does anyway, and harmless
	// the defaults that ask for nothing. Any other value gets the verdict.
	same, harmless []string
	gate           *gate

	// set fills field, a path below the manifest's spec, from the hosts of
	// group, which are those that Kubespray reads the variable for.
	set          setter
	field, group string
}

// setter puts a variable's value into the draft. Without a verdict, the rule's stands.
type setter func(*draft, any) (verdict, error)

// draft is what the variables have said so far.
type draft struct {
	spec.ClusterSpec
	// on holds the switches that have no field of their own.
	on map[string]bool
}

// gate is a condition without which Kubespray does not read a variable either.
type gate struct {
	needs string
	open  func(*draft) bool
}

// openByDefault has the gates that Kubespray's own default for a variable opens, and Slipway's does not.
var openByDefault = map[*gate]string{withCalico: "kube_network_plugin", withIPVS: "kube_proxy_mode", withCache: "enable_nodelocaldns"}

func switchGate(name string) *gate {
	return &gate{name + " is on", func(d *draft) bool { return d.on[name] }}
}

// mapped is the rule for a variable whose value goes into a field as it is.
func mapped(names, field string) rule {
	group := groupCluster
	for _, component := range []string{"kubeAPIServer.", "kubeControllerManager.", "kubeScheduler.", "additionalSans"} {
		if strings.HasPrefix(field, component) {
			group = groupControlPlane
		}
	}
	return rule{names: names, verdict: applied, field: field, group: group, set: into(field)}
}

func (r rule) by(set setter) rule         { r.set = set; return r }
func (r rule) of(group string) rule       { r.group = group; return r }
func (r rule) translates(how string) rule { r.verdict = translated(how); return r }

// via converts the value on its way into the field.
func (r rule) via(convert func(any) (any, error)) rule {
	set := r.set
	return r.by(func(d *draft, value any) (_ verdict, err error) {
		if value, err = convert(value); err != nil {
			return verdict{}, err
		}
		return set(d, value)
	})
}

func (g *gate) over(rules ...rule) []rule {
	for i := range rules {
		rules[i].gate = g
	}
	return rules
}

// perHost reports whether instance groups have the field too, so that hosts may differ.
func (r rule) perHost() bool {
	return strings.HasPrefix(r.field, "kubelet.") || r.field == "sysctlParameters"
}

var (
	on  = []string{"true"}
	off = []string{"false"}

	notImplemented = refused("not implemented by this release")
)

// rules are applied in order, so a gate comes after what opens it.
var rules = slices.Concat(loginRules, clusterRules, networkRules, registryRules, controlPlaneRules, kubeletRules, shippedRules, addonRules, otherRules)

var rulesByName, mappedNames = func() (byName map[string]rule, names []string) {
	byName = map[string]rule{}
	for _, r := range rules {
		for name := range strings.FieldsSeq(r.names) {
			if byName[name] = r; r.takesEffect() {
				names = append(names, name)
			}
		}
	}
	return byName, names
}()

func (v verdict) takesEffect() bool { return v.status == spec.Applied || v.status == spec.Translated }

// ruleFor prefers a whole name to a prefix, and a longer prefix to a shorter one.
func ruleFor(name string) rule {
	if r, ok := rulesByName[name]; ok {
		return r
	}
	for end := min(len(name), 64); end > 0; end-- {
		if r, ok := rulesByName[name[:end]+"*"]; ok {
			return r
		}
	}
	return rule{verdict: ignored("not a variable that Slipway uses")}
}

// withHint points out a variable that is one slip away from one that Slipway uses.
func withHint(name string, decision verdict) verdict {
	if _, known := rulesByName[name]; !known {
		if nearest, likely := source.Nearest(name, mappedNames); likely {
			decision.reason += fmt.Sprintf("; did you mean %s?", nearest)
			decision.attention = true
		}
	}
	return decision
}

// Variable is a row of the table that decides what becomes of each variable.
type Variable struct {
	// Names that end in * are prefixes. With a Field they are aliases, and the first wins.
	Names []string
	// Status and Reason hold for every value but the Accepted ones, which are ignored.
	Status   spec.Status
	Reason   string
	Accepted []string
	// Field is where a manifest holds the setting, if it has a place there.
	Field string
	// OnlyIf is the condition without which the variable is ignored.
	OnlyIf string
}

// Variables returns the table. A variable that it lacks is ignored.
func Variables() []Variable {
	var table []Variable
	for _, r := range rules {
		row := Variable{
			Names: strings.Fields(r.names), Status: r.status, Reason: r.reason,
			Accepted: slices.Concat(r.same, r.harmless), OnlyIf: cmp.Or(r.gate, &gate{}).needs,
		}
		if r.field != "" {
			row.Field = "spec." + r.field
		}
		table = append(table, row)
	}
	return table
}
