package kops

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/slipway/slipway/internal/spec"
)

func newGroup(cluster, name, role string, size int) Document {
	d := newDocument(KindInstanceGroup, name, cluster)
	d["spec"] = object{"role": role, "minSize": size, "maxSize": size}
	return d
}

// GroupOptions are the flags of `create instancegroup`.
type GroupOptions struct {
	Name, Role     string
	Subnets, Zones []string
}

// NewGroup returns a new group of a cluster, with kOps's sizes: two nodes, or one of any other role.
func NewGroup(cluster spec.Config, o GroupOptions) (Document, error) {
	role, ok := spec.ParseGroupRole(o.Role)
	if !ok {
		return nil, fmt.Errorf("--role %s: Slipway has no such role; choose node, control-plane, etcd or bastion", o.Role)
	}
	if _, err := Find(cluster, KindInstanceGroup, o.Name); err == nil {
		return nil, fmt.Errorf("instance group %q already exists; change it with `slipway edit instancegroup`", o.Name)
	}
	d := newGroup(cluster.Name(), o.Name, string(role), either(role == spec.GroupNode, 2, 1))
	if cluster.SetDefaults(); cluster.Cluster.Spec.CloudProvider == spec.CloudMetal {
		d["spec"] = object{"role": role, "hosts": []any{}}
	}
	if role == spec.GroupEtcd && cluster.OnAWS() {
		return nil, errors.New("--role etcd: on AWS etcd runs on the control plane; choose control-plane")
	}
	if cluster.OnCloud() {
		copyMachine(d, cluster, role)
	}
	if role != spec.GroupEtcd {
		d.put("nodeLabels", object{groupLabel: o.Name})
	}
	d.put("subnets", o.Subnets)
	d.put("zones", o.Zones)
	return d, nil
}

// copyMachine gives a new group the image and machine type of one with its role, or else of the last.
func copyMachine(d Document, cluster spec.Config, role spec.GroupRole) {
	var model spec.InstanceGroupSpec
	for _, group := range cluster.Groups {
		if model.Role != role && (group.Spec.Role != spec.GroupBastion || role == spec.GroupBastion) {
			model = group.Spec
		}
	}
	d.put("image", model.Image)
	d.put("machineType", model.MachineType)
}

func (c *creation) addGroup(name, role string, size int, m Machines, subnets []string) {
	d := newGroup(c.Name, name, role, size)
	d.put("nodeLabels", object{groupLabel: name})
	d.put("subnets", subnets)
	d.put("image", cmp.Or(m.Image, c.Image))
	d.put("tenancy", m.Tenancy)
	d.put("rootVolumeSize", m.VolumeSize)
	d.put("rootVolumeType", m.VolumeType)
	d.put("additionalSecurityGroups", m.SecurityGroups)
	if sizes := distinct(strings.Split(m.Sizes, ",")); len(sizes) > 0 {
		if d.put("machineType", sizes[0]); len(sizes) > 1 {
			d.put("mixedInstancesPolicy.instances", sizes)
		}
	}
	if c.AssociatePublicIP != nil {
		d.put("associatePublicIp", *c.AssociatePublicIP)
	}
	c.groups = append(c.groups, d)
}

var notInName = regexp.MustCompile(`[^-a-z0-9.]+`)

// zoneInName returns a zone as part of a group's name. OpenStack's zones are free text, such as AZ_1.
func zoneInName(zone string) string {
	return cmp.Or(strings.Trim(notInName.ReplaceAllString(strings.ToLower(zone), "-"), "-."), "zone")
}

// controlPlane makes one group for each machine, going round the zones.
func (c *creation) controlPlane() error {
	zones, least := c.ControlPlane.Zones, max(len(c.ControlPlane.Zones), 1)
	if len(zones) == 0 {
		zones = c.Nodes.Zones
	}
	count, err := c.ControlPlane.count("control-plane-count", least)
	if err != nil || count < least {
		return cmp.Or(err, fmt.Errorf("--control-plane-count %d: the control plane needs at least %d, one for each of its zones", count, least))
	}
	var places []string
	for i := range count {
		zone := zones[i%len(zones)]
		place := zoneInName(zone)
		if count > len(zones) {
			place = fmt.Sprintf("%s-%d", place, 1+i/len(zones))
		}
		// Master is how v1alpha2 spells the role.
		c.addGroup("control-plane-"+place, "Master", 1, c.ControlPlane, []string{zone})
		if c.Cloud == spec.CloudOpenStack && count > len(zones) {
			keepApart(c.groups[len(c.groups)-1])
		}
		places = append(places, place)
	}
	c.etcd(places)
	return nil
}

func (c *creation) etcd(places []string) {
	var members, clusters []object
	for i, name := range memberNames(places) {
		member := object{"name": name, "instanceGroup": "control-plane-" + places[i]}
		if *cmp.Or(c.EncryptEtcdStorage, new(c.Cloud == spec.CloudAWS)) {
			member["encryptedVolume"] = true
		}
		if c.EtcdStorageType != "" {
			member["volumeType"] = c.EtcdStorageType
		}
		members = append(members, member)
	}
	if len(c.EtcdClusters) == 0 {
		c.EtcdClusters = []string{"main", "events"}
	}
	for _, name := range distinct(c.EtcdClusters) {
		clusters = append(clusters, object{
			"name": name, "etcdMembers": members, "manager": object{"backupRetentionDays": 90},
			"cpuRequest": either(name == "main", "200m", "100m"), "memoryRequest": "100Mi",
		})
	}
	c.cluster.put("etcdClusters", clusters)
}

// memberNames leaves of each place what tells it from the others, but at least one character.
func memberNames(places []string) (names []string) {
	common := places[0][:len(places[0])-1]
	for slices.ContainsFunc(places, func(place string) bool { return !strings.HasPrefix(place[:len(place)-1], common) }) {
		common = common[:len(common)-1]
	}
	for _, place := range places {
		name := place[len(common):]
		if name[0] >= '0' && name[0] <= '9' {
			name = "etcd-" + name
		}
		names = append(names, name)
	}
	return names
}

// nodes spreads the workers over one group for each zone.
func (c *creation) nodes() error {
	zones := c.Nodes.Zones
	count, err := c.Nodes.count("node-count", len(zones))
	for i, zone := range zones {
		subnets := c.subnetsOf(zone)
		if len(subnets) > 1 {
			subnets = subnets[1:]
		}
		c.addGroup("nodes-"+zoneInName(zone), "Node", (count+len(zones)-1-i)/len(zones), c.Nodes, subnets)
	}
	if c.Bastion {
		c.addGroup("bastions", "Bastion", 1, Machines{Image: c.BastionImage}, c.bastionSubnets())
	}
	return err
}
