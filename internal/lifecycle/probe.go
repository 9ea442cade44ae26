package lifecycle

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/slipway/slipway/internal/assets"
	"github.com/slipway/slipway/internal/kubeapi"
	"github.com/slipway/slipway/internal/nodeapi"
	"github.com/slipway/slipway/internal/nodeconfig"
	"github.com/slipway/slipway/internal/problem"
)

type object = map[string]any

const (
	probeLabel = "slipway/probe"
	// probeLifetime ends the pods of a probe whose command was killed.
	probeLifetime = 10 * time.Minute
	// probeLimit lets kube-proxy learn of a new Service.
	probeLimit = 30 * time.Second
	// nameLimit lets CoreDNS do so. After the API was away it backs off for up to a minute, and it caches a miss for half of one.
	nameLimit = 100 * time.Second
)

// prober is one probe: a namespace with a pod on each node and a Service in front of them.
type prober struct {
	*run
	api       *kubeapi.Client
	namespace string
	nodes     []*host
	// addresses holds the pods' by node, and service the Service's.
	addresses map[string]string
	service   string
}

func (p *prober) path(resource string) string {
	return "/api/v1/namespaces/" + p.namespace + "/" + resource
}

// image is one that every node has.
func (p *prober) image() string {
	software := p.entry.Status.Software
	return nodeconfig.Cluster{Spec: p.runningSpec(), Software: software}.Image(software.Images[assets.Pause])
}

func (r *run) probe(ctx context.Context, api *kubeapi.Client, nodes []*host) problem.List {
	r.Display.Step("Probing the pod network")
	p := &prober{run: r, api: api, nodes: nodes, namespace: "slipway-probe-" + strings.ToLower(rand.Text()[:8])}
	defer p.remove(ctx)
	err := p.create(ctx)
	if err == nil {
		err = r.await(ctx, "the probe's pods", time.Minute, nil, p.podsReady)
	}
	if err == nil {
		err = r.await(ctx, "the probe's calls", probeLimit, nil, p.calls)
	}
	if err == nil {
		err = r.await(ctx, "the probe's name in DNS", nameLimit, nil, p.callsByName)
	}
	if failure, ok := errors.AsType[*Failure](err); ok && len(failure.Problems) > 0 {
		return failure.Problems
	} else if err != nil {
		return problem.List{{Component: "probe", Cause: err.Error()}}
	}
	return nil
}

func (p *prober) create(ctx context.Context) error {
	labels := map[string]string{probeLabel: p.entry.ID}
	err := p.api.Create(ctx, "/api/v1/namespaces", object{"metadata": kubeapi.Metadata{
		Name: p.namespace,
		// The pods mount the agent from their node.
		Labels: map[string]string{probeLabel: p.entry.ID, "pod-security.kubernetes.io/enforce": "privileged"},
	}}, nil)
	if err != nil {
		return err
	}
	if err := p.api.Create(ctx, p.path("serviceaccounts"), object{"metadata": kubeapi.Metadata{Name: "probe"}}, nil); err != nil {
		return err
	}
	var service struct{ Spec struct{ ClusterIP string } }
	err = p.api.Create(ctx, p.path("services"), object{
		"metadata": kubeapi.Metadata{Name: "probe"},
		"spec":     object{"selector": labels, "ports": []object{{"port": nodeapi.PortProbe}}},
	}, &service)
	if err != nil {
		return err
	}
	p.service = service.Spec.ClusterIP
	return survey(p.nodes, func(h *host) problem.List {
		if err := p.api.Create(ctx, p.path("pods"), p.pod(h, labels), nil); err != nil {
			return h.fault("probe", err, "")
		}
		return nil
	}).Err()
}

func (p *prober) pod(h *host, labels map[string]string) object {
	return object{
		"metadata": kubeapi.Metadata{Name: h.Name, Labels: labels},
		"spec": object{
			"nodeName": h.Name, "restartPolicy": "Never", "tolerations": []object{{"operator": "Exists"}},
			"serviceAccountName": "probe", "automountServiceAccountToken": false,
			"activeDeadlineSeconds": int(probeLifetime.Seconds()), "terminationGracePeriodSeconds": 1,
			"volumes": []object{{"name": "agent", "hostPath": object{"path": nodeapi.AgentPath, "type": "File"}}},
			"containers": []object{{
				"name": "probe", "image": p.image(), "imagePullPolicy": "IfNotPresent",
				"command":      []string{"/slipway-node", "probe"},
				"volumeMounts": []object{{"name": "agent", "mountPath": "/slipway-node", "readOnly": true}},
				"securityContext": object{
					"runAsUser": 65534, "allowPrivilegeEscalation": false, "capabilities": object{"drop": []string{"ALL"}},
				},
			}},
		},
	}
}

