//go:build linux

package dataplane

import (
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"maps"
	"strings"

	"github.com/slipway/slipway/internal/cloud/local/engine"
)

// seedDir is where image.sh has cloud-init look for its data.
const seedDir = "/etc/cloud/seed/"

//go:embed image.sh
var imageScript string

// Image returns the system that machines boot: Debian with cloud-init. Building
// it, on first use, needs a Debian mirror.
func Image(ctx context.Context, report func(step string)) (string, error) {
	return engine.DerivedRoot(ctx, "debian-cloud", imageScript, report)
}

// seed returns the files that a cloud would supply through DHCP and a config drive.
func (m Machine) seed() (map[string]string, error) {
	metadata, err := json.Marshal(map[string]any{
		"instance-id": m.ID, "local-hostname": m.Hostname, "public-keys": append([]string{}, m.PublicKeys...),
	})
	var resolvers strings.Builder
	for _, address := range m.NameServers {
		fmt.Fprintln(&resolvers, "nameserver", address)
	}
	files := map[string]string{
		seedDir + "meta-data": string(metadata),
		seedDir + "user-data": string(m.UserData),
		"/etc/resolv.conf":    resolvers.String(),
	}
	if len(m.Environment) > 0 {
		files["/etc/environment"] = strings.Join(m.Environment, "\n") + "\n"
		files["/etc/systemd/system.conf.d/lab.conf"] = "[Manager]\nDefaultEnvironment=" + strings.Join(m.Environment, " ") + "\n"
	}
	maps.Copy(files, m.Files)
	return files, err
}
