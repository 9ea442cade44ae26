package lifecycle

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/slipway/slipway/internal/assets"
	"github.com/slipway/slipway/internal/backup"
	"github.com/slipway/slipway/internal/kubeapi"
	"github.com/slipway/slipway/internal/nodeapi"
	"github.com/slipway/slipway/internal/nodeconfig"
	"github.com/slipway/slipway/internal/problem"
	"github.com/slipway/slipway/internal/spec"
	"github.com/slipway/slipway/internal/state"
)

// restoration is the backup that a run restores.
type restoration struct {
	// wanted is an ID, the start of one, the path of a file, or Latest.
	wanted  string
	without []string
	backup  *Backup
	file    *os.File
}

// Latest stands for the newest backup, other than those that a restore took for safety.
const Latest = "latest"

// Restore puts a backup in the place of etcd's data, on hosts that are running, broken or blank.
// The hosts named in without are gone for good.
func (o Operator) Restore(ctx context.Context, wanted string, without []string, options ApplyOptions) (*Preview, error) {
	if wanted == "" {
		return nil, errors.New("name the backup with --backup ID or --backup latest; `slipway get backups` lists them")
	}
	a := &application{ApplyOptions: options, restore: &restoration{wanted: wanted, without: without}}
	defer func() { a.restore.file.Close() }()
	return o.apply(ctx, "restore cluster", a)
}

// recall takes the entry of a deleted cluster whose keys were kept: the one that a backup's ID names, else the last.
func (r *run) recall(ctx context.Context, backupID string) error {
	retired, err := r.Store.LoadRetired(ctx, r.name)
	if err != nil {
		return err
	}
	if id, whole := backup.ParseID(backupID); whole {
		retired = slices.DeleteFunc(retired, func(e *state.Entry) bool { return e.ID != id.ClusterID })
	}
	if len(retired) == 0 {
		return r.notFound(r.name)
	}
	r.entry = slices.MaxFunc(retired, func(a, b *state.Entry) int { return a.Created.Compare(b.Created) })
	return nil
}

// chooseForRestore drops the hosts that are gone. Without a file, it takes the settings that last
// worked everywhere: a restore has no trial, and the stored ones may be untried, or have failed theirs.
func (a *application) chooseForRestore() error {
	if len(a.restore.without) > 0 && a.config.OnCloud() {
		return errors.New("--without is for SSH hosts; on a cloud, a restore makes again the servers that are gone")
	}
	for _, name := range a.restore.without {
		if !slices.ContainsFunc(a.config.Hosts(), func(h spec.Host) bool { return h.Name == name }) && (a.entry == nil || !a.wasRemoved(name)) {
			return fmt.Errorf("--without: the spec of cluster %s lists no host %q", a.name, name)
		}
	}
	a.config = withoutHosts(a.config, a.restore.without)
	if a.Config == nil && a.entry.Status.Applied != nil {
		proved, stored := *a.entry.Status.Applied, a.config.Cluster.Spec
		a.config.Cluster = proved.Cluster
		s := &a.config.Cluster.Spec
		if s.SSH, s.Assets, s.Backups = stored.SSH, stored.Assets, stored.Backups; s.KubernetesVersion != "" {
			_, s.KubernetesVersion = a.serverVersions()
		}
		for i := range a.config.Groups {
			group := &a.config.Groups[i]
			if j := slices.IndexFunc(proved.Groups, func(g spec.InstanceGroup) bool { return g.Metadata.Name == group.Metadata.Name }); j >= 0 {
				now := group.Spec
				group.Spec = proved.Groups[j].Spec
				group.Spec.Hosts, group.Spec.MinSize, group.Spec.MaxSize = now.Hosts, now.MinSize, now.MaxSize
			}
		}
	}
	return a.config.Validate()
}

