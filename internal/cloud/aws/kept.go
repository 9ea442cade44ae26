package aws

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"

	"github.com/slipway/slipway/internal/cloud"
	"github.com/slipway/slipway/internal/plan"
	"github.com/slipway/slipway/internal/pull"
)

// Tags in which other tools put a cluster's name.
const (
	tagLegacyCluster      = "KubernetesCluster"
	tagBalancerController = "elbv2.k8s.aws/cluster"
)

const kindSnapshot = "snapshot"

// keptKinds only list. The Data of each of their objects is a cloud.Kept.
func (t *teardown) keptKinds() (kinds []kind) {
	for _, source := range append(t.leftoverSources(), leftoverSource{kind: kindSnapshot, list: t.sightSnapshots}) {
		kinds = append(kinds, kind{Kind: plan.Kind{
			Name: source.kind,
			List: func(ctx context.Context) (objects []plan.Object, err error) {
				all, err := plan.Shared(ctx, source.kind, source.list)
				for _, s := range all {
					if reason := t.reasonToKeep(source.kind, s.tags); reason != "" {
						objects = append(objects, plan.Object{Data: cloud.Kept{Kind: source.kind, Name: s.title(), ID: s.id, Reason: reason}})
					}
				}
				return objects, err
			},
		}})
	}
	return kinds
}

// reasonToKeep returns "" for what is deleted, and for what has nothing to do with the cluster.
func (t *teardown) reasonToKeep(kind string, tags map[string]string) string {
	switch own := t.isControllers(kind, tags); {
	case kind == kindSnapshot && (own || tags[pull.TagCluster] == t.ClusterID):
		return "it is a backup; delete it in EC2 when you no longer need it"
	case kind == kindWorkloadVolume && own && !t.DeleteVolumes:
		return "it holds a workload's data; --delete-volumes deletes it"
	case !own && t.hasOnlyName(tags):
		return "it has the cluster's name but not its ID, so it may be another cluster's"
	}
	return ""
}

// hasOnlyName reports whether tags claim a thing for a cluster of this name, and give no cluster's ID.
func (t *teardown) hasOnlyName(tags map[string]string) bool {
	if t.name == "" || tags[pull.TagCluster] != "" {
		return false
	}
	for key, value := range tags {
		if other, found := strings.CutPrefix(key, tagKubernetes); found && other != t.name && value == "owned" {
			return false
		}
	}
	return tags[tagKubernetes+t.name] == "owned" || tags[tagLegacyCluster] == t.name || tags[tagBalancerController] == t.name
}

func (t *teardown) sightSnapshots(ctx context.Context) ([]sighting, error) {
	pages := ec2Pages(t.ec2().DescribeSnapshots, &ec2.DescribeSnapshotsInput{OwnerIds: []string{"self"}, Filters: t.taggedForCluster()})
	return allPages(ctx, pages, func(page *ec2.DescribeSnapshotsOutput) (found []sighting) {
		for _, s := range page.Snapshots {
			found = append(found, sighting{id: aws.ToString(s.SnapshotId), tags: fromEC2Tags(s.Tags)})
		}
		return found
	})
}

func (t *teardown) keptShared() (kept []cloud.Kept) {
	const reason = "the cluster only uses it"
	s := t.Config.Cluster.Spec
	if s.NetworkID != "" {
		kept = append(kept, cloud.Kept{Kind: kindVPC, Name: s.NetworkID, ID: s.NetworkID, Reason: reason})
	}
	for _, subnet := range s.Subnets {
		if subnet.ID != "" {
			kept = append(kept, cloud.Kept{Kind: kindSubnet, Name: subnet.Name, ID: subnet.ID, Reason: reason})
		}
	}
	return kept
}

func sortedKept(kept []cloud.Kept) []cloud.Kept {
	slices.SortFunc(kept, func(a, b cloud.Kept) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID))
	})
	return slices.Compact(kept)
}
