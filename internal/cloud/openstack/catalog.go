package openstack

import (
	"context"
	"net/http"
	"net/url"
	"regexp"
	"slices"

	"github.com/gophercloud/gophercloud/v2"
	"golang.org/x/sync/errgroup"

	"github.com/slipway/slipway/internal/cloud/openstack/rest"
)

// ComputeFacts are what a survey learns of the things that servers are made from.
// Where one is nil, the spec's names stand for IDs, and are not checked.
type ComputeFacts struct {
	// Catalog is read only if something is to be created, or may differ from the spec.
	Catalog *Catalog
	// SecurityGroups are all that the user sees, in any project.
	SecurityGroups []SecurityGroup
}

// SecurityGroup is one of Neutron's.
type SecurityGroup struct {
	Named
	ProjectID   string `json:"tenant_id"`
	Description string
}

// Catalog is what a cloud offers.
type Catalog struct {
	// Images has those that the spec names, and all others if one of those is missing.
	Images      []Image
	Flavors     []Flavor
	Zones       []string
	VolumeZones []string
	VolumeTypes []Named
	KeyPairs    []string
	// NovaVersion is the number after "2." in the microversion that Slipway uses.
	NovaVersion int
	// GrowsInUse says that Cinder's API can extend a volume that is attached.
	GrowsInUse bool
}

// Named is something that a spec gives by name or by ID.
type Named struct{ ID, Name string }

func (n Named) named() Named { return n }

// Image is one of Glance's.
type Image struct {
	Named
	Status string
	// MinDisk is in GiB, MinRAM in MiB, and the sizes in bytes.
	MinDisk     int `json:"min_disk"`
	MinRAM      int `json:"min_ram"`
	Size        int64
	VirtualSize int64 `json:"virtual_size"`
}

// disk returns the GiB that the image needs.
func (i Image) disk() int { return max(i.MinDisk, int((max(i.Size, i.VirtualSize)+1<<30-1)>>30), 1) }

// Flavor is one of Nova's. RAM is in MiB, and Disk in GiB.
type Flavor struct {
	Named
	VCPUs, RAM, Disk int
}

// lookUpCompute reads what even a survey without changes needs.
func (c *cluster) lookUpCompute(ctx context.Context, facts *ComputeFacts) error {
	return c.retry(ctx, "the list of security groups", func(ctx context.Context) error {
		fields := url.Values{"fields": {"id", "name", "tenant_id", "description"}}
		groups, err := rest.List[SecurityGroup](ctx, c.neutron, "security-groups", "security_groups", fields)
		facts.SecurityGroups = append([]SecurityGroup{}, groups...)
		return err
	})
}

// lookUpCatalog reads the catalog if a design from the other facts asks for it.
func (c *cluster) lookUpCatalog(ctx context.Context, facts *Facts) error {
	if d, _ := newDesign(c.Request, facts); !d.compute.askedForCatalog {
		return nil
	}
	return c.readCatalog(ctx, &facts.Compute)
}

func (c *cluster) readCatalog(ctx context.Context, facts *ComputeFacts) error {
	catalog := &Catalog{}
	group, ctx := errgroup.WithContext(ctx)
	read := func(what string, call func(context.Context) error) {
		group.Go(func() error { return c.retry(ctx, what, call) })
	}
	read("the list of images", func(ctx context.Context) (err error) {
		catalog.Images, err = c.findImages(ctx)
		return err
	})
	read("the list of flavors", func(ctx context.Context) (err error) {
		if catalog.NovaVersion, err = c.novaVersion(ctx); err == nil {
			catalog.Flavors, err = listNova[Flavor](ctx, c, "flavors/detail", "flavors", nil)
		}
		return err
	})
	read("the list of zones", func(ctx context.Context) (err error) {
		catalog.Zones, err = availableZones(ctx, c.nova)
		return err
	})
	read("the list of volume zones", func(ctx context.Context) (err error) {
		catalog.VolumeZones, err = availableZones(ctx, c.cinder)
		return err
	})
	read("the list of volume types", func(ctx context.Context) (err error) {
		catalog.VolumeTypes, err = rest.List[Named](ctx, atVersion(c.cinder, cinderOnlineGrowth), "types", "volume_types", nil)
		if catalog.GrowsInUse = !rest.HasStatus(err, http.StatusNotAcceptable); !catalog.GrowsInUse {
			catalog.VolumeTypes, err = rest.List[Named](ctx, c.cinder, "types", "volume_types", nil)
		}
		return err
	})
	read("the list of key pairs", func(ctx context.Context) error {
		pairs, err := c.allKeyPairs(ctx)
		for _, pair := range pairs {
			catalog.KeyPairs = append(catalog.KeyPairs, pair.Name)
		}
		return err
	})
	facts.Catalog = catalog
	return group.Wait()
}

func availableZones(ctx context.Context, service *gophercloud.ServiceClient) (names []string, err error) {
	zones, err := rest.List[struct {
		ZoneName  string
		ZoneState struct{ Available bool }
	}](ctx, service, "os-availability-zone", "availabilityZoneInfo", nil)
	for _, zone := range zones {
		if zone.ZoneState.Available {
			names = append(names, zone.ZoneName)
		}
	}
	return names, err
}

var imageIDForm = regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)

// findImages asks for each image alone: a public cloud has hundreds, and lists neither hidden nor community ones.
func (c *cluster) findImages(ctx context.Context) (images []Image, err error) {
	var names []string
	for _, group := range c.Config.Groups {
		names = append(names, group.Spec.Image)
	}
	missing := false
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		found, err := c.findImage(ctx, name)
		if err != nil {
			return nil, err
		}
		images, missing = append(images, found...), missing || len(found) == 0
	}
	if missing {
		all, err := rest.List[Image](ctx, c.glance, "images", "images", url.Values{"status": {"active"}, "limit": {"1000"}})
		return append(images, all...), err
	}
	return images, nil
}

func (c *cluster) findImage(ctx context.Context, name string) ([]Image, error) {
	if name == "" {
		return nil, nil
	}
	if imageIDForm.MatchString(name) {
		var image Image
		if err := exchange(ctx, c.glance, http.MethodGet, "images/"+name, nil, &image); !rest.IsGone(err) {
			return []Image{image}, err
		}
	}
	return rest.List[Image](ctx, c.glance, "images", "images", url.Values{"name": {name}})
}
