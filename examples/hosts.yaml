# Five servers that you reach over SSH. See docs/hosts.md.
#
#   slipway apply -f hosts.yaml --yes
apiVersion: kops.k8s.io/v1alpha2
kind: Cluster
metadata:
  name: demo
spec:
  kubernetesVersion: 1.34.3
  ssh:
    user: admin
    privateKeyFile: ~/.ssh/id_ed25519
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata:
  name: control-plane
spec:
  role: ControlPlane
  hosts:
  - {name: cp1, address: 192.0.2.10}
  - {name: cp2, address: 192.0.2.11}
  - {name: cp3, address: 192.0.2.12}
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata:
  name: nodes
spec:
  role: Node
  hosts:
  - {name: w1, address: 192.0.2.13}
  - {name: w2, address: 192.0.2.14}
