package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/slipway/slipway/internal/kops"
	"github.com/slipway/slipway/internal/lifecycle"
	"github.com/slipway/slipway/internal/spec"
	"github.com/slipway/slipway/internal/state"
)

// withFiles lets a verb take manifests in place of a noun.
func withFiles(verb *cobra.Command, run func(ctx context.Context, paths []string) error) *cobra.Command {
	var paths []string
	verb.Flags().StringArrayVarP(&paths, "filename", "f", nil, "a manifest `file`, or - for standard input; may be repeated")
	withoutFiles := verb.RunE
	verb.RunE = func(command *cobra.Command, arguments []string) error {
		if len(paths) == 0 {
			return withoutFiles(command, arguments)
		}
		if len(arguments) > 0 {
			return usageError(command, fmt.Errorf("%q is left over; put -f before each file, and name the cluster with --name", arguments[0]))
		}
		return run(command.Context(), kops.SplitPaths(paths))
	}
	return verb
}

func (a *app) createFromFiles(ctx context.Context, paths []string) error {
	return a.storeFiles(ctx, paths, kops.Create)
}

func (a *app) replaceCommand() *cobra.Command {
	var force bool
	command := withFiles(&cobra.Command{
		Use: "replace -f FILE", Short: "Replace stored documents with those of a manifest",
		RunE: func(command *cobra.Command, _ []string) error {
			return usageError(command, errors.New("name a manifest with -f"))
		},
	}, func(ctx context.Context, paths []string) error {
		if force {
			return a.storeFiles(ctx, paths, kops.CreateOrReplace)
		}
		return a.storeFiles(ctx, paths, kops.Replace)
	})
	command.Flags().BoolVar(&force, "force", false, "also create what is not stored yet")
	return command
}

// readDocuments returns manifests that need hold no Cluster, and the name of their cluster.
func (a *app) readDocuments(paths []string) (loaded spec.Loaded, name string, err error) {
	files, err := spec.ReadManifests(paths, a.stdin)
	if err == nil {
		loaded, err = spec.ParseManifests(files...)
	}
	if err == nil {
		name, err = kops.ClusterOf(loaded.Config, a.name)
	}
	if err == nil && name == "" {
		name, err = a.givenName(nil)
	}
	return loaded, name, err
}

func (a *app) storeFiles(ctx context.Context, paths []string, mode kops.Mode) error {
	loaded, name, err := a.readDocuments(paths)
	if err != nil {
		return err
	}
	return a.storeDocuments(ctx, name, loaded, mode)
}

func (a *app) storeDocuments(ctx context.Context, name string, loaded spec.Loaded, mode kops.Mode) error {
	o, err := a.operator(ctx)
	if err != nil {
		return err
	}
	var config spec.Config
	var done []string
	if err := o.StoreSpec(ctx, name, "store a spec", func(stored *spec.Config) (_ spec.Config, err error) {
		config, done, err = kops.Merge(stored, loaded, mode)
		return config, err
	}); err != nil {
		return err
	}
	a.warnOfStored(loaded, config)
	for _, line := range done {
		a.printf("%s\n", line)
	}
	a.sayStored(config)
	return nil
}

// warnOfStored shows what has no effect among documents that are now part of a spec.
func (a *app) warnOfStored(documents spec.Loaded, config spec.Config) {
	a.warnOf(userFiles{Loaded: documents.Within(config)})
}

// sayStored gives the next step after a spec was stored.
func (a *app) sayStored(config spec.Config) {
	a.warnOfUnbuildable(config)
	if store, err := state.Open(a.state); err == nil && config.OnAWS() && store.CheckServesMachines() != nil {
		a.progress().Warn("`update cluster` will refuse this cluster: %v. `slipway state copy` takes it there", store.CheckServesMachines())
	}
	a.pause()
	switch {
	case kops.Incomplete(config):
		fmt.Fprintf(a.stderr, "Cluster %s has no control plane or no etcd yet; add its instance groups with `slipway create -f`.\n", config.Name())
	case config.OnAWS():
		fmt.Fprintf(a.stderr, "The spec is stored. To make the cluster match it, run `slipway update cluster --name %s` with --yes, or with --target terraform.\n", config.Name())
	default:
		fmt.Fprintf(a.stderr, "The spec is stored. To make the cluster match it, run `slipway update cluster --name %s --yes`.\n", config.Name())
	}
}

func (a *app) warnOfUnbuildable(config spec.Config) {
	if err := unbuildable(config); err != nil && !kops.Incomplete(config) {
		a.progress().Warn("`update cluster` will refuse this spec until it is edited: %v", err)
	}
}

// unbuildable returns what stops the build of a spec for a cloud, which may be stored all the same.
func unbuildable(config spec.Config) error {
	if !config.OnCloud() {
		return nil
	}
	loaded, err := config.Reload()
	if err != nil {
		return err
	}
	return loaded.Check()
}

// createKeyCommand is `create sshpublickey [CLUSTER]`, or below `create secret`, `sshpublickey [KEY]`.
func (a *app) createKeyCommand(argument string) *cobra.Command {
	var file, oldFile string
	command := &cobra.Command{
		Use: "sshpublickey [" + argument + "] -i FILE", Short: "Store an SSH public key with a cluster", Args: cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, arguments []string) error {
			key := "admin"
			if argument == "KEY" && len(arguments) > 0 {
				key, arguments = arguments[0], nil
			}
			if file = cmp.Or(file, oldFile); file == "" {
				return usageError(command, errors.New("name the key's file with -i"))
			}
			name, err := a.clusterName(arguments)
			if err != nil {
				return err
			}
			document, err := kops.NewSSHCredential(name, key, file)
			if err != nil {
				return err
			}
			loaded, err := kops.Parse(file, document)
			if err != nil {
				return err
			}
			return a.storeDocuments(command.Context(), name, loaded, kops.CreateOrReplace)
		},
	}
	command.Flags().StringVarP(&file, "ssh-public-key", "i", "", "the `file` of the public key")
	command.Flags().StringVar(&oldFile, "pubkey", "", "")
	command.Flags().Lookup("pubkey").Hidden = true
	return command
}

func (a *app) deleteKeyCommand() *cobra.Command {
	return a.clusterCommand("sshpublickey", "Remove a cluster's SSH public keys from the state store", func(ctx context.Context, o lifecycle.Operator, name string) error {
		err := o.ReviseSpec(ctx, name, "delete sshpublickey", func(config spec.Config) (spec.Config, error) {
			config.SSHCredentials = nil
			return config, nil
		})
		if err == nil {
			a.printf("Cluster %s has no SSH public key now.\n", name)
		}
		return err
	})
}
