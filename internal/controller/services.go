package controller

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	listers "k8s.io/client-go/listers/core/v1"
	cloudprovider "k8s.io/cloud-provider"
	servicehelpers "k8s.io/cloud-provider/service/helpers"
)

// balancerLimit allows for a cloud that boots two machines for each balancer.
const balancerLimit = 30 * time.Minute

// services gives the library's loop its load balancers, and looks for drift, which that loop never does.
type services struct {
	connection *connection
	client     kubernetes.Interface
	services   listers.ServiceLister
	nodes      listers.NodeLister
	events     *events

	busy    Locks[types.UID]
	repairs errgroup.Group
	// orphans are those of the last resync. One that is seen only once was being deleted.
	orphans map[types.UID]string
}

func wantsBalancer(service *v1.Service) bool {
	return service.Spec.Type == v1.ServiceTypeLoadBalancer && service.Spec.LoadBalancerClass == nil && service.DeletionTimestamp == nil
}

func (s *services) wants(uid types.UID) bool {
	all, _ := s.services.List(labels.Everything()) // A cache does not fail.
	return slices.ContainsFunc(all, func(service *v1.Service) bool { return service.UID == uid && wantsBalancer(service) })
}

// targets are the Nodes that the library would choose.
func (s *services) targets() []*v1.Node {
	nodes, _ := s.nodes.List(labels.Everything())
	nodes = slices.DeleteFunc(nodes, func(node *v1.Node) bool {
		text, labelled := node.Labels[v1.LabelNodeExcludeBalancers]
		excluded, err := strconv.ParseBool(text)
		return labelled && (excluded || err != nil) || node.DeletionTimestamp != nil || hasTaint(node, "ToBeDeletedByClusterAutoscaler")
	})
	slices.SortFunc(nodes, func(a, b *v1.Node) int { return strings.Compare(a.Name, b.Name) })
	return nodes
}

func (s *services) request(service *v1.Service, nodes []*v1.Node) *Request {
	return &Request{Service: service, Nodes: nodes, Annotate: map[string]string{}, Warn: func(reason, format string, args ...any) {
		s.events.warn(service, reason, format, args...)
	}}
}

// GetLoadBalancer always says that there is one, so that what a half-made or half-deleted one has left is removed too.
func (s *services) GetLoadBalancer(_ context.Context, _ string, service *v1.Service) (*v1.LoadBalancerStatus, bool, error) {
	return &service.Status.LoadBalancer, true, nil
}

func (s *services) GetLoadBalancerName(_ context.Context, _ string, service *v1.Service) string {
	return cloudprovider.DefaultLoadBalancerName(service)
}

func (s *services) EnsureLoadBalancer(ctx context.Context, _ string, service *v1.Service, _ []*v1.Node) (*v1.LoadBalancerStatus, error) {
	defer s.busy.Lock(service.UID)()
	return s.ensure(ctx, service)
}

func (s *services) UpdateLoadBalancer(ctx context.Context, _ string, service *v1.Service, _ []*v1.Node) error {
	defer s.busy.Lock(service.UID)()
	return s.repair(ctx, service)
}

func (s *services) EnsureLoadBalancerDeleted(ctx context.Context, _ string, service *v1.Service) error {
	defer s.busy.Lock(service.UID)()
	cloud, err := s.connection.cloud()
	if err != nil {
		return err
	}
	ctx, cancel := withBalancerLimit(ctx)
	defer cancel()
	return cloud.DeleteBalancer(ctx, s.request(service, nil))
}

func withBalancerLimit(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, balancerLimit, fmt.Errorf("gave up after %s", balancerLimit))
}

func (s *services) ensure(ctx context.Context, service *v1.Service) (*v1.LoadBalancerStatus, error) {
	cloud, err := s.connection.cloud()
	if err != nil {
		return nil, err
	}
	ctx, cancel := withBalancerLimit(ctx)
	defer cancel()
	request := s.request(service, s.targets())
	status, err := cloud.EnsureBalancer(ctx, request)
	if err != nil || !request.annotates() {
		return status, err
	}
	updated := service.DeepCopy()
	if updated.Annotations == nil {
		updated.Annotations = map[string]string{}
	}
	maps.Copy(updated.Annotations, request.Annotate)
	_, err = servicehelpers.PatchService(s.client.CoreV1(), service, updated)
	return status, err
}

