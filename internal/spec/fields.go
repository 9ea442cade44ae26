package spec

import (
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/slipway/slipway/internal/spec/source"
)

// field is a row of the table that says what becomes of a manifest's settings.
// Paths leave out list indexes. A field of the types that has no row is applied.
type field struct {
	// paths are separated by white space.
	paths  string
	status Status
	reason string
	// same lists the values that ask for what Slipway does anyway.
	same []string
	// choice marks keys that mean something even when empty, as in "cilium: {}".
	choice bool
	// unknown marks the row made for a key that is in no table.
	unknown bool
}

const alwaysSo = "Slipway always does this"

// judge returns the status of one value. A value in same is translated, not
// applied, because Slipway has no switch behind it.
func (f field) judge(value *source.Node) (Status, string) {
	text := value.Text
	if truth, ok := parseBool(text); ok {
		text = strconv.FormatBool(truth)
	}
	switch {
	case f.unknown:
	case value.Kind == source.Null && !f.choice:
		return Ignored, "has no value"
	case value.Kind == source.Scalar && slices.Contains(f.same, text):
		return Translated, alwaysSo
	case f.status == Refused && !f.choice && text == "" && len(value.Items) == 0:
		return Ignored, "is empty"
	}
	return f.status, f.reason
}

// under returns the path of each key below each parent.
func under(parents, keys string) string {
	var paths strings.Builder
	for parent := range strings.FieldsSeq(parents) {
		for key := range strings.FieldsSeq(keys) {
			paths.WriteString(" " + parent + "." + key)
		}
	}
	return paths.String()
}

// schema indexes the rows of one kind of document.
type schema struct {
	fields map[string]field
	// keys lists the known keys below each path.
	keys map[string][]string
	// types has the Go field at each path that the types hold.
	types map[string]reflect.StructField
	cloud string
}

func newSchema(cloud string, root reflect.Type, rows ...[]field) schema {
	s := schema{cloud: cloud, fields: map[string]field{}, keys: map[string][]string{}, types: map[string]reflect.StructField{}}
	s.addType("", root)
	for _, row := range slices.Concat(rows...) {
		for path := range strings.FieldsSeq(row.paths) {
			s.add(path, row)
		}
	}
	return s
}

func (s schema) addType(path string, of reflect.Type) {
	for of.Kind() == reflect.Pointer || of.Kind() == reflect.Slice {
		of = of.Elem()
	}
	if of.Kind() != reflect.Struct {
		s.add(path, field{status: Applied})
		return
	}
	for f := range of.Fields() {
		if name := jsonName(f); name != "-" && readOn(s.cloud, f) {
			s.types[joinPath(path, name)] = f
			s.addType(joinPath(path, name), f.Type)
		}
	}
}

// readOn reports whether a cluster on the cloud has the field. Elsewhere it is only kept, whatever its shape.
func readOn(cloud string, f reflect.StructField) bool {
	only := f.Tag.Get("only")
	return only == "" || slices.Contains(strings.Fields(only), cloud)
}

func (s schema) add(path string, row field) {
	s.forgetBelow(path)
	s.fields[path] = row
	parent := ""
	for key := range strings.SplitSeq(path, ".") {
		if !slices.Contains(s.keys[parent], key) {
			s.keys[parent] = append(s.keys[parent], key)
		}
		parent = joinPath(parent, key)
	}
}

// forgetBelow makes way for a row, which covers everything below its path.
func (s schema) forgetBelow(path string) {
	for _, key := range s.keys[path] {
		s.forgetBelow(joinPath(path, key))
		delete(s.fields, joinPath(path, key))
	}
	delete(s.keys, path)
}

// schemas holds the tables for machines that exist or are local, and the others those for a cloud.
// Making them is half of a program's start, and the agent mostly needs none.
var (
	schemas = sync.OnceValue(func() map[string]schema {
		return newSchemas(CloudMetal, hostClusterFields, hostGroupFields, hostCredentialFields)
	})
	openStackSchemas = sync.OnceValue(func() map[string]schema {
		return newSchemas(CloudOpenStack, openStackClusterFields, openStackGroupFields, nil)
	})
	awsSchemas     = sync.OnceValue(func() map[string]schema { return newSchemas(CloudAWS, awsClusterFields, awsGroupFields, nil) })
	hetznerSchemas = sync.OnceValue(func() map[string]schema {
		return newSchemas(CloudHetzner, hetznerClusterFields, hetznerGroupFields, nil)
	})
)

func newSchemas(cloud string, cluster, group, credential []field) map[string]schema {
	return map[string]schema{
		kindCluster: newSchema(cloud, reflect.TypeFor[Cluster](), documentFields, clusterFields, networkFields, controlPlaneFields,
			nodeFields, kubeletFields("spec.kubelet spec.masterKubelet"), cluster),
		kindInstanceGroup: newSchema(cloud, reflect.TypeFor[InstanceGroup](), documentFields, groupFields, kubeletFields("spec.kubelet"), group),
		kindSSHCredential: newSchema(cloud, reflect.TypeFor[SSHCredential](), documentFields, credential),
	}
}

func schemasOf(cloud string) map[string]schema {
	switch cloud {
	case CloudOpenStack:
		return openStackSchemas()
	case CloudAWS:
		return awsSchemas()
	case CloudHetzner:
		return hetznerSchemas()
	}
	return schemas()
}

// typedField returns the Go field at a path, on whichever cloud has it.
func typedField(kind, path string) (reflect.StructField, bool) {
	if f, ok := awsSchemas()[kind].types[path]; ok {
		return f, true
	}
	f, ok := hetznerSchemas()[kind].types[path]
	return f, ok
}

// IsList reports whether the field of a kind of document holds a list. The path has no indexes.
func IsList(kind, path string) bool {
	if f, ok := typedField(kind, path); ok {
		return f.Type.Kind() == reflect.Slice
	}
	return slices.Contains(strings.Fields(keptLists[kind]), path)
}

func jsonName(f reflect.StructField) string {
	name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
	return name
}

func joinPath(parent, key string) string {
	if parent == "" {
		return key
	}
	return parent + "." + key
}
