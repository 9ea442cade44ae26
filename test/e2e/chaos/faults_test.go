//go:build e2e && linux

package chaos

import (
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	h "github.com/slipway/slipway/test/e2e/harness"
)

// fault strikes while a command runs, and has been mended when strike returns what it did.
type fault struct {
	name   string
	strike func(*world, *testing.T, *h.Process) string
}

var faults = []fault{
	{"kill -9", (*world).kill},
	{"power cut", (*world).cutPower},
	{"partition", (*world).partition},
	{"full disk", (*world).fillDisk},
	{"slow link", (*world).slowLink},
	{"store away", (*world).hideStore},
}

// victim returns a host, and the name of its link to the lab's bridge.
func (w *world) victim() (host h.Host, link string) {
	host = w.members[w.timing.IntN(len(w.members))]
	return host, fmt.Sprint("m", slices.Index(w.lab.Machines, host.Machine)+1)
}

// last lets a fault go on for some seconds, or now and then for longer than the command bears a silent host. It ends with the command.
func (w *world) last(p *h.Process) string {
	began, limit := time.Now(), time.Second+w.upTo(6*time.Second)
	if w.timing.IntN(5) == 0 {
		limit = 35 * time.Second
	}
	p.EndsWithin(limit)
	return "for " + time.Since(began).Round(time.Second).String()
}

func (w *world) kill(t *testing.T, p *h.Process) string {
	p.Signal(t, os.Kill).Wait()
	return "of the command"
}

// cutPower now and then takes all hosts at once, so that no member has a write that only another has flushed.
func (w *world) cutPower(t *testing.T, p *h.Process) string {
	host, _ := w.victim()
	victims := []h.Host{host}
	if w.timing.IntN(4) == 0 {
		victims, host.Name = w.members, "all hosts"
	}
	w.cutOff = append(w.cutOff, victims...)
	power := func(action string) {
		var switches []*h.Process
		for _, victim := range victims {
			switches = append(switches, h.StartCommand(t, "power", action, victim.Machine.Address))
		}
		for _, s := range switches {
			s.Wait().OK(t)
		}
	}
	power("off")
	defer power("on")
	return fmt.Sprintf("of %s %s", host.Name, w.last(p))
}

func (w *world) filter(t *testing.T, p *h.Process, family, chains string) string {
	h.Start(t, fmt.Sprintf("table %s chaos {\n%s}\n", family, chains), "nft", "-f", "-").Wait().OK(t)
	defer func() { h.Run(t, "nft", "delete", "table", family, "chaos").OK(t) }()
	return w.last(p)
}

func chain(hook, rules string) string {
	return fmt.Sprintf("chain %s { type filter hook %[1]s priority 0; %s; }\n", hook, rules)
}

func (w *world) partition(t *testing.T, p *h.Process) string {
	host, link := w.victim()
	w.cutOff = append(w.cutOff, host)
	in, out := fmt.Sprintf("iifname %q drop", link), fmt.Sprintf("oifname %q drop", link)
	peers, operator := chain("forward", in+"; "+out), chain("input", in)+chain("output", out)
	side := [][2]string{{"the other hosts", peers}, {"the operator", operator}, {"everyone", peers + operator}}[w.timing.IntN(3)]
	return fmt.Sprintf("of %s from %s %s", host.Name, side[0], w.filter(t, p, "bridge", side[1]))
}

func (w *world) hideStore(t *testing.T, p *h.Process) string {
	verdict := []string{"drop", "reject with tcp reset"}[w.timing.IntN(2)]
	return fmt.Sprintf("(%s) %s", verdict, w.filter(t, p, "ip", chain("input", "tcp dport 8333 "+verdict)))
}

func (w *world) fillDisk(t *testing.T, p *h.Process) string {
	host, _ := w.victim()
	// Asked for too much, ext4 keeps all that it could give. What it held back for writes under way is free after the sync.
	host.Machine.Run(t, "fallocate -l 1T /ballast1 || true; sync -f /; fallocate -l 1T /ballast2 || true; ! head -c 1M /dev/zero >/ballast3 || exit 1")
	defer host.Machine.Run(t, "rm -f /ballast?; sync -f /")
	return fmt.Sprintf("on %s %s", host.Name, w.last(p))
}

func (w *world) slowLink(t *testing.T, p *h.Process) string {
	host, link := w.victim()
	w.cutOff = append(w.cutOff, host)
	rate := []string{"64kbit", "256kbit", "2mbit"}[w.timing.IntN(3)]
	h.Run(t, "tc", "qdisc", "add", "dev", link, "root", "tbf", "rate", rate, "burst", "4kb", "latency", "1s").OK(t)
	defer func() { h.Run(t, "tc", "qdisc", "del", "dev", link, "root").OK(t) }()
	return fmt.Sprintf("of %s to %s %s", rate, host.Name, w.last(p))
}
