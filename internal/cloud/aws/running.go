package aws

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/slipway/slipway/internal/plan"
	"github.com/slipway/slipway/internal/pull"
	"github.com/slipway/slipway/internal/spec"
)

// tagOverride holds the securityGroupOverride that an instance was started with.
const tagOverride = "slipway/security-group"

// RunningFacts are what instances need until they are replaced, although the spec may have dropped it.
// Both are by the value of pull.TagRole.
type RunningFacts struct {
	// OwnProfile says that one has the instance profile that Slipway made.
	OwnProfile map[string]bool
	// Overrides are sorted.
	Overrides map[string][]string
}

// lookUpRunning is part of the inspection, and not of the plan, so that it holds under Terraform too.
func (c *cluster) lookUpRunning(ctx context.Context, facts *Facts) error {
	instances, err := c.describeInstances(ctx)
	if err != nil || len(instances) == 0 {
		return err
	}
	running := RunningFacts{OwnProfile: map[string]bool{}, Overrides: map[string][]string{}}
	for _, i := range instances {
		tags := fromEC2Tags(i.Tags)
		role := tags[pull.TagRole]
		if !c.keepsGroup(tags[pull.TagGroup]) && role == pull.RoleBastion {
			continue
		}
		if strings.Contains(aws.ToString(orZero(i.IamInstanceProfile).Arn), c.iamPath()) {
			running.OwnProfile[role] = true
		}
		if id := tags[tagOverride]; id != "" {
			running.Overrides[role] = slices.Compact(slices.Sorted(slices.Values(append(running.Overrides[role], id))))
		}
	}
	facts.Running = running
	return c.refuseOccupied(ctx)
}

func (c *cluster) keepsGroup(name string) bool {
	return slices.ContainsFunc(c.Config.Groups, func(g spec.InstanceGroup) bool { return g.Metadata.Name == name })
}

// refuseOccupied fails if instances stay in subnets that go. AWS would keep the subnet, but not its routes.
func (c *cluster) refuseOccupied(ctx context.Context) error {
	subnets, err := c.listSubnets(ctx)
	leaving := map[string]plan.Key{}
	for _, o := range subnets {
		if !slices.ContainsFunc(c.Config.Cluster.Spec.Subnets, func(s spec.Subnet) bool { return c.named(s.Name) == o.Name }) {
			leaving[o.ID] = plan.Key{Kind: kindSubnet, Name: o.Name}
		}
	}
	if len(leaving) == 0 {
		return err
	}
	instances, err := c.describeLiveInstances(ctx, filter("subnet-id", slices.Sorted(maps.Keys(leaving))...))
	for _, instance := range instances {
		tags := fromEC2Tags(instance.Tags)
		goesToo := tags[pull.TagCluster] == c.ClusterID && !c.keepsGroup(tags[pull.TagGroup])
		if key, inside := leaving[aws.ToString(instance.SubnetId)]; inside && !goesToo {
			return fmt.Errorf("%s (%s) would be deleted, but %s is in it; put the subnet back, take it out of the instance groups, update and roll the cluster, and only then remove it",
				key, aws.ToString(instance.SubnetId), aws.ToString(instance.InstanceId))
		}
	}
	return err
}
