package spec

const (
	setBySlipway        = "Slipway sets this itself, and the cluster depends on its value"
	droppedByKubernetes = "the supported versions of Kubernetes no longer have this option"
	notAPod             = "this component runs as a systemd unit, not as a pod"
	podKeys             = "image cpuRequest cpuLimit memoryRequest memoryLimit"
)

const (
	ciliumPath   = "spec.networking.cilium"
	ciliumsChart = "Slipway does not set this part of Cilium up; choose cni, and install Cilium's Helm chart"
)

var networkFields = []field{
	{paths: under("spec.networking", "kubenet flannel kopeio"), choice: true, status: Translated, reason: "the built-in VXLAN network takes its place"},
	{paths: "spec.networking.canal", choice: true, status: Translated, reason: "Calico with VXLAN takes its place"},
	{paths: under("spec.networking", "weave romana kindnet"), choice: true, status: Refused,
		reason: "Slipway does not install it; calico, cilium and kuberouter enforce NetworkPolicy too, and builtin does not"},
	{paths: under("spec.networking", "external amazonvpc gce gcp lyftvpc classic"), choice: true, status: Refused,
		reason: "Slipway does not install it; choose builtin, calico, cilium or kuberouter, or cni and install it yourself"},
	{paths: "spec.networking.cni", choice: true, status: Applied, reason: "Slipway installs no pod network, and nodes are Ready once you have"},

	{paths: ciliumPath + ".encryptionType", same: []string{"wireguard"}, status: Translated, reason: "Cilium's encryption is always WireGuard here"},
	{paths: ciliumPath + ".ipam", same: []string{"kubernetes"}, status: Refused, reason: "pods take their addresses from their node's part of podCIDR; for another way, choose cni and install Cilium yourself"},
	{paths: ciliumPath + ".identityAllocationMode", same: []string{"crd"}, status: Refused, reason: "Cilium keeps its data in Kubernetes"},
	{paths: ciliumPath + ".etcdManaged", status: Ignored, reason: "Cilium keeps its data in Kubernetes, and needs no etcd of its own"},
	{paths: ciliumPath + ".version", status: Ignored, reason: "each release of Slipway pins one version of Cilium"},
	{paths: ciliumPath + ".registry", status: Refused, reason: "name the registry of all images in assets.containerRegistry or assets.containerProxy"},
	{paths: under(ciliumPath, "hubble.enabled ingress.enabled gatewayAPI.enabled"), same: off, status: Refused, reason: ciliumsChart},
	{status: Ignored, reason: "belongs to a part of Cilium that is off", paths: under(ciliumPath, `hubble.metrics ingress.enforceHttps ingress.enableSecretsSync
		ingress.loadBalancerAnnotationPrefixes ingress.defaultLoadBalancerMode ingress.sharedLoadBalancerServiceName gatewayAPI.enableSecretsSync`)},
	{paths: under(ciliumPath, "disableMasquerade autoDirectNodeRoutes IPTablesRulesNoinstall disableEndpointCRD chainingMode"), same: off, status: Refused, reason: ciliumsChart},
	{status: Refused, same: off, reason: "give Cilium's own key in extraConfig", paths: under(ciliumPath, `clusterName clusterID metrics enableLocalRedirectPolicy
		enableEndpointHealthChecking identityChangeGracePeriod bpfCTGlobalTCPMax bpfCTGlobalAnyMax bpfLBAlgorithm bpfLBMaglevTableSize bpfNATGlobalMax
		bpfNeighGlobalMax bpfPolicyMapMax bpfLBMapMax bpfLBSock toFqdnsDnsRejectResponseCode enableHostReachableServices enableUnreachableRoutes enableServiceTopology`)},
	{paths: under(ciliumPath, "memoryRequest cpuRequest agentPodAnnotations operatorPodAnnotations"), status: Ignored, reason: "Slipway sizes and labels Cilium's pods itself"},
	{status: Ignored, reason: "this version of Cilium has no such option", paths: under(ciliumPath, `enableRemoteNodeIdentity disableCNPStatusUpdates sidecarIstioProxyImage
		toFqdnsEnablePoller containerRuntimeLabels enableipv4 enableipv6 removeCbrBridge restartPods reconfigureKubelet nodeInitBootstrapFile cniBinPath`)},
	{paths: "spec.networking.kuberouter.useNFTablesForNetpol", same: off, status: Refused, reason: notImplemented},

	{paths: under("spec.networking.calico", "bpfEnabled nftablesMode allowIPForwarding"), same: off, status: Refused, reason: notImplemented},
	{paths: "spec.networking.calico.typhaReplicas", same: []string{"0"}, status: Refused, reason: "Slipway runs Calico without Typha"},
	{paths: "spec.networking.calico.awsSrcDstCheck", status: Ignored, reason: "applies to AWS only"},
	{paths: under("spec.networking.calico", "version majorVersion"), status: Ignored, reason: "each release of Slipway pins one version of Calico"},
	{status: Ignored, reason: "Calico keeps upstream's value", paths: under("spec.networking.calico",
		"cpuRequest prometheusGoMetricsEnabled prometheusProcessMetricsEnabled")},
	{status: Ignored, reason: "belongs to a part of Calico that is off: eBPF, Typha or IPv6", paths: under("spec.networking.calico",
		`bpfExternalServiceMode bpfKubeProxyIptablesCleanupEnabled bpfLogLevel typhaPrometheusMetricsEnabled
		typhaPrometheusMetricsPort ipv6AutoDetectionMethod`)},

	{paths: "spec.kubeDNS.provider", same: []string{"CoreDNS"}, status: Ignored, reason: "cluster DNS is always CoreDNS"},
	{paths: under("spec.kubeDNS", "cacheMaxConcurrent cacheMaxSize image"), status: Ignored, reason: "applies to the old kube-dns only"},
	{paths: under("spec.kubeDNS", "domain serverIP"), status: Refused, reason: "follows from clusterDNSDomain and the service range; set those"},
	{status: Refused, reason: notImplemented, paths: under("spec.kubeDNS",
		"externalCoreFile coreDNSImage nodeLocalDNS.externalCoreFile nodeLocalDNS.additionalConfig")},
	{status: Ignored, reason: "Slipway sizes and places the DNS pods itself", paths: under("spec.kubeDNS",
		"replicas cpaImage affinity tolerations memoryLimit") + under("spec.kubeDNS spec.kubeDNS.nodeLocalDNS", "cpuRequest memoryRequest podAnnotations")},
	{paths: "spec.kubeDNS.nodeLocalDNS.image", status: Ignored, reason: "the cache runs the cluster's CoreDNS image"},
}

