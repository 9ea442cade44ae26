// Package openstack is the provider for OpenStack. It looks up Facts, turns them and
// the spec into resources (Resources, which is pure), and gives package plan the calls
// of each kind. Only Nova, Neutron, Glance and Cinder are required.
//
// Within Slipway it may import auth, cloud, plan, spec and wait, and nodeapi for its ports.
package openstack

import (
	"context"
	"errors"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/slipway/slipway/internal/cloud"
	"github.com/slipway/slipway/internal/plan"
)

// Provider is one project in one region.
type Provider struct {
	services
	projectID string
	userID    string
	region    string

	negotiated negotiation
}

var _ cloud.Provider = (*Provider)(nil)

// cluster is one call of the provider: the cloud, the cluster that it is about, and who hears of it.
type cluster struct {
	*Provider
	cloud.Request
	report plan.Reporter

	// destroying widens the lists to what the controller made.
	destroying bool
	surveying  bool
	// unlisted has the error of each auth.Service that listOptional has passed over.
	unlisted sync.Map
}

// open refuses an empty ID, with which a mark would fit things that are not the cluster's.
func (p *Provider) open(request cloud.Request, report plan.Reporter) (*cluster, error) {
	if request.ClusterID == "" {
		return nil, errors.New("the cluster has no ID")
	}
	return &cluster{Provider: p, Request: request, report: plan.OrSilent(report)}, nil
}

// kinds returns all that update manages.
func (c *cluster) kinds() []plan.Kind {
	kinds := slices.Concat(c.networkKinds(), c.computeKinds())
	for i, kind := range kinds {
		kinds[i] = classified(kind)
	}
	return kinds
}

// Survey reads the cloud, and checks the spec against it. It writes nothing.
func (p *Provider) Survey(ctx context.Context, request cloud.Request) (*cloud.Survey, error) {
	c, err := p.open(request, nil)
	if err != nil {
		return nil, err
	}
	c.surveying = true
	facts := &Facts{ProjectID: p.projectID, Region: p.region}
	group, groupCtx := errgroup.WithContext(ctx)
	group.Go(func() error { return c.lookUpNetwork(groupCtx, &facts.Network) })
	group.Go(func() error { return c.lookUpCompute(groupCtx, &facts.Compute) })
	group.Go(func() (err error) {
		facts.Objects, err = plan.Observe(groupCtx, c.kinds(), c.report)
		return err
	})
	if err := group.Wait(); err != nil {
		return nil, err
	}
	c.noteUnlisted(facts)
	if err := c.lookUpCatalog(ctx, facts); err != nil {
		return nil, err
	}
	d, work, err := c.compare(facts)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(c.checkNetwork(ctx, d, work), c.checkCompute(ctx, d, work)); err != nil {
		return nil, err
	}
	return c.describe(d, work), nil
}

// Build makes the survey's changes, and returns the cloud as it is afterwards.
func (p *Provider) Build(ctx context.Context, survey *cloud.Survey, report plan.Reporter) (*cloud.Survey, error) {
	after, err := p.build(ctx, survey, report)
	if !errors.Is(err, errOvertaken) {
		return after, err
	}
	if survey, err = p.Survey(ctx, survey.Request); err != nil {
		return nil, err
	}
	return p.build(ctx, survey, report)
}

func (p *Provider) build(ctx context.Context, survey *cloud.Survey, report plan.Reporter) (*cloud.Survey, error) {
	before, ok := survey.Data.(*Facts)
	if !ok {
		return nil, errors.New("the survey is not one of OpenStack")
	}
	c, err := p.open(survey.Request, report)
	if err != nil {
		return nil, err
	}
	for service, cause := range before.Network.Unlisted {
		c.unlisted.Store(service, cause)
	}
	_, work, err := c.compare(before)
	if err != nil {
		return nil, err
	}
	after := *before
	if after.Objects, err = work.Apply(ctx, c.report); err != nil {
		return nil, err
	}
	d, left, err := c.compare(&after)
	if err != nil {
		return nil, err
	}
	return c.describe(d, left), nil
}

// compare works out what the cluster should be, and how to get there. It makes no call.
func (c *cluster) compare(facts *Facts) (*design, *plan.Plan, error) {
	d, err := newDesign(c.Request, facts)
	if err != nil {
		return nil, nil, err
	}
	work, err := plan.New(c.kinds(), d.resources, facts.Objects)
	return d, work, err
}

func (c *cluster) describe(d *design, work *plan.Plan) *cloud.Survey {
	survey := &cloud.Survey{Request: c.Request, Changes: work.Changes, Servers: d.servers(work), Data: d.facts}
	survey.API, survey.Endpoint = d.endpoint()
	survey.Warnings = d.warnings
	return survey
}
