package hetzner

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"

	"github.com/slipway/slipway/internal/cloud/hetzner/api"
	"github.com/slipway/slipway/internal/plan"
)

// The fields of a server. Only a new one mends the first seven.
const (
	serverRole      = "role"
	serverTypeName  = "machineType"
	serverImage     = "image"
	serverUserData  = "user data"
	serverPublic    = "public address"
	serverPrimaryIP = "primary IP"
	serverPlacement = "placement group"
	serverVolumes   = "volumes"
	serverOn        = "powered on"
	// These two are inputs, and fields only while the server lacks them.
	serverNetwork = "network"
	serverVolume  = "etcd volume"
)

// Its inputs.
const (
	serverImageID = "image ID"
	serverPayload = "payload"
	serverKeys    = "SSH keys"
	// serverAddresses are the private ones to try, in order and with spaces between them.
	serverAddresses = "addresses"
)

const (
	statusOff      = "off"
	statusStopping = "stopping"
	statusDeleting = "deleting"
)

// creation is the Data of a server that this run has asked for, until its actions have ended.
type creation struct {
	api.Started
	resource plan.Resource
	made     member[schema.Server]
}

func (c *cluster) describeServer(s schema.Server, o *plan.Object) {
	public := s.PublicNet.IPv4
	o.Fields[serverRole], o.Fields[serverImage], o.Fields[serverUserData] = s.Labels[labelRole], s.Labels[labelImage], s.Labels[labelRevision]
	o.Fields[serverTypeName], o.Fields[fieldLocation], o.Fields[serverOn] = s.ServerType.Name, s.Location.Name, s.Status != statusOff
	if o.Fields[serverPublic] = public.IP != ""; public.IP != "" {
		o.Fields[serverPrimaryIP], o.Attrs[attrAddress], o.Attrs[attrRange] = idOf(addresses, public.ID), public.IP, public.IP+"/32"
	}
	if s.PlacementGroup != nil {
		o.Fields[serverPlacement] = idOf(placements, s.PlacementGroup.ID)
	}
	var attached []string
	for _, id := range s.Volumes {
		attached = append(attached, idOf(volumes, id))
	}
	o.Fields[serverVolumes] = attached
	// Users may attach further networks, so each has an attribute of its own, with the server's address there.
	for _, link := range s.PrivateNet {
		o.Attrs[idOf(networks, link.Network)] = link.IP
	}
	o.Pending, o.InUse = slices.Contains([]string{"initializing", "starting", statusDeleting}, s.Status), true
}

func (c *cluster) servers() collection[schema.Server] {
	return collection[schema.Server]{c, kindServer, servers, c.describeServer}
}

func (c *cluster) serverKind() plan.Kind {
	return c.servers().asKind(plan.Kind{
		Create: c.createServer, Await: c.awaitServer,
		Fixed:   []string{serverRole, serverTypeName, serverImage, serverUserData, serverPublic, serverPrimaryIP, serverPlacement, fieldLocation},
		OnFixed: plan.Hold, OnUnwanted: plan.Hold,
		Uses: []string{kindNetwork, kindFirewall, kindPlacement, kindAddress, kindVolume},
	}, func(ctx context.Context, o plan.Object, r plan.Resource, _ []string) error { return c.equip(ctx, o, r) })
}

// createServer takes one request for a worker. A server that needs a certain private address is made switched off, since only an attachment can ask for one.
func (c *cluster) createServer(ctx context.Context, r plan.Resource) (plan.Object, error) {
	if r.Inputs.String(serverPayload) == "" {
		return plan.Object{}, errOvertaken
	}
	public, addressed := r.Fields.Bool(serverPublic), r.Inputs.String(serverAddresses) != ""
	body := document{
		"server_type": r.Fields.String(serverTypeName), "image": r.Inputs.String(serverImageID), "location": r.Fields.String(fieldLocation),
		"user_data": r.Inputs.String(serverPayload), "ssh_keys": r.Inputs.Set(serverKeys), "start_after_create": !addressed,
		"public_net": schema.ServerCreatePublicNet{EnableIPv4: public, EnableIPv6: public, IPv4ID: numberOf(r.Fields.String(serverPrimaryIP))},
	}
	if network := numberOf(r.Inputs.String(serverNetwork)); network != 0 && !addressed {
		body["networks"] = []int64{network}
	}
	if volume := numberOf(r.Inputs.String(serverVolume)); volume != 0 {
		body["volumes"], body["automount"] = []int64{volume}, false
	}
	if group := numberOf(r.Inputs.String(serverPlacement)); group != 0 {
		body["placement_group"] = group
	}
	o, started, err := c.servers().post(ctx, r, body, map[string]string{
		labelRole: r.Fields.String(serverRole), labelImage: r.Fields.String(serverImage),
		labelRevision: r.Fields.String(serverUserData), labelNetwork: r.Inputs.String(labelNetwork),
	})
	made, _ := o.Data.(member[schema.Server])
	o.Pending, o.Data = true, creation{started, r, made}
	return o, withOrder(r, err)
}

