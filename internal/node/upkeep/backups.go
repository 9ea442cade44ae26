// Package upkeep looks after etcd's data: it takes backups, and defragments.
//
// Within Slipway it may import backup, etcdapi, nodeapi, pki, wait and node/system.
package upkeep

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net/http"
	"os"
	"slices"
	"time"

	"github.com/slipway/slipway/internal/backup"
	"github.com/slipway/slipway/internal/etcdapi"
	"github.com/slipway/slipway/internal/node/system"
	"github.com/slipway/slipway/internal/nodeapi"
	"github.com/slipway/slipway/internal/pki"
	"github.com/slipway/slipway/internal/wait"
)

const (
	own backup.Folder = nodeapi.BackupDir
	// backupLimit is enough for etcd's largest advised database on a slow link.
	backupLimit = 30 * time.Minute
	answerLimit = 10 * time.Second
	// scheduleMark is made when a machine begins to wait for its first backup.
	scheduleMark = nodeapi.BackupDir + "/.since"
)

func readConfig() (config nodeapi.BackupConfig, err error) {
	err = system.ReadJSON(nodeapi.BackupConfigPath, &config)
	return config, err
}

func etcdClient(certificate, address string) (*etcdapi.Client, func(), error) {
	transport, err := system.Transport(pki.EtcdCA, certificate)
	if err != nil {
		return nil, nil, err
	}
	return etcdapi.New(&http.Client{Transport: transport}, address), transport.CloseIdleConnections, nil
}

// TakeBackup saves etcd on this machine's disk. The command line moves such a backup
// to the state store, so only the latest of each kind stays here.
func TakeBackup(ctx context.Context, kind backup.Kind) (backup.ID, error) {
	config, err := readConfig()
	if err != nil {
		return backup.ID{}, err
	}
	id, err := take(ctx, config, kind)
	if err != nil {
		return id, err
	}
	items, err := own.List(ctx)
	for _, item := range items {
		if item.ID.Kind == kind && item.ID.String() != id.String() {
			err = errors.Join(err, own.Delete(ctx, item.ID))
		}
	}
	return id, err
}

// StoreBackup saves etcd in a place, and keeps no copy.
func StoreBackup(ctx context.Context, kind backup.Kind, place backup.Place) (backup.ID, error) {
	id, err := TakeBackup(ctx, kind)
	if err != nil {
		return id, err
	}
	return id, errors.Join(copyTo(ctx, place, id), own.Delete(ctx, id))
}

// LastBackup returns when this machine took its last scheduled backup, and why the one that is due failed.
func LastBackup(ctx context.Context) (last time.Time, failure string) {
	items, _ := own.List(ctx) // the next backup reports a folder that cannot be read
	for _, item := range items {
		if item.ID.Kind == backup.Scheduled && item.ID.Created.After(last) {
			last = item.ID.Created
		}
	}
	said, _ := os.ReadFile(nodeapi.BackupErrorPath) // mostly there is none
	return last, string(said)
}

// BackupAge returns the time since the last scheduled backup, or since the schedule began, and how often one is due.
func BackupAge(ctx context.Context) (age, interval time.Duration, failing bool) {
	last, failure := LastBackup(ctx)
	if mark, err := os.Stat(scheduleMark); last.IsZero() && err == nil {
		last = mark.ModTime()
	}
	if !last.IsZero() {
		age = time.Since(last)
	}
	config, _ := readConfig() // the failure says so
	return age, config.Interval, failure != ""
}

func copyTo(ctx context.Context, place backup.Place, id backup.ID) error {
	file, err := os.Open(own.Path(id))
	if err != nil {
		return err
	}
	defer file.Close()
	return place.Put(ctx, id, file)
}

func take(ctx context.Context, config nodeapi.BackupConfig, kind backup.Kind) (id backup.ID, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, backupLimit, fmt.Errorf("the backup did not end in %s", backupLimit))
	defer cancel()
	if err := os.MkdirAll(nodeapi.BackupDir, 0o700); err != nil {
		return id, err
	}
	header := config.Header
	header.Created, header.KubernetesVersion = time.Now().UTC().Truncate(time.Second), system.InstalledVersion(nodeapi.Unit{Name: "kube-apiserver"})
	id = backup.ID{Created: header.Created, Kind: kind, Host: config.Host, ClusterID: header.ClusterID}
	for _, address := range config.Etcd {
		failure := own.Create(id, func(to io.Writer) error {
			return backup.Write(to, header, func(to io.Writer) error { return snapshot(ctx, address, to) })
		})
		if failure == nil {
			return id, nil
		}
		err = errors.Join(err, fmt.Errorf("etcd at %s: %w", address, failure))
	}
	return id, err
}

