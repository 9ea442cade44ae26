package aws

import (
	"context"
	"fmt"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/slipway/slipway/internal/cloud"
	"github.com/slipway/slipway/internal/plan"
	"github.com/slipway/slipway/internal/pull"
)

// teardown is a cluster that is about to be deleted.
type teardown struct {
	*cluster
	// machines go before the rest, so that no controller makes again what has been deleted.
	machines, rest []plan.Kind
	// doomed are the objects to delete.
	doomed []plan.Object
	// underTerraform says that Terraform has some of the cluster's objects left.
	underTerraform bool
	remains        cloud.Remains
}

// Remains lists what Destroy would delete and keep. It writes nothing.
func (p *Provider) Remains(ctx context.Context, request cloud.FleetRequest) (*cloud.Remains, error) {
	t, err := p.planTeardown(ctx, request, nil)
	if err != nil {
		return nil, err
	}
	return &t.remains, nil
}

// Destroy deletes all that the cluster and its controllers own, and returns what it deleted and kept.
// If others still depend on something, it deletes what it can and fails; it can then be repeated.
func (p *Provider) Destroy(ctx context.Context, request cloud.FleetRequest, report plan.Reporter) (*cloud.Remains, error) {
	t, err := p.planTeardown(ctx, request, report)
	if err != nil {
		return nil, err
	}
	t.remains.Deleted = nil
	for _, kinds := range [][]plan.Kind{t.machines, t.rest} {
		kinds = t.withoutTerraforms(kinds)
		objects, err := plan.Observe(ctx, kinds, t.report)
		if err != nil {
			return nil, err
		}
		work, err := plan.New(kinds, nil, objects)
		if err != nil {
			return nil, err
		}
		t.doomed = append(t.doomed, objects...)
		if _, err := work.Apply(ctx, t.report); err != nil {
			return nil, err
		}
		t.remains.Deleted = append(t.remains.Deleted, deletions(work)...)
	}
	return &t.remains, nil
}

// planTeardown looks nothing up but what carries the cluster's ID or name, so the spec need not fit the cloud.
func (p *Provider) planTeardown(ctx context.Context, request cloud.FleetRequest, report plan.Reporter) (*teardown, error) {
	c, err := p.open(request, report)
	if err != nil {
		return nil, err
	}
	t := &teardown{cluster: c}
	t.sortKinds()
	kinds := slices.Concat(t.machines, t.rest)
	objects, err := plan.Observe(ctx, append(kinds, planKinds(t.keptKinds())...), t.report)
	if err != nil {
		return nil, err
	}
	t.underTerraform = slices.ContainsFunc(objects, isTerraforms)
	for _, o := range objects {
		kept, isKept := o.Data.(cloud.Kept)
		switch {
		case isKept:
			t.remains.Kept = append(t.remains.Kept, kept)
		case !t.leavesToTerraform(o):
			t.doomed = append(t.doomed, o)
		case o.Kind == kindGroup:
			// The cluster is running, and its controllers' balancers may be serving.
			return nil, fmt.Errorf("%w (%s)", cloud.ErrTerraformOwns, o.Key)
		default:
			t.remains.Kept = append(t.remains.Kept, cloud.Kept{Kind: o.Kind, Name: o.Name, ID: o.ID, Reason: cloud.KeptByTerraform})
		}
	}
	work, err := plan.New(kinds, nil, t.doomed)
	if err != nil {
		return nil, err
	}
	t.remains.Deleted = deletions(work)
	t.remains.Kept = sortedKept(append(t.remains.Kept, t.keptShared()...))
	return t, nil
}

// deletions drops the word on duplicates: what controllers made for one Service may share a name.
func deletions(work *plan.Plan) []plan.Change {
	changes := slices.Clone(work.Changes)
	for i := range changes {
		changes[i].Reason = ""
	}
	return changes
}

func (t *teardown) sortKinds() {
	for _, k := range planKinds(append(t.kinds(), t.controllerKinds()...)) {
		k.OnUnwanted = plan.Replace
		k.Delete = t.patiently(k)
		switch k.Name {
		case kindGroup:
			// A group would replace an instance that ended before it.
			k.Uses = append(slices.Clone(k.Uses), kindInstance)
			t.machines = append(t.machines, k)
		case kindInstance:
			t.machines = append(t.machines, k)
		case kindSecurityGroup, kindIngressRule, kindEgressRule:
			// The cloud controller lets its balancers' groups into the nodes' group.
			k.Uses = append(slices.Clone(k.Uses), kindServiceGroup)
			t.rest = append(t.rest, k)
		default:
			t.rest = append(t.rest, k)
		}
	}
}

// leavesToTerraform counts what cannot say whose it is as Terraform's, for as long as anything else is.
func (t *teardown) leavesToTerraform(o plan.Object) bool {
	_, says := o.Attrs[tagManagedBy]
	return isTerraforms(o) || !says && t.underTerraform
}

func (t *teardown) withoutTerraforms(kinds []plan.Kind) []plan.Kind {
	kinds = slices.Clone(kinds)
	for i, k := range kinds {
		kinds[i].List = func(ctx context.Context) ([]plan.Object, error) {
			objects, err := k.List(ctx)
			return slices.DeleteFunc(slices.Clone(objects), t.leavesToTerraform), err
		}
	}
	return kinds
}

// leftover returns an object that no resource describes, and that is never Terraform's.
func leftover(name, id string) plan.Object {
	return plan.Object{Key: plan.Key{Name: name}, ID: id, Attrs: map[string]string{tagManagedBy: ""}}
}

// ClusterIDs returns, sorted, the IDs of the region's clusters that have a name. What their controllers
// made does not carry the name, so it finds no cluster of which only that is left.
func (p *Provider) ClusterIDs(ctx context.Context, name string) ([]string, error) {
	var tags []ec2types.TagDescription
	err := plan.Retry(ctx, nil, "the list of tags", func(ctx context.Context) (err error) {
		input := &ec2.DescribeTagsInput{Filters: []ec2types.Filter{filter("key", tagKubernetes+name, pull.TagCluster)}}
		tags, err = allPages(ctx, ec2Pages(p.ec2().DescribeTags, input), func(page *ec2.DescribeTagsOutput) []ec2types.TagDescription { return page.Tags })
		return classify(err)
	})
	if err != nil {
		return nil, fmt.Errorf("cannot search for cluster %s: %w", name, err)
	}
	// Instances and NAT gateways keep their tags for a while after they are gone.
	lasting := []ec2types.ResourceType{ec2types.ResourceTypeVpc, ec2types.ResourceTypeSubnet, ec2types.ResourceTypeSecurityGroup,
		ec2types.ResourceTypeLaunchTemplate, ec2types.ResourceTypeVolume, ec2types.ResourceTypeElasticIp, ec2types.ResourceTypeKeyPair}
	named := map[string]bool{}
	for _, tag := range tags {
		if aws.ToString(tag.Key) == tagKubernetes+name && slices.Contains(lasting, tag.ResourceType) {
			named[aws.ToString(tag.ResourceId)] = true
		}
	}
	var ids []string
	for _, tag := range tags {
		if aws.ToString(tag.Key) == pull.TagCluster && named[aws.ToString(tag.ResourceId)] {
			ids = append(ids, aws.ToString(tag.Value))
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids), nil
}
