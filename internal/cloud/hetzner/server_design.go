package hetzner

import (
	"cmp"
	"encoding/binary"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"

	"github.com/slipway/slipway/internal/cloud"
	"github.com/slipway/slipway/internal/cloud/placement"
	"github.com/slipway/slipway/internal/cloud/userdata"
	"github.com/slipway/slipway/internal/plan"
)

const longestUserData = 32 << 10

// addServers adds the resources of each place. The control plane's come first, so that it has the first claim to what is scarce.
func (d *design) addServers(firewalls []plan.Key) {
	key, spread := d.addSSHKey(), d.newSpreader()
	taken := d.takenAddresses()
	places := slices.Clone(d.places)
	slices.SortStableFunc(places, func(a, b placement.Place) int { return cmp.Compare(rank(a), rank(b)) })
	for _, place := range places {
		revision, payload := d.userData(place)
		r := plan.Resource{Key: plan.Key{Kind: kindServer, Name: place.Name}, Inputs: plan.Fields{}, Fields: plan.Fields{
			serverRole: string(place.Group.Spec.Role), fieldLocation: place.Zone, serverUserData: revision, serverPublic: place.Public,
		}}
		o, occupied := d.existing(kindServer, place.Name)
		if d.network.exists() {
			if r.Inputs[serverNetwork] = d.network.id; occupied && d.privateAddress(o) == "" {
				r.Fields[serverNetwork] = d.network.id
			}
		}
		if isCore(place) {
			d.addCore(place, r, o, taken)
		}
		if !occupied || !d.Booted[o.ID] {
			r.Fields[serverOn] = true
		}
		if occupied {
			d.compareServer(place, r.Fields, bodyOf[schema.Server](o))
		} else {
			r.Needs, r.Inputs[serverPayload] = firewalls, payload
			d.describeNew(place, r, key, spread)
		}
		d.add(r, place.Group)
	}
	d.keepEtcdData()
}

func rank(place placement.Place) int {
	if isCore(place) {
		return 0
	}
	return 1
}

// addCore gives a server of the control plane what outlives it. The object is zero if it has none.
func (d *design) addCore(place placement.Place, r plan.Resource, o plan.Object, taken map[netip.Addr]bool) {
	r.Inputs[serverVolume] = d.addVolume(place)
	if volume, _ := d.existing(kindVolume, place.Name); o.ID != "" && !slices.Contains(o.Fields.Set(serverVolumes), volume.ID) {
		r.Fields[serverVolume] = r.Inputs[serverVolume]
	}
	if place.Public {
		r.Fields[serverPrimaryIP] = d.addLasting(kindAddress, place, plan.Fields{})
	}
	if d.network.subnet.IsValid() && d.privateAddress(o) == "" {
		r.Inputs[serverAddresses] = strings.Join(d.privateChoices(place.Name, taken), " ")
	}
}

func (d *design) privateAddress(server plan.Object) string { return server.Attrs[d.network.current] }

func (d *design) takenAddresses() map[netip.Addr]bool {
	taken := map[netip.Addr]bool{}
	for _, address := range d.Addresses {
		taken[address] = true
	}
	for _, o := range d.facts.Objects {
		taken[optionalAddress(cmp.Or(d.privateAddress(o), o.Attrs[attrPrivate]))] = true
	}
	return taken
}

// privateChoices returns addresses for a server of the control plane, the one that its place had before first.
// The rest are from the top of the subnet, where Hetzner, which counts up from the bottom, gives none to a worker.
func (d *design) privateChoices(place string, taken map[netip.Addr]bool) (choices []string) {
	const most = 32
	if before := d.Addresses[place]; d.network.whole.Contains(before) {
		choices = append(choices, before.String())
	}
	subnet, top := d.network.subnet, d.network.subnet.Addr().As4()
	binary.BigEndian.PutUint32(top[:], binary.BigEndian.Uint32(top[:])|(1<<(32-subnet.Bits())-1))
	for address := netip.AddrFrom4(top).Prev(); len(choices) < most && address.Compare(subnet.Addr().Next()) > 0; address = address.Prev() {
		if !taken[address] {
			choices = append(choices, address.String())
		}
	}
	if len(choices) > 0 {
		taken[optionalAddress(choices[0])] = true
	}
	return choices
}

