package lifecycle

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/slipway/slipway/internal/backup"
	"github.com/slipway/slipway/internal/cloud"
	"github.com/slipway/slipway/internal/plan"
	"github.com/slipway/slipway/internal/pull"
	"github.com/slipway/slipway/internal/state"
	"github.com/slipway/slipway/internal/terraform"
)

// fleetUpdate makes a cluster's resources match its spec, or has Terraform do so.
type fleetUpdate struct {
	*application
	// groups and stored are the cloud and the bucket as they were before any change.
	groups     []cloud.Group
	stored     []state.Object
	inspection *cloud.Inspection

	// holdWorkers asks for workersVersion, which is set if the workers are to stay at an older Kubernetes.
	holdWorkers    bool
	workersVersion string
	launch         cloud.Launch
	// objects are all that the launch names.
	objects []bucketObject
	// survey is nil for Terraform.
	survey *cloud.FleetSurvey
}

// updateFleet is `update cluster`. It replaces no instance, and waits for none to boot.
func (a *application) updateFleet(ctx context.Context) error {
	_, err := a.updateFleetWith(ctx, false)
	return err
}

func (a *application) updateFleetWith(ctx context.Context, holdWorkers bool) (*fleetUpdate, error) {
	u := &fleetUpdate{application: a, holdWorkers: holdWorkers}
	if a.TerraformFolder != "" {
		if err := terraform.Check(a.TerraformFolder, a.entry.ID); err != nil {
			return nil, err
		}
	}
	a.Display.Step("Reading the cloud")
	if err := inTurn(plan.Sharing(ctx), u.refuseOtherTarget, u.read, u.renderSafely, u.compareCloud, u.describe); err != nil || !a.Execute {
		return u, err
	}
	if changed, err := u.noteIntent(); err != nil {
		return nil, err
	} else if changed {
		if err := inTurn(ctx, u.recordIntent, u.upload); err != nil {
			return nil, err
		}
	}
	if a.TerraformFolder != "" {
		return u, u.export(ctx)
	}
	return u, inTurn(ctx, u.build, u.dropGroups, u.prune)
}

// renderSafely renders before it checks, since most of the recipes that run are then known without being fetched.
func (u *fleetUpdate) renderSafely(ctx context.Context) error {
	unrendered := u.render(ctx)
	if err := cmp.Or(u.refuseUnsafe(ctx), unrendered); err != nil || u.workersVersion == "" {
		return err
	}
	return u.render(ctx)
}

// refuseOtherTarget lets the target change only while the cloud has nothing of the cluster.
func (u *fleetUpdate) refuseOtherTarget(ctx context.Context) error {
	was := u.entry.Status.Fleet.Target
	if was == "" || was == u.target() {
		return nil
	}
	remains, err := u.fleet.provider.Remains(ctx, u.fleet.request)
	switch {
	case err != nil && !errors.Is(err, cloud.ErrTerraformOwns):
		return err
	case err != nil || terraformHasLeft(remains):
		if u.TerraformFolder != "" {
			return nil
		}
		return fmt.Errorf("the resources of cluster %s belong to Terraform, which would undo any change made past it. Store the spec with `slipway replace -f` or `slipway edit`, "+
			"run %s, and then %s", u.name, u.buildCommand(), u.command("rolling-update cluster"))
	case was == state.TargetTerraform:
		u.Display.Warn("cluster %s was rendered for Terraform, and nothing of that exists; once it is built directly, do not apply that %s", u.name, terraform.FileName)
	case len(remains.Deleted) > 0:
		return fmt.Errorf("cluster %s was built directly, so Terraform would not know its resources, and would make them a second time; "+
			"leave out --target terraform, or build a new cluster under another name", u.name)
	}
	return nil
}

func terraformHasLeft(remains *cloud.Remains) bool {
	return slices.ContainsFunc(remains.Kept, func(k cloud.Kept) bool { return k.Reason == cloud.KeptByTerraform })
}

func (u *fleetUpdate) read(ctx context.Context) (err error) {
	if err := errors.Join(u.takeFleetBackupCredential(), u.takeRegistryPasswords(u.config.Cluster.Spec)); err != nil {
		return err
	}
	request := u.fleet.request
	request.Config, request.Drained, request.Exporting = u.config, nil, u.TerraformFolder != ""
	if u.stored, err = u.fleet.folder.ListAll(ctx); err != nil {
		return err
	}
	// Nothing is created before the account is recorded.
	if u.entry.Status.Cloud.Project != "" {
		if u.groups, err = u.fleet.provider.Groups(ctx, request); err != nil {
			return err
		}
	}
	if u.inspection, err = u.fleet.provider.Inspect(ctx, request); err != nil {
		return err
	}
	u.warnOnce(u.inspection.Warnings)
	return nil
}

// takeFleetBackupCredential needs none, since the control plane can use its role.
func (u *fleetUpdate) takeFleetBackupCredential() error {
	if os.Getenv(backupVariables+"ACCESS_KEY_ID") == "" {
		return nil
	}
	return u.takeBackupCredential(u.config.Cluster.Spec)
}

