package controller

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/component-base/metrics/legacyregistry"
)

// These are the times of Kubernetes' own controllers.
const leaseDuration, renewDeadline, retryPeriod = 15 * time.Second, 10 * time.Second, 2 * time.Second

// serve answers health checks, and leads when it is this process's turn.
func (o *options) serve(ctx context.Context, client kubernetes.Interface, provider Provider) error {
	listener, err := net.Listen("tcp", o.listen)
	if err != nil {
		return fmt.Errorf("--listen: %w", err)
	}
	// A cloud that fails is no reason for a restart, so only a leader that has hung is unhealthy.
	watchdog, mux := leaderelection.NewLeaderHealthzAdaptor(2*leaseDuration), http.NewServeMux()
	mux.Handle("GET /metrics", legacyregistry.Handler())
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, r *http.Request) {
		if err := watchdog.Check(r); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	server := &http.Server{Handler: mux, ReadHeaderTimeout: time.Minute}
	go func() { _ = server.Serve(listener) }() // It ends only when it is closed.
	defer server.Close()
	if !o.elect {
		return o.lead(ctx, client, provider)
	}

	host, _ := os.Hostname() // The random part is enough.
	leading, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	leaderelection.RunOrDie(leading, leaderelection.LeaderElectionConfig{
		Lock: &resourcelock.LeaseLock{
			LeaseMeta: metav1.ObjectMeta{Namespace: o.namespace, Name: o.lease}, Client: client.CoordinationV1(),
			LockConfig: resourcelock.ResourceLockConfig{Identity: cmp.Or(os.Getenv("NODE_NAME"), host) + "_" + rand.Text()},
		},
		LeaseDuration: leaseDuration, RenewDeadline: renewDeadline, RetryPeriod: retryPeriod, ReleaseOnCancel: true, WatchDog: watchdog, Name: program,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(ctx context.Context) {
				if err := o.lead(ctx, client, provider); err != nil {
					fail(err)
				}
			},
			OnStoppedLeading: func() {},
		},
	})
	if ctx.Err() != nil {
		return nil
	}
	return cmp.Or(context.Cause(leading), errors.New("the Lease was lost, so this process ends and another may lead"))
}
