package spec

import (
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"path"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/slipway/slipway/internal/spec/source"
)

var (
	unitForm     = longForm(`^[A-Za-z0-9_][-A-Za-z0-9_.:@]{0,200}$`)
	otherUnit    = regexp.MustCompile(`\.(timer|socket|mount|automount|path|target|slice|swap|device|scope)$`)
	ownUnit      = regexp.MustCompile(`^(slipway-.*|etcd|containerd|kubelet|kube-(apiserver|controller-manager|scheduler|proxy))(\.service)?$`)
	imageForm    = longForm(`^[a-z0-9][-A-Za-z0-9_.:/@]{0,500}$`)
	variableForm = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)
	// ownPath matches what Slipway writes or what holds the cluster's data.
	ownPath = regexp.MustCompile(`^/((etc|opt|run|var/lib)/slipway|var/lib/etcd|proc|sys|dev)(/|$)|^/etc/[a-z-]+\.d/(99-zz-)?slipway\.conf$`)

	mirroredForm = regexp.MustCompile(`^(\*|[a-z0-9][-a-z0-9.]*(:\d{1,5})?)$`)
	tomlKeyForm  = regexp.MustCompile(`^([-\w]+|"[-\w.:/]+")(\.([-\w]+|"[-\w.:/]+"))*$`)
)

func (v *validator) machineSettings(parent string, sysctls []string, files []FileAsset, hooks []Hook) {
	v.each(parent+".sysctlParameters", sysctls, checkSysctl)
	names := map[string]bool{}
	for i, file := range files {
		at := fmt.Sprintf("%s.fileAssets[%d]", parent, i)
		v.fileAsset(at, file)
		if key := fmt.Sprint(file.Target(), file.Roles); names[key] {
			v.failf(at, "an earlier file has the same path; keep one")
		} else {
			names[key] = true
		}
	}
	for i, hook := range hooks {
		at := fmt.Sprintf("%s.hooks[%d]", parent, i)
		v.hook(at, hook)
		if key := fmt.Sprint(hook.Unit(), hook.Roles); hook.Name != "" && names[key] {
			v.failf(at+".name", "an earlier hook has the same name; rename one")
		} else {
			names[key] = true
		}
	}
}

func checkRoleName(role string) error {
	// No machine has kOps's other two roles.
	if _, ok := ParseGroupRole(role); !ok && !strings.EqualFold(role, "Bastion") && !strings.EqualFold(role, "APIServer") {
		return fmt.Errorf("%q is not a role; use ControlPlane, Node or Etcd", role)
	}
	return nil
}

func (v *validator) fileAsset(at string, file FileAsset) {
	v.each(at+".roles", file.Roles, checkRoleName)
	v.check(at+".name", checkLine(file.Name))
	target := file.Target()
	unit, inUnits := strings.CutPrefix(target, "/etc/systemd/system/")
	switch err := HostPath(target).check(); {
	case strings.HasSuffix(target, "/"):
		v.failf(at+".path", "give the path of a file, or a name")
	case err != nil:
		v.check(at+".path", err)
	case ownPath.MatchString(target) || inUnits && path.Base(unit) == unit && ownUnit.MatchString(unit):
		v.failf(at+".path", "%s belongs to Slipway or to the kernel; choose another place, such as /srv/kubernetes", target)
	}
	_, err := file.FileMode()
	v.check(at+".mode", err)
	if content, err := file.Bytes(); err != nil {
		v.failf(at+".content", "not base64, though isBase64 is set")
	} else if !utf8.Valid(content) {
		v.failf(at+".content", "not UTF-8 text; fetch other files with a hook")
	}
}

