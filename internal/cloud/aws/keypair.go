package aws

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/slipway/slipway/internal/plan"
	"github.com/slipway/slipway/internal/terraform"
)

const keyNameLimit = 255

// sshAccess is how the user's keys get onto an instance.
type sshAccess struct {
	// pair is the name of a key pair, a plan.Ref or "".
	pair any
	// others go into the user data.
	others []string
}

// addKeyPair makes one of the first key that EC2 takes. A key pair cannot change, so its name holds a hash of the key.
func (d *design) addKeyPair() sshAccess {
	if d.spec.SSHKeyName != "" {
		return sshAccess{pair: d.spec.SSHKeyName}
	}
	keys := d.Config.PublicKeys()
	at := slices.IndexFunc(keys, func(key string) bool {
		words := strings.Fields(key)
		return len(words) > 1 && (words[0] == "ssh-rsa" || words[0] == "ssh-ed25519")
	})
	if at < 0 {
		return sshAccess{pair: "", others: keys}
	}
	material := strings.Join(strings.Fields(keys[at])[:2], " ")
	name := d.named("kubernetes") + "-" + shortHash(material, 8)
	pair := d.add(plan.Resource{
		Key:    plan.Key{Kind: kindKeyPair, Name: name},
		Fields: plan.Fields{"tags": d.tags(name)},
		Inputs: plan.Fields{"key_name": d.uniqueName(name, keyNameLimit), "public_key": material},
	})
	return sshAccess{pair: pair, others: slices.Delete(keys, at, at+1)}
}

// keyPairKind has names for IDs, as Terraform does.
func (c *cluster) keyPairKind() kind {
	return kind{
		Kind: plan.Kind{
			Name: kindKeyPair, List: c.listKeyPairs, Create: c.importKeyPair,
			Update: func(ctx context.Context, o plan.Object, r plan.Resource, changed []string) (plan.Object, error) {
				byID := o
				byID.ID = o.Attrs["key_pair_id"]
				_, err := c.updateEC2Tags(ctx, byID, r, changed)
				return updated(o, r, changed), err
			},
			Delete: func(ctx context.Context, o plan.Object) error {
				_, err := c.ec2().DeleteKeyPair(ctx, &ec2.DeleteKeyPairInput{KeyName: &o.ID})
				return err
			},
		},
		// A group that still names the old pair could start no instance.
		Terraform: terraform.Type{Name: "aws_key_pair", CreateBeforeDestroy: true},
	}
}

func (c *cluster) listKeyPairs(ctx context.Context) (objects []plan.Object, err error) {
	out, err := c.ec2().DescribeKeyPairs(ctx, &ec2.DescribeKeyPairsInput{Filters: c.ownFilter()})
	if err != nil {
		return nil, err
	}
	for _, pair := range out.KeyPairs {
		if o, ours := c.ec2Object(pair.KeyName, pair.Tags); ours {
			o.Attrs["key_pair_id"] = aws.ToString(pair.KeyPairId)
			objects = append(objects, o)
		}
	}
	return objects, nil
}

func (c *cluster) importKeyPair(ctx context.Context, r plan.Resource) (plan.Object, error) {
	name := r.Inputs.String("key_name")
	out, err := c.ec2().ImportKeyPair(ctx, &ec2.ImportKeyPairInput{
		KeyName: &name, PublicKeyMaterial: []byte(r.Inputs.String("public_key")), TagSpecifications: tagsAtCreation(ec2types.ResourceTypeKeyPair, r),
	})
	if err != nil {
		return plan.Object{}, err
	}
	o := made(r, name)
	o.Attrs["key_pair_id"] = aws.ToString(out.KeyPairId)
	return o, nil
}

func (c *cluster) checkKeyName(ctx context.Context) error {
	name := c.Config.Cluster.Spec.SSHKeyName
	if name == "" {
		return nil
	}
	err := c.retry(ctx, "the key pair "+name, func(ctx context.Context) error {
		_, err := c.ec2().DescribeKeyPairs(ctx, &ec2.DescribeKeyPairsInput{KeyNames: []string{name}})
		return err
	})
	if isGone(err) {
		return fmt.Errorf("spec.sshKeyName: %s has no key pair called %q; import it there, or remove the setting", c.region, name)
	}
	return err
}
