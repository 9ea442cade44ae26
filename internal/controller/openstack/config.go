// Package openstack is the cloud controller's part for OpenStack: Nova's servers, Octavia's
// load balancers with their floating IPs and security rules, and a router's routes.
//
// Within Slipway it may import controller, cloud/openstack/auth, cloud/openstack/rest, plan and wait.
package openstack

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path"
	"strings"

	"github.com/slipway/slipway/internal/cloud/openstack/auth"
	"github.com/slipway/slipway/internal/controller"
)

// Provider reads cloud.conf.
var Provider = controller.Provider{Names: []string{"openstack"}, Read: readConfig}

const (
	configKey = "cloud.conf"

	inGlobal, inBalancer, inClass, inNetworking, inRoute = "Global", "LoadBalancer", "LoadBalancerClass", "Networking", "Route"
)

type config struct {
	file       *ini
	credential auth.Credential
	// regional puts the region into provider IDs.
	regional bool

	balancers balancerDefaults
	classes   map[string]networks

	noIPv6                           bool
	publicNetworks, internalNetworks []string
	addressOrder                     []netip.Prefix
	routerID                         string
}

// networks say where a load balancer, its members and its floating IP are.
type networks struct {
	subnetID, networkID, memberSubnetID                               string
	floatingNetworkID, floatingSubnetID, floatingSubnet, floatingTags string
}

// readNetworks serves cloud.conf and the annotations, which use the same names.
func readNetworks(text func(key string) string) networks {
	return networks{
		text("subnet-id"), text("network-id"), text("member-subnet-id"),
		text("floating-network-id"), text("floating-subnet-id"), text("floating-subnet"), text("floating-subnet-tags"),
	}
}

// or fills in from others. What names one thing in several ways is taken as a whole.
func (n networks) or(other networks) networks {
	if n.subnetID+n.networkID == "" {
		n.subnetID, n.networkID = other.subnetID, other.networkID
	}
	sameNetwork := n.floatingNetworkID == "" || n.floatingNetworkID == other.floatingNetworkID
	if n.floatingSubnetID+n.floatingSubnet+n.floatingTags == "" && sameNetwork {
		n.floatingSubnetID, n.floatingSubnet, n.floatingTags = other.floatingSubnetID, other.floatingSubnet, other.floatingTags
	}
	n.memberSubnetID, n.floatingNetworkID = cmp.Or(n.memberSubnetID, other.memberSubnetID), cmp.Or(n.floatingNetworkID, other.floatingNetworkID)
	return n
}

type balancerDefaults struct {
	networks
	enabled, internal, serial, cascade           bool
	provider, method, flavor, zone, nodeSelector string
	// With neither of these, security rules are tried, and a failure is only a warning.
	mustSecure, neverSecure bool
	mostShared              int
	monitors                bool
	monitor                 monitorTiming
	// hostnameSuffix is empty unless a balancer with the PROXY protocol is published by name.
	hostnameSuffix string
	tlsRef         string
	inBarbican     bool
}

func readConfig(source controller.Source) (controller.Config, error) {
	name, content := source.File, source.Content
	if name == "" {
		name, content = configKey, source.Secret[configKey]
	}
	if strings.TrimSpace(content) == "" {
		return nil, fmt.Errorf("there is no %s, or it is empty; put it into the Secret %s, or name it with --cloud-config", name, cmp.Or(strings.Join(source.SecretNames, " or "), "that --secret names"))
	}
	file, err := readINI(name, content)
	if err != nil {
		return nil, err
	}
	networking := file.section(inNetworking, "")
	c := &config{
		file: file, regional: source.Getenv("OS_CCM_REGIONAL") == "true", balancers: readBalancers(file.section(inBalancer, "")), classes: map[string]networks{},
		noIPv6: networking.flag("ipv6-support-disabled", false), routerID: file.section(inRoute, "").text("router-id"),
		publicNetworks: networking.list("public-network-name"), internalNetworks: networking.list("internal-network-name"),
		addressOrder: read(networking, "address-sort-order", "ranges with commas", nil, parsePrefixes),
	}
	for _, e := range file.entries {
		if strings.EqualFold(e.section, inClass) && e.class != "" {
			c.classes[e.class] = readNetworks(file.section(inClass, e.class).text)
		}
	}
	c.credential, err = readCredential(file.section(inGlobal, ""), source.Secret)
	return c, errors.Join(append(file.faults, err)...)
}

