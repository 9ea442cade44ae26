# The settings of Cilium, of the optional add-ons and of registries.
apiVersion: kops.k8s.io/v1alpha2
kind: Cluster
metadata: {name: demo}
spec:
  networking:
    cilium:
      tunnel: geneve
      mtu: 1400
      enableEncryption: true
      nodeEncryption: true
      enablePolicy: always
      enableL7Proxy: false
      enableBPFMasquerade: true
      enableHostFirewall: true
      cniExclusive: false
      bpfLBSockHostNSOnly: true
      preallocateBPFMaps: true
      debug: true
      monitorAggregation: low
      enablePrometheusMetrics: true
      agentPrometheusPort: 9999
      extraConfig: {bpf-lb-mode: snat}
  kubeProxy: {enabled: false}
  metricsServer: {enabled: true, image: "registry.example.com/metrics:v1"}
  localPath: {enabled: true, path: /srv/volumes, storageClass: disk, reclaimPolicy: Retain}
  assets: {containerRegistry: registry.example.com/mirror}
  containerd:
    registryLogins: [{registry: registry.example.com, username: nodes}]
  addons:
  - content: "{apiVersion: v1, kind: Namespace, metadata: {name: team}}"
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata: {name: control-plane}
spec:
  role: ControlPlane
  hosts: [{name: cp}]
