package hetzner

import (
	"cmp"
	"fmt"
	"net"
	"slices"
	"strconv"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"

	"github.com/slipway/slipway/internal/cloud"
	"github.com/slipway/slipway/internal/cloud/hetzner/api"
	"github.com/slipway/slipway/internal/cloud/placement"
	"github.com/slipway/slipway/internal/nodeapi"
	"github.com/slipway/slipway/internal/plan"
	"github.com/slipway/slipway/internal/spec"
)

var architectures = map[string]string{"x86": "amd64", "arm": "arm64"}

func (d *design) survey(work *plan.Plan) *cloud.Survey {
	survey := &cloud.Survey{Request: d.Request, Changes: work.Changes, Hosts: d.hosts, Warnings: d.warnings, Data: d.facts}
	outdated := map[string][]plan.Difference{}
	for _, held := range work.Held {
		if held.Kind == kindServer && held.Action == plan.Recreate {
			outdated[held.Name] = held.Fields
		}
	}
	for _, place := range d.places {
		serverType := d.types[place.Name]
		survey.Servers = append(survey.Servers, d.reportServer(cloud.Server{
			Name: place.Name, Roles: place.Group.Spec.Role.Roles(), Region: place.Zone, Outdated: outdated[place.Name],
			Size: serverType.Name, Arch: architectures[serverType.Architecture],
		}))
	}
	for _, o := range d.all(kindServer) {
		if _, placed := d.place(o.Name); !placed {
			survey.Servers = append(survey.Servers, d.reportServer(cloud.Server{Name: o.Name, Roles: spec.GroupRole(o.Fields.String(serverRole)).Roles(), Surplus: true}))
		}
	}
	slices.SortFunc(survey.Servers, func(a, b cloud.Server) int { return cmp.Compare(a.Name, b.Name) })
	survey.API, survey.Endpoint = d.endpoint(survey.Servers)
	return survey
}

func (d *design) reportServer(s cloud.Server) cloud.Server {
	s.Network = d.network.whole
	s.Group, s.State = placement.GroupOf(s.Name), cloud.Absent
	if volume, exists := d.existing(kindVolume, s.Name); exists {
		number := numberOf(volume.ID)
		s.EtcdVolume = &cloud.Volume{ID: strconv.FormatInt(number, 10), Devices: []string{fmt.Sprint("/dev/disk/by-id/scsi-0HC_Volume_", number)}}
	}
	address, _ := d.existing(kindAddress, s.Name)
	s.PublicAddress = optionalAddress(address.Attrs[attrAddress])
	if o, exists := d.existing(kindServer, s.Name); exists {
		server := bodyOf[schema.Server](o)
		s.ID, s.ProviderID, s.Created, s.State = o.ID, "hcloud://"+o.ID, o.Created, d.stateOf(o, server.Status)
		s.Region, s.Size, s.Arch = server.Location.Name, server.ServerType.Name, architectures[server.ServerType.Architecture]
		s.Address, s.PublicAddress = optionalAddress(d.privateAddress(o)), optionalAddress(o.Attrs[attrAddress])
	}
	if s.Zone = api.ZoneOf(s.Region); !d.network.exists() {
		s.Address = s.PublicAddress
	}
	return s
}

// stateOf leaves it to SSH whether a server works that is migrating, or of which Hetzner knows nothing.
func (d *design) stateOf(o plan.Object, status string) cloud.State {
	switch {
	case status == statusDeleting:
		return cloud.Ending
	case o.Pending, status == statusOff && !d.Booted[o.ID]:
		return cloud.Starting
	case status == statusOff, status == statusStopping:
		return cloud.Stopped
	}
	return cloud.Running
}

// endpoint returns the load balancer's addresses, or without one those of the control plane.
func (d *design) endpoint(servers []cloud.Server) (names []string, endpoint string) {
	port := nodeapi.PortAPI
	if d.spec.API.LoadBalancer != nil {
		o, _ := d.existing(kindBalancer, apiBalancer)
		names, port = slices.Compact([]string{o.Attrs[attrAddress], o.Attrs[attrPrivate]}), balancerPort
		servers = nil
	}
	for _, s := range servers {
		if address := cmp.Or(s.PublicAddress, s.Address); address.IsValid() && !s.Surplus && slices.Contains(s.Roles, spec.RoleControlPlane) {
			names = append(names, address.String())
		}
	}
	if names = slices.DeleteFunc(names, func(name string) bool { return name == "" }); len(names) == 0 {
		return nil, ""
	}
	return names, net.JoinHostPort(names[0], strconv.Itoa(port))
}
