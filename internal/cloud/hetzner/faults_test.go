package hetzner

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/slipway/slipway/test/lab/hetznerfake"
)

func TestEachRefusalHasItsOwnMessage(t *testing.T) {
	p := newProject(t)
	c := p.newCluster("minSize: 2", "minSize: 2, machineType: cx53")
	c.token = hetznerfake.ReadOnlyToken
	c.wantRefusal("the API token is read-only", "Read & Write")
	c.token = "wrong"
	p.Reset()
	c.wantRefusal("does not accept the API token")
	equal(t, "requests with a wrong token", len(p.Requests()), 1)

	c.token = hetznerfake.Token
	p.set(hetznerfake.Options{SoldOut: []string{"cx53"}})
	c.wantRefusal("server nodes-1, nodes-2", "server type cx53 in fsn1: it is sold out", "another machineType")
	p.set(hetznerfake.Options{ServerLimit: 4})
	c.wantRefusal("the project has reached a limit", "server limit reached")
	p.set(hetznerfake.Options{})
	worker := serverOf(c.update(), "nodes-1")

	// A server is not given up for one that cannot be had.
	p.set(hetznerfake.Options{SoldOut: []string{"cx53"}, ShowsSoldOut: true})
	contains(t, joined(c.edit("minSize: 3", "minSize: 3, machineType: cx53", "minSize: 2", "minSize: 2, machineType: cx53").survey().Warnings), "cx53 is sold out")
	contains(t, fmt.Sprint(c.provider().Retire(t.Context(), c.Request, worker, nil)), "stays, since no server could take its place", "sold out")

	ctx, stop := context.WithCancel(t.Context())
	var refused atomic.Int32
	p.set(hetznerfake.Options{Hook: func(r hetznerfake.Request) (fault hetznerfake.Fault) {
		if r.IsWrite() {
			refused.Add(1)
			fault = hetznerfake.Fault{Status: http.StatusLocked, Code: "locked"}
		}
		return fault
	}})
	err := c.provider().Retire(ctx, c.Request, worker, stopWhenWaiting{&c.warnings, func() {
		if refused.Load() > 1 {
			stop()
		}
	}})
	contains(t, fmt.Sprint(err), "it is locked, by an action that is still running or by Hetzner")
}

type stopWhenWaiting struct {
	*warnings
	stop func()
}

func (s stopWhenWaiting) Waiting(string, error) { s.stop() }

// census counts the project's things by kind.
func (p *project) census() string {
	counts := map[string]int{}
	for _, line := range p.Inventory() {
		counts[strings.Fields(line)[0]]++
	}
	return fmt.Sprint(counts)
}

const wholeCluster = "map[firewall:2 load_balancer:1 network:1 placement_group:2 primary_ip:5 server:5 ssh_key:1 volume:3]"

func TestOneUpdateOutlastsEachFailedAction(t *testing.T) {
	t.Parallel()
	for _, command := range strings.Fields("create_server attach_to_network attach_volume start_server create_volume create_load_balancer add_target apply_firewall") {
		t.Run(command, func(t *testing.T) {
			p := newProject(t)
			var failed atomic.Int32
			// The first request of each sort meets the fault: for a worker, for the control plane, and for each later step.
			seen := map[string]bool{}
			var c *demo
			p.set(hetznerfake.Options{Hook: func(r hetznerfake.Request) (fault hetznerfake.Fault) {
				c.warnings.mu.Lock()
				defer c.warnings.mu.Unlock()
				if sort := fmt.Sprint(r.Path, strings.Contains(r.Body, "ControlPlane")); r.IsWrite() && !seen[sort] && failed.Load() < 20 {
					seen[sort], fault.FailAction = true, command
					failed.Add(1)
				}
				return fault
			}})
			c = p.newCluster()
			c.update()
			equal(t, "the project", p.census(), wholeCluster)
			if p.FailedActions() == 0 {
				t.Error("no action has failed")
			}
		})
	}
}

// killAt returns a context that ends once a write has happened, before its reply is heard.
func (p *project) killAt(write int32, faults hetznerfake.Faults) context.Context {
	ctx, kill := context.WithCancel(p.t.Context())
	p.t.Cleanup(kill)
	var writes atomic.Int32
	p.set(hetznerfake.Options{Faults: faults, PageSize: 3, ActionTime: 40 * time.Millisecond, Hook: func(r hetznerfake.Request) (fault hetznerfake.Fault) {
		if r.IsWrite() && writes.Add(1) == write {
			fault.After = kill
		}
		return fault
	}})
	return ctx
}