// chooseBackup finds the backup and reads all of it, before anything stops.
func (a *application) chooseBackup(ctx context.Context) error {
	chosen, err := a.findBackup(ctx)
	if err != nil {
		return err
	}
	a.Display.Step("Verifying backup %s", chosen.ID)
	file, header, err := a.fetch(ctx, chosen)
	if err != nil {
		return fmt.Errorf("%w\nNothing was changed; `slipway get backups --name %s` lists the others", err, a.name)
	}
	a.restore.backup, a.restore.file = chosen, file
	switch target, wrote := a.desired.Spec.KubernetesVersion, header.KubernetesVersion; {
	case header.ClusterID != a.entry.ID:
		return fmt.Errorf("backup %s is of another cluster (%s, ID %s), whose Secrets this one's keys cannot read", chosen.ID, header.ClusterName, header.ClusterID)
	case wrote != "" && (spec.Minor(wrote) > spec.Minor(target) || spec.Minor(wrote)+1 < spec.Minor(target)):
		return fmt.Errorf("backup %s is of Kubernetes %s, and the spec says %s; restore it with a spec of its own minor version or the next", chosen.ID, wrote, target)
	}
	a.preview.Changes = append(a.preview.Changes, fmt.Sprintf("stop the control plane, and replace all of the cluster's objects with those of %s (backup %s)",
		header.Created.Format("2006-01-02 15:04:05 MST"), chosen.ID))
	return nil
}

func (a *application) findBackup(ctx context.Context) (*Backup, error) {
	wanted := a.restore.wanted
	if wanted == Latest && a.entry.Status.Restoring != "" {
		wanted = a.entry.Status.Restoring
	}
	if strings.ContainsRune(wanted, os.PathSeparator) {
		open := func(context.Context) (io.ReadCloser, error) { return os.Open(wanted) }
		return &Backup{ID: wanted, Places: []string{"that file"}, Outside: true, copies: []func(context.Context) (io.ReadCloser, error){open}}, nil
	}
	backups, found := a.listBackups(ctx)
	if unread, _ := found.Split(); len(unread) > 0 && wanted == Latest {
		return nil, fmt.Errorf("the latest backup is not known, since some could not be listed:%w\nMend that, or name one that `slipway get backups --name %s` shows", unread, a.name)
	}
	backups = slices.DeleteFunc(backups, func(b *Backup) bool {
		if wanted == Latest {
			return b.Kind == backup.BeforeRestore
		}
		return !strings.HasPrefix(b.ID, wanted)
	})
	switch listing := "`slipway get backups --name " + a.name + "`"; {
	case len(backups) == 0:
		return nil, fmt.Errorf("cluster %s has no backup %q; %s lists those that it has", a.name, wanted, listing)
	case len(backups) > 1 && wanted != Latest:
		return nil, fmt.Errorf("%d backups begin with %q; give more of the ID, as %s shows it", len(backups), wanted, listing)
	}
	return backups[0], nil
}

