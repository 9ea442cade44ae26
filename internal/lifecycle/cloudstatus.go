package lifecycle

import (
	"context"
	"net"
	"slices"
	"strconv"
	"time"

	"github.com/slipway/slipway/internal/cloud"
	"github.com/slipway/slipway/internal/nodeapi"
	"github.com/slipway/slipway/internal/problem"
	"github.com/slipway/slipway/internal/spec"
)

// cloudPause keeps a command that waits from burdening the cloud.
const cloudPause = 15 * time.Second

// lookAtCloud is for a command that only reports, and can do so without the cloud.
func (r *run) lookAtCloud(ctx context.Context) {
	if !r.onCloud || r.onFleet() || time.Since(r.looked) < cloudPause {
		return
	}
	r.looked, r.unseen = time.Now(), r.surveyCloud(ctx, *r.entry.Status.Begun)
}

// serverProblems reports what the cloud says is wrong, besides the members' servers: those show as hosts that are down.
func (r *run) serverProblems() (found problem.List) {
	if r.unseen != nil {
		return problem.List{{Component: "cloud", Cause: "its servers were not checked: " + r.unseen.Error(), Warning: true}}
	}
	for _, s := range r.servers(func(s cloud.Server) bool { return !s.Surplus }) {
		member := r.member(s.Name)
		switch fault := r.serverFault(s.Name); {
		case fault != nil && (member == nil || !member.Started || s.State == cloud.Failed && r.hasJoined(s)):
			found = append(found, *fault)
		case fault == nil && !s.IsBastion() && (member == nil || !member.Started):
			found = append(found, problem.Problem{Host: s.Name, Component: "server", Cause: "it has not joined the cluster", Next: "run " + r.command("update cluster")})
		case fault == nil && len(r.outdated(s)) > 0:
			found = append(found, problem.Problem{
				Host: s.Name, Component: "server", Cause: "it is to be replaced because of " + r.outdated(s)[0].Name, Next: "run " + r.command("rolling-update cluster"), Warning: true,
			})
		}
	}
	for _, h := range r.existingHosts() {
		if member := r.member(h.Name); member == nil || !member.Started {
			found = append(found, problem.Problem{Host: h.Name, Component: "host", Cause: "it has not joined the cluster", Next: "run " + r.command("update cluster")})
		}
	}
	return found
}

// cloudAPIServers returns the cloud's endpoint, and then those servers of the control plane that it shows to the outside.
func (r *run) cloudAPIServers() []apiServer {
	known := r.entry.Status.Cloud
	servers := []apiServer{{url: "https://" + r.balancer()}}
	for _, s := range known.Servers {
		member, address := r.member(s.Name), s.PublicAddress.String()
		server := apiServer{url: "https://" + net.JoinHostPort(address, strconv.Itoa(nodeapi.PortAPI))}
		if member != nil && member.Machine.Has(spec.RoleControlPlane) && slices.Contains(known.API, address) && !slices.Contains(servers, server) {
			servers = append(servers, server)
		}
	}
	return servers
}

// ListInstances lists a cluster's machines. On a cloud it asks that, and it asks no machine.
func (o Operator) ListInstances(ctx context.Context, name string) ([]Instance, error) {
	ctx, r, err := o.openExisting(ctx, name, "")
	if err != nil {
		return nil, err
	}
	defer r.close()
	if r.onFleet() {
		return r.fleetInstances(ctx)
	}
	stored := Instances(r.entry)
	if !r.onCloud || r.entry.Status.Cloud.Project == "" {
		return stored, nil
	}
	config := r.entry.Config
	config.SetDefaults()
	if err := r.surveyCloud(ctx, config); err != nil {
		r.Display.Warn("this is what the state store knows, since the cloud could not be read: %v", err)
		return stored, context.Cause(ctx)
	}
	instances := []Instance{}
	for _, s := range r.cloud.survey.Servers {
		h := hostOf(config, s)
		instance := instanceOf(h, s.Group, "UpToDate", h.Address)
		instance.ID, instance.NodeName, instance.Roles, instance.MachineType, instance.State, instance.ExternalIP = s.ID, s.Name, rolesShown(s), s.Size, string(s.State), ""
		if s.PublicAddress.IsValid() {
			instance.ExternalIP = s.PublicAddress.String()
		}
		switch {
		case s.Surplus:
			instance.Status = "Unlisted"
		case s.ID == "" || !s.IsBastion() && !r.hasJoined(s):
			instance.Status = "NotStarted"
		case len(r.outdated(s)) > 0 || !s.IsBastion() && r.member(s.Name).Settings != settingsOf(config, h):
			instance.Status = "NeedsUpdate"
		}
		instances = append(instances, instance)
	}
	return append(instances, r.existingInstances(config)...), nil
}
