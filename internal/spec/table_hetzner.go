package spec

const (
	hetznerPath    = "spec.cloudConfig.hetzner"
	noHetznerDNS   = "Slipway writes no DNS record on Hetzner; point your own at the API's address, and name it in masterPublicName"
	sizedByType    = "a server has the disk of its type; choose a larger machineType"
	byLabelInstead = "give the group a cloudLabel, and apply your firewall to that label in Hetzner"
	// unfilteredBalancer is why kubernetesApiAccess cannot be honoured.
	unfilteredBalancer = "Hetzner does not filter a load balancer, so a Public one admits everyone to the API; remove api.loadBalancer " +
		"(the control plane's own addresses are filtered), make it Internal, or admit 0.0.0.0/0"
)

// hetznerClusterFields take the place of hostClusterFields. A field of the types that has no row is applied.
var hetznerClusterFields = []field{
	{paths: "spec.masterPublicName", status: Translated, reason: "added to the API servers' certificates; Slipway creates no DNS record"},
	alwaysOverlay,
	{paths: "spec.networkCIDR", status: Applied, reason: "the range of a new private network; without it and networkID, nodes use their public addresses"},

	{paths: "spec.topology.dns.type", same: []string{DNSNone}, status: Refused, reason: noHetznerDNS},
	{paths: "spec.dnsZone spec.topology.bastion.bastionPublicName", status: Refused, reason: noHetznerDNS},
	{paths: under("spec.subnets", "cidr id ipv6CIDR"), status: Refused, reason: "Hetzner chooses a server's subnet itself; name the whole network in networkCIDR or networkID"},
	{paths: "spec.additionalNetworkCIDRs", status: Refused, reason: "a network has one range; widen networkCIDR"},
	{paths: "spec.etcdClusters.etcdMembers.encryptedVolume", same: off, status: Refused, reason: "Hetzner does not encrypt volumes; Slipway encrypts the Secrets on them"},
	{paths: under("spec.api.loadBalancer", "sslCertificate sslPolicy"), status: Refused, reason: "the load balancer passes TLS on to the API servers, and has no certificate of its own"},
	{paths: under("spec.api.loadBalancer", "securityGroupOverride additionalSecurityGroups"), status: Refused, reason: "Hetzner's firewalls do not cover load balancers"},
	{paths: "spec.topology.bastion.loadBalancer", choice: true, status: Refused, reason: "a bastion is reached at its own address; remove this"},
	{paths: "spec.externalDns", status: Refused, reason: "Slipway writes no DNS record on Hetzner; install external-dns with its Helm chart"},
	{paths: "spec.serviceAccountIssuerDiscovery", status: Refused, reason: "Slipway publishes no OIDC documents; publish them yourself, and set kubeAPIServer.serviceAccountIssuer"},

	{paths: "spec.target", status: Ignored, reason: "applies to Terraform output, which Slipway writes for AWS only"},
	{paths: "spec.api.dns", choice: true, status: Ignored, reason: "says nothing more: the API has a load balancer only with api.loadBalancer"},
	{paths: "spec.project spec.subnets.region", status: Ignored, reason: "the project is the token's, and a subnet's zone is its location"},
	{paths: "spec.etcdClusters.etcdMembers.name", status: Ignored, reason: "an etcd member has the name of its machine"},
	{paths: "spec.etcdClusters.etcdMembers.volumeType", status: Ignored, reason: "Hetzner has one type of volume"},
	{paths: "spec.api.loadBalancer.useForInternalApi", status: Ignored, reason: "nodes reach the API servers through a balancer of their own"},
	{paths: "spec.cloudControllerManager", status: Ignored, reason: noController},
	{status: Ignored, reason: otherClouds, paths: otherCloudsClusterPaths + " " + openStackPath},
}

// hetznerGroupFields take the place of hostGroupFields.
var hetznerGroupFields = []field{
	{paths: "spec.hosts.robot", status: Applied, reason: "names a dedicated server by its number, name or main address in Robot"},
	{paths: "spec.rootVolumeSize", status: Refused, reason: sizedByType},
	{paths: under("spec", "volumes volumeMounts"), status: Refused, reason: "Slipway attaches only etcd's volumes; use a larger machineType, or persistent volumes"},
	{paths: under("spec", "rootVolumeEncryption rootVolumeEncryptionKey"), same: off, status: Refused, reason: "Hetzner does not encrypt a server's disk"},
	{paths: "spec.rootVolumeDeleteOnTermination", same: on, status: Refused, reason: "a server's disk always goes with it"},
	{paths: under("spec", "additionalSecurityGroups securityGroupOverride"), status: Refused, reason: byLabelInstead},
	{paths: "spec.rootVolumeType", status: Ignored, reason: sizedByType},
	{status: Ignored, reason: otherClouds, paths: under("spec", otherCloudsGroupKeys+" "+instanceKeys)},
}
