package lifecycle

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/slipway/slipway/internal/kubeapi"
	"github.com/slipway/slipway/internal/nodeapi"
	"github.com/slipway/slipway/internal/problem"
	"github.com/slipway/slipway/internal/pull"
)

// fleetLimit is for a machine to be started, to boot, and to fetch its software and its images.
const fleetLimit = 15 * time.Minute

// validateFleet is validate by what AWS, the machines' reports and the API say.
func (r *run) validateFleet(ctx context.Context, probe bool) *Validation {
	v := &Validation{Cluster: r.name, Hosts: []HostStatus{}, Passed: []string{}}
	view, err := r.viewBuiltFleet(ctx, true)
	if err != nil {
		v.conclude(problem.List{{Component: "AWS", Cause: err.Error()}}, r.begunConfig().Cluster.Spec)
		return v
	}
	var found problem.List
	note := func(problems problem.List, passed string, args ...any) {
		if faults, _ := problems.Split(); len(faults) == 0 {
			v.Passed = append(v.Passed, fmt.Sprintf(passed, args...))
		}
		found = append(found, problems...)
	}
	counted := view.where(instance.isCounted)
	nodes := keepInstances(counted, func(i instance) bool { return !i.isBastion() })
	note(r.groupProblems(view), "groups: %s in %s", count(len(counted), "instance"), count(len(view.groups), "group"))
	reports, problems := r.instanceProblems(ctx, view, counted)
	note(slices.Concat(problems, view.silent), "services and nodes: healthy and Ready on %s", count(len(nodes), "instance"))
	certificates, _ := r.certificateProblems(r.reportedCertificates(reports))
	found = slices.Concat(found, certificates, r.backupProblems(ctx))
	if view.nodes != nil {
		unanswered := r.withAPI(func(ctx context.Context, api *kubeapi.Client) (problem.List, error) {
			pods, err := r.systemPodProblems(ctx, api)
			if err != nil {
				return nil, err
			}
			// The pods of an instance that has ended stay for a moment, as its Node does.
			note(slices.DeleteFunc(pods, func(p problem.Problem) bool {
				return p.Warning && p.Host != "" && !slices.Contains(idsOf(nodes), p.Host)
			}), "system pods: ready")
			if faults, _ := found.Split(); probe && len(faults) == 0 {
				note(r.probe(ctx, api, hostsOf(nodes)), "probe: pod to pod across nodes, a Service and DNS")
			}
			return r.unenforcedPolicies(ctx, api)
		})(ctx)
		found = append(found, unanswered...)
	}
	for _, i := range view.where(func(i instance) bool { return !i.isEnding() }) {
		node := view.nodes[i.Name]
		v.Hosts = append(v.Hosts, HostStatus{Name: i.Name, Address: i.Address, Roles: i.shownRoles(), Version: node.Status.NodeInfo.KubeletVersion, Cordoned: node.Spec.Unschedulable})
	}
	v.conclude(append(found, r.outdatedProblems(view)...), r.begunConfig().Cluster.Spec)
	return v
}

func (r *run) groupProblems(view *fleetView) (found problem.List) {
	for _, group := range view.groups {
		found = append(found, view.shortage(group)...)
	}
	for _, wanted := range r.begunConfig().Groups {
		if name := wanted.Metadata.Name; view.group(name).Gone {
			found = append(found, problem.Problem{
				Component: "group " + name, Cause: "AWS has no Auto Scaling group for it", Next: "run " + r.buildCommand(),
				// Files may be rendered long before they are applied.
				Warning: r.underTerraform() && len(view.controlPlane()) > 0,
			})
		}
	}
	return found
}

// outdatedProblems warns once for each group that a roll has work in.
func (r *run) outdatedProblems(view *fleetView) (found problem.List) {
	for _, group := range view.groups {
		if old := keepInstances(view.in(group.Name), func(i instance) bool { return len(r.whyReplace(view, i)) > 0 }); len(old) > 0 {
			found = append(found, problem.Problem{
				Component: "group " + group.Name, Cause: "these instances are to be replaced: " + nameList(old), Next: "run " + r.command("rolling-update cluster"), Warning: true,
			})
		}
	}
	return found
}

// liveAddonsApplied goes by the add-ons that pull.Live names, since later ones may be only rendered.
func (r *run) liveAddonsApplied(ctx context.Context, applied string) (problem.List, error) {
	var (
		live   pull.Live
		wanted nodeapi.Addons
	)
	err := r.readObject(ctx, pull.Current, pull.LiveName, &live)
	if err == nil {
		err = r.readObject(ctx, pull.ControlPlane, live.Addons, &wanted)
	}
	switch {
	case err != nil:
		return problem.List{{Component: "add-ons", Cause: err.Error(), Next: "run " + r.buildCommand()}}, nil
	case applied != wanted.Revision:
		return problem.List{{Component: "add-ons", Cause: "no agent has applied their latest version yet", Next: "if that lasts, read `journalctl -u slipway-node` on the control plane"}}, nil
	}
	return nil, nil
}

// awaitFleet waits until the cluster would pass validate.
func (a *application) awaitFleet(ctx context.Context) error {
	if a.Roll.CloudOnly {
		return nil
	}
	a.Display.Step("Waiting for the cluster")
	return a.await(ctx, "a healthy cluster", cmp.Or(a.Roll.ValidationTimeout, fleetLimit), nil, unhurried(func(ctx context.Context) problem.List {
		return a.validateFleet(ctx, false).Failures
	}))
}
