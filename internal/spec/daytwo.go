package spec

import (
	"cmp"
	"fmt"
	"time"
)

// RollingUpdate says how many machines of a group are updated at once.
type RollingUpdate struct {
	MaxSurge       Share `json:"maxSurge,omitempty"`
	MaxUnavailable Share `json:"maxUnavailable,omitempty"`
	// Confirm and ConfirmAfter ask the user before and after each machine.
	Confirm      bool `json:"confirm,omitempty"`
	ConfirmAfter bool `json:"confirmAfter,omitempty"`
}

// RollingUpdateOf returns the settings of the named group, completed from the cluster's.
func (c Config) RollingUpdateOf(group string) RollingUpdate {
	policy := overlay(c.Cluster.Spec.RollingUpdate, c.group(group).Spec.RollingUpdate)
	if c.OnAWS() {
		policy.MaxSurge = cmp.Or(policy.MaxSurge, "1") // As in kOps.
	}
	return policy
}

// Resolve returns the counts for a group of size machines. As in kOps, a
// percentage rounds up for surge, and down to at least 1 for unavailable. One
// of the two is always above zero; where machines cannot be added, so is
// unavailable: take max(unavailable, 1).
func (r RollingUpdate) Resolve(size int) (surge, unavailable int) {
	surge, percent, _ := r.MaxSurge.parse()
	if percent {
		surge = (surge*size + 99) / 100
	}
	unavailable, percent, _ = r.MaxUnavailable.parse()
	if percent && unavailable > 0 {
		unavailable = max(unavailable*size/100, 1)
	}
	if surge == 0 {
		unavailable = max(unavailable, 1)
	}
	return surge, unavailable
}

// Backups says when etcd is saved, and where to.
type Backups struct {
	Interval Duration `json:"interval,omitempty"`
	// Retention is the age at which a backup is removed.
	Retention Duration `json:"retention,omitempty"`
	// Store is an s3, swift or file URL.
	Store string `json:"store,omitempty"`
}

// EtcdBackups is kOps's place for Backups.Store.
type EtcdBackups struct {
	BackupStore string `json:"backupStore,omitempty"`
}

// EtcdManager is kOps's place for the timing of Backups.
type EtcdManager struct {
	BackupInterval      Duration `json:"backupInterval,omitempty"`
	BackupRetentionDays int      `json:"backupRetentionDays,omitempty"`
}

// BackupPolicy returns Backups, completed from kOps's fields of the main etcd
// cluster. What neither sets stays empty.
func (s ClusterSpec) BackupPolicy() Backups {
	etcd := s.MainEtcd()
	policy := Backups{
		Interval:  cmp.Or(s.Backups.Interval, etcd.Manager.BackupInterval),
		Retention: s.Backups.Retention,
		Store:     cmp.Or(s.Backups.Store, etcd.Backups.BackupStore),
	}
	if days := etcd.Manager.BackupRetentionDays; policy.Retention == "" && days > 0 {
		policy.Retention = Duration(fmt.Sprintf("%dd", days))
	}
	return policy
}

const (
	minCertificateLifetime = 2 * time.Minute
	minBackupInterval      = 10 * time.Second
)
