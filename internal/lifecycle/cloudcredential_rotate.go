package lifecycle

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/slipway/slipway/internal/addons"
	"github.com/slipway/slipway/internal/cloud"
	"github.com/slipway/slipway/internal/nodeapi"
	"github.com/slipway/slipway/internal/nodeconfig"
)

// CredentialRotation is the outcome of RotateCloudCredential. It holds no secret.
type CredentialRotation struct {
	Cluster string `json:"cluster"`
	// Old and New describe the credentials. Old is empty if the state had the new one already.
	Old string `json:"old,omitempty"`
	New string `json:"new"`
	// Revoke tells how to make the old one useless.
	Revoke string `json:"revoke,omitempty"`
	// Secret names the one in kube-system that holds it.
	Secret string `json:"secret"`
	// Applied says that the state and the cluster have the new one.
	Applied bool `json:"applied"`
}

// RotateCloudCredential tests the operator's credential, and makes it the cluster's own. It
// changes only the control plane's agents, which interrupts nothing, and can be repeated.
func (o Operator) RotateCloudCredential(ctx context.Context, name string, execute bool) (*CredentialRotation, error) {
	ctx, r, err := o.openExisting(ctx, name, operationIf(execute, "rotate cloud-credentials"))
	if err != nil {
		return nil, err
	}
	defer r.close()
	if r.onFleet() {
		return nil, fmt.Errorf("cluster %s holds no credential to rotate: on AWS, its machines use their IAM roles", name)
	}
	// Like a rotation of certificates, it works on the spec that the hosts have. It replaces no agent, so any version may do it.
	a := &application{run: r, ApplyOptions: ApplyOptions{Name: name, Execute: execute, AllowDowngrade: true}, rotate: true, preview: newPreview(name)}
	offered, outcome, err := a.tryCloudCredential(ctx)
	if err != nil || !execute {
		return outcome, err
	}
	if !a.entry.Status.Started {
		a.entry.Keys.CloudCredential = offered
		err = a.store()
	} else {
		err = a.deliverCloudCredential(ctx, offered)
	}
	if err != nil {
		return nil, fmt.Errorf("%w\nThe cluster may still use its old credential, so do not revoke that yet; %s carries on", err, a.command("rotate cloud-credentials"))
	}
	outcome.Applied = true
	return outcome, nil
}

func (a *application) tryCloudCredential(ctx context.Context) ([]byte, *CredentialRotation, error) {
	status := a.entry.Status
	config := *cmp.Or(status.Begun, &a.entry.Config)
	cluster := config.Cluster.Spec
	credentials := credentialsOf(cluster)
	switch {
	case credentials == nil:
		return nil, nil, fmt.Errorf("cluster %s is on no cloud, and has no cloud credential", a.name)
	case status.Cloud.Project == "":
		return nil, nil, fmt.Errorf("cluster %s has no cloud credential yet; it takes that of the first %s", a.name, a.command("update cluster"))
	}
	offered, err := credentials.Offer(ctx, cluster)
	if err != nil {
		return nil, nil, err
	}
	credential, err := credentials.Open(offered, cluster)
	if err != nil {
		return nil, nil, err
	}
	a.Display.Step("Testing %s", credential.Name)
	access, err := credentials.Try(ctx, offered, cloud.Request{ClusterID: a.entry.ID, Config: config})
	switch home := status.Cloud; {
	case err != nil:
	case access.Project != home.Project || access.Region != home.Region:
		err = fmt.Errorf("it leads to project %s in region %s of %s, and the cluster is in project %s in region %s of %s",
			access.Project, access.Region, access.Endpoint, home.Project, home.Region, home.Endpoint)
	case access.Servers == 0 && status.Started:
		err = fmt.Errorf("it sees none of the cluster's servers, so it may be of another project; if they are gone, first run %s", a.command("update cluster"))
	}
	if err != nil {
		return nil, nil, fmt.Errorf("cluster %s cannot use %s, and nothing was changed: %w", a.name, credential.Name, err)
	}
	outcome := &CredentialRotation{Cluster: a.name, New: credential.Name, Secret: addons.CloudConfigSecret(cluster)}
	if !bytes.Equal(offered, a.entry.Keys.CloudCredential) {
		a.warnOfCredential(credential)
		old, _ := a.cloudCredential(cluster) // a damaged one is replaced like any other
		outcome.Old, outcome.Revoke = cmp.Or(old.Name, "a damaged one"), old.Revoke
		// Only its CA or its endpoints may be new.
		if slices.Equal(old.Secrets, credential.Secrets) || old.Name == credential.Name {
			outcome.Revoke = ""
		}
	}
	return offered, outcome, nil
}

// deliverCloudCredential stores it before any host gets it, so that an update finishes an interrupted rotation too.
func (a *application) deliverCloudCredential(ctx context.Context, credential []byte) error {
	a.entry.Keys.CloudCredential = credential
	if err := inTurn(ctx, a.chooseConfig, a.survey); err != nil {
		return err
	}
	for _, h := range a.hosts {
		h.chosen = h.chosen && h.isControlPlane()
	}
	hosts := a.where((*host).isChosen)
	if left := a.where((*host).wasStarted, (*host).isControlPlane, not((*host).isChosen)); len(left) > 0 {
		return fmt.Errorf("the whole control plane must get the credential, and %s is down or not set up; bring it back with %s", names(left), a.command("update cluster"))
	}
	if err := a.lockHosts(ctx, hosts); err != nil {
		return err
	}
	a.entry.Status.AddonsRevision, a.entry.Status.AddonsGeneration = a.desired.Addons.Revision, a.desired.Addons.Generation
	if err := a.record(ctx); err != nil {
		return err
	}
	err := a.pushAll(ctx, "Giving the credential to the control plane", hosts, func(h *host) nodeapi.Apply {
		config := nodeconfig.For(specFor(a.desired, a.config, h), h.machine, nil)
		return nodeapi.Apply{Config: nodeapi.Config{
			Format: config.Format, Partial: true,
			Files: slices.DeleteFunc(config.Files, func(f nodeapi.File) bool { return f.Path != nodeapi.AddonsPath && f.Path != nodeapi.BackupConfigPath }),
			Units: slices.DeleteFunc(config.Units, func(u nodeapi.Unit) bool { return u.Name != nodeconfig.UnitAgent }),
		}}
	})
	if err != nil {
		return err
	}
	return a.await(ctx, "the Secret with the credential", serviceLimit, hosts, inOrder(checkUnits(hosts, nodeconfig.UnitAgent), a.withAPI(a.addonsApplied)))
}
