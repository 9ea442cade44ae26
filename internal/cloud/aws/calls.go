package aws

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/slipway/slipway/internal/plan"
	"github.com/slipway/slipway/internal/terraform"
	"github.com/slipway/slipway/internal/wait"
)

// kind is a kind of resource. Its calls return the SDK's errors as they are.
type kind struct {
	plan.Kind
	// Terraform is how it is rendered.
	Terraform terraform.Type
}

// kinds returns all that update manages.
func (c *cluster) kinds() []kind { return append(c.networkKinds(), c.computeKinds()...) }

// TerraformTypes returns the Terraform type of each kind, by the kind's name.
func TerraformTypes() map[string]terraform.Type {
	types := map[string]terraform.Type{}
	for _, k := range (&cluster{Provider: &Provider{}}).kinds() {
		types[k.Name] = k.Terraform
	}
	return types
}

// uniqueKinds have names, or places in a parent, that can be taken once.
var uniqueKinds = []string{
	kindRole, kindRolePolicy, kindPolicyAttachment, kindProfile, kindKeyPair, kindLive,
	kindBalancer, kindTargetGroup, kindListener, kindRecord, kindZoneAssociation,
}

// planKinds returns kinds for the executor, which tries again after the errors that may pass.
func planKinds(kinds []kind) []plan.Kind {
	all := make([]plan.Kind, len(kinds))
	for i, k := range kinds {
		all[i] = classified(k.Kind)
		all[i].Unique, all[i].Lags = slices.Contains(uniqueKinds, k.Name), true
	}
	return all
}

func classified(k plan.Kind) plan.Kind {
	own := k
	k.List = func(ctx context.Context) ([]plan.Object, error) {
		objects, err := own.List(ctx)
		return objects, classify(err)
	}
	k.Delete = func(ctx context.Context, o plan.Object) error {
		return classifyWith(ignoreGone(own.Delete(ctx, o)), isInUse)
	}
	if own.Create != nil {
		k.Create = func(ctx context.Context, r plan.Resource) (plan.Object, error) {
			o, err := own.Create(ctx, r)
			if isUnanswered(err) && !isThrottling(err) && errors.As(err, new(sentOnce)) {
				watchFor(ctx, own, r.Name)
			}
			return o, classifyWith(err, isLagging)
		}
	}
	if own.Update != nil {
		k.Update = func(ctx context.Context, o plan.Object, r plan.Resource, changed []string) (plan.Object, error) {
			o, err := own.Update(ctx, o, r, changed)
			return o, classifyWith(err, isLagging)
		}
	}
	if own.Await != nil {
		k.Await = func(ctx context.Context, o plan.Object) (plan.Object, error) {
			o, err := own.Await(ctx, o)
			return o, classify(err)
		}
	}
	return k
}

// watchFor gives lists time to show what a request without an answer may have made. Most of EC2's
// calls take no token, so one that is sent again too soon makes a second object.
func watchFor(ctx context.Context, k plan.Kind, name string) {
	for range listingLooks {
		if !wait.Sleep(ctx, listingLag) {
			return
		}
		// After an error the executor's own list decides.
		if objects, _ := k.List(ctx); slices.ContainsFunc(objects, func(o plan.Object) bool { return o.Name == name }) {
			return
		}
	}
}

// notYet is the reason that a check gives for more waiting.
type notYet string

func (n notYet) Error() string { return string(n) }

// await repeats check while it returns notYet or an error that may pass. Any other
// error ends the wait at once. what completes the sentence "waiting for ...".
func (c *cluster) await(ctx context.Context, what string, limit time.Duration, check func(context.Context) error) error {
	return c.awaitEvery(ctx, time.Second, what, limit, check)
}

// awaitSlowly is await for what takes minutes.
func (c *cluster) awaitSlowly(ctx context.Context, what string, limit time.Duration, check func(context.Context) error) error {
	return c.awaitEvery(ctx, 8*time.Second, what, limit, check)
}

func (c *cluster) awaitEvery(ctx context.Context, pause time.Duration, what string, limit time.Duration, check func(context.Context) error) error {
	var final error
	err := wait.Until(ctx, wait.Condition{
		What: what, Limit: limit, Pause: pause, Report: c.report.Waiting,
		Check: func(ctx context.Context) error {
			err := classify(check(ctx))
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

// retry repeats a read or an idempotent call while AWS throttles it or does not answer.
func (c *cluster) retry(ctx context.Context, what string, call func(context.Context) error) error {
	return plan.Retry(ctx, c.report, what, func(ctx context.Context) error { return classify(call(ctx)) })
}

// followUp is retry for an idempotent call about something so new that AWS may not know it yet.
func (c *cluster) followUp(ctx context.Context, what string, call func(context.Context) error) error {
	return plan.Retry(ctx, c.report, what, func(ctx context.Context) error { return classifyWith(call(ctx), isGone) })
}

// silence is the reporter of calls that have none.
type silence struct{}

func (silence) Detail(string, ...any) {}
func (silence) Waiting(string, error) {}
func (silence) Warn(string, ...any)   {}
