package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/slipway/slipway/internal/lifecycle"
	"github.com/slipway/slipway/internal/spec"
)

// inverse is a switch that is on by default, and stored as its opposite.
type inverse struct{ opposite *bool }

func (i inverse) Type() string   { return "bool" }
func (i inverse) String() string { return fmt.Sprint(i.opposite == nil || !*i.opposite) }

func (i inverse) Set(text string) error {
	switch strings.ToLower(text) {
	case "true", "false":
		*i.opposite = strings.EqualFold(text, "false")
		return nil
	}
	return errors.New("it is true or false")
}

// addDrainFlags is for every command that may drain a node.
func addDrainFlags(command *cobra.Command, o *lifecycle.RollOptions) {
	flags := command.Flags()
	flags.DurationVar(&o.DrainTimeout, "drain-timeout", 15*time.Minute, "how long the pods of a node may take to leave")
	flags.DurationVar(&o.PostDrainDelay, "post-drain-delay", 0, "a pause after each drain")
	flags.DurationVar(&o.ValidationTimeout, "validation-timeout", 0, "how long a changed host may take to become healthy (default 3m, and 15m on AWS)")
	flags.IntVar(&o.ValidateCount, "validate-count", 1, "how many checks in a row a changed host must pass")
}

// addEscapeFlags are kOps's ways to roll a cluster that is broken.
func addEscapeFlags(command *cobra.Command, o *lifecycle.RollOptions) {
	flags := command.Flags()
	flags.BoolVar(&o.CloudOnly, "cloudonly", false, "do without the Kubernetes API: drain nothing, and check no Node")
	flags.VarPF(inverse{&o.IgnoreDrainErrors}, "fail-on-drain-error", "", "stop when a drain fails").NoOptDefVal = "true"
	flags.VarPF(inverse{&o.IgnoreValidateErrors}, "fail-on-validate-error", "", "stop when a changed host is not healthy").NoOptDefVal = "true"
}

// groupFlags choose hosts as kOps does.
type groupFlags struct{ groups, roles []string }

func (f *groupFlags) add(command *cobra.Command) {
	command.Flags().StringSliceVar(&f.groups, "instance-group", nil, "change only these instance `groups`")
	command.Flags().StringSliceVar(&f.roles, "instance-group-roles", nil, "change only the hosts with these `roles`: control-plane, node, etcd or bastion")
}

// limit returns nil if neither flag was given.
func (f groupFlags) limit() func([]spec.Host) ([]string, error) {
	if f.groups == nil && f.roles == nil {
		return nil
	}
	return func(hosts []spec.Host) ([]string, error) { return lifecycle.ChooseByGroup(hosts, f.groups, f.roles) }
}

func (a *app) rollingUpdateCommand() *cobra.Command {
	var (
		change  changeFlags
		groups  groupFlags
		command *cobra.Command
	)
	command = a.clusterCommand("cluster", "Restart, upgrade, reboot or replace the hosts, a few at a time", func(ctx context.Context, o lifecycle.Operator, name string) error {
		switch roll := change.Roll; {
		case roll.IfRequired && !roll.Reboot:
			return usageError(command, errors.New("--if-required goes with --reboot"))
		case roll.Exec == "" && command.Flags().Changed("exec"):
			return usageError(command, errors.New("the command of --exec is empty"))
		}
		change.Name, change.Limit, change.RollOnly = name, groups.limit(), true
		return a.change(ctx, o, change)
	})
	command.Example = "  slipway rolling-update cluster --name demo --exec 'apt-get -y upgrade' --reboot --if-required --yes"
	a.addChangeFlags(command, &change)
	groups.add(command)
	addEscapeFlags(command, &change.Roll)
	flags, roll := command.Flags(), &change.Roll
	flags.BoolVar(&roll.Force, "force", false, "drain each host and restart its services, or on a cloud replace its server, even if nothing has changed")
	flags.BoolVarP(&roll.Interactive, "interactive", "i", false, "ask after each host whether to go on")
	flags.BoolVar(&roll.Reboot, "reboot", false, "drain and reboot each host")
	flags.BoolVar(&roll.IfRequired, "if-required", false, "reboot only the hosts whose system asks for it")
	flags.StringVar(&roll.Exec, "exec", "", "a shell `command` to run as root on each drained host")
	flags.DurationVar(&roll.NodeInterval, "node-interval", 0, "a pause after each batch of workers")
	for _, name := range []string{"control-plane-interval", "master-interval"} {
		flags.DurationVar(&roll.ControlPlaneInterval, name, 0, "a pause after each control-plane host")
	}
	flags.Lookup("master-interval").Hidden = true
	return command
}

