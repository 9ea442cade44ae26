package aws

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/iam"

	"github.com/slipway/slipway/internal/plan"
	"github.com/slipway/slipway/internal/terraform"
)

func (c *cluster) roleKind() kind {
	return kind{
		Kind: plan.Kind{Name: kindRole, List: c.listRoles, Create: c.createRole, Update: c.updateRole, Delete: c.deleteRole},
		Terraform: terraform.Type{
			Name: "aws_iam_role", Files: map[string]terraform.Encoding{"assume_role_policy": terraform.Text}, Adapt: withoutDigests,
		},
	}
}

func (c *cluster) createRole(ctx context.Context, r plan.Resource) (plan.Object, error) {
	name := r.Inputs.String("name")
	out, err := c.iam().CreateRole(ctx, &iam.CreateRoleInput{
		RoleName: &name, Path: new(r.Inputs.String("path")), AssumeRolePolicyDocument: new(r.Inputs.String("assume_role_policy")),
		PermissionsBoundary: unlessZero(r.Fields.String("permissions_boundary")), Tags: toIAMTags(r.Fields.Map("tags")),
	})
	if err != nil {
		return plan.Object{}, unlessPolicyIsMissing(err, "spec.iam.permissionsBoundary", r.Fields.String("permissions_boundary"))
	}
	o := made(r, name)
	o.Attrs["name"], o.Attrs["arn"] = name, aws.ToString(out.Role.Arn)
	return o, nil
}

// unlessPolicyIsMissing keeps a mistyped ARN from being waited for like a role that is new.
func unlessPolicyIsMissing(err error, setting, policy string) error {
	if policy != "" && isGone(err) && strings.Contains(err.Error(), policy) {
		return fmt.Errorf("%s: IAM has no policy %s; create it, or correct the ARN", setting, policy)
	}
	return err
}

func (c *cluster) updateRole(ctx context.Context, o plan.Object, r plan.Resource, changed []string) (_ plan.Object, err error) {
	for _, field := range changed {
		switch boundary := r.Fields.String("permissions_boundary"); {
		case field == "assume_role_policy_digest":
			_, err = c.iam().UpdateAssumeRolePolicy(ctx, &iam.UpdateAssumeRolePolicyInput{RoleName: &o.ID, PolicyDocument: new(r.Inputs.String("assume_role_policy"))})
		case field == "permissions_boundary" && boundary == "":
			_, err = c.iam().DeleteRolePermissionsBoundary(ctx, &iam.DeleteRolePermissionsBoundaryInput{RoleName: &o.ID})
		case field == "permissions_boundary":
			_, err = c.iam().PutRolePermissionsBoundary(ctx, &iam.PutRolePermissionsBoundaryInput{RoleName: &o.ID, PermissionsBoundary: &boundary})
			err = unlessPolicyIsMissing(err, "spec.iam.permissionsBoundary", boundary)
		default:
			set, remove := tagChanges(o, r)
			if len(remove) > 0 {
				_, err = c.iam().UntagRole(ctx, &iam.UntagRoleInput{RoleName: &o.ID, TagKeys: remove})
			}
			if len(set) > 0 && err == nil {
				_, err = c.iam().TagRole(ctx, &iam.TagRoleInput{RoleName: &o.ID, Tags: toIAMTags(set)})
			}
		}
		if err != nil {
			return o, err
		}
	}
	return updated(o, r, changed), nil
}

// deleteRole takes the inline policies that others have added with it, since IAM deletes no role that has one.
func (c *cluster) deleteRole(ctx context.Context, o plan.Object) error {
	names, err := c.inlinePolicyNames(ctx, o.ID)
	if err != nil {
		return err
	}
	for _, name := range names {
		if _, err := c.iam().DeleteRolePolicy(ctx, &iam.DeleteRolePolicyInput{RoleName: &o.ID, PolicyName: &name}); ignoreGone(err) != nil {
			return err
		}
	}
	_, err = c.iam().DeleteRole(ctx, &iam.DeleteRoleInput{RoleName: &o.ID})
	return err
}

func (c *cluster) rolePolicyKind() kind {
	put := func(ctx context.Context, r plan.Resource) (plan.Object, error) {
		role, name := r.Fields.String("role"), r.Inputs.String("name")
		_, err := c.iam().PutRolePolicy(ctx, &iam.PutRolePolicyInput{RoleName: &role, PolicyName: &name, PolicyDocument: new(r.Inputs.String("policy"))})
		if name == additionalPolicyName && hasCode(err, "MalformedPolicyDocument") {
			err = fmt.Errorf("%w; correct spec.additionalPolicies", err)
		}
		return made(r, role+":"+name), err
	}
	return kind{
		Kind: plan.Kind{
			Name: kindRolePolicy, List: c.ofEachRole(c.listRolePolicies), Create: put, Fixed: []string{"role"}, Uses: []string{kindRole},
			Update: func(ctx context.Context, _ plan.Object, r plan.Resource, _ []string) (plan.Object, error) {
				return put(ctx, r)
			},
			Delete: func(ctx context.Context, o plan.Object) error {
				role, name, _ := strings.Cut(o.ID, ":")
				_, err := c.iam().DeleteRolePolicy(ctx, &iam.DeleteRolePolicyInput{RoleName: &role, PolicyName: &name})
				return err
			},
		},
		Terraform: terraform.Type{Name: "aws_iam_role_policy", Files: map[string]terraform.Encoding{"policy": terraform.Text}, Adapt: withoutDigests},
	}
}

