package hetznerfake

import (
	"net/http"
	"slices"
	"strconv"
	"time"
)

// action changes a resource when its time is up, and locks it until then.
type action struct {
	id           int64
	command      string
	subject      *Common
	started, due time.Time
	fails, ended bool
	// succeed runs at a good end, and fail, if set, at a bad one.
	succeed, fail func()
	// parent, if set, takes this one with it when it fails.
	parent *action
}

// start begins an action that takes so many times the usual.
func (p *project) start(command string, r resource, length int, succeed func()) *action {
	now := time.Now()
	a := &action{id: p.next("actions"), command: command, subject: r.common(), started: now, due: now.Add(time.Duration(length) * p.options.ActionTime), succeed: succeed}
	if a.fails = p.doomed == command || p.doomed == AnyAction; a.fails {
		p.doomed = ""
	}
	a.subject.busy++
	p.actions[a.id], p.running = a, append(p.running, a)
	return a
}

// act answers a call that starts one action on an idle resource.
func (p *project) act(command string, r resource, succeed func()) (int, object) {
	r.common().mustBeIdle()
	return http.StatusCreated, object{"action": p.start(command, r, 1, succeed).render()}
}

// advance ends the actions whose time is up.
func (p *project) advance() {
	slices.SortStableFunc(p.running, func(a, b *action) int { return a.due.Compare(b.due) })
	for now := time.Now(); len(p.running) > 0 && !p.running[0].due.After(now); {
		a := p.running[0]
		p.running, a.ended, a.fails = p.running[1:], true, a.fails || a.parent != nil && a.parent.fails
		a.subject.busy--
		if !a.fails {
			a.succeed()
		} else if a.fail != nil {
			a.fail()
		}
	}
}

func (a *action) render() object {
	shown := object{
		"id": a.id, "command": a.command, "status": "running", "progress": 0, "started": a.started.UTC().Format(time.RFC3339), "finished": nil, "error": nil,
		"resources": []object{{"id": a.subject.ID, "type": a.subject.kind()}},
	}
	if a.ended {
		shown["status"], shown["progress"], shown["finished"] = "success", 100, a.due.UTC().Format(time.RFC3339)
	}
	if a.ended && a.fails {
		shown["status"], shown["error"] = "error", object{"code": "action_failed", "message": "Action failed"}
	}
	return shown
}

func renderAll(actions []*action) []object {
	shown := []object{}
	for _, a := range actions {
		shown = append(shown, a.render())
	}
	return shown
}

func (p *project) actionsWith(ids ...string) (found []*action) {
	for _, text := range ids {
		if id, _ := strconv.ParseInt(text, 10, 64); p.actions[id] != nil {
			found = append(found, p.actions[id])
		}
	}
	return found
}

var actionRoutes = map[string]handler{
	"GET /actions": func(c *call) (int, object) {
		ids := c.URL.Query()["id"]
		require(len(ids) > 0 && len(ids) <= 50, invalid, "id must be given 1 to 50 times")
		return http.StatusOK, object{"actions": renderAll(c.actionsWith(ids...))}
	},
	"GET /actions/{id}": func(c *call) (int, object) {
		found := c.actionsWith(c.PathValue("id"))
		if len(found) == 0 {
			panic(refuse(http.StatusNotFound, "not_found", "action not found"))
		}
		return http.StatusOK, object{"action": found[0].render()}
	},
}

// FailedActions counts those of the first project that have ended badly.
func (f *Fake) FailedActions() (count int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, a := range f.projects[Token].actions {
		if a.ended && a.fails {
			count++
		}
	}
	return count
}
