package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/slipway/slipway/internal/lifecycle"
)

func (a *app) rotateCloudCredentialsCommand() *cobra.Command {
	var (
		execute bool
		output  format
	)
	command := a.clusterCommand("cloud-credentials", "Make the cloud credential in the environment the cluster's own", func(ctx context.Context, o lifecycle.Operator, name string) error {
		rotation, err := o.RotateCloudCredential(ctx, name, execute)
		if err != nil {
			return err
		}
		return a.print(output, rotation, func() { a.printRotation(rotation) })
	})
	command.Long = "It tests the credential with which you are signed in, stores it, and gives it to the control plane.\n" +
		"No node is drained. It is safe to interrupt: the same command carries on."
	command.Example = "  source new-credential.rc\n  slipway rotate cloud-credentials --name demo --yes"
	command.Aliases = []string{"cloud-credential"}
	command.Flags().BoolVarP(&execute, "yes", "y", false, "replace the credential; without it, only test the new one")
	addOutputFlag(command, &output)
	a.addLoginFlags(command)
	return command
}

func (a *app) printRotation(r *lifecycle.CredentialRotation) {
	switch {
	case !r.Applied && r.Old == "":
		a.printf("The state of cluster %s has %s already, and it works.\nNothing was changed. Add --yes to make sure that the control plane has it too.\n", r.Cluster, r.New)
	case !r.Applied:
		a.printf("Cluster %s can use %s in place of %s.\nNothing was changed. Add --yes to replace it.\n", r.Cluster, r.New, r.Old)
	default:
		a.printf("Cluster %s now has %s. Restart any pod that reads the Secret kube-system/%s.\n", r.Cluster, r.New, r.Secret)
		if r.Revoke != "" {
			a.printf("After that, %s may be revoked: %s.\n", r.Old, r.Revoke)
		} else if r.Old == "" {
			a.printf("After that, any credential that it had before may be revoked.\n")
		}
	}
}
