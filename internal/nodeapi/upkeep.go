package nodeapi

import (
	"net/netip"
	"time"

	"github.com/slipway/slipway/internal/backup"
	"github.com/slipway/slipway/internal/pki"
)

// BackupConfig is the content of BackupConfigPath, on a control-plane machine.
type BackupConfig struct {
	Format int `json:"format"`
	// Header is that of each backup, but for its time and version.
	Header backup.Header `json:"header"`
	Host   string        `json:"host"`
	// Etcd holds the URLs of the members to ask, in turn.
	Etcd      []string      `json:"etcd"`
	Interval  time.Duration `json:"interval"`
	Retention time.Duration `json:"retention"`
	// Store, if set, gets a copy of each scheduled backup.
	Store      string            `json:"store,omitempty"`
	Credential backup.Credential `json:"credential,omitzero"`
	// InState says that Store is the state store's own folder of backups.
	InState bool `json:"inState,omitempty"`
}

// Place returns the backup store.
func (c BackupConfig) Place() (backup.Place, error) {
	if c.InState {
		return backup.OpenInState(c.Store, c.Credential)
	}
	return backup.OpenPlace(c.Store, c.Credential)
}

// BackupList is what a control-plane machine knows of backups.
type BackupList struct {
	Own []backup.Item `json:"own"`
	// Stored are those in the backup store, unless StoreError says why they are not known.
	Stored     []backup.Item `json:"stored,omitempty"`
	StoreError string        `json:"storeError,omitempty"`
	// LastError is why the last scheduled backup failed, if it did.
	LastError string `json:"lastError,omitempty"`
}

// Restore describes the cluster that a snapshot becomes, as one member sees it.
type Restore struct {
	EtcdStart
	Name    string `json:"name"`
	PeerURL string `json:"peerURL"`
	// Revision is where the restored data goes on. It is the time in microseconds, and so
	// beyond any that a client has seen, however often the cluster was restored.
	Revision int64 `json:"revision"`
	// Program is the path of etcdutl.
	Program string `json:"program"`
}

// Swap asks for etcd to be stopped, and its data moved aside.
type Swap struct {
	// Staged says that the staged data takes its place.
	Staged bool `json:"staged,omitempty"`
	// RestoreID marks that data, so that a second attempt does not take it for the old data.
	RestoreID string `json:"restoreID,omitempty"`
}

// Issuer is the content of IssuerPath: what a control-plane machine needs to renew certificates.
type Issuer struct {
	Format      int                      `json:"format"`
	Authorities map[string][]pki.KeyPair `json:"authorities"`
	Lifetime    time.Duration            `json:"lifetime"`
	// Members are the only machines that get certificates, by name.
	Members map[string]IssuerMember `json:"members"`
}

// IssuerMember is what one machine may have, and from where it may ask.
type IssuerMember struct {
	Addresses    []netip.Addr  `json:"addresses"`
	Certificates []Certificate `json:"certificates"`
}

// AgentUserPrefix and its machine's name make an agent's user name.
const AgentUserPrefix = "slipway:agent:"

// Renewal says how an agent keeps its machine's certificates valid.
type Renewal struct {
	// Issuers are the control-plane agents, as host:port.
	Issuers []string `json:"issuers,omitempty"`
	// Certificates maps each of the machine's to the units that restart to read a new one.
	Certificates map[string][]string `json:"certificates"`
}
