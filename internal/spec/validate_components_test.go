package spec

import (
	"strings"
	"testing"
)

func TestBadSettingsNameTheirPlace(t *testing.T) {
	for line, want := range map[string]string{
		"certificateLifetime: 1m":                                "spec.certificateLifetime: 1m leaves no time",
		"certificateLifetime: 5":                                 "not a duration",
		"rollingUpdate: {maxUnavailable: 101%}":                  "not a count",
		"backups: {interval: 1s}":                                "too short",
		"backups: {interval: 2d, retention: 1h}":                 "shorter than the interval",
		"backups: {store: 'swift://container'}":                  "cloud credential of an OpenStack cluster",
		"backups: {store: 'gs://bucket'}":                        "s3://bucket/folder",
		"backups: {store: 's3://key:hunter2@bucket'}":            "holds credentials",
		"api: {endpoint: lb.example.com}":                        "a host and a port",
		"egressProxy: {httpProxy: {host: 'a:hunter2 @b'}}":       "spec.egressProxy.httpProxy: not a host",
		"egressProxy: {httpProxy: {host: a, port: 70000}}":       "spec.egressProxy.httpProxy: not a host",
		"egressProxy: {httpProxy: {host: a}, excludes: '$(id)'}": "not a name",

		"kubeAPIServer: {extraArgs: {anonymous_auth: true}}":             "Slipway's own value of anonymous-auth",
		"kubeAPIServer: {extraArgs: {--v: 2}}":                           "without its dashes",
		`kubeAPIServer: {extraArgs: {v: "hunter2\nUser=x"}}`:             "must be one line",
		"kubeAPIServer: {disableAdmissionPlugins: [NodeRestriction]}":    "stays on",
		"kubeAPIServer: {enableAdmissionPlugins: [PodSecurityPolicy]}":   "gone from Kubernetes",
		"kubeAPIServer: {oidcClientID: a}":                               "needs both",
		"kubeAPIServer: {oidcClientID: a, oidcIssuerURL: 'http://a'}":    "https://",
		"kubeAPIServer: {auditLogPath: audit.log}":                       "not a full path",
		"kubeAPIServer: {auditLogMaxAge: -1}":                            "negative",
		"kubeScheduler: {logLevel: 2, extraArgs: {v: 3}}":                "keep one",
		"kubeScheduler: {featureGates: {A: maybe}}":                      "feature gate",
		"kubeControllerManager: {kubeAPIQPS: fast}":                      "not a number",
		"kubelet: {extraConfig: {authentication: {}}}":                   "Slipway's own value",
		"kubelet: {kubeReserved: {memory: 1GB}}":                         "not a quantity",
		"kubelet: {evictionHard: memory.available>1Gi}":                  "eviction signal",
		"kubelet: {evictionSoft: memory.available<1Gi}":                  "needs an evictionSoftGracePeriod",
		"kubelet: {enforceNodeAllocatable: kube-reserved}":               "needs kubeReservedCgroup",
		"kubelet: {imageGCHighThresholdPercent: 70}":                     "must be below",
		"kubelet: {serializeImagePulls: true, maxParallelImagePulls: 3}": "one at a time",
		"masterKubelet: {maxPods: 300}":                                  "spec.masterKubelet.maxPods: 300 pods do not fit",
		"kubeProxy: {proxyMode: userspace}":                              "not one of iptables, nftables, ipvs",

		"networking: {calico: {}, builtin: {}}":                                      "keep one network",
		"networking: {calico: {ipipMode: Always, vxlanMode: Always}}":                "both on",
		"kubeDNS: {nodeLocalDNS: {localIP: 100.64.0.10}}":                            "has another use",
		"kubeDNS: {stubDomains: {'a{': [192.0.2.1]}}":                                "not a valid name",
		"containerd: {registryMirrors: {../x: ['https://a']}}":                       "not the host of a registry",
		"containerd: {registryHosts: [{url: 'ftp://a'}]}":                            "registryHosts[0].url",
		"containerd: {registryLogins: [{registry: 'https://a', username: u}]}":       "not the host of a registry",
		"containerd: {registryLogins: [{registry: a, username: 'u:p'}]}":             "without a colon",
		"assets: {containerRegistry: 'https://a'}":                                   "without a scheme",
		"kubeProxy: {enabled: false}":                                                "no Service works without kube-proxy",
		"networking: {cilium: {}, kuberouter: {}}":                                   "keep one network",
		"networking: {cilium: {extraConfig: {ipam: eni}}}":                           "extraConfig.ipam",
		"localPath: {path: /var/lib/kubelet/volumes}":                                "would not keep its data",
		"addons: [{content: 'kind: Secret'}]":                                        "needs an apiVersion",
		"addons: [{content: '{apiVersion: v1, kind: Pod, metadata: {name: ../a}}'}]": "valid metadata.name",
		"containerd: {configAdditions: {'a = 1': 2}}":                                "not a dotted TOML key",

		"fileAssets: [{path: /srv/../etc/x}]":                       "not a full path",
		"fileAssets: [{path: /etc/slipway/pki/kubelet.key}]":        "belongs to Slipway",
		"fileAssets: [{name: a}, {name: a}]":                        "same path",
		"fileAssets: [{name: a, mode: 4755}]":                       "octal mode",
		"fileAssets: [{name: a, roles: [Boss]}]":                    "not a role",
		"fileAssets: [{name: a, isBase64: true, content: hunter2}]": "not base64",
		"hooks: [{name: kubelet.service, manifest: A=b}]":           "unit of the cluster itself",
		"hooks: [{name: a}]":                                        "either a manifest or an execContainer",
		`hooks: [{manifest: A=b, before: ["a\nb"]}]`:                "not the name of a systemd unit",
		"hooks: [{execContainer: {image: --privileged}}]":           "not the name of an image",
	} {
		err := withSpec(t, line).Validate()
		wantError(t, err, "<stdin>:6: ", want)
		if err != nil && strings.Contains(err.Error(), "hunter2") {
			t.Errorf("a secret is shown: %v", err)
		}
	}
}

func TestPrivateKeyIsNotRepeated(t *testing.T) {
	l, err := parse(clusterHead + oneGroup + "---\n{apiVersion: kops/v1alpha2, kind: SSHCredential, spec: {publicKey: -----BEGIN hunter2}}")
	equal(t, err, nil)
	equal(t, l.Validate().Error(), "<stdin>:15: SSHCredential[0] spec.publicKey: not an SSH public key; give the one line of a .pub file")
}