func TestUpdateAndDeleteConvergeThroughFaultsAndKills(t *testing.T) {
	t.Parallel()
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			p := newProject(t)
			c, want := p.newCluster(), wholeCluster
			if seed%2 == 1 {
				c, want = c.edit(withoutNetwork...), strings.NewReplacer(" network:1", "", "firewall:2", "firewall:3").Replace(wholeCluster)
			}
			repeat := func(what string, command func(context.Context, *Provider) error) {
				for run := uint64(1); ; run++ {
					faults := hetznerfake.Faults{Seed: seed<<8 + run, TooMany: 0.005, ServerError: 0.04, Locked: 0.1, LostReply: 0.15, FailedAction: 0.1}
					ctx := p.killAt(int32(4+run+seed), faults)
					if err := command(ctx, c.provider()); err == nil {
						t.Logf("%s took %d runs", what, run)
						return
					} else if ctx.Err() == nil || run == 30 {
						t.Fatalf("run %d of %s: %v", run, what, err)
					}
				}
			}
			repeat("update", func(ctx context.Context, provider *Provider) error {
				survey, err := provider.Survey(ctx, c.Request)
				for round := 0; err == nil && (round == 0 || len(survey.Changes) > 0); round++ {
					survey, err = provider.Build(ctx, survey, nil)
				}
				return err
			})
			p.set(hetznerfake.Options{})
			c.wantChanges()
			c.update()
			equal(t, "the project", p.census(), want)
			repeat("delete", func(ctx context.Context, provider *Provider) error {
				_, err := provider.Destroy(ctx, c.Request, nil)
				return err
			})
			equal(t, "what is left", joined(p.Inventory()), "")
		})
	}
}

func TestATokenOfAnotherProjectIsNoticed(t *testing.T) {
	p := newProject(t)
	c := p.newCluster()
	stored := func(token string) []byte {
		return must(json.Marshal(Login{Format: loginFormat, Token: token, Endpoint: p.url + "/v1"}))
	}
	recognise := func(now, own string, built bool) string {
		c.token = now
		replace, err := c.provider().Recognise(t.Context(), c.Request, stored(own), built)
		return fmt.Sprint(replace, err)
	}
	equal(t, "after a read-only token made nothing", recognise(hetznerfake.Token, hetznerfake.ReadOnlyToken, false), "true <nil>")
	equal(t, "after a revoked token made nothing", recognise(hetznerfake.Token, "revoked", false), "true <nil>")
	c.update()
	equal(t, "a colleague's token", recognise(hetznerfake.SecondToken, hetznerfake.Token, true), "false <nil>")
	equal(t, "the same, once the cluster's is revoked", recognise(hetznerfake.SecondToken, "revoked", true), "false <nil>")
	contains(t, recognise(hetznerfake.OtherProjectToken, hetznerfake.Token, false), "has nothing of cluster demo, which is in another")
	contains(t, recognise(hetznerfake.OtherProjectToken, "revoked", true), "has nothing of cluster demo", "--unregister")

	before := joined(p.Inventory())
	for token, want := range map[string]string{hetznerfake.SecondToken: "5 <nil>", hetznerfake.OtherProjectToken: "0 <nil>", hetznerfake.ReadOnlyToken: "read-only"} {
		access, err := Credentials{}.Try(t.Context(), stored(token), c.Request)
		contains(t, fmt.Sprint(access.Servers, err), want)
	}
	equal(t, "the project after the tries", joined(p.Inventory()), before)
}

func TestStoredLogin(t *testing.T) {
	opened := must(Credentials{}.Open([]byte(`{"format":1,"token":"secret"}`), (&demo{}).Config.Cluster.Spec))
	equal(t, "the Secret's token", opened.Files["token"], "secret")
	if strings.Contains(opened.Name+opened.Revoke, "secret") {
		t.Errorf("the token shows in %+v", opened)
	}
	for stored, want := range map[string]string{`{"format":2,"token":1}`: "newer Slipway", `{"format":1}`: "damaged", `{`: "damaged"} {
		_, err := readLogin([]byte(stored))
		contains(t, fmt.Sprint(err), want)
	}
}
