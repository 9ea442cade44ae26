package nodeconfig

import (
	"cmp"
	"fmt"
	"net/netip"
	"path"
	"slices"
	"strings"

	"github.com/slipway/slipway/internal/assets"
	"github.com/slipway/slipway/internal/kubeapi"
	"github.com/slipway/slipway/internal/machine"
	"github.com/slipway/slipway/internal/nodeapi"
	"github.com/slipway/slipway/internal/pki"
	"github.com/slipway/slipway/internal/spec"
)

const volumePluginDir = nodeapi.KubeletDir + "/volume-plugins"

func (b *builder) kubelet(taints []string) {
	m, runtime := b.machine, b.runtime()
	user := b.user(nodeapi.KubeletCertificate, "system:node:"+m.Name, "system:nodes")
	// Addresses only: a name here would let a node called "kubernetes" pose as the API server.
	serving := b.certificate("kubelet-server", pki.Profile{
		CA: pki.KubernetesCA, CommonName: "system:node:" + m.Name, Groups: []string{"system:nodes"},
		Addresses: []netip.Addr{m.Address, m.PeerAddress}, Server: true,
	})
	var registerWith []kubeapi.Taint
	for _, taint := range taints {
		registerWith = append(registerWith, kubeapi.ParseTaint(taint))
	}
	config := object{
		"apiVersion": "kubelet.config.k8s.io/v1beta1",
		"kind":       "KubeletConfiguration",
		"authentication": object{
			"anonymous": object{"enabled": false},
			"webhook":   object{"enabled": true},
			"x509":      object{"clientCAFile": user.bundle},
		},
		"authorization":            object{"mode": "Webhook"},
		"tlsCertFile":              serving.certificate,
		"tlsPrivateKeyFile":        serving.key,
		"address":                  m.Address,
		"cgroupDriver":             "systemd",
		"containerRuntimeEndpoint": "unix://" + runtime.Socket,
		"clusterDNS":               b.podNameservers(),
		"clusterDomain":            b.Spec.ClusterDNSDomain,
		"resolvConf":               b.podResolvConf(),
		"volumePluginDir":          volumePluginDir,
		"kubeReserved":             reserved(m),
		"registerWithTaints":       registerWith,
		"serializeImagePulls":      false,
		"maxParallelImagePulls":    4,
	}
	if id := m.Server.ProviderID; id != "" {
		config["providerID"] = id
	}
	if m.Traits.CgroupV1 {
		config["failCgroupV1"] = false
	}
	var serviceLines []string
	if m.Traits.SharedKernel {
		// The swap and the disk that it sees are its host's.
		config["failSwapOn"] = false
		config["imageGCHighThresholdPercent"] = 100
		config["evictionHard"] = object{"memory.available": "100Mi"}
	} else if *cmp.Or(b.Spec.Kubelet.FailSwapOn, new(true)) {
		// At each start, so that neither fstab nor a zram generator needs an edit.
		serviceLines = append(serviceLines, "ExecStartPre=/sbin/swapoff -a")
		b.config.SwapOff = true
	}
	serviceLines = append(serviceLines, b.kubeletSettings(config)...)

	options := flags{
		"config":            b.jsonFile("kubelet.json", config),
		"kubeconfig":        b.jsonFile("kubelet.kubeconfig", b.kubeconfig(nodeapi.PortBalancer, user)),
		"hostname-override": m.Name,
		"node-ip":           m.Address,
	}
	if HasCloudController(b.Spec) && m.Server.ProviderID != "" {
		options["cloud-provider"] = "external"
	}
	options = options.with(b.Spec.Kubelet, b.Spec.Kubelet.ExtraArgs)
	if labels := append(addressLabels(m), topologyLabels(m)...); len(labels) > 0 {
		if own := b.Spec.Kubelet.ExtraArgs["node-labels"]; own != "" {
			labels = append(labels, own)
		}
		options["node-labels"] = strings.Join(labels, ",")
	}
	b.directory(nodeapi.KubeletDir, 0o750)
	b.directory("/var/log/pods", 0o750)
	b.directory("/var/log/containers", 0o755)
	after := append([]string{UnitFirewall, UnitBalancer, runtime.Unit}, b.vlan()...)
	b.service(service{
		Unit: nodeapi.Unit{
			Name: UnitKubelet, Reads: slices.Concat(user.paths(), serving.paths()),
			Health: "http://" + endpoint(loopback, nodeapi.PortKubeletHealth) + "/healthz",
		},
		description:  "Kubernetes node agent",
		after:        after,
		unitLines:    []string{"After=swap.target", "RequiresMountsFor=" + nodeapi.KubeletDir},
		command:      options.command(b.program(assets.Kubelet)),
		serviceLines: serviceLines,
	})
}

