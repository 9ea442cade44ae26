package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/slipway/slipway/internal/lifecycle"
)

func (a *app) getAssetsCommand() *cobra.Command {
	var (
		options lifecycle.NeedsOptions
		files   fileFlags
		output  format
	)
	command := &cobra.Command{
		Use: "assets [NAME | -f FILE | -i INVENTORY]", Short: "List the files and images that a cluster needs, or copy them to a mirror",
		Long: "With --copy, files go into a folder, and images to spec.assets.containerRegistry or else into that folder.\n" +
			"It is safe to interrupt and to repeat, and what the mirror has stays.",
		Example: "  slipway get assets -f cluster.yaml --arch amd64,arm64 --copy --to /srv/mirror",
		Args:    cobra.MaximumNArgs(1), ValidArgsFunction: a.completeNames,
		RunE: func(command *cobra.Command, arguments []string) error {
			if err := checkAssetFlags(command, options); err != nil {
				return usageError(command, err)
			}
			ctx := command.Context()
			o, err := a.operator(ctx)
			if err != nil {
				return err
			}
			switch {
			case len(files.manifests)+len(files.inventories)+len(files.extraVars) == 0:
				options.Name, err = a.clusterName(arguments)
			case len(arguments) > 0:
				err = usageError(command, fmt.Errorf("%q is one argument too many; beside a file, the cluster is named with --name", arguments[0]))
			default:
				err = a.needsOfFiles(ctx, o, files, &options)
			}
			if err != nil {
				return err
			}
			return a.getAssets(ctx, o, options, output)
		},
	}
	files.add(command)
	addOutputFlag(command, &output)
	flags := command.Flags()
	flags.StringSliceVar(&options.Arches, "arch", nil, "the machines' `architectures`, amd64 or arm64; else those that the cluster has, or amd64")
	flags.BoolVar(&options.Copy, "copy", false, "copy the files and images to the mirror")
	flags.StringVar(&options.To, "to", "", "the `folder` to fill; else spec.assets.fileRepository")
	return command
}

func checkAssetFlags(command *cobra.Command, options lifecycle.NeedsOptions) error {
	given := command.Flags().Changed
	unknown := slices.ContainsFunc(options.Arches, func(arch string) bool { return arch != "amd64" && arch != "arm64" })
	switch {
	case unknown, given("arch") && len(options.Arches) == 0:
		return fmt.Errorf("--arch is %q; give amd64, arm64, or both with a comma", strings.Join(options.Arches, ","))
	case given("to") && !options.Copy:
		return errors.New("--to goes with --copy")
	case given("to") && options.To == "":
		return errors.New("--to is empty; name a folder")
	}
	return nil
}

// needsOfFiles leaves the name empty for an inventory that is of no stored cluster.
func (a *app) needsOfFiles(ctx context.Context, o lifecycle.Operator, files fileFlags, options *lifecycle.NeedsOptions) error {
	read, err := a.readOffline(files)
	if err != nil {
		return err
	}
	if err := read.Check(); err != nil {
		return err
	}
	read.Config.SetDefaults()
	if options.Config = &read.Config; read.inventory == nil || cmp.Or(a.name, os.Getenv(clusterVariable)) != "" {
		options.Name = read.Config.Name()
		return nil
	}
	switch names, err := lifecycle.ClustersWith(ctx, o.Store, read.Config.Hosts()); {
	case err != nil:
		return fmt.Errorf("looking for the cluster that has these hosts: %w; or give --name", err)
	case len(names) > 1:
		return fmt.Errorf("these hosts are in several clusters (%s); give --name", strings.Join(names, ", "))
	case len(names) == 1:
		fmt.Fprintf(a.stderr, "Using cluster %s, which has these hosts.\n", names[0])
		options.Name = names[0]
	}
	return nil
}

func (a *app) getAssets(ctx context.Context, o lifecycle.Operator, options lifecycle.NeedsOptions, f format) error {
	needs, err := o.Needs(ctx, options)
	if err != nil {
		return err
	}
	if !options.Copy {
		return a.print(f, needs, func() { a.printNeeds(needs) })
	}
	filled, err := o.Fill(ctx, needs)
	if err != nil {
		return err
	}
	return a.print(f, struct {
		*lifecycle.Needs
		Copy lifecycle.Filled `json:"copy"`
	}{needs, filled}, func() {
		a.printNeeds(needs)
		places := slices.DeleteFunc([]string{filled.Folder, filled.Registry}, func(place string) bool { return place == "" })
		a.printf("\nFilled %s: %d copied, %d there already.\n", strings.Join(places, " and "), filled.Copied, filled.Present)
	})
}

func (a *app) printNeeds(needs *lifecycle.Needs) {
	rows := [][]string{{"FILE", "VERSION", "ARCH", "SHA256", "FROM"}}
	for _, file := range needs.Files {
		rows = append(rows, []string{file.Component, file.Version, file.Arch, cmp.Or(file.SHA256[:min(12, len(file.SHA256))], "-"), cmp.Or(file.Download, "-")})
	}
	a.table(rows)
	a.printf("\n")
	rows = [][]string{{"IMAGE", "NAME ON THE NODES"}}
	for _, image := range needs.Images {
		rows = append(rows, []string{image.Canonical, image.Download})
	}
	a.table(rows)
}
