package openstack

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/slipway/slipway/internal/cloud"
	"github.com/slipway/slipway/internal/cloud/openstack/rest"
	"github.com/slipway/slipway/internal/plan"
)

const keyPairPublicKey = "public key"

type keyPair struct {
	Name      string
	PublicKey string `json:"public_key"`
}

func keyPairPrefix(clusterID string) string { return "slipway-" + clusterID + "-" }

// keyPairName returns the name of the servers' key pair, or "" if they have none.
// It changes with the key, but not with the key's comment.
func (d *design) keyPairName() string {
	keys := d.Config.PublicKeys()
	if name := d.Config.Cluster.Spec.SSHKeyName; name != "" || len(keys) == 0 {
		return name
	}
	words := strings.Fields(keys[0])
	sum := sha256.Sum256([]byte(strings.Join(words[:min(len(words), 2)], " ")))
	return fmt.Sprintf("%s%x", keyPairPrefix(d.ClusterID), sum[:4])
}

// furtherKeys returns the user's keys that do not fit in the key pair, which holds one.
func (d *design) furtherKeys() []string {
	if keys := d.Config.PublicKeys(); len(keys) > 1 && d.Config.Cluster.Spec.SSHKeyName == "" {
		return keys[1:]
	}
	return nil
}

// addKeyPair returns what a new server needs. Key pairs belong to users and not to projects, so
// they change only when a server is created: a colleague's update has nothing to write otherwise.
func (d *design) addKeyPair(forNewServer bool) []plan.Key {
	add := func(name, publicKey string) []plan.Key {
		key := plan.Key{Kind: kindKeyPair, Name: name}
		d.add(plan.Resource{Key: key, Inputs: plan.Fields{keyPairPublicKey: publicKey}})
		return []plan.Key{key}
	}
	name := d.keyPairName()
	switch {
	case !forNewServer:
		for _, o := range d.owned(kindKeyPair) {
			add(o.Name, o.Attrs[keyPairPublicKey])
		}
	case d.Config.Cluster.Spec.SSHKeyName != "":
		if catalog := d.catalog(); catalog != nil && !slices.Contains(catalog.KeyPairs, name) {
			d.fail(rest.NoSuch("spec.sshKeyName", "key pair of this user's called", name, catalog.KeyPairs))
		}
	case name != "":
		return add(name, d.Config.PublicKeys()[0])
	}
	return nil
}

// keptKeyPairs lists the cluster's key pairs that its servers name, and that the user cannot see.
func keptKeyPairs(clusterID string, objects []plan.Object) (kept []cloud.Kept) {
	for _, o := range objects {
		name := o.Fields.String(serverKeyPair)
		pair := cloud.Kept{Kind: kindKeyPair, Name: name, Reason: "only the user who made it can delete it, if it still exists"}
		_, seen := plan.Find(objects, plan.Key{Kind: kindKeyPair, Name: name})
		if o.Kind == kindServer && strings.HasPrefix(name, keyPairPrefix(clusterID)) && !seen && !slices.Contains(kept, pair) {
			kept = append(kept, pair)
		}
	}
	return kept
}

func (k keyPair) object() plan.Object {
	return plan.Object{Key: plan.Key{Kind: kindKeyPair, Name: k.Name}, ID: k.Name, Attrs: map[string]string{keyPairPublicKey: k.PublicKey}}
}

func (c *cluster) allKeyPairs(ctx context.Context) ([]keyPair, error) {
	items, err := listNova[struct{ Keypair keyPair }](ctx, c, "os-keypairs", "keypairs", nil)
	pairs := make([]keyPair, len(items))
	for i, item := range items {
		pairs[i] = item.Keypair
	}
	return pairs, err
}

func (c *cluster) keyPairKind() plan.Kind {
	return plan.Kind{
		Name: kindKeyPair,
		List: func(ctx context.Context) (objects []plan.Object, err error) {
			pairs, err := c.allKeyPairs(ctx)
			for _, pair := range pairs {
				if digest, ours := strings.CutPrefix(pair.Name, keyPairPrefix(c.ClusterID)); ours && !strings.Contains(digest, "-") {
					objects = append(objects, pair.object())
				}
			}
			return objects, err
		},
		Create: func(ctx context.Context, r plan.Resource) (plan.Object, error) {
			pair := keyPair{Name: r.Name, PublicKey: r.Inputs.String(keyPairPublicKey)}
			body := document{"keypair": document{"name": pair.Name, "public_key": pair.PublicKey}}
			return pair.object(), c.callNova(ctx, http.MethodPost, "os-keypairs", body, nil)
		},
		Delete: func(ctx context.Context, o plan.Object) error {
			return rest.IgnoreGone(c.callNova(ctx, http.MethodDelete, "os-keypairs/"+url.PathEscape(o.ID), nil, nil))
		},
	}
}
