// Package hetzner is the provider for Hetzner. It looks up Facts, turns them and the spec
// into resources (Resources, which is pure), and gives package plan the calls of each
// kind. Dedicated servers and other existing machines it only describes.
//
// Within Slipway it may import api, robot, cloud, machine, plan, spec and wait, and nodeapi for its ports.
package hetzner

import (
	"context"
	"errors"
	"sync"

	"github.com/slipway/slipway/internal/cloud"
	"github.com/slipway/slipway/internal/cloud/hetzner/api"
	"github.com/slipway/slipway/internal/cloud/hetzner/robot"
	"github.com/slipway/slipway/internal/plan"
)

// Provider is the project of one token, and the Robot account beside it.
type Provider struct {
	login  Login
	api    *api.Client
	robot  *robot.Client
	report plan.Reporter

	retiring struct {
		sync.Mutex
		catalog *Catalog
	}
}

var _ cloud.Provider = (*Provider)(nil)

// New contacts nobody. The reporter hears of waits that no call has a reporter for, and may be nil.
func New(login Login, dedicated *robot.Client, report plan.Reporter) *Provider {
	report = plan.OrSilent(report)
	return &Provider{login: login, api: api.New(login.Endpoint, login.Token, report), robot: dedicated, report: report}
}

// cluster is one call of the provider.
type cluster struct {
	*Provider
	cloud.Request
	starting recentList
	// destroying also shows what the cloud controller has made.
	destroying bool
}

// open refuses an empty ID, with which a selector would fit things that are not the cluster's.
func (p *Provider) open(request cloud.Request) (*cluster, error) {
	if len(request.ClusterID) < shortID {
		return nil, errors.New("the cluster has no ID")
	}
	return &cluster{Provider: p, Request: request}, nil
}

func (c *cluster) kinds() []plan.Kind {
	return []plan.Kind{c.sshKeyKind(), c.networkKind(), c.firewallKind(), c.placementKind(), c.addressKind(), c.volumeKind(), c.serverKind(), c.balancerKind()}
}

// Survey reads the cloud, and checks the spec against it. It writes nothing.
func (p *Provider) Survey(ctx context.Context, request cloud.Request) (*cloud.Survey, error) {
	c, err := p.open(request)
	if err != nil {
		return nil, err
	}
	facts, err := c.lookUp(ctx)
	if err != nil {
		return nil, err
	}
	d, work, err := c.compare(ctx, facts)
	if err != nil {
		return nil, err
	}
	survey := d.survey(work)
	if request.Priced {
		if survey.Price, err = c.price(ctx, d, work); err != nil {
			survey.Warnings = append(survey.Warnings, "the price is not known: "+err.Error())
		}
	}
	return survey, context.Cause(ctx)
}

// Build makes the survey's changes, and returns the cloud as it is afterwards.
func (p *Provider) Build(ctx context.Context, survey *cloud.Survey, report plan.Reporter) (*cloud.Survey, error) {
	before, ok := survey.Data.(*Facts)
	if !ok {
		return nil, errors.New("the survey is not one of Hetzner")
	}
	c, err := p.open(survey.Request)
	if err != nil {
		return nil, err
	}
	facts := *before
	for tries := 1; ; tries++ {
		_, work, err := c.compare(ctx, &facts)
		if err != nil {
			return nil, err
		}
		if facts.Objects, err = work.Apply(ctx, report); err == nil {
			break
		} else if !errors.Is(err, errOvertaken) || tries == 2 {
			return nil, err
		}
		if facts.Objects, err = plan.Observe(ctx, c.kinds(), report); err != nil {
			return nil, err
		}
	}
	d, left, err := c.compare(ctx, &facts)
	if err != nil {
		return nil, err
	}
	return d.survey(left), nil
}

// errOvertaken takes a new design to mend. The last one looked up how to make only what was missing then.
var errOvertaken = errors.New("it was deleted while Slipway worked; run the command again")

// compare works out what the cluster should be, and how to get there. It reads the catalog only if something is to be made from it.
func (c *cluster) compare(ctx context.Context, facts *Facts) (*design, *plan.Plan, error) {
	d, err := newDesign(c.Request, facts)
	if d.wantsCatalog && facts.Catalog == nil {
		if facts.Catalog, err = c.readCatalog(ctx); err != nil {
			return nil, nil, err
		}
		d, err = newDesign(c.Request, facts)
	}
	if err != nil {
		return nil, nil, err
	}
	work, err := plan.New(c.kinds(), d.resources, facts.Objects)
	return d, work, err
}
