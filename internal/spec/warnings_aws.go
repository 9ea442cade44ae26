package spec

import "slices"

// warnOfAWS is the part of Warnings for a valid, defaulted cluster on AWS.
func (c Config) warnOfAWS(warn func(format string, args ...any)) {
	s := c.Cluster.Spec
	if s.Networking.CNI != nil {
		warn("networking is cni: nodes are not Ready until you install a pod network, which must encapsulate or use the VPC's own addresses")
	}
	if s.APIBalancer().AccessLog.Bucket != "" {
		warn("api.loadBalancer.accessLog is set on the load balancer, but AWS logs only TLS listeners and the API's is TCP; use kubeAPIServer.auditLogPath")
	}
	if c.HasBastion() && s.SSHKeyName == "" && len(c.SSHCredentials) == 0 {
		warn("the cluster has a bastion and no SSH key; store one with `slipway create sshpublickey`, or set sshKeyName")
	}
	members := map[string]int{}
	for _, group := range c.Groups {
		name, g := group.Metadata.Name, group.Spec
		if metadata := g.InstanceMetadata; g.Role == GroupControlPlane && (metadata.HopLimit() > 1 || metadata.Tokens() != "required") {
			warn("instance group %s: with this instanceMetadata any pod there can use the control plane's role, which reads the cluster's keys", name)
		}
		if slices.ContainsFunc(g.SuspendProcesses, func(p string) bool { return p == "Launch" || p == "HealthCheck" || p == "ReplaceUnhealthy" }) {
			warn("instance group %s: with these suspendProcesses a lost instance is not replaced", name)
		}
		if g.Role != GroupControlPlane {
			continue
		}
		members[c.Place(group, 0).Zone]++
		if g.MaxInstanceLifetime.Or(0) > 0 || g.MaxPrice != "" {
			warn("instance group %s: with maxPrice or maxInstanceLifetime AWS ends control-plane instances without regard for etcd's quorum", name)
		}
	}
	if total := len(c.etcdGroups()); len(members) == 1 && total > 1 {
		warn("all %d control-plane groups are in one zone, so the API does not outlive that zone", total)
	}
}
