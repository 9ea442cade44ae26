//go:build e2e && linux

package aws

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
)

// thing is one resource. Its kind is the type that Terraform has for it, without aws_.
type thing struct {
	Kind, ID, Name string
	Tags           map[string]string
}

func (th thing) String() string { return strings.TrimSpace(th.Kind + " " + th.ID + " " + th.Name) }

// snapshot is all that an account holds in all regions, in order. It leaves out S3, what AWS gives
// every account or VPC, terminated instances and deleted NAT gateways.
type snapshot []thing

// snapshot reads moto's own tables, so that no filter or page can hide anything.
func (a *account) snapshot(t *testing.T) (s snapshot) {
	t.Helper()
	askLab(t, http.MethodGet, "/accounts/"+a.ID, &s)
	return s
}

// of returns the things of one kind, such as "subnet" or "autoscaling_group".
func (s snapshot) of(kind string) snapshot {
	return slices.DeleteFunc(slices.Clone(s), func(th thing) bool { return th.Kind != kind })
}

// without returns the things that the other lacks.
func (s snapshot) without(other snapshot) snapshot {
	return slices.DeleteFunc(slices.Clone(s), func(th thing) bool {
		return slices.ContainsFunc(other, func(o thing) bool { return o.Kind == th.Kind && o.ID == th.ID })
	})
}

// counts says how many there are of each kind, as one comparable line.
func (s snapshot) counts() string {
	found := map[string]int{}
	for _, th := range s {
		found[th.Kind]++
	}
	var words []string
	for _, kind := range slices.Sorted(maps.Keys(found)) {
		words = append(words, fmt.Sprint(kind, "=", found[kind]))
	}
	return strings.Join(words, " ")
}

// String has a line for each thing, with its tags.
func (s snapshot) String() string {
	var text strings.Builder
	for _, th := range s {
		fmt.Fprintln(&text, th, th.Tags)
	}
	return text.String()
}
