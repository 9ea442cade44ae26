package aws

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/slipway/slipway/internal/plan"
	"github.com/slipway/slipway/internal/terraform"
)

const (
	latestVersion = "latest_version"
	// templatePageSize is the most that EC2 allows.
	templatePageSize = 200
)

func (c *cluster) templateKind() kind {
	return kind{
		Kind: plan.Kind{
			Name: kindTemplate, List: c.listTemplates, Create: c.createTemplate, Update: c.updateTemplate,
			Delete: func(ctx context.Context, o plan.Object) error {
				_, err := c.ec2().DeleteLaunchTemplate(ctx, &ec2.DeleteLaunchTemplateInput{LaunchTemplateId: &o.ID})
				return err
			},
		},
		Terraform: terraform.Type{
			Name: "aws_launch_template", Files: map[string]terraform.Encoding{"user_data": terraform.Base64},
			Adapt: func(arguments plan.Fields) {
				withoutDigests(arguments)
				// Left out, these follow the image, the instance type and the account.
				maps.DeleteFunc(arguments, func(name string, value any) bool {
					return value == 0 || value == false && (name == "ebs_optimized" || strings.HasSuffix(name, ".encrypted"))
				})
			},
		},
	}
}

// versionID names a version of a launch template, by its number, $Latest or $Default.
type versionID struct{ template, version string }

func idOfVersion(template *string, number *int64) versionID {
	return versionID{aws.ToString(template), strconv.FormatInt(aws.ToInt64(number), 10)}
}

// versionCache holds versions by number. They never change.
type versionCache struct {
	sync.Mutex
	known map[versionID]ec2types.LaunchTemplateVersion
}

// describeVersions leaves out those that do not exist.
func (c *cluster) describeVersions(ctx context.Context, ids []versionID) (map[versionID]ec2types.LaunchTemplateVersion, error) {
	c.versions.Lock()
	defer c.versions.Unlock()
	if c.versions.known == nil {
		c.versions.known = map[versionID]ec2types.LaunchTemplateVersion{}
	}
	known := c.versions.known
	ask := func(query *ec2.DescribeLaunchTemplateVersionsInput) ([]ec2types.LaunchTemplateVersion, error) {
		versions, err := allPages(ctx, ec2Pages(c.ec2().DescribeLaunchTemplateVersions, query),
			func(page *ec2.DescribeLaunchTemplateVersionsOutput) []ec2types.LaunchTemplateVersion {
				return page.LaunchTemplateVersions
			})
		for _, version := range versions {
			if id := idOfVersion(version.LaunchTemplateId, version.VersionNumber); slices.Contains(ids, id) {
				known[id] = version
			}
		}
		return versions, err
	}
	unknown := slices.DeleteFunc(slices.Clone(ids), func(id versionID) bool {
		return known[id].VersionNumber != nil || strings.HasPrefix(id.version, "$")
	})
	if len(unknown) > 1 {
		// No filter selects by tag, and one list of all templates costs less than a call for each.
		if _, err := ask(&ec2.DescribeLaunchTemplateVersionsInput{Versions: []string{"$Latest"}, MaxResults: aws.Int32(templatePageSize)}); err != nil {
			return nil, err
		}
	}
	found := map[versionID]ec2types.LaunchTemplateVersion{}
	for _, id := range ids {
		if version, ok := known[id]; ok {
			found[id] = version
			continue
		}
		versions, err := ask(&ec2.DescribeLaunchTemplateVersionsInput{LaunchTemplateId: &id.template, Versions: []string{id.version}})
		if ignoreGone(err) != nil {
			return nil, err
		}
		for _, version := range versions {
			found[id] = version
		}
	}
	return found, nil
}

func (c *cluster) listTemplates(ctx context.Context) (objects []plan.Object, err error) {
	pages := ec2Pages(c.ec2().DescribeLaunchTemplates, &ec2.DescribeLaunchTemplatesInput{Filters: c.ownFilter(), MaxResults: aws.Int32(templatePageSize)})
	templates, err := allPages(ctx, pages, func(page *ec2.DescribeLaunchTemplatesOutput) []ec2types.LaunchTemplate { return page.LaunchTemplates })
	if err != nil {
		return nil, err
	}
	var ids []versionID
	for _, template := range templates {
		if o, ours := c.ec2Object(template.LaunchTemplateId, template.Tags); ours {
			id := idOfVersion(template.LaunchTemplateId, template.LatestVersionNumber)
			o.Attrs[latestVersion], o.Created = id.version, aws.ToTime(template.CreateTime)
			objects, ids = append(objects, o), append(ids, id)
		}
	}
	versions, err := c.describeVersions(ctx, ids)
	if err != nil {
		return nil, err
	}
	for i, id := range ids {
		version, ok := versions[id]
		if !ok {
			return nil, plan.Transient(fmt.Errorf("EC2 lists %s, and does not know its version %s", id.template, id.version))
		}
		maps.Copy(objects[i].Fields, versionFields(version))
	}
	return objects, nil
}

// createTemplate needs no token of its own, since a name is taken once.
func (c *cluster) createTemplate(ctx context.Context, r plan.Resource) (plan.Object, error) {
	out, err := c.ec2().CreateLaunchTemplate(ctx, &ec2.CreateLaunchTemplateInput{
		LaunchTemplateName: new(r.Inputs.String("name")), VersionDescription: new(r.Fields.String("description")),
		LaunchTemplateData: templateData(r), TagSpecifications: tagsAtCreation(ec2types.ResourceTypeLaunchTemplate, r),
	})
	if err != nil {
		return plan.Object{}, err
	}
	id := idOfVersion(out.LaunchTemplate.LaunchTemplateId, out.LaunchTemplate.LatestVersionNumber)
	o := made(r, id.template)
	o.Attrs[latestVersion] = id.version
	return o, nil
}

// updateTemplate adds a version, which no instance gets until its group names it.
func (c *cluster) updateTemplate(ctx context.Context, o plan.Object, r plan.Resource, changed []string) (plan.Object, error) {
	if _, err := c.updateEC2Tags(ctx, o, r, changed); err != nil || slices.Equal(changed, []string{"tags"}) {
		return updated(o, r, changed), err
	}
	out, err := c.ec2().CreateLaunchTemplateVersion(ctx, &ec2.CreateLaunchTemplateVersionInput{
		LaunchTemplateId: &o.ID, VersionDescription: new(r.Fields.String("description")), LaunchTemplateData: templateData(r),
		ClientToken: c.clientToken(o.ID, o.Attrs[latestVersion], fmt.Sprint(r.Fields)),
	})
	if err != nil {
		return o, err
	}
	o = made(r, o.ID)
	o.Attrs[latestVersion] = idOfVersion(&o.ID, out.LaunchTemplateVersion.VersionNumber).version
	return o, nil
}
