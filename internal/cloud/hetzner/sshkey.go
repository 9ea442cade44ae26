package hetzner

import (
	"context"
	"strings"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"

	"github.com/slipway/slipway/internal/plan"
)

const (
	loginKey     = "login"
	sshPublicKey = "public key"
)

// addSSHKey registers the cluster's own key, without which Hetzner would mail a root password for each server.
// The user's keys go in user data: a project takes a key only once, and clusters often share theirs.
func (d *design) addSSHKey() plan.Key {
	return d.add(plan.Resource{Key: plan.Key{Kind: kindSSHKey, Name: loginKey}, Fields: plan.Fields{sshPublicKey: withoutComment(d.LoginKey)}}).Key
}

func withoutComment(key string) string {
	words := strings.Fields(key)
	return strings.Join(words[:min(len(words), 2)], " ")
}

func (c *cluster) sshKeyKind() plan.Kind {
	all := collection[schema.SSHKey]{c, kindSSHKey, sshKeys, func(k schema.SSHKey, o *plan.Object) {
		o.Fields[sshPublicKey], o.Attrs[attrName] = withoutComment(k.PublicKey), k.Name
	}}
	return all.asKind(plan.Kind{
		Fixed: []string{sshPublicKey},
		Create: func(ctx context.Context, r plan.Resource) (plan.Object, error) {
			return all.create(ctx, r, document{"public_key": r.Fields.String(sshPublicKey)})
		},
	}, nil)
}

// attrName is what an SSH key is called in the project.
const attrName = "name"
