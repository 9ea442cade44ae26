apiVersion: kops.k8s.io/v1alpha2
kind: Cluster
metadata: {name: demo}
spec:
  cloudProvider: hetzner
  masterPublicName: k.example.com
  networkCIDR: 10.1.0.0/16
  sshAccess: [192.0.2.0/24]
  kubernetesApiAccess: [0.0.0.0/0, 2001:db8::/32]
  nodePortAccess: [192.0.2.0/24]
  sshKeyName: mine
  cloudLabels: {team: a}
  api: {loadBalancer: {type: Public}}
  topology: {dns: {type: None}}
  rollingUpdate: {maxSurge: 2}
  cloudConfig:
    hetzner:
      loadBalancerType: lb21
      openPorts: [443]
      vSwitch: {id: 7, cidr: 10.1.200.0/24}
  subnets:
  - {name: a, zone: fsn1, type: Public}
  - {name: b, zone: nbg1}
  - {name: inside, zone: nbg1, type: Private}
  - {name: spare, zone: hel1}
  etcdClusters:
  - name: main
    etcdMembers:
    - {instanceGroup: one, volumeSize: 30}
    - {instanceGroup: three, volumeSize: 40}
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata: {name: one}
spec: {role: Master, subnets: [b], image: debian-12, machineType: cx33, cloudLabels: {tier: core}}
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata: {name: two}
spec: {role: Master, zones: [nbg1], associatePublicIp: false}
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata: {name: three}
spec: {role: Master, subnets: [inside]}
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata: {name: workers}
spec:
  role: Node
  minSize: 2
  rollingUpdate: {maxSurge: 1}
  additionalUserData: [{name: hello, type: text/x-shellscript, content: "#!/bin/sh"}]
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata: {name: bastions}
spec: {role: Bastion}
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata: {name: big}
spec:
  role: Node
  hosts: [{name: big-1, robot: 321}]
---
apiVersion: kops.k8s.io/v1alpha2
kind: SSHCredential
metadata: {name: admin}
spec: {publicKey: ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA}
