//go:build e2e && linux

package chaos

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/slipway/slipway/internal/kubeapi"
	"github.com/slipway/slipway/internal/wait"
	h "github.com/slipway/slipway/test/e2e/harness"
)

const configMaps = "/api/v1/namespaces/default/configmaps"

// ledger writes numbered ConfigMaps to every machine that takes them, also one that has left the cluster.
type ledger struct {
	client *http.Client
	stop   func()

	mu sync.Mutex
	// sent is the number of the last write that has begun.
	sent int
	// owed are the acknowledged writes that the cluster must have, and undone those that it must not.
	owed, undone          map[int]bool
	acknowledged, dropped int
}

// moment is what the cluster surely had at some time. It had no write with a number above sent.
type moment struct {
	owed map[int]bool
	sent int
}

func (l *ledger) api(m *h.Machine) *kubeapi.Client {
	return kubeapi.New(l.client, "https://"+m.Address+":6443")
}

func (l *ledger) open(t *testing.T, machines []*h.Machine) {
	l.owed, l.undone = map[int]bool{}, map[int]bool{}
	l.client = &http.Client{Transport: &http.Transport{TLSClientConfig: h.AdminTLS(t), TLSHandshakeTimeout: 5 * time.Second}}
	ctx, cancel := context.WithCancel(t.Context())
	var writers sync.WaitGroup
	for _, m := range machines {
		writers.Go(func() {
			for wait.Sleep(ctx, 300*time.Millisecond) {
				l.write(ctx, l.api(m))
			}
		})
	}
	l.stop = func() {
		cancel()
		writers.Wait()
	}
}

func (l *ledger) close() {
	if l.stop != nil {
		l.stop()
	}
}

func (l *ledger) write(ctx context.Context, api *kubeapi.Client) {
	l.mu.Lock()
	l.sent++
	number := l.sent
	l.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	if api.Create(ctx, configMaps, map[string]any{"metadata": kubeapi.Metadata{Name: strconv.Itoa(number)}}, nil) == nil {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.owed[number] = true
		l.acknowledged++
	}
}

func (l *ledger) now() moment {
	l.mu.Lock()
	defer l.mu.Unlock()
	return moment{maps.Clone(l.owed), l.sent}
}

// since describes a backup that was begun at a moment, and has just ended.
func (l *ledger) since(began moment) moment { return moment{began.owed, l.now().sent} }

// rewind follows a restore that was begun at a moment, and has just ended. Of the writes
// during the backup or the restore, it cannot be known on which side they fell.
func (l *ledger) rewind(t *testing.T, to, began moment) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.owed, l.undone = maps.Clone(to.owed), map[int]bool{}
	for number := range began.owed {
		if number > to.sent {
			l.undone[number] = true
			l.dropped++
		}
	}
	t.Logf("  the restore must keep %d writes, and drop %d", len(l.owed), len(l.undone))
}

// verify asks each API server, since each has a member of etcd of its own. Each must take a new write, too.
func (l *ledger) verify(t *testing.T, servers []h.Host) {
	t.Helper()
	for _, server := range servers {
		h.Eventually(t, server.Name+" takes writes", func() error {
			return l.api(server.Machine).Create(t.Context(), configMaps, map[string]any{"metadata": map[string]any{"generateName": "proof-"}}, nil)
		})
		missing, returned := l.now().owed, []int(nil)
		stored, _, err := kubeapi.List[kubeapi.ConfigMap](t.Context(), l.api(server.Machine), configMaps, "")
		h.Must(t, err)
		for _, item := range stored {
			number, _ := strconv.Atoi(item.Metadata.Name) // The others count as 0.
			if delete(missing, number); l.undone[number] {
				returned = append(returned, number)
			}
		}
		if len(missing)+len(returned) > 0 {
			t.Fatalf("%s lacks the acknowledged writes %v, and has these from after the backup that was restored: %v",
				server.Name, slices.Sorted(maps.Keys(missing)), returned)
		}
	}
}
