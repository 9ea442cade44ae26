package cli

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/slipway/slipway/internal/lifecycle"
	"github.com/slipway/slipway/internal/state"
)

func (a *app) toolboxDumpCommand() *cobra.Command {
	var options lifecycle.DumpOptions
	command := a.clusterCommand("dump", "Write a support bundle, with secrets removed", func(ctx context.Context, o lifecycle.Operator, name string) error {
		options.Name, options.Dir = name, cmp.Or(options.Dir, name+"-dump-"+time.Now().UTC().Format("20060102T150405Z"))
		options.MaxHosts = max(options.MaxHosts, 0)
		missing, err := o.Dump(ctx, options)
		if err != nil {
			return err
		}
		for _, p := range missing {
			o.Display.Warn("left out: %s", p.Summary())
		}
		a.pause()
		a.printf("The bundle is in %s. It holds names, addresses and logs; read it before you share it.\n", options.Dir)
		return nil
	})
	a.addLoginFlags(command)
	flags := command.Flags()
	flags.StringVar(&options.Dir, "dir", "", "the `folder` to write; else a new one here")
	flags.IntVar(&options.MaxHosts, "max-nodes", 500, "how many hosts to read, the control plane first")
	flags.DurationVar(&options.HostTimeout, "node-dump-timeout", time.Minute, "how long each host may take")
	flags.Bool("k8s-resources", true, "has no effect: Nodes, system pods and events are always included")
	return command
}

// stepsCommand returns a command whose preview and outcome are a list of steps.
func (a *app) stepsCommand(use, short string, run func(ctx context.Context, o lifecycle.Operator, name string, execute bool) ([]string, error)) *cobra.Command {
	var execute bool
	command := a.clusterCommand(use, short, func(ctx context.Context, o lifecycle.Operator, name string) error {
		steps, err := run(ctx, o, name, execute)
		if err != nil {
			return err
		}
		a.pause()
		if a.list("Cluster "+name+":", steps); execute {
			a.printf("\nDone.\n")
		} else {
			a.printf("\nNothing was changed. Add --yes to go ahead.\n")
		}
		return nil
	})
	command.Flags().BoolVarP(&execute, "yes", "y", false, "do it; without it, only show what would be done")
	return command
}

func (a *app) toolboxDefragmentCommand() *cobra.Command {
	command := a.stepsCommand("defragment", "Free the space in etcd's files, a member at a time, and lift a quota alarm",
		func(ctx context.Context, o lifecycle.Operator, name string, execute bool) ([]string, error) {
			return o.Defragment(ctx, name, execute)
		})
	a.addLoginFlags(command)
	return command
}

func (a *app) stateCopyCommand() *cobra.Command {
	var location string
	command := a.stepsCommand("copy", "Copy a cluster's entry, keys and backups to another state store",
		func(ctx context.Context, o lifecycle.Operator, name string, execute bool) ([]string, error) {
			if location == "" {
				return nil, errors.New("name the other store with --to")
			}
			to, err := state.Open(location)
			if err != nil {
				return nil, err
			}
			return o.CopyState(ctx, name, to, execute)
		})
	command.Flags().StringVar(&location, "to", "", "the other store's `URL`")
	return command
}
