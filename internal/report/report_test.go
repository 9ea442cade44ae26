package report

import (
	"slices"
	"testing"

	"github.com/slipway/slipway/internal/spec"
)

func TestANoteNamesEachPathOnce(t *testing.T) {
	var settings []spec.Setting
	for i, path := range []string{"spec.maxSize", "spec.maxSize", "spec.image", "spec.maxSize"} {
		settings = append(settings, spec.Setting{Path: path, File: "a.yaml", Line: i + 1, Status: spec.Ignored, Reason: "why"})
	}
	got := Report{attention: settings}.Attention()
	if want := []string{"a.yaml:1: spec.maxSize, spec.image and 2 more: why"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
