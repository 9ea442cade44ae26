package spec

const (
	notImplemented  = "not implemented by this release"
	needsCloud      = "describes cloud resources, which Slipway creates on AWS, OpenStack and Hetzner only"
	bookkeeping     = "bookkeeping with no effect on the cluster"
	findsWithoutDNS = "nodes find the API servers without DNS"
	droppedByKops   = "current kOps has no such field, and it has no effect there either"
	notShipped      = "Slipway does not ship this add-on; install it with its Helm chart once the cluster is up"
	noOSUpdates     = "Slipway leaves the operating system's updates alone"
	noPackages      = "Slipway installs only the packages that it needs; install others with a hook"
)

var (
	on  = []string{"true"}
	off = []string{"false"}
)

var documentFields = []field{
	{paths: "metadata.labels", status: Ignored, reason: "kept in the stored spec, with no effect on the cluster"},
	{paths: under("metadata", "creationTimestamp generation annotations namespace resourceVersion uid selfLink managedFields") + " status",
		status: Ignored, reason: bookkeeping},
}

// machineFields are the same in a Cluster and in an InstanceGroup.
var machineFields = []field{
	{paths: "spec.updatePolicy", status: Ignored, reason: noOSUpdates},
	{paths: "spec.packages", status: Refused, reason: noPackages},
	{paths: "spec.rollingUpdate.drainAndTerminate", same: on, status: Refused, reason: "an update always finishes each machine that it starts on"},
	{paths: "spec.warmPool", status: Refused, reason: "Slipway keeps no spare machines"},
}

var clusterFields = append([]field{
	{paths: "spec.nonMasqueradeCIDR", status: Translated, reason: "split into the pod and service ranges, as kOps does"},
	{paths: "spec.authorization.rbac", status: Translated, reason: alwaysSo},
	{paths: "spec.etcdClusters.backups.backupStore", status: Translated, reason: "stands for spec.backups.store"},
	{paths: "spec.etcdClusters.manager.backupInterval", status: Translated, reason: "stands for spec.backups.interval"},
	{paths: "spec.etcdClusters.manager.backupRetentionDays", status: Translated, reason: "stands for spec.backups.retention"},

	{paths: "spec.authorization.alwaysAllow", choice: true, status: Refused,
		reason: "Slipway always uses Node and RBAC authorisation, so that not every pod is an administrator; write rbac: {}, and give workloads the roles that they need"},
	{paths: "spec.authentication", choice: true, status: Refused, reason: "Slipway installs no authenticator; use the OIDC or webhook settings of kubeAPIServer"},
	{paths: "spec.encryptionConfig", status: Refused, same: off, reason: "Slipway encrypts Secrets with a key of its own, and takes no other configuration"},
	{paths: under("spec.etcdClusters.manager", "env listenMetricsURLs listenClientHTTPURLs"), status: Refused, reason: "Slipway sets etcd's options itself"},
	{paths: "spec.metricsServer.insecure", same: on, status: Refused, reason: "metrics-server makes its own certificate, which the API server cannot verify; it does verify the kubelets'"},
	{paths: "spec.isolateMasters", same: off, status: Refused, reason: "control-plane machines are always on the pod network"},

	{status: Ignored, reason: "etcd runs as a systemd unit, with no pod and no etcd-manager", paths: under("spec.etcdClusters",
		"cpuRequest memoryRequest image provider backups.image manager.image manager.logLevel manager.discoveryPollInterval")},
	{paths: under("spec.etcdClusters", "heartbeatInterval leaderElectionTimeout"), status: Ignored, reason: "Slipway sets etcd's timing itself"},
	{paths: under("spec.etcdClusters", "enableEtcdTLS enableTLSAuth"), same: on, status: Ignored, reason: "etcd always uses mutual TLS"},
	{paths: "spec.channel", status: Ignored, reason: "default versions come with each release of Slipway"},
	{paths: under("spec", "configBase configStore keyStore secretStore"), status: Ignored, reason: "--state says where the state is kept"},
	{paths: "spec.gossipConfig spec.dnsControllerGossipConfig", status: Ignored, reason: findsWithoutDNS},
	{paths: under("spec.iam", "legacy allowContainerRegistry useServiceAccountExternalPermissions") + " spec.DisableSubnetTags",
		status: Ignored, reason: "applies to AWS only"},
	{paths: "spec.ntp", status: Ignored, reason: "Slipway leaves time keeping to the host"},
	{status: Ignored, reason: droppedByKops, paths: under("spec", `topology.masters topology.nodes masterInternalName docker
		useHostCertificates nodeAuthorization serviceOIDCProvider openstackServiceAccount gceServiceAccount podCIDRFromCloud publicDataStore
		containerd.configFile`)},
	{status: Ignored, reason: notShipped, paths: under("spec", `certManager clusterAutoscaler karpenter nodeProblemDetector
		nodeTerminationHandler awsLoadBalancerController snapshotController podIdentityWebhook`)},
}, machineFields...)

