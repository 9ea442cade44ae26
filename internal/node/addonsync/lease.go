package addonsync

import (
	"context"
	"fmt"
	"time"

	"github.com/slipway/slipway/internal/kubeapi"
	"github.com/slipway/slipway/internal/nodeapi"
	"github.com/slipway/slipway/internal/wait"
)

const (
	leases        = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases"
	leasePath     = leases + "/" + nodeapi.AddonsRecord
	leaseDuration = 45 * time.Second
	microTime     = "2006-01-02T15:04:05.000000Z07:00"
)

type lease struct {
	Metadata kubeapi.Metadata `json:"metadata"`
	Spec     struct {
		Holder    string `json:"holderIdentity"`
		Seconds   int    `json:"leaseDurationSeconds"`
		RenewTime string `json:"renewTime,omitempty"`
	} `json:"spec"`
}

// holdLease holds the lease for one round, so that any agent with a newer generation gets its turn.
// The context that it returns ends well before another agent can take the lease.
func holdLease(ctx context.Context, api *kubeapi.Client, agent string) (held context.Context, release func(), err error) {
	current, err := takeLease(ctx, api, agent, time.Now())
	if err != nil {
		return nil, nil, err
	}
	held, lose := context.WithCancelCause(ctx)
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		for wait.Sleep(held, leaseDuration/4) {
			current.Spec.RenewTime = time.Now().UTC().Format(microTime)
			if err := api.Update(ctx, leasePath, current, &current); err != nil {
				lose(fmt.Errorf("renewing the lease: %w", err))
			}
		}
	}()
	return held, func() {
		lose(nil)
		<-ended
		current.Spec.Holder = ""
		_ = api.Update(ctx, leasePath, current, nil) // otherwise it runs out
	}, nil
}

func takeLease(ctx context.Context, api *kubeapi.Client, agent string, now time.Time) (_ lease, err error) {
	current := lease{Metadata: kubeapi.Metadata{Name: nodeapi.AddonsRecord}}
	if err := api.Get(ctx, leasePath, &current); err != nil && !kubeapi.IsNotFound(err) {
		return current, err
	}
	renewed, _ := time.Parse(time.RFC3339, current.Spec.RenewTime) // without a time, it has run out
	if current.Spec.Holder != "" && current.Spec.Holder != agent && now.Sub(renewed).Abs() < leaseDuration {
		return current, ErrNotMyTurn
	}
	current.Spec.Holder, current.Spec.Seconds = agent, int(leaseDuration.Seconds())
	current.Spec.RenewTime = now.UTC().Format(microTime)
	if current.Metadata.ResourceVersion == "" {
		err = api.Create(ctx, leases, current, &current)
	} else {
		err = api.Update(ctx, leasePath, current, &current)
	}
	if kubeapi.IsConflict(err) {
		return current, ErrNotMyTurn
	}
	return current, err
}
