package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/slipway/slipway/internal/backup"
	"github.com/slipway/slipway/internal/nodeapi"
	"github.com/slipway/slipway/internal/nodeconfig"
	"github.com/slipway/slipway/internal/pki"
	"github.com/slipway/slipway/internal/problem"
	"github.com/slipway/slipway/internal/spec"
	"github.com/slipway/slipway/internal/state"
)

// Backup is one backup, and everywhere that it is kept.
type Backup struct {
	ID      string      `json:"id"`
	Created time.Time   `json:"created"`
	Kind    backup.Kind `json:"kind"`
	Size    int64       `json:"size"`
	Places  []string    `json:"places"`
	// Outside says that a copy would outlive the cluster's machines.
	Outside bool `json:"outside"`

	copies []func(context.Context) (io.ReadCloser, error)
}

const stateStorePlace = "state store"

// CreateBackup saves etcd, and puts the backup in the state store.
func (o Operator) CreateBackup(ctx context.Context, name string) (*Backup, error) {
	ctx, r, err := o.openRunning(ctx, name, "create backup", (*host).isCore)
	if err != nil {
		return nil, err
	}
	defer r.close()
	if err := r.lockHosts(ctx, r.where((*host).hasSession)); err != nil {
		return nil, err
	}
	return r.backUp(ctx, backup.Manual)
}

// backUp saves etcd in the state store. A control-plane host takes the backup, so that it
// has one too; with none of those left, it is read from a member of etcd.
func (r *run) backUp(ctx context.Context, kind backup.Kind) (*Backup, error) {
	r.Display.Step("Taking a backup")
	if r.onFleet() {
		return r.backUpFleet(ctx, kind)
	}
	var found problem.List
	for _, h := range r.where((*host).isControlPlane, (*host).isLocked, (*host).isRunning) {
		id, err := h.agent.Backup(ctx, kind)
		if err != nil {
			found = append(found, h.fault("backup", err, "`slipway validate cluster --name "+r.name+"` shows what is wrong with etcd")...)
			continue
		}
		return r.keepNew(ctx, id, func(ctx context.Context) (io.ReadCloser, error) { return h.agent.FetchBackup(ctx, id) })
	}
	view, noQuorum := r.liveEtcd(ctx, nil)
	if noQuorum != nil {
		return nil, failed(ctx, "taking a backup", append(found, noQuorum...))
	}
	id := backup.ID{Created: time.Now().UTC().Truncate(time.Second), Kind: kind, Host: view.from.Name, ClusterID: r.entry.ID}
	_, version := r.serverVersions()
	header := backup.Header{ClusterID: id.ClusterID, ClusterName: r.name, Created: id.Created, KubernetesVersion: version}
	return r.keepNew(ctx, id, func(ctx context.Context) (io.ReadCloser, error) {
		content, to := io.Pipe()
		go func() {
			to.CloseWithError(backup.Write(to, header, func(to io.Writer) error { return view.from.etcd().Snapshot(ctx, to) }))
		}()
		return content, nil
	})
}

func (r *run) keepNew(ctx context.Context, id backup.ID, open func(context.Context) (io.ReadCloser, error)) (*Backup, error) {
	b := &Backup{ID: id.String(), Created: id.Created, Kind: id.Kind, Places: []string{"host " + id.Host}}
	b.copies = append(b.copies, open)
	if err := r.keep(ctx, b); err != nil {
		return nil, err
	}
	b.Places, b.Outside = []string{stateStorePlace}, true
	return b, nil
}

// keep copies a backup to the state store, and reads it back from there.
func (r *run) keep(ctx context.Context, b *Backup) error {
	file, _, err := r.fetch(ctx, b)
	if err != nil {
		return err
	}
	defer file.Close()
	if b.Size, err = file.Seek(0, io.SeekEnd); err != nil {
		return err
	}
	stored, err := r.Store.ListBackups(ctx, r.name)
	// Two backups of one second have one name.
	if err == nil && !slices.ContainsFunc(stored, func(have state.BackupInfo) bool { return have.ID == b.ID }) {
		err = r.Store.PutBackup(ctx, r.name, b.ID, io.NewSectionReader(file, 0, b.Size))
	}
	if err != nil {
		return err
	}
	return r.readBack(ctx, b.ID)
}

// readBack verifies the state store's copy of a backup.
func (r *run) readBack(ctx context.Context, id string) error {
	content, err := r.Store.OpenBackup(ctx, r.name, id)
	if err != nil {
		return err
	}
	defer content.Close()
	if _, err := backup.Read(content, io.Discard); err != nil {
		return fmt.Errorf("backup %s, as read back from %s: %w", id, r.Store, err)
	}
	return nil
}

