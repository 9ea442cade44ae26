package kops

import (
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/slipway/slipway/internal/spec"
)

// ClusterOptions are the flags of `create cluster`.
type ClusterOptions struct {
	Name, Cloud, KubernetesVersion, Channel, Networking, Authorization string
	FeatureGates, AdminAccess, SSHAccess                               []string
	APIPublicName, SSHPublicKeyFile                                    string
	LocalEgress                                                        bool
	Edits                                                              Edits

	ControlPlane, Nodes Machines
	Image, BastionImage string
	Bastion             bool
	AssociatePublicIP   *bool
	CloudLabels         string

	Topology, DNS, DNSZone, NetworkID      string
	NetworkCIDRs, Subnets, UtilitySubnets  []string
	DisableSubnetTags                      bool
	APILoadBalancerType, APISSLCertificate string
	DiscoveryStore                         string

	EtcdClusters       []string
	EtcdStorageType    string
	EncryptEtcdStorage *bool

	OpenStack OpenStack
}

// Machines are the flags that exist both for the control plane and for nodes.
type Machines struct {
	// Count is nil for the default, which depends on the zones.
	Count                 *int
	Zones, SecurityGroups []string
	// Sizes has commas between the machine types of a mixed group.
	Sizes, Image, Tenancy, VolumeType string
	VolumeSize                        int
}

var hetznerZone = regexp.MustCompile(`^((fsn|nbg|hel)\d|ash|hil|sin)$`)

func (o *ClusterOptions) chooseCloud() error {
	if zones := o.Nodes.Zones; o.Cloud == "" && len(zones) > 0 {
		if spec.RegionOfZone(zones[0]) != "" {
			o.Cloud = spec.CloudAWS
		} else if hetznerZone.MatchString(zones[0]) {
			o.Cloud = spec.CloudHetzner
		}
	}
	switch o.Cloud {
	case spec.CloudAWS, spec.CloudOpenStack, spec.CloudHetzner, spec.CloudLocal:
		return nil
	case "":
		return errors.New("say where the machines come from with --cloud, such as --cloud local")
	case spec.CloudMetal:
		return errors.New("--cloud metal needs a list of hosts; give `slipway apply` an inventory or a manifest, or `slipway create -f` a manifest")
	}
	return fmt.Errorf("--cloud %s: Slipway has no such provider; choose local, aws, openstack or hetzner", o.Cloud)
}

// choose returns the one of allowed that a flag's value names in any case, or the first if it is empty.
func choose(flag, value string, allowed ...string) (string, error) {
	for _, choice := range allowed {
		if value == "" || strings.EqualFold(value, choice) {
			return choice, nil
		}
	}
	return "", fmt.Errorf("--%s %s: choose one of %s", flag, value, strings.ToLower(strings.Join(allowed, ", ")))
}

// networks maps the values of --networking to a manifest's key and its options.
var networks = map[string]object{
	"flannel":               {"flannel": object{"backend": "vxlan"}},
	"flannel-vxlan":         {"flannel": object{"backend": "vxlan"}},
	"flannel-udp":           {"flannel": object{"backend": "udp"}},
	"kopeio-vxlan":          {"kopeio": object{}},
	"kube-router":           {"kuberouter": object{}},
	"amazon-vpc-routed-eni": {"amazonvpc": object{}},
	"cilium-etcd":           {"cilium": object{"etcdManaged": true}},
	"cilium-eni":            {"cilium": object{"ipam": "eni"}},
}

func networking(name string) (object, error) {
	if network := networks[name]; network != nil {
		return network, nil
	}
	name, err := choose("networking", name, strings.Fields("builtin calico canal cilium cni kubenet kindnet flannel kube-router amazonvpc kopeio external weave")...)
	if network := networks[name]; network != nil {
		return network, nil
	}
	return object{name: object{}}, err
}

func featureGates(names []string) (object, error) {
	gates := object{}
	for _, name := range names {
		name = strings.TrimSpace(name)
		gate := strings.TrimLeft(name, "+-")
		if gate == "" || strings.Contains(gate, "=") {
			return nil, fmt.Errorf("--kubernetes-feature-gates %q: write a gate's name, with - in front to turn it off", name)
		}
		gates[gate] = fmt.Sprint(name[0] != '-')
	}
	return gates, nil
}

// cloudLabels reads a=b,c="d,e".
func cloudLabels(text string) (object, error) {
	reader := csv.NewReader(strings.NewReader(strings.ReplaceAll(text, ",", "\n")))
	reader.Comma, reader.FieldsPerRecord, reader.TrimLeadingSpace = '=', 2, true
	pairs, err := reader.ReadAll()
	if err != nil {
		return nil, errors.New(`--cloud-labels: write key=value pairs with commas between them, and "quotes" around a value that holds = or a comma`)
	}
	labels := object{}
	for _, pair := range pairs {
		labels[pair[0]] = strings.ReplaceAll(pair[1], "\n", ",")
	}
	return labels, nil
}

func (m Machines) count(flag string, fallback int) (int, error) {
	count := *cmp.Or(m.Count, &fallback)
	if count < 0 || count > spec.MaxHosts {
		return 0, fmt.Errorf("--%s %d: give a number from 0 to %d", flag, count, spec.MaxHosts)
	}
	return count, nil
}

func distinct(items []string) (kept []string) {
	for _, item := range items {
		if item = strings.TrimSpace(item); item != "" && !slices.Contains(kept, item) {
			kept = append(kept, item)
		}
	}
	return kept
}

func either[T any](condition bool, yes, no T) T {
	if condition {
		return yes
	}
	return no
}
