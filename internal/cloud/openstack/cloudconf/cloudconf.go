// Package cloudconf writes the cloud.conf that OpenStack's cloud controller and Cinder's
// CSI driver read. It performs no I/O.
//
// Within Slipway it may import auth and spec.
package cloudconf

import (
	"cmp"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/slipway/slipway/internal/cloud/openstack/auth"
	"github.com/slipway/slipway/internal/spec"
)

// Name is the file's key in its Secret.
const Name = "cloud.conf"

// mountPath is where upstream's manifests mount the Secret.
const mountPath = "/etc/config/"

// Render returns cloud.conf and the files that it names, by name.
func Render(credential auth.Credential, cluster spec.ClusterSpec) map[string]string {
	settings := cluster.CloudConfig.OpenStack
	balancer, network := settings.LoadBalancer, settings.Network
	files := map[string]string{}
	beside := func(name, content string) string {
		if content == "" {
			return ""
		}
		files[name] = content
		return mountPath + name
	}

	var f file
	f.section("Global")
	f.identity(credential)
	f.set("os-endpoint-type", credential.Interface)
	f.set("ca-file", beside("ca.crt", credential.CACert))
	f.set("cert-file", beside("client.crt", credential.ClientCert))
	f.set("key-file", beside("client.key", credential.ClientKey))
	f.set("tls-insecure", credential.Insecure || settings.InsecureSkipVerify)

	f.section("LoadBalancer")
	f.set("enabled", balancer.ForServices)
	f.set("lb-provider", balancer.OctaviaProvider())
	f.set("lb-method", balancer.Algorithm())
	f.set("flavor-id", balancer.FlavorID)
	f.set("subnet-id", balancer.SubnetID)
	f.set("floating-network-id", balancer.FloatingNetworkID)
	f.set("floating-subnet", balancer.FloatingSubnet)
	f.set("manage-security-groups", balancer.ManageSecurityGroups)
	f.set("enable-ingress-hostname", balancer.EnableIngressHostname)
	f.set("ingress-hostname-suffix", balancer.IngressHostnameSuffix)
	if settings.Monitor != (spec.OpenStackMonitor{}) {
		delay, timeout, retries := settings.Monitor.Timing()
		f.set("create-monitor", true)
		f.set("monitor-delay", fmt.Sprint(delay, "s"))
		f.set("monitor-timeout", fmt.Sprint(timeout, "s"))
		f.set("monitor-max-retries", fmt.Sprint(retries))
	}

	f.section("BlockStorage")
	f.set("ignore-volume-az", settings.BlockStorage.IgnoreVolumeZone)
	f.set("ignore-volume-microversion", settings.BlockStorage.IgnoreVolumeMicroversion)

	f.section("Networking")
	f.set("ipv6-support-disabled", network.IPv6SupportDisabled)
	f.set("public-network-name", network.PublicNetworkNames)
	f.set("internal-network-name", network.InternalNetworkNames)
	f.set("address-sort-order", network.AddressSortOrder)

	if settings.Metadata.ConfigDrive {
		f.section("Metadata")
		f.set("search-order", "configDrive,metadataService")
	}
	files[Name] = f.String()
	return files
}

// identity leaves out what an application credential or a trust fixes by itself: Keystone refuses a scope with those.
func (f *file) identity(c auth.Credential) {
	f.set("auth-url", c.AuthURL)
	f.set("region", c.Region)
	if c.ApplicationCredentialID == "" || c.Kind() != auth.ApplicationCredential {
		f.either("user-id", c.UserID, "username", c.Username)
		if c.UserID == "" {
			f.either("user-domain-id", c.UserDomainID, "user-domain-name", c.UserDomainName)
		}
	}
	if c.Kind() == auth.ApplicationCredential {
		f.either("application-credential-id", c.ApplicationCredentialID, "application-credential-name", c.ApplicationCredentialName)
		f.set("application-credential-secret", c.ApplicationCredentialSecret)
		return
	}
	f.set("password", c.Password)
	if f.set("trust-id", c.TrustID); c.TrustID == "" {
		f.either("tenant-id", c.ProjectID, "tenant-name", c.ProjectName)
	}
	if cmp.Or(c.TrustID, c.ProjectID) == "" {
		f.either("tenant-domain-id", c.ProjectDomainID, "tenant-domain-name", c.ProjectDomainName)
	}
}

// CanHold reports whether a text comes out of the file as it went in.
func CanHold(text string) bool { return utf8.ValidString(text) && !strings.ContainsAny(text, "\r\x00") }

// file is in gcfg's form of INI. A section appears with its first value.
type file struct {
	strings.Builder
	heading string
}

func (f *file) section(name string) {
	if f.heading = "[" + name + "]\n"; f.Len() > 0 {
		f.heading = "\n" + f.heading
	}
}

var escapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`, "\t", `\t`)

// set writes a value, unless it says nothing.
func (f *file) set(key string, value any) {
	line := func(text string) {
		fmt.Fprintf(f, "%s%s=%s\n", f.heading, key, text)
		f.heading = ""
	}
	switch value := value.(type) {
	case string:
		if value != "" {
			line(`"` + escapes.Replace(value) + `"`)
		}
	case bool:
		if value {
			line("true")
		}
	case *bool:
		if value != nil {
			line(fmt.Sprint(*value))
		}
	case []string:
		for _, item := range value {
			f.set(key, item)
		}
	default:
		panic(fmt.Sprintf("cloud.conf has no form for a %T", value))
	}
}

// either prefers an ID to a name.
func (f *file) either(idKey, id, nameKey, name string) {
	if f.set(idKey, id); id == "" {
		f.set(nameKey, name)
	}
}
