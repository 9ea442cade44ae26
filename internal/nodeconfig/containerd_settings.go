package nodeconfig

import (
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/slipway/slipway/internal/spec"
)

const registryDir = "/etc/containerd/certs.d"

// registryMirrors writes files that containerd reads at each pull.
func (b *builder) registryMirrors() {
	c := b.Spec.Containerd
	mirrors := c.Mirrors()
	for _, registry := range slices.Sorted(maps.Keys(mirrors)) {
		content := generatedNotice
		for i, url := range mirrors[registry] {
			if slices.Index(mirrors[registry], url) < i {
				continue // TOML allows a table once.
			}
			content += fmt.Sprintf("\n[host.%q]\ncapabilities = [\"pull\", \"resolve\"]\n", url)
			if i := slices.IndexFunc(c.RegistryHosts, func(h spec.RegistryHost) bool { return h.URL == url }); i >= 0 {
				content += registryOptions(c.RegistryHosts[i])
			}
		}
		b.file(path.Join(registryDir, strings.Replace(registry, "*", "_default", 1), "hosts.toml"), 0o644, content)
	}
}

// registryLogins are used for a registry and for a mirror alike, where a pod brings none of its own.
func (b *builder) registryLogins(settings object) {
	for _, login := range b.Spec.Containerd.RegistryLogins {
		key := fmt.Sprintf("%sregistry.configs.%q.auth.", criImages, login.Host())
		settings[key+"username"], settings[key+"password"] = login.Username, b.Keys.RegistryPasswords[login.Host()]
	}
}

func registryOptions(host spec.RegistryHost) (lines string) {
	if host.SkipVerify {
		lines += "skip_verify = true\n"
	}
	if host.OverridePath {
		lines += "override_path = true\n"
	}
	if host.CAFile != "" {
		lines += fmt.Sprintf("ca = %q\n", host.CAFile)
	}
	return lines
}

var needlessQuotes = regexp.MustCompile(`"([-\w]+)"`)

// containerdTOML lays what the spec says over Slipway's own dotted keys.
func (b *builder) containerdTOML(config object) string {
	if level := b.Spec.Containerd.LogLevel; level != "" {
		config["debug.level"] = level
	}
	for key, value := range b.Spec.Containerd.ConfigAdditions {
		// kOps's manifests have booleans and lists as text.
		if text, ok := value.(string); ok && (text == "true" || text == "false" || strings.HasPrefix(text, "[") && json.Valid([]byte(text))) {
			value = json.RawMessage(text)
		}
		config[needlessQuotes.ReplaceAllString(key, "$1")] = value
	}
	content := generatedNotice
	for _, key := range slices.Sorted(maps.Keys(config)) {
		// These values are written in TOML as they are in JSON.
		content += key + " = " + toJSON(config[key])
	}
	return content
}
