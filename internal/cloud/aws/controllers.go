package aws

import (
	"cmp"
	"context"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	classic "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing"
	classictypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing/types"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"

	"github.com/slipway/slipway/internal/plan"
	"github.com/slipway/slipway/internal/pull"
)

// The kinds of what controllers in the cluster make.
const (
	kindServiceBalancer = "Service's load balancer"
	kindServiceClassic  = "Service's Classic load balancer"
	kindServiceTargets  = "Service's target group"
	kindServiceGroup    = "Service's security group"
	kindWorkloadVolume  = "workload volume"
)

// sighting is something in the region, whoever's it is.
type sighting struct {
	id, name string
	tags     map[string]string
}

// leftoverSource is one kind of thing that controllers make.
type leftoverSource struct {
	kind   string
	list   func(context.Context) ([]sighting, error)
	delete func(ctx context.Context, id string) error
	uses   []string
}

func (t *teardown) leftoverSources() []leftoverSource {
	network := []string{kindServiceGroup, kindSecurityGroup, kindSubnet, kindInternetGateway, kindVPC}
	return []leftoverSource{
		{kindServiceBalancer, t.sightBalancers, t.deleteServiceBalancer, append([]string{kindServiceTargets}, network...)},
		{kindServiceClassic, t.sightClassicBalancers, t.deleteClassicBalancer, network},
		{kindServiceTargets, t.sightTargetGroups, t.deleteServiceTargets, []string{kindVPC}},
		{kindServiceGroup, t.sightSecurityGroups, t.deleteServiceGroup, []string{kindVPC}},
		{kindWorkloadVolume, t.sightVolumes, t.deleteWorkloadVolume, nil},
	}
}

// isControllers reports whether the tags are those that a controller of this cluster's gives.
// Slipway's own resources have them too, and besides the cluster's ID under pull.TagCluster.
func (t *teardown) isControllers(kind string, tags map[string]string) bool {
	if kind == kindWorkloadVolume && tags[pull.TagCluster] == t.ClusterID {
		return tags[pull.TagEtcdMember] == ""
	}
	return tags[tagKubernetes+t.ClusterID] == "owned" && tags[pull.TagCluster] == ""
}

// controllerKinds list what Destroy deletes besides the cluster's resources.
func (t *teardown) controllerKinds() (kinds []kind) {
	for _, source := range t.leftoverSources() {
		if source.kind == kindWorkloadVolume && !t.DeleteVolumes {
			continue
		}
		kinds = append(kinds, kind{Kind: plan.Kind{
			Name: source.kind, Uses: source.uses,
			List: func(ctx context.Context) (objects []plan.Object, err error) {
				all, err := plan.Shared(ctx, source.kind, source.list)
				for _, s := range all {
					if t.isControllers(source.kind, s.tags) {
						objects = append(objects, leftover(s.title(), s.id))
					}
				}
				return objects, err
			},
			Delete: func(ctx context.Context, o plan.Object) error { return source.delete(ctx, o.ID) },
		}})
	}
	return kinds
}

// title prefers the name that the thing has in Kubernetes.
func (s sighting) title() string {
	if claim := s.tags["kubernetes.io/created-for/pvc/name"]; claim != "" {
		return s.tags["kubernetes.io/created-for/pvc/namespace"] + "/" + claim
	}
	return cmp.Or(s.tags["kubernetes.io/service-name"], s.name, s.tags["CSIVolumeName"], s.tags[tagName], s.id)
}

func (t *teardown) sightBalancers(ctx context.Context) ([]sighting, error) {
	all, err := allPages(ctx, elb.NewDescribeLoadBalancersPaginator(t.elb, &elb.DescribeLoadBalancersInput{}),
		func(page *elb.DescribeLoadBalancersOutput) (found []sighting) {
			for _, b := range page.LoadBalancers {
				found = append(found, sighting{id: aws.ToString(b.LoadBalancerArn), name: aws.ToString(b.LoadBalancerName)})
			}
			return found
		})
	if err != nil {
		return nil, err
	}
	return withTags(ctx, all, t.balancingTags)
}

func (t *teardown) sightTargetGroups(ctx context.Context) ([]sighting, error) {
	all, err := allPages(ctx, elb.NewDescribeTargetGroupsPaginator(t.elb, &elb.DescribeTargetGroupsInput{}),
		func(page *elb.DescribeTargetGroupsOutput) (found []sighting) {
			for _, g := range page.TargetGroups {
				found = append(found, sighting{id: aws.ToString(g.TargetGroupArn), name: aws.ToString(g.TargetGroupName)})
			}
			return found
		})
	if err != nil {
		return nil, err
	}
	return withTags(ctx, all, t.balancingTags)
}

func (t *teardown) sightClassicBalancers(ctx context.Context) ([]sighting, error) {
	all, err := allPages(ctx, classic.NewDescribeLoadBalancersPaginator(t.classicELB, &classic.DescribeLoadBalancersInput{}),
		func(page *classic.DescribeLoadBalancersOutput) (found []sighting) {
			for _, b := range page.LoadBalancerDescriptions {
				found = append(found, sighting{id: aws.ToString(b.LoadBalancerName), name: aws.ToString(b.LoadBalancerName)})
			}
			return found
		})
	if err != nil {
		return nil, err
	}
	return withTags(ctx, all, t.classicTags)
}