func (c *cluster) attachmentKind() kind {
	return kind{
		Kind: plan.Kind{
			Name: kindPolicyAttachment, List: c.ofEachRole(c.listAttachments), Uses: []string{kindRole},
			Create: func(ctx context.Context, r plan.Resource) (plan.Object, error) {
				role, policy := r.Fields.String("role"), r.Fields.String("policy_arn")
				_, err := c.iam().AttachRolePolicy(ctx, &iam.AttachRolePolicyInput{RoleName: &role, PolicyArn: &policy})
				return made(r, role+"/"+policy), unlessPolicyIsMissing(err, "spec.externalPolicies", policy)
			},
			Delete: func(ctx context.Context, o plan.Object) error {
				_, err := c.iam().DetachRolePolicy(ctx, &iam.DetachRolePolicyInput{RoleName: new(o.Fields.String("role")), PolicyArn: new(o.Fields.String("policy_arn"))})
				return err
			},
		},
		Terraform: terraform.Type{Name: "aws_iam_role_policy_attachment"},
	}
}

func (c *cluster) profileKind() kind {
	return kind{
		Kind: plan.Kind{
			Name: kindProfile, List: c.listProfiles, Create: c.createProfile, Update: c.updateProfile, Delete: c.deleteProfile,
			Uses: []string{kindRole},
		},
		Terraform: terraform.Type{Name: "aws_iam_instance_profile"},
	}
}

func (c *cluster) createProfile(ctx context.Context, r plan.Resource) (plan.Object, error) {
	name := r.Inputs.String("name")
	_, err := c.iam().CreateInstanceProfile(ctx, &iam.CreateInstanceProfileInput{
		InstanceProfileName: &name, Path: new(r.Inputs.String("path")), Tags: toIAMTags(r.Fields.Map("tags")),
	})
	if err != nil {
		return plan.Object{}, err
	}
	o := made(r, name)
	o.Attrs["name"] = name
	return o, c.addRoleToProfile(ctx, name, r.Fields.String("role"))
}

func (c *cluster) addRoleToProfile(ctx context.Context, profile, role string) error {
	_, err := c.iam().AddRoleToInstanceProfile(ctx, &iam.AddRoleToInstanceProfileInput{InstanceProfileName: &profile, RoleName: &role})
	// The limit is one role, so the profile has had it since a request whose effect no list showed yet.
	return classifyWith(err, func(err error) bool { return isLagging(err) || hasCode(err, "LimitExceeded") })
}

func (c *cluster) emptyProfile(ctx context.Context, o plan.Object) error {
	role := o.Fields.String("role")
	if role == "" {
		return nil
	}
	_, err := c.iam().RemoveRoleFromInstanceProfile(ctx, &iam.RemoveRoleFromInstanceProfileInput{InstanceProfileName: &o.ID, RoleName: &role})
	return ignoreGone(err)
}

func (c *cluster) updateProfile(ctx context.Context, o plan.Object, r plan.Resource, changed []string) (plan.Object, error) {
	if slices.Contains(changed, "role") {
		if err := c.emptyProfile(ctx, o); err != nil {
			return o, err
		}
		if err := c.addRoleToProfile(ctx, o.ID, r.Fields.String("role")); err != nil {
			return o, err
		}
	}
	set, remove := tagChanges(o, r)
	if len(remove) > 0 {
		if _, err := c.iam().UntagInstanceProfile(ctx, &iam.UntagInstanceProfileInput{InstanceProfileName: &o.ID, TagKeys: remove}); err != nil {
			return o, err
		}
	}
	if len(set) > 0 {
		if _, err := c.iam().TagInstanceProfile(ctx, &iam.TagInstanceProfileInput{InstanceProfileName: &o.ID, Tags: toIAMTags(set)}); err != nil {
			return o, err
		}
	}
	return updated(o, r, changed), nil
}

func (c *cluster) deleteProfile(ctx context.Context, o plan.Object) error {
	if err := c.emptyProfile(ctx, o); err != nil {
		return err
	}
	_, err := c.iam().DeleteInstanceProfile(ctx, &iam.DeleteInstanceProfileInput{InstanceProfileName: &o.ID})
	return err
}
