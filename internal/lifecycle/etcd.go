package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/slipway/slipway/internal/etcdapi"
	"github.com/slipway/slipway/internal/nodeapi"
	"github.com/slipway/slipway/internal/nodeconfig"
	"github.com/slipway/slipway/internal/problem"
)

func (h *host) etcd() *etcdapi.Client { return etcdapi.New(h.agent.Etcd()) }

const etcdAnswerLimit = 4 * time.Second

func etcdDeadline(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, etcdAnswerLimit, fmt.Errorf("it gave no answer in %s, as when it has no quorum", etcdAnswerLimit))
}

// etcdView is the cluster as one member that is part of a quorum sees it.
type etcdView struct {
	from      *host
	clusterID string
	members   []etcdapi.Member
	status    etcdapi.Status
}

func viewEtcd(ctx context.Context, h *host) (view etcdView, found problem.List) {
	ctx, cancel := etcdDeadline(ctx)
	defer cancel()
	var err error
	view.from = h
	if view.clusterID, view.members, err = h.etcd().Members(ctx); err == nil {
		view.status, err = h.etcd().Status(ctx)
	}
	switch {
	case errors.Is(err, nodeapi.ErrSessionLost):
		return view, h.fault(nodeconfig.UnitEtcd, err, "")
	case err != nil:
		return view, problem.List{unitProblem(h, nodeconfig.UnitEtcd, err.Error())}
	}
	return view, nil
}

// checkEtcd asks each member whether it is part of a quorum, and of the same one.
func checkEtcd(hosts []*host) check {
	return func(ctx context.Context) problem.List {
		clusters := make([]string, len(hosts))
		found := survey(hosts, func(h *host) problem.List {
			view, found := viewEtcd(ctx, h)
			clusters[slices.Index(hosts, h)] = view.clusterID
			if len(found) == 0 && len(view.status.Errors) > 0 {
				return problem.List{alarm(view)}
			}
			return found
		})
		if clusters = slices.DeleteFunc(clusters, func(id string) bool { return id == "" }); len(slices.Compact(clusters)) > 1 {
			return append(found, problem.Problem{
				Component: nodeconfig.UnitEtcd, Cause: "its members belong to different etcd clusters",
				Next: "restore all of them from one backup with `slipway restore cluster`",
			})
		}
		return found
	}
}

func alarm(view etcdView) problem.Problem {
	said := strings.Join(view.status.Errors, "; ")
	if !strings.Contains(said, etcdapi.NoSpace) {
		return unitProblem(view.from, nodeconfig.UnitEtcd, "it reports: "+said)
	}
	return problem.Problem{
		Host: view.from.Name, Component: nodeconfig.UnitEtcd,
		Cause: fmt.Sprintf("it passed its space quota (alarm %s), so the cluster takes only reads and deletes; this member's file has %d MiB, of which %d hold data",
			etcdapi.NoSpace, view.status.Size>>20, view.status.InUse>>20),
		Next: "delete the objects that fill it, if there are such, then run `slipway toolbox defragment --yes`",
	}
}

// liveEtcd returns the view of the first member, other than one, that has a quorum.
func (r *run) liveEtcd(ctx context.Context, except *host) (etcdView, problem.List) {
	hosts := r.where((*host).isEtcd, (*host).hasSession, func(h *host) bool { return h != except })
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	type answer struct {
		view  etcdView
		found problem.List
	}
	// The goroutines may outlive this call, after which the state changes.
	answers, own := make(chan answer, len(hosts)), r.entry.Status.EtcdID
	for _, h := range hosts {
		go func() {
			view, found := viewEtcd(ctx, h)
			if found == nil && own != "" && view.clusterID != own {
				found = h.fault(nodeconfig.UnitEtcd, errors.New("it runs on data that is not this cluster's, as from before a restore"), "")
			}
			answers <- answer{view, found}
		}()
	}
	var found problem.List
	for range hosts {
		a := <-answers
		if a.found == nil {
			return a.view, nil
		}
		found = append(found, a.found...)
	}
	if lost := cutOff(hosts); lost != nil {
		return etcdView{}, lost
	}
	next := "bring back the hosts that are down; if most members are gone for good, run "
	if len(r.where((*host).isEtcd, not((*host).hasSession))) == 0 {
		next = "every member's host is up: if they have just booted, run the same command again in a minute, and else read their logs; " +
			"only if most have lost their data, run "
	}
	return etcdView{}, append(found, problem.Problem{
		Component: nodeconfig.UnitEtcd, Cause: "no member is part of a quorum", Next: next + r.command("restore cluster --backup latest"),
	})
}

// withEtcd makes a check of work that needs a quorum. The work is repeated until it succeeds.
func (r *run) withEtcd(except *host, work func(context.Context, etcdView) error) check {
	return func(ctx context.Context) problem.List {
		view, found := r.liveEtcd(ctx, except)
		if found != nil {
			return found
		}
		ctx, cancel := context.WithTimeout(ctx, 3*etcdAnswerLimit)
		defer cancel()
		err := work(ctx, view)
		if found, ok := errors.AsType[problem.List](err); ok || err == nil {
			return found
		}
		return problem.List{unitProblem(view.from, nodeconfig.UnitEtcd, err.Error())}
	}
}