// withTags fetches tags in batches. AWS refuses a whole batch for one member that has
// gone since it was listed, so the members of such a batch are asked for one by one.
func withTags(ctx context.Context, all []sighting, fetch func(context.Context, ...string) (map[string]map[string]string, error)) ([]sighting, error) {
	for batch := range slices.Chunk(all, tagsInOneCall) {
		ids := make([]string, len(batch))
		for i, s := range batch {
			ids[i] = s.id
		}
		tags, err := fetch(ctx, ids...)
		if ignoreGone(err) != nil {
			return nil, err
		}
		for i, s := range batch {
			if batch[i].tags = tags[s.id]; err != nil {
				own, err := fetch(ctx, s.id)
				if ignoreGone(err) != nil {
					return nil, err
				}
				batch[i].tags = own[s.id]
			}
		}
	}
	return all, nil
}

func (t *teardown) classicTags(ctx context.Context, names ...string) (map[string]map[string]string, error) {
	out, err := t.classicELB.DescribeTags(ctx, &classic.DescribeTagsInput{LoadBalancerNames: names})
	if err != nil {
		return nil, err
	}
	tags := map[string]map[string]string{}
	for _, d := range out.TagDescriptions {
		tags[aws.ToString(d.LoadBalancerName)] = tagMap(d.Tags, func(t classictypes.Tag) (key, value *string) { return t.Key, t.Value })
	}
	return tags, nil
}

// taggedForCluster asks EC2 for what may be the cluster's, by its ID or by its name.
func (t *teardown) taggedForCluster() []ec2types.Filter {
	return []ec2types.Filter{filter("tag-key", tagKubernetes+t.ClusterID, tagKubernetes+t.name, pull.TagCluster, tagLegacyCluster, tagBalancerController)}
}

func (t *teardown) sightSecurityGroups(ctx context.Context) (found []sighting, err error) {
	groups, err := t.describeSecurityGroups(ctx, t.taggedForCluster()...)
	for _, g := range groups {
		found = append(found, sighting{aws.ToString(g.GroupId), aws.ToString(g.GroupName), fromEC2Tags(g.Tags)})
	}
	return found, err
}

// sightVolumes leaves out those that end with an instance.
func (t *teardown) sightVolumes(ctx context.Context) ([]sighting, error) {
	pages := ec2Pages(t.ec2().DescribeVolumes, &ec2.DescribeVolumesInput{Filters: t.taggedForCluster()})
	return allPages(ctx, pages, func(page *ec2.DescribeVolumesOutput) (found []sighting) {
		for _, v := range page.Volumes {
			ending := v.State == ec2types.VolumeStateDeleting || v.State == ec2types.VolumeStateDeleted
			if !ending && !slices.ContainsFunc(v.Attachments, func(a ec2types.VolumeAttachment) bool { return aws.ToBool(a.DeleteOnTermination) }) {
				found = append(found, sighting{id: aws.ToString(v.VolumeId), tags: fromEC2Tags(v.Tags)})
			}
		}
		return found
	})
}

func (t *teardown) deleteServiceBalancer(ctx context.Context, arn string) error {
	_, err := t.elb.DeleteLoadBalancer(ctx, &elb.DeleteLoadBalancerInput{LoadBalancerArn: &arn})
	return err
}

func (t *teardown) deleteClassicBalancer(ctx context.Context, name string) error {
	_, err := t.classicELB.DeleteLoadBalancer(ctx, &classic.DeleteLoadBalancerInput{LoadBalancerName: &name})
	return err
}

func (t *teardown) deleteServiceTargets(ctx context.Context, arn string) error {
	_, err := t.elb.DeleteTargetGroup(ctx, &elb.DeleteTargetGroupInput{TargetGroupArn: &arn})
	return err
}

func (t *teardown) deleteWorkloadVolume(ctx context.Context, id string) error {
	_, err := t.ec2().DeleteVolume(ctx, &ec2.DeleteVolumeInput{VolumeId: &id})
	return err
}

// deleteServiceGroup first takes back the rules by which the controller let the group in.
// It has the right to write those only in groups that are tagged for the cluster.
func (t *teardown) deleteServiceGroup(ctx context.Context, id string) error {
	groups, err := t.describeSecurityGroups(ctx, filter("tag-key", tagKubernetes+t.ClusterID))
	if err != nil {
		return err
	}
	for _, group := range groups {
		rules := rulesFor(id, group.IpPermissions)
		if len(rules) == 0 || fromEC2Tags(group.Tags)[tagKubernetes+t.ClusterID] == "" {
			continue
		}
		if _, err := t.ec2().RevokeSecurityGroupIngress(ctx, &ec2.RevokeSecurityGroupIngressInput{GroupId: group.GroupId, IpPermissions: rules}); ignoreGone(err) != nil {
			return err
		}
	}
	_, err = t.ec2().DeleteSecurityGroup(ctx, &ec2.DeleteSecurityGroupInput{GroupId: &id})
	return err
}

// rulesFor returns the parts of permissions that name a security group.
func rulesFor(groupID string, permissions []ec2types.IpPermission) (rules []ec2types.IpPermission) {
	for _, p := range permissions {
		if slices.ContainsFunc(p.UserIdGroupPairs, func(pair ec2types.UserIdGroupPair) bool { return aws.ToString(pair.GroupId) == groupID }) {
			rules = append(rules, ec2types.IpPermission{
				IpProtocol: p.IpProtocol, FromPort: p.FromPort, ToPort: p.ToPort, UserIdGroupPairs: []ec2types.UserIdGroupPair{{GroupId: &groupID}},
			})
		}
	}
	return rules
}
