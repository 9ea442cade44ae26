// Package pull is the contract between the command line and machines that start with
// nobody watching: what lies in the state's bucket, and who may read and write it.
//
// Within Slipway it may import awsapi, nodeapi and problem.
package pull

import "path"

// Format is the version of every JSON object in a Folder.
const Format = 1

// Folder is a cluster's part of the state's bucket that its machines use.
type Folder struct {
	Bucket string `json:"bucket"`
	// Region is the bucket's, which need not be the cluster's.
	Region string `json:"region"`
	// Prefix ends in the cluster's ID, so a new cluster never reads what an old one of its name left.
	Prefix string `json:"prefix"`
	// Backups is the prefix of the state's backups, which the control plane reads and writes.
	Backups string `json:"backups"`
}

// Area is a part of a Folder with rights of its own.
type Area string

// Objects in the first three areas are named by their sha256, and never change.
const (
	// Software is read by every node.
	Software Area = "software"
	// Workers holds the workers' recipes, and is read by every node.
	Workers Area = "workers"
	// ControlPlane holds the control plane's recipes, keys and add-ons, and is read by it alone.
	ControlPlane Area = "control-plane"
	// Current holds Live, which the control plane reads.
	Current Area = "current"
	// Requests are written by the command line, and read by every node.
	Requests Area = "requests"
	// Reports holds a Report of each node, which alone may write it. The control plane reads all.
	Reports Area = "reports"
	// Records are read and written by the control plane.
	Records Area = "records"
)

// Key returns the key of an object. Without a name it returns the area's, with no final slash.
func (f Folder) Key(area Area, name string) string { return path.Join(f.Prefix, string(area), name) }

// Names of objects. A Report has the name of its writer's aws:userid, which is ROLE-ID:INSTANCE-ID.
const (
	// LiveName is in Current.
	LiveName = "live.json"
	// QuorumName is in Records. Once it exists, blank volumes never start a cluster.
	QuorumName = "quorum.json"
	// JoinedPrefix and an instance's ID name the record, in Records, that the instance has joined.
	JoinedPrefix = "joined/"
)

// Tags by which machines and the command line find each other.
const (
	// TagCluster holds the cluster's ID, on all that Slipway or its Terraform files create.
	TagCluster = "slipway/cluster-id"
	// TagKey holds the name of the resource within its cluster and kind.
	TagKey = "slipway/key"
	// TagGroup holds the name of the instance group, on groups and instances.
	TagGroup = "slipway/group"
	// TagRole holds one of the roles below, on groups and instances.
	TagRole = "slipway/role"
	// TagRevision holds a hash of all that an instance was started with.
	TagRevision = "slipway/revision"
	// TagRecipe holds the sha256 of an instance's recipe.
	TagRecipe = "slipway/recipe"
	// TagManagedBy is on what Terraform has made.
	TagManagedBy = "slipway/managed-by"
	// TagEtcdMember holds the name of a member of etcd, on its volume and on its instance.
	// That is the name of its instance group, which has one instance.
	TagEtcdMember = "slipway/etcd-member"
)

// Values of TagRole.
const (
	RoleControlPlane = "control-plane"
	RoleWorker       = "worker"
	RoleBastion      = "bastion"
)
