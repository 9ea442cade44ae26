package nodeconfig

import (
	"fmt"
	"iter"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/slipway/slipway/internal/spec"
)

// Tagged yields the fields of a component's settings that are set, by the name in a tag.
func Tagged(settings any, tag string) iter.Seq2[string, any] {
	return func(yield func(string, any) bool) {
		for field, value := range reflect.ValueOf(settings).Fields() {
			name := field.Tag.Get(tag)
			empty := value.IsZero() || (value.Kind() == reflect.Slice || value.Kind() == reflect.Map) && value.Len() == 0
			if name != "" && !empty && !yield(name, plain(reflect.Indirect(value).Interface())) {
				return
			}
		}
	}
}

// plain undoes the spellings that the spec allows and components do not.
func plain(value any) any {
	switch value := value.(type) {
	case spec.Duration:
		return value.Or(0).String()
	case spec.FeatureGates:
		return value.Switches()
	}
	return value
}

// with adds the flags that a component's settings ask for, and its extra ones.
func (f flags) with(settings any, extra map[string]string) flags {
	for name, value := range Tagged(settings, "flag") {
		switch value := value.(type) {
		case []string:
			f[name] = strings.Join(value, ",")
		case map[string]string:
			f[name] = strings.Join(pairs(value), ",")
		case map[string]bool:
			f[name] = strings.Join(pairs(value), ",")
		default:
			f[name] = value
		}
	}
	for name, value := range extra {
		f[strings.ReplaceAll(name, "_", "-")] = value
	}
	return f
}

func pairs[V any](entries map[string]V) (lines []string) {
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		lines = append(lines, fmt.Sprintf("%s=%v", key, entries[key]))
	}
	return lines
}

// configure sets the keys that a component's settings ask for, and its extra ones.
func configure(config object, settings any, extra spec.Values) {
	for path, value := range Tagged(settings, "config") {
		keys := strings.Split(path, ".")
		for _, key := range slices.Backward(keys) {
			value = object{key: value}
		}
		merge(config, value.(object))
	}
	merge(config, extra)
}

// merge copies objects key by key, so that it changes nothing that from holds.
func merge(into, from object) {
	for key, value := range from {
		entries := reflect.ValueOf(value)
		if entries.Kind() != reflect.Map {
			into[key] = value
			continue
		}
		inner, ok := into[key].(object)
		if !ok {
			inner = object{}
			into[key] = inner
		}
		for name, entry := range entries.Seq2() {
			merge(inner, object{name.String(): entry.Interface()})
		}
	}
}
