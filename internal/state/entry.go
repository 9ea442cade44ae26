// Package state stores clusters: their specs, what is known of their machines,
// their keys and their backups, in a folder, in S3 or in Swift.
//
// Within Slipway it may import spec, machine, assets, backup, pki, pull, and OpenStack's auth and swift.
package state

import (
	"time"

	"github.com/slipway/slipway/internal/assets"
	"github.com/slipway/slipway/internal/machine"
	"github.com/slipway/slipway/internal/pki"
	"github.com/slipway/slipway/internal/spec"
)

// Format is the version of the stored entry that this program writes.
const Format = 1

// Entry is everything that is stored about one cluster.
type Entry struct {
	Format int `json:"format"`
	// ID is random, and marks whatever belongs to the cluster.
	ID      string    `json:"id"`
	Created time.Time `json:"created"`
	// Generation grows with every change, and orders the copies of an entry.
	Generation int64       `json:"generation"`
	Config     spec.Config `json:"config"`
	Status     Status      `json:"status"`
	// Keys are stored apart from the rest.
	Keys pki.Keys `json:"-"`
}

// Status is what Slipway has learned or decided while building the cluster.
type Status struct {
	// Members are the machines that were ever given to the cluster and not
	// removed from it, also those that the spec no longer lists.
	Members []Member `json:"members,omitempty"`
	// Removed holds the names and addresses that an unfinished `delete instance` or `restore --without` has taken out.
	// The other hosts may not know yet, so that command must still take them.
	Removed []string `json:"removed,omitempty"`
	// HostKeys maps host:port, or on a cloud server/ID, to its pinned public key, in authorized_keys form.
	HostKeys map[string]string `json:"hostKeys,omitempty"`
	Software assets.Selection  `json:"software,omitzero"`
	// Started says that nodes may have been started from this entry. From then on
	// the settings that a running cluster cannot change are fixed.
	Started bool `json:"started,omitempty"`
	// KnowsWireGuard says that a Slipway with WireGuard started the cluster. An older cluster keeps VXLAN until its spec asks.
	KnowsWireGuard bool `json:"knowsWireGuard,omitempty"`
	// KnowsAddons says the same of volumes and monitoring, which an older cluster gets only when its spec asks.
	KnowsAddons bool `json:"knowsAddons,omitempty"`
	// FirstQuorum is when etcd first had a quorum. From then on, blank disks never
	// start a cluster.
	FirstQuorum time.Time `json:"firstQuorum,omitzero"`
	// EtcdID tells the cluster's etcd from one that a host kept from before a restore.
	EtcdID string `json:"etcdID,omitempty"`
	// Restoring is the ID of the backup that a restore has begun with, and not finished.
	// RestoreID is the same for all attempts at that restore.
	Restoring string `json:"restoring,omitempty"`
	RestoreID string `json:"restoreID,omitempty"`
	// CopyGeneration is the entry's generation when it was last copied to the control plane.
	CopyGeneration int64 `json:"copyGeneration,omitempty"`
	// Begun is the spec that the last run set out to apply, and Applied the one that
	// every machine last matched. Entry.Config may have been edited since.
	Begun   *spec.Config `json:"begun,omitempty"`
	Applied *spec.Config `json:"applied,omitempty"`
	// AddonsRevision is the hash of the add-ons, and AddonsGeneration counts its changes.
	AddonsRevision   string `json:"addonsRevision,omitempty"`
	AddonsGeneration int64  `json:"addonsGeneration,omitempty"`
	// Cloud is empty until a command is about to create something on a cloud.
	Cloud Cloud `json:"cloud,omitzero"`
	// Fleet is empty until a command is about to create or render something on AWS.
	Fleet Fleet `json:"fleet,omitzero"`
}

// Member is a machine and the way to log in to it.
type Member struct {
	Host    spec.Host       `json:"host"`
	Machine machine.Machine `json:"machine"`
	// Group is the name of its instance group.
	Group string `json:"group,omitempty"`
	// Reached is where the operator's SSH connection went, unless it passed a bastion.
	Reached string `json:"reached,omitempty"`
	// ServerVersion is that of its API server, when it was last seen to work.
	ServerVersion string `json:"serverVersion,omitempty"`
	// Settings is the hash of the settings that it last matched.
	Settings string `json:"settings,omitempty"`
	// FormerName is the name of its old Node, while a renaming is under way.
	FormerName string `json:"formerName,omitempty"`
	// LeftEtcd says that etcd needs its volume no more, while it is being removed from a cloud.
	LeftEtcd bool `json:"leftEtcd,omitempty"`
	// Started says that it may run the cluster's services, and not just hold the software.
	Started bool `json:"started,omitempty"`
}

// Name returns the cluster's name.
func (e *Entry) Name() string { return e.Config.Name() }

// SpecHost returns the member's host, with the fields that are stored beside it.
func (m Member) SpecHost() spec.Host {
	m.Host.Group, m.Host.Existing = m.Group, m.Machine.Server.Existing
	return m.Host
}
