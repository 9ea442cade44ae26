package lifecycle

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/slipway/slipway/internal/cloud"
	"github.com/slipway/slipway/internal/kubeapi"
	"github.com/slipway/slipway/internal/machine"
	"github.com/slipway/slipway/internal/nodeconfig"
	"github.com/slipway/slipway/internal/problem"
	"github.com/slipway/slipway/internal/pull"
	"github.com/slipway/slipway/internal/spec"
	"github.com/slipway/slipway/internal/wait"
)

// fleetPause keeps a command that waits from using up the account's rate limit.
const fleetPause = 3 * time.Second

// instance is a fleet's machine, as a host for drains and probes.
type instance struct {
	*host
	cloud cloud.Instance
	// revision is the one that its group would start now.
	revision string
}

func (i instance) isBastion() bool { return len(i.Roles) == 0 }
func (i instance) isEnding() bool  { return i.cloud.State == cloud.Ending }

// isCounted reports whether the instance is one of those that its group keeps.
func (i instance) isCounted() bool { return !i.isEnding() && !i.cloud.Detached }

func hostsOf(instances []instance) (hosts []*host) {
	for _, i := range instances {
		hosts = append(hosts, i.host)
	}
	return hosts
}

func idsOf(instances []instance) (ids []string) {
	for _, i := range instances {
		ids = append(ids, i.Name)
	}
	return ids
}

func keepInstances(instances []instance, keep func(instance) bool) []instance {
	return slices.DeleteFunc(slices.Clone(instances), func(i instance) bool { return !keep(i) })
}

// fleetView is a fleet at one moment.
type fleetView struct {
	groups []cloud.Group
	// instances are in the order of their groups, and in each from the oldest.
	instances []instance
	// nodes is nil if the API was not asked, or did not answer, which silent then explains.
	nodes  map[string]kubeapi.Node
	silent problem.List
}

var rolesOnFleet = map[string][]spec.Role{
	pull.RoleControlPlane: {spec.RoleControlPlane, spec.RoleEtcd},
	pull.RoleWorker:       {spec.RoleWorker},
}

func newFleetView(groups []cloud.Group) *fleetView {
	view := &fleetView{groups: groups}
	for _, group := range groups {
		for _, i := range group.Instances {
			h := &host{Host: spec.Host{Name: i.ID, Group: group.Name, Roles: rolesOnFleet[group.Role]}}
			if h.machine = (machine.Machine{Name: i.ID, Roles: h.Roles, Address: i.Address}); i.Address.IsValid() {
				h.Address = i.Address.String()
			}
			view.instances = append(view.instances, instance{host: h, cloud: i, revision: group.Revision})
		}
	}
	return view
}

func (v *fleetView) where(keep func(instance) bool) []instance {
	return keepInstances(v.instances, keep)
}

func (v *fleetView) in(group string) []instance {
	return v.where(func(i instance) bool { return i.Group == group && !i.isEnding() })
}

func (v *fleetView) controlPlane() []instance {
	return v.where(func(i instance) bool { return i.isControlPlane() && !i.isEnding() })
}

// group returns one that is gone, if the cloud has none of that name.
func (v *fleetView) group(name string) cloud.Group {
	if i := slices.IndexFunc(v.groups, func(g cloud.Group) bool { return g.Name == name }); i >= 0 {
		return v.groups[i]
	}
	return cloud.Group{Name: name, Gone: true}
}

func (v *fleetView) isReady(i instance) bool {
	return v.nodes[i.Name].Status.Conditions.Find("Ready").Status == "True"
}

// viewFleet reads the groups, and with askAPI the Nodes. It fails only for the former.
func (r *run) viewFleet(ctx context.Context, askAPI bool) (*fleetView, error) {
	if err := r.signInFleet(ctx); err != nil {
		return nil, err
	}
	groups, err := r.fleet.provider.Groups(ctx, r.fleet.request)
	if err != nil {
		return nil, err
	}
	view := newFleetView(groups)
	if askAPI && len(groups) > 0 {
		view.silent = r.withAPI(func(ctx context.Context, api *kubeapi.Client) (problem.List, error) {
			nodes, err := listNodes(ctx, api)
			if err == nil {
				view.nodes = nodes
			}
			return nil, err
		})(ctx)
	}
	return view, context.Cause(ctx)
}

// viewBuiltFleet is viewFleet for a command that has nothing to do before the groups exist.
func (r *run) viewBuiltFleet(ctx context.Context, askAPI bool) (*fleetView, error) {
	view, err := r.viewFleet(ctx, askAPI)
	if err == nil && len(view.groups) == 0 {
		err = fmt.Errorf("cluster %s has no Auto Scaling group; build it with %s", r.name, r.buildCommand())
	}
	return view, err
}