// fetch returns a verified copy of a backup, in a file that has no name and so ends with the program.
func (r *run) fetch(ctx context.Context, b *Backup) (*os.File, backup.Header, error) {
	var faults []error
	for i, open := range b.copies {
		file, header, err := verifiedCopy(ctx, open)
		if err == nil {
			for _, fault := range faults {
				r.Display.Warn("backup %s: %v", b.ID, fault)
			}
			return file, header, nil
		}
		faults = append(faults, fmt.Errorf("the copy in %s: %w", b.Places[i], err))
	}
	return nil, backup.Header{}, fmt.Errorf("backup %s cannot be used: %w", b.ID, errors.Join(faults...))
}

func verifiedCopy(ctx context.Context, open func(context.Context) (io.ReadCloser, error)) (file *os.File, header backup.Header, err error) {
	const limit = time.Hour
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("reading it did not end in %s", limit))
	defer cancel()
	content, err := open(ctx)
	if err != nil {
		return nil, header, err
	}
	defer content.Close()
	if file, err = os.CreateTemp("", "slipway-backup-"); err != nil {
		return nil, header, err
	}
	if err = os.Remove(file.Name()); err == nil {
		_, err = io.Copy(file, content)
	}
	if err == nil {
		header, err = backup.Read(io.NewSectionReader(file, 0, 1<<62), io.Discard)
	}
	if err != nil {
		file.Close()
		return nil, header, err
	}
	return file, header, nil
}

// Backups lists a cluster's backups, the newest first. Those of a deleted cluster are listed too.
func (o Operator) Backups(ctx context.Context, name string) ([]*Backup, error) {
	ctx, r, err := o.open(ctx, name, "")
	if err != nil {
		return nil, err
	}
	defer r.close()
	if r.entry != nil && !r.onFleet() {
		r.chooseProvider(r.entry.Config)
		if err := r.observeMembers(ctx, func(h *host) bool { return h.isControlPlane() && h.wasStarted() }); err != nil {
			return nil, err
		}
		for _, h := range r.where(func(h *host) bool { return h.down != nil }) {
			r.Display.Warn("the backups on %s are not listed: %s", h.Name, h.down.Cause)
		}
	} else if r.entry == nil {
		if err := r.recall(ctx, ""); err != nil {
			return nil, err
		}
	}
	backups, unread := r.listBackups(ctx)
	for _, p := range unread {
		r.warn(p)
	}
	return backups, context.Cause(ctx)
}

// listBackups returns the backups of this cluster, the newest first, and what went wrong.
// Each problem that is no warning is a place that could not be listed.
func (r *run) listBackups(ctx context.Context) (backups []*Backup, found problem.List) {
	add := func(item backup.Item, place string, outside bool, open func(context.Context, backup.ID) (io.ReadCloser, error)) {
		i := slices.IndexFunc(backups, func(b *Backup) bool { return b.ID == item.ID.String() })
		if item.ID.ClusterID != r.entry.ID || i >= 0 && slices.Contains(backups[i].Places, place) {
			return
		}
		if i < 0 {
			i, backups = len(backups), append(backups, &Backup{ID: item.ID.String(), Created: item.ID.Created, Kind: item.ID.Kind, Size: item.Size})
		}
		b := backups[i]
		b.Places, b.Outside = append(b.Places, place), b.Outside || outside
		b.copies = append(b.copies, func(ctx context.Context) (io.ReadCloser, error) { return open(ctx, item.ID) })
	}
	unread := func(host, cause string) {
		found = append(found, problem.Problem{Host: host, Component: "backups", Cause: cause})
	}

	stored, err := r.Store.ListBackups(ctx, r.name)
	if err != nil {
		unread("", err.Error())
	}
	for _, info := range stored {
		if id, ok := backup.ParseID(info.ID); ok {
			add(backup.Item{ID: id, Size: info.Size}, stateStorePlace, true, func(ctx context.Context, id backup.ID) (io.ReadCloser, error) {
				return r.Store.OpenBackup(ctx, r.name, id.String())
			})
		}
	}
	store, storeRead := r.entry.Config.Cluster.Spec.BackupPolicy().Store, false
	for _, h := range r.where((*host).hasSession, (*host).isRunning, func(h *host) bool { return h.member.Machine.Has(spec.RoleControlPlane) }) {
		list, err := h.agent.Backups(ctx)
		if err != nil {
			list = nodeapi.BackupList{StoreError: err.Error()}
		}
		for _, item := range list.Own {
			add(item, "host "+h.Name, false, h.agent.FetchBackup)
		}
		for _, item := range list.Stored {
			add(item, store, true, h.agent.FetchBackup)
		}
		if storeRead = storeRead || len(list.Stored) > 0; list.LastError != "" {
			found = append(found, problem.Problem{Host: h.Name, Component: "backups", Cause: "the last scheduled one failed: " + list.LastError, Warning: true})
		}
		if list.StoreError != "" {
			unread(h.Name, "listing them: "+list.StoreError)
		}
	}
	if store != "" && !storeRead {
		place, err := r.openBackupStore(ctx, store)
		var items []backup.Item
		if err == nil {
			listCtx, cancel := context.WithTimeout(ctx, 15*time.Second)
			items, err = place.List(listCtx)
			cancel()
		}
		// A folder is the hosts', and this computer need not have it.
		if err != nil && !errors.Is(err, os.ErrNotExist) {
			unread("", "listing "+store+": "+err.Error())
		}
		for _, item := range items {
			add(item, store, true, place.Open)
		}
	}
	slices.SortFunc(backups, func(a, b *Backup) int { return cmp.Compare(b.ID, a.ID) })
	return backups, found
}

