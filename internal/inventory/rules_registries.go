package inventory

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/slipway/slipway/internal/spec"
)

var (
	withDocker     = &gate{"container_manager is docker", func(d *draft) bool { return d.on["docker"] }}
	onlyContainerd = ignored("the runtime is always containerd")
)

var registryRules = slices.Concat([]rule{
	{names: "container_manager", verdict: onlyContainerd, group: groupCluster, set: noteRuntime},
	mapped("containerd_registries_mirrors", "containerd.registryMirrors").by(addMirrors),
	mapped("containerd_registries", "containerd.registryMirrors").by(addOldMirrors(false)),
	mapped("containerd_insecure_registries", "containerd.registryMirrors").by(addOldMirrors(true)),
	mapped("containerd_debug_level", "containerd.logLevel"),
	mapped("containerd_registry_auth", "containerd.registryLogins").by(addLogins),
	mapped("slipway_container_registry", "assets.containerRegistry"),
	mapped("download_run_once", "assets.sendFromOperator").translates("the computer that runs Slipway downloads the software, and sends it to the hosts"),
	{names: "crio_registry_auth", verdict: refused("the runtime is always containerd; use containerd_registry_auth")},
	{names: "containerd_storage_dir", harmless: []string{"/var/lib/containerd"}, verdict: refused("Slipway chooses where containerd keeps its data; mount the disk there instead")},
	{names: "containerd_snapshotter", harmless: []string{"overlayfs"}, verdict: notImplemented},
	{names: "containerd_default_runtime", same: []string{"runc"}, verdict: notImplemented},
	{names: "containerd_additional_runtimes containerd_extra_args containerd_extra_runtime_args", verdict: refused("use spec.containerd.configAdditions of a manifest instead")},
	{names: "kata_containers_enabled gvisor_enabled crun_enabled youki_enabled containerd_enable_selinux", harmless: off, verdict: notImplemented},
	{names: "crio_registries crio_insecure_registries", verdict: refused("the runtime is always containerd; use containerd_registries_mirrors")},
	{names: "docker_* crio_*", verdict: onlyContainerd},
	{names: "kube_image_repo gcr_image_repo docker_image_repo quay_image_repo github_image_repo files_repo registry_host",
		harmless: []string{"registry.k8s.io", "k8s.gcr.io", "gcr.io", "gcr.io/google-containers", "docker.io", "quay.io", "ghcr.io"},
		verdict:  refused("Slipway takes its software from upstream, or from the mirror that SLIPWAY_ASSETS names; for images, use containerd_registries_mirrors or slipway_container_registry")},
}, withDocker.over(
	mapped("docker_registry_mirrors", "containerd.registryMirrors").by(addOldMirrors(false)).translates("containerd uses these mirrors").
		via(func(value any) (any, error) { return map[string]any{"docker.io": value}, nil }),
	mapped("docker_insecure_registries", "containerd.registryMirrors").by(addOldMirrors(true)).translates("containerd reaches these registries in the same way"),
))

// addLogins takes a user with a password, or both in the base64 of Docker's config. No error quotes a value.
func addLogins(d *draft, value any) (decision verdict, err error) {
	if d.waives("containerd_registry_auth") {
		return goesWithout, nil
	}
	records, err := asRecords("", value)
	if err != nil {
		return decision, errors.New("must be a list of maps with registry, username and password")
	}
	for _, r := range records {
		text := func(key string) string {
			value, _ := asText(r.get(key)) // what is no text counts as missing
			return value
		}
		host := strings.TrimSuffix(strings.TrimPrefix(strings.TrimPrefix(text("registry"), "https://"), "http://"), "/")
		login := spec.RegistryLogin{Registry: host, Username: text("username"), Password: text("password")}
		if both, err := base64.StdEncoding.DecodeString(text("auth")); err == nil && login.Username == "" {
			login.Username, login.Password, _ = strings.Cut(string(both), ":")
		}
		if login.Registry == "" || login.Username == "" || login.Password == "" {
			return decision, fmt.Errorf("item %s needs a registry, and either username and password or auth", r.path)
		}
		d.Containerd.RegistryLogins = append(d.Containerd.RegistryLogins, login)
		r.refuseRest(&decision)
	}
	return decision, nil
}

