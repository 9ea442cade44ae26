# Cloud servers in a private network, behind a load balancer. It needs HCLOUD_TOKEN. See docs/hetzner.md.
#
#   slipway apply -f hetzner.yaml --yes
apiVersion: kops.k8s.io/v1alpha2
kind: Cluster
metadata:
  name: demo.k8s.local
spec:
  kubernetesVersion: 1.34.3
  cloudProvider: hetzner
  api:
    loadBalancer: {type: Public}
  networkCIDR: 10.0.0.0/16
  subnets:
  - {name: fsn1, type: Public, zone: fsn1}
  # Narrow this to the addresses that you work from.
  sshAccess: [0.0.0.0/0]
  # Hetzner cannot filter a public load balancer.
  kubernetesApiAccess: [0.0.0.0/0, "::/0"]
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata:
  name: control-plane
spec:
  role: ControlPlane
  minSize: 3
  machineType: cx23
  subnets: [fsn1]
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata:
  name: nodes
spec:
  role: Node
  minSize: 2
  machineType: cx23
  subnets: [fsn1]
