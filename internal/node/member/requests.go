//go:build linux

package member

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/slipway/slipway/internal/awsapi"
	"github.com/slipway/slipway/internal/node/system"
	"github.com/slipway/slipway/internal/node/upkeep"
	"github.com/slipway/slipway/internal/nodeapi"
	"github.com/slipway/slipway/internal/pull"
	"github.com/slipway/slipway/internal/wait"
)

const (
	// answerPath keeps a request from being carried out again after a restart.
	answerPath = nodeapi.DataDir + "/answer.json"
	taskLimit  = 30 * time.Minute
)

type storedAnswer struct {
	Format int `json:"format"`
	pull.Answer
}

func (k *Keeper) lastRequest() pull.Request {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.request
}

// readRequest returns an empty one if there is none.
func (k *Keeper) readRequest(ctx context.Context) (request pull.Request, err error) {
	if _, err := k.read(ctx, pull.Requests, pull.RequestName, &request); err != nil && !errors.Is(err, awsapi.ErrNotFound) {
		return pull.Request{}, err
	}
	k.mu.Lock()
	isNew := request.ID != k.request.ID
	k.request = request
	k.mu.Unlock()
	if isNew && request.Task == pull.TaskRestore {
		k.hurry()
	}
	return request, nil
}

// followRequests carries out one task at a time. A newer request ends the one before it, whose asker has gone.
func (k *Keeper) followRequests(ctx context.Context) {
	interval := pull.WorkerPoll
	if k.Member != "" {
		interval = pull.ControlPlanePoll
	}
	var stored storedAnswer
	if system.ReadJSON(answerPath, &stored) == nil {
		k.setAnswer(stored.Answer)
	}
	var task sync.WaitGroup
	var failure string
	last, endTask := stored.ID, func() {}
	for pause := time.Duration(0); wait.Sleep(ctx, pause); pause = interval {
		request, err := k.readRequest(ctx)
		if said := fmt.Sprint(err); said != failure {
			if failure = said; err != nil && ctx.Err() == nil {
				slog.Warn("reading requests", "error", err)
			}
		}
		if request.ID == last || !request.Asks(k.Identity.Instance, time.Now()) {
			continue
		}
		endTask()
		task.Wait()
		taskCtx, cancel := context.WithTimeoutCause(ctx, taskLimit, fmt.Errorf("gave up after %s", taskLimit))
		last, endTask = request.ID, cancel
		task.Go(func() {
			answer := k.carryOut(taskCtx, request)
			if ctx.Err() != nil {
				return // the next start does it again
			}
			if err := system.WriteJSON(answerPath, storedAnswer{nodeapi.Format, answer}); err != nil {
				slog.Error("keeping an answer", "error", err)
			}
			k.setAnswer(answer)
		})
	}
	endTask()
	task.Wait()
}

func (k *Keeper) setAnswer(answer pull.Answer) {
	k.mu.Lock()
	k.answer = &answer
	k.mu.Unlock()
	k.Changed()
}

func (k *Keeper) carryOut(ctx context.Context, request pull.Request) pull.Answer {
	slog.Info("carrying out a request", "task", request.Task, "id", request.ID)
	answer := pull.Answer{ID: request.ID}
	var err error
	if answer.Result, err = k.perform(ctx, request); err != nil {
		answer.Error = err.Error()
	}
	if k.Member != "" {
		k.lookAtEtcd(ctx, k.lastCloud())
	}
	return answer
}

func (k *Keeper) perform(ctx context.Context, request pull.Request) (result string, err error) {
	switch {
	case request.Task == pull.TaskReport:
		return "", nil
	case k.configured() == nil:
		return "", errors.New("the machine is not configured yet")
	case request.Task == pull.TaskRotate:
		return "", k.Rotate(ctx)
	case k.Member == "":
	case request.Task == pull.TaskBackup:
		id, err := upkeep.StoreBackup(ctx, request.BackupKind, k.backups)
		return id.String(), err
	case request.Task == pull.TaskDefragment || request.Task == pull.TaskDisarm:
		local := listenTo(ctx, loopback)
		if local == nil {
			return "", errors.New("its member of etcd is not part of a quorum")
		}
		if request.Task == pull.TaskDisarm {
			defer k.hurry()
			return "", local.client.DisarmNoSpace(ctx)
		}
		return "", errors.Join(local.client.Compact(ctx, local.status.Header.Revision), local.client.Defragment(ctx))
	}
	return "", fmt.Errorf("this machine's agent cannot do the task %q", request.Task)
}