// withOrder says which server could not be had.
func withOrder(r plan.Resource, err error) error {
	if api.Is(err, api.SoldOut) {
		return fmt.Errorf("server type %s in %s: %w", r.Fields.String(serverTypeName), r.Fields.String(fieldLocation), err)
	}
	return err
}

func (c *cluster) awaitServer(ctx context.Context, o plan.Object) (plan.Object, error) {
	all := c.servers()
	asked, isNew := o.Data.(creation)
	if !isNew || asked.Action == nil {
		return c.awaitListed(ctx, o, &c.starting, all.list)
	}
	if err := c.api.Await(ctx, *asked.Action); errors.Is(err, api.ErrActionFailed) {
		return o, c.giveUp(ctx, o, withOrder(asked.resource, err))
	} else if err != nil {
		return o, err
	}
	err := c.api.Await(ctx, asked.NextActions...)
	switch {
	case err != nil && !errors.Is(err, api.ErrActionFailed):
		return o, err
	case err == nil && asked.resource.Inputs.String(serverAddresses) == "":
		// Its public address is known already, and the executor lists all servers once more.
		o.Pending, o.Data = false, asked.made
		return o, nil
	}
	fresh, err := all.get(ctx, o.ID)
	if api.Is(err, api.NotFound) {
		return o, plan.ErrGone
	} else if err == nil {
		err = c.equip(ctx, fresh, asked.resource)
	}
	fresh.Pending = false
	return fresh, err
}

// giveUp deletes what a failed creation has left, which has never run. Unless the failure would recur, the executor then starts over.
func (c *cluster) giveUp(ctx context.Context, o plan.Object, cause error) error {
	if err := c.servers().delete(ctx, o); err != nil {
		return fmt.Errorf("%s, and deleting what it left: %w", cause.Error(), err)
	}
	if !plan.IsTransient(cause) {
		return cause
	}
	c.report.Warn("server %s is made again, since %v", o.Name, cause)
	return plan.ErrGone
}

// equip gives a server what it lacks of its network and its volume, and then starts one that has never run.
func (c *cluster) equip(ctx context.Context, o plan.Object, r plan.Resource) error {
	if network := r.Inputs.String(serverNetwork); network != "" && o.Attrs[network] == "" {
		if err := c.attach(ctx, o, network, strings.Fields(r.Inputs.String(serverAddresses))); err != nil {
			return fmt.Errorf("attaching it to the network: %w", err)
		}
	}
	if volume := r.Inputs.String(serverVolume); volume != "" && !slices.Contains(o.Fields.Set(serverVolumes), volume) {
		if err := c.api.Act(ctx, http.MethodPost, volume+"/actions/attach", document{"server": numberOf(o.ID), "automount": false}); err != nil {
			return fmt.Errorf("attaching %s: %w", volume, err)
		}
	}
	if r.Fields.Bool(serverOn) && !o.Fields.Bool(serverOn) {
		return c.servers().act(ctx, o, "poweron", nil)
	}
	return nil
}

// attach takes the first of the addresses that is free, or else any.
func (c *cluster) attach(ctx context.Context, o plan.Object, network string, choices []string) error {
	for _, address := range choices {
		if err := c.servers().act(ctx, o, "attach_to_network", document{"network": numberOf(network), "ip": address}); !api.Is(err, api.AddressTaken) {
			return err
		}
	}
	return c.servers().act(ctx, o, "attach_to_network", document{"network": numberOf(network)})
}
