package spec

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/slipway/slipway/internal/spec/source"
)

// decoder fills one document's Go value and reports on each of its settings.
type decoder struct {
	cloud    string
	schema   schema
	settings []Setting
	origins  map[string]Origin
	faults   []error
	unknowns int
}

// place is where a value is: path has list indexes, and row, the schema's key, has none.
type place struct {
	source.Position
	path, row string
}

func (p place) below(entry source.Entry) place {
	key := source.Printable(entry.Key)
	return place{entry.Position, joinPath(p.path, key), joinPath(p.row, key)}
}

func (p place) item(i int, node *source.Node) place {
	return place{node.Position, fmt.Sprintf("%s[%d]", p.path, i), p.row}
}

// walk handles a known key. target is the zero Value where the types have no field for it.
func (d *decoder) walk(at place, node *source.Node, target reflect.Value) {
	d.origins[at.path] = Origin{Position: at.Position}
	if row, ok := d.schema.fields[at.row]; ok {
		if target.IsValid() {
			d.store(at, node, target)
		}
		if target.Kind() == reflect.String && target.IsZero() && row.status == Applied {
			row = field{status: Ignored, reason: "is empty, so the default holds"}
		}
		d.report(at, node, row)
		return
	}
	if node.Kind == source.Null && strings.HasPrefix(at.row, "spec.networking.") {
		// A bare "calico:" must not end as a network without policies.
		node = &source.Node{Position: node.Position, Kind: source.Map}
	}
	if node.Kind == source.Null {
		d.report(at, node, field{})
		return
	}
	isList := target.Kind() == reflect.Slice || !target.IsValid() && node.Kind == source.List
	switch {
	case isList && d.expect(at, node, source.List):
		d.walkList(at, node, target)
	case !isList && d.expect(at, node, source.Map):
		d.walkMap(at, node, target)
	}
}

func (d *decoder) walkList(at place, node *source.Node, target reflect.Value) {
	if len(node.Items) == 0 {
		d.report(at, node, field{status: Ignored, reason: "is empty"})
	}
	for i, item := range node.Items {
		var element reflect.Value
		if target.IsValid() {
			target.Set(reflect.Append(target, reflect.Zero(target.Type().Elem())))
			element = target.Index(i)
		}
		d.walk(at.item(i, item), item, element)
	}
}

func (d *decoder) walkMap(at place, node *source.Node, target reflect.Value) {
	if len(node.Entries) == 0 {
		row := field{status: Ignored, reason: "is empty"}
		if target.Kind() == reflect.Pointer {
			row = field{status: Applied} // As in "builtin: {}", which makes a choice.
		}
		d.report(at, node, row)
	}
	if target.Kind() == reflect.Pointer {
		target.Set(reflect.New(target.Type().Elem()))
		target = target.Elem()
	}
	for _, entry := range node.Entries {
		if slices.Contains(d.schema.keys[at.row], entry.Key) {
			d.walk(at.below(entry), entry.Value, d.structField(target, entry.Key))
		} else {
			d.report(at.below(entry), entry.Value, d.unknown(at.row, entry.Key))
		}
	}
}

func (d *decoder) structField(target reflect.Value, key string) reflect.Value {
	if target.Kind() == reflect.Struct {
		for i := range target.NumField() {
			if f := target.Type().Field(i); jsonName(f) == key && readOn(d.cloud, f) {
				return target.Field(i)
			}
		}
	}
	return reflect.Value{}
}

// unknown makes the row for a key that the schema lacks.
func (d *decoder) unknown(parent, key string) field {
	for _, kind := range []string{kindCluster, kindInstanceGroup} {
		if parent == "spec" && slices.Contains(schemasOf(d.cloud)[kind].keys[parent], key) {
			return field{status: Ignored, reason: fmt.Sprintf("belongs in the %s document; kOps does not read it here either", kind)}
		}
	}
	// Seeking the nearest key is slow, and so many are not slips of the pen.
	if d.unknowns++; d.unknowns > 1000 {
		return field{status: Refused, reason: "unknown field", unknown: true}
	}
	nearest, likely := source.Nearest(key, d.schema.keys[parent])
	if likely {
		return field{status: Refused, reason: fmt.Sprintf("unknown field %q; did you mean %q?", key, nearest), unknown: true}
	}
	reason := fmt.Sprintf("unknown field %q; the nearest known one is %q", key, nearest)
	for _, other := range slices.Sorted(maps.Keys(d.schema.keys)) {
		if slices.Contains(d.schema.keys[other], key) {
			reason = fmt.Sprintf("unknown field %q at this level; did you mean %s?", key, joinPath(other, key))
			break
		}
	}
	return field{status: Refused, reason: reason, unknown: true}
}

