package hetzner

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"
	"golang.org/x/sync/errgroup"

	"github.com/slipway/slipway/internal/cloud/hetzner/api"
	"github.com/slipway/slipway/internal/cloud/placement"
	"github.com/slipway/slipway/internal/spec"
)

// What a new server is made from, unless its group says otherwise.
const defaultImage, defaultServerType = "ubuntu-24.04", "cx23"

// Catalog is what new things can be made from.
type Catalog struct {
	ServerTypes   []ServerType
	BalancerTypes []schema.LoadBalancerType
	// Images are Hetzner's own, and those that the spec names by ID.
	Images []schema.Image
	// SSHKeys are read only if the spec names one.
	SSHKeys []schema.SSHKey
	// OtherPlacementGroups counts those of the project that are not the cluster's.
	OtherPlacementGroups int

	// read is when the facts above were true.
	read time.Time
}

// ServerType is the SDK's, but tells a type that is sold out from a reply that does not say.
type ServerType struct {
	ID           int64
	Name         string
	Architecture string
	Disk         float32
	Locations    []Offer
}

// Offer is a server type in one location.
type Offer struct {
	Name        string
	Available   *bool
	Deprecation *schema.DeprecationInfo
}

func (c *cluster) readCatalog(ctx context.Context) (*Catalog, error) {
	catalog, s := &Catalog{read: time.Now()}, c.Config.Cluster.Spec
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		catalog.ServerTypes, err = api.List[ServerType](ctx, c.api, "server_types", nil)
		return err
	})
	group.Go(func() (err error) {
		catalog.Images, err = c.readImages(ctx)
		return err
	})
	group.Go(func() error {
		all, err := api.List[header](ctx, c.api, placements, nil)
		catalog.OtherPlacementGroups = len(slices.DeleteFunc(all, func(h header) bool { return h.Labels[labelCluster] == c.ClusterID }))
		return err
	})
	if s.API.LoadBalancer != nil {
		group.Go(func() (err error) {
			catalog.BalancerTypes, err = api.List[schema.LoadBalancerType](ctx, c.api, "load_balancer_types", nil)
			return err
		})
	}
	if s.SSHKeyName != "" {
		group.Go(func() (err error) {
			catalog.SSHKeys, err = api.List[schema.SSHKey](ctx, c.api, sshKeys, nil)
			return err
		})
	}
	return catalog, group.Wait()
}

func (c *cluster) readImages(ctx context.Context) ([]schema.Image, error) {
	images, err := api.List[schema.Image](ctx, c.api, "images", url.Values{"type": {"system", "app"}, "include_deprecated": {"true"}})
	if err != nil {
		return nil, err
	}
	for _, group := range c.Config.Groups {
		id, err := strconv.ParseInt(group.Spec.Image, 10, 64)
		if err != nil || slices.ContainsFunc(images, func(i schema.Image) bool { return i.ID == id }) {
			continue
		}
		var reply map[string]json.RawMessage
		if err := c.api.Read(ctx, fmt.Sprint("images/", id), &reply); api.Is(err, api.NotFound) {
			continue
		} else if err != nil {
			return nil, err
		}
		image, err := api.Field[schema.Image](reply, "image")
		if err != nil {
			return nil, err
		}
		images = append(images, image)
	}
	return images, nil
}

// catalog returns nil on a first pass, after which it is read.
func (d *design) catalog() *Catalog {
	d.wantsCatalog = true
	return d.facts.Catalog
}

func settingOf(group spec.InstanceGroup, field string) string {
	return spec.GroupPath(group.Metadata.Name, "spec."+field)
}

// chooseForServer checks all that a new server of the place would be made from.
func (d *design) chooseForServer(place placement.Place) (ServerType, schema.Image) {
	catalog, group := d.catalog(), place.Group
	if catalog == nil {
		return ServerType{}, schema.Image{}
	}
	if word := d.spec.SSHKeyName; word != "" && !slices.ContainsFunc(catalog.SSHKeys, func(k schema.SSHKey) bool { return named(word, k.Name, k.ID) }) {
		d.failf("spec.sshKeyName: the project has no SSH key %q; `hcloud ssh-key list` shows them", word)
	}
	word := strings.ToLower(cmp.Or(group.Spec.MachineType, defaultServerType))
	i := slices.IndexFunc(catalog.ServerTypes, func(t ServerType) bool { return named(word, t.Name, t.ID) })
	if i < 0 {
		d.failf("%s: Hetzner has no server type %q; in %s it has %s", settingOf(group, "machineType"), word, place.Zone, catalog.offeredIn(place.Zone))
		return ServerType{}, schema.Image{}
	}
	serverType := catalog.ServerTypes[i]
	if lack := serverType.lackIn(place.Zone, catalog.read); lack != "" && d.knowsLocation(place.Zone) {
		report := d.failf
		if strings.HasPrefix(lack, soldOut) && len(d.all(kindServer)) > 0 {
			// That may pass, and must not stand in the way of a cluster's other changes.
			report = d.warn
		}
		report("%s: the server type %s %s; choose another location, or one of %s", settingOf(group, "machineType"), serverType.Name, lack, catalog.offeredIn(place.Zone))
	}
	return serverType, d.chooseImage(group, serverType)
}

const soldOut = "is sold out in "

// lackIn says why a type cannot be had in a location, or returns "".
func (t ServerType) lackIn(location string, now time.Time) string {
	i := slices.IndexFunc(t.Locations, func(o Offer) bool { return o.Name == location })
	if i < 0 {
		return "is not offered in " + location
	}
	switch offer := t.Locations[i]; {
	case offer.Deprecation != nil && offer.Deprecation.UnavailableAfter.Before(now):
		return "is no longer sold in " + location
	case offer.Available != nil && !*offer.Available:
		return soldOut + location + " for now"
	}
	return ""
}

func (c *Catalog) offeredIn(location string) string {
	var names []string
	for _, t := range c.ServerTypes {
		if t.lackIn(location, c.read) == "" {
			names = append(names, t.Name)
		}
	}
	return cmp.Or(strings.Join(names, ", "), "none")
}

// chooseImage takes, of the images that share a name, the one for the type's processor.
func (d *design) chooseImage(group spec.InstanceGroup, serverType ServerType) schema.Image {
	word, setting := cmp.Or(group.Spec.Image, defaultImage), settingOf(group, "image")
	var others []string
	for _, image := range d.facts.Catalog.Images {
		name := *cmp.Or(image.Name, new(""))
		switch {
		case !named(word, name, image.ID):
			if image.Type == "system" && image.Architecture == serverType.Architecture {
				others = append(others, name)
			}
			continue
		case image.Architecture != serverType.Architecture && name == word:
			continue
		case image.Architecture != serverType.Architecture:
			d.failf("%s: image %s is for %s, and the server type %s is %s; choose one that suits the other", setting, word, image.Architecture, serverType.Name, serverType.Architecture)
		case image.Status != "available":
			d.failf("%s: image %s is %s; wait until it is available", setting, word, image.Status)
		case image.DiskSize > serverType.Disk:
			d.failf("%s: image %s needs a disk of %.0f GB, and the server type %s has %.0f; choose a larger machineType", setting, word, image.DiskSize, serverType.Name, serverType.Disk)
		}
		return image
	}
	d.failf("%s: Hetzner has no image %q for %s; give a snapshot's ID, or one of %s", setting, word, serverType.Architecture, strings.Join(others, ", "))
	return schema.Image{}
}
