package lifecycle

import (
	"context"
	"slices"

	"github.com/slipway/slipway/internal/cloud"
	"github.com/slipway/slipway/internal/plan"
	"github.com/slipway/slipway/internal/spec"
)

func (i instance) shownRoles() []spec.Role { return rolesShown(cloud.Server{Roles: i.Roles}) }

// whyReplace says why a roll replaces an instance. It goes by the launch templates that the
// groups have now, and so never by a change that is only rendered.
func (r *run) whyReplace(view *fleetView, i instance) (reasons []plan.Difference) {
	add := func(applies bool, reason string) {
		if applies {
			reasons = append(reasons, plan.Difference{Name: reason})
		}
	}
	if i.revision != "" && i.cloud.Revision != i.revision {
		reasons = append(reasons, plan.Difference{Name: "revision", From: i.cloud.Revision, To: i.revision})
	}
	annotations := view.nodes[i.Name].Metadata.Annotations
	_, asked := annotations[needsUpdateAnnotation]
	add(asked, "the Node's annotation "+needsUpdateAnnotation)
	add(slices.Contains(r.entry.Status.Cloud.Condemned, i.Name), "--force")
	add(i.cloud.Detached, "its having left its group")
	add(len(reasons) == 0 && annotations[cordonAnnotation] != "", "an interrupted drain")
	return reasons
}

// fleetInstances is ListInstances on AWS.
func (r *run) fleetInstances(ctx context.Context) ([]Instance, error) {
	listed := []Instance{}
	if !r.entry.Status.Started {
		return listed, nil
	}
	view, err := r.viewFleet(ctx, false)
	if err != nil {
		return nil, err
	}
	for _, i := range view.instances {
		row := Instance{
			ID: i.Name, Status: "UpToDate", Roles: i.shownRoles(), InternalIP: i.Address, InstanceGroup: i.Group, MachineType: i.cloud.Size, State: string(i.cloud.State),
		}
		if !i.isBastion() {
			row.NodeName = i.Name
		}
		if i.cloud.PublicAddress.IsValid() {
			row.ExternalIP = i.cloud.PublicAddress.String()
		}
		if len(r.whyReplace(view, i)) > 0 {
			row.Status = "NeedsUpdate"
		}
		listed = append(listed, row)
	}
	return listed, nil
}

// describeInstance tells a preview what a roll does with an instance.
func (a *application) describeInstance(view *fleetView, i instance, reasons []plan.Difference) HostChanges {
	changes := HostChanges{Name: i.Name, Address: i.Address, Roles: i.shownRoles(), Action: ActionNone}
	if len(reasons) == 0 {
		return changes
	}
	changes.Action, changes.Replace, changes.Drain = ActionReplace, reasons, view.isReady(i) && !a.Roll.CloudOnly
	if changes.Changes = []string{"replace it with a new instance of " + i.Group}; i.isEtcd() {
		changes.Changes[0] += ", which takes over its etcd volume"
	}
	for _, reason := range reasons {
		changes.Causes = append(changes.Causes, reason.Name)
	}
	return changes
}
