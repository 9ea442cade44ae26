package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/slipway/slipway/internal/assets"
	"github.com/slipway/slipway/internal/backup"
	"github.com/slipway/slipway/internal/cloud"
	"github.com/slipway/slipway/internal/kubeconfig"
	"github.com/slipway/slipway/internal/pki"
	"github.com/slipway/slipway/internal/plan"
	"github.com/slipway/slipway/internal/problem"
	"github.com/slipway/slipway/internal/state"
)

// DeleteOptions say what Delete is to do.
type DeleteOptions struct {
	Name    string
	Execute bool
	// Unregister only forgets the cluster, and leaves its machines as they are.
	Unregister bool
	// DeleteBackups removes the cluster's backups from the state store too, and so its keys.
	DeleteBackups bool
	// DeleteVolumes, on AWS, also deletes the volumes of the cluster's workloads.
	DeleteVolumes bool
	// ClusterID and Region find a cluster on AWS whose state is lost.
	ClusterID, Region string
}

// Deletion is what deleting a cluster does, or did.
type Deletion struct {
	Cluster string `json:"cluster"`
	// Steps are in words.
	Steps []string `json:"steps"`
	// Cloud holds those of the steps that delete a cloud's resources.
	Cloud []plan.Change `json:"cloud,omitempty"`
	// Kept names what stays behind.
	Kept []string `json:"kept,omitempty"`
	// StateLost says that only the cloud was left to ask. Searched is the place, if it had nothing to delete.
	StateLost bool   `json:"stateLost,omitempty"`
	Searched  string `json:"searched,omitempty"`
	// unfinished says that the state is to stay.
	unfinished bool
}

// describe adds what a cloud deletes and keeps.
func (d *Deletion) describe(remains *cloud.Remains) {
	d.Cloud = remains.Deleted
	for _, change := range remains.Deleted {
		d.Steps = append(d.Steps, describeChange(change))
	}
	for _, kept := range remains.Kept {
		name := kept.Name
		if kept.ID != "" && kept.ID != name {
			name += " (" + kept.ID + ")"
		}
		d.Kept = append(d.Kept, fmt.Sprintf("%s %s: %s", kept.Kind, name, kept.Reason))
	}
}

// Delete removes a cluster from its machines, and then from the store.
func (o Operator) Delete(ctx context.Context, options DeleteOptions) (*Deletion, error) {
	if stateless, err := o.isStateless(ctx, options); err != nil {
		return nil, err
	} else if stateless {
		return o.deleteStateless(ctx, options)
	}
	ctx, r, err := o.open(ctx, options.Name, operationIf(options.Execute, "delete cluster"))
	if err != nil {
		return nil, err
	}
	defer r.close()
	d := &Deletion{Cluster: r.name}
	switch {
	case r.entry == nil && options.DeleteBackups:
		err = r.recall(ctx, "")
	case r.entry == nil:
		err = r.notFound(r.name)
	case options.DeleteVolumes && (options.Unregister || !r.onFleet()):
		err = errors.New("--delete-volumes is for a cluster on AWS, and not with --unregister; leave it out")
	case !options.Unregister:
		err = r.deleteMachines(ctx, d, options)
	case r.entry.Status.Fleet.Folder.Bucket != "":
		folder := r.entry.Status.Fleet.Folder
		d.Kept = append(d.Kept, fmt.Sprintf("s3://%s/%s, which the machines read, and which holds the cluster's keys; `slipway delete cluster --cluster-id %s` removes its resources",
			folder.Bucket, folder.Prefix, r.entry.ID))
	}
	if d.unfinished {
		return d, nil
	}
	if err == nil {
		err = r.disposeOfBackups(ctx, d, options)
	}
	if err != nil {
		return nil, err
	}
	d.Steps = append(d.Steps, fmt.Sprintf("remove the cluster from %s, and its context from the kubeconfig", r.Store))
	if !options.Execute {
		return d, nil
	}
	if err := kubeconfig.Remove("", r.name, r.entry.Keys.Bundle(pki.KubernetesCA)); err != nil {
		d.Kept = append(d.Kept, "the kubeconfig's context: "+err.Error())
	}
	return d, r.lock.Delete()
}

func (r *run) deleteMachines(ctx context.Context, d *Deletion, options DeleteOptions) error {
	if r.onFleet() {
		return r.deleteFleet(ctx, d, options)
	}
	if r.chooseProvider(r.entry.Config); r.onCloud {
		return r.deleteFromCloud(ctx, d, options)
	}
	r.Display.Step("Checking the hosts")
	if err := r.observeMembers(ctx, func(h *host) bool { return r.local == nil || h.isControlPlane() }); err != nil {
		return err
	}
	if err := r.keepNewestBackup(ctx, d, options); err != nil {
		return err
	}
	if r.local == nil {
		return r.resetHosts(ctx, d, options.Execute)
	}
	if d.Steps = append(d.Steps, "destroy the local machines, with their disks"); !options.Execute {
		return nil
	}
	r.Display.Step("Destroying the local machines")
	return r.local.Destroy(ctx)
}

