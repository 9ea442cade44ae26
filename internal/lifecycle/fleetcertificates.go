package lifecycle

import (
	"context"
	"fmt"
	"slices"

	"github.com/slipway/slipway/internal/problem"
	"github.com/slipway/slipway/internal/pull"
)

// rotationsAtOnce stays within what the control plane's issuers sign without a pause.
const rotationsAtOnce = 20

func (v *fleetView) nodeInstances() []instance {
	return v.where(func(i instance) bool { return !i.isBastion() && !i.isEnding() })
}

// fleetCertificates lists what the instances have last reported.
func (r *run) fleetCertificates(ctx context.Context) ([]Certificate, problem.List) {
	view, err := r.viewFleet(ctx, false)
	var reports map[string]pull.Report
	if err == nil {
		reports, err = r.fleetReports(ctx, idsOf(view.nodeInstances()))
	}
	if err != nil {
		return nil, problem.List{{Component: "AWS", Cause: err.Error()}}
	}
	certificates, found := r.reportedCertificates(reports)
	for _, i := range view.nodeInstances() {
		if _, reported := reports[i.Name]; !reported {
			found = append(found, r.problemsOf(i, view, reports, r.Store.Now())...)
		}
	}
	return certificates, found
}

func (r *run) reportedCertificates(reports map[string]pull.Report) ([]Certificate, problem.List) {
	texts := map[string]map[string]string{}
	for id, report := range reports {
		texts[id] = report.Certificates
	}
	return r.parseCertificates(texts)
}

// rotateFleet takes the control plane an instance at a time, and then the workers, which get theirs from it.
func (a *application) rotateFleet(ctx context.Context) error {
	view, err := a.viewBuiltFleet(ctx, false)
	if err != nil {
		return err
	}
	a.preview.KubernetesVersion = a.kubernetesVersion(a.config.Cluster.Spec)
	for _, i := range view.nodeInstances() {
		a.preview.Hosts = append(a.preview.Hosts, HostChanges{
			Name: i.Name, Address: i.Address, Roles: i.shownRoles(), Action: ActionUpdate, Changes: []string{"give it new keys and certificates, and restart what reads them"},
		})
	}
	if !a.Execute {
		return nil
	}
	workers := keepInstances(view.nodeInstances(), func(i instance) bool { return !i.isControlPlane() })
	for _, batch := range slices.Concat(slices.Collect(slices.Chunk(view.controlPlane(), 1)), slices.Collect(slices.Chunk(workers, rotationsAtOnce))) {
		if batch[0].isControlPlane() {
			if err := a.etcdCanSpareInstance(ctx, batch[0].Name); err != nil {
				return err
			}
		}
		a.Display.Step("Rotating the certificates of %s", nameList(batch))
		if _, err := a.order(ctx, "the new certificates", pull.Request{Task: pull.TaskRotate, Instances: idsOf(batch)}); err != nil {
			return err
		}
		// The reports are no older than the answers.
		if err := a.await(ctx, "the services of "+nameList(batch), serviceLimit, nil, a.withFleet(true, func(ctx context.Context, view *fleetView) problem.List {
			_, found := a.instanceProblems(ctx, view, view.where(func(i instance) bool { return slices.Contains(idsOf(batch), i.Name) && !i.isEnding() }))
			return append(found, view.silent...)
		})); err != nil {
			return fmt.Errorf("%w\nNo further instance got new certificates", err)
		}
	}
	return nil
}
