package openstack

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/slipway/slipway/internal/cloud/openstack/rest"
	"github.com/slipway/slipway/internal/cloud/placement"
	"github.com/slipway/slipway/internal/spec"
)

// catalog returns nil until the catalog is read. Asking for it is what has it read.
func (d *design) catalog() *Catalog {
	d.compute.askedForCatalog = true
	return d.facts.Compute.Catalog
}

func settingOf(group spec.InstanceGroup, name string) string {
	return "instance group " + group.Metadata.Name + ": " + name
}

// oneOf returns the thing with that ID, or else the only one with that name.
func oneOf[T interface{ named() Named }](setting, what, wanted string, all []T) (found T, err error) {
	var names, ids []string
	for _, thing := range all {
		n := thing.named()
		if n.ID == wanted {
			return thing, nil
		}
		if n.Name == wanted && !slices.Contains(ids, n.ID) {
			found, ids = thing, append(ids, n.ID)
		}
		names = append(names, cmp.Or(n.Name, n.ID))
	}
	switch {
	case wanted == "":
		err = fmt.Errorf("%s is not set; %s", setting, rest.Offer(wanted, names))
	case len(ids) == 0:
		err = rest.NoSuch(setting, what, wanted, names)
	case len(ids) > 1:
		slices.Sort(ids)
		err = fmt.Errorf("%s: more than one %s is called %q; give the ID of one: %s", setting, what, wanted, strings.Join(ids, ", "))
	}
	return found, err
}

func (d *design) additionalSecurityGroup(group spec.InstanceGroup, name string) string {
	if d.facts.Compute.SecurityGroups == nil {
		return name
	}
	// An admin sees every project's.
	candidates := d.facts.Compute.SecurityGroups
	own := slices.DeleteFunc(slices.Clone(candidates), func(g SecurityGroup) bool { return g.ProjectID != d.facts.ProjectID || g.Name != name })
	if len(own) > 0 {
		candidates = own
	}
	return choose(d, settingOf(group, "spec.additionalSecurityGroups"), "security group", name, candidates).ID
}

func (d *design) image(group spec.InstanceGroup) (Image, error) {
	name, setting := group.Spec.Image, settingOf(group, "spec.image")
	catalog := d.catalog()
	if catalog == nil {
		return Image{Named: Named{name, name}}, nil
	}
	active := slices.DeleteFunc(slices.Clone(catalog.Images), func(i Image) bool { return i.Status != "active" })
	image, err := oneOf(setting, "image", name, active)
	if err == nil {
		return image, nil
	}
	if idle, idleErr := oneOf(setting, "image", name, catalog.Images); idleErr == nil {
		err = fmt.Errorf("%s: the image %q is %s, and only an active one boots; wait for it, or choose another", setting, name, idle.Status)
	}
	return Image{}, err
}

// flavor returns the group's flavor, or, if it names none, the smallest that suits its role.
func (d *design) flavor(group spec.InstanceGroup, image Image) (Flavor, error) {
	name, setting := group.Spec.MachineType, settingOf(group, "spec.machineType")
	catalog := d.catalog()
	if catalog == nil {
		return Flavor{Named: Named{Name: name}}, nil
	}
	onVolume := group.OpenStack().BootFromVolume
	fitting := slices.DeleteFunc(slices.Clone(catalog.Flavors), func(f Flavor) bool {
		return f.RAM < image.MinRAM || !onVolume && f.Disk != 0 && f.Disk < image.disk()
	})
	var choices []string
	for _, f := range fitting {
		choices = append(choices, f.Name)
	}
	if name == "" {
		least := leastFlavor(group.Spec.Role)
		fitting = slices.DeleteFunc(fitting, func(f Flavor) bool { return f.VCPUs < least.VCPUs || f.RAM < least.RAM || !onVolume && f.Disk == 0 })
		if len(fitting) == 0 {
			return Flavor{}, fmt.Errorf("%s is not set, and no flavor with a disk has %d cores and %d MiB; %s", setting, least.VCPUs, least.RAM, rest.Offer(name, choices))
		}
		return slices.MinFunc(fitting, func(a, b Flavor) int {
			return cmp.Or(cmp.Compare(a.VCPUs, b.VCPUs), cmp.Compare(a.RAM, b.RAM), cmp.Compare(a.Disk, b.Disk), cmp.Compare(a.Name, b.Name))
		}), nil
	}
	flavor, err := oneOf(setting, "flavor", name, catalog.Flavors)
	if err == nil && !slices.Contains(fitting, flavor) {
		err = fmt.Errorf("%s: the flavor %q has %d MiB of memory and %d GiB of disk, and the image %q needs %d and %d; %s",
			setting, name, flavor.RAM, flavor.Disk, image.Name, image.MinRAM, image.disk(), rest.Offer("", choices))
	}
	return flavor, err
}

func leastFlavor(role spec.GroupRole) Flavor {
	switch role {
	case spec.GroupBastion:
		return Flavor{VCPUs: 1, RAM: 512}
	case spec.GroupControlPlane:
		return Flavor{VCPUs: 2, RAM: 4096}
	default:
		return Flavor{VCPUs: 2, RAM: 2048}
	}
}

func (d *design) checkZone(place placement.Place) {
	if catalog := d.catalog(); catalog != nil && place.Zone != "" && !slices.Contains(catalog.Zones, place.Zone) {
		setting := "the zone of subnet " + place.Subnet.Name
		if len(place.Group.Spec.Zones) > 0 {
			setting = settingOf(place.Group, "spec.zones")
		}
		d.fail(rest.NoSuch(setting, "available zone", place.Zone, catalog.Zones))
	}
}

// volumeType returns the name by which Cinder shows a type, or "" for its default.
func (d *design) volumeType(setting, wanted string) (string, error) {
	if wanted == "" || d.catalog() == nil {
		return wanted, nil
	}
	found, err := oneOf(setting, "volume type", wanted, d.catalog().VolumeTypes)
	return found.Name, err
}

// volumeZone returns the zone for a new volume of a place, or "" if Cinder is to choose.
func (d *design) volumeZone(place placement.Place) string {
	const settings = "spec.cloudConfig.openstack.blockStorage"
	storage := d.Config.Cluster.Spec.CloudConfig.OpenStack.BlockStorage
	zone, catalog := storage.VolumeZone(place.Zone), d.catalog()
	switch {
	case zone == "" || catalog == nil || slices.Contains(catalog.VolumeZones, zone):
	case storage.OverrideVolumeZone != "":
		d.fail(rest.NoSuch(settings+".override-volume-az", "volume zone", zone, catalog.VolumeZones))
	case len(catalog.VolumeZones) == 1:
		return catalog.VolumeZones[0]
	case slices.Contains(catalog.Zones, zone):
		d.fail(fmt.Errorf("there is no volume zone %q for the servers of that zone; under %s, set ignore-volume-az, or set override-volume-az and %s",
			zone, settings, rest.Offer("", catalog.VolumeZones)))
	}
	return zone
}
