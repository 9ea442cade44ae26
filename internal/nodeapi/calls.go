package nodeapi

import (
	"net/http"
	"time"
)

// The calls of a session. Each is a POST with a JSON request and reply, unless
// its comment says otherwise.
const (
	CallLock         = "/lock"           // the holder's description, to the machine's Identity
	CallClaim        = "/claim"          // Claim
	CallPlan         = "/plan"           // Config to Plan
	CallPrograms     = "/programs"       // []Program
	CallAsset        = "/asset"          // the file as body, its Asset in DescriptionHeader
	CallDownload     = "/download"       // Download
	CallKeys         = "/keys"           // KeysRequest, to public keys in PKIX form by name
	CallApply        = "/apply"          // Apply
	CallUnits        = "/units"          // UnitsRequest to []UnitStatus
	CallLog          = "/log"            // a unit's name, to its last lines
	CallConclude     = "/conclude"       // whether to revert the changes of a trial
	CallStop         = "/stop"           // the names of units
	CallCertificates = "/certificates"   // nothing, to the machine's certificates by name
	CallBackups      = "/backups"        // nothing, to BackupList
	CallBackup       = "/backup"         // a backup.Kind, to the new backup's ID
	CallFetchBackup  = "/fetch-backup"   // a backup.ID, to the file
	CallStageRestore = "/stage-restore"  // a backup as body, its Restore in DescriptionHeader
	CallSwapEtcdData = "/swap-etcd-data" // Swap
	CallMountVolume  = "/mount-volume"   // EtcdVolume, to whether it holds a member's data
	CallReset        = "/reset"          // nothing, to Reset
	// KubePrefix leads to the machine's own API server, as an administrator.
	KubePrefix = "/kube"
	// EtcdPrefix leads to its member of etcd.
	EtcdPrefix = "/etcd"

	DescriptionHeader = "Slipway-Description"
)

// Pings makes either end of a session drop it when the other falls silent. That
// is the heartbeat of the machine's lock, which lasts as long as the session.
func Pings() *http.HTTP2Config {
	return &http.HTTP2Config{
		SendPingTimeout: 10 * time.Second,
		PingTimeout:     25 * time.Second,
		// On a slow link, a larger frame would take longer than a ping may.
		MaxReadFrameSize:              16 << 10,
		MaxReceiveBufferPerConnection: 4<<20 - 1,
		MaxReceiveBufferPerStream:     4<<20 - 1,
	}
}

// Protocols returns what a session speaks: HTTP/2 in the clear, inside SSH.
func Protocols() *http.Protocols {
	protocols := new(http.Protocols)
	protocols.SetUnencryptedHTTP2(true)
	return protocols
}

// Error is the reply to a call that failed.
type Error struct {
	Message string `json:"message"`
	// Busy says that the same call may work a little later.
	Busy bool `json:"busy,omitempty"`
}

func (e *Error) Error() string { return e.Message }

// Identity says which cluster a machine belongs to. It is the first thing that
// is stored on it, and the last that is removed.
type Identity struct {
	Format      int    `json:"format"`
	ClusterID   string `json:"clusterID"`
	ClusterName string `json:"clusterName"`
	Name        string `json:"name"`
	// StateGeneration is that of the machine's copy of the state, or 0 if it has none.
	StateGeneration int64 `json:"stateGeneration,omitempty"`
}

// Claim marks a machine as a cluster's, and gives a control-plane machine the state.
type Claim struct {
	Identity  Identity `json:"identity"`
	StateCopy []byte   `json:"stateCopy,omitempty"`
	// Issuer, if set, replaces the machine's. It stays for as long as the copy of the state does.
	Issuer *Issuer `json:"issuer,omitempty"`
}

// Plan is how a machine differs from a config.
type Plan struct {
	MissingPrograms []Program `json:"missingPrograms,omitempty"`
	MissingAssets   []Asset   `json:"missingAssets,omitempty"`
	// Changes name the other differences, in words that hold no content of a file.
	Changes []string `json:"changes,omitempty"`
	// Start and Restart name the units that are not running, and those that must read a change.
	Start   []string `json:"start,omitempty"`
	Restart []string `json:"restart,omitempty"`
	// Trial names changes that were made as a trial, and neither kept nor reverted.
	Trial string `json:"trial,omitempty"`
	// Certificates are those that the machine has, together with their keys.
	Certificates map[string]string `json:"certificates,omitempty"`
}

// Download asks the machine to get an asset by itself.
type Download struct {
	Asset Asset  `json:"asset"`
	URL   string `json:"url"`
	// Size bounds what a server can make it store.
	Size int64 `json:"size"`
	// Environment names the HTTP proxy, and may hold its password.
	Environment map[string]string `json:"environment,omitempty"`
}

// DownloadLimit is the time in which a machine must have a file, at 200 kB a second.
func DownloadLimit(size int64) time.Duration {
	return (30 + time.Duration(size/200_000)) * time.Second
}

// Apply asks the agent to make the machine match a config.
type Apply struct {
	Config Config `json:"config"`
	// Certificates are the newly signed ones, by name.
	Certificates map[string]string `json:"certificates,omitempty"`
	// Restart names units to restart though nothing of theirs has changed.
	Restart []string `json:"restart,omitempty"`
	// Trial, if named, keeps the old files until CallConclude. The config must be partial.
	Trial string `json:"trial,omitempty"`
	// Etcd, if set, lets etcd start on a blank disk.
	Etcd *EtcdStart `json:"etcd,omitempty"`
}

// EtcdStart is what etcd needs for its first start only. It is no part of the unit,
// so a change of members restarts none of the others.
type EtcdStart struct {
	// Members have the form name=peerURL.
	Members []string `json:"members"`
	// Token names a new cluster. Without one, the member joins a running cluster.
	Token string `json:"token,omitempty"`
}

// KeysRequest names certificates. The machine makes the keys that it lacks.
type KeysRequest struct {
	Names []string `json:"names"`
	// Fresh asks for new keys, each of which replaces the old one when its certificate comes.
	Fresh bool `json:"fresh,omitempty"`
}

// UnitsRequest asks for the condition of the named services, or of all if none is named.
type UnitsRequest struct {
	Names []string `json:"names,omitempty"`
	// SkipHealth asks systemd only, and not the services themselves.
	SkipHealth bool `json:"skipHealth,omitempty"`
}

// UnitStatus is the condition of a service.
type UnitStatus struct {
	Name string `json:"name"`
	// Version is that of the asset that its unit file starts, if it starts one.
	Version string `json:"version,omitempty"`
	// Restarts counts how often systemd has started it again after it ended.
	Restarts int `json:"restarts"`
	// Problem is empty while the service runs and passes its health check.
	Problem string `json:"problem,omitempty"`
}

// The Problem of a service that nothing is about to start, and of one that is on its way up.
const (
	Stopped  = "it is stopped"
	Starting = "it is starting"
)

// Reset tells what a machine kept when it left its cluster.
type Reset struct {
	Kept []string `json:"kept,omitempty"`
}

// PortProbe is where `slipway-node probe` listens, inside its pod.
const PortProbe = 8080

// ProbeResult is what one probe pod found when it called another.
type ProbeResult struct {
	// SeenAs is the address from which the other pod saw the call come.
	SeenAs string `json:"seenAs,omitempty"`
	Error  string `json:"error,omitempty"`
}
