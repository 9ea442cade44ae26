package controller

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"
	cloudprovider "k8s.io/cloud-provider"
	nodeloop "k8s.io/cloud-provider/controllers/node"
	routeloop "k8s.io/cloud-provider/controllers/route"
	serviceloop "k8s.io/cloud-provider/controllers/service"
	controllermetrics "k8s.io/component-base/metrics/prometheus/controllers"

	"github.com/slipway/slipway/internal/wait"
	"k8s.io/apimachinery/pkg/labels"
)

const (
	// nodeRetryPeriod bounds the library's back-off for a Node that it cannot initialise.
	nodeRetryPeriod = 30 * time.Second
	nodeWorkers     = 4
	routePeriod     = 10 * time.Second
)

// lead does all the work, until the context ends.
func (o *options) lead(ctx context.Context, client kubernetes.Interface, provider Provider) error {
	cluster, err := o.cluster(ctx, client)
	if err != nil {
		return err
	}
	broadcaster := record.NewBroadcaster(record.WithContext(ctx))
	broadcaster.StartRecordingToSink(&corev1.EventSinkImpl{Interface: client.CoreV1().Events("")})
	events := newEvents(broadcaster.NewRecorder(scheme.Scheme, v1.EventSource{Component: program}))

	factory := informers.NewSharedInformerFactoryWithOptions(client, nodeRetryPeriod, informers.WithTransform(slim))
	nodes, serviceCache := factory.Core().V1().Nodes(), factory.Core().V1().Services()
	link := &connection{read: provider.Read, changed: make(chan struct{}, 1), load: func(ctx context.Context) (Source, error) { return o.readSource(ctx, client) }}
	balancers := &services{connection: link, client: client, services: serviceCache.Lister(), nodes: nodes.Lister(), events: events}
	balancers.repairs.SetLimit(o.serviceWorkers)
	cluster.Wants, cluster.Nodes = balancers.wants, func() []*v1.Node {
		all, _ := nodes.Lister().List(labels.Everything()) // A cache does not fail.
		return all
	}
	link.cluster = cluster
	cloud := &adapter{name: provider.Names[0], instances: &instances{connection: link, events: events}, balancers: balancers}

	nodeLoop, nodeErr := nodeloop.NewCloudNodeController(nodes, client, cloud, o.addressPeriod, nodeWorkers, 1)
	serviceLoop, serviceErr := serviceloop.New(cloud, client, serviceCache, nodes, o.clusterName, nil)
	if err := errors.Join(nodeErr, serviceErr); err != nil {
		return err
	}
	factory.Start(ctx.Done())
	factory.WaitForCacheSync(ctx.Done())
	link.follow(ctx)

	metrics := controllermetrics.NewControllerManagerMetrics(program)
	go nodeLoop.RunWithContext(ctx, metrics)
	go serviceLoop.Run(ctx, o.serviceWorkers, metrics)
	go func() {
		keeper := &upkeep{connection: link, client: client, nodes: nodes.Lister(), events: events}
		for wait.Sleep(ctx, upkeepPeriod) {
			keeper.round(ctx)
		}
	}()
	go balancers.watchDrift(ctx, o.resyncPeriod)
	if len(o.podRanges) == 0 && o.routes && !o.managed && !(routes{link}).absent() {
		slog.Warn("the settings name a network or router, and no routes to pods are kept without --cluster-cidr; give that, or --configure-cloud-routes=false")
	}
	if len(o.podRanges) > 0 && o.routes {
		for (routes{link}).absent() {
			if !wait.Sleep(ctx, routePeriod) {
				return nil
			}
		}
		routeLoop, err := routeloop.New(routes{link}, client, nodes, o.clusterName, o.podRanges)
		if err != nil {
			return err
		}
		routeLoop.Run(ctx, routePeriod, metrics)
	}
	<-ctx.Done()
	return nil
}

func (o *options) cluster(ctx context.Context, client kubernetes.Interface) (Cluster, error) {
	cluster := Cluster{ID: o.clusterID, Name: o.clusterName, Managed: o.managed, Meter: Meter, Turns: NewTurns(client.CoordinationV1().Leases(o.namespace))}
	if cluster.ID == "" {
		system, err := client.CoreV1().Namespaces().Get(ctx, metav1.NamespaceSystem, metav1.GetOptions{})
		if err != nil {
			return cluster, fmt.Errorf("reading the UID of kube-system, which is the cluster's ID: %w; allow that, or give --cluster-id", err)
		}
		cluster.ID = string(system.UID)
	}
	return cluster, nil
}

// slim drops what is large and never read. No update that the loops make would store the loss.
func slim(item any) (any, error) {
	if node, isNode := item.(*v1.Node); isNode {
		node.Status.Images, node.Status.VolumesAttached, node.Status.VolumesInUse = nil, nil, nil
	}
	if meta, hasMeta := item.(metav1.Object); hasMeta {
		meta.SetManagedFields(nil)
	}
	return item, nil
}

// adapter is the cloud as the library's loops want it. They make none of the calls that it lacks.
type adapter struct {
	cloudprovider.Interface
	name      string
	instances *instances
	balancers *services
}

func (a *adapter) ProviderName() string                             { return a.name }
func (a *adapter) Instances() (cloudprovider.Instances, bool)       { return nil, false }
func (a *adapter) InstancesV2() (cloudprovider.InstancesV2, bool)   { return a.instances, true }
func (a *adapter) LoadBalancer() (cloudprovider.LoadBalancer, bool) { return a.balancers, true }
