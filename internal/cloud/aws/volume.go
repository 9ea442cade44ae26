package aws

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awsmiddleware "github.com/aws/aws-sdk-go-v2/aws/middleware"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/slipway/slipway/internal/plan"
	"github.com/slipway/slipway/internal/pull"
	"github.com/slipway/slipway/internal/spec"
	"github.com/slipway/slipway/internal/terraform"
)

const (
	volumeLimit = 5 * time.Minute
	// volumeLag is how long a new volume may be unknown to EC2 before it counts as deleted.
	volumeLag = time.Minute
	// volumeGenerations bounds how often a member's volume can be made anew while AWS remembers the tokens.
	volumeGenerations = 50
	volumePageSize    = 500
)

// volumeKey has the group's name and not the member's, which the user may change.
func (n names) volumeKey(group spec.InstanceGroup) plan.Key {
	return plan.Key{Kind: kindVolume, Name: n.named(group.Metadata.Name + ".etcd-main")}
}

func controlPlaneGroups(config spec.Config) []spec.InstanceGroup {
	return slices.DeleteFunc(slices.Clone(config.Groups), func(g spec.InstanceGroup) bool { return g.Spec.Role != spec.GroupControlPlane })
}

func (d *design) addVolumes() {
	for _, group := range controlPlaneGroups(d.Config) {
		name, key := group.Metadata.Name, d.volumeKey(group)
		disk := d.spec.EtcdDisk(name)
		fields := plan.Fields{
			"availability_zone": d.Config.SubnetsOf(group)[0].Zone, "type": disk.Type, "size": disk.Size, "iops": disk.IOPS, "throughput": disk.Throughput,
			"tags": d.tags(key.Name, d.spec.EtcdTags(name), map[string]string{tagName: d.named(d.spec.EtcdMemberName(name) + ".etcd-main"), pull.TagEtcdMember: name}),
		}
		// EC2 gives figures for types that take none.
		maps.DeleteFunc(fields, func(_ string, value any) bool { return value == 0 })
		// The account may encrypt every volume, and EC2 names a key in its own way.
		d.add(plan.Resource{Key: key, Fields: fields, Inputs: plan.Fields{"encrypted": disk.Encrypted, "kms_key_id": d.keyARN(disk.Key)}})
	}
}

// volumeKind gives no volume a Fault, with which a plan would replace it.
func (c *cluster) volumeKind() kind {
	return kind{
		Kind: plan.Kind{
			Name: kindVolume, List: c.listEtcdVolumes, Create: c.createVolume, Update: c.updateVolume,
			Fixed: []string{"availability_zone"}, OnFixed: plan.Refuse, OnUnwanted: plan.Hold,
			Await: func(ctx context.Context, o plan.Object) (plan.Object, error) {
				o.Pending = false
				return o, c.awaitVolume(ctx, o.ID, time.Now())
			},
			Delete: func(ctx context.Context, o plan.Object) error {
				return errorOf(c.ec2().DeleteVolume(ctx, &ec2.DeleteVolumeInput{VolumeId: &o.ID}))
			},
		},
		// A change of any of these would make Terraform replace the volume.
		Terraform: terraform.Type{Name: "aws_ebs_volume", IgnoreChanges: []string{"availability_zone", "encrypted", "kms_key_id", "snapshot_id"}},
	}
}

func isDeleted(volume ec2types.Volume) bool {
	return volume.State == ec2types.VolumeStateDeleting || volume.State == ec2types.VolumeStateDeleted
}

func (c *cluster) describeEtcdVolumes(ctx context.Context) ([]ec2types.Volume, error) {
	return plan.Shared(ctx, kindVolume, c.readEtcdVolumes)
}

func (c *cluster) readEtcdVolumes(ctx context.Context) ([]ec2types.Volume, error) {
	pages := ec2Pages(c.ec2().DescribeVolumes, &ec2.DescribeVolumesInput{
		Filters: append(c.ownFilter(), filter("tag-key", pull.TagEtcdMember)), MaxResults: aws.Int32(volumePageSize),
	})
	volumes, err := allPages(ctx, pages, func(page *ec2.DescribeVolumesOutput) []ec2types.Volume { return page.Volumes })
	return slices.DeleteFunc(volumes, func(v ec2types.Volume) bool {
		tags := fromEC2Tags(v.Tags)
		return tags[pull.TagCluster] != c.ClusterID || tags[pull.TagEtcdMember] == "" || isDeleted(v)
	}), err
}

func (c *cluster) listEtcdVolumes(ctx context.Context) (objects []plan.Object, err error) {
	volumes, err := c.describeEtcdVolumes(ctx)
	for _, volume := range volumes {
		o, _ := c.ec2Object(volume.VolumeId, volume.Tags)
		maps.Copy(o.Fields, plan.Fields{
			"availability_zone": aws.ToString(volume.AvailabilityZone), "type": string(volume.VolumeType),
			"size": intOf(volume.Size), "iops": intOf(volume.Iops), "throughput": intOf(volume.Throughput),
		})
		// Even one that is not attached may have the data, so none goes as a mere duplicate.
		o.InUse, o.Created, o.Pending = true, aws.ToTime(volume.CreateTime), volume.State == ec2types.VolumeStateCreating
		objects = append(objects, o)
	}
	return objects, err
}

