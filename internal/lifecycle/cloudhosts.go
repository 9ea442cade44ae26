package lifecycle

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/slipway/slipway/internal/cloud"
	"github.com/slipway/slipway/internal/machine"
	"github.com/slipway/slipway/internal/problem"
	"github.com/slipway/slipway/internal/remote"
	"github.com/slipway/slipway/internal/spec"
	"github.com/slipway/slipway/internal/state"
)

// hostOf gives a server what it inherits from its group.
func hostOf(config spec.Config, s cloud.Server) spec.Host {
	h := spec.Host{Name: s.Name, Group: s.Group}
	if i := slices.IndexFunc(config.Groups, func(g spec.InstanceGroup) bool { return g.Metadata.Name == s.Group }); i >= 0 {
		h = config.Groups[i].Complete(h)
	}
	if h.Roles, h.Address = s.Roles, ""; s.Address.IsValid() {
		h.Address, h.NodeAddress = s.Address.String(), s.Address.String()
	}
	return h
}

// cloudHosts returns the hosts that the spec has a place for. Without a survey, those are the members.
func (a *application) cloudHosts() (hosts []spec.Host) {
	if a.cloud == nil {
		return a.withMembers(nil)
	}
	for _, s := range a.servers(func(s cloud.Server) bool { return !s.IsBastion() && !s.Surplus }) {
		hosts = append(hosts, hostOf(a.config, s))
	}
	return a.withExisting(hosts)
}

// withExisting adds the existing machines that the spec lists.
func (r *run) withExisting(hosts []spec.Host) []spec.Host {
	for _, h := range r.existingHosts() {
		hosts = append(hosts, h.Host)
	}
	return hosts
}

// withMembers adds the members that the hosts lack.
func (r *run) withMembers(hosts []spec.Host) []spec.Host {
	for _, member := range r.entry.Status.Members {
		if !slices.ContainsFunc(hosts, func(h spec.Host) bool { return h.Name == member.Host.Name }) {
			hosts = append(hosts, member.SpecHost())
		}
	}
	return hosts
}

// everyServer returns what a limit chooses from on a cloud: also bastions, and what is to leave.
func (a *application) everyServer() (hosts []spec.Host) {
	for _, s := range a.servers(func(cloud.Server) bool { return true }) {
		hosts = append(hosts, hostOf(a.config, s))
	}
	return a.withMembers(a.withExisting(hosts))
}

// withinLimit returns the test of whether the run may change a server.
func (a *application) withinLimit() (func(cloud.Server) bool, error) {
	if a.Limit == nil {
		return func(cloud.Server) bool { return true }, nil
	}
	limited, err := a.Limit(a.everyServer())
	return func(s cloud.Server) bool { return slices.Contains(limited, s.Name) }, err
}

// serverOf returns what a host's config needs to know of its server.
func (r *run) serverOf(h *host) machine.Server {
	s, surveyed := r.server(h.Name)
	switch i := slices.IndexFunc(r.existingHosts(), func(listed cloud.Host) bool { return listed.Name == h.Name }); {
	case i >= 0:
		return r.existingHosts()[i].Server
	case !surveyed && h.member != nil:
		return h.member.Machine.Server
	case !surveyed:
		return machine.Server{}
	}
	described := machine.Server{ProviderID: s.ProviderID, Region: s.Region, Zone: s.Zone, Size: s.Size, Group: s.Group, PublicAddress: s.PublicAddress, Network: s.Network}
	if s.EtcdVolume != nil {
		described.EtcdVolume = &machine.Volume{ID: s.EtcdVolume.ID, Devices: s.EtcdVolume.Devices}
	}
	return described
}

// eachServer is survey for servers, which need not be hosts.
func eachServer(ctx context.Context, what string, servers []cloud.Server, work func(cloud.Server) error) error {
	hosts := make([]*host, len(servers))
	for i, s := range servers {
		hosts[i] = &host{Host: spec.Host{Name: s.Name}}
	}
	return failed(ctx, what, survey(hosts, func(h *host) problem.List {
		if err := work(servers[slices.Index(hosts, h)]); err != nil {
			return h.fault("server", err, "")
		}
		return nil
	}))
}

// serverFault says why a server is not worth a login, or returns nil.
func (r *run) serverFault(name string) *problem.Problem {
	p := &problem.Problem{Host: name, Component: "server"}
	switch s, _ := r.server(name); {
	case s.State == cloud.Stopped:
		p.Cause, p.Next = "it is stopped (ID "+s.ID+")", "start it in the cloud, or replace it with "+r.command("delete instance "+name)
	case s.State == cloud.Failed:
		p.Cause, p.Next = "it has failed: "+cmp.Or(s.Fault, "the cloud gives no reason"), "replace it with "+r.command("reconcile cluster")
	case r.knownServer(name).ID == "":
		p.Cause, p.Next = "it does not exist", "make the cloud match the spec with "+r.command("update cluster")
	default:
		return nil
	}
	return p
}

func (r *run) knownServer(name string) state.Server {
	servers := r.entry.Status.Cloud.Servers
	if i := slices.IndexFunc(servers, func(s state.Server) bool { return s.Name == name }); i >= 0 {
		return servers[i]
	}
	return state.Server{}
}

// routeTo leads through the bastion, else to the server's public address, else to its private one.
func (r *run) routeTo(name string) remote.Server {
	s := r.knownServer(name)
	route := remote.Server{Name: name, ID: s.ID, User: cloud.LoginUser, Address: cmp.Or(s.PublicAddress, s.Address).String()}
	if bastion := r.entry.Status.Cloud.Bastion; bastion != "" && bastion != name {
		route.Address, route.Via = s.Address.String(), new(r.routeTo(bastion))
	}
	return route
}

// blocked says why a host on a cloud cannot be reached, as far as the cloud knows.
func (r *run) blocked(h *host) *problem.Problem {
	own, bastion := r.serverFault(h.Name), r.entry.Status.Cloud.Bastion
	if s, _ := r.server(h.Name); s.State == cloud.Failed && r.hasJoined(s) {
		// A server that the cloud has given up may still be at work.
		own = nil
	}
	if own != nil || bastion == "" {
		return own
	}
	if p := r.serverFault(bastion); p != nil {
		return &problem.Problem{Host: h.Name, Component: "bastion " + bastion, Cause: p.Cause, Next: p.Next}
	}
	return nil
}

// keepPins puts the host keys that the run has seen into the entry, and drops those of servers that are gone.
func (r *run) keepPins() {
	status := &r.entry.Status
	if r.hostKeys != nil {
		status.HostKeys = r.pins()
	}
	maps.DeleteFunc(status.HostKeys, func(pin, _ string) bool {
		id, ofServer := remote.PinnedServer(pin)
		return ofServer && !hasServer(status.Cloud.Servers, id)
	})
}

// disconnect ends all sessions and forgets the hosts, so that the run can observe them anew.
func (r *run) disconnect() {
	r.closeConnections()
	r.keepPins()
	r.hosts, r.dialer, r.hostKeys, r.patient = nil, nil, nil, everyHost
}

// isNew reports whether no run has yet seen a server finish its first boot.
func (r *run) isNew(s cloud.Server) bool {
	return r.entry.Status.HostKeys[remote.ServerPin(s.ID)] == ""
}
