package lifecycle

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/slipway/slipway/internal/cloud"
	"github.com/slipway/slipway/internal/pull"
	"github.com/slipway/slipway/internal/state"
)

func TestEtcdSparesAnInstanceOnlyWithAQuorumLeft(t *testing.T) {
	for _, c := range []struct {
		members         int
		voting, leaving string
		want            bool
	}{
		{3, "a b c", "a", true}, {3, "a b", "a", false}, {3, "a b", "c", true},
		{5, "a b c d", "a", true}, {5, "a b c", "a", false},
		// Any restart stops these.
		{1, "a", "a", true}, {2, "a b", "a", true},
	} {
		// A learner counts for nothing.
		etcd := &pull.Etcd{Quorum: true, Members: append(make([]pull.EtcdMember, c.members), pull.EtcdMember{Learner: true})}
		reports := map[string]pull.Report{"z": {Instance: "z", Etcd: &pull.Etcd{}}}
		for id := range strings.FieldsSeq(c.voting) {
			reports[id] = pull.Report{Instance: id, Etcd: etcd}
		}
		if found := spareFault(voters(reports), c.leaving); (found == nil) != c.want {
			t.Errorf("%+v: got %v", c, found)
		}
	}
}

func TestGroupsAreDroppedOnlyWithAQuorumLeft(t *testing.T) {
	var groups []cloud.Group
	for _, name := range []string{"a", "b", "c"} {
		groups = append(groups, cloud.Group{Name: name, Role: pull.RoleControlPlane, Instances: []cloud.Instance{{ID: name, State: cloud.Running}}})
	}
	// b runs, but has yet to join.
	reports := map[string]pull.Report{"a": {Etcd: &pull.Etcd{Quorum: true}}, "b": {Etcd: &pull.Etcd{}}, "c": {Etcd: &pull.Etcd{Quorum: true}}}
	for wanted, allowed := range map[string]bool{"a b c": true, "a c": true, "a b": false, "a": false, "a d e": false} {
		if err := refuseLostQuorum(groups, reports, strings.Fields(wanted)); (err == nil) != allowed {
			t.Errorf("keeping %s: got %v", wanted, err)
		}
	}
}

func TestPruningSparesWhatIsInUseOrNew(t *testing.T) {
	now := time.Now()
	old := now.Add(-2 * pruneAfter)
	stored := []state.Object{
		{Area: pull.Software, Name: "used", Modified: old}, {Area: pull.Software, Name: "unused", Modified: old},
		{Area: pull.Records, Name: pull.QuorumName, Modified: old}, {Area: pull.Current, Name: pull.LiveName, Modified: old},
		{Area: pull.Reports, Name: "stale", Modified: old}, {Area: pull.Reports, Name: "fresh", Modified: now},
	}
	unused := func() (names []string) {
		for _, o := range unusedAmong(stored, now, func(o state.Object) bool { return o.Name == "used" }) {
			names = append(names, o.Name)
		}
		return names
	}
	if got := fmt.Sprint(unused()); got != "[unused stale]" {
		t.Errorf("got %s", got)
	}
	stored = append(stored, state.Object{Area: pull.Workers, Name: "new", Modified: now})
	if got := fmt.Sprint(unused()); got != "[stale]" {
		t.Errorf("soon after an upload, got %s", got)
	}
}

func TestAReportIsNotTrusted(t *testing.T) {
	object := state.Object{Name: "ROLE:i-1"}
	report := decodeReport(object, []byte(`{"format": 1, "instance": "i-2", "problems": [{"host": "i-2", "cause": "a\u001b[2J\nb"}], "answer": {"error": "\u0007c"}}`))
	if got := fmt.Sprint(report.Instance, "|", report.Problems[0].Host, "|", report.Problems[0].Cause, "|", report.Answer.Error); got != "i-1|i-1|a[2J b|c" {
		t.Errorf("got %q", got)
	}
	for content, want := range map[string]string{"": "damaged", "{}": "damaged", `{"format": 1, "problems": 3}`: "damaged", `{"format": 2}`: "newer format"} {
		if got := decodeReport(object, []byte(content)).Problems.Error(); !strings.Contains(got, want) {
			t.Errorf("%q: got %q, want %q", content, got, want)
		}
	}
}
