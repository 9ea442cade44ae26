package spec

// Kubelet holds settings of kubelets.
type Kubelet struct {
	MaxPods      int  `json:"maxPods,omitempty" config:"maxPods"`
	PodPidsLimit *int `json:"podPidsLimit,omitempty" config:"podPidsLimit"`
	// KubeReserved and SystemReserved map cpu, memory, ephemeral-storage and pid to quantities.
	KubeReserved         map[string]string `json:"kubeReserved,omitempty" config:"kubeReserved"`
	SystemReserved       map[string]string `json:"systemReserved,omitempty" config:"systemReserved"`
	KubeReservedCgroup   HostPath          `json:"kubeReservedCgroup,omitempty" config:"kubeReservedCgroup"`
	SystemReservedCgroup HostPath          `json:"systemReservedCgroup,omitempty" config:"systemReservedCgroup"`
	// EnforceNodeAllocatable is a list with commas, such as pods,kube-reserved.
	EnforceNodeAllocatable string `json:"enforceNodeAllocatable,omitempty"`

	// EvictionHard and EvictionSoft have the form memory.available<100Mi,nodefs.available<10%.
	EvictionHard string `json:"evictionHard,omitempty"`
	EvictionSoft string `json:"evictionSoft,omitempty"`
	// EvictionSoftGracePeriod and EvictionMinimumReclaim have = in place of <.
	EvictionSoftGracePeriod          string   `json:"evictionSoftGracePeriod,omitempty"`
	EvictionMinimumReclaim           string   `json:"evictionMinimumReclaim,omitempty"`
	EvictionMaxPodGracePeriod        *int     `json:"evictionMaxPodGracePeriod,omitempty" config:"evictionMaxPodGracePeriod"`
	EvictionPressureTransitionPeriod Duration `json:"evictionPressureTransitionPeriod,omitempty" config:"evictionPressureTransitionPeriod"`
	KernelMemcgNotification          *bool    `json:"kernelMemcgNotification,omitempty" config:"kernelMemcgNotification"`
	// FailSwapOn, when false, leaves the machine's swap on.
	FailSwapOn         *bool  `json:"failSwapOn,omitempty" config:"failSwapOn"`
	MemorySwapBehavior string `json:"memorySwapBehavior,omitempty" config:"memorySwap.swapBehavior" oneOf:"NoSwap LimitedSwap"`

	CPUManagerPolicy      string   `json:"cpuManagerPolicy,omitempty" config:"cpuManagerPolicy" oneOf:"none static"`
	TopologyManagerPolicy string   `json:"topologyManagerPolicy,omitempty" config:"topologyManagerPolicy" oneOf:"none best-effort restricted single-numa-node"`
	CPUCFSQuota           *bool    `json:"cpuCFSQuota,omitempty" config:"cpuCFSQuota"`
	CPUCFSQuotaPeriod     Duration `json:"cpuCFSQuotaPeriod,omitempty" config:"cpuCFSQuotaPeriod"`

	SerializeImagePulls         *bool    `json:"serializeImagePulls,omitempty" config:"serializeImagePulls"`
	MaxParallelImagePulls       *int     `json:"maxParallelImagePulls,omitempty" config:"maxParallelImagePulls"`
	RegistryPullQPS             *int     `json:"registryPullQPS,omitempty" config:"registryPullQPS"`
	RegistryBurst               *int     `json:"registryBurst,omitempty" config:"registryBurst"`
	ImageGCHighThresholdPercent *int     `json:"imageGCHighThresholdPercent,omitempty" config:"imageGCHighThresholdPercent"`
	ImageGCLowThresholdPercent  *int     `json:"imageGCLowThresholdPercent,omitempty" config:"imageGCLowThresholdPercent"`
	ImageMinimumGCAge           Duration `json:"imageMinimumGCAge,omitempty" config:"imageMinimumGCAge"`
	ImageMaximumGCAge           Duration `json:"imageMaximumGCAge,omitempty" config:"imageMaximumGCAge"`
	ContainerLogMaxSize         Quantity `json:"containerLogMaxSize,omitempty" config:"containerLogMaxSize"`
	ContainerLogMaxFiles        *int     `json:"containerLogMaxFiles,omitempty" config:"containerLogMaxFiles"`

	SeccompDefault                     *bool    `json:"seccompDefault,omitempty" config:"seccompDefault"`
	ProtectKernelDefaults              *bool    `json:"protectKernelDefaults,omitempty" config:"protectKernelDefaults"`
	AllowedUnsafeSysctls               []string `json:"allowedUnsafeSysctls,omitempty" config:"allowedUnsafeSysctls"`
	EnableDebuggingHandlers            *bool    `json:"enableDebuggingHandlers,omitempty" config:"enableDebuggingHandlers"`
	TLSCipherSuites                    []string `json:"tlsCipherSuites,omitempty" config:"tlsCipherSuites"`
	TLSMinVersion                      string   `json:"tlsMinVersion,omitempty" config:"tlsMinVersion" oneOf:"VersionTLS12 VersionTLS13"`
	AuthenticationTokenWebhookCacheTTL Duration `json:"authenticationTokenWebhookCacheTtl,omitempty" config:"authentication.webhook.cacheTTL"`

	ShutdownGracePeriod             Duration `json:"shutdownGracePeriod,omitempty" config:"shutdownGracePeriod"`
	ShutdownGracePeriodCriticalPods Duration `json:"shutdownGracePeriodCriticalPods,omitempty" config:"shutdownGracePeriodCriticalPods"`
	NodeStatusUpdateFrequency       Duration `json:"nodeStatusUpdateFrequency,omitempty" config:"nodeStatusUpdateFrequency"`
	NodeLeaseDurationSeconds        *int     `json:"nodeLeaseDurationSeconds,omitempty" config:"nodeLeaseDurationSeconds"`
	RuntimeRequestTimeout           Duration `json:"runtimeRequestTimeout,omitempty" config:"runtimeRequestTimeout"`
	StreamingConnectionIdleTimeout  Duration `json:"streamingConnectionIdleTimeout,omitempty" config:"streamingConnectionIdleTimeout"`
	VolumeStatsAggPeriod            Duration `json:"volumeStatsAggPeriod,omitempty" config:"volumeStatsAggPeriod"`
	HousekeepingInterval            Duration `json:"housekeepingInterval,omitempty" flag:"housekeeping-interval"`
	KubeAPIQPS                      *int     `json:"kubeAPIQPS,omitempty" config:"kubeAPIQPS"`
	EventRecordQPS                  *int     `json:"eventRecordQPS,omitempty" config:"eventRecordQPS"`
	EventBurst                      *int     `json:"eventBurst,omitempty" config:"eventBurst"`

	PodManifestPath       HostPath `json:"podManifestPath,omitempty" config:"staticPodPath"`
	ResolvConf            HostPath `json:"resolvConf,omitempty" config:"resolvConf"`
	VolumePluginDirectory HostPath `json:"volumePluginDirectory,omitempty" config:"volumePluginDir"`

	LogLevel     int          `json:"logLevel,omitempty" flag:"v"`
	LogFormat    string       `json:"logFormat,omitempty" config:"logging.format" oneOf:"text json"`
	FeatureGates FeatureGates `json:"featureGates,omitempty" config:"featureGates"`
	// ExtraArgs are further flags, without their dashes.
	ExtraArgs map[string]string `json:"extraArgs,omitempty"`
	// ExtraConfig is merged over the KubeletConfiguration.
	ExtraConfig Values `json:"extraConfig,omitempty"`
}

