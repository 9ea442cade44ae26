package aws

import (
	"context"
	"errors"

	"github.com/slipway/slipway/internal/cloud"
	"github.com/slipway/slipway/internal/plan"
)

// ComputeFacts are what AWS says about images, machine types and the like.
type ComputeFacts struct{}

// lookUpCompute runs after lookUpNetwork. It fills in facts.Compute, and the inspection but for its Data.
func (c *cluster) lookUpCompute(context.Context, *Facts, *cloud.Inspection) error { return nil }

// addCompute runs after addNetwork.
func (d *design) addCompute() error { return nil }

func (c *cluster) computeKinds() []kind { return nil }

// checkCompute may refuse a plan, or warn of it with c.design.warn.
func (c *cluster) checkCompute(context.Context, *plan.Plan, []plan.Object) error { return nil }

// Groups returns the cluster's groups, sorted by name.
func (p *Provider) Groups(context.Context, cloud.FleetRequest) ([]cloud.Group, error) {
	return nil, errors.ErrUnsupported
}

// Detach takes an instance out of its group, which starts another.
func (p *Provider) Detach(context.Context, cloud.FleetRequest, cloud.Instance) error {
	return errors.ErrUnsupported
}

// Terminate ends an instance, which its group replaces.
func (p *Provider) Terminate(context.Context, cloud.FleetRequest, cloud.Instance) error {
	return errors.ErrUnsupported
}