var controlPlaneFields = []field{
	{paths: under("spec.kubeAPIServer spec.kubeControllerManager spec.kubeScheduler spec.kubeProxy", podKeys), status: Ignored, reason: notAPod},
	{paths: under("spec.kubeAPIServer spec.kubeControllerManager", "cloudProvider"), status: Ignored, reason: "follows from spec.cloudProvider"},

	{status: Translated, reason: "written to the API servers' authentication configuration", paths: under("spec.kubeAPIServer",
		"oidcIssuerURL oidcClientID oidcCAFile oidcUsernameClaim oidcUsernamePrefix oidcGroupsClaim oidcGroupsPrefix oidcRequiredClaim")},
	{paths: "spec.kubeAPIServer.anonymousAuth", same: off, status: Refused, reason: "callers without a credential reach the health checks and nothing else"},
	{paths: "spec.kubeAPIServer.authorizationMode", same: []string{"Node,RBAC", "RBAC,Node", "RBAC"}, status: Refused, reason: "Slipway always uses Node and RBAC authorisation"},
	{paths: "spec.kubeAPIServer.securePort", same: []string{"6443"}, status: Refused, reason: "the API servers always listen on port 6443"},
	{paths: "spec.kubeAPIServer.bindAddress", same: []string{"0.0.0.0", "::"}, status: Refused, reason: "the API servers listen on every address"},
	{paths: "spec.kubeAPIServer.storageBackend", same: []string{"etcd3"}, status: Ignored, reason: droppedByKubernetes},
	{paths: "spec.kubeAPIServer.enableBootstrapTokenAuth", same: off, status: Refused, reason: "nodes join without tokens"},
	{paths: "spec.kubeAPIServer.basicAuthFile", status: Refused, reason: droppedByKubernetes},
	{paths: "spec.kubeAPIServer.admissionControl", status: Ignored, reason: "kOps has dropped this field; list further plugins in enableAdmissionPlugins"},
	{paths: "spec.kubeAPIServer.serviceClusterIPRange", status: Refused, reason: "set spec.serviceClusterIPRange instead"},
	{status: Ignored, reason: "Slipway connects the components to each other itself", paths: under("spec.kubeAPIServer",
		`apiServerCount etcdServers etcdServersOverrides kubeletPreferredAddressTypes requestheaderAllowedNames
		requestheaderExtraHeaderPrefixes requestheaderGroupHeaders requestheaderUsernameHeaders`) +
		under("spec.kubeControllerManager spec.kubeScheduler", "master authenticationKubeconfig authorizationKubeconfig") +
		under("spec.kubeControllerManager.leaderElection spec.kubeScheduler.leaderElection",
			"leaderElectResourceLock leaderElectResourceName leaderElectResourceNamespace")},
	{status: Refused, reason: setBySlipway, paths: under("spec.kubeAPIServer", `advertiseAddress clientCAFile etcdCaFile etcdCertFile etcdKeyFile
		encryptionProviderConfig experimentalEncryptionProviderConfig kubeletCertificateAuthority kubeletClientCertificate kubeletClientKey
		proxyClientCertFile proxyClientKeyFile requestheaderClientCAFile serviceAccountKeyFile serviceAccountSigningKeyFile
		authenticationConfigFile`) + under("spec.kubeControllerManager", "clusterCIDR clusterName rootCAFile serviceAccountPrivateKeyFile") +
		under("spec.kubeAPIServer spec.kubeControllerManager spec.kubeScheduler", "tlsCertFile tlsPrivateKeyFile")},
	{status: Refused, reason: notImplemented, paths: under("spec.kubeAPIServer", `env additionalServiceAccountIssuers storageInitializationTimeout
		authorizationWebhookConfigFile authorizationWebhookCacheAuthorizedTtl authorizationWebhookCacheUnauthorizedTtl`)},
	{status: Ignored, reason: droppedByKubernetes, paths: under("spec.kubeAPIServer", `address insecureBindAddress insecurePort disableBasicAuth
		etcdQuorumRead targetRamMb auditDynamicConfiguration authorizationRbacSuperUser`) + under("spec.kubeScheduler", "usePolicyConfigMap maxPersistentVolumes") +
		under("spec.kubeControllerManager", `podEvictionTimeout experimentalClusterSigningDuration horizontalPodAutoscalerDownscaleDelay
		horizontalPodAutoscalerUpscaleDelay horizontalPodAutoscalerUseRestClients externalCloudVolumePlugin`)},
	{same: on, status: Refused, reason: setBySlipway, paths: under("spec.kubeControllerManager", "allocateNodeCIDRs useServiceAccountCredentials") +
		under("spec.kubeControllerManager spec.kubeScheduler", "leaderElection.leaderElect")},
	{status: Ignored, reason: "applies to a cloud's controller only", paths: under("spec.kubeControllerManager",
		"configureCloudRoutes cidrAllocatorType enableLeaderMigration concurrentServiceSyncs")},
}

