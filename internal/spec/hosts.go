package spec

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// Name returns the cluster's name.
func (c Config) Name() string { return c.Cluster.Metadata.Name }

// Hosts returns the hosts that the groups list, sorted by name, each completed
// from its group and from the cluster's SSH defaults.
func (c Config) Hosts() []Host {
	var hosts []Host
	for _, group := range c.Groups {
		for _, host := range group.Spec.Hosts {
			host = group.Complete(host)
			host.SSH = host.SSH.Or(c.Cluster.Spec.SSH)
			host.Existing = c.OnCloud()
			hosts = append(hosts, host)
		}
	}
	slices.SortFunc(hosts, func(a, b Host) int { return cmp.Compare(a.Name, b.Name) })
	return hosts
}

// Complete gives a host its node name and what it inherits from the group.
func (g InstanceGroup) Complete(host Host) Host {
	host.Group = g.Metadata.Name
	if host.Robot == "" {
		host.Address = cmp.Or(host.Address, host.Name)
	}
	host.Name = strings.ToLower(host.Name)
	if len(host.Roles) == 0 {
		host.Roles = g.Spec.Role.Roles()
	}
	labels := map[string]string{}
	maps.Copy(labels, g.Spec.NodeLabels)
	maps.Copy(labels, host.NodeLabels)
	host.NodeLabels = labels
	host.Taints = slices.Concat(g.Spec.Taints, host.Taints)
	return host
}

// Roles returns the roles that a group's machines have by default.
func (r GroupRole) Roles() []Role {
	switch r {
	case GroupControlPlane:
		return []Role{RoleControlPlane, RoleEtcd}
	case GroupEtcd:
		return []Role{RoleEtcd}
	case GroupBastion:
		return nil
	default:
		return []Role{RoleWorker}
	}
}

// Has reports whether the host has the role.
func (h Host) Has(role Role) bool { return slices.Contains(h.Roles, role) }

// Or fills what s leaves empty from defaults.
func (s SSH) Or(defaults SSH) SSH {
	return SSH{
		User:           cmp.Or(s.User, defaults.User),
		Port:           cmp.Or(s.Port, defaults.Port),
		PrivateKeyFile: cmp.Or(s.PrivateKeyFile, defaults.PrivateKeyFile),
		Become:         cmp.Or(s.Become, defaults.Become),
		Bastion:        cmp.Or(s.Bastion, defaults.Bastion),
		Password:       cmp.Or(s.Password, defaults.Password),
		BecomePassword: cmp.Or(s.BecomePassword, defaults.BecomePassword),
	}
}
