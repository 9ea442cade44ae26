package nodeconfig

import (
	"cmp"
	"slices"

	"github.com/slipway/slipway/internal/machine"
	"github.com/slipway/slipway/internal/nodeapi"
	"github.com/slipway/slipway/internal/spec"
)

// HasPublicNodes reports whether some nodes reach each other over public addresses.
func (c Cluster) HasPublicNodes() bool {
	onOwnNetwork := c.Spec.CloudProvider == spec.CloudAWS || c.Spec.CloudProvider == spec.CloudOpenStack
	return !onOwnNetwork && slices.ContainsFunc(c.Machines, func(m machine.Machine) bool { return m.IsNode() && machine.IsPublic(m.PeerAddress) })
}

// WireGuardMode returns between which nodes the built-in network encrypts. It is Never if there are no such nodes.
func (c Cluster) WireGuardMode() string {
	builtin, unset := c.Spec.Networking.Builtin, spec.WireGuardAuto
	if c.KeepsVXLAN {
		unset = spec.Never
	}
	if builtin == nil {
		return spec.Never
	}
	if mode := cmp.Or(builtin.WireGuard, unset); mode != spec.WireGuardAuto || c.HasPublicNodes() {
		return mode
	}
	return spec.Never
}

// wireGuard adds the unit that holds the device. It is apart from the agent, so that restarting that cuts nothing.
func (b *builder) wireGuard() *nodeapi.WireGuard {
	if !b.tunnels {
		return nil
	}
	b.service(service{
		Unit:         nodeapi.Unit{Name: UnitWireGuard, Harmless: true},
		description:  "Slipway's WireGuard device for the pod network",
		command:      []string{nodeapi.AgentPath, "wireguard"},
		serviceLines: []string{"Type=notify", "NoNewPrivileges=yes"},
	})
	config := &nodeapi.WireGuard{Always: b.Spec.Networking.Builtin.WireGuard == spec.WireGuardAlways}
	if m := b.machine; b.Spec.CloudProvider == spec.CloudHetzner {
		if config.RouteNodes, config.Network = true, m.Server.Network; m.Server.PublicAddress != m.PeerAddress {
			config.PublicAddress = m.Server.PublicAddress
		}
	}
	return config
}

// usesVXLAN reports whether the node may have a peer that it reaches without WireGuard.
func (b *builder) usesVXLAN() bool {
	return !b.tunnels || b.Spec.Networking.Builtin.WireGuard != spec.WireGuardAlways && !machine.IsPublic(b.machine.PeerAddress)
}
