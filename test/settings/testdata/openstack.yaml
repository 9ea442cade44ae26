apiVersion: kops.k8s.io/v1alpha2
kind: Cluster
metadata: {name: demo.example.com}
spec:
  cloudProvider: openstack
  networkCIDR: 10.0.0.0/16
  subnets:
  - {name: inner, zone: zone-a, type: Private}
  - {name: outer, type: Public, cidr: 10.1.0.0/24}
  sshAccess: [192.0.2.0/24]
  kubernetesApiAccess: [192.0.2.0/25]
  nodePortAccess: [192.0.2.0/26]
  cloudLabels: {team: a}
  masterPublicName: k.demo.example.com
  dnsZone: example.com
  topology:
    dns: {type: Public}
    bastion: {bastionPublicName: door.demo.example.com}
  api:
    loadBalancer: {type: Public}
  rollingUpdate: {maxSurge: 2}
  etcdClusters:
  - name: main
    etcdMembers:
    - {instanceGroup: one, volumeType: fast, volumeSize: 8}
    - {instanceGroup: three, volumeSize: 9}
  cloudConfig:
    openstack:
      insecureSkipVerify: true
      metadata: {configDrive: true}
      monitor: {delay: 20s, timeout: 7s, maxRetries: 5}
      blockStorage: {override-volume-az: disks, ignore-volume-microversion: true}
      router: {externalNetwork: public, externalSubnet: public-a, dnsServers: 192.0.2.53, availabilityZoneHints: [zone-a]}
      loadbalancer:
        {method: LEAST_CONNECTIONS, provider: other, flavorID: large, floatingSubnet: public-b,
        forServices: true, subnetID: s, manageSecurityGroups: true, enableIngressHostname: true, ingressHostnameSuffix: example.com}
      network:
        {availabilityZoneHints: [zone-a], ipv6SupportDisabled: true, publicNetworkNames: [a], internalNetworkNames: [b], addressSortOrder: 10.0.0.0/8}
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata:
  name: one
  annotations:
    openstack.kops.io/osVolumeBoot: true
    openstack.kops.io/allowedAddressPair/0: 192.0.2.1
    openstack.kops.io/serverGroupAffinity: affinity
    openstack.kops.io/serverGroupName: together
spec:
  role: ControlPlane
  image: debian
  machineType: large
  subnets: [outer]
  zones: [zone-b]
  associatePublicIp: false
  rootVolumeSize: 30
  rootVolumeType: fast
  cloudLabels: {tier: b}
  rollingUpdate: {maxSurge: 3}
  additionalSecurityGroups: [extra]
  additionalUserData: [{name: a.sh, type: text/x-shellscript, content: "#!/bin/sh"}]
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata:
  name: two
  annotations: {openstack.kops.io/osVolumeBoot: true, openstack.kops.io/osVolumeSize: 10}
spec: {role: ControlPlane, image: debian, machineType: large, minSize: 2}
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata: {name: three}
spec: {role: Etcd, image: debian, machineType: large}
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata: {name: door}
spec: {role: Bastion, image: debian, machineType: small}
---
apiVersion: kops.k8s.io/v1alpha2
kind: SSHCredential
metadata: {name: admin}
spec: {publicKey: ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA}
