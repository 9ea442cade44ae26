package openstack

import (
	"context"
	"errors"
	"time"

	"github.com/slipway/slipway/internal/cloud/openstack/rest"
	"github.com/slipway/slipway/internal/plan"
	"github.com/slipway/slipway/internal/wait"
)

// classified returns the kind with rest.Classify applied to the error of each call.
func classified(k plan.Kind) plan.Kind {
	own := k
	k.List = func(ctx context.Context) ([]plan.Object, error) {
		objects, err := own.List(ctx)
		return objects, rest.Classify(err)
	}
	k.Delete = func(ctx context.Context, o plan.Object) error { return rest.Classify(own.Delete(ctx, o)) }
	if own.Create != nil {
		k.Create = func(ctx context.Context, r plan.Resource) (plan.Object, error) {
			o, err := own.Create(ctx, r)
			return o, rest.Classify(err)
		}
	}
	if own.Update != nil {
		k.Update = func(ctx context.Context, o plan.Object, r plan.Resource, changed []string) (plan.Object, error) {
			o, err := own.Update(ctx, o, r, changed)
			return o, rest.Classify(err)
		}
	}
	if own.Await != nil {
		k.Await = func(ctx context.Context, o plan.Object) (plan.Object, error) {
			o, err := own.Await(ctx, o)
			return o, rest.Classify(err)
		}
	}
	return k
}

// notYet is the reason that a check gives for more waiting.
type notYet string

func (n notYet) Error() string { return string(n) }

// await repeats check while it returns notYet or an error that may pass. Any other
// error ends the wait at once. what completes the sentence "waiting for ...".
func (c *cluster) await(ctx context.Context, what string, limit time.Duration, check func(context.Context) error) error {
	var final error
	err := wait.Until(ctx, wait.Condition{
		What: what, Limit: limit, Pause: 500 * time.Millisecond, Report: c.report.Waiting,
		Check: func(ctx context.Context) error {
			err := rest.Classify(check(ctx))
			if errors.As(err, new(notYet)) || plan.IsTransient(err) {
				// Only its words, or a wait that has run out would look transient itself.
				return notYet(err.Error())
			}
			final = err
			return nil
		},
	})
	if err != nil {
		return err
	}
	return final
}

// retry repeats a read or an idempotent call while its error may pass.
func (c *cluster) retry(ctx context.Context, what string, call func(context.Context) error) error {
	return plan.Retry(ctx, c.report, what, func(ctx context.Context) error { return rest.Classify(call(ctx)) })
}
