package cloud

import (
	"context"
	"errors"
	"net/netip"
	"time"

	"github.com/slipway/slipway/internal/plan"
	"github.com/slipway/slipway/internal/pull"
	"github.com/slipway/slipway/internal/spec"
)

// Fleet is a cloud that starts and replaces machines by itself, signed in as the operator.
// Slipway describes groups, and never logs in to a machine.
type Fleet interface {
	// Inspect checks the spec against what it names in the cloud, such as images and subnets.
	Inspect(context.Context, FleetRequest) (*Inspection, error)
	// Survey compares the cloud with the inspected spec. It writes nothing.
	Survey(context.Context, *Inspection, Launch) (*FleetSurvey, error)
	// Build makes the survey's changes. It replaces no instance, and waits for none to boot.
	Build(context.Context, *FleetSurvey, plan.Reporter) error
	// Export writes the resources that Survey would compare into a folder, as Terraform
	// files, and reports whether that changed a file. It writes nothing to the cloud.
	Export(ctx context.Context, inspection *Inspection, launch Launch, folder string) (changed bool, err error)
	// Revisions returns, by group, the revision of the instances that the launch would start. It calls nothing.
	Revisions(*Inspection, Launch) (map[string]string, error)

	// The rest works on what exists, and even where the spec's images or subnets are gone.

	// Groups returns the cluster's groups, sorted by name.
	Groups(context.Context, FleetRequest) ([]Group, error)
	// Endpoint returns host:port of the API for a kubeconfig, or ErrNotBuilt.
	Endpoint(context.Context, FleetRequest) (string, error)
	// Detach takes an instance out of its group, which starts another. It can be repeated.
	Detach(context.Context, FleetRequest, Instance) error
	// Terminate ends an instance, which its group replaces. It can be repeated, and does not wait.
	Terminate(context.Context, FleetRequest, Instance) error
	// Remains and Destroy are as in Provider. They leave what Terraform owns, and list it as kept.
	// While Terraform's groups exist, they fail with ErrTerraformOwns.
	Remains(context.Context, FleetRequest) (*Remains, error)
	Destroy(context.Context, FleetRequest, plan.Reporter) (*Remains, error)
	// ClusterIDs returns, sorted, the IDs of the region's clusters that have a name.
	ClusterIDs(ctx context.Context, name string) ([]string, error)
}

// ErrTerraformOwns says that a cluster's resources are Terraform's to change and to delete.
var ErrTerraformOwns = errors.New("its resources belong to Terraform")

// FleetRequest is the cluster that a call is about.
type FleetRequest struct {
	ClusterID string
	// Config is empty if the state is lost, which only Groups, Remains and Destroy allow.
	Config spec.Config
	Folder pull.Folder
	// DefaultImages are the IDs that groups without an image have had so far, by architecture.
	DefaultImages map[string]string
	// Drained names the groups whose nodes are drained. A group that the spec has dropped
	// is deleted with its instances only if it is among them, or is one of bastions.
	Drained []string
	// Exporting says that an inspection is for Export.
	Exporting bool
	// StateStore is the address of the state, which Export writes into its header.
	StateStore string
	// DeleteVolumes makes Destroy delete the workloads' volumes, which it otherwise keeps. Snapshots always stay.
	DeleteVolumes bool
}

// Inspection is what a cloud says about a spec.
type Inspection struct {
	Request FleetRequest
	// Architectures holds amd64 or arm64 for each group, by name.
	Architectures map[string]string
	// DefaultImages are the request's, and those that were chosen now.
	DefaultImages map[string]string
	Warnings      []string
	// Data is the provider's own.
	Data any
}

// Launch is what makes instances into nodes.
type Launch struct {
	// Starts has an entry for each group but those of bastions, by name.
	Starts map[string]Start
	// Live is stored without its APIBalancer, which the provider fills in.
	Live pull.Live
}

// Start is how a group's instances become nodes.
type Start struct {
	// Script is run by cloud-init. It holds no secret.
	Script string
	// Recipe is the value of pull.TagRecipe.
	Recipe string
}

// FleetSurvey is the cloud at one moment.
type FleetSurvey struct {
	// Changes are what Build would do.
	Changes  []plan.Change
	Warnings []string
	// Data is the provider's own.
	Data any
}

// Group is an instance group as the cloud has it.
type Group struct {
	Name string
	// Role is a value of pull.TagRole.
	Role              string
	Min, Max, Desired int
	// Revision and Recipe are those of the instances that it would start now.
	Revision, Recipe string
	// Gone says that only instances are left of it.
	Gone bool
	// Fault is the cloud's word on why it has fewer instances than Desired, if it has one.
	Fault string
	// Barren says why it can start no instance at all, if that is known beforehand.
	Barren string
	// Instances are sorted from the oldest, and lack those that have ended.
	Instances []Instance
}

// Instance is a machine that a group has started. Its ID is the name of its node.
type Instance struct {
	ID, Group     string
	Zone, Size    string
	Address       netip.Addr
	PublicAddress netip.Addr
	Created       time.Time
	// State is Starting, Running, Stopped or Ending.
	State    State
	Revision string
	// Recipe is the value of pull.TagRecipe, which a bastion lacks.
	Recipe string
	// Detached says that it has left its group, and waits to be drained and terminated.
	Detached bool
}
