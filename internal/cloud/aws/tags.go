package aws

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/slipway/slipway/internal/plan"
	"github.com/slipway/slipway/internal/pull"
)

const (
	// tagManagedBy is managedByTerraform on what Slipway neither changes nor deletes.
	tagManagedBy       = pull.TagManagedBy
	managedByTerraform = "terraform"
	// tagLabels holds a short hash of each key that came from the spec. It tells a label that was
	// taken out of the spec, and must go, from a tag that somebody else has added, and must stay.
	tagLabels = "slipway/labels"
	// tagKubernetes is followed by the cluster's name or ID.
	tagKubernetes = "kubernetes.io/cluster/"
	tagName       = "Name"
)

// tags returns all tags of the resource with that key name. Later maps win over earlier ones
// and over cloudLabels. No key may be added to the result.
func (d *design) tags(keyName string, more ...map[string]string) map[string]string {
	tags := map[string]string{tagName: keyName}
	maps.Copy(tags, d.spec.CloudLabels)
	for _, extra := range more {
		maps.Copy(tags, extra)
	}
	tags[tagKubernetes+d.name], tags[tagKubernetes+d.ClusterID] = "owned", "owned"
	tags[pull.TagCluster], tags[pull.TagKey] = d.ClusterID, keyName
	var labels []string
	for key := range tags {
		if !d.isOwnTag(key) {
			labels = append(labels, labelHash(key))
		}
	}
	if slices.Sort(labels); len(labels) > 0 {
		tags[tagLabels] = strings.Join(labels, " ")
	}
	return tags
}

// labelHash is short enough for a tag's value to hold one for each tag that AWS allows.
func labelHash(key string) string { return shortHash(key, 4) }

func (n names) isOwnTag(key string) bool {
	return key == tagName || strings.HasPrefix(key, "slipway/") || key == tagKubernetes+n.name || key == tagKubernetes+n.id
}

// ownTags leaves out the tags that others have added.
func (n names) ownTags(tags map[string]string) map[string]string {
	labels := strings.Fields(tags[tagLabels])
	own := maps.Clone(tags)
	maps.DeleteFunc(own, func(key, _ string) bool { return !n.isOwnTag(key) && !slices.Contains(labels, labelHash(key)) })
	return own
}

// object returns what has those tags as an object with the field "tags", if it is the cluster's.
// Every list goes through it, since a filter that AWS ignores matches everything.
func (c *cluster) object(id string, tags map[string]string) (plan.Object, bool) {
	if tags[pull.TagCluster] != c.ClusterID {
		return plan.Object{}, false
	}
	return plan.Object{
		Key: plan.Key{Name: tags[pull.TagKey]}, ID: id,
		Fields: plan.Fields{"tags": c.ownTags(tags)},
		Attrs:  map[string]string{tagManagedBy: tags[tagManagedBy]},
	}, true
}

// partOf returns an object that has no tags, and belongs to whoever its parent belongs to.
func partOf(parent plan.Object, name, id string, fields plan.Fields) plan.Object {
	return plan.Object{
		Key: plan.Key{Name: name}, ID: id, Fields: fields,
		Attrs: map[string]string{tagManagedBy: parent.Attrs[tagManagedBy]},
	}
}

// made returns the object of a resource that has just been created or updated in full.
func made(r plan.Resource, id string) plan.Object {
	return plan.Object{Key: r.Key, ID: id, Fields: maps.Clone(r.Fields), Attrs: map[string]string{}}
}

// updated returns an object after its changed fields have been set.
func updated(o plan.Object, r plan.Resource, changed []string) plan.Object {
	o.Fields = maps.Clone(o.Fields)
	for _, name := range changed {
		o.Fields[name] = r.Fields[name]
	}
	return o
}

// isTerraforms reports whether Terraform has made the object.
func isTerraforms(o plan.Object) bool { return o.Attrs[tagManagedBy] == managedByTerraform }

// tagChanges returns what makes an object's tags those of its resource. Remove first: until
// tagLabels is set anew, a run that was killed still knows what to remove.
func tagChanges(o plan.Object, r plan.Resource) (set map[string]string, remove []string) {
	have, want := o.Fields.Map("tags"), r.Fields.Map("tags")
	set = maps.Clone(want)
	maps.DeleteFunc(set, func(key, value string) bool {
		old, has := have[key]
		return has && old == value
	})
	for _, key := range slices.Sorted(maps.Keys(have)) {
		if _, stays := want[key]; !stays {
			remove = append(remove, key)
		}
	}
	return set, remove
}

// tagList turns tags into those of one of the SDK's services, sorted by key.
func tagList[Tag any](tags map[string]string, tag func(key, value *string) Tag) []Tag {
	var list []Tag
	for _, key := range slices.Sorted(maps.Keys(tags)) {
		list = append(list, tag(&key, new(tags[key])))
	}
	return list
}

// tagMap is the reverse of tagList.
func tagMap[Tag any](list []Tag, parts func(Tag) (key, value *string)) map[string]string {
	tags := make(map[string]string, len(list))
	for _, tag := range list {
		key, value := parts(tag)
		tags[aws.ToString(key)] = aws.ToString(value)
	}
	return tags
}

func toEC2Tags(tags map[string]string) []ec2types.Tag {
	return tagList(tags, func(key, value *string) ec2types.Tag { return ec2types.Tag{Key: key, Value: value} })
}

func fromEC2Tags(list []ec2types.Tag) map[string]string {
	return tagMap(list, func(t ec2types.Tag) (key, value *string) { return t.Key, t.Value })
}

// ec2Object is object for EC2.
func (c *cluster) ec2Object(id *string, tags []ec2types.Tag) (plan.Object, bool) {
	return c.object(aws.ToString(id), fromEC2Tags(tags))
}

// tagsAtCreation gives a resource its tags in the call that creates it.
func tagsAtCreation(resourceType ec2types.ResourceType, r plan.Resource) []ec2types.TagSpecification {
	return []ec2types.TagSpecification{{ResourceType: resourceType, Tags: toEC2Tags(r.Fields.Map("tags"))}}
}

func filter(name string, values ...string) ec2types.Filter {
	return ec2types.Filter{Name: &name, Values: values}
}

// ownFilter asks EC2 for what carries the cluster's ID.
func (c *cluster) ownFilter() []ec2types.Filter {
	return []ec2types.Filter{filter("tag:"+pull.TagCluster, c.ClusterID)}
}

// updateEC2Tags makes no call if the tags are right. It is a kind's Update if nothing else can change.
func (c *cluster) updateEC2Tags(ctx context.Context, o plan.Object, r plan.Resource, _ []string) (plan.Object, error) {
	set, remove := tagChanges(o, r)
	if len(remove) > 0 {
		input := &ec2.DeleteTagsInput{Resources: []string{o.ID}}
		for _, key := range remove {
			input.Tags = append(input.Tags, ec2types.Tag{Key: &key})
		}
		if _, err := c.ec2().DeleteTags(ctx, input); err != nil {
			return o, err
		}
	}
	if len(set) > 0 {
		if _, err := c.ec2().CreateTags(ctx, &ec2.CreateTagsInput{Resources: []string{o.ID}, Tags: toEC2Tags(set)}); err != nil {
			return o, err
		}
	}
	return updated(o, r, []string{"tags"}), nil
}