var nodeFields = []field{
	{paths: under("spec.kubeProxy", "bindAddress clusterCIDR hostnameOverride master"), status: Ignored, reason: "Slipway sets this for each node"},

	{paths: "spec.containerRuntime", same: []string{"containerd"}, status: Ignored, reason: "the runtime is always containerd, as in current kOps"},
	{paths: "spec.containerd.configOverride", status: Refused, reason: "Slipway writes containerd's configuration; change single keys with configAdditions"},
	{paths: under("spec.containerd", "address root state"), status: Refused, reason: "Slipway chooses containerd's folders; mount a disk there instead"},
	{paths: under("spec.containerd", "packages runc.packages sandboxImage"), status: Refused, reason: "put other builds in a mirror, and name it in assets.fileRepository"},
	{same: off, status: Refused, reason: notImplemented, paths: under("spec.containerd",
		"skipInstall selinuxEnabled useECRCredentialsForMirrors nvidiaGPU gvisor")},
	{paths: "spec.containerd.nri.enabled", same: on, status: Refused, reason: "set containerd's own key in configAdditions"},
	{paths: under("spec.containerd.nri", "pluginRegistrationTimeout pluginRequestTimeout"), status: Refused, reason: "set containerd's own key in configAdditions"},
	{paths: under("spec.containerd", "installCriCtl installNerdCtl"), status: Ignored, reason: "Slipway installs ctr only"},
}

