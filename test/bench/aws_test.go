//go:build linux

package main

import (
	"strings"
	"testing"
	"time"
)

func TestEachLimitOnAWSCanBeMissed(t *testing.T) {
	create, update := cost{requests: 220, writes: 100}, cost{requests: 60, cpu: time.Second, mebibytes: 60}
	missed := func(create, update cost) int {
		var table strings.Builder
		printCosts(&table, create, update)
		return strings.Count(table.String(), "MISSED")
	}
	if n := missed(create, update); n != 0 {
		t.Errorf("%d targets are missed at the limits", n)
	}
	if n := missed(cost{requests: 221}, update); n != 1 {
		t.Errorf("%d targets are missed with a request too many", n)
	}
	for _, run := range []cost{{requests: 61}, {writes: 1}, {cpu: 1001 * time.Millisecond}, {mebibytes: 60.1}} {
		if n := missed(create, update.worst(run)); n != 1 {
			t.Errorf("%d targets are missed after a run with %+v", n, run)
		}
	}
}