func (a *app) reconcileCommand() *cobra.Command {
	var change changeFlags
	command := a.clusterCommand("cluster", "Make a cluster match its stored spec, with every restart that takes", func(ctx context.Context, o lifecycle.Operator, name string) error {
		change.Name = name
		return a.change(ctx, o, change)
	})
	a.addChangeFlags(command, &change)
	return command
}

func (a *app) upgradeCommand() *cobra.Command {
	var (
		version string
		execute bool
	)
	command := a.clusterCommand("cluster", "Set the next version of Kubernetes in the stored spec", func(ctx context.Context, o lifecycle.Operator, name string) error {
		from, to, err := o.SetVersion(ctx, name, version, execute)
		switch {
		case err != nil:
		case from == to:
			a.printf("No upgrade required: the spec of cluster %s has Kubernetes %s.\n", name, from)
		case execute:
			a.printf("The spec of cluster %s now has Kubernetes %s in place of %s.\nUpgrade the hosts with `slipway reconcile cluster --name %[1]s --yes`.\n", name, to, from)
		default:
			a.printf("The spec of cluster %s would get Kubernetes %s in place of %s.\n\nNothing was changed. Add --yes to store that.\n", name, to, from)
		}
		return err
	})
	command.Flags().StringVar(&version, "kubernetes-version", "", "the version; else the next minor version that this Slipway was tested with")
	command.Flags().BoolVarP(&execute, "yes", "y", false, "store the version; without it, only show it")
	return command
}

func (a *app) deleteInstanceCommand() *cobra.Command {
	var change changeFlags
	command := &cobra.Command{
		Use: "instance NODE", Short: "Drain a host, take it out of etcd and the cluster, and reset it; on a cloud, replace its server",
		Args: func(command *cobra.Command, arguments []string) error {
			if len(arguments) != 1 || arguments[0] == "" {
				return usageError(command, errors.New("name one node, as `slipway get instances` lists them"))
			}
			return nil
		},
		RunE: func(command *cobra.Command, arguments []string) (err error) {
			if change.Name, err = a.clusterName(nil); err != nil {
				return err
			}
			o, err := a.operator(command.Context())
			if err != nil {
				return err
			}
			return a.deleteInstances(command.Context(), o, change, arguments)
		},
	}
	a.addChangeFlags(command, &change)
	addEscapeFlags(command, &change.Roll)
	return command
}

func (a *app) deleteInstances(ctx context.Context, o lifecycle.Operator, f changeFlags, nodes []string) error {
	return a.changeWith(ctx, f, func(ctx context.Context) (*lifecycle.Preview, error) {
		return o.DeleteInstances(ctx, nodes, f.ApplyOptions)
	}, func(p *lifecycle.Preview) {
		switch replaced := slices.ContainsFunc(p.Hosts, func(h lifecycle.HostChanges) bool { return h.Action == lifecycle.ActionReplace }); {
		case replaced && len(p.Waiting) > 0:
			a.printf("The server of %s is deleted. Repeat the update or the restore that is unfinished, which makes a new one.\n", strings.Join(p.Waiting, ", "))
			return
		case replaced:
			a.printf("%s has a new server. To have fewer, lower minSize of its group, and update the cluster.\n", p.Hosts[0].Name)
			return
		}
		a.printf("Cluster %s is now without %s. Take that out of your own files too, or the next apply adds it again.\n", p.Cluster, strings.Join(nodes, ", "))
	})
}
