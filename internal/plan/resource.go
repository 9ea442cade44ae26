// Package plan makes a cloud match a list of resources. A provider describes what
// it wants as data, and gives each kind its calls; this package lists what exists,
// works out the difference, and applies it. It keeps no journal: a run that was
// killed is resumed by observing again.
//
// Within Slipway it may import wait only.
package plan

import (
	"context"
	"errors"
	"time"
)

// Key names a resource within its cluster. The provider writes Name on the object
// in the call that creates it, beside the cluster's ID.
type Key struct {
	Kind string `json:"kind"`
	Name string `json:"name"`
}

func (k Key) String() string { return k.Kind + " " + k.Name }

// Ref is a value that another resource has once it exists: its ID, or the
// attribute Attr. It makes the resource that holds it wait for the other.
type Ref struct {
	Key
	Attr string
}

// Fields are the values of a resource by name. Each is a string, a bool, an int, a
// map[string]string, a Ref, or a set: []string, or []any of strings and Refs. The
// calls of a Kind never see a Ref, and get each set as a sorted []string.
type Fields map[string]any

// String returns a field, or "" if it is not set.
func (f Fields) String(name string) string { return field[string](f, name) }

// Bool returns a field, or false if it is not set.
func (f Fields) Bool(name string) bool { return field[bool](f, name) }

// Int returns a field, or 0 if it is not set.
func (f Fields) Int(name string) int { return field[int](f, name) }

// Set returns a field, or nil if it is not set.
func (f Fields) Set(name string) []string { return field[[]string](f, name) }

// Map returns a field, or nil if it is not set.
func (f Fields) Map(name string) map[string]string { return field[map[string]string](f, name) }

func field[T any](f Fields, name string) T {
	value, _ := f[name].(T)
	return value
}

// Resource is something that should exist.
type Resource struct {
	Key
	// Fields are compared with the object's. One that is left out may have any value.
	Fields Fields
	// Inputs are given to Create and Update, and are neither compared nor shown.
	Inputs Fields
	// Needs are resources that must be there first, besides those that a Ref names.
	Needs []Key
}

// Object is something of the cluster's that exists.
type Object struct {
	Key
	ID string
	// Fields hold no Ref: where the resource has one, the object has its value.
	Fields Fields
	// Attrs are what the cloud chose, such as an address.
	Attrs map[string]string
	// Pending says that the cloud is still working on it. What needs it waits.
	Pending bool
	// Fault is the cloud's word on why it is broken for good. It is then replaced.
	Fault string
	// InUse and Created choose among objects with one key: the one in use stays, else
	// one that another object refers to, else the oldest. The others are deleted.
	InUse   bool
	Created time.Time
	// Data is the provider's own.
	Data any
}

// Policy says what happens to an object that no longer fits its resource.
type Policy int

const (
	// Replace deletes it, and creates it again.
	Replace Policy = iota
	// Refuse stops the run before its first change.
	Refuse
	// Hold leaves it, and reports it in Plan.Held: something runs on it, or it holds
	// data, so the caller decides when it goes. What its fixed fields refer to is
	// held with it.
	Hold
)

// Kind is how one kind of resource is read and changed. Each call makes one
// attempt. An error that is marked Transient leads to a new listing, and to
// another attempt only if that shows the work undone.
type Kind struct {
	Name string
	// List returns every object of this kind that carries the cluster's ID, or an error.
	List func(context.Context) ([]Object, error)
	// Create may return an object that is Pending.
	Create func(context.Context, Resource) (Object, error)
	// Update sets the changed fields. Without it, every field is fixed.
	Update func(ctx context.Context, o Object, r Resource, changed []string) (Object, error)
	// Delete returns once the object is gone. One that is gone already is no error.
	Delete func(context.Context, Object) error
	// Await returns the object once it is no longer Pending, with a Fault if it
	// failed, or ErrGone. A kind whose objects can be Pending must have it.
	Await func(context.Context, Object) (Object, error)

	// Fixed are the fields that Update cannot set, and OnFixed is what a change of one means.
	Fixed   []string
	OnFixed Policy
	// OnUnwanted is for an object that has no resource: Replace deletes it.
	OnUnwanted Policy
	// Uses are the kinds that an object of this kind can keep from being deleted.
	Uses []string
	// Unique says that the cloud refuses a second object for a resource, so Apply need not look for
	// one after its changes. It then returns only the wanted ones. A kind that can be held must not be.
	Unique bool
	// Lags says that List may miss a new object for a while.
	Lags bool
	// Serial names a queue. Changes in one queue run one at a time.
	Serial string
}

// ErrGone is what Await returns for an object that the cloud no longer has.
var ErrGone = errors.New("it no longer exists")
