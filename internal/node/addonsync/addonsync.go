// Package addonsync applies the add-ons from a control-plane machine. Only the
// agent that holds the lease applies them, and never an older generation.
//
// Within Slipway it may import nodeapi and kubeapi.
package addonsync

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/slipway/slipway/internal/kubeapi"
	"github.com/slipway/slipway/internal/nodeapi"
)

// RecordPath is the ConfigMap that says which add-ons are applied.
const RecordPath = "/api/v1/namespaces/kube-system/configmaps/" + nodeapi.AddonsRecord

// ErrNotMyTurn says that another agent holds the lease.
var ErrNotMyTurn = errors.New("another agent is applying the add-ons")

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
	// An agent stops well before another can take its lease.
	ctx, cancel := context.WithTimeout(ctx, leaseDuration*2/3)
	defer cancel()
	release, err := takeLease(ctx, api, agent, time.Now())
	if err != nil {
		return err
	}
	defer release()

	var record kubeapi.ConfigMap
	if err := api.Get(ctx, RecordPath, &record); err != nil && !kubeapi.IsNotFound(err) {
		return err
	}
	applied, _ := strconv.ParseInt(record.Data["generation"], 10, 64) // 0 without a record
	addons, err := choose(ctx, applied)
	if err != nil || addons == nil {
		return err
	}

	var paths []string
	for _, object := range addons.Objects {
		path, err := kubeapi.ObjectPath(object)
		if err == nil {
			err = api.Apply(ctx, path, object)
		}
		if err != nil {
			return fmt.Errorf("applying %s: %w", path, err)
		}
		paths = append(paths, path)
	}
	for path := range strings.FieldsSeq(record.Data["objects"]) {
		if !slices.Contains(paths, path) {
			if err := prune(ctx, api, path); err != nil {
				return fmt.Errorf("removing %s: %w", path, err)
			}
		}
	}
	return api.Apply(ctx, RecordPath, map[string]any{
		"apiVersion": "v1", "kind": "ConfigMap",
		"metadata": kubeapi.Metadata{Name: nodeapi.AddonsRecord},
		"data": map[string]string{
			"format":     strconv.Itoa(nodeapi.Format),
			"generation": strconv.FormatInt(addons.Generation, 10),
			"revision":   addons.Revision,
			"objects":    strings.Join(paths, "\n"),
		},
	})
}

// prune removes an object, unless someone has since made it their own.
func prune(ctx context.Context, api *kubeapi.Client, path string) error {
	var object struct{ Metadata kubeapi.Metadata }
	if err := api.Get(ctx, path, &object); kubeapi.IsNotFound(err) {
		return nil
	} else if err != nil {
		return err
	}
	if object.Metadata.Labels["app.kubernetes.io/managed-by"] != "slipway" {
		return nil
	}
	return api.Delete(ctx, path)
}
