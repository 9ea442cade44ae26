package lifecycle

import (
	"context"
	"errors"

	"github.com/slipway/slipway/internal/cloud"
)

func (a *application) rollFleet(context.Context) error               { return errors.ErrUnsupported }
func (a *application) awaitFleet(context.Context) error              { return errors.ErrUnsupported }
func (a *application) deleteFleetInstances(context.Context) error    { return errors.ErrUnsupported }
func (a *application) drainGroup(context.Context, cloud.Group) error { return errors.ErrUnsupported }
