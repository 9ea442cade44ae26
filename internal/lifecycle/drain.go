package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/slipway/slipway/internal/kubeapi"
	"github.com/slipway/slipway/internal/nodeconfig"
	"github.com/slipway/slipway/internal/problem"
	"github.com/slipway/slipway/internal/wait"
)

// cordonAnnotation marks a Node that Slipway cordoned. It is set with the cordon, so any
// later run knows which Nodes to open again, and which the user closed.
const cordonAnnotation = "slipway/cordoned"

// excludeLabel takes a Node out of the load balancers of Services, which a cordon does not. It
// is set, with the value excludedForDrain, on a Node of a cloud while it is drained.
const (
	excludeLabel     = "node.kubernetes.io/exclude-from-external-load-balancers"
	excludedForDrain = "slipway-drain"
)

const defaultDrainTimeout = 15 * time.Minute

// nodeName is the Node that has the host's pods.
func (h *host) nodeName() string { return cmp.Or(h.formerName, h.Name) }

// patchNodes changes each host's Node, if it has one and patch returns something.
func (a *application) patchNodes(ctx context.Context, what string, hosts []*host, patch func(kubeapi.Node) object) error {
	return a.await(ctx, "the API to "+what+" "+names(hosts), time.Minute, nil, a.withAPI(func(ctx context.Context, api *kubeapi.Client) (problem.List, error) {
		for _, h := range hosts {
			var node kubeapi.Node
			path := kubeapi.Nodes + "/" + h.nodeName()
			err := api.Get(ctx, path, &node)
			if change := patch(node); err == nil && change != nil {
				change["metadata"].(object)["resourceVersion"] = node.Metadata.ResourceVersion
				err = api.Merge(ctx, path, change)
			}
			if err != nil && !kubeapi.IsNotFound(err) {
				return nil, err
			}
		}
		return nil, nil
	}))
}

func cordonPatch(mark any) object {
	return object{"metadata": object{"annotations": object{cordonAnnotation: mark}}, "spec": object{"unschedulable": mark != nil}}
}

// uncordon also ends a renaming, by deleting the Node of the former name.
func (a *application) uncordon(ctx context.Context, hosts []*host) error {
	if hosts = filter(hosts, (*host).isNode); len(hosts) == 0 || a.Roll.CloudOnly {
		return nil
	}
	for _, h := range filter(hosts, func(h *host) bool { return h.formerName != "" }) {
		if err := a.deleteNode(ctx, h.formerName); err != nil {
			return err
		}
		h.formerName = ""
	}
	return a.reopen(ctx, hosts)
}

func (a *application) reopen(ctx context.Context, hosts []*host) error {
	for _, h := range hosts {
		h.cordoned = false
	}
	return a.patchNodes(ctx, "uncordon", hosts, func(node kubeapi.Node) object {
		if node.Metadata.Annotations[cordonAnnotation] == "" {
			return nil
		}
		patch := cordonPatch(nil)
		if node.Metadata.Labels[excludeLabel] == excludedForDrain {
			patch["metadata"].(object)["labels"] = object{excludeLabel: nil}
		}
		return patch
	})
}

func (a *application) deleteNode(ctx context.Context, name string) error {
	return a.await(ctx, "the API to delete the node "+name, time.Minute, nil, a.withAPI(func(ctx context.Context, api *kubeapi.Client) (problem.List, error) {
		return nil, api.Delete(ctx, kubeapi.Nodes+"/"+name)
	}))
}

