package lifecycle

import (
	"context"
	"errors"
	"fmt"

	"github.com/slipway/slipway/internal/spec"
	"github.com/slipway/slipway/internal/state"
)

// applyOnFleet does on AWS what the application asks for.
func (a *application) applyOnFleet(ctx context.Context) error {
	if err := a.Store.CheckServesMachines(); err != nil {
		return err
	}
	if err := a.refuseHostOptions(); err != nil {
		return err
	}
	if err := a.newEntry(); err != nil {
		return err
	}
	if err := a.refuseOtherPlace(); err != nil {
		return err
	}
	if !a.entry.Status.Started && (a.RollOnly || a.narrow()) {
		return a.notStarted()
	}
	if a.Config != nil {
		a.entry.Config = a.config
	}
	if err := a.signInFleet(ctx); err != nil {
		return err
	}
	switch {
	case a.restore != nil:
		return a.restoreFleet(ctx)
	case a.rotate:
		return a.rotateFleet(ctx)
	case a.remove != nil:
		return a.deleteFleetInstances(ctx)
	case a.RollOnly:
		return a.rollFleet(ctx)
	case a.Hold:
		return a.updateFleet(ctx)
	}
	return a.reconcileFleet(ctx)
}

// refuseHostOptions stops what has a meaning only where Slipway logs in to the machines.
func (a *application) refuseHostOptions() error {
	switch {
	case a.repair != nil:
		return errors.New("--repair has nothing to do on AWS, where Auto Scaling replaces the instances that fail; to replace one that is only NotReady, run `slipway delete instance`")
	case a.PrepareOnly:
		return errors.New("--prepare-only has nothing to do on AWS, where each instance fetches its software from the state's bucket; leave it out")
	case a.Roll.Reboot || a.Roll.Exec != "":
		return errors.New("--reboot and --exec need SSH, which Slipway does not use on AWS; replace the instances with --force, and put commands into the spec's hooks or additionalUserData")
	case a.Limit != nil && !a.RollOnly:
		return fmt.Errorf("on AWS an update changes all groups, so leave out --limit, --instance-group and --instance-group-roles; it replaces no instance. "+
			"`slipway rolling-update cluster` can choose groups, and %s upgrades the control plane before the workers' templates", a.command("reconcile cluster"))
	}
	return nil
}

// refuseOtherPlace keeps a cluster where it was begun: anywhere else, all of it would look gone.
func (a *application) refuseOtherPlace() error {
	begun := a.entry.Status.Begun
	if begun == nil {
		return nil
	}
	was, is := begun.Cluster.Spec, a.config.Cluster.Spec
	switch {
	case was.CloudProvider != is.CloudProvider:
		return a.fixedSettingsError([]string{describeFixed("cloudProvider", was.CloudProvider, is.CloudProvider)})
	case is.Region() != "" && was.Region() != is.Region():
		return a.fixedSettingsError([]string{describeFixed("the region of its subnets", was.Region(), is.Region())})
	}
	return nil
}

// reconcileFleet updates the resources, replaces the outdated instances, and waits until the cluster works.
func (a *application) reconcileFleet(ctx context.Context) error {
	// No kubelet may be newer than an API server, and a group can start a worker at any time.
	u, err := a.updateFleetWith(ctx, a.Execute)
	if err != nil || !a.Execute {
		return err
	}
	if u.hasQuorum() && u.workersVersion != "" {
		a.Limit = func(hosts []spec.Host) ([]string, error) { return ChooseByGroup(hosts, nil, []string{"control-plane"}) }
		err := a.rollAfterUpdate(ctx)
		if a.Limit = nil; err != nil {
			return err
		}
		if err := a.updateFleet(ctx); err != nil {
			return err
		}
	}
	if len(a.preview.Waiting) > 0 {
		if err := a.rollAfterUpdate(ctx); err != nil {
			return err
		}
	}
	if a.preview.New && a.config.Cluster.Spec.Networking.CNI != nil {
		a.Display.Warn("no node is Ready until you install a pod network, so this command does not wait for the cluster")
		return nil
	}
	a.preview.Fleet.Validated = !a.Roll.CloudOnly
	if err := a.awaitFleet(ctx); err != nil || a.Roll.CloudOnly {
		return err
	}
	return a.awaitOptionalAddons(ctx)
}

// rollAfterUpdate keeps in the preview the replacements of an earlier roll.
func (a *application) rollAfterUpdate(ctx context.Context) error {
	earlier := changing(a.preview.Hosts)
	err := a.rollFleet(ctx)
	a.preview.Hosts = append(earlier, changing(a.preview.Hosts)...)
	return err
}

func changing(hosts []HostChanges) []HostChanges {
	found := []HostChanges{}
	for _, h := range hosts {
		if h.Changing() {
			found = append(found, h)
		}
	}
	return found
}

// target returns who is to make the resources.
func (a *application) target() state.Target {
	if a.TerraformFolder != "" {
		return state.TargetTerraform
	}
	return state.TargetDirect
}

// openToApply leaves the lock of a mere update on AWS for later, since most find nothing to do.
func (o Operator) openToApply(ctx context.Context, operation string, a *application) (context.Context, *run, error) {
	if a.Execute && a.Hold && !a.narrow() && a.restore == nil && o.Store.CheckServesMachines() == nil {
		ctx, r, err := o.open(ctx, a.Name, "")
		if err != nil {
			return nil, nil, err
		}
		if r.entry != nil && r.onFleet() {
			return r.postponeLock(ctx, operation)
		}
	}
	return o.open(ctx, a.Name, operationIf(a.Execute, operation))
}

// postponeLock makes sure that nobody is at work now. Whoever begins later stores a new
// generation before changing the cloud, and takeLock sees that.
func (r *run) postponeLock(ctx context.Context, operation string) (context.Context, *run, error) {
	if err := r.Store.CheckUnlocked(ctx, r.name); err != nil {
		return nil, nil, err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	r.lockLater = func() error {
		lock, err := r.Store.Lock(ctx, r.name, operation)
		if err != nil {
			return err
		}
		r.lock = lock
		context.AfterFunc(lock.Context(), func() { cancel(context.Cause(lock.Context())) })
		return r.Store.CheckUnchanged(ctx, r.entry)
	}
	return ctx, r, nil
}

// takeLock takes the lock if it was postponed. The entry's generation must be the one that was loaded.
func (r *run) takeLock() error {
	if r.lock != nil {
		return nil
	}
	return r.lockLater()
}
