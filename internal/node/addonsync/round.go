package addonsync

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/slipway/slipway/internal/kubeapi"
	"github.com/slipway/slipway/internal/nodeapi"
)

// item is one object of the add-ons.
type item struct {
	APIVersion, Kind string
	Metadata         struct {
		Name, Namespace string
		// A user's values may be of any type, which is for the API server to refuse.
		Labels, Annotations map[string]any
	}
	whole json.RawMessage
}

func parse(object json.RawMessage) (i item, err error) {
	i.whole = object
	if err = json.Unmarshal(object, &i); i.addon() == nodeapi.UsersAddon {
		return i, nil
	}
	return i, err
}

// addon is empty for what the cluster cannot do without.
func (i item) addon() string {
	name, _ := i.Metadata.Labels[nodeapi.OptionalLabel].(string)
	return name
}

func (i item) String() string {
	return i.Kind + " " + strings.TrimPrefix(i.Metadata.Namespace+"/"+i.Metadata.Name, "/")
}

func (i item) withoutLabels() (whole object) {
	decoder := json.NewDecoder(bytes.NewReader(i.whole))
	decoder.UseNumber()
	_ = decoder.Decode(&whole) // It has been parsed once.
	metadata, _ := whole["metadata"].(object)
	labels, _ := metadata["labels"].(object)
	delete(labels, nodeapi.ManagedByLabel)
	delete(labels, nodeapi.OptionalLabel)
	return whole
}

// round is one pass over the add-ons.
type round struct {
	api *kubeapi.Client
	// record is as the last round left it, and nil before the first. begun holds the paths that unfinished rounds may have made.
	record map[string]string
	begun  []string
	// before holds the paths of the last round, and paths those of this one.
	before, paths []string
	problems      []nodeapi.AddonProblem
	// unsure says that some object's path is not known, so any of the last round's may be it.
	unsure bool
	// outage is why the round counts for nothing: the API server went away in the middle of it.
	outage error
	kinds  map[string][]servedKind
}

func (r *round) run(ctx context.Context, objects []json.RawMessage) error {
	items, err := r.complete(ctx, objects)
	if err != nil {
		return err
	}
	var names []string
	optional := map[string][]item{}
	for _, i := range items {
		if name := i.addon(); name != "" {
			if optional[name] = append(optional[name], i); len(optional[name]) == 1 {
				names = append(names, name)
			}
		} else if err := r.apply(ctx, i); err != nil {
			return fmt.Errorf("applying %s: %w", i, err)
		}
	}
	limited, cancel := context.WithTimeoutCause(ctx, optionalLimit, fmt.Errorf("the add-ons took more than %s", optionalLimit))
	defer cancel()
	for _, name := range names {
		r.applyOptional(limited, optional[name])
	}
	r.prune(ctx)
	return r.outage
}

// note records an object's problem, and ends the round without a record if the fault is the API server's.
func (r *round) note(p nodeapi.AddonProblem, err error) {
	if kubeapi.IsOutage(err) {
		r.outage = fmt.Errorf("%s: %w", p.Object, err)
	}
	r.problems = append(r.problems, p)
}

func (r *round) applyOptional(ctx context.Context, items []item) {
	if items[0].addon() != nodeapi.UsersAddon && !r.isFree(ctx, items) {
		for _, i := range items {
			if path, _ := kubeapi.ObjectPath(i.whole); slices.Contains(r.before, path) { // isFree reports the error
				r.paths = append(r.paths, path)
			}
		}
		return
	}
	for _, i := range items {
		if err := r.apply(ctx, i); err != nil {
			r.note(problemOf(i, err), err)
		}
	}
}

