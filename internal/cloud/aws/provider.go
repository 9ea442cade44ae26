// Package aws is the provider for AWS. It looks up Facts, and turns them and the spec into
// resources (Resources, which is pure). Package plan applies those with the calls of each
// kind, or package terraform renders them, so their fields have Terraform's names.
//
// Within Slipway it may import cloud, plan, pull, spec, terraform and wait, and nodeapi for its ports.
package aws

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/slipway/slipway/internal/cloud"
	"github.com/slipway/slipway/internal/plan"
)

// Provider is one account in one region.
type Provider struct {
	clients
	account, partition, region string
	versions                   versionCache
}

var _ cloud.Fleet = (*Provider)(nil)

// Account returns the ID of the account that the credentials belong to.
func (p *Provider) Account() string { return p.account }

// Partition returns the second part of the account's ARNs, such as aws or aws-cn.
func (p *Provider) Partition() string { return p.partition }

// Region returns the region that the provider works in.
func (p *Provider) Region() string { return p.region }

// cluster is one call of the provider: the cloud, the cluster that it is about, and who hears of it.
type cluster struct {
	*Provider
	cloud.FleetRequest
	names
	report plan.Reporter
	// design is nil outside Survey and Build.
	design *design
}

// open refuses an empty ID, which everything without a tag would seem to have. The reporter may be nil.
func (p *Provider) open(request cloud.FleetRequest, report plan.Reporter) (*cluster, error) {
	if request.ClusterID == "" {
		return nil, errors.New("the cluster has no ID")
	}
	if report == nil {
		report = silence{}
	}
	return &cluster{Provider: p, FleetRequest: request, names: namesOf(request), report: report}, nil
}

// Inspect checks the spec against what it names in the cloud.
func (p *Provider) Inspect(ctx context.Context, request cloud.FleetRequest) (*cloud.Inspection, error) {
	c, err := p.open(request, nil)
	if err != nil {
		return nil, err
	}
	var inspection *cloud.Inspection
	err = c.retry(ctx, "what the spec names in AWS", func(ctx context.Context) error {
		facts := &Facts{Account: p.account, Partition: p.partition, Region: p.region}
		inspection = &cloud.Inspection{Request: request, Data: facts}
		if err := c.lookUpNetwork(plan.Sharing(ctx), facts, inspection); err != nil {
			return err
		}
		if err := c.lookUpCompute(ctx, facts, inspection); err != nil {
			return err
		}
		return c.lookUpRunning(ctx, facts)
	})
	if err != nil {
		return nil, err
	}
	return inspection, nil
}

// designOf returns the design of an inspected spec.
func designOf(inspection *cloud.Inspection, launch cloud.Launch) (*design, error) {
	facts, ok := inspection.Data.(*Facts)
	if !ok {
		return nil, errors.New("the inspection is not one of AWS")
	}
	return newDesign(inspection.Request, facts, launch)
}

// surveyed is a FleetSurvey's Data.
type surveyed struct {
	design  *design
	objects []plan.Object
}

// Survey compares the cloud with the inspected spec. It writes nothing.
func (p *Provider) Survey(ctx context.Context, inspection *cloud.Inspection, launch cloud.Launch) (*cloud.FleetSurvey, error) {
	c, err := p.open(inspection.Request, nil)
	if err != nil {
		return nil, err
	}
	if c.design, err = designOf(inspection, launch); err != nil {
		return nil, err
	}
	kinds := planKinds(c.kinds())
	objects, err := plan.Observe(ctx, kinds, c.report)
	if err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(objects, isTerraforms); i >= 0 {
		return nil, fmt.Errorf("%w (%s, %s); change it with `update cluster --target terraform` and `terraform apply`",
			cloud.ErrTerraformOwns, objects[i].Key, objects[i].ID)
	}
	work, objects, err := plan.Confirmed(ctx, kinds, c.design.resources, objects, c.report)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(c.checkNetwork(work), classify(c.checkCompute(ctx, work))); err != nil {
		return nil, err
	}
	return &cloud.FleetSurvey{Changes: work.Changes, Warnings: c.design.warnings, Data: &surveyed{c.design, objects}}, nil
}

// Build makes the survey's changes.
func (p *Provider) Build(ctx context.Context, survey *cloud.FleetSurvey, report plan.Reporter) error {
	before, ok := survey.Data.(*surveyed)
	if !ok {
		return errors.New("the survey is not one of AWS")
	}
	c, err := p.open(before.design.FleetRequest, report)
	if err != nil {
		return err
	}
	c.design = before.design
	work, err := plan.New(planKinds(c.kinds()), c.design.resources, before.objects)
	if err != nil {
		return err
	}
	_, err = work.Apply(ctx, c.report)
	return err
}
