package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/slipway/slipway/internal/kubeapi"
	"github.com/slipway/slipway/internal/nodeapi"
	"github.com/slipway/slipway/internal/nodeconfig"
	"github.com/slipway/slipway/internal/preflight"
	"github.com/slipway/slipway/internal/problem"
	"github.com/slipway/slipway/internal/spec"
	"github.com/slipway/slipway/internal/wait"
)

// ValidateOptions say how long and how deeply Validate looks.
type ValidateOptions struct {
	Name string
	// Wait is how long the cluster may take to become healthy.
	Wait time.Duration
	// Count is how many checks in a row must pass, Interval apart.
	Count    int
	Interval time.Duration
	// Probe also runs a pod on every node, to test the pod network, a Service and DNS.
	Probe bool
}

// Validation is the condition of a cluster.
type Validation struct {
	Cluster string       `json:"cluster"`
	Healthy bool         `json:"healthy"`
	Hosts   []HostStatus `json:"hosts"`
	// Passed names the checks that found nothing wrong.
	Passed   []string     `json:"passed"`
	Failures problem.List `json:"failures"`
	Warnings problem.List `json:"warnings"`
	Notes    []string     `json:"notes,omitempty"`
}

// HostStatus is the condition of one member.
type HostStatus struct {
	Name    string      `json:"name"`
	Address string      `json:"address"`
	Roles   []spec.Role `json:"roles"`
	// Version is its kubelet's, if the API says so.
	Version  string `json:"version,omitempty"`
	Healthy  bool   `json:"healthy"`
	Cordoned bool   `json:"cordoned,omitempty"`
}

// Validate checks that a cluster works. An unhealthy cluster is a result, not an error.
func (o Operator) Validate(ctx context.Context, options ValidateOptions) (*Validation, error) {
	ctx, r, err := o.openRunning(ctx, options.Name, "", everyHost, (*run).lookAtCloud)
	if err != nil {
		return nil, err
	}
	defer r.close()
	began := time.Now()
	for passes := 0; ; {
		result, expired := r.validate(ctx, options.Probe)
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		pause := options.Interval
		if passes++; !result.Healthy {
			if passes, pause = 0, min(pause, time.Second); r.onFleet() {
				pause = fleetPause
			}
			limit := options.Wait
			if !slices.ContainsFunc(result.Failures, func(p problem.Problem) bool { return !p.Young }) {
				limit = max(limit, podGrace)
			}
			// No amount of waiting mends an expired certificate.
			if expired || time.Since(began) > limit {
				r.explain(ctx, result.Failures)
				return result, nil
			}
			r.Display.Waiting("a healthy cluster", errors.New(result.Failures[0].Summary()))
		} else if passes >= options.Count {
			return result, nil
		}
		if !wait.Sleep(ctx, pause) {
			return nil, context.Cause(ctx)
		}
		r.lookAtCloud(ctx)
		r.reconnect(ctx, r.where((*host).wasStarted, func(h *host) bool {
			return h.down != nil || slices.ContainsFunc(result.Failures, func(p problem.Problem) bool {
				return p.Host == h.Name && (p.Component == "SSH" || p.Component == "clock")
			})
		}))
	}
}

func (r *run) reconnect(ctx context.Context, hosts []*host) {
	each(hosts, func(h *host) {
		if r.logIn(ctx, h); h.isUp() {
			r.attach(ctx, h)
		}
	})
}

func (r *run) validate(ctx context.Context, probe bool) (v *Validation, expired bool) {
	if r.onFleet() {
		return r.validateFleet(ctx, probe), false
	}
	v = &Validation{Cluster: r.name, Passed: []string{}}
	var found problem.List
	note := func(asked []*host, problems problem.List, passed string, args ...any) {
		if faults, _ := problems.Split(); len(faults) == 0 && len(asked) > 0 {
			v.Passed = append(v.Passed, fmt.Sprintf(passed, args...))
		}
		for _, p := range problems {
			// A service that is down also fails the checks that rest on it.
			if !slices.ContainsFunc(found, func(q problem.Problem) bool { return p.Host != "" && q.Host == p.Host && q.Component == p.Component }) {
				found = append(found, p)
			}
		}
	}
	members := r.where((*host).wasStarted)
	up := filter(members, (*host).hasSession)
	for _, h := range filter(members, not((*host).hasSession)) {
		found = append(found, *h.down)
	}
	found = append(found, r.serverProblems()...)
	etcd, servers := filter(members, (*host).isEtcd), filter(members, (*host).isControlPlane)
	certificates, expired := r.certificateProblems(r.listCertificates(ctx))
	note(up, certificates, "certificates: valid")
	found = slices.Concat(found, r.systemProblems(up), r.backupProblems(ctx))
	if restoring := r.entry.Status.Restoring; restoring != "" {
		found = append(found, problem.Problem{Component: "restore", Cause: "it has begun and not ended", Next: "run " + r.command("restore cluster --backup "+restoring)})
	}
	services := checkUnits(up)(ctx)
	note(filter(up, (*host).isEtcd), checkEtcd(filter(up, (*host).isEtcd))(ctx), "etcd: %d of %s in one quorum", len(filter(up, (*host).isEtcd)), count(len(etcd), "member"))
	note(filter(up, (*host).isControlPlane), slices.DeleteFunc(slices.Clone(services), func(p problem.Problem) bool { return p.Component != nodeconfig.UnitAPIServer }),
		"API: %d of %s ready", len(filter(up, (*host).isControlPlane)), count(len(servers), "server"))
	note(up, services, "services: healthy on %d of %s", len(up), count(len(members), "host"))

	var nodes map[string]kubeapi.Node
	unanswered := r.withAPI(func(ctx context.Context, api *kubeapi.Client) (_ problem.List, err error) {
		if nodes, err = listNodes(ctx, api); err != nil {
			return nil, err
		}
		note(members, survey(filter(members, (*host).isNode), func(h *host) problem.List {
			if !h.hasSession() && len(nodeProblems(h, nodes)) > 0 {
				return problem.List{*h.down}
			}
			return nodeProblems(h, nodes)
		}), "nodes: %d Ready", len(filter(members, (*host).isNode)))
		pods, err := r.systemPodProblems(ctx, api)
		if err != nil {
			return nil, err
		}
		note(members, pods, "system pods: ready")
		if faults, _ := found.Split(); probe && len(faults) == 0 {
			note(members, r.probe(ctx, api, filter(members, (*host).isNode)), "probe: pod to pod across nodes, a Service and DNS")
		}
		return r.unenforcedPolicies(ctx, api)
	})(ctx)

	for _, h := range members {
		v.Hosts = append(v.Hosts, HostStatus{
			Name: h.Name, Address: h.machine.Address.String(), Roles: h.machine.Roles,
			Version: nodes[h.Name].Status.NodeInfo.KubeletVersion, Cordoned: nodes[h.Name].Spec.Unschedulable,
		})
	}
	v.conclude(append(found, unanswered...), r.runningSpec())
	return v, expired
}

