package spec

import (
	"fmt"
	"slices"
	"strings"
)

// Warnings returns what is valid but probably unwise.
func (c Config) Warnings() []string {
	c.SetDefaults()
	var warnings []string
	warn := func(format string, args ...any) { warnings = append(warnings, fmt.Sprintf(format, args...)) }

	var shared []string
	for _, host := range c.Hosts() {
		if host.Has(RoleEtcd) && host.Has(RoleWorker) && !host.Has(RoleControlPlane) {
			shared = append(shared, host.Name)
		}
	}
	if len(shared) > 0 {
		warn("etcd runs on a worker (%s): root there, or a privileged pod, owns the whole cluster", strings.Join(shared, ", "))
	}
	total := c.census()
	if total.etcd > 0 && total.etcd%2 == 0 {
		warn("etcd has an even number of members: %d survive no more failures than %d; use an odd number", total.etcd, total.etcd-1)
	}
	if total.etcd > 7 {
		warn("etcd has %d members, and each one slows every write; 3 or 5 are usual", total.etcd)
	}
	if total.workers == 0 {
		warn("the cluster has no worker: only pods that tolerate the control plane's taint will run")
	}

	s := c.Cluster.Spec
	for _, network := range []string{NetworkCilium, NetworkKubeRouter} {
		if path := "spec.networking." + network; slices.ContainsFunc(s.Waive, func(w string) bool { return covers(w, path) && covers(path, w) }) && s.Networking.Builtin != nil {
			warn("%s is waived, so the cluster has the built-in network, which does not enforce NetworkPolicy; for a new cluster with %s, waive only the keys that are refused", path, network)
		}
	}
	const kubeletDefaultMaxPods = 110
	if mask := s.KubeControllerManager.NodeCIDRMaskSize; s.Networking.Builtin != nil && s.Kubelet.MaxPods == 0 && mask > 0 && mask <= 28 && podAddresses(mask) < kubeletDefaultMaxPods {
		warn("each node has addresses for %d pods but accepts %d; lower the kubelet's maximum", podAddresses(mask), kubeletDefaultMaxPods)
	}
	const kubeletPort = 10250
	if first, _, err := parsePortRange(s.KubeAPIServer.ServiceNodePortRange); err == nil && first <= kubeletPort {
		warn("the node port range starts at %d: a Service could take over a port that SSH, etcd or Kubernetes itself uses", first)
	}
	for _, group := range c.Groups {
		if group.expectsScaling() && !c.OnAWS() {
			warn("instance group %s gets %s: nothing scales it up to its maxSize", group.Metadata.Name, count(*group.Spec.MinSize, "machine"))
		}
	}
	if c.OnCloud() {
		c.warnOfCloud(warn)
	}
	return warnings
}

// expectsScaling reports whether a group with its defaults leaves room to grow.
func (g InstanceGroup) expectsScaling() bool { return *g.Spec.MaxSize > *g.Spec.MinSize }
