package etcddata

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/slipway/slipway/internal/nodeapi"
)

func TestRepeatedSwapsKeepTheDataThatRan(t *testing.T) {
	dir := t.TempDir()
	put := func(path, content string) {
		if err := os.MkdirAll(filepath.Dir(filepath.Join(dir, path)), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(filepath.Join(dir, path), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	swap := func(request nodeapi.Swap, want string) {
		t.Helper()
		err := Swap(dir, request)
		member, _ := os.ReadFile(dir + "/member/wal/log")
		previous, _ := os.ReadFile(dir + "/member.previous/wal/log")
		if got := string(member) + "," + string(previous); got != want || err != nil {
			t.Fatalf("got %s, want %s: %v", got, want, err)
		}
	}
	put("member/wal/log", "live")
	if Swap(dir, nodeapi.Swap{Staged: true, RestoreID: "a"}) == nil {
		t.Fatal("it swapped with nothing staged")
	}
	for _, attempt := range []string{"first", "second"} {
		put("restore/member/wal/log", attempt)
		swap(nodeapi.Swap{Staged: true, RestoreID: "a"}, attempt+",live")
	}
	put("restore/member/wal/log", "later")
	swap(nodeapi.Swap{Staged: true, RestoreID: "b"}, "later,second")
	swap(nodeapi.Swap{}, ",later")
	put("member/snap/db", "a join that failed")
	swap(nodeapi.Swap{}, ",later")
}
