package spec

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
	"regexp"
	"strconv"

	strictjson "sigs.k8s.io/json"

	"github.com/slipway/slipway/internal/spec/source"
)

// Values is a JSON object of any shape. Numbers that were read are json.Number.
type Values map[string]any

// UnmarshalJSON keeps the text of numbers, so that 1.30 stays 1.30.
func (v *Values) UnmarshalJSON(data []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	return decoder.Decode((*map[string]any)(v))
}

var jsonNumberForm = regexp.MustCompile(`^-?(0|[1-9]\d*)(\.\d+)?$`)

// valueOf turns YAML into the values of JSON.
func valueOf(node *source.Node) any {
	switch node.Kind {
	case source.Null:
		return nil
	case source.Map:
		entries := make(map[string]any, len(node.Entries))
		for _, entry := range node.Entries {
			entries[entry.Key] = valueOf(entry.Value)
		}
		return entries
	case source.List:
		items := make([]any, len(node.Items))
		for i, item := range node.Items {
			items[i] = valueOf(item)
		}
		return items
	}
	if truth, ok := parseBool(node.Text); ok && node.Plain {
		return truth
	}
	if node.Plain && jsonNumberForm.MatchString(node.Text) {
		return json.Number(node.Text)
	}
	return node.Text
}

func valuesOf(typed any) (values Values, err error) {
	data, err := json.Marshal(typed)
	if err == nil {
		err = json.Unmarshal(data, &values)
	}
	return values, err
}

// keptOf returns what a document says that its typed form would not say again.
func keptOf(written map[string]any, typed any) (Values, error) {
	said, err := valuesOf(typed)
	kept, _ := subtract(written, map[string]any(said)).(map[string]any)
	return kept, err
}

// subtract returns nil if said has all of written. What remains of an item of a
// list keeps its name, by which merge finds the item again.
func subtract(written, said any) any {
	switch written := written.(type) {
	case map[string]any:
		said, _ := said.(map[string]any)
		rest := map[string]any{}
		for key, value := range written {
			if other, ok := said[key]; !ok {
				rest[key] = value
			} else if inner := subtract(value, other); inner != nil {
				rest[key] = inner
			}
		}
		if len(rest) > 0 {
			return rest
		}
	case []any:
		said, _ := said.([]any)
		rest, found := make([]any, min(len(written), len(said))), false
		for i := range rest {
			if item, ok := subtract(written[i], said[i]).(map[string]any); ok {
				if name := nameOf(said[i]); name != "" {
					item["name"] = name
				}
				rest[i], found = item, true
			}
		}
		if found {
			return rest
		}
	}
	return nil
}

func nameOf(item any) string {
	entries, _ := item.(map[string]any)
	name, _ := entries["name"].(string)
	return name
}

// merge adds kept to said, which wins where both have a value.
func merge(said, kept any) {
	switch said := said.(type) {
	case map[string]any:
		kept, _ := kept.(map[string]any)
		for key, value := range kept {
			if other, ok := said[key]; ok {
				merge(other, value)
			} else {
				said[key] = value
			}
		}
	case []any:
		kept, _ := kept.([]any)
		named := map[string]any{}
		for _, item := range said {
			named[nameOf(item)] = item
		}
		for i, item := range kept {
			if name := nameOf(item); i < len(said) && nameOf(said[i]) == name {
				merge(said[i], item)
			} else if name != "" {
				merge(named[name], item)
			}
		}
	}
}

func marshalKeeping(typed any, kept Values) ([]byte, error) {
	said, err := valuesOf(typed)
	if err != nil {
		return nil, err
	}
	merge(map[string]any(said), map[string]any(kept))
	return json.Marshal(said)
}

// unmarshalKeeping matches keys in their exact case: a waived maxpods must not become maxPods.
// With no cloud given, the document is read for the one that it names.
func unmarshalKeeping(data []byte, cloud string, typed any, kept *Values) error {
	var written Values
	if err := json.Unmarshal(data, &written); err != nil {
		return err
	}
	if s, _ := written["spec"].(map[string]any); cloud == "" {
		cloud, _ = s["cloudProvider"].(string)
	}
	data, err := json.Marshal(conform(map[string]any(written), reflect.TypeOf(typed), cloud))
	if err == nil {
		err = strictjson.UnmarshalCaseSensitivePreserveInts(data, typed)
	}
	if err == nil {
		*kept, err = keptOf(written, typed)
	}
	return err
}

