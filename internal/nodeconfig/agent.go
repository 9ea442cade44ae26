package nodeconfig

import (
	"net/netip"

	"github.com/slipway/slipway/internal/machine"
	"github.com/slipway/slipway/internal/nodeapi"
	"github.com/slipway/slipway/internal/spec"
)

// AgentGroup is the group of every agent's own identity, which may read Nodes.
const AgentGroup = "slipway:agents"

// agent comes last, since it renews the certificates of all that came before.
func (b *builder) agent() {
	m := b.machine
	config := nodeapi.AgentConfig{
		Format: nodeapi.Format, Name: m.Name, Address: m.Address, ControlPlane: m.Has(spec.RoleControlPlane), Etcd: m.Has(spec.RoleEtcd),
		Pull: b.pull != nil, Metrics: b.Spec.Monitoring.On(),
	}
	after := []string{UnitFirewall}
	var groups []string
	if m.IsNode() {
		config.OtherNetwork = b.Spec.Networking.Builtin == nil
		config.PodCIDR = netip.MustParsePrefix(b.Spec.PodCIDR)
		groups, after = []string{AgentGroup}, append(after, UnitBalancer)
		if config.WireGuard, config.VLAN = b.wireGuard(), m.Server.VLAN != nil; b.tunnels {
			after = append(after, UnitWireGuard)
		}
		switch {
		case b.Spec.CloudConfig.Hetzner.VSwitch.ID != 0:
			config.PathMTU = nodeapi.VSwitchMTU
		case m.Server.Network.IsValid():
			config.PathMTU = nodeapi.HetznerNetworkMTU
		}
	}
	reads := append(b.user(nodeapi.AgentCertificate, nodeapi.AgentUserPrefix+m.Name, groups...).paths(), nodeapi.AgentPath)
	if config.ControlPlane && !config.Pull {
		reads = append(reads, b.jsonFile(nodeapi.AddonsPath, b.Addons), nodeapi.CertificatePath(nodeapi.AdminCertificate))
	}
	if config.ControlPlane {
		b.backups()
	}
	config.Renewal = b.renewal(nodeapi.Unit{Name: UnitAgent, Reads: reads})
	reads = append(reads, b.jsonFile(nodeapi.AgentConfigPath, config))
	b.service(service{
		Unit: nodeapi.Unit{
			Name: UnitAgent, Reads: reads, Harmless: true,
			Health: "http://" + endpoint(loopback, nodeapi.PortAgentHealth) + "/healthz",
		},
		description: "Slipway's agent: pod network, firewall, add-ons, certificates and backups",
		after:       after,
		command:     []string{nodeapi.AgentPath, "run"},
	})
}

// balancer restarts for nothing but a change of its unit: it reads its files as it runs.
func (b *builder) balancer() {
	config := nodeapi.BalancerConfig{Format: nodeapi.Format}
	for _, server := range machine.WithRole(b.Machines, spec.RoleControlPlane) {
		address := endpoint(server.AddressFrom(b.machine), nodeapi.PortAPI)
		if server.Name == b.machine.Name {
			address = endpoint(loopback, nodeapi.PortAPI)
			config.Local = address
		}
		config.Endpoints = append(config.Endpoints, address)
	}
	b.jsonFile(nodeapi.BalancerConfigPath, config)
	b.service(service{
		Unit:         nodeapi.Unit{Name: UnitBalancer, Health: httpsURL(loopback, nodeapi.PortBalancer) + "/livez"},
		description:  "Slipway's balancer for the Kubernetes API",
		command:      []string{nodeapi.AgentPath, "balance"},
		serviceLines: []string{"Type=notify", "NoNewPrivileges=yes", "CapabilityBoundingSet="},
	})
}
