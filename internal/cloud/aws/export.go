package aws

import (
	"context"
	"errors"

	"github.com/slipway/slipway/internal/cloud"
)

// Export writes the resources into a folder, as Terraform files.
func (p *Provider) Export(context.Context, *cloud.Inspection, cloud.Launch, string) (bool, error) {
	return false, errors.ErrUnsupported
}