// conclude judges the cluster and its hosts by all that was found.
func (v *Validation) conclude(found problem.List, cluster spec.ClusterSpec) {
	v.Failures, v.Warnings = found.Split()
	v.Failures, v.Warnings = append(problem.List{}, v.Failures...), append(problem.List{}, v.Warnings...)
	v.Healthy = len(v.Failures) == 0
	for i, h := range v.Hosts {
		v.Hosts[i].Healthy = !slices.ContainsFunc(v.Failures, func(p problem.Problem) bool { return p.Host == h.Name })
	}
	if cluster.Networking.Builtin != nil {
		v.Notes = append(v.Notes, noPolicyNote)
	}
	// The likeliest cause of all the rest comes first.
	slices.SortStableFunc(v.Failures, func(p, q problem.Problem) int { return cmp.Compare(causeRank(p), causeRank(q)) })
}

func causeRank(p problem.Problem) int {
	if strings.HasPrefix(p.Component, "certificate") || p.Component == "server" || p.Component == "clock" || p.Component == "disk" {
		return 0
	}
	if p.Component == componentBalancedAPI {
		return 2
	}
	return 1
}

// systemProblems looks at the hosts' clocks, disks and memory, as they were when the run began.
func (r *run) systemProblems(hosts []*host) problem.List {
	var subjects []preflight.Host
	for _, h := range hosts {
		subjects = append(subjects, preflight.Host{Machine: h.machine, Facts: h.facts, Running: true})
	}
	found := preflight.Check(preflight.Cluster{ID: r.entry.ID, Name: r.name, Spec: r.runningSpec()}, subjects)
	return slices.DeleteFunc(found, func(p problem.Problem) bool {
		return !slices.Contains([]string{"clock", "disk", "memory", "address"}, p.Component)
	})
}

// runningSpec is the spec that the machines were last given.
func (r *run) runningSpec() spec.ClusterSpec { return r.entry.Status.Begun.Cluster.Spec }

// systemPodProblems reports the add-ons, and the pods that are marked as critical to the cluster.
func (r *run) systemPodProblems(ctx context.Context, api *kubeapi.Client) (problem.List, error) {
	found, err := r.addonsApplied(ctx, api)
	if faults, _ := found.Split(); err != nil || len(faults) > 0 {
		return found, err
	}
	pods, _, err := kubeapi.List[kubeapi.Pod](ctx, api, systemPods, "")
	if err != nil {
		return nil, err
	}
	warned := map[string]bool{}
	for _, pod := range pods {
		critical := pod.Spec.PriorityClassName == "system-cluster-critical" || pod.Spec.PriorityClassName == "system-node-critical"
		ended := pod.Metadata.DeletionTimestamp != "" || pod.Status.Phase == "Succeeded" || pod.Status.Phase == "Failed"
		if critical && !ended && pod.Problem() != "" {
			// An add-on that nodes do without gets one warning, however many pods it has.
			if optional := pod.Metadata.Labels[nodeapi.OptionalLabel]; !warned[optional] {
				p := podProblem(ctx, api, pod)
				p.Warning, warned[optional] = optional != "", optional != ""
				found = append(found, p)
			}
		}
	}
	if faults, _ := found.Split(); len(faults) > 0 {
		return found, nil
	}
	dns, err := dnsServes(ctx, api)
	return append(found, dns...), err
}

func (r *run) unenforcedPolicies(ctx context.Context, api *kubeapi.Client) (problem.List, error) {
	if r.runningSpec().Networking.Builtin == nil {
		return nil, nil
	}
	policies, _, err := kubeapi.List[struct{}](ctx, api, "/apis/networking.k8s.io/v1/networkpolicies", "")
	if err != nil || len(policies) == 0 {
		return nil, err
	}
	return problem.List{{
		Component: "pod network", Warning: true,
		Cause: fmt.Sprintf("the cluster has %s, which the built-in network does not enforce", count(len(policies), "NetworkPolicy object")),
		Next:  "do not rely on them, or move to a cluster with a network that enforces them",
	}}, nil
}
