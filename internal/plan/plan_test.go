package plan_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/slipway/slipway/internal/plan"
)

// withModel runs a test on a clock of its own, so that no wait takes real time.
func withModel(t *testing.T, test func(*testing.T, *model)) {
	synctest.Test(t, func(t *testing.T) {
		m := newModel()
		defer m.late.Wait()
		test(t, m)
	})
}

func (m *model) build(t *testing.T, c cluster) {
	t.Helper()
	if err := converge(t.Context(), m.kinds(), c.resources()); err != nil {
		t.Fatal(err)
	}
}

func (m *model) preview(t *testing.T, c cluster) *plan.Plan {
	t.Helper()
	p, err := planFor(t.Context(), m.kinds(), c.resources())
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func wantChanges(t *testing.T, changes []plan.Change, want ...string) {
	t.Helper()
	var got []string
	for _, c := range changes {
		line := fmt.Sprint(c.Action, " ", c.Key)
		for _, d := range c.Fields {
			line += " " + d.Name
		}
		got = append(got, line)
	}
	if !slices.Equal(got, want) {
		t.Errorf("changes:\n got %q\nwant %q", got, want)
	}
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("the error %q lacks %q", err, part)
		}
	}
}

func TestPreviewShowsFieldsAndNoInputs(t *testing.T) {
	withModel(t, func(t *testing.T, m *model) {
		c := small
		c.Servers = 1
		p := m.preview(t, c)
		wantChanges(t, p.Changes, "create group nodes", "create network main cidr", "create port node-1 groups network zone",
			"create server node-1 image port", "create member node-1 address", "create rule 22 group port")
		if got := p.Changes[4].Fields[0].To; got != "(the address of the new port node-1)" {
			t.Errorf("an unknown value shows as %q", got)
		}
		if len(m.writes) > 0 {
			t.Errorf("a preview wrote %q", m.writes)
		}
	})
}

func TestFailedListIsNotEmpty(t *testing.T) {
	withModel(t, func(t *testing.T, m *model) {
		m.mishap = func(_ string, key plan.Key) mishap {
			if key.Kind == "port" {
				return unavailable
			}
			return none
		}
		err := converge(t.Context(), m.kinds(), small.resources())
		wantError(t, err, "cannot list each port", "503")
		if plan.IsTransient(err) || len(m.writes) > 0 {
			t.Errorf("transient: %v; writes: %q", plan.IsTransient(err), m.writes)
		}
	})
}

func TestNoSecondCreateWhileTheListFails(t *testing.T) {
	withModel(t, func(t *testing.T, m *model) {
		creates := 0
		m.mishap = func(call string, key plan.Key) mishap {
			switch {
			case key.Kind == "network" && call == "create":
				creates++
				return replyLost
			case key.Kind == "network" && creates > 0:
				return unavailable
			}
			return none
		}
		wantError(t, converge(t.Context(), m.kinds(), small.resources()), "network main: cannot create it")
		if creates != 1 {
			t.Errorf("%d requests to create the network", creates)
		}
	})
}

func TestRequestThatArrivesLateLeavesNoDuplicate(t *testing.T) {
	withModel(t, func(t *testing.T, m *model) {
		first := true
		m.mishap = func(call string, key plan.Key) mishap {
			if call == "create" && key.Kind == "network" && first {
				first = false
				return delayed
			}
			return none
		}
		m.build(t, small)
		if !slices.Contains(m.writes, "delete network main") || len(m.objects) != len(small.resources()) {
			t.Errorf("writes %q left %v", m.writes, m.sorted())
		}
	})
}

func TestDuplicateThatOthersUseIsKept(t *testing.T) {
	withModel(t, func(t *testing.T, m *model) {
		m.build(t, small)
		key := plan.Key{Kind: "network", Name: "main"}
		m.objects["older"] = plan.Object{Key: key, ID: "older", Fields: plan.Fields{"cidr": small.CIDR}}
		p := m.preview(t, small)
		wantChanges(t, p.Changes, "delete network main")
		if kept, _ := plan.Find(m.sorted(), key); p.Changes[0].ID != "older" || kept.ID == "older" {
			t.Errorf("%s is deleted, and %s found", p.Changes[0].ID, kept.ID)
		}
	})
}

func TestObjectListedTwiceIsNoDuplicate(t *testing.T) {
	withModel(t, func(t *testing.T, m *model) {
		m.build(t, small)
		p, err := plan.New(m.kinds(), small.resources(), slices.Concat(m.sorted(), m.sorted()))
		if err != nil {
			t.Fatal(err)
		}
		wantChanges(t, p.Changes)
	})
}

func TestServerHoldsWhatItStandsOn(t *testing.T) {
	withModel(t, func(t *testing.T, m *model) {
		m.build(t, small)
		c := small
		c.Servers, c.Zone = 1, "b"
		p := m.preview(t, c)
		wantChanges(t, p.Changes, "delete member node-2")
		wantChanges(t, p.Held, "replace port node-1 zone", "replace server node-1 port", "delete port node-2", "delete server node-2")
	})
}

