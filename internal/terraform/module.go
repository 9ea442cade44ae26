// Package terraform writes resources as a Terraform module, in the layout that kOps
// has: kubernetes.tf, and long values in data/. It knows no cloud.
//
// Within Slipway it may import plan only.
package terraform

import (
	"regexp"
	"strings"

	"github.com/slipway/slipway/internal/plan"
)

// Module is all that goes into a folder.
type Module struct {
	Header   Header
	Provider Provider
	// Types has the Terraform type of each kind.
	Types map[string]Type
	// Resources name their Fields and Inputs as the provider names its arguments. A nested
	// block is a dotted path with an index, as in ebs.0.volume_size. An empty string, set
	// or map is left out, and so is a name that starts with an underscore.
	Resources []plan.Resource
	// Outputs each become an output and a local. An empty set is kept.
	Outputs plan.Fields
}

// Provider is the one provider that a module needs.
type Provider struct {
	// Name is the local name, such as aws. Source and Version say where it comes from.
	Name, Source, Version string
	// Configurations holds the arguments of each provider block, by alias. The default one has none.
	Configurations map[string]plan.Fields
}

// Type is how one kind of resource is written.
type Type struct {
	// Name is Terraform's, such as aws_subnet.
	Name string
	// Data says that it is a data source: something that Terraform only reads.
	Data bool
	// Alias names a configuration of the provider, if not the default one.
	Alias string
	// Files are the string fields that are kept in data/.
	Files map[string]Encoding
	// Blocks are the map fields that become one block for each entry.
	Blocks map[string]Entries
	// IgnoreChanges are arguments that something else may change.
	IgnoreChanges       []string
	CreateBeforeDestroy bool
	// Adapt, if set, edits a copy of a resource's Fields and Inputs before they are written.
	Adapt func(arguments plan.Fields)
}

// PrefixLength is an output: the length of the prefix that a Ref gives in CIDR notation, or null if it gives none.
type PrefixLength plan.Ref

// Encoding is the form in which an argument takes a file. The field always holds the plain content.
type Encoding string

// The encodings, named after the functions that read them.
const (
	Text   Encoding = "file"
	Base64 Encoding = "filebase64"
)

// Entries says how a map becomes blocks. Each has the arguments key and value.
type Entries struct {
	// Block is their type, such as tag.
	Block string
	// With are further arguments of each.
	With plan.Fields
}

var (
	separators    = strings.NewReplacer(".", "-", "/", "--", ":", "_")
	notInName     = regexp.MustCompile(`[^A-Za-z0-9_-]`)
	notInFileName = regexp.MustCompile(`[^A-Za-z0-9_.-]`)
)

// sanitize turns a name into a part of an address, by kOps's rule.
func sanitize(name string) string {
	name = notInName.ReplaceAllString(separators.Replace(name), "_")
	if name == "" || strings.ContainsAny(name[:1], "0123456789-") {
		return "prefix_" + name
	}
	return name
}
