package lifecycle

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/slipway/slipway/internal/cloud"
	"github.com/slipway/slipway/internal/plan"
	"github.com/slipway/slipway/internal/problem"
	"github.com/slipway/slipway/internal/pull"
	"github.com/slipway/slipway/internal/spec"
)

// fleetRoll replaces instances. What a killed one left, a detached instance or a
// cordoned Node, shows in the cloud or the API, and is a reason for the next.
type fleetRoll struct {
	*application
	// doomed holds the IDs of the instances that it has yet to terminate, and ended of
	// those that it has, which AWS may go on listing for a while.
	doomed, ended map[string]bool
}

// rollFleet replaces the chosen instances that are outdated. It changes no resource.
func (a *application) rollFleet(ctx context.Context) error {
	view, err := a.viewBuiltFleet(ctx, !a.Roll.CloudOnly)
	if err != nil {
		return err
	}
	all := view.where(func(i instance) bool { return !i.isEnding() })
	chosen, err := a.withinFleetLimit(all)
	if err != nil {
		return err
	}
	a.condemnInstances(all, chosen)
	if len(view.silent) > 0 && !a.Execute {
		a.preview.Notes = append(a.preview.Notes, "The API did not answer, so the Nodes' annotations and drains are not considered.")
	}
	return a.replaceInstances(ctx, view, func(i instance) []plan.Difference {
		if !slices.Contains(chosen, i.Name) {
			return nil
		}
		return a.whyReplace(view, i)
	})
}

// deleteFleetInstances is `delete instance`. As under kOps, the group keeps its size.
func (a *application) deleteFleetInstances(ctx context.Context) error {
	view, err := a.viewBuiltFleet(ctx, !a.Roll.CloudOnly)
	if err != nil {
		return err
	}
	named := func(i instance) bool {
		return !i.isEnding() && (slices.Contains(a.remove, i.Name) || i.Address != "" && slices.Contains(a.remove, i.Address))
	}
	if len(view.where(named)) < len(a.remove) {
		return fmt.Errorf("cluster %s has no instance %q; `slipway get instances --name %[1]s` lists them", a.name, a.remove[0])
	}
	err = a.replaceInstances(ctx, view, func(i instance) []plan.Difference {
		if !named(i) {
			return nil
		}
		return []plan.Difference{{Name: "delete instance"}}
	})
	a.preview.Hosts = slices.DeleteFunc(a.preview.Hosts, func(h HostChanges) bool { return !h.Changing() })
	return err
}

func (a *application) withinFleetLimit(instances []instance) ([]string, error) {
	if a.Limit == nil {
		return idsOf(instances), nil
	}
	var hosts []spec.Host
	for _, i := range instances {
		hosts = append(hosts, i.Host)
	}
	return a.Limit(hosts)
}

// condemnInstances turns --force into a list, so that the command, when it is repeated
// after an interruption, does not begin again with the instances that are new.
func (a *application) condemnInstances(all []instance, chosen []string) {
	known := &a.entry.Status.Cloud
	known.Condemned = slices.DeleteFunc(known.Condemned, func(id string) bool { return !slices.Contains(idsOf(all), id) })
	switch {
	case !a.Roll.Force:
	case slices.ContainsFunc(known.Condemned, func(id string) bool { return slices.Contains(chosen, id) }):
		a.preview.Notes = append(a.preview.Notes, "This finishes an earlier roll with --force, and leaves the instances that it replaced.")
	default:
		known.Condemned = append(known.Condemned, chosen...)
	}
}

