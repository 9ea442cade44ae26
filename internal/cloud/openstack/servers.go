package openstack

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/slipway/slipway/internal/cloud"
	"github.com/slipway/slipway/internal/cloud/openstack/rest"
	"github.com/slipway/slipway/internal/plan"
)

// The fields of a server. Only its labels can change.
const (
	serverRole         = "role"
	serverImage        = "image"
	serverFlavor       = "machineType"
	serverZone         = "zone"
	serverPortID       = "port"
	serverGroupID      = "server group"
	serverKeyPair      = "key pair"
	serverUserData     = "user data"
	serverConfigDrive  = "config drive"
	serverBootVolume   = "boot volume"
	serverBootVolumeID = "boot volume ID"
)

// The inputs of a new server, besides serverBootVolumeID.
const (
	serverImageID  = "image ID"
	serverFlavorID = "flavor ID"
	serverPayload  = "encoded user data"
	serverPolicy   = "policy"
	serverSubnet   = "subnet"
)

// recorded are the fields and inputs that a server's metadata holds, by their keys there. Nova
// does not list them, or lists what they led to: a name may since have passed to another image.
var recorded = map[string]string{
	serverRole: "slipway-role", serverImage: "slipway-image", serverImageID: "slipway-image-id",
	serverFlavor: "slipway-flavor", serverFlavorID: "slipway-flavor-id",
	serverPortID: "slipway-port", serverSubnet: "slipway-subnet", serverGroupID: "slipway-server-group",
	serverUserData: "slipway-user-data", serverConfigDrive: "slipway-config-drive",
	serverBootVolume: "slipway-boot", serverBootVolumeID: "slipway-boot-volume",
}

// attrHolder names a server without being its ID, by which plan would detach volumes before deleting it.
const attrHolder = "holder"

func holder(serverID string) string { return "server " + serverID }

// Nova's words for the state of a server.
const (
	serverActive      = "ACTIVE"
	serverBuilding    = "BUILD"
	serverShutOff     = "SHUTOFF"
	serverError       = "ERROR"
	serverSoftDeleted = "SOFT_DELETED"
	taskDeleting      = "deleting"
)

const (
	buildLimit    = 20 * time.Minute
	deletionLimit = 10 * time.Minute
)

type novaServer struct {
	ID, Name, Status string
	Task             string    `json:"OS-EXT-STS:task_state"`
	Zone             string    `json:"OS-EXT-AZ:availability_zone"`
	Launched         cloudTime `json:"OS-SRV-USG:launched_at"`
	Created          cloudTime
	HostID           string
	Locked           bool
	KeyName          string `json:"key_name"`
	Metadata         map[string]string
	// Flavor has a name from microversion 2.47, and an ID before.
	Flavor struct {
		ID   string
		Name string `json:"original_name"`
	}
	Fault   struct{ Message string }
	Volumes []struct{ ID string } `json:"os-extended-volumes:volumes_attached"`
}

func (s novaServer) record(field string) string { return s.Metadata[recorded[field]] }

func (s novaServer) hasRun() bool {
	return !s.Launched.IsZero() || s.Status != serverBuilding && s.Status != serverError
}

func (s novaServer) state() cloud.State {
	switch s.Status {
	case serverError:
		return cloud.Failed
	case serverBuilding, "REBOOT", "HARD_REBOOT", "REBUILD":
		return cloud.Starting
	case serverShutOff, "PAUSED", "SUSPENDED", "SHELVED", "SHELVED_OFFLOADED", "RESCUE":
		return cloud.Stopped
	}
	return cloud.Running
}

func (s novaServer) fault() string {
	if s.Status != serverError {
		return ""
	}
	fault := cmp.Or(strings.TrimRight(strings.Join(strings.Fields(s.Fault.Message), " "), "."), "Nova gives no reason")
	if strings.Contains(fault, "No valid host") {
		fault += " (the zone may be full; under anti-affinity, the default, each server of a group needs a host of its own," +
			" which the annotation openstack.kops.io/serverGroupAffinity: soft-anti-affinity relaxes)"
	}
	return fault
}

