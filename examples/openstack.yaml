# A private cluster behind a bastion and a load balancer. Use your cloud's names for the zone, the image,
# the flavors and the external network. See docs/openstack.md.
#
#   slipway apply -f openstack.yaml --yes
apiVersion: kops.k8s.io/v1alpha2
kind: Cluster
metadata:
  name: demo.k8s.local
spec:
  kubernetesVersion: 1.34.3
  cloudProvider: openstack
  cloudConfig:
    openstack:
      router:
        externalNetwork: public
  api:
    loadBalancer: {type: Public}
  subnets:
  - {name: private, type: Private, zone: nova, cidr: 10.0.128.0/17}
  - {name: utility, type: Utility, zone: nova, cidr: 10.0.0.0/24}
  # Narrow these to the addresses that you work from.
  sshAccess: [0.0.0.0/0]
  kubernetesApiAccess: [0.0.0.0/0]
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata:
  name: control-plane
spec:
  role: ControlPlane
  minSize: 3
  image: debian-12
  machineType: m1.medium
  subnets: [private]
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata:
  name: nodes
spec:
  role: Node
  minSize: 2
  image: debian-12
  machineType: m1.medium
  subnets: [private]
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata:
  name: bastions
spec:
  role: Bastion
  minSize: 1
  image: debian-12
  machineType: m1.small
  subnets: [utility]
