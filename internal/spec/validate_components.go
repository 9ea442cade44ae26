package spec

import (
	"errors"
	"fmt"
	"iter"
	"maps"
	"net/netip"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/slipway/slipway/internal/spec/source"
)

// typed applies the checks that follow from a field's type and its oneOf tag.
func (v *validator) typed(path string, value reflect.Value, oneOf string) {
	if value.IsZero() {
		return
	}
	switch value.Kind() {
	case reflect.Pointer:
		v.typed(path, value.Elem(), oneOf)
	case reflect.Struct:
		for field, inner := range value.Fields() {
			if !readOn(v.Config.Cluster.Spec.CloudProvider, field) {
				continue
			}
			if name := jsonName(field); name != "-" {
				v.typed(path+"."+name, inner, field.Tag.Get("oneOf"))
			}
			if field.Tag.Get("flag") != "" || field.Tag.Get("config") != "" {
				v.option(path+"."+jsonName(field), inner.Interface())
			}
		}
	case reflect.Slice:
		for i := range value.Len() {
			v.typed(fmt.Sprintf("%s[%d]", path, i), value.Index(i), oneOf)
		}
	case reflect.Int:
		if value.Int() < 0 && !slices.ContainsFunc(mayBeNegative, func(key string) bool { return strings.HasSuffix(path, key) }) {
			v.failf(path, "%d is negative", value.Int())
		}
	case reflect.String:
		if checked, ok := value.Interface().(interface{ check() error }); ok {
			v.check(path, checked.check())
		}
		if allowed := strings.Fields(oneOf); len(allowed) > 0 && !slices.Contains(allowed, value.String()) {
			v.failf(path, "%q is not one of %s", value.String(), strings.Join(allowed, ", "))
		}
	}
}

// For these, -1 means no limit.
var mayBeNegative = []string{".podPidsLimit", ".evictionMaxPodGracePeriod"}

// option checks a value that is passed on to a component. It is quoted on its
// way there, so any one line will do.
func (v *validator) option(path string, value any) {
	switch value := value.(type) {
	case string:
		v.check(path, checkLine(value))
	case []string:
		v.each(path, value, checkLine)
	case map[string]string:
		v.entries(path, value, func(key, value string) error { return checkLine(key + value) })
	case FeatureGates:
		v.entries(path, value, checkGate)
	}
}

func (v *validator) entries(path string, entries map[string]string, check func(key, value string) error) {
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		v.check(path+"."+source.Printable(key), check(key, entries[key]))
	}
}

// checkLine leaves the text out of its message, since it may be a secret.
func checkLine(text string) error {
	if len(text) > 8192 || !utf8.ValidString(text) || strings.ContainsFunc(text, unicode.IsControl) {
		return errors.New("must be one line of at most 8192 bytes, with no control characters")
	}
	return nil
}

// kubelets yields the settings of kubelets at each level, with their path.
func (c Config) kubelets() iter.Seq2[string, Kubelet] {
	return func(yield func(string, Kubelet) bool) {
		more := yield("spec.kubelet", c.Cluster.Spec.Kubelet) && yield("spec.masterKubelet", c.Cluster.Spec.MasterKubelet)
		for _, group := range c.Groups {
			more = more && yield(GroupPath(group.Metadata.Name, "spec.kubelet"), group.Spec.Kubelet)
		}
	}
}