// doing is what a wait reports.
func (s novaServer) doing() notYet {
	return notYet(strings.TrimSpace("it is " + s.Status + " " + s.Task))
}

func (s novaServer) object() plan.Object {
	o := plan.Object{
		Key: plan.Key{Kind: kindServer, Name: s.Metadata[metadataKey]}, ID: s.ID, Data: s,
		Fields:  plan.Fields{serverZone: s.Zone, serverKeyPair: s.KeyName, fieldLabels: labelsIn(s.Metadata)},
		Attrs:   map[string]string{attrHolder: holder(s.ID)},
		Pending: s.Status == serverBuilding, InUse: s.hasRun(), Created: s.Created.Time,
	}
	for field := range recorded {
		o.Fields[field] = s.record(field)
	}
	// A server that was resized by hand no longer has the flavor of its record.
	if name := s.Flavor.Name; name != "" {
		o.Fields[serverFlavor] = name
	} else if s.Flavor.ID != s.record(serverFlavorID) {
		o.Fields[serverFlavor] = s.Flavor.ID
	}
	switch {
	case s.Task == taskDeleting:
		o.Fault, o.Pending = "it is being deleted", false
	case !s.hasRun():
		// One that has run may go on running in ERROR, as after a failed migration. It is drained first.
		o.Fault = s.fault()
	}
	return o
}

func (c *cluster) serverKind() plan.Kind {
	var turns sync.Map
	var building buildWatch
	return plan.Kind{
		Name: kindServer,
		// Nova cannot filter by metadata, and a filter by name would miss a server that was renamed.
		List: func(ctx context.Context) ([]plan.Object, error) { return c.listServers(ctx, nil) },
		Create: func(ctx context.Context, r plan.Resource) (plan.Object, error) {
			if isSoft(r.Inputs.String(serverPolicy)) {
				return c.createServer(ctx, r)
			}
			// Nova's scheduler sees only those members of a group that have reached their hosts.
			turn, _ := turns.LoadOrStore(r.Fields.String(serverGroupID), new(sync.Mutex))
			turn.(*sync.Mutex).Lock()
			defer turn.(*sync.Mutex).Unlock()
			o, err := c.createServer(ctx, r)
			if err != nil {
				return o, err
			}
			return c.awaitHost(ctx, o)
		},
		Await: func(ctx context.Context, o plan.Object) (plan.Object, error) {
			return c.awaitBuild(ctx, o, &building)
		},
		Update: c.relabelServer,
		Delete: func(ctx context.Context, o plan.Object) error { return c.deleteServer(ctx, o.Name, o.ID) },
		Fixed:  append(slices.Collect(maps.Keys(recorded)), serverZone, serverKeyPair), OnFixed: plan.Hold, OnUnwanted: plan.Hold,
		Uses: []string{kindPort, kindInterface, kindServerGroup, kindEtcdVolume, kindBootVolume, kindAttachment},
	}
}

func (c *cluster) listServers(ctx context.Context, query url.Values) (objects []plan.Object, err error) {
	servers, err := listNova[novaServer](ctx, c, "servers/detail", "servers", query)
	for _, server := range servers {
		if _, ours := c.markedIn(server.Metadata); ours && server.Status != "DELETED" {
			objects = append(objects, server.object())
		}
	}
	return objects, err
}

func (c *cluster) getServer(ctx context.Context, id string) (novaServer, error) {
	var reply struct{ Server novaServer }
	err := c.callNova(ctx, http.MethodGet, "servers/"+url.PathEscape(id), nil, &reply)
	return reply.Server, err
}

func (c *cluster) createServer(ctx context.Context, r plan.Resource) (plan.Object, error) {
	if r.Inputs.String(serverFlavorID) == "" {
		return plan.Object{}, errOvertaken
	}
	// A killed run's request may have taken effect since the survey. Two servers on one port can cost both of them their network.
	late, err := c.listServers(ctx, url.Values{"name": {"^" + regexp.QuoteMeta(c.displayName(r.Name)) + "$"}})
	if o, found := plan.Find(late, r.Key); found || err != nil {
		return o, err
	}
	var reply struct{ Server novaServer }
	err = c.callNova(ctx, http.MethodPost, "servers", c.serverRequest(r), &reply)
	if rest.HasStatus(err, http.StatusConflict) {
		err = cmp.Or(c.unbindPort(ctx, r.Fields.String(serverPortID)), err)
	}
	return plan.Object{Key: r.Key, ID: reply.Server.ID, Pending: true}, err
}