func noteRuntime(d *draft, value any) (verdict, error) {
	decision := onlyContainerd
	d.on["docker"], decision.attention = value == "docker", value != "containerd"
	return decision, nil
}

func (d *draft) addMirror(registry string, mirror spec.RegistryHost) {
	c := &d.Containerd
	if c.RegistryMirrors == nil {
		c.RegistryMirrors = map[string][]string{}
	}
	if registry == "_default" {
		registry = "*"
	}
	if !strings.Contains(mirror.URL, "://") {
		mirror.URL = "https://" + mirror.URL
	}
	if !slices.Contains(c.RegistryMirrors[registry], mirror.URL) {
		c.RegistryMirrors[registry] = append(c.RegistryMirrors[registry], mirror.URL)
	}
	if mirror != (spec.RegistryHost{URL: mirror.URL}) && !slices.Contains(c.RegistryHosts, mirror) {
		c.RegistryHosts = append(c.RegistryHosts, mirror)
	}
}

func addMirrors(d *draft, value any) (decision verdict, err error) {
	registries, err := asRecords("", value)
	for _, registry := range registries {
		prefix, err := registry.texts("prefix")
		if err != nil {
			return decision, err
		}
		mirrors, err := asRecords(registry.path+".mirrors", registry.get("mirrors"))
		if err != nil {
			return decision, fmt.Errorf("%s.mirrors: %w", registry.path, err)
		}
		for _, mirror := range mirrors {
			host, err := readMirror(mirror)
			if err != nil {
				return decision, err
			}
			d.addMirror(prefix[0], host)
			if mirror.get("capabilities") != nil {
				decision.except(mirror.path+".capabilities", ignored("a mirror is always used to pull and resolve"))
			}
			mirror.refuseRest(&decision)
		}
		if server := registry.get("server"); !isBlank(server) && server != "https://"+prefix[0] {
			d.addMirror(prefix[0], spec.RegistryHost{URL: fmt.Sprint(server)})
			decision.except(registry.path+".server", translated("is tried after the mirrors, and before the registry itself"))
		}
		registry.refuseRest(&decision)
	}
	return decision, err
}

func readMirror(r record) (spec.RegistryHost, error) {
	address, err := r.texts("host")
	if err != nil {
		return spec.RegistryHost{}, err
	}
	flag := func(key string) (bool, error) {
		if isBlank(r.get(key)) {
			return false, nil
		}
		return asBool(r.entries[key])
	}
	skipVerify, skipErr := flag("skip_verify")
	overridePath, overrideErr := flag("override_path")
	host := spec.RegistryHost{URL: address[0], SkipVerify: skipVerify, OverridePath: overridePath}
	// Several CA files are left unread, and so refused.
	if files, err := r.texts("ca"); err == nil && len(files) == 1 {
		host.CAFile = spec.HostPath(files[0])
	} else {
		delete(r.read, "ca")
	}
	return host, cmp.Or(skipErr, overrideErr)
}

// addOldMirrors reads a map of registries to their URLs, or a list of registries without certificates.
func addOldMirrors(insecure bool) setter {
	return func(d *draft, value any) (verdict, error) {
		if registries, err := asTexts(value); err == nil && insecure {
			for _, registry := range registries {
				registry = strings.TrimPrefix(strings.TrimPrefix(registry, "http://"), "https://")
				d.addMirror(registry, spec.RegistryHost{URL: registry, SkipVerify: true})
				d.addMirror(registry, spec.RegistryHost{URL: "http://" + registry})
			}
			return verdict{}, nil
		}
		entries, err := asMap(value)
		for _, registry := range slices.Sorted(maps.Keys(entries)) {
			addresses, err := record{entries: entries, read: map[string]bool{}}.texts(registry)
			if err != nil {
				return verdict{}, fmt.Errorf("%q must have one URL or a list of them", registry)
			}
			for _, address := range addresses {
				d.addMirror(registry, spec.RegistryHost{URL: address, SkipVerify: insecure})
			}
		}
		return verdict{}, err
	}
}