// memberOf finds a host's member by its whole name or its whole peer URL. With
// strict, a URL counts only for a member that has not yet told its name.
func memberOf(h *host, members []etcdapi.Member, strict bool) (*etcdapi.Member, error) {
	var found []etcdapi.Member
	for _, member := range members {
		named := member.Name != "" && (member.Name == h.Name || member.Name == h.formerName)
		if named || slices.Contains(member.PeerURLs, nodeconfig.EtcdPeerURL(h.machine)) && (!strict || member.Name == "") {
			found = append(found, member)
		}
	}
	switch len(found) {
	case 0:
		return nil, nil
	case 1:
		return &found[0], nil
	}
	return nil, h.fault(nodeconfig.UnitEtcd, fmt.Errorf("two members match it: %s at %v and %s at %v", found[0].Name, found[0].PeerURLs, found[1].Name, found[1].PeerURLs),
		"remove the wrong one with /opt/slipway/bin/etcdctl on a healthy member")
}

// etcdCanSpare checks that the other members keep a quorum while a host's is down, or after it
// has left. In a cluster of one or two, any restart stops etcd, and the others need only be healthy.
func (r *run) etcdCanSpare(h *host, leaving bool) check {
	return r.withEtcd(nil, func(ctx context.Context, view etcdView) error {
		own, err := memberOf(h, view.members, leaving)
		if err != nil || own == nil || own.IsLearner {
			return err
		}
		voters := len(slices.DeleteFunc(slices.Clone(view.members), func(m etcdapi.Member) bool { return m.IsLearner }))
		needed := min(voters/2+1, voters-1)
		if leaving {
			needed = (voters-1)/2 + 1
		}
		others := r.where((*host).isEtcd, (*host).hasSession, func(other *host) bool { return other != h })
		found := survey(others, func(other *host) problem.List {
			_, found := viewEtcd(ctx, other)
			return found
		})
		if healthy := len(others) - len(found); healthy < needed {
			return append(found, h.fault(nodeconfig.UnitEtcd,
				fmt.Errorf("without it etcd would lose its quorum: %d of the other %d members are healthy, and %d are needed", healthy, voters-1, needed),
				"first bring back the members that are down, or remove those with `slipway delete instance`")...)
		}
		return nil
	})
}

// leaderLast orders hosts so that etcd changes its leader once.
func (r *run) leaderLast(ctx context.Context, hosts []*host) []*host {
	if len(hosts) < 2 {
		return hosts
	}
	view, _ := r.liveEtcd(ctx, nil) // without a quorum, any order is as good
	leads := func(h *host) bool {
		return slices.ContainsFunc(view.members, func(m etcdapi.Member) bool { return m.Name == h.Name && m.ID == view.status.Leader })
	}
	return slices.Concat(filter(hosts, not(leads)), filter(hosts, leads))
}

// Defragment frees the space in etcd's files, a member at a time, and lifts a quota alarm.
func (o Operator) Defragment(ctx context.Context, name string, execute bool) (steps []string, err error) {
	ctx, r, err := o.openRunning(ctx, name, operationIf(execute, "toolbox defragment"), (*host).isCore)
	if err != nil {
		return nil, err
	}
	defer r.close()
	if r.onFleet() {
		return r.defragmentFleet(ctx, execute)
	}
	members := r.leaderLast(ctx, r.where((*host).isEtcd, (*host).wasStarted))
	var view etcdView
	for _, h := range members {
		if !h.hasSession() {
			return nil, failed(ctx, "defragmenting needs every member", problem.List{*h.down})
		}
		var found problem.List
		if view, found = viewEtcd(ctx, h); found != nil {
			return nil, failed(ctx, "defragmenting needs every member", found)
		}
		steps = append(steps, fmt.Sprintf("%s: %d MiB, of which %d hold data", h.Name, view.status.Size>>20, view.status.InUse>>20))
	}
	if !execute {
		return steps, nil
	}
	const limit = 30 * time.Minute
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("gave up after %s", limit))
	defer cancel()
	if err := view.from.etcd().Compact(ctx, view.status.Header.Revision); err != nil {
		return nil, fmt.Errorf("compacting etcd: %w", err)
	}
	for i, h := range members {
		if err := r.await(ctx, "etcd to be able to spare "+h.Name, spareLimit, nil, r.etcdCanSpare(h, false)); err != nil {
			return nil, err
		}
		r.Display.Step("Defragmenting etcd on %s", h.Name)
		// A follower finishes the compaction a moment after the member that was asked.
		if err := errors.Join(h.etcd().Compact(ctx, view.status.Header.Revision), h.etcd().Defragment(ctx)); err != nil {
			return nil, failed(ctx, "defragmenting", problem.List{unitProblem(h, nodeconfig.UnitEtcd, err.Error())})
		}
		if after, err := h.etcd().Status(ctx); err == nil {
			steps[i] += fmt.Sprintf("; now %d MiB", after.Size>>20)
		}
	}
	return steps, view.from.etcd().DisarmNoSpace(ctx)
}
