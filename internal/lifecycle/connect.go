package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/slipway/slipway/internal/nodeapi"
	"github.com/slipway/slipway/internal/pki"
	"github.com/slipway/slipway/internal/preflight"
	"github.com/slipway/slipway/internal/problem"
	"github.com/slipway/slipway/internal/remote"
	"github.com/slipway/slipway/internal/spec"
	"github.com/slipway/slipway/internal/state"
	"github.com/slipway/slipway/internal/wait"
)

// loginPatience gives a host that is booting the time to start sshd.
const loginPatience = 20 * time.Second

// briefPatience is for a host that the run can do without.
const briefPatience = 10 * time.Second

func (r *run) startDialer(patience time.Duration) {
	options := remote.Options{
		Prompt: r.Prompt, Patience: patience,
		Retrying: func(host string, err error) { r.Display.Waiting("SSH on "+host, err) },
	}
	var pinned map[string]string
	if r.entry != nil && r.local == nil {
		pinned = r.entry.Status.HostKeys
	}
	if r.local != nil {
		options.Dial, options.Key = r.local.Dial, r.entry.Keys.SSH
	}
	if r.onCloud {
		options.Key = r.entry.Keys.SSH
	}
	r.hostKeys = remote.NewHostKeys(pinned, r.AcceptHostKeys)
	options.HostKeys = r.hostKeys
	r.dialer = remote.NewDialer(options)
}

// enlist makes the run's hosts: those that the spec lists, and the members that it does not.
func (r *run) enlist(listed []spec.Host) {
	byName := map[string]*host{}
	for _, h := range r.hosts {
		if h.member = nil; h.listed {
			byName[h.Name] = h
		}
	}
	for _, entry := range listed {
		if byName[entry.Name] == nil {
			byName[entry.Name] = &host{Host: entry, listed: true}
			byName[entry.Name].machine.Name, byName[entry.Name].machine.Roles = entry.Name, entry.Roles
		}
	}
	if r.entry != nil {
		for _, member := range r.entry.Status.Members {
			name := member.Machine.Name
			if byName[name] == nil {
				byName[name] = cmp.Or(r.host(name), &host{Host: member.SpecHost()})
				byName[name].Group = member.Group
			}
			byName[name].member, byName[name].machine = &member, member.Machine
			byName[name].formerName = member.FormerName
		}
	}
	r.hosts = nil
	for _, h := range byName {
		r.hosts = append(r.hosts, h)
	}
	slices.SortFunc(r.hosts, func(a, b *host) int { return cmp.Compare(a.Name, b.Name) })
}

// contact logs in to those of the hosts that were not tried yet, and reads their facts.
func (r *run) contact(ctx context.Context, hosts []*host) error {
	each(hosts, func(h *host) {
		if h.facts == nil && h.down == nil {
			r.logIn(ctx, h)
		}
	})
	if ctx.Err() != nil {
		var seen problem.List
		for _, h := range hosts {
			if h.down != nil {
				seen = append(seen, *h.down)
			}
		}
		return &Failure{What: "connecting to the hosts", Ended: context.Cause(ctx), Problems: seen}
	}
	return nil
}

func (r *run) logIn(ctx context.Context, h *host) {
	h.closeSession()
	if h.conn != nil {
		h.conn.Close()
	}
	var err error
	component := "SSH"
	h.facts, h.down = nil, nil
	if r.isServer(h) {
		if h.down = r.blocked(h); h.down != nil {
			return
		}
	}
	loginCtx, cancel := ctx, func() {}
	if !r.patient(h) {
		loginCtx, cancel = context.WithTimeoutCause(ctx, briefPatience, fmt.Errorf("gave up after %s", briefPatience))
	}
	defer cancel()
	if h.conn, err = r.connect(loginCtx, h); err == nil {
		component = "system"
		h.facts, err = r.gather(ctx, h)
	}
	if errors.Is(err, remote.ErrNoRoot) {
		component = "sudo"
	}
	if err != nil {
		cause := strings.TrimLeft(strings.TrimPrefix(err.Error(), "host "+h.Name), ": ")
		h.down = &problem.Problem{Host: h.Name, Component: component, Cause: cause}
	} else if h.claimed.ClusterID == "" {
		h.claimed = h.facts.Identity
	}
}

func (r *run) gather(ctx context.Context, h *host) (*preflight.Facts, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		for wait.Sleep(ctx, 4*time.Second) {
			r.Display.Waiting("the facts of "+h.Name, errors.New("it is slow, or waits for the session of an earlier command to end"))
		}
	}()
	return preflight.Gather(ctx, h.conn)
}

func (r *run) connect(ctx context.Context, h *host) (*remote.Conn, error) {
	if r.isServer(h) {
		return r.dialer.ConnectServer(ctx, r.routeTo(h.Name))
	}
	login := h.Host
	if i := slices.IndexFunc(r.Logins, func(given spec.Host) bool { return given.Name == h.Name }); i >= 0 {
		login.SSH = r.Logins[i].SSH
	}
	if r.local == nil {
		login.SSH = r.Login.Or(login.SSH)
	}
	if h.Existing {
		return r.connectExisting(ctx, h, login)
	}
	return r.dialer.Connect(ctx, login)
}