func snapshot(ctx context.Context, address string, to io.Writer) error {
	etcd, done, err := etcdClient(nodeapi.APIServerEtcdCertificate, address)
	if err != nil {
		return err
	}
	defer done()
	// A member that is cut off would hand out old data as new.
	quorumCtx, cancel := context.WithTimeoutCause(ctx, answerLimit, errors.New("it is not part of a quorum"))
	defer cancel()
	if _, _, err := etcd.Members(quorumCtx); err != nil {
		return err
	}
	return etcd.Snapshot(ctx, to)
}

// ListBackups returns the backups on this machine, and those in the backup store.
func ListBackups(ctx context.Context, _ struct{}) (list nodeapi.BackupList, err error) {
	if list.Own, err = own.List(ctx); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return list, err
	}
	lastError, _ := os.ReadFile(nodeapi.BackupErrorPath) // mostly there is none
	list.LastError = string(lastError)
	config, err := readConfig()
	// The command line lists the state store by itself.
	if errors.Is(err, fs.ErrNotExist) || err == nil && (config.Store == "" || config.InState) {
		return list, nil
	} else if err != nil {
		return list, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, answerLimit, fmt.Errorf("no answer in %s", answerLimit))
	defer cancel()
	store, err := config.Place()
	if err == nil {
		list.Stored, err = store.List(ctx)
	}
	if err != nil {
		list.StoreError = err.Error()
	}
	return list, nil
}

// OpenBackup reads a backup from this machine, or else from the backup store.
func OpenBackup(ctx context.Context, id backup.ID) (io.ReadCloser, error) {
	if _, valid := backup.ParseID(id.String()); !valid {
		return nil, fmt.Errorf("%q names no backup", id)
	}
	file, err := own.Open(ctx, id)
	config, configErr := readConfig()
	if err == nil || configErr != nil || config.Store == "" {
		return file, err
	}
	store, err := config.Place()
	if err != nil {
		return nil, err
	}
	return store.Open(ctx, id)
}

// KeepBackups takes the scheduled backups until the context ends.
func KeepBackups(ctx context.Context) {
	for pause := time.Duration(0); wait.Sleep(ctx, pause); {
		config, err := readConfig()
		if pause = time.Minute; err == nil {
			pause = min(pause, config.Interval/4)
			err = backUpIfDue(ctx, config)
		}
		switch {
		case ctx.Err() != nil:
		case err == nil:
			_ = system.Remove(nodeapi.BackupErrorPath) // the age of the backups is judged too
		default:
			slog.Error("scheduled backup", "error", err)
			_ = os.WriteFile(nodeapi.BackupErrorPath, []byte(err.Error()), 0o600) // it is in the log
		}
	}
}

// backUpIfDue goes by the files, so neither a restart nor a reboot shifts the schedule.
func backUpIfDue(ctx context.Context, config nodeapi.BackupConfig) error {
	if err := os.MkdirAll(nodeapi.BackupDir, 0o700); err != nil {
		return err
	}
	const uploadedMark = nodeapi.BackupDir + "/.uploaded"
	items, err := own.List(ctx)
	if err != nil {
		return err
	}
	items = slices.DeleteFunc(items, func(i backup.Item) bool { return i.ID.Kind != backup.Scheduled })
	var newest backup.ID
	if len(items) > 0 {
		newest = slices.MaxFunc(items, func(a, b backup.Item) int { return a.ID.Created.Compare(b.ID.Created) }).ID
	} else if err := system.UpdateFile(scheduleMark, nil, 0o600); err != nil {
		return err
	} else if since, err := os.Stat(scheduleMark); err != nil || time.Since(since.ModTime()) < config.Interval {
		// A new machine has nothing worth saving until the first interval has passed.
		return err
	}
	if time.Since(newest.Created).Abs() >= config.Interval {
		if err := makeRoom(ctx, items, config.Retention); err != nil {
			return err
		}
		if newest, err = take(ctx, config, backup.Scheduled); err != nil {
			return err
		}
		slog.Info("took a backup", "id", newest.String())
	}
	uploaded := []byte(config.Store + " " + newest.String())
	if mark, _ := os.ReadFile(uploadedMark); config.Store == "" || slices.Equal(mark, uploaded) { // without a mark, it is uploaded
		return nil
	}
	if err := upload(ctx, config, newest); err != nil {
		return fmt.Errorf("copying %s to %s: %w", newest, config.Store, err)
	}
	return system.WriteFile(uploadedMark, uploaded, 0o600)
}

func upload(ctx context.Context, config nodeapi.BackupConfig, id backup.ID) error {
	ctx, cancel := context.WithTimeoutCause(ctx, backupLimit, fmt.Errorf("the upload did not end in %s", backupLimit))
	defer cancel()
	store, err := config.Place()
	if err != nil {
		return err
	}
	if err := copyTo(ctx, store, id); err != nil {
		return err
	}
	if config.InState {
		// Nobody chose this store, and kOps's usual retention of 90 days would put thousands in it.
		return backup.Thin(ctx, store, id.ClusterID, id.Host, config.Retention, time.Now())
	}
	return backup.Expire(ctx, store, id.ClusterID, id.Host, config.Retention, time.Now())
}
