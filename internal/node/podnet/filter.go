package podnet

import (
	"context"
	"fmt"
	"net/netip"
	"os/exec"
	"slices"
	"strings"

	"github.com/slipway/slipway/internal/node/system"
	"github.com/slipway/slipway/internal/nodeapi"
)

const (
	forwardChain = "SLIPWAY-FORWARD"
	// calicoNetwork is the name in Calico's CNI config.
	calicoNetwork = "k8s-pod-network"
)

// KeepFirewall loads the firewall again if something has flushed it.
func KeepFirewall(ctx context.Context) error {
	rules, err := system.Run(ctx, "", "nft", "list", "chain", "inet", nodeapi.FirewallTable, "input")
	if err == nil && strings.Contains(rules, " drop") {
		return nil
	}
	_, err = system.Run(ctx, "", "nft", "-f", nodeapi.FirewallPath)
	return err
}

// Admit lets the peers' addresses, and no former ones, through the firewall.
func Admit(ctx context.Context, sources []netip.Addr) error {
	var addresses []string
	for _, address := range sources {
		addresses = append(addresses, address.String())
	}
	const set = "inet " + nodeapi.FirewallTable + " " + nodeapi.FirewallNodeSet
	script := "flush set " + set + "\n"
	if len(addresses) > 0 {
		script += "add element " + set + " { " + strings.Join(addresses, ", ") + " }\n"
	}
	_, err := system.Run(ctx, script, "nft", "-f", "-")
	return err
}

// AllowForwarding passes pods' traffic under a FORWARD policy of DROP, which Docker
// and ufw set. Only a rule in iptables' own chain can do that.
func AllowForwarding(ctx context.Context, cluster netip.Prefix) error {
	rules := []string{
		fmt.Sprintf("-A %s -i %s -j ACCEPT", forwardChain, nodeapi.BridgeDevice),
		fmt.Sprintf("-A %s -i %s -j ACCEPT", forwardChain, nodeapi.VXLANDevice),
		fmt.Sprintf("-A %s -i %s -j ACCEPT", forwardChain, nodeapi.WireGuardDevice),
		fmt.Sprintf("-A %s -d %s -m conntrack --ctstate RELATED,ESTABLISHED,DNAT -j ACCEPT", forwardChain, cluster),
	}
	_, err := system.Run(ctx, "", "iptables", "-w", "-C", "FORWARD", "-j", forwardChain)
	if err != nil {
		rules = append(rules, "-I FORWARD -j "+forwardChain)
	} else if have, err := system.Run(ctx, "", "iptables", "-w", "-S", forwardChain); err == nil && strings.Contains(have, strings.Join(rules, "\n")) {
		return nil
	}
	_, err = system.Run(ctx, "*filter\n:"+forwardChain+" -\n"+strings.Join(rules, "\n")+"\nCOMMIT\n", "iptables-restore", "-w", "--noflush")
	return err
}

// RemoveRules takes out the packet rules of Slipway and, on a node, of Kubernetes.
func RemoveRules(ctx context.Context, node bool) error {
	tables, families := []string{"inet " + nodeapi.FirewallTable}, []string(nil)
	if node {
		tables, families = append(tables, "ip kube-proxy", "ip6 kube-proxy"), []string{"iptables", "ip6tables"}
	}
	if _, err := exec.LookPath("nft"); err == nil {
		var script strings.Builder
		for _, table := range tables {
			fmt.Fprintf(&script, "add table %s\ndelete table %s\n", table, table)
		}
		if _, err := system.Run(ctx, script.String(), "nft", "-f", "-"); err != nil {
			return err
		}
	}
	for _, family := range families {
		if _, err := exec.LookPath(family + "-save"); err != nil {
			continue
		}
		saved, err := system.Run(ctx, "", family+"-save")
		if err != nil {
			return err
		}
		if script := removalScript(saved); script != "" {
			if _, err := system.Run(ctx, script, family+"-restore", "-w", "--noflush"); err != nil {
				return err
			}
		}
	}
	return nil
}

// removalScript reads the output of iptables-save, and returns input for
// iptables-restore that removes the cluster's chains and the jumps to them.
func removalScript(saved string) string {
	var script strings.Builder
	for table := range strings.SplitSeq(saved, "\nCOMMIT") {
		var name string
		var chains, rules []string
		for line := range strings.SplitSeq(table, "\n") {
			switch {
			case strings.HasPrefix(line, "*"):
				name = line
			case strings.HasPrefix(line, ":"):
				chains = append(chains, strings.Fields(line[1:])[0])
			case strings.HasPrefix(line, "-A "):
				rules = append(rules, line[len("-A "):])
			}
		}
		doomed := clusterChains(chains, rules)
		if len(doomed) == 0 && !slices.ContainsFunc(rules, isNetworksRule) {
			continue
		}
		script.WriteString(name + "\n")
		for _, chain := range doomed {
			script.WriteString(":" + chain + " -\n")
		}
		for _, rule := range rules {
			if !slices.Contains(doomed, strings.Fields(rule)[0]) && (slices.Contains(doomed, target(rule)) || isNetworksRule(rule)) {
				script.WriteString("-D " + rule + "\n")
			}
		}
		for _, chain := range doomed {
			script.WriteString("-X " + chain + "\n")
		}
		script.WriteString("COMMIT\n")
	}
	return script.String()
}

// isNetworksRule recognises what Calico and kube-router put straight into the kernel's own chains.
func isNetworksRule(rule string) bool {
	return slices.ContainsFunc([]string{
		`--comment "cali:`, " kube-bridge ", "--match-set kube-router-", `--comment "allow outbound node port traffic on node interface with which node ip is associated"`,
	}, func(mark string) bool { return strings.Contains(rule, mark) })
}

func target(rule string) string {
	if i := strings.LastIndex(rule, " -j "); i >= 0 {
		return strings.Fields(rule[i:])[1]
	}
	return ""
}

// clusterChains picks the cluster's chains. Podman shares the host-port chains, so
// those stay while it has a mapping in them.
func clusterChains(chains, rules []string) []string {
	var mappings []string
	shared := false
	for _, rule := range rules {
		if !strings.HasPrefix(rule, "CNI-HOSTPORT-DNAT ") {
			continue
		}
		if strings.Contains(rule, `name: \"`+nodeapi.NetworkName+`\"`) || strings.Contains(rule, `name: \"`+calicoNetwork+`\"`) {
			mappings = append(mappings, target(rule))
		} else {
			shared = true
		}
	}
	return slices.DeleteFunc(slices.Clone(chains), func(chain string) bool {
		ours := chain == forwardChain || strings.HasPrefix(chain, "KUBE-") || strings.HasPrefix(chain, "cali-") || strings.HasPrefix(chain, "CILIUM_") ||
			slices.Contains(mappings, chain) || strings.HasPrefix(chain, "CNI-HOSTPORT-") && !shared
		return !ours
	})
}