// reserved is what the scheduler must leave for the services, since they are no pods.
// It still leaves room for workloads on the smallest machines that preflight accepts.
func reserved(m machine.Machine) object {
	milliCPU, mebibytes := 50, 160
	if m.Has(spec.RoleEtcd) {
		milliCPU, mebibytes = milliCPU+100, mebibytes+100
	}
	if m.Has(spec.RoleControlPlane) {
		milliCPU, mebibytes = milliCPU+250, mebibytes+500
	}
	return object{"cpu": fmt.Sprintf("%dm", milliCPU), "memory": fmt.Sprintf("%dMi", mebibytes)}
}

func addressLabels(m machine.Machine) []string {
	var labels []string
	if m.PeerAddress != m.Address {
		labels = append(labels, nodeapi.PeerAddressLabel+"="+m.PeerAddress.String())
	}
	// The cloud controller may have no login to Robot.
	if s := m.Server; s.Existing && s.ProviderID != "" && s.PublicAddress.IsValid() {
		labels = append(labels, nodeapi.PublicAddressLabel+"="+s.PublicAddress.String())
	}
	for i, address := range m.SourceAddresses {
		labels = append(labels, fmt.Sprintf("%s%d=%s", nodeapi.SourceAddressLabel, i, address))
	}
	return labels
}

// topologyLabels are given by the kubelet, so that no pod is scheduled before its Node has them.
func topologyLabels(m machine.Machine) []string {
	var labels []string
	for key, value := range m.Server.Labels() {
		if key != machine.GroupLabel {
			labels = append(labels, key+"="+value)
		}
	}
	slices.Sort(labels)
	return labels
}

// podResolvConf returns a file whose resolvers a pod can reach. One on loopback
// would be the pod's own, and CoreDNS would ask itself for ever.
func (b *builder) podResolvConf() string {
	if b.machine.Traits.ResolvConf != "" && len(b.Spec.KubeDNS.UpstreamNameservers) == 0 {
		return b.machine.Traits.ResolvConf
	}
	content := generatedNotice
	for _, server := range FallbackNameservers(b.Spec, b.Machines) {
		if _, err := netip.ParseAddr(server); err == nil { // the file cannot name a port
			content += "nameserver " + server + "\n"
		}
	}
	return b.file(path.Join(nodeapi.ConfigDir, "resolv.conf"), 0o644, content)
}

// FallbackNameservers returns the resolvers for a node that has none of its own:
// those of the spec, else those of the first machine that has some.
func FallbackNameservers(cluster spec.ClusterSpec, machines []machine.Machine) []string {
	if len(cluster.KubeDNS.UpstreamNameservers) > 0 {
		return cluster.KubeDNS.UpstreamNameservers
	}
	for _, m := range machines {
		if len(m.Traits.Nameservers) > 0 {
			return m.Traits.Nameservers
		}
	}
	return nil
}

func (b *builder) proxy() {
	user := b.user("kube-proxy", "system:kube-proxy")
	kubeconfig := b.jsonFile("kube-proxy.kubeconfig", b.kubeconfig(nodeapi.PortBalancer, user))
	config := object{
		"apiVersion":       "kubeproxy.config.k8s.io/v1alpha1",
		"kind":             "KubeProxyConfiguration",
		"clusterCIDR":      b.Spec.PodCIDR,
		"hostnameOverride": b.machine.Name,
		"bindAddress":      b.machine.Address,
		"clientConnection": object{"kubeconfig": kubeconfig},
	}
	if b.machine.Traits.SharedKernel {
		config["conntrack"] = object{"maxPerCore": 0}
	}
	if b.Spec.Monitoring.On() {
		config["metricsBindAddress"] = endpoint(netip.IPv4Unspecified(), nodeapi.PortProxyMetrics)
	}
	configure(config, b.Spec.KubeProxy, b.Spec.KubeProxy.ExtraConfig)
	b.service(service{
		Unit: nodeapi.Unit{
			Name: UnitProxy, Reads: append(user.paths(), kubeconfig),
			Health: "http://" + endpoint(loopback, nodeapi.PortProxyHealth) + "/livez",
		},
		description: "Kubernetes service proxy",
		after:       []string{UnitBalancer},
		command:     flags{"config": b.jsonFile("kube-proxy.json", config)}.command(b.program(assets.KubeProxy)),
	})
}
