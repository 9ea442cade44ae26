package spec

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// aws checks what AWS would refuse halfway through a build, or what would leave the cluster broken.
func (v *validator) aws() {
	s := v.Config.Cluster.Spec
	if len(s.Subnets) <= maxSubnets {
		v.vpc()
		v.egress()
		v.balancers()
	}
	v.iam()
	v.clusterTags()
	v.etcdVolumes()
	for _, group := range v.Config.Groups {
		v.awsGroup(group)
	}
	if calico := s.Networking.Calico; calico != nil {
		if vxlan, ipip := calico.Encapsulation(); vxlan == Never && ipip == Never {
			v.failf("spec.networking.calico", "a VPC drops pods' packets unless they are encapsulated; set encapsulationMode to vxlan or ipip, and remove Never")
		}
	}
	v.optional("spec.cloudConfig.elbSecurityGroup", s.CloudConfig.ElbSecurityGroup, idOf("sg-"))
	v.optional("spec.cloudControllerManager.image", s.CloudControllerManager.Image, checkImageName)
	v.entries("spec.target.terraform.providerExtraConfig", s.Target.Terraform.ProviderExtraConfig, checkProviderArgument)
	v.entries("spec.target.terraform.filesProviderExtraConfig", s.Target.Terraform.FilesProviderExtraConfig, checkProviderArgument)
}

var idEndForm = regexp.MustCompile(`^[0-9a-z][-0-9a-z]{0,63}$`)

// idOf returns a check for IDs that start in one of the given ways.
func idOf(starts ...string) func(string) error {
	return func(id string) error {
		for _, start := range starts {
			if end, ok := strings.CutPrefix(id, start); ok && idEndForm.MatchString(end) {
				return nil
			}
		}
		return fmt.Errorf("%q is not an ID that starts with %s, such as %s0123456789abcdef0", id, strings.Join(starts, " or "), starts[0])
	}
}

var arnForm = longForm(`^arn:aws[-a-z]*:([a-z]+):[-a-z0-9]*:(?:\d{12}|aws):([-a-z]+)/[[:graph:]]{0,1000}[^/\s]$`)

// arnOf returns a check for the ARNs of one type of a service's resources.
func arnOf(service, resource string) func(string) error {
	region := "REGION"
	if service == "iam" {
		region = ""
	}
	return func(arn string) error {
		if parts := arnForm().FindStringSubmatch(arn); parts == nil || parts[1] != service || parts[2] != resource {
			return fmt.Errorf("%q is not an ARN of the form arn:aws:%s:%s:ACCOUNT:%s/NAME", arn, service, region, resource)
		}
		return nil
	}
}

func checkAWSAccess(text string) error {
	if strings.HasPrefix(text, prefixListStart) {
		return idOf(prefixListStart)(text)
	}
	return checkAccess(text)
}

var imageNameForm = longForm(`^[a-z0-9][-A-Za-z0-9_.:/@]{0,500}$`)

func checkImageName(image string) error {
	if !imageNameForm().MatchString(image) {
		return fmt.Errorf("%q is not the name of an image, such as registry.example.com/controller:v1", image)
	}
	return nil
}

var argumentForm = regexp.MustCompile(`^[a-z][a-z0-9_]*$`)

func checkProviderArgument(name, value string) error {
	switch {
	case !argumentForm.MatchString(name):
		return fmt.Errorf("%q is not the name of an argument of Terraform's provider, such as max_retries", name)
	case slices.Contains([]string{"access_key", "secret_key", "token"}, name):
		return errors.New("would put a credential into kubernetes.tf; give Terraform a profile, or environment variables")
	case name == "region" || name == "alias":
		return errors.New("is set by Slipway; remove it")
	}
	return checkLine(value)
}

