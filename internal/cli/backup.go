package cli

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/slipway/slipway/internal/lifecycle"
)

func (a *app) createBackupCommand() *cobra.Command {
	var output format
	command := a.clusterCommand("backup", "Save etcd, and put the backup in the state store", func(ctx context.Context, o lifecycle.Operator, name string) error {
		b, err := o.CreateBackup(ctx, name)
		if err != nil {
			return err
		}
		return a.print(output, b, func() { a.printf("Backup %s (%s) is in %s.\n", b.ID, humanize.IBytes(uint64(b.Size)), o.Store) })
	})
	command.Flags().BoolP("yes", "y", false, "has no effect: a backup changes nothing")
	addOutputFlag(command, &output)
	a.addLoginFlags(command)
	return command
}

func (a *app) getBackupsCommand() *cobra.Command {
	var output format
	command := a.clusterCommand("backups", "List a cluster's backups, the newest first", func(ctx context.Context, o lifecycle.Operator, name string) error {
		backups, err := o.Backups(ctx, name)
		if err != nil {
			return err
		}
		return a.print(output, append([]*lifecycle.Backup{}, backups...), func() {
			if len(backups) == 0 {
				fmt.Fprintf(a.stderr, "Cluster %s has no backup; take one with `slipway create backup --name %[1]s`.\n", name)
				return
			}
			rows := [][]string{{"ID", "AGE", "SIZE", "PLACE"}}
			for _, b := range backups {
				rows = append(rows, []string{b.ID, span(time.Since(b.Created)), humanize.IBytes(uint64(b.Size)), strings.Join(b.Places, ", ")})
			}
			a.table(rows)
		})
	})
	command.Aliases = []string{"backup"}
	addOutputFlag(command, &output)
	a.addLoginFlags(command)
	return command
}

// span writes a duration in its largest fitting unit, as kubectl does.
func span(d time.Duration) string {
	switch {
	case d >= 48*time.Hour:
		return fmt.Sprintf("%dd", int(d.Hours()/24))
	case d >= 2*time.Hour:
		return fmt.Sprintf("%dh", int(d.Hours()))
	case d >= 2*time.Minute:
		return fmt.Sprintf("%dm", int(d.Minutes()))
	}
	return fmt.Sprintf("%ds", max(0, int(d.Seconds())))
}

func (a *app) restoreCommand() *cobra.Command {
	var (
		change  changeFlags
		files   fileFlags
		wanted  string
		without []string
	)
	command := &cobra.Command{
		Use: "cluster [NAME] --backup ID|latest", Short: "Replace all of a cluster's objects with those of a backup",
		Long: "Restore works on a running cluster, after etcd has lost its quorum, on wiped hosts, and after `delete cluster`.\n" +
			"To restore on other hosts, name them with -i or -f.",
		Args: cobra.MaximumNArgs(1), ValidArgsFunction: a.completeNames,
		RunE: func(command *cobra.Command, arguments []string) error {
			ctx := command.Context()
			o, err := a.operator(ctx)
			if err != nil {
				return err
			}
			if len(files.manifests)+len(files.inventories) == 0 {
				change.Name, err = a.givenName(arguments)
			} else {
				if len(arguments) > 0 {
					if a.name, err = a.givenName(arguments); err != nil {
						return err
					}
				}
				_, err = a.takeFiles(ctx, files, &o, &change)
			}
			if err != nil {
				return err
			}
			change = a.withTarget(change)
			change.Kubeconfig = &lifecycle.KubeconfigOptions{}
			return a.changeWith(ctx, change, func(ctx context.Context) (*lifecycle.Preview, error) {
				return o.Restore(ctx, wanted, without, change.ApplyOptions)
			}, func(p *lifecycle.Preview) {
				if change.Renders() {
					a.printf("Terraform's files for cluster %s are in %s. Run `terraform apply`, and then this command without --target and with --yes.\n", p.Cluster, change.TerraformFolder)
					return
				}
				a.printf("Cluster %s is restored, and ready.\n", p.Cluster)
			})
		},
	}
	files.add(command)
	a.addChangeFlags(command, &change)
	addTargetFlags(command, &change)
	command.Flags().StringSliceVar(&without, "without", nil, "`hosts` that are gone for good, and leave the cluster")
	command.Flags().BoolVar(&change.Prune, "prune", false, "reset the members that the spec no longer lists")
	command.Flags().StringVar(&wanted, "backup", "", "latest, a backup's `ID` or the start of it, or the path of a backup's file")
	return command
}
