package lifecycle

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/slipway/slipway/internal/cloud"
	"github.com/slipway/slipway/internal/nodeconfig"
	"github.com/slipway/slipway/internal/problem"
	"github.com/slipway/slipway/internal/pull"
)

const (
	// requestLife is how long a machine may take to begin a request. It allows for clocks that differ.
	requestLife = 3 * time.Minute
	// taskLimit is the longest that an agent works on one.
	taskLimit = 30 * time.Minute
	// rollCallLimit is for an agent that is well to say so.
	rollCallLimit = 20 * time.Second
)

// readObject reads one of the folder's JSON objects. Its error wraps fs.ErrNotExist if there is surely none.
func (r *run) readObject(ctx context.Context, area pull.Area, name string, into any) error {
	content, err := r.fleet.folder.Get(ctx, area, name, recipeLimit)
	if err != nil {
		return err
	}
	var head struct{ Format int }
	key := r.fleet.folder.Key(area, name)
	if json.Unmarshal(content, &head) == nil && head.Format > pull.Format {
		return fmt.Errorf("%s has format %d, and this Slipway knows up to %d; use a newer Slipway", key, head.Format, pull.Format)
	}
	if err := json.Unmarshal(content, into); err != nil {
		return fmt.Errorf("%s is damaged: %w", key, err)
	}
	return nil
}

// post puts a request in the place of the one before it. The run must hold the lock.
func (r *run) post(ctx context.Context, request pull.Request, life time.Duration) (id string, err error) {
	request.Format, request.ID, request.Expires = pull.Format, rand.Text(), r.Store.Now().Add(life).UTC()
	content, err := json.Marshal(request)
	if err != nil {
		return "", err
	}
	return request.ID, r.fleet.folder.Put(ctx, pull.Requests, pull.RequestName, content)
}

// collect posts a request, and returns the reports of the instances that have answered, even
// with an error. It does not wait for one that has ended.
func (r *run) collect(ctx context.Context, what string, request pull.Request, limit time.Duration) (map[string]pull.Report, error) {
	id, err := r.post(ctx, request, requestLife)
	if err != nil {
		return nil, err
	}
	answered := map[string]pull.Report{}
	return answered, r.await(ctx, what, limit, nil, r.withFleet(false, func(ctx context.Context, view *fleetView) (found problem.List) {
		late := idsOf(view.where(func(i instance) bool {
			return i.cloud.State == cloud.Running && slices.Contains(request.Instances, i.Name) && answered[i.Name].Answer == nil
		}))
		reports, err := r.fleetReports(ctx, late)
		if err != nil {
			return problem.List{{Component: "AWS", Cause: err.Error()}}
		}
		for _, name := range late {
			if answer := reports[name].Answer; answer != nil && answer.ID == id {
				answered[name] = reports[name]
				continue
			}
			found = append(found, problem.Problem{
				Host: name, Component: nodeconfig.UnitAgent, Cause: "it has not answered yet",
				Next: "`slipway validate cluster --name " + r.name + "` shows what is wrong with it",
			})
		}
		return found
	}))
}

// order has instances carry out a task, and fails unless each one has.
func (r *run) order(ctx context.Context, what string, request pull.Request) (map[string]pull.Report, error) {
	answered, err := r.collect(ctx, what, request, taskLimit)
	if err != nil {
		return nil, err
	}
	var found problem.List
	for _, name := range request.Instances {
		p := problem.Problem{Host: name, Component: nodeconfig.UnitAgent, Cause: "the instance stopped before it answered", Next: "run the command again"}
		if answer := answered[name].Answer; answer != nil {
			p.Cause, p.Next = answer.Error, "`slipway validate cluster --name "+r.name+"` shows what is wrong; then run the command again"
		}
		if p.Cause != "" {
			found = append(found, p)
		}
	}
	return answered, failed(ctx, what, found)
}

// rollCall returns what the control plane says now. An instance that does not answer soon is left out.
func (r *run) rollCall(ctx context.Context) (map[string]pull.Report, error) {
	view, err := r.viewBuiltFleet(ctx, false)
	if err != nil {
		return nil, err
	}
	asked := idsOf(view.controlPlane())
	answered, err := r.collect(ctx, "the control plane's reports", pull.Request{Task: pull.TaskReport, Instances: asked}, rollCallLimit)
	if _, silent := errors.AsType[*Failure](err); silent && ctx.Err() == nil {
		err = nil
	}
	return answered, err
}