func kubeletFields(parents string) []field {
	return []field{
		{paths: under(parents, "anonymousAuth"), same: off, status: Refused, reason: "kubelets never serve anonymous requests"},
		{paths: under(parents, "authenticationTokenWebhook"), same: on, status: Refused, reason: "kubelets always check tokens with the API server"},
		{paths: under(parents, "authorizationMode"), same: []string{"Webhook"}, status: Refused, reason: "kubelets always ask the API server for authorisation"},
		{paths: under(parents, "readOnlyPort"), same: []string{"0"}, status: Refused, reason: "the kubelet's read-only port stays closed"},
		{paths: under(parents, "cgroupDriver"), same: []string{"systemd"}, status: Ignored, reason: "Slipway always uses the systemd cgroup driver"},
		{paths: under(parents, "registerNode"), same: on, status: Refused, reason: setBySlipway},
		{paths: under(parents, "rotateCertificates"), status: Ignored, reason: "Slipway manages the kubelets' certificates itself"},
		{paths: under(parents, "nodeLabels taints"), status: Refused, reason: "move this to the same key in the spec of an InstanceGroup"},
		{paths: under(parents, "rootDir"), same: []string{"/var/lib/kubelet"}, status: Refused, reason: "the kubelet's data is in /var/lib/kubelet; mount a disk there instead"},
		{paths: under(parents, "clusterDNS clusterDomain"), status: Refused, reason: "follows from clusterDNSDomain, the service range and kubeDNS.nodeLocalDNS; set those"},
		{paths: under(parents, "clientCaFile tlsCertFile tlsPrivateKeyFile podCIDR"), status: Refused, reason: setBySlipway},
		{status: Refused, reason: "set the kubelet's own key in extraConfig, or its flag in extraArgs", paths: under(parents, `cgroupRoot kubeletCgroups
			systemCgroups runtimeCgroups hairpinMode eventQPS experimentalAllocatableIgnoreEviction crashLoopBackOffMaxContainerRestartPeriod`)},
		{status: Ignored, reason: "Slipway sets this for each node", paths: under(parents,
			"kubeconfigPath bootstrapKubeconfig hostnameOverride cloudProvider podInfraContainerImage")},
		{status: Ignored, reason: droppedByKubernetes, paths: under(parents, `allowPrivileged apiServers babysitDaemons configureCbr0
			dockerDisableSharedPID enableCadvisorJsonEndpoints enableCustomMetrics experimentalAllowedUnsafeSysctls imagePullProgressDeadline
			networkPluginMTU networkPluginName nonMasqueradeCIDR nvidiaGPUs reconcileCIDR registerSchedulable requireKubeconfig seccompProfileRoot`)},
	}
}
