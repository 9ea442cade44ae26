package lifecycle

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/slipway/slipway/internal/kubeapi"
	"github.com/slipway/slipway/internal/nodeapi"
	"github.com/slipway/slipway/internal/nodeconfig"
	"github.com/slipway/slipway/internal/problem"
)

// checkUnits asks each host for the health of the named services, or of all if none is named.
func checkUnits(hosts []*host, units ...string) check {
	return func(ctx context.Context) problem.List {
		return survey(hosts, func(h *host) (found problem.List) {
			statuses, err := h.agent.Units(ctx, nodeapi.UnitsRequest{Names: units})
			if err != nil {
				return h.fault(nodeconfig.UnitAgent, err, "")
			}
			for _, status := range statuses {
				if status.Problem != "" {
					found = append(found, unitProblem(h, status.Name, status.Problem))
				}
			}
			return found
		})
	}
}

// inOrder runs checks until one finds something, since each rests on those before it.
func inOrder(checks ...check) check {
	return func(ctx context.Context) problem.List {
		for _, check := range checks {
			if found := check(ctx); len(found) > 0 {
				return found
			}
		}
		return nil
	}
}

// liveAPI returns a client of the first API server that says it is ready.
func (r *run) liveAPI(ctx context.Context) (*kubeapi.Client, problem.List) {
	if r.fleet != nil {
		return r.balancedAPI(ctx)
	}
	servers := r.where((*host).isControlPlane, (*host).hasSession)
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	ready := make(chan *kubeapi.Client, len(servers))
	for _, h := range servers {
		api := h.kube()
		go func() {
			if api.Get(ctx, "/readyz", nil) != nil {
				api = nil
			}
			ready <- api
		}()
	}
	for range servers {
		if api := <-ready; api != nil {
			return api, nil
		}
	}
	if lost := cutOff(servers); lost != nil {
		return nil, lost
	}
	return nil, problem.List{{
		Component: nodeconfig.UnitAPIServer, Cause: "no API server is ready",
		Next: "`slipway validate cluster --name " + r.name + "` shows why, host by host",
	}}
}

// withAPI makes a check of work that needs the Kubernetes API.
func (r *run) withAPI(work func(context.Context, *kubeapi.Client) (problem.List, error)) check {
	return func(ctx context.Context) problem.List {
		api, found := r.liveAPI(ctx)
		if api == nil {
			return found
		}
		found, err := work(ctx, api)
		if err != nil {
			return problem.List{{Component: nodeconfig.UnitAPIServer, Cause: err.Error()}}
		}
		return found
	}
}

func listNodes(ctx context.Context, api *kubeapi.Client) (map[string]kubeapi.Node, error) {
	nodes, _, err := kubeapi.List[kubeapi.Node](ctx, api, kubeapi.Nodes, "")
	byName := map[string]kubeapi.Node{}
	for _, node := range nodes {
		byName[node.Metadata.Name] = node
	}
	return byName, err
}

// nodeProblems says why a host's Node cannot run pods.
func nodeProblems(h *host, nodes map[string]kubeapi.Node) (found problem.List) {
	node, registered := nodes[h.Name]
	if !registered {
		return problem.List{unitProblem(h, nodeconfig.UnitKubelet, "it has not registered the node "+h.Name)}
	}
	if ready := node.Status.Conditions.Find("Ready"); ready.Status != "True" {
		return problem.List{unitProblem(h, nodeconfig.UnitKubelet, "the node is not Ready: "+ready.Message)}
	}
	if slices.ContainsFunc(node.Spec.Taints, func(t kubeapi.Taint) bool { return t.Key == nodeconfig.UninitializedTaint }) && h.machine.Server.ProviderID != "" {
		return problem.List{{
			Host: h.Name, Component: nodeconfig.UnitCloudController, Cause: "it has not initialised the node, which takes no pods until then",
			Next: "see `kubectl describe node " + h.Name + "`, and `journalctl -u " + nodeconfig.UnitCloudController + "` on the control plane",
		}}
	}
	for _, kind := range []string{"DiskPressure", "MemoryPressure", "PIDPressure"} {
		if pressure := node.Status.Conditions.Find(kind); pressure.Status == "True" {
			found = append(found, problem.Problem{
				Host: h.Name, Component: "node", Cause: kind + ": " + pressure.Message, Warning: true,
				Next: "free that resource on the host; until then the node evicts pods and takes no new ones",
			})
		}
	}
	return found
}

// nodesHealthy reports the hosts whose Nodes are not Ready.
func (r *run) nodesHealthy(hosts []*host) check {
	return r.withAPI(func(ctx context.Context, api *kubeapi.Client) (problem.List, error) {
		nodes, err := listNodes(ctx, api)
		return survey(hosts, func(h *host) problem.List { return nodeProblems(h, nodes) }), err
	})
}

const systemPods = "/api/v1/namespaces/kube-system/pods"

// dnsServes reports the pods of the cluster's DNS, unless one of them is ready.
func dnsServes(ctx context.Context, api *kubeapi.Client) (problem.List, error) {
	pods, _, err := kubeapi.List[kubeapi.Pod](ctx, api, systemPods, "k8s-app=kube-dns")
	if err != nil {
		return nil, err
	}
	found := problem.List{{Component: "coredns", Cause: "it has no pod", Next: "see `kubectl -n kube-system describe deployment coredns`"}}
	for i, pod := range pods {
		if pod.Problem() == "" && pod.Metadata.DeletionTimestamp == "" {
			return nil, nil
		}
		found = append(found[:i], podProblem(ctx, api, pod))
	}
	return found, nil
}

// podGrace is the time that a new pod has to become ready, before a check without patience holds it against the cluster.
const podGrace = 30 * time.Second

func podProblem(ctx context.Context, api *kubeapi.Client, pod kubeapi.Pod) problem.Problem {
	p := problem.Problem{
		Host: pod.Spec.NodeName, Component: "pod " + pod.Metadata.Namespace + "/" + pod.Metadata.Name, Cause: pod.Problem(),
		Next:  fmt.Sprintf("see `kubectl -n %s describe pod %s`", pod.Metadata.Namespace, pod.Metadata.Name),
		Young: time.Since(pod.Metadata.CreationTimestamp) < podGrace,
	}
	if pod.Metadata.DeletionTimestamp != "" {
		p.Cause = "it is being deleted"
	}
	// A sandbox that cannot be made, as when its image is missing, shows in events only.
	var events struct{ Items []struct{ Message string } }
	query := "?fieldSelector=type%3DWarning%2CinvolvedObject.name%3D" + pod.Metadata.Name
	if api.Get(ctx, "/api/v1/namespaces/"+pod.Metadata.Namespace+"/events"+query, &events) == nil && len(events.Items) > 0 {
		p.Log = []string{events.Items[len(events.Items)-1].Message}
	}
	return p
}

// blameNetworkPod names the network add-on's pod on a node that is not Ready for want of it.
func blameNetworkPod(ctx context.Context, api *kubeapi.Client, h *host, found problem.List) problem.List {
	if len(found) == 0 || !strings.Contains(found[0].Cause, "NetworkPluginNotReady") {
		return found
	}
	pods, _, _ := kubeapi.List[kubeapi.Pod](ctx, api, systemPods, "k8s-app in (calico-node, cilium, kube-router)") // the problem stands without them
	for _, pod := range pods {
		if pod.Spec.NodeName == h.Name && pod.Problem() != "" {
			return problem.List{podProblem(ctx, api, pod)}
		}
	}
	return found
}
