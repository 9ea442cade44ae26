package controller

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/slipway/slipway/internal/spec/source"
)

// ErrDiffers ends a request that only looks, at the first change that it would make.
var ErrDiffers = errors.New("the cloud differs from the Service")

// Request asks for one Service's load balancer. Its Service and Nodes must not be changed.
type Request struct {
	Service *v1.Service
	Nodes   []*v1.Node
	// View is set when the request only looks for drift.
	View *View
	// Warn puts a warning Event on the Service.
	Warn func(reason, format string, args ...any)
	// Annotate collects annotations for the Service.
	Annotate map[string]string
}

// MayWrite must be asked before each change in the cloud.
func (r *Request) MayWrite() error {
	if r.View != nil {
		return ErrDiffers
	}
	return nil
}

// SourceRanges returns whom the Service admits, sorted, or nil for everyone.
func (r *Request) SourceRanges() (ranges []string, err error) {
	written := r.Service.Spec.LoadBalancerSourceRanges
	if len(written) == 0 {
		written = SplitList(r.Service.Annotations[v1.AnnotationLoadBalancerSourceRangesKey])
	}
	for _, text := range written {
		prefix, err := netip.ParsePrefix(strings.TrimSpace(text))
		if err != nil {
			return nil, fmt.Errorf("the source range %q is not a range such as 192.0.2.0/24", text)
		}
		ranges = append(ranges, prefix.Masked().String())
	}
	slices.Sort(ranges)
	return slices.Compact(ranges), nil
}

// SplitList reads a list with commas.
func SplitList(text string) (items []string) {
	for item := range strings.SplitSeq(text, ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}

// View holds the lists that one look for drift has read, for all Services. One goroutine uses it.
type View struct{ lists map[string]listed }

type listed struct {
	items any
	err   error
}

// Listed returns a list of the view's, and reads it if it is the first to ask.
func Listed[T any](v *View, name string, list func() ([]T, error)) ([]T, error) {
	if _, read := v.lists[name]; !read {
		items, err := list()
		if v.lists == nil {
			v.lists = map[string]listed{}
		}
		v.lists[name] = listed{items, err}
	}
	return v.lists[name].items.([]T), v.lists[name].err
}

// Annotations reads those of a Service that have one prefix. A malformed one draws a warning, and counts as absent.
type Annotations struct {
	request *Request
	prefix  string
	known   []string
}

// Annotations returns a reader.
func (r *Request) Annotations(prefix string) *Annotations {
	return &Annotations{request: r, prefix: prefix}
}

// Lookup tells an empty annotation from an absent one.
func (a *Annotations) Lookup(name string) (string, bool) {
	a.known = append(a.known, name)
	text, set := a.request.Service.Annotations[a.prefix+name]
	return strings.TrimSpace(text), set
}

// Text returns the annotation, or else the default.
func (a *Annotations) Text(name, otherwise string) string {
	text, _ := a.Lookup(name)
	return cmp.Or(text, otherwise)
}

func parsed[T any](a *Annotations, name, form string, otherwise T, parse func(string) (T, error)) T {
	text := a.Text(name, "")
	if text == "" {
		return otherwise
	}
	value, err := parse(text)
	if err != nil {
		a.request.Warn("InvalidAnnotation", "The annotation %s%s is %q, which is not %s; %v is used instead", a.prefix, name, text, form, otherwise)
		return otherwise
	}
	return value
}

// Bool is Text for true or false.
func (a *Annotations) Bool(name string, otherwise bool) bool {
	return parsed(a, name, "true or false", otherwise, strconv.ParseBool)
}

// Int is Text for a whole number.
func (a *Annotations) Int(name string, otherwise int) int {
	return parsed(a, name, "a whole number", otherwise, strconv.Atoi)
}

// Duration is Text for a time. A bare number is seconds.
func (a *Annotations) Duration(name string, otherwise time.Duration) time.Duration {
	return parsed(a, name, "a time such as 15s", otherwise, ParseDuration)
}

// ParseDuration takes a bare number for seconds.
func ParseDuration(text string) (time.Duration, error) {
	if seconds, err := strconv.Atoi(text); err == nil {
		return time.Duration(seconds) * time.Second, nil
	}
	return time.ParseDuration(text)
}

// Choice is Text for one of some words, in any case.
func (a *Annotations) Choice(name, otherwise string, choices ...string) string {
	return parsed(a, name, "one of "+strings.Join(choices, ", "), otherwise, func(text string) (string, error) {
		if i := slices.IndexFunc(choices, func(choice string) bool { return strings.EqualFold(choice, text) }); i >= 0 {
			return choices[i], nil
		}
		return "", errors.ErrUnsupported
	})
}

// WarnOfOthers names each annotation that nobody has asked for.
func (a *Annotations) WarnOfOthers() {
	for _, key := range slices.Sorted(maps.Keys(a.request.Service.Annotations)) {
		if name, ours := strings.CutPrefix(key, a.prefix); ours && !slices.Contains(a.known, name) {
			a.request.Warn("UnsupportedAnnotation", "The annotation %s is not supported, and has no effect%s", key, Suggest(name, a.known))
		}
	}
}

// Suggest returns the end of a sentence about a word that is none of the known ones. It may be empty.
func Suggest(word string, known []string) string {
	if nearest, likely := source.Nearest(word, known); likely {
		return "; did you mean " + nearest + "?"
	}
	return ""
}