// Values of KubeProxy.ProxyMode.
const (
	ProxyIPTables = "iptables"
	ProxyNFTables = "nftables"
	ProxyIPVS     = "ipvs"
)

// KubeProxy holds settings of kube-proxy.
type KubeProxy struct {
	// Enabled is read through On.
	Enabled             *bool    `json:"enabled,omitempty"`
	ProxyMode           string   `json:"proxyMode,omitempty" config:"mode" oneOf:"iptables nftables ipvs"`
	IPVSScheduler       string   `json:"ipvsScheduler,omitempty" config:"ipvs.scheduler" oneOf:"rr wrr lc wlc lblc lblcr sh dh sed nq mh"`
	IPVSStrictARP       *bool    `json:"ipvsStrictARP,omitempty" config:"ipvs.strictARP"`
	IPVSExcludeCIDRs    []string `json:"ipvsExcludeCidrs,omitempty" config:"ipvs.excludeCIDRs"`
	IPVSSyncPeriod      Duration `json:"ipvsSyncPeriod,omitempty" config:"ipvs.syncPeriod"`
	IPVSMinSyncPeriod   Duration `json:"ipvsMinSyncPeriod,omitempty" config:"ipvs.minSyncPeriod"`
	ConntrackMaxPerCore *int     `json:"conntrackMaxPerCore,omitempty" config:"conntrack.maxPerCore"`
	ConntrackMin        *int     `json:"conntrackMin,omitempty" config:"conntrack.min"`
	// MetricsBindAddress is an address with an optional port.
	MetricsBindAddress string       `json:"metricsBindAddress,omitempty" config:"metricsBindAddress"`
	NodePortAddresses  []string     `json:"nodePortAddresses,omitempty" config:"nodePortAddresses"`
	LogLevel           int          `json:"logLevel,omitempty" config:"logging.verbosity"`
	FeatureGates       FeatureGates `json:"featureGates,omitempty" config:"featureGates"`
	// ExtraConfig is merged over the KubeProxyConfiguration.
	ExtraConfig Values `json:"extraConfig,omitempty"`
}

