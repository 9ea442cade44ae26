package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/slipway/slipway/internal/backup"
	"github.com/slipway/slipway/internal/kubeapi"
	"github.com/slipway/slipway/internal/nodeapi"
	"github.com/slipway/slipway/internal/nodeconfig"
	"github.com/slipway/slipway/internal/problem"
	"github.com/slipway/slipway/internal/spec"
	"github.com/slipway/slipway/internal/state"
)

func (h *host) isLeaving() bool { return h.leaving }

// isShedding reports whether a host still has roles that the spec has taken from it.
func (h *host) isShedding() bool { return h.chosen && len(h.machine.Roles) > len(h.Roles) }

// DeleteInstances takes hosts out of a running cluster, dead or alive, and makes no other change
// than to tell the rest. On a cloud it replaces their servers.
func (o Operator) DeleteInstances(ctx context.Context, nodes []string, options ApplyOptions) (*Preview, error) {
	if len(nodes) == 0 {
		return nil, errors.New("no node is named; give one that `slipway get instances` lists")
	}
	options.Hold = true
	return o.apply(ctx, "delete instance", &application{ApplyOptions: options, remove: slices.Clone(nodes)})
}

// chooseForRemoval takes the spec that the hosts run, without the hosts that are to go.
func (a *application) chooseForRemoval() error {
	for n, node := range a.remove {
		i := slices.IndexFunc(a.entry.Status.Members, func(m state.Member) bool {
			return strings.EqualFold(m.Machine.Name, node) || m.Machine.Address.String() == node
		})
		if i < 0 && a.wasRemoved(node) {
			continue
		} else if i < 0 {
			return fmt.Errorf("cluster %s has no node called %q; `slipway get instances --name %[1]s` lists them", a.name, node)
		}
		a.remove[n] = a.entry.Status.Members[i].Machine.Name
	}
	a.config = withoutHosts(a.config, a.remove)
	return nil
}

func (r *run) wasRemoved(word string) bool {
	return slices.Contains(r.entry.Status.Removed, strings.ToLower(word))
}

// endRemoval notes that the other hosts have been told.
func (a *application) endRemoval(ctx context.Context) error {
	if !slices.ContainsFunc(a.remove, a.wasRemoved) {
		return nil
	}
	if a.entry.Status.Removed = nil; a.onCloud {
		return a.store()
	}
	return a.record(ctx)
}

func withoutHosts(config spec.Config, names []string) spec.Config {
	config.Groups = slices.Clone(config.Groups)
	for i := range config.Groups {
		group := &config.Groups[i].Spec
		before := len(group.Hosts)
		group.Hosts = slices.DeleteFunc(slices.Clone(group.Hosts), func(h spec.Host) bool { return slices.Contains(names, strings.ToLower(h.Name)) })
		if len(group.Hosts) < before {
			group.MinSize, group.MaxSize = new(len(group.Hosts)), new(len(group.Hosts))
		}
	}
	// A group of hosts cannot be empty.
	config.Groups = slices.DeleteFunc(config.Groups, func(g spec.InstanceGroup) bool { return g.Spec.Hosts != nil && len(g.Spec.Hosts) == 0 })
	return config
}

// isItself reports whether the machine at a member's address is still that member.
func (r *run) isItself(h *host) bool {
	return h.isUp() && h.facts.Identity.ClusterID == r.entry.ID && h.facts.Identity.Name == h.Name
}

// dropDeadMembers takes leaving hosts that are dead out of etcd. The rest of their
// removal waits, since it needs an API server, which may have died with them.
func (a *application) dropDeadMembers(ctx context.Context) error {
	dead := a.where((*host).isLeaving, (*host).isEtcd, (*host).wasStarted, not((*host).hasSession))
	if err := a.beforeLosing(ctx, dead); err != nil {
		return err
	}
	for _, h := range dead {
		if err := a.retireRoles(ctx, h, []spec.Role{spec.RoleEtcd}); err != nil {
			return err
		}
		h.leftEtcd = true
	}
	return nil
}

func (a *application) beforeLosing(ctx context.Context, members []*host) error {
	if len(members) == 0 {
		return nil
	}
	if err := a.awaitLoss(ctx, members[0]); err != nil {
		return err
	}
	_, err := a.backUp(ctx, backup.BeforeRemoval)
	return err
}

func (a *application) removeHosts(ctx context.Context, hosts []*host) error {
	if err := a.beforeLosing(ctx, filter(hosts, (*host).isEtcd, (*host).wasStarted, func(h *host) bool { return !h.leftEtcd })); err != nil {
		return err
	}
	for _, h := range hosts {
		if err := a.removeHost(ctx, h); err != nil {
			return err
		}
	}
	return nil
}

// removeHost can be repeated from any point: the member leaves the state last.
func (a *application) removeHost(ctx context.Context, h *host) error {
	if h.wasStarted() {
		alive, err := a.alive(ctx, []*host{h})
		if err == nil {
			err = a.drain(ctx, alive)
		}
		if err != nil {
			return err
		}
		if err := a.retireRoles(ctx, h, h.machine.Roles); err != nil {
			return err
		}
	}
	a.Display.Step("Removing %s", h.Name)
	if a.isServer(h) {
		if err := a.retireMember(ctx, h); err != nil {
			return err
		}
	} else if h.hasSession() {
		kept, found := a.reset(ctx, h)
		if found != nil {
			return failed(ctx, "resetting "+h.Name, found)
		}
		for _, item := range kept {
			a.preview.Notes = append(a.preview.Notes, "Kept "+item+".")
		}
		h.closeSession()
	}
	if a.local != nil {
		if err := a.local.Remove(ctx, h.Name); err != nil {
			return err
		}
	}
	if h.wasStarted() && h.isNode() && !a.Roll.CloudOnly {
		if err := a.deleteNode(ctx, h.nodeName()); err != nil {
			return err
		}
	}
	if status := &a.entry.Status; a.remove != nil || a.restore != nil && slices.Contains(a.restore.without, h.Name) {
		status.Removed = slices.Compact(slices.Sorted(slices.Values(append(status.Removed, h.Name, h.machine.Address.String()))))
	}
	if a.forget(h); h.Existing {
		a.cloud.stale = true
	}
	return a.record(ctx)
}

