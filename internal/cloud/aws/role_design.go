package aws

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/iam"

	"github.com/slipway/slipway/internal/plan"
	"github.com/slipway/slipway/internal/pull"
	"github.com/slipway/slipway/internal/spec"
)

const (
	roleNameLimit = 64
	// The names of a role's inline policies. Any other is somebody else's.
	ownPolicyName        = "slipway"
	additionalPolicyName = "slipway-additional"
)

// roleWords are kOps's names for the roles.
var roleWords = map[spec.GroupRole]string{spec.GroupControlPlane: "masters", spec.GroupNode: "nodes", spec.GroupBastion: "bastions"}

// roleKey is the key of an IAM role. Its instance profile and its own policy have the same name.
func (n names) roleKey(role spec.GroupRole) plan.Key {
	return plan.Key{Kind: kindRole, Name: n.named(roleWords[role])}
}

func policyKeyName(role, policy string) string {
	if policy == additionalPolicyName {
		return "additional." + role
	}
	return role
}

// attachmentKeyName has a hash, since policies in two accounts or paths may have one name.
func attachmentKeyName(role, policyARN string) string {
	return policyARN[strings.LastIndex(policyARN, "/")+1:] + "-" + shortHash(policyARN, 4) + "." + role
}

// needsRole reports whether a group of that role has no profile of the user's.
func needsRole(config spec.Config, role spec.GroupRole) bool {
	return slices.ContainsFunc(config.Groups, func(g spec.InstanceGroup) bool { return g.Spec.Role == role && g.Spec.IAM.Profile == "" })
}

func existingProfiles(config spec.Config, role spec.GroupRole) (arns []string) {
	for _, group := range config.Groups {
		if group.Spec.Role == role && group.Spec.IAM.Profile != "" {
			arns = append(arns, group.Spec.IAM.Profile)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(arns)))
}

// sharedProfiles warns of each profile that gives other machines the control plane's rights.
func sharedProfiles(config spec.Config) (warnings []string) {
	privileged := existingProfiles(config, spec.GroupControlPlane)
	for _, group := range config.Groups {
		if group.Spec.Role != spec.GroupControlPlane && slices.Contains(privileged, group.Spec.IAM.Profile) {
			warnings = append(warnings, fmt.Sprintf("group %s has the control plane's instance profile, so its machines can read the cluster's CA keys; give it a profile of its own", group.Metadata.Name))
		}
	}
	return warnings
}

func (d *design) rights() rights {
	driver := d.spec.CloudConfig.AWSEBSCSIDriver.Enabled
	return rights{
		partition: d.facts.Partition, region: d.facts.Region, clusterID: d.ClusterID, folder: d.Folder,
		registry: d.spec.IAM.AllowContainerRegistry, volumes: driver == nil || *driver,
		profiles: existingProfiles(d.Config, spec.GroupNode), backupStore: d.spec.BackupPolicy().Store,
	}
}

func (d *design) addRoles() error {
	for _, role := range []spec.GroupRole{spec.GroupControlPlane, spec.GroupNode, spec.GroupBastion} {
		if needsRole(d.Config, role) || d.facts.Running.OwnProfile[roleTags[role]] {
			if err := d.addRole(role); err != nil {
				return err
			}
		}
	}
	return nil
}

func (d *design) addRole(role spec.GroupRole) error {
	key := d.roleKey(role)
	name := d.uniqueName(key.Name, roleNameLimit)
	d.add(plan.Resource{
		Key: key,
		Fields: plan.Fields{
			"assume_role_policy_digest": digest(trustPolicy()),
			"permissions_boundary":      d.spec.IAM.PermissionsBoundary,
			"tags":                      d.tags(key.Name, map[string]string{pull.TagRole: roleTags[role]}),
		},
		Inputs: plan.Fields{"name": name, "path": d.iamPath(), "assume_role_policy": trustPolicy()},
	})
	owner := plan.Ref{Key: key, Attr: "name"}

	size := 0
	addPolicy := func(name, text string) {
		size += policySize(text)
		d.add(plan.Resource{
			Key:    plan.Key{Kind: kindRolePolicy, Name: policyKeyName(key.Name, name)},
			Fields: plan.Fields{"role": owner, "policy_digest": digest(text)},
			Inputs: plan.Fields{"name": name, "policy": text},
		})
	}
	if statements := d.rights().of(roleTags[role]); len(statements) > 0 {
		addPolicy(ownPolicyName, policyOf(statements))
	}
	own := size
	if statements := d.spec.AdditionalStatements(role); len(statements) > 0 {
		addPolicy(additionalPolicyName, policyOf(statements))
	}
	if own > inlinePolicyLimit {
		return fmt.Errorf("the policy of %s would have %d characters, and IAM takes %d; use a state store with a shorter path", key, own, inlinePolicyLimit)
	} else if size > inlinePolicyLimit {
		return fmt.Errorf("spec.additionalPolicies: the statements for %s have %d characters, and IAM leaves room for %d beside Slipway's own; "+
			"move some into a managed policy, and name that in spec.externalPolicies", roleWords[role], size-own, inlinePolicyLimit-own)
	}

	for _, policy := range d.spec.ExternalPolicyARNs(role) {
		d.add(plan.Resource{
			Key:    plan.Key{Kind: kindPolicyAttachment, Name: attachmentKeyName(key.Name, policy)},
			Fields: plan.Fields{"role": owner, "policy_arn": policy},
		})
	}
	d.add(plan.Resource{
		Key:    plan.Key{Kind: kindProfile, Name: key.Name},
		Fields: plan.Fields{"role": owner, "tags": d.tags(key.Name)},
		Inputs: plan.Fields{"name": name, "path": d.iamPath()},
	})
	return nil
}

// policiesOf returns what gives a group's instances their rights.
func (d *design) policiesOf(group spec.InstanceGroup) (keys []plan.Key) {
	for _, r := range d.resources {
		owner, _ := r.Fields["role"].(plan.Ref)
		if group.Spec.IAM.Profile == "" && owner.Key == d.roleKey(group.Spec.Role) && r.Kind != kindProfile {
			keys = append(keys, r.Key)
		}
	}
	return keys
}

// checkProfiles passes if it may not look: those who bring their own profiles often have no rights in IAM.
func (c *cluster) checkProfiles(ctx context.Context) error {
	var faults []error
	seen := map[string]bool{"": true}
	for _, group := range c.Config.Groups {
		profile := group.Spec.IAM
		if seen[profile.Profile] {
			continue
		}
		seen[profile.Profile] = true
		found, err := fetch(ctx, c, "the instance profile "+profile.ProfileName(), func(ctx context.Context) (*iam.GetInstanceProfileOutput, error) {
			return c.iam().GetInstanceProfile(ctx, &iam.GetInstanceProfileInput{InstanceProfileName: new(profile.ProfileName())})
		})
		switch {
		case isDenied(err):
		case isGone(err):
			faults = append(faults, groupError(group, "iam.profile", "account %s has no instance profile called %s; create it, or remove the setting", c.account, profile.ProfileName()))
		case err != nil:
			return err
		case *found.InstanceProfile.Arn != profile.Profile:
			faults = append(faults, groupError(group, "iam.profile", "the ARN of %s is %s; write that", profile.ProfileName(), *found.InstanceProfile.Arn))
		case len(found.InstanceProfile.Roles) == 0 && group.Spec.Role != spec.GroupBastion:
			faults = append(faults, groupError(group, "iam.profile", "%s has no role, so its instances could not fetch their software; add one to it", profile.ProfileName()))
		}
	}
	return errors.Join(faults...)
}
