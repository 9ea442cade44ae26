// Package addonsync applies the add-ons from a control-plane machine. Only the
// agent that holds the lease applies them, and never an older generation.
//
// Within Slipway it may import nodeapi, kubeapi and wait.
package addonsync

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/slipway/slipway/internal/kubeapi"
	"github.com/slipway/slipway/internal/nodeapi"
)

var (
	// ErrNotMyTurn says that another agent holds the lease.
	ErrNotMyTurn = errors.New("another agent is applying the add-ons")
	// ErrIncomplete says that the record names optional objects which may be accepted later.
	ErrIncomplete = errors.New("some optional add-ons are waiting")
)

// RetryPause is how long to wait after ErrIncomplete.
const RetryPause = 10 * time.Second

const (
	roundLimit = 4 * time.Minute
	// optionalLimit leaves time to record what became of the rest.
	optionalLimit = 2 * time.Minute
	problemLimit  = 20
)

// Sync applies the add-ons and prunes those of earlier generations.
func Sync(ctx context.Context, api *kubeapi.Client, agent string, addons nodeapi.Addons) error {
	return sync(ctx, api, agent, func(_ context.Context, applied int64) (*nodeapi.Addons, error) {
		if applied > addons.Generation {
			return nil, nil
		}
		return &addons, nil
	})
}

// Follow is Sync where one place says which add-ons are current. That place is read under the
// lease, so no agent applies what it read before a change, and it may go back to older add-ons.
func Follow(ctx context.Context, api *kubeapi.Client, agent string, current func(context.Context) (nodeapi.Addons, error)) error {
	return sync(ctx, api, agent, func(ctx context.Context, _ int64) (*nodeapi.Addons, error) {
		addons, err := current(ctx)
		return &addons, err
	})
}

// sync applies what choose returns for the generation that is applied, unless that is nil.
func sync(ctx context.Context, api *kubeapi.Client, agent string, choose func(context.Context, int64) (*nodeapi.Addons, error)) error {
	ctx, cancel := context.WithTimeout(ctx, roundLimit)
	defer cancel()
	ctx, release, err := holdLease(ctx, api, agent)
	if err != nil {
		return err
	}
	defer release()

	var record kubeapi.ConfigMap
	if err := api.Get(ctx, nodeapi.AddonsRecordPath, &record); err != nil && !kubeapi.IsNotFound(err) {
		return err
	}
	applied, _ := strconv.ParseInt(record.Data["generation"], 10, 64) // 0 without a record
	addons, err := choose(ctx, applied)
	if err != nil || addons == nil {
		return err
	}
	r := &round{api: api, record: record.Data, before: strings.Fields(record.Data["objects"]), begun: strings.Fields(record.Data["begun"])}
	if err := r.run(ctx, addons.Objects); err != nil {
		return err
	}
	// Those that waiting will not mend come first.
	slices.SortStableFunc(r.problems, func(p, q nodeapi.AddonProblem) int {
		return strings.Compare(fmt.Sprint(q.Final), fmt.Sprint(p.Final))
	})
	data := map[string]string{
		"format":     strconv.Itoa(nodeapi.Format),
		"generation": strconv.FormatInt(addons.Generation, 10),
		"revision":   addons.Revision,
		"objects":    strings.Join(r.paths, "\n"),
	}
	if len(r.problems) > 0 {
		problems, _ := json.Marshal(r.problems[:min(len(r.problems), problemLimit)]) // They hold only text.
		data["problems"] = string(problems)
	}
	err = writeRecord(ctx, api, data)
	if err == nil && slices.ContainsFunc(r.problems, func(p nodeapi.AddonProblem) bool { return !p.Final }) {
		return ErrIncomplete
	}
	return err
}

func writeRecord(ctx context.Context, api *kubeapi.Client, data map[string]string) error {
	return api.Apply(ctx, nodeapi.AddonsRecordPath, map[string]any{"apiVersion": "v1", "kind": "ConfigMap", "metadata": kubeapi.Metadata{Name: nodeapi.AddonsRecord}, "data": data})
}
