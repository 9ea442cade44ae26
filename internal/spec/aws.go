package spec

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// Fields with the tag only:"aws" are read from a manifest, and checked, only for a cluster on AWS.

// Route is one more route of a private subnet.
type Route struct {
	CIDR string `json:"cidr,omitempty"`
	// Target is an ID that starts with pcx-, i-, nat-, tgw- or igw-.
	Target string `json:"target,omitempty"`
}

// EgressKind says how a private subnet reaches the Internet.
type EgressKind string

// The kinds of Subnet.Egress. Those that end in a hyphen are how its ID starts.
const (
	// EgressOwn is a NAT gateway of the cluster's, at Subnet.PublicIP if that is set.
	EgressOwn EgressKind = ""
	// EgressElasticIP is a NAT gateway of the cluster's, at an address of the user's.
	EgressElasticIP      EgressKind = "eipalloc-"
	EgressNATGateway     EgressKind = "nat-"
	EgressInstance       EgressKind = "i-"
	EgressTransitGateway EgressKind = "tgw-"
	// EgressExternal leaves the subnet's routes to the user.
	EgressExternal EgressKind = "External"
)

// EgressKind returns the kind of a valid Egress.
func (s Subnet) EgressKind() EgressKind {
	if prefix, _, ok := strings.Cut(s.Egress, "-"); ok {
		return EgressKind(prefix + "-")
	}
	return EgressKind(s.Egress)
}

// LeavesRoutesOf reports whether all private subnets of a zone exist already, and so have their routes.
func (s ClusterSpec) LeavesRoutesOf(zone string) bool {
	return !slices.ContainsFunc(s.Subnets, func(subnet Subnet) bool {
		return subnet.Zone == zone && subnet.Type == SubnetPrivate && subnet.ID == ""
	})
}

// BalancerSubnet puts the API's load balancer into one of the cluster's subnets.
type BalancerSubnet struct {
	Name string `json:"name,omitempty"`
	// AllocationID is an Elastic IP for a public balancer.
	AllocationID string `json:"allocationId,omitempty"`
	// PrivateIPv4Address is for an internal one.
	PrivateIPv4Address string `json:"privateIPv4Address,omitempty"`
}

// AccessLog says where a load balancer's log goes. There is none without a Bucket.
type AccessLog struct {
	Bucket       string `json:"bucket,omitempty"`
	BucketPrefix string `json:"bucketPrefix,omitempty"`
}

// BastionLoadBalancer describes the load balancer in front of the bastions.
type BastionLoadBalancer struct {
	// Type is LoadBalancerInternal, or else the balancer is public.
	Type                     string   `json:"type,omitempty"`
	AdditionalSecurityGroups []string `json:"additionalSecurityGroups,omitempty"`
}

// APIBalancer returns the load balancer that the API always has on AWS.
func (s ClusterSpec) APIBalancer() APILoadBalancer {
	balancer := *cmp.Or(s.API.LoadBalancer, &APILoadBalancer{})
	balancer.Type = cmp.Or(balancer.Type, LoadBalancerPublic)
	return balancer
}

// IAM holds settings of all roles that Slipway makes.
type IAM struct {
	// AllowContainerRegistry lets nodes pull from ECR.
	AllowContainerRegistry bool `json:"allowContainerRegistry,omitempty"`
	// PermissionsBoundary is the ARN of a policy.
	PermissionsBoundary string `json:"permissionsBoundary,omitempty"`
}

// policyRoles are kOps's keys in AdditionalPolicies and ExternalPolicies.
var policyRoles = map[string]GroupRole{"master": GroupControlPlane, "control-plane": GroupControlPlane, "node": GroupNode, "bastion": GroupBastion}

