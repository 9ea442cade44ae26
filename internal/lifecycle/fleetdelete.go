package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strings"

	"github.com/slipway/slipway/internal/cloud"
	"github.com/slipway/slipway/internal/state"
	"github.com/slipway/slipway/internal/terraform"
)

// DefaultTerraformFolder is where kOps writes its files.
const DefaultTerraformFolder = "out/terraform"

// deleteFleet deletes what the cluster has on AWS, and then what its machines read.
func (r *run) deleteFleet(ctx context.Context, d *Deletion, options DeleteOptions) error {
	status := &r.entry.Status
	if status.Cloud.Project == "" {
		// The account is stored before anything is created or uploaded.
		return nil
	}
	if err := r.signInFleet(ctx); err != nil {
		return err
	}
	left, err := r.destroyFleet(ctx, r.fleet.provider, r.fleet.request, d, options)
	switch {
	case err != nil && options.Execute:
		return fmt.Errorf("%w\nCluster %s stays in %s until the cloud has nothing left of it", err, r.name, r.Store)
	case err != nil:
		return err
	case len(left) > 0 && options.Execute:
		return fmt.Errorf("all that was Slipway's to delete is gone, but Terraform still has %s, among them %s %s.\nCluster %s stays in %s; run `terraform destroy`, then the same command again",
			count(len(left), "resource"), left[0].Kind, left[0].Name, r.name, r.Store)
	case len(left) > 0:
		d.Kept = append(d.Kept, "the cluster's state, until `terraform destroy` has removed Terraform's resources")
		d.unfinished = true
		return nil
	}
	if d.Steps = append(d.Steps, "remove the machines' software, keys and reports from "+r.Store.String()); !options.Execute {
		return nil
	}
	if err := r.fleet.folder.Clear(ctx); err != nil {
		return err
	}
	// A restore may then build the cluster anywhere.
	status.Cloud, status.Fleet = state.Cloud{}, state.Fleet{}
	return nil
}

// destroyFleet returns what Terraform has left.
func (o Operator) destroyFleet(ctx context.Context, provider cloud.Fleet, request cloud.FleetRequest, d *Deletion, options DeleteOptions) ([]cloud.Kept, error) {
	request.DeleteVolumes = options.DeleteVolumes
	o.Display.Step("Reading the cloud")
	remains, err := provider.Remains(ctx, request)
	if errors.Is(err, cloud.ErrTerraformOwns) {
		return nil, fmt.Errorf("cluster %s still has its groups, and %w; run `terraform destroy` first. If that stops at something that the cluster's controllers made, "+
			"such as a load balancer, run this command, and then `terraform destroy` again", d.Cluster, cloud.ErrTerraformOwns)
	} else if err != nil {
		return nil, err
	}
	if options.Execute && len(remains.Deleted) > 0 {
		o.Display.Step("Deleting %s from the cloud", count(len(remains.Deleted), "resource"))
		if remains, err = provider.Destroy(ctx, request, o.Display); err != nil {
			return nil, fmt.Errorf("%w\nRun the same command again", err)
		}
		// Without the state, nobody would find what is left.
		after, err := provider.Remains(ctx, request)
		if err != nil {
			return nil, err
		} else if len(after.Deleted) > 0 {
			return nil, fmt.Errorf("the cloud still has %s, among them %s; run the same command again", count(len(after.Deleted), "resource"), after.Deleted[0].Key)
		}
	}
	d.describe(remains)
	return slices.DeleteFunc(remains.Kept, func(k cloud.Kept) bool { return k.Reason != cloud.KeptByTerraform }), nil
}

var clusterIDForm = regexp.MustCompile(`^[0-9a-f]{32}$`)

