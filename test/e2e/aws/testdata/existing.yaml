# The test fills in the words in capitals.
apiVersion: kops.k8s.io/v1alpha2
kind: Cluster
metadata:
  name: inner.corp.test
spec:
  cloudProvider: aws
  kubernetesVersion: 1.34.3
  networkID: VPC
  networkCIDR: 172.20.0.0/16
  dnsZone: corp.test
  topology:
    dns: {type: Private}
  api:
    loadBalancer: {class: Classic, type: Internal, additionalSecurityGroups: [FIREWALL]}
  externalPolicies:
    master: [arn:aws:iam::aws:policy/AmazonSSMManagedInstanceCore]
  subnets:
    - {name: theirs, type: Private, zone: us-east-1a, id: PRIVATE}
    - {name: ours, type: Private, zone: us-east-1b, cidr: 172.20.64.0/20, egress: NAT}
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata:
  name: master
  labels: {kops.k8s.io/cluster: inner.corp.test}
spec: {role: Master, image: ami-00000000000000001, machineType: t3.medium, minSize: 1, maxSize: 1, subnets: [theirs]}
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata:
  name: nodes
  labels: {kops.k8s.io/cluster: inner.corp.test}
spec:
  role: Node
  image: ssm:/aws/service/canonical/ubuntu/server/24.04/stable/current/amd64/hvm/ebs-gp3/ami-id
  machineType: t3.medium
  maxPrice: "0.10"
  minSize: 1
  maxSize: 1
  subnets: [ours]
  additionalSecurityGroups: [FIREWALL]
  iam: {profile: PROFILE}
