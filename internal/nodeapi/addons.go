package nodeapi

import "encoding/json"

// Addons is the content of AddonsPath.
type Addons struct {
	Format     int               `json:"format"`
	Generation int64             `json:"generation"`
	Revision   string            `json:"revision"`
	Objects    []json.RawMessage `json:"objects"`
}

// AddonsRecord names the ConfigMap in kube-system that says which add-ons are
// applied, and the Lease that an agent holds while it applies them.
const AddonsRecord = "slipway-addons"

// AddonsRecordPath is that ConfigMap's place in the API.
const AddonsRecordPath = "/api/v1/namespaces/kube-system/configmaps/" + AddonsRecord

// KeptKinds are never pruned, since that would remove volumes, or objects that are not Slipway's.
var KeptKinds = []string{"Namespace", "CustomResourceDefinition", "PersistentVolume", "PersistentVolumeClaim"}

// Labels of the add-ons' objects.
const (
	// ManagedByLabel is "slipway" on all of them. No object without that is ever pruned.
	ManagedByLabel = "app.kubernetes.io/managed-by"
	// OptionalLabel names the add-on, if nodes and their pods work without it. Its pods have the label too.
	OptionalLabel = "slipway/optional"
	// UsersAddon is that name for the objects of spec.addons.
	UsersAddon = "manifests"
)

// Annotations that have the agent complete an object from the list of Nodes.
const (
	// EndpointsAnnotation gives a Service the endpoints AllNodes, ControlPlaneNodes, or addresses with commas between them.
	EndpointsAnnotation = "slipway/endpoints"
	AllNodes            = "nodes"
	ControlPlaneNodes   = "control-plane"
	// NodesPerReplicaAnnotation lets a Deployment grow past its replicas, by one for so many nodes.
	NodesPerReplicaAnnotation = "slipway/nodes-per-replica"
)

// ControlPlaneLabel is on the Nodes of the control plane, and is the key of their taint.
const ControlPlaneLabel = "node-role.kubernetes.io/control-plane"

// AddonProblem says why an optional add-on is not whole. The record holds a JSON list of them, as "problems".
type AddonProblem struct {
	Addon  string `json:"addon"`
	Object string `json:"object"`
	Cause  string `json:"cause"`
	// Final says that waiting will not help.
	Final bool `json:"final,omitempty"`
	// Foreign says that the object is someone else's, so the whole add-on is left out.
	Foreign bool `json:"foreign,omitempty"`
}
