package pull

import (
	"slices"
	"time"

	"github.com/slipway/slipway/internal/backup"
)

// RequestName is in Requests. There is one request at a time, written under the state's lock.
const RequestName = "request.json"

// How often machines read the request.
const (
	ControlPlanePoll = 2 * time.Second
	WorkerPoll       = 15 * time.Second
)

// Task is what a Request asks for.
type Task string

// The tasks. An agent leaves one that it does not know undone, and says so.
const (
	// TaskReport only makes a machine look again before it reports.
	TaskReport Task = "report"
	// TaskBackup stores a backup of BackupKind under Folder.Backups. Its result is the backup's ID.
	TaskBackup Task = "backup"
	// TaskRotate gives a machine new keys and certificates.
	TaskRotate Task = "rotate-certificates"
	// TaskDefragment compacts etcd, and shrinks the member's file.
	TaskDefragment Task = "defragment"
	// TaskDisarm lifts etcd's quota alarm.
	TaskDisarm Task = "disarm"
	// TaskRestore is for the whole control plane, and its outcome is in the Quorum record.
	TaskRestore Task = "restore"
)

// Request asks machines to do something once. It holds no secret.
type Request struct {
	Format int    `json:"format"`
	ID     string `json:"id"`
	Task   Task   `json:"task"`
	// Instances are the IDs of those that are asked, so one that starts later is not.
	Instances []string `json:"instances,omitempty"`
	// Expires is when it is too late to begin.
	Expires    time.Time   `json:"expires"`
	BackupKind backup.Kind `json:"backupKind,omitempty"`
	Restore    *Restore    `json:"restore,omitempty"`
}

// Asks reports whether an instance should begin the request now.
func (r Request) Asks(instance string, now time.Time) bool {
	return r.Task != TaskRestore && slices.Contains(r.Instances, instance) && now.Before(r.Expires)
}

// PendingRestore returns the restore that the request asks for, unless it has begun or expired.
func (r Request) PendingRestore(record *Quorum, now time.Time) *Restore {
	if r.Task != TaskRestore || r.Restore == nil || !now.Before(r.Expires) || record != nil && record.Epoch == r.Restore.ID {
		return nil
	}
	return r.Restore
}

// Restore describes the cluster that a backup becomes.
type Restore struct {
	// ID is etcd's cluster token, and the Epoch of the data from then on.
	ID string `json:"id"`
	// Backup is the ID of a backup under Folder.Backups.
	Backup  string   `json:"backup"`
	Members []string `json:"members"`
	// Revision is as in nodeapi.Restore.
	Revision int64 `json:"revision"`
}

// Steps of a restore. An instance that has made one writes an empty object, named by Step, in Records.
const (
	// Staged says that the restored data lies beside the member's present data.
	Staged = "staged"
	// Stopped says that the instance runs no API server, and starts none until the restore is over.
	Stopped = "stopped"
)

// Staging returns the component of a problem which says that a member cannot prepare this restore.
func (r Restore) Staging() string { return "preparing restore " + r.ID }

// RestoresPrefix begins the names of all restores' steps.
const RestoresPrefix = "restores/"

// NoVolume is the component of a problem which says that a member's volume does not exist.
const NoVolume = "etcd's volume"

// RestoreComponent is that of a problem which says what a member waits for in a restore.
const RestoreComponent = "restore"

// Steps returns the prefix of the names of the restore's steps.
func (r Restore) Steps() string { return RestoresPrefix + r.ID + "/" }

// Step returns the name of one.
func (r Restore) Step(instance, step string) string { return r.Steps() + instance + "." + step }

// Answer is what became of a Request on one machine.
type Answer struct {
	ID     string `json:"id"`
	Result string `json:"result,omitempty"`
	Error  string `json:"error,omitempty"`
}

// Etcd is what a control-plane machine sees of etcd.
type Etcd struct {
	// Member is the machine's own.
	Member string `json:"member"`
	// Quorum says that its member votes in one. Otherwise, the next fields may be empty.
	Quorum  bool         `json:"quorum"`
	EtcdID  string       `json:"etcdID,omitempty"`
	Members []EtcdMember `json:"members,omitempty"`
	Alarms  []string     `json:"alarms,omitempty"`
	// SizeMiB is that of its member's file, and InUseMiB the part of it that holds data.
	SizeMiB  int64 `json:"sizeMiB,omitempty"`
	InUseMiB int64 `json:"inUseMiB,omitempty"`
	// LastBackup is when the machine took its last scheduled backup, and BackupError why the one that is due failed.
	LastBackup  time.Time `json:"lastBackup,omitzero"`
	BackupError string    `json:"backupError,omitempty"`
}

// EtcdMember is one member, as another sees it.
type EtcdMember struct {
	Name    string `json:"name"`
	Learner bool   `json:"learner,omitempty"`
	Leader  bool   `json:"leader,omitempty"`
	// Healthy says that it has answered as part of the quorum.
	Healthy bool `json:"healthy"`
}
