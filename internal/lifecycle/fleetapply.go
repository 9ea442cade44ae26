package lifecycle

import (
	"context"
	"errors"
)

// applyOnFleet does on AWS what the application asks for.
func (a *application) applyOnFleet(ctx context.Context) error {
	if err := a.Store.CheckServesMachines(); err != nil {
		return err
	}
	if err := a.newEntry(); err != nil {
		return err
	}
	if err := a.signInFleet(ctx); err != nil {
		return err
	}
	return errors.New("this build cannot change a cluster on AWS")
}