// observe contacts the wanted hosts, and takes the state from them if theirs is newer.
// Since that may bring other members, it then looks again. On a cloud only the store has the state.
func (r *run) observe(ctx context.Context, listed []spec.Host, wanted func(*host) bool) error {
	var known []state.Member
	if r.entry != nil {
		known = r.entry.Status.Members
	}
	for {
		r.enlist(listed)
		for _, member := range known {
			if r.host(member.Machine.Name) == nil {
				r.unpin(member.Host.Address, member.Reached)
			}
		}
		if err := r.contact(ctx, r.where(wanted)); err != nil || r.onCloud {
			return err
		}
		newest := r.newestCopy()
		if newest == nil {
			return r.refuseUntrustedCopy()
		}
		if err := r.adopt(ctx, newest); err != nil {
			return err
		}
	}
}

// newestCopy returns a host whose copy of the state is newer than the run's, or nil.
func (r *run) newestCopy() (newest *host) {
	var generation int64
	if r.entry != nil {
		generation = r.entry.Status.CopyGeneration
	}
	for _, h := range r.where((*host).isUp) {
		identity := h.facts.Identity
		ours := identity.ClusterName == r.name && (r.entry == nil || identity.ClusterID == r.entry.ID)
		// Root on a worker could write any copy.
		if ours && (h.isControlPlane() || h.Has(spec.RoleControlPlane)) && identity.StateGeneration > generation {
			newest, generation = h, identity.StateGeneration
		}
	}
	return newest
}

// refuseUntrustedCopy stops a run whose state and file are both too old to know today's control plane.
func (r *run) refuseUntrustedCopy() error {
	for _, h := range r.where((*host).isUp, (*host).wasStarted) {
		if identity := h.facts.Identity; r.lock != nil && identity.ClusterID == r.entry.ID && identity.StateGeneration > r.entry.Status.CopyGeneration {
			return fmt.Errorf("host %s says that it has a newer state of cluster %s, but it is not known as part of the control plane; "+
				"if it has become that, apply a file that says so, and if not, someone has changed its %s", h.Name, r.name, nodeapi.IdentityPath)
		}
	}
	return nil
}

// sharesKey reports whether a copy has a CA key of the entry, which only the control plane can know.
func sharesKey(entry, copied *state.Entry) bool {
	return slices.Contains(copied.Keys.Authorities[pki.KubernetesCA], entry.Keys.Signer(pki.KubernetesCA))
}

func (r *run) adopt(ctx context.Context, from *host) error {
	var entry *state.Entry
	content, err := from.conn.Run(ctx, nil, "cat", nodeapi.StateCopyPath)
	if err == nil {
		entry, err = state.UnmarshalCopy(content)
	}
	if identity := from.facts.Identity; err == nil && (entry.ID != identity.ClusterID || entry.Status.CopyGeneration < identity.StateGeneration) {
		err = errors.New("it is not the one that the host's identity names")
	}
	if err == nil && r.entry != nil && !sharesKey(r.entry, entry) {
		err = errors.New("it has other keys than this cluster's")
	}
	if err != nil {
		return fmt.Errorf("host %s has a newer state of cluster %s, but its copy %s cannot be used: %w; put another control-plane host's copy there",
			from.Name, r.name, nodeapi.StateCopyPath, err)
	}
	if err := r.hostKeys.Adopt(entry.Status.HostKeys); err != nil {
		return err
	}
	r.Display.Step("Using the state that %s holds, which is newer than that in %s", from.Name, r.Store)
	if r.entry != nil {
		entry.Generation = max(entry.Generation, r.entry.Generation)
	}
	r.entry = entry
	return nil
}

// observeMembers contacts every member once, and opens a session where there is an agent.
func (r *run) observeMembers(ctx context.Context, wanted func(*host) bool) error {
	r.startDialer(0)
	if err := r.observe(ctx, nil, wanted); err != nil {
		return err
	}
	each(r.where((*host).isUp), func(h *host) { r.attach(ctx, h) })
	return context.Cause(ctx)
}

// attach opens a session with the agent that a member has, or says why the member is of no use.
func (r *run) attach(ctx context.Context, h *host) {
	var found problem.List
	switch identity := h.facts.Identity; {
	case identity.ClusterID != "" && identity.ClusterID != r.entry.ID:
		found = h.fault("another cluster", fmt.Errorf("it now belongs to the cluster %s (ID %s)", identity.ClusterName, identity.ClusterID),
			"take it off this cluster's list with "+r.command("delete instance "+h.Name))
	case identity.ClusterID == "" || len(h.facts.Agents) == 0:
		found = h.fault("slipway-node", errors.New("the host is not set up, or was wiped"), "set it up with "+r.command("update cluster"))
	default:
		found = h.openSession(ctx, h.facts.Agents[0])
	}
	if len(found) > 0 {
		h.down = &found[0]
	}
}

func everyHost(*host) bool { return true }
