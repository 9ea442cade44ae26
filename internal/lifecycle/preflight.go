package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/slipway/slipway/internal/machine"
	"github.com/slipway/slipway/internal/preflight"
	"github.com/slipway/slipway/internal/problem"
	"github.com/slipway/slipway/internal/spec"
)

// describe works out the machine of each chosen host. The others stay as the state has them.
func (r *run) describe(keepRoles bool) {
	for _, h := range r.where((*host).isChosen, (*host).isUp) {
		var known *machine.Machine
		if h.member != nil && h.facts.Identity.ClusterID == r.entry.ID {
			known = &h.member.Machine
		}
		h.machine = preflight.Describe(h.Host, h.facts, known)
		h.machine.Server = r.serverOf(h)
		if !h.isRunning() || r.entry.Status.FirstQuorum.IsZero() || !keepRoles {
			continue
		}
		// These are given up in a step of their own, when others have taken over.
		for _, role := range []spec.Role{spec.RoleControlPlane, spec.RoleEtcd} {
			if h.member.Machine.Has(role) && !h.Has(role) {
				h.machine.Roles = slices.Sorted(slices.Values(append(h.machine.Roles, role)))
			}
		}
	}
}

// checkHosts looks at all hosts before anything changes, and reports every finding at once.
func (r *run) checkHosts(ctx context.Context, cluster spec.ClusterSpec, advise func(*host) string) error {
	var found problem.List
	for _, h := range r.hosts {
		switch {
		case h.down != nil:
			found = append(found, unreachable(h, advise))
		case h.isUp() && h.facts.LockHolder != "":
			locked := h.fault("lock", errors.New("it is locked by "+h.facts.LockHolder), afterLockHolder)
			if r.lock != nil {
				// Whatever else the hosts show is that command's work in progress.
				return failed(ctx, "cluster "+r.name+" is being changed by another command", locked)
			}
			locked[0].Warning = true
			found = append(found, locked...)
		}
	}

	// Members that are not chosen take part as peers only.
	hosts := r.where((*host).isUp, func(h *host) bool { return h.chosen || h.listed && h.isRunning() })
	subjects := make([]preflight.Host, len(hosts))
	for i, h := range hosts {
		subjects[i] = preflight.Host{Machine: h.machine, Facts: h.facts, Runner: h.conn, Running: h.isRunning()}
		if h.member != nil && (h.facts.Identity.Name == h.formerName || h.facts.Identity.Name == h.member.Machine.Name) {
			renamed := *h.facts
			renamed.Identity.Name = h.Name
			subjects[i].Facts = &renamed
		}
	}
	found = append(found, preflight.Check(preflight.Cluster{ID: r.entry.ID, Name: r.name, Spec: cluster}, subjects)...)
	found = append(found, survey(hosts, func(h *host) problem.List {
		sources, problems := preflight.Reach(ctx, subjects, slices.Index(hosts, h))
		if h.chosen {
			h.machine.SourceAddresses = sources
		}
		return problems
	})...)

	found = append(found, survey(r.where((*host).isChosen, (*host).isUp, (*host).wasStarted, not((*host).isRunning)), func(h *host) problem.List {
		return r.checkReplaced(ctx, h)
	})...)

	faults, warnings := found.Split()
	for _, warning := range warnings {
		r.warn(warning)
	}
	return failed(ctx, fmt.Sprintf("preflight found %s, and %s", count(len(faults), "problem"), r.untouched()), faults)
}

// untouched says what a refusal of the hosts has spared. A cloud is built before they are checked.
func (r *run) untouched() string {
	if r.onCloud {
		return "no host was changed"
	}
	return "nothing was changed"
}

// checkReplaced finds a member that has a new, blank machine while its old one still runs.
func (r *run) checkReplaced(ctx context.Context, h *host) problem.List {
	if r.isServer(h) || h.member.Host.Address == h.Address && h.member.Host.SSH.Port == h.SSH.Port {
		return nil
	}
	old := &host{Host: h.member.SpecHost()}
	if r.logIn(ctx, old); !r.isItself(old) {
		return nil
	}
	return h.fault("name", fmt.Errorf("the member of that name still runs at %s", old.Address),
		"correct the address; or, to replace that machine, first run "+r.command("delete instance "+h.Name))
}

// unreachable stops the run only for a host that it was asked to change.
func unreachable(h *host, advise func(*host) string) problem.Problem {
	p := *h.down
	switch {
	case !h.chosen:
		p.Warning = true
	case h.wasStarted() && p.Component == "SSH":
		p.Next = advise(h)
	case p.Component == "SSH":
		p.Next = "check the host's address and that it is up, and that `ssh` logs in to it from here"
	}
	return p
}

func (r *run) warn(p problem.Problem) {
	text := p.Summary()
	if p.Next != "" {
		text += "; " + p.Next
	}
	r.Display.Warn("%s", text)
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
