package aws

import (
	"context"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
)

// mark is a tag on a parent that claims a part which takes no tags, such as a route. Others add
// such parts too, and theirs must stay. It is set before the part is made, and removed after it is
// gone. Its key does not start as those of Slipway's own tags do, so updates of tags leave it.
type mark string

const (
	markRange  mark = "slipway-range/"
	markRoute  mark = "slipway-route/"
	markZone   mark = "slipway-zone/"
	markRecord mark = "slipway-record/"
)

// key is short, since a DNS name may be longer than a tag's key can be.
func (m mark) key(part string) *string { return new(string(m) + shortHash(part, 8)) }

// parts returns, sorted, what a parent's tags claim.
func (m mark) parts(tags []ec2types.Tag) (parts []string) {
	for key, part := range fromEC2Tags(tags) {
		if strings.HasPrefix(key, string(m)) {
			parts = append(parts, part)
		}
	}
	slices.Sort(parts)
	return parts
}

func (c *cluster) claim(ctx context.Context, parent string, m mark, part string) error {
	return c.followUp(ctx, "the tags of "+parent, func(ctx context.Context) error {
		_, err := c.ec2().CreateTags(ctx, &ec2.CreateTagsInput{Resources: []string{parent}, Tags: []ec2types.Tag{{Key: m.key(part), Value: &part}}})
		return err
	})
}

// release deletes a part, then its mark. It repeats both itself: once the part is gone, no list leads back here.
func (c *cluster) release(ctx context.Context, parent string, m mark, part string, remove func(context.Context) error) error {
	return c.retry(ctx, "the removal of "+part, func(ctx context.Context) error {
		if err := ignoreGone(remove(ctx)); err != nil {
			return classifyWith(err, isInUse)
		}
		_, err := c.ec2().DeleteTags(ctx, &ec2.DeleteTagsInput{Resources: []string{parent}, Tags: []ec2types.Tag{{Key: m.key(part)}}})
		return ignoreGone(err)
	})
}
