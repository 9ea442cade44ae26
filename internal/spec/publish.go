package spec

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"
)

// Kinds are the kinds of document that Slipway reads.
var Kinds = []string{kindCluster, kindInstanceGroup, kindSSHCredential}

// CloudNames are those of the clouds that have tables. In lower case, each is a cloudProvider.
var CloudNames = []string{"AWS", "OpenStack", "Hetzner"}

// Row says what becomes of some settings of users' files.
type Row struct {
	Names  []string
	Status Status
	Reason string
	// Same lists the values that ask for what Slipway does anyway, and count as translated.
	Same []string
}

// Table returns the rows for a kind of document on SSH hosts and local machines: one for each verdict below each key of its spec.
func Table(kind string) []Row { return tabulate(schemas()[kind].fields) }

// CloudTable returns the rows that differ on a cloud from those of Table.
func CloudTable(cloud, kind string) []Row {
	fields := maps.Clone(schemasOf(cloud)[kind].fields)
	maps.DeleteFunc(fields, func(path string, f field) bool { return schemas()[kind].fields[path].verdict() == f.verdict() })
	return tabulate(fields)
}

func (f field) verdict() string {
	verdict := strings.TrimSuffix(string(f.status)+": "+f.reason, ": ")
	if len(f.same) > 0 {
		return "unless " + strings.Join(f.same, " or ") + ", " + verdict
	}
	return verdict
}

func tabulate(fields map[string]field) []Row {
	var rows []Row
	index := map[string]int{}
	for _, path := range slices.Sorted(maps.Keys(fields)) {
		f, parent := fields[path], ""
		if parts := strings.SplitN(path, ".", 3); len(parts) == 3 {
			parent = parts[1]
		}
		key := parent + "\n" + f.verdict()
		if _, ok := index[key]; !ok {
			index[key] = len(rows)
			rows = append(rows, Row{Status: f.status, Reason: f.reason, Same: f.same})
		}
		rows[index[key]].Names = append(rows[index[key]].Names, path)
	}
	return rows
}

// JSONSchema describes a manifest's documents to editors.
func JSONSchema() ([]byte, error) {
	var cases []Values
	for _, kind := range Kinds {
		cases = append(cases, Values{
			"if":   Values{"properties": Values{"kind": Values{"const": kind}}},
			"then": describe(kind, "", false),
		})
	}
	text, err := json.MarshalIndent(Values{
		"$schema":  "http://json-schema.org/draft-07/schema#",
		"title":    "Slipway manifest",
		"type":     "object",
		"required": []string{"apiVersion", "kind", "metadata"},
		"properties": Values{
			"apiVersion": Values{"enum": []string{APIVersion, oldAPIVersion}},
			"kind":       Values{"enum": Kinds},
		},
		"allOf": cases,
	}, "", " ")
	return append(text, '\n'), err
}

// describe joins the tables of all clouds. Below a row of the one for hosts, any key is allowed.
func describe(kind, path string, open bool) Values {
	hosts := schemas()[kind]
	verdicts, keys := []string{hosts.fields[path].verdict()}, slices.Clone(hosts.keys[path])
	for _, cloud := range CloudNames {
		table := schemasOf(strings.ToLower(cloud))[kind]
		if verdict := table.fields[path].verdict(); verdict != "" && verdict != verdicts[0] {
			verdicts = append(verdicts, "on "+cloud+", "+verdict)
		}
		keys = append(keys, table.keys[path]...)
	}
	description, described := strings.TrimPrefix(strings.Join(verdicts, ". "), ". "), Values{}
	if typed, ok := typedField(kind, path); ok && len(keys) == 0 {
		described = describeType(typed.Type, typed.Tag.Get("oneOf"))
	} else if len(keys) > 0 {
		open = open || hosts.fields[path].status != ""
		properties := Values{}
		for _, key := range slices.Compact(slices.Sorted(slices.Values(keys))) {
			properties[key] = describe(kind, joinPath(path, key), open)
		}
		if described = (Values{"type": "object", "properties": properties, "additionalProperties": open}); IsList(kind, path) {
			described = Values{"type": "array", "items": described}
		}
	}
	if description != "" {
		described["description"] = description
	}
	return described
}

func describeType(of reflect.Type, oneOf string) Values {
	switch of.Kind() {
	case reflect.Pointer:
		return describeType(of.Elem(), oneOf)
	case reflect.Slice:
		return Values{"type": "array", "items": describeType(of.Elem(), oneOf)}
	case reflect.Map:
		entries := describeType(of.Elem(), "")
		if of.Elem().Kind() == reflect.String {
			entries = Values{"type": []string{"string", "number", "boolean", "null"}}
		}
		return Values{"type": "object", "additionalProperties": entries}
	case reflect.Bool:
		return Values{"type": "boolean"}
	case reflect.Interface, reflect.Struct:
		return Values{}
	case reflect.String:
		if oneOf != "" {
			return Values{"enum": strings.Fields(oneOf)}
		}
		return Values{"type": []string{"string", "number"}} // A scalar is read as the text that it has.
	}
	return Values{"type": "integer"}
}