func (v *validator) iam() {
	s := v.Config.Cluster.Spec
	v.optional("spec.iam.permissionsBoundary", s.IAM.PermissionsBoundary, arnOf("iam", "policy"))
	v.entries("spec.additionalPolicies", s.AdditionalPolicies, func(role, text string) error {
		return cmp.Or(checkPolicyRole(role), checkStatements(text))
	})
	for _, role := range slices.Sorted(maps.Keys(s.ExternalPolicies)) {
		if err := checkPolicyRole(role); err != nil {
			v.check("spec.externalPolicies", err)
			continue
		}
		v.each("spec.externalPolicies."+role, s.ExternalPolicies[role], arnOf("iam", "policy"))
	}
}

func checkPolicyRole(role string) error {
	if policyRoles[role] == "" {
		return fmt.Errorf("%q is not a role; use control-plane (or master), node or bastion", role)
	}
	return nil
}

// statementKeys are those that IAM takes in a role's policy.
var statementKeys = strings.Fields("Sid Effect Action NotAction Resource NotResource Condition")

func checkStatements(text string) error {
	statements, err := parseStatements(text)
	for i, statement := range statements {
		for _, key := range slices.Sorted(maps.Keys(statement)) {
			if !slices.Contains(statementKeys, key) {
				return fmt.Errorf("statement %d has the key %q; a role's statements take only %s", i+1, key, strings.Join(statementKeys, ", "))
			}
		}
		if effect := statement["Effect"]; effect != "Allow" && effect != "Deny" {
			return fmt.Errorf(`statement %d needs an "Effect" of "Allow" or "Deny"`, i+1)
		}
		for _, key := range []string{"Action", "Resource"} {
			if (statement[key] == nil) == (statement["Not"+key] == nil) {
				return fmt.Errorf("statement %d needs either %q or %q", i+1, key, "Not"+key)
			}
		}
	}
	return err
}

const (
	maxTagKey   = 128
	maxTagValue = 256
	// maxUserTags leaves room for Slipway's own, and for those of AWS's controllers, among the 50 of a resource.
	maxUserTags = 36
)

// tagForm is what IAM and load balancers take. EC2 takes more.
var tagForm = regexp.MustCompile(`^[\pL\pZ\pN_.:/=+\-@]*$`)

func (v *validator) clusterTags() {
	labels := v.Config.Cluster.Spec.CloudLabels
	v.tags("spec.cloudLabels", labels)
	if len(labels) > maxUserTags {
		v.failf("spec.cloudLabels", "has %d tags, and AWS leaves room for %d beside Slipway's own; remove some", len(labels), maxUserTags)
	}
}

func (v *validator) tags(path string, labels map[string]string) {
	const ofCluster = "kubernetes.io/cluster/"
	folded := map[string]string{}
	v.entries(path, labels, func(key, value string) error {
		lower := strings.ToLower(key)
		twin := folded[lower]
		folded[lower] = key
		switch {
		case key == "" || len([]rune(key)) > maxTagKey || len([]rune(value)) > maxTagValue:
			return fmt.Errorf("a tag's key has 1 to %d characters, and its value at most %d; change %q", maxTagKey, maxTagValue, key)
		case !tagForm.MatchString(key + value):
			return fmt.Errorf("AWS takes only letters, digits, spaces and _ . : / = + - @ in a tag; change %q", key)
		case strings.HasPrefix(lower, "aws:"):
			return fmt.Errorf("keys that start with aws: are AWS's own; rename %q", key)
		case strings.HasPrefix(lower, "slipway/"), lower == "kubernetescluster", strings.HasPrefix(key, ofCluster) && key != ofCluster+v.Config.Name():
			return fmt.Errorf("%q is among the tags that say which cluster owns a resource; rename it", key)
		case lower == "name" && (key != "Name" || path == "spec.cloudLabels"):
			return errors.New("each resource has its own tag Name; remove this, or set Name in a group's cloudLabels")
		case twin != "":
			return fmt.Errorf("IAM takes %q and %q for one key; keep one", twin, key)
		}
		return nil
	})
}