// replaceInstances goes through the bastions, the control plane and then the workers, a group at a time.
func (a *application) replaceInstances(ctx context.Context, view *fleetView, why func(instance) []plan.Difference) error {
	roll := &fleetRoll{application: a, doomed: map[string]bool{}, ended: map[string]bool{}}
	a.preview.Hosts, a.preview.Waiting = []HostChanges{}, nil
	a.preview.KubernetesVersion = cmp.Or(a.preview.KubernetesVersion, a.kubernetesVersion(a.begunConfig().Cluster.Spec))
	for _, i := range view.where(func(i instance) bool { return !i.isEnding() }) {
		reasons := why(i)
		if a.preview.Hosts = append(a.preview.Hosts, a.describeInstance(view, i, reasons)); len(reasons) > 0 {
			roll.doomed[i.Name] = true
		}
	}
	if !a.Execute || len(roll.doomed) == 0 {
		return nil
	}
	for _, name := range roll.order(view) {
		if why := view.group(name).Barren; why != "" {
			return fmt.Errorf("group %s can start no instance in the place of one: %s; mend that in Auto Scaling, or with %s. Nothing was replaced", name, printable(why), a.buildCommand())
		}
	}
	if a.Roll.Interactive && a.Confirm == nil {
		return errNoTerminal
	}
	if err := a.store(); err != nil {
		return err
	}
	for _, group := range roll.order(view) {
		if err := roll.rollGroup(ctx, group); err != nil {
			return err
		}
	}
	known := &a.entry.Status.Cloud
	known.Condemned = slices.DeleteFunc(known.Condemned, func(id string) bool { return roll.ended[id] })
	return a.store()
}

// order puts first, within a role, the groups whose doomed instances do not work: those may be what holds up the others.
func (f *fleetRoll) order(view *fleetView) (names []string) {
	rank := func(g cloud.Group) int {
		rank := 2 * slices.Index([]string{pull.RoleBastion, pull.RoleControlPlane, pull.RoleWorker}, g.Role)
		if !slices.ContainsFunc(f.doomedIn(view, g.Name), func(i instance) bool { return !view.isReady(i) }) {
			rank++
		}
		return rank
	}
	for _, group := range slices.SortedStableFunc(slices.Values(view.groups), func(g, h cloud.Group) int { return rank(g) - rank(h) }) {
		if len(f.doomedIn(view, group.Name)) > 0 {
			names = append(names, group.Name)
		}
	}
	return names
}

func (f *fleetRoll) doomedIn(view *fleetView, group string) []instance {
	return keepInstances(view.in(group), func(i instance) bool { return f.doomed[i.Name] })
}

// correct marks in a view what the roll has done, and AWS may not show yet.
func (f *fleetRoll) correct(view *fleetView, detached []instance) *fleetView {
	for n, i := range view.instances {
		if f.ended[i.Name] {
			view.instances[n].cloud.State = cloud.Ending
		}
		if slices.Contains(idsOf(detached), i.Name) {
			view.instances[n].cloud.Detached = true
		}
	}
	return view
}

// rollStep is one round in a group.
type rollStep struct {
	// detach leave the group first, so that their successors run before they are drained. All of them are in batch.
	detach, batch []instance
}

// nextStep chooses among a group's doomed instances. Until a new one has proved to work, it takes one only.
func nextStep(doomed []instance, ready func(instance) bool, surge, unavailable int, proved bool) (step rollStep) {
	rank := func(i instance) int {
		switch {
		case !ready(i):
			return 0
		case i.cloud.Detached:
			return 1
		}
		return 2
	}
	room := max(surge+unavailable, 1)
	if !proved {
		room = 1
	}
	surge -= len(keepInstances(doomed, func(i instance) bool { return i.cloud.Detached }))
	for _, i := range slices.SortedStableFunc(slices.Values(doomed), func(i, j instance) int { return rank(i) - rank(j) }) {
		switch {
		case len(step.batch) == room:
			return step
		case i.cloud.Detached, !ready(i):
		case surge > 0:
			surge, step.detach = surge-1, append(step.detach, i)
		case unavailable > 0:
			unavailable--
		case len(step.batch) > 0:
			return step
		}
		step.batch = append(step.batch, i)
	}
	return step
}

func (f *fleetRoll) rollGroup(ctx context.Context, name string) error {
	for proved := false; ; proved = true {
		var view *fleetView
		err := f.await(ctx, "the instances of "+name, spareLimit, nil, f.withFleet(!f.Roll.CloudOnly, func(_ context.Context, seen *fleetView) problem.List {
			if view = f.correct(seen, nil); view.group(name).Role == pull.RoleBastion {
				return nil
			}
			return view.silent
		}))
		if err != nil {
			return fmt.Errorf("%w\nNo further instance was replaced; --cloudonly goes on without the API, and so without a drain", err)
		}
		doomed, group := f.doomedIn(view, name), view.group(name)
		if len(doomed) == 0 {
			return nil
		}
		policy := f.begunConfig().RollingUpdateOf(name)
		surge, unavailable := policy.Resolve(group.Desired)
		if group.Role != pull.RoleWorker || f.Roll.CloudOnly {
			// A member of etcd has one volume, which its successor needs.
			surge, unavailable = 0, max(unavailable, 1)
		}
		step := nextStep(doomed, func(i instance) bool { return view.nodes == nil || view.isReady(i) }, surge, unavailable, proved)
		if err := f.take(ctx, view, group, step, policy); err != nil {
			return err
		}
	}
}