func (r *run) openBackupStore(ctx context.Context, store string) (backup.Place, error) {
	keys := r.entry.Keys
	if r.onFleet() && strings.HasPrefix(store, "s3:") && keys.BackupStore.AccessKeyID == "" {
		// The control plane uses its role.
		return openAsOperator(ctx, r.entry.Config.Cluster.Spec.Region(), store)
	}
	if credential, err := r.cloudCredential(r.entry.Config.Cluster.Spec); err == nil { // else opening the store says what is wrong
		keys.CloudCredential = credential.Login
	}
	return backup.OpenPlace(store, nodeconfig.BackupCredential(store, keys))
}

// backupProblems warns when losing the machines would lose more than a day, or two intervals.
func (r *run) backupProblems(ctx context.Context) problem.List {
	backups, found := r.listBackups(ctx)
	for i := range found {
		found[i].Warning = true
	}
	recent := max(24*time.Hour, 2*r.runningSpec().BackupPolicy().Interval.Or(nodeconfig.DefaultBackupInterval))
	cause := "no backup is kept outside the cluster"
	if i := slices.IndexFunc(backups, func(b *Backup) bool { return b.Outside }); i >= 0 {
		if time.Since(backups[i].Created) <= recent {
			return found
		}
		cause = "the newest backup outside the cluster is of " + backups[i].Created.Format(time.DateOnly)
	}
	return append(found, problem.Problem{
		Component: "backups", Cause: cause, Warning: true,
		Next: "run `slipway create backup --name " + r.name + "`, or name a store for the scheduled ones in spec.backups.store",
	})
}

// backupVariables begin the names of the variables that hold the backup store's credential.
const backupVariables = "SLIPWAY_BACKUP_"

// takeBackupCredential keeps the credential from the environment with the cluster's keys.
func (r *run) takeBackupCredential(cluster spec.ClusterSpec) error {
	store := cluster.BackupPolicy().Store
	if store == "" {
		return nil
	}
	if _, err := backup.OpenPlace(store, backup.Credential{}); err != nil || !strings.HasPrefix(store, "s3:") {
		return err
	}
	get := func(name string) string { return os.Getenv(backupVariables + name) }
	given := pki.StoreCredential{AccessKeyID: get("ACCESS_KEY_ID"), SecretAccessKey: get("SECRET_ACCESS_KEY"), Endpoint: get("ENDPOINT"), Region: get("REGION")}
	if given == (pki.StoreCredential{}) {
		given = r.entry.Keys.BackupStore
	}
	opensState := strings.HasPrefix(r.Store.String(), "s3:") && slices.Contains([]string{os.Getenv("AWS_ACCESS_KEY_ID"), os.Getenv("S3_ACCESS_KEY_ID")}, given.AccessKeyID)
	switch {
	case given.AccessKeyID == "" || given.SecretAccessKey == "":
		return fmt.Errorf("the backup store %s needs a credential of its own; set %sACCESS_KEY_ID and %[2]sSECRET_ACCESS_KEY once, and %[2]sREGION or %[2]sENDPOINT if it needs them", store, backupVariables)
	case opensState:
		return fmt.Errorf("%sACCESS_KEY_ID is the credential of the state store, which holds the cluster's keys; make one that opens only %s", backupVariables, store)
	}
	r.entry.Keys.BackupStore = given
	return nil
}
