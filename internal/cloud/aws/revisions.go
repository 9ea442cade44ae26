package aws

import (
	"errors"

	"github.com/slipway/slipway/internal/cloud"
)

// Revisions returns, by group, the revision of the instances that the launch would start.
func (p *Provider) Revisions(*cloud.Inspection, cloud.Launch) (map[string]string, error) {
	return nil, errors.ErrUnsupported
}