// warnOnce keeps the second update of an upgrade from repeating the first one's warnings.
func (u *fleetUpdate) warnOnce(warnings []string) {
	for _, warning := range warnings {
		if !slices.Contains(u.fleet.warned, warning) {
			u.fleet.warned = append(u.fleet.warned, warning)
			u.Display.Warn("%s", warning)
		}
	}
}

func (u *fleetUpdate) has(area pull.Area, name string) bool {
	return slices.ContainsFunc(u.stored, func(o state.Object) bool { return o.Area == area && o.Name == name })
}

func (u *fleetUpdate) hasQuorum() bool { return u.has(pull.Records, pull.QuorumName) }

// compareCloud looks at the cloud as it will be once the dropped groups are drained.
func (u *fleetUpdate) compareCloud(ctx context.Context) (err error) {
	if u.TerraformFolder != "" {
		return nil
	}
	inspection := *u.inspection
	if !u.Execute {
		inspection.Request.Drained = groupNames(u.dropped())
	}
	if u.survey, err = u.fleet.provider.Survey(ctx, &inspection, u.launch); err != nil {
		return err
	}
	if !u.Execute || len(u.dropped()) == 0 {
		u.warnOnce(u.survey.Warnings)
	}
	return nil
}

// dropped returns the groups of nodes that have instances, and that the spec no longer has.
func (u *fleetUpdate) dropped() []cloud.Group {
	return slices.DeleteFunc(slices.Clone(u.groups), func(g cloud.Group) bool {
		_, wanted := u.wantedGroup(g.Name)
		return wanted || g.Role == pull.RoleBastion || len(g.Instances) == 0
	})
}

func groupNames(groups []cloud.Group) (names []string) {
	for _, g := range groups {
		names = append(names, g.Name)
	}
	return names
}

// noteIntent puts into the entry what the run is about to do, and reports whether it has anything to write.
func (u *fleetUpdate) noteIntent() (bool, error) {
	status := &u.entry.Status
	status.Cloud.CloudProject = u.fleet.account
	status.Fleet = state.Fleet{Folder: u.fleet.folder.Folder, Target: u.target(), DefaultImages: u.inspection.DefaultImages}
	status.KnowsAddons = true
	status.Started, status.Begun, status.Software = true, &u.inspection.Request.Config, u.desired.Software
	u.fleet.request = u.inspection.Request
	u.fleet.request.DefaultImages = u.inspection.DefaultImages
	content, err := u.entry.MarshalCopy()
	building := u.survey != nil && len(u.survey.Changes)+len(u.dropped()) > 0
	return building || len(u.missing()) > 0 || !bytes.Equal(content, u.recorded), err
}

// recordIntent stores the ID and the account before anything depends on them. It first
// gets the software, so that a mirror that lacks a file stops the run before any write.
func (u *fleetUpdate) recordIntent(ctx context.Context) error {
	if err := u.fetchMissing(ctx); err != nil {
		return err
	}
	if err := u.takeLock(); err != nil {
		return err
	}
	// Even if nothing else differs: see postponeLock.
	u.entry.Generation++
	return u.save()
}

func (u *fleetUpdate) export(ctx context.Context) (err error) {
	u.preview.Fleet.FilesChanged, err = u.fleet.provider.Export(ctx, u.inspection, u.launch, u.TerraformFolder)
	return err
}

func (u *fleetUpdate) build(ctx context.Context) error {
	if len(u.survey.Changes) == 0 {
		return nil
	}
	u.Display.Step("Making %s in the cloud", count(len(u.survey.Changes), "change"))
	return u.fleet.provider.Build(ctx, u.survey, u.Display)
}

// dropGroups comes after the build, so that a group's successor can take its pods.
func (u *fleetUpdate) dropGroups(ctx context.Context) (err error) {
	dropped := u.dropped()
	if len(dropped) == 0 {
		return nil
	}
	// A cluster that has never come up has no pods, and one that is being restored no API.
	if u.hasQuorum() && u.restore == nil {
		if slices.ContainsFunc(dropped, u.dropsMember) {
			if _, err := u.backUp(ctx, backup.BeforeRemoval); err != nil {
				return fmt.Errorf("%w\nThe rest is updated, but no group is removed until the same command runs again", err)
			}
		}
		for _, group := range dropped {
			if err := u.drainGroup(ctx, group); err != nil {
				return fmt.Errorf("%w\nThe rest is updated, but group %s stays until the same command runs again", err, group.Name)
			}
		}
	}
	u.inspection.Request.Drained = groupNames(dropped)
	if u.survey, err = u.fleet.provider.Survey(ctx, u.inspection, u.launch); err != nil {
		return err
	}
	u.warnOnce(u.survey.Warnings)
	u.preview.Cloud = append(u.preview.Cloud, u.survey.Changes...)
	return u.build(ctx)
}