func (r *Request) annotates() bool {
	for key, value := range r.Annotate {
		if r.Service.Annotations[key] != value {
			return true
		}
	}
	return false
}

// repair works on the Service as it is now, so that it never brings back a balancer that was just deleted.
// Without the finalizer, nothing would delete one.
func (s *services) repair(ctx context.Context, known *v1.Service) error {
	service, err := s.services.Services(known.Namespace).Get(known.Name)
	if err != nil || service.UID != known.UID || !wantsBalancer(service) || !servicehelpers.HasLBFinalizer(service) {
		return nil // The cache fails only for a Service that is gone.
	}
	status, err := s.ensure(ctx, service)
	if err != nil || servicehelpers.LoadBalancerStatusEqual(status, &service.Status.LoadBalancer) {
		return err
	}
	updated := service.DeepCopy()
	updated.Status.LoadBalancer = *status
	_, err = servicehelpers.PatchService(s.client.CoreV1(), service, updated)
	return err
}

// watchDrift also looks at once when the settings have changed, since they may end a failure.
func (s *services) watchDrift(ctx context.Context, period time.Duration) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.connection.changed:
		case <-time.After(period):
		}
		s.resync(ctx)
	}
}

// resync compares every Service with one reading of the cloud's lists. Only one that differs is read afresh, and repaired.
func (s *services) resync(ctx context.Context) {
	cloud, err := s.connection.cloud()
	if err != nil {
		return
	}
	all, _ := s.services.List(labels.Everything())
	view, nodes := &View{}, s.targets()
	for _, service := range all {
		if !wantsBalancer(service) || !servicehelpers.HasLBFinalizer(service) {
			continue
		}
		unlock, free := s.busy.TryLock(service.UID)
		if !free {
			continue
		}
		request := s.request(service, nodes)
		request.View = view
		looking, cancel := withBalancerLimit(ctx)
		status, err := cloud.EnsureBalancer(looking, request)
		cancel()
		differs := errors.Is(err, ErrDiffers) || err == nil && (request.annotates() || !servicehelpers.LoadBalancerStatusEqual(status, &service.Status.LoadBalancer))
		if !differs {
			unlock()
			s.report(ctx, service, err)
			continue
		}
		slog.Info("repairing a load balancer", "namespace", service.Namespace, "name", service.Name)
		s.repairs.Go(func() error {
			defer unlock()
			s.report(ctx, service, s.repair(ctx, service))
			return nil
		})
	}
	s.reportOrphans(ctx, cloud, view)
	resyncs.Inc()
}

// reportOrphans deletes nothing: after a restore of etcd, an orphan may still have clients, and its address could not be had again.
func (s *services) reportOrphans(ctx context.Context, cloud Cloud, view *View) {
	ctx, cancel := context.WithTimeout(ctx, listLimit)
	defer cancel()
	names, err := cloud.Balancers(ctx, view)
	if err != nil {
		return
	}
	all, _ := s.services.List(labels.Everything())
	for _, service := range all {
		delete(names, service.UID)
		// A balancer outlives its first Service while others share it.
		maps.DeleteFunc(names, func(_ types.UID, name string) bool {
			return slices.Contains(slices.Collect(maps.Values(service.Annotations)), name)
		})
	}
	orphans.Set(float64(len(names)))
	for uid, name := range names {
		if s.orphans[uid] != "" && !s.events.hasSaid(string(uid)) {
			slog.Warn("a load balancer has the cluster's ID and no Service; delete it in the cloud if it is not needed", "balancer", name)
		}
	}
	s.orphans = names
}

func (s *services) report(ctx context.Context, service *v1.Service, err error) {
	if err != nil && ctx.Err() == nil && !errors.Is(err, cloudprovider.ImplementedElsewhere) {
		s.events.warn(service, "SyncLoadBalancerFailed", "Error syncing load balancer: %v", err)
	}
}