func (r *run) keepNewestBackup(ctx context.Context, d *Deletion, options DeleteOptions) error {
	if backups, _ := r.listBackups(ctx); len(backups) > 0 && !backups[0].Outside && !options.DeleteBackups {
		d.Steps = append(d.Steps, "copy the newest backup, "+backups[0].ID+", to the state store")
		if options.Execute {
			if err := r.keep(ctx, backups[0]); err != nil {
				return fmt.Errorf("%w\nNothing was deleted; to go without the backups, add --delete-backups", err)
			}
		}
	}
	return nil
}

// disposeOfBackups keeps the cluster's keys for as long as some backup needs them.
func (r *run) disposeOfBackups(ctx context.Context, d *Deletion, options DeleteOptions) error {
	stored, err := r.Store.ListBackups(ctx, r.name)
	if err != nil {
		return err
	}
	stored = slices.DeleteFunc(stored, func(info state.BackupInfo) bool {
		id, _ := backup.ParseID(info.ID) // another file has no cluster
		return id.ClusterID != r.entry.ID
	})
	elsewhere := r.entry.Config.Cluster.Spec.BackupPolicy().Store
	if elsewhere != "" {
		d.Kept = append(d.Kept, "the backups in "+elsewhere)
	}
	if options.DeleteBackups {
		if d.Steps = append(d.Steps, "delete "+count(len(stored), "backup")+" from the state store, and the keys without which no backup can be read"); !options.Execute {
			return nil
		}
		for _, info := range stored {
			if err := r.Store.DeleteBackup(ctx, r.name, info.ID); err != nil {
				return err
			}
		}
		return r.lock.DropRetired(r.entry.ID)
	}
	if len(stored) == 0 && (elsewhere == "" || !r.entry.Status.Started) {
		return nil
	}
	d.Kept = append(d.Kept, fmt.Sprintf("the keys, and %s, in %s: `slipway restore cluster` can bring the cluster back, and `slipway delete cluster --delete-backups` removes them",
		count(len(stored), "backup"), r.Store))
	if !options.Execute {
		return nil
	}
	return r.lock.Retire(r.entry)
}

// owns reports whether a member still has something of the cluster's: its mark, or
// just the agent that an interrupted run put there before the mark.
func (r *run) owns(h *host) bool {
	id := h.facts.Identity.ClusterID
	return id == r.entry.ID || id == "" && len(h.facts.Agents) > 0
}

func (r *run) resetHosts(ctx context.Context, d *Deletion, execute bool) error {
	var left problem.List
	for _, h := range r.hosts {
		switch {
		case !h.isUp():
			left = append(left, *h.down)
			d.Kept = append(d.Kept, h.down.Summary())
		case r.owns(h):
			d.Steps = append(d.Steps, fmt.Sprintf("reset %s (%s): stop its pods and services, and remove the cluster's software and data", h.Name, h.Address))
		case h.facts.Identity.ClusterID != "":
			d.Kept = append(d.Kept, fmt.Sprintf("host %s, which now belongs to the cluster %s", h.Name, h.facts.Identity.ClusterName))
		}
	}
	if !execute {
		return nil
	}
	r.chooseSource(r.entry.Config.Cluster.Spec)
	hosts := r.where((*host).isUp, r.owns)
	if err := failed(ctx, "starting the agents", survey(hosts, func(h *host) problem.List { return r.anyAgent(ctx, h) })); err != nil {
		return err
	}
	if err := r.lockHosts(ctx, hosts); err != nil {
		return err
	}
	// A host that is left over is only found again through the newest state.
	if err := r.save(); err != nil {
		return err
	}
	r.Display.Step("Resetting %s", count(len(hosts), "host"))
	kept := make([][]string, len(hosts))
	left = append(left, survey(hosts, func(h *host) (found problem.List) {
		kept[slices.Index(hosts, h)], found = r.reset(ctx, h)
		return found
	})...)
	d.Kept = append(d.Kept, slices.Concat(kept...)...)
	if len(left) > 0 {
		left = append(left, problem.Problem{
			Component: "state", Cause: "the cluster stays in " + r.Store.String() + " until every host is reset",
			Next: "run the same command again when they are back; if they are gone for good, add --unregister",
		})
	}
	return failed(ctx, "cluster "+r.name+" is not gone from every host", left)
}

// anyAgent opens a session with the host's agent, or with a new one if an interrupted reset removed it.
func (r *run) anyAgent(ctx context.Context, h *host) problem.List {
	if len(h.facts.Agents) > 0 {
		return h.openSession(ctx, h.facts.Agents[0])
	}
	return r.installAgent(ctx, h)
}

// resetLimit leaves time for deleting a disk full of images.
const resetLimit = 15 * time.Minute

// reset puts a host back as it was, and returns what had to stay on it.
func (r *run) reset(ctx context.Context, h *host) (kept []string, found problem.List) {
	ctx, cancel := context.WithTimeoutCause(ctx, resetLimit, fmt.Errorf("the reset did not end in %s", resetLimit))
	defer cancel()
	r.Display.Host(h.Name, "resetting")
	result, err := h.agent.Reset(ctx)
	if err != nil {
		found = h.fault(assets.Agent, err, "mend that on the host, then run the same command again")
	}
	r.hostDone(h, found)
	for _, item := range result.Kept {
		kept = append(kept, "on "+h.Name+": "+item)
	}
	return kept, found
}