func (v *validator) hook(at string, hook Hook) {
	unitName := func(name string) error {
		if !unitForm().MatchString(name) {
			return fmt.Errorf("%q is not the name of a systemd unit; use letters, digits and - _ . : @", name)
		}
		return nil
	}
	v.each(at+".roles", hook.Roles, checkRoleName)
	v.each(at+".requires", hook.Requires, unitName)
	v.each(at+".before", hook.Before, unitName)
	v.optional(at+".name", hook.Name, unitName)
	container := hook.ExecContainer
	switch {
	case ownUnit.MatchString(hook.Name):
		v.failf(at+".name", "%s is a unit of the cluster itself; choose another name", hook.Name)
	case otherUnit.MatchString(hook.Name) || strings.HasSuffix(hook.Unit(), "@"):
		v.failf(at+".name", "a hook is a service; write other units with fileAssets, and start them from a hook")
	case hook.Disabled && hook.Name == "":
		v.failf(at+".name", "a disabled hook needs the name of the service to switch off")
	case hook.Disabled:
	case (strings.TrimSpace(hook.Manifest) == "") == (container == nil):
		v.failf(at, "give either a manifest or an execContainer")
	case hook.UseRawManifest && (container != nil || len(hook.Requires)+len(hook.Before) > 0):
		v.failf(at+".useRawManifest", "the manifest is the whole unit; move requires, before and execContainer into it")
	}
	if container == nil {
		return
	}
	at += ".execContainer"
	if !imageForm().MatchString(container.Image) {
		v.failf(at+".image", "%q is not the name of an image", container.Image)
	}
	v.each(at+".command", container.Command, func(argument string) error {
		if strings.ContainsRune(argument, 0) {
			return errors.New("holds a NUL character")
		}
		return nil
	})
	v.entries(at+".environment", container.Environment, func(name, value string) error {
		if !variableForm.MatchString(name) {
			return fmt.Errorf("%q is not the name of a variable", name)
		}
		return checkLine(value)
	})
}

// containerHooks finds a hook that needs containerd on a machine that only runs etcd.
func (v *validator) containerHooks(group InstanceGroup) {
	hasContainer := func(hook Hook) bool { return hook.ExecContainer != nil && !hook.Disabled }
	if !slices.ContainsFunc(slices.Concat(v.Config.Cluster.Spec.Hooks, group.Spec.Hooks), hasContainer) {
		return
	}
	hosts := group.Spec.Hosts
	if len(hosts) == 0 {
		hosts = []Host{{}}
	}
	for _, host := range hosts {
		if host = group.Complete(host); slices.Equal(host.Roles, []Role{RoleEtcd}) && slices.ContainsFunc(v.Config.SpecFor(host).Hooks, hasContainer) {
			v.failf(GroupPath(group.Metadata.Name, "spec"), "a hook has an execContainer, but a machine that only runs etcd has no containerd; limit the hook's roles")
		}
	}
}

func (v *validator) containerd(c Containerd) {
	mirror := func(location string) error { return checkURL(location, "https://mirror.example.com", "http", "https") }
	for _, registry := range slices.Sorted(maps.Keys(c.RegistryMirrors)) {
		at := "spec.containerd.registryMirrors." + source.Printable(registry)
		if !mirroredForm.MatchString(registry) {
			v.failf(at, "%q is not the host of a registry, such as registry.example.com:5000, or *", registry)
		}
		v.each(at, c.RegistryMirrors[registry], mirror)
	}
	for i, host := range c.RegistryHosts {
		v.check(fmt.Sprintf("spec.containerd.registryHosts[%d].url", i), mirror(host.URL))
	}
	for _, key := range slices.Sorted(maps.Keys(c.ConfigAdditions)) {
		at := "spec.containerd.configAdditions." + source.Printable(key)
		switch first, _, _ := strings.Cut(strings.ReplaceAll(key, `"`, ""), "."); {
		case !tomlKeyForm.MatchString(key):
			v.failf(at, `not a dotted TOML key, such as plugins."io.containerd.cri.v1.images".max_concurrent_downloads`)
		case slices.Contains([]string{"version", "root", "state"}, first) || key == "grpc.address":
			v.failf(at, "the cluster depends on Slipway's own value; remove it")
		case strings.Contains(key, "io.containerd.grpc.v1.cri"):
			v.failf(at, "this key is from version 2 of containerd's configuration; use its place below io.containerd.cri.v1.runtime or io.containerd.cri.v1.images")
		case !isTOMLValue(c.ConfigAdditions[key]):
			v.failf(at, "must be a text, a number, true, false, or a list of them")
		}
	}
}

func isTOMLValue(value any) bool {
	if items, ok := value.([]any); ok {
		return !slices.ContainsFunc(items, func(item any) bool { return !isTOMLValue(item) })
	}
	return value != nil && reflect.TypeOf(value).Kind() != reflect.Map
}

var publicKeyForm = regexp.MustCompile(`^(?:ssh|ecdsa|sk)-[-a-z0-9@.]+ +([A-Za-z0-9+/=]+)(?: [^\r\n]*)?\s*$`)

// CheckPublicKey accepts one line of an OpenSSH .pub file. It never repeats the text, which may be the private key.
func CheckPublicKey(key string) error {
	if parts := publicKeyForm.FindStringSubmatch(key); parts != nil && checkLine(strings.TrimSpace(key)) == nil {
		if _, err := base64.StdEncoding.DecodeString(parts[1]); err == nil {
			return nil
		}
	}
	return errors.New("not an SSH public key; give the one line of a .pub file")
}