// checkVolumes refuses what only a new volume could give.
func (c *cluster) checkVolumes(ctx context.Context) error {
	volumes, err := fetch(ctx, c, "the list of etcd's volumes", c.describeEtcdVolumes)
	faults := []error{err}
	for _, group := range controlPlaneGroups(c.Config) {
		for _, volume := range volumes {
			if fromEC2Tags(volume.Tags)[pull.TagEtcdMember] != group.Metadata.Name {
				continue
			}
			if cause := misfit(volume, c.Config.Cluster.Spec.EtcdDisk(group.Metadata.Name), c.Config.SubnetsOf(group)[0].Zone); cause != "" {
				faults = append(faults, fmt.Errorf("the etcd volume of group %s (%s) %s; put that back in the spec, or add a control-plane group under another name and then remove this one",
					group.Metadata.Name, aws.ToString(volume.VolumeId), cause))
			}
		}
	}
	return errors.Join(faults...)
}

func misfit(volume ec2types.Volume, disk spec.Disk, zone string) string {
	key := aws.ToString(volume.KmsKeyId)
	switch {
	case aws.ToString(volume.AvailabilityZone) != zone:
		return "is in " + aws.ToString(volume.AvailabilityZone) + ", and cannot move to " + zone
	case intOf(volume.Size) > disk.Size:
		return fmt.Sprintf("has a volumeSize of %d, and cannot shrink to %d", intOf(volume.Size), disk.Size)
	case disk.Encrypted && !aws.ToBool(volume.Encrypted):
		return "has encryptedVolume set to false, and cannot be encrypted later"
	// Only KMS knows the key behind an alias.
	case disk.Key != "" && !strings.Contains(disk.Key, "alias/") && !strings.HasSuffix(key, disk.Key):
		return "has the kmsKeyId " + key + ", and cannot change it"
	}
	return ""
}

// createVolume uses the first token that has not made a volume which is gone, since a volume has no name that is taken once.
func (c *cluster) createVolume(ctx context.Context, r plan.Resource) (plan.Object, error) {
	f := r.Fields
	for generation := range volumeGenerations {
		out, err := c.ec2().CreateVolume(ctx, &ec2.CreateVolumeInput{
			AvailabilityZone: new(f.String("availability_zone")), VolumeType: ec2types.VolumeType(f.String("type")), Size: new(int32Of(f, "size")),
			Iops: unlessZero(int32Of(f, "iops")), Throughput: unlessZero(int32Of(f, "throughput")),
			Encrypted: unlessZero(r.Inputs.Bool("encrypted")), KmsKeyId: unlessZero(r.Inputs.String("kms_key_id")),
			TagSpecifications: tagsAtCreation(ec2types.ResourceTypeVolume, r), ClientToken: c.clientToken(r.String(), strconv.Itoa(generation)),
		})
		if hasCode(err, "IdempotentParameterMismatch") {
			continue
		} else if err != nil {
			return plan.Object{}, err
		}
		// By AWS's clock, an old volume is the answer to an earlier request.
		var age time.Duration
		if now, ok := awsmiddleware.GetServerTime(out.ResultMetadata); ok && out.CreateTime != nil {
			age = now.Sub(*out.CreateTime)
		}
		err = c.awaitVolume(ctx, aws.ToString(out.VolumeId), time.Now().Add(-age))
		if !errors.Is(err, plan.ErrGone) {
			return made(r, aws.ToString(out.VolumeId)), err
		}
		if age < time.Second {
			return plan.Object{}, fmt.Errorf("EC2 deleted %s as soon as it was made; check that its KMS key is enabled, and that you may use it", aws.ToString(out.VolumeId))
		}
	}
	return plan.Object{}, fmt.Errorf("it has been made %d times, and AWS still remembers each; try again tomorrow", volumeGenerations)
}

func (c *cluster) awaitVolume(ctx context.Context, id string, created time.Time) error {
	return c.await(ctx, "the volume "+id, volumeLimit, func(ctx context.Context) error {
		out, err := c.ec2().DescribeVolumes(ctx, &ec2.DescribeVolumesInput{VolumeIds: []string{id}})
		unknown := isGone(err) || err == nil && len(out.Volumes) == 0
		switch {
		case unknown && time.Since(created) < volumeLag:
			return notYet("EC2 does not list it yet")
		case unknown || err == nil && isDeleted(out.Volumes[0]):
			return plan.ErrGone
		case err != nil:
			return err
		case out.Volumes[0].State == ec2types.VolumeStateCreating:
			return notYet("EC2 is creating it")
		case out.Volumes[0].State == ec2types.VolumeStateError:
			return fmt.Errorf("EC2 says that %s has failed; delete it, and run the command again", id)
		}
		return nil
	})
}

func (c *cluster) updateVolume(ctx context.Context, o plan.Object, r plan.Resource, changed []string) (plan.Object, error) {
	if _, err := c.updateEC2Tags(ctx, o, r, changed); err != nil || slices.Equal(changed, []string{"tags"}) {
		return updated(o, r, changed), err
	}
	f := r.Fields
	_, err := c.ec2().ModifyVolume(ctx, &ec2.ModifyVolumeInput{
		VolumeId: &o.ID, VolumeType: ec2types.VolumeType(f.String("type")), Size: new(int32Of(f, "size")),
		Iops: unlessZero(int32Of(f, "iops")), Throughput: unlessZero(int32Of(f, "throughput")),
	})
	if hasCode(err, "IncorrectModificationState", "VolumeModificationRateExceeded") {
		err = fmt.Errorf("%w; run the command again once EC2 has finished the volume's last change", err)
	}
	return updated(o, r, changed), err
}
