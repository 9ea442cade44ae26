package cli

import (
	"errors"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/slipway/slipway/internal/lifecycle"
)

func (a *app) toolboxLoadImageCommand() *cobra.Command {
	var (
		options lifecycle.LoadImageOptions
		limit   string
		timeout time.Duration
		output  format
	)
	command := &cobra.Command{
		Use:   "load-image ARCHIVE",
		Short: "Put the images of a local archive on the nodes",
		Long: "ARCHIVE is an OCI archive or one from `docker save`, plain or packed with gzip; - is standard input.\n" +
			"Nodes that join later do not get the images.",
		Example: "  docker save app:1.2 | slipway toolbox load-image - --name demo --yes",
		RunE: func(command *cobra.Command, arguments []string) (err error) {
			if len(arguments) != 1 {
				return usageError(command, errors.New("name one archive; the cluster is named with --name"))
			}
			if options.Archive = arguments[0]; options.Archive == "-" {
				options.Archive = a.stdin.Name()
			}
			if options.Name, err = a.clusterName(nil); err != nil {
				return err
			}
			if command.Flags().Changed("limit") {
				options.Limit = userFiles{}.limit(limit)
			}
			ctx, cancel := withTimeout(command.Context(), timeout)
			defer cancel()
			o, err := a.operator(ctx)
			if err != nil {
				return err
			}
			loads, err := o.LoadImage(ctx, options)
			if len(loads) == 0 {
				return err
			}
			return errors.Join(err, a.printLoads(output, loads, options.Execute))
		},
	}
	flags := command.Flags()
	flags.BoolVarP(&options.Execute, "yes", "y", false, "load the images; without it, only show which nodes lack them")
	flags.StringVarP(&limit, "limit", "l", "", "only the hosts that match this `pattern`, in Ansible's form")
	flags.DurationVar(&timeout, "timeout", 0, "give up after this long; each node also has a deadline of its own")
	addOutputFlag(command, &output)
	a.addLoginFlags(command)
	return command
}

func (a *app) printLoads(f format, loads []lifecycle.ImageLoad, applied bool) error {
	result := struct {
		Images  []lifecycle.ImageLoad `json:"images"`
		Changed bool                  `json:"changed"`
		Applied bool                  `json:"applied"`
	}{loads, slices.ContainsFunc(loads, lifecycle.ImageLoad.Changes), applied}
	return a.print(f, result, func() {
		rows := [][]string{{"NODE", "IMAGE", "ACTION"}}
		for _, load := range loads {
			rows = append(rows, []string{load.Node, load.Image, load.Action})
		}
		switch a.table(rows); {
		case !result.Changed:
			a.printf("\nNo changes: these nodes have the images.\n")
		case applied:
			a.printf("\nThese nodes now have the images. A pod must not have the imagePullPolicy Always, which is the default for the tag latest.\n")
		default:
			a.printf("\nNothing was changed. Add --yes to go ahead.\n")
		}
	})
}
