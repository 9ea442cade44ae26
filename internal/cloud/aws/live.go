package aws

import (
	"context"
	"encoding/json"
	"io"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/slipway/slipway/internal/plan"
	"github.com/slipway/slipway/internal/pull"
	"github.com/slipway/slipway/internal/terraform"
)

const (
	// liveManagedBy is metadata in the place of tagManagedBy, since reading an object's tags takes another call.
	liveManagedBy = "slipway-managed-by"
	liveLimit     = 1 << 20
)

func (n names) liveKey() plan.Key { return plan.Key{Kind: kindLive, Name: n.named("live")} }

func (d *design) addLive() {
	live := d.launch.Live
	live.APIBalancer = d.apiBalancerName()
	content, _ := json.Marshal(live) // it holds only text and numbers
	var volumes []plan.Key
	for _, group := range controlPlaneGroups(d.Config) {
		volumes = append(volumes, d.volumeKey(group))
	}
	d.add(plan.Resource{
		Key:    d.liveKey(),
		Fields: plan.Fields{"content": string(content)},
		Inputs: plan.Fields{"bucket": d.Folder.Bucket, "key": d.Folder.Key(pull.Current, pull.LiveName), "content_type": "application/json"},
		// No member is named before it has a volume.
		Needs: volumes,
	})
}

// liveKind has one object, which is the cluster's since its key holds the ID.
func (c *cluster) liveKind() kind {
	return kind{
		Kind: plan.Kind{
			Name: kindLive, List: c.listLive, Create: c.putLive,
			Update: func(ctx context.Context, _ plan.Object, r plan.Resource, _ []string) (plan.Object, error) {
				return c.putLive(ctx, r)
			},
			Delete: func(ctx context.Context, o plan.Object) error {
				return errorOf(c.s3In(c.Folder.Region).DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: &c.Folder.Bucket, Key: &o.ID}))
			},
		},
		Terraform: terraform.Type{
			Name: "aws_s3_object", Alias: "files",
			Adapt: func(arguments plan.Fields) {
				arguments["metadata"] = map[string]string{liveManagedBy: managedByTerraform}
			},
		},
	}
}

func (c *cluster) listLive(ctx context.Context) ([]plan.Object, error) {
	if c.Folder.Bucket == "" {
		return nil, nil
	}
	key := c.Folder.Key(pull.Current, pull.LiveName)
	out, err := c.s3In(c.Folder.Region).GetObject(ctx, &s3.GetObjectInput{Bucket: &c.Folder.Bucket, Key: &key})
	if err != nil {
		return nil, ignoreGone(err)
	}
	defer out.Body.Close()
	content, err := io.ReadAll(io.LimitReader(out.Body, liveLimit))
	if err != nil {
		return nil, plan.Transient(err)
	}
	return []plan.Object{{
		Key: c.liveKey(), ID: key, Fields: plan.Fields{"content": string(content)},
		Attrs: map[string]string{tagManagedBy: out.Metadata[liveManagedBy]},
	}}, nil
}

func (c *cluster) putLive(ctx context.Context, r plan.Resource) (plan.Object, error) {
	key := r.Inputs.String("key")
	return made(r, key), errorOf(c.s3In(c.Folder.Region).PutObject(ctx, &s3.PutObjectInput{
		Bucket: new(r.Inputs.String("bucket")), Key: &key, ContentType: new(r.Inputs.String("content_type")), Body: strings.NewReader(r.Fields.String("content")),
	}))
}
