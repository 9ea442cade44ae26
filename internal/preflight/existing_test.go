package preflight

import (
	"net/netip"
	"testing"

	"github.com/slipway/slipway/internal/machine"
	"github.com/slipway/slipway/internal/spec"
)

func TestExistingMachines(t *testing.T) {
	const from = "@@ login\n"
	dedicated := machine.Server{ProviderID: "hrobot://1", PublicAddress: netip.MustParseAddr("192.0.2.10"), Outside: true}
	for _, c := range []struct {
		layer  string
		server machine.Server
		want   []string
	}{
		{"debian", dedicated, nil},
		{from + "203.0.113.5 50000 192.0.2.10 22", dedicated, []string{"firewall: Slipway logs in from 203.0.113.5"}},
		{"@@ addresses\n2: ens3 inet 192.0.2.10/24\n3: vpn0 inet 172.20.0.2/24\n" + from + "172.20.0.1 50000 172.20.0.2 22", dedicated, nil},
		{"debian", machine.Server{ProviderID: "hrobot://1", PublicAddress: netip.MustParseAddr("192.0.2.99")}, []string{"address: SSH leads to a machine that lacks 192.0.2.99"}},
		{"debian", machine.Server{Outside: true, Network: netip.MustParsePrefix("192.0.2.0/24")}, []string{"address: its own address 192.0.2.10 lies in the range"}},
	} {
		host := newHost(t, 1, spec.Host{Existing: true, Roles: []spec.Role{spec.RoleWorker}}, c.layer)
		host.Machine.Server, host.Machine.Server.Existing = c.server, true
		cluster := demo
		cluster.Spec.SSHAccess = []string{"198.51.100.0/24"}
		wantProblems(t, Check(cluster, []Host{host}), c.want...)
	}
	traits := newHost(t, 1, spec.Host{Existing: true}, from+"198.51.100.7 50000 192.0.2.10 2222").Machine.Traits
	if traits.Uplink != "ens3" || traits.SSHPort != 2222 {
		t.Errorf("got %+v", traits)
	}
}