// conform returns a value in the shape of a type, without what cannot take that shape. A field
// that an earlier release only kept was stored as it was written, such as a name that is a number.
func conform(value any, to reflect.Type, cloud string) any {
	for to.Kind() == reflect.Pointer {
		to = to.Elem()
	}
	if to.Kind() == reflect.Interface {
		return value
	}
	switch value := value.(type) {
	case nil:
		return nil
	case map[string]any:
		return conformEntries(value, to, cloud)
	case []any:
		if to.Kind() != reflect.Slice {
			return nil
		}
		items := make([]any, len(value))
		for i, item := range value {
			items[i] = conform(item, to.Elem(), cloud)
		}
		return items
	}
	text := fmt.Sprint(value)
	if number, err := strconv.Atoi(text); err == nil && to.Kind() == reflect.Int {
		return number
	} else if truth, ok := parseBool(text); ok && to.Kind() == reflect.Bool {
		return truth
	} else if to.Kind() == reflect.String {
		return text
	}
	return nil
}

func conformEntries(written map[string]any, to reflect.Type, cloud string) any {
	entries := map[string]any{}
	switch to.Kind() {
	case reflect.Map:
		for key, value := range written {
			// What has no place here stays among the kept values.
			if shaped := conform(value, to.Elem(), cloud); shaped != nil || value == nil {
				entries[key] = shaped
			}
		}
	case reflect.Struct:
		for f := range to.Fields() {
			if value, ok := written[jsonName(f)]; ok && readOn(cloud, f) {
				entries[jsonName(f)] = conform(value, f.Type, cloud)
			}
		}
	default:
		return nil
	}
	return entries
}

// These lack the methods below.
type (
	typedConfig     Config
	typedCluster    Cluster
	typedGroup      InstanceGroup
	typedCredential SSHCredential
)

// UnmarshalJSON reads the groups for the cluster's cloud, which they do not name.
func (c *Config) UnmarshalJSON(data []byte) error {
	whole := struct {
		*typedConfig
		Groups []json.RawMessage `json:"groups"`
	}{typedConfig: (*typedConfig)(c)}
	if err := json.Unmarshal(data, &whole); err != nil || whole.Groups == nil {
		return err
	}
	c.Groups = make([]InstanceGroup, len(whole.Groups))
	for i, text := range whole.Groups {
		group := &c.Groups[i]
		if err := unmarshalKeeping(text, c.Cluster.Spec.CloudProvider, (*typedGroup)(group), &group.Kept); err != nil {
			return err
		}
	}
	return nil
}

// MarshalJSON writes the whole document, with its keys sorted as kOps sorts them.
func (c Cluster) MarshalJSON() ([]byte, error) { return marshalKeeping(typedCluster(c), c.Kept) }

// UnmarshalJSON puts what has no field into Kept.
func (c *Cluster) UnmarshalJSON(data []byte) error {
	return unmarshalKeeping(data, "", (*typedCluster)(c), &c.Kept)
}

// MarshalJSON is as for Cluster.
func (g InstanceGroup) MarshalJSON() ([]byte, error) { return marshalKeeping(typedGroup(g), g.Kept) }

// UnmarshalJSON is as for Cluster.
func (g *InstanceGroup) UnmarshalJSON(data []byte) error {
	return unmarshalKeeping(data, "", (*typedGroup)(g), &g.Kept)
}

// MarshalJSON is as for Cluster.
func (s SSHCredential) MarshalJSON() ([]byte, error) {
	return marshalKeeping(typedCredential(s), s.Kept)
}

// UnmarshalJSON is as for Cluster.
func (s *SSHCredential) UnmarshalJSON(data []byte) error {
	return unmarshalKeeping(data, "", (*typedCredential)(s), &s.Kept)
}
