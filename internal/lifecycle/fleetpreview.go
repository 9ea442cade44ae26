package lifecycle

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/slipway/slipway/internal/cloud"
	"github.com/slipway/slipway/internal/pull"
	"github.com/slipway/slipway/internal/spec"
	"github.com/slipway/slipway/internal/state"
)

// FleetPreview is the part of a Preview that only an update on AWS has.
type FleetPreview struct {
	Target state.Target   `json:"target"`
	Groups []GroupChanges `json:"groups"`
	// Folder holds the files for Terraform, and FilesChanged says that the run changed one.
	Folder       string `json:"folder,omitempty"`
	FilesChanged bool   `json:"filesChanged,omitempty"`
	// Validated says that the run waited until the cluster worked.
	Validated bool `json:"validated,omitempty"`
}

// GroupChanges is how an instance group differs from the spec.
type GroupChanges struct {
	Name string         `json:"name"`
	Role spec.GroupRole `json:"role,omitempty"`
	Min  int            `json:"min"`
	Max  int            `json:"max"`
	// Action is ActionReplace if it has Outdated instances, which need a rolling update once the resources are changed.
	Action    Action   `json:"action"`
	Instances int      `json:"instances"`
	Outdated  []string `json:"outdated,omitempty"`
}

func (u *fleetUpdate) describe(context.Context) error {
	revisions, err := u.fleet.provider.Revisions(u.inspection, u.launch)
	if err != nil {
		return err
	}
	p, first := u.preview, u.preview.Fleet == nil
	if first {
		u.describeCluster()
		p.New = len(u.groups) == 0 && !u.hasQuorum()
	}
	p.Fleet, p.Waiting = &FleetPreview{Target: u.target(), Folder: u.TerraformFolder}, nil
	for _, wanted := range u.inspection.Request.Config.Groups {
		changes := GroupChanges{Name: wanted.Metadata.Name, Role: wanted.Spec.Role, Action: ActionCreate}
		changes.Min, changes.Max = wanted.Bounds()
		if i := slices.IndexFunc(u.groups, func(g cloud.Group) bool { return g.Name == changes.Name }); i >= 0 {
			changes.compare(u.groups[i], revisions[changes.Name])
			u.warnOnce(undrainedEnds(u.groups[i], wanted, u.begunConfig(), u.config))
		}
		p.Fleet.Groups, p.Waiting = append(p.Fleet.Groups, changes), append(p.Waiting, changes.Outdated...)
	}
	for _, group := range u.groups {
		if _, wanted := u.wantedGroup(group.Name); !wanted {
			p.Fleet.Groups = append(p.Fleet.Groups, GroupChanges{Name: group.Name, Min: group.Min, Max: group.Max, Action: ActionRemove, Instances: len(group.Instances)})
		}
	}
	slices.SortFunc(p.Fleet.Groups, func(g, h GroupChanges) int { return cmp.Compare(g.Name, h.Name) })
	if u.survey != nil {
		p.Cloud = append(p.Cloud, u.survey.Changes...)
	}
	if missing := len(u.missing()); missing > 0 {
		p.Changes = append(p.Changes, fmt.Sprintf("upload %s to %s", count(missing, "file"), u.Store))
	}
	if !u.Hold && len(p.Waiting) > 0 && !u.Execute {
		p.Changes = append(p.Changes, "replace "+count(len(p.Waiting), "outdated instance"))
	}
	for _, group := range u.dropped() {
		if u.TerraformFolder == "" {
			p.Changes = append(p.Changes, "drain the nodes of "+group.Name)
			continue
		}
		p.Notes = append(p.Notes, fmt.Sprintf("Terraform will delete group %s without a drain; drain its nodes first with `kubectl drain`: %s.", group.Name, instanceList(group)))
	}
	return nil
}

// undrainedEnds warns of the changes to a group after which Auto Scaling ends workers by itself.
func undrainedEnds(group cloud.Group, wanted spec.InstanceGroup, begun, config spec.Config) (warnings []string) {
	at := slices.IndexFunc(begun.Groups, func(g spec.InstanceGroup) bool { return g.Metadata.Name == group.Name })
	if group.Role != pull.RoleWorker || len(group.Instances) == 0 || at < 0 {
		return nil
	}
	warn := func(applies bool, format string, args ...any) {
		if applies {
			warnings = append(warnings, "group "+group.Name+": "+fmt.Sprintf(format, args...))
		}
	}
	zones := func(c spec.Config, g spec.InstanceGroup) map[string]bool {
		found := map[string]bool{}
		for _, subnet := range c.SubnetsOf(g) {
			found[subnet.Zone] = true
		}
		return found
	}
	onDemand := func(g spec.InstanceGroup) [2]*int {
		mixed := cmp.Or(g.Spec.MixedInstancesPolicy, &spec.MixedInstancesPolicy{})
		return [2]*int{mixed.OnDemandBase, mixed.OnDemandAboveBase}
	}
	_, most := wanted.Bounds()
	warn(most < group.Desired, "it has %d instances, so with this maxSize Auto Scaling ends %d of them without a drain", group.Desired, group.Desired-most)
	warn(!maps.Equal(zones(begun, begun.Groups[at]), zones(config, wanted)) && !slices.Contains(wanted.Spec.SuspendProcesses, "AZRebalance"),
		"its zones change, so Auto Scaling moves instances without a drain; add AZRebalance to suspendProcesses to leave that to a rolling update")
	warn(!same(onDemand(begun.Groups[at]), onDemand(wanted)), "its share of on-demand instances changes, so Auto Scaling replaces some without a drain")
	return warnings
}

func (c *GroupChanges) compare(group cloud.Group, revision string) {
	if !group.Gone {
		c.Action = ActionNone
	}
	for _, i := range group.Instances {
		if i.State == cloud.Ending {
			continue
		}
		if c.Instances++; i.Revision != revision || i.Detached {
			c.Action, c.Outdated = ActionReplace, append(c.Outdated, i.ID)
		}
	}
}

func instanceList(group cloud.Group) (list string) {
	for _, i := range group.Instances {
		list += ", " + i.ID
	}
	return list[len(", "):]
}
