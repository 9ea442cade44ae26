package addons

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/slipway/slipway/internal/nodeapi"
)

type object = map[string]any

// resource starts an object of Slipway's.
func resource(apiVersion, kind, namespace, name string, body object) object {
	metadata := object{"name": name, "labels": object{nodeapi.ManagedByLabel: "slipway"}}
	if namespace != "" {
		metadata["namespace"] = namespace
	}
	body["apiVersion"], body["kind"], body["metadata"] = apiVersion, kind, metadata
	return body
}

func label(item object, key, value string)    { mark(item, "labels", key, value) }
func annotate(item object, key, value string) { mark(item, "annotations", key, value) }

func mark(item object, field, key, value string) {
	metadata := child(item, "metadata")
	if child(metadata, field) == nil {
		metadata[field] = object{}
	}
	child(metadata, field)[key] = value
}

// optional marks the objects and the pods of an add-on without which nodes and their pods still work.
func optional(name string, objects []object) []object {
	for _, item := range objects {
		label(item, nodeapi.OptionalLabel, name)
		if pod := child(item, "spec", "template"); pod != nil {
			label(pod, nodeapi.OptionalLabel, name)
		}
	}
	return objects
}

func find(objects []object, kind, name string) object {
	for _, item := range objects {
		if item["kind"] == kind && child(item, "metadata")["name"] == name {
			return item
		}
	}
	return nil
}

func child(parent object, keys ...string) object {
	for _, key := range keys {
		parent, _ = parent[key].(object)
	}
	return parent
}

func children(parent object, key string) (objects []object) {
	if objects, ok := parent[key].([]object); ok {
		return objects
	}
	items, _ := parent[key].([]any)
	for _, item := range items {
		if item, ok := item.(object); ok {
			objects = append(objects, item)
		}
	}
	return objects
}

// containersOf returns those of a workload's pods.
func containersOf(workload object) []object {
	pod := child(workload, "spec", "template", "spec")
	return slices.Concat(children(pod, "initContainers"), children(pod, "containers"))
}

// text is for a file in a ConfigMap. JSON is YAML too.
func text(value any) string {
	content, err := json.Marshal(value)
	if err != nil {
		panic(fmt.Sprintf("an add-on holds a value that JSON cannot express: %v", err))
	}
	return string(content)
}

func digest(content string) string {
	sum := sha256.Sum256([]byte(content))
	return hex.EncodeToString(sum[:8])
}