// deleteStateless cleans up on AWS after a cluster whose state is lost, as when `terraform destroy`
// took the bucket. A name proves nothing, so without an ID it only looks.
func (o Operator) deleteStateless(ctx context.Context, options DeleteOptions) (*Deletion, error) {
	d := &Deletion{Cluster: options.Name, Steps: []string{}, StateLost: true}
	if options.Unregister {
		return d, nil
	}
	if options.ClusterID == "" {
		header, err := o.findHeader(options.Name)
		if err != nil {
			return nil, err
		}
		options.ClusterID, options.Region = header.ID, cmp.Or(options.Region, header.Region)
	}
	provider, account, err := openFleet(ctx, options.Region)
	if err != nil {
		return nil, fmt.Errorf("%s has no state of cluster %s, and AWS cannot be asked what is left of it: %w", o.Store, options.Name, err)
	}
	if options.ClusterID == "" {
		ids, err := provider.ClusterIDs(ctx, options.Name)
		if err != nil || len(ids) == 0 {
			d.Searched = fmt.Sprintf("region %s of account %s", account.Region, account.Project)
			return d, err
		}
		var commands []string
		for _, id := range ids {
			commands = append(commands, fmt.Sprintf("slipway delete cluster --name %s --state %s --region %s --cluster-id %s", options.Name, o.Store, account.Region, id))
		}
		return nil, fmt.Errorf("the bucket of %s does not exist, and region %s has resources of a cluster called %s. That may be someone else's, so nothing was deleted. "+
			"If --state is right, see what would go with:\n  %s", o.Store, account.Region, options.Name, strings.Join(commands, "\n  "))
	}
	request := cloud.FleetRequest{ClusterID: options.ClusterID}
	request.Config.Cluster.Metadata.Name = options.Name
	left, err := o.destroyFleet(ctx, provider, request, d, options)
	if err == nil && len(left) > 0 && options.Execute {
		err = fmt.Errorf("all that was Slipway's to delete is gone, but Terraform still has %s, among them %s %s; run `terraform destroy`", count(len(left), "resource"), left[0].Kind, left[0].Name)
	}
	if err == nil && len(left) == 0 {
		err = o.clearStatelessFolder(ctx, d, options)
	}
	if len(d.Steps) == 0 {
		d.Searched = fmt.Sprintf("region %s of account %s", account.Region, account.Project)
	}
	return d, err
}

// clearStatelessFolder removes what machines read, if the bucket has outlived the entry.
func (o Operator) clearStatelessFolder(ctx context.Context, d *Deletion, options DeleteOptions) error {
	folder, err := o.Store.Folder(ctx, options.Name, options.ClusterID)
	if err != nil {
		return err
	}
	objects, err := folder.ListAll(ctx)
	if errors.Is(err, state.ErrNoBucket) {
		return nil
	} else if err != nil || len(objects) == 0 {
		return err
	}
	if d.Steps = append(d.Steps, "remove the machines' software, keys and reports from "+o.Store.String()); !options.Execute {
		return nil
	}
	return folder.DeleteAll(ctx, objects)
}

// findHeader returns an empty header if no kubernetes.tf nearby was rendered for this name from this store.
func (o Operator) findHeader(name string) (terraform.Header, error) {
	var found terraform.Header
	for _, folder := range []string{".", DefaultTerraformFolder} {
		switch header, err := terraform.ReadHeader(folder); {
		case errors.Is(err, fs.ErrNotExist), errors.Is(err, terraform.ErrForeign):
		case err != nil:
			return found, err
		case header.Cluster != name || header.StateStore != o.Store.String() || !clusterIDForm.MatchString(header.ID):
		case found.ID != "" && found.ID != header.ID:
			return found, fmt.Errorf("the %s here and the one in %s are of two clusters called %s; choose with --cluster-id %s or --cluster-id %s", terraform.FileName, folder, name, found.ID, header.ID)
		default:
			found = header
			o.Display.Step("The bucket is gone, so the cluster's ID is taken from %s/%s", folder, terraform.FileName)
		}
	}
	return found, nil
}

// isStateless reports whether a deletion has to do without the state. It refuses an ID that the store knows under another name.
func (o Operator) isStateless(ctx context.Context, options DeleteOptions) (bool, error) {
	if err := o.Store.CheckServesMachines(); err != nil {
		if options.ClusterID != "" {
			return false, errors.New("--cluster-id is for a cluster on AWS whose state is lost; give the s3:// store that it had in --state")
		}
		return false, nil
	}
	if options.ClusterID != "" && !clusterIDForm.MatchString(options.ClusterID) {
		return false, fmt.Errorf("--cluster-id: %q is not a cluster's ID, which has 32 hexadecimal digits, as in the tag slipway/cluster-id", options.ClusterID)
	}
	if _, err := o.Store.Load(ctx, options.Name); errors.Is(err, state.ErrNoBucket) {
		return true, nil
	} else if options.ClusterID == "" {
		return false, nil
	}
	owners, err := clustersWhere(ctx, o.Store, func(entry *state.Entry) bool { return entry.ID == options.ClusterID })
	if len(owners) > 0 && owners[0] != options.Name {
		return false, fmt.Errorf("--cluster-id: that is the ID of cluster %s in %s, and not of %s", owners[0], o.Store, options.Name)
	}
	return len(owners) == 0, err
}