func (f *fleetRoll) take(ctx context.Context, view *fleetView, group cloud.Group, step rollStep, policy spec.RollingUpdate) error {
	list := nameList(step.batch)
	if policy.Confirm {
		if err := f.ask("Replace " + list + " now?"); err != nil {
			return err
		}
	}
	f.Display.Step("Replacing %s of %s", list, group.Name)
	if err := f.makeRoom(ctx, view, group, step); err != nil {
		return fmt.Errorf("%w\n%s still runs, and no other instance was begun", err, list)
	}
	if err := f.vacate(ctx, view, step.batch); err != nil {
		return err
	}
	for _, i := range step.batch {
		f.Display.Step("Terminating %s", i.Name)
		if err := f.fleet.provider.Terminate(ctx, f.fleet.request, i.cloud); err != nil {
			return fmt.Errorf("%w\n%s stays drained until the same command runs again", err, i.Name)
		}
		f.ended[i.Name] = true
		delete(f.doomed, i.Name)
	}
	if err := f.awaitGroup(ctx, group.Name, nil); err != nil {
		return fmt.Errorf("%w\nThe replacement of %s is not finished, and no other was begun", err, list)
	}
	if policy.ConfirmAfter {
		if err := f.ask(list + " is replaced. Go on?"); err != nil {
			return err
		}
	}
	return f.pauseAfter(ctx, hostsOf(step.batch))
}

// makeRoom starts the extra instances, and waits until the group can do without those of the batch that work.
// That also holds a repeated command back, if the instances that the first one started are broken.
func (f *fleetRoll) makeRoom(ctx context.Context, view *fleetView, group cloud.Group, step rollStep) error {
	if f.Roll.CloudOnly || group.Role == pull.RoleBastion || !slices.ContainsFunc(step.batch, view.isReady) {
		return nil
	}
	if group.Role == pull.RoleControlPlane {
		return f.awaitGroups(ctx, "the rest of the control plane", nil, func(g cloud.Group) bool { return g.Role == group.Role && g.Name != group.Name })
	}
	for _, i := range step.detach {
		f.Display.Step("Detaching %s, so that %s starts another", i.Name, group.Name)
		if err := f.fleet.provider.Detach(ctx, f.fleet.request, i.cloud); err != nil {
			return err
		}
	}
	return f.awaitGroup(ctx, group.Name, step.detach)
}

func (f *fleetRoll) awaitGroup(ctx context.Context, name string, detached []instance) error {
	return f.awaitGroups(ctx, "the new instances of "+name, detached, func(g cloud.Group) bool { return g.Name == name })
}

// awaitGroups waits until the chosen groups have their sizes, and all their instances work that are to stay.
func (f *fleetRoll) awaitGroups(ctx context.Context, what string, detached []instance, chosen func(cloud.Group) bool) error {
	check := f.withFleet(!f.Roll.CloudOnly, func(ctx context.Context, view *fleetView) (found problem.List) {
		var staying []instance
		for _, group := range f.correct(view, detached).groups {
			if chosen(group) {
				found = append(found, view.shortage(group)...)
				staying = append(staying, keepInstances(view.in(group.Name), func(i instance) bool { return i.isCounted() && !f.doomed[i.Name] })...)
			}
		}
		if len(found) > 0 || f.Roll.CloudOnly {
			return found
		}
		if _, found = f.instanceProblems(ctx, view, staying); slices.ContainsFunc(staying, instance.isBastion) {
			return found
		}
		return append(found, view.silent...)
	})
	for range max(f.Roll.ValidateCount, 1) {
		err := f.await(ctx, what, cmp.Or(f.Roll.ValidationTimeout, fleetLimit), nil, check)
		if err != nil && f.Roll.IgnoreValidateErrors && ctx.Err() == nil {
			f.Display.Warn("going on, though %v", err)
			return nil
		} else if err != nil {
			return err
		}
	}
	return nil
}
