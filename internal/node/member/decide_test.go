//go:build linux

package member

import (
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/slipway/slipway/internal/awsapi"
	"github.com/slipway/slipway/internal/etcdapi"
	"github.com/slipway/slipway/internal/node/etcddata"
	"github.com/slipway/slipway/internal/pull"
)

func instanceOf(member string) awsapi.Instance {
	return awsapi.Instance{ID: "i-" + member, State: "running", Address: netip.AddrFrom4([4]byte{10, 0, 0, member[0]}), Tags: awsapi.Tags{pull.TagEtcdMember: member}}
}

func etcdMembers(names ...string) (members []etcdapi.Member) {
	for _, name := range names {
		members = append(members, etcdapi.Member{ID: "id-" + name, Name: name, PeerURLs: []string{peerURL(name)}, ClientURLs: []string{"https://" + name}})
	}
	return members
}

func voiceOf(name string, members []etcdapi.Member) *voice {
	v := &voice{clusterID: "ours", members: members}
	v.status.Header.MemberID = "id-" + name
	return v
}

// healthyA is what member a of a, b and c sees when all is well.
func healthyA() situation {
	members := etcdMembers("a", "b", "c")
	return situation{
		self: "a", instance: "i-a", record: &pull.Quorum{EtcdID: "ours"}, data: etcddata.Data{Exists: true, MemberID: "id-a"},
		cloud: cloud{wanted: []string{"a", "b", "c"}, instances: []awsapi.Instance{instanceOf("a"), instanceOf("b"), instanceOf("c")}},
		view:  view{local: voiceOf("a", members), peers: map[string]*voice{"b": voiceOf("b", members), "c": voiceOf("c", members)}},
	}
}

func TestDecisions(t *testing.T) {
	blank := func(s *situation) { s.data, s.local = etcddata.Data{}, nil }
	alone := func(s *situation) { s.local, s.peers = nil, nil }
	unrecorded := func(s *situation) { s.record = nil }
	dropC := func(s *situation) { s.wanted = []string{"a", "b"} }
	silentC := func(s *situation) { delete(s.peers, "c") }
	type changes = []func(*situation)
	for name, c := range map[string]struct {
		changes changes
		want    action
		removes string
	}{
		"all is well":                      {nil, actServe, ""},
		"data and no quorum":               {changes{alone}, actWait, ""},
		"blank beside a quorum":            {changes{blank}, actJoin, ""},
		"all blank after a quorum":         {changes{blank, alone}, actHold, ""},
		"the very first start":             {changes{blank, alone, unrecorded}, actFound, ""},
		"the first quorum":                 {changes{unrecorded}, actRecord, ""},
		"no record, but backups":           {changes{blank, alone, unrecorded, func(s *situation) { s.hasBackups = true }}, actHold, ""},
		"no record, but a quorum":          {changes{blank, unrecorded}, actHold, ""},
		"no record, but a peer has served": {changes{blank, alone, unrecorded, func(s *situation) { s.peerMembers = etcdMembers("a", "b", "c") }}, actHold, ""},
		"no record, and a restore waits":   {changes{blank, alone, unrecorded, func(s *situation) { s.pending = &pull.Restore{} }}, actHold, ""},
		"it missed a restore":              {changes{func(s *situation) { s.record.Epoch = "later" }}, actJoin, ""},
		"it missed one, and is alone":      {changes{alone, func(s *situation) { s.record.Epoch = "later" }}, actHold, ""},
		"its member was made anew":         {changes{func(s *situation) { s.local, s.data.MemberID = nil, "former" }}, actJoin, ""},
		"it is a learner":                  {changes{func(s *situation) { s.local, s.peers["b"].members[0].IsLearner = nil, true }}, actPromote, ""},
		"blank and dropped":                {changes{blank, func(s *situation) { s.wanted = []string{"b", "c"} }}, actHold, ""},
		"a wanted member is gone":          {changes{silentC, func(s *situation) { s.instances = s.instances[:2] }}, actServe, ""},
		"a dropped member still runs":      {changes{dropC}, actServe, ""},
		"a dropped member is silent":       {changes{dropC, silentC}, actServe, ""},
		"a dropped member is gone":         {changes{dropC, silentC, func(s *situation) { s.instances = s.instances[:2] }}, actServe, "c"},
	} {
		s := healthyA()
		for _, change := range c.changes {
			change(&s)
		}
		d, removes := s.decide(), ""
		if d.action == actServe && d.member != nil {
			removes = d.member.Name
		}
		if d.action != c.want || removes != c.removes {
			t.Errorf("%s: got %s and the removal of %q, want %s and %q", name, d.action, removes, c.want, c.removes)
		}
	}
}

