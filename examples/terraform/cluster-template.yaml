{{- $net := .network.value -}}
apiVersion: kops.k8s.io/v1alpha2
kind: Cluster
metadata:
  name: {{ .clusterName }}
spec:
  cloudProvider: aws
  kubernetesVersion: 1.34.3
  networkID: {{ $net.id }}
  networkCIDR: {{ $net.cidr }}
  subnets:
  {{- range $n, $zone := $net.zones }}
    - {name: private-{{ $zone }}, type: Private, zone: {{ $zone }}, id: {{ index $net.private $n }}, egress: {{ $net.nat }}}
    - {name: public-{{ $zone }}, type: Utility, zone: {{ $zone }}, id: {{ index $net.public $n }}}
  {{- end }}
  topology:
    dns: {type: Public}
  networking:
    builtin: {}
  api:
    loadBalancer: {class: Classic, type: Public, additionalSecurityGroups: [{{ $net.office }}]}
  authorization:
    rbac: {}
  etcdClusters:
    - name: main
      etcdMembers:
      {{- range $net.zones }}
        - {name: {{ trunc -1 . }}, instanceGroup: master-{{ . }}}
      {{- end }}
{{- range $net.zones }}
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata:
  name: master-{{ . }}
  labels: {kops.k8s.io/cluster: {{ $.clusterName }}}
spec: {role: Master, machineType: t3.medium, minSize: 1, maxSize: 1, subnets: [private-{{ . }}]}
{{- end }}
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata:
  name: nodes
  labels: {kops.k8s.io/cluster: {{ .clusterName }}}
spec:
  role: Node
  machineType: t3.medium
  minSize: 2
  maxSize: 2
  kubelet:
    maxPods: {{ index . "maxPods" | default 110 }}
  subnets:
  {{- range $net.zones }}
    - private-{{ . }}
  {{- end }}