var groupFields = append([]field{
	{paths: "spec.containerd", status: Refused, reason: "containerd has the same settings on every machine; move this to the Cluster document"},
}, machineFields...)

const (
	accessKeys           = "sshAccess kubernetesApiAccess nodePortAccess"
	otherCloudsGroupKeys = `maxPrice spotDurationInMinutes mixedInstancesPolicy rootVolumeIops rootVolumeThroughput rootVolumeOptimization
		externalLoadBalancers iam tenancy guestAccelerators gcpProvisioningModel maxInstanceLifetime`
	instanceKeys = `instanceMetadata detailedInstanceMonitoring suspendProcesses instanceProtection instanceInterruptionBehavior cpuCredits
		compressUserData capacityRebalance autoscale autoscalePriority manager`
)

// otherCloudsClusterPaths have no effect on OpenStack and Hetzner.
var otherCloudsClusterPaths = under("spec", "additionalPolicies externalPolicies iam.permissionsBoundary iam.serviceAccountExternalPermissions") +
	under("spec.subnets", "egress publicIP additionalRoutes") + under("spec.etcdClusters.etcdMembers", "volumeIops volumeThroughput kmsKeyId") +
	under("spec.api.loadBalancer", "class idleTimeoutSeconds crossZoneLoadBalancing subnets accessLog") + " spec.topology.bastion.idleTimeoutSeconds" +
	under("spec.cloudConfig", `awsEBSCSIDriver azure disableSecurityGroupIngress elbSecurityGroup gceServiceAccount gcpPDCSIDriver multizone
			nodeIPFamilies nodeInstancePrefix nodeTags spotinstOrientation spotinstProduct`)

var noWireGuard = field{paths: "spec.networking.builtin.wireGuard", same: []string{WireGuardAuto, Never}, status: Refused,
	reason: "the nodes share the cloud's own network, on which Slipway uses VXLAN; Calico and Cilium can encrypt it"}

var alwaysOverlay = field{paths: "spec.networking.kuberouter.overlay", same: []string{"full"}, status: Refused,
	reason: "this cloud drops pods' packets unless they are encapsulated"}

var inPlace = field{paths: "spec.rollingUpdate.maxSurge", status: Ignored, reason: "machines are updated in place, so none is added meanwhile"}

// hostClusterFields and the next two hold where no cloud makes the machines.
var hostClusterFields = []field{
	{paths: "spec.masterPublicName", status: Translated, reason: "added to the API servers' certificates; Slipway creates no DNS record"},
	{paths: "spec.api.loadBalancer spec.topology.bastion", choice: true, status: Refused, reason: needsCloud},
	{paths: under("spec", accessKeys), status: Refused, reason: "this release does not filter these ports by source; use the firewall in front of the hosts"},
	{paths: "spec.etcdClusters.etcdMembers.encryptedVolume", same: off, status: Refused, reason: "etcd's data is on the host's own disk, which Slipway does not encrypt"},
	{paths: under("spec.etcdClusters.etcdMembers", "volumeType volumeIops volumeThroughput volumeSize kmsKeyId"), status: Refused, reason: needsCloud},
	{status: Refused, reason: needsCloud, paths: under("spec", `subnets networkCIDR additionalNetworkCIDRs networkID
		dnsZone project cloudConfig cloudControllerManager cloudLabels additionalPolicies externalPolicies externalDns
		serviceAccountIssuerDiscovery sshKeyName target iam.permissionsBoundary iam.serviceAccountExternalPermissions`)},
	{paths: under("spec.etcdClusters.etcdMembers", "name instanceGroup"), status: Ignored, reason: "etcd runs on each machine that has the etcd role"},
	{paths: "spec.api.dns spec.topology.dns", status: Ignored, reason: findsWithoutDNS},
	inPlace,
}

var hostGroupFields = []field{
	{status: Refused, reason: needsCloud, paths: under("spec", otherCloudsGroupKeys+` machineType image subnets zones associatePublicIp cloudLabels
		rootVolumeSize rootVolumeType rootVolumeEncryption rootVolumeEncryptionKey rootVolumeDeleteOnTermination volumes volumeMounts
		additionalSecurityGroups securityGroupOverride`)},
	{paths: "spec.additionalUserData", status: Refused, reason: "these machines are not started with user data; use fileAssets and hooks"},
	{paths: under("spec", instanceKeys), status: Ignored, reason: "applies to cloud instances only"},
	inPlace,
}

var hostCredentialFields = []field{
	{paths: "spec.publicKey", status: Ignored, reason: "kept for machines that a cloud creates; existing hosts keep the keys that they accept"},
}

// keptLists names the lists among the fields that the types do not hold.
var keptLists = map[string]string{
	kindCluster: under("spec", `packages
		etcdClusters.manager.env etcdClusters.manager.listenMetricsURLs
		iam.serviceAccountExternalPermissions
		serviceAccountIssuerDiscovery.additionalAudiences networking.amazonvpc.env`),
	kindInstanceGroup: under("spec", "packages guestAccelerators volumeMounts"),
}
