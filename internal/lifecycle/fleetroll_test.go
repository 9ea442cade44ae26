package lifecycle

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/slipway/slipway/internal/cloud"
	"github.com/slipway/slipway/internal/kubeapi"
	"github.com/slipway/slipway/internal/problem"
	"github.com/slipway/slipway/internal/pull"
	"github.com/slipway/slipway/internal/state"
)

// workers makes a group of words. One that starts with d is detached, and one that starts with u is not Ready.
func workers(words string) *fleetView {
	group := cloud.Group{Name: "nodes", Role: pull.RoleWorker, Revision: "new"}
	nodes := map[string]kubeapi.Node{}
	for _, id := range strings.Fields(words) {
		group.Instances = append(group.Instances, cloud.Instance{
			ID: id, State: cloud.Running, Revision: "new", Detached: id[0] == 'd', Address: netip.MustParseAddr("10.0.0.1"),
		})
		var node kubeapi.Node
		if id[0] != 'u' {
			node.Status.Conditions = kubeapi.Conditions{{Type: "Ready", Status: "True"}}
		}
		nodes[id] = node
	}
	view := newFleetView([]cloud.Group{group})
	view.nodes = nodes
	return view
}

func TestARollStaysWithinSurgeAndUnavailable(t *testing.T) {
	for _, c := range []struct {
		instances          string
		surge, unavailable int
		proved             bool
		want               string
	}{
		{"a b c", 1, 0, true, "detach [a], end [a]"},
		{"a b c", 2, 0, true, "detach [a b], end [a b]"},
		{"a b c", 2, 1, false, "detach [a], end [a]"},
		{"a b c e", 1, 2, true, "detach [a], end [a b c]"},
		{"a b c", 0, 2, true, "detach [], end [a b]"},
		{"a b d", 1, 0, true, "detach [], end [d]"},
		{"a b d", 2, 0, true, "detach [a], end [d a]"},
		{"a d1 d2", 1, 0, true, "detach [], end [d1]"},
		{"a b u", 1, 0, true, "detach [], end [u]"},
		{"u1 u2 u3", 1, 1, true, "detach [], end [u1 u2]"},
	} {
		view := workers(c.instances)
		step := nextStep(view.instances, view.isReady, c.surge, c.unavailable, c.proved)
		if got := fmt.Sprintf("detach %v, end %v", idsOf(step.detach), idsOf(step.batch)); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestWhyAnInstanceIsReplaced(t *testing.T) {
	view := workers("current old asked forced detached cordoned")
	view.instances[1].cloud.Revision = "old"
	for name, annotation := range map[string]string{"asked": needsUpdateAnnotation, "cordoned": cordonAnnotation} {
		node := view.nodes[name]
		node.Metadata.Annotations = map[string]string{annotation: "true"}
		view.nodes[name] = node
	}
	r := &run{entry: &state.Entry{Status: state.Status{Cloud: state.Cloud{Condemned: []string{"forced"}}}}}
	for n, want := range []string{"", "revision", "the Node's annotation " + needsUpdateAnnotation, "--force", "its having left its group", "an interrupted drain"} {
		var got []string
		for _, reason := range r.whyReplace(view, view.instances[n]) {
			got = append(got, reason.Name)
		}
		if strings.Join(got, ", ") != want {
			t.Errorf("%s: got %q, want %q", view.instances[n].Name, got, want)
		}
	}
}

func TestARepeatedForcedRollSparesTheNewInstances(t *testing.T) {
	a := &application{run: &run{entry: &state.Entry{}}, preview: newPreview("c")}
	a.Roll.Force = true
	for _, c := range [][2]string{{"a b", "[a b]"}, {"b c", "[b]"}, {"c e", "[c e]"}} {
		all := workers(c[0]).instances
		a.condemnInstances(all, idsOf(all))
		if got := fmt.Sprint(a.entry.Status.Cloud.Condemned); got != c[1] {
			t.Errorf("with %s: got %s, want %s", c[0], got, c[1])
		}
	}
}

func TestAnInstanceIsJudgedByTheCloudItsReportAndItsNode(t *testing.T) {
	now, view := time.Now(), workers("well stopped silent stale failing unready")
	view.instances[1].cloud.State = cloud.Stopped
	reports := map[string]pull.Report{
		"well": {Time: now}, "stopped": {Time: now}, "unready": {Time: now}, "stale": {Time: now.Add(-time.Hour)},
		"failing": {Time: now, Problems: problem.List{{Host: "failing", Component: "kubelet", Cause: "it has ended"}}},
	}
	for n, want := range []string{"", "it is stopped", "it has not reported", "its last report is 1h0m0s old", "it has ended", "the node is not Ready"} {
		found := (&run{name: "c"}).problemsOf(view.instances[n], view, reports, now)
		if (len(found) == 0) != (want == "") || !strings.Contains(found.Error(), want) {
			t.Errorf("%s: got %v, want %q", view.instances[n].Name, found, want)
		}
	}
}