// alive returns the hosts that are worth draining. The pods of a node whose kubelet is gone cannot end, and go with their Node.
func (a *application) alive(ctx context.Context, hosts []*host) (alive []*host, err error) {
	if hosts = filter(hosts, (*host).isNode); len(hosts) == 0 || a.Roll.CloudOnly {
		return nil, nil
	}
	err = a.await(ctx, "the API to say whether "+names(hosts)+" runs", time.Minute, nil, a.withAPI(func(ctx context.Context, api *kubeapi.Client) (problem.List, error) {
		alive = nil
		for _, h := range hosts {
			var node kubeapi.Node
			path := kubeapi.Nodes + "/" + h.nodeName()
			if err := api.Get(ctx, path, &node); err != nil && !kubeapi.IsNotFound(err) {
				return nil, err
			}
			runs := node.Status.Conditions.Find("Ready").Status == "True"
			if runs && !h.hasSession() {
				// SSH may be all that is broken; or the host has just died, and its Node is Ready a while longer.
				ctx, cancel := context.WithTimeout(ctx, etcdAnswerLimit)
				runs = api.Get(ctx, path+"/proxy/healthz", nil) == nil
				cancel()
			}
			if runs {
				alive = append(alive, h)
			}
		}
		return nil, nil
	}))
	return alive, err
}

// forget takes a host out of the run and the entry.
func (r *run) forget(h *host) {
	r.hosts = slices.DeleteFunc(r.hosts, func(other *host) bool { return other == h })
	r.entry.Status.Members = slices.DeleteFunc(slices.Clone(r.entry.Status.Members), func(m state.Member) bool { return m.Machine.Name == h.Name })
	r.entry.Config = withoutHosts(r.entry.Config, []string{h.Name})
	r.entry.Status.Begun = new(withoutHosts(*r.entry.Status.Begun, []string{h.Name}))
	if r.issuer != nil {
		delete(r.issuer.Members, h.Name)
	}
	if !r.isServer(h) {
		r.unpin(h.Address, h.member.Reached)
	}
}

// unpin drops the SSH key of a former member, unless another host has its address.
func (r *run) unpin(address, reached string) {
	if !slices.ContainsFunc(r.hosts, func(other *host) bool { return other.Address == address }) {
		r.forgotten = append(r.forgotten, address, reached)
	}
}

// pins returns the SSH keys to store. Local machines get new ones whenever they are made,
// and are reached through no network.
func (r *run) pins() map[string]string {
	if r.local != nil {
		return nil
	}
	pins := r.hostKeys.Pinned()
	// Two names may lead to one machine.
	unused := slices.DeleteFunc(slices.Clone(r.forgotten), func(address string) bool {
		return slices.ContainsFunc(r.entry.Status.Members, func(m state.Member) bool { return m.Host.Address == address || m.Reached == address })
	})
	maps.DeleteFunc(pins, func(endpoint, _ string) bool {
		address, _, err := net.SplitHostPort(endpoint)
		return err == nil && slices.Contains(unused, address)
	})
	return pins
}

// retireRoles stops a host's API server gently, and takes its member out of etcd.
func (a *application) retireRoles(ctx context.Context, h *host, roles []spec.Role) error {
	if slices.Contains(roles, spec.RoleEtcd) {
		if err := a.awaitLoss(ctx, h); err != nil {
			return err
		}
	}
	if slices.Contains(roles, spec.RoleControlPlane) && h.hasSession() {
		if err := a.awaitSpare(ctx, h, []string{nodeconfig.UnitAPIServer}); err != nil {
			return err
		}
		if err := h.agent.Stop(ctx, controlPlaneUnits...); err != nil {
			return failed(ctx, "stopping the control plane", h.fault(nodeconfig.UnitAPIServer, err, ""))
		}
	}
	if !slices.Contains(roles, spec.RoleEtcd) {
		return nil
	}
	a.Display.Step("Removing %s from etcd", h.Name)
	return a.leaveEtcd(ctx, h, true)
}

// shedRoles takes from each host the roles that the spec no longer gives it.
func (a *application) shedRoles(ctx context.Context) error {
	for _, h := range a.where((*host).isShedding) {
		lost := slices.DeleteFunc(slices.Clone(h.machine.Roles), h.Has)
		if slices.Contains(lost, spec.RoleEtcd) {
			if _, err := a.backUp(ctx, backup.BeforeRemoval); err != nil {
				return err
			}
		}
		if err := a.retireRoles(ctx, h, lost); err != nil {
			return err
		}
		if slices.Contains(lost, spec.RoleEtcd) {
			if err := h.agent.SwapEtcdData(ctx, nodeapi.Swap{}); err != nil {
				return failed(ctx, "stopping etcd", h.fault(nodeconfig.UnitEtcd, err, ""))
			}
		}
		h.machine.Roles = slices.Sorted(slices.Values(h.Roles))
	}
	return nil
}
