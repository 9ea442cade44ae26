package controller

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	listers "k8s.io/client-go/listers/core/v1"
	cloudapi "k8s.io/cloud-provider/api"
	nodehelpers "k8s.io/cloud-provider/node/helpers"
)

const (
	upkeepPeriod = 5 * time.Second
	// goneAfter is the least time between the two answers that a server is gone.
	goneAfter = 30 * time.Second
	// With more than one server, and more than this share of an API's, missing, none counts as gone.
	vanishedPercent = 40
)

var (
	shutdownTaint      = &v1.Taint{Key: cloudapi.TaintNodeShutdown, Effect: v1.TaintEffectNoSchedule}
	uninitializedTaint = &v1.Taint{Key: cloudapi.TaintExternalCloudProvider, Effect: v1.TaintEffectNoSchedule}
)

// upkeep taints the Nodes of stopped servers, and deletes those of gone ones. The library's loop
// for that deletes at the first answer, and by name, which a replacement may have by then.
type upkeep struct {
	connection *connection
	client     kubernetes.Interface
	nodes      listers.NodeLister
	events     *events

	// missing holds the first answer that a Node's server is gone, if every one since has said so.
	missing map[types.UID]time.Time
	// asked is the cloud that gave those answers.
	asked Cloud
}

func isReady(node *v1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(c v1.NodeCondition) bool { return c.Type == v1.NodeReady && c.Status == v1.ConditionTrue })
}

func (u *upkeep) round(ctx context.Context) {
	nodes, _ := u.nodes.List(labels.Everything()) // A cache does not fail.
	cloud, err := u.connection.cloud()
	earlier := u.missing
	if u.missing = map[types.UID]time.Time{}; cloud != u.asked {
		earlier, u.asked = nil, cloud
	}
	if err != nil {
		return
	}
	var overdue []*v1.Node
	for _, node := range nodes {
		absent := u.tend(ctx, cloud, node)
		if absent == nil {
			continue
		}
		first, known := earlier[node.UID]
		if !known {
			first = time.Now()
		}
		if u.missing[node.UID] = first; absent.AsOf.Sub(first) >= goneAfter {
			overdue = append(overdue, node)
		}
	}
	if len(overdue) == 0 {
		return
	}
	census := takeCensus(ctx, cloud, nodes)
	for _, node := range overdue {
		u.remove(ctx, cloud, node, census)
	}
}

// tend keeps a Node's taints. It returns the cloud's answer if the Node is not Ready and its server is gone.
func (u *upkeep) tend(ctx context.Context, cloud Cloud, node *v1.Node) *Absent {
	ready, tainted := isReady(node), hasTaint(node, shutdownTaint.Key)
	if ready && !tainted && !uninitialized(node) {
		return nil
	}
	server, err := cloud.Server(ctx, node, Recent)
	absent, isAbsent := errors.AsType[*Absent](err)
	var failure error
	switch {
	case errors.Is(err, ErrForeign):
	case errors.Is(err, ErrExcluded):
		// No other controller would, and then no pod could run there.
		if uninitialized(node) {
			failure = nodehelpers.RemoveTaintOffNode(u.client, node.Name, node, uninitializedTaint)
		}
	case tainted && (ready || err == nil && !server.Off):
		failure = nodehelpers.RemoveTaintOffNode(u.client, node.Name, node, shutdownTaint)
	case ready, node.Spec.ProviderID == "" && err != nil:
	case isAbsent:
		return absent
	case err != nil:
		u.events.warn(node, "ServerUnknown", "The node is not Ready, and stays, since it is not known whether its server exists: %v", err)
	case server.Off && !tainted:
		failure = nodehelpers.AddOrUpdateTaintOnNode(u.client, node.Name, shutdownTaint)
	case server.Remark != "":
		u.events.warn(node, "ServerDiffers", "%s", server.Remark)
	}
	if failure != nil && !apierrors.IsNotFound(failure) {
		slog.Error("changing a node's taints", "node", node.Name, "cause", failure)
	}
	return nil
}

// count is how many Nodes an API should know, and how many of those it does not.
type count struct{ all, missing int }

func takeCensus(ctx context.Context, cloud Cloud, nodes []*v1.Node) map[string]count {
	census := map[string]count{}
	for _, node := range nodes {
		if node.Spec.ProviderID == "" {
			continue
		}
		server, err := cloud.Server(ctx, node, Recent)
		if absent, isAbsent := errors.AsType[*Absent](err); isAbsent {
			census[absent.Source] = count{census[absent.Source].all + 1, census[absent.Source].missing + 1}
		} else if err == nil {
			census[server.Source] = count{census[server.Source].all + 1, census[server.Source].missing}
		}
	}
	return census
}

func (u *upkeep) remove(ctx context.Context, cloud Cloud, node *v1.Node, census map[string]count) {
	for _, freshness := range []Freshness{Recent, Exact} {
		_, err := cloud.Server(ctx, node, freshness)
		absent, isAbsent := errors.AsType[*Absent](err)
		if !isAbsent || census[absent.Source].missing == 0 {
			delete(u.missing, node.UID)
			return
		}
		if c := census[absent.Source]; c.missing > 1 && c.missing*100 > c.all*vanishedPercent {
			u.events.warn(node, "ManyServersMissing", "%s lacks the servers of %d of its %d nodes, so none is deleted. "+
				"Check that the credential is for this cluster's project; if they are really gone, use `kubectl delete node`", absent.Source, c.missing, c.all)
			return
		}
	}
	err := u.client.CoreV1().Nodes().Delete(ctx, node.Name, metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &node.UID}})
	switch {
	case err == nil:
		u.events.warn(node, "DeletedNode", "The node was deleted, since its server %s is gone", node.Spec.ProviderID)
	case !apierrors.IsNotFound(err) && !apierrors.IsConflict(err):
		slog.Error("deleting a node", "node", node.Name, "cause", err)
	}
}