func TestRefusedChangeNamesTheField(t *testing.T) {
	withModel(t, func(t *testing.T, m *model) {
		m.build(t, small)
		c := small
		c.CIDR = "10.1.0.0/24"
		_, err := planFor(t.Context(), m.kinds(), c.resources())
		wantError(t, err, "network main", `cidr from "10.0.0.0/24" to "10.1.0.0/24"`)
	})
}

func TestOldRuleStaysUntilTheNewOneIsThere(t *testing.T) {
	withModel(t, func(t *testing.T, m *model) {
		m.build(t, small)
		c := small
		c.Ports, m.writes = []int{2222}, nil
		m.mishap = func(call string, _ plan.Key) mishap {
			if call == "create" {
				return forbidden
			}
			return none
		}
		wantError(t, converge(t.Context(), m.kinds(), c.resources()), "rule 2222: cannot create it: 403")
		m.mishap = nil
		m.build(t, c)
		if want := []string{"create rule 2222", "delete rule 22"}; !slices.Equal(m.writes, want) {
			t.Errorf("writes %q, want %q", m.writes, want)
		}
	})
}

func TestFailedServerIsShownAndThenReplaced(t *testing.T) {
	withModel(t, func(t *testing.T, m *model) {
		c := small
		c.Image = "broken"
		wantError(t, converge(t.Context(), m.kinds(), c.resources()), "server node-1, node-2: it has failed: No valid host")
		wantChanges(t, m.preview(t, small).Changes, "replace server node-1 image", "replace server node-2 image")
		m.build(t, small)
		wantChanges(t, m.preview(t, small).Changes)
	})
}

func TestPendingObjectThatVanishesIsCreated(t *testing.T) {
	withModel(t, func(t *testing.T, m *model) {
		m.build(t, small)
		server, _ := plan.Find(m.sorted(), plan.Key{Kind: "server", Name: "node-1"})
		server.Pending = true
		m.objects[server.ID] = server
		p := m.preview(t, small)
		delete(m.objects, server.ID)
		objects, err := p.Apply(t.Context(), nil)
		if now, found := plan.Find(objects, server.Key); err != nil || !found || now.ID == server.ID {
			t.Errorf("the server is %+v: %v", now, err)
		}
	})
}

func TestQueueRunsOneChangeAtATime(t *testing.T) {
	withModel(t, func(t *testing.T, m *model) {
		c, creates := small, 0
		c.Servers = 4
		m.mishap = func(call string, key plan.Key) mishap {
			if call == "create" && key.Kind == "member" {
				creates++
			}
			return none
		}
		m.build(t, c)
		if creates != c.Servers {
			t.Errorf("%d members took %d requests", c.Servers, creates)
		}
	})
}

func TestFaultyDescriptionsAreRefused(t *testing.T) {
	a, b := plan.Key{Kind: "group", Name: "a"}, plan.Key{Kind: "group", Name: "b"}
	for want, resources := range map[string][]plan.Resource{
		"described twice":   {{Key: a}, {Key: a}},
		"is not described":  {{Key: a, Inputs: plan.Fields{"other": plan.Ref{Key: b}}}},
		"needs itself":      {{Key: a, Needs: []plan.Key{b}}, {Key: b, Needs: []plan.Key{a}}},
		"size is a float64": {{Key: a, Fields: plan.Fields{"size": 1.5}}},
		"cannot be created": {{Key: plan.Key{Kind: "unknown"}}},
	} {
		_, err := plan.New(newModel().kinds(), resources, nil)
		wantError(t, err, want)
	}
}

type throttled time.Duration

func (throttled) Error() string               { return "429" }
func (t throttled) RetryAfter() time.Duration { return time.Duration(t) }

func TestRetryWaitsAsLongAsTheCloudAsks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		allowed, calls := time.Now().Add(30*time.Second), 0
		err := plan.Retry(t.Context(), nil, "a call", func(context.Context) error {
			if calls++; time.Now().Before(allowed) {
				return plan.Transient(throttled(time.Until(allowed)))
			}
			return nil
		})
		if err != nil || calls != 2 {
			t.Errorf("%d calls: %v", calls, err)
		}
	})
}

func TestRetryKeepsToTheLimitOfItsError(t *testing.T) {
	for _, limit := range []time.Duration{3 * time.Second, 10 * time.Minute} {
		synctest.Test(t, func(t *testing.T) {
			start := time.Now()
			err := plan.Retry(t.Context(), nil, "a call", func(context.Context) error { return plan.TransientFor(errors.New("in use"), limit) })
			if took := time.Since(start); took > limit || took < limit/3 || err == nil || plan.IsTransient(err) {
				t.Errorf("with a limit of %s it took %s: %v", limit, took, err)
			}
		})
	}
}

func TestRetryStopsWhenCancelled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		err := plan.Retry(ctx, nil, "a call", func(context.Context) error {
			cancel()
			return plan.Transient(errUnavailable)
		})
		if !errors.Is(err, context.Canceled) || !errors.Is(err, errUnavailable) {
			t.Errorf("the error is %v", err)
		}
	})
}