func (d *design) userData(place placement.Place) (revision, payload string) {
	data := userdata.Server{Hostname: place.Name, User: cloud.LoginUser, Key: d.LoginKey, OwnerKeys: d.Config.PublicKeys()}
	for _, part := range place.Group.Spec.AdditionalUserData {
		data.Parts = append(data.Parts, userdata.Part(part))
	}
	text, err := data.Render()
	if setting := settingOf(place.Group, "additionalUserData"); err != nil {
		d.failf("%s: %v", setting, err)
	} else if len(text) > longestUserData {
		d.failf("%s: with Slipway's own, the user data has %d KiB, and Hetzner takes 32; shorten it, or use fileAssets", setting, (len(text)+1023)/1024)
	}
	if revision = data.Revision(); d.spec.SSHKeyName != "" {
		revision += "-" + shortHash(d.spec.SSHKeyName)
	}
	return revision, string(text)
}

// describeNew adds what only a new server needs.
func (d *design) describeNew(place placement.Place, r plan.Resource, key plan.Key, spread spreader) {
	serverType, image := d.chooseForServer(place)
	d.types[place.Name] = serverType
	r.Fields[serverTypeName], r.Fields[serverImage] = serverType.Name, cmp.Or(place.Group.Spec.Image, defaultImage)
	keys := []any{plan.Ref{Key: key, Attr: attrName}}
	if catalog := d.catalog(); catalog != nil {
		for _, k := range catalog.SSHKeys {
			if named(d.spec.SSHKeyName, k.Name, k.ID) {
				keys = append(keys, k.Name)
			}
		}
	}
	r.Inputs[serverImageID], r.Inputs[serverKeys], r.Inputs[labelNetwork] = strconv.FormatInt(image.ID, 10), keys, d.network.mark
	if group, found := spread.choose(place); found {
		r.Inputs[serverPlacement] = group
	}
	hasProxy := d.spec.EgressProxy.HTTPProxy.Host+d.spec.EgressProxy.HTTPSProxy.Host != ""
	// Hetzner does not tell a server of its network's routes.
	routed := d.network.routed && len(place.Group.Spec.AdditionalUserData) > 0
	if !place.Public && !d.Mirror && !hasProxy && !routed {
		d.failf("%s: its servers have no public address, and Hetzner gives them no way out, so they could pull no image; make its subnets Public, "+
			"set egressProxy, name a mirror that holds the images (SLIPWAY_ASSETS or assets.fileRepository), "+
			"or use a network with a route to 0.0.0.0/0, and give the servers their default route and resolvers in additionalUserData",
			settingOf(place.Group, "subnets"))
	}
}

// compareServer adds the fields in which a server differs from what its group names. One that names nothing leaves it as it is.
func (d *design) compareServer(place placement.Place, fields plan.Fields, server schema.Server) {
	group := place.Group.Spec
	if word := strings.ToLower(group.MachineType); word != "" && !named(word, server.ServerType.Name, server.ServerType.ID) {
		fields[serverTypeName] = word
	}
	if word := group.Image; word != "" && word != server.Labels[labelImage] {
		if image := server.Image; image == nil || !named(word, *cmp.Or(image.Name, new("")), image.ID) {
			fields[serverImage] = word
		}
	}
	if fields[serverTypeName] != nil || fields[serverImage] != nil || place.Zone != server.Location.Name {
		d.chooseForServer(place)
	}
	if server.PublicNet.IPv4.Blocked {
		d.warn("Hetzner has blocked the address of server %s (%d); see its page in the console", place.Name, server.ID)
	}
}
