//go:build e2e && linux

// Package chaos runs random operations under random faults, while a client records its writes.
package chaos

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	h "github.com/slipway/slipway/test/e2e/harness"
)

// world is the lab, and what the cluster in it must be like.
type world struct {
	lab *h.Lab
	// plan draws what happens, and timing when and where. Only the first is the same in every run of a seed.
	plan, timing *rand.Rand
	faultDeck    deck[fault]
	ledger       *ledger

	members []h.Host
	// cutOff are those that a fault may have kept from the operator.
	cutOff []h.Host
	// version is an index of versions.
	version, maxPods, joined int
	backups                  []backup

	faults, operations map[string]int
	// stopped counts the commands that a fault made fail.
	stopped int
}

// deck deals every card before it repeats one.
type deck[Card any] struct{ all, left []Card }

func (d *deck[Card]) draw(random *rand.Rand) Card {
	if len(d.left) == 0 {
		d.left = slices.Clone(d.all)
		random.Shuffle(len(d.left), func(i, j int) { d.left[i], d.left[j] = d.left[j], d.left[i] })
	}
	card := d.left[0]
	d.left = d.left[1:]
	return card
}

func setting(t *testing.T, name string, otherwise int) int {
	value, err := strconv.Atoi(cmp.Or(os.Getenv(name), strconv.Itoa(otherwise)))
	if err != nil {
		t.Fatalf("%s must be a number: %v", name, err)
	}
	return value
}

func total(counts map[string]int) (sum int) {
	for _, count := range counts {
		sum += count
	}
	return sum
}

func describe(counts map[string]int) string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprint(name, " ", counts[name]))
	}
	return fmt.Sprintf("%d (%s)", total(counts), strings.Join(parts, ", "))
}

func TestChaos(t *testing.T) {
	h.OnlyInFull(t)
	t.Setenv("LAB_DISK_GIB", "6")
	lab := h.Enter(t, 5)
	if lab == nil {
		return
	}
	seed, wanted := setting(t, "CHAOS_SEED", rand.IntN(1e6)), setting(t, "CHAOS_FAULTS", 100)
	w := &world{
		lab: lab, plan: rand.New(rand.NewPCG(uint64(seed), 0)), timing: rand.New(rand.NewPCG(uint64(seed), 1)),
		faultDeck: deck[fault]{all: faults}, ledger: &ledger{}, faults: map[string]int{}, operations: map[string]int{},
		members: lab.Hosts(3, 1), maxPods: 100, joined: 3,
	}
	defer func() {
		w.ledger.close()
		t.Logf("measured: CHAOS_SEED=%d; faults: %s; operations: %s; commands that a fault stopped: %d; acknowledged writes: %d, of which restores dropped %d",
			seed, describe(w.faults), describe(w.operations), w.stopped, w.ledger.acknowledged, w.ledger.dropped)
	}()
	t.Setenv("S3_ENDPOINT", h.StartS3(t, lab.Gateway, "state", "chaos", "test-only"))
	t.Setenv("S3_ACCESS_KEY_ID", "chaos")
	t.Setenv("S3_SECRET_ACCESS_KEY", "test-only")
	t.Setenv("SLIPWAY_STATE_STORE", "s3://state")

	w.create(t)
	for cards := (deck[operation]{all: operations}); total(w.faults) < wanted; {
		cards.draw(w.plan)(w, t)
	}
}

// command is a command line, and how it is disturbed.
type command struct {
	name      string
	arguments []string
	// lines is about how many lines of progress it shows, and faults the most that strike it.
	lines, faults int
	// done is what it says, and fails with, when an earlier try has left nothing to do.
	done string
}

// run repeats a command until it succeeds, which it must when no fault strikes it.
func (w *world) run(t *testing.T, c command) h.Result {
	t.Helper()
	w.operations[c.name]++
	var pending []fault
	for range 1 + w.plan.IntN(c.faults) {
		pending = append(pending, w.faultDeck.draw(w.plan))
	}
	var tries strings.Builder
	for reach, failures := c.lines/len(pending)+1, 0; ; {
		t.Logf("%s %s", time.Now().Format(time.TimeOnly), c.name)
		p, struck := h.Start(t, "", "slipway", c.arguments...), false
		for ; len(pending) > 0 && p.Progresses(min(c.lines-1, 1)+w.timing.IntN(reach)) && !p.EndsWithin(w.upTo(time.Duration(min(c.lines, 15))*30*time.Millisecond)); pending = pending[1:] {
			progress := strings.Split(strings.TrimSpace(p.Progress()), "\n")
			w.faults[pending[0].name]++
			struck = true
			line := fmt.Sprintf("  %s %s, after %.90q", pending[0].name, pending[0].strike(w, t, p), progress[len(progress)-1])
			fmt.Fprintln(&tries, line)
			t.Log(line)
		}
		if !p.EndsWithin(h.Patience + time.Minute) {
			t.Errorf("%s still runs, long after its last fault was mended:\n%s%s", c.name, &tries, p.Progress())
			p.Signal(t, os.Kill)
		}
		result := p.Wait()
		tries.WriteString(result.Output())
		switch {
		case result.Status == 0, result.Status == 1 && !struck && c.done != "" && strings.Contains(result.Stderr, c.done):
			return result
		case !struck || result.Status > 1:
			// If a later try gets through, the run goes on, and may find more.
			t.Errorf("%s did not converge: exit status %d\n%s\n%s", c.name, result.Status, &tries, w.diagnose(t))
			if failures++; failures == 2 {
				t.FailNow()
			}
			tries.Reset()
			time.Sleep(20 * time.Second)
		}
		w.stopped++
		if _, said, found := strings.Cut(result.Stderr, "Error: "); found {
			t.Logf("  it failed: %.400s", strings.Join(strings.Fields(said), " "))
		}
	}
}

func (w *world) upTo(limit time.Duration) time.Duration {
	return time.Duration(w.timing.Int64N(int64(limit)))
}

func (w *world) diagnose(t *testing.T) string {
	text := h.Slipway(t, "validate", "cluster", "--name", "demo").Output()
	for _, host := range w.members {
		text += "\n" + host.Name + ":\n" + host.Machine.Try(t, `df -h /var/lib; systemctl --failed --no-legend; systemctl list-units --state=activating --no-legend
journalctl -b --no-pager -o cat | grep -E '^[EF][0-9]{4}|"level":"(fatal|panic|error)"|ERROR|level=(error|fatal)|^panic' | grep -vE 'Post-timeout|oom' | tail -8 | cut -c1-300`).Output()
	}
	return text
}