// Containerd holds settings of the container runtime.
type Containerd struct {
	Version  string `json:"version,omitempty"`
	Runc     Runc   `json:"runc,omitzero"`
	LogLevel string `json:"logLevel,omitempty" oneOf:"trace debug info warn error fatal panic"`
	// RegistryMirrors maps a registry's host, or * for all, to the URLs that are tried before it.
	RegistryMirrors map[string][]string `json:"registryMirrors,omitempty"`
	// RegistryHosts says how to reach some of those URLs, or a registry itself. Both are read through Mirrors.
	RegistryHosts  []RegistryHost  `json:"registryHosts,omitempty"`
	RegistryLogins []RegistryLogin `json:"registryLogins,omitempty"`
	// ConfigAdditions maps dotted TOML keys of containerd's configuration, version 3, to values.
	ConfigAdditions Values `json:"configAdditions,omitempty"`
}

// RegistryHost says how to reach a registry or a mirror.
type RegistryHost struct {
	URL        string `json:"url"`
	SkipVerify bool   `json:"skipVerify,omitempty"`
	// OverridePath says that the URL is the API's root, with no /v2 to be added.
	OverridePath bool     `json:"overridePath,omitempty"`
	CAFile       HostPath `json:"caFile,omitempty"`
}

// Runc chooses the version of runc.
type Runc struct {
	Version string `json:"version,omitempty"`
}

// FileAsset is a file to put on machines.
type FileAsset struct {
	Name string `json:"name,omitempty"`
	// Path defaults to the name below /srv/kubernetes/assets.
	Path HostPath `json:"path,omitempty"`
	// Roles limit the machines that get it. They are roles of groups, in any of their spellings.
	Roles    []string `json:"roles,omitempty"`
	Content  string   `json:"content,omitempty"`
	IsBase64 bool     `json:"isBase64,omitempty"`
	// Mode is octal, and 0440 by default.
	Mode string `json:"mode,omitempty"`
}

// Hook is a systemd service of the user's.
type Hook struct {
	Name string `json:"name,omitempty"`
	// Disabled switches off the service of this name, be it the cluster's hook or the machine's own.
	Disabled bool `json:"disabled,omitempty"`
	// Roles are as in FileAsset.
	Roles    []string `json:"roles,omitempty"`
	Requires []string `json:"requires,omitempty"`
	Before   []string `json:"before,omitempty"`
	// Manifest holds the lines of the Service section, or with UseRawManifest the whole unit.
	Manifest       string         `json:"manifest,omitempty"`
	UseRawManifest bool           `json:"useRawManifest,omitempty"`
	ExecContainer  *ExecContainer `json:"execContainer,omitempty"`
}

// ExecContainer is a privileged container that a hook runs once, with the machine's files at /rootfs.
type ExecContainer struct {
	Image       string            `json:"image"`
	Command     []string          `json:"command,omitempty"`
	Environment map[string]string `json:"environment,omitempty"`
}
