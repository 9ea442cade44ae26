package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/slipway/slipway/internal/assets"
	"github.com/slipway/slipway/internal/kops"
	"github.com/slipway/slipway/internal/lifecycle"
	"github.com/slipway/slipway/internal/spec"
	"github.com/slipway/slipway/internal/state"
)

// orAll lets `get` without a noun mean `get all`, as in kOps.
func (a *app) orAll(get *cobra.Command) *cobra.Command {
	all, unknown := a.getAllCommand(), get.RunE
	get.Flags().AddFlagSet(all.Flags())
	get.RunE = func(command *cobra.Command, arguments []string) error {
		if len(arguments) > 1 || len(arguments) == 1 && len(command.SuggestionsFor(arguments[0])) > 0 {
			return unknown(command, arguments)
		}
		return all.RunE(command, arguments)
	}
	get.AddCommand(all)
	return get
}

// storedCluster is a spec with its documents. entry is nil if kOps manages it.
type storedCluster struct {
	spec.Config
	entry     *state.Entry
	documents []kops.Document
}

func readStored(ctx context.Context, o lifecycle.Operator, name string, full bool) (c storedCluster, err error) {
	if c.Config, c.entry, err = o.StoredSpec(ctx, name); err != nil {
		return c, err
	}
	written := c.Config
	if c.SetDefaults(); full {
		written = c.Config
	}
	c.documents, err = kops.Documents(written)
	return c, err
}

func (a *app) getAllCommand() *cobra.Command {
	var output format
	command := a.clusterCommand("all", "Show a cluster and its instance groups", func(ctx context.Context, o lifecycle.Operator, name string) error {
		c, err := readStored(ctx, o, name, false)
		if err != nil || output != formatTable {
			return cmp.Or(err, a.printDocuments(output, c.documents, false))
		}
		a.printf("Cluster\n")
		a.table([][]string{clusterHeading, c.row()})
		a.printf("\nInstance Groups\n")
		return a.printGroups(formatTable, c, nil)
	})
	addOutputFlag(command, &output)
	return command
}

func (a *app) getClustersCommand() *cobra.Command {
	var (
		output format
		full   bool
	)
	command := &cobra.Command{
		Use: "clusters [NAME...]", Aliases: []string{"cluster"}, Short: "List clusters, those of kOps too", ValidArgsFunction: a.completeNames,
		RunE: func(command *cobra.Command, names []string) error {
			o, err := a.operator(command.Context())
			if err != nil {
				return err
			}
			if name := cmp.Or(a.name, os.Getenv(clusterVariable)); a.name != "" && !slices.Contains(names, name) || name != "" && len(names) == 0 {
				names = append(names, name)
			}
			single := len(names) == 1
			if len(names) == 0 {
				if names, err = o.Store.List(command.Context()); err != nil {
					return err
				}
			}
			documents, rows := []kops.Document{}, [][]string{clusterHeading}
			var faults []error
			for _, name := range names {
				if c, err := readStored(command.Context(), o, name, full); err != nil {
					faults = append(faults, err)
				} else {
					documents, rows = append(documents, c.documents[0]), append(rows, c.row())
				}
			}
			switch {
			case len(documents) == 0 && len(faults) > 0:
			case output != formatTable:
				faults = append(faults, a.printDocuments(output, documents, single))
			case len(documents) > 0:
				a.table(rows)
			default:
				fmt.Fprintf(a.stderr, "There is no cluster in %s.\n", o.Store)
			}
			return errors.Join(faults...)
		},
	}
	addOutputFlag(command, &output)
	command.Flags().BoolVar(&full, "full", false, "fill in the defaults")
	return command
}

var clusterHeading = []string{"NAME", "CLOUD", "VERSION", "HOSTS", "STATE"}