// report adds one setting for each leaf value or list of scalars below node.
func (d *decoder) report(at place, node *source.Node, row field) {
	for _, entry := range node.Entries {
		d.report(at.below(entry), entry.Value, row)
	}
	nested := slices.ContainsFunc(node.Items, func(item *source.Node) bool { return item.Kind > source.Scalar })
	if nested {
		for i, item := range node.Items {
			d.report(at.item(i, item), item, row)
		}
	} else if len(node.Entries) == 0 {
		status, reason := row.judge(node)
		d.settings = append(d.settings, Setting{Path: at.path, File: at.File, Line: at.Line, Status: status, Reason: reason, Unknown: row.unknown})
	}
}

func (d *decoder) forgetLines() {
	for i := range d.settings {
		d.settings[i].Line = 0
	}
	for path, origin := range d.origins {
		origin.Line = 0
		d.origins[path] = origin
	}
}

func (d *decoder) expect(at place, node *source.Node, kind source.Kind) bool {
	if node.Kind != kind {
		d.faults = append(d.faults, at.Errorf("%s: must be %s, but is %s", at.path, kind, node.Kind))
	}
	return node.Kind == kind
}

// store sets a value whole, and reports on nothing in it.
func (d *decoder) store(at place, node *source.Node, target reflect.Value) {
	d.origins[at.path] = Origin{Position: at.Position}
	if node.Kind == source.Null {
		return
	}
	switch target.Kind() {
	case reflect.Interface:
		target.Set(reflect.ValueOf(valueOf(node)))
	case reflect.Pointer:
		target.Set(reflect.New(target.Type().Elem()))
		d.store(at, node, target.Elem())
	case reflect.Slice:
		d.expect(at, node, source.List)
		for i, item := range node.Items {
			target.Set(reflect.Append(target, reflect.Zero(target.Type().Elem())))
			d.store(at.item(i, item), item, target.Index(i))
		}
	case reflect.Map:
		if d.expect(at, node, source.Map) && len(node.Entries) > 0 {
			target.Set(reflect.MakeMap(target.Type()))
		}
		for _, entry := range node.Entries {
			value := reflect.New(target.Type().Elem()).Elem()
			d.store(at.below(entry), entry.Value, value)
			target.SetMapIndex(reflect.ValueOf(entry.Key), value)
		}
	case reflect.Struct:
		d.expect(at, node, source.Map)
		for _, entry := range node.Entries {
			if inner := d.structField(target, entry.Key); inner.IsValid() {
				d.store(at.below(entry), entry.Value, inner)
			}
		}
	default:
		if d.expect(at, node, source.Scalar) {
			d.storeScalar(at, node, target)
		}
	}
}

func (d *decoder) storeScalar(at place, node *source.Node, target reflect.Value) {
	if node.Tag != "" && !strings.HasPrefix(node.Tag, "!!") {
		d.faults = append(d.faults, at.Errorf("%s: the tag %s has no meaning in a manifest; write the value itself", at.path, node.Tag))
		return
	}
	switch target.Kind() {
	case reflect.Bool:
		truth, ok := parseBool(node.Text)
		if !ok {
			d.faults = append(d.faults, at.Errorf("%s: %q must be true or false", at.path, node.Text))
		}
		target.SetBool(truth)
	case reflect.Int:
		// A leading zero is octal to some YAML readers and decimal to others.
		n, err := strconv.ParseInt(node.Text, 10, 32)
		if err != nil || strconv.FormatInt(n, 10) != node.Text {
			d.faults = append(d.faults, at.Errorf("%s: %q must be a whole number, with no leading zero", at.path, node.Text))
		}
		target.SetInt(n)
	default:
		target.SetString(node.Text)
	}
}

// parseBool accepts the words of YAML 1.1, as kOps does.
func parseBool(text string) (truth, ok bool) {
	switch strings.ToLower(text) {
	case "true", "yes", "on":
		return true, true
	case "false", "no", "off":
		return false, true
	}
	return false, false
}
