package spec

const (
	ipv4Only           = "this release supports IPv4 only"
	noIRSA             = "this release gives pods no IAM roles of their own; publish the OIDC documents yourself, and set kubeAPIServer.serviceAccountIssuer"
	balancerPath       = "spec.api.loadBalancer"
	ebsPath            = "spec.cloudConfig.awsEBSCSIDriver"
	etcdOnControlPlane = "on AWS etcd runs on the control plane; remove the group"
	overrideStays      = "unlike kOps, Slipway adds no rule to this security group"
	alwaysNLB          = "the API gets a network load balancer"
)

// awsClusterFields take the place of hostClusterFields. A field of the types that has no row is applied.
var awsClusterFields = []field{
	{paths: "spec.masterPublicName", status: Applied, reason: "in the API servers' certificates, and the name of the DNS record if there is one"},
	{paths: under("spec", "iam.allowContainerRegistry DisableSubnetTags"), status: Applied},
	{paths: "spec.etcdClusters.etcdMembers.name", status: Applied, reason: "names the member's volume; in etcd itself a member has the name of its group"},
	{paths: balancerPath + ".securityGroupOverride", status: Applied, reason: overrideStays},
	noWireGuard,
	alwaysOverlay,
	{paths: balancerPath + ".class", same: []string{"Network"}, status: Translated, reason: alwaysNLB},
	{paths: "spec.api.dns", choice: true, status: Translated, reason: alwaysNLB + ", and its DNS record points there"},

	{paths: "spec.iam.legacy", same: off, status: Refused, reason: "roles get only the rights that the cluster needs; grant others in additionalPolicies"},
	{paths: "spec.iam.useServiceAccountExternalPermissions", same: off, status: Refused, reason: noIRSA},
	{paths: "spec.iam.serviceAccountExternalPermissions spec.serviceAccountIssuerDiscovery", status: Refused, reason: noIRSA},
	{paths: "spec.subnets.ipv6CIDR", status: Refused, reason: ipv4Only},
	{paths: under(balancerPath, "sslCertificate sslPolicy"), status: Refused,
		reason: "the load balancer passes TLS on to the API servers, since client certificates would not get past one that ends it"},
	{paths: "spec.externalDns", status: Refused, reason: "Slipway writes the records of the API and the bastion only; install external-dns with its Helm chart"},
	{paths: "spec.karpenter", status: Refused, reason: "this release has Auto Scaling groups only"},
	{paths: under("spec.cloudConfig", "spotinstProduct spotinstOrientation"), status: Refused, reason: "this release has Auto Scaling groups only"},
	{paths: "spec.cloudConfig.nodeIPFamilies", status: Ignored, reason: ipv4Only},

	{paths: ebsPath + ".hostNetwork", same: on, status: Ignored, reason: "the driver's pods always use the host's network"},
	{paths: ebsPath + ".managed", same: on, status: Refused, reason: "set enabled to false to run a driver of your own"},
	{paths: under(ebsPath, "version podAnnotations kubeAPIQPS kubeAPIBurst"), status: Ignored, reason: "each release of Slipway pins one version of the driver, with upstream's settings"},
	{paths: "spec.cloudControllerManager.cloudProvider", same: []string{CloudAWS}, status: Ignored, reason: "follows from spec.cloudProvider"},
	{status: Ignored, reason: "the cloud controller runs only its loop for Services, with upstream's settings", paths: under("spec.cloudControllerManager",
		`master clusterName allowUntaggedCloud clusterCIDR allocateNodeCIDRs configureCloudRoutes controllers cidrAllocatorType leaderElection
		useServiceAccountCredentials enableLeaderMigration cpuRequest nodeStatusUpdateFrequency concurrentNodeSyncs`)},
	{paths: balancerPath + ".idleTimeoutSeconds spec.topology.bastion.idleTimeoutSeconds", status: Ignored, reason: "applies to Classic load balancers; a network load balancer closes a connection that is idle for 350 seconds"},
	{paths: balancerPath + ".accessLog.interval", status: Ignored, reason: "applies to Classic load balancers only"},
	{paths: balancerPath + ".useForInternalApi", status: Ignored, reason: "nodes reach the API servers through a balancer of their own"},
	{paths: "spec.networking.calico.awsSrcDstCheck", status: Ignored, reason: "Calico encapsulates every packet between nodes, so the check can stay on"},
	{paths: "spec.subnets.region", status: Ignored, reason: "the region is that of the zones"},
	{paths: "spec.assets.sendFromOperator", status: Ignored, reason: "instances always take their software from the state bucket"},
	{paths: "spec.ssh", status: Ignored, reason: "instances set themselves up, and Slipway never logs in to them"},
	{status: Ignored, reason: otherClouds, paths: "spec.project" + under("spec.cloudConfig",
		"openstack azure gceServiceAccount gcpPDCSIDriver multizone nodeInstancePrefix nodeTags")},
}

// awsGroupFields take the place of hostGroupFields.
var awsGroupFields = []field{
	{paths: "spec.securityGroupOverride", status: Applied, reason: overrideStays},
	{paths: "spec.autoscale", status: Translated, reason: "tags a group of workers so that a cluster-autoscaler finds it"},
	{paths: "spec.hosts", status: Refused, reason: "Auto Scaling makes the machines; give minSize instead"},
	{paths: "spec.manager", same: []string{"CloudGroup"}, status: Refused, reason: "this release has Auto Scaling groups only"},
	{paths: "spec.volumeMounts", status: Refused, reason: "Slipway formats and mounts only etcd's volumes; mount others in additionalUserData"},
	{paths: "spec.mixedInstancesPolicy.instanceRequirements", status: Refused, reason: "list the instance types in mixedInstancesPolicy.instances"},
	{paths: "spec.instanceInterruptionBehavior", same: []string{"terminate"}, status: Refused, reason: "Auto Scaling always terminates a spot instance that is interrupted"},
	{paths: "spec.spotDurationInMinutes", status: Refused, reason: "AWS no longer sells spot instances for a fixed time"},
	{paths: "spec.autoscalePriority", status: Ignored, reason: "Slipway does not ship cluster-autoscaler; set priorities in its own ConfigMap"},
	{paths: under("spec", "guestAccelerators gcpProvisioningModel"), status: Ignored, reason: otherClouds},
}
