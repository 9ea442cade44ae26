package lifecycle

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/slipway/slipway/internal/cloud"
	"github.com/slipway/slipway/internal/remote"
	"github.com/slipway/slipway/internal/spec"
	"github.com/slipway/slipway/internal/state"
)

// isExisting reports whether a cluster on a cloud lists the host. Such a one is changed in place and reset, as an SSH host is.
func (h *host) isExisting() bool { return h.Existing }

// isServer reports whether a cloud made the host.
func (r *run) isServer(h *host) bool { return r.onCloud && !h.Existing }

// existingHosts returns the machines that the last survey found listed.
func (r *run) existingHosts() []cloud.Host {
	if r.cloud == nil || r.cloud.survey == nil {
		return nil
	}
	return r.cloud.survey.Hosts
}

// joinedHosts returns the members that the cloud did not make.
func (r *run) joinedHosts() (hosts []cloud.Host) {
	for _, member := range r.entry.Status.Members {
		if member.Machine.Server.Existing {
			hosts = append(hosts, cloud.Host{Host: member.SpecHost(), Server: member.Machine.Server})
		}
	}
	return hosts
}

// connectExisting falls back on the way through the control plane. A member's own rules admit only sshAccess
// as it was, and no API can change them, so an operator whose address has changed would be shut out for good.
func (r *run) connectExisting(ctx context.Context, h *host, login spec.Host) (*remote.Conn, error) {
	i := slices.IndexFunc(r.entry.Status.Members, func(m state.Member) bool {
		return m.Started && m.Machine.Has(spec.RoleControlPlane) && r.serverFault(m.Machine.Name) == nil
	})
	if !h.wasStarted() || i < 0 {
		return r.dialer.Connect(ctx, login)
	}
	return r.dialer.ConnectWithDetour(ctx, login, r.routeTo(r.entry.Status.Members[i].Machine.Name), h.member.Machine.PeerAddress.String())
}

// namesExisting reports whether the words of `delete instance` mean existing machines, and not servers.
func (a *application) namesExisting() (bool, error) {
	joined := a.joinedHosts()
	others := slices.DeleteFunc(slices.Clone(a.remove), func(word string) bool {
		return a.wasRemoved(word) || slices.ContainsFunc(joined, func(h cloud.Host) bool {
			return strings.EqualFold(h.Name, word) || a.member(h.Name).Machine.Address.String() == word
		})
	})
	if len(others) > 0 && len(others) < len(a.remove) {
		return false, errors.New("an existing machine is removed, and a server is replaced; name each kind in a command of its own")
	}
	return len(others) == 0, nil
}

// removeExisting is `delete instance` for existing machines. The cloud's firewall admits them until they have left.
func (a *application) removeExisting(ctx context.Context) error {
	if err := inTurn(ctx, func(context.Context) error { return a.chooseForRemoval() }, a.surveyAsBuilt, a.pass); err != nil || !a.Execute {
		return err
	}
	return a.build(ctx)
}

// describeExisting adds to the preview the existing machines that no pass has described.
func (a *application) describeExisting() {
	described := func(name string) bool {
		return slices.ContainsFunc(a.preview.Hosts, func(h HostChanges) bool { return h.Name == name })
	}
	for _, h := range a.existingHosts() {
		changes := HostChanges{Name: h.Name, Address: h.Address, Roles: h.Roles, Action: ActionNone}
		if member := a.member(h.Name); member == nil || !member.Started {
			changes.Action, changes.Changes = ActionCreate, []string{existingNote}
		}
		if !described(h.Name) {
			a.preview.Hosts = append(a.preview.Hosts, changes)
		}
	}
	for _, h := range a.joinedHosts() {
		if !described(h.Name) {
			a.preview.Hosts = append(a.preview.Hosts, HostChanges{Name: h.Name, Address: h.Address, Roles: h.Roles, Action: ActionRemove, Drain: true})
		}
	}
}

const existingNote = "install on this existing machine, and close its uplink to all but the cluster, sshAccess, nodePortAccess and openPorts"

// resetExisting takes the cluster off the machines that it did not make.
func (r *run) resetExisting(ctx context.Context, d *Deletion, execute bool) error {
	if len(r.joinedHosts()) == 0 {
		return nil
	}
	r.Display.Step("Checking the hosts")
	defer r.disconnect()
	if err := r.observeMembers(ctx, (*host).isExisting); err != nil {
		return err
	}
	r.hosts = r.where((*host).isExisting)
	return r.resetHosts(ctx, d, execute)
}

// existingInstances lists the existing machines that the spec has, and those that have yet to leave.
func (r *run) existingInstances(config spec.Config) (instances []Instance) {
	for _, h := range slices.Concat(r.existingHosts(), r.joinedHosts()) {
		if slices.ContainsFunc(instances, func(i Instance) bool { return i.NodeName == h.Name }) {
			continue
		}
		instance := instanceOf(h.Host, h.Group, "UpToDate", h.NodeAddress)
		instance.MachineType = h.Server.Size
		member := r.member(h.Name)
		if member != nil {
			instance.InternalIP = member.Machine.Address.String()
		}
		switch {
		case !slices.ContainsFunc(r.existingHosts(), func(listed cloud.Host) bool { return listed.Name == h.Name }):
			instance.Status = "Unlisted"
		case member == nil || !member.Started:
			instance.Status = "NotStarted"
		case member.Settings != settingsOf(config, h.Host):
			instance.Status = "NeedsUpdate"
		}
		instances = append(instances, instance)
	}
	return instances
}