// remove also takes away the namespaces of probes that were killed.
func (p *prober) remove(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	type namespace struct {
		Metadata struct {
			Name              string
			CreationTimestamp time.Time
		}
	}
	all, _, err := kubeapi.List[namespace](ctx, p.api, "/api/v1/namespaces", probeLabel+"="+p.entry.ID)
	for _, n := range all {
		if n.Metadata.Name == p.namespace || time.Since(n.Metadata.CreationTimestamp) > probeLifetime {
			// The pods go at once, since they would stop a `kubectl drain` that follows.
			path := "/api/v1/namespaces/" + n.Metadata.Name
			err = errors.Join(err, p.api.Delete(ctx, path+"/pods?gracePeriodSeconds=0"), p.api.Delete(ctx, path))
		}
	}
	if err != nil {
		p.Display.Warn("the probe's namespace %s was not removed: %v", p.namespace, err)
	}
}

func (p *prober) podsReady(ctx context.Context) (found problem.List) {
	pods, _, err := kubeapi.List[kubeapi.Pod](ctx, p.api, p.path("pods"), "")
	if err != nil {
		return problem.List{{Component: "probe", Cause: err.Error()}}
	}
	p.addresses = map[string]string{}
	for _, pod := range pods {
		if p.addresses[pod.Spec.NodeName] = pod.Status.PodIP; pod.Problem() != "" {
			failure := podProblem(ctx, p.api, pod)
			failure.Component, failure.Next = "probe pod", "read the kubelet's log on the host with `journalctl -u kubelet`"
			found = append(found, failure)
		}
	}
	return found
}

// everyPairLimit is the size up to which each node calls every other. Beyond it, each calls that many.
const everyPairLimit = 8

func (p *prober) calls(ctx context.Context) problem.List {
	return survey(p.nodes, func(from *host) (found problem.List) {
		at := slices.Index(p.nodes, from)
		for step := 1; step < len(p.nodes) && step <= everyPairLimit; step++ {
			to := p.nodes[(at+step)%len(p.nodes)]
			seenAs, err := p.call(ctx, from, p.addresses[to.Name])
			if err == nil && seenAs != p.addresses[from.Name] {
				err = fmt.Errorf("it came from %s instead of %s", seenAs, p.addresses[from.Name])
			}
			if err != nil {
				found = append(found, from.fault("pod network", fmt.Errorf("a call from a pod here to one on %s failed: %w", to.Name, err),
					fmt.Sprintf("check that nothing between the two hosts blocks the overlay (for the built-in network UDP port %d, or %d with WireGuard)", nodeapi.PortVXLAN, nodeapi.PortWireGuard))...)
			}
		}
		if len(found) > 0 {
			return found
		}
		if _, err := p.call(ctx, from, p.service); err != nil {
			return from.fault("Service", fmt.Errorf("a call from a pod here to a Service failed: %w", err), "read `journalctl -u kube-proxy` on the host")
		}
		return nil
	})
}

func (p *prober) callsByName(ctx context.Context) problem.List {
	return survey(p.nodes, func(from *host) problem.List {
		if _, err := p.call(ctx, from, "probe."+p.namespace+".svc."+p.runningSpec().ClusterDNSDomain); err != nil {
			return from.fault("DNS", fmt.Errorf("a call from a pod here to a Service's name failed: %w", err), "read `kubectl -n kube-system logs -l k8s-app=kube-dns`")
		}
		return nil
	})
}

// call has the pod on a node call a target. It returns the address from which the target saw the call come.
func (p *prober) call(ctx context.Context, from *host, target string) (string, error) {
	var result nodeapi.ProbeResult
	path := p.path(fmt.Sprintf("pods/%s:%d/proxy/check?host=%s", from.Name, nodeapi.PortProbe, url.QueryEscape(target)))
	if err := p.api.Get(ctx, path, &result); err != nil {
		return "", fmt.Errorf("the API server cannot reach the calling pod: %w", err)
	}
	if result.Error != "" {
		return "", errors.New(result.Error)
	}
	return result.SeenAs, nil
}