// drain cordons the hosts' Nodes and evicts their pods. If that cannot finish, it opens them again.
func (a *application) drain(ctx context.Context, hosts []*host) error {
	if hosts = filter(hosts, (*host).isNode); len(hosts) == 0 || a.Roll.CloudOnly {
		return nil
	}
	a.Display.Step("Draining %s", names(hosts))
	err := a.patchNodes(ctx, "cordon", hosts, func(node kubeapi.Node) object {
		if node.Spec.Unschedulable {
			return nil
		}
		patch := cordonPatch("true")
		if _, excluded := node.Metadata.Labels[excludeLabel]; (a.fleet != nil || nodeconfig.HasCloudController(a.config.Cluster.Spec)) && !excluded {
			patch["metadata"].(object)["labels"] = object{excludeLabel: excludedForDrain}
		}
		return patch
	})
	if err == nil {
		drainCtx, stop := context.WithCancelCause(ctx)
		defer stop(nil)
		err = a.await(drainCtx, "the pods to leave "+names(hosts), cmp.Or(a.Roll.DrainTimeout, defaultDrainTimeout), nil, a.evictions(hosts, stop))
	}
	switch {
	case err == nil:
		wait.Sleep(ctx, a.Roll.PostDrainDelay)
		return context.Cause(ctx)
	case a.Roll.IgnoreDrainErrors && ctx.Err() == nil:
		a.Display.Warn("going on, though %v", err)
		return nil
	}
	cleanUp, cancel := context.WithTimeout(context.WithoutCancel(ctx), 20*time.Second)
	defer cancel()
	if undoErr := a.reopen(cleanUp, hosts); undoErr != nil {
		return fmt.Errorf("%w\n%s stays cordoned until the same command runs again: %w", err, names(hosts), undoErr)
	}
	return fmt.Errorf("%w\n%s was left unchanged and takes pods as before, and no other host was begun", err, names(hosts))
}

// evictable is what a drain needs to know of a pod.
type evictable struct {
	Metadata struct {
		kubeapi.Metadata
		UID             string
		OwnerReferences []struct{ Kind string }
	}
}

// stays reports whether a pod belongs to its node, and would only come back.
func (p evictable) stays() bool {
	return slices.ContainsFunc(p.Metadata.OwnerReferences, func(owner struct{ Kind string }) bool { return owner.Kind == "DaemonSet" || owner.Kind == "Node" })
}

// evictions asks each remaining pod to leave. It calls giveUp for one that never can.
func (a *application) evictions(hosts []*host, giveUp func(error)) check {
	return a.withAPI(func(ctx context.Context, api *kubeapi.Client) (found problem.List, err error) {
		for _, h := range hosts {
			var pods struct{ Items []evictable }
			if err := api.Get(ctx, "/api/v1/pods?fieldSelector="+url.QueryEscape("spec.nodeName="+h.nodeName()), &pods); err != nil {
				return nil, err
			}
			for _, pod := range slices.DeleteFunc(pods.Items, evictable.stays) {
				p, hopeless := a.evict(ctx, api, h, pod)
				if hopeless {
					giveUp(problem.List{p})
				}
				found = append(found, p)
			}
		}
		// What blocks the drain comes before what only takes time.
		slices.SortStableFunc(found, func(p, q problem.Problem) int { return cmp.Compare(len(q.Next), len(p.Next)) })
		return found, nil
	})
}

func (a *application) evict(ctx context.Context, api *kubeapi.Client, h *host, pod evictable) (p problem.Problem, hopeless bool) {
	m := pod.Metadata
	p = problem.Problem{Host: h.Name, Component: "pod " + m.Namespace + "/" + m.Name, Cause: "it has not ended yet", Next: "see `kubectl describe` of the pod"}
	if m.DeletionTimestamp != "" {
		return p, false
	}
	err := api.Create(ctx, fmt.Sprintf("/api/v1/namespaces/%s/pods/%s/eviction", m.Namespace, m.Name), object{
		"apiVersion": "policy/v1", "kind": "Eviction", "metadata": kubeapi.Metadata{Name: m.Name, Namespace: m.Namespace},
		// A StatefulSet's next pod has the same name, on another node.
		"deleteOptions": object{"preconditions": object{"uid": m.UID}},
	}, nil)
	refusal, refused := errors.AsType[*kubeapi.StatusError](err)
	switch {
	case err == nil && len(m.OwnerReferences) == 0:
		a.Display.Warn("%s was evicted from %s, and has no controller to make it again", p.Component, h.Name)
	case err == nil, kubeapi.IsNotFound(err), kubeapi.IsConflict(err):
	case refused && refusal.Code == http.StatusTooManyRequests && len(refusal.Details.Causes) > 0:
		p.Cause = "it may not be evicted: " + refusal.Details.Causes[0].Message
		p.Next = "make more of its replicas ready, or loosen the budget, then run the same command again"
	case refused && strings.Contains(refusal.Message, "more than one PodDisruptionBudget"):
		p.Cause = "more than one disruption budget selects it, and Kubernetes evicts no such pod"
		p.Next = "narrow the budgets that `kubectl -n " + m.Namespace + " get pdb` lists until only one selects it"
		return p, true
	default:
		p.Cause = "evicting it: " + err.Error()
	}
	return p, false
}
