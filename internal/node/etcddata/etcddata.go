// Package etcddata replaces the data in etcd's folder, and says whose it is.
//
// Within Slipway it may import backup, nodeapi and node/system.
package etcddata

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"github.com/slipway/slipway/internal/backup"
	"github.com/slipway/slipway/internal/node/system"
	"github.com/slipway/slipway/internal/nodeapi"
)

const (
	// Restored data is staged on etcd's own disk, so that it moves by a rename.
	stageName = "/restore"
	// The marks lie among the data that they describe, and move with it.
	epochMark  = "/slipway-restore"
	memberMark = "/slipway-member"
	// LeastBump is the least by which a restore raises the revision. It is for an operator whose clock is behind that of the last one who restored.
	LeastBump = 1_000_000
)

// Data describes what a member would start with.
type Data struct {
	// Exists is false for a blank folder, and for what a first start has left before it made a log.
	Exists bool
	// Epoch is the ID of the restore that the data goes back to, if any.
	Epoch string
	// MemberID is known once the member has served.
	MemberID string
	// Staged is the ID of the restore whose data lies ready beside it.
	Staged string
}

// Read takes no error for absence.
func Read(dir string) (data Data, err error) {
	present := func(failure error) bool {
		if !errors.Is(failure, fs.ErrNotExist) {
			err = errors.Join(err, failure)
		}
		return failure == nil
	}
	read := func(name string) string {
		content, failure := os.ReadFile(dir + name)
		present(failure)
		return string(content)
	}
	_, failure := os.Stat(dir + "/member/wal")
	data = Data{present(failure), read("/member" + epochMark), read("/member" + memberMark), read(stageName + "/member" + epochMark)}
	return data, err
}

// Begin marks a blank folder with the epoch of the cluster that it is about to join.
func Begin(dir, epoch string) error {
	if err := os.MkdirAll(dir+"/member", 0o700); err != nil {
		return err
	}
	return errors.Join(system.WriteFile(dir+"/member"+epochMark, []byte(epoch), 0o600), system.Sync(dir))
}

// earlySnapshot makes a new member take a snapshot of its log in its first minute, and not after 10,000 entries.
// Without one, etcd 3.6 replays the whole log when it restarts, takes the cluster's first version for a downgrade,
// and saves a snapshot halfway. From its next restart on, it ignores the changes of members that follow that snapshot.
// Later starts keep the default, since a count below what is to be replayed would save such a snapshot too.
const earlySnapshot = "ETCD_SNAPSHOT_COUNT=500\n"

// AllowFirstStart lets etcd start once without data.
func AllowFirstStart(start nodeapi.EtcdStart) error {
	environment := earlySnapshot + "ETCD_INITIAL_CLUSTER=" + strings.Join(start.Members, ",") + "\n"
	if start.Token == "" {
		environment += "ETCD_INITIAL_CLUSTER_STATE=existing\n"
	} else {
		environment += "ETCD_INITIAL_CLUSTER_TOKEN=" + start.Token + "\n"
	}
	if err := os.MkdirAll(nodeapi.RunDir, 0o700); err != nil {
		return err
	}
	return system.WriteFile(nodeapi.EtcdBootstrapPath, []byte(environment), 0o600)
}

// NoteMember records whose the data is.
func NoteMember(dir, id string) error {
	return system.UpdateFile(dir+"/member"+memberMark, []byte(id), 0o600)
}

// Discard makes the data none, so that no Swap keeps it.
func Discard(dir string) error { return os.RemoveAll(dir + "/member/wal") }

// Unstage removes staged data.
func Unstage(dir string) error { return os.RemoveAll(dir + stageName) }

// Seal records that the staged data is whole, and of this restore.
func Seal(dir, restoreID string) error {
	return system.WriteFile(dir+stageName+"/member"+epochMark, []byte(restoreID), 0o600)
}

// Stage checks a backup, and makes a member's data of it beside the present data.
func Stage(ctx context.Context, dir string, restore nodeapi.Restore, content io.Reader) error {
	if err := Unstage(dir); err != nil {
		return err
	}
	snapshotPath := dir + stageName + ".db"
	snapshot, err := os.OpenFile(snapshotPath, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	defer os.Remove(snapshotPath)
	_, err = backup.Read(content, snapshot)
	if err := errors.Join(err, snapshot.Close()); err != nil {
		return fmt.Errorf("receiving the backup: %w", err)
	}
	var status struct{ Revision int64 }
	said, err := system.Run(ctx, "", restore.Program, "snapshot", "status", snapshotPath, "--write-out=json")
	if err == nil {
		err = json.Unmarshal([]byte(said), &status)
	}
	if err != nil {
		return err
	}
	_, err = system.Run(ctx, "", restore.Program, "snapshot", "restore", snapshotPath, "--data-dir="+dir+stageName,
		"--name="+restore.Name, "--initial-advertise-peer-urls="+restore.PeerURL,
		"--initial-cluster="+strings.Join(restore.Members, ","), "--initial-cluster-token="+restore.Token,
		fmt.Sprint("--bump-revision=", max(restore.Revision-status.Revision, LeastBump)), "--mark-compacted")
	return err
}

// Swap keeps the data that a member last ran on. What an unfinished restore or join
// has left is no such data, and never takes its place.
func Swap(dir string, swap nodeapi.Swap) error {
	member, previous, staged := dir+"/member", dir+"/member.previous", dir+stageName+"/member"
	if swap.Staged {
		if err := Seal(dir, swap.RestoreID); err != nil {
			return fmt.Errorf("no restored data is staged: %w", err)
		}
	}
	restoredBy, _ := os.ReadFile(member + epochMark) // most data has no mark
	if !system.Absent(member+"/wal") && (swap.RestoreID == "" || string(restoredBy) != swap.RestoreID) {
		if err := os.RemoveAll(previous); err != nil {
			return err
		}
		if err := os.Rename(member, previous); err != nil {
			return err
		}
	}
	// The log goes first, so that what a crash leaves of the rest is no member.
	if err := errors.Join(os.RemoveAll(member+"/wal"), os.RemoveAll(member)); err != nil || system.Absent(dir) {
		return err
	}
	if swap.Staged {
		if err := os.Rename(staged, member); err != nil {
			return err
		}
	}
	return errors.Join(os.RemoveAll(dir+stageName), system.Sync(dir))
}
