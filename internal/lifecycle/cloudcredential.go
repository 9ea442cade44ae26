package lifecycle

import (
	"context"
	"fmt"

	"github.com/slipway/slipway/internal/cloud"
	"github.com/slipway/slipway/internal/spec"
)

// takeCloudCredential gives the operator's credential to a cluster that has none yet, or has nothing in the cloud.
// Otherwise only a rotation replaces it.
func (a *application) takeCloudCredential(ctx context.Context) error {
	cluster := a.config.Cluster.Spec
	credentials := credentialsOf(cluster)
	if credentials == nil || len(a.entry.Keys.CloudCredential) > 0 && !a.cloud.ownsNothing {
		return nil
	}
	offered, err := credentials.Offer(ctx, cluster)
	if err != nil {
		return err
	}
	credential, err := credentials.Open(offered, cluster)
	if err != nil {
		return err
	}
	a.warnOfCredential(credential)
	a.preview.Notes = append(a.preview.Notes, fmt.Sprintf("The cluster's own cloud credential is %s; %s replaces it.", credential.Name, a.command("rotate cloud-credentials")))
	a.entry.Keys.CloudCredential = offered
	return nil
}

func (r *run) warnOfCredential(credential cloud.Credential) {
	if credential.Caution != "" {
		r.Display.Warn("%s is copied into the cluster: %s", credential.Name, credential.Caution)
	}
}

// cloudCredential opens the cluster's. It is empty if the cluster has none.
func (r *run) cloudCredential(cluster spec.ClusterSpec) (cloud.Credential, error) {
	if credentials := credentialsOf(cluster); credentials != nil && len(r.entry.Keys.CloudCredential) > 0 {
		return credentials.Open(r.entry.Keys.CloudCredential, cluster)
	}
	return cloud.Credential{}, nil
}

// renderCloudConfig puts the credential among the add-ons, which only the control plane gets.
func (a *application) renderCloudConfig(context.Context) error {
	credential, err := a.cloudCredential(a.config.Cluster.Spec)
	a.desired.CloudConfig, a.desired.Keys.CloudCredential = credential.Files, credential.Login
	return err
}
