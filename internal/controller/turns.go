package controller

import (
	"context"
	"fmt"
	"time"

	coordination "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	leases "k8s.io/client-go/kubernetes/typed/coordination/v1"
)

// Turns spaces requests to an API that allows few, through restarts and changes of the leader.
type Turns interface {
	// Take returns the zero time if a request may be sent now, and then lets no other go for the pause. Else it returns when to ask again.
	Take(ctx context.Context, pause time.Duration) (time.Time, error)
	// Hold lets none go for the pause.
	Hold(ctx context.Context, pause time.Duration) error
}

// turnsLease runs for as long as no request may be sent.
const turnsLease = "slipway-cloud-controller-robot"

type leaseTurns struct{ leases leases.LeaseInterface }

// NewTurns keeps the turns in a Lease.
func NewTurns(leases leases.LeaseInterface) Turns { return leaseTurns{leases} }

func (t leaseTurns) Take(ctx context.Context, pause time.Duration) (time.Time, error) {
	return t.extend(ctx, pause, false)
}

func (t leaseTurns) Hold(ctx context.Context, pause time.Duration) error {
	_, err := t.extend(ctx, pause, true)
	return err
}

func (t leaseTurns) extend(ctx context.Context, pause time.Duration, always bool) (time.Time, error) {
	spec := coordination.LeaseSpec{RenewTime: new(metav1.NowMicro()), LeaseDurationSeconds: new(int32(pause.Seconds()))}
	lease, err := t.leases.Get(ctx, turnsLease, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		_, err = t.leases.Create(ctx, &coordination.Lease{ObjectMeta: metav1.ObjectMeta{Name: turnsLease}, Spec: spec}, metav1.CreateOptions{})
	case err == nil:
		if old := lease.Spec; !always && old.RenewTime != nil && old.LeaseDurationSeconds != nil {
			if end := old.RenewTime.Add(time.Duration(*old.LeaseDurationSeconds) * time.Second); time.Now().Before(end) {
				return end, nil
			}
		}
		lease.Spec = spec
		_, err = t.leases.Update(ctx, lease, metav1.UpdateOptions{})
	}
	if err != nil {
		err = fmt.Errorf("taking a turn in the Lease %s: %w", turnsLease, err)
	}
	return time.Time{}, err
}