func (v *validator) components() {
	s := v.Config.Cluster.Spec
	v.apiServer("spec.kubeAPIServer", s.KubeAPIServer)
	v.extraArgs("spec.kubeControllerManager", "kubeControllerManager", s.KubeControllerManager, s.KubeControllerManager.ExtraArgs)
	v.extraArgs("spec.kubeScheduler", "kubeScheduler", s.KubeScheduler, s.KubeScheduler.ExtraArgs)
	for path, kubelet := range v.Config.kubelets() {
		v.kubelet(path, kubelet)
	}
	for _, group := range v.Config.Groups {
		host := group.Complete(Host{})
		path := GroupPath(group.Metadata.Name, "spec.kubelet")
		if reflect.ValueOf(group.Spec.Kubelet).IsZero() {
			path = "spec.kubelet"
		}
		v.check(path, v.Config.kubeletOf(host, group).conflict())
		v.containerHooks(group)
	}
	v.extraConfig("spec.kubeProxy", "kubeProxy", s.KubeProxy.ExtraConfig)
	v.each("spec.kubeProxy.ipvsExcludeCidrs", s.KubeProxy.IPVSExcludeCIDRs, checkPrefix)
	v.each("spec.kubeProxy.nodePortAddresses", s.KubeProxy.NodePortAddresses, func(text string) error {
		if text == "primary" && len(s.KubeProxy.NodePortAddresses) == 1 {
			return nil
		}
		return checkPrefix(text)
	})
	v.optional("spec.kubeProxy.metricsBindAddress", s.KubeProxy.MetricsBindAddress, func(text string) error {
		if _, err := netip.ParseAddrPort(text); err != nil && !isAddress(text) {
			return fmt.Errorf("%q is not an address with an optional port, such as 0.0.0.0:10249", text)
		}
		return nil
	})
	v.containerd(s.Containerd)
	v.registries()
	v.addons()
}

var pluginForm = regexp.MustCompile(`^[A-Za-z]+$`)

func (v *validator) apiServer(path string, s KubeAPIServer) {
	v.extraArgs(path, "kubeAPIServer", s, s.ExtraArgs)
	v.optional(path+".serviceNodePortRange", s.ServiceNodePortRange, func(ports string) error {
		_, _, err := parsePortRange(ports)
		return err
	})
	plugin := func(name string) error {
		switch {
		case !pluginForm.MatchString(name):
			return fmt.Errorf("%q is not the name of an admission plugin; list one to an entry", name)
		case name == "PodSecurityPolicy":
			return errors.New("PodSecurityPolicy is gone from Kubernetes; remove it, and label namespaces for Pod Security admission")
		case slices.Contains(removedPlugins, name):
			return fmt.Errorf("%s is gone from Kubernetes, which would not start with it; remove it", name)
		case slices.Contains(s.DisableAdmissionPlugins, name):
			return fmt.Errorf("%s is in disableAdmissionPlugins too; keep one", name)
		}
		return nil
	}
	v.each(path+".enableAdmissionPlugins", s.EnableAdmissionPlugins, plugin)
	v.each(path+".appendAdmissionPlugins", s.AppendAdmissionPlugins, plugin)
	if slices.Contains(s.DisableAdmissionPlugins, "NodeRestriction") {
		v.failf(path+".disableAdmissionPlugins", "NodeRestriction keeps a node from taking over others, and stays on; remove it here")
	}
	if s.AuditLogPath != "" && s.AuditLogPath != "-" {
		v.check(path+".auditLogPath", HostPath(s.AuditLogPath).check())
	}

	v.optional(path+".oidcIssuerURL", s.OIDCIssuerURL, checkIssuer)
	v.entries(path, map[string]string{
		"oidcClientID": s.OIDCClientID, "oidcUsernameClaim": s.OIDCUsernameClaim, "oidcUsernamePrefix": s.OIDCUsernamePrefix,
		"oidcGroupsClaim": s.OIDCGroupsClaim, "oidcGroupsPrefix": s.OIDCGroupsPrefix,
	}, func(_, value string) error { return checkLine(value) })
	v.each(path+".oidcRequiredClaim", s.OIDCRequiredClaim, func(pair string) error {
		if claim, _, ok := strings.Cut(pair, "="); !ok || claim == "" {
			return fmt.Errorf("%q is not of the form claim=value", pair)
		}
		return checkLine(pair)
	})
	others := s.OIDCIssuerURL + s.OIDCClientID + string(s.OIDCCAFile) + s.OIDCUsernameClaim + s.OIDCUsernamePrefix + s.OIDCGroupsClaim + s.OIDCGroupsPrefix
	if (others != "" || len(s.OIDCRequiredClaim) > 0) && (s.OIDCIssuerURL == "" || s.OIDCClientID == "") {
		v.failf(path, "OIDC needs both oidcIssuerURL and oidcClientID")
	}
	if s.OIDCGroupsPrefix != "" && s.OIDCGroupsClaim == "" {
		v.failf(path+".oidcGroupsPrefix", "has no effect without oidcGroupsClaim; set that, or remove this")
	}
}
