package cli

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/slipway/slipway/internal/lifecycle"
)

func (a *app) updateClusterCommand() *cobra.Command {
	var (
		change     changeFlags
		access     lifecycle.KubeconfigOptions
		kubeconfig bool
		groups     groupFlags
		repair     bool
		after      time.Duration
		command    *cobra.Command
	)
	command = a.clusterCommand("cluster", "Make a cluster match its stored spec, but leave restarts to rolling-update", func(ctx context.Context, o lifecycle.Operator, name string) error {
		switch {
		case repair:
			change.Name = name
			return a.repair(ctx, o, change, after)
		case command.Flags().Changed("repair-after"):
			return usageError(command, errors.New("--repair-after goes with --repair"))
		}
		change.Hold, change.Limit = true, groups.limit()
		if change.Name = name; kubeconfig {
			change.Kubeconfig = &access
		}
		return a.change(ctx, o, change)
	})
	addAccessFlags(command, &access)
	a.addChangeFlags(command, &change)
	addTargetFlags(command, &change)
	groups.add(command)
	command.Flags().BoolVar(&change.Prune, "prune", false, "drain and reset the members that the spec no longer lists")
	command.Flags().BoolVar(&kubeconfig, "create-kube-config", true, "merge the cluster's context into the kubeconfig")
	command.Flags().BoolVar(&repair, "repair", false, "on a cloud, only replace the servers whose nodes have not been Ready for too long")
	command.Flags().DurationVar(&after, "repair-after", lifecycle.DefaultRepairAfter, "how long --repair lets a node be NotReady")
	for _, other := range []string{"instance-group", "instance-group-roles", "prune", "target"} {
		command.MarkFlagsMutuallyExclusive("repair", other)
	}
	return command
}

// repair prints nothing when there was nothing to do, so that cron sends no mail.
func (a *app) repair(ctx context.Context, o lifecycle.Operator, f changeFlags, after time.Duration) error {
	f.unchanged = "No server needs repair."
	return a.changeWith(ctx, f, func(ctx context.Context) (*lifecycle.Preview, error) {
		return o.Repair(ctx, after, f.ApplyOptions)
	}, func(p *lifecycle.Preview) {
		for _, h := range p.Hosts {
			a.printf("%s of cluster %s is repaired, and Ready (%s).\n", h.Name, p.Cluster, strings.Join(h.Causes, ", "))
		}
	})
}
