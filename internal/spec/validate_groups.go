package spec

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/slipway/slipway/internal/spec/source"
)

// census counts a cluster's machines, whether they are listed or only sized.
type census struct {
	machines, nodes, controlPlanes, etcd, workers int
}

func (c Config) census() census {
	var total census
	add := func(roles []Role, n int) {
		host := Host{Roles: roles}
		total.machines += n
		if host.Has(RoleControlPlane) || host.Has(RoleWorker) {
			total.nodes += n
		}
		for role, sum := range map[Role]*int{RoleControlPlane: &total.controlPlanes, RoleEtcd: &total.etcd, RoleWorker: &total.workers} {
			if host.Has(role) {
				*sum += n
			}
		}
	}
	for _, group := range c.Groups {
		if size := group.Spec.MinSize; len(group.Spec.Hosts) == 0 && size != nil {
			add(group.Spec.Role.Roles(), min(max(*size, 0), MaxHosts+1))
		}
		for _, host := range group.Spec.Hosts {
			add(group.Complete(host).Roles, 1)
		}
	}
	return total
}

// claims records which host first used a name or an address.
type claims map[string]string

func (v *validator) claim(taken claims, path, what, host string) {
	if first, ok := taken[what]; ok {
		v.failf(path, "hosts %q and %q have the same %s; each machine needs its own, and is listed once", first, host, what)
		return
	}
	taken[what] = host
}

func (v *validator) groups() {
	taken := claims{}
	for _, group := range v.Config.Groups {
		v.group(group, taken)
	}
	total := v.Config.census()
	if total.controlPlanes == 0 {
		v.failf("groups", "the cluster has no control-plane machine; it needs at least one")
	}
	if total.etcd == 0 {
		v.failf("groups", "the cluster has no etcd machine; it needs at least one")
	}
	if total.machines > MaxHosts {
		v.failf("groups", "the cluster has more than the limit of %d machines", MaxHosts)
	}
}

// checkGroupName leaves room for the names of machines, which are made from it.
func checkGroupName(name string) error {
	if len(name) > 57 {
		return fmt.Errorf("%q is longer than 57 characters, which leaves no room for a number in the 63 of a node's name; shorten it", name)
	}
	return checkSubdomain(name)
}

func (v *validator) group(group InstanceGroup, taken claims) {
	path, s := GroupPath(group.Metadata.Name, "spec"), group.Spec
	if !slices.Contains([]GroupRole{GroupControlPlane, GroupNode, GroupEtcd}, s.Role) && (s.Role != GroupBastion || !v.Config.OnCloud()) {
		v.failf(path+".role", "%q is not a role that this release supports; use ControlPlane, Node or Etcd, or on a cloud Bastion", s.Role)
	}
	v.labels(path+".nodeLabels", s.NodeLabels)
	v.taints(path+".taints", nil, s.Taints)
	v.machineSettings(path, s.SysctlParameters, s.FileAssets, s.Hooks)
	v.typed(path+".kubelet", reflect.ValueOf(s.Kubelet), "")
	v.typed(path+".rollingUpdate", reflect.ValueOf(s.RollingUpdate), "")
	if cloud := v.Config.Cluster.Spec.CloudProvider; (cloud == CloudLocal || v.Config.OnCloud() && !v.Config.OnHetzner()) && len(s.Hosts) > 0 {
		v.failf(path+".hosts", "cloudProvider %s makes its own machines; give minSize instead, or use cloudProvider metal", cloud)
	}
	for i, host := range s.Hosts {
		v.host(fmt.Sprintf("%s.hosts[%d]", path, i), group, host, taken)
	}
}

func (v *validator) host(path string, group InstanceGroup, host Host, taken claims) {
	v.check(path+".name", checkNodeName(host.Name))
	v.claim(taken, path+".name", fmt.Sprintf("node name %q", strings.ToLower(host.Name)), host.Name)
	if host.Robot != "" {
		v.claim(taken, path+".robot", fmt.Sprintf("dedicated server %q", host.Robot), host.Name)
	}
	if host.Address != "" || host.Robot == "" && isHostName(host.Name) {
		address := cmp.Or(host.Address, host.Name)
		v.check(path+".address", checkSSHAddress(address))
		port := cmp.Or(host.SSH.Port, v.Config.Cluster.Spec.SSH.Port, 22)
		v.claim(taken, path+".address", fmt.Sprintf("SSH address %q", net.JoinHostPort(strings.ToLower(address), strconv.Itoa(port))), host.Name)
	}
	address := func(field, value string) {
		if err := CheckNodeAddress(value); err != nil {
			v.check(path+field, err)
			return
		}
		v.claim(taken, path+field, "node address "+value, host.Name)
	}
	if host.NodeAddress != "" {
		address(".nodeAddress", host.NodeAddress)
	}
	if host.AccessAddress != "" && host.AccessAddress != host.NodeAddress {
		address(".accessAddress", host.AccessAddress)
	}
	for i, role := range host.Roles {
		if role != RoleControlPlane && role != RoleEtcd && role != RoleWorker {
			v.failf(path+".roles", "%q is not a role; use control-plane, etcd or worker", role)
		} else if slices.Index(host.Roles, role) < i {
			v.failf(path+".roles", "%s is listed twice", role)
		}
	}
	v.labels(path+".nodeLabels", host.NodeLabels)
	v.taints(path+".taints", group.Spec.Taints, host.Taints)
	v.ssh(path+".ssh", host.SSH)
}

func (v *validator) labels(path string, labels map[string]string) {
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		// A cluster's name may be longer than a label's value, and is checked as a name.
		if key != clusterLabel || !strings.HasSuffix(path, "metadata.labels") {
			v.check(path+"."+source.Printable(key), checkLabel(key, labels[key]))
		}
	}
}

func (v *validator) taints(path string, inherited, own []string) {
	seen := map[string]bool{}
	for _, taint := range inherited {
		if identity, err := checkTaint(taint); err == nil {
			seen[identity] = true
		}
	}
	v.each(path, own, func(taint string) error {
		identity, err := checkTaint(taint)
		if err == nil && seen[identity] {
			return fmt.Errorf("the taint %s is given twice for one node; keep one", identity)
		}
		seen[identity] = true
		return err
	})
}

func (v *validator) ssh(path string, ssh SSH) {
	v.check(path+".user", checkUser(ssh.User))
	v.check(path+".port", checkPort(ssh.Port))
	v.check(path+".privateKeyFile", checkLocalPath(ssh.PrivateKeyFile))
	if bastion := ssh.Bastion; bastion != nil {
		v.check(path+".bastion.address", checkSSHAddress(bastion.Address))
		v.ssh(path+".bastion", SSH{User: bastion.User, Port: bastion.Port, PrivateKeyFile: bastion.PrivateKeyFile})
	}
}
