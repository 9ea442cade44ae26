package lifecycle

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/slipway/slipway/internal/remote"
	"github.com/slipway/slipway/internal/spec"
	"github.com/slipway/slipway/internal/state"
)

func specOfHosts(hosts ...spec.Host) spec.Config {
	group := spec.InstanceGroup{}
	group.Spec.Hosts, group.Spec.MinSize, group.Spec.MaxSize = hosts, new(len(hosts)), new(len(hosts))
	return spec.Config{Groups: []spec.InstanceGroup{group}}
}

func TestOnlyARunsOwnChangeMayBeAheadOfTheStore(t *testing.T) {
	cp1, w1, otherW1 := spec.Host{Name: "cp1"}, spec.Host{Name: "w1", Address: "192.0.2.5"}, spec.Host{Name: "w1", Address: "192.0.2.9"}
	both, alone, replaced := specOfHosts(cp1, w1), specOfHosts(cp1), specOfHosts(cp1, otherW1)
	for name, c := range map[string]struct {
		stored, onHosts spec.Config
		remove          []string
		stops           bool
	}{
		"the run's own removal":               {both, alone, []string{"w1"}, false},
		"an edit that the run has begun":      {alone, alone, nil, false},
		"a colleague's removal":               {both, alone, nil, true},
		"another machine of the leaving name": {both, replaced, []string{"w1"}, true},
	} {
		entry := &state.Entry{Config: c.onHosts, Status: state.Status{Begun: &c.onHosts}}
		a := &application{run: &run{entry: entry}, remove: c.remove, config: withoutHosts(c.stored, c.remove)}
		for _, member := range c.onHosts.Groups[0].Spec.Hosts {
			a.hosts = append(a.hosts, &host{Host: member})
		}
		if got := a.hostsHaveOtherSpec(&state.Entry{Config: c.stored, Status: state.Status{Begun: &both}}); got != c.stops {
			t.Errorf("%s: stops the run: %v", name, got)
		}
	}
}

func TestAKeyStaysPinnedWhileAMemberIsReachedByIt(t *testing.T) {
	r := &run{
		entry:    &state.Entry{Status: state.Status{Members: []state.Member{{Host: spec.Host{Address: "new-alias"}, Reached: "192.0.2.5"}}}},
		hostKeys: remote.NewHostKeys(map[string]string{"192.0.2.5:22": "kept", "192.0.2.6:22": "dropped"}, nil),
	}
	r.unpin("old-alias", "192.0.2.5")
	r.unpin("gone", "192.0.2.6")
	if got := fmt.Sprint(slices.Collect(maps.Values(r.pins()))); got != "[kept]" {
		t.Errorf("got %s", got)
	}
}
