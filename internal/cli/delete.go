package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/slipway/slipway/internal/kops"
	"github.com/slipway/slipway/internal/lifecycle"
	"github.com/slipway/slipway/internal/spec"
	"github.com/slipway/slipway/internal/state"
)

func (a *app) deleteClusterCommand() *cobra.Command {
	var (
		options lifecycle.DeleteOptions
		output  format
	)
	command := a.namedClusterCommand("cluster", "Remove a cluster from its machines and from the state store", func(ctx context.Context, name string) error {
		options.Name = name
		return a.deleteCluster(ctx, options, output)
	})
	flags := command.Flags()
	flags.BoolVarP(&options.Execute, "yes", "y", false, "delete the cluster; without it, only show what would go")
	flags.BoolVar(&options.Unregister, "unregister", false, "only forget the cluster, and leave its machines as they are")
	flags.BoolVar(&options.DeleteBackups, "delete-backups", false, "also delete the cluster's backups from the state store, and the keys that they need")
	flags.BoolVar(&options.DeleteVolumes, "delete-volumes", false, "on AWS, also delete the volumes of the cluster's workloads, with their data")
	flags.StringVar(&options.ClusterID, "cluster-id", "", "on AWS, the `ID` of a cluster whose state is lost")
	flags.StringVar(&options.Region, "region", "", "on AWS, the region of a cluster whose state is lost")
	command.MarkFlagsMutuallyExclusive("unregister", "cluster-id")
	addOutputFlag(command, &output)
	a.addLoginFlags(command)
	return command
}

func (a *app) deleteCluster(ctx context.Context, options lifecycle.DeleteOptions, output format) error {
	o, err := a.operator(ctx)
	if err != nil {
		return err
	}
	d, err := o.Delete(ctx, options)
	if err != nil {
		return err
	}
	return a.print(output, d, func() {
		if d.StateLost && len(d.Steps) == 0 {
			a.printf("Nothing to delete: cluster %s has no state in %s", options.Name, o.Store)
			if d.Searched != "" {
				a.printf(", and nothing of Slipway's in %s", d.Searched)
			}
			a.printf(".\n")
			a.list("\nKept:", d.Kept)
			return
		}
		if options.Execute {
			a.printf("Cluster %s is deleted.\n", options.Name)
			a.list("\nKept:", d.Kept)
			return
		}
		a.list("Deleting cluster "+options.Name+" will:", d.Steps)
		a.list("\nIt cannot, or will not, remove:", d.Kept)
		a.printf("\nNothing was changed. Add --yes to delete the cluster.\n")
	})
}

func (a *app) deleteGroupCommand() *cobra.Command {
	var execute bool
	command := a.groupCommand("Remove an instance group from a stored cluster", func(ctx context.Context, o lifecycle.Operator, cluster, group string) error {
		return a.deleteGroup(ctx, o, cluster, group, execute)
	})
	command.Flags().BoolVarP(&execute, "yes", "y", false, "delete the group; without it, only show what would go")
	return command
}

func (a *app) deleteGroup(ctx context.Context, o lifecycle.Operator, cluster, group string, execute bool) error {
	entry, err := o.Stored(ctx, cluster)
	if err != nil {
		return err
	}
	without := func(config spec.Config) (spec.Config, error) { return kops.WithoutGroup(config, group) }
	if _, err := without(entry.Config); err != nil {
		return err
	}
	members := lifecycle.MembersOf(entry, group)
	if !execute {
		a.printf("Instance group %s of cluster %s would be deleted.\n", group, cluster)
		a.list("\nIts machines:", members)
		a.printf("\nNothing was changed. Add --yes to delete the group.\n")
		return nil
	}
	if err := o.ReviseSpec(ctx, cluster, "delete instancegroup", without); err != nil {
		return err
	}
	a.printf("Instance group %s is deleted.\n", group)
	if entry.Config.OnAWS() && entry.Status.Started {
		a.printf("Its instances, if it has any, run on until %s.\n", removalOfGroup(entry))
		return nil
	}
	flags := " --prune --yes"
	if entry.Config.OnCloud() {
		flags = " --yes"
	}
	a.list("\nThese machines run on until `slipway update cluster --name "+cluster+flags+"` drains and removes them:", members)
	return nil
}

func removalOfGroup(entry *state.Entry) string {
	if entry.Status.Fleet.Target == state.TargetTerraform {
		return "you drain them with `kubectl drain`, and run `slipway update cluster --name " + entry.Name() + " --target terraform` and `terraform apply`"
	}
	return "`slipway update cluster --name " + entry.Name() + " --yes` drains and removes them"
}

// deleteByFiles lets `delete` take manifests, and delete what they name.
func (a *app) deleteByFiles(verb *cobra.Command) *cobra.Command {
	var execute bool
	verb.Flags().BoolVarP(&execute, "yes", "y", false, "delete what the files name; without it, only show what would go")
	return withFiles(verb, func(ctx context.Context, paths []string) error {
		loaded, name, err := a.readDocuments(paths)
		if err != nil {
			return err
		}
		if loaded.HasCluster() {
			return a.deleteCluster(ctx, lifecycle.DeleteOptions{Name: name, Execute: execute}, formatTable)
		}
		if len(loaded.Config.Groups) == 0 || len(loaded.Config.SSHCredentials)+len(loaded.Config.Others) > 0 {
			return errors.New("`delete -f` takes a Cluster, or InstanceGroups alone; for a key, use `slipway delete sshpublickey`")
		}
		o, err := a.operator(ctx)
		for _, group := range loaded.Config.Groups {
			if err == nil {
				err = a.deleteGroup(ctx, o, name, group.Metadata.Name, execute)
			}
		}
		return err
	})
}
