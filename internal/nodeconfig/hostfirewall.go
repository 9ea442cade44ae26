package nodeconfig

import (
	"fmt"
	"slices"

	"github.com/slipway/slipway/internal/machine"
	"github.com/slipway/slipway/internal/nodeapi"
)

// hostFirewall opens the cluster's ports in the firewall that the machine came
// with, which stays on. Slipway's own rules then narrow who may use them.
func (b *builder) hostFirewall() {
	open := slices.DeleteFunc(Ports(b.Spec, b.machine), func(port Port) bool { return !port.Open })
	if b.machine.IsNode() {
		open = append(open, networkPorts(b.Spec.Networking)...)
	}
	if b.tunnels {
		open = append(open, Port{nodeapi.PortWireGuard, "udp", UnitWireGuard, true})
	}
	switch b.machine.Traits.Firewall {
	case machine.UFW:
		b.ufw(open)
	case machine.Firewalld:
		b.firewalld(open)
	}
}

// ufw uses profiles, so that taking a rule back never removes the user's rule for the same port.
func (b *builder) ufw(open []Port) {
	profiles := generatedNotice
	for _, port := range open {
		name := fmt.Sprintf("slipway-%d", port.Number)
		profiles += fmt.Sprintf("\n[%s]\ntitle=%s\ndescription=Opened by Slipway\nports=%d/%s\n", name, port.Unit, port.Number, port.Protocol)
		b.config.Adjustments = append(b.config.Adjustments, nodeapi.Adjustment{
			Name: fmt.Sprintf("open port %d/%s in ufw", port.Number, port.Protocol),
			Do:   []string{"ufw", "allow", name},
			Undo: []string{"ufw", "delete", "allow", name},
		})
	}
	if b.machine.IsNode() && (b.Spec.UsesIPVS() || b.Spec.KubeDNS.NodeLocalDNS.Enabled) {
		// Then Services and DNS are addresses of the node itself.
		b.config.Adjustments = append(b.config.Adjustments, nodeapi.Adjustment{
			Name: "allow pod range " + b.Spec.PodCIDR + " in ufw",
			Do:   []string{"ufw", "allow", "from", b.Spec.PodCIDR},
			Undo: []string{"ufw", "delete", "allow", "from", b.Spec.PodCIDR},
		})
	}
	b.file("/etc/ufw/applications.d/slipway", 0o644, profiles)
}

// firewalld changes the running and the stored rules apart, since a reload would
// drop the rules that the user has not stored.
func (b *builder) firewalld(open []Port) {
	add := func(what, zone, kind, value string) {
		for _, stored := range []bool{false, true} {
			command, where := []string{"firewall-cmd", "--quiet", "--zone=" + zone}, "running"
			if stored {
				command, where = append(command, "--permanent"), "stored"
			}
			with := func(verb string) []string {
				return slices.Concat(command, []string{"--" + verb + "-" + kind + "=" + value})
			}
			b.config.Adjustments = append(b.config.Adjustments, nodeapi.Adjustment{
				Name:    fmt.Sprintf("%s %s in firewalld's %s zone %s", what, value, where, zone),
				Present: with("query"), Do: with("add"), Undo: with("remove"),
			})
		}
	}
	for _, port := range open {
		add("open port", b.machine.Traits.FirewalldZone, "port", fmt.Sprintf("%d/%s", port.Number, port.Protocol))
	}
	if b.machine.IsNode() {
		add("allow pod range", "trusted", "source", b.Spec.PodCIDR)
	}
	if b.machine.IsNode() && b.Spec.Networking.UsesIPInIP() {
		add("allow protocol", b.machine.Traits.FirewalldZone, "protocol", "4")
	}
}
