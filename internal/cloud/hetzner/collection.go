package hetzner

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/slipway/slipway/internal/cloud/hetzner/api"
	"github.com/slipway/slipway/internal/plan"
)

// document is the body of a request.
type document = map[string]any

// header is what the members of all collections have.
type header struct {
	ID      int64
	Name    string
	Labels  map[string]string
	Created time.Time
}

// member is one entry of a collection.
type member[T any] struct {
	header
	body T
}

func (m *member[T]) UnmarshalJSON(data []byte) error {
	return cmp.Or(json.Unmarshal(data, &m.header), json.Unmarshal(data, &m.body))
}

// bodyOf returns what the API said of an object, or nothing for the zero object.
func bodyOf[T any](o plan.Object) T {
	m, _ := o.Data.(member[T])
	return m.body
}

// collection holds what all kinds do alike: each is listed by the cluster's label, and created with it.
type collection[T any] struct {
	*cluster
	kind, path string
	// describe fills in an object's fields and attributes.
	describe func(T, *plan.Object)
}

func (c collection[T]) pathOf(id string) string { return c.path + "/" + path.Base(id) }

func (c collection[T]) object(m member[T]) plan.Object {
	o := plan.Object{
		Key: plan.Key{Kind: c.kind, Name: cmp.Or(m.Labels[labelKey], m.Name)}, ID: idOf(c.path, m.ID), Created: m.Created, Data: m,
		Fields: plan.Fields{fieldLabels: fromSpec(m.Labels)}, Attrs: map[string]string{},
	}
	if c.describe != nil {
		c.describe(m.body, &o)
	}
	return o
}

// list checks each label itself, so that a selector that is not understood can never mean "all".
func (c collection[T]) list(ctx context.Context) (objects []plan.Object, err error) {
	members, err := api.List[member[T]](ctx, c.api, c.path, url.Values{"label_selector": {selectorOf(c.ClusterID)}})
	for _, m := range members {
		if m.Labels[labelCluster] == c.ClusterID && (c.destroying || !strings.HasPrefix(m.Labels[labelKey], api.ServiceKeyPrefix)) {
			objects = append(objects, c.object(m))
		}
	}
	return objects, err
}

func (c collection[T]) decode(reply map[string]json.RawMessage) (plan.Object, error) {
	m, err := api.Field[member[T]](reply, strings.TrimSuffix(c.path, "s"))
	return c.object(m), err
}

func (c collection[T]) get(ctx context.Context, id string) (plan.Object, error) {
	var reply map[string]json.RawMessage
	if err := c.api.Read(ctx, c.pathOf(id), &reply); err != nil {
		return plan.Object{}, err
	}
	return c.decode(reply)
}

// post sends a create, with the resource's name and labels, and further marks.
func (c collection[T]) post(ctx context.Context, r plan.Resource, body document, marks map[string]string) (o plan.Object, started api.Started, err error) {
	body["name"], body["labels"] = c.nameOf(r.Name), c.labelsFor(r, marks)
	var raw json.RawMessage
	var reply map[string]json.RawMessage
	if err := c.api.Do(ctx, http.MethodPost, c.path, body, &raw); err != nil {
		return o, started, err
	}
	if err := cmp.Or(json.Unmarshal(raw, &reply), json.Unmarshal(raw, &started)); err != nil {
		return o, started, plan.Transient(err)
	}
	o, err = c.decode(reply)
	return o, started, err
}

// create is post, and returns the object once its actions have ended.
func (c collection[T]) create(ctx context.Context, r plan.Resource, body document) (plan.Object, error) {
	o, started, err := c.post(ctx, r, body, nil)
	if err != nil || len(started.All()) == 0 {
		return o, err
	}
	if err := c.api.Await(ctx, started.All()...); err != nil {
		return o, err
	}
	return c.get(ctx, o.ID)
}

// act runs one of an object's actions to its end.
func (c collection[T]) act(ctx context.Context, o plan.Object, action string, body any) error {
	return c.api.Act(ctx, http.MethodPost, c.pathOf(o.ID)+"/actions/"+action, body)
}

func (c collection[T]) delete(ctx context.Context, o plan.Object) error {
	if err := c.api.Act(ctx, http.MethodDelete, c.pathOf(o.ID), nil); !api.Is(err, api.NotFound) {
		return err
	}
	return nil
}

// change sets an object's fields other than its labels.
type change func(ctx context.Context, o plan.Object, r plan.Resource, changed []string) error

// asKind completes a kind. The change may be nil if only the labels can change.
func (c collection[T]) asKind(kind plan.Kind, change change) plan.Kind {
	kind.Name, kind.List = c.kind, c.list
	if kind.Delete == nil {
		kind.Delete = c.delete
	}
	kind.Update = func(ctx context.Context, o plan.Object, r plan.Resource, changed []string) (plan.Object, error) {
		updated, err := c.update(ctx, o, r, changed, change)
		if api.Is(err, api.NotFound) {
			if _, gone := c.get(ctx, o.ID); api.Is(gone, api.NotFound) {
				return o, plan.Transient(err) // The executor's listing then starts it over.
			}
		}
		return updated, err
	}
	return kind
}

func (c collection[T]) update(ctx context.Context, o plan.Object, r plan.Resource, changed []string, change change) (plan.Object, error) {
	if i := slices.Index(changed, fieldLabels); i >= 0 {
		var reply map[string]json.RawMessage
		m, _ := o.Data.(member[T])
		if err := c.api.Do(ctx, http.MethodPut, c.pathOf(o.ID), document{"labels": c.labelsFor(r, m.Labels)}, &reply); err != nil {
			return o, err
		}
		if changed = slices.Delete(slices.Clone(changed), i, i+1); len(changed) == 0 {
			return c.decode(reply)
		}
	}
	if err := change(ctx, o, r, changed); err != nil {
		return o, err
	}
	return c.get(ctx, o.ID)
}