func parsePrefixes(text string) (prefixes []netip.Prefix, err error) {
	for _, item := range controller.SplitList(text) {
		prefix, err := netip.ParsePrefix(item)
		if err != nil {
			return nil, err
		}
		prefixes = append(prefixes, prefix)
	}
	return prefixes, nil
}

func readBalancers(s section) balancerDefaults {
	s.choice("lb-version", "v2", "v2")
	d := balancerDefaults{
		networks: readNetworks(s.text),
		enabled:  s.flag("enabled", true), internal: s.flag("internal-lb", false),
		serial: s.flag("provider-requires-serial-api-calls", false), cascade: s.flag("cascade-delete", true),
		provider: s.text("lb-provider"), method: s.text("lb-method"), flavor: s.text("flavor-id"), zone: s.text("availability-zone"), nodeSelector: s.text("node-selector"),
		mustSecure: s.flag("manage-security-groups", false), mostShared: s.number("max-shared-lb", 2),
		monitors: s.flag("create-monitor", false),
		monitor: monitorTiming{
			Delay: s.seconds("monitor-delay", 5), Timeout: s.seconds("monitor-timeout", 3),
			Retries: s.number("monitor-max-retries", 1), RetriesDown: s.number("monitor-max-retries-down", 3),
		},
		tlsRef: s.text("default-tls-container-ref"), inBarbican: s.choice("container-store", "barbican", "barbican", "external") == "barbican",
	}
	d.neverSecure = !d.mustSecure && len(s.faults) == 0 && !s.flag("manage-security-groups", true)
	if suffix := cmp.Or(s.text("ingress-hostname-suffix"), "nip.io"); s.flag("enable-ingress-hostname", false) {
		d.hostnameSuffix = suffix
	}
	return d
}

// renamed holds the keys of clouds.yaml that cloud.conf spells in another way than with hyphens.
var renamed = map[string]string{
	"region_name": "region", "interface": "os-endpoint-type", "cacert": "ca-file", "cert": "cert-file", "key": "key-file", "insecure": "tls-insecure",
	"project_domain_id": "tenant-domain-id", "project_domain_name": "tenant-domain-name",
}

func spell(key string) string { return cmp.Or(renamed[key], strings.ReplaceAll(key, "_", "-")) }

var credentialKeys = strings.Fields(`auth_url region_name interface username user_id password token trust_id tenant_id tenant_name
	domain_id domain_name user_domain_id user_domain_name project_domain_id project_domain_name
	application_credential_id application_credential_name application_credential_secret cacert cert key`)

func readCredential(s section, secret map[string]string) (auth.Credential, error) {
	given := auth.Given{
		Source: s.name, Values: map[string]string{}, Spell: func(key string) string { return "[Global] " + spell(key) },
		UseClouds: s.flag("use-clouds", false), CloudsFile: s.text("clouds-file"), Cloud: s.text("cloud"),
	}
	for _, key := range credentialKeys {
		given.Values[key] = s.text(spell(key))
	}
	if s.flag("tls-insecure", false) {
		given.Values["insecure"] = "true"
	}
	if id, password := s.text("trustee-id"), s.text("trustee-password"); id != "" && given.Values["trust_id"] != "" {
		given.Values["user_id"], given.Values["password"] = id, password
	}
	// A file may be in the Secret without being mounted. Kubespray gives its CA a name of its own there.
	for key, fallback := range map[string]string{"cacert": secret["ca.cert"], "cert": "", "key": ""} {
		if file := given.Values[key]; file != "" {
			_, absent := os.Stat(file)
			if content := secret[path.Base(file)]; content != "" || absent != nil && fallback != "" {
				given.Values[key] = cmp.Or(content, fallback)
			}
		}
	}
	return given.Credential()
}
