package spec

const (
	otherClouds   = "applies to other clouds only, in kOps too"
	forController = "written to cloud.conf in the Secret kube-system/cloud-config, which Slipway's cloud controller reads"
	noController  = "Slipway runs its own cloud controller, which needs no settings"
	openStackPath = "spec.cloudConfig.openstack"
)

// openStackClusterFields take the place of hostClusterFields. A field of the types that has no row is applied.
var openStackClusterFields = []field{
	{paths: "spec.masterPublicName", status: Applied, reason: "in the API servers' certificates, and the name of the DNS record if there is one"},
	{paths: openStackPath + ".loadbalancer.floatingSubnet", status: Applied, reason: "for the floating IPs of servers too"},
	{paths: "spec.networkCIDR", status: Translated, reason: "divided among the subnets that have neither cidr nor id"},

	{paths: "spec.etcdClusters.etcdMembers.encryptedVolume", same: off, status: Refused, reason: "Cinder encrypts by volume type; name an encrypted one in volumeType, and remove this"},
	{paths: "spec.subnets.ipv6CIDR", status: Refused, reason: "this release supports IPv4 only"},
	{paths: under("spec.api.loadBalancer", "sslCertificate sslPolicy"), status: Refused, reason: "the load balancer passes TLS on to the API servers, and has no certificate of its own"},
	{paths: under("spec.api.loadBalancer", "securityGroupOverride additionalSecurityGroups"), status: Refused, reason: "kubernetesApiAccess says who may reach the load balancer; list the ranges there"},
	{paths: "spec.topology.bastion.loadBalancer", choice: true, status: Refused, reason: "a bastion is reached at its own floating IP; remove this"},
	{paths: "spec.externalDns", status: Refused, reason: "Slipway writes the records of the API and the bastion only; install external-dns with its Helm chart"},
	{paths: "spec.serviceAccountIssuerDiscovery", status: Refused, reason: "Slipway publishes no OIDC documents; publish them yourself, and set kubeAPIServer.serviceAccountIssuer"},
	{paths: "spec.target", status: Ignored, reason: "applies to Terraform output, which Slipway does not write for OpenStack"},

	{paths: "spec.api.dns", choice: true, status: Ignored, reason: "says nothing more: the API has a load balancer only with api.loadBalancer, and a DNS record only as topology.dns says"},
	{paths: "spec.project", status: Ignored, reason: "names a project of Google's; on OpenStack the project is the one that you sign in to"},
	{paths: "spec.subnets.region", status: Ignored, reason: "the region is the one that you sign in to"},
	{paths: "spec.additionalNetworkCIDRs", status: Ignored, reason: "a Neutron network has no ranges but those of its subnets"},
	{paths: "spec.etcdClusters.etcdMembers.name", status: Ignored, reason: "an etcd member has the name of its machine"},
	{paths: "spec.api.loadBalancer.useForInternalApi", status: Ignored, reason: "nodes reach the API servers through a balancer of their own"},
	{paths: "spec.ssh", status: Ignored, reason: "Slipway logs in to servers as its own user, with the cluster's own key"},
	{paths: under(openStackPath+".loadbalancer", "forServices subnetID manageSecurityGroups enableIngressHostname ingressHostnameSuffix") +
		under(openStackPath+".network", "ipv6SupportDisabled publicNetworkNames internalNetworkNames addressSortOrder"), status: Translated, reason: forController},
	{paths: openStackPath + ".blockStorage.ignore-volume-microversion", status: Applied, reason: "written to cloud.conf in the Secret kube-system/cloud-config, which the volume driver reads"},
	{paths: openStackPath + ".blockStorage.metricsEnabled", same: off, status: Ignored, reason: "the volume driver serves no metrics here"},
	{paths: "spec.cloudControllerManager", status: Ignored, reason: noController},
	{paths: openStackPath + ".blockStorage.bs-version", same: []string{"v3", "auto"}, status: Ignored, reason: "Slipway uses version 3 of Cinder's API, the only one left"},
	{paths: openStackPath + ".loadbalancer.useOctavia", same: on, status: Ignored, reason: "load balancers are always Octavia's, since Neutron no longer has any"},
	{status: Ignored, reason: otherClouds, paths: otherCloudsClusterPaths},
	noWireGuard,
}

// openStackGroupFields take the place of hostGroupFields.
var openStackGroupFields = []field{
	{paths: "metadata.annotations", status: Applied, reason: "under openstack.kops.io/: allowedAddressPair/N, osVolumeBoot, osVolumeSize, serverGroupAffinity and serverGroupName; others have no effect"},
	{paths: under("spec", "rootVolumeSize rootVolumeType"), status: Applied, reason: "describes the boot volume that the annotation openstack.kops.io/osVolumeBoot asks for"},
	{paths: "spec.hosts", status: Refused, reason: "OpenStack makes the machines; give minSize instead"},
	{paths: under("spec", "volumes volumeMounts"), status: Refused, reason: "Slipway attaches only boot and etcd volumes; use a larger boot volume, or persistent volumes"},
	{paths: under("spec", "rootVolumeEncryption rootVolumeEncryptionKey"), same: off, status: Refused, reason: "Cinder encrypts by volume type; name an encrypted one in rootVolumeType, and remove this"},
	{paths: "spec.rootVolumeDeleteOnTermination", same: on, status: Refused, reason: "a boot volume always goes with its server"},
	{paths: "spec.securityGroupOverride", status: Refused, reason: "the cluster depends on Slipway's security groups; add yours in additionalSecurityGroups"},
	{status: Ignored, reason: otherClouds, paths: under("spec", otherCloudsGroupKeys+" "+instanceKeys)},
}