func (c *cluster) serverRequest(r plan.Resource) document {
	metadata := withLabels(c.metadata(r.Name), r.Fields.Map(fieldLabels))
	for field, key := range recorded {
		if value := cmp.Or(r.Inputs.String(field), r.Fields.String(field)); value != "" {
			metadata[key] = value
		}
	}
	server := document{
		"name": c.displayName(r.Name), "metadata": metadata,
		"flavorRef":         r.Inputs.String(serverFlavorID),
		"availability_zone": r.Fields.String(serverZone),
		"networks":          []document{{"port": r.Fields.String(serverPortID)}},
		"key_name":          r.Fields.String(serverKeyPair),
		"user_data":         r.Inputs.String(serverPayload),
	}
	if wanted, _ := strconv.ParseBool(r.Fields.String(serverConfigDrive)); wanted {
		server["config_drive"] = true
	}
	if volume := r.Inputs.String(serverBootVolumeID); volume != "" {
		server["block_device_mapping_v2"] = []document{{
			"uuid": volume, "source_type": "volume", "destination_type": "volume", "boot_index": 0, "delete_on_termination": true,
		}}
	} else {
		server["imageRef"] = r.Inputs.String(serverImageID)
	}
	return document{"server": withoutEmpty(server), "os:scheduler_hints": document{"group": r.Fields.String(serverGroupID)}}
}

func (c *cluster) relabelServer(ctx context.Context, o plan.Object, r plan.Resource, _ []string) (plan.Object, error) {
	if err := relabel(ctx, c.nova, "servers/"+o.ID, o.Fields.Map(fieldLabels), r.Fields.Map(fieldLabels)); err != nil {
		return o, err
	}
	server, err := c.getServer(ctx, o.ID)
	return server.object(), err
}

// deleteServer returns once Nova no longer knows the server.
func (c *cluster) deleteServer(ctx context.Context, place, id string) error {
	asked := false
	return c.await(ctx, "server "+place+" to be deleted", deletionLimit, func(ctx context.Context) error {
		server, err := c.getServer(ctx, id)
		switch {
		case err != nil:
		case server.Locked:
			return errLocked(server)
		case server.Status == serverSoftDeleted:
			// A cloud that keeps deleted servers for a while keeps their ports and volumes too.
			err = c.callNova(ctx, http.MethodPost, "servers/"+id+"/action", document{"forceDelete": nil}, nil)
		case !asked || server.Task == "":
			err = c.callNova(ctx, http.MethodDelete, "servers/"+id, nil, nil)
			asked = err == nil
		}
		if err != nil {
			return rest.IgnoreGone(err)
		}
		return server.doing()
	})
}

func errLocked(s novaServer) error {
	return fmt.Errorf("server %s is locked; to let it go, run `openstack server unlock %s`", s.Name, s.ID)
}

// inUseError says that a server which exists has a port or a volume.
type inUseError struct {
	server novaServer
	ours   bool
}

// Is has a new survey look for a server of the cluster's, which a killed run's last request may have made.
func (e inUseError) Is(target error) bool { return e.ours && target == errOvertaken }

func (e inUseError) Error() string {
	return fmt.Sprintf("server %s (%s) uses it; detach it there, or delete that server, and run the command again", e.server.Name, e.server.ID)
}

// checkGone asks for a server by its ID, since a list leaves out those of a cell that is down.
func (c *cluster) checkGone(ctx context.Context, id string) error {
	server, err := c.getServer(ctx, id)
	if err != nil {
		return rest.IgnoreGone(err)
	}
	place, ours := c.markedIn(server.Metadata)
	if ours && (server.Status == serverSoftDeleted || server.Task == taskDeleting) {
		return c.deleteServer(ctx, place, id)
	}
	return inUseError{server, ours}
}
