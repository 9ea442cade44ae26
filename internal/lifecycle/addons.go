package lifecycle

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/slipway/slipway/internal/kubeapi"
	"github.com/slipway/slipway/internal/nodeapi"
	"github.com/slipway/slipway/internal/nodeconfig"
	"github.com/slipway/slipway/internal/problem"
	"github.com/slipway/slipway/internal/spec"
)

// addonsApplied reports add-ons that are older than the state's, and warns of optional ones that are not whole.
func (r *run) addonsApplied(ctx context.Context, api *kubeapi.Client) (found problem.List, err error) {
	found, unapplied, err := r.readAddonRecord(ctx, api)
	for _, p := range unapplied {
		found = append(found, addonProblem(p, true))
	}
	return found, err
}

func (r *run) readAddonRecord(ctx context.Context, api *kubeapi.Client) (outdated problem.List, unapplied []nodeapi.AddonProblem, err error) {
	var record kubeapi.ConfigMap
	if err := api.Get(ctx, nodeapi.AddonsRecordPath, &record); err != nil && !kubeapi.IsNotFound(err) {
		return nil, nil, err
	}
	if outdated, err = r.addonsOutdated(ctx, record); err != nil || len(outdated) > 0 {
		return outdated, nil, err
	}
	err = json.Unmarshal([]byte(cmp.Or(record.Data["problems"], "[]")), &unapplied)
	return nil, unapplied, err
}

func (r *run) addonsOutdated(ctx context.Context, record kubeapi.ConfigMap) (problem.List, error) {
	if r.fleet != nil {
		return r.liveAddonsApplied(ctx, record.Data["revision"])
	}
	if applied, _ := strconv.ParseInt(record.Data["generation"], 10, 64); applied >= r.entry.Status.AddonsGeneration { // 0 without a record
		return nil, nil
	}
	if found := checkUnits(r.where((*host).isControlPlane, (*host).hasSession), nodeconfig.UnitAgent)(ctx); len(found) > 0 {
		return found, nil
	}
	return problem.List{{Component: "add-ons", Cause: "no agent has applied their latest version yet", Next: "run " + r.command("update cluster")}}, nil
}

func addonProblem(p nodeapi.AddonProblem, warning bool) problem.Problem {
	found := problem.Problem{Component: "add-on " + p.Addon, Cause: p.Object + ": " + p.Cause, Warning: warning, Next: "the control plane keeps trying"}
	switch {
	case p.Foreign:
		found.Cause += ", so the add-on is left out"
		found.Next = "switch the add-on off in the spec, or remove your own installation of it"
	case p.Addon == nodeapi.UsersAddon:
		found.Component, found.Next = "spec.addons", "correct the manifest and apply again; the other objects are applied"
	case p.Addon == "":
		found.Component = "add-ons"
	}
	return found
}

func faultsOf(c check) check {
	return func(ctx context.Context) problem.List {
		faults, _ := c(ctx).Split()
		return faults
	}
}

// usersAddonsLimit is for the pods of a webhook to start, which other objects of its manifest may need.
const usersAddonsLimit = 3 * time.Minute

// awaitOptionalAddons fails for the user's own objects, at once if they are invalid, and warns of the others.
func (a *application) awaitOptionalAddons(ctx context.Context) error {
	const what = "the objects of spec.addons"
	var invalid, warnings problem.List
	err := a.await(ctx, what, usersAddonsLimit, nil, a.withAPI(func(ctx context.Context, api *kubeapi.Client) (problem.List, error) {
		waiting, unapplied, err := a.readAddonRecord(ctx, api)
		invalid, warnings = nil, nil
		for _, p := range unapplied {
			switch {
			// Without a pod network, no webhook can start.
			case p.Addon != nodeapi.UsersAddon, !p.Final && a.lacksPodNetwork():
				warnings = append(warnings, addonProblem(p, true))
			case p.Final:
				invalid = append(invalid, addonProblem(p, false))
			default:
				waiting = append(waiting, addonProblem(p, false))
			}
		}
		if len(invalid) > 0 {
			return nil, err
		}
		return waiting, err
	}))
	for _, p := range warnings {
		a.Display.Warn("%s; %s", p.Summary(), p.Next)
	}
	return cmp.Or(err, failed(ctx, "applying "+what, invalid))
}

// keepOlderMeaning keeps a cluster that is older than the add-ons from getting one unasked.
func (a *application) keepOlderMeaning() {
	if a.entry != nil && a.entry.Status.Started && !a.entry.Status.KnowsAddons {
		a.config = a.config.AsBeforeAddons()
	}
}

func usersObjects(cluster spec.ClusterSpec) (names []string) {
	for _, addon := range cluster.Addons {
		objects, _ := addon.Objects() // The spec is valid.
		for _, o := range objects {
			names = append(names, o.Kind+" "+strings.TrimPrefix(o.Namespace+"/"+o.Name, "/"))
		}
	}
	return names
}

// addonRemovals says what the agents will prune.
func (a *application) addonRemovals() (notes []string) {
	status := a.entry.Status
	if !status.Started || status.Begun == nil {
		return nil
	}
	was, is := status.Begun.Cluster.Spec, a.config.Cluster.Spec
	staying := usersObjects(is)
	leaving := slices.DeleteFunc(usersObjects(was), func(name string) bool {
		kind, _, _ := strings.Cut(name, " ")
		return slices.Contains(staying, name) || slices.Contains(nodeapi.KeptKinds, kind)
	})
	if len(leaving) > 0 {
		notes = append(notes, "These leave spec.addons, and are deleted with all that they own, unless they were there before it: "+strings.Join(leaving, ", ")+".")
	}
	if status.KnowsAddons && was.HasVolumeDriver() && !is.HasVolumeDriver() {
		notes = append(notes, "The volume driver is removed. Its volumes stay, and no new pod can mount them.")
	}
	return notes
}
