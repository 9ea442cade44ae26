apiVersion: kops.k8s.io/v1alpha2
kind: Cluster
metadata:
  name: orchard.example.com
spec:
  cloudProvider: aws
  kubernetesVersion: 1.34.3
  networkCIDR: 10.30.0.0/16
  cloudLabels:
    team: "fruit: apples + pears // 1"
  kubernetesApiAccess: [192.0.2.0/24]
  sshAccess: [198.51.100.0/24]
  networking:
    builtin: {}
  topology:
    dns: {type: Public}
    bastion: {bastionPublicName: bastion.orchard.example.com}
  api:
    loadBalancer: {class: Network, type: Public}
  additionalPolicies:
    node: '[{"Effect": "Allow", "Action": "s3:GetObject", "Resource": "arn:aws:s3:::homes/${aws:username}/*"}]'
  subnets:
    - {name: private-a, type: Private, zone: us-east-1a, cidr: 10.30.32.0/19}
    - {name: private-b, type: Private, zone: us-east-1b, cidr: 10.30.64.0/19}
    - {name: utility-a, type: Utility, zone: us-east-1a, cidr: 10.30.0.0/22}
    - {name: utility-b, type: Utility, zone: us-east-1b, cidr: 10.30.4.0/22}
  etcdClusters:
    - name: main
      etcdMembers: [{name: a, instanceGroup: master-a}]
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata:
  name: master-a
  labels: {kops.k8s.io/cluster: orchard.example.com}
spec: {role: Master, image: 111122223333/inert, machineType: t3.medium, minSize: 1, maxSize: 1, subnets: [private-a]}
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata:
  name: nodes
  labels: {kops.k8s.io/cluster: orchard.example.com}
spec:
  role: Node
  image: 111122223333/inert
  machineType: t3.large
  minSize: 2
  maxSize: 4
  subnets: [private-a, private-b]
  kubelet: {maxPods: 110}
  additionalUserData:
    - name: greet.sh
      type: text/x-shellscript
      content: |
        #!/bin/sh
        echo "${HOME} 100%{"
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata:
  name: spot
  labels: {kops.k8s.io/cluster: orchard.example.com}
spec:
  role: Node
  image: 111122223333/inert
  machineType: t3.small
  minSize: 1
  maxSize: 1
  subnets: [private-a]
  mixedInstancesPolicy: {instances: [t3.small, t3a.small], onDemandAboveBase: 0, spotAllocationStrategy: capacity-optimized}
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata:
  name: bastions
  labels: {kops.k8s.io/cluster: orchard.example.com}
spec: {role: Bastion, image: 111122223333/inert, machineType: t3.micro, minSize: 1, maxSize: 1, subnets: [private-a]}
