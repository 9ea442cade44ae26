package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/slipway/slipway/internal/inventory"
	"github.com/slipway/slipway/internal/lifecycle"
	"github.com/slipway/slipway/internal/spec"
)

// changeFlags are those of every command that makes a cluster match its spec.
type changeFlags struct {
	lifecycle.ApplyOptions
	detailedExitCode bool
	timeout          time.Duration
	output           format
	target           targetFlag
	out              string
	// unchanged, if set, is the whole of a preview without changes.
	unchanged string
}

func (a *app) addChangeFlags(command *cobra.Command, f *changeFlags) {
	flags := command.Flags()
	flags.BoolVarP(&f.Execute, "yes", "y", false, "make the changes; without it, only show them")
	flags.BoolVar(&f.detailedExitCode, "detailed-exitcode", false, "in a preview, exit with 2 when there are changes")
	flags.DurationVar(&f.timeout, "timeout", 0, timeoutUsage)
	flags.BoolVar(&f.AllowDowngrade, "allow-kops-downgrade", false, "let this Slipway replace the agents of a newer one")
	addDrainFlags(command, &f.Roll)
	addOutputFlag(command, &f.output)
	a.addLoginFlags(command)
}

func (a *app) applyCommand() *cobra.Command {
	var (
		files  fileFlags
		change changeFlags
		check  bool
		limit  string
	)
	command := &cobra.Command{
		Use:   "apply (-f FILE | -i INVENTORY)",
		Short: "Create or update a cluster from a manifest or a Kubespray inventory",
		Long: "Apply checks the hosts, shows what differs from the file, and with --yes makes them match.\n" +
			"It is safe to interrupt: the same command carries on.",
		Example: "  slipway apply -i hosts.yml --name demo -u admin --private-key ~/.ssh/id_ed25519 --become --yes\n" +
			"  slipway apply -f cluster.yaml",
		Args: playbookArguments,
		RunE: func(command *cobra.Command, playbooks []string) error {
			ctx := command.Context()
			o, err := a.operator(ctx)
			if err != nil {
				return err
			}
			read, err := a.takeFiles(ctx, files, &o, &change)
			if err != nil {
				return err
			}
			if change.Execute = change.Execute && !check; len(playbooks) > 0 && inventory.RemovesNodes(playbooks[0]) {
				return a.removeNodes(ctx, o, change, read)
			}
			if command.Flags().Changed("limit") {
				change.Limit = read.limit(limit)
			}
			change.Kubeconfig = &lifecycle.KubeconfigOptions{}
			if err := a.change(ctx, o, change); err != nil {
				return err
			}
			a.remindOfVersion(read, change)
			return a.copyKubeconfig(ctx, o, read, change)
		},
	}
	files.add(command)
	a.addChangeFlags(command, &change)
	flags := command.Flags()
	flags.BoolVarP(&check, "check", "C", false, "only show the changes, even with --yes")
	flags.StringVarP(&limit, "limit", "l", "", "change only the hosts that match this `pattern`, in Ansible's form")
	flags.BoolVar(&change.PrepareOnly, "prepare-only", false, "copy the software to the hosts and load its images; start no cluster")
	flags.BoolVar(&change.Prune, "prune", false, "drain and reset the members that the file no longer lists")
	a.addAnsibleFlags(command)
	return command
}

// takeFiles makes the user's files the spec of a change.
func (a *app) takeFiles(ctx context.Context, files fileFlags, o *lifecycle.Operator, change *changeFlags) (userFiles, error) {
	read, err := a.readFiles(files)
	if err != nil {
		return read, err
	}
	if change.Config, err = a.usableConfig(ctx, read); err != nil {
		return read, err
	}
	change.Name = change.Config.Name()
	// The flags are in the spec by now, below what the file says of a host, as in Ansible.
	o.Login = spec.SSH{Password: o.Login.Password, BecomePassword: o.Login.BecomePassword}
	return read, nil
}

// usableConfig returns the files' spec, defaulted, unless something in them is wrong or refused.
func (a *app) usableConfig(ctx context.Context, read userFiles) (*spec.Config, error) {
	if read.inventory != nil {
		if err := a.nameInventory(ctx, &read.Config); err != nil {
			return nil, errors.Join(err, read.Refusals())
		}
	}
	if err := read.Check(); err != nil {
		return nil, err
	}
	a.warnOf(read)
	read.Config.SetDefaults()
	return &read.Config, nil
}

// copyKubeconfig writes the file that kubeconfig_localhost asks for.
func (a *app) copyKubeconfig(ctx context.Context, o lifecycle.Operator, read userFiles, f changeFlags) error {
	if read.inventory == nil || read.inventory.KubeconfigCopy == "" || !f.Execute || f.PrepareOnly {
		return nil
	}
	written, err := o.ExportKubeconfig(ctx, f.Name, lifecycle.KubeconfigOptions{Path: read.inventory.KubeconfigCopy})
	if err != nil {
		return fmt.Errorf("cluster %s is ready, but the file for kubeconfig_localhost was not written: %w", f.Name, err)
	}
	a.pause()
	fmt.Fprintf(a.stderr, "As kubeconfig_localhost asks, %s has the context too.\n", written.File)
	return nil
}

// change runs an apply, and prints its preview or its outcome.
func (a *app) change(ctx context.Context, o lifecycle.Operator, f changeFlags) error {
	f = a.withTarget(f)
	return a.changeWith(ctx, f, func(ctx context.Context) (*lifecycle.Preview, error) {
		return o.Apply(ctx, f.ApplyOptions)
	}, func(p *lifecycle.Preview) { a.printOutcome(p, f.PrepareOnly) })
}

// changeWith is change for any operation that has a preview.
func (a *app) changeWith(ctx context.Context, f changeFlags, run func(context.Context) (*lifecycle.Preview, error), printOutcome func(*lifecycle.Preview)) error {
	ctx, cancel := withTimeout(ctx, f.timeout)
	defer cancel()
	preview, err := run(ctx)
	if err != nil {
		return err
	}
	result := struct {
		*lifecycle.Preview
		Changed bool `json:"changed"`
		Applied bool `json:"applied"`
	}{preview, preview.HasChanges(), f.Execute}
	err = a.print(f.output, result, func() {
		if !f.Execute && !result.Changed && f.unchanged != "" {
			a.printf("%s\n", f.unchanged)
			return
		} else if !f.Execute {
			a.printPreview(preview)
			return
		}
		printOutcome(preview)
		if preview.Context != nil {
			a.printContext(preview.Context)
		}
		a.printNotes(preview.Notes)
	})
	if err == nil && f.detailedExitCode && !f.Execute && result.Changed {
		return exitStatus(2)
	}
	return err
}
