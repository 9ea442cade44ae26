package aws

import (
	"context"
	"errors"

	"github.com/slipway/slipway/internal/cloud"
	"github.com/slipway/slipway/internal/plan"
)

// Remains lists what Destroy would delete and keep.
func (p *Provider) Remains(context.Context, cloud.FleetRequest) (*cloud.Remains, error) {
	return nil, errors.ErrUnsupported
}

// Destroy deletes all that the cluster owns.
func (p *Provider) Destroy(context.Context, cloud.FleetRequest, plan.Reporter) (*cloud.Remains, error) {
	return nil, errors.ErrUnsupported
}

// ClusterIDs returns the IDs of the clusters that have a name.
func (p *Provider) ClusterIDs(context.Context, string) ([]string, error) {
	return nil, errors.ErrUnsupported
}