// isFree reports whether an add-on of Slipway's would take nothing over, as from a chart of the same thing.
func (r *round) isFree(ctx context.Context, items []item) bool {
	for _, i := range items {
		path, err := kubeapi.ObjectPath(i.whole)
		if slices.Contains(r.before, path) {
			continue
		}
		var exists, ours bool
		if err == nil {
			exists, ours, err = r.look(ctx, path)
		}
		switch {
		case err != nil:
			r.note(problemOf(i, err), err)
		case exists && !ours:
			r.problems = append(r.problems, nodeapi.AddonProblem{Addon: i.addon(), Object: i.String(), Cause: "it exists, and is not Slipway's", Final: true, Foreign: true})
		default:
			continue
		}
		return false
	}
	return true
}

func (r *round) look(ctx context.Context, path string) (exists, ours bool, err error) {
	var object struct{ Metadata kubeapi.Metadata }
	if err := r.api.Get(ctx, path, &object); kubeapi.IsNotFound(err) {
		return false, false, nil
	} else if err != nil {
		return false, false, err
	}
	return true, object.Metadata.Labels[nodeapi.ManagedByLabel] == "slipway", nil
}

func (r *round) apply(ctx context.Context, i item) error {
	path, err := r.pathOf(ctx, i)
	if err != nil {
		r.unsure = true
		return err
	}
	if isNew := !slices.Contains(r.before, path); isNew && i.addon() == nodeapi.UsersAddon {
		exists, ours, err := r.look(ctx, path)
		if err != nil {
			r.unsure = true
			return err
		}
		// What was there before gets the manifest's fields, and stays its owner's.
		if exists && !ours {
			return r.api.Apply(ctx, path, i.withoutLabels())
		}
	}
	r.paths = append(r.paths, path)
	if err := r.begin(ctx, i, path); err != nil {
		return err
	}
	err = r.api.Apply(ctx, path, i.whole)
	// A class cannot be changed. Its volumes do not depend on it.
	if i.Kind == "StorageClass" && hasCode(err, http.StatusUnprocessableEntity) && onlyImmutable(err) {
		if _, ours, _ := r.look(ctx, path); ours { // otherwise the refusal stands
			if err = r.api.Delete(ctx, path); err == nil {
				err = r.api.Apply(ctx, path, i.whole)
			}
		}
	}
	return err
}

// begin records a new object before it exists, so that a round which is cut short leaves none that no later one prunes.
// A new cluster's core does not wait for that: it cannot be switched off.
func (r *round) begin(ctx context.Context, i item, path string) error {
	if slices.Contains(r.before, path) || slices.Contains(r.begun, path) || r.record == nil && i.addon() == "" {
		return nil
	}
	r.begun = append(r.begun, path)
	data := map[string]string{}
	maps.Copy(data, r.record)
	data["begun"] = strings.Join(r.begun, "\n")
	return writeRecord(ctx, r.api, data)
}

func hasCode(err error, codes ...int) bool {
	status, ok := errors.AsType[*kubeapi.StatusError](err)
	return ok && slices.Contains(codes, status.Code)
}

// onlyImmutable reports whether an invalid object would be valid if it were new.
func onlyImmutable(err error) bool {
	status, _ := errors.AsType[*kubeapi.StatusError](err)
	for _, cause := range status.Details.Causes {
		if !strings.Contains(cause.Message, "updates to") && !strings.Contains(cause.Message, "immutable") {
			return false
		}
	}
	return len(status.Details.Causes) > 0
}

func problemOf(i item, err error) nodeapi.AddonProblem {
	p := nodeapi.AddonProblem{Addon: i.addon(), Object: i.String(), Cause: err.Error()}
	// A field that the kind lacks, or a value of the wrong type, comes as an internal error.
	p.Final = hasCode(err, http.StatusBadRequest, http.StatusUnprocessableEntity) || strings.Contains(p.Cause, "failed to create typed patch object")
	if p.Final && i.Kind == "Secret" {
		p.Cause = "the API server finds it invalid; `kubectl apply --server-side --dry-run=server` shows why, which may quote its values"
	}
	if limit := 1000; len(p.Cause) > limit {
		p.Cause = strings.ToValidUTF8(p.Cause[:limit], "") + "..."
	}
	return p
}
