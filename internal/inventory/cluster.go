package inventory

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/slipway/slipway/internal/spec"
	"github.com/slipway/slipway/internal/spec/source"
)

// translateCluster goes through the table, for the names that the inventory defines.
func (t *translator) translateCluster() {
	t.collectWaivers()
	for _, r := range rules {
		switch {
		case r.set == nil || !t.admits(r) || !slices.ContainsFunc(strings.Fields(r.names), func(name string) bool { return t.defined[name] }):
		case r.perHost():
			t.hostRules = append(t.hostRules, r)
		default:
			t.applyRule(r)
		}
	}
	for name := range t.defined {
		if r := ruleFor(name); r.set == nil && t.admits(r) && (r.status == spec.Refused || len(r.same)+len(r.harmless) > 0) {
			t.judge(name, r)
		}
	}
	if t.closedByDefault(withCalico) {
		t.judge("calico_wireguard_enabled", rule{harmless: off, verdict: refused(
			"the default network here is the built-in one, which encrypts nothing; set kube_network_plugin to calico")})
	}
	t.require("kube_oidc_auth", t.draft.KubeAPIServer.OIDCIssuerURL != "", "kube_oidc_url and kube_oidc_client_id")
	t.require("kubernetes_audit_webhook", t.draft.KubeAPIServer.AuditWebhookConfigFile != "", "audit_webhook_server_url")
}

// require reports a switch that is on, but lacks what it would switch on.
func (t *translator) require(name string, met bool, needs string) {
	if t.draft.on[name] && !met {
		t.faults = append(t.faults, t.Origins[name].Errorf("%s: needs %s; set what is missing, or turn it off", name, needs))
	}
}

func (t *translator) admits(r rule) bool { return r.gate == nil || r.gate.open(&t.draft) }

// closedByDefault reports whether a gate that is closed here would be open in Kubespray.
func (t *translator) closedByDefault(g *gate) bool {
	name, differs := openByDefault[g]
	return differs && !t.defined[name]
}

// judge compares a variable that has no field with what Slipway does.
func (t *translator) judge(name string, r rule) {
	judged, unresolved := map[*outcome]bool{}, map[*variable]bool{}
	for _, h := range t.nodes {
		v := h.find(name)
		if v == nil || unresolved[v] {
			continue
		}
		switch result := t.value(h, v); {
		case result.err != nil:
			// Any value might be meant, so the row's own verdict stands.
			unresolved[v] = true
			t.decide(v, r.verdict)
		case !judged[result]:
			judged[result] = true
			t.decide(v, r.judge(structured(result.resolved)))
		}
	}
}

func (r rule) judge(value any) verdict {
	text, _ := asText(value)
	if texts, err := asTexts(value); err == nil {
		text = strings.Join(texts, ",")
	}
	spellings := []string{text}
	if truth, err := asBool(value); err == nil {
		spellings = append(spellings, fmt.Sprint(truth))
	}
	among := func(values []string) bool {
		return slices.ContainsFunc(spellings, func(s string) bool { return slices.Contains(values, s) })
	}
	switch {
	case isBlank(value):
		return blank
	case among(r.same):
		return ignored("Slipway always does this")
	case among(r.harmless):
		return ignored("left at Kubespray's default, and Slipway has no such setting")
	}
	return r.verdict
}

// apply runs a rule's setter, and completes its verdict.
func (r rule) apply(d *draft, value any) (verdict, error) {
	if d.on == nil {
		d.on = map[string]bool{}
	}
	decision, err := r.set(d, value)
	if decision.status == "" {
		decision.status, decision.reason = r.status, r.reason
	}
	return decision, err
}

// applyRule sets a field of the whole cluster from the hosts that would use the variable.
func (t *translator) applyRule(r rule) {
	var (
		names            = strings.Fields(r.names)
		first            setting
		firstHost, unset *host
		decision         verdict
		compared         = map[*outcome]bool{}
		agreeing         []*variable
	)
	for _, h := range t.nodes {
		if !h.in(r.group) {
			continue
		}
		s, ok := t.get(h, names...)
		if !ok {
			unset = h
			continue
		}
		if compared[s.outcome] {
			continue
		}
		compared[s.outcome] = true
		if firstHost == nil {
			var err error
			if decision, err = r.apply(&t.draft, s.resolved); err != nil {
				t.fail(s.variable, s.Errorf("%s: %w", s.name, err))
				return
			}
			first, firstHost = s, h
			if r.field == "" {
				t.Origins[s.name] = s.origin()
			} else {
				t.Origins["spec."+r.field] = s.origin()
			}
		} else if !r.sameEffect(first.resolved, s.resolved) {
			t.decide(s.variable, refused(fmt.Sprintf("differs between hosts, but Slipway has one value for the cluster: that of %s, from %s", source.Printable(firstHost.name), first.Position)))
			continue
		}
		agreeing = append(agreeing, s.variable)
	}
	if unset != nil && decision.status == spec.Applied {
		decision.status, decision.attention = spec.Translated, true
		decision.reason = fmt.Sprintf("not set for %s, but Slipway uses it for the whole cluster", source.Printable(unset.name))
	}
	for _, v := range agreeing {
		t.decide(v, decision)
	}
}

func (r rule) sameEffect(a, b any) bool {
	var first, second draft
	firstVerdict, firstErr := r.apply(&first, a)
	secondVerdict, secondErr := r.apply(&second, b)
	return errors.Join(firstErr, secondErr) == nil && reflect.DeepEqual(firstVerdict, secondVerdict) && reflect.DeepEqual(first, second)
}

// collectWaivers joins the lists of all hosts. A lone name may stand for a list, and so may a,b.
func (t *translator) collectWaivers() {
	for _, h := range t.nodes {
		for _, path := range take(t, h, "spec.waive", asWaivers, "slipway_waive") {
			if !slices.Contains(t.draft.Waive, path) {
				t.draft.Waive = append(t.draft.Waive, path)
			}
		}
	}
}

func asWaivers(value any) ([]string, error) {
	if text, ok := structured(value).(string); ok {
		return strings.Fields(strings.ReplaceAll(text, ",", " ")), nil
	}
	return asTexts(value)
}

// kubeconfigCopy returns where kubeconfig_localhost wants a kubeconfig, or "".
func (t *translator) kubeconfigCopy() string {
	if !t.draft.on["kubeconfig_localhost"] {
		return ""
	}
	h := t.firstControlPlane()
	folder := take(t, h, "artifacts_dir", asPath, "artifacts_dir")
	if folder == "" {
		folder, _ = t.value(h, kubesprayDefaults["artifacts_dir"]).resolved.(string)
	}
	return folder + "/admin.conf"
}
