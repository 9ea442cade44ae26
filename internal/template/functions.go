package template

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"reflect"
	"strings"
	"text/template"

	"github.com/Masterminds/sprig/v3"
)

// functions returns Sprig's with kOps's indent. Those that take a count check it
// first, since one call could ask for more memory than there is.
func functions() template.FuncMap {
	f := sprig.TxtFuncMap()
	f["getHostByName"] = func(string) (string, error) {
		return "", errors.New("templates are rendered without the network; pass the address with --set")
	}
	f["indent"] = withSize(indent, indentedSize)
	f["nindent"] = withSize(f["nindent"].(func(int, string) string), indentedSize)
	f["repeat"] = withSize(f["repeat"].(func(int, string) string), func(count int, text string) float64 { return float64(count) * float64(len(text)) })
	f["replace"] = func(old, replacement, text string) (string, error) {
		if len(text)+strings.Count(text, old)*(len(replacement)-len(old)) > MaxOutput {
			return "", errTooLarge
		}
		return strings.ReplaceAll(text, old, replacement), nil
	}

	// Buffers and stacks grow by doubling, too suddenly for withinMemory to notice in time,
	// so whatever walks a value or makes a text of it measures the value first.
	maps.Copy(f, template.FuncMap{
		"print": fmt.Sprint, "printf": fmt.Sprintf, "println": fmt.Sprintln,
		"html": template.HTMLEscaper, "js": template.JSEscaper, "urlquery": template.URLQueryEscaper,
	})
	for name := range strings.FieldsSeq(`print printf println html js urlquery cat quote squote toString toStrings join sortAlpha
		deepCopy mustDeepCopy toJson toPrettyJson toRawJson mustToJson mustToPrettyJson mustToRawJson`) {
		f[name] = withValueSize(f[name])
	}
	f[printable] = func(value reflect.Value) (reflect.Value, error) {
		if value.IsValid() && roomAfter(value.Interface(), MaxOutput+perValue, 0) < 0 {
			return value, errTooLarge
		}
		return value, nil
	}
	concat := f["concat"].(func(...any) any)
	f["concat"] = func(lists ...any) (any, error) {
		total := 0
		for _, list := range lists {
			items, _ := list.([]any)
			total += len(items)
		}
		return withRange(0, total, 1, func() any { return concat(lists...) })
	}

	until, untilStep, seq := f["until"].(func(int) []int), f["untilStep"].(func(int, int, int) []int), f["seq"].(func(...int) string)
	f["until"] = func(count int) ([]int, error) {
		return withRange(0, count, 1, func() []int { return until(count) })
	}
	f["untilStep"] = func(start, stop, step int) ([]int, error) {
		return withRange(start, stop, step, func() []int { return untilStep(start, stop, step) })
	}
	f["seq"] = func(numbers ...int) (string, error) {
		start, stop, step := 1, 1, 1
		if len(numbers) > 0 {
			stop = numbers[len(numbers)-1]
		}
		if len(numbers) > 1 {
			start = numbers[0]
		}
		if len(numbers) > 2 {
			step = numbers[1]
		}
		return withRange(start, stop, step, func() string { return seq(numbers...) })
	}

	for _, name := range []string{"randAlpha", "randAlphaNum", "randAscii", "randNumeric"} {
		random := f[name].(func(int) string)
		f[name] = withRandomCount(func(count int) (string, error) { return random(count), nil })
	}
	f["randBytes"] = withRandomCount(f["randBytes"].(func(int) (string, error)))
	return f
}

// indent leaves the first line and empty lines as they are.
func indent(width int, text string) string {
	padding := strings.Repeat(" ", max(width, -width))
	var indented strings.Builder
	for line := range strings.Lines(text) {
		if indented.Len() > 0 && line != "\n" {
			indented.WriteString(padding)
		}
		indented.WriteString(line)
	}
	return indented.String()
}

func indentedSize(width int, text string) float64 {
	return float64(len(text)) + math.Abs(float64(width))*float64(1+strings.Count(text, "\n"))
}

func withSize(f func(int, string) string, size func(int, string) float64) func(int, string) (string, error) {
	return func(count int, text string) (string, error) {
		if size(count, text) > MaxOutput {
			return "", errTooLarge
		}
		return f(count, text), nil
	}
}

// withValueSize keeps f's signature, which may have no error; text/template makes one of the panic.
func withValueSize(f any) any {
	function := reflect.ValueOf(f)
	return reflect.MakeFunc(function.Type(), func(arguments []reflect.Value) []reflect.Value {
		room := maxValue
		for _, argument := range arguments {
			if room = roomAfter(argument.Interface(), room, 0); room < 0 {
				panic(errValueTooLarge)
			}
		}
		if function.Type().IsVariadic() {
			return function.CallSlice(arguments)
		}
		return function.Call(arguments)
	}).Interface()
}

const perValue = 8

// roomAfter takes about the size of a value's text from room, and stops once none is left.
func roomAfter(value any, room, depth int) int {
	const deepest = 1000
	if depth > deepest {
		return -1 // a map that holds itself
	}
	switch value := value.(type) {
	case string:
		room -= len(value)
	case []any:
		for i := 0; i < len(value) && room >= 0; i++ {
			room = roomAfter(value[i], room, depth+1)
		}
	case map[string]any:
		for key, item := range value {
			if room = roomAfter(item, room-len(key), depth+1); room < 0 {
				break
			}
		}
	}
	return room - perValue
}

func withRange[T any](start, stop, step int, f func() T) (numbers T, err error) {
	if step != 0 && math.Abs((float64(stop)-float64(start))/float64(step)) > MaxSteps {
		return numbers, errTooLong
	}
	return f(), nil
}

func withRandomCount(f func(int) (string, error)) func(int) (string, error) {
	const most = 1 << 20
	return func(count int) (string, error) {
		if count > most {
			return "", fmt.Errorf("the limit for one random value is %d characters", most)
		}
		return f(count)
	}
}
