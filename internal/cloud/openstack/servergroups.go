package openstack

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/slipway/slipway/internal/cloud/openstack/rest"
	"github.com/slipway/slipway/internal/plan"
	"github.com/slipway/slipway/internal/spec"
)

// defaultPolicy is kOps's.
const defaultPolicy = "anti-affinity"

type serverGroup struct {
	ID, Name string
	// Policy replaces Policies at novaSinglePolicy.
	Policy   string
	Policies []string
	Members  []string
}

func isSoft(policy string) bool { return strings.HasPrefix(policy, "soft-") }

// addServerGroup returns the server group of an instance group. Its policy is part of its
// key: Nova cannot change one, and the old group stays until its last server is replaced.
func (d *design) addServerGroup(group spec.InstanceGroup) (id plan.Ref, policy string) {
	name := group.OpenStack().ServerGroup
	for _, other := range d.Config.Groups {
		if settings := other.OpenStack(); settings.ServerGroup == name && settings.Affinity != "" {
			if policy != "" && policy != settings.Affinity {
				d.fail(fmt.Errorf("the instance groups that share the server group %s ask for both %s and %s; give them one serverGroupAffinity", name, policy, settings.Affinity))
			}
			policy = settings.Affinity
		}
	}
	policy = cmp.Or(policy, defaultPolicy)
	id = ref(kindServerGroup, name+"/"+policy)
	if slices.ContainsFunc(d.resources, func(r plan.Resource) bool { return r.Key == id.Key }) {
		return id, policy
	}
	if _, exists := d.existing(kindServerGroup, id.Name); !exists && isSoft(policy) {
		if catalog := d.catalog(); catalog != nil && catalog.NovaVersion < novaSoftPolicies {
			d.fail(fmt.Errorf("%s: %s needs Nova's microversion 2.%d, and this cloud has 2.%d; choose from: affinity, anti-affinity",
				settingOf(group, "serverGroupAffinity"), policy, novaSoftPolicies, catalog.NovaVersion))
		}
	}
	d.add(plan.Resource{Key: id.Key})
	return id, policy
}

func (c *cluster) serverGroupKind() plan.Kind {
	return plan.Kind{
		Name: kindServerGroup, List: c.listServerGroups, Create: c.createServerGroup,
		Delete: func(ctx context.Context, o plan.Object) error {
			return rest.IgnoreGone(c.callNova(ctx, http.MethodDelete, "os-server-groups/"+o.ID, nil, nil))
		},
	}
}

// listServerGroups pages by offset until nothing new comes: this list has no links.
func (c *cluster) listServerGroups(ctx context.Context) (objects []plan.Object, err error) {
	seen := map[string]bool{}
	for {
		offset := len(seen)
		page, err := listNova[serverGroup](ctx, c, "os-server-groups", "server_groups", url.Values{"offset": {strconv.Itoa(offset)}})
		if err != nil {
			return nil, err
		}
		for _, group := range page {
			if name, ours := strings.CutSuffix(group.Name, "."+c.ClusterID); ours && !seen[group.ID] {
				name = strings.TrimPrefix(name, c.Config.Name()+"-") + "/" + cmp.Or(group.Policy, strings.Join(group.Policies, ","))
				objects = append(objects, plan.Object{Key: plan.Key{Name: name}, ID: group.ID, InUse: len(group.Members) > 0})
			}
			seen[group.ID] = true
		}
		if len(seen) == offset {
			return objects, nil
		}
	}
}

func (c *cluster) createServerGroup(ctx context.Context, r plan.Resource) (plan.Object, error) {
	version, err := c.novaVersion(ctx)
	if err != nil {
		return plan.Object{}, err
	}
	name, policy, _ := strings.Cut(r.Name, "/")
	group := document{"name": c.Config.Name() + "-" + name + "." + c.ClusterID}
	if version >= novaSinglePolicy {
		group["policy"] = policy
	} else {
		group["policies"] = []string{policy}
	}
	var reply struct {
		Group serverGroup `json:"server_group"`
	}
	err = c.callNova(ctx, http.MethodPost, "os-server-groups", document{"server_group": group}, &reply)
	return plan.Object{ID: reply.Group.ID}, err
}