// restoreEtcd stages the data on every member before it stops anything. While the state
// says that a restore is under way, only a restore may touch the cluster.
func (a *application) restoreEtcd(ctx context.Context) error {
	hosts := a.where((*host).isChosen)
	members := filter(hosts, (*host).isEtcd)
	// The host that has it may lose it in the restore, and a second attempt needs it.
	if !a.restore.backup.Outside {
		if err := a.keep(ctx, a.restore.backup); err != nil {
			return err
		}
	}
	if err := a.stageRestore(ctx, members); err != nil {
		return err
	}
	if _, found := a.liveEtcd(ctx, nil); found == nil && a.entry.Status.Restoring == "" {
		a.backUpForSafety(ctx)
	}
	a.entry.Status.Restoring, a.entry.Status.RestoreID = a.restore.backup.ID, cmp.Or(a.entry.Status.RestoreID, rand.Text())
	if err := a.record(ctx); err != nil {
		return err
	}

	a.Display.Step("Stopping the control plane")
	leaving := a.where((*host).isLeaving)
	for _, step := range []func(*host) error{
		func(h *host) error {
			return h.agent.Stop(ctx, controlPlaneUnits...)
		},
		func(h *host) error { return h.agent.Stop(ctx, nodeconfig.UnitEtcd) },
		func(h *host) error {
			return h.agent.SwapEtcdData(ctx, nodeapi.Swap{Staged: slices.Contains(members, h), RestoreID: a.entry.Status.RestoreID})
		},
	} {
		if err := failed(ctx, "replacing etcd's data", survey(a.where((*host).isLocked, (*host).hadEtcdOrIsCore), func(h *host) problem.List {
			if err := step(h); err != nil {
				return h.fault(nodeconfig.UnitEtcd, err, "mend that on the host, then run the same command again")
			}
			return nil
		})); err != nil {
			return err
		}
	}
	if err := a.conclude(ctx, hosts, false); err != nil {
		return err
	}
	// Whatever watches the API starts again, so that it keeps nothing that the backup lacks.
	err := a.pushAll(ctx, "Starting the cluster from the backup", hosts, func(h *host) nodeapi.Apply {
		return nodeapi.Apply{Config: h.config, Restart: []string{nodeconfig.UnitKubelet, nodeconfig.UnitProxy, nodeconfig.UnitAgent}}
	})
	if err == nil {
		err = a.await(ctx, "etcd", serviceLimit, hosts, checkEtcd(members))
	}
	if err != nil {
		return err
	}
	a.entry.Status.Restoring, a.entry.Status.RestoreID = "", ""
	if err := a.recordQuorum(ctx); err != nil {
		return err
	}
	if err := a.await(ctx, "the API servers", serviceLimit, hosts, checkUnits(filter(hosts, (*host).isControlPlane), nodeconfig.UnitAPIServer)); err != nil {
		return err
	}
	for _, h := range leaving {
		// It is no member of the new etcd, and its pods are the backup's business.
		h.member.Started = false
		if err := a.removeHost(ctx, h); err != nil {
			return err
		}
	}
	for _, h := range hosts {
		h.formerName = ""
	}
	return inTurn(ctx, a.dropFormerNodes, a.renewNodes)
}

func (a *application) backUpForSafety(ctx context.Context) {
	safety, err := a.backUp(ctx, backup.BeforeRestore)
	if err != nil {
		a.Display.Warn("going on without a backup of the present data, which each member keeps in %s/member.previous: %v", nodeapi.EtcdDataDir, err)
	} else {
		a.preview.Notes = append(a.preview.Notes, "What the cluster held before is in backup "+safety.ID+".")
	}
}

// dropFormerNodes deletes the Nodes that the backup has of hosts that have left since. Their annotation says that they were Slipway's.
func (a *application) dropFormerNodes(ctx context.Context) error {
	return a.await(ctx, "the API to delete the nodes of former members", time.Minute, nil, a.withAPI(func(ctx context.Context, api *kubeapi.Client) (problem.List, error) {
		nodes, err := listNodes(ctx, api)
		for name, node := range nodes {
			if a.host(name) == nil && node.Metadata.Annotations[labelsAnnotation] != "" {
				err = errors.Join(err, api.Delete(ctx, kubeapi.Nodes+"/"+name))
			}
		}
		return nil, err
	}))
}

func (h *host) hadEtcdOrIsCore() bool { return h.isCore() || h.facts.HasEtcdData() }

func (a *application) stageRestore(ctx context.Context, members []*host) error {
	a.Display.Step("Preparing the backup on %s", names(members))
	start, revision := etcdStart(members, a.entry.ID+"-"+rand.Text()), time.Now().UnixMicro()
	return failed(ctx, "preparing the backup, so nothing was stopped", survey(members, func(h *host) problem.List {
		asset, _ := a.desired.Software.Find(assets.Etcd, h.machine.Traits.Arch)
		restore := nodeapi.Restore{
			EtcdStart: *start, Revision: revision, Name: h.Name, PeerURL: nodeconfig.EtcdPeerURL(h.machine), Program: nodeconfig.OnNode(asset).Program("etcdutl"),
		}
		if err := h.agent.StageRestore(ctx, restore, io.NewSectionReader(a.restore.file, 0, 1<<62)); err != nil {
			return h.fault(nodeconfig.UnitEtcd, err, "check that "+nodeapi.EtcdDataDir+" has room for the backup twice over")
		}
		return nil
	}))
}
