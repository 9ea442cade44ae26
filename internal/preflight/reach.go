package preflight

import (
	"context"
	_ "embed"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/slipway/slipway/internal/nodeconfig"
	"github.com/slipway/slipway/internal/problem"
	"github.com/slipway/slipway/internal/spec"
)

//go:embed reach.sh
var reachScript string

// path is a connection that one host must be able to make.
type path struct {
	peer string
	// standIn says that a firewall that Slipway is about to open hides the real port,
	// so that the SSH port is tried, which may be closed for good reasons.
	standIn bool
}

func isCore(h Host) bool { return h.Machine.Has(spec.RoleControlPlane) || h.Machine.Has(spec.RoleEtcd) }

// paths returns what host i tries: the control plane and etcd try every host, and
// every host tries them and its next neighbour, so the work grows with the number of
// hosts and not with its square. Two running members have shown it already.
func paths(hosts []Host, i int) map[string]path {
	from, targets := hosts[i], map[string]path{}
	if from.Machine.Server.VLAN != nil && !from.Running {
		return nil // Its way to the others comes with its config.
	}
	for j, to := range hosts {
		m := to.Machine
		needed := isCore(from) || isCore(to) || j == (i+1)%len(hosts)
		if j == i || !needed || from.Running && to.Running || to.Facts.deviceOf(m.Address) == "" || to.Facts.instance == from.Facts.instance {
			continue
		}
		if m.Server.VLAN != nil && !to.Running {
			continue
		}
		port := int(nodeconfig.Ports(spec.ClusterSpec{}, m)[0].Number)
		standIn := m.Traits.Firewall != ""
		if to.Running {
			// Of a member's ports, only the API is open to a host that has yet to join.
			if !m.Has(spec.RoleControlPlane) {
				continue
			}
			standIn = false
		}
		if standIn {
			port = to.Facts.sshPort()
		}
		targets[fmt.Sprintf("%s:%d", m.AddressFrom(from.Machine), port)] = path{peer: m.Name, standIn: standIn}
	}
	return targets
}

// Reach has host i connect to its peers. A refused connection has arrived, and passes.
// It also returns the addresses, other than its known ones, that the host calls them from.
func Reach(ctx context.Context, hosts []Host, i int) (sources []netip.Addr, found problem.List) {
	from, targets := hosts[i], paths(hosts, i)
	if len(targets) == 0 || !from.Facts.HasProgram("ip") {
		return from.Machine.SourceAddresses, nil
	}
	argv := []string{"bash", "-s"}
	for target := range targets {
		argv = append(argv, target)
	}
	output, err := from.Runner.Run(ctx, strings.NewReader(reachScript), argv...)
	if err != nil {
		return nil, problem.List{{Host: from.Machine.Name, Component: "network", Cause: "testing its connections: " + err.Error()}}
	}
	return readReach(from, targets, string(output))
}

func readReach(from Host, targets map[string]path, output string) (sources []netip.Addr, found problem.List) {
	sources = slices.Clone(from.Machine.SourceAddresses)
	own := []netip.Addr{from.Machine.Address, from.Machine.PeerAddress, from.Machine.Server.PublicAddress}
	for _, line := range slices.Sorted(strings.Lines(output)) {
		words := strings.SplitN(strings.TrimSpace(line), " ", 3)
		target, asked := targets[words[0]]
		if !asked || len(words) < 3 {
			continue
		}
		if outcome := words[2]; outcome != "connected" && outcome != "Connection refused" {
			found = append(found, problem.Problem{
				Host: from.Machine.Name, Component: "network", Warning: target.standIn && outcome != "Network is unreachable",
				Cause: fmt.Sprintf("it cannot reach %s at %s: %s", target.peer, words[0], strings.ToLower(outcome)),
				Next:  "check the routes and firewalls between them, or set ip (nodeAddress in a manifest) to addresses that they share",
			})
		} else if source := optionalAddress(words[1]); source.IsValid() && !slices.Contains(own, source) {
			sources = append(sources, source)
		}
	}
	slices.SortFunc(sources, netip.Addr.Compare)
	return slices.Compact(sources), found
}