func (c storedCluster) row() []string {
	cluster := c.Cluster.Spec
	version, hosts, stage := cluster.KubernetesVersion, "-", "managed by kOps"
	if c.entry != nil {
		status := c.entry.Status
		for _, asset := range status.Software.Assets {
			if asset.Component == assets.Kubelet {
				version = asset.Version
			}
		}
		hosts, stage = strconv.Itoa(len(status.Members)), "built"
		if !status.Started {
			stage = "not started"
		} else if c.OnAWS() {
			// Auto Scaling knows the number, and Terraform whether its files were applied.
			hosts, stage = "-", map[state.Target]string{state.TargetDirect: "built", state.TargetTerraform: "rendered"}[status.Fleet.Target]
		} else if status.Applied == nil {
			stage = "unfinished"
		}
	}
	return []string{c.Name(), cluster.CloudProvider, cmp.Or(version, "-"), hosts, stage}
}

func (a *app) getGroupsCommand() *cobra.Command {
	var output format
	command := &cobra.Command{
		Use: "instancegroups [GROUP...]", Aliases: []string{"instancegroup", "ig"}, Short: "List a cluster's instance groups",
		RunE: func(command *cobra.Command, groups []string) error {
			name, err := a.clusterName(nil)
			if err != nil {
				return err
			}
			o, err := a.operator(command.Context())
			if err != nil {
				return err
			}
			c, err := readStored(command.Context(), o, name, false)
			if err != nil {
				return err
			}
			return a.printGroups(output, c, groups)
		},
	}
	addOutputFlag(command, &output)
	return command
}

// printGroups prints the named groups, or without names all of them.
func (a *app) printGroups(f format, c storedCluster, names []string) error {
	for _, name := range names {
		if _, err := kops.Find(c.Config, kops.KindInstanceGroup, name); err != nil {
			return err
		}
	}
	documents, rows := []kops.Document{}, [][]string{{"NAME", "ROLE", "MACHINETYPE", "MIN", "MAX", "ZONES"}}
	for i, group := range c.Groups {
		if d := c.documents[1+i]; len(names) == 0 || slices.Contains(names, d.Name()) {
			documents, rows = append(documents, d), append(rows, []string{
				d.Name(), string(group.Spec.Role), cmp.Or(d.Text("spec.machineType"), "-"), strconv.Itoa(*group.Spec.MinSize), strconv.Itoa(*group.Spec.MaxSize),
				cmp.Or(strings.Join(kops.Zones(c.documents[0], d), ","), "-"),
			})
		}
	}
	if f != formatTable {
		return a.printDocuments(f, documents, len(names) == 1)
	}
	a.table(rows)
	return nil
}

func (a *app) getInstancesCommand() *cobra.Command {
	var output format
	command := a.clusterCommand("instances", "List a cluster's machines, as its cloud or else the state store knows them", func(ctx context.Context, o lifecycle.Operator, name string) error {
		instances, err := o.ListInstances(ctx, name)
		if err != nil {
			return err
		}
		return a.print(output, instances, func() {
			rows := [][]string{{"ID", "NODE-NAME", "STATUS", "ROLES", "INTERNAL-IP", "EXTERNAL-IP", "INSTANCE-GROUP"}}
			if len(instances) > 0 && instances[0].State != "" {
				rows[0] = append(rows[0], "MACHINE-TYPE", "STATE")
			}
			for _, i := range instances {
				row := []string{i.ID, i.NodeName, i.Status, roleList(i.Roles), i.InternalIP, i.ExternalIP, i.InstanceGroup, i.MachineType, i.State}[:len(rows[0])]
				for column := range row {
					row[column] = cmp.Or(row[column], "-")
				}
				rows = append(rows, row)
			}
			a.table(rows)
		})
	})
	addOutputFlag(command, &output)
	return command
}

func (a *app) getKeysCommand() *cobra.Command {
	var output format
	command := a.clusterCommand("sshpublickeys", "List a cluster's SSH public keys", func(ctx context.Context, o lifecycle.Operator, name string) error {
		entry, err := o.Stored(ctx, name)
		if err != nil {
			return err
		}
		keys := append([]spec.SSHCredential{}, entry.Config.SSHCredentials...)
		return a.print(output, keys, func() {
			rows := [][]string{{"NAME", "KEY"}}
			for _, key := range keys {
				rows = append(rows, []string{key.Metadata.Name, strings.TrimSpace(key.Spec.PublicKey)})
			}
			a.table(rows)
		})
	})
	command.Aliases = []string{"sshpublickey", "ssh"}
	addOutputFlag(command, &output)
	return command
}
