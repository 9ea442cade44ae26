package nodeconfig

import (
	"fmt"
	"net/netip"
	"path"
	"strings"

	"github.com/slipway/slipway/internal/assets"
	"github.com/slipway/slipway/internal/machine"
	"github.com/slipway/slipway/internal/nodeapi"
	"github.com/slipway/slipway/internal/pki"
	"github.com/slipway/slipway/internal/spec"
)

// blankDiskGuard keeps a member that lost its data from starting an empty cluster.
var blankDiskGuard = fmt.Sprintf(
	`test -d %s || test -e %s || { echo "error: %s holds no data; slipway apply adds this member to its cluster again" >&2; exit 1; }`,
	nodeapi.EtcdLogDir, nodeapi.EtcdBootstrapPath, nodeapi.EtcdDataDir)

// EtcdPeerURL returns where the other members reach a machine's etcd.
func EtcdPeerURL(m machine.Machine) string { return httpsURL(m.PeerAddress, nodeapi.PortEtcdPeer) }

// EtcdVolume returns the volume on which a machine keeps etcd's data, or nil if it uses its own disk.
func EtcdVolume(clusterID string, m machine.Machine) *nodeapi.EtcdVolume {
	volume := m.Server.EtcdVolume
	if volume == nil || !m.Has(spec.RoleEtcd) {
		return nil
	}
	return &nodeapi.EtcdVolume{Format: nodeapi.Format, ID: volume.ID, Devices: volume.Devices, ClusterID: clusterID, Member: m.Name}
}

// etcdMember returns the name of the machine's member. Where machines come and go by
// themselves, a member outlives its machine, and is named after the group.
func (b *builder) etcdMember() string {
	if b.pull != nil {
		return b.machine.Server.Group
	}
	return b.machine.Name
}

func (b *builder) etcd() {
	m, member := b.machine, b.etcdMember()
	peerURL, names := EtcdPeerURL(m), []string{m.Name}
	if b.pull != nil {
		names = []string{nodeapi.EtcdPeerName(member)}
		peerURL = fmt.Sprintf("https://%s:%d", names[0], nodeapi.PortEtcdPeer)
	}
	profile := pki.Profile{
		CA: pki.EtcdCA, CommonName: m.Name, DNSNames: names,
		// A member checks that a peer's connection comes from an address in its certificate.
		Addresses: m.Addresses(), Server: true, Client: true,
	}
	peer := b.certificate("etcd-peer", profile)
	profile.Addresses = append(m.Addresses(), loopback)
	server := b.certificate("etcd-server", profile)
	client := b.certificate(nodeapi.EtcdCertificate, pki.Profile{CA: pki.EtcdCA, CommonName: "slipway:" + m.Name, Client: true})

	clientURL := func(address netip.Addr) string { return httpsURL(address, nodeapi.PortEtcdClient) }

	var mount []string
	if b.config.EtcdVolume = EtcdVolume(b.ID, m); b.config.EtcdVolume != nil {
		b.jsonFile(nodeapi.EtcdVolumePath, b.config.EtcdVolume)
	}
	if b.config.EtcdVolume != nil || b.pull != nil {
		// Unlike a mount unit that has failed, this is tried again until a late volume is there.
		mount = []string{"ExecStartPre=" + nodeapi.AgentPath + " mount-etcd"}
	}
	options := flags{
		"name":                        member,
		"data-dir":                    nodeapi.EtcdDataDir,
		"listen-peer-urls":            httpsURL(m.Address, nodeapi.PortEtcdPeer),
		"initial-advertise-peer-urls": peerURL,
		"listen-client-urls":          clientURL(loopback) + "," + clientURL(m.Address),
		"advertise-client-urls":       clientURL(m.PeerAddress),
		"cert-file":                   server.certificate,
		"key-file":                    server.key,
		"trusted-ca-file":             server.bundle,
		"client-cert-auth":            true,
		"peer-cert-file":              peer.certificate,
		"peer-key-file":               peer.key,
		"peer-trusted-ca-file":        peer.bundle,
		"peer-client-cert-auth":       true,
		"feature-gates":               "InitialCorruptCheck=true",
		// The API server's watch cache needs these to answer consistent reads.
		"watch-progress-notify-interval": "5s",
	}
	if b.Spec.Monitoring.On() {
		options["listen-metrics-urls"] = "http://" + endpoint(m.Address, nodeapi.PortEtcdMetrics)
	}
	b.directory(nodeapi.EtcdDataDir, 0o700)
	b.service(service{
		Unit:        nodeapi.Unit{Name: UnitEtcd},
		description: "etcd",
		after:       []string{UnitFirewall},
		unitLines:   append(b.gate(nodeapi.EtcdGatePath), "RequiresMountsFor="+nodeapi.EtcdDataDir),
		command:     options.command(b.program(assets.Etcd)),
		serviceLines: append(mount,
			"Type=notify",
			"EnvironmentFile=-"+nodeapi.EtcdBootstrapPath,
			// It is ready only with a quorum, however long the other members take.
			"TimeoutStartSec=infinity",
			"ExecStartPre="+commandLine([]string{"/bin/sh", "-c", blankDiskGuard}, " "),
			"ExecStartPost=/bin/rm -f "+nodeapi.EtcdBootstrapPath,
			"LimitNOFILE=65536",
		),
	})

	b.file(path.Join(nodeapi.SoftwareDir, "bin/etcdctl"), 0o755, fmt.Sprintf(
		"#!/bin/sh\n%sexport ETCDCTL_CACERT=%s ETCDCTL_CERT=%s ETCDCTL_KEY=%s\nexec %s \"$@\"\n",
		generatedNotice, client.bundle, client.certificate, client.key, b.asset(assets.Etcd).Program("etcdctl")))
}

// etcdServers returns where this machine's API server keeps its data. With a member
// of its own it uses no other: etcd's client takes turns among its endpoints, and
// would stall on one whose machine has lost power.
func (b *builder) etcdServers() string {
	if b.machine.Has(spec.RoleEtcd) {
		return httpsURL(loopback, nodeapi.PortEtcdClient)
	}
	var urls []string
	for _, member := range machine.WithRole(b.Machines, spec.RoleEtcd) {
		urls = append(urls, httpsURL(member.PeerAddress, nodeapi.PortEtcdClient))
	}
	return strings.Join(urls, ",")
}
