// Package cli holds Slipway's commands, flags and output, and no logic.
//
// Within Slipway it may import any package but node and those below it.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/slipway/slipway/internal/progress"
	"github.com/slipway/slipway/internal/version"
)

// app holds what all commands share.
type app struct {
	stdin          *os.File
	stdout, stderr io.Writer

	state, name string
	verbosity   int
	login       loginFlags
	// display is nil until a command shows progress.
	display *progress.Display
}

// exitStatus is an error that only sets the exit status; all has been said.
type exitStatus int

func (e exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(e)) }

// interruption is the cause of a run that a signal ended.
type interruption struct{}

func (interruption) Error() string        { return "interrupted" }
func (interruption) Is(target error) bool { return target == context.Canceled }

// Main runs a command line, and returns its exit status.
func Main(arguments []string) int {
	a := &app{stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr}
	ctx, cancel := context.WithCancelCause(context.Background())
	defer cancel(nil)
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	go func() {
		<-signals
		// A second signal ends the program at once, which is safe too.
		signal.Stop(signals)
		cancel(interruption{})
	}()

	root := a.root()
	root.SetArgs(respell(arguments))
	err := root.ExecuteContext(ctx)
	a.pause()
	if status, ok := errors.AsType[exitStatus](err); ok {
		return int(status)
	}
	switch {
	case err == nil:
		return 0
	case ctx.Err() != nil:
		fmt.Fprintf(a.stderr, "Error: %v\nNothing is lost: the same command carries on from here.\n", err)
	default:
		fmt.Fprintln(a.stderr, "Error:", err)
	}
	return 1
}

func (a *app) root() *cobra.Command {
	root := &cobra.Command{
		Use:               "slipway",
		Short:             "Build production Kubernetes clusters and keep them running",
		SilenceUsage:      true,
		SilenceErrors:     true,
		PersistentPreRunE: a.refuseEmptyName,
	}
	if filepath.Base(os.Args[0]) == "kops" {
		root.Use = "kops" // Help and completion follow the link's name.
	}
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	root.SetFlagErrorFunc(usageError)
	flags := root.PersistentFlags()
	flags.StringVar(&a.state, "state", "", "the state store; else $SLIPWAY_STATE_STORE, $KOPS_STATE_STORE or ~/.local/state/slipway")
	flags.StringVar(&a.name, "name", "", "the cluster's name")
	flags.CountVarP(&a.verbosity, "verbose", "v", "show more detail")
	_ = root.RegisterFlagCompletionFunc("name", a.completeNames) // fails only for a flag that does not exist

	root.AddCommand(
		a.applyCommand(),
		a.checkCommand(),
		group("import", "Turn another tool's files into a manifest", a.importKubesprayCommand()),
		withFiles(group("create", "Create a cluster, or store documents with -f", a.createClusterCommand(), a.createGroupCommand(), a.createKeyCommand("NAME"), a.createBackupCommand(),
			group("secret", "Store an SSH public key, in kOps's older spelling", a.createKeyCommand("KEY"))), a.createFromFiles),
		a.replaceCommand(),
		group("edit", "Change a stored spec", a.editClusterCommand(), a.editGroupCommand()),
		group("update", "Make a cluster match its stored spec", a.updateClusterCommand()),
		group("upgrade", "Choose a cluster's next version", a.upgradeCommand()),
		group("rolling-update", "Change the hosts of a running cluster in turn", a.rollingUpdateCommand()),
		group("reconcile", "Update a cluster and roll it", a.reconcileCommand()),
		group("restore", "Restore a cluster from a backup", a.restoreCommand()),
		group("rotate", "Replace a cluster's certificates or its cloud credential", a.rotateCertificatesCommand(), a.rotateCloudCredentialsCommand()),
		group("state", "Work on the state store", a.stateCopyCommand()),
		group("validate", "Check that a cluster works", a.validateClusterCommand()),
		group("export", "Export a kubeconfig", a.exportKubeconfigCommand()),
		a.orAll(group("get", "List what the state store holds", a.getClustersCommand(), a.getGroupsCommand(), a.getInstancesCommand(), a.getKeysCommand(),
			a.getBackupsCommand(), a.getCertificatesCommand(), a.getAssetsCommand())),
		a.deleteByFiles(group("delete", "Delete a cluster or a part of it", a.deleteClusterCommand(), a.deleteGroupCommand(), a.deleteKeyCommand(),
			a.deleteInstanceCommand())),
		group("toolbox", "Small tools", a.toolboxInventoryCommand(), a.toolboxTemplateCommand(), a.toolboxDumpCommand(), a.toolboxDefragmentCommand(),
			a.toolboxLoadImageCommand()),
		a.versionCommand(),
	)
	for _, verb := range root.Commands() {
		if verb.Name() != "import" {
			addTimeouts(verb)
		}
	}
	a.addWhatKopsHas(root)
	return root
}

// group returns a verb whose nouns are commands. A missing or unknown noun is an error.
func group(name, short string, nouns ...*cobra.Command) *cobra.Command {
	verb := &cobra.Command{
		Use: name, Short: short, Args: cobra.ArbitraryArgs, SuggestionsMinimumDistance: 2,
		RunE: func(command *cobra.Command, arguments []string) error {
			if len(arguments) == 0 {
				return usageError(command, errors.New("name one of the commands that the help lists"))
			}
			err := fmt.Errorf("unknown command %q", arguments[0])
			if near := command.SuggestionsFor(arguments[0]); len(near) > 0 {
				err = fmt.Errorf("%w; did you mean %q?", err, near[0])
			}
			return usageError(command, err)
		},
	}
	verb.AddCommand(nouns...)
	return verb
}

func usageError(command *cobra.Command, err error) error {
	if lacked, ok := errors.AsType[lackedFlag](err); ok {
		return lacked
	}
	return fmt.Errorf("%w\nSee `%s --help`", err, command.CommandPath())
}

func (a *app) versionCommand() *cobra.Command {
	var short bool
	command := &cobra.Command{
		Use: "version", Short: "Print Slipway's version", Args: cobra.NoArgs,
		Run: func(*cobra.Command, []string) {
			if !short {
				fmt.Fprint(a.stdout, "Slipway ")
			}
			fmt.Fprintln(a.stdout, version.String())
		},
	}
	command.Flags().BoolVar(&short, "short", false, "print the version alone")
	return command
}
