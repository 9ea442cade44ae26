package state

import "github.com/slipway/slipway/internal/pull"

// Fleet is what Slipway knows of a cluster whose machines a cloud starts by itself. The account
// is in Cloud.Project, and the spec that was last built or rendered in Begun.
type Fleet struct {
	// Folder is what launch templates and instance roles name, so the state cannot leave it.
	Folder pull.Folder `json:"folder"`
	// Target says who last set out to make the resources.
	Target Target `json:"target"`
	// DefaultImages are the IDs that groups without an image have had so far, by architecture.
	DefaultImages map[string]string `json:"defaultImages,omitempty"`
}

// Target is who makes a cluster's resources.
type Target string

// The targets.
const (
	TargetDirect    Target = "direct"
	TargetTerraform Target = "terraform"
)
