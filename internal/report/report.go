// Package report sums up what Slipway makes of a user's files, for people and for programs.
//
// Within Slipway it may import spec and spec/source only.
package report

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/slipway/slipway/internal/spec"
	"github.com/slipway/slipway/internal/spec/source"
)

// Report is the result of `slipway check`. Its JSON form is a fixed interface.
type Report struct {
	Cluster  string         `json:"cluster"`
	Cloud    string         `json:"cloud"`
	Groups   []Group        `json:"groups"`
	Hosts    []Host         `json:"hosts"`
	Settings []spec.Setting `json:"settings"`

	loaded    spec.Loaded
	attention []spec.Setting
}

// Group is an instance group.
type Group struct {
	Name string         `json:"name"`
	Role spec.GroupRole `json:"role"`
	Min  int            `json:"min"`
	Max  int            `json:"max"`
}

// Host is an SSH host. User is empty if it is left to ~/.ssh/config.
type Host struct {
	Name    string      `json:"name"`
	Address string      `json:"address"`
	Port    int         `json:"port"`
	User    string      `json:"user"`
	Roles   []spec.Role `json:"roles"`
}

// New returns the report on some files. attention is what the text form shows beside refusals and waivers.
func New(loaded spec.Loaded, attention []spec.Setting) Report {
	config := loaded.Config
	config.SetDefaults()
	r := Report{
		Cluster: config.Name(), Cloud: config.Cluster.Spec.CloudProvider, loaded: loaded, attention: attention,
		Groups: []Group{}, Hosts: []Host{}, Settings: append([]spec.Setting{}, loaded.Settings...),
	}
	for _, g := range config.Groups {
		r.Groups = append(r.Groups, Group{g.Metadata.Name, g.Spec.Role, *g.Spec.MinSize, *g.Spec.MaxSize})
	}
	for _, h := range config.Hosts() {
		r.Hosts = append(r.Hosts, Host{h.Name, h.Address, cmp.Or(h.SSH.Port, 22), h.SSH.User, h.Roles})
	}
	return r
}

func isWaived(s spec.Setting) bool { return strings.HasPrefix(s.Reason, "waived: ") }

// Ignored returns the settings of a manifest that have no effect, but for bookkeeping and waivers.
func Ignored(settings []spec.Setting) []spec.Setting {
	return keep(settings, func(s spec.Setting) bool {
		return s.Status == spec.Ignored && strings.HasPrefix(s.Path, "spec.") && !isWaived(s)
	})
}

func keep(settings []spec.Setting, wanted func(spec.Setting) bool) (kept []spec.Setting) {
	for _, s := range settings {
		if wanted(s) {
			kept = append(kept, s)
		}
	}
	return kept
}

func (r Report) with(status spec.Status) []spec.Setting {
	return keep(r.Settings, func(s spec.Setting) bool { return s.Status == status })
}

// Attention returns one line for each reason among the settings that need attention but stop nothing.
func (r Report) Attention() (lines []string) {
	for _, alike := range byReason(slices.Concat(r.attention, keep(r.Settings, isWaived))) {
		line := place(alike[0])
		// Each instance group has the same paths.
		named := []string{alike[0].Path}
		for _, other := range alike[1:] {
			if len(named) < 3 && !slices.Contains(named, other.Path) {
				named = append(named, other.Path)
				line += ", " + other.Path
			}
		}
		if len(alike) > len(named) {
			line += fmt.Sprintf(" and %d more", len(alike)-len(named))
		}
		lines = append(lines, line+": "+alike[0].Reason)
	}
	return lines
}

func place(s spec.Setting) string {
	return fmt.Sprintf("%s: %s", source.Position{File: s.File, Line: s.Line}, s.Path)
}

// byReason keeps the order in which the reasons first appear.
func byReason(settings []spec.Setting) (groups [][]spec.Setting) {
	index := map[string]int{}
	for _, s := range settings {
		if _, ok := index[s.Reason]; !ok {
			index[s.Reason], groups = len(groups), append(groups, nil)
		}
		groups[index[s.Reason]] = append(groups[index[s.Reason]], s)
	}
	return groups
}

// Print writes a count for each status, then what needs attention, or with all every setting.
func (r Report) Print(w io.Writer, all bool) {
	machines := 0
	for _, g := range r.Groups {
		machines += g.Min
	}
	fmt.Fprintf(w, "Cluster %s (%s): %s in %s\n", r.Cluster, cmp.Or(r.Cloud, "no cloud"), count(machines, "machine"), count(len(r.Groups), "group"))
	var counts []string
	for _, status := range []spec.Status{spec.Applied, spec.Translated, spec.Ignored, spec.Refused} {
		counts = append(counts, fmt.Sprintf("%d %s", len(r.with(status)), status))
	}
	fmt.Fprintf(w, "Settings: %s\n", strings.Join(counts, ", "))

	var settings, refusals []string
	if all {
		for _, s := range r.Settings {
			settings = append(settings, strings.TrimSuffix(fmt.Sprintf("%-10s  %s: %s", s.Status, place(s), s.Reason), ": "))
		}
	}
	for _, s := range r.with(spec.Refused) {
		refusals = append(refusals, refusal(s))
	}
	section(w, "All settings", settings)
	section(w, "Notes", r.Attention())
	if r.loaded.Validate() == nil {
		section(w, "Warnings", r.loaded.Config.Warnings())
	}
	section(w, "Refused", refusals)
}

func refusal(s spec.Setting) string {
	if s.Final {
		return place(s) + ": " + s.Reason + " (cannot be waived)"
	}
	return place(s) + ": " + s.Reason
}

func section(w io.Writer, heading string, lines []string) {
	if len(lines) > 0 {
		fmt.Fprintf(w, "\n%s:\n  %s\n", heading, strings.Join(lines, "\n  "))
	}
}

// Err returns what stops an apply, for a reader who has seen the refusals that Print lists.
func (r Report) Err() error {
	refused := r.with(spec.Refused)
	all, ok := r.loaded.Check().(interface{ Unwrap() []error })
	if len(refused) == 0 || !ok {
		return r.loaded.Check()
	}
	summary := count(len(refused), "setting") + " refused, starting with " + refusal(refused[0])
	if i := slices.IndexFunc(refused, func(s spec.Setting) bool { return !s.Final }); i >= 0 {
		summary += fmt.Sprintf("\nchange or remove a setting, or go without it by listing its path under %s, as in [%q]", r.loaded.WaiveIn, refused[i].Path)
	}
	return errors.Join(append([]error{errors.New(summary)}, all.Unwrap()[1:]...)...)
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