// AdditionalStatements returns the valid statements that the user adds to a role's policy.
func (s ClusterSpec) AdditionalStatements(role GroupRole) (statements []Values) {
	for _, key := range slices.Sorted(maps.Keys(s.AdditionalPolicies)) {
		if policyRoles[key] == role {
			parsed, _ := parseStatements(s.AdditionalPolicies[key])
			statements = append(statements, parsed...)
		}
	}
	return statements
}

func parseStatements(text string) (statements []Values, err error) {
	if strings.TrimSpace(text) == "" {
		return nil, nil
	}
	if err := json.Unmarshal([]byte(text), &statements); err != nil {
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			return nil, fmt.Errorf("is not JSON, at its line %d: %w", 1+strings.Count(text[:syntax.Offset], "\n"), err)
		}
		return nil, errors.New(`is not a list of statements; write only what a policy has under "Statement", in [ and ]`)
	}
	return statements, nil
}

// ExternalPolicyARNs returns the managed policies of a role, sorted and each once.
func (s ClusterSpec) ExternalPolicyARNs(role GroupRole) (arns []string) {
	for key, listed := range s.ExternalPolicies {
		if policyRoles[key] == role {
			arns = append(arns, listed...)
		}
	}
	slices.Sort(arns)
	return slices.Compact(arns)
}

// EBSCSIDriver holds settings of the add-on that gives pods EBS volumes.
type EBSCSIDriver struct {
	// Enabled is true unless it is set.
	Enabled           *bool `json:"enabled,omitempty"`
	VolumeAttachLimit int   `json:"volumeAttachLimit,omitempty"`
}

// CloudControllerManager holds settings of the add-on that gives Services load balancers.
type CloudControllerManager struct {
	Image    string `json:"image,omitempty"`
	LogLevel *int   `json:"logLevel,omitempty"`
}

// Target holds settings of what `update cluster --target` writes.
type Target struct {
	Terraform TerraformTarget `json:"terraform,omitzero"`
}

// TerraformTarget holds settings of kubernetes.tf.
type TerraformTarget struct {
	// ProviderExtraConfig are further arguments of the provider's block.
	ProviderExtraConfig map[string]string `json:"providerExtraConfig,omitempty"`
	// FilesProviderExtraConfig are those of the provider that writes to the state bucket.
	FilesProviderExtraConfig map[string]string `json:"filesProviderExtraConfig,omitempty"`
}

// zoneForm takes zones such as eu-west-1a and us-gov-east-1b, Local Zones such as
// us-west-2-lax-1a, and Wavelength Zones such as us-east-1-wl1-bos-wlz-1.
var zoneForm = regexp.MustCompile(`^([a-z]{2,4}(?:-[a-z]+)+-\d+)(?:[a-z]|(?:-[a-z0-9]+)+)$`)

// RegionOfZone returns the region of one of AWS's zones, or "" if the name is not that of one.
func RegionOfZone(zone string) string {
	if parts := zoneForm.FindStringSubmatch(zone); parts != nil {
		return parts[1]
	}
	return ""
}

// Region returns the AWS region that the subnets' zones are in.
func (s ClusterSpec) Region() string {
	for _, subnet := range s.Subnets {
		if region := RegionOfZone(subnet.Zone); region != "" {
			return region
		}
	}
	return ""
}

const prefixListStart = "pl-"

// PrefixLists returns the managed prefix lists in a list such as SSHAccess, which AccessRanges leaves out.
func PrefixLists(list []string) []string {
	ids := slices.DeleteFunc(slices.Clone(list), func(text string) bool { return !strings.HasPrefix(text, prefixListStart) })
	slices.Sort(ids)
	return slices.Compact(ids)
}

var hostedZoneForm = regexp.MustCompile(`^(?:/hostedzone/)?([A-Z0-9]{8,32})$`)

// HostedZoneID returns the ID in DNSZone, or "" if that is a name.
func (s ClusterSpec) HostedZoneID() string {
	if parts := hostedZoneForm.FindStringSubmatch(s.DNSZone); parts != nil {
		return parts[1]
	}
	return ""
}
