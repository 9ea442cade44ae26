package openstack

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"

	"github.com/slipway/slipway/internal/cloud/openstack/rest"
	"github.com/slipway/slipway/internal/plan"
)

// demand is what a plan adds, by the names of the quotas.
type demand map[string]int

// allowance is one quota. A negative limit is none.
type allowance struct {
	Limit    int
	InUse    int `json:"in_use"`
	Reserved int
}

// shortfalls has an error for each quota that is too small.
func (d demand) shortfalls(service string, quotas map[string]allowance) (faults []error) {
	for _, name := range slices.Sorted(maps.Keys(d)) {
		quota, known := quotas[name]
		if used := quota.InUse + quota.Reserved; known && d[name] > 0 && quota.Limit >= 0 && used+d[name] > quota.Limit {
			faults = append(faults, fmt.Errorf("%s's quota of %s is %d, with %d in use, and the cluster needs %d more; free some, or ask the cloud's operator for %d",
				service, name, quota.Limit, used, d[name], used+d[name]))
		}
	}
	return faults
}

// checkCompute compares what the plan adds with the quotas. It asks only the services to which it adds.
func (c *cluster) checkCompute(ctx context.Context, d *design, work *plan.Plan) error {
	nova, cinder := d.demands(work)
	var faults []error
	check := func(service string, wanted demand, read func(context.Context) (map[string]allowance, error)) {
		if len(wanted) == 0 {
			return
		}
		var quotas map[string]allowance
		err := c.retry(ctx, service+"'s quotas", func(ctx context.Context) (err error) {
			quotas, err = read(ctx)
			return err
		})
		if rest.HasStatus(err, http.StatusForbidden) || rest.IsGone(err) {
			d.warn("%s's quotas are not checked: %v", service, err)
		} else if err != nil {
			faults = append(faults, fmt.Errorf("reading %s's quotas: %w", service, err))
		}
		faults = append(faults, wanted.shortfalls(service, quotas)...)
	}
	check("Nova", nova, func(ctx context.Context) (map[string]allowance, error) { return c.novaQuotas(ctx, d) })
	check("Cinder", cinder, c.cinderQuotas)
	return errors.Join(faults...)
}

func membersQuota(serverGroup string) string { return "server_group_members (" + serverGroup + ")" }

// demands counts a replacement as the difference that it makes: the old one goes first.
func (d *design) demands(work *plan.Plan) (nova, cinder demand) {
	nova, cinder = demand{}, demand{}
	resources := map[plan.Key]plan.Resource{}
	for _, r := range d.resources {
		resources[r.Key] = r
	}
	addServer := func(sign int, flavor Flavor) {
		nova["instances"] += sign
		nova["cores"] += sign * flavor.VCPUs
		nova["ram"] += sign * flavor.RAM
	}
	addVolume := func(sign int, fields plan.Fields, typeName string) {
		for _, suffix := range []string{"", "_" + typeName} {
			cinder["volumes"+suffix] += sign
			cinder["gigabytes"+suffix] += sign * fields.Int(volumeSize)
		}
	}
	for _, change := range work.Changes {
		r := resources[change.Key]
		old, exists := plan.Find(d.facts.Objects, change.Key)
		isNew := change.Action == plan.Create || change.Action == plan.Recreate
		switch {
		case change.Kind == kindServer && isNew:
			addServer(1, d.compute.flavors[change.Name])
			group, _ := r.Fields[serverGroupID].(plan.Ref)
			nova[membersQuota(group.Name)]++
			if catalog := d.facts.Compute.Catalog; exists && catalog != nil {
				flavor, _ := oneOf("", "", old.Fields.String(serverFlavorID), catalog.Flavors)
				addServer(-1, flavor)
			}
		case change.Kind == kindServerGroup && isNew:
			nova["server_groups"]++
		case change.Kind == kindKeyPair && isNew:
			nova["key_pairs"]++
		case (change.Kind == kindEtcdVolume || change.Kind == kindBootVolume) && change.Action != plan.Delete && r.Fields.Int(volumeSize) > 0:
			typeName := r.Fields.String(volumeType)
			if !isNew {
				typeName = old.Fields.String(volumeType)
			}
			addVolume(1, r.Fields, typeName)
			cinder["per_volume_gigabytes"] = max(cinder["per_volume_gigabytes"], r.Fields.Int(volumeSize))
			if exists {
				addVolume(-1, old.Fields, old.Fields.String(volumeType))
			}
		}
	}
	return nova, cinder
}

// novaQuotas reads the limits, which every microversion has and every member may see.
func (c *cluster) novaQuotas(ctx context.Context, d *design) (map[string]allowance, error) {
	var reply struct {
		Limits struct{ Absolute map[string]int }
	}
	if err := c.callNova(ctx, http.MethodGet, "limits", nil, &reply); err != nil {
		return nil, err
	}
	absolute, quotas := reply.Limits.Absolute, map[string]allowance{}
	add := func(name, limitKey string, used int) {
		if limit, known := absolute[limitKey]; known {
			quotas[name] = allowance{Limit: limit, InUse: used}
		}
	}
	add("instances", "maxTotalInstances", absolute["totalInstancesUsed"])
	add("cores", "maxTotalCores", absolute["totalCoresUsed"])
	add("ram", "maxTotalRAMSize", absolute["totalRAMUsed"])
	add("server_groups", "maxServerGroups", absolute["totalServerGroupsUsed"])
	if catalog := d.facts.Compute.Catalog; catalog != nil {
		add("key_pairs", "maxTotalKeypairs", len(catalog.KeyPairs))
	}
	servers := d.owned(kindServer)
	for _, r := range d.resources {
		if r.Kind != kindServerGroup {
			continue
		}
		group, _ := d.existing(r.Kind, r.Name)
		members := slices.DeleteFunc(slices.Clone(servers), func(s plan.Object) bool { return s.Fault != "" || s.Fields.String(serverGroupID) != group.ID })
		add(membersQuota(r.Name), "maxServerGroupMembers", len(members))
	}
	return quotas, nil
}

func (c *cluster) cinderQuotas(ctx context.Context) (map[string]allowance, error) {
	var reply struct {
		Set map[string]json.RawMessage `json:"quota_set"`
	}
	err := exchange(ctx, c.cinder, http.MethodGet, "os-quota-sets/"+c.projectID+"?usage=true", nil, &reply)
	quotas := map[string]allowance{}
	for name, text := range reply.Set {
		// The project's ID is among them.
		var quota allowance
		if json.Unmarshal(text, &quota) == nil {
			quotas[name] = quota
		}
	}
	return quotas, err
}
