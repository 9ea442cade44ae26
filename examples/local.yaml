# Three containers on this Linux computer. See docs/local.md.
#
#   sudo slipway apply -f local.yaml --yes
apiVersion: kops.k8s.io/v1alpha2
kind: Cluster
metadata:
  name: demo
spec:
  kubernetesVersion: 1.34.3
  cloudProvider: local
  local:
    egress: true
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata:
  name: control-plane
spec:
  role: ControlPlane
  minSize: 1
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata:
  name: nodes
spec:
  role: Node
  minSize: 2