func TestVolumeIsNeverTakenFromAnInstance(t *testing.T) {
	free := awsapi.Volume{ID: "vol-1", State: "available", Zone: "z", Tags: awsapi.Tags{pull.TagEtcdMember: "a"}}
	held, elsewhere := free, free
	held.State, held.Attachments = "in-use", []awsapi.Attachment{{Instance: "i-old", State: "detaching"}}
	elsewhere.Zone = "y"
	for want, volumes := range map[string][]awsapi.Volume{"": {free}, "has none": nil, "i-old to let go": {held}, "is in y": {elsewhere}, "has 2 volumes": {free, free}} {
		_, found := cloud{volumes: volumes}.chooseVolume("a", awsapi.Identity{Instance: "i-new", Zone: "z"})
		if (found == nil) != (want == "") || !strings.Contains(found.Error(), want) {
			t.Errorf("got %v, want %q", found, want)
		}
	}
}

func TestNewVolumeIsLeftToTerraformForAWhile(t *testing.T) {
	for _, c := range []struct {
		manager          string
		volume, instance time.Duration
		taken            bool
	}{
		{"terraform", time.Second, time.Hour, false}, {"terraform", terraformWait, time.Hour, true},
		{"terraform", 20 * time.Second, 10 * time.Second, true}, {"", time.Second, time.Hour, true},
	} {
		_, found := cloud{
			instances: []awsapi.Instance{{ID: "i-1", Launched: time.Now().Add(-c.instance)}},
			volumes:   []awsapi.Volume{{State: "available", Created: time.Now().Add(-c.volume), Tags: awsapi.Tags{pull.TagEtcdMember: "a", pull.TagManagedBy: c.manager}}},
		}.chooseVolume("a", awsapi.Identity{Instance: "i-1"})
		if (found == nil) != c.taken {
			t.Errorf("%+v: got %v", c, found)
		}
	}
}

func TestRestoreWaitsForRunningMembersAndAMajority(t *testing.T) {
	restore := pull.Restore{ID: "r", Members: []string{"a", "b", "c"}}
	made := steps{restore.Step("i-a", pull.Staged): true, restore.Step("i-b", pull.Staged): true}
	all := healthyA().instances
	for running, want := range map[int][]string{3: {"c"}, 2: nil, 1: {"b", "c"}} {
		if got := (cloud{instances: all[:running]}).unstaged(restore, made); !slices.Equal(got, want) {
			t.Errorf("with %d instances it waits for %v, want %v", running, got, want)
		}
	}
}

func TestPeerNamesLeaveOtherLines(t *testing.T) {
	path, address := filepath.Join(t.TempDir(), "hosts"), netip.MustParseAddr("10.0.0.1")
	if err := os.WriteFile(path, []byte("127.0.0.1 localhost\n10.9.9.9 former"+hostsMark), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := writePeerNames(path, map[string]netip.Addr{"a": address, "b\n10.6.6.6 s3": address}); err != nil {
		t.Fatal(err)
	}
	got, _ := os.ReadFile(path)
	if lines := strings.Split(strings.TrimSpace(string(got)), "\n"); len(lines) != 2 || lines[0] != "127.0.0.1 localhost" || !strings.HasPrefix(lines[1], "10.0.0.1 a.") {
		t.Errorf("got %q", got)
	}
}
