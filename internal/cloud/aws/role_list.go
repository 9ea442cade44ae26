package aws

import (
	"context"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	iamtypes "github.com/aws/aws-sdk-go-v2/service/iam/types"
	"golang.org/x/sync/errgroup"

	"github.com/slipway/slipway/internal/plan"
	"github.com/slipway/slipway/internal/spec"
)

// iamPageSize is the most that IAM allows.
const iamPageSize = 1000

func toIAMTags(tags map[string]string) []iamtypes.Tag {
	return tagList(tags, func(key, value *string) iamtypes.Tag { return iamtypes.Tag{Key: key, Value: value} })
}

func fromIAMTags(list []iamtypes.Tag) map[string]string {
	return tagMap(list, func(t iamtypes.Tag) (key, value *string) { return t.Key, t.Value })
}

// listEach asks about each item at once, since IAM's lists leave out tags and policies. One that is gone by then is left out.
func listEach[Item any](ctx context.Context, items []Item, list func(context.Context, Item) ([]plan.Object, error)) ([]plan.Object, error) {
	lists := make([][]plan.Object, len(items))
	group, ctx := errgroup.WithContext(ctx)
	for i, item := range items {
		group.Go(func() (err error) {
			lists[i], err = list(ctx, item)
			return ignoreGone(err)
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return slices.Concat(lists...), nil
}

// unlessIAMIsClosed lets a cluster whose groups all have the user's profiles do without rights in IAM.
func (c *cluster) unlessIAMIsClosed(err error) error {
	needsOne := slices.ContainsFunc(c.Config.Groups, func(g spec.InstanceGroup) bool { return g.Spec.IAM.Profile == "" })
	if isDenied(err) && len(c.Config.Groups) > 0 && !needsOne {
		return nil
	}
	return err
}

func (c *cluster) listRoles(ctx context.Context) ([]plan.Object, error) {
	return plan.Shared(ctx, "roles", func(ctx context.Context) ([]plan.Object, error) {
		pages := iamPages(c.iam().ListRoles, &iam.ListRolesInput{PathPrefix: new(c.iamPath()), MaxItems: aws.Int32(iamPageSize)})
		roles, err := allPages(ctx, pages, func(page *iam.ListRolesOutput) []iamtypes.Role { return page.Roles })
		if err != nil {
			return nil, c.unlessIAMIsClosed(err)
		}
		roles = slices.DeleteFunc(roles, func(r iamtypes.Role) bool { return aws.ToString(r.Path) != c.iamPath() })
		return listEach(ctx, roles, c.readRole)
	})
}

func (c *cluster) readRole(ctx context.Context, listed iamtypes.Role) ([]plan.Object, error) {
	out, err := c.iam().GetRole(ctx, &iam.GetRoleInput{RoleName: listed.RoleName})
	if err != nil {
		return nil, err
	}
	role := out.Role
	o, ours := c.object(aws.ToString(role.RoleName), fromIAMTags(role.Tags))
	if !ours {
		return nil, nil
	}
	o.Attrs["name"], o.Attrs["arn"] = o.ID, aws.ToString(role.Arn)
	o.Fields["assume_role_policy_digest"] = digest(storedPolicy(aws.ToString(role.AssumeRolePolicyDocument)))
	if boundary := role.PermissionsBoundary; boundary != nil {
		o.Fields["permissions_boundary"] = aws.ToString(boundary.PermissionsBoundaryArn)
	}
	return []plan.Object{o}, nil
}

// ofEachRole makes the List of a kind whose objects are parts of roles.
func (c *cluster) ofEachRole(list func(context.Context, plan.Object) ([]plan.Object, error)) func(context.Context) ([]plan.Object, error) {
	return func(ctx context.Context) ([]plan.Object, error) {
		roles, err := c.listRoles(ctx)
		if err != nil {
			return nil, err
		}
		return listEach(ctx, roles, list)
	}
}

func (c *cluster) inlinePolicyNames(ctx context.Context, role string) ([]string, error) {
	pages := iamPages(c.iam().ListRolePolicies, &iam.ListRolePoliciesInput{RoleName: &role})
	return allPages(ctx, pages, func(page *iam.ListRolePoliciesOutput) []string { return page.PolicyNames })
}

func (c *cluster) listRolePolicies(ctx context.Context, role plan.Object) ([]plan.Object, error) {
	names, err := c.inlinePolicyNames(ctx, role.ID)
	if err != nil {
		return nil, err
	}
	names = slices.DeleteFunc(names, func(name string) bool { return name != ownPolicyName && name != additionalPolicyName })
	return listEach(ctx, names, func(ctx context.Context, name string) ([]plan.Object, error) {
		out, err := c.iam().GetRolePolicy(ctx, &iam.GetRolePolicyInput{RoleName: &role.ID, PolicyName: &name})
		if err != nil {
			return nil, err
		}
		fields := plan.Fields{"role": role.ID, "policy_digest": digest(storedPolicy(aws.ToString(out.PolicyDocument)))}
		return []plan.Object{partOf(role, policyKeyName(role.Name, name), role.ID+":"+name, fields)}, nil
	})
}

func (c *cluster) listAttachments(ctx context.Context, role plan.Object) (objects []plan.Object, err error) {
	pages := iamPages(c.iam().ListAttachedRolePolicies, &iam.ListAttachedRolePoliciesInput{RoleName: &role.ID})
	attached, err := allPages(ctx, pages, func(page *iam.ListAttachedRolePoliciesOutput) []iamtypes.AttachedPolicy { return page.AttachedPolicies })
	for _, policy := range attached {
		arn := aws.ToString(policy.PolicyArn)
		objects = append(objects, partOf(role, attachmentKeyName(role.Name, arn), role.ID+"/"+arn, plan.Fields{"role": role.ID, "policy_arn": arn}))
	}
	return objects, err
}

func (c *cluster) listProfiles(ctx context.Context) ([]plan.Object, error) {
	pages := iamPages(c.iam().ListInstanceProfiles, &iam.ListInstanceProfilesInput{PathPrefix: new(c.iamPath()), MaxItems: aws.Int32(iamPageSize)})
	profiles, err := allPages(ctx, pages, func(page *iam.ListInstanceProfilesOutput) []iamtypes.InstanceProfile { return page.InstanceProfiles })
	if err != nil {
		return nil, c.unlessIAMIsClosed(err)
	}
	profiles = slices.DeleteFunc(profiles, func(p iamtypes.InstanceProfile) bool { return aws.ToString(p.Path) != c.iamPath() })
	return listEach(ctx, profiles, c.readProfile)
}

func (c *cluster) readProfile(ctx context.Context, listed iamtypes.InstanceProfile) ([]plan.Object, error) {
	out, err := c.iam().GetInstanceProfile(ctx, &iam.GetInstanceProfileInput{InstanceProfileName: listed.InstanceProfileName})
	if err != nil {
		return nil, err
	}
	profile := out.InstanceProfile
	o, ours := c.object(aws.ToString(profile.InstanceProfileName), fromIAMTags(profile.Tags))
	if !ours {
		return nil, nil
	}
	o.Attrs["name"] = o.ID
	for _, role := range profile.Roles {
		o.Fields["role"] = aws.ToString(role.RoleName)
	}
	return []plan.Object{o}, nil
}
