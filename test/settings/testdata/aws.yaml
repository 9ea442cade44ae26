# The settings of AWS, on a new VPC.
apiVersion: kops.k8s.io/v1alpha2
kind: Cluster
metadata: {name: demo.example.com}
spec:
  cloudProvider: aws
  networkCIDR: 10.0.0.0/16
  additionalNetworkCIDRs: [10.1.0.0/16]
  DisableSubnetTags: true
  subnets:
  - {name: a, zone: eu-west-1a, type: Private, cidr: 10.0.1.0/24, publicIP: 192.0.2.9, additionalRoutes: [{cidr: 192.168.0.0/24, target: pcx-1}]}
  - {name: b, zone: eu-west-1b, type: Private, cidr: 10.0.2.0/24, egress: nat-1}
  - {name: utility-a, zone: eu-west-1a, type: Utility, cidr: 10.0.3.0/24}
  - {name: spare, zone: eu-west-1b, type: Public, cidr: 10.0.4.0/24}
  topology:
    dns: {type: Public}
    bastion:
      bastionPublicName: gate.example.com
      loadBalancer: {type: Public, additionalSecurityGroups: [sg-1]}
  masterPublicName: k.example.com
  api:
    loadBalancer:
      type: Public
      additionalSecurityGroups: [sg-2]
      crossZoneLoadBalancing: false
      subnets: [{name: utility-a, allocationId: eipalloc-1}]
      accessLog: {bucket: logs, bucketPrefix: api}
  sshAccess: [192.0.2.0/24]
  kubernetesApiAccess: [pl-1]
  nodePortAccess: [198.51.100.0/24]
  cloudLabels: {team: a}
  iam: {allowContainerRegistry: true, permissionsBoundary: "arn:aws:iam::123456789012:policy/limit"}
  additionalPolicies: {node: '[{"Effect": "Allow", "Action": "sqs:*", "Resource": "*"}]'}
  externalPolicies: {master: ["arn:aws:iam::aws:policy/ReadOnlyAccess"]}
  cloudControllerManager: {image: registry.example.com/controller, logLevel: 4}
  cloudConfig:
    awsEBSCSIDriver: {volumeAttachLimit: 9}
    manageStorageClasses: false
    elbSecurityGroup: sg-3
    disableSecurityGroupIngress: true
  rollingUpdate: {maxSurge: 3}
  etcdClusters:
  - name: main
    etcdMembers:
    - {name: a, instanceGroup: one, volumeType: io2, volumeSize: 30, volumeIops: 900, kmsKeyId: alias/etcd}
    - {name: b, instanceGroup: three, volumeThroughput: 200, encryptedVolume: false}
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata: {name: one}
spec: {role: ControlPlane, subnets: [a]}
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata: {name: two}
spec: {role: ControlPlane, subnets: [a], rootVolumeEncryption: false}
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata: {name: three}
spec: {role: ControlPlane, subnets: [b], rootVolumeType: gp2}
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata: {name: bastions}
spec: {role: Bastion, subnets: [utility-a], associatePublicIp: false}
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata: {name: nodes}
spec:
  role: Node
  minSize: 2
  maxSize: 5
  zones: [eu-west-1a]
  machineType: t3.large
  autoscale: false
  cloudLabels: {team: b}
  additionalSecurityGroups: [sg-4]
  securityGroupOverride: sg-5
  additionalUserData: [{name: a.sh, type: text/x-shellscript, content: "#!/bin/sh"}]
  compressUserData: true
  rootVolumeSize: 50
  rootVolumeIops: 4000
  rootVolumeThroughput: 200
  rootVolumeEncryptionKey: alias/disks
  rootVolumeDeleteOnTermination: false
  rootVolumeOptimization: true
  volumes:
  - {device: /dev/xvdd, size: 20, iops: 4000, throughput: 200, key: alias/disks, deleteOnTermination: false}
  - {device: /dev/xvde, size: 20, type: gp2, encrypted: false}
  instanceMetadata: {httpPutResponseHopLimit: 2, httpTokens: optional}
  maxPrice: "0.05"
  tenancy: dedicated
  cpuCredits: standard
  detailedInstanceMonitoring: true
  instanceProtection: true
  suspendProcesses: [AZRebalance]
  maxInstanceLifetime: 7d
  externalLoadBalancers:
  - {loadBalancerName: front, targetGroupArn: "arn:aws:elasticloadbalancing:eu-west-1:123456789012:targetgroup/front/1"}
  rollingUpdate: {maxSurge: 2}
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata: {name: mixed}
spec:
  role: Node
  iam: {profile: "arn:aws:iam::123456789012:instance-profile/mine"}
  capacityRebalance: true
  mixedInstancesPolicy:
    instances: [m5.large, m6i.large]
    onDemandAllocationStrategy: lowest-price
    onDemandBase: 1
    onDemandAboveBase: 20
    spotInstancePools: 3
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata: {name: spot}
spec: {role: Node, mixedInstancesPolicy: {spotAllocationStrategy: capacity-optimized}}
---
apiVersion: kops.k8s.io/v1alpha2
kind: SSHCredential
metadata: {name: admin}
spec: {publicKey: ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA}
