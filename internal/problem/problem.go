// Package problem describes what is wrong with a host or a cluster, in the one
// form that preflight, apply and validate share.
//
// It imports no other package of Slipway.
package problem

import (
	"cmp"
	"slices"
	"strings"
)

// Problem names the place, the cause and the next step.
type Problem struct {
	// Host is empty for a problem of the whole cluster.
	Host      string `json:"host,omitempty"`
	Component string `json:"component"`
	Cause     string `json:"cause"`
	// Log holds lines of the component's own log.
	Log  []string `json:"log,omitempty"`
	Next string   `json:"next,omitempty"`
	// Warning says that work can go on.
	Warning bool `json:"warning,omitempty"`
	// Final says that no wait can mend it.
	Final bool `json:"-"`
	// Young says that its subject has hardly had the time to start.
	Young bool `json:"-"`
}

// Summary returns the place and the cause on one line.
func (p Problem) Summary() string {
	summary := p.Component + ": " + p.Cause
	if p.Host != "" {
		summary = "host " + p.Host + ": " + summary
	}
	return summary
}

// List is a report of problems. As an error, it is never empty.
type List []Problem

func (l List) Error() string {
	var text strings.Builder
	for _, p := range l {
		text.WriteString("\n  " + strings.ReplaceAll(p.Summary(), "\n", "\n    "))
		for _, line := range p.Log {
			text.WriteString("\n    log: " + line)
		}
		if p.Next != "" {
			text.WriteString("\n    next: " + p.Next)
		}
	}
	return text.String()
}

// Err returns the list as an error, or nil if it is empty.
func (l List) Err() error {
	if len(l) == 0 {
		return nil
	}
	return l
}

// Split separates the problems that stop work from the warnings, each in the order of their hosts.
func (l List) Split() (faults, warnings List) {
	sorted := slices.Clone(l)
	slices.SortStableFunc(sorted, func(a, b Problem) int { return cmp.Compare(a.Host, b.Host) })
	for _, p := range sorted {
		if p.Warning {
			warnings = append(warnings, p)
		} else {
			faults = append(faults, p)
		}
	}
	return faults, warnings
}
