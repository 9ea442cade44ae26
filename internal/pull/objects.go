package pull

import (
	"time"

	"github.com/slipway/slipway/internal/nodeapi"
	"github.com/slipway/slipway/internal/problem"
)

// Boot is all that user data tells a machine. It holds no secret.
type Boot struct {
	Format    int    `json:"format"`
	ClusterID string `json:"clusterID"`
	Folder    Folder `json:"folder"`
	// Agent is the sha256 of slipway-node, in Software.
	Agent string `json:"agent"`
	// Recipe is the sha256 of what the machine's config is made from, in Area.
	Area   Area   `json:"area"`
	Recipe string `json:"recipe"`
	// CA is the sha256 of the Kubernetes CA's bundle, against which a worker checks the control plane.
	CA string `json:"ca"`
	// Proxy, if set, is the way to the cloud's APIs, but for the hosts in NoProxy.
	Proxy   string   `json:"proxy,omitempty"`
	NoProxy []string `json:"noProxy,omitempty"`
}

// Live is what running control-plane machines follow without being replaced. It is a resource
// like the others, so under Terraform it changes at `terraform apply`. It holds no secret.
type Live struct {
	Format int `json:"format"`
	// EtcdMembers are sorted names.
	EtcdMembers []string `json:"etcdMembers"`
	// Addons is the sha256 of a nodeapi.Addons, in ControlPlane.
	Addons string `json:"addons"`
	// APIBalancer names the load balancer, whose DNS name goes into the API servers' certificates.
	APIBalancer string `json:"apiBalancer"`
}

// Quorum records that etcd has had one.
type Quorum struct {
	Format int       `json:"format"`
	First  time.Time `json:"first"`
	// EtcdID tells the cluster's etcd from the one before a restore.
	EtcdID string `json:"etcdID"`
	// Epoch is the ID of the last restore. Data of another epoch never serves again.
	Epoch string `json:"epoch,omitempty"`
	// Restoring is set from when a restore cannot be withdrawn until its etcd has a quorum. No API server runs meanwhile.
	Restoring *Restore `json:"restoring,omitempty"`
	// Abandoned are the epochs of restores that the one under way took over from.
	Abandoned []string `json:"abandoned,omitempty"`
}

// ReportInterval is the longest that a working machine goes without writing its Report.
// It also writes whenever the content changes.
const ReportInterval = 5 * time.Minute

// Report is what a machine says of itself. A worker can write anything in its own.
type Report struct {
	Format   int       `json:"format"`
	Instance string    `json:"instance"`
	Time     time.Time `json:"time"`
	Recipe   string    `json:"recipe"`
	// Problems are empty once the machine is configured and all its units are healthy.
	Problems problem.List         `json:"problems,omitempty"`
	Units    []nodeapi.UnitStatus `json:"units,omitempty"`
	// Certificates are in PEM, by name.
	Certificates map[string]string `json:"certificates,omitempty"`
	// Etcd is set on the control plane.
	Etcd *Etcd `json:"etcd,omitempty"`
	// Answer is to the last Request that asked the machine. The rest of the report is no older.
	Answer *Answer `json:"answer,omitempty"`
}
