# A private cluster in three zones. KOPS_STATE_STORE must name an S3 bucket. See docs/aws.md, also for Terraform.
#
#   slipway apply -f aws.yaml --yes
apiVersion: kops.k8s.io/v1alpha2
kind: Cluster
metadata:
  name: demo.k8s.local
spec:
  kubernetesVersion: 1.34.3
  cloudProvider: aws
  api:
    loadBalancer: {class: Network, type: Public}
  networkCIDR: 172.20.0.0/16
  subnets:
  - {name: private-a, type: Private, zone: eu-west-1a, cidr: 172.20.32.0/19}
  - {name: private-b, type: Private, zone: eu-west-1b, cidr: 172.20.64.0/19}
  - {name: private-c, type: Private, zone: eu-west-1c, cidr: 172.20.96.0/19}
  - {name: utility-a, type: Utility, zone: eu-west-1a, cidr: 172.20.0.0/22}
  - {name: utility-b, type: Utility, zone: eu-west-1b, cidr: 172.20.4.0/22}
  - {name: utility-c, type: Utility, zone: eu-west-1c, cidr: 172.20.8.0/22}
  # Narrow this to the addresses that you work from.
  kubernetesApiAccess: [0.0.0.0/0]
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata:
  name: control-plane-a
spec:
  role: ControlPlane
  minSize: 1
  maxSize: 1
  machineType: t3.medium
  subnets: [private-a]
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata:
  name: control-plane-b
spec:
  role: ControlPlane
  minSize: 1
  maxSize: 1
  machineType: t3.medium
  subnets: [private-b]
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata:
  name: control-plane-c
spec:
  role: ControlPlane
  minSize: 1
  maxSize: 1
  machineType: t3.medium
  subnets: [private-c]
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata:
  name: nodes
spec:
  role: Node
  minSize: 3
  maxSize: 3
  machineType: t3.medium
  subnets: [private-a, private-b, private-c]