// unhurried spaces the calls of a check that asks AWS.
func unhurried(ask check) check {
	var last time.Time
	return func(ctx context.Context) problem.List {
		wait.Sleep(ctx, time.Until(last.Add(fleetPause)))
		last = time.Now()
		return ask(ctx)
	}
}

// withFleet makes a check of a question about the fleet, which each call views anew.
func (r *run) withFleet(askAPI bool, ask func(context.Context, *fleetView) problem.List) check {
	return unhurried(func(ctx context.Context) problem.List {
		view, err := r.viewFleet(ctx, askAPI)
		if err != nil {
			return problem.List{{Component: "AWS", Cause: err.Error()}}
		}
		return ask(ctx, view)
	})
}

// componentBalancedAPI is at fault only if no instance is.
const componentBalancedAPI = "the API"

// balancedAPI is liveAPI through the load balancer, which may pick another API server for each try.
func (r *run) balancedAPI(ctx context.Context) (*kubeapi.Client, problem.List) {
	api, err := r.fleetAPI(ctx)
	if err != nil {
		return nil, problem.List{{Component: nodeconfig.UnitAPIServer, Cause: err.Error()}}
	}
	for range 3 {
		if err = api.Get(ctx, "/readyz", nil); err == nil {
			return api, nil
		}
	}
	return nil, problem.List{{
		Component: componentBalancedAPI, Cause: "it does not answer this computer through its load balancer: " + err.Error(),
		Next: "a new load balancer and its DNS name take some minutes; after that, check that spec.kubernetesApiAccess admits this computer",
	}}
}

// shortage reports a group that has fewer instances than it should.
func (v *fleetView) shortage(group cloud.Group) problem.List {
	have := len(keepInstances(v.in(group.Name), instance.isCounted))
	if have >= group.Desired {
		return nil
	}
	p := problem.Problem{
		Component: "group " + group.Name, Cause: fmt.Sprintf("it has %d of %s", have, count(group.Desired, "instance")),
		Next: "if that lasts, see the activity of its Auto Scaling group",
	}
	if group.Fault != "" {
		p.Cause += "; Auto Scaling says: " + printable(group.Fault)
	}
	return problem.List{p}
}

// instanceProblems says why instances do not work, by the cloud, their own reports and their Nodes.
func (r *run) instanceProblems(ctx context.Context, view *fleetView, instances []instance) (map[string]pull.Report, problem.List) {
	reports, err := r.fleetReports(ctx, idsOf(keepInstances(instances, func(i instance) bool { return !i.isBastion() })))
	if err != nil {
		return nil, problem.List{{Component: "AWS", Cause: err.Error()}}
	}
	var found problem.List
	for _, i := range instances {
		found = append(found, r.problemsOf(i, view, reports, time.Now())...)
	}
	return reports, found
}

// reportPatience lets a machine miss two reports.
const reportPatience = 3 * pull.ReportInterval

func (r *run) problemsOf(i instance, view *fleetView, reports map[string]pull.Report, now time.Time) problem.List {
	fault := func(component, cause, next string) problem.List {
		return problem.List{{Host: i.Name, Component: component, Cause: cause, Next: next}}
	}
	replace := "replace it with " + r.command("delete instance "+i.Name)
	report, reported := reports[i.Name]
	switch {
	case i.cloud.State != cloud.Running:
		return fault("instance", "it is "+string(i.cloud.State), "if that lasts, "+replace)
	case i.isBastion():
		return nil
	case !reported:
		return fault("instance", fmt.Sprintf("it has not reported in the %s since it was started", now.Sub(i.cloud.Created).Round(time.Second)),
			"a boot takes a minute or two; after that, read `aws ec2 get-console-output --latest --instance-id "+i.Name+"`, and check that its subnet has a route to S3")
	}
	found := slices.Clone(report.Problems)
	if age := now.Sub(report.Time); age > reportPatience {
		// What it said then may no longer hold.
		found = fault(nodeconfig.UnitAgent, fmt.Sprintf("its last report is %s old", age.Round(time.Minute)), "read `journalctl -u 'slipway-*'` on the instance, or "+replace)
	}
	if faults, _ := found.Split(); len(faults) > 0 || view.nodes == nil {
		return found
	}
	for _, p := range nodeProblems(i.host, view.nodes) {
		if !p.Warning {
			p.Next = "if that lasts, read `journalctl -u kubelet` on the instance, or " + replace
		}
		found = append(found, p)
	}
	return found
}

func nameList(instances []instance) string { return strings.Join(idsOf(instances), ", ") }
