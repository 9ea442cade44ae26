//go:build linux

package main

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func TestPrintResults(t *testing.T) {
	const s = time.Second
	row := func(name string, slipway, kubeadm []time.Duration) result {
		return result{name: name, target: 0.5, times: slipway, rival: theirs, rivalTimes: kubeadm}
	}
	var got strings.Builder
	printResults(&got, []result{
		row("equal", []time.Duration{90 * s, 4 * s, 5 * s}, []time.Duration{12 * s, 8 * s}),
		row("slow", []time.Duration{6 * s}, []time.Duration{10 * s}),
		row("alone", []time.Duration{s}, nil),
		{name: "free", times: []time.Duration{2 * s}, rival: theirs, rivalTimes: []time.Duration{s}},
	})
	const want = `CASE   SLIPWAY           BESIDE   ITS TIME            RATIO  TARGET  RESULT
equal  5.0 s (4.0-90.0)  kubeadm  10.0 s (8.0-12.0)   0.50   0.50    met
slow   6.0 s (6.0-6.0)   kubeadm  10.0 s (10.0-10.0)  0.60   0.50    MISSED
alone  1.0 s (1.0-1.0)   kubeadm  -                   -      0.50    -
free   2.0 s (2.0-2.0)   kubeadm  1.0 s (1.0-1.0)     2.00   -       -
`
	if diff := cmp.Diff(want, got.String()); diff != "" {
		t.Error(diff)
	}
}

func TestChoose(t *testing.T) {
	if chosen, err := choose([]string{"upgrade-3+2"}); err != nil || len(chosen) != 1 || chosen[0].name != "upgrade-3+2" {
		t.Errorf("got %v, %v", chosen, err)
	}
	if _, err := choose([]string{"install-1+2", "-v"}); err == nil || !strings.Contains(err.Error(), "put flags first") {
		t.Errorf("a flag after a case: got %v", err)
	}
}
